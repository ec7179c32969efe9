"""The disruption budgets that a preemption or a rollout breaks. Neither asks the Eviction API."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budget_status import is_ready, must_stay
from kubenear.advice.whatif.budgets import BudgetLedger, terms_of
from kubenear.advice.words import agree, either
from kubenear.engine.queries.group_health import covers
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod


def broken_by(context: AdviceContext, down: Iterable[Pod]) -> list[DisruptionBudget]:
    """The budgets that allow fewer disruptions than these pods being down at once. They must still be placed."""
    budgets, losses = context.cluster.budgets, Counter[tuple[str, str]]()
    for pod in filter(is_ready, down):
        losses.update(key for key, budget in budgets.items() if key[0] == pod.namespace and covers(budget, pod))
    ledger = BudgetLedger(context) if losses else None
    return [budgets[key] for key in sorted(losses) if ledger and losses[key] > ledger.status(budgets[key]).spare_pods]


def never_met(context: AdviceContext, pods: Sequence[Pod], replicas: int) -> list[DisruptionBudget]:
    """The budgets over just these pods that want more of them to stay than there are `replicas`."""
    keys, found = {pod.key for pod in pods}, []
    for budget in context.cluster.budgets.values():
        if not (budget.selector and covers(budget, pods[0])) or must_stay(budget, replicas) <= replicas:
            continue
        if all(pod.key in keys for pod in context.selected(budget.selector) if covers(budget, pod)):
            found.append(budget)
    return found


def keys_of(budgets: Iterable[DisruptionBudget]) -> tuple[str, ...]:
    """Each as `NAMESPACE/NAME`."""
    return tuple(f"{each.namespace}/{each.name}" for each in budgets)


def eviction_notes(context: AdviceContext, victim_keys: Sequence[str]) -> list[str]:
    """A note that names the budgets that evicting these pods breaks, if there are any."""
    placed = context.cluster.pods.by_key
    broken = broken_by(context, [placed[key] for key in victim_keys if key in placed])
    if not broken:
        return []
    named = either([f"{key} ({terms_of(each)})" for key, each in zip(keys_of(broken), broken, strict=True)], "and")
    return [
        f"That breaks the disruption {agree(len(broken), 'budget', 'budgets')} {named}: preemption spares a budget "
        "only where it has another choice."
    ]
