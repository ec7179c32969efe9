"""Choosing a group's nodes: inside one domain of its `within` key, and then level by level from the widest."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.groups.domain_choice import choose_domains
from kubenear.engine.groups.preferences import Preferences
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec
from kubenear.engine.groups.solver.min_diameter import STEPS, within
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck, pack
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment
from kubenear.engine.groups.solver.partitions import Split
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN

_STEPS_TO_TRY_A_DOMAIN = 300


class Proof(Struct, frozen=True):
    """Lower bounds on the diameter, and on the number of domains within `reach`, at the widest level."""

    reach: float
    least_reach: float
    least_count: int
    covers_narrower_levels: bool = True
    """Whether both are proven the least at every narrower level, within the choice at the level before."""


class Choice(Struct, frozen=True):
    """What the search found, before the engine has checked it."""

    problem: Problem
    layout: Layout
    nodes: Mask
    """All the nodes of the chosen domains."""
    proof: Proof | None = None


class DomainSearch:
    def __init__(
        self,
        levels: Sequence[DistanceSpec],
        only_one_of: DistanceSpec | None,
        preferences: Preferences,
        follows_node_order: bool,
        budget: Steps,
    ) -> None:
        """`levels` are the widest first. All but the outside members have to share a domain of `only_one_of`.

        With `follows_node_order`, the best node outranks the tightest fit in the choice of that domain.
        """
        self._levels, self._only_one_of = levels, only_one_of
        self._preferences, self._follows_node_order, self._budget = preferences, follows_node_order, budget
        self.undecided_count = 0
        """How often the answer was "no" only because the steps ran out."""

    def choose(self, problem: Problem, check: LayoutCheck | None) -> Choice | None:
        """The best domains for the problem, with a layout in them that passes `check`."""
        inside, levels = problem.inside(), self._levels
        if not inside.wanted:
            choice = self._by_level(problem, (), check)
        elif self._only_one_of is None:
            choice = self._by_level(inside, levels, check)
        elif levels or self._follows_node_order:
            choice = self._in_one_domain(inside, self._only_one_of.of_node, levels, check)
        else:
            choice = self._in_one_domain(inside, self._only_one_of.of_node, [self._only_one_of], check)
            choice = replace(choice, proof=None) if choice else None
        layout = self._with_outside(problem, choice.layout, check) if choice else None
        return replace(choice, problem=problem, layout=layout) if choice and layout else None

    def any_layout(self, problem: Problem) -> Layout | None:
        """One that keeps the hard rules, however far apart its members are otherwise."""
        inside = problem.inside()
        if not inside.wanted:
            return self._anywhere(problem, None, STEPS // 4)
        parts = [inside]
        if self._only_one_of is not None:
            cells = self._only_one_of.of_node
            parts = [inside.within(cells == cell) for cell in self._roomy_cells(inside, cells)]
        layout = next(filter(None, map(self._within_limit, parts)), None)
        return self._with_outside(problem, layout, None) if layout else None

    def _with_outside(self, problem: Problem, layout: Layout, check: LayoutCheck | None) -> Layout | None:
        """A layout of all the members, on the nodes that this one has for those that are not outside."""
        if sum(map(len, layout)) >= problem.wanted:
            return layout
        used = np.zeros(problem.node_count, dtype=np.bool_)
        used[np.concatenate(layout)] = True
        return self._anywhere(problem.within(used), check, 5 * STEPS)

    def _within_limit(self, problem: Problem) -> Layout | None:
        if not self._levels or self._levels[0].limit == UNKNOWN:
            return self._anywhere(problem, None, STEPS // 4)
        candidates = CandidateDomains(problem, self._levels[0], self._preferences.order, self._budget)
        layout = within(candidates, self._levels[0].limit)
        if layout is None:
            self.undecided_count += candidates.undecided_count
        return layout

    def _anywhere(self, problem: Problem, check: LayoutCheck | None, steps: int) -> Layout | None:
        order = self._preferences.order
        rows = order[problem.usable.take(order)]
        try:
            return pack(problem, rows, Steps(steps, self._budget), check) if len(rows) else None
        except OutOfStepsError:
            self.undecided_count += 1
            return None

    def _by_level(self, problem: Problem, levels: Sequence[DistanceSpec], check: LayoutCheck | None) -> Choice | None:
        """The best domains of the first level, and inside them the best of each later one."""
        if not levels:
            layout = self._anywhere(problem, check, 5 * STEPS)
            return None if layout is None else Choice(problem, layout, problem.usable)
        widest, *narrower = levels
        choice = self._at_level(problem, widest, check)
        if choice is None or not narrower:
            return choice
        assert choice.proof is not None
        inner = self._by_level(problem.within(choice.nodes), narrower, check)
        is_proven = inner is not None and _is_proven(inner, narrower[0])
        if inner and not (widest.held or self._preferences.evicts) and _cell_of(choice, widest.of_node) != NOWHERE:
            # Any domain that holds the whole group is as good at this level, so the narrower levels decide.
            rival = self._in_one_domain(problem, widest.of_node, narrower, check, inner)
            if rival and rival is not inner:
                inner, is_proven = rival, _is_proven(rival, narrower[0])
                choice = replace(choice, nodes=widest.of_node == _cell_of(rival, widest.of_node))
        proof = replace(choice.proof, covers_narrower_levels=is_proven) if choice.proof else None
        if inner is None:
            return replace(choice, proof=proof)
        return Choice(problem, inner.layout, inner.nodes & choice.nodes, proof)

    def _at_level(self, problem: Problem, level: DistanceSpec, check: LayoutCheck | None) -> Choice | None:
        # A node in no domain is farther than any other, so is used only if nothing else will do.
        in_a_domain = level.of_node != NOWHERE
        tries = [problem.within(in_a_domain), problem] if (problem.allowed & ~in_a_domain).any() else [problem]
        for each in tries:
            found, undecided = choose_domains(each, level, self._preferences, self._budget, check)
            if found:
                proof = Proof(found.reach, found.least_reach, found.least_count)
                return Choice(problem, found.layout, found.nodes, proof)
            self.undecided_count += undecided
        return None

    def _in_one_domain(
        self,
        problem: Problem,
        cells: Rows,
        levels: Sequence[DistanceSpec],
        check: LayoutCheck | None,
        to_beat: Choice | None = None,
    ) -> Choice | None:
        """The best choice by `levels` that lies in one cell. It is `to_beat` unless another is better than that."""
        roomy = self._roomy_cells(problem, cells)
        if not roomy or (to_beat and len(roomy) == 1):
            return to_beat
        # The best in all these cells together is a bound, and usually lies in one of them.
        bound = None
        if levels:
            bound = self._by_level(problem.within(np.isin(cells, roomy)), levels, check)
            if bound is None or (to_beat and _extents(to_beat, levels) <= _extents(bound, levels)):
                return to_beat
            if (cell := _cell_of(bound, cells)) != NOWHERE:
                return replace(bound, nodes=bound.nodes & (cells == cell))
        undecided_before, found = self.undecided_count, []
        for cell in roomy:
            self._budget.announce(_STEPS_TO_TRY_A_DOMAIN)
            if choice := self._by_level(problem.within(cells == cell), levels, check):
                found.append(replace(choice, nodes=choice.nodes & (cells == cell)))
                if bound is None:
                    return found[-1]
                if _extents(choice, levels) <= _extents(bound, levels):
                    return _with_bounds_of(found[-1], [bound])
        if bound is None or not found:
            return to_beat
        best = min(found, key=lambda each: _extents(each, levels))
        if to_beat and _extents(to_beat, levels) <= _extents(best, levels):
            return to_beat
        return _with_bounds_of(best, found if self.undecided_count == undecided_before else [bound])

    def _roomy_cells(self, problem: Problem, cells: Rows) -> list[int]:
        """Those that no bound rules out for the whole problem, in the order in which to try them."""
        order = self._preferences.order
        rows = order[(problem.usable & (cells != NOWHERE)).take(order)]
        assignment = PartialAssignment(problem, rows)
        survey = assignment.survey(0)
        if survey is None or not len(rows):
            return []
        present, best_nodes, parts = np.unique(cells.take(rows), return_index=True, return_inverse=True)
        split = Split("cells", parts, len(present))
        room = assignment.room(assignment.class_sets(0)[0], survey.slots, survey.global_minimums, split)
        by_node_order = self._follows_node_order or self._preferences.evicts
        ranking = best_nodes.argsort() if by_node_order else np.lexsort((best_nodes, room))
        return list(present.take(ranking[room.take(ranking) >= problem.wanted]).tolist())


def domains_of(distance_spec: DistanceSpec, rows: Rows) -> Rows:
    """Those of the placed members and of these nodes."""
    return np.array(sorted({*distance_spec.of_node.take(rows).tolist(), *distance_spec.held}), dtype=np.intp)


def extent_of(choice: Choice, level: DistanceSpec) -> tuple[float, int]:
    """The diameter, and the number of domains."""
    used = domains_of(level, choice.problem.inside_rows(choice.layout))
    return level.diameter(used), len(used)


def _extents(choice: Choice, levels: Sequence[DistanceSpec]) -> list[tuple[float, int]]:
    return [extent_of(choice, level) for level in levels]


def _cell_of(choice: Choice, cells: Rows) -> int:
    """The one cell that holds the whole layout, or NOWHERE."""
    used = np.unique(cells.take(np.concatenate(choice.layout)))
    return int(used[0]) if len(used) == 1 else NOWHERE


def _is_proven(choice: Choice, level: DistanceSpec) -> bool:
    proof = choice.proof
    if proof is None or NOWHERE in domains_of(level, np.concatenate(choice.layout)):
        return False
    return proof.covers_narrower_levels and extent_of(choice, level) == (proof.least_reach, proof.least_count)


def _with_bounds_of(choice: Choice, searched: Sequence[Choice]) -> Choice:
    """The choice with the bounds that follow from searches which together cover every layout."""
    assert choice.proof is not None
    reach, proofs = choice.proof.reach, [each.proof for each in searched if each.proof]
    counts = [each.least_count if each.reach >= reach else 1 for each in proofs if each.least_reach <= reach]
    proof = replace(choice.proof, least_reach=min(each.least_reach for each in proofs), least_count=min(counts))
    return replace(choice, proof=proof)
