"""One metric of the matrix as an undirected graph: listed distances and shortest paths."""

import heapq
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
UNKNOWN = float("inf")
"""An unknown distance. It fails every limit, ranks after every number and makes any sum unknown."""


V = TypeVar("V", bound=Hashable)


class Graph(Generic[V]):
    def __init__(self, links: Iterable[tuple[V, V, float]], paths: bool) -> None:
        self.vertices: dict[V, int] = {}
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
        self._starts = np.searchsorted(ends[order, 0], np.arange(len(self.vertices) + 1))
        self._targets = ends[order, 1]
        self._weights = np.array(list(weights.values()), dtype=np.float64)[order]

    def edges(self, source: V) -> frozenset[tuple[int, float]] | None:
        """None if the matrix does not name it. Vertices with equal edges are equally far from any other."""
        if (vertex := self.vertices.get(source)) is None:
            return None
        listed = slice(self._starts[vertex], self._starts[vertex + 1])
        return frozenset(zip(self._targets[listed].tolist(), self._weights[listed].tolist(), strict=True))

    def distances(self, source: V) -> Floats:
        """float64, (vertices + 1,): from `source` to each vertex. The last slot, for no vertex, is UNKNOWN."""
        found = np.full(len(self.vertices) + 1, UNKNOWN)
        vertex = self.vertices.get(source)
        if vertex is not None:
            found[vertex] = 0
            if self.paths:
                self._relax(found, np.array([vertex]))
            # A listed distance stands even where a shorter path exists.
            listed = slice(self._starts[vertex], self._starts[vertex + 1])
            found[self._targets[listed]] = self._weights[listed]
        return found

    def listed(self, one: V, other: V) -> float:
        return dict(self.edges(one) or ()).get(self.vertices.get(other, -1), UNKNOWN)

    def path(self, source: V, target: V) -> list[V]:
        """The vertices, both ends included, that give `distances` its number. Empty if there is none."""
        if self.listed(source, target) != UNKNOWN:
            return [source, target]
        if not (self.paths and source in self.vertices and target in self.vertices):
            return []
        names, before, goal = list(self.vertices), dict[int, int](), self.vertices[target]
        edge = [(0.0, 0, self.vertices[source], -1)]
        while edge and goal not in before:
            distance, hops, vertex, previous = heapq.heappop(edge)
            if vertex not in before:
                before[vertex] = previous
                for other, weight in self.edges(names[vertex]) or ():
                    heapq.heappush(edge, (distance + weight, hops + 1, other, vertex))
        found = [goal] * (goal in before)
        while found and before[found[-1]] >= 0:
            found.append(before[found[-1]])
        return [names[vertex] for vertex in reversed(found)]

    def _relax(self, found: Floats, frontier: NDArray[np.intp]) -> None:
        """Bellman-Ford, following in each round only the edges of vertices that have just come nearer."""
        while len(frontier):
            degrees = self._starts[frontier + 1] - self._starts[frontier]
            edges = np.repeat(self._starts[frontier + 1] - np.cumsum(degrees), degrees) + np.arange(degrees.sum())
            targets = self._targets[edges]
            with np.errstate(over="ignore"):
                through = np.repeat(found[frontier], degrees) + self._weights[edges]
            shorter = through < found[targets]
            np.minimum.at(found, targets[shorter], through[shorter])
            frontier = np.bincount(targets[shorter]).nonzero()[0]
