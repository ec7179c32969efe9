"""How far each domain is from what a pod wants to be near, and whether its annotations make sense here."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kubenear.model.diagnostic import did_you_mean, quoted, some
from kubenear.model.network import PREFIX, TopologyAnnotations
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats
from kubenear.topology.network import Network, rounded


def fault_in(rules: TopologyAnnotations, network: Network, has_peers: bool) -> str | None:
    """What makes these annotations unusable with the cluster's levels and matrix, and how to mend it."""
    if rules.fault:
        return rules.fault
    levels = network.domains.keys
    for key in [key for key, _ in rules.anchors] or filter(None, [rules.near_peers]):
        if key in levels:
            continue
        if not rules.anchors and rules.peer_level is None:
            return f"{PREFIX}max-distance alone measures at {key}, which is not a level; name one in {PREFIX}affinity"
        fix = did_you_mean(key, levels) or f"; use one of {some(levels, 8)}, or add it to the levels"
        return f"{PREFIX}affinity: {quoted(key)} is not a level{fix}"
    if (rules.near_peers or rules.apart) and not has_peers:
        name = "anti-affinity" if not rules.near_peers else "affinity" if rules.peer_level else "max-distance"
        return f"{PREFIX}{name} refers to peers, but the pod has no controller and no group; set {PREFIX}group"
    if rules.group_size and not has_peers:
        return f"{PREFIX}group-size needs a group, but the pod has no controller; set {PREFIX}group"
    if network.matrix.fault:
        return network.matrix.fault if rules.measures or rules.metric else None
    if rules.metric is not None and rules.metric not in network.metrics:
        if not network.metrics:
            return f"{PREFIX}metric: there is no matrix with {quoted(rules.metric)}; add one, or drop the annotation"
        return f"{PREFIX}metric: the matrix has no {quoted(rules.metric)}; use one of {some(network.metrics, 8)}"
    if rules.measures and network.metrics and (rules.metric or network.default_metric) not in network.metrics:
        return f"{PREFIX}metric is needed, as the matrix has no hop_count; set it to one of {some(network.metrics, 8)}"
    return None


def level_of(rules: TopologyAnnotations, network: Network) -> str | None:
    return max((key for key, _ in rules.anchors), key=network.domains.keys.index, default=rules.near_peers)


class Limit(Struct, frozen=True, cache_hash=True):
    """A max-distance, with where and how it is measured."""

    level: str
    metric: str
    most: float

    @staticmethod
    def of(rules: TopologyAnnotations, network: Network) -> "Limit | None":
        level = level_of(rules, network)
        if level is None or rules.max_distance is None:
            return None
        return Limit(level, rules.metric or network.default_metric, round(rules.max_distance, 9))


class Reach:
    """Each domain's distance, with the figures that break ties. All are float64, (domains + 1,)."""

    def __init__(self, network: Network, key: str, metric: str, target: str, start: float, ties: int) -> None:
        self._network, self._metric, self.target = network, metric, target
        self.level = network.domains.level(key)
        self.farthest: Floats = np.full(len(self.level) + 1, start)
        self.farthest[NOWHERE] = UNKNOWN
        self._ties = [self.farthest.copy() for _ in range(ties)]

    @staticmethod
    def of(rules: TopologyAnnotations, network: Network) -> "Reach | None":
        metric = rules.metric or network.default_metric
        if not rules.anchors:
            return Reach.to_peers(network, rules.near_peers, metric) if rules.near_peers else None
        key, anchors = network.anchors(rules.anchors)
        target = " or ".join(value for each, value in rules.anchors if each == key)
        reach = Reach(network, key, metric, target, UNKNOWN, ties=1)
        best, best_label = reach.farthest, reach._ties[0]
        for anchor in anchors:
            distances, labels = network.distances(key, anchor, metric), network.label_distances(key, anchor)
            nearer = (distances < best) | ((distances == best) & (labels < best_label))
            best[nearer], best_label[nearer] = distances[nearer], labels[nearer]
        return reach

    @staticmethod
    def to_peers(network: Network, key: str, metric: str) -> "Reach":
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
