"""One try at placing some members: on the nodes as they are, or as they would be after evictions."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.view import EVERY_NODE
from kubenear.engine.groups.assignment import Assigner, Assignment, unmeasured
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec
from kubenear.engine.groups.solver.min_diameter import STEPS, Selection, select, select_one, within
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck, pack
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.engine.groups.solver.tie_break import refine
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN


class Proof(Struct, frozen=True):
    """Lower bounds on the diameter, and on the number of domains within `reach`."""

    reach: float
    least_reach: float
    least_count: int


class Choice(Struct, frozen=True):
    """What the search found, before the engine has checked it."""

    layout: Layout
    nodes: Mask
    """All the nodes of the chosen domains."""
    proof: Proof | None = None


Found = tuple[Problem, Choice]
"""A choice, with the puzzle that it solves."""


class Attempt:
    """`distance_spec` is None for a group that need not be close together."""

    def __init__(
        self,
        engine: Engine,
        members: Sequence[Pod],
        distance_spec: DistanceSpec | None,
        priority_pod: Pod,
        evicts: bool,
    ) -> None:
        self._engine, self.members, self.distance_spec = engine, members, distance_spec
        self._priority_pod, self._evicts = priority_pod, evicts
        self.assigner = Assigner(engine, priority_pod, evicts)
        self.gave_up = False
        """Whether any "no" so far was for lack of steps."""

    @cached_property
    def problem(self) -> Problem:
        self._engine.cycle(self._priority_pod)
        view = self._engine.without_lower_priority(self._priority_pod.priority) if self._evicts else EVERY_NODE
        return Problem(self._engine, self.members, self._priority_pod, view)

    def choose_most(self, problem: Problem, least: int) -> Found | None:
        """For all the members, or else for as many as fit, if that is at least `least`."""
        choice = self.choose(problem)
        if choice is None and least < len(self.members) and (layout := self.most(problem, least)):
            choice = self.choose(problem := problem.asking(sum(map(len, layout))))
        return (problem, choice) if choice else None

    def most(self, problem: Problem, least: int) -> Layout | None:
        """A layout of as many members as fit, if that is at least `least`."""
        best, low, high = None, least, len(self.members)
        count = high
        while low <= high:
            if (layout := self._any_layout(problem.asking(count))) is None:
                high = count - 1
            else:
                best, low = layout, sum(map(len, layout)) + 1
            count = (low + high) // 2 if best else low
        return best

    def _any_layout(self, problem: Problem) -> Layout | None:
        if self.distance_spec is None or self.distance_spec.limit == UNKNOWN:
            return self._anywhere(problem, None, STEPS // 4)
        candidates = CandidateDomains(problem, self.distance_spec, self._order)
        layout = within(candidates, self.distance_spec.limit)
        self.gave_up |= layout is None and candidates.undecided_count > 0
        return layout

    def choose(self, problem: Problem, audit: LayoutCheck | None = None) -> Choice | None:
        if (distance_spec := self.distance_spec) is None:
            layout = self._anywhere(problem, audit, 5 * STEPS)
            return None if layout is None else Choice(layout, problem.usable)
        # A node in no domain is farther than any other, so is used only if nothing else will do.
        homed = distance_spec.of_node != NOWHERE
        for each in [problem.within(homed), problem] if (problem.allowed & ~homed).any() else [problem]:
            candidates, selection = self._select(each, distance_spec, audit)
            if selection:
                proof = Proof(selection.reach, selection.least_reach, selection.least_count)
                return Choice(selection.layout, candidates.nodes(selection.chosen), proof)
            self.gave_up |= candidates.undecided_count > 0
        return None

    def assignment(self, problem: Problem, choice: Choice) -> tuple[list[Assignment], Proof | None] | None:
        """By score if that works. Otherwise as the search had them, or as one that asks the engine has them."""
        assignments = self.assigner.by_score(self._wishes(choice)) or self.as_laid_out(choice.layout)
        if assignments is None:
            # What the puzzle leaves out can fail a layout, so what such a search cannot find proves nothing.
            self.gave_up = True
            if (checked := self.choose(problem, lambda layout: self.as_laid_out(layout) is not None)) is None:
                return None
            assignments = self.assigner.by_score(self._wishes(checked)) or self.as_laid_out(checked.layout)
        return (assignments, choice.proof) if assignments else None

    def as_laid_out(self, layout: Layout) -> list[Assignment] | None:
        return self.assigner.as_laid_out(
            (unmeasured(pod), row)
            for member_class, rows in zip(self.problem.classes, layout, strict=True)
            for pod, row in zip(member_class.members, rows.tolist(), strict=False)
        )

    def _wishes(self, choice: Choice) -> Iterator[tuple[Pod, Mask]]:
        for member_class, rows in zip(self.problem.classes, choice.layout, strict=True):
            nodes, rules = member_class.allowed & choice.nodes, unmeasured(member_class.members[0]).network
            yield from ((replace(pod, network=rules), nodes) for pod in member_class.members[: len(rows)])

    def _anywhere(self, problem: Problem, audit: LayoutCheck | None, steps: int) -> Layout | None:
        try:
            rows = self._order[problem.usable.take(self._order)]
            return pack(problem, rows, Steps(steps), audit) if len(rows) else None
        except OutOfStepsError:
            self.gave_up = True
            return None

    def _select(
        self, problem: Problem, distance_spec: DistanceSpec, audit: LayoutCheck | None
    ) -> tuple[CandidateDomains, Selection | None]:
        candidates = CandidateDomains(problem, distance_spec, self._order, audit, uses_distances=False)
        prices, scores = self._prices_and_scores(candidates)
        if alone := select_one(candidates, np.lexsort((-scores, prices))):
            return candidates, alone
        selection = select(candidates := CandidateDomains(problem, distance_spec, self._order, audit))
        return candidates, selection and refine(
            candidates, selection, *self._prices_and_scores(candidates), not self._evicts
        )

    def _prices_and_scores(self, candidates: CandidateDomains) -> tuple[Ints, Ints]:
        scores = np.zeros(len(candidates.domains), dtype=np.int64)
        np.maximum.at(scores, candidates.split.parts, self._scores.take(candidates.rows))
        return self._harm(candidates) if self._evicts else candidates.capacity(), scores

    @cached_property
    def _commonest(self) -> Pod:
        return unmeasured(max(self.problem.classes, key=lambda member_class: len(member_class.members)).members[0])

    @cached_property
    def _scores(self) -> Ints:
        rows, totals = self.problem.usable.nonzero()[0], np.zeros(self.problem.node_count, dtype=np.int64)
        if len(rows):
            totals[rows] = sum(self._engine.cycle(self._commonest).scores(rows).values())
        return totals

    @cached_property
    def _prices(self) -> Ints:
        """The harm of making room on each node for one more member than fits now."""
        cycle, prices = self._engine.cycle(self._commonest), np.zeros(self.problem.node_count, dtype=np.int64)
        if self._evicts:
            full = ~cycle.feasible(self._priority_pod)
            rows, harm = self._engine.preemptor(cycle).prices(self._priority_pod, full)
            prices[full], prices[rows] = 1, harm
        return prices

    @cached_property
    def _order(self) -> Rows:
        """All the rows: the least harm first, then the nearest to an anchor, and then the highest score."""
        near = self._engine.cycle(self._commonest).near
        if near:
            near.sync()
        return np.lexsort((-self._scores, *([near.distances()] if near else []), self._prices))

    def _harm(self, candidates: CandidateDomains) -> Ints:
        """For each domain, about how much harm it would do to fill it, or to put the whole group there."""
        partial, member_class = candidates.partial, int(candidates.problem.counts.argmax())
        now = Problem(self._engine, [self._commonest], self._priority_pod)
        free = CandidateDomains(
            now.asking(candidates.problem.wanted),
            replace(candidates.distance_spec, held=()),
            self._order,
            uses_distances=False,
        )
        at_hand = dict(zip(free.domains.tolist(), free.capacity().tolist(), strict=True))
        short = candidates.covers[0].amounts - [at_hand.get(domain, 0) for domain in candidates.domains.tolist()]
        harm = np.zeros(len(short), dtype=np.int64)
        slots, prices = (
            np.minimum(partial.own_slots(member_class), partial.ceiling[member_class]),
            self._prices.take(candidates.rows),
        )
        for node in np.lexsort((prices, prices == 0)).tolist():
            if (count := min(slots[node], short[part := candidates.split.parts[node]])) > 0:
                harm[part] += count * max(1, prices[node])
                short[part] -= count
        return harm


def domains_of(distance_spec: DistanceSpec, rows: Rows) -> Rows:
    """Those of the held members and of these nodes."""
    return np.unique(np.concatenate([distance_spec.of_node.take(rows), np.array(distance_spec.held, dtype=np.intp)]))
