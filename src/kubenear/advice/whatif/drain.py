"""`kubectl drain --ignore-daemonsets`: cordon the nodes, then evict pods for as long as their budgets allow."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budgets import BudgetLedger
from kubenear.advice.whatif.readiness import Readiness
from kubenear.advice.whatif.replacing import Replacer
from kubenear.model.node import CORDON, Node
from kubenear.model.pod import Pod
from kubenear.results.whatif import Disruption, PodOutcome

_MOST_CAUSES = 200


def drain(context: AdviceContext, nodes: Sequence[Node]) -> Disruption:
    """Say what becomes of each pod on the nodes if they are drained together. The cluster is left as it is."""
    with context.cluster.trial(), context.sources.quotas.trial():
        drainer = Drainer(context)
        drainer.cordon(nodes)
        drainer.evict()
        return drainer.result()


class Drainer:
    """Drains sets of nodes, one set after another. The cluster and the quotas must be inside trials."""

    def __init__(self, context: AdviceContext) -> None:
        self._context, self._cluster = context, context.cluster
        self._ledger, self._readiness = BudgetLedger(context), Readiness(context)
        self._finished = [pod for pod in context.pods if pod.finished]
        self._names: list[str] = []
        self._down: set[str] = set()
        self.replacer = Replacer(context, set(), {}, _MOST_CAUSES)
        self.waiting: list[Pod] = []
        """The pods of the cordoned nodes that have yet to be evicted."""

    def cordon(self, nodes: Sequence[Node]) -> None:
        """Begin the drain of these nodes. The result of the one before is forgotten."""
        cluster = self._cluster
        self._names, self._down, self.waiting = sorted({node.name for node in nodes}), set(), []
        self.replacer.begin(set(self._names), dict(cluster.pods.by_key))
        for node in nodes:
            taints = tuple(dict.fromkeys((*node.taints, CORDON)))
            cluster.set_node(node.name, replace(node, cordoned=True, taints=taints))
        for pod in self._finished:
            if pod.node in self._names:
                self._ledger.forget(pod)
        for name in self._names:
            for key, pod in sorted(cluster.pods.by_node.get(name, {}).items()):
                if pod.terminating:
                    cluster.set_pod(key, None)
                elif pod.belongs_to_node:
                    self.replacer.record(pod, PodOutcome.STAYS, detail="it belongs to the node")
                else:
                    self.waiting.append(pod)

    def evict(self) -> None:
        """Ask again and again, as kubectl does, until no more is allowed. The pods that are left are blocked."""
        while self.waiting and self._eviction_round():
            pass

    def delete(self, pods: Sequence[Pod]) -> None:
        """Take pods off their nodes, whatever their budgets say, and replace them."""
        for pod in pods:
            self._cluster.set_pod(pod.key, None)
        self._note_gone([*pods, *self.replacer.replace(pods)])

    def force(self) -> None:
        """Delete the pods that are blocked. What that takes down is not reported, as a drain alone never does it."""
        down = set(self._down)
        self.delete(self.waiting)
        self._down = down

    def retry(self, pending: Iterable[Pod]) -> None:
        """Give these pending pods, and the replacements that have no node yet, the room that there is now."""
        self._note_gone(self.replacer.retry(pending))

    def result(self) -> Disruption:
        """Say what has become of the pods since `cordon`."""
        replacer = self.replacer
        return Disruption(None, tuple(self._names), replacer.ordered(), tuple(sorted(self._down)), replacer.groups())

    def _eviction_round(self) -> bool:
        """Ask once to evict each waiting pod, and replace those that go. Return whether any has."""
        self._ledger.sync()
        evicted = []
        for pod in self.waiting:
            if refusal := self._ledger.evict(pod):
                self.replacer.record(pod, PodOutcome.BLOCKED, detail=refusal)
            else:
                evicted.append(pod)
        self.delete(evicted)
        for pod in evicted:
            if not self.replacer.has_controller(pod):
                detail = "it has no controller: kubectl drain needs --force, and then nothing replaces it"
                self.replacer.record(pod, PodOutcome.LOST, detail=detail)
        return bool(evicted)

    def _note_gone(self, pods: list[Pod]) -> None:
        """These pods have left their nodes at one time, by eviction or by preemption."""
        gone = {pod.key for pod in pods}
        self.waiting = [pod for pod in self.waiting if pod.key not in gone]
        self._down |= self._readiness.down_without(pods)
