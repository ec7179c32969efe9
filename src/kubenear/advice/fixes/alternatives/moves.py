"""Whether a few running pods could go to other nodes, and so make room for the pod or its group."""

from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.rebalance.movable import Limits, Movability
from kubenear.advice.words import agree, either
from kubenear.model.diagnostic import counted
from kubenear.results.placement import Alternative

_STEPS = 600
_MOST_MOVES, _MOST_MOVES_A_MEMBER = 8, 4
_MOST_NAMED = 3


def move_other_pods(context: AlternativeContext) -> Finding:
    """A short form of `rebalance --for`, which may find a way where this does not."""
    if not any(pod.owner for pod in context.cluster.pods.by_key.values()):
        return Finding()
    from kubenear.advice.rebalance.room import RoomMaker  # Most explanations start sooner without it.

    cluster, pod, pending = context.cluster, context.pod, [context.pod, *context.companions]
    with cluster.trial():
        for each in pending:
            cluster.set_pod(each.key, None)
        movability = Movability(context.advice, Limits())
        maker = RoomMaker(context.advice, movability.allows, pending, context.advice.group_trials.next_limit)
        way = maker.fewest_moves(
            _MOST_MOVES + _MOST_MOVES_A_MEMBER * len(context.companions), _STEPS + 12 * len(pending)
        )
    if way is None or not way.moves:
        return Finding()
    count = len(way.moves)
    if count > _MOST_NAMED:
        summary = f"move {counted(count, 'pod')} to other nodes"
    else:
        names = [each.name if each.namespace == pod.namespace else each.key for each, _ in way.moves]
        summary = "move " + either([f"{name} to {to}" for name, (_, to) in zip(names, way.moves, strict=True)], "and")
    restarts = agree(count, "that pod restarts", "they restart, one at a time")
    return Finding(Alternative(summary, way.nodes[pod.key], f"{restarts}; see `kubenear rebalance --for {pod.key}`"))
