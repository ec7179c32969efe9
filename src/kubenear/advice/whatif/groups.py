"""What a drain or an outage does to the groups whose members it hits."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.engine.groups.membership import Group, common_spec
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.group_forecast import FORECAST_STEPS
from kubenear.engine.queries.group_health import half_placed, place_name, placed_diameter, restart_forecast
from kubenear.engine.state.peers import PeerSetKey, group_key_of
from kubenear.manifests.sources import recreated
from kubenear.model.pod import Pod
from kubenear.results.whatif import GroupImpact, Move, PodOutcome

_UNDISTURBED = PodOutcome.BLOCKED, PodOutcome.STAYS
_UNPLACED = PodOutcome.PENDING, PodOutcome.STRANDED


def group_impacts(
    context: AdviceContext, before: Mapping[str, Pod], moves: Mapping[str, Move]
) -> tuple[GroupImpact, ...]:
    """One for each group with a size that loses a member, the worst first.

    The cluster has to be as the event leaves it. `before` holds the placed pods as they were, by key.
    """
    cluster, lost = context.cluster, dict[PeerSetKey, list[Pod]]()
    for key, move in sorted(moves.items()):
        pod = before[key]
        peer_set = group_key_of(pod)
        if peer_set and move.outcome not in _UNDISTURBED and cluster.groups.size_for(pod):
            lost.setdefault(peer_set, []).append(pod)
    limit = WorkLimit(FORECAST_STEPS)
    impacts = [_impact(context, peer_set, pods, moves, limit) for peer_set, pods in lost.items()]
    return tuple(sorted(impacts, key=lambda each: (not each.is_left_short, each.is_well, each.group)))


def _impact(
    context: AdviceContext, peer_set: PeerSetKey, lost: list[Pod], moves: Mapping[str, Move], limit: WorkLimit
) -> GroupImpact:
    cluster, lost_keys = context.cluster, {pod.key for pod in lost}
    stuck = {key for key in lost_keys if moves[key].outcome is PodOutcome.STUCK}
    after = [pod for key, pod in cluster.pods.peers.get(peer_set, {}).items() if key not in stuck]
    before = [*lost, *(pod for pod in after if pod.key not in lost_keys)]
    spec = common_spec(before, cluster)
    impact = GroupImpact(
        group=Group(peer_set, tuple(lost)).name,
        size=spec.size or 1,
        interrupted=tuple(pod.key for pod in lost),
        placed_before=len(before),
        placed_after=len(after),
        diameter_before=placed_diameter(cluster, before),
        diameter_after=placed_diameter(cluster, after),
        restarts_itself=spec.lifetime.disrupts_together,
    )
    pending = [recreated(pod, pod.name) for pod in lost if moves[pod.key].outcome in _UNPLACED]
    half = None if stuck else half_placed(cluster, peer_set, pending)
    try:
        room = restart_forecast(context.engine, half, limit) if half else None
    except TooMuchWorkError:
        room = None
    return replace(impact, restart_in=place_name(cluster, before, room.nodes.values())) if room else impact
