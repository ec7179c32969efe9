"""The engine's explanation of a decision, with its cause in words and with what would change it."""

from collections.abc import Hashable
from itertools import takewhile

from msgspec.structs import replace

from kubenear.advice.causes.chosen_node import why_not, why_there
from kubenear.advice.causes.closest_nodes import similar_nodes
from kubenear.advice.causes.pending import cause_key, cause_of, unserved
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
    found, decision = explain_pod(context.engine, pod, waiting)
    with cluster.trial():
        cluster.set_pod(pod.key, None)
        new = pod.as_pending()
        cause = cause_of(context, new, decision.failure) if found.node is None else None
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
        decisions = context.settle(pending).decisions
    if not decisions:
        return pods[0], 0
    by_key = {pod.key: pod for pod in pending}
    ordered = [by_key[pod.key] for pod, _ in decisions]
    stuck = next((index for index, (_, decision) in enumerate(decisions) if decision.node is None), 0)
    context.settle(ordered[:stuck])
    return ordered[stuck], stuck


def crowded_out(context: AdviceContext, pod: Pod) -> int:
    """How many pending replicas come before a pod that fits alone, if it does not fit after them. Otherwise 0."""
    if not (pod.pending and pod.owner) or context.group_of(pod):
        return 0
    earlier = takewhile(lambda each: each is not pod, context.pods)
    replicas = [each for each in earlier if each.pending and (each.owner, each.namespace) == (pod.owner, pod.namespace)]
    with context.cluster.trial():
        if not replicas:
            return 0
        _, decision = context.settle([*replicas, pod]).decisions[-1]
    return len(replicas) if decision.node is None else 0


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
    pending = [pod for pod in context.pods if pod.pending]
    causes = {pod.key: cause for pod in pending if (cause := unserved(context, pod))}
    decisions = context.settle([pod for pod in pending if pod.key not in causes], progress).decisions
    known: dict[Hashable, Cause] = {}
    for done, (pod, decision) in enumerate(decisions):
        if decision.eviction:
            causes[pod.key] = Cause("preemption", "it fits only by evicting pods of lower priority")
        elif decision.node is None:
            key = cause_key(context, pod)
            if key not in known:
                if progress:
                    progress("Finding causes", done, len(decisions))
                known[key] = cause_of(context, pod, decision.failure)
            causes[pod.key] = known[key]
    return Backlog(causes=_by_cause(causes), fitting=tuple(pod.key for pod, decision in decisions if decision.node))


def _by_cause(causes: dict[str, Cause]) -> tuple[PodsWithCause, ...]:
    """The commonest first. Causes that differ only in their facts count as one, with the facts of its first pod."""
    alike: dict[tuple[str, str], tuple[Cause, list[str]]] = {}
    for key, cause in causes.items():
        alike.setdefault((cause.kind, cause.summary), (cause, []))[1].append(key)
    ordered = sorted(alike.values(), key=lambda each: -len(each[1]))
    return tuple(PodsWithCause(cause, tuple(keys)) for cause, keys in ordered)
