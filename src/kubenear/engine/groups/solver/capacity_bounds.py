"""Lower bounds on how many domains a group needs, from what each domain could hold alone.

Each bound is a necessary condition: a set of domains that fails it cannot hold the group, and one that meets it
still has to be packed. Bounds are computed at every point of the searches over domains, so they work on DomainSets
and not on arrays. Throughout, `chosen` domains are in the set, and `available` ones may be added to it.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.solver.constraint_states import SkewState
from kubenear.engine.groups.solver.domain_sets import DomainSet, set_of
from kubenear.engine.groups.solver.partial_assignment import ClassSet, PartialAssignment, Survey
from kubenear.engine.groups.solver.partitions import Split, nests, sum_by_cell

IMPOSSIBLE = 1 << 40
"""A number of domains that is this or more means that no number is enough."""

_Tiers = list[tuple[int, DomainSet]]
"""Each amount above zero, the largest first, with the domains that contribute it."""


def _tiers_of(amounts: Ints) -> _Tiers:
    return [(amount, set_of(amounts == amount)) for amount in sorted(set(amounts.tolist()) - {0}, reverse=True)]


def _total(tiers: _Tiers, domains: DomainSet) -> int:
    total = 0
    for amount, tier in tiers:
        total += amount * (tier & domains).bit_count()
    return total


def _fewest_to_reach(missing: int, offers: Iterable[tuple[int, int]]) -> int:
    """How few amounts add up to `missing`. `offers` has amounts, the largest first, and how many there are of each."""
    if missing <= 0:
        return 0
    taken = 0
    for amount, count in offers:
        if amount * count >= missing:
            return taken + (missing + amount - 1) // amount
        taken += count
        missing -= amount * count
    return IMPOSSIBLE


class CapacityBound:
    """Each domain contributes an amount, of members or of a resource, and a set must contribute `need` in all."""

    def __init__(self, amounts: Ints, need: int) -> None:
        self.need = need
        self.amounts = np.minimum(amounts, need)
        """int64, (domains,)."""
        self.contributors = set_of(amounts > 0)
        self._tiers = _tiers_of(self.amounts)
        self.cost = 1 + len(self._tiers) // 8
        """The steps to charge for one call of `domains_needed`."""

    def total(self, domains: DomainSet) -> int:
        return _total(self._tiers, domains)

    def domains_needed(self, chosen: DomainSet, available: DomainSet) -> int:
        """How many of the available domains must be added to the chosen ones, at the least, to meet the bound."""
        missing = self.need - _total(self._tiers, chosen) if chosen else self.need
        offers = ((amount, (tier & available).bit_count()) for amount, tier in self._tiers)
        return _fewest_to_reach(missing, offers)

    def useful_domains(self, chosen: DomainSet, available: DomainSet) -> DomainSet:
        """Available domains of which at least one must be added, given that the chosen ones fail the bound."""
        return self.contributors & available


class _Cell(NamedTuple):
    least: int
    most: int
    tiers: _Tiers


class CellCapacityBound(CapacityBound):
    """A bound for domains that lie in the cells of a wider constraint, such as racks under a spread over zones.

    Each cell must contribute its `least`, and what it contributes beyond its `most` does not count.
    """

    def __init__(self, amounts: Ints, need: int, cells: Rows, least: Ints, most: Ints) -> None:
        """`amounts` and `cells` are by domain; `least` and `most` are by cell."""
        super().__init__(amounts, need)
        self._cells = [
            _Cell(least.item(cell), most.item(cell), _tiers_of(self.amounts * (cells == cell)))
            for cell in sorted({*cells.tolist(), *least.nonzero()[0].tolist()})
        ]
        self.cost = 1 + sum(1 + len(cell.tiers) for cell in self._cells) // 3

    def domains_needed(self, chosen: DomainSet, available: DomainSet) -> int:
        """Each cell first takes its largest domains until it has its least. The best of all the rest then follow."""
        missing = self.need
        required = 0
        offers = []
        for least, most, tiers in self._cells:
            contributed = min(most, _total(tiers, chosen))
            headroom = most - contributed
            for amount, tier in tiers:
                count = (tier & available).bit_count()
                if count and contributed < least:
                    taken = min(count, (least - contributed + amount - 1) // amount)
                    required += taken
                    count -= taken
                    contributed = min(most, contributed + taken * amount)
                    headroom = most - contributed
                if count and headroom > 0:
                    in_full = min(count, headroom // amount)
                    offers.append((amount, in_full))
                    headroom -= in_full * amount
                    if in_full < count and headroom:
                        # One more domain counts in part, and fills the cell.
                        offers.append((headroom, 1))
                        headroom = 0
            if contributed < least:
                return IMPOSSIBLE
            missing -= contributed
        return required + _fewest_to_reach(missing, sorted(offers, reverse=True))

    def useful_domains(self, chosen: DomainSet, available: DomainSet) -> DomainSet:
        """Those of the first cell that lacks its least, or else those of all the cells that are not full."""
        useful = 0
        for least, most, tiers in self._cells:
            contributed = _total(tiers, chosen)
            in_cell = sum(tier for _, tier in tiers) & available
            if contributed < least:
                return in_cell
            if contributed < most:
                useful |= in_cell
        return useful


def capacity_bounds(assignment: PartialAssignment, survey: Survey, domains: Split) -> list[CapacityBound]:
    """The bounds for an assignment with nothing placed yet. The first counts all the members together."""
    bounds: list[CapacityBound] = []
    for class_set in assignment.class_sets(0):
        need = int(assignment.unplaced[list(class_set)].sum()) - assignment.spare
        if need > 0:
            bounds += _member_bounds(assignment, survey, domains, class_set, need)
    for usable, need in assignment.resource_demands(0, survey.slots):
        if need > 0:
            bounds.append(CapacityBound(sum_by_cell(usable, domains.parts, domains.size), need))
    return bounds


def _member_bounds(
    assignment: PartialAssignment, survey: Survey, domains: Split, class_set: ClassSet, need: int
) -> Iterator[CapacityBound]:
    """The bound for `need` members of these classes, and one for each wider constraint that tightens it."""
    room = assignment.room(class_set, survey.slots, survey.global_minimums, domains)
    yield CapacityBound(room, need)
    for partition, most in assignment.cell_limits(class_set, survey.global_minimums).items():
        if not nests(domains.parts, assignment.partitions[partition]):
            continue
        cell_of_domain = np.full(domains.size, -1)
        cell_of_domain[domains.parts] = assignment.partitions[partition]
        cell_room = sum_by_cell(room, cell_of_domain, len(most))
        least = np.zeros_like(most)
        skew = assignment.skew_of(partition)
        # A skew forces members into a cell only if all must be placed, and no other class can raise its counts.
        if skew and not assignment.spare and skew.counted.sum() <= len(class_set):
            least[skew.eligible] = _forced_by_skew(skew, cell_room, need)
        if least.any() or (cell_room > most).any():
            yield CellCapacityBound(room, need, cell_of_domain, least, most)


def _forced_by_skew(skew: SkewState, cell_room: Ints, need: int) -> Ints:
    """How many members each eligible cell must take, to raise the global minimum so far that `need` members fit."""

    def all_fit(global_minimum: int) -> bool:
        takes = np.clip(global_minimum + skew.max_skew - skew.counts, 0, cell_room)
        # The last slot is for the nodes in no cell, which the skew does not limit.
        return bool(takes[:-1].sum() + cell_room[-1] >= need)

    lowest_minimum = bisect_left(range(int(skew.counts.max()) + need), True, key=all_fit)
    return np.maximum(lowest_minimum - skew.counts.take(skew.eligible), 0)
