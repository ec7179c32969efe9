"""How far each domain is from what one near term asks a pod to be near."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from kubenear.model.labels import HOSTNAME
from kubenear.model.network import NearAnchors, Nearness, NearPeers, NearTerm
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats
from kubenear.topology.network import Network, rounded


def level_of(term: NearTerm, network: Network) -> str:
    """The level at which a valid term measures: the narrowest of its keys."""
    return max(term.keys, key=lambda key: _depth(key, network))


def _depth(key: str, network: Network) -> float:
    """How many levels are wider. A key that is no level counts as just wider than the hostname."""
    keys = network.domains.keys
    if key in keys:
        return keys.index(key)
    return (keys.index(HOSTNAME) if HOSTNAME in keys else len(keys)) - 0.5


def widest_first(nearness: Nearness, network: Network) -> Nearness:
    """The same with several terms about peers in the order of their levels. The limit holds at the widest alone."""
    terms = [term for term in nearness.terms if isinstance(term, NearPeers)]
    if len(terms) < 2 or len(terms) < len(nearness.terms):
        return nearness
    limit = next((term.max_distance for term in terms if term.max_distance is not None), None)
    widest, *narrower = sorted(terms, key=lambda term: _depth(term.level, network))
    unlimited = (replace(term, max_distance=None) for term in narrower)
    return Nearness((replace(widest, max_distance=limit), *unlimited), nearness.metric)


def metric_of(nearness: Nearness, network: Network) -> str:
    return nearness.metric or network.default_metric


class Limit(Struct, frozen=True, cache_hash=True):
    """A max-distance, with where and how it is measured."""

    level: str
    metric: str
    most: float

    @staticmethod
    def of(term: NearTerm, metric: str, network: Network) -> "Limit | None":
        if term.max_distance is None:
            return None
        return Limit(level_of(term, network), metric, round(term.max_distance, 9))


class Reach:
    """Each domain's distance, with the figures that break ties. All are float64, (domains + 1,)."""

    def __init__(self, network: Network, key: str, metric: str, target: str, start: float, ties: int) -> None:
        self._network, self._metric = network, metric
        self.target = target
        """What messages call the thing that distances are measured from."""
        self.level = network.domains.level(key)
        self.farthest: Floats = np.full(len(self.level) + 1, start)
        self.farthest[NOWHERE] = UNKNOWN
        self._ties = [self.farthest.copy() for _ in range(ties)]

    @staticmethod
    def to_anchors(network: Network, term: NearAnchors, metric: str) -> "Reach":
        """The distance to the nearest anchor. Ties go by label distance."""
        key, anchors = network.anchors(term.labels)
        target = " or ".join(value for each, value in term.labels if each == key)
        reach = Reach(network, key, metric, target, UNKNOWN, ties=1)
        best, best_label = reach.farthest, reach._ties[0]
        for anchor in anchors:
            distances, labels = network.distances(key, anchor, metric), network.label_distances(key, anchor)
            nearer = (distances < best) | ((distances == best) & (labels < best_label))
            best[nearer], best_label[nearer] = distances[nearer], labels[nearer]
        return reach

    @staticmethod
    def to_peers(network: Network, key: str, metric: str) -> "Reach":
        """The distance to the farthest peer added. Ties go by the sum of distances, then of label distances."""
        return Reach(network, key, metric, "the farthest peer", 0.0, ties=2)

    def add_peers(self, row: int | None, count: int) -> None:
        """Take in peers on the node of that row, or on a node that is not known."""
        key = self.level.key
        source = key, NOWHERE if row is None else self.level.of_node.item(row)
        distances = self._network.distances(key, source, self._metric)
        np.maximum(self.farthest, distances, out=self.farthest)
        with np.errstate(over="ignore"):
            self._ties[0] += distances * count
        self._ties[1] += self._network.label_distances(key, source) * count

    def at(self, row: int) -> float:
        return float(self.farthest[self.level.of_node[row]])

    def nearest(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Those of the nodes that no other is nearer than."""
        domains = self.level.of_node.take(rows)
        for index, figures in enumerate((self.farthest, *self._ties)):
            values = figures.take(domains)
            if index:
                values = rounded(values)
            keep = (values == values.min()).nonzero()[0]
            rows, domains = rows.take(keep), domains.take(keep)
        return rows
