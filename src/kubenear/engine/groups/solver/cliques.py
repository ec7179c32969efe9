"""The largest sets of domains that are all within some reach of each other, and might hold the group."""

from collections.abc import Iterator

from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.capacity_bounds import from_bits, lowest, to_bits
from kubenear.engine.groups.solver.step_limit import Steps
from kubenear.topology.table import Table


def allowance(candidates: CandidateDomains, steps: int) -> Steps:
    """The second term is enough to go through all the regions of a tree, so there the steps never run out."""
    return Steps(steps + len(candidates.domains) * 2 * candidates.cost)


def cliques(candidates: CandidateDomains, reach: float, steps: Steps, most: list[int]) -> Iterator[int]:
    """Sets of open domains. They are within reach of the held ones too.

    Every set that is enough, with no more than `most[0]` open domains, lies in one of them. The caller may lower
    that meanwhile.
    """
    far, open_ = _Far(candidates.table, reach), candidates.open
    for position in from_bits(candidates.held).tolist():
        open_ &= ~far[position]
    peeled = _peel(far, open_)
    for clique in _branch(candidates, far, open_, steps, most) if peeled is None else peeled:
        steps.spend(candidates.cost)
        if candidates.fewest(candidates.held, clique) <= most[0]:
            yield clique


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
            clique = rest = open_ & ~far[position]
            while rest and clique not in checked:
                if clique & far[other := lowest(rest)]:
                    return None
                rest &= ~far.twins(other)
            # What is left of the region before needs no look of its own.
            if not found or clique & ~found[-1]:
                found.append(clique)
            open_ &= ~(1 << position)
            checked = {clique & open_}
    return found or [0]


def _branch(candidates: CandidateDomains, far: _Far, open_: int, steps: Steps, most: list[int]) -> Iterator[int]:
    """Each region either holds the domain that is too far from most others, or does not."""
    pending, cover = [(0, open_)], candidates.covers[0]
    while pending:
        inside, open_ = pending.pop()
        steps.spend(candidates.cost + open_.bit_count() // 3)
        if candidates.fewest(candidates.held, inside | open_) > most[0]:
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
        elif cover.fewest(candidates.held, inside | leaders) <= most[0]:
            twins = far.twins(torn) & open_
            without, beside = (inside, open_ & ~twins), (inside | twins, open_ & ~far[torn] & ~twins)
            pending += [beside, without]
