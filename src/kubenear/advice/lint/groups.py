"""Rules about who is in a group: a size that is never reached, a name that is shared, and marks that stop a pod."""

from collections.abc import Iterable, Sequence

from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.engine.state.peers import group_key_of, is_in
from kubenear.model.diagnostic import counted, quoted
from kubenear.model.network import PREFIX, FaultCode
from kubenear.model.pod import Pod


def unreachable_size(context: AdviceContext, subject: Subject, subjects: Sequence[Subject]) -> Remarks:
    """Report a workload that waits for more members than it and the other subjects of its group ever make at once."""
    rules, workload = subject.pod.network, subject.workload
    size = rules.group_size
    if not (size and workload):
        return
    others = _others_in_group(subject, subjects)
    by_labels_or_owner = rules.group is None and (rules.group_by or workload.controller.has_roles)
    total = _planned_members(context, subject) if by_labels_or_owner else _pods_at_once([subject, *others])
    if total is None or total >= size:
        return
    if workload.one_at_a_time:
        why = "an OrderedReady StatefulSet makes its second pod only when the first is ready"
        fix = "set podManagementPolicy: Parallel"
    elif by_labels_or_owner:
        shared = "the same values of these labels" if rules.group_by else "the same controller"
        why = f"only {counted(total, 'pod')} will have {shared}"
        fix = f"write group-size: auto, or lower it to {total:,}"
    else:
        who_makes = (
            f"the workloads of group {quoted(rules.group or '')} make" if others else f"the {workload.kind} makes"
        )
        why = f"{who_makes} only {counted(total, 'pod')} at once"
        fix = f"raise {workload.controller.size_fields} to reach {size:,}, or lower group-size to {total:,}"
    path = subject.topology_annotation("group-size")
    yield Remark("unreachable-group-size", path, f"waits for {size:,} members, but {why}", fix)


def shared_name(subject: Subject, subjects: Sequence[Subject]) -> Remarks:
    """Report a workload that fills its named group by itself, when an earlier one of the input does so too."""
    if not _fills_its_group(subject):
        return
    assert subject.workload is not None
    first = next(each for each in subjects if _in_same_group(each, subject) and _fills_its_group(each))
    if first.workload and first.workload.identity != subject.workload.identity:
        name = quoted(subject.pod.network.group or "")
        message = f"{first.workload.identity} fills group {name} too, so these pods join it and are not all or nothing"
        fix = f"drop it, so that each controller has its own group, or use {PREFIX}group-by with a label of the run"
        yield Remark("shared-group-name", subject.topology_annotation("group"), message, fix)


def unusable(context: AdviceContext, subject: Subject) -> Remarks:
    """Report what stops a pod once its controller has labelled it. Other projects' marks stop only our own pods.

    A PodGroup or a workload that the input lacks is no finding, since a controller may make it.
    """
    if subject.workload and subject.pod.network.fault:
        return
    pod = _planned_pod(context, subject) if subject.workload else subject.pod
    fault = context.cluster.groups.annotations_for(pod).fault if pod else None
    if pod is None or fault is None:
        return
    if fault.code is FaultCode.FOREIGN_MARK and pod.spec.scheduler_name == OWN_SCHEDULER:
        yield Remark("invalid-annotation", subject.annotations, fault.problem, fault.fix or "mend that object")
    elif fault.code is FaultCode.NO_PEERS and subject.workload:
        yield Remark("invalid-annotation", subject.topology_annotation(fault.annotation), fault.problem, fault.fix)


def _planned_pod(context: AdviceContext, subject: Subject) -> Pod | None:
    """One of the pods that the subject's template makes, with the labels that its controller adds."""
    workload = subject.workload
    if workload is None:
        return None
    for pod in context.family(workload):
        made_from = context.workload_of(pod)
        if made_from and made_from.spec_path == workload.spec_path:
            return pod
    return None


def _planned_members(context: AdviceContext, subject: Subject) -> int | None:
    pod = _planned_pod(context, subject)
    peer_set = group_key_of(pod) if pod and not pod.network.fault else None
    return sum(is_in(each, peer_set) for each in context.pods) if peer_set else None


def _in_same_group(one: Subject, other: Subject) -> bool:
    return (one.pod.namespace, one.pod.network.group) == (other.pod.namespace, other.pod.network.group)


def _others_in_group(subject: Subject, subjects: Iterable[Subject]) -> list[Subject]:
    """The other subjects in the namespace that have the same group annotation."""
    if subject.pod.network.group is None:
        return []
    return [each for each in subjects if each is not subject and _in_same_group(each, subject)]


def _fills_its_group(subject: Subject) -> bool:
    rules = subject.pod.network
    if not (subject.workload and rules.group is not None and rules.group_size and rules.group_size > 1):
        return False
    return (_pods_at_once([subject]) or 0) >= rules.group_size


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
