"""The largest sets of domains that are all within some reach of each other, and might hold the group."""

from collections.abc import Iterator

from kubenear.engine.groups.covers import from_bits, lowest, to_bits
from kubenear.engine.groups.steps import Steps
from kubenear.engine.groups.terrain import Terrain
from kubenear.topology.table import Table


def allowance(terrain: Terrain, steps: int) -> Steps:
    """The second term is enough to go through all the regions of a tree, so there the steps never run out."""
    return Steps(steps + len(terrain.domains) * 2 * terrain.cost)


def regions(terrain: Terrain, reach: float, steps: Steps, most: list[int]) -> Iterator[int]:
    """Sets of open domains. They are within reach of the held ones too.

    Every set that is enough, with no more than `most[0]` open domains, lies in one of them. The caller may lower
    that meanwhile.
    """
    far, open_ = _Far(terrain.table, reach), terrain.open
    for position in from_bits(terrain.held).tolist():
        open_ &= ~far[position]
    peeled = _peel(far, open_)
    for region in _branch(terrain, far, open_, steps, most) if peeled is None else peeled:
        steps.spend(terrain.cost)
        if terrain.fewest(terrain.held, region) <= most[0]:
            yield region


class _Far(dict[int, int]):
    """For each domain, the others that are beyond some reach of it."""

    def __init__(self, table: Table, reach: float) -> None:
        self.table, self._reach, self._by_family, self._families = table, reach, dict[int, int](), dict[int, int]()

    def __missing__(self, position: int) -> int:
        if (family := self.table.family.item(position)) not in self._by_family:
            self._by_family[family] = to_bits((self.table.between[family] > self._reach).take(self.table.family))
        self[position] = self._by_family[family] & ~(1 << position)
        return self[position]

    def twins(self, position: int) -> int:
        """A largest region that holds the domain holds all these."""
        if (family := self.table.family.item(position)) not in self._families:
            self._families[family] = to_bits(self.table.family == family)
        return self._families[family] & ~self[position]


def _peel(far: _Far, open_: int) -> list[int] | None:
    """On a tree, all the domains within reach of the outermost are within reach of each other, and so are a region.

    Taking it away leaves a tree. None if the distances turn out not to be like that.
    """
    table, found, checked = far.table, list[int](), set[int]()
    depths = table.between[0].take(table.family)
    depths[table.family.argmin()] = 0
    for position in (-depths).argsort(kind="stable").tolist():
        if open_ >> position & 1:
            region = rest = open_ & ~far[position]
            while rest and region not in checked:
                if region & far[other := lowest(rest)]:
                    return None
                rest &= ~far.twins(other)
            # What is left of the region before needs no look of its own.
            if not found or region & ~found[-1]:
                found.append(region)
            open_ &= ~(1 << position)
            checked = {region & open_}
    return found or [0]


def _branch(terrain: Terrain, far: _Far, open_: int, steps: Steps, most: list[int]) -> Iterator[int]:
    """Each region either holds the domain that is too far from most others, or does not."""
    pending, cover = [(0, open_)], terrain.covers[0]
    while pending:
        inside, open_ = pending.pop()
        steps.spend(terrain.cost + open_.bit_count() // 3)
        if terrain.fewest(terrain.held, inside | open_) > most[0]:
            continue
        # Of domains that are all too far from each other only one can count, at best the roomiest.
        leaders, left, worst, torn = 0, open_, 0, 0
        while left:
            rivals = left
            leaders |= rivals & -rivals
            while rivals:
                left ^= (first := rivals & -rivals)
                rivals &= (beyond := far[position := first.bit_length() - 1])
                if (count := (beyond & open_).bit_count()) >= worst:
                    worst, torn = count, position
        if not worst:
            yield inside | open_
        elif cover.fewest(terrain.held, inside | leaders) <= most[0]:
            twins = far.twins(torn) & open_
            without, beside = (inside, open_ & ~twins), (inside | twins, open_ & ~far[torn] & ~twins)
            pending += [beside, without]
