"""The findings of `topology check` about groups that run with too few members."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubenear.engine.groups.membership import Group
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.group_forecast import FORECAST_STEPS, forecast
from kubenear.engine.queries.group_health import HalfPlaced, half_placed_groups, place_name, restart_forecast
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.diagnostic import counted, some
from kubenear.model.pod import Pod
from kubenear.results.topology import Finding


def group_findings(engine: Engine, pods: Sequence[Pod]) -> Iterator[Finding]:
    """`pods` are all of the input's. The cluster is left as it is."""
    for half in sorted(half_placed_groups(engine.cluster, pods), key=lambda each: each.name):
        subjects = tuple(sorted(pod.key for pod in (*half.placed, *half.pending)))
        finding = Finding("half-placed-group", "warning", f"group {half.name} has {half.holding}", subjects)
        try:
            yield _judged(engine, half, finding)
        except TooMuchWorkError:
            yield replace(finding, message=f"{finding.message}; finding whether the others fit took too long")


def _judged(engine: Engine, half: HalfPlaced, finding: Finding) -> Finding:
    if len(half.pending) < half.missing:
        needed = f"{counted(half.missing, 'more pod')} {'is' if half.missing == 1 else 'are'} needed"
        exist = f"only {len(half.pending):,} pending" if half.pending else "none is pending"
        return replace(finding, message=f"{finding.message}; {needed}, and {exist}")
    pending = tuple(sorted(half.pending, key=lambda pod: -pod.priority))
    limit = WorkLimit(FORECAST_STEPS)
    found = forecast(engine, Group(half.peer_set, pending), (), limit)
    if found and len(found.nodes) >= half.missing:
        return replace(finding, message=f"{finding.message}; the others fit, and have yet to be scheduled")
    nominated = {pod.key for pod in pending if pod.nominated_node}
    if len(nominated) >= half.missing:
        return replace(finding, message=f"{finding.message}; the others are nominated, and wait for their victims")
    unplaced = some([pod.name for pod in pending if not (found and pod.key in found.nodes)], 2)
    message = f"{finding.message}; there is no place for {unplaced}"
    if room := restart_forecast(engine, half, limit):
        place = place_name(engine.cluster, half.whole.members, room.nodes.values())
        message += f"; restart the group, since all of it fits in {place}"
    return replace(finding, rule="stranded-group", severity="error", message=message)
