"""Giving nodes to members that each fill one, as the pods of a training job do, without placing them in turn.

Such members bear on each other only by taking a node. So one pass of the filters and scores gives the same nodes as
placing each member and asking again, at a fraction of the cost.
"""

from collections.abc import Sequence

import numpy as np

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.extensions import DistanceFilter
from kubenear.engine.groups.assignment import Assignment
from kubenear.engine.groups.solver.candidate_domains import only_has_to_fit
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import Requester
from kubenear.model.pod import Pod


def one_to_a_node(
    engine: Engine, problem: Problem, requester: Requester, choices: Sequence[tuple[Pod, Mask]]
) -> list[Assignment] | None:
    """What `Assigner.by_score` gives without evictions, or None if that cannot be told so simply.

    Two of the masks must be the same object, or have no node in common.
    """
    if not (choices and only_has_to_fit(problem)):
        return None
    exemplars = {(pod.spec, pod.owner): pod for pod, _ in choices}
    cycles = [engine.cycle(pod) for pod in exemplars.values()]
    feasible = cycles[0].feasible(requester)
    if len({spec for spec, _ in exemplars}) > 1 or not all(map(_depends_on_own_node_alone, cycles)):
        return None
    holds_two = (problem.free >= 2 * problem.amounts[0][:, None]).all(axis=0)
    by_mask: dict[int, tuple[Mask, list[Pod]]] = {}
    for pod, nodes in choices:
        by_mask.setdefault(id(nodes), (nodes, []))[1].append(pod)

    row_of: dict[str, int] = {}
    for nodes, pods in by_mask.values():
        rows = (feasible & nodes).nonzero()[0]
        if len(rows) < len(pods) or holds_two.take(rows).any():
            return None
        if len(rows) > len(pods):
            if not all(cycle.ranking.is_by_node_alone() for cycle in cycles):
                return None
            totals = np.zeros(len(rows), dtype=np.int64)
            for scores in cycles[0].ranking.scores(rows).values():
                totals += scores
            rows = rows.take((-totals).argsort(kind="stable"))
        row_of.update(zip((pod.key for pod in pods), rows.tolist(), strict=False))
    if any(map(cycles[0].reservations, row_of.values())):
        return None
    return [Assignment(pod, row_of[pod.key], ()) for pod, _ in choices]


def _depends_on_own_node_alone(cycle: Cycle) -> bool:
    """Whether a member's arrival leaves every other node's filters as they were.

    The problem has the rules of the filter for distances, and the choice of domains has settled its limit.
    """
    cycle.sync()
    return all(each.local or isinstance(each, DistanceFilter) or each.replica_limits() == {} for each in cycle.dynamic)
