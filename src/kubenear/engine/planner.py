"""A plan for all the pending pods: one decision after another, each carried out before the next."""

from collections.abc import Iterable

from kubenear.engine.engine import Decision, Engine
from kubenear.model.pod import Pod
from kubenear.model.results import Placement, Plan, Preemption, Progress

_PROGRESS_EVERY = 512


def preemption_of(engine: Engine, decision: Decision) -> Preemption | None:
    if (eviction := decision.eviction) is None:
        return None
    return Preemption(engine.cluster.nodes.names[eviction.row], tuple(sorted(pod.key for pod in eviction.victims)))


def make_plan(engine: Engine, pods: Iterable[Pod], progress: Progress | None = None) -> Plan:
    """Plan the pending ones among `pods`, by priority and then in their order. The cluster keeps the result."""
    cluster = engine.cluster
    pending = sorted((pod for pod in pods if pod.pending), key=lambda pod: -pod.priority)
    placements = []
    for done, pod in enumerate(pending):
        if progress and done % _PROGRESS_EVERY == 0:
            progress("Placing pods", done, len(pending))
        decision = engine.decide(pod)
        engine.carry_out(pod, decision)
        preemption = preemption_of(engine, decision)
        placements.append(Placement(pod.key, decision.node, decision.distance, decision.message, preemption))
    version = cluster.matrix.version if cluster.matrix else None
    return Plan(matrix_version=version, pods=tuple(placements), node_count=len(cluster.nodes))
