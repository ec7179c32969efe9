"""The nodes that no fix may send a pod to, though a scheduler would."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.forecast import Forecast, Hazard
from kubenear.advice.node_life import transition_of_node
from kubenear.advice.starting.checks import obstacles
from kubenear.advice.starting.platform import on_platform, platform_of
from kubenear.advice.words import state
from kubenear.engine.framework.checks import StageRole
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.syntax.document import dig
from kubenear.model.identity import NODE, Identity
from kubenear.model.node import Node
from kubenear.model.pod import Pod

_UNUSABLE = "not-ready", "unreachable", "out-of-service"


def hazard_of(context: AdviceContext, pod: Pod, node: str, forecast: Forecast | None) -> str | None:
    """Why a remedy that gives the pod this node, and has this forecast, is not safe. None if it is.

    A mere doubt about the platform counts for a node that the pod does not select or tolerate now. It counts for
    `node` too, unless the workload has pods on that platform anyway.
    """
    if forecast and forecast.hazard:
        return forecast.hazard.summary
    placed = forecast.placed if forecast else [replace(pod, node=node)]
    for hazard in _hazards_on_nodes(context, placed, pod):
        if hazard.is_certain or _is_kept_off(context, pod, hazard.node):
            return hazard.summary
        if _alike(context, hazard.node, node) and not _has_replica_on_such(context, pod, node):
            return hazard.summary
    return None


def _is_kept_off(context: AdviceContext, pod: Pod, name: str) -> bool:
    failures, node = FilterFailures(context.engine, pod), context.cluster.nodes.get(name)
    failed = failures.at(node) if node and not failures.rejection else []
    return any(each.stage.role in (StageRole.SELECTS, StageRole.EXCLUDES) for each in failed)


def _has_replica_on_such(context: AdviceContext, pod: Pod, node: str) -> bool:
    workload = context.sources.workload_of(pod)
    used = {each.node for each in context.family(workload) if each.node} if workload else set()
    return node in used or any(_alike(context, each, node) for each in used)


def _alike(context: AdviceContext, one: str, other: str) -> bool:
    """Whether both are nodes of the cluster, and have the same platform."""
    first, second = context.cluster.nodes.get(one), context.cluster.nodes.get(other)
    return first is not None and second is not None and platform_of(first.labels) == platform_of(second.labels)


def in_transition(context: AdviceContext, node: Node) -> str | None:
    """Say so if the node is starting, leaving or down. A pod that tolerates every taint can get such a node."""
    if transition := transition_of_node(node):
        return f"{node.name} is {transition.state}"
    if taint := next((each for each in node.taints if each.condition in _UNUSABLE), None):
        return f"{node.name} is {state(taint)}"
    entry = context.sources.entries.get(Identity(NODE, "", node.name))
    if entry and dig(entry.document.value, ("metadata", "deletionTimestamp")):
        return f"{node.name} is being deleted"
    return None


def _hazards_on_nodes(context: AdviceContext, placed: Iterable[Pod], as_written: Pod) -> Iterator[Hazard]:
    """What is wrong with the nodes of these pods, whatever else runs there. `as_written` is one of them, unedited."""
    cluster, seen = context.cluster, set[object]()
    for pod in placed:
        node = cluster.nodes.get(pod.node)
        if node is None:
            continue
        # A daemon is meant to run on a node from its start to its end.
        if node.name not in seen and not pod.belongs_to_node and (why := in_transition(context, node)):
            yield Hazard(why)
        platform = platform_of(node.labels), pod.spec.images
        if platform not in seen:
            model = as_written if pod.spec.images == as_written.spec.images else pod
            yield from (
                Hazard(each.summary, each.certain, node.name) for each in on_platform(cluster, pod, node, model)
            )
        seen |= {node.name, platform}


def disk_hazard(context: AdviceContext, placed: Iterable[Pod]) -> Hazard | None:
    """The first of these pods' ReadWriteOnce disks that a pod on another node holds, with the cluster as it is."""
    for pod in placed:
        for each in obstacles(context.cluster, pod, pod.node) if pod.spec.volumes else ():
            if each.kind == "multi-attach" and each.certain:
                return Hazard(each.summary)
    return None
