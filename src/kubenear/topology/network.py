"""Distances between the domains of one level, from the matrix and the labels."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from kubenear.model.diagnostic import quoted, some
from kubenear.model.network import DEFAULT_LEVELS, HOP_COUNT, Matrix
from kubenear.topology.domains import NOWHERE, Domains
from kubenear.topology.graph import UNKNOWN, Floats, Graph
from kubenear.topology.presets import spelt_out

Vertex = tuple[str, int] | str
"""A domain, as (level, number), or the name of something that no node carries."""

_CACHED_VALUES = 4_000_000


def rounded(distances: Floats) -> Floats:
    """To the 9 decimals at which distances are compared. Large values have no such digits to lose."""
    return np.where(distances < 1e15, np.minimum(distances, 1e15).round(9), distances)


class Network:
    """One matrix laid over one set of nodes. A change to either makes a new Network.

    Every row returned is float64, (domains + 1,), ends in UNKNOWN for NOWHERE, and must not be written to.
    """

    def __init__(
        self, node_labels: Sequence[Mapping[str, str]], matrix: Matrix | None, levels: Sequence[str] | None = None
    ) -> None:
        self.matrix = matrix or Matrix()
        self.domains = Domains(spelt_out(levels or self.matrix.levels or DEFAULT_LEVELS, node_labels), node_labels)
        self._graphs: dict[str, Graph[Vertex]] = {}
        self._vertex_numbers: dict[tuple[str, str], NDArray[np.intp]] = {}
        cache = lru_cache(maxsize=max(64, _CACHED_VALUES // (len(node_labels) + 1)))
        self.distances = cache(self._distances)
        self.label_distances = cache(self._label_distances)
        self.families = cache(self._families)
        self.direct = cache(self._listed_or_path)

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        return tuple(sorted({link.metric for link in self.matrix.links}))

    @property
    def default_metric(self) -> str:
        return self.metrics[0] if len(self.metrics) == 1 else HOP_COUNT

    @cached_property
    def fits(self) -> dict[str, list[tuple[str, int]]]:
        """The domains that each name in the matrix fits."""
        names = {name for link in self.matrix.links for name in (link.source, link.target)}
        return {name: self.domains.named(name) for name in sorted(names)}

    def warnings(self) -> list[str]:
        return [self.ambiguity(name) for name, found in self.fits.items() if len(found) > 1]

    def ambiguity(self, name: str) -> str:
        choices = some((self.domains.level(key).full_name(number) for key, number in self.fits[name]), 8)
        return (
            f"the matrix name {quoted(name)} fits several domains, so its entries are set aside; write one of {choices}"
        )

    def name_of(self, vertex: Vertex) -> str:
        return vertex if isinstance(vertex, str) else self.domains.level(vertex[0]).name(vertex[1])

    def anchors(self, items: Sequence[tuple[str, str]]) -> tuple[str, list[Vertex]]:
        """The level that KEY=VALUE items measure at, and everything that they name."""
        wanted: dict[str, set[str]] = {}
        for key, value in items:
            wanted.setdefault(key, set()).add(value)
        key = max(wanted, key=self.domains.keys.index)
        level, keys = self.domains.level(key), (*self.domains.wider(key), key)
        found: list[Vertex] = []
        for value in sorted(wanted[key]):
            for number in level.by_value.get(value, ()):
                path = dict(zip(keys, level.paths[number], strict=True))
                if all(path.get(each) in values for each, values in wanted.items()):
                    found.append((key, number))
        for name, domains in self.fits.items():
            # A name with no nodes may be qualified in part. It is meant unless a part says otherwise.
            parts = zip(reversed(keys), reversed(name.split("/")), strict=False)
            if not domains and all(part in wanted.get(each, (part,)) for each, part in parts):
                found.append(name)
        return key, found

    def _families(self, key: str, metric: str) -> NDArray[np.intp]:
        """intp, (domains + 1,). Domains of one family are equally far from each other, and from any other."""
        parents = [self.domains.parents(key, wider).tolist() for wider in self.domains.wider(key)]
        graph, numbers = self.graph(metric), dict[object, int]()
        traits = [
            (graph.edges((key, domain)), *(each[domain] for each in parents))
            for domain in range(len(self.domains.level(key)))
        ]
        return np.array([numbers.setdefault(each, len(numbers)) for each in (*traits, None)], dtype=np.intp)

    def _label_distances(self, key: str, source: Vertex) -> Floats:
        row = np.full(len(self.domains.level(key)) + 1, UNKNOWN)
        if not isinstance(source, str) and source[1] != NOWHERE:
            row[:-1] = 1
            for wider in self.domains.wider(key):
                parents = self.domains.parents(key, wider)
                row[:-1] += (parents != parents[source[1]]) | (parents == NOWHERE)
            row[source[1]] = 0
        return row

    def _distances(self, key: str, source: Vertex, metric: str) -> Floats:
        """From `source` to each domain of level `key`, by the first rule that gives a distance."""
        if not self.matrix.links:
            return self.label_distances(key, source)
        row = self.direct(key, source, metric).copy()
        if isinstance(source, str) or source[1] == NOWHERE:
            return rounded(row)
        row[source[1]] = 0
        domains, above = row[:-1], []
        for wider in reversed(self.domains.wider(key)):
            parents = self.domains.parents(key, wider)
            if (own := int(parents[source[1]])) != NOWHERE:
                others = self.direct(wider, (wider, own), metric).copy()
                others[own] = UNKNOWN
                above.append((parents == own, others.min()))
                # Domains under different parents are as far apart as their parents.
                np.copyto(domains, others[parents], where=domains == UNKNOWN)
        for siblings, nearest_other in above:
            # Domains under one parent are no farther apart than that parent is from its nearest neighbour.
            domains[siblings & (domains == UNKNOWN)] = nearest_other
        return rounded(row)

    def _listed_or_path(self, key: str, source: Vertex, metric: str) -> Floats:
        graph = self.graph(metric)
        if (key, metric) not in self._vertex_numbers:
            numbers = [graph.vertices.get((key, number), -1) for number in range(len(self.domains.level(key)))]
            self._vertex_numbers[key, metric] = np.array([*numbers, -1], dtype=np.intp)
        return graph.distances(source)[self._vertex_numbers[key, metric]]

    def graph(self, metric: str) -> Graph[Vertex]:
        if metric not in self._graphs:
            vertices: dict[str, Vertex] = {
                name: found[0] if found else name for name, found in self.fits.items() if len(found) <= 1
            }
            links = (
                (vertices[link.source], vertices[link.target], link.distance)
                for link in self.matrix.links
                if link.metric == metric and link.source in vertices and link.target in vertices
            )
            paths = metric == HOP_COUNT if self.matrix.paths is None else self.matrix.paths
            self._graphs[metric] = Graph(links, paths)
        return self._graphs[metric]
