"""The pods behind a node's distance, for a pod with `near`."""

from collections.abc import Iterable
from typing import NamedTuple

from kubenear.engine.calls.costs import endpoints_at
from kubenear.engine.state.calls import PlacedCallers, Target, names_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import NearCalls
from kubenear.model.network import plain_number
from kubenear.model.pod import Pod
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.routing import known_or_not


class PodDistance(NamedTuple):
    pod: Pod
    distance: float | None


class CallDistances(NamedTuple):
    target: Target
    has_pods: bool
    reached: list[PodDistance]
    """The pods that the call can be routed to, the nearest first."""


def distances_from(
    cluster: Cluster, pod: Pod, near: NearCalls, row: int
) -> tuple[list[CallDistances], list[PodDistance]]:
    """From one node: the pod's own calls, the heaviest first, and with `callers` the pods that call it."""
    index = cluster.lasting(PlacedCallers)
    sites = index.all_sites(near, per_node=True)
    distances = known_or_not(sites.figures(sites.of_row(row)))

    def site_of(other: Pod) -> int:
        return sites.of_row(cluster.nodes.rows.get(other.node))

    def nearest_first(pods: Iterable[Pod]) -> list[PodDistance]:
        found = [(each, distances.item(site_of(each))) for each in pods]
        found.sort(key=lambda each: each[1])
        return [PodDistance(each, None if far == UNKNOWN else plain_number(far)) for each, far in found]

    calls = []
    for name, _ in sorted(near.made_from(pod.namespace), key=lambda call: -call.weight):
        target = Target.named(name, cluster)
        pods = target.placed_pods(cluster)
        reached = set(endpoints_at(cluster, sites, target, pods).reached_from(sites.of_row(row)))
        calls.append(
            CallDistances(target, bool(pods), nearest_first(each for each in pods if site_of(each) in reached))
        )
    names = names_of(pod, cluster) if near.follows_callers else []
    callers = {call.caller.key: call.caller for name in names for call in index.calls_to(name)}
    return calls, nearest_first(callers.values())
