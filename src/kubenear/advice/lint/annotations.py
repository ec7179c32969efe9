"""Rules about topology annotations that would do nothing, or stop the pod."""

from collections.abc import Iterable

from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.readers.annotations import NAMES, rule_names
from kubenear.manifests.syntax.document import FieldPath, dig, listed
from kubenear.model.diagnostic import closest, counted, did_you_mean, quoted, some
from kubenear.model.network import NO_ANNOTATIONS, PREFIX, FaultCode, TopologyFault
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.topology.faults import fault_in


def _place(subject: Subject, name: str) -> FieldPath:
    return *subject.annotations, PREFIX + name


def _written(subject: Subject) -> list[str]:
    return rule_names(subject.at(*subject.annotations) or ())


def unusable(context: AdviceContext, subject: Subject, knows_levels: bool) -> Remarks:
    """Without nodes or a matrix, the levels and the metrics of the real cluster are not known."""
    unknown = [name for name in _written(subject) if name not in NAMES]
    for name in unknown:
        fix = f"write {PREFIX}{meant}" if (meant := closest(name, NAMES)) else f"use one of {', '.join(NAMES)}"
        yield Remark(
            "misspelt-annotation", _place(subject, name), "no such annotation, so the pod is never placed", fix
        )
    annotations = subject.pod.network
    has_peers = bool(subject.workload or subject.pod.owner or annotations.group is not None)
    fault = None if unknown else fault_in(annotations, context.cluster.network, has_peers)
    if fault and _holds_on_real_cluster(fault, context, knows_levels):
        yield Remark("invalid-annotation", _place(subject, fault.annotation), fault.problem, fault.fix)


def _holds_on_real_cluster(fault: TopologyFault, context: AdviceContext, knows_levels: bool) -> bool:
    match fault.code:
        case FaultCode.BROKEN_MATRIX:
            return False
        case FaultCode.UNKNOWN_METRIC:
            return context.cluster.matrix is not None or context.sources.has_cluster
        case FaultCode.UNKNOWN_LEVEL:
            return knows_levels
    return True


def unknown_domains(context: AdviceContext, subject: Subject) -> Remarks:
    annotations, nodes, network = subject.pod.network, context.cluster.nodes, context.cluster.network
    if fault_in(annotations, network, has_peers=True):
        return
    anchors = annotations.nearness.to_anchors.labels if annotations.nearness.to_anchors else ()
    named = {part for name in network.fits for part in name.split("/")}
    strays = [
        (name, key, value)
        for name, items in (("affinity", anchors), ("anti-affinity", annotations.anti_affinity.labels))
        for key, value in items
        if value not in nodes.label(key).values and not (name == "affinity" and value in named)
    ]
    for name, key, value in strays:
        known = sorted(nodes.label(key).values)
        fix = did_you_mean(value, known).removeprefix("; ") or (
            f"use one of {some(known, 6)}" if known else "label the nodes"
        )
        yield Remark("unknown-domain", _place(subject, name), f"no node has {key}={value}", fix)
    if anchors and not strays and not network.anchors(anchors)[1]:
        yield Remark(
            "unknown-domain",
            _place(subject, "affinity"),
            "no domain has all of these labels",
            "drop the wider keys, or mend them",
        )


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
    """Any other name may be one that `kubenear run` was given."""
    pod, names = subject.pod, _written(subject)
    if pod.network == NO_ANNOTATIONS or pod.spec.scheduler_name != DEFAULT_SCHEDULER or names == ["group"]:
        return
    fix = f"set schedulerName: {OWN_SCHEDULER}"
    if not has_extender:
        yield Remark(
            "unserved-annotation",
            _place(subject, names[0]),
            "the default scheduler ignores topology annotations",
            f"{fix}, or lint with --extender if kube-scheduler calls the extender",
        )
    elif pod.network.group_size:
        yield Remark("unserved-annotation", _place(subject, "group-size"), "the extender refuses groups", fix)


def unreachable_size(subject: Subject, others: Iterable[Subject]) -> Remarks:
    rules, workload = subject.pod.network, subject.workload
    if not (rules.group_size and workload):
        return
    mates = [
        each
        for each in others
        if rules.group is not None
        and each is not subject
        and (each.pod.namespace, each.pod.network.group) == (subject.pod.namespace, rules.group)
    ]
    if any(each.faulty for each in mates):
        return
    counts = [
        each.workload.controller.pods_at_once(each.workload, each.document.value) if each.workload else 1
        for each in (subject, *mates)
    ]
    if None in counts or (total := sum(filter(None, counts))) >= rules.group_size:
        return
    size = rules.group_size
    if workload.one_at_a_time:
        how, fix = (
            "an OrderedReady StatefulSet makes its second pod only when the first is ready",
            "set podManagementPolicy: Parallel",
        )
    else:
        field = workload.controller.size_fields
        who = f"the workloads of group {quoted(rules.group or '')} make" if mates else f"the {workload.kind} makes"
        how, fix = (
            f"{who} only {counted(total, 'pod')} at once",
            f"raise {field} to reach {size:,}, or lower group-size to {total:,}",
        )
    yield Remark("unreachable-group-size", _place(subject, "group-size"), f"waits for {size:,} members, but {how}", fix)
