"""Putting a pod in the group that its labels, our annotations and other projects' marks say. Ours come first."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from kubenear.manifests.readers import foreign_marks
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.foreign_marks import Gang, MarkError, Topology
from kubenear.manifests.readers.workload_labels import (
    JOB_KEYS,
    LWS_WORKER_INDEX,
    WorkloadOfPod,
    controller_with_size,
    workload_of,
)
from kubenear.model.diagnostic import some
from kubenear.model.groups import JOB_SET, LEADER_WORKER_SET, GroupReference
from kubenear.model.labels import NO_LABELS, Labels
from kubenear.model.network import (
    NO_ANNOTATIONS,
    PREFIX,
    FaultCode,
    Nearness,
    NearPeers,
    Shape,
    TopologyAnnotations,
    TopologyFault,
)
from kubenear.model.pod import Pod

_LWS_SIZE = "leaderworkerset.sigs.k8s.io/size"
_LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
_VOLCANO_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_ROLE_KEYS = "volcano.sh/task-spec", "kai.scheduler/subgroup-name"
_SPEC_FIELDS = "schedulingGroup", "workloadRef"
_AUTO = f"{PREFIX}group-size: auto"

MARK_PREFIXES = (
    "alpha.jobset.sigs.k8s.io/",
    "kai.scheduler/segment-",
    "kai.scheduler/topology-",
    "kueue.x-k8s.io/pod",
    "kueue.x-k8s.io/workload",
    "pod-group-name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-",
    "volcano.sh/task-spec",
    "leaderworkerset.sigs.k8s.io/",
)
PLACEMENT_PREFIXES = (PREFIX, *MARK_PREFIXES)
"""An annotation of a pod bears on its placement only if its key starts with one of these."""
_GANG_LABELS = foreign_marks.COSCHEDULING_LABEL, foreign_marks.KUEUE_GROUP
_GROUP_PREFIXES = (f"{PREFIX}group", *MARK_PREFIXES)


def may_be_in_group(item: dict[str, Any]) -> bool:
    """For a Pod as the API server has it. False only if nothing in it can put it in a group."""
    metadata, spec = item["metadata"], item.get("spec") or {}
    return (
        any(key.startswith(_GROUP_PREFIXES) for key in metadata.get("annotations") or ())
        or any(key in (metadata.get("labels") or ()) for key in _GANG_LABELS)
        or any(key in spec for key in _SPEC_FIELDS)
    )


def annotated(pod: Pod, annotations: Mapping[str, str]) -> Pod:
    """The pod with further annotations that its controller gives it. Those that are no marks are dropped."""
    return _with_marks(pod, {key: value for key, value in annotations.items() if key.startswith(MARK_PREFIXES)})


def in_upstream_pod_group(pod: Pod, name: str) -> Pod:
    """The pod as it is once its controller has set `spec.schedulingGroup`."""
    return _with_marks(pod, {foreign_marks.SCHEDULING_GROUP: name})


def with_spec_marks(pod: Pod, parent: Field) -> Pod:
    """The pod with the fields of `parent`'s spec that name an upstream group."""
    written = parent.value.get("spec")
    if not (isinstance(written, dict) and (written.get("schedulingGroup") or written.get("workloadRef"))):
        return pod
    spec = parent.section("spec")
    if spec.has("schedulingGroup"):
        return in_upstream_pod_group(pod, spec.section("schedulingGroup").text("podGroupName", required=True))
    reference = spec.section("workloadRef")
    parts = reference.text("name", required=True), reference.text("podGroup", required=True)
    return _with_marks(pod, {foreign_marks.WORKLOAD_REF: "/".join((*parts, reference.text("podGroupReplicaKey")))})


def _with_marks(pod: Pod, marks: Mapping[str, str]) -> Pod:
    if not marks:
        return pod
    return replace(pod, network=replace(pod.network, marks=Labels({**pod.network.marks, **marks})))


