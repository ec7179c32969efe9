"""A new node like one that exists, with the pods that come with every such node."""

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.manifests.controllers.daemon_set import pinned_to
from kubenear.manifests.sources import recreated
from kubenear.model.labels import HOSTNAME, Labels
from kubenear.model.node import Node
from kubenear.model.pod import Pod


def _copy(model: Node, number: int) -> Node:
    """It is healthy, and has pulled no image yet. The + keeps its name from any real one."""
    name = f"{model.name}+{number}"
    labels = Labels(
        {key: name if key == HOSTNAME or value == model.name else value for key, value in model.labels.items()}
    )
    return Node(name, labels, tuple(each for each in model.taints if not each.condition), False, model.allocatable, {})


def daemons_of(context: AdviceContext, model: Node) -> list[Pod]:
    """One from each DaemonSet that would run on such a node, and the model's own whose source the input lacks."""
    sources, allowed = context.sources, daemon_nodes([_copy(model, 0)])
    made = [
        pod
        for each in sources.workloads.values()
        if each.controller.one_per_node
        for pod in sources.make_pods(each, allowed)[0]
    ]
    there = context.cluster.pods.by_node.get(model.name, {}).values()
    return made + [
        pod for pod in there if pod.belongs_to_node and not pod.terminating and sources.workload_of(pod) is None
    ]


def add_nodes(context: AdviceContext, model: Node, count: int, daemons: list[Pod]) -> list[Node]:
    """The cluster must be inside a trial."""
    cluster, nodes = context.cluster, [_copy(model, number) for number in range(count)]
    limits = cluster.storage.csi_nodes.get(model.name)
    for node in nodes:
        cluster.set_node(node.name, node)
        if limits:
            cluster.change(replace(limits, name=node.name))
    # New nodes are all alike, so the daemons that fit on the first fit on each.
    for pod in sorted(daemons, key=lambda each: -each.priority) if nodes else ():
        if context.engine.decide(pinned_to(nodes[0].name, recreated(pod, f"{pod.name}+")), preempt=False).node:
            for node in nodes:
                placed = replace(recreated(pod, f"{pod.name}+{node.name}"), node=node.name)
                cluster.set_pod(placed.key, placed)
    return nodes
