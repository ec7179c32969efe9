"""A plan for all the pending pods: one decision after another, each applied before the next."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.engine.calls.order import in_call_order
from kubenear.engine.groups.membership import groups_among
from kubenear.engine.plugins.dynamic_resources.reservations import device_uses
from kubenear.engine.scheduling.decision import Decision, Eviction
from kubenear.engine.scheduling.engine import CYCLES_AHEAD, Engine
from kubenear.engine.scheduling.failures import FitError
from kubenear.engine.scheduling.running_groups import groups_broken_by
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.results.placement import GroupPlacement, Placement, Plan, Preemption, Progress

_PROGRESS_EVERY = 512


class Scheduled(NamedTuple):
    decisions: list[tuple[Pod, Decision]]
    """In the order in which they were applied."""
    groups: list[GroupPlacement]


def schedule_all(engine: Engine, pods: Iterable[Pod], progress: Progress | None = None) -> Scheduled:
    """Decide for the pending ones among `pods`, by priority and then in their order. The cluster keeps the result.

    Pods that are called go before their callers, or are placed together with them.
    """
    cluster = engine.cluster
    pending = sorted((pod for pod in pods if pod.pending), key=lambda pod: -pod.priority)
    groups, scheduled = groups_among(cluster, pending), Scheduled([], [])
    pending, batches = in_call_order(cluster, pending)
    for done, pod in enumerate(pending):
        if progress and done % _PROGRESS_EVERY == 0:
            progress("Placing pods", done, len(pending))
        if done % CYCLES_AHEAD == 0:
            engine.prepare(pending[done : done + CYCLES_AHEAD])
        group = groups.get(pod.key) if groups else None
        batch = batches.get(pod.key) if batches else None
        if batch and pod is batch[0]:
            scheduled.decisions.extend(_place_together(engine, batch))
        if batch and pod.key in cluster.pods.by_key:
            continue
        if group is None:
            current = _as_now_nominated(cluster, pod)
            decision = engine.decide(current)
            engine.simulate(current, decision)
            scheduled.decisions.append((current, decision))
            if decision.eviction:
                _release_devices(cluster, decision.eviction)
        elif pod is group.members[0]:
            from kubenear.engine.groups.commit import place_group  # Most plans start sooner without it.

            members = tuple(_as_now_nominated(cluster, member) for member in group.members)
            placed = place_group(engine, replace(group, members=members))
            scheduled.decisions.extend(placed.decisions)
            scheduled.groups.append(placed.summary)
            for _, decision in placed.decisions:
                if decision.eviction:
                    _release_devices(cluster, decision.eviction)
    return scheduled


def _place_together(engine: Engine, batch: tuple[Pod, ...]) -> list[tuple[Pod, Decision]]:
    from kubenear.engine.calls.batch import place_batch  # Most plans start sooner without it.

    placed = place_batch(engine, batch)
    for pod, decision in placed:
        engine.simulate(pod, decision)
    return placed


def _release_devices(cluster: Cluster, eviction: Eviction) -> None:
    """The plan goes on as if the victims had gone, and their claims had been given up."""
    for victim in eviction.victims:
        for claim in cluster.devices.released_by(victim):
            cluster.change(claim)


def _as_now_nominated(cluster: Cluster, pod: Pod) -> Pod:
    """An earlier decision may have taken the pod's nomination away."""
    return replace(pod, nominated_node="") if pod.nominated_node and pod.key not in cluster.nominees else pod


def make_plan(engine: Engine, pods: Iterable[Pod], progress: Progress | None = None) -> Plan:
    """`schedule_all`, as users see it."""
    cluster, scheduled = engine.cluster, schedule_all(engine, pods, progress)
    placements = []
    for pod, decision in scheduled.decisions:
        preemption = preemption_of(cluster, decision) if decision.eviction else None
        devices = device_uses(decision.reservations) if decision.reservations and decision.node else ()
        placements.append(Placement(pod.key, decision.node, decision.distance, decision.message, preemption, devices))
    return Plan(
        matrix_version=cluster.matrix.version if cluster.matrix else None,
        pods=tuple(placements),
        groups=tuple(scheduled.groups),
        node_count=len(cluster.nodes),
        alike_failures=_alike_failures(scheduled.decisions),
    )


def _alike_failures(decisions: list[tuple[Pod, Decision]]) -> tuple[tuple[str, ...], ...]:
    alike: dict[Hashable, list[str]] = {}
    for pod, decision in decisions:
        if decision.node is None and decision.eviction is None:
            failure = decision.failure
            checks = frozenset(failure.counts) if isinstance(failure, FitError) else decision.message
            alike.setdefault((checks, decision.no_preemption), []).append(pod.key)
    return tuple(map(tuple, alike.values()))


def preemption_of(cluster: Cluster, decision: Decision) -> Preemption | None:
    eviction = decision.eviction
    if eviction is None:
        return None
    victims = tuple(sorted(pod.key for pod in eviction.victims))
    return Preemption(eviction.node, victims, groups_broken_by(cluster, eviction.victims))
