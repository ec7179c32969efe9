"""What has become of a workload's pods, and whether that is worse than it would have been without the files."""

from collections.abc import Container, Iterator

from kubenear.advice.context import AdviceContext
from kubenear.advice.diff.changes import Change
from kubenear.advice.diff.owners import TopOwners
from kubenear.advice.diff.settling import Settled
from kubenear.advice.rollouts.base import Outcome
from kubenear.advice.rollouts.simulation import Stuck
from kubenear.advice.whatif.rollout import why_stuck
from kubenear.model.diagnostic import counted, some
from kubenear.results.diff import Note, Regression, RegressionKind

NO_PODS = Outcome(0, [], 0, 0, False, [], [], [])
_VERBS = {
    RegressionKind.NOT_CREATED: "would not be created",
    RegressionKind.NOT_PLACED: "would get no node",
    RegressionKind.NOT_STARTED: "would not start",
}


def outcomes_by_object(settled: Settled) -> dict[str, Outcome]:
    """The outcome of each workload and bare Pod, whether its controller was simulated or not."""
    simulation, owners = settled.simulation, TopOwners(settled.context)
    keys: dict[str, list[str]] = {}
    unmade = (pod for pod, _ in simulation.unmade.values())
    for pod in (*settled.context.pods, *(each.pod for each in simulation.assumed.values()), *unmade):
        if not (pod.finished or pod.key in simulation.controlled):
            keys.setdefault(owners.of(pod), []).append(pod.key)
    found = {}
    for name, own in keys.items():
        pods = [pod for pod in map(simulation.get, own) if pod]
        stuck = [simulation.stuck[key] for key in own if key in simulation.stuck]
        assumed = [simulation.assumed[key] for key in own if key in simulation.assumed]
        found[name] = Outcome(len(own), pods, sum(1 for pod in pods if pod.node), 0, False, stuck, assumed, [])
    return found | {str(identity): outcome for identity, outcome in settled.outcomes.items()}


def regression_of(
    context: AdviceContext, name: str, without: Outcome, outcome: Outcome, has_new_template: bool
) -> Regression | None:
    """Compare a workload's outcome with the one that it has `without` the files."""
    if outcome.hangs and (has_new_template or not without.hangs):
        summary = f"the rollout stops at {outcome.updated:,} of {counted(outcome.wanted, 'new pod')}"
        summary += f", with {outcome.old_left:,} old left: {_why(context, outcome)}"
        return Regression(name, RegressionKind.ROLLOUT_HANGS, summary)
    has_fewer = _serving(outcome) < min(outcome.wanted, _serving(without))
    if not (has_fewer or _lacking(outcome) > _lacking(without)):
        return None
    kind = _kind(outcome.stuck[0]) if outcome.stuck else RegressionKind.NOT_CREATED
    count = f"{_lacking(outcome):,} of {outcome.wanted:,} pods" if outcome.wanted > 1 else "its pod"
    return Regression(name, kind, f"{count} {_VERBS[kind]}: {_why(context, outcome)}")


def evictions(without: Settled, settled: Settled, running: Container[str]) -> Iterator[Regression]:
    """One for each workload whose pods preempt those of others. `running` has the keys of the pods with a node now."""
    owners, anyway = TopOwners(settled.context), {each.victim.key for each in without.simulation.preempted}
    victims: dict[str, dict[str, str]] = {}
    for victim, preemptor in settled.simulation.preempted:
        if victim.key in running and victim.key not in anyway and owners.of(victim) != owners.of(preemptor):
            victims.setdefault(owners.of(preemptor), {})[victim.key] = owners.of(victim)
    for name, evicted in victims.items():
        owned_by = some(sorted(set(evicted.values())))
        summary = f"it evicts {counted(len(evicted), 'running pod')} of lower priority, of {owned_by}"
        yield Regression(name, RegressionKind.EVICTION, summary)


def notes_of(context: AdviceContext, name: str, change: Change | None, outcome: Outcome) -> Iterator[Note]:
    """For a workload without a regression, why it has fewer pods than it wants, or keeps old ones."""
    if outcome.assumed:
        first, pods = outcome.assumed[0], counted(len(outcome.assumed), "pod")
        lead = f"no node yet for {pods}" if first.awaits_node else f"cannot tell whether there is a node for {pods}"
        yield Note(name, f"{lead}: {first.reason}")
    if outcome.hangs or _lacking(outcome):
        what = "its rollout hangs" if outcome.hangs else f"it lacks {counted(_lacking(outcome), 'pod')}"
        yield Note(name, f"{what}, as it does without this change: {_why(context, outcome)}")
    elif outcome.old_left and change and change.has_new_template:
        workload = change.after
        until = "it is resumed" if workload.paused else "the partition is lowered" if workload.partition else "deleted"
        yield Note(name, f"the new template is not tried on {counted(outcome.old_left, 'pod')}, kept until {until}")


def _serving(outcome: Outcome) -> int:
    """How many pods have a node and can start there, or are taken to get one."""
    unstarted = {each.pod.key for each in outcome.stuck if each.obstacle}
    return sum(1 for pod in outcome.pods if pod.node and pod.key not in unstarted) + len(outcome.assumed)


def _lacking(outcome: Outcome) -> int:
    return max(0, outcome.wanted - _serving(outcome))


def _kind(stuck: Stuck) -> RegressionKind:
    if stuck.pod.spec.refusal:
        return RegressionKind.NOT_CREATED
    return RegressionKind.NOT_STARTED if stuck.obstacle else RegressionKind.NOT_PLACED


def _why(context: AdviceContext, outcome: Outcome) -> str:
    if not outcome.stuck:
        unready = [pod.name for pod in outcome.pods if pod.health != "ready"]
        return f"its controller waits for {some(unready) or 'its pods'} to be ready"
    first = outcome.stuck[0]
    summary = why_stuck(context, first).summary
    if first.obstacle:
        return f"{summary}; {first.obstacle.fix}"
    if outcome.hangs and first.pod.uid:
        return f"its controller waits for {first.pod.name}, which is Pending already: {summary}"
    return summary
