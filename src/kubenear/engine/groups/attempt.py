"""One try at placing some members: on the nodes as they are, or as they would be after evictions."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.engine import Engine
from kubenear.engine.groups.packing import Audit, Layout, pack
from kubenear.engine.groups.puzzle import Puzzle
from kubenear.engine.groups.refinement import refine
from kubenear.engine.groups.seating import Seat, Usher, unmeasured
from kubenear.engine.groups.selection import STEPS, Selection, select, select_one, within
from kubenear.engine.groups.steps import OutOfStepsError, Steps
from kubenear.engine.groups.terrain import Ground, Terrain
from kubenear.engine.view import EVERY_NODE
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


Found = tuple[Puzzle, Choice]
"""A choice, with the puzzle that it solves."""


class Attempt:
    """`ground` is None for a group that need not be close together."""

    def __init__(self, engine: Engine, members: Sequence[Pod], ground: Ground | None, judge: Pod, evicts: bool) -> None:
        self._engine, self.members, self.ground = engine, members, ground
        self._judge, self._evicts = judge, evicts
        self.usher = Usher(engine, judge, evicts)
        self.gave_up = False
        """Whether any "no" so far was for lack of steps."""

    @cached_property
    def puzzle(self) -> Puzzle:
        self._engine.cycle(self._judge)
        view = self._engine.cleared(self._judge.priority) if self._evicts else EVERY_NODE
        return Puzzle(self._engine, self.members, self._judge, view)

    def choose_most(self, puzzle: Puzzle, least: int) -> Found | None:
        """For all the members, or else for as many as fit, if that is at least `least`."""
        choice = self.choose(puzzle)
        if choice is None and least < len(self.members) and (layout := self.most(puzzle, least)):
            choice = self.choose(puzzle := puzzle.asking(sum(map(len, layout))))
        return (puzzle, choice) if choice else None

    def most(self, puzzle: Puzzle, least: int) -> Layout | None:
        """A layout of as many members as fit, if that is at least `least`."""
        best, low, high = None, least, len(self.members)
        count = high
        while low <= high:
            if (layout := self._any_layout(puzzle.asking(count))) is None:
                high = count - 1
            else:
                best, low = layout, sum(map(len, layout)) + 1
            count = (low + high) // 2 if best else low
        return best

    def _any_layout(self, puzzle: Puzzle) -> Layout | None:
        if self.ground is None or self.ground.limit == UNKNOWN:
            return self._anywhere(puzzle, None, STEPS // 4)
        terrain = Terrain(puzzle, self.ground, self._order)
        layout = within(terrain, self.ground.limit)
        self.gave_up |= layout is None and terrain.doubts > 0
        return layout

    def choose(self, puzzle: Puzzle, audit: Audit | None = None) -> Choice | None:
        if (ground := self.ground) is None:
            layout = self._anywhere(puzzle, audit, 5 * STEPS)
            return None if layout is None else Choice(layout, puzzle.usable)
        # A node in no domain is farther than any other, so is used only if nothing else will do.
        homed = ground.of_node != NOWHERE
        for each in [puzzle.within(homed), puzzle] if (puzzle.allowed & ~homed).any() else [puzzle]:
            terrain, selection = self._select(each, ground, audit)
            if selection:
                proof = Proof(selection.reach, selection.least_reach, selection.least_count)
                return Choice(selection.layout, terrain.nodes(selection.chosen), proof)
            self.gave_up |= terrain.doubts > 0
        return None

    def seat(self, puzzle: Puzzle, choice: Choice) -> tuple[list[Seat], Proof | None] | None:
        """By score if that works. Otherwise as the search had them, or as one that asks the engine has them."""
        seats = self.usher.by_score(self._wishes(choice)) or self.as_laid_out(choice.layout)
        if seats is None:
            # What the puzzle leaves out can fail a layout, so what such a search cannot find proves nothing.
            self.gave_up = True
            if (checked := self.choose(puzzle, lambda layout: self.as_laid_out(layout) is not None)) is None:
                return None
            seats = self.usher.by_score(self._wishes(checked)) or self.as_laid_out(checked.layout)
        return (seats, choice.proof) if seats else None

    def as_laid_out(self, layout: Layout) -> list[Seat] | None:
        return self.usher.as_laid_out(
            (unmeasured(pod), row)
            for kind, rows in zip(self.puzzle.kinds, layout, strict=True)
            for pod, row in zip(kind.members, rows.tolist(), strict=False)
        )

    def _wishes(self, choice: Choice) -> Iterator[tuple[Pod, Mask]]:
        for kind, rows in zip(self.puzzle.kinds, choice.layout, strict=True):
            nodes, rules = kind.allowed & choice.nodes, unmeasured(kind.members[0]).network
            yield from ((replace(pod, network=rules), nodes) for pod in kind.members[: len(rows)])

    def _anywhere(self, puzzle: Puzzle, audit: Audit | None, steps: int) -> Layout | None:
        try:
            rows = self._order[puzzle.usable.take(self._order)]
            return pack(puzzle, rows, Steps(steps), audit) if len(rows) else None
        except OutOfStepsError:
            self.gave_up = True
            return None

    def _select(self, puzzle: Puzzle, ground: Ground, audit: Audit | None) -> tuple[Terrain, Selection | None]:
        terrain = Terrain(puzzle, ground, self._order, audit, roams=False)
        prices, scores = self._prices_and_scores(terrain)
        if alone := select_one(terrain, np.lexsort((-scores, prices))):
            return terrain, alone
        selection = select(terrain := Terrain(puzzle, ground, self._order, audit))
        return terrain, selection and refine(terrain, selection, *self._prices_and_scores(terrain), not self._evicts)

    def _prices_and_scores(self, terrain: Terrain) -> tuple[Ints, Ints]:
        scores = np.zeros(len(terrain.domains), dtype=np.int64)
        np.maximum.at(scores, terrain.split.parts, self._scores.take(terrain.rows))
        return self._harm(terrain) if self._evicts else terrain.capacity(), scores

    @cached_property
    def _commonest(self) -> Pod:
        return unmeasured(max(self.puzzle.kinds, key=lambda kind: len(kind.members)).members[0])

    @cached_property
    def _scores(self) -> Ints:
        rows, totals = self.puzzle.usable.nonzero()[0], np.zeros(self.puzzle.node_count, dtype=np.int64)
        if len(rows):
            totals[rows] = sum(self._engine.cycle(self._commonest).scores(rows).values())
        return totals

    @cached_property
    def _prices(self) -> Ints:
        """The harm of making room on each node for one more member than fits now."""
        cycle, prices = self._engine.cycle(self._commonest), np.zeros(self.puzzle.node_count, dtype=np.int64)
        if self._evicts:
            full = ~cycle.feasible(self._judge)
            rows, harm = self._engine.preemptor(cycle).prices(self._judge, full)
            prices[full], prices[rows] = 1, harm
        return prices

    @cached_property
    def _order(self) -> Rows:
        """All the rows: the least harm first, then the nearest to an anchor, and then the highest score."""
        near = self._engine.cycle(self._commonest).near
        if near:
            near.sync()
        return np.lexsort((-self._scores, *([near.distances()] if near else []), self._prices))

    def _harm(self, terrain: Terrain) -> Ints:
        """For each domain, about how much harm it would do to fill it, or to put the whole group there."""
        board, kind = terrain.board, int(terrain.puzzle.counts.argmax())
        now = Puzzle(self._engine, [self._commonest], self._judge)
        free = Terrain(now.asking(terrain.puzzle.wanted), replace(terrain.ground, held=()), self._order, roams=False)
        at_hand = dict(zip(free.domains.tolist(), free.capacity().tolist(), strict=True))
        short = terrain.covers[0].amounts - [at_hand.get(domain, 0) for domain in terrain.domains.tolist()]
        harm = np.zeros(len(short), dtype=np.int64)
        slots, prices = np.minimum(board.own_slots(kind), board.ceiling[kind]), self._prices.take(terrain.rows)
        for node in np.lexsort((prices, prices == 0)).tolist():
            if (count := min(slots[node], short[part := terrain.split.parts[node]])) > 0:
                harm[part] += count * max(1, prices[node])
                short[part] -= count
        return harm


def domains_of(ground: Ground, rows: Rows) -> Rows:
    """Those of the held members and of these nodes."""
    return np.unique(np.concatenate([ground.of_node.take(rows), np.array(ground.held, dtype=np.intp)]))
