"""What a cluster's declared calls cost where the pods are now.

Each call is measured at its caller's `near-level`, in its caller's metric.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Floats, Rows
from kubenear.engine.state.calls import PlacedCallers, Target, sites_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import NearCalls, ObjectName
from kubenear.model.pod import Pod
from kubenear.topology.routing import (
    DISTANCE,
    UNKNOWN_SHARE,
    Endpoints,
    Sites,
    near_level,
    near_metric,
)


class DeclaredCall(NamedTuple):
    """The calls from one workload to one target, as far as they are measured in one way."""

    workload: ObjectName
    target: Target
    measure: NearCalls
    """It has only a level and a metric, and both are set."""
    callers: tuple[tuple[Pod, float], ...]
    """Each placed pod with its share of the weight."""
    endpoints: tuple[Pod, ...]
    """The target's placed pods. With none, the call costs nothing."""

    @property
    def weight(self) -> float:
        return sum(weight for _, weight in self.callers)


class Cost(NamedTuple):
    known: float
    """The sum of weight times distance, over the traffic whose distance is known."""
    unknown_weight: float
    """The weight of the rest."""


def measure_of(near: NearCalls, cluster: Cluster) -> NearCalls:
    """Its level and its metric alone, with the defaults filled in."""
    return NearCalls(level=near_level(near, cluster.network), metric=near_metric(near, cluster.network))


def declared_calls(cluster: Cluster, targets: Iterable[ObjectName] | None = None) -> list[DeclaredCall]:
    """Those of the placed pods, to these targets or to any, in the order of their targets."""
    index, found = cluster.lasting(PlacedCallers), []
    for name in index.targets if targets is None else sorted(targets):
        target = Target.named(name, cluster)
        endpoints = tuple(target.placed_pods(cluster))
        alike: dict[tuple[ObjectName, NearCalls], list[tuple[Pod, float]]] = {}
        for call in index.shared_calls_to(name):
            alike.setdefault((call.workload, measure_of(call.near, cluster)), []).append((call.caller, call.weight))
        for (workload, measure), callers in alike.items():
            found.append(DeclaredCall(workload, target, measure, tuple(callers), endpoints))
    return found


def rows_of_call(cluster: Cluster, call: DeclaredCall) -> Rows:
    """The known nodes at either end, each once."""
    names = {pod.node for pod in call.endpoints} | {pod.node for pod, _ in call.callers}
    return np.array(sorted(cluster.nodes.rows[name] for name in names if name in cluster.nodes.rows), dtype=np.intp)


def endpoints_at(cluster: Cluster, sites: Sites, target: Target, pods: Iterable[Pod]) -> Endpoints:
    endpoints = Endpoints(sites, target.routing)
    for site, count in Counter(sites.of_row(cluster.nodes.rows.get(pod.node)) for pod in pods).items():
        endpoints.add(site, count)
    return endpoints


def figures_of_call(cluster: Cluster, call: DeclaredCall, sites: Sites) -> Floats:
    """The weighted sum of its callers' figures: float64, (4,). `sites` has to tell all of its nodes apart."""
    if not call.endpoints:
        return np.zeros(4)
    mean = endpoints_at(cluster, sites, call.target, call.endpoints).mean()
    at = [sites.of_row(cluster.nodes.rows.get(pod.node)) for pod, _ in call.callers]
    return np.asarray(mean[:, at] @ np.array([weight for _, weight in call.callers]))


def cost_of_call(cluster: Cluster, call: DeclaredCall) -> Cost:
    figures = figures_of_call(cluster, call, sites_of(cluster, call.measure, rows_of_call(cluster, call)))
    return Cost(figures.item(DISTANCE), figures.item(UNKNOWN_SHARE))


def total_cost(cluster: Cluster, targets: Iterable[ObjectName] | None = None) -> Cost:
    costs = [cost_of_call(cluster, call) for call in declared_calls(cluster, targets)]
    return Cost(round(sum(each.known for each in costs), 9), round(sum(each.unknown_weight for each in costs), 9))
