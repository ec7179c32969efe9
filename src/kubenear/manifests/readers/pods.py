"""Pods, and the pod templates of workloads."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.annotations import read_topology_annotations
from kubenear.manifests.readers.constraints import read_affinity, read_spread, read_tolerations
from kubenear.manifests.readers.containers import read_containers, tagged
from kubenear.manifests.readers.device_claims import read_claim_statuses, read_pod_claims
from kubenear.manifests.readers.disruption_marks import why_it_stays
from kubenear.manifests.readers.field import NEWER_FIELD, Field, shared
from kubenear.manifests.readers.gated_fields import RESOURCE_CLAIMS, note_gated
from kubenear.manifests.readers.marks import with_group, with_spec_marks
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.node_features import has_bind_mount_options
from kubenear.manifests.readers.resize import resized
from kubenear.manifests.readers.selectors import read_labels
from kubenear.manifests.readers.volumes import read_image_volumes, read_volumes
from kubenear.model.affinity import NodeAffinity
from kubenear.model.labels import NO_LABELS
from kubenear.model.pod import DEFAULT_SCHEDULER, NOT_STARTED, Pod, PodSpec

PREEMPTION_POLICIES = ("PreemptLowerPriority", "Never")

_NO_AFFINITY = NodeAffinity(), ()
_NO_CONTAINERS = {"containers": None, "initContainers": None}
_CONDITION_FIELDS = ("type", "status", "reason", "message")


def _spec(parent: Field, key: str) -> PodSpec:
    spec = parent.section(key, known_fields.POD_SPEC)
    if parent.has(key) and not isinstance(parent.value[key], dict):
        return PodSpec()
    host_network = spec.flag("hostNetwork")
    containers = read_containers(spec, host_network)
    # Workloads, and the revisions of one, often differ in nothing but their containers.
    rest = Field({key: spec.value | _NO_CONTAINERS}, parent.document, parent.reading, parent.path).once(key, _rules)
    return replace(
        rest,
        resources=containers.resources,
        images=containers.images,
        host_ports=containers.host_ports,
        sidecar_ports=containers.sidecar_ports,
        needed_features=containers.needed_features,
        host_network=host_network,
    )


def _rules(parent: Field, key: str) -> PodSpec:
    """All of a spec that does not depend on its containers."""
    spec = parent.section(key)
    given = spec.value
    node_affinity, pod_terms = spec.once("affinity", read_affinity) if "affinity" in given else _NO_AFFINITY
    if given.get("resourceClaims"):
        note_gated(spec, "resourceClaims", RESOURCE_CLAIMS)
    volumes = spec.sections("volumes", known_fields.VOLUME)
    return PodSpec(
        node_selector=spec.once("nodeSelector", read_labels) if "nodeSelector" in given else NO_LABELS,
        node_affinity=node_affinity,
        tolerations=spec.once("tolerations", read_tolerations) if "tolerations" in given else (),
        pod_terms=pod_terms,
        spread=spec.once("topologySpreadConstraints", read_spread) if "topologySpreadConstraints" in given else (),
        volumes=read_volumes(volumes) if volumes else None,
        image_volumes=tuple(map(tagged, read_image_volumes(volumes))) if volumes else (),
        priority=spec.integer("priority", None, low=-(1 << 31)),
        priority_class=spec.text("priorityClassName"),
        preemption_policy=spec.choice("preemptionPolicy", PREEMPTION_POLICIES, ""),
        runtime_class=spec.text("runtimeClassName"),
        scheduler_name=spec.text("schedulerName", DEFAULT_SCHEDULER),
        gates=tuple([gate.text("name", required=True) for gate in spec.sections("schedulingGates")]),
        active_deadline_seconds=spec.integer("activeDeadlineSeconds", None, high=(1 << 63) - 1),
        device_claims=read_pod_claims(spec) if "resourceClaims" in given else (),
        os=_os_name(given.get("os")),
    )


def _os_name(written: object) -> str:
    """It does not bear on placement, so a value that cannot be read is no error."""
    name = written.get("name") if isinstance(written, dict) else None
    return name if isinstance(name, str) else ""


def read_spec(parent: Field) -> tuple[PodSpec, str]:
    """The spec and its node. Pods whose specs differ in nothing that matters get the very same value."""
    written, node = parent.value.get("spec"), ""
    if isinstance(written, dict) and ("nodeName" in written or "volumes" in written):
        node = shared(parent.section("spec").text("nodeName"))
        parent = Field({"spec": _common_to_replicas(written)}, parent.document, parent.reading, parent.path)
    return parent.once("spec", _shared_spec), node


def _common_to_replicas(written: dict[str, Any]) -> dict[str, Any]:
    """A copy of a spec without its node, and without the names of volumes, since each pod's token volume has its own.

    An ephemeral volume keeps its name, which is part of its claim's.
    """
    spec = written.copy()
    spec.pop("nodeName", None)
    if isinstance(spec.get("volumes"), list):
        spec["volumes"] = [
            each | {"name": None} if isinstance(each, dict) and "ephemeral" not in each else each
            for each in spec["volumes"]
        ]
        for key in ("initContainers", "containers"):
            if isinstance(spec.get(key), list):
                spec[key] = list(map(_without_plain_mounts, spec[key]))
    return spec


def _without_plain_mounts(container: Any) -> Any:
    """Of a served pod's mounts only the options are decoded, so most are empty already."""
    mounts = container.get("volumeMounts") if type(container) is dict else None
    if type(mounts) is list and any(mounts) and not has_bind_mount_options(mounts):
        return container | {"volumeMounts": None}
    return container


