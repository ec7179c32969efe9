"""A rolling update, step by step as its controller makes it. Every pod that gets a node is taken to become ready."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of
from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.daemon_set import pinned_to
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.readers.workloads import DEFAULT_ROLLING, Rolling
from kubenear.manifests.sources import recreated
from kubenear.model.labels import TEMPLATE_HASH, Labels, Operator
from kubenear.model.pod import Pod
from kubenear.model.quantity import Share
from kubenear.results.placement import Cause

_NEXT = "next"
"""Stands in for the new revision's hash."""


class Stall(Struct, frozen=True):
    """The state in which a rollout stops, with a new pod that gets no node."""

    updated: int
    """How many new pods have a node."""
    old_left: int
    cause: Cause


class RolloutLimits(NamedTuple):
    """A rolling update's maxSurge and maxUnavailable, as numbers of pods."""

    surge: int
    unavailable: int


def leaving_order(pods: Sequence[Pod]) -> list[Pod]:
    """Sort pods as a ReplicaSet scales down: first those that do not run, then those that share a node, then newest."""
    crowding = Counter(pod.node for pod in pods)
    return sorted(
        pods, key=lambda pod: (bool(pod.node), pod.health == "ready", -crowding[pod.node], -pod.started, pod.name)
    )


def limits(rolling: Rolling, replicas: int) -> RolloutLimits:
    """Resolve the strategy's percentages as the controller does. It never lets both limits be 0."""
    surge, unavailable = rolling.surge.rounded_up(replicas), rolling.unavailable.rounded_down(replicas)
    if surge == 0 and unavailable == 0:
        unavailable = 1
    return RolloutLimits(surge, min(replicas, unavailable))


def _new_pods(context: AdviceContext, workload: Workload) -> list[Pod]:
    """Make the pods of the next revision, and add the other objects that come with it to the cluster."""
    template = replace(workload.template, labels=Labels({**workload.template.labels, TEMPLATE_HASH: _NEXT}))
    controller = workload.controller.owns or workload.controller
    revision = replace(workload, controller=controller, name=f"{workload.name}-{_NEXT}", template=template, owner=None)
    if workload.selector:
        selector = workload.selector.narrowed((TEMPLATE_HASH,), template.labels, Operator.IN)
        revision = replace(revision, selector=selector)
    pods, objects = context.sources.make_pods(revision, lambda _: [])
    for each in objects:
        context.cluster.change(each)
    if spread_selector := revision.spread_selector:
        context.cluster.change(spread_selector)
    return pods


def roll_deployment(context: AdviceContext, workload: Workload, rolling: Rolling, old: list[Pod]) -> Stall | None:
    """Replace the `old` pods step by step, and return where that stalls, if it does. The cluster is left as it is."""
    cluster, replicas = context.cluster, workload.replicas
    surge, unavailable = limits(rolling, replicas)
    with cluster.trial():
        not_created, old = _new_pods(context, workload), leaving_order(old)
        waiting: list[Pod] = []
        updated = 0
        while True:
            allowed = max(0, replicas + surge - len(old) - updated - len(waiting))
            waiting, not_created = waiting + not_created[:allowed], not_created[allowed:]
            failures = {pod.key: decision.failure for pod, decision in context.settle(waiting).decisions}
            stuck = [pod for pod in waiting if pod.key not in cluster.pods.by_key]
            updated += len(waiting) - len(stuck)
            waiting = stuck
            # Old pods that do not run go first, and count as available for this sum alone.
            going = min(len(old), len(old) + updated - (replicas - unavailable))
            if going <= 0:
                break
            for pod in old[:going]:
                cluster.set_pod(pod.key, None)
            old = leaving_order(old[going:])
        if not waiting:
            return None
        return Stall(updated, len(old), cause_of(context, waiting[0], failures[waiting[0].key]))


def roll_at_once(context: AdviceContext, workload: Workload, old: list[Pod]) -> Stall | None:
    """Do as `roll_deployment`, with every old pod gone before the first new one is made."""
    with context.cluster.trial():
        for pod in old:
            context.cluster.set_pod(pod.key, None)
        return roll_deployment(context, workload, DEFAULT_ROLLING, [])


def least_unavailable(context: AdviceContext, workload: Workload, rolling: Rolling, old: list[Pod]) -> int | None:
    """Return a higher maxUnavailable with which every new pod gets a node, or None if none is found."""
    count = limits(rolling, workload.replicas).unavailable
    while count < workload.replicas:
        count = min(workload.replicas, count + 1 if count < 8 else 2 * count)
        if roll_deployment(context, workload, replace(rolling, unavailable=Share(count)), old) is None:
            return count
    return None


def roll_daemons(context: AdviceContext, workload: Workload, old: list[Pod], surges: bool) -> Cause | None:
    """Return why a DaemonSet's new pod cannot start on some node, or None if all can. The cluster is left as it is.

    The new pod has to fit beside the old one if the update `surges`, and otherwise in its place.
    """
    cluster = context.cluster
    made, _ = context.sources.make_pods(workload, lambda _: cluster.nodes.names[:1])
    if not made:
        return None
    template = replace(made[0].spec, node_affinity=workload.template.spec.node_affinity)
    wanted = set(daemon_nodes(cluster.nodes.nodes)(template))
    for pod in old:
        if pod.node not in wanted:
            continue
        new = pinned_to(pod.node, recreated(made[0], f"{pod.name}+"))
        with cluster.trial():
            if not surges:
                cluster.set_pod(pod.key, None)
            for claim in ephemeral_claims(new):
                cluster.change(context.sources.admission.claim(claim))
            decision = context.engine.decide(new)
            if not (decision.node or decision.eviction):
                return cause_of(context, new, decision.failure)
    return None
