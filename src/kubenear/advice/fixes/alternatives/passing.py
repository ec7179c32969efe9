"""Whether the pod is held up by something that should pass: a termination, a resize, a start or a fault."""

from msgspec.structs import replace

from kubenear.advice.causes.held_room import before_resize, held_in_passing
from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.node_life import is_starting, transition_of
from kubenear.advice.words import agree, names
from kubenear.engine.plugins.resources import charge
from kubenear.model.pod import Pod


def await_terminating(context: AlternativeContext) -> Finding:
    """Try the cluster without the pods that are terminating, and name those that are in the way."""
    cluster = context.cluster
    leaving = [pod for pod in held_in_passing(context.advice) if pod.terminating]
    if not leaving:
        return Finding()
    with cluster.trial():
        for pod in leaving:
            cluster.set_pod(pod.key, None)
        node = context.decided_node()
        if node is None:
            return Finding()
        in_the_way = _on(node, leaving) or leaving
        summary = f"wait until the terminating {names(in_the_way)} {agree(len(in_the_way), 'has', 'have')} left"
        return context.found(summary, node, "if that takes long, look at finalizers and the kubelet", Cost.WAIT)


def undo_resize(context: AlternativeContext) -> Finding:
    """Try the cluster with every pending resize undone, and then with only those on the node that the pod gets."""
    resized = [pod for pod in held_in_passing(context.advice) if before_resize(pod) != pod and not pod.terminating]
    if not resized:
        return Finding()
    with context.cluster.trial():
        _undo(context, resized)
        in_the_way = _on(context.decided_node(), resized)
    with context.cluster.trial():
        _undo(context, in_the_way)
        node = context.decided_node() if in_the_way else None
        if node is None:
            return Finding()
        gives_up = f"{agree(len(in_the_way), 'it keeps its', 'they keep their')} present size"
        return context.found(f"undo the resize of {names(in_the_way)}", node, gives_up, Cost.CORRECT + 8)


def _undo(context: AlternativeContext, resized: list[Pod]) -> None:
    for pod in resized:
        context.cluster.set_pod(pod.key, before_resize(pod))


def _on(node: str | None, pods: list[Pod]) -> list[Pod]:
    return sorted((pod for pod in pods if pod.node == node), key=lambda pod: pod.key)


def await_starting_nodes(context: AlternativeContext) -> Finding:
    """Try the cluster once the nodes that are starting have lost the taints that say so, and are ready."""
    cluster = context.cluster
    starting = [node for node in cluster.nodes.nodes if is_starting(node)]
    if not starting:
        return Finding()
    with cluster.trial():
        for node in starting:
            kept = tuple(each for each in node.taints if not (transition_of(each) or each.condition == "not-ready"))
            cluster.set_node(node.name, replace(node, taints=kept))
        decided = context.decided_node()
        if decided is None:
            return Finding()
        summary = f"wait until {names(starting)} {agree(len(starting), 'has', 'have')} finished starting"
        return context.found(summary, decided, "if that takes long, check what should remove the taint", Cost.WAIT)


def mend_device_plugin(context: AlternativeContext) -> Finding:
    """Try the cluster with the whole capacity of each device that the pod asks for allocatable again."""
    cluster, pod = context.cluster, context.pod
    faulty = [node for node in cluster.nodes.nodes if any(charge(pod, name) for name, _ in node.unhealthy_devices)]
    if not faulty:
        return Finding()
    with cluster.trial():
        for node in faulty:
            offered = node.allocatable or {}
            whole = {name: offered.get(name, 0) + count for name, count in node.unhealthy_devices}
            cluster.set_node(node.name, replace(node, allocatable=offered | whole, unhealthy_devices=()))
        decided = context.decided_node()
        if decided is None:
            return Finding()
        summary = f"have the device plugin on {names(faulty)} offer all the devices again"
        return context.found(summary, decided, "only if they are sound", Cost.CORRECT)
