"""Giving members their nodes with the engine's own filters and scores. Call it all inside a trial."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.plugin import Filter
from kubenear.engine.framework.view import NodeSubset
from kubenear.engine.scheduling.cycle import Cycle, passes
from kubenear.engine.scheduling.engine import Decision, Engine
from kubenear.engine.scheduling.preemption import Eviction
from kubenear.model.pod import Pod


class Assignment(Struct, gc=False):
    pod: Pod
    row: int
    victims: tuple[Pod, ...] = ()


class Assigner:
    """`priority_pod` has the priority at which the group meets nominees, and below which it evicts if it may."""

    def __init__(self, engine: Engine, priority_pod: Pod, evicts: bool) -> None:
        self._engine, self._cluster, self._priority_pod, self._evicts = engine, engine.cluster, priority_pod, evicts

    def by_score(self, wishes: Iterable[tuple[Pod, Mask]]) -> list[Assignment] | None:
        """Each pod in turn takes the best node of its mask. None if that leaves one out, or breaks a rule."""
        assignments = []
        with self._cluster.trial():
            for pod, nodes in wishes:
                cycle = self._engine.cycle(pod)
                row = cycle.best(cycle.feasible(self._priority_pod) & nodes)
                if (assignment := self._evict(pod, cycle, nodes) if row is None else Assignment(pod, row)) is None:
                    return None
                assignments.append(self.take(assignment))
            return self._checked(assignments)

    def as_laid_out(self, places: Iterable[tuple[Pod, int]]) -> list[Assignment] | None:
        """Each pod takes its row. None if that breaks a rule."""
        assignments = []
        with self._cluster.trial():
            for pod, row in places:
                cycle, assignment = self._engine.cycle(pod), Assignment(pod, row)
                if not (
                    cycle.static[row]
                    and self._passes(cycle, row, [r for r in cycle.dynamic if not r.helped_by_arrivals])
                ):
                    if (evicting := self._evict(pod, cycle, np.arange(len(cycle.static)) == row)) is None:
                        return None
                    assignment = evicting
                assignments.append(self.take(assignment))
            return self._checked(assignments)

    def take(self, assignment: Assignment) -> Assignment:
        self._engine.carry_out(
            assignment.pod, decision_of(assignment, self._cluster.nodes.names, bool(assignment.victims))
        )
        return assignment

    def _evict(self, pod: Pod, cycle: Cycle, nodes: Mask) -> Assignment | None:
        eviction = self._engine.preemptor(cycle).choose(self._priority_pod, nodes) if self._evicts else None
        return Assignment(pod, eviction.row, eviction.victims) if eviction else None

    def _passes(self, cycle: Cycle, row: int, rules: list[Filter]) -> bool:
        for rule in rules:
            rule.sync()
            if rule.passed is not None and not rule.passed[row]:
                return False
        nominees = cycle.nominees(self._priority_pod, rows := np.array([row])) if self._cluster.nominees else ()
        return not nominees or bool(passes(rules, NodeSubset(rows, nominees))[0])

    def _holds(self, assignments: Iterable[Assignment], everything: bool) -> bool:
        """Whether each passes with the others in place. Only some filters can fail a pod for one that came later."""
        tried = set()
        for assignment in assignments:
            cycle = self._engine.cycle(assignment.pod)
            if not cycle.static[assignment.row]:  # A claim that it shares has since been settled elsewhere.
                return False
            rules = [
                rule for rule in cycle.dynamic if rule.helped_by_arrivals or (everything and rule is not cycle.network)
            ]
            if rules and (assignment.row, *rules) not in tried:
                tried.add((assignment.row, *rules))
                with self._cluster.trial():
                    self._cluster.set_pod(assignment.pod.key, None)
                    if not self._passes(cycle, assignment.row, rules):
                        return False
        return True

    def _checked(self, assignments: list[Assignment]) -> list[Assignment] | None:
        if not self._holds(assignments, everything=any(assignment.victims for assignment in assignments)):
            return None
        by_row: dict[int, list[Assignment]] = {}
        for assignment in assignments:
            by_row.setdefault(assignment.row, []).append(assignment)
        # An eviction for a later member can make one for an earlier member needless.
        evictions = [
            (victim, assignment)
            for assignment in assignments
            if len(by_row[assignment.row]) > 1
            for victim in assignment.victims
        ]
        for victim, assignment in sorted(evictions, key=lambda each: (-each[0].priority, each[0].started)):
            self._cluster.set_pod(victim.key, victim)
            if self._holds(by_row[assignment.row], everything=True) and self._holds(assignments, everything=True):
                assignment.victims = tuple(each for each in assignment.victims if each is not victim)
            else:
                self._cluster.set_pod(victim.key, None)
        return assignments


def decision_of(assignment: Assignment, names: Sequence[str], evicting: bool) -> Decision:
    return (
        Decision(None, eviction=Eviction(assignment.row, assignment.victims))
        if evicting
        else Decision(names[assignment.row])
    )


def unmeasured(pod: Pod) -> Pod:
    """Within the domains chosen for a group, the distance to peers has had its say, and only scores decide."""
    rules = pod.network
    return replace(pod, network=replace(rules, peer_level=None, max_distance=None)) if rules.near_peers else pod