def _shared_spec(parent: Field, key: str) -> PodSpec:
    """A field of a newer Kubernetes among the constraints leaves the pod readable, but it is never placed."""
    findings = parent.reading.findings
    before = len(findings)
    spec = _spec(parent, key)
    for finding in findings[before:]:
        if finding.code == NEWER_FIELD:
            spec = replace(spec, unsupported=(*spec.unsupported, f"kubenear cannot evaluate {finding.field}"))
    return parent.reading.remember(PodSpec, spec, spec)


def read_template(parent: Field, namespace: str, key: str = "template") -> Pod:
    """A workload's pod template, as a pod with no name."""
    if not parent.has(key):
        parent.error("is required", key)
        return Pod(namespace, "", PodSpec())
    template = parent.section(key, known_fields.TEMPLATE)
    metadata = template.section("metadata", known_fields.METADATA)
    spec, node = read_spec(template)
    labels, network = metadata.once("labels", read_labels), read_topology_annotations(metadata)
    return with_spec_marks(Pod(namespace, "", spec, labels, network, node=node), template)


def read_pod(header: Header) -> Pod:
    root, metadata, labels = header.root, header.metadata, header.labels
    errors = root.reading.errors
    spec, node = read_spec(root)
    network, owner = read_topology_annotations(metadata), header.controller(labels)
    pod = Pod(
        header.namespace, header.name, spec, labels, network, owner, node, "", metadata.text("uid"), header.deleting
    )
    if not node and "creationTimestamp" in metadata.value:
        pod = replace(pod, created=metadata.seconds("creationTimestamp", NOT_STARTED))
    if node and root.reading.for_advice and (reason := why_it_stays(root)):
        pod = replace(pod, stays_because=reason)
    pod = with_group(with_spec_marks(pod, root))
    return _with_status(pod, root) if root.value.get("status") and root.reading.errors == errors else pod


class _Conditions(Struct, frozen=True):
    """What a pod's conditions say."""

    resize_is_infeasible: bool
    unready: bool
    preempted: bool
    unscheduled: tuple[str, str] | None


def _conditions(status: Field, key: str) -> _Conditions:
    conditions = {
        (each.text("type"), each.text("status")): (each.text("reason"), each.text("message"))
        for each in status.sections(key)
    }
    reasons = {condition: reason for condition, (reason, _) in conditions.items()}
    return _Conditions(
        resize_is_infeasible=reasons.get(("PodResizePending", "True")) == "Infeasible",
        unready=("Ready", "False") in conditions or ("Ready", "Unknown") in conditions,
        preempted=reasons.get(("DisruptionTarget", "True")) == "PreemptionByScheduler",
        unscheduled=conditions.get(("PodScheduled", "False")),
    )


def _with_status(pod: Pod, root: Field) -> Pod:
    status, spec = root.section("status"), pod.spec
    conditions = status.once("conditions", _conditions, _CONDITION_FIELDS)
    if pod.node and (resources := resized(root, status, spec.resources, conditions.resize_is_infeasible)):
        spec = replace(spec, resources=resources)
    nominated_node, phase = "" if pod.node else status.text("nominatedNodeName"), status.text("phase")
    if root.reading.for_advice:
        if phase == "Pending":
            pod = replace(pod, health="starting" if pod.node else "ready")
        elif conditions.unready:
            pod = replace(pod, health="unready")
    return replace(
        pod,
        spec=spec,
        nominated_node=nominated_node,
        finished=phase in ("Succeeded", "Failed"),
        succeeded=phase == "Succeeded",
        started=status.seconds("startTime", NOT_STARTED),
        preempted=pod.terminating and conditions.preempted,
        unscheduled=conditions.unscheduled,
        claim_statuses=read_claim_statuses(status) if spec.device_claims else (),
    )
