"""What moving one pod would change in the cost of the declared calls, and which pods break their rules."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Floats
from kubenear.engine.calls.costs import Cost, DeclaredCall, declared_calls, endpoints_at, total_cost
from kubenear.engine.queries.topology_check import compliance
from kubenear.engine.state.calls import PlacedCallers, Target, names_of, usable_near, workload_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import NearCalls, Scope
from kubenear.model.pod import Pod
from kubenear.topology.routing import (
    DISTANCE,
    UNKNOWN_SHARE,
    IncomingCalls,
    Sites,
)

__all__ = ["Cost", "CostChange", "DeclaredCall", "broken_rules", "cost_change_by_node", "declared_calls", "total_cost"]


class CostChange(NamedTuple):
    """The two parts of a Cost, for each node: float64, (nodes,)."""

    known: Floats
    unknown_weight: Floats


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
    return {
        key: each.breach for key, each in compliance(cluster, with_distances=False).items() if each.breach is not None
    }
