"""How many more replicas fit, what then runs out, and how many new nodes a target takes."""

from bisect import bisect_left

from kubenear.advice.context import AdviceContext
from kubenear.advice.quota_room import quota_room
from kubenear.advice.whatif.growth import add_nodes, daemons_of
from kubenear.advice.whatif.replicas import NewReplicas, ScaleUp, limit_name
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import is_daemon
from kubenear.model.diagnostic import InputError
from kubenear.model.identity import POD, Identity
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import Cause, Progress
from kubenear.results.whatif import CapacityForecast, Growth

_MOST_TRIED = 100_000
_MOST_TRIED_WITHOUT_STATUS = 2_000
"""A node with no status never fills up, so fewer replicas are tried where there is one."""


def capacity(
    context: AdviceContext, subject: Workload | Pod, target: int | None, model: Node | None, progress: Progress | None
) -> CapacityForecast:
    """Count how many more pods of the subject fit and, with a `model`, how many nodes like it `target` replicas take.

    Other workloads' pending pods are placed first, and stay in the cluster. The subject's own pending pods count among
    those that are added. The target defaults to the subject's replicas. Raise InputError for a DaemonSet.
    """
    if isinstance(subject, Pod):
        identity, own, declared = Identity(POD, subject.namespace, subject.name), [subject], 1
    elif subject.controller.one_per_node:
        raise InputError(
            f"a {subject.kind} has one pod on each node, and no number of replicas; `plan` says which of them fit"
        )
    else:
        identity, own, declared = subject.identity, context.family(subject), subject.replicas
    if target is None:
        target = declared
    placed = _settle_others(context, own, progress)
    replicas, wanted = NewReplicas(context, subject, placed), target - len(placed)
    lacks_status = any(each.allocatable is None for each in context.cluster.nodes.nodes)
    most = _MOST_TRIED_WITHOUT_STATUS if lacks_status else _MOST_TRIED
    with context.cluster.trial():
        scale_up = replicas.place(max(most, wanted), progress)
    room = quota_room(context, replicas, own, max(scale_up.count, wanted))
    growth = None
    if model and room and room.replicas < wanted:
        growth = Growth(model.name, None, (), room.cause)
    elif model:
        growth = _growth(context, replicas, model, wanted, scale_up.count)
    if room and room.replicas <= scale_up.count:
        scale_up = ScaleUp(room.replicas, cause=room.cause)
    return CapacityForecast(
        workload=str(identity),
        placed=len(placed),
        more=scale_up.count,
        exact=bool(scale_up.runs_out or scale_up.cause),
        runs_out=scale_up.runs_out,
        cause=scale_up.cause,
        target=target,
        growth=growth,
    )


def _settle_others(context: AdviceContext, own: list[Pod], progress: Progress | None) -> list[Pod]:
    """Place the pending pods other than `own`, and drop the nominations of `own`. Return those that have a node."""
    cluster, keys = context.cluster, {pod.key for pod in own}
    context.settle((pod for pod in context.pods if pod.key not in keys), progress)
    placed = []
    for key in sorted(keys):
        if key in cluster.pods.by_key:
            placed.append(cluster.pods.by_key[key])
        else:
            cluster.set_pod(key, None)
    return placed


def _daemon_name(pod: Pod) -> str:
    name = pod.owner.name if pod.owner and is_daemon(pod.owner) else pod.name
    return f"{pod.namespace}/{name}"


def _growth(context: AdviceContext, replicas: NewReplicas, model: Node, wanted: int, fitting: int) -> Growth:
    """Find the fewest new nodes with which `wanted` more replicas fit, given that `fitting` do without any."""
    daemons = daemons_of(context, model)
    daemon_names = tuple(sorted(_daemon_name(pod) for pod in daemons))

    def with_nodes(count: int) -> ScaleUp:
        with context.cluster.trial():
            add_nodes(context, model, count, daemons)
            return replicas.place(wanted)

    # Double the number of nodes until it is enough. A node that helps at all takes at least one pod.
    too_few, enough, reached = -1, 0, fitting
    while reached < wanted:
        too_few, enough = enough, max(1, 2 * enough)
        scale_up = with_nodes(enough)
        has_stalled = scale_up.count <= reached and enough >= 8
        reached = scale_up.count
        if reached < wanted and (enough >= wanted or has_stalled):
            cause = _failure_on_new_node(context, replicas, model, daemons) or scale_up.cause
            return Growth(model.name, None, daemon_names, cause)
    fewest = bisect_left(range(enough), wanted, lo=too_few + 1, key=lambda count: with_nodes(count).count)
    return Growth(model.name, fewest, daemon_names, None)


def _failure_on_new_node(
    context: AdviceContext, replicas: NewReplicas, model: Node, daemons: list[Pod]
) -> Cause | None:
    """Return the first filter failure of a replica on a new node, if it has one."""
    with context.cluster.trial():
        (node,) = add_nodes(context, model, 1, daemons)
        failures = FilterFailures(context.engine, next(iter(replicas)))
        if failures.rejection or not failures.at(node):
            return None
        first = failures.at(node)[0]
        return Cause(first.stage.kind, f"a new one fails on {limit_name(first)} ({failures.detail(first, node)})")
