"""The domains of least diameter that hold a group, and the fewest of them, with proof where the steps allow."""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.capacity_bounds import IMPOSSIBLE, from_bits, lowest, to_bits
from kubenear.engine.groups.solver.cliques import allowance, cliques
from kubenear.engine.groups.solver.packing import Layout
from kubenear.engine.groups.solver.step_limit import Branches, OutOfStepsError, Steps, explore
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN

STEPS = 600_000
"""For finding layouts, in each question that the search asks: one for each diameter, and one for the number."""
_GLANCE_STEPS, _PROOF_STEPS = 2_000, 160_000


class Selection(Struct, frozen=True):
    chosen: int
    """The domains used, the held ones included."""
    layout: Layout
    reach: float
    """No two of them are farther apart, unless both are held."""
    least_reach: float
    least_count: int
    """These two are proven lower bounds. The count's is for sets of this reach."""

    @property
    def proven(self) -> bool:
        return self.reach == self.least_reach and self.chosen.bit_count() == self.least_count


def within(candidates: CandidateDomains, reach: float, roaming: Steps | None = None) -> Layout | None:
    """Any layout whose domains are within reach of each other. If the steps run out, the terrain's doubts grow."""
    steps = Steps(STEPS * min(candidates.patience, 5))
    try:
        if reach != UNKNOWN:
            roaming = roaming or allowance(candidates, _PROOF_STEPS * candidates.patience)
            found = cliques(candidates, reach, roaming, [IMPOSSIBLE - 1])
        else:
            found = iter([candidates.open] if candidates.fewest(candidates.held, candidates.open) < IMPOSSIBLE else [])
        layouts = (candidates.layout(candidates.held | clique, steps) for clique in found)
        return next((layout for layout in layouts if layout is not None), None)
    except OutOfStepsError:
        candidates.undecided_count += 1
        return None


def select_one(candidates: CandidateDomains, ranking: Rows) -> Selection | None:
    """The first of the ranked domains that is enough alone. That needs no distances, which can be many."""
    steps = Steps(STEPS)
    with suppress(OutOfStepsError):
        for position in () if candidates.held or NOWHERE in candidates.domains else ranking.tolist():
            if (
                not candidates.fewest(1 << position, 0)
                and (layout := candidates.layout(1 << position, steps)) is not None
            ):
                return Selection(1 << position, layout, 0, 0, 1)
    return None


def select(candidates: CandidateDomains) -> Selection | None:
    if candidates.fewest(candidates.held, candidates.open) >= IMPOSSIBLE:
        return None
    if (found := _nearest(candidates)) is None:
        return None
    layout, reach, least_reach = found
    undecided_count, search = candidates.undecided_count, _Fewest(candidates, layout)
    least = candidates.fewest(candidates.held, candidates.open)
    with suppress(OutOfStepsError):
        search.run(reach, least)
        if candidates.undecided_count == undecided_count:
            least = search.most[0] + 1
    return Selection(
        candidates.used(search.layout), search.layout, reach, least_reach, candidates.held.bit_count() + least
    )


def _nearest(candidates: CandidateDomains) -> tuple[Layout, float, float] | None:
    """A layout, its reach, and the least reach that is not ruled out."""
    table, limit = candidates.table, candidates.distance_spec.limit
    start = min(UNKNOWN if NOWHERE in candidates.domains else table.diameter(from_bits(candidates.held)), limit)
    reaches = np.unique(np.append(table.between[(table.between > start) & (table.between <= limit)], start))
    low, high, proven, best = 0, len(reaches), 0, None

    def settles(index: int, roaming: Steps | None) -> bool:
        nonlocal best, high, proven
        undecided_count = candidates.undecided_count
        if (layout := within(candidates, reaches[index], roaming)) is not None:
            diameter = table.diameter(from_bits(candidates.used(layout)))
            best, high = layout, min(index, int(np.searchsorted(reaches, diameter)))
        elif candidates.undecided_count == undecided_count:
            proven = index + 1
        return layout is not None or candidates.undecided_count == undecided_count

    # First glances, which settle a tree. They go from the near end in growing strides, as most groups fit there.
    stride = 1
    while low < high:
        middle, stride = min(low + stride - 1, high - 1) if best is None else (low + high) // 2, stride * 4
        settles(middle, allowance(candidates, _GLANCE_STEPS))
        low = middle + 1 if high > middle else low
    if best is None and proven < high:
        with candidates.with_more_steps():
            settles(high - 1, None)
    # Then a long look just below the best, since ruling that out rules out all the rest.
    roaming = allowance(candidates, _PROOF_STEPS)
    while best is not None and proven < high and settles(high - 1, roaming):
        pass
    return None if best is None else (best, float(reaches[high]), float(reaches[proven]))


class _Fewest:
    def __init__(self, candidates: CandidateDomains, layout: Layout) -> None:
        self._candidates, self._steps, self.most = candidates, allowance(candidates, STEPS), [0]
        self._keep(layout)

    def _keep(self, layout: Layout) -> None:
        self.layout = layout
        self.most[0] = (self._candidates.used(layout) & ~self._candidates.held).bit_count() - 1
        """The most open domains that a better set can have."""

    def run(self, reach: float, least: int) -> None:
        candidates = self._candidates
        roaming = allowance(candidates, _PROOF_STEPS)
        for clique in cliques(candidates, reach, roaming, self.most) if self.most[0] >= least else ():
            undecided_count = candidates.undecided_count
            if (
                layout := candidates.layout(candidates.held | clique, self._steps)
            ) is None and undecided_count == candidates.undecided_count:
                continue
            candidates.undecided_count = undecided_count
            if layout is not None and (candidates.used(layout) & ~candidates.held).bit_count() <= self.most[0]:
                self._keep(layout)
            for _ in explore(self._branches(candidates.held, clique)):
                pass
            if self.most[0] < least:
                break

    def _branches(self, chosen: int, open_: int) -> Branches:
        candidates, count = self._candidates, (chosen & ~self._candidates.held).bit_count()
        self._steps.spend(candidates.cost)
        if count > self.most[0]:
            return
        if not candidates.fewest(chosen, 0) and (layout := candidates.layout(chosen, self._steps)) is not None:
            self._keep(layout)
            return
        helpers = candidates.helpers(chosen, open_)
        while helpers and count + max(1, candidates.fewest(chosen, open_)) <= self.most[0]:
            position = lowest(helpers)
            yield self._branches(chosen | 1 << position, open_ & ~(1 << position))
            # A smaller domain of the same shape can do no better.
            done = (
                1 << position
                if candidates.shapes is None
                else to_bits(candidates.shapes == candidates.shapes[position])
            )
            helpers, open_ = helpers & ~done, open_ & ~done
            self._steps.spend(2 * candidates.cost)
