"""The kinds that bear on placement. Each says how it is read, listed, watched and saved, and which rights it needs."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests import device_fields
from kubenear.manifests import snapshot_fields as fields
from kubenear.manifests.controllers.base import Controller
from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.manifests.readers import (
    autoscalers,
    device_claims,
    devices,
    matrix,
    node_pools,
    pod_groups,
    policies,
    quotas,
    volumes,
)
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.nodes import read_node
from kubenear.manifests.readers.pods import read_pod
from kubenear.manifests.snapshot_fields import Fields, whole
from kubenear.model import groups
from kubenear.model import identity as ids
from kubenear.model.identity import GroupKind, Identity, api_group, is_custom_group
from kubenear.model.node_pools import NODE_POOL
from kubenear.model.quotas import RESOURCE_QUOTA
from kubenear.model.scaling import HORIZONTAL_POD_AUTOSCALER, SCALED_OBJECT


class Watched(Enum):
    """When `run` lists and watches a kind, and so needs the rights to."""

    NEVER = auto()
    ALWAYS = auto()
    FOR_PREEMPTION = auto()
    FOR_MATRIX = auto()
    """Unless `--matrix` is given. A standby and the extender watch it too."""
    FOR_GROUPS = auto()
    """From the first pod that refers to an object of the kind."""


class Right(NamedTuple):
    """An RBAC verb on a kind, or on one of its subresources."""

    verb: str
    subresource: str = ""
    for_preemption: bool = False
    """It is not needed when preemption is off."""


class Kind(Struct, frozen=True):
    group_kind: GroupKind
    plural: str
    read: Callable[[Header], Any]
    snapshot_fields: Fields
    """What a snapshot keeps besides the metadata. It must cover all that `read` looks at."""
    version: str = "v1"
    other_versions: tuple[str, ...] = ()
    """Those that `read` understands too, for a server that does not serve `version`."""
    namespaced: bool = False
    has_spec: bool = True
    has_subdomain_name: bool = True
    """The API server accepts only a DNS subdomain as its name."""
    optional: bool = True
    """A command goes on if the server lacks the kind, or forbids listing it."""
    watched: Watched = Watched.NEVER
    write_rights: tuple[Right, ...] = ()
    """What `run` needs besides list and watch, to carry its decisions out."""
    only: Identity | None = None
    """If set, this is the one object of the kind that is read. The right to list and watch can then name it."""
    field_selector: str = ""
    """Which objects the server is asked for. `only` takes precedence."""
    decoded_fields: Fields | None = None
    """What is decoded of a served object besides the metadata. By default, the top-level `snapshot_fields` whole."""

    @property
    def name(self) -> str:
        return self.group_kind.kind

    @property
    def api_version(self) -> str:
        group = self.group_kind.group
        return f"{group}/{self.version}" if group else self.version


def _workload_kind(controller: Controller) -> Kind:
    """All that `run` needs of a workload is its selector, and that only if the default topology spread uses it."""
    return Kind(
        controller.kind,
        controller.plural,
        controller.read,
        controller.snapshot_fields,
        controller.version,
        controller.other_versions,
        namespaced=controller.namespaced,
        watched=Watched.ALWAYS if controller.spreads_by_default else Watched.NEVER,
    )


def _only_if_headless(cluster_ip: str) -> str | None:
    """A snapshot keeps no address."""
    return cluster_ip if cluster_ip == "None" else None


def _pod_group_kind(kind: GroupKind, plural: str, version: str, *other_versions: str) -> Kind:
    read = pod_groups.READERS[kind]
    return Kind(
        kind, plural, read, pod_groups.FIELDS, version, other_versions, namespaced=True, watched=Watched.FOR_GROUPS
    )


_ALL = (
    Kind(
        ids.NODE,
        "nodes",
        read_node,
        fields.NODE,
        optional=False,
        watched=Watched.ALWAYS,
        decoded_fields=fields.SERVED_NODE,
    ),
    Kind(
        ids.POD,
        "pods",
        read_pod,
        fields.POD,
        namespaced=True,
        optional=False,
        watched=Watched.ALWAYS,
        write_rights=(
            Right("create", "binding"),
            Right("patch", "status"),
            Right("delete", for_preemption=True),
            Right("create", "eviction", for_preemption=True),
        ),
        # Pods that have succeeded are listed, since they tell the rest of their group not to wait for them.
        field_selector="status.phase!=Failed",
        decoded_fields=fields.SERVED_POD,
    ),
    Kind(ids.NAMESPACE, "namespaces", policies.read_namespace, {}, watched=Watched.ALWAYS),
    Kind(
        ids.SERVICE,
        "services",
        policies.read_service,
        {"spec": whole("selector type trafficDistribution internalTrafficPolicy", clusterIP=_only_if_headless)},
        namespaced=True,
        watched=Watched.ALWAYS,
    ),
    *map(_workload_kind, CONTROLLERS),
    _pod_group_kind(groups.UPSTREAM_POD_GROUP, "podgroups", "v1beta1", "v1alpha3", "v1alpha2"),
    _pod_group_kind(groups.UPSTREAM_WORKLOAD, "workloads", "v1alpha1"),
    _pod_group_kind(groups.COSCHEDULING_POD_GROUP, "podgroups", "v1alpha1"),
    _pod_group_kind(groups.VOLCANO_POD_GROUP, "podgroups", "v1beta1"),
    _pod_group_kind(groups.KAI_POD_GROUP, "podgroups", "v2alpha2"),
    Kind(
        ids.POD_DISRUPTION_BUDGET,
        "poddisruptionbudgets",
        policies.read_budget,
        fields.BUDGET,
        namespaced=True,
        watched=Watched.FOR_PREEMPTION,
    ),
    Kind(
        ids.PRIORITY_CLASS,
        "priorityclasses",
        policies.read_priority_class,
        whole("value preemptionPolicy globalDefault"),
        has_spec=False,
    ),
    Kind(
        ids.RUNTIME_CLASS,
        "runtimeclasses",
        policies.read_runtime_class,
        whole("handler overhead scheduling"),
        has_spec=False,
    ),
    Kind(ids.LIMIT_RANGE, "limitranges", policies.read_limit_range, whole("spec"), namespaced=True),
    Kind(RESOURCE_QUOTA, "resourcequotas", quotas.read_quota, quotas.QUOTA_FIELDS, namespaced=True),
    Kind(
        HORIZONTAL_POD_AUTOSCALER,
        "horizontalpodautoscalers",
        autoscalers.read_autoscaler,
        autoscalers.AUTOSCALER_FIELDS,
        "v2",
        namespaced=True,
    ),
    Kind(
        SCALED_OBJECT,
        "scaledobjects",
        autoscalers.read_scaled_object,
        autoscalers.SCALED_OBJECT_FIELDS,
        "v1alpha1",
        namespaced=True,
    ),
    Kind(NODE_POOL, "nodepools", node_pools.read_node_pool, node_pools.NODE_POOL_FIELDS, other_versions=("v1beta1",)),
    Kind(
        ids.PERSISTENT_VOLUME_CLAIM,
        "persistentvolumeclaims",
        volumes.read_claim,
        fields.CLAIM,
        namespaced=True,
        watched=Watched.ALWAYS,
        write_rights=(Right("get"), Right("patch")),
    ),
    Kind(
        ids.PERSISTENT_VOLUME,
        "persistentvolumes",
        volumes.read_volume,
        fields.VOLUME,
        watched=Watched.ALWAYS,
        write_rights=(Right("get"), Right("patch")),
    ),
    Kind(
        ids.STORAGE_CLASS,
        "storageclasses",
        volumes.read_storage_class,
        whole("provisioner volumeBindingMode allowedTopologies"),
        has_spec=False,
        watched=Watched.ALWAYS,
    ),
    Kind(
        ids.CSI_NODE,
        "csinodes",
        volumes.read_csi_node,
        {"spec": {"drivers": whole("name allocatable")}},
        watched=Watched.ALWAYS,
    ),
    Kind(
        ids.CSI_DRIVER,
        "csidrivers",
        volumes.read_csi_driver,
        {"spec": whole("attachRequired storageCapacity preventPodSchedulingIfMissing")},
        has_subdomain_name=False,
        watched=Watched.ALWAYS,
    ),
    Kind(
        ids.CSI_STORAGE_CAPACITY,
        "csistoragecapacities",
        volumes.read_capacity,
        whole("storageClassName nodeTopology capacity maximumVolumeSize"),
        namespaced=True,
        has_spec=False,
        watched=Watched.ALWAYS,
    ),
    Kind(
        ids.VOLUME_ATTACHMENT,
        "volumeattachments",
        volumes.read_attachment,
        {"spec": whole("nodeName attacher", source=whole("persistentVolumeName"))},
        has_subdomain_name=False,
        watched=Watched.ALWAYS,
    ),
    Kind(ids.DEVICE_CLASS, "deviceclasses", device_claims.read_class, device_fields.CLASS, watched=Watched.ALWAYS),
    Kind(ids.RESOURCE_SLICE, "resourceslices", devices.read_slice, device_fields.SLICE, watched=Watched.ALWAYS),
    Kind(
        ids.DEVICE_TAINT_RULE,
        "devicetaintrules",
        devices.read_taint_rule,
        device_fields.TAINT_RULE,
        watched=Watched.ALWAYS,
    ),
    Kind(
        ids.RESOURCE_CLAIM,
        "resourceclaims",
        device_claims.read_claim,
        device_fields.CLAIM,
        namespaced=True,
        watched=Watched.ALWAYS,
        # The claims of extended resources are the scheduler's to create and delete. 1.36 asks for `binding`.
        write_rights=(
            *(Right("get"), Right("patch"), Right("create"), Right("delete")),
            *(Right("patch", "status"), Right("patch", "binding")),
        ),
    ),
    Kind(
        ids.RESOURCE_CLAIM_TEMPLATE,
        "resourceclaimtemplates",
        device_claims.read_claim_template,
        device_fields.TEMPLATE,
        namespaced=True,
    ),
    Kind(
        ids.TOPOLOGY_MATRIX,
        "topologymatrices",
        matrix.read_matrix_resource,
        whole("spec"),
        version="v1alpha1",
        watched=Watched.FOR_MATRIX,
        write_rights=(Right("patch", "status"),),
        only=matrix.RESOURCE,
    ),
    Kind(
        ids.CONFIG_MAP,
        "configmaps",
        matrix.read_matrix_config_map,
        {"data": whole("matrix.json")},
        namespaced=True,
        has_spec=False,
        watched=Watched.FOR_MATRIX,
        only=matrix.CONFIG_MAP,
    ),
)
"""Of two kinds with one name, the earlier is the one that a bare name means."""

KINDS = {kind.group_kind: kind for kind in _ALL}
KINDS_BY_NAME = {kind.name: kind for kind in reversed(_ALL)}
_BY_API_VERSION = {(kind.name, kind.api_version): kind for kind in _ALL}


def watched_kinds(when: Watched) -> list[Kind]:
    """The kinds that are watched in this case. Pods come last, after all that they refer to.

    Of a workload these read only the selector, so its value is a SpreadSelector. For groups they read only its size.
    """
    kinds = {kind.group_kind: kind for kind in _ALL if kind.watched is when}
    for controller in CONTROLLERS:
        if kind := kinds.get(controller.kind):
            read = controller.read_spread_selector
            kinds[controller.kind] = replace(kind, read=read, decoded_fields=fields.WORKLOAD_SELECTOR)
        if when is Watched.FOR_GROUPS and controller.sized_by:
            sized = replace(KINDS[controller.kind], read=controller.read_size, decoded_fields=controller.sized_by)
            kinds[controller.kind] = sized
    return sorted(kinds.values(), key=lambda kind: kind.group_kind == ids.POD)


def find_kind(name: str, api_version: str = "") -> Kind | None:
    """The kind that an object with this `kind` and `apiVersion` is read as.

    The version does not matter. Nor does a group that is missing, mistyped or retired, as `extensions` is. But a custom
    resource is never taken for its namesake: Knative has a Service, and Volcano a Job.
    """
    if kind := _BY_API_VERSION.get((name, api_version)):
        return kind
    group = api_group(api_version)
    return KINDS.get(GroupKind(group, name)) if is_custom_group(group) else KINDS_BY_NAME.get(name)
