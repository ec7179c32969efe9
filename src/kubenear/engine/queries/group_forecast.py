"""Where a group would go once some running pods have left. Patience, reservation and restarts all ask this."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask
from kubenear.engine.groups.decision import GroupDecision, decide_group
from kubenear.engine.groups.diameters import diameter_of
from kubenear.engine.groups.first_members import first_members
from kubenear.engine.groups.membership import Group, has_started
from kubenear.engine.groups.solver.step_limit import WorkLimit
from kubenear.engine.plugins.resources import NodeResourcesFitFilter
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import nodes_with_nominees, passes
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import is_in
from kubenear.model.pod import Pod

FORECAST_STEPS = 650_000
"""The work that one forecast may take. `run` makes them between two pods, so they have to be brief."""


class Forecast(Struct, frozen=True):
    nodes: dict[str, str]
    """The node of each member that would get one, by the member's key."""
    diameter: float | None
    """None if the members need not be near each other. An unknown diameter is infinite."""


def chosen_nodes(decided: GroupDecision) -> dict[str, str]:
    """By key, the node of each member that is to be bound or nominated."""
    nodes = {}
    for pod, decision in decided.decisions:
        node = decision.eviction.node if decision.eviction else decision.node
        if node:
            nodes[pod.key] = node
    return nodes


def remove_pods(cluster: Cluster, pods: Iterable[Pod]) -> None:
    """Free all that these pods hold. Call it inside a trial."""
    for pod in pods:
        cluster.set_pod(pod.key, None)


def forecast(engine: Engine, group: Group, without: Iterable[Pod], limit: WorkLimit) -> Forecast | None:
    """Where the members would go, evicting nothing, once these pods have left. None if they would not fit.

    The cluster is left as it is. Raises TooMuchWorkError if the search passes `limit`.
    """
    cluster = engine.cluster
    with cluster.trial():
        remove_pods(cluster, without)
        if lacks_resources(engine, group):
            return None
        return forecast_of(cluster, group, decide_group(engine, group, preempt=False, limit=limit, diagnose=False))


def forecast_of(cluster: Cluster, group: Group, decided: GroupDecision) -> Forecast | None:
    """None if the decision gives no member a node."""
    nodes = chosen_nodes(decided)
    return Forecast(nodes, diameter_of(cluster, group, decided)) if nodes else None


def members_needed(cluster: Cluster, group: Group) -> int:
    """So many of the pending members are placed, or none is."""
    return first_members(group, group.members, has_started(group, cluster), cluster).needed


def lacks_resources(engine: Engine, group: Group) -> bool:
    """True only if the nodes' free resources hold too few members, without evictions. It is quicker than a decision."""
    cluster = engine.cluster
    if any(pod.nominated_node for pod in group.members):
        return False
    counts = Counter(pod.signature_with_labels(()) for pod in group.members)
    nominated, most = nodes_with_nominees(cluster, group.members[0]), 0
    for pod in unlike_members(group.members):
        count, cycle = counts[pod.signature_with_labels(())], engine.cycle(pod)
        fit = next((each for each in cycle.dynamic if isinstance(each, NodeResourcesFitFilter)), None)
        if fit is None:
            return False
        room = np.minimum.reduce(list(fit.replica_limits().values())).clip(0, count)
        if nominated:
            room[nominated.rows] *= passes([fit], nominated)
        most += min(count, int(room[cycle.static].sum()))
    return most < members_needed(cluster, group)


def unlike_members(members: Sequence[Pod]) -> list[Pod]:
    """One of each set of members that differ only in their labels, such as their index."""
    return list({pod.signature_with_labels(()): pod for pod in members}.values())


def suitable_nodes(engine: Engine, group: Group) -> Mask:
    """The nodes that some member could take if they were empty."""
    suitable = engine.cluster.nodes.constant(False)
    for pod in unlike_members(group.members):
        cycle = engine.cycle(pod)
        mask = cycle.static
        for each in cycle.dynamic:
            large_enough = each.could_pass()
            if large_enough is not None:
                mask = mask & large_enough
        suitable |= mask
    return suitable


def pods_in_the_way(cluster: Cluster, group: Group, nodes: Mask) -> list[Pod]:
    """The pods on these nodes, but for the group's own and those that belong to a node, which never leave it."""
    found = []
    for row in nodes.nonzero()[0].tolist():
        for pod in cluster.pods.by_node.get(cluster.nodes.names[row], {}).values():
            if not pod.belongs_to_node and (pod.terminating or not is_in(pod, group.peer_set)):
                found.append(pod)
    return found
