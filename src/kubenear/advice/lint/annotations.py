"""Rules about topology annotations that would do nothing, or stop the pod."""

from collections.abc import Iterable

from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.readers.annotations import NAMES, rule_names
from kubenear.manifests.syntax.document import FieldPath, dig, listed
from kubenear.model.diagnostic import closest, counted, quoted, some, suggestion
from kubenear.model.network import NO_ANNOTATIONS, PREFIX, FaultCode, TopologyFault
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.topology.faults import fault_in


def _written_names(subject: Subject) -> list[str]:
    return rule_names(subject.at(*subject.annotations) or ())


def unusable(context: AdviceContext, subject: Subject, knows_levels: bool) -> Remarks:
    """Report annotations with unknown names or, if there are none, the first whose value stops the pod.

    `knows_levels` is whether the input shows which levels the real cluster has.
    """
    unknown = [name for name in _written_names(subject) if name not in NAMES]
    for name in unknown:
        meant = closest(name, NAMES)
        fix = f"write {PREFIX}{meant}" if meant else f"use one of {', '.join(NAMES)}"
        message = "no such annotation, so the pod is never placed"
        yield Remark("misspelt-annotation", subject.topology_annotation(name), message, fix)
    if unknown:
        return
    annotations = subject.pod.network
    has_peers = bool(subject.workload or subject.pod.owner or annotations.group is not None)
    fault = fault_in(annotations, context.cluster.network, has_peers)
    if fault and _holds_on_real_cluster(fault, context, knows_levels):
        yield Remark("invalid-annotation", subject.topology_annotation(fault.annotation), fault.problem, fault.fix)


def _holds_on_real_cluster(fault: TopologyFault, context: AdviceContext, knows_levels: bool) -> bool:
    """Without nodes or a matrix, the levels and the metrics of the real cluster are not known."""
    match fault.code:
        case FaultCode.BROKEN_MATRIX:
            return False
        case FaultCode.UNKNOWN_METRIC:
            return context.cluster.matrix is not None or context.sources.has_cluster
        case FaultCode.UNKNOWN_LEVEL:
            return knows_levels
    return True


def unknown_domains(context: AdviceContext, subject: Subject) -> Remarks:
    """Report the domains in the affinity and anti-affinity annotations that the cluster does not have."""
    annotations, network = subject.pod.network, context.cluster.network
    if fault_in(annotations, network, has_peers=True):
        return
    anchors = annotations.nearness.to_anchors.labels if annotations.nearness.to_anchors else ()
    affinity, anti_affinity = subject.topology_annotation("affinity"), subject.topology_annotation("anti-affinity")
    # A pod can be near a domain that only the matrix has.
    in_matrix = {part for name in network.fits for part in name.split("/")}
    outside_matrix = [(key, value) for key, value in anchors if value not in in_matrix]
    remarks = [
        *_labels_of_no_node(context, affinity, outside_matrix),
        *_labels_of_no_node(context, anti_affinity, annotations.anti_affinity.labels),
    ]
    yield from remarks
    if anchors and not remarks:
        _, domains = network.anchors(anchors)
        if not domains:
            fix = "drop the wider keys, or mend them"
            yield Remark("unknown-domain", affinity, "no domain has all of these labels", fix)


def _labels_of_no_node(context: AdviceContext, path: FieldPath, labels: Iterable[tuple[str, str]]) -> Remarks:
    for key, value in labels:
        values = context.cluster.nodes.label(key).values
        if value in values:
            continue
        known = sorted(values)
        fix = f"use one of {some(known, 6)}" if known else "label the nodes"
        yield Remark("unknown-domain", path, f"no node has {key}={value}", suggestion(value, known) or fix)


def declares_extender(context: AdviceContext) -> bool:
    """Whether the input holds a scheduler's configuration with an extender, or a workload that runs ours."""
    sources = context.sources
    for each in sources.other_objects:
        data = str(dig(each.value, ("data",)))
        if dig(each.value, ("extenders",)) or ("KubeSchedulerConfiguration" in data and "extenders" in data):
            return True
    for key, workload in sources.workloads.items():
        for _, container in listed(sources.entries[key].document.value, *workload.spec_path, "containers"):
            words = [word for field in ("command", "args") for _, word in listed(container, field)]
            if "extender" in words[:2] and OWN_SCHEDULER in f"{dig(container, ('image',))} {words[0]}":
                return True
    return False


def unserved(subject: Subject, has_extender: bool) -> Remarks:
    """Report annotations on a pod of the default scheduler, which ignores them unless it calls the extender.

    A pod with any other schedulerName is left alone, since `kubenear run` may have been given that name.
    """
    pod, names = subject.pod, _written_names(subject)
    if pod.network == NO_ANNOTATIONS or pod.spec.scheduler_name != DEFAULT_SCHEDULER or names == ["group"]:
        return
    fix = f"set schedulerName: {OWN_SCHEDULER}"
    if not has_extender:
        yield Remark(
            "unserved-annotation",
            subject.topology_annotation(names[0]),
            "the default scheduler ignores topology annotations",
            f"{fix}, or lint with --extender if kube-scheduler calls the extender",
        )
    elif pod.network.group_size:
        path = subject.topology_annotation("group-size")
        yield Remark("unserved-annotation", path, "the extender refuses groups", fix)


def unreachable_size(subject: Subject, subjects: Iterable[Subject]) -> Remarks:
    """Report a workload that waits for more members than it and the other subjects of its group ever make at once."""
    size, workload = subject.pod.network.group_size, subject.workload
    if not (size and workload):
        return
    others = _others_in_group(subject, subjects)
    total = _pods_at_once([subject, *others])
    if total is None or total >= size:
        return
    if workload.one_at_a_time:
        why = "an OrderedReady StatefulSet makes its second pod only when the first is ready"
        fix = "set podManagementPolicy: Parallel"
    else:
        group = quoted(subject.pod.network.group or "")
        who_makes = f"the workloads of group {group} make" if others else f"the {workload.kind} makes"
        why = f"{who_makes} only {counted(total, 'pod')} at once"
        fix = f"raise {workload.controller.size_fields} to reach {size:,}, or lower group-size to {total:,}"
    path = subject.topology_annotation("group-size")
    yield Remark("unreachable-group-size", path, f"waits for {size:,} members, but {why}", fix)


def _others_in_group(subject: Subject, subjects: Iterable[Subject]) -> list[Subject]:
    """The other subjects in the namespace that have the same group annotation."""
    namespace, group = subject.pod.namespace, subject.pod.network.group
    if group is None:
        return []
    return [
        each
        for each in subjects
        if each is not subject and each.pod.namespace == namespace and each.pod.network.group == group
    ]


def _pods_at_once(subjects: list[Subject]) -> int | None:
    """How many pods of these subjects can be pending together, or None if that is not known of one of them."""
    total = 0
    for each in subjects:
        if each.faulty:
            return None
        count = each.workload.controller.pods_at_once(each.workload, each.document.value) if each.workload else 1
        if count is None:
            return None
        total += count
    return total
