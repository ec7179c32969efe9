"""A rolling update, step by step as its controller makes it. Every pod that gets a node is taken to become ready."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of
from kubenear.advice.context import AdviceContext
from kubenear.manifests.controllers import ephemeral_claims, pinned_to
from kubenear.manifests.readers.workloads import Rolling, Workload
from kubenear.manifests.sources import recreated
from kubenear.model.labels import TEMPLATE_HASH, Labels, Operator
from kubenear.model.pod import Pod
from kubenear.model.quantity import Share
from kubenear.results.placement import Cause

_NEXT = "next"
"""Stands in for the new revision's hash."""


class Deadlock(Struct, frozen=True):
    updated: int
    """How many new pods have a node when it stops."""
    cause: Cause


def leaving_order(pods: Sequence[Pod]) -> list[Pod]:
    """As a ReplicaSet scales down: first what does not run, then what shares a node with others, then the newest."""
    crowding = Counter(pod.node for pod in pods)
    return sorted(
        pods, key=lambda pod: (bool(pod.node), pod.health == "ready", -crowding[pod.node], -pod.started, pod.name)
    )


def limits(rolling: Rolling, replicas: int) -> tuple[int, int]:
    """The surge, and how many may be unavailable. The controller never lets both be 0."""
    surge, unavailable = rolling.surge.rounded_up(replicas), rolling.unavailable.rounded_down(replicas)
    return surge, min(replicas, unavailable if surge or unavailable else 1)


def _new_pods(context: AdviceContext, workload: Workload) -> list[Pod]:
    template, name = workload.template, f"{workload.name}-{_NEXT}"
    marked = replace(template, labels=Labels({**template.labels, TEMPLATE_HASH: _NEXT}))
    replica_set = replace(workload, kind="ReplicaSet", name=name, template=marked, owner=None)
    if workload.selector:
        replica_set = replace(
            replica_set, selector=workload.selector.narrowed((TEMPLATE_HASH,), marked.labels, Operator.IN)
        )
    pods, objects = context.sources.make_pods(replica_set, lambda _: [])
    for each in (*objects, *filter(None, [replica_set.spread_selector])):
        context.cluster.change(each)
    return pods


def roll_deployment(context: AdviceContext, workload: Workload, rolling: Rolling, old: list[Pod]) -> Deadlock | None:
    """None if all the old pods go. Whether all the new ones then fit is another matter."""
    cluster, replicas = context.cluster, workload.replicas
    surge, unavailable = limits(rolling, replicas)
    with cluster.trial():
        unborn, waiting, updated, old = _new_pods(context, workload), list[Pod](), 0, leaving_order(old)
        while old:
            allowed = max(0, replicas + surge - len(old) - updated - len(waiting))
            waiting, unborn = waiting + unborn[:allowed], unborn[allowed:]
            messages = {each.pod: each.message for each in context.settle(waiting).pods}
            stuck = [pod for pod in waiting if pod.key not in cluster.pods.by_key]
            updated, waiting = updated + len(waiting) - len(stuck), stuck
            # Old pods that do not run go first, and count as available for this sum alone.
            if (going := len(old) + updated - (replicas - unavailable)) <= 0:
                return Deadlock(updated, cause_of(context, waiting[0], messages[waiting[0].key])) if waiting else None
            for pod in old[:going]:
                cluster.set_pod(pod.key, None)
            old = leaving_order(old[going:])
    return None


def least_unavailable(context: AdviceContext, workload: Workload, rolling: Rolling, old: list[Pod]) -> int:
    """A maxUnavailable with which the rollout ends. With as many as there are replicas, it always does."""
    count = limits(rolling, workload.replicas)[1] + 1
    while count < workload.replicas and roll_deployment(
        context, workload, replace(rolling, unavailable=Share(count)), old
    ):
        count = min(workload.replicas, count + 1 if count < 8 else 2 * count)
    return count


def roll_daemons(context: AdviceContext, workload: Workload, old: list[Pod]) -> Deadlock | None:
    """With a surge, each new pod must start beside the old one. One node where it cannot holds the rollout open."""
    cluster, placed = context.cluster, [pod for pod in old if pod.node in context.cluster.nodes.rows]
    made, _ = context.sources.make_pods(workload, lambda _: [pod.node for pod in placed[:1]])
    for pod in placed if made else ():
        new = pinned_to(pod.node, recreated(made[0], f"{pod.name}+"))
        with cluster.trial():
            for claim in ephemeral_claims(new):
                cluster.change(context.sources.admission.claim(claim))
            decision = context.engine.decide(new)
            if not (decision.node or decision.eviction):
                return Deadlock(0, cause_of(context, new, decision.message))
    return None
