"""A surge upgrade of a node pool: a few nodes at a time are drained, and replaced by new ones like them."""

from collections.abc import Sequence

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.drain import Drainer
from kubenear.advice.whatif.growth import add_named_nodes, daemons_of
from kubenear.model.node import Node
from kubenear.results.placement import Progress
from kubenear.results.whatif import Disruption, PodOutcome


def upgrade(
    context: AdviceContext, nodes: Sequence[Node], surge: int, unavailable: int, progress: Progress | None = None
) -> tuple[Disruption, ...]:
    """Replace the nodes in their order, and return a drain for each step. The cluster is left as it is.

    A step takes `surge` nodes whose successors join before it, and `unavailable` whose successors join only when they
    have gone. The two must not both be 0.
    """
    steps, size = [], surge + unavailable
    with context.cluster.trial(), context.sources.quotas.trial():
        pool = _Pool(context)
        for done in range(0, len(nodes), size):
            if progress:
                progress("Replacing nodes", done, len(nodes))
            steps.append(pool.replace(nodes[done : done + size], surge))
    return tuple(steps)


class _Pool:
    def __init__(self, context: AdviceContext) -> None:
        self._context, self._cluster, self._drainer = context, context.cluster, Drainer(context)
        placed = self._cluster.pods.by_key
        self._pending = [pod for pod in context.pods if pod.pending and pod.key not in placed]
        """The pods that were Pending beforehand, and still are. They take room on a new node if they can."""

    def replace(self, batch: Sequence[Node], surge: int) -> Disruption:
        """Replace these nodes, the first `surge` of them by nodes that join beforehand."""
        drainer = self._drainer
        drainer.cordon(batch)
        cordoned = [self._cluster.nodes.get(node.name) for node in batch]
        for node in batch[:surge]:
            self._add_successor(node)
        if surge:
            self._retry()
        old, awaited = list(batch), list(batch[surge:])
        blocked = {}
        while old:
            drainer.evict()
            held = {pod.node for pod in drainer.waiting}
            drained = [node for node in old if node.name not in held]
            if not drained:
                # To tell what the later steps would meet, go on as a pool does when its drain has timed out.
                blocked = {pod.key: drainer.replacer.moves[pod.key] for pod in drainer.waiting}
                drainer.force()
                drained = old
            self._swap(drained, [node for node in drained if node in awaited])
            old = [node for node in old if node not in drained]
        drainer.replacer.moves |= blocked
        with self._cluster.trial():
            # A group's diameter before the step is measured on the nodes that it had then.
            for node, as_cordoned in zip(batch, cordoned, strict=True):
                self._cluster.set_node(node.name, as_cordoned)
            return drainer.result()

    def _swap(self, drained: list[Node], awaited: list[Node]) -> None:
        """Delete drained nodes with all that is still on them, and add the successors of the `awaited` among them."""
        cluster, drainer = self._cluster, self._drainer
        daemons = [daemons_of(self._context, node) for node in awaited]
        returned = []
        for node in drained:
            for pod in list(cluster.pods.by_node.get(node.name, {}).values()):
                if pod.belongs_to_node:
                    drainer.replacer.record(pod, PodOutcome.STAYS, detail="the new node gets one of its own")
                    cluster.set_pod(pod.key, None)
                else:
                    returned.append(pod)
            cluster.set_node(node.name, None)
        drainer.delete(returned)
        for node, its_daemons in zip(awaited, daemons, strict=True):
            add_named_nodes(self._context, node, [_successor_name(node)], its_daemons)
        self._retry()

    def _add_successor(self, node: Node) -> None:
        add_named_nodes(self._context, node, [_successor_name(node)], daemons_of(self._context, node))

    def _retry(self) -> None:
        self._drainer.retry(self._pending)
        self._pending = [pod for pod in self._pending if pod.key not in self._cluster.pods.by_key]


def _successor_name(node: Node) -> str:
    """The + keeps it from the name of any real node."""
    return f"{node.name}+new"
