"""The domains of least diameter that hold a group, and the fewest of them, with proof where the steps allow."""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.covers import IMPOSSIBLE, from_bits, lowest, to_bits
from kubenear.engine.groups.packing import Layout
from kubenear.engine.groups.regions import allowance, regions
from kubenear.engine.groups.steps import Branches, OutOfStepsError, Steps, explore
from kubenear.engine.groups.terrain import Terrain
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


def within(terrain: Terrain, reach: float, roaming: Steps | None = None) -> Layout | None:
    """Any layout whose domains are within reach of each other. If the steps run out, the terrain's doubts grow."""
    steps = Steps(STEPS * min(terrain.patience, 5))
    try:
        if reach != UNKNOWN:
            roaming = roaming or allowance(terrain, _PROOF_STEPS * terrain.patience)
            found = regions(terrain, reach, roaming, [IMPOSSIBLE - 1])
        else:
            found = iter([terrain.open] if terrain.fewest(terrain.held, terrain.open) < IMPOSSIBLE else [])
        layouts = (terrain.layout(terrain.held | region, steps) for region in found)
        return next((layout for layout in layouts if layout is not None), None)
    except OutOfStepsError:
        terrain.doubts += 1
        return None


def select_one(terrain: Terrain, ranking: Rows) -> Selection | None:
    """The first of the ranked domains that is enough alone. That needs no distances, which can be many."""
    steps = Steps(STEPS)
    with suppress(OutOfStepsError):
        for position in () if terrain.held or NOWHERE in terrain.domains else ranking.tolist():
            if not terrain.fewest(1 << position, 0) and (layout := terrain.layout(1 << position, steps)) is not None:
                return Selection(1 << position, layout, 0, 0, 1)
    return None


def select(terrain: Terrain) -> Selection | None:
    if terrain.fewest(terrain.held, terrain.open) >= IMPOSSIBLE:
        return None
    if (found := _nearest(terrain)) is None:
        return None
    layout, reach, least_reach = found
    doubts, search = terrain.doubts, _Fewest(terrain, layout)
    least = terrain.fewest(terrain.held, terrain.open)
    with suppress(OutOfStepsError):
        search.run(reach, least)
        if terrain.doubts == doubts:
            least = search.most[0] + 1
    return Selection(terrain.used(search.layout), search.layout, reach, least_reach, terrain.held.bit_count() + least)


def _nearest(terrain: Terrain) -> tuple[Layout, float, float] | None:
    """A layout, its reach, and the least reach that is not ruled out."""
    table, limit = terrain.table, terrain.ground.limit
    start = min(UNKNOWN if NOWHERE in terrain.domains else table.diameter(from_bits(terrain.held)), limit)
    reaches = np.unique(np.append(table.between[(table.between > start) & (table.between <= limit)], start))
    low, high, proven, best = 0, len(reaches), 0, None

    def settles(index: int, roaming: Steps | None) -> bool:
        nonlocal best, high, proven
        doubts = terrain.doubts
        if (layout := within(terrain, reaches[index], roaming)) is not None:
            diameter = table.diameter(from_bits(terrain.used(layout)))
            best, high = layout, min(index, int(np.searchsorted(reaches, diameter)))
        elif terrain.doubts == doubts:
            proven = index + 1
        return layout is not None or terrain.doubts == doubts

    # First glances, which settle a tree. They go from the near end in growing strides, as most groups fit there.
    stride = 1
    while low < high:
        middle, stride = min(low + stride - 1, high - 1) if best is None else (low + high) // 2, stride * 4
        settles(middle, allowance(terrain, _GLANCE_STEPS))
        low = middle + 1 if high > middle else low
    if best is None and proven < high:
        with terrain.insisting():
            settles(high - 1, None)
    # Then a long look just below the best, since ruling that out rules out all the rest.
    roaming = allowance(terrain, _PROOF_STEPS)
    while best is not None and proven < high and settles(high - 1, roaming):
        pass
    return None if best is None else (best, float(reaches[high]), float(reaches[proven]))


class _Fewest:
    def __init__(self, terrain: Terrain, layout: Layout) -> None:
        self._terrain, self._steps, self.most = terrain, allowance(terrain, STEPS), [0]
        self._keep(layout)

    def _keep(self, layout: Layout) -> None:
        self.layout = layout
        self.most[0] = (self._terrain.used(layout) & ~self._terrain.held).bit_count() - 1
        """The most open domains that a better set can have."""

    def run(self, reach: float, least: int) -> None:
        terrain = self._terrain
        roaming = allowance(terrain, _PROOF_STEPS)
        for region in regions(terrain, reach, roaming, self.most) if self.most[0] >= least else ():
            doubts = terrain.doubts
            if (layout := terrain.layout(terrain.held | region, self._steps)) is None and doubts == terrain.doubts:
                continue
            terrain.doubts = doubts
            if layout is not None and (terrain.used(layout) & ~terrain.held).bit_count() <= self.most[0]:
                self._keep(layout)
            for _ in explore(self._branches(terrain.held, region)):
                pass
            if self.most[0] < least:
                break

    def _branches(self, chosen: int, open_: int) -> Branches:
        terrain, count = self._terrain, (chosen & ~self._terrain.held).bit_count()
        self._steps.spend(terrain.cost)
        if count > self.most[0]:
            return
        if not terrain.fewest(chosen, 0) and (layout := terrain.layout(chosen, self._steps)) is not None:
            self._keep(layout)
            return
        helpers = terrain.helpers(chosen, open_)
        while helpers and count + max(1, terrain.fewest(chosen, open_)) <= self.most[0]:
            position = lowest(helpers)
            yield self._branches(chosen | 1 << position, open_ & ~(1 << position))
            # A smaller domain of the same shape can do no better.
            done = 1 << position if terrain.shapes is None else to_bits(terrain.shapes == terrain.shapes[position])
            helpers, open_ = helpers & ~done, open_ & ~done
            self._steps.spend(2 * terrain.cost)
