"""What a group takes from later groups by using a domain, and the domains that take the least.

A domain's *room* is how many members it could hold. It is *whole* if none of its hosts is in use and it has at least
as many hosts as the median domain. Sets of equally many domains are compared by these sums, in this order:
1. the number of whole domains;
2. their room, so that little is left over;
3. the worth of that room as holes: of two sets with equal room, the one that spares the larger holes wins;
4. their best nodes' scores, negated;
5. the room in the wider domains around them, so that the tightest zone or block is used first.

Every measure is relative to the cluster's own domains, so none depends on the size of a rack.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.groups.solver.partitions import sum_by_cell

_WORTH_OF_A_HALF = 1.5
"""What a hole of half the median domain or more is worth, beside the square of its share of that domain."""
_WORTH_UNITS = 1 << 16
_PART_BITS = 64
"""A cost is one integer with this many bits for each sum, so that it is added and compared in one operation."""
_MOST_KEPT = 24
"""How many partial sets of each size the search keeps. It is exact while no domain has more room than this."""


class Hosts(NamedTuple):
    """What one member meets on each of the cluster's nodes."""

    scores: Ints
    slots_when_empty: Ints
    """How many members the node's resources would hold with no pod on it. It is 0 where a member may never go."""


class _PartialSet(NamedTuple):
    cost: int
    domains: tuple[int, ...]


_PartialSets = dict[tuple[int, int], _PartialSet]
"""The cheapest set for each number of domains still to be taken from one pool, and each total room."""


class Holes:
    """Its arrays are over all the level's domains, and end in one more slot for the nodes that are in none."""

    def __init__(self, distance_spec: DistanceSpec, room: Ints, slots: Ints, hosts: Hosts) -> None:
        """`room` is by domain. `slots` is by node: how many members each could hold now."""
        self._spec, self._slots = distance_spec, slots
        self.room = room
        of_node = distance_spec.of_node
        # DaemonSets and rules such as one member to a host leave less than an empty node has, even on an idle one.
        when_idle = np.minimum(hosts.slots_when_empty, slots.max())
        self._room_when_idle = sum_by_cell(when_idle, of_node, len(room))
        host_counts = sum_by_cell(np.sign(when_idle), of_node, len(room))
        self._is_whole = (room >= self._room_when_idle) & (host_counts >= _median_above_zero(host_counts))
        self.scores: Ints = np.zeros(len(room), dtype=np.int64)
        """Those of each domain's best node."""
        np.maximum.at(self.scores, of_node, hosts.scores * np.sign(slots))

    @cached_property
    def prices(self) -> Ints:
        """The first two sums as one: the room, and for a whole domain more than any domain's room besides."""
        prices: Ints = self.room + self._is_whole * (self.room.max() + 1)
        return prices

    def best_first(self, domains: Rows) -> Rows:
        """The positions in `domains`, in the order in which a group that needs only one of them should try them."""
        return np.lexsort(self._parts.take(domains, axis=1)[::-1])

    def cheapest(self, pools: Sequence[tuple[Rows, int]], need: int) -> tuple[int, Rows]:
        """The cost and the domains of the best set with room for `need`, which has a given number from each pool.

        The domains with the most room in each pool must be enough.
        """
        most_rooms = [int(np.sort(self.room.take(domains))[-count:].sum()) for domains, count in pools]
        sets: _PartialSets = {(0, 0): _PartialSet(0, ())}
        for index, (domains, count) in enumerate(pools):
            sets = {(count, room): partial for (_, room), partial in sets.items()}
            sets = self._completed_from(domains, sets, need - sum(most_rooms[index + 1 :]))
        best = min(sets.values())
        return best.cost, np.array(best.domains, dtype=np.intp)

    def in_fill_order(self, domains: Rows) -> Rows:
        """The order in which to fill these domains, so that what is left over is one hole, in the last of them.

        That is the one in which other pods hold the most room, since the hole grows as they leave.
        """
        room, when_idle = self.room.take(domains), self._room_when_idle.take(domains)
        is_new = np.array([domain not in self._spec.held for domain in domains.tolist()])
        return domains.take(np.lexsort((-self.scores.take(domains), when_idle, when_idle - room, is_new)))

    @cached_property
    def _parts(self) -> Ints:
        """int64, (4, domains): what each domain adds to the sums, with the first two as one. None is negative."""
        share = np.minimum(self.room / _median_above_zero(self._room_when_idle), _WORTH_UNITS)
        worth = share * share + _WORTH_OF_A_HALF * (share >= 0.5)
        parts = [self.prices, worth * _WORTH_UNITS, self.scores.max() - self.scores, self._room_around()]
        return np.array(parts, dtype=np.int64)

    def _room_around(self) -> Ints:
        """For each domain, the room in the one that it lies in, at the next wider level that has several."""
        levels, around = self._spec.network.domains, np.zeros_like(self.room)
        for key in reversed(levels.wider(self._spec.level)):
            wider = levels.level(key)
            if len(wider) > 1:
                around[self._spec.of_node] = sum_by_cell(self._slots, wider.of_node, len(wider) + 1).take(wider.of_node)
                break
        return around

    def _completed_from(self, pool: Rows, sets: _PartialSets, need: int) -> _PartialSets:
        """Add the missing number of the pool's domains to each set, in all the ways that give it room for `need`.

        Domains of equal room are taken cheapest first, so only their number is searched.
        """
        pool = pool.take(np.lexsort((*self._parts.take(pool, axis=1)[::-1], -self.room.take(pool))))
        domains, rooms, parts = pool.tolist(), self.room.take(pool).tolist(), self._parts.take(pool, axis=1).T.tolist()
        room_before = [0, *accumulate(rooms)]
        complete: _PartialSets = {}
        end = 0
        for _, alike in groupby(rooms):
            if not sets:
                break
            start, end = end, end + len(list(alike))
            most_missing = max(missing for missing, _ in sets)
            costs = [0, *accumulate(map(_as_one_number, parts[start : min(end, start + most_missing)]))]
            extended: _PartialSets = {}
            for (missing, room), partial in sets.items():
                for taken in range(min(missing, end - start), -1, -1):
                    new_room, still_missing = room + taken * rooms[start], missing - taken
                    last = end + still_missing
                    if last > len(rooms) or new_room + room_before[last] - room_before[end] < need:
                        break  # With fewer of these it would have even less room.
                    found, key = extended if still_missing else complete, (still_missing, new_room)
                    cost = partial.cost + costs[taken]
                    if key not in found or cost < found[key].cost:
                        found[key] = _PartialSet(cost, (*partial.domains, *domains[start : start + taken]))
            sets = _cheapest_of_each_size(extended)
        return _cheapest_of_each_size(complete)


def _as_one_number(parts: list[int]) -> int:
    number = 0
    for part in parts:
        number = (number << _PART_BITS) + part
    return number


def _cheapest_of_each_size(sets: _PartialSets) -> _PartialSets:
    """Every set can still be completed, so dropping some loses no solution altogether."""
    if len(sets) <= _MOST_KEPT:
        return sets
    kept: _PartialSets = {}
    in_order = sorted(sets, key=lambda key: (key[0], sets[key].cost))
    for _, keys in groupby(in_order, key=lambda key: key[0]):
        for key in list(keys)[:_MOST_KEPT]:
            kept[key] = sets[key]
    return kept


def _median_above_zero(amounts: Ints) -> int:
    """The lower median of the amounts that are not 0, or 1 if there are none."""
    positive = np.sort(amounts[amounts > 0])
    return int(positive[(len(positive) - 1) // 2]) if len(positive) else 1
