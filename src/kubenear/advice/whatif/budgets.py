"""Disruption budgets as the Eviction API applies them."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budget_status import BudgetAccount, must_stay, needs_scale
from kubenear.advice.words import either
from kubenear.engine.queries.group_health import covers
from kubenear.model.diagnostic import counted
from kubenear.model.inventory import BudgetStatus, DisruptionBudget
from kubenear.model.pod import Pod

__all__ = ["BudgetLedger", "must_stay", "terms_of"]


def terms_of(budget: DisruptionBudget) -> str:
    """Describe the budget's limit for the user, as in `maxUnavailable 1`."""
    if budget.max_unavailable:
        return f"maxUnavailable {budget.max_unavailable}"
    return f"minAvailable {budget.min_available}" if budget.min_available else "neither minAvailable nor maxUnavailable"


class BudgetLedger:
    """What each budget still allows. A budget's status is taken from the cluster when it is first needed."""

    def __init__(self, context: AdviceContext) -> None:
        self._context = context
        self._accounts: dict[tuple[str, str], BudgetAccount] = {}
        self._statuses: dict[tuple[str, str], BudgetStatus] = {}
        self._budgets: dict[str, list[DisruptionBudget]] = {}
        for budget in context.cluster.budgets.values():
            self._budgets.setdefault(budget.namespace, []).append(budget)

    def track(self, pods: Iterable[Pod]) -> None:
        """Take the status of the budgets that cover these pods. Call it before any of them leaves the cluster."""
        for pod in pods:
            for budget in self._covering(pod):
                self.status(budget)

    def evict(self, pod: Pod) -> str | None:
        """Charge the eviction to the pod's budget and return None, or return why the API refuses it."""
        if pod.health == "starting" or pod.finished or pod.terminating:
            return None  # The API evicts a pod that is not running, whatever its budgets say.
        budgets = self._covering(pod)
        if len(budgets) > 1:
            overlapping = either([each.name for each in budgets], "and")
            return f"budgets {overlapping} overlap, so the API refuses every eviction"
        if budgets and not _allows(budgets[0], self.status(budgets[0]), pod):
            return _refusal(budgets[0], self.status(budgets[0]), pod)
        self._add_spare_pods(pod, -1)
        return None

    def record_replacement(self, pod: Pod) -> None:
        """Credit the budgets of an evicted pod whose replacement has a node, and is taken to be as ready as it was."""
        self._add_spare_pods(pod, 1)

    def forget(self, pod: Pod) -> None:
        """Note that a pod is deleted and that nothing replaces it. The next `sync` takes that into account."""
        for budget in self._covering(pod):
            self._account(budget).forget(pod)

    def sync(self) -> None:
        """Take every status from the cluster again, as the controller does. Replacements must have their pods' keys."""
        self._statuses.clear()

    def status(self, budget: DisruptionBudget) -> BudgetStatus:
        """Return the status that the Eviction API would go by now."""
        key = budget.namespace, budget.name
        if key not in self._statuses:
            self._statuses[key] = self._account(budget).status()
        return self._statuses[key]

    def _account(self, budget: DisruptionBudget) -> BudgetAccount:
        key = budget.namespace, budget.name
        if key not in self._accounts:
            self._accounts[key] = BudgetAccount(self._context, budget, self._placed.get(budget.namespace, ()))
        return self._accounts[key]

    @cached_property
    def _placed(self) -> dict[str, list[Pod]]:
        by_namespace: dict[str, list[Pod]] = {}
        for pod in self._context.cluster.pods.by_key.values():
            by_namespace.setdefault(pod.namespace, []).append(pod)
        return by_namespace

    def _add_spare_pods(self, pod: Pod, change: int) -> None:
        if pod.health != "ready":
            return
        for budget in self._covering(pod):
            key = budget.namespace, budget.name
            if status := self._statuses.get(key):
                self._statuses[key] = replace(status, spare_pods=status.spare_pods + change)

    def _covering(self, pod: Pod) -> list[DisruptionBudget]:
        return [budget for budget in self._budgets.get(pod.namespace, ()) if covers(budget, pod)]


def _allows(budget: DisruptionBudget, status: BudgetStatus, pod: Pod) -> bool:
    if status.spare_pods > 0:
        return True
    if pod.health != "unready":
        return False
    return budget.frees_unready or (status.spare_pods == 0 and not status.desires_no_pods)


def _refusal(budget: DisruptionBudget, status: BudgetStatus, pod: Pod) -> str:
    refusal = f"budget {budget.name} ({terms_of(budget)}) allows no disruption"
    if status.sync_failure:
        return f"{refusal}, since its controller cannot work it out: {status.sync_failure}"
    if status.expects_no_pods and needs_scale(budget) and pod.owner is None:
        return f"{refusal}, since it counts the replicas of its pods' controllers, and they have none"
    if status.spare_pods:
        refusal += f", and is {counted(-status.spare_pods, 'healthy pod')} short"
    if pod.health == "unready":
        refusal += "; unhealthyPodEvictionPolicy: AlwaysAllow would let a pod that is not ready go"
    return refusal
