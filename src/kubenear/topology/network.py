"""Distances between the domains of one level, from the matrix and the labels."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kubenear.model.diagnostic import quoted, some
from kubenear.model.network import DEFAULT_LEVELS, HOP_COUNT, Matrix
from kubenear.topology.arrays import read_only
from kubenear.topology.domains import NOWHERE, Domains
from kubenear.topology.graph import UNKNOWN, Floats, Graph
from kubenear.topology.presets import bears_on_preset, expand_preset

Vertex = tuple[str, int] | str
"""A domain, as (level, number), or the name of something that no node carries."""

_CACHED_VALUES = 4_000_000


class DistanceRule(Enum):
    """The ways in which a matrix gives the distance between two domains of one level."""

    SAME_DOMAIN = auto()
    """It is 0."""
    DIRECT = auto()
    """The matrix lists the pair, or has a path between the two."""
    DIFFERENT_PARENTS = auto()
    """Domains in different wider domains are as far apart as those are."""
    SAME_PARENT = auto()
    """Domains in one wider domain are no farther apart than that one is from its nearest neighbour."""


class RuleResult(NamedTuple):
    """What one rule, applied at one level, says about the distances from one source."""

    rule: DistanceRule
    distances: Floats
    """float64, (domains,): UNKNOWN where the rule gives none."""
    level: str
    origin: Vertex
    """The source, or its parent at `level`."""
    nearest: int = NOWHERE
    """For SAME_PARENT, the other domain of `level` that is nearest to `origin`."""


def rounded(distances: Floats) -> Floats:
    """To the 9 decimals at which distances are compared. Large values have no such digits to lose."""
    return np.where(distances < 1e15, np.minimum(distances, 1e15).round(9), distances)


class Network:
    """The distances that one matrix gives on a set of nodes. Another matrix needs a new Network.

    A row of distances is float64, (domains + 1,), and ends in UNKNOWN for NOWHERE. Rows are cached, and read-only.
    """

    def __init__(
        self, node_labels: Sequence[Mapping[str, str]], matrix: Matrix | None, levels: Sequence[str] | None = None
    ) -> None:
        self.matrix = matrix or Matrix()
        self._levels = levels or self.matrix.levels or DEFAULT_LEVELS
        self.domains = Domains(expand_preset(self._levels, node_labels), node_labels)
        self._names = sorted({name for link in self.matrix.links for name in (link.source, link.target)})
        self._name_ends = {name.rpartition("/")[2] for name in self._names}
        self._graphs_by_name: dict[str, tuple[dict[str, str], Graph[str]]] = {}
        """For each metric, the one name that stands for each name's vertex, and the graph over those."""
        self._versions: Counter[str] = Counter()
        """For each level, it counts the changes after which its cached rows are void."""
        self._cached = lru_cache(maxsize=max(256, 3 * _CACHED_VALUES // (len(node_labels) + 1)))(self._compute)
        self._fit_names()

    def _fit_names(self) -> None:
        self.fits = {name: self.domains.named(name) for name in self._names}
        """For each name in the matrix, the domains that it matches. A name that matches several is not used."""
        self._named_levels = {key for found in self.fits.values() for key, _ in found}
        self._names_without_nodes = [name for name, found in self.fits.items() if not found]
        self._graphs: dict[str, Graph[Vertex]] = {}

    def reads(self, key: str) -> bool:
        """Whether a node label with this key bears on anything that has been worked out."""
        return self.domains.reads(key) or bears_on_preset(self._levels, key)

    def change_node(self, row: int, old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> bool:
        """Follow a change to the list of labels, with None for no node. False if a new Network is needed."""
        if any(bears_on_preset(self._levels, key) and key not in self.domains.keys for key in new or ()):
            return False
        changed = self.domains.change_node(row, old, new)
        if changed is None:
            return False
        values = {labels.get(key) for labels in (old or {}, new or {}) for key in changed}
        if changed & self._named_levels or not values.isdisjoint(self._name_ends):
            self._fit_names()
            self._cached.cache_clear()
        self._versions.update(key for key in self.domains.keys if not changed.isdisjoint(self.domains.wider(key)))
        self._versions.update(changed)
        return True

    def distances(self, key: str, source: Vertex, metric: str) -> Floats:
        """From `source` to each domain of level `key`, by the first rule that gives a distance."""
        return self._cached(self._distances, self._versions[key], key, source, metric)

    def label_distances(self, key: str, source: Vertex) -> Floats:
        """From `source` to each other domain of level `key`: 1, plus 1 for each wider level at which they are apart."""
        return self._cached(self._label_distances, self._versions[key], key, source)

    def families(self, key: str, metric: str) -> NDArray[np.intp]:
        """intp, (domains + 1,). Domains of one family are equally far from each other, and from any other."""
        return self._cached(self._families, self._versions[key], key, metric)

    def _direct_distances(self, key: str, source: Vertex, metric: str) -> Floats:
        return self._cached(self._listed_or_path, self._versions[key], key, source, metric)

    @staticmethod
    def _compute(compute: Callable[..., NDArray[Any]], _version: int, *arguments: Hashable) -> NDArray[Any]:
        return compute(*arguments)

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        return tuple(sorted({link.metric for link in self.matrix.links}))

    @property
    def default_metric(self) -> str:
        return self.metrics[0] if len(self.metrics) == 1 else HOP_COUNT

    def warnings(self) -> list[str]:
        return [self.ambiguity(name) for name, found in self.fits.items() if len(found) > 1]

    def ambiguity(self, name: str) -> str:
        choices = some((self.domains.level(key).full_name(number) for key, number in self.fits[name]), 8)
        return (
            f"the matrix name {quoted(name)} fits several domains, so its entries are set aside; write one of {choices}"
        )

    def name_of(self, vertex: Vertex) -> str:
        if isinstance(vertex, str):
            return vertex
        key, number = vertex
        return self.domains.level(key).name(number)

    def anchors(self, items: Sequence[tuple[str, str]]) -> tuple[str, list[Vertex]]:
        """The narrowest level among these KEY=VALUE items, and the domains and matrix names that match them."""
        wanted: dict[str, set[str]] = {}
        for key, value in items:
            wanted.setdefault(key, set()).add(value)
        key = max(wanted, key=self.domains.keys.index)
        level = self.domains.level(key)
        keys = (*self.domains.wider(key), key)
        found: list[Vertex] = []
        for value in sorted(wanted[key]):
            for number in level.by_value.get(value, ()):
                path = dict(zip(keys, level.paths[number], strict=True))
                if all(path.get(each) in values for each, values in wanted.items()):
                    found.append((key, number))
        for name in self._names_without_nodes:
            # A name with no nodes may leave out its wider parts. It matches unless a part that it has differs.
            parts = zip(reversed(keys), reversed(name.split("/")), strict=False)
            if all(part in wanted.get(each, (part,)) for each, part in parts):
                found.append(name)
        return key, found

    def _families(self, key: str, metric: str) -> NDArray[np.intp]:
        parents = [self.domains.parents(key, wider).tolist() for wider in self.domains.wider(key)]
        graph = self.graph(metric)
        numbers: dict[object, int] = {}
        families = []
        for domain in range(len(self.domains.level(key))):
            traits = (graph.edges((key, domain)), *(each[domain] for each in parents))
            families.append(numbers.setdefault(traits, len(numbers)))
        of_nowhere = len(numbers)
        return read_only(np.array([*families, of_nowhere], dtype=np.intp))

    def levels_apart(self, key: str, number: int) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each level above `key`, widest first, with the domains that do not share a parent there with this one."""
        for wider in self.domains.wider(key):
            parents = self.domains.parents(key, wider)
            yield wider, (parents != parents[number]) | (parents == NOWHERE)

    def _label_distances(self, key: str, source: Vertex) -> Floats:
        row = np.full(len(self.domains.level(key)) + 1, UNKNOWN)
        number = _domain_number(source)
        if number != NOWHERE:
            distances = row[:-1]
            distances.fill(1)
            for _, apart in self.levels_apart(key, number):
                distances += apart
            distances[number] = 0
        return read_only(row)

    def _distances(self, key: str, source: Vertex, metric: str) -> Floats:
        if not self.matrix.links:
            return self.label_distances(key, source)
        row = np.full(len(self.domains.level(key)) + 1, UNKNOWN)
        distances = row[:-1]
        unknown = np.ones(len(distances), dtype=np.bool_)
        for result in self.apply_rules(key, source, metric):
            np.copyto(distances, result.distances, where=unknown)
            unknown = distances == UNKNOWN
            if not np.count_nonzero(unknown):
                break
        return read_only(rounded(row))

    def apply_rules(self, key: str, source: Vertex, metric: str) -> Iterator[RuleResult]:
        """What each rule gives from `source` to the domains of level `key`, in the order in which the rules apply."""
        number = _domain_number(source)
        if number != NOWHERE:
            to_itself = np.full(len(self.domains.level(key)), UNKNOWN)
            to_itself[number] = 0
            yield RuleResult(DistanceRule.SAME_DOMAIN, to_itself, key, source)
        if source in self.graph(metric).vertices:
            yield RuleResult(DistanceRule.DIRECT, self._direct_distances(key, source, metric)[:-1], key, source)
        if number != NOWHERE:
            yield from self._apply_parent_rules(key, number, metric)

    def _apply_parent_rules(self, key: str, number: int, metric: str) -> Iterator[RuleResult]:
        """DIFFERENT_PARENTS at each wider level, the narrowest first, and only then SAME_PARENT likewise."""
        levels = []
        for wider in reversed(self.domains.wider(key)):
            parents = self.domains.parents(key, wider)
            own = parents.item(number)
            if (wider, own) in self.graph(metric).vertices:
                to_others = self._direct_distances(wider, (wider, own), metric).copy()
                to_others[own] = UNKNOWN
                levels.append((wider, parents, own, to_others))
                yield RuleResult(DistanceRule.DIFFERENT_PARENTS, to_others[parents], wider, (wider, own))
        for wider, parents, own, to_others in levels:
            nearest = int(to_others.argmin())
            by_parent = np.full(len(to_others), UNKNOWN)
            by_parent[own] = to_others[nearest]
            yield RuleResult(DistanceRule.SAME_PARENT, by_parent[parents], wider, (wider, own), nearest)

    def _listed_or_path(self, key: str, source: Vertex, metric: str) -> Floats:
        """From `source` to each domain of level `key`, as far as the matrix lists the pair or has a path."""
        numbers = self._cached(self._vertex_numbers, self._versions[key], key, metric)
        row: Floats = self.graph(metric).distances(source)[numbers]
        return read_only(row)

    def _vertex_numbers(self, key: str, metric: str) -> NDArray[np.intp]:
        """intp, (domains + 1,): each domain's number in the graph, or -1."""
        vertices = self.graph(metric).vertices
        numbers = [vertices.get((key, number), -1) for number in range(len(self.domains.level(key)))]
        return read_only(np.array([*numbers, -1], dtype=np.intp))

    def graph(self, metric: str) -> Graph[Vertex]:
        """The matrix's entries of one metric, without those that have an ambiguous name."""
        if metric not in self._graphs:
            vertices: dict[str, Vertex] = {
                name: found[0] if found else name for name, found in self.fits.items() if len(found) <= 1
            }
            name_of = {vertex: name for name, vertex in vertices.items()}
            standing_for = {name: name_of[vertex] for name, vertex in vertices.items()}
            self._graphs[metric] = self._graph_by_name(metric, standing_for).renamed(vertices)
        return self._graphs[metric]

    def _graph_by_name(self, metric: str, standing_for: dict[str, str]) -> Graph[str]:
        """It is kept, with its shortest paths, until a name becomes ambiguous or two come to mean one domain."""
        known = self._graphs_by_name.get(metric)
        if known is None or known[0] != standing_for:
            links = (
                (standing_for[link.source], standing_for[link.target], link.distance)
                for link in self.matrix.links
                if link.metric == metric and link.source in standing_for and link.target in standing_for
            )
            paths = metric == HOP_COUNT if self.matrix.paths is None else self.matrix.paths
            known = self._graphs_by_name[metric] = standing_for, Graph(links, paths)
        return known[1]


def _domain_number(vertex: Vertex) -> int:
    """NOWHERE for a name that no node carries."""
    if isinstance(vertex, str):
        return NOWHERE
    _, number = vertex
    return number
