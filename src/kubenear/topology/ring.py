"""The order in which a ring of ranks should visit some nodes, and how often a ring leaves a domain."""

from collections.abc import Sequence
from functools import cache
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats
from kubenear.topology.network import Network
from kubenear.topology.table import Table

_Rows = NDArray[np.intp]

_MOST_FOR_EXACT_SEARCH = 8
_MOST_IMPROVEMENTS = 64
_MOST_TO_IMPROVE = 256


def ring_crossings(network: Network, rows: Sequence[int]) -> dict[str, int]:
    """For each level that nodes carry, how many hops leave a domain, on a ring that visits these nodes in order.

    The hop from the last back to the first counts. A node in no domain shares none with another node.
    """
    here, following = np.array(rows, dtype=np.intp), np.array([*rows[1:], *rows[:1]], dtype=np.intp)
    return {key: int(np.count_nonzero(are_apart(network, key, here, following))) for key in network.domains.carried}


def are_apart(network: Network, key: str, rows: _Rows, others: _Rows) -> NDArray[np.bool_]:
    """For each pair of nodes, whether they share no domain of this key. The arrays are broadcast."""
    of_node = network.domains.level(key).of_node
    domains = of_node.take(rows)
    apart: NDArray[np.bool_] = ((domains != of_node.take(others)) | (domains == NOWHERE)) & (rows != others)
    return apart


class Tour:
    """An order of some nodes that enters each domain of every level once, and is a short ring."""

    def __init__(self, network: Network, rows: Sequence[int], keys: Sequence[str], metric: str) -> None:
        """`keys` are the group's own, the one that it measures at first. Those that are no level count too."""
        self._network, self._rows = network, np.array(sorted(set(rows)), dtype=np.intp)
        self._keys = list(network.domains.carried)
        for key in keys:
            self._insert(key)
        columns = [*(self._domains(key).tolist() for key in self._keys), self._rows.tolist()]
        self._paths = sorted(zip(*columns, strict=True))
        """For each node in order, its domain of each key, widest first, and then its row."""
        if measured := self._measured_level(keys):
            self._shorten(measured, metric)

    def positions(self, first: int | None = None, last: int | None = None) -> dict[int, int]:
        """By row, each node's place. It starts at the row `first` and ends at `last`, as far as the domains allow."""
        paths = self._paths
        rows = [path[-1] for path in paths]
        if first is not None:
            start = rows.index(first)
            paths = _regrouped([*paths[start:], *paths[:start]])
        if last is not None:
            end = rows.index(last)
            final = self._paths[end]
            if first is None:
                paths = _regrouped([*paths[end::-1], *paths[:end:-1]])[::-1]
            else:
                paths = _regrouped([*(path for path in paths if path != final), final], final)
        return {path[-1]: position for position, path in enumerate(paths)}

    def _domains(self, key: str) -> _Rows:
        return self._network.domains.level(key).of_node.take(self._rows)

    def _insert(self, key: str) -> None:
        """Add a key that is no level before the first whose domains lie inside its own, unless it crosses a level."""
        if key in self._keys:
            return
        own = self._domains(key)
        for index, other in enumerate(self._keys):
            theirs = self._domains(other)
            if _lies_inside(theirs, own):
                self._keys.insert(index, key)
                return
            if not _lies_inside(own, theirs):
                return
        self._keys.append(key)

    def _measured_level(self, keys: Sequence[str]) -> str | None:
        """The group's own level if the matrix names it, else the narrowest that it names. Labels need no search."""
        named = {key for found in self._network.fits.values() for key, _ in found}
        return next((key for key in (*keys[:1], *reversed(self._keys)) if key in named), None)

    def _shorten(self, key: str, metric: str) -> None:
        """Put the domains of one level in the order of a short ring, keeping those of each wider domain together."""
        depth = self._keys.index(key) + 1
        stops = list(dict.fromkeys(path[:depth] for path in self._paths))
        if len(stops) <= 3:
            return
        columns = np.array(stops, dtype=np.intp).T
        table = Table(self._network, key, metric, columns[-1])
        if len(table.distinct) == 1:
            return
        distances = table.between[np.ix_(table.family, table.family)]
        known = distances != UNKNOWN
        # Scaled so that a whole ring of known distances costs less than one unknown, and that less than one crossing.
        scale = (len(stops) + 1) * (distances[known].max(initial=0) or 1)
        crossings = np.logical_or.accumulate(columns[:, :, None] != columns[:, None, :])[:-1].sum(axis=0)
        ring = _short_ring(np.where(known, distances / scale, 1) + crossings * (len(stops) + 1))
        # The walk starts after a hop that crosses the widest level.
        start = int(crossings[np.roll(ring, 1), ring].argmax())
        place = {stops[stop]: position for position, stop in enumerate(np.roll(ring, -start).tolist())}
        self._paths = _regrouped(sorted(self._paths, key=lambda path: place[path[:depth]]))


