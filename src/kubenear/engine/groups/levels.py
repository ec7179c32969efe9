"""The levels at which a group's distances are measured."""

from collections.abc import Sequence

from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.state.cluster import Cluster
from kubenear.model.network import Nearness, NearPeers
from kubenear.model.pod import Pod
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import Limit, metric_of, widest_first
from kubenear.topology.shape import domain_of


def distance_specs_of(cluster: Cluster, nearness: Nearness, placed: Sequence[Pod]) -> list[DistanceSpec]:
    """One for each term about peers, the widest first. A narrower level that no node carries is left out."""
    network, specs = cluster.network, list[DistanceSpec]()
    metric = metric_of(nearness, network)
    rows = [cluster.nodes.rows.get(pod.node) for pod in placed if not pod.network.is_outside]
    for term in widest_first(nearness, network).terms:
        if isinstance(term, NearPeers):
            level, limit = network.domains.level(term.level), Limit.of(term, metric, network)
            if len(level) or not specs:
                held = tuple(sorted({domain_of(level, row) for row in rows}))
                specs.append(DistanceSpec(network, term.level, metric, limit.most if limit else UNKNOWN, held))
    return specs


def distance_spec_of(cluster: Cluster, nearness: Nearness, placed: Sequence[Pod]) -> DistanceSpec | None:
    """That of the widest level, at which the group's diameter is measured. None if its members need not be near."""
    return next(iter(distance_specs_of(cluster, nearness, placed)), None)
