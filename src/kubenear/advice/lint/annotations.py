"""Rules about topology annotations that would do nothing, or stop the pod."""

from collections.abc import Iterable

from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.readers.annotations import NAMES, rule_names, rules_from
from kubenear.manifests.syntax.document import FieldPath, dig, listed
from kubenear.model.diagnostic import closest, some, suggestion
from kubenear.model.network import PREFIX, FaultCode, TopologyFault
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.topology.faults import fault_in


def _written_names(subject: Subject) -> list[str]:
    return rule_names(subject.at(*subject.annotations) or ())


def unusable(context: AdviceContext, subject: Subject, knows_levels: bool) -> Remarks:
    """Report annotations with unknown names, and the first of the others whose value stops the pod.

    `knows_levels` is whether the input shows which levels the real cluster has.
    """
    unknown = [name for name in _written_names(subject) if name not in NAMES]
    for name in unknown:
        meant = closest(name, NAMES)
        fix = f"write {PREFIX}{meant}" if meant else f"use one of {', '.join(NAMES)}"
        message = "no such annotation, so the pod is never placed"
        yield Remark("misspelt-annotation", subject.topology_annotation(name), message, fix)
    annotations = subject.pod.network.own
    if unknown:
        written = subject.at(*subject.annotations)
        known = [name for name in _written_names(subject) if name in NAMES]
        annotations = rules_from({name: str(written[PREFIX + name]) for name in known})
    has_peers = bool(subject.workload or subject.pod.owner or annotations.group is not None or annotations.group_by)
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
    if not names or pod.spec.scheduler_name != DEFAULT_SCHEDULER or names == ["group"]:
        return
    fix = f"set schedulerName: {OWN_SCHEDULER}"
    if not has_extender:
        yield Remark(
            "unserved-annotation",
            subject.topology_annotation(names[0]),
            "the default scheduler ignores topology annotations",
            f"{fix}, or lint with --extender if kube-scheduler calls the extender",
        )
    elif "group-size" in names:
        path = subject.topology_annotation("group-size")
        yield Remark("unserved-annotation", path, "the extender refuses groups", fix)