def with_group(pod: Pod) -> Pod:
    """The pod in its group. Call it once the pod's labels and owner are final; a second call changes nothing.

    The marks are used up, so a pod whose marks ask for nothing ends with only its own annotations.
    """
    stated, labels = pod.network, pod.labels
    if stated is NO_ANNOTATIONS and _GANG_LABELS[0] not in labels and _GANG_LABELS[1] not in labels:
        return pod
    if stated.without_marks is not None:
        return pod
    own = replace(stated, marks=NO_LABELS) if stated.marks else stated
    try:
        own = _with_own_group(pod, own)
        whole = own if own.fault else _with_foreign_group(pod, own)
    except MarkError as error:
        whole = replace(own, fault=error.fault)
    if whole.is_late and replace(whole, is_late=False) == NO_ANNOTATIONS:
        whole = own = NO_ANNOTATIONS  # It is in no group, so nothing waits for it.
    if own == NO_ANNOTATIONS:
        own = NO_ANNOTATIONS
    return replace(pod, network=own if whole == own else replace(whole, without_marks=own))


def _with_own_group(pod: Pod, own: TopologyAnnotations) -> TopologyAnnotations:
    """Apply `group-by` and `group-size: auto`."""
    if own.group is None and own.group_by:
        if missing := [key for key in own.group_by if key not in pod.labels]:
            problem, fix = f"the pod has no label {some(missing)}", "name labels that all the members have"
            return replace(own, fault=TopologyFault(FaultCode.NO_PEERS, "group-by", problem, fix))
        own = _grouped_by(pod, own, own.group_by)
    if not own.size_is_auto or own.sized_by:
        return own
    workload = workload_of(pod)
    if workload is None:
        problem = "auto needs a Job, a StatefulSet or a kind of training job that kubenear knows"
        return replace(own, fault=TopologyFault(FaultCode.NO_PEERS, "group-size", problem, "write the number"))
    if own.group is None and workload.keys:
        own = _grouped_by(pod, own, workload.keys, name=_name_of(pod, workload))
    if workload.kind == LEADER_WORKER_SET:
        return _sized_as_replica(pod, own, workload, _AUTO)
    if workload.kind == JOB_SET and not JOB_KEYS.isdisjoint(own.group_by):
        workload = controller_with_size(pod) or workload
    part = pod.labels[workload.role_key] if workload.role_key in own.group_by else ""
    return replace(own, sized_by=GroupReference(workload.kind, workload.name, _AUTO, part))


def _grouped_by(pod: Pod, rules: TopologyAnnotations, keys: tuple[str, ...], name: str = "") -> TopologyAnnotations:
    """Unless a name is given, the group is named after the labels' values, with numbers last."""
    shared = tuple(sorted((key, pod.labels[key]) for key in keys))
    values = sorted((value for _, value in shared), key=str.isdecimal)
    return replace(rules, group=name or "-".join(values), group_labels=shared)


def _name_of(pod: Pod, workload: WorkloadOfPod) -> str:
    if workload.kind == LEADER_WORKER_SET:
        return "-".join(pod.labels[key] for key in workload.keys)
    return workload.name


def _sized_as_replica(pod: Pod, rules: TopologyAnnotations, workload: WorkloadOfPod, mark: str) -> TopologyAnnotations:
    """A LeaderWorkerSet's pods carry their replica's size. The object only says whether workers wait for the leader."""
    is_leader = pod.labels.get(LWS_WORKER_INDEX) == "0"
    if is_leader and _LWS_EXCLUSIVE in pod.network.marks:
        return rules
    size = foreign_marks.count(pod, _LWS_SIZE) if _LWS_SIZE in pod.network.marks else None
    if is_leader or size is None:
        reference = GroupReference(workload.kind, workload.name, mark, is_required=size is None)
        rules = replace(rules, sized_by=reference)
    return replace(rules, group_size=size, size_is_auto=True)


