"""A new node like one that exists, with the pods that come with every such node."""

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.node_life import reserves
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.manifests.controllers.daemon_set import pinned_to
from kubenear.manifests.sources import recreated
from kubenear.model.labels import HOSTNAME, REGION, ZONE, Labels
from kubenear.model.node import Node
from kubenear.model.pod import Pod


def healthy_copy(model: Node, name: str) -> Node:
    """Make a node like the model that is ready, neither cordoned nor leaving, and has pulled no image yet."""
    own = [key for key, value in model.labels.items() if key == HOSTNAME or value == model.name]
    labels = model.labels | {key: name for key in own if key not in (ZONE, REGION)}
    taints = tuple(each for each in model.taints if reserves(each) and not each.key.startswith("DeletionCandidateOf"))
    return replace(model, name=name, labels=Labels(labels), taints=taints, cordoned=False, image_bytes={})


def daemons_of(context: AdviceContext, model: Node) -> list[Pod]:
    """Return the pods that a new node like the model would come with.

    They are one from each DaemonSet that would run there, and the model's own daemons whose workload is not known.
    """
    sources, allowed = context.sources, daemon_nodes([healthy_copy(model, f"{model.name}+0")])
    daemons: list[Pod] = []
    for workload in sources.workloads.values():
        if workload.controller.one_per_node:
            pods, _ = sources.make_pods(workload, allowed)
            daemons += pods
    for pod in context.cluster.pods.by_node.get(model.name, {}).values():
        if pod.belongs_to_node and not pod.terminating and sources.workload_of(pod) is None:
            daemons.append(pod)
    return daemons


def add_nodes(context: AdviceContext, model: Node, count: int, daemons: list[Pod]) -> list[Node]:
    """Add and return `count` copies of the model, each with the daemons that fit. The cluster must be in a trial."""
    # The + keeps their names from those of real nodes.
    return add_named_nodes(context, model, [f"{model.name}+{number}" for number in range(count)], daemons)


def add_named_nodes(context: AdviceContext, model: Node, names: list[str], daemons: list[Pod]) -> list[Node]:
    """Do as `add_nodes`, with a copy for each of these names."""
    if not names:
        return []
    cluster, nodes = context.cluster, [healthy_copy(model, name) for name in names]
    limits = cluster.storage.csi_nodes.get(model.name)
    for node in nodes:
        cluster.set_node(node.name, node)
        if limits:
            cluster.change(replace(limits, name=node.name))
        for each in cluster.devices.slices_for_copy(model.name, node.name):
            cluster.change(each)
    # New nodes are all alike, so the daemons that fit on the first fit on each.
    for pod in sorted(daemons, key=lambda each: -each.priority):
        on_first = pinned_to(nodes[0].name, recreated(pod, f"{pod.name}+"))
        if context.engine.decide(on_first, preempt=False).node:
            for node in nodes:
                placed = replace(recreated(pod, f"{pod.name}+{node.name}"), node=node.name)
                cluster.set_pod(placed.key, placed)
    return nodes