def _lies_inside(inner: _Rows, outer: _Rows) -> bool:
    return len(set(zip(inner.tolist(), outer.tolist(), strict=True))) == len(set(inner.tolist()))


def _regrouped(paths: list[tuple[int, ...]], final: tuple[int, ...] | None = None) -> list[tuple[int, ...]]:
    """The paths with each domain's together, in the order of their first paths.

    The domains on the `final` path come last among their siblings, unless they are on the first path too.
    """
    place: dict[tuple[int, ...], int] = {}
    depths = range(1, len(paths[0]) + 1)
    for depth in depths:
        if final and final[:depth] != paths[0][:depth]:
            place[final[:depth]] = len(paths)
        for position, path in enumerate(paths):
            place.setdefault(path[:depth], position)
    return sorted(paths, key=lambda path: [place[path[:depth]] for depth in depths])


def _short_ring(costs: Floats) -> _Rows:
    """A ring through all the stops: the cheapest of a few, and for more a good one. `costs` is symmetric."""
    if len(costs) <= _MOST_FOR_EXACT_SEARCH:
        rings = _all_rings(len(costs))
        totals = costs.take(rings[:, :-1] * len(costs) + rings[:, 1:]).sum(axis=1)
        cheapest: _Rows = rings[totals.round(12).argmin(), :-1]
        return cheapest
    ring = _nearest_first(costs)
    for _ in range(_MOST_IMPROVEMENTS if len(costs) <= _MOST_TO_IMPROVE else 0):
        better = _improved(ring, costs)
        if better is None:
            break
        ring = better
    return ring


@cache
def _all_rings(count: int) -> _Rows:
    """intp, (rings, count + 1): each from stop 0 back to stop 0, in one of its two directions."""
    return np.array([(0, *rest, 0) for rest in permutations(range(1, count)) if rest[0] < rest[-1]], dtype=np.intp)


def _nearest_first(costs: Floats) -> _Rows:
    ring, visited = [0], np.zeros(len(costs))
    for _ in range(len(costs) - 1):
        visited[ring[-1]] = np.inf
        ring.append(int((costs[ring[-1]] + visited).argmin()))
    return np.array(ring, dtype=np.intp)


def _improved(ring: _Rows, costs: Floats) -> _Rows | None:
    """The ring after the best reversal of a stretch, or else the best move of one stop. None if neither gains."""
    between = costs[np.ix_(ring, ring)]
    to_next = np.roll(between, -1, axis=1)
    hops = to_next.diagonal()
    reversals = np.triu(hops[:, None] + hops - between - np.roll(to_next, -1, axis=0), 2)
    before, end = np.unravel_index(reversals.argmax(), reversals.shape)
    if reversals[before, end] > 1e-9:
        return np.concatenate([ring[: before + 1], ring[end:before:-1], ring[end + 1 :]])
    saved = hops + np.roll(hops, 1) - np.roll(to_next, 1, axis=0).diagonal()
    moves = saved[:, None] + hops - between - to_next
    stops = np.arange(len(ring))
    moves[stops, stops] = moves[stops, stops - 1] = 0
    moved, after = np.unravel_index(moves.argmax(), moves.shape)
    if moves[moved, after] > 1e-9:
        return np.insert(np.delete(ring, moved), after + 1 if after < moved else after, ring[moved])
    return None
