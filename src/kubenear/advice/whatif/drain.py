"""`kubectl drain --ignore-daemonsets`: cordon the nodes, then evict pods for as long as their budgets allow."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budgets import BudgetLedger
from kubenear.advice.whatif.replacing import Replacer
from kubenear.model.node import CORDON, Node
from kubenear.results.whatif import Disruption, PodOutcome

_MOST_CAUSES = 200


def drain(context: AdviceContext, nodes: Sequence[Node]) -> Disruption:
    cluster, names = context.cluster, sorted({node.name for node in nodes})
    ledger, replacer = BudgetLedger(context), Replacer(context, set(names), dict(cluster.pods.by_key), _MOST_CAUSES)
    there = [pod for name in names for _, pod in sorted(cluster.pods.by_node.get(name, {}).items())]
    ledger.track(there)
    with cluster.trial():
        for node in nodes:
            cluster.set_node(
                node.name, replace(node, cordoned=True, taints=tuple(dict.fromkeys((*node.taints, CORDON))))
            )
        waiting = []
        for pod in there:
            if pod.terminating:
                cluster.set_pod(pod.key, None)
            elif pod.belongs_to_node:
                replacer.note(pod, PodOutcome.STAYS, detail="it belongs to the node")
            else:
                waiting.append(pod)
        # kubectl asks again and again. Each replacement that starts gives its budget one eviction back.
        while waiting:
            refusals = {pod.key: why for pod in waiting if (why := ledger.evict(pod))}
            evicted = [pod for pod in waiting if pod.key not in refusals]
            waiting = [pod for pod in waiting if pod.key in refusals]
            for pod in waiting:
                replacer.note(pod, PodOutcome.BLOCKED, detail=refusals[pod.key])
            if not evicted:
                break
            for pod in evicted:
                cluster.set_pod(pod.key, None)
            replacer.replace(evicted)
            for pod in evicted:
                ledger.note(pod, replacer.moves[pod.key].new_node is not None)
                if not replacer.has_controller(pod):
                    replacer.note(
                        pod,
                        PodOutcome.LOST,
                        detail="it has no controller: kubectl drain needs --force, and then nothing replaces it",
                    )
    return Disruption(None, tuple(names), replacer.ordered())
