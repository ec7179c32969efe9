"""Pods, and the pod templates of workloads."""

from msgspec.structs import replace

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.annotations import read_topology_annotations
from kubenear.manifests.readers.constraints import read_affinity, read_spread, read_tolerations
from kubenear.manifests.readers.containers import read_containers, resized
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import read_labels
from kubenear.manifests.readers.volumes import read_volumes
from kubenear.model.affinity import NodeAffinity
from kubenear.model.labels import NO_LABELS
from kubenear.model.pod import DEFAULT_SCHEDULER, NOT_STARTED, Pod, PodSpec

PREEMPTION_POLICIES = ("PreemptLowerPriority", "Never")

_UNSUPPORTED = {
    "resourceClaims": "dynamic resource allocation",
    "schedulingGroup": "Kubernetes' gang scheduling",
    "workloadRef": "Kubernetes' gang scheduling",
}
_NO_AFFINITY = NodeAffinity(), ()


def _spec(parent: Field, key: str) -> PodSpec:
    spec = parent.section(key, known_fields.POD_SPEC)
    if parent.has(key) and not isinstance(parent.value[key], dict):
        return PodSpec()
    given, host_network = spec.value, spec.flag("hostNetwork")
    resources, images, host_ports = read_containers(spec, host_network)
    node_affinity, pod_terms = spec.once("affinity", read_affinity) if "affinity" in given else _NO_AFFINITY
    return PodSpec(
        resources=resources,
        images=images,
        host_ports=host_ports,
        host_network=host_network,
        node_selector=spec.once("nodeSelector", read_labels) if "nodeSelector" in given else NO_LABELS,
        node_affinity=node_affinity,
        tolerations=spec.once("tolerations", read_tolerations) if "tolerations" in given else (),
        pod_terms=pod_terms,
        spread=spec.once("topologySpreadConstraints", read_spread) if "topologySpreadConstraints" in given else (),
        volumes=read_volumes(spec) if "volumes" in given else None,
        priority=spec.integer("priority", None, low=-(1 << 31)),
        priority_class=spec.text("priorityClassName"),
        preemption_policy=spec.choice("preemptionPolicy", PREEMPTION_POLICIES, ""),
        runtime_class=spec.text("runtimeClassName"),
        scheduler_name=spec.text("schedulerName", DEFAULT_SCHEDULER),
        gates=tuple([gate.text("name", required=True) for gate in spec.sections("schedulingGates")]),
        unsupported=tuple(
            [
                f"kubenear cannot evaluate {feature} (spec.{name})"
                for name, feature in _UNSUPPORTED.items()
                if given.get(name)
            ]
        ),
    )


def read_spec(parent: Field) -> tuple[PodSpec, str]:
    """The spec and its node. Pods whose specs differ in nothing that matters get the very same value."""
    written, node = parent.value.get("spec"), ""
    if isinstance(written, dict) and "nodeName" in written:
        node = parent.section("spec").text("nodeName")
        rest = {key: value for key, value in written.items() if key != "nodeName"}
        parent = Field({"spec": rest}, parent.document, parent.reading, parent.path)
    return parent.once("spec", _shared_spec), node


def _shared_spec(parent: Field, key: str) -> PodSpec:
    spec = _spec(parent, key)
    shared: PodSpec = parent.reading.remembered.setdefault(spec, spec)
    return shared


def read_template(parent: Field, namespace: str) -> Pod:
    """A workload's `template`, as a pod with no name."""
    if not parent.has("template"):
        parent.error("is required", "template")
        return Pod(namespace, "", PodSpec())
    template = parent.section("template", known_fields.TEMPLATE)
    metadata = template.section("metadata", known_fields.METADATA)
    spec, node = read_spec(template)
    return Pod(
        namespace, "", spec, metadata.once("labels", read_labels), read_topology_annotations(metadata), node=node
    )


def read_pod(header: Header) -> Pod:
    root, metadata, labels = header.root, header.metadata, header.labels
    errors = root.reading.errors
    spec, node = read_spec(root)
    network, owner = read_topology_annotations(metadata), header.controller(labels)
    pod = Pod(
        header.namespace, header.name, spec, labels, network, owner, node, "", metadata.text("uid"), header.deleting
    )
    return _with_status(pod, root) if root.value.get("status") and root.reading.errors == errors else pod


def _with_status(pod: Pod, root: Field) -> Pod:
    status, spec = root.section("status"), pod.spec
    conditions = {
        (each.text("type"), each.text("status")): (each.text("reason"), each.text("message"))
        for each in status.sections("conditions")
    }
    reasons = {condition: reason for condition, (reason, _) in conditions.items()}
    if pod.node:
        resources = resized(root, spec.resources, reasons.get(("PodResizePending", "True")) != "Infeasible")
        spec = spec if resources is spec.resources else replace(spec, resources=resources)
    if root.reading.for_advice:
        if status.text("phase") == "Pending":
            pod = replace(pod, health="starting" if pod.node else "ready")
        elif ("Ready", "False") in conditions or ("Ready", "Unknown") in conditions:
            pod = replace(pod, health="unready")
    return replace(
        pod,
        spec=spec,
        nominated_node="" if pod.node else status.text("nominatedNodeName"),
        finished=status.text("phase") in ("Succeeded", "Failed"),
        succeeded=status.text("phase") == "Succeeded",
        started=status.seconds("startTime", NOT_STARTED),
        preempted=pod.terminating and reasons.get(("DisruptionTarget", "True")) == "PreemptionByScheduler",
        unscheduled=conditions.get(("PodScheduled", "False")),
    )
