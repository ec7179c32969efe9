"""Why no moves let some pending pods fit."""

from collections.abc import Sequence

from kubenear.advice.context import AdviceContext
from kubenear.advice.rebalance.movable import Limits, Movability
from kubenear.advice.rebalance.room import STEPS, RoomMaker
from kubenear.model.diagnostic import counted
from kubenear.model.pod import Pod
from kubenear.results.rebalance import Staying


def why_no_room(
    context: AdviceContext, movability: Movability, pending: Sequence[Pod], limits: Limits, maker: RoomMaker
) -> tuple[str, list[Staying]]:
    """A sentence, and the pods whose move would help but is not allowed. `maker` has just found no way."""
    was_cut_short = maker.was_cut_short
    if limits.max_moves is not None and (way := maker.fewest_moves(None, STEPS // 3)):
        return f"It takes {counted(len(way.moves), 'move')}, which is more than --max-moves allows.", []

    def could_leave(pod: Pod) -> bool:
        return not pod.belongs_to_node

    if way := RoomMaker(context, could_leave, pending).fewest_moves(None, STEPS // 3):
        reasons = [(pod, movability.why_not(pod)) for pod, _ in way.moves]
        if staying := [Staying(pod.key, pod.node, reason) for pod, reason in reasons if reason]:
            return f"{counted(len(way.moves), 'move')} would make room, but not all are allowed.", staying
    if was_cut_short:
        return "No moves were found that make room, but the search could not try them all.", []
    return "No moves were found that make room.", []
