"""A group's whole turn in a plan: each decision carried out, and a summary of them all."""

import numpy as np
from msgspec.structs import replace

from kubenear.engine.groups.attempt import Proof
from kubenear.engine.groups.decision import decide_group, distance_spec_of
from kubenear.engine.groups.membership import Group, common_rules, placed_members
from kubenear.engine.scheduling.engine import Decision, Engine
from kubenear.model.network import TopologyAnnotations, plain_number
from kubenear.model.pod import Pod
from kubenear.results.placement import GroupPlacement
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import fault_in, level_of


def place_group(engine: Engine, group: Group) -> tuple[list[tuple[Pod, Decision]], GroupPlacement]:
    """Every member's decision, in the order in which they were carried out. The cluster keeps the result."""
    decisions: list[tuple[Pod, Decision]] = []
    proof, rest = None, group.members
    while rest:
        decided = decide_group(engine, replace(group, members=rest))
        carry_out(engine, decided.decisions)
        if any(decision.node or decision.eviction for _, decision in decided.decisions):
            # A proof is about one search, and says nothing of members that join in a second.
            proof = None if decisions else decided.proof
        decisions, rest = decisions + decided.decisions, decided.rest
    return decisions, _summary(engine, group, [decision for _, decision in decisions], proof)


def carry_out(engine: Engine, decisions: list[tuple[Pod, Decision]]) -> None:
    """A member that gets no node holds none either."""
    for pod, decision in decisions:
        if pod.nominated_node and not decision.keeps_room:
            engine.cluster.set_pod(pod.key, None)
        engine.carry_out(pod, decision)


def _summary(engine: Engine, group: Group, decisions: list[Decision], proof: Proof | None) -> GroupPlacement:
    cluster, stated = engine.cluster, {pod.network: pod for pod in group.members}
    sound = [pod for own, pod in stated.items() if not fault_in(own, cluster.network, has_peers=True)]
    rules = common_rules(sound)
    size = max(pod.network.group_size or 0 for pod in group.members) or None
    members, waiting = placed_members(group, cluster), [each for each in decisions if each.node is None]
    placed = not waiting or len(members) - sum(each.eviction is not None for each in waiting) >= (size or 1)
    if rules.near_peers is None and sound:
        rules = TopologyAnnotations(
            peer_level=level_of(sound[0].network, cluster.network), metric=sound[0].network.metric
        )
    diameter, names, optimal = UNKNOWN, list[str](), False
    if (distance_spec := distance_spec_of(engine, rules, members)) and members:
        diameter = distance_spec.table(np.array(distance_spec.held)).diameter(np.arange(len(distance_spec.held)))
        level = distance_spec.network.domains.level(distance_spec.level)
        names = sorted(level.name(domain) for domain in distance_spec.held if domain != NOWHERE)
    least_diameter = least_count = None
    if proof and distance_spec and NOWHERE not in distance_spec.held:
        # Members that were placed before may be farther apart than any reach.
        least_diameter = proof.least_reach if diameter <= distance_spec.limit else diameter
        least_count = proof.least_count if min(diameter, distance_spec.limit) <= proof.reach else None
        optimal = (diameter, len(names)) == (least_diameter, least_count)
    return GroupPlacement(
        group=group.name,
        placed=placed,
        diameter=_known(diameter),
        domains=tuple(names),
        optimal=optimal,
        size=size,
        level=rules.near_peers,
        diameter_at_least=_known(least_diameter),
        domains_at_least=least_count,
        message=max((each.message or "" for each in waiting), key=lambda text: "group " in text, default=None),
        pods=tuple(pod.key for pod in group.members),
    )


def _known(distance: float | None) -> float | None:
    return None if distance is None or distance == UNKNOWN else plain_number(distance)
