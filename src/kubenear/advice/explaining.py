"""The engine's explanation of a decision, with its cause in words and with what would change it."""

from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.after_scheduling import completed
from kubenear.advice.causes.calls import call_notes
from kubenear.advice.causes.chosen_node import why_not, why_there
from kubenear.advice.causes.closest_nodes import similar_nodes
from kubenear.advice.causes.group_life import group_life_notes
from kubenear.advice.causes.pending import cause_of, unserved
from kubenear.advice.causes.pitfalls import pitfalls
from kubenear.advice.context import AdviceContext
from kubenear.advice.group_trials import GroupTrials
from kubenear.advice.unknown import UNKNOWN
from kubenear.advice.words import names
from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.decision import Decision
from kubenear.model.diagnostic import InputError, counted, did_you_mean, quoted
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import Cause, Explanation, Illustrated
from kubenear.topology.domains import NOWHERE

_MOST_CLOSEST = 5
_MOST_UNTRIED = 3
_MOST_RIVALS = 1000
"""With more pending pods of other workloads before a pod, it takes too long to place them all."""


def find_node(context: AdviceContext, name: str) -> Node:
    """The node that a user named as `NAME` or `node/NAME`. Raises InputError if there is none."""
    nodes, name = context.cluster.nodes, name.removeprefix("node/")
    node = nodes.get(name)
    if node is None:
        raise InputError(f"there is no node {quoted(name)}{did_you_mean(name, nodes.names)}")
    return node


def advise(context: AdviceContext, pod: Pod, node_name: str | None = None) -> Explanation:
    """Explain where a pod would go if it were scheduled now, and try fixes if it would stay Pending.

    With `node_name`, the explanation says why the pod does not go to that node, and the fixes are to make that node
    feasible. The cluster is left as it was.
    """
    asked_node = None if node_name is None else find_node(context, node_name)
    cluster = context.cluster
    waiting = [each for each in context.pods if each.key not in cluster.pods.by_key or each is pod]
    context.group_trials = GroupTrials()
    explanation, decision = explain_pod(context.engine, pod, waiting, context.group_trials.no_limit)
    explanation = replace(explanation, notes=(*explanation.notes, *group_life_notes(context, pod, explanation)))
    with cluster.trial():
        cluster.set_pod(pod.key, None)
        pending = pod.as_pending()
        cause = _cause(context, pod, decision)
        why: str | None
        if asked_node:
            verdict = explanation.nodes[cluster.nodes.rows[asked_node.name]]
            why, needs_fix = why_not(explanation, verdict), not verdict.feasible
            explanation = replace(explanation, asked_node=asked_node.name)
        else:
            why, needs_fix = why_there(explanation), cause is not None
        calls = call_notes(context, pending, explanation.asked_node or explanation.node)
        notes = (*explanation.notes, *calls, *pitfalls(context, pending, explanation))
        explanation = replace(explanation, cause=cause, why=why, notes=notes)
        if cause and cause.kind == UNKNOWN:
            return explanation
        if explanation.node is None and not pod.spec.refusal:
            explanation = _with_closest_nodes(context, pending, explanation)
        if needs_fix and len(cluster.nodes):
            explanation = _with_fixes(context, pending, explanation, asked_node, decision)
    return completed(context, pod, explanation)


def _cause(context: AdviceContext, pod: Pod, decision: Decision) -> Cause | None:
    """Why the pod would stay Pending, if it would. That no scheduler serves it comes before any other cause."""
    no_scheduler = unserved(context, pod)
    if decision.node is not None:
        return no_scheduler
    no_node = cause_of(context, pod.as_pending(), decision.failure)
    if no_scheduler is None:
        return no_node
    return replace(no_scheduler, facts=(*no_scheduler.facts, f"besides, {no_node.summary}"))


def _with_closest_nodes(context: AdviceContext, pod: Pod, explanation: Explanation) -> Explanation:
    """Add the nodes that come closest and those of other pools, if it is the filters that leave the pod no node."""
    failures = FilterFailures(context.engine, pod)
    if failures.rejection or failures.feasible():
        return explanation
    found = similar_nodes(failures, context.cluster.nodes.nodes)
    if not found:
        return explanation
    closest = tuple(node.name for node in found[0].nodes[:_MOST_CLOSEST])
    other_pools = sorted(node.name for similar in found if similar.foreign for node in similar.nodes)
    return replace(explanation, closest=closest, other_pools=tuple(other_pools))


