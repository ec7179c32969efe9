"""A pod's volumes, and the storage objects behind them."""

from msgspec.structs import replace

from kubenear.manifests.readers.field import Field, Origin
from kubenear.manifests.readers.gated_fields import DRIVER_MUST_BE_INSTALLED, note_gated
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import read_node_terms, read_selector
from kubenear.model.affinity import NodeTerm
from kubenear.model.identity import POD
from kubenear.model.labels import Operator, Requirement
from kubenear.model.quantity import scheduler_units
from kubenear.model.storage import (
    Attachment,
    Claim,
    ClaimRef,
    CsiDriver,
    CsiNode,
    Disk,
    Mount,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeHandle,
    Volumes,
)

# The in-tree volume types whose attach limits a CSI driver has taken over: source, its id field, provisioner, driver.
_MIGRATED = (
    ("awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
)
_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
_VOLUME_MODES = ("Filesystem", "Block")
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def _bytes(field: Field, key: str) -> int:
    return scheduler_units("storage", field.millis(key))


def _access_modes(spec: Field) -> frozenset[str]:
    modes = spec.texts("accessModes")
    for index, mode in enumerate(modes):
        if mode not in _ACCESS_MODES:
            spec.error(f"must be one of {', '.join(_ACCESS_MODES)}", "accessModes", index)
    return frozenset(modes)


def _in_tree_handle(source: Field) -> VolumeHandle | None:
    for key, identifier, _, driver in _MIGRATED:
        if source.has(key):
            return VolumeHandle(driver, source.section(key).text(identifier))
    return None


def _disks(volume: Field) -> list[Disk]:
    if volume.has("awsElasticBlockStore"):
        return [Disk(f"EBS volume {volume.section('awsElasticBlockStore').text('volumeID')}", shareable=False)]
    for key, name, kind in (("gcePersistentDisk", "pdName", "GCE disk"), ("iscsi", "iqn", "iSCSI target")):
        if volume.has(key):
            source = volume.section(key)
            return [Disk(f"{kind} {source.text(name)}", source.flag("readOnly"))]
    if volume.has("rbd"):
        rbd = volume.section("rbd")
        image = f"RBD image {rbd.text('pool', 'rbd')}/{rbd.text('image')}"
        return [Disk(f"{image} at {monitor}", rbd.flag("readOnly")) for monitor in rbd.texts("monitors")]
    return []


def read_volumes(volumes: list[Field]) -> Volumes | None:
    mounts, disks, handles = list[Mount](), list[Disk](), list[VolumeHandle]()
    for volume in volumes:
        if volume.has("persistentVolumeClaim"):
            mounts.append(Mount(volume.section("persistentVolumeClaim").text("claimName", required=True)))
        elif volume.has("ephemeral"):
            template = read_claim_template(volume.section("ephemeral").section("volumeClaimTemplate"))
            mounts.append(Mount(volume.text("name", required=True), template))
        elif not volume.has("projected"):
            disks += _disks(volume)
            if handle := _in_tree_handle(volume):
                handles.append(handle)
    return Volumes(tuple(mounts), tuple(disks), tuple(handles)) if mounts or disks or handles else None


def read_image_volumes(volumes: list[Field]) -> tuple[str, ...]:
    """The references of the volumes that are images."""
    return tuple([each.section("image").text("reference") for each in volumes if each.has("image")])


def read_claim_template(root: Field) -> Claim:
    metadata, spec = root.section("metadata"), root.section("spec")
    annotations = metadata.section("annotations")
    storage_class = spec.text("storageClassName") if spec.has("storageClassName") else None
    return Claim(
        namespace="",
        name=metadata.text("name"),
        storage_class=annotations.text(_BETA_CLASS) if annotations.has(_BETA_CLASS) else storage_class,
        size_bytes=_bytes(spec.section("resources").section("requests"), "storage"),
        access_modes=_access_modes(spec),
        volume_mode=spec.choice("volumeMode", _VOLUME_MODES, "Filesystem"),
        attributes_class=spec.text("volumeAttributesClassName"),
        selector=read_selector(spec, "selector"),
        volume=spec.text("volumeName"),
        bind_completed="pv.kubernetes.io/bind-completed" in annotations.value,
        selected_node=annotations.text("volume.kubernetes.io/selected-node"),
    )


def read_claim(header: Header) -> Claim:
    owner = header.controller(header.labels)
    return replace(
        read_claim_template(header.root),
        namespace=header.namespace,
        name=header.name,
        lost=header.root.section("status").text("phase") == "Lost",
        deleting=header.deleting,
        uid=header.metadata.text("uid"),
        owner_pod=owner.name if owner and owner.kind == POD.kind else "",
    )


def _on_labels_only(term: NodeTerm) -> NodeTerm:
    """kube-scheduler tests a volume's affinity on a node with no name, so matchFields always passes."""
    any_name = Requirement("metadata.name", Operator.NOT_IN, ("",))
    return replace(term, names=(any_name,)) if term.names else term


def read_volume(header: Header) -> Volume:
    spec = header.root.section("spec")
    terms = spec.section("nodeAffinity").once("required", read_node_terms)
    reference, csi = spec.section("claimRef"), spec.section("csi")
    claim = ClaimRef(reference.text("namespace"), reference.text("name"), reference.text("uid"))
    return Volume(
        name=header.name,
        labels=header.labels,
        storage_class=header.annotation(_BETA_CLASS) or spec.text("storageClassName"),
        size_bytes=_bytes(spec.section("capacity"), "storage"),
        access_modes=_access_modes(spec),
        volume_mode=spec.choice("volumeMode", _VOLUME_MODES, "Filesystem"),
        attributes_class=spec.text("volumeAttributesClassName"),
        affinity=None if terms is None else tuple(map(_on_labels_only, terms)),
        claim=claim if reference.value else None,
        # A volume written without a status is made Available by its controller at once.
        available=header.root.section("status").text("phase", "Available") == "Available",
        deleting=header.deleting,
        handle=VolumeHandle(csi.text("driver"), csi.text("volumeHandle")) if csi.value else _in_tree_handle(spec),
        is_in_tree_disk=any(map(spec.has, ("iscsi", "fc", "rbd"))),
        released=header.root.section("status").text("phase") in ("Released", "Failed"),
    )


def read_storage_class(header: Header) -> StorageClass:
    root = header.root
    provisioner = root.text("provisioner", required=True)
    topologies = [
        NodeTerm(
            tuple(
                Requirement(each.text("key", required=True), Operator.IN, each.texts("values"))
                for each in term.sections("matchLabelExpressions")
            )
        )
        for term in root.sections("allowedTopologies")
    ]
    marks = (header.annotation(f"storageclass.{beta}kubernetes.io/is-default-class") for beta in ("", "beta."))
    return StorageClass(
        name=header.name,
        provisioner=provisioner,
        driver=next((driver for _, _, old, driver in _MIGRATED if old == provisioner), provisioner),
        delayed=root.choice("volumeBindingMode", ("Immediate", "WaitForFirstConsumer"), "") == "WaitForFirstConsumer",
        topologies=tuple(topologies) or None,
        default="true" in marks,
        created=header.metadata.seconds("creationTimestamp", float("inf")),
    )


def read_csi_node(header: Header) -> CsiNode:
    drivers = header.root.section("spec").sections("drivers")
    counts = {each.text("name"): each.section("allocatable").integer("count", None) for each in drivers}
    return CsiNode(
        header.name, {driver: count for driver, count in counts.items() if count is not None}, frozenset(counts)
    )


def read_csi_driver(header: Header) -> CsiDriver:
    spec = header.root.section("spec")
    must_be_installed = spec.flag("preventPodSchedulingIfMissing")
    if must_be_installed:
        note_gated(spec, "preventPodSchedulingIfMissing", DRIVER_MUST_BE_INSTALLED)
    is_served, attaches = spec.reading.origin is Origin.SERVER, spec.value.get("attachRequired") is not False
    return CsiDriver(header.name, spec.flag("storageCapacity"), must_be_installed, is_served, attaches)


def read_capacity(header: Header) -> StorageCapacity:
    root = header.root
    largest = next((_bytes(root, key) for key in ("maximumVolumeSize", "capacity") if root.has(key)), None)
    return StorageCapacity(
        header.namespace,
        header.name,
        root.text("storageClassName"),
        read_selector(root, "nodeTopology"),
        largest,
        _bytes(root, "capacity"),
    )


def read_attachment(header: Header) -> Attachment:
    spec = header.root.section("spec")
    volume = spec.section("source").text("persistentVolumeName")
    return Attachment(header.name, spec.text("nodeName"), spec.text("attacher"), volume)
