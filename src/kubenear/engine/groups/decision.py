"""The decision for a group: wait, place, evict or fail, always for the members together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.framework.checks import PreFilterRejection
from kubenear.engine.groups.assignment import Assignment
from kubenear.engine.groups.attempt import Attempt, Solution
from kubenear.engine.groups.domain_search import Proof, domains_of
from kubenear.engine.groups.failures import AwaitsOldRevision, GroupFailure, MemberRejected, MembersMissing, Undiagnosed
from kubenear.engine.groups.fewest_broken import with_least_harm
from kubenear.engine.groups.first_members import first_members
from kubenear.engine.groups.membership import (
    Group,
    common_spec,
    disagreement,
    has_started,
    placed_members,
)
from kubenear.engine.groups.rollouts import Rollout
from kubenear.engine.groups.shape import shape_of
from kubenear.engine.groups.shape_diagnosis import why_not_placed
from kubenear.engine.groups.solver.step_limit import Steps, WorkLimit
from kubenear.engine.scheduling.decision import Decision, NoPreemption, failed
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.failures import Failure, NoNodes, Rejected
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import STATEFUL_SET
from kubenear.model.network import Nearness, Shape, plain_number
from kubenear.model.pod import Pod
from kubenear.topology.graph import UNKNOWN

_STEPS = 6_000_000
"""For all the searches of one decision."""
_STEPS_WITHOUT_EVICTIONS = 4_000_000
"""The most of those that placing the group, and then finding why it does not fit, may take from preemption."""


class GroupDecision(Struct, frozen=True):
    decisions: list[tuple[Pod, Decision]]
    """To be applied in this order."""
    rest: tuple[Pod, ...] = ()
    """Members that have no decision yet, since the others come first."""
    proof: Proof | None = None
    ring: tuple[Pod, ...] = ()
    """If any gets a node, all the members that are not outside, placed or not, in rank order."""


def decide_group(
    engine: Engine, group: Group, preempt: bool = True, limit: WorkLimit | None = None, diagnose: bool = True
) -> GroupDecision:
    """The cluster is left as it is, even if the decision passes `limit` and raises TooMuchWorkError.

    Without `diagnose`, no steps are spent on finding why the group does not fit.
    """
    cluster = engine.cluster
    if not len(cluster.nodes):
        return GroupDecision([(pod, failed(NoNodes(), 0)) for pod in group.members])
    with _without_nominations(cluster, group):
        return _GroupCycle(engine, group, preempt, limit).decide(diagnose)


def confirm_group(
    engine: Engine, group: Group, nodes: Mapping[str, str], failure: Failure | None
) -> GroupDecision | None:
    """The decision that gives members, by key, the nodes that were chosen for them in an earlier state of the cluster.

    Nothing is searched for. A member that now fails a filter takes another node in the same domains, and the result is
    None if there is none. `failure` is given if the earlier decision evicted, and victims are then chosen anew.
    """
    if not len(engine.cluster.nodes):
        return None
    with _without_nominations(engine.cluster, group):
        return _GroupCycle(engine, group, failure is not None, None).confirm(nodes, failure)


@contextmanager
def _without_nominations(cluster: Cluster, group: Group) -> Iterator[None]:
    """The room that members hold is the group's own to use."""
    with cluster.trial():
        if cluster.nominees:
            for pod in group.members:
                cluster.set_pod(pod.key, None)
        yield


def _rejections(engine: Engine, group: Group) -> dict[str, PreFilterRejection]:
    """By key, the members that can have no node whatever the others do."""
    by_signature: dict[object, PreFilterRejection | None] = {}
    found = {}
    for pod in group.members:
        # Members that differ only in labels, such as their index, are asked about once: no rejection rests on a label.
        signature = pod.signature_with_labels(())
        if signature not in by_signature:
            cycle = engine.cycle(pod)
            by_signature[signature] = cycle.rejection or cycle.scoring_fault
        if rejection := by_signature[signature]:
            found[pod.key] = rejection
    return found


