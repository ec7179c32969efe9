"""What `run` does about a pod's group over time, which one decision does not show."""

from collections.abc import Iterator

from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.engine.groups.decision import decide_group
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.group_forecast import FORECAST_STEPS
from kubenear.engine.queries.group_health import half_placed_groups
from kubenear.engine.queries.patience import Patience
from kubenear.engine.state.peers import group_key_of
from kubenear.model.pod import Pod
from kubenear.results.placement import Explanation


def group_life_notes(context: AdviceContext, pod: Pod, explanation: Explanation) -> Iterator[str]:
    """Notes on a half-placed group, on patience and on reserved room. The cluster must be as it was read."""
    if peer_set := group_key_of(pod):
        for half in half_placed_groups(context.cluster, context.pods):
            if half.peer_set == peer_set:
                yield f"Group {half.name} has {half.holding}."
    if not pod.pending:
        return
    if note := _patience_note(context, pod):
        yield note
    elif explanation.node and pod.unscheduled and _may_be_kept_off(context, pod):
        yield (
            "With --reserve-after, `kubenear run` may be holding this room for a group that waits, which cannot be "
            f"seen from here. It last said: {pod.unscheduled[1]}"
        )


def _patience_note(context: AdviceContext, pod: Pod) -> str | None:
    group, patience = context.group_of(pod), Patience(context.engine)
    if group is None or not patience.seconds(group):
        return None
    try:
        decided = decide_group(context.engine, group, limit=WorkLimit(FORECAST_STEPS), diagnose=False)
    except TooMuchWorkError:
        return None
    objection = patience.objection(group, decided, waited_seconds=0)
    return f"In `kubenear run`, {objection.reason}." if objection else None


def _may_be_kept_off(context: AdviceContext, pod: Pod) -> bool:
    """Whether `run` has rejected the pod while another group, of no lower priority, waits too."""
    if pod.spec.scheduler_name != OWN_SCHEDULER:
        return False
    others = (each for each in context.pods if each.pending and group_key_of(each) not in (None, group_key_of(pod)))
    return any(each.priority >= pod.priority and context.cluster.groups.size_for(each) for each in others)
