"""The metrics about where pods are: the cost of the declared calls, distances at binding, and broken rules."""

import time
from collections.abc import Callable, Hashable, Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kubenear.control.actions import Bind
from kubenear.engine.calls.costs import cost_of_call, declared_calls
from kubenear.engine.queries.call_costs import broken_rules
from kubenear.engine.state.cluster import Cluster
from kubenear.model.network import PLACED_DISTANCE

_DISTANCES = (0, 0.1, 0.25, 0.5, 1, 2, 3, 4, 6, 10, 25, 100, 1000)
_QUICK_SECONDS, _REST_FACTOR = 0.05, 100
"""Figures that took longer than the first to work out are kept for so many times as long."""


class TopologyMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, cluster: Callable[[], Cluster | None]) -> None:
        """`cluster` gives None while the scheduler stands by. The gauges then have no samples."""
        self._cluster = cluster
        about = "The distance of each pod that asked to be near something, when it was bound"
        self._distances = Histogram("kubenear_placed_distance", about, buckets=_DISTANCES, registry=registry)
        self._version: Hashable = None
        self._kept_until = 0.0
        self._figures = 0.0, 0.0, 0.0, 0
        """The cost, the weight whose distance is known, the rest of the weight, and the pods that break rules."""
        registry.register(self)

    def bound(self, binding: Bind) -> None:
        if PLACED_DISTANCE in binding.annotations:
            self._distances.observe(float(binding.annotations[PLACED_DISTANCE]))

    def collect(self) -> Iterator[Metric]:
        cost = GaugeMetricFamily("kubenear_call_cost", "The sum of weight times distance over the declared calls")
        weight = GaugeMetricFamily("kubenear_call_weight", "The weight of the declared calls", labels=("distance",))
        broken = GaugeMetricFamily("kubenear_pods_breaking_rules", "Placed pods that break a hard topology rule now")
        if cluster := self._cluster():
            self._update(cluster)
            total, known, unknown, count = self._figures
            cost.add_metric((), total)
            weight.add_metric(("known",), known)
            weight.add_metric(("unknown",), unknown)
            broken.add_metric((), count)
        yield from (cost, weight, broken)

    def _update(self, cluster: Cluster) -> None:
        started, cpu_before = time.monotonic(), time.process_time()
        version = cluster.epoch, cluster.pods.journal.end, cluster.spread_selectors_version
        if version == self._version or started < self._kept_until:
            return
        total = weight = unknown = 0.0
        for call in declared_calls(cluster):
            if call.endpoints:
                cost = cost_of_call(cluster, call)
                total, weight, unknown = total + cost.known, weight + call.weight, unknown + cost.unknown_weight
        self._figures = round(total, 9), round(weight - unknown, 9), round(unknown, 9), len(broken_rules(cluster))
        took = time.process_time() - cpu_before
        self._version, self._kept_until = version, started + _REST_FACTOR * took if took > _QUICK_SECONDS else 0.0
