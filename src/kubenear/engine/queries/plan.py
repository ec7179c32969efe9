"""A plan for all the pending pods: one decision after another, each carried out before the next."""

from collections.abc import Iterable

from kubenear.engine.groups.membership import groups_among
from kubenear.engine.scheduling.engine import Decision, Engine
from kubenear.model.pod import Pod
from kubenear.results.placement import Placement, Plan, Preemption, Progress

_PROGRESS_EVERY = 512


def preemption_of(engine: Engine, decision: Decision) -> Preemption | None:
    if (eviction := decision.eviction) is None:
        return None
    return Preemption(engine.cluster.nodes.names[eviction.row], tuple(sorted(pod.key for pod in eviction.victims)))


def make_plan(engine: Engine, pods: Iterable[Pod], progress: Progress | None = None) -> Plan:
    """Plan the pending ones among `pods`, by priority and then in their order. The cluster keeps the result."""
    cluster = engine.cluster
    pending = sorted((pod for pod in pods if pod.pending), key=lambda pod: -pod.priority)
    groups, summaries, placements = groups_among(pending), [], []
    for done, pod in enumerate(pending):
        if progress and done % _PROGRESS_EVERY == 0:
            progress("Placing pods", done, len(pending))
        if not groups or (group := groups.get(pod.key)) is None:
            decision = engine.decide(pod)
            engine.carry_out(pod, decision)
            placements.append(_placement(engine, pod, decision))
        elif pod is group.members[0]:
            from kubenear.engine.groups.commit import place_group  # Most plans start sooner without it.

            decisions, summary = place_group(engine, group)
            placements += [_placement(engine, *each) for each in decisions]
            summaries.append(summary)
    version = cluster.matrix.version if cluster.matrix else None
    return Plan(matrix_version=version, pods=tuple(placements), groups=tuple(summaries), node_count=len(cluster.nodes))


def _placement(engine: Engine, pod: Pod, decision: Decision) -> Placement:
    return Placement(pod.key, decision.node, decision.distance, decision.message, preemption_of(engine, decision))
