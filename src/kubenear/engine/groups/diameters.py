"""The diameter that a decision gives a group, and the least that the group could get."""

import numpy as np

from kubenear.engine.groups.decision import GroupDecision, decide_group
from kubenear.engine.groups.domain_search import domains_of
from kubenear.engine.groups.levels import distance_spec_of
from kubenear.engine.groups.membership import Group, common_spec, placed_members
from kubenear.engine.groups.solver.step_limit import WorkLimit
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster


def diameter_of(cluster: Cluster, group: Group, decided: GroupDecision) -> float | None:
    """The diameter of the placed members and of those that the decision gives a node or a nomination.

    It is measured at the group's widest level, and is infinite if it is unknown. It is None if the members need not
    be near each other, or if the decision finds a node for none that counts in the distances.
    """
    nearness = common_spec(group.members, cluster).nearness
    distance_spec = distance_spec_of(cluster, nearness, placed_members(group, cluster))
    rows = []
    for pod, decision in decided.decisions:
        node = decision.eviction.node if decision.eviction else decision.node
        if node and not pod.network.is_outside:
            rows.append(cluster.nodes.rows[node])
    if distance_spec is None or not rows:
        return None
    return distance_spec.diameter(domains_of(distance_spec, np.array(rows, dtype=np.intp)))


def least_diameter(engine: Engine, group: Group, limit: WorkLimit | None = None) -> float | None:
    """`diameter_of` the group's decision on this engine, without evictions. The cluster is left as it is."""
    decided = decide_group(engine, group, preempt=False, limit=limit, diagnose=False)
    return diameter_of(engine.cluster, group, decided)
