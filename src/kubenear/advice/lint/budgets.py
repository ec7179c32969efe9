"""The rule about budgets that make every drain hang."""

from itertools import islice

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.whatif.budget_status import must_stay, needs_scale, unscalable_owner
from kubenear.advice.whatif.budgets import terms_of
from kubenear.engine.queries.group_health import covers
from kubenear.model.diagnostic import counted
from kubenear.model.identity import Identity
from kubenear.model.inventory import DisruptionBudget

_RULE = "budget-blocks-all"
_VERY_MANY_PODS = 1 << 30
"""A budget that allows no eviction among this many pods allows none among any number."""


def blocks_all(context: AdviceContext, budget: DisruptionBudget, subjects: list[Subject]) -> Remarks:
    """Report a budget that allows no eviction even while all its pods are healthy, or that overlaps another."""
    if budget.selector is None:
        return
    covered = [each for each in subjects if covers(budget, each.pod) and not _is_passing_hook(each)]
    evicted = [each for each in covered if not each.is_daemon]
    if covered and not evicted:
        return  # A drain leaves the pods of a DaemonSet where they are.
    yield from islice(_blocks(context, budget, covered), 1)
    yield from _overlaps(context, budget, evicted)


def _blocks(context: AdviceContext, budget: DisruptionBudget, covered: list[Subject]) -> Remarks:
    """Yield each reason why the budget allows no eviction, the plainest first."""
    fix = "use maxUnavailable: 1"
    if not (budget.max_unavailable or budget.min_available):
        if covered:
            yield Remark(_RULE, ("spec",), f"with {terms_of(budget)} it allows no eviction, so every drain hangs", fix)
        return
    path = "spec", "maxUnavailable" if budget.max_unavailable else "minAvailable"
    if must_stay(budget, _VERY_MANY_PODS) >= _VERY_MANY_PODS:
        yield Remark(_RULE, path, f"{terms_of(budget)} allows no eviction, so every drain hangs", fix)
    if needs_scale(budget):
        yield from _failed_sync(context, budget, covered)
    total = _total_pods(covered)
    if not total:
        return
    bare = sum(each.workload is None and context.workload_of(each.pod) is None for each in covered)
    expected = total - bare if needs_scale(budget) else total
    if expected == 0:
        message = f"{terms_of(budget)} counts the replicas of controllers, and its pods have none, so every drain hangs"
        yield Remark(_RULE, path, message, "use a whole number as minAvailable")
    elif must_stay(budget, expected) >= total:
        message = f"{terms_of(budget)} of {counted(total, 'pod')} allows no eviction, so every drain hangs"
        yield Remark(_RULE, path, message, f"{fix}, or add a replica" if total > bare else "lower it, or add a pod")


def _failed_sync(context: AdviceContext, budget: DisruptionBudget, covered: list[Subject]) -> Remarks:
    """The disruption controller allows nothing while it cannot ask one pod's owner for its replicas."""
    path, fix = ("spec", "selector"), "narrow the selector, or use a whole number as minAvailable"
    for subject in covered:
        if owner := _unscalable(context, subject):
            message = (
                f"covers the pods of {owner.kind.kind} {owner.name}, which has no scale subresource; while one of them "
                f"exists, {terms_of(budget)} allows no eviction and drains hang"
            )
            yield Remark(_RULE, path, message, fix)
    if budget.status and budget.status.sync_failure:
        failure = budget.status.sync_failure
        yield Remark(_RULE, path, f"allows no eviction, since its controller cannot work it out: {failure}", fix)


def _unscalable(context: AdviceContext, subject: Subject) -> Identity | None:
    """Return the subject, or a pod's owner, if what owns its pods has no scale subresource."""
    workload = subject.workload
    if workload is None:
        return unscalable_owner(subject.pod)
    if workload.controller.has_scale or subject.faulty:
        return None
    if workload.controller.one_per_node:
        return workload.identity
    pods, _ = context.sources.make_pods(replace(workload, replicas=1), lambda _: [])
    return workload.identity if any(map(unscalable_owner, pods)) else None


def _is_passing_hook(subject: Subject) -> bool:
    """Whether it is a Helm test, or a hook that Helm deletes as soon as it has run."""
    hook = str(subject.at("metadata", "annotations", "helm.sh/hook") or "")
    policy = str(subject.at("metadata", "annotations", "helm.sh/hook-delete-policy") or "")
    return hook.startswith("test") or bool(hook and "hook-succeeded" in policy)


def _overlaps(context: AdviceContext, budget: DisruptionBudget, covered: list[Subject]) -> Remarks:
    """Two budgets that cover one pod are reported once, on the one whose name comes later."""
    for other in context.cluster.budgets.values():
        if other.name < budget.name and any(covers(other, each.pod) for each in covered):
            message = f"covers pods that budget {other.name} covers too, and a pod with two budgets cannot be evicted"
            yield Remark(_RULE, ("spec", "selector"), message, "keep one of the two")


def _total_pods(subjects: list[Subject]) -> int | None:
    """How many pods the subjects stand for together, or None if that is not known of one of them."""
    total = 0
    for subject in subjects:
        count = _pod_count(subject)
        if count is None:
            return None
        total += count
    return total


def _pod_count(subject: Subject) -> int | None:
    """An autoscaled workload counts at its minimum, where it may stay for ever."""
    if subject.faulty or subject.pod.owner:
        return None  # A pod whose controller is not in the input stands for any number.
    workload = subject.workload
    if workload is None:
        return 1
    if not workload.controller.has_scale or (workload.autoscaler and not workload.least_replicas):
        return None
    return workload.least_replicas
