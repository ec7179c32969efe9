"""Disruption budgets as the eviction API applies them."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.words import either
from kubenear.engine.queries.group_health import covers
from kubenear.model.diagnostic import counted
from kubenear.model.inventory import BudgetStatus, DisruptionBudget
from kubenear.model.pod import Pod


def must_stay(budget: DisruptionBudget, expected: int) -> int:
    """Return how many pods have to stay healthy, out of the `expected` that their controllers want."""
    if budget.max_unavailable:
        return max(0, expected - budget.max_unavailable.rounded_up(expected))
    return budget.min_available.rounded_up(expected) if budget.min_available else expected


def terms_of(budget: DisruptionBudget) -> str:
    """Describe the budget's limit for the user, as in `maxUnavailable 1`."""
    if budget.max_unavailable:
        return f"maxUnavailable {budget.max_unavailable}"
    return f"minAvailable {budget.min_available}" if budget.min_available else "neither minAvailable nor maxUnavailable"


class BudgetLedger:
    """What each budget still allows. A budget that no controller has seen is worked out from the pods."""

    def __init__(self, context: AdviceContext) -> None:
        self._context = context
        self._statuses: dict[DisruptionBudget, BudgetStatus] = {}
        self._budgets: dict[str, list[DisruptionBudget]] = {}
        for budget in context.cluster.budgets.values():
            self._budgets.setdefault(budget.namespace, []).append(budget)

    def track(self, pods: Iterable[Pod]) -> None:
        """Take the status of the budgets that cover these pods. Call it before any of them is evicted."""
        for budget in {budget for pod in pods for budget in self._covering(pod)} - self._statuses.keys():
            self._statuses[budget] = self._status(budget)

    def evict(self, pod: Pod) -> str | None:
        """Charge the eviction to the pod's budget and return None, or return why the API refuses it."""
        if pod.health == "starting":
            return None  # The API evicts a pod that is not running yet, whatever its budgets say.
        budgets = self._covering(pod)
        if len(budgets) > 1:
            overlapping = either([each.name for each in budgets], "and")
            return f"budgets {overlapping} overlap, so the API refuses every eviction"
        if budgets and not _allows(budgets[0], self._statuses[budgets[0]], pod):
            return _refusal(budgets[0], self._statuses[budgets[0]])
        self._add_spare_pods(pod, -1)
        return None

    def record_replacement(self, pod: Pod) -> None:
        """Credit the budgets of an evicted pod whose replacement has a node, and is taken to be as ready as it was."""
        self._add_spare_pods(pod, 1)

    def _add_spare_pods(self, pod: Pod, change: int) -> None:
        if pod.health != "ready":
            return
        for budget in self._covering(pod):
            if status := self._statuses.get(budget):
                self._statuses[budget] = replace(status, spare_pods=status.spare_pods + change)

    def _covering(self, pod: Pod) -> list[DisruptionBudget]:
        return [budget for budget in self._budgets.get(pod.namespace, ()) if covers(budget, pod)]

    def _status(self, budget: DisruptionBudget) -> BudgetStatus:
        """Return the status that the controller wrote, unless it did so before any of the budget's pods existed."""
        context, status = self._context, budget.status
        if status and (status.sync_failure or not status.expects_no_pods):
            return status
        pods = [pod for pod in context.pods if covers(budget, pod) and not (pod.finished or pod.terminating)]
        if status and any(pod.node for pod in pods):
            return status
        return _computed_status(context, budget, pods)


def _computed_status(context: AdviceContext, budget: DisruptionBudget, pods: list[Pod]) -> BudgetStatus:
    """Work out the status that the disruption controller would write for a budget that covers these pods."""
    replicas: dict[Hashable, int] = {}
    unscaled = 0
    for pod in pods:
        workload = context.workload_of(pod)
        if workload and not workload.controller.one_per_node:
            replicas[workload.identity, workload.spec_path] = workload.replicas
        else:
            unscaled += 1
    expected = sum(replicas.values()) + unscaled
    healthy = sum(pod.key in context.cluster.pods.by_key and pod.health == "ready" for pod in pods)
    desired = must_stay(budget, expected)
    return BudgetStatus(
        spare_pods=healthy - desired, expects_no_pods=expected == 0, desires_no_pods=desired == 0, sync_failure=""
    )


def _allows(budget: DisruptionBudget, status: BudgetStatus, pod: Pod) -> bool:
    if status.spare_pods > 0:
        return True
    if pod.health != "unready":
        return False
    return budget.frees_unready or (status.spare_pods == 0 and not status.desires_no_pods)


def _refusal(budget: DisruptionBudget, status: BudgetStatus) -> str:
    refusal = f"budget {budget.name} ({terms_of(budget)}) allows no disruption"
    if status.sync_failure:
        return f"{refusal}, since its controller cannot work it out: {status.sync_failure}"
    if status.spare_pods:
        return f"{refusal}, and is {counted(-status.spare_pods, 'healthy pod')} short"
    return refusal
