"""What a cluster's declared calls cost where the pods are now, and what moving one pod would change.

Each call is measured at its caller's `near-level`, in its caller's metric.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Floats, Rows
from kubenear.engine.queries.topology_check import compliance
from kubenear.engine.state.calls import PlacedCallers, Target, names_of, sites_of, usable_near, workload_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import NearCalls, ObjectName, Scope
from kubenear.model.pod import Pod
from kubenear.topology.routing import (
    DISTANCE,
    UNKNOWN_SHARE,
    Endpoints,
    IncomingCalls,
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


class CostChange(NamedTuple):
    """The two parts of a Cost, for each node: float64, (nodes,)."""

    known: Floats
    unknown_weight: Floats


def _measure_of(near: NearCalls, cluster: Cluster) -> NearCalls:
    return NearCalls(level=near_level(near, cluster.network), metric=near_metric(near, cluster.network))


def declared_calls(cluster: Cluster) -> list[DeclaredCall]:
    """Those of the placed pods, in the order of their targets."""
    index, found = cluster.lasting(PlacedCallers), []
    for name in index.targets:
        target = Target.named(name, cluster)
        endpoints = tuple(target.placed_pods(cluster))
        alike: dict[tuple[ObjectName, NearCalls], list[tuple[Pod, float]]] = {}
        for call in index.shared_calls_to(name):
            alike.setdefault((call.workload, _measure_of(call.near, cluster)), []).append((call.caller, call.weight))
        for (workload, measure), callers in alike.items():
            found.append(DeclaredCall(workload, target, measure, tuple(callers), endpoints))
    return found


def rows_of_call(cluster: Cluster, call: DeclaredCall) -> Rows:
    """The known nodes at either end, each once."""
    names = {pod.node for pod in call.endpoints} | {pod.node for pod, _ in call.callers}
    return np.array(sorted(cluster.nodes.rows[name] for name in names if name in cluster.nodes.rows), dtype=np.intp)


def endpoints_at(cluster: Cluster, sites: Sites, target: Target, pods: tuple[Pod, ...] | list[Pod]) -> Endpoints:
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


def total_cost(cluster: Cluster) -> Cost:
    costs = [cost_of_call(cluster, call) for call in declared_calls(cluster)]
    return Cost(round(sum(each.known for each in costs), 9), round(sum(each.unknown_weight for each in costs), 9))


def cost_change_by_node(cluster: Cluster, pod: Pod) -> CostChange:
    """How `total_cost` would change if this placed pod were on each node instead. Filters are not asked.

    The calls to the pod count whether or not it has `callers`. Its node has to be known.
    """
    figures = np.zeros((4, len(cluster.nodes)))
    with cluster.trial():
        cluster.set_pod(pod.key, None)
        for sites, by_site in (*_calls_from(cluster, pod), *_calls_to(cluster, pod)):
            figures += by_site.take(sites.of_node, axis=1)
    change = (figures - figures[:, [cluster.nodes.rows[pod.node]]]).round(9)
    return CostChange(change[DISTANCE], change[UNKNOWN_SHARE])


def _all_sites(cluster: Cluster, near: NearCalls, target: Target) -> Sites:
    return cluster.lasting(PlacedCallers).all_sites(near, per_node=Scope.NODE in target.routing.scopes)


def _calls_from(cluster: Cluster, pod: Pod) -> Iterator[tuple[Sites, Floats]]:
    near = usable_near(pod, cluster)
    if near is None:
        return
    replicas = cluster.lasting(PlacedCallers).replica_count(workload_of(pod, cluster)) + 1
    for name, weight in near.made_from(pod.namespace):
        target = Target.named(name, cluster)
        sites = _all_sites(cluster, near, target)
        endpoints = endpoints_at(cluster, sites, target, target.placed_pods(cluster))
        if endpoints.count or target.has(pod):
            yield sites, endpoints.mean(caller_is_one=target.has(pod)) * (weight / replicas)


def _calls_to(cluster: Cluster, pod: Pod) -> Iterator[tuple[Sites, Floats]]:
    joined = workload_of(pod, cluster) if pod.network.near else None
    for name in names_of(pod, cluster):
        target = Target.named(name, cluster)
        weights: defaultdict[Sites, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        for call in cluster.lasting(PlacedCallers).shared_calls_to(name, joined):
            sites = _all_sites(cluster, call.near, target)
            weights[sites][sites.of_row(cluster.nodes.rows.get(call.caller.node))] += call.weight
        for sites, by_site in weights.items():
            at = [sites.of_row(cluster.nodes.rows.get(each.node)) for each in target.placed_pods(cluster)]
            counts = np.bincount(np.array(at, dtype=np.intp), minlength=len(sites)).astype(np.float64)
            yield sites, IncomingCalls(sites, target.routing, by_site).with_one_more_pod(counts)


def broken_rules(cluster: Cluster) -> dict[str, str]:
    """The keys of the placed pods that break a hard topology rule now, each with what is wrong.

    A pod whose annotations cannot be used is among them, though no move would mend that.
    """
    return {key: each.breach for key, each in compliance(cluster).items() if each.breach is not None}
