"""One figure for how far the placed pods are from what they ask to be near.

It is the cost of the declared calls, plus each pod's distance to its anchor or its mean distance to its peers.
"""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from kubenear.engine.arrays import Floats, Mask
from kubenear.engine.queries.call_costs import Cost, CostChange, cost_change_by_node, total_cost
from kubenear.engine.state.calls import PlacedCallers
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import is_peer, own_peer_set
from kubenear.model.calls import NearCalls
from kubenear.model.network import NO_ANNOTATIONS, NearAnchors, NearPeers, NearTerm
from kubenear.model.pod import Pod
from kubenear.topology.faults import fault_in
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import Reach, metric_of, widest_first
from kubenear.topology.routing import DISTANCE, UNKNOWN_SHARE


def ranking_term(cluster: Cluster, pod: Pod) -> tuple[NearTerm, str] | None:
    """The anchor or the peers by which the pod ranks nodes, with the metric. None if it has no usable one."""
    if pod.network is NO_ANNOTATIONS:
        return None
    stated, network = cluster.groups.annotations_for(pod), cluster.network
    if not stated.nearness.terms or stated.is_outside or fault_in(stated, network, own_peer_set(pod) is not None):
        return None
    term = widest_first(stated.nearness, network).terms[0]
    if isinstance(term, NearPeers) and term.level not in network.domains.carried:
        return None
    return term, metric_of(stated.nearness, network)


def placement_cost(cluster: Cluster) -> Cost:
    known, unknown = total_cost(cluster)
    alike: dict[Hashable, list[Pod]] = {}
    for pod in cluster.pods.by_key.values():
        if pod.network is not NO_ANNOTATIONS and not pod.terminating and pod.node in cluster.nodes.rows:
            alike.setdefault((pod.network, own_peer_set(pod), pod.owner), []).append(pod)
    for pods in alike.values():
        rows = [cluster.nodes.rows[pod.node] for pod in pods]
        # A pod is among the peers that are measured, at no distance from itself, but not among those that share.
        figures = _own_figures(cluster, pods[0], _peers(cluster, pods[0]), not_sharing=1).take(rows, axis=1)
        known, unknown = known + float(figures[DISTANCE].sum()), unknown + float(figures[UNKNOWN_SHARE].sum())
    return Cost(round(known, 9), round(unknown, 9))


def placement_cost_change(cluster: Cluster, pod: Pod) -> CostChange:
    """How `placement_cost` would change if this placed pod were on each node instead. Filters are not asked."""
    of_calls = cost_change_by_node(cluster, pod)
    if pod.network.near and pod.network.group is None and not pod.network.group_labels:
        return of_calls  # Its peers are its replicas, and `near` does not go with `affinity`.
    peers = [each for each in _peers(cluster, pod) if each.key != pod.key]
    figures = _own_figures(cluster, pod, peers)
    by_annotations: dict[Hashable, list[Pod]] = {}
    for peer in peers:
        by_annotations.setdefault(peer.network, []).append(peer)
    for alike in by_annotations.values():
        found = ranking_term(cluster, alike[0])
        if found and isinstance(found[0], NearPeers):
            figures += _sum_of_distances(cluster, found[0].level, found[1], alike) / len(peers)
    change = figures - figures[:, [cluster.nodes.rows[pod.node]]]
    return CostChange(
        (of_calls.known + change[DISTANCE]).round(9), (of_calls.unknown_weight + change[UNKNOWN_SHARE]).round(9)
    )


def _peers(cluster: Cluster, pod: Pod) -> list[Pod]:
    """Its placed peers, and itself."""
    peer_set = own_peer_set(pod)
    placed = cluster.pods.peers.get(peer_set, {}) if peer_set else {}
    return [each for each in placed.values() if is_peer(each, peer_set, pod.owner) and not each.network.is_outside]


def _own_figures(cluster: Cluster, pod: Pod, peers: list[Pod], not_sharing: int = 0) -> Floats:
    """On each node, the known part of the pod's distance and the share that is unknown: float64, (2, nodes)."""
    term, metric = ranking_term(cluster, pod) or (None, "")
    if isinstance(term, NearAnchors):
        reach = Reach.to_anchors(cluster.network, term, metric)
        distances = reach.farthest.take(reach.level.of_node)
        return np.array([np.where(distances == UNKNOWN, 0.0, distances), distances == UNKNOWN], dtype=np.float64)
    if isinstance(term, NearPeers) and len(peers) > not_sharing:
        return _sum_of_distances(cluster, term.level, metric, peers) / (len(peers) - not_sharing)
    return np.zeros((2, len(cluster.nodes)))


def _sum_of_distances(cluster: Cluster, level: str, metric: str, pods: list[Pod]) -> Floats:
    """From each node to these pods, in the form of `_own_figures`."""
    sites = cluster.lasting(PlacedCallers).all_sites(NearCalls(level=level, metric=metric), per_node=False)
    total = np.zeros((2, len(sites)))
    for site, count in Counter(sites.of_row(cluster.nodes.rows.get(pod.node)) for pod in pods).items():
        total += sites.figures(site)[[DISTANCE, UNKNOWN_SHARE]] * count
    return total.take(sites.of_node, axis=1)


def has_cheaper_node(change: CostChange, min_gain: float) -> bool:
    """Whether `is_gain` holds for any node."""
    return bool(_gains(change, min_gain).any())


def is_gain(change: CostChange, row: int, min_gain: float) -> bool:
    """Whether the cost falls by `min_gain` or more, and by more than 0, with no distance becoming unknown.

    With a `min_gain` of 0 it is also a gain that an unknown distance becomes known, since unknown ranks last.
    """
    return bool(_gains(change, min_gain)[row])


def _gains(change: CostChange, min_gain: float) -> Mask:
    lower = (change.known < 0) & (-change.known >= min_gain) & (change.unknown_weight <= 0)
    return lower if min_gain else lower | (change.unknown_weight < 0)
