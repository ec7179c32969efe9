"""`rebalance`, as a question. It raises as `plan` does."""

from typing import NamedTuple, Unpack

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.rebalance.holds import HOLD_KEY
from kubenear.advice.rebalance.movable import Limits
from kubenear.advice.rebalance.planning import Planner, Target
from kubenear.api.loading import Files, Keywords, finished, load_context
from kubenear.api.lookup import find_subject
from kubenear.engine.state.peers import group_key_of, group_name
from kubenear.inputs import Gathered, Purpose
from kubenear.model.diagnostic import Diagnostic, InputError, some
from kubenear.model.identity import JOB, GroupKind
from kubenear.model.pod import Pod
from kubenear.results.rebalance import Rebalancing


class State(NamedTuple):
    """The input, as it was read once."""

    gathered: Gathered
    context: AdviceContext
    target: Target | None


def _is_job(kind: GroupKind, _value: object) -> bool:
    return kind == JOB


def read_state(wanted: str | None, files: Files, keywords: Keywords) -> State:
    gathered, context = load_context(files, keywords, _is_job, Purpose.NODES)
    if wanted is None:
        return State(gathered, context, None)
    return State(gathered, context, _find_target(wanted, gathered, context, keywords.get("namespace") is None))


def _find_target(wanted: str, gathered: Gathered, context: AdviceContext, anywhere: bool) -> Target:
    """A pod, a workload, or a group or a controller that is known only from its pods. Raises InputError."""
    try:
        subject = find_subject(wanted, gathered, anywhere)
    except InputError:
        groups = _groups_named(wanted, gathered, anywhere)
        if len(groups) != 1:
            raise
        ((name, pods),) = groups.items()
    else:
        name = f"{subject.namespace}/{subject.name}"
        pods = [subject] if isinstance(subject, Pod) else context.family(subject)
    pending = {pod.key: pod for pod in pods if pod.pending}
    for pod in list({group_key_of(pod): pod for pod in pending.values()}.values()):
        pending |= {each.key: each for each in context.companions(pod)}
    return Target(name, list(pending.values()))


def _groups_named(wanted: str, gathered: Gathered, anywhere: bool) -> dict[str, list[Pod]]:
    groups: dict[str, list[Pod]] = {}
    for pod in gathered.inventory.pods:
        if peer_set := group_key_of(pod):
            groups.setdefault(group_name(peer_set, pod), []).append(pod)
        elif pod.owner:
            groups.setdefault(f"{pod.namespace}/{pod.owner.deployment or pod.owner.name}", []).append(pod)
    for name in (wanted, f"{gathered.namespace}/{wanted}"):
        if name in groups:
            return {name: groups[name]}
    return {name: pods for name, pods in groups.items() if anywhere and name.partition("/")[2] == wanted}


def rebalance(wanted: str | None, limits: Limits, files: Files = (), **keywords: Unpack[Keywords]) -> Rebalancing:
    state = read_state(wanted, files, keywords)
    planner = Planner(state.context, limits, state.target)
    planner.place_pending_pods(holds_are_kept=False, progress=keywords.get("progress"))
    result = planner.plan(progress=keywords.get("progress"))
    if planner.held_nodes:
        message = (
            f"the taint {HOLD_KEY} is on {some(planner.held_nodes)}, and is ignored here; "
            "unless `rebalance --apply` is running now, its next run takes it off"
        )
        result = replace(result, warnings=(*result.warnings, Diagnostic("warning", message)))
    return with_warnings(result, state)


def with_warnings(result: Rebalancing, state: State) -> Rebalancing:
    whole = finished(result, state.gathered, state.context.engine)
    return replace(whole, warnings=(*whole.warnings, *result.warnings))
