"""The engine's explanation of a decision, with its cause in words and with what would change it."""

from itertools import takewhile

from msgspec.structs import replace

from kubenear.advice.causes.chosen_node import why_not, why_there
from kubenear.advice.causes.closest_nodes import similar_nodes
from kubenear.advice.causes.pending import cause_of, unserved
from kubenear.advice.causes.pitfalls import pitfalls
from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.model.diagnostic import InputError, did_you_mean, quoted
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import Backlog, Cause, Explanation, Illustrated, PodsWithCause, Progress
from kubenear.topology.domains import NOWHERE

_MOST_CLOSEST = 5


def find_node(context: AdviceContext, name: str) -> Node:
    nodes, name = context.cluster.nodes, name.removeprefix("node/")
    if (node := nodes.get(name)) is None:
        raise InputError(f"there is no node {quoted(name)}{did_you_mean(name, nodes.names)}")
    return node


def advise(context: AdviceContext, pod: Pod, node_name: str | None = None) -> Explanation:
    only = None if node_name is None else find_node(context, node_name)
    cluster = context.cluster
    waiting = [each for each in context.pods if each.key not in cluster.pods.by_key or each is pod]
    found = explain_pod(context.engine, pod, waiting)
    with cluster.trial():
        cluster.set_pod(pod.key, None)
        new = replace(pod, node="", nominated_node="" if pod.node else pod.nominated_node)
        cause = cause_of(context, new, found.message) if found.node is None else None
        if nobody := unserved(context, pod):
            cause = replace(nobody, facts=(*nobody.facts, f"besides, {cause.summary}")) if cause else nobody
        verdict = only and found.nodes[cluster.nodes.rows[only.name]]
        why = why_not(found, verdict) if verdict else why_there(found)
        found = replace(
            found,
            cause=cause,
            asked_node=only.name if only else None,
            why=why,
            notes=(*found.notes, *pitfalls(context, new, found)),
        )
        failures = FilterFailures(context.engine, new) if found.node is None else None
        if failures and not (failures.rejection or failures.feasible()):
            near = similar_nodes(failures, cluster.nodes.nodes)
            closest = tuple(node.name for similar in near[:1] for node in similar.nodes[:_MOST_CLOSEST])
            other_pools = tuple(sorted(node.name for similar in near if similar.foreign for node in similar.nodes))
            found = replace(found, closest=closest, other_pools=other_pools)
        if len(cluster.nodes) and (not verdict.feasible if verdict else cause):
            from kubenear.advice.fixes.remedies import remedies  # A pod that fits is explained sooner without it.

            fixes, alternatives, useless = remedies(context, new, found, only)
            found = replace(found, fixes=tuple(fixes), alternatives=tuple(alternatives), will_not_help=tuple(useless))
    return found


def first_in_trouble(context: AdviceContext, pods: list[Pod]) -> tuple[Pod, int]:
    """Of one workload's pods, the first that gets no node, or else the first. Those before it are left placed."""
    pending = [pod for pod in pods if pod.pending]
    with context.cluster.trial():
        placements = context.settle(pending).pods
    keys = [each.pod for each in placements]
    stuck = next((index for index, each in enumerate(placements) if each.node is None), 0)
    by_key = {pod.key: pod for pod in pending}
    if not placements:
        return pods[0], 0
    context.settle(by_key[key] for key in keys[:stuck])
    return by_key[keys[stuck]], stuck


def crowded_out(context: AdviceContext, pod: Pod) -> int:
    """How many pending replicas come before a pod that fits alone, if it does not fit after them. Otherwise 0."""
    if not (pod.pending and pod.owner) or context.group_of(pod):
        return 0
    earlier = takewhile(lambda each: each is not pod, context.pods)
    replicas = [each for each in earlier if each.pending and (each.owner, each.namespace) == (pod.owner, pod.namespace)]
    with context.cluster.trial():
        return len(replicas) if replicas and context.settle([*replicas, pod]).pods[-1].node is None else 0


def illustrate(context: AdviceContext, explanation: Explanation) -> Illustrated:
    domains = context.cluster.network.domains
    levels = [domains.level(key) for key in domains.carried if key != HOSTNAME]
    columns = [
        ["" if each == NOWHERE else str(level.paths[each][-1]) for each in level.of_node.tolist()] for level in levels
    ]
    places = tuple(tuple(column[row] for column in columns) for row in range(len(explanation.nodes)))
    return Illustrated(explanation, tuple(level.key for level in levels), places)


def backlog(context: AdviceContext, progress: Progress | None) -> Backlog:
    """Each pending pod that a plan leaves without a node, under its cause. Replicas are asked about once."""
    pending = {pod.key: pod for pod in context.pods if pod.pending}
    strays = {key: cause for key, pod in pending.items() if (cause := unserved(context, pod))}
    causes: dict[str, Cause] = {}
    known: dict[object, Cause] = {}
    placements = context.settle((pod for key, pod in pending.items() if key not in strays), progress).pods
    for done, each in enumerate(placements):
        pod = pending[each.pod]
        if each.preemption:
            causes[each.pod] = Cause("preemption", "it fits only by evicting pods of lower priority")
        elif each.node is None:
            if (
                kind := (pod.namespace, pod.spec, pod.network, pod.owner or pod.labels, pod.nominated_node)
            ) not in known:
                if progress:
                    progress("Finding causes", done, len(placements))
                known[kind] = cause_of(context, pod, each.message)
            causes[each.pod] = known[kind]
    queues: dict[tuple[str, str], tuple[Cause, list[str]]] = {}
    for key, cause in (strays | causes).items():
        queues.setdefault((cause.kind, cause.summary), (cause, []))[1].append(key)
    ordered = sorted(queues.values(), key=lambda each: -len(each[1]))
    fitting = tuple(each.pod for each in placements if each.node)
    return Backlog(causes=tuple(PodsWithCause(cause, tuple(keys)) for cause, keys in ordered), fitting=fitting)
