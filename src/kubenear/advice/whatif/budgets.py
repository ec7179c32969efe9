"""Disruption budgets as the eviction API applies them."""

from collections.abc import Iterable

from kubenear.advice.context import AdviceContext
from kubenear.advice.words import either
from kubenear.model.diagnostic import counted
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod


def covers(budget: DisruptionBudget, pod: Pod) -> bool:
    """Here, unlike in preemption, an empty selector covers the whole namespace."""
    return budget.namespace == pod.namespace and budget.selector is not None and budget.selector.matches(pod.labels)


def must_stay(budget: DisruptionBudget, expected: int) -> int:
    """How many pods have to be healthy, out of those that their controllers want."""
    if budget.max_unavailable:
        return max(0, expected - budget.max_unavailable.rounded_up(expected))
    return budget.min_available.rounded_up(expected) if budget.min_available else expected


def terms_of(budget: DisruptionBudget) -> str:
    if budget.max_unavailable:
        return f"maxUnavailable {budget.max_unavailable}"
    return f"minAvailable {budget.min_available}" if budget.min_available else "neither minAvailable nor maxUnavailable"


class BudgetLedger:
    """What each budget still allows. A budget that no controller has seen is worked out from the pods."""

    def __init__(self, context: AdviceContext) -> None:
        self._context = context
        self._slack: dict[DisruptionBudget, int] = {}
        self._budgets: dict[str, list[DisruptionBudget]] = {}
        for budget in context.cluster.budgets.values():
            self._budgets.setdefault(budget.namespace, []).append(budget)

    def open_accounts(self, pods: Iterable[Pod]) -> None:
        """Before any of these pods is touched."""
        for budget in {budget for pod in pods for budget in self._covering(pod)} - self._slack.keys():
            self._slack[budget] = self._counted(budget) if budget.slack is None else budget.slack

    def evict(self, pod: Pod) -> str | None:
        """Charge the pod's budget, or say why the eviction is refused."""
        budgets = [] if pod.health == "starting" else self._covering(pod)
        if len(budgets) > 1:
            return (
                f"budgets {either([each.name for each in budgets], 'and')} overlap, so the API refuses every eviction"
            )
        for budget in budgets:
            slack = self._slack[budget]
            if slack < 1 and not (pod.health == "unready" and (budget.frees_unready or slack == 0)):
                short = f", and is {counted(-slack, 'healthy pod')} short" if slack else ""
                return f"budget {budget.name} ({terms_of(budget)}) allows no disruption{short}"
        self.note(pod, -1)
        return None

    def note(self, pod: Pod, change: int) -> None:
        """A pod has gone, or its replacement has a node. That of an unready pod is taken to be unready too."""
        for budget in self._covering(pod) if pod.health == "ready" else ():
            if budget in self._slack:
                self._slack[budget] += change

    def _covering(self, pod: Pod) -> list[DisruptionBudget]:
        return [budget for budget in self._budgets.get(pod.namespace, ()) if covers(budget, pod)]

    def _counted(self, budget: DisruptionBudget) -> int:
        context, placed = self._context, self._context.cluster.pods.by_key
        pods = [pod for pod in context.pods if covers(budget, pod) and not (pod.finished or pod.terminating)]
        makers = [context.workload_of(pod) for pod in pods]
        scaled = {id(each): each.replicas for each in makers if each and each.kind != "DaemonSet"}
        expected = sum(scaled.values()) + sum(id(each) not in scaled for each in makers)
        return sum(pod.key in placed and pod.health == "ready" for pod in pods) - must_stay(budget, expected)
