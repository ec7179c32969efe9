"""Among sets of domains of one diameter and number: the least sum of distances, then the least price.

A price is the room that a domain has, so that large holes stay whole, or the harm of evicting pods from it.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.capacity_bounds import from_bits, to_bits
from kubenear.engine.groups.solver.cliques import allowance, cliques
from kubenear.engine.groups.solver.min_diameter import Selection
from kubenear.engine.groups.solver.step_limit import Branches, OutOfStepsError, Steps, explore
from kubenear.topology.graph import UNKNOWN, Floats

_STEPS = 60_000
_Rank = tuple[float, ...]


class _Pass(Enum):
    """Each has its own steps, and starts from the best so far. The last alone would find the best, given enough."""

    DIVES = auto()
    """From a domain of each family, add the nearest until there are enough."""
    SUMS = auto()
    """How many to take from each family, taking the roomiest."""
    SWAPS = auto()
    """Which to take, keeping those numbers."""
    ALL = auto()


def refine(candidates: CandidateDomains, selection: Selection, prices: Ints, scores: Ints, by_room: bool) -> Selection:
    """`prices` and `scores` are by domain; the higher score breaks the last tie. `by_room` says what the price is."""
    search = _Refinement(candidates, selection, prices, scores, by_room)
    # Where the diameter could not be settled, other regions of the same one are too hard to come by.
    passes = list(_Pass) if selection.reach == selection.least_reach else [_Pass.SWAPS]
    for each in passes if search.count else ():
        with suppress(OutOfStepsError):
            search.run(each)
    return search.best


class _Refinement:
    def __init__(
        self, candidates: CandidateDomains, selection: Selection, prices: Ints, scores: Ints, by_room: bool
    ) -> None:
        self._candidates, self.best, self._by_room = candidates, selection, by_room
        self.count = (selection.chosen & ~candidates.held).bit_count()
        table = candidates.table
        self._family, self._room = table.family, candidates.covers[0].amounts
        # Every set of unknown diameter has an unknown sum.
        between = np.zeros_like(table.between) if selection.reach == UNKNOWN else table.between
        self._between: Floats = np.minimum(np.array([between, table.labels]), 1e200)
        """float64, (2, families, families): distances and label distances."""
        self._start: Floats = np.vstack([np.zeros((2, len(prices))), prices, -scores])
        """float64, (4, domains): what each domain adds to each part of a set's rank."""
        for position in from_bits(candidates.held).tolist():
            self._start = self._beside(self._start, position)
        self._found: list[int] = []
        self._roaming = cliques(candidates, selection.reach, allowance(candidates, _STEPS), [self.count])
        self._rank = self._rank_of(selection.chosen)
        self._cost = 3 * candidates.cost + 25 * (1 + len(prices) // 500)

    def _beside(self, adds: Floats, position: int) -> Floats:
        adds = adds.copy()
        adds[:2] += self._between[:, self._family[position]].take(self._family, axis=1)
        return adds

    def _rank_of(self, chosen: int) -> _Rank:
        positions = from_bits(chosen & ~self._candidates.held)
        sizes = np.bincount(self._family.take(positions), minlength=self._between.shape[1])
        rank = self._start.take(positions, axis=1).sum(axis=1)
        pairs = (np.outer(sizes, sizes) - np.diag(sizes)) / 2
        rank[:2] += (self._between * pairs).sum(axis=(1, 2))
        return _rounded(rank)

    def _cliques(self) -> Iterator[int]:
        """They are found once, for all the passes."""
        yield from list(self._found)
        with suppress(OutOfStepsError):
            for clique in self._roaming:
                self._found.append(clique)
                yield clique

    def run(self, this: _Pass) -> None:
        candidates, self._pass = self._candidates, this
        self._steps = Steps(_STEPS + 2 * self.count * self._cost)
        found = self._cliques()
        if this is _Pass.SWAPS:
            taken = self._family.take(from_bits(self.best.chosen & ~candidates.held))
            self._quotas = np.bincount(taken, minlength=self._between.shape[1])
            # Families too spread out for a second of their domains have a quota of one.
            found = iter([to_bits(np.isin(self._family, taken)) & candidates.open])
        for clique in found:
            positions = from_bits(clique)
            families, first, sizes = np.unique(self._family.take(positions), return_index=True, return_counts=True)
            block = self._between[:, families][:, :, families]
            block[:, sizes == 1, sizes == 1] = 1e200
            self._closest = block.min(axis=(1, 2)) if len(positions) > 1 else np.zeros(2)
            for seed in np.sort(positions.take(first)).tolist() if this is _Pass.DIVES else [None]:
                for _ in explore(self._branches(candidates.held, clique, np.zeros(4), self._start, seed)):
                    pass

    def _branches(self, chosen: int, open_: int, rank: Floats, adds: Floats, seed: int | None = None) -> Branches:
        candidates = self._candidates
        left = self.count - (chosen & ~candidates.held).bit_count()
        if not left:
            if _rounded(rank) < self._rank and (layout := candidates.layout(chosen, self._steps)) is not None:
                self.best, self._rank = replace(self.best, chosen=chosen, layout=layout), _rounded(rank)
            return
        while open_.bit_count() >= left:
            self._steps.spend(self._cost)
            if candidates.fewest(chosen, open_) > left or not self._could_win(chosen, open_, left, rank, adds):
                return
            position = self._next(candidates.helpers(chosen, open_), adds, left) if seed is None else seed
            more, rest = chosen | 1 << position, self._after(chosen | 1 << position, open_, position)
            if candidates.fewest(more, rest) < left:
                yield self._branches(more, rest, rank + adds[:, position], self._beside(adds, position))
                if self._pass is _Pass.DIVES:
                    return
            if seed is not None:
                return
            open_ &= ~self._no_better_than(position)

    def _next(self, helpers: int, adds: Floats, left: int) -> int:
        """The nearest; of those the roomiest, or the cheapest if it is the last."""
        positions: Rows = from_bits(helpers)
        distance, label, price, score = adds.take(positions, axis=1)
        size = price if left == 1 and self._pass in (_Pass.SWAPS, _Pass.ALL) else -self._room.take(positions)
        return int(positions[np.lexsort((score, price, size, label, distance))[0]])

    def _after(self, chosen: int, open_: int, position: int) -> int:
        if self._pass is _Pass.SWAPS:
            family = to_bits(self._family == self._family[position]) & ~self._candidates.held
            if (chosen & family).bit_count() == self._quotas[self._family[position]]:
                return open_ & ~family
        return open_ & ~(1 << position)

    def _no_better_than(self, position: int) -> int:
        """Domains that need not be tried in the place of this one."""
        shapes, room = self._candidates.shapes, self._room
        alike: Mask = self._family == self._family[position]
        if shapes is not None:
            alike &= shapes == shapes[position]
        elif self._pass is _Pass.ALL or self._pass is _Pass.SWAPS:
            return 1 << position
        if self._pass in (_Pass.DIVES, _Pass.SUMS):
            return to_bits(alike & (room <= room[position]))
        prices = self._start[2]
        return to_bits(alike & (room == room[position]) & (prices >= prices[position]))

    def _could_win(self, chosen: int, open_: int, left: int, rank: Floats, adds: Floats) -> bool:
        cheapest = np.partition(adds.take(from_bits(open_), axis=1), left - 1, axis=1)[:, :left].sum(axis=1)
        if self._by_room and len(self._candidates.problem.classes) == 1:
            cover = self._candidates.covers[0]
            cheapest[2] = max(cheapest[2], cover.need - cover.total(chosen))
        cheapest[:2] += self._closest * (left * (left - 1) // 2)
        bound = _rounded(rank + cheapest)
        return bound[:2] < self._rank[:2] if self._pass is _Pass.SUMS else bound < self._rank


def _rounded(rank: Floats) -> _Rank:
    return tuple(round(each, 9) for each in rank.tolist())
