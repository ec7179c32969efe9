"""Dealing the nodes that a group has won to its members, so that neighbours in rank are near each other.

Only members of one class trade nodes, so every filter gives the answer that it gave before.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from kubenear.engine.arrays import Floats, Rows
from kubenear.engine.groups.shape import GroupShape
from kubenear.engine.groups.solver.slices import Slicing
from kubenear.engine.state.cluster import Cluster
from kubenear.model.network import Nearness, NearPeers
from kubenear.model.pod import Pod
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import rounded
from kubenear.topology.reach import metric_of
from kubenear.topology.ring import Tour, are_apart

_MOST_TO_SWAP = 48
_FAR = 1e9
"""Stands for an unknown distance, in sums."""

_Places = dict[str, int]
"""By key, each member's row."""


class RankOrder:
    def __init__(self, cluster: Cluster, shape: GroupShape, nearness: Nearness) -> None:
        """`nearness` has its widest term first."""
        self._cluster, self._network, self._shape = cluster, cluster.network, shape
        self._levels = [term.level for term in nearness.terms if isinstance(term, NearPeers)]
        self._metric = metric_of(nearness, self._network)
        self._ring = [pod.key for pod in shape.ring]
        self._index = {key: index for index, key in enumerate(self._ring)}

    def arranged(self, places: _Places, classes: Mapping[str, int]) -> _Places:
        """The same rows, dealt anew among the members of each class. `places` keeps the group's hard rules."""
        ranked = {key: places[key] for key in self._ring if key in places}
        if len(ranked) < 2:
            return places
        dealt = self._along_a_tour(ranked, classes)
        if self._shape.placed:
            dealt = self._swapped(min(ranked, dealt, key=self._walk_length), classes)
        return places | dealt

    def nearest_to_neighbours(self, pod: Pod, rows: Rows) -> Rows:
        """Those of the rows that are nearest to the pod's neighbours in rank, as the cluster has them now.

        The hop from the last rank back to the first only breaks ties.
        """
        if pod.key not in self._index:
            return rows
        index, ring = self._index[pod.key], self._ring
        neighbours = self._rows_of([*ring[max(index - 1, 0) : index], *ring[index + 1 : index + 2]])
        neighbours = neighbours or self._rows_of(ring[:index])[-1:] + self._rows_of(ring[index + 1 :])[:1]
        other_end = self._rows_of([ring[0], ring[-1]]) if index in (0, len(ring) - 1) else []
        for others in (neighbours, other_end):
            totals = self._costs(np.array(others, dtype=np.intp), rows).sum(axis=1)
            keep = np.ones(len(rows), dtype=np.bool_)
            for figures in rounded(totals):
                keep &= figures == figures[keep].min()
            rows = rows[keep]
        return rows

    def _rows_of(self, keys: Iterable[str]) -> list[int]:
        pods, rows = self._cluster.pods.by_key, self._cluster.nodes.rows
        return [rows[pods[key].node] for key in keys if key in pods and pods[key].node in rows]

    def _costs(self, sources: Rows, targets: Rows) -> Floats:
        """float64, (2, sources, targets): the distance at the group's level, and at how many levels they are apart."""
        network, costs = self._network, np.zeros((2, len(sources), len(targets)))
        for key in self._levels[:1]:
            of_node = network.domains.level(key).of_node
            for index, domain in enumerate(of_node.take(sources).tolist()):
                costs[0, index] = network.distances(key, (key, domain), self._metric).take(of_node.take(targets))
        costs[costs == UNKNOWN] = _FAR
        costs[1] = sources[:, None] != targets
        for key in {*network.domains.carried, *self._levels, *self._shape.keys}:
            costs[1] += are_apart(network, key, sources[:, None], targets)
        return costs

    def _along_a_tour(self, places: _Places, classes: Mapping[str, int]) -> _Places:
        """`places` is in rank order, and so is the result."""
        tour = Tour(self._network, list(places.values()), [*self._levels, *self._shape.keys], self._metric)
        keys, slicing = list(places), self._shape.slicing
        # A leader that cannot trade places begins the walk, and a short slice, which cannot either, ends it.
        first = places[keys[0]] if classes[keys[0]] != classes[keys[-1]] else None
        has_short_slice = slicing and any((slicing.ranks[keys[-1]] + 1) % level.size for level in slicing.levels)
        positions = tour.positions(first, places[keys[-1]] if has_short_slice else None)
        plainly = _dealt(places, positions, classes.__getitem__)
        if slicing is None or self._shape.holds(plainly):
            return plainly
        moved = _with_slices_in_order(places, positions, classes, slicing)
        kept = moved if self._shape.holds(moved) else places
        return _dealt(kept, positions, lambda key: (classes[key], *(each.cells[kept[key]] for each in slicing.levels)))

    def _walk(self, places: _Places) -> list[tuple[str, int]]:
        """The placed members and these, in rank order, each with its row."""
        rows = self._cluster.nodes.rows
        known = {pod.key: rows[pod.node] for pod in self._shape.placed if pod.node in rows} | places
        return [(key, known[key]) for key in self._ring if key in known]

    def _walk_length(self, places: _Places) -> tuple[float, ...]:
        rows, visits = np.unique([row for _, row in self._walk(places)], return_inverse=True)
        return tuple(rounded(self._costs(rows, rows)[:, visits[:-1], visits[1:]].sum(axis=1)).tolist())

    def _swapped(self, places: _Places, classes: Mapping[str, int]) -> _Places:
        """The places after each trade between two members that brings them nearer to their neighbours."""
        if len(places) > _MOST_TO_SWAP:
            return places
        walk = self._walk(places)
        at = {key: index for index, (key, _) in enumerate(walk)}
        rows, found = np.unique([row for _, row in walk], return_inverse=True)
        costs, visits = self._costs(rows, rows).tolist(), found.tolist()

        def length(hops: set[int]) -> list[float]:
            return [round(sum(each[visits[hop]][visits[hop + 1]] for hop in hops), 6) for each in costs]

        for one, other in [pair for pair in combinations(places, 2) if classes[pair[0]] == classes[pair[1]]] * 2:
            hops = {at[one] - 1, at[one], at[other] - 1, at[other]} - {-1, len(walk) - 1}
            before, traded = length(hops), places | {one: places[other], other: places[one]}
            visits[at[one]], visits[at[other]] = visits[at[other]], visits[at[one]]
            if length(hops) < before and self._shape.holds(traded):
                places = traded
            else:
                visits[at[one]], visits[at[other]] = visits[at[other]], visits[at[one]]
        return places