def _with_foreign_group(pod: Pod, own: TopologyAnnotations) -> TopologyAnnotations:
    """Raises MarkError."""
    gang, topology = foreign_marks.gang_of(pod), foreign_marks.topology_of(pod)
    rules = _with_topology(own, topology) if topology else own
    if not own.shape.rank_by and (keys := foreign_marks.rank_keys(pod)):
        rules = replace(rules, shape=replace(rules.shape, rank_by=keys))
    states_size = bool(own.group_size or own.size_is_auto)
    if gang:
        _check_segments(pod, topology, in_gang=True)
        return _in_gang(pod, rules, gang, states_size)
    if not states_size and _VOLCANO_MIN_MEMBER in pod.network.marks:
        return replace(rules, group_size=foreign_marks.count(pod, _VOLCANO_MIN_MEMBER))
    if topology is None or states_size or own.group is not None:
        return rules
    _check_segments(pod, topology, in_gang=False)
    return _in_pod_set(pod, rules, topology) or own


def _with_topology(rules: TopologyAnnotations, topology: Topology) -> TopologyAnnotations:
    if rules.is_outside:
        return rules
    own = rules.shape
    shape = Shape(own.within or topology.within, own.slices or topology.slices, own.rank_by)
    if rules.nearness.terms or topology.preferred is None:
        return replace(rules, shape=shape)
    return replace(
        rules, shape=shape, nearness=Nearness((NearPeers(topology.preferred, any_label=True),), rules.nearness.metric)
    )


def _in_gang(pod: Pod, rules: TopologyAnnotations, gang: Gang, states_size: bool) -> TopologyAnnotations:
    if rules.group is None:
        rules = replace(rules, group=gang.name, group_scope=gang.scope)
    if gang.declared_by:
        marks, labels = pod.network.marks, pod.labels
        role = next((value for key in _ROLE_KEYS if (value := marks.get(key) or labels.get(key))), "")
        return replace(rules, declared_by=replace(gang.declared_by, is_required=not states_size), role=role)
    # Kueue's topology marks speak for one pod template, so a driver that has none goes anywhere.
    asks_nothing = not (rules.nearness.terms or rules.shape.within or rules.shape.slices)
    if asks_nothing and not states_size:
        rules = replace(rules, is_outside=True)
    return rules if states_size else replace(rules, group_size=gang.size)


def _in_pod_set(pod: Pod, rules: TopologyAnnotations, topology: Topology) -> TopologyAnnotations | None:
    """Topology marks alone make a group of one pod template's pods for Kueue, and of the whole workload for KAI.

    None if the pod is a workload by itself to those projects, as a bare pod and a Deployment's are.
    """
    workload = workload_of(pod)
    if workload is None:
        return None if pod.owner is None or pod.owner.deployment else rules
    name, part = _name_of(pod, workload), ""
    if topology.is_kueue or topology.slices:
        part = pod.labels.get(workload.role_key, "")
    shown = pod.network.marks.get(foreign_marks.KUEUE_POD_SET_GROUP) or part
    if workload.keys:
        scope = ",".join([workload.kind.kind, *(pod.labels[key] for key in workload.keys)])
        rules = replace(rules, group=f"{name}-{shown}" if part else name, group_scope=scope)
    if workload.kind != LEADER_WORKER_SET:
        reference = GroupReference(workload.kind, workload.name, topology.mark, part, is_required=topology.is_hard)
        return replace(rules, sized_by=reference, size_is_auto=True, joins_other_role=shown != part)
    rules = _sized_as_replica(pod, rules, workload, topology.mark)
    if rules.group_size and rules.sized_by is None:
        # The workers cannot tell whether their leader has marks too. If it has, it states the whole size.
        rules = replace(rules, group_size=max(1, rules.group_size - 1))
    return rules


def _check_segments(pod: Pod, topology: Topology | None, in_gang: bool) -> None:
    """KAI counts segments among the pods of one template, and our slices count among all the members of a group."""
    if topology is None or topology.is_kueue or not topology.slices or pod.network.shape.slices:
        return
    workload = workload_of(pod)
    if workload and workload.role_key and (in_gang or topology.within):
        problem = f"kubenear cannot keep segments of one template beside a rule for the whole {workload.kind}"
        raise MarkError(foreign_marks.KAI_SEGMENT_SIZE, problem, f"set {PREFIX}slice-size and slice-within")