def _with_fixes(
    context: AdviceContext, pod: Pod, explanation: Explanation, asked_node: Node | None, decision: Decision
) -> Explanation:
    from kubenear.advice.fixes.remedies import remedies  # A pod that fits is explained sooner without it.

    fixes, alternatives, useless, not_offered, untried = remedies(
        context, pod, explanation, asked_node, decision.failure
    )
    if untried:
        note = f"These suit this pod, but were not tried on so many replicas: {'; '.join(untried[:_MOST_UNTRIED])}."
        explanation = replace(explanation, notes=(*explanation.notes, note))
    if unfinished := context.group_trials.unfinished:
        note = f"These may help too, but placing the whole group with each took too long: {'; '.join(unfinished)}."
        explanation = replace(explanation, notes=(*explanation.notes, note))
    explanation = replace(explanation, will_not_help=tuple(useless), not_offered=tuple(not_offered))
    return replace(explanation, fixes=tuple(fixes), alternatives=tuple(alternatives))


class Replica(NamedTuple):
    """The pod that stands for its workload in an explanation."""

    pod: Pod
    placed_before: int
    """How many of the workload's pending pods were placed to make it this one's turn."""


def first_in_trouble(context: AdviceContext, pods: list[Pod]) -> Replica:
    """Of one workload's pods, the first that gets no node, or else the first. Those before it are left placed."""
    pending = [pod for pod in pods if pod.pending]
    with context.cluster.trial():
        decisions = context.settle(pending).decisions
    if not decisions:
        return Replica(pods[0], 0)
    by_key = {pod.key: pod for pod in pending}
    ordered = [by_key[pod.key] for pod, _ in decisions]
    position = next((index for index, (_, decision) in enumerate(decisions) if decision.node is None), 0)
    context.settle(ordered[:position])
    return Replica(ordered[position], position)


def crowding_notes(context: AdviceContext, pod: Pod, node: str) -> list[str]:
    """For a pod that alone gets `node`, a note if the pending pods that a plan places before it leave it none."""
    if not pod.pending or context.group_of(pod):
        return []
    placed = context.cluster.pods.by_key
    waiting = [each for each in context.pods if each.pending and each.key not in placed]
    queue = sorted(waiting, key=lambda each: -each.priority)
    earlier = list(takewhile(lambda each: each.key != pod.key, queue))
    if not earlier:
        return []
    replicas = [each for each in earlier if each.owner and (each.owner, each.namespace) == (pod.owner, pod.namespace)]
    if len(earlier) - len(replicas) > _MOST_RIVALS:
        count = counted(len(earlier), "pending pod")
        return [f"That is for this pod alone. In `plan`, {count} come first, and may take its room."]
    with context.cluster.trial():
        decisions = {each.key: decision for each, decision in context.settle([*earlier, pod]).decisions}
        if decisions[pod.key].node or decisions[pod.key].eviction:
            return []
        cause = cause_of(context, pod, decisions[pod.key].failure)
        ahead = [placed[each.key] for each in earlier if each.key in placed]
    if len(replicas) == len(earlier):
        count = counted(len(replicas), "earlier replica")
        return [f"It does not fit after {count}; for why, explain its workload, as KIND/NAME."]
    rivals = [each for each in ahead if each.node == node] or ahead
    return [
        f"That is for this pod alone. In `plan` it gets no node, since other pending pods come first "
        f"({names(rivals)}). Then {cause.summary}."
    ]


def illustrate(context: AdviceContext, explanation: Explanation) -> Illustrated:
    """Add each node's domain at every level above the host, or "" where it has none, for a page to draw."""
    domains = context.cluster.network.domains
    levels = [domains.level(key) for key in domains.carried if key != HOSTNAME]
    columns = [
        ["" if each == NOWHERE else str(level.paths[each][-1]) for each in level.of_node.tolist()] for level in levels
    ]
    places = tuple(tuple(column[row] for column in columns) for row in range(len(explanation.nodes)))
    return Illustrated(explanation, tuple(level.key for level in levels), places)