def _dealt(places: _Places, positions: Mapping[int, int], pool_of: Callable[[str], Hashable]) -> _Places:
    """The members of each pool take its rows in the order of the tour."""
    pools: defaultdict[Hashable, list[str]] = defaultdict(list)
    for key in places:
        pools[pool_of(key)].append(key)
    dealt = dict(places)
    for keys in pools.values():
        dealt.update(zip(keys, sorted((places[key] for key in keys), key=positions.__getitem__), strict=True))
    return dealt


def _with_slices_in_order(
    places: _Places, positions: Mapping[int, int], classes: Mapping[str, int], slicing: Slicing
) -> _Places:
    """Level by level from the widest, slices of like members in the same wider cells trade all their rows."""
    places = dict(places)
    for index, level in reversed(list(enumerate(slicing.levels))):
        slices: defaultdict[int, list[str]] = defaultdict(list)
        for key in places:
            slices[slicing.ranks[key] // level.size].append(key)
        pools: defaultdict[Hashable, list[Sequence[str]]] = defaultdict(list)
        for keys in slices.values():
            members = tuple((classes[key], slicing.ranks[key] % level.size) for key in keys)
            pools[members, *(wider.cells[places[keys[0]]] for wider in slicing.levels[index + 1 :])].append(keys)
        for pool in pools.values():
            rows = sorted(([places[key] for key in keys] for keys in pool), key=lambda each: positions[each[0]])
            for members_of_slice, its_rows in zip(pool, rows, strict=True):
                places.update(zip(members_of_slice, its_rows, strict=True))
    return places