class _GroupCycle:
    def __init__(self, engine: Engine, group: Group, preempt: bool, limit: WorkLimit | None) -> None:
        self._engine, self._cluster, self._group, self._preempt = engine, engine.cluster, group, preempt
        self._rejections = _rejections(engine, group)
        self._accepted = [pod for pod in group.members if not self._rejections or pod.key not in self._rejections]
        self._started = has_started(group, self._cluster)
        self._placed = placed_members(group, self._cluster)
        spec = common_spec(self._accepted, self._cluster)
        self._size, self._nearness = spec.size or 1, spec.nearness
        self._shape = shape_of(self._cluster, group, spec, self._placed)
        first = first_members(group, self._shape.in_precedence(self._accepted), self._started, self._cluster)
        self._members, self._needed, self._may_not_start = first.members, first.needed, first.failure
        unplaced = self._size - len(self._placed)
        self._rollout = Rollout(self._cluster, group, unplaced, lambda: self._attempt(self._nearness))
        self._steps = Steps(_STEPS, limit)
        self._steps_without_evictions = Steps(_STEPS_WITHOUT_EVICTIONS, self._steps)

    def decide(self, diagnose: bool) -> GroupDecision:
        if not_ready := self._not_ready():
            return self._failed(not_ready)
        if decided := self._with_all_that_exist():
            return decided
        attempt = self._attempt(self._nearness)
        # Room that was made for the group is not lost to a search that gives up.
        if solution := self._solve(attempt) or attempt.as_nominated(self._needed):
            return self._decided(attempt, solution)
        if self._rollout.awaits_old_revision:
            return self._failed(AwaitsOldRevision(self._group.name))
        failure = self._why_not(attempt) if diagnose else Undiagnosed(self._group.name, self._needed, None)
        return self._preempting(failure)

    def confirm(self, nodes: Mapping[str, str], failure: Failure | None) -> GroupDecision | None:
        if self._not_ready() or len(nodes) < self._needed or not self._rejections.keys().isdisjoint(nodes):
            return None
        is_all = len(nodes) > len(self._members)
        attempt = self._attempt(self._nearness, self._may_preempt(), self._existing() if is_all else None)
        solution = attempt.as_found_before(nodes)
        return self._decided(attempt, solution, failure) if solution else None

    def _existing(self) -> list[Pod]:
        """The members that could have a node, without those that a plan knows of before they are made."""
        return self._shape.in_precedence(pod for pod in self._accepted if not pod.network.is_late)

    def _with_all_that_exist(self) -> GroupDecision | None:
        """If a PodGroup's minimums put only some members first, domains for those alone might not hold the rest."""
        if len(self._accepted) == len(self._members) or len(self._existing()) <= len(self._members):
            return None
        attempt = self._attempt(self._nearness, members=self._existing())
        choice = attempt.choose(attempt.problem) if attempt.needs_search else None
        solution = attempt.assign(choice) if choice else None
        return self._decided(attempt, solution) if solution else None

    def _not_ready(self) -> GroupFailure | None:
        disagreed = disagreement(self._group.name, self._accepted, self._started, self._cluster)
        return disagreed or self._may_not_start or self._too_few()

    def _may_preempt(self) -> bool:
        return self._preempt and all(map(self._engine.may_preempt, self._members))

    def _too_few(self) -> GroupFailure | None:
        group = self._group
        if len(self._members) >= self._needed:
            return None
        existing = len(self._members) + len(self._rejections)
        if existing >= self._needed:
            member = next(pod for pod in group.members if pod.key in self._rejections)
            return MemberRejected(group.name, self._size, member.name, self._rejections[member.key])
        hint = ""
        if any(owner.deployment for owner in group.owners):
            hint = "a Deployment needs as many replicas and, to update while none runs, strategy Recreate"
        elif len(group.members) == 1 and any(owner.kind == STATEFUL_SET.kind for owner in group.owners):
            hint = "a StatefulSet makes them all at once only with podManagementPolicy: Parallel"
        return MembersMissing(group.name, existing, self._needed, hint)

    def _why_not(self, attempt: Attempt) -> Failure:
        if self._started:
            # One member is enough, so its own reasons are the group's. Only alone do the filters check its shape.
            with nullcontext() if self._shape.is_hard else attempt.as_group():
                if failure := self._engine.decide(self._members[0], preempt=False).failure:
                    return failure
        return why_not_placed(self._group.name, self._needed, attempt, self._nearness, self._attempt_as_if)

    def _attempt_as_if(self, nearness: Nearness, rules: Shape, members: Sequence[Pod]) -> Attempt:
        shape = self._shape.changed(rules, members)
        return Attempt(self._engine, members, self._placed, nearness, shape, False, self._steps_without_evictions)

    def _attempt(self, nearness: Nearness, evicts: bool = False, members: Sequence[Pod] | None = None) -> Attempt:
        budget = self._steps if evicts else self._steps_without_evictions
        return Attempt(self._engine, members or self._members, self._placed, nearness, self._shape, evicts, budget)

    def _solve(self, attempt: Attempt) -> Solution | None:
        if not attempt.needs_search and (solution := attempt.one_by_one()):
            return solution
        choice = attempt.choose_most(attempt.problem, self._needed)
        if choice:
            choice = self._rollout.with_room_for_the_rest(attempt, choice)
        return attempt.assign(choice) if choice else None

    def _preempting(self, failure: Failure) -> GroupDecision:
        pods, lowest = self._cluster.pods, min(pod.priority for pod in (*self._members, *self._placed))
        if not (self._may_preempt() and pods.any_below(lowest)):
            return self._failed(failure)
        if any(pod.spec.preemption_policy == "Never" for pod in self._members):
            return self._failed(failure, NoPreemption.POLICY_NEVER)
        if any(pods.has_leaving_victim(node, lowest) for node in {pod.nominated_node for pod in self._members}):
            return self._failed(failure, NoPreemption.AWAITS_VICTIMS)
        attempt = self._attempt(self._nearness, evicts=True)
        if solution := self._solve(attempt):
            gentler = with_least_harm(attempt, solution, lambda: self._attempt(self._nearness, True), self._steps)
            if gentler.assignments is not solution.assignments:
                gentler = gentler._replace(proof=attempt.for_other_nodes(solution.proof))
            return self._decided(attempt, gentler, failure)
        return self._failed(failure, NoPreemption.SEARCH_GAVE_UP if attempt.gave_up else NoPreemption.WOULD_NOT_HELP)

    def _failed(self, failure: Failure, no_preemption: NoPreemption | None = None) -> GroupDecision:
        """A group that gets no nodes holds no room either, unless its victims are still leaving."""
        node_count = len(self._cluster.nodes)
        common = failed(failure, node_count, no_preemption, no_preemption is NoPreemption.AWAITS_VICTIMS)
        own = {key: failed(Rejected(rejection), node_count) for key, rejection in self._rejections.items()}
        return GroupDecision([(pod, own.get(pod.key, common)) for pod in self._group.members])

    def _decided(self, attempt: Attempt, solution: Solution, failure: Failure | None = None) -> GroupDecision:
        """`failure` says why the members did not fit without evictions."""
        assignments, nodes = solution.assignments, self._cluster.nodes
        if failure and any(assignment.victims for assignment in assignments):
            message = failure.message(len(nodes))
            decisions = [
                replace(each.decision(nodes.names, evicting=True), failure=failure, message=message)
                for each in assignments
            ]
        else:
            decisions = [
                replace(each.decision(nodes.names, evicting=False), distance=distance)
                for each, distance in zip(assignments, self._distances(attempt, assignments), strict=True)
            ]
        assigned = [assignment.pod for assignment in assignments]
        names = {pod.name for pod in assigned}
        rest = tuple(pod for pod in self._group.members if pod.name not in names)
        return GroupDecision(list(zip(assigned, decisions, strict=True)), rest, solution.proof, self._shape.ring)

    def _distances(self, attempt: Attempt, assignments: list[Assignment]) -> list[float | None]:
        """Each member's, to the farthest member or else to its own anchor."""
        distance_spec = attempt.distance_spec
        if distance_spec is None:
            return [self._distance_to_anchor(assignment) for assignment in assignments]
        inside = [assignment for assignment in assignments if not assignment.pod.network.is_outside]
        if not inside:
            return [None] * len(assignments)
        rows = np.array([assignment.row for assignment in inside], dtype=np.intp)
        used = domains_of(distance_spec, rows)
        reaches = distance_spec.reaches(used)
        found = reaches.take(np.searchsorted(used, distance_spec.of_node.take(rows)))
        assert found.max() <= distance_spec.limit
        pairs = zip(inside, found.tolist(), strict=True)
        known = {assignment.pod.key: plain_number(distance) for assignment, distance in pairs if distance != UNKNOWN}
        return [known.get(assignment.pod.key) for assignment in assignments]

    def _distance_to_anchor(self, assignment: Assignment) -> float | None:
        if not self._cluster.groups.spec_for(assignment.pod).nearness.terms:
            return None
        cycle = self._engine.cycle(assignment.pod)
        cycle.sync()
        return cycle.near.distance(assignment.row) if cycle.near else None
