"""Giving members their nodes with the engine's own filters and scores. The cluster is left as it is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.extensions import DistanceFilter, Filter
from kubenear.engine.framework.reservation import Reservation
from kubenear.engine.framework.view import NodeSubset
from kubenear.engine.groups.solver.step_limit import Steps
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.decision import Decision, Eviction
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import Requester, nominees_before, passes
from kubenear.model.pod import Pod

_STEPS_FOR_A_MEMBER = 40
_STEPS_FOR_AN_EVICTION = 300


class Assignment(Struct, gc=False):
    pod: Pod
    row: int
    reservations: tuple[Reservation, ...]
    victims: tuple[Pod, ...] = ()

    def decision(self, node_names: Sequence[str], evicting: bool) -> Decision:
        """If any member of a group is `evicting`, then all of them are nominated, and none is bound."""
        node = node_names[self.row]
        if evicting:
            return Decision(None, reservations=self.reservations, eviction=Eviction(node, self.victims))
        return Decision(node, reservations=self.reservations)


class Assigner:
    def __init__(self, engine: Engine, requester: Requester, evicts: bool, budget: Steps) -> None:
        """With `evicts`, a member that finds no room may evict pods below the requester's priority.

        The work is announced to `budget`, and never charged to it, so a layout that has been found is not lost.
        """
        self._engine, self._cluster, self._requester, self._evicts = engine, engine.cluster, requester, evicts
        self._budget = budget

    def by_score(self, choices: Iterable[tuple[Pod, Mask]]) -> list[Assignment] | None:
        """Each pod in turn takes the best node of its mask. None if that leaves one out, or fails a filter."""
        assignments: list[Assignment] = []
        with self._cluster.trial():
            if all(self._add(self._on_best(pod, nodes, assignments), assignments) for pod, nodes in choices):
                return self._verified(assignments)
        return None

    def as_laid_out(self, places: Iterable[tuple[Pod, int]]) -> list[Assignment] | None:
        """Each pod takes its row. None if that fails a filter."""
        assignments: list[Assignment] = []
        with self._cluster.trial():
            if all(self._add(self._on_row(pod, row, assignments), assignments) for pod, row in places):
                return self._verified(assignments)
        return None

    def as_laid_out_or_by_score(
        self, places: Iterable[tuple[Pod, int | None]], nodes: Callable[[Pod], Mask]
    ) -> list[Assignment] | None:
        """Each pod takes its row if it can, then the rest take the best of their `nodes`. None if one is left out."""
        assignments: list[Assignment] = []
        displaced = []
        with self._cluster.trial():
            for pod, row in places:
                if row is None or not self._add(self._on_row(pod, row, assignments), assignments):
                    displaced.append(pod)
            if all(self._add(self._on_best(pod, nodes(pod), assignments), assignments) for pod in displaced):
                return self._verified(assignments)
        return None

    def _add(self, assignment: Assignment | None, assignments: list[Assignment]) -> bool:
        """Simulate the assignment and append it. False if there is none."""
        if assignment is None:
            return False
        self.simulate(assignment)
        assignments.append(assignment)
        return True

    def _on_best(self, pod: Pod, nodes: Mask, earlier: list[Assignment]) -> Assignment | None:
        self._budget.announce(_STEPS_FOR_A_MEMBER)
        cycle = self._engine.cycle(pod)
        row = cycle.ranking.best(cycle.feasible(self._requester) & nodes)
        if row is None:
            return self._by_eviction(pod, cycle, nodes, earlier)
        return Assignment(pod, row, cycle.reservations(row))

    def _on_row(self, pod: Pod, row: int, earlier: list[Assignment]) -> Assignment | None:
        self._budget.announce(_STEPS_FOR_A_MEMBER)
        cycle = self._engine.cycle(pod)
        # A filter that later members can satisfy is asked once they are all in place.
        filters = [each for each in cycle.dynamic if not each.helped_by_arrivals]
        if cycle.static[row] and self._passes(row, filters):
            return Assignment(pod, row, cycle.reservations(row))
        return self._by_eviction(pod, cycle, np.arange(len(cycle.static)) == row, earlier)

    def simulate(self, assignment: Assignment) -> None:
        """Change the cluster as the assignment would. Call it inside a trial."""
        decision = assignment.decision(self._cluster.nodes.names, evicting=bool(assignment.victims))
        self._engine.simulate(assignment.pod, decision)

    def _by_eviction(self, pod: Pod, cycle: Cycle, nodes: Mask, earlier: list[Assignment]) -> Assignment | None:
        if not self._evicts:
            return None
        self._budget.announce(_STEPS_FOR_AN_EVICTION)
        evicted = [victim for each in earlier for victim in each.victims]
        eviction = self._engine.preemptor(cycle).choose(self._requester, nodes, evicted)
        if eviction is None:
            return None
        row = self._cluster.nodes.rows[eviction.node]
        return Assignment(pod, row, cycle.reservations(row), eviction.victims)

    def _passes(self, row: int, filters: list[Filter]) -> bool:
        for each in filters:
            each.sync()
            if each.passed is not None and not each.passed[row]:
                return False
        if not self._cluster.nominees:
            return True
        rows = np.array([row])
        nominees = nominees_before(self._cluster, self._requester, rows)
        return not nominees or bool(passes(filters, NodeSubset(rows, nominees))[0])

    def _all_pass_together(self, assignments: Iterable[Assignment], with_evictions: bool) -> bool:
        """Whether each member passes with all the others in place.

        Without evictions, only the filters that arrivals can help have not had their last word. With them, any filter
        may have changed its answer, except the one for distances: peers are never victims.
        """
        tried = set()
        for assignment in assignments:
            cycle = self._engine.cycle(assignment.pod)
            if not cycle.static[assignment.row]:  # A claim that it shares has since been settled elsewhere.
                return False
            if with_evictions:
                filters = [each for each in cycle.dynamic if not isinstance(each, DistanceFilter)]
            else:
                filters = [each for each in cycle.dynamic if each.helped_by_arrivals]
            if filters and (assignment.row, *filters) not in tried:
                tried.add((assignment.row, *filters))
                with self._cluster.trial():
                    self._cluster.set_pod(assignment.pod.key, None)
                    if not self._passes(assignment.row, filters):
                        return False
        return True

    def _verified(self, assignments: list[Assignment]) -> list[Assignment] | None:
        with_evictions = any(assignment.victims for assignment in assignments)
        if not self._all_pass_together(assignments, with_evictions):
            return None
        if with_evictions:
            self._spare_needless_victims(assignments)
        return assignments

    def _spare_needless_victims(self, assignments: list[Assignment]) -> None:
        """An eviction for a later member can make one for an earlier member of the same node needless."""
        by_row: defaultdict[int, list[Assignment]] = defaultdict(list)
        for assignment in assignments:
            by_row[assignment.row].append(assignment)
        evictions = [(victim, each) for each in assignments if len(by_row[each.row]) > 1 for victim in each.victims]
        for victim, assignment in sorted(evictions, key=lambda each: (-each[0].priority, each[0].started)):
            self._cluster.set_pod(victim.key, victim)
            # The members of its own node come first only because they are the likeliest to fail.
            if self._all_pass_together([*by_row[assignment.row], *assignments], with_evictions=True):
                assignment.victims = tuple(each for each in assignment.victims if each is not victim)
            else:
                self._cluster.set_pod(victim.key, None)
