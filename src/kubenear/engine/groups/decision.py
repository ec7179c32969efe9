"""The decision for a group: wait, place, evict or fail, always for the members together."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.groups.assignment import Assignment, decision_of
from kubenear.engine.groups.attempt import Attempt, Choice, Found, Proof, domains_of
from kubenear.engine.groups.diagnosis import shortfall
from kubenear.engine.groups.membership import (
    Group,
    common_rules,
    disagreement,
    has_started,
    is_replacing,
    placed_members,
)
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.scheduling.engine import Decision, Engine
from kubenear.engine.scheduling.fit_error import AWAITS_VICTIMS, NEVER_PREEMPTS, NO_NODES, NO_VICTIMS, unavailable
from kubenear.model.network import TopologyAnnotations, plain_number
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import Limit


class GroupDecision(Struct, frozen=True):
    decisions: list[tuple[Pod, Decision]]
    """To be carried out in this order."""
    rest: tuple[Pod, ...] = ()
    """Members that have no decision yet, since the others come first."""
    proof: Proof | None = None


def decide_group(engine: Engine, group: Group, preempt: bool = True) -> GroupDecision:
    """The cluster is left as it is."""
    cluster = engine.cluster
    with cluster.trial():
        for pod in group.members if cluster.nominees else ():
            cluster.set_pod(pod.key, None)
        return _Turn(engine, group, preempt).decide()


def distance_spec_of(engine: Engine, rules: TopologyAnnotations, placed: Sequence[Pod]) -> DistanceSpec | None:
    if rules.near_peers is None:
        return None
    network, rows = engine.cluster.network, engine.cluster.nodes.rows
    limit, of_node = Limit.of(rules, network), network.domains.level(rules.near_peers).of_node
    held = {of_node.item(rows[pod.node]) if pod.node in rows else NOWHERE for pod in placed}
    metric = rules.metric or network.default_metric
    return DistanceSpec(network, rules.near_peers, metric, limit.most if limit else UNKNOWN, tuple(sorted(held)))


def _rejection_of(engine: Engine, pod: Pod) -> str | None:
    """Why a pod can have no node, whatever the others do."""
    cycle = engine.cycle(pod)
    rejection = cycle.rejection or cycle.scoring_fault
    return rejection.message if rejection else None


class _Turn:
    def __init__(self, engine: Engine, group: Group, preempt: bool) -> None:
        self._engine, self._cluster, self._group, self._preempt = engine, engine.cluster, group, preempt
        self._node_count = len(engine.cluster.nodes)
        self._refused: dict[str, str] = {}
        known: dict[object, str | None] = {}
        for pod in group.members:
            # No refusal depends on labels.
            if (key := (pod.spec, pod.network, pod.spec.volumes and pod.name)) not in known:
                known[key] = _rejection_of(engine, pod)
            if rejection := known[key]:
                self._refused[pod.key] = rejection
        self._able = [pod for pod in group.members if pod.key not in self._refused]
        self._started = has_started(group, self._cluster)
        self._placed = placed_members(group, self._cluster)
        self._rules = common_rules(self._able)
        self._succeeds = False
        """It takes over the room of an earlier revision, which is not free yet."""
        self._need = 1 if self._started else self._rules.group_size or 1

    def decide(self) -> GroupDecision:
        if not self._node_count:
            return GroupDecision([(pod, Decision(None, message=NO_NODES)) for pod in self._group.members])
        if why := disagreement(self._able, self._started) or self._waiting():
            return self._failure(self._message(why))
        attempt = self._attempt(self._rules, evicts=False)
        if found := self._place(attempt) or self._as_nominated(attempt):
            return self._success(attempt, *found)
        if self._succeeds:
            return self._failure(
                self._message("waits for the pods that it replaces to leave, as all of it fits only there")
            )
        if self._started:
            message = self._engine.decide(attempt.members[0], preempt=False).message
        if not self._started or message is None:
            loose = replace(self._rules, max_distance=None)
            message = self._message(shortfall(self._engine, attempt, self._need, lambda: self._attempt(loose, False)))
        return self._evict(message)

    def _message(self, why: str) -> str:
        return unavailable(self._node_count, f"group {self._group.name} {why}")

    def _waiting(self) -> str | None:
        if len(self._able) >= self._need:
            return None
        group, size = self._group, self._rules.group_size
        if len(group.members) >= self._need:
            key, rejection = next(iter(self._refused.items()))
            return f"needs {size:,}, but {key.partition('/')[2]} cannot be placed: {rejection}"
        why = f"waits for its members: {len(group.members):,} of {size:,} exist"
        owners = group.owners
        if any(owner.deployment for owner in owners):
            return f"{why}; a Deployment needs as many replicas and, to update while none runs, strategy Recreate"
        if len(group.members) == 1 and any(owner.kind == "StatefulSet" for owner in owners):
            return f"{why}; a StatefulSet makes them all at once only with podManagementPolicy: Parallel"
        return why

    def _attempt(self, rules: TopologyAnnotations, evicts: bool) -> Attempt:
        """The members take the group's rules. They wait at its highest priority, and evict below its lowest."""
        members = self._able
        if rules.near_peers:
            shared = {"peer_level": rules.peer_level, "max_distance": rules.max_distance, "metric": rules.metric}
            adopted = {own: replace(own, **shared) for own in {pod.network for pod in members}}
            members = [
                pod if adopted[pod.network] == pod.network else replace(pod, network=adopted[pod.network])
                for pod in members
            ]
        priority_pod = members[0]
        if evicts:
            priority_pod = replace(priority_pod, spec=replace(priority_pod.spec, priority=self._lowest_priority()))
        return Attempt(self._engine, members, distance_spec_of(self._engine, rules, self._placed), priority_pod, evicts)

    def _lowest_priority(self) -> int:
        return min(pod.priority for pod in (*self._able, *self._placed))

    def _place(self, attempt: Attempt) -> tuple[list[Assignment], Proof | None] | None:
        if attempt.distance_spec is None:
            everywhere = self._cluster.nodes.constant(True)
            if assignments := attempt.assigner.by_score((pod, everywhere) for pod in attempt.members):
                return assignments, None
        if (found := attempt.choose_most(attempt.problem, self._need)) and attempt.distance_spec:
            found = self._looking_ahead(attempt, attempt.distance_spec, found)
        return attempt.assignment(*found) if found else None

    def _looking_ahead(self, attempt: Attempt, distance_spec: DistanceSpec, found: Found) -> Found | None:
        """A rollout's pods come a few at a time. The first must not settle where the rest cannot follow."""
        (problem, choice), coming = found, (self._rules.group_size or 0) - len(self._placed)
        if not (len(problem.classes) == 1 and coming > len(self._able) and is_replacing(self._group, self._cluster)):
            return found
        owners, rows = self._group.owners, self._cluster.nodes.rows
        neighbours = (pod for pod in self._cluster.pods.by_key.values() if pod.namespace == self._group.peer_set[0])
        old = [
            pod for pod in neighbours if pod.node in rows and any(own.is_other_revision(pod.owner) for own in owners)
        ]
        if (in_place := self._home_for(coming, old)) is None:
            return found
        for home in (in_place, self._home_for(coming, [])):
            part = None if home is None else attempt.choose(problem.within(home))
            if part and (distance_spec.limit != UNKNOWN or _size(distance_spec, part) == _size(distance_spec, choice)):
                return problem, replace(part, proof=choice.proof)
        if distance_spec.limit == UNKNOWN:
            return found
        if some := attempt.choose_most(attempt.problem.within(in_place), 1):
            return some[0], replace(some[1], proof=None)
        self._succeeds = any(pod.terminating and in_place[rows[pod.node]] for pod in old)
        return None if self._succeeds else found

    def _home_for(self, count: int, leaving: list[Pod]) -> Mask | None:
        """The nodes of the domains that so many members would take once these pods have left."""
        with self._cluster.trial():
            for pod in leaving:
                self._cluster.set_pod(pod.key, None)
            later = self._attempt(self._rules, evicts=False)
            whole = later.choose(later.problem.asking(count))
        return whole.nodes if whole else None

    def _as_nominated(self, attempt: Attempt) -> tuple[list[Assignment], None] | None:
        """Room that was made for the group is not lost to a search that gives up."""
        rows = self._cluster.nodes.rows
        places = [(pod, rows[pod.nominated_node]) for pod in attempt.members if pod.nominated_node in rows]
        assignments = attempt.assigner.as_laid_out(places) if len(places) >= self._need else None
        return (assignments, None) if assignments else None

    def _evict(self, message: str) -> GroupDecision:
        lowest, engine = self._lowest_priority(), self._engine
        allowed = self._preempt and all(engine.profile(pod).preempts for pod in self._able)
        if not allowed or min(self._cluster.pods.priorities, default=lowest) >= lowest:
            return self._failure(message)
        if any(pod.spec.preemption_policy == "Never" for pod in self._able):
            return self._failure(f"{message} {NEVER_PREEMPTS}")
        nodes = {pod.nominated_node for pod in self._able}
        leaving = (pod for node in nodes for pod in self._cluster.pods.by_node.get(node, {}).values() if pod.preempted)
        if any(pod.priority < lowest for pod in leaving):
            return self._failure(f"{message} {AWAITS_VICTIMS}", keeps_room=True)
        attempt = self._attempt(self._rules, evicts=True)
        if found := self._place(attempt):
            return self._success(attempt, *found, message)
        return self._failure(f"{message} {'preemption: the search gave up.' if attempt.gave_up else NO_VICTIMS}")

    def _failure(self, message: str, keeps_room: bool = False) -> GroupDecision:
        own = {key: Decision(None, message=unavailable(self._node_count, why)) for key, why in self._refused.items()}
        common = Decision(None, message=message, keeps_room=keeps_room)
        return GroupDecision([(pod, own.get(pod.key, common)) for pod in self._group.members])

    def _success(
        self, attempt: Attempt, assignments: list[Assignment], proof: Proof | None, message: str = ""
    ) -> GroupDecision:
        members, names = {pod.key: pod for pod in self._group.members}, self._cluster.nodes.names
        evicting = any(assignment.victims for assignment in assignments)
        decisions = []
        for assignment, distance in zip(assignments, self._distances(attempt.distance_spec, assignments), strict=True):
            decision = decision_of(assignment, names, evicting)
            decision = replace(decision, message=message) if evicting else replace(decision, distance=distance)
            decisions.append((members.pop(assignment.pod.key), decision))
        return GroupDecision(decisions, tuple(members.values()), proof)

    def _distances(self, distance_spec: DistanceSpec | None, assignments: list[Assignment]) -> list[float | None]:
        """To the anchor, or to the farthest member."""
        if distance_spec is None:
            rules = [
                self._engine.cycle(assignment.pod).near if assignment.pod.network.anchors else None
                for assignment in assignments
            ]
            for rule in filter(None, rules):
                rule.sync()
            return [
                rule.distance(assignment.row) if rule else None
                for rule, assignment in zip(rules, assignments, strict=True)
            ]
        rows = np.array([assignment.row for assignment in assignments], dtype=np.intp)
        used = domains_of(distance_spec, rows)
        reaches = distance_spec.table(used).reaches(np.arange(len(used)))
        found = reaches.take(np.searchsorted(used, distance_spec.of_node.take(rows)))
        assert found.max() <= distance_spec.limit
        return [None if each == UNKNOWN else plain_number(each) for each in found.tolist()]


def _size(distance_spec: DistanceSpec, choice: Choice) -> tuple[float, int]:
    used = domains_of(distance_spec, np.concatenate(choice.layout))
    return distance_spec.table(used).diameter(np.arange(len(used))), len(used)
