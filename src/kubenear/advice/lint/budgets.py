"""The rule about budgets that make every drain hang."""

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.whatif.budgets import covers, must_stay, terms_of
from kubenear.manifests.syntax.document import dig
from kubenear.model.diagnostic import counted
from kubenear.model.inventory import DisruptionBudget

_RULE = "budget-blocks-all"


def _most_replicas(context: AdviceContext, subject: Subject) -> int | None:
    """An autoscaled workload counts at its minimum, where it may stay for ever."""
    if (workload := subject.workload) is None:
        return 1
    for each in context.sources.other_objects:
        target = dig(each.value, ("spec", "scaleTargetRef"))
        if (dig(target, ("kind",)), dig(target, ("name",))) == (workload.kind, workload.name) and dig(
            each.value, ("metadata", "namespace")
        ) in (None, workload.namespace):
            least = dig(each.value, ("spec", "minReplicas"))
            return least if isinstance(least, int) and least else None
    return workload.replicas if workload.controller.has_scale else None


def blocks_all(context: AdviceContext, budget: DisruptionBudget, subjects: list[Subject]) -> Remarks:
    path = "spec", "maxUnavailable" if budget.max_unavailable else "minAvailable"
    fix = "use maxUnavailable: 1"
    if budget.selector is None or not (budget.max_unavailable or budget.min_available):
        return
    covered = [each for each in subjects if covers(budget, each.pod)]
    if must_stay(budget, 1 << 30) >= 1 << 30:
        yield Remark(_RULE, path, f"{terms_of(budget)} allows no eviction, so every drain hangs", fix)
        return
    # A pod whose controller is not in the input stands for any number.
    counts = [None if each.pod.owner or each.faulty else _most_replicas(context, each) for each in covered]
    if None not in counts and 0 < (total := sum(filter(None, counts))) <= must_stay(budget, total):
        yield Remark(
            _RULE,
            path,
            f"{terms_of(budget)} of {counted(total, 'pod')} allows no eviction, so every drain hangs",
            f"{fix}, or add a replica",
        )
    for other in context.cluster.budgets.values():
        if other.name < budget.name and any(covers(other, each.pod) for each in covered):
            yield Remark(
                _RULE,
                ("spec", "selector"),
                f"covers pods that budget {other.name} covers too, and a pod with two budgets cannot be evicted",
                "keep one of the two",
            )
