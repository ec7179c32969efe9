"""One metric of the matrix as an undirected graph: listed distances and shortest paths."""

import heapq
from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from functools import lru_cache
from typing import Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from kubenear.topology.arrays import read_only

Floats = NDArray[np.float64]
UNKNOWN = float("inf")
"""An unknown distance. It fails every limit, ranks after every number and makes any sum unknown."""


V = TypeVar("V", bound=Hashable)
W = TypeVar("W", bound=Hashable)

_CACHED_VALUES = 1_000_000
_MOST_UPLINKS = 4


class Graph(Generic[V]):
    """Without `paths`, only the pairs that are listed have a distance. A pair listed twice has the larger one."""

    def __init__(self, links: Iterable[tuple[V, V, float]], paths: bool) -> None:
        self.vertices: dict[V, int] = {}
        """The number of each vertex."""
        self.paths = paths
        weights: dict[tuple[int, int], float] = {}
        for source, target, distance in links:
            one = self.vertices.setdefault(source, len(self.vertices))
            other = self.vertices.setdefault(target, len(self.vertices))
            if one != other:
                weights[one, other] = weights[other, one] = max(distance, weights.get((one, other), 0.0))
        ends = np.array(list(weights), dtype=np.intp).reshape(-1, 2)
        order = np.argsort(ends[:, 0], kind="stable")
        # The edges that leave vertex v are those from _starts[v] up to _starts[v + 1].
        self._starts = read_only(np.searchsorted(ends[order, 0], np.arange(len(self.vertices) + 1)))
        self._targets = read_only(ends[order, 1])
        self._weights = read_only(np.array(list(weights.values()), dtype=np.float64)[order])
        self._distances_from = lru_cache(_CACHED_VALUES // (len(self.vertices) + 1))(self._compute_distances)
        self._paths_from = lru_cache(_CACHED_VALUES // (len(self.vertices) + 1))(self._search_paths)
        self._degrees = read_only(np.diff(self._starts))

    def edges(self, source: V) -> frozenset[tuple[int, float]] | None:
        """The number and distance of each neighbour, or None if `source` is not a vertex."""
        vertex = self.vertices.get(source)
        if vertex is None:
            return None
        listed = slice(self._starts[vertex], self._starts[vertex + 1])
        return frozenset(zip(self._targets[listed].tolist(), self._weights[listed].tolist(), strict=True))

    def distances(self, source: V) -> Floats:
        """float64, (vertices + 1,): from `source` to each vertex. The last slot, for no vertex, is UNKNOWN."""
        return self._distances_from(self.vertices.get(source))

    def renamed(self, names: Mapping[V, W]) -> "Graph[W]":
        """The same graph under other names for its vertices. The two share the distances that either works out."""
        other = cast("Graph[W]", copy(self))
        other.vertices = {names[vertex]: number for vertex, number in self.vertices.items()}
        return other

    def _compute_distances(self, vertex: int | None) -> Floats:
        found = np.full(len(self.vertices) + 1, UNKNOWN)
        if vertex is not None:
            listed = slice(self._starts[vertex], self._starts[vertex + 1])
            neighbours, weights = self._targets[listed], self._weights[listed]
            if self.paths and self._are_uplinks(neighbours):
                # Every path starts with one of these links, so the racks of a spine share one search from it.
                with np.errstate(over="ignore"):
                    for neighbour, weight in zip(neighbours.tolist(), weights.tolist(), strict=True):
                        np.minimum(found, self._paths_from(neighbour) + weight, out=found)
            elif self.paths:
                found = self._search_paths(vertex)
            found[vertex] = 0
            # A listed distance stands even where a shorter path exists.
            found[neighbours] = weights
        return read_only(found)

    def _are_uplinks(self, neighbours: NDArray[np.intp]) -> bool:
        """Whether a vertex has only a few neighbours, each of which has many more."""
        return len(neighbours) <= _MOST_UPLINKS and bool((self._degrees[neighbours] > 2 * len(neighbours)).all())

    def _search_paths(self, vertex: int) -> Floats:
        """float64, (vertices + 1,): the length of the shortest path to each vertex."""
        found = np.full(len(self.vertices) + 1, UNKNOWN)
        found[vertex] = 0
        self._relax(found, np.array([vertex]))
        return found

    def listed(self, one: V, other: V) -> float:
        """The distance that the matrix lists for the pair, or UNKNOWN."""
        return dict(self.edges(one) or ()).get(self.vertices.get(other, -1), UNKNOWN)

    def path(self, source: V, target: V) -> list[V]:
        """The vertices, both ends included, that give `distances` its number. Empty if there is none."""
        if self.listed(source, target) != UNKNOWN:
            return [source, target]
        if not (self.paths and source in self.vertices and target in self.vertices):
            return []
        return self._shortest_path(self.vertices[source], self.vertices[target])

    def _shortest_path(self, start: int, goal: int) -> list[V]:
        """Dijkstra's algorithm. Of equally short paths it takes one with the fewest hops."""
        names = list(self.vertices)
        reached_from: dict[int, int] = {}
        queue = [(0.0, 0, start, start)]
        while queue and goal not in reached_from:
            distance, hops, vertex, previous = heapq.heappop(queue)
            if vertex not in reached_from:
                reached_from[vertex] = previous
                for other, weight in self.edges(names[vertex]) or ():
                    heapq.heappush(queue, (distance + weight, hops + 1, other, vertex))
        if goal not in reached_from:
            return []
        backwards = [goal]
        while backwards[-1] != start:
            backwards.append(reached_from[backwards[-1]])
        return [names[vertex] for vertex in reversed(backwards)]

    def _relax(self, found: Floats, frontier: NDArray[np.intp]) -> None:
        """Bellman-Ford, following in each round only the edges of vertices that have just come nearer."""
        while len(frontier):
            ends = self._starts[frontier + 1]
            degrees = ends - self._starts[frontier]
            edges = (ends - degrees.cumsum()).repeat(degrees) + np.arange(degrees.sum())
            targets = self._targets[edges]
            with np.errstate(over="ignore"):
                through = found[frontier].repeat(degrees) + self._weights[edges]
            shorter = through < found[targets]
            np.minimum.at(found, targets[shorter], through[shorter])
            frontier = np.bincount(targets[shorter]).nonzero()[0]
