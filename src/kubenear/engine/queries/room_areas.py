"""The sets of nodes inside which all of some pending pods would have to lie, such as each rack."""

from collections.abc import Iterator, Sequence

import numpy as np

from kubenear.engine.arrays import Mask
from kubenear.engine.groups.membership import common_spec
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.reach import metric_of, widest_first


def areas_for(cluster: Cluster, pods: Sequence[Pod]) -> list[Mask]:
    """They only narrow a search: the filters still judge each node. For pods that may part, it is all nodes."""
    spec, network = common_spec(pods, cluster), cluster.network
    term = widest_first(spec.nearness, network).to_peers
    areas = [cluster.nodes.constant(True)]
    if len(pods) == 1:
        return areas
    if spec.shape.within:
        of_node = network.domains.level(spec.shape.within).of_node
        areas = [of_node == domain for domain in np.unique(of_node[of_node != NOWHERE])]
    elif key := _key_of_mutual_affinity(pods[0]):
        codes = cluster.nodes.label(key).codes
        areas = [codes == code for code in np.unique(codes[codes != ABSENT])]
    if term and term.max_distance is not None and term.level in network.domains.carried:
        metric = metric_of(spec.nearness, network)
        areas = [part for area in areas for part in _around_each(cluster, area, term.level, metric, term.max_distance)]
    return list({area.tobytes(): area for area in areas}.values())


def _key_of_mutual_affinity(pod: Pod) -> str | None:
    terms = (each for each in pod.spec.pod_terms if each.is_required_affinity)
    return next((each.topology_key for each in terms if each.selector and each.selector.matches(pod.labels)), None)


def _around_each(cluster: Cluster, area: Mask, level: str, metric: str, limit: float) -> Iterator[Mask]:
    """For each domain of the area, the nodes of the area that are within the limit of it."""
    of_node = cluster.network.domains.level(level).of_node
    for domain in np.unique(of_node[area & (of_node != NOWHERE)]).tolist():
        yield area & (cluster.network.distances(level, (level, domain), metric).take(of_node) <= limit)
