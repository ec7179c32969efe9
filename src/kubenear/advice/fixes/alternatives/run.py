"""The order in which alternatives are tried, and those that need only one small change to the cluster."""

from msgspec.structs import replace

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.fixes.alternatives.group_restart import restart_group
from kubenear.advice.fixes.alternatives.moves import move_other_pods
from kubenear.advice.fixes.alternatives.new_node import add_node
from kubenear.advice.fixes.alternatives.passing import (
    await_starting_nodes,
    await_terminating,
    mend_device_plugin,
    undo_resize,
)
from kubenear.advice.fixes.alternatives.priority import raise_priority
from kubenear.advice.fixes.alternatives.restart import restart_elsewhere
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.fixes.rollout_strategy import node_after_one_leaves
from kubenear.advice.node_life import is_starting
from kubenear.advice.words import agree
from kubenear.engine.plugins.volume_binding.filtering import VOLUMES
from kubenear.engine.plugins.volume_zone import VOLUME_ZONES
from kubenear.model.diagnostic import counted
from kubenear.model.labels import ZONE, Labels
from kubenear.model.node import Node
from kubenear.results.placement import Alternative


def try_alternatives(context: AlternativeContext, preempts: bool, rollout_is_patched: bool) -> list[Finding]:
    """Try each alternative, and return the findings.

    A higher priority is not tried for a pod that already `preempts`, nor the removal of an old replica if a fix to the
    rollout's strategy offers the same.
    """
    findings = []
    if not rollout_is_patched:
        findings.append(_remove_old_replica(context))
    remedies = {
        "waiting for pods to terminate": await_terminating,
        "waiting for nodes to start": await_starting_nodes,
        "undoing a resize": undo_resize,
        "mending a device plugin": mend_device_plugin,
        "deleting the dead Node objects": _delete_dead_nodes,
        "a restart of the group": restart_group,
        "a restart elsewhere": restart_elsewhere,
        "moving other pods": _move_other_pods,
        "one more node": add_node,
        "a copy of a volume": _copy_volume,
    }
    if not preempts:
        remedies["a higher priority"] = raise_priority
    for name, remedy in remedies.items():
        with context.advice.group_trials.trying(name):
            findings.append(remedy(context))
    return findings


def _remove_old_replica(context: AlternativeContext) -> Finding:
    node = node_after_one_leaves(context.advice, context.pod)
    if node is None:
        return Finding()
    summary = "let one old replica leave first (maxUnavailable: 1)"
    return Finding(Alternative(summary, node, "one replica fewer serves meanwhile"), cost=Cost.CORRECT)


def _move_other_pods(context: AlternativeContext) -> Finding:
    """The moves make room for this pod and its group. They cost less than a node only if no other replica waits."""
    found = move_other_pods(context)
    before = context.replicas.before
    others = before.replicas - before.updated - 1 - len(context.companions)
    if found.alternative is None or others <= 0:
        return found._replace(cost=Cost.ADD_ROOM - 1)
    gives_up = f"{found.alternative.gives_up}; {counted(others, 'other replica')} may still not fit"
    return Finding(replace(found.alternative, gives_up=gives_up))


def _is_dead(node: Node) -> bool:
    """A node that is starting is not ready either."""
    return not is_starting(node) and any(each.condition in ("unreachable", "not-ready") for each in node.taints)


def _delete_dead_nodes(context: AlternativeContext) -> Finding:
    """A dead node and its pods still count for topology spread and anti-affinity."""
    cluster = context.cluster
    dead = [node for node in cluster.nodes.nodes if _is_dead(node)]
    if not dead:
        return Finding()
    with cluster.trial():
        for node in dead:
            for key in list(cluster.pods.by_node.get(node.name, ())):
                cluster.set_pod(key, None)
            cluster.set_node(node.name, None)
        decided = context.decided_node()
    if decided is None:
        return Finding()
    which = f"the dead Node object {dead[0].name}" if len(dead) == 1 else f"the {len(dead):,} dead Node objects"
    gives_up = f"only if {agree(len(dead), 'it', 'they')} will not return"
    return Finding(Alternative(f"delete {which}", decided, gives_up), cost=Cost.ADJUST)


def _fails_only_on_volumes(similar: SimilarNodes) -> bool:
    return bool(similar.failures) and all(each.stage in (VOLUMES, VOLUME_ZONES) for each in similar.failures)


def _copy_volume(context: AlternativeContext) -> Finding:
    """Find a bound volume whose location alone keeps the pod from a node."""
    cluster, pod = context.cluster, context.pod
    if not any(_fails_only_on_volumes(each) for each in context.similar_nodes):
        return Finding()
    for name in pod.claims:
        claim = cluster.storage.claims.get((pod.namespace, name))
        if claim is None or claim.volume not in cluster.storage.volumes:
            continue
        volume = cluster.storage.volumes[claim.volume]
        with cluster.trial():
            cluster.change(replace(volume, affinity=None, labels=Labels()))
            if decided := context.decided_node():
                summary = f"copy volume {volume.name} to {cluster.nodes.labels_of(decided).get(ZONE, decided)}"
                return context.found(summary, decided, "the pod waits for the copy", Cost.SOFTEN)
    return Finding()
