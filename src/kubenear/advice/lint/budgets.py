"""The rule about budgets that make every drain hang."""

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.whatif.budgets import must_stay, terms_of
from kubenear.engine.queries.group_health import covers
from kubenear.model.diagnostic import counted
from kubenear.model.inventory import DisruptionBudget

_RULE = "budget-blocks-all"
_VERY_MANY_PODS = 1 << 30
"""A budget that allows no eviction among this many pods allows none among any number."""


def blocks_all(context: AdviceContext, budget: DisruptionBudget, subjects: list[Subject]) -> Remarks:
    """Report a budget that allows no eviction even while all its pods are healthy, or that overlaps another."""
    if budget.selector is None or not (budget.max_unavailable or budget.min_available):
        return
    path = "spec", "maxUnavailable" if budget.max_unavailable else "minAvailable"
    fix = "use maxUnavailable: 1"
    if must_stay(budget, _VERY_MANY_PODS) >= _VERY_MANY_PODS:
        yield Remark(_RULE, path, f"{terms_of(budget)} allows no eviction, so every drain hangs", fix)
        return
    covered = [each for each in subjects if covers(budget, each.pod)]
    total = _total_pods(covered)
    if total and must_stay(budget, total) >= total:
        message = f"{terms_of(budget)} of {counted(total, 'pod')} allows no eviction, so every drain hangs"
        yield Remark(_RULE, path, message, f"{fix}, or add a replica")
    yield from _overlaps(context, budget, covered)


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
