"""`kubectl drain --ignore-daemonsets`: cordon the nodes, then evict pods for as long as their budgets allow."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budgets import BudgetLedger
from kubenear.advice.whatif.replacing import Replacer
from kubenear.model.node import CORDON, Node
from kubenear.model.pod import Pod
from kubenear.results.whatif import Disruption, PodOutcome

_MOST_CAUSES = 200


def drain(context: AdviceContext, nodes: Sequence[Node]) -> Disruption:
    """Say what becomes of each pod on the nodes if they are drained together. The cluster is left as it is."""
    cluster, names = context.cluster, sorted({node.name for node in nodes})
    pods = [pod for name in names for _, pod in sorted(cluster.pods.by_node.get(name, {}).items())]
    replacer = Replacer(context, set(names), dict(cluster.pods.by_key), _MOST_CAUSES)
    ledger = BudgetLedger(context)
    for pod in context.pods:
        if pod.finished and pod.node in names:
            ledger.forget(pod)
    with cluster.trial():
        for node in nodes:
            taints = tuple(dict.fromkeys((*node.taints, CORDON)))
            cluster.set_node(node.name, replace(node, cordoned=True, taints=taints))
        waiting = []
        for pod in pods:
            if pod.terminating:
                cluster.set_pod(pod.key, None)
            elif pod.belongs_to_node:
                replacer.record(pod, PodOutcome.STAYS, detail="it belongs to the node")
            else:
                waiting.append(pod)
        # kubectl asks again and again. Each replacement that starts gives its budget one eviction back.
        while waiting:
            blocked = _eviction_round(context, ledger, replacer, waiting)
            if len(blocked) == len(waiting):
                break
            waiting = blocked
        return Disruption(None, tuple(names), replacer.ordered(), groups=replacer.groups())


def _eviction_round(context: AdviceContext, ledger: BudgetLedger, replacer: Replacer, pods: list[Pod]) -> list[Pod]:
    """Ask once to evict each pod, and replace those that go. Return those whose eviction is refused."""
    evicted, blocked = [], []
    ledger.sync()
    for pod in pods:
        if refusal := ledger.evict(pod):
            replacer.record(pod, PodOutcome.BLOCKED, detail=refusal)
            blocked.append(pod)
        else:
            evicted.append(pod)
    for pod in evicted:
        context.cluster.set_pod(pod.key, None)
    replacer.replace(evicted)
    for pod in evicted:
        if not replacer.has_controller(pod):
            detail = "it has no controller: kubectl drain needs --force, and then nothing replaces it"
            replacer.record(pod, PodOutcome.LOST, detail=detail)
    return blocked
