"""A group's place in a plan: its decisions, applied until every member has one, and a summary of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kubenear.engine.groups.decision import decide_group
from kubenear.engine.groups.domain_search import Proof
from kubenear.engine.groups.failures import GroupFailure
from kubenear.engine.groups.levels import distance_spec_of
from kubenear.engine.groups.membership import Group, common_spec, placed_members
from kubenear.engine.groups.shape import shape_of
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.groups.solver.step_limit import WorkLimit
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.network import GroupSpec, Nearness, NearPeers, plain_number
from kubenear.model.pod import Pod
from kubenear.results.placement import GroupPlacement
from kubenear.topology.domains import NOWHERE
from kubenear.topology.faults import fault_in
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import level_of
from kubenear.topology.ring import ring_crossings


class PlacedGroup(NamedTuple):
    decisions: list[tuple[Pod, Decision]]
    """Every member's, in the order in which they were applied."""
    summary: GroupPlacement


def place_group(
    engine: Engine, group: Group, preempt: bool = True, limit: WorkLimit | None = None, diagnose: bool = True
) -> PlacedGroup:
    """The cluster keeps the result. The arguments are those of `decide_group`."""
    decisions: list[tuple[Pod, Decision]] = []
    proof, rest = None, group.members
    ring: tuple[Pod, ...] = ()
    while rest:
        decided = decide_group(engine, replace(group, members=rest), preempt, limit, diagnose)
        for pod, decision in decided.decisions:
            engine.simulate(pod, decision)
        if any(decision.node or decision.eviction for _, decision in decided.decisions):
            # A proof is about one search, and says nothing of members that join in a second.
            proof = None if decisions else decided.proof
            ring = decided.ring
        decisions, rest = decisions + decided.decisions, decided.rest
    summary = _summary(engine.cluster, group, [decision for _, decision in decisions], proof)
    return PlacedGroup(decisions, replace(summary, ring_crossings=_ring_crossings(engine.cluster, group, ring)))


def _summary(cluster: Cluster, group: Group, decisions: list[Decision], proof: Proof | None) -> GroupPlacement:
    size = max(cluster.groups.size_for(pod) or 0 for pod in group.members) or None
    placed = placed_members(group, cluster)
    waiting = [each for each in decisions if each.node is None]
    nominated = sum(each.eviction is not None for each in waiting)
    # A failure of the whole group says more than one of a member.
    telling = max(waiting, key=lambda each: isinstance(each.failure, GroupFailure), default=None)
    distance_spec = distance_spec_of(cluster, _reported_nearness(cluster, group), placed)
    summary = GroupPlacement(
        group=group.name,
        placed=not waiting or len(placed) - nominated >= (size or 1),
        diameter=None,
        domains=(),
        optimal=False,
        size=size,
        level=distance_spec.level if distance_spec else None,
        diameter_at_least=None,
        domains_at_least=None,
        message=telling.message if telling else None,
        pods=tuple(pod.key for pod in group.members),
    )
    return _with_distances(summary, distance_spec, proof) if distance_spec and distance_spec.held else summary


def _ring_crossings(cluster: Cluster, group: Group, ring: Sequence[Pod]) -> dict[str, int]:
    """Of the members that have a node now. `ring` is empty if no decision has given one a node."""
    placed = placed_members(group, cluster)
    ring = ring or shape_of(cluster, group, GroupSpec(), placed).ring
    rows, nodes = cluster.nodes.rows, {pod.name: pod.node for pod in placed}
    walk = [rows[nodes[pod.name]] for pod in ring if nodes.get(pod.name) in rows]
    return ring_crossings(cluster.network, walk) if walk else {}


def _reported_nearness(cluster: Cluster, group: Group) -> Nearness:
    """Members that need not be near each other still have their domains reported: by their anchor or `within`."""
    exemplars = {pod.network: pod for pod in group.members if not pod.network.is_outside}.values()
    valid = [pod for pod in exemplars if not fault_in(cluster.groups.annotations_for(pod), cluster.network, True)]
    common = common_spec(valid, cluster)
    if common.nearness.terms or not valid:
        return common.nearness
    own = cluster.groups.spec_for(valid[0]).nearness
    if own.terms:
        return Nearness((NearPeers(level_of(own.terms[0], cluster.network)),), own.metric)
    return Nearness((NearPeers(common.shape.within, any_label=True),) if common.shape.within else ())


def _with_distances(summary: GroupPlacement, distance_spec: DistanceSpec, proof: Proof | None) -> GroupPlacement:
    level = distance_spec.network.domains.level(distance_spec.level)
    names = tuple(sorted(level.name(domain) for domain in distance_spec.held if domain != NOWHERE))
    diameter = distance_spec.diameter(np.array(distance_spec.held))
    summary = replace(summary, diameter=_known(diameter), domains=names)
    if proof is None or NOWHERE in distance_spec.held:
        return summary
    # Members that were placed before may be farther apart than any reach.
    least_diameter = proof.least_reach if diameter <= distance_spec.limit else diameter
    least_count = proof.least_count if min(diameter, distance_spec.limit) <= proof.reach else None
    optimal = (diameter, len(names)) == (least_diameter, least_count) and proof.covers_narrower_levels
    return replace(summary, optimal=optimal, diameter_at_least=_known(least_diameter), domains_at_least=least_count)


def _known(distance: float) -> float | None:
    return None if distance == UNKNOWN else plain_number(distance)
