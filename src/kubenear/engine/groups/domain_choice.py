"""Choosing a group's domains at one level, and how many members go to each, by the quickest method that applies."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.preferences import Preferences
from kubenear.engine.groups.solver.candidate_domains import (
    CandidateDomains,
    DistanceSpec,
    fill,
    only_has_to_fit,
    slots_by_node,
)
from kubenear.engine.groups.solver.counting import select_by_counting
from kubenear.engine.groups.solver.domain_sets import positions_in
from kubenear.engine.groups.solver.holes import Holes
from kubenear.engine.groups.solver.min_diameter import Selection, select, select_one
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck, pack
from kubenear.engine.groups.solver.partitions import sum_by_cell
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.engine.groups.solver.tie_break import refine

_STEPS_TO_COUNT = 100
_STEPS_TO_REFILL = 20_000


class ChosenDomains(NamedTuple):
    layout: Layout
    """Without evictions it fills every domain but one, as far as the members' rules allow."""
    nodes: Mask
    """All the nodes of the domains."""
    reach: float
    least_reach: float
    least_count: int
    """These three are as in a `Selection`."""


class DomainChoice(NamedTuple):
    found: ChosenDomains | None
    undecided: bool = False
    """Whether nothing was found only because the steps ran out."""


def choose_domains(
    problem: Problem, distance_spec: DistanceSpec, preferences: Preferences, budget: Steps, check: LayoutCheck | None
) -> DomainChoice:
    """The best domains for the problem, with a layout in them that passes `check`."""
    return _Chooser(problem, distance_spec, preferences, budget, check).choose()


class _Chooser:
    def __init__(
        self, problem: Problem, spec: DistanceSpec, preferences: Preferences, budget: Steps, check: LayoutCheck | None
    ) -> None:
        self._problem, self._spec, self._preferences = problem, spec, preferences
        self._budget, self._check = budget, check
        self._domain_count = len(spec.network.domains.level(spec.level)) + 1
        self._slots = slots_by_node(problem)

    def choose(self) -> DomainChoice:
        if self._preferences.evicts:
            return self._with_evictions()
        if self._check is None and only_has_to_fit(self._problem):
            return self._by_counting()
        return self._by_packing()

    def _with_evictions(self) -> DomainChoice:
        candidates = self._candidates(uses_distances=False)
        costs, scores = self._preferences.of_domains(candidates)
        selection = select_one(candidates, np.lexsort((-scores, costs)))
        if selection is None:
            candidates = self._candidates()
            selection = select(candidates)
            if selection is None:
                return DomainChoice(None, candidates.undecided_count > 0)
            selection = refine(candidates, selection, *self._preferences.of_domains(candidates), by_room=False)
        return self._chosen(selection.layout, selection)

    def _by_counting(self) -> DomainChoice:
        """For members of which a set of domains holds as many as its room adds up to."""
        spec, need = self._spec, self._problem.wanted
        self._budget.announce(_STEPS_TO_COUNT)
        holes = self._holes(sum_by_cell(self._slots, spec.of_node, self._domain_count))
        counted = None if spec.held else select_by_counting(spec, holes, need, self._budget)
        if counted:
            layout, diameter = self._filled(holes, counted.domains), counted.diameter
            nodes = self._nodes_of(counted.domains)
            return DomainChoice(ChosenDomains(layout, nodes, diameter, diameter, len(counted.domains)))
        candidates = self._candidates()
        selection = select(candidates)
        if selection is None:
            return DomainChoice(None, candidates.undecided_count > 0)
        selection = self._refined(candidates, selection, holes.room, holes)
        domains = self._cheapest_at_the_same_distances(candidates, selection, holes)
        return self._chosen(self._filled(holes, domains), selection)

    def _by_packing(self) -> DomainChoice:
        """One domain if any is enough, which takes no distances to find. Otherwise the best set of them."""
        candidates = self._candidates(uses_distances=False)
        room = np.zeros(self._domain_count, dtype=np.int64)
        room[candidates.domains] = candidates.capacity()
        holes = self._holes(room)
        if alone := select_one(candidates, holes.best_first(candidates.domains)):
            return self._chosen(alone.layout, alone)
        candidates = self._candidates()
        selection = select(candidates)
        if selection is None:
            return DomainChoice(None, candidates.undecided_count > 0)
        selection = self._refined(candidates, selection, holes.prices, holes)
        layout = None
        if not self._problem.is_shaped:
            rows = self._rows_in_fill_order(holes, candidates.domains.take(positions_in(selection.chosen)))
            with suppress(OutOfStepsError):
                layout = pack(self._problem, rows, Steps(_STEPS_TO_REFILL, self._budget), self._check)
        return self._chosen(layout or selection.layout, selection)

    def _candidates(self, uses_distances: bool = True) -> CandidateDomains:
        order = self._preferences.order
        return CandidateDomains(self._problem, self._spec, order, self._budget, self._check, uses_distances)

    def _holes(self, room: Ints) -> Holes:
        return Holes(self._spec, room, self._slots, self._preferences.hosts)

    def _refined(self, candidates: CandidateDomains, selection: Selection, prices: Ints, holes: Holes) -> Selection:
        domains = candidates.domains
        return refine(candidates, selection, prices.take(domains), holes.scores.take(domains), by_room=True)

    def _cheapest_at_the_same_distances(self, candidates: CandidateDomains, selection: Selection, holes: Holes) -> Rows:
        """The occupied domains, and as many more from each family as the selection adds."""
        occupied = candidates.domains.take(positions_in(candidates.occupied))
        family, available = candidates.table.family, positions_in(candidates.available)
        added = np.bincount(family.take(positions_in(selection.chosen & ~candidates.occupied)))
        pools = [
            (candidates.domains.take(available[family.take(available) == number]), added.item(number))
            for number in added.nonzero()[0].tolist()
        ]
        _, cheapest = holes.cheapest(pools, self._problem.wanted - int(holes.room.take(occupied).sum()))
        return np.concatenate([occupied, cheapest])

    def _filled(self, holes: Holes, domains: Rows) -> Layout:
        rows = self._rows_in_fill_order(holes, domains)
        return [fill(rows, self._slots.take(rows), self._problem.wanted)]

    def _rows_in_fill_order(self, holes: Holes, domains: Rows) -> Rows:
        """The usable nodes of these domains, one domain after another, and in each the best first."""
        turn_of_domain = np.full(self._domain_count, -1)
        turn_of_domain[holes.in_fill_order(domains)] = np.arange(len(domains))
        turns, order = turn_of_domain.take(self._spec.of_node), self._preferences.order
        rows = order[(self._problem.usable & (turns >= 0)).take(order)]
        return rows.take(turns.take(rows).argsort(kind="stable"))

    def _nodes_of(self, domains: Rows) -> Mask:
        is_chosen = np.zeros(self._domain_count, dtype=np.bool_)
        is_chosen[domains] = True
        return is_chosen.take(self._spec.of_node)

    def _chosen(self, layout: Layout, selection: Selection) -> DomainChoice:
        held = np.array(self._spec.held, dtype=np.intp)
        nodes = self._nodes_of(np.concatenate([self._spec.of_node.take(np.concatenate(layout)), held]))
        return DomainChoice(ChosenDomains(layout, nodes, selection.reach, selection.least_reach, selection.least_count))
