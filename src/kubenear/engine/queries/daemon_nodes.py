"""The nodes on which a DaemonSet's controller starts a pod."""

from collections.abc import Callable, Sequence

from kubenear.engine.state.nodes import NodeTable
from kubenear.model.node import Node
from kubenear.model.pod import PodSpec


def daemon_nodes(nodes: Sequence[Node]) -> Callable[[PodSpec], list[str]]:
    """A function that gives, for a pod's spec, the nodes whose labels and taints allow it."""
    table = NodeTable(nodes)

    def allowed(spec: PodSpec) -> list[str]:
        mask = table.admitting(spec.node_selector, spec.node_affinity.required)
        mask &= table.untolerated(spec.tolerations, hard=True) == 0
        return [table.names[row] for row in mask.nonzero()[0]]

    return allowed
