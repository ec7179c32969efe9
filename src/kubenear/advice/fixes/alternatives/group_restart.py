"""Whether a half-placed group, whose other members find no place, would fit whole somewhere else."""

from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.words import agree, names
from kubenear.engine.groups.membership import common_spec
from kubenear.engine.queries.group_health import half_placed, place_name, restart_forecast
from kubenear.model.network import PREFIX
from kubenear.results.placement import Alternative


def restart_group(context: AlternativeContext) -> Finding:
    """Try the whole group with its placed members gone."""
    group = context.advice.group_of(context.pod)
    half = half_placed(context.cluster, group.peer_set, group.members) if group else None
    if half is None or len(half.pending) < half.missing:
        return Finding()
    room = restart_forecast(context.advice.engine, half, context.advice.group_trials.next_limit())
    if room is None or context.pod.key not in room.nodes:
        return Finding(useless="restarting the group")
    members = half.whole.members
    summary = f"restart the group in {place_name(context.cluster, members, room.nodes.values())}"
    gives_up = f"{names(half.placed)} {agree(len(half.placed), 'loses its', 'lose their')} work; "
    if common_spec(members, context.cluster).lifetime.disrupts_together:
        gives_up += "`kubenear run` does this after 5 minutes by default, if the disruption budgets allow"
    else:
        gives_up += f"with {PREFIX}disruption: group, `kubenear run` would do this itself"
    return Finding(Alternative(summary, room.nodes[context.pod.key], gives_up), cost=Cost.CORRECT + 8)
