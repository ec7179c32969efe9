"""What an explanation says beyond the scheduler: whether the pod starts, and whether a node or a volume would come."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.new_nodes.awaited import outlook
from kubenear.advice.starting.checks import obstacles
from kubenear.advice.starting.claim_candidates import near_misses_of_pod
from kubenear.advice.starting.disks import single_node_disks
from kubenear.advice.starting.node_name import admit_in_turn
from kubenear.advice.starting.obstacle import Obstacle
from kubenear.advice.starting.platform import platform_of
from kubenear.advice.starting.provisioners import absent_driver_facts, has_waited, not_installed, unanswered
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import NOT_STARTED, Pod
from kubenear.results.placement import Cause, Explanation

AWAITS_NODE = "awaits-node"
_NOT_FOR_LACK_OF_NODES = "scheduler", "victims", "group-members", "queue-order"
_MOST_REFUSALS = 3


def completed(context: AdviceContext, pod: Pod, explanation: Explanation) -> Explanation:
    """The explanation with the causes, facts and notes that no scheduler would give. The cluster is left as it is."""
    if pod.node and (cause := _cause_on_own_node(context, pod)):
        return replace(explanation, cause=cause, why=None, fixes=(), alternatives=(), will_not_help=(), not_offered=())
    if explanation.node:
        return _with_obstacles(context, pod, explanation, explanation.node)
    if explanation.cause is None or explanation.preemption:
        return explanation
    cause = with_claim_facts(context, pod, explanation.cause)
    if pod.claims and not explanation.asked_node:
        explanation = _with_freeing_fix(context, pod, explanation)
    cause = _with_new_nodes(context, pod, cause) if not pod.node else cause
    if cause.kind == AWAITS_NODE and not explanation.asked_node:
        return replace(explanation, cause=cause, fixes=(), alternatives=(), will_not_help=(), not_offered=())
    return replace(explanation, cause=cause)


def _with_freeing_fix(context: AdviceContext, pod: Pod, explanation: Explanation) -> Explanation:
    """To free a Released volume comes before every other remedy, since those give up the volume or its place."""
    from kubenear.advice.starting.released_volumes import freeing_fix  # Most pods are explained sooner without it.

    fix = freeing_fix(context, pod)
    if fix is None:
        return explanation
    return replace(
        explanation,
        fixes=(fix, *(replace(each, rank=each.rank + 1) for each in explanation.fixes)),
        alternatives=tuple(replace(each, rank=each.rank + 1) for each in explanation.alternatives),
    )


def with_claim_facts(context: AdviceContext, pod: Pod, cause: Cause) -> Cause:
    """For a claim that the binder leaves unbound, add the volumes that nearly suit and any sign of a missing driver."""
    if cause.kind != "claim":
        return cause
    facts = *absent_driver_facts(context.cluster.storage, pod), *near_misses_of_pod(context.cluster, pod)
    return replace(cause, facts=(*cause.facts, *facts))


def cause_from(obstacle: Obstacle) -> Cause:
    return Cause(obstacle.kind, obstacle.summary, (f"fix: {obstacle.fix}",))


def _cause_on_own_node(context: AdviceContext, pod: Pod) -> Cause | None:
    """For a pod that has a node and is not known to have started there."""
    if _sets_node_name(context, pod):
        workload = context.sources.workload_of(pod)
        replicas = [each for each in context.family(workload) if _sets_node_name(context, each)] if workload else []
        with context.cluster.trial():
            refused = admit_in_turn(context.engine, replicas or [pod])
        if refused:
            cause = cause_from(refused.get(pod.key) or next(iter(refused.values())))
            if len(refused) >= len(replicas):
                return cause
            count = f"that holds for {len(refused):,} of the {len(replicas):,} replicas, whichever come last"
            return replace(cause, facts=(count, *cause.facts))
    elif pod.health == "ready" and not pod.finished:
        return None
    found = (each for each in obstacles(context.cluster, pod, pod.node) if each.certain)
    return next(map(cause_from, found), None)


def _sets_node_name(context: AdviceContext, pod: Pod) -> bool:
    """Whether it has yet to be made, and has a node already."""
    if not pod.node or pod.uid or pod.started != NOT_STARTED:
        return False
    entry = context.sources.entries.get(Identity(POD, pod.namespace, pod.name))
    return entry is None or (entry.document.value is not None and not entry.document.value.get("status"))


def _with_obstacles(context: AdviceContext, pod: Pod, explanation: Explanation, node: str) -> Explanation:
    if pod.node:
        return explanation
    storage = context.cluster.storage
    if waiting := unanswered(storage, pod):
        return replace(explanation, cause=explanation.cause or cause_from(waiting), why=None)
    found = [*obstacles(context.cluster, pod, node), *filter(None, [not_installed(storage, pod)])]
    if found and found[0].certain:
        if explanation.cause or explanation.asked_node:
            return replace(explanation, cause=explanation.cause or cause_from(found[0]))
        return _with_cause(context, pod, explanation, found[0])
    notes = [f"It may not start there: {each.summary}. To be safe, {each.fix}." for each in found]
    notes = notes or _of_later_replicas(context, pod) or list(islice(_on_other_nodes(context, pod, explanation), 1))
    return replace(explanation, notes=(*explanation.notes, *notes))


def _with_cause(context: AdviceContext, pod: Pod, explanation: Explanation, obstacle: Obstacle) -> Explanation:
    """A fix that has been tried takes the place of the obstacle's own words on what to do."""
    if obstacle.kind == "os":
        from kubenear.advice.starting.platform_fix import selecting_its_os  # Most pods are explained sooner without it.

        fixes, alternatives = selecting_its_os(context, pod)
        if fixes or alternatives:
            cause = Cause(obstacle.kind, obstacle.summary, ("no scheduler reads a pod's operating system",))
            return replace(explanation, cause=cause, fixes=tuple(fixes), alternatives=tuple(alternatives))
    return replace(explanation, cause=cause_from(obstacle))


def _on_other_nodes(context: AdviceContext, pod: Pod, explanation: Explanation) -> Iterator[str]:
    """Scores change, so any node that passes the filters may get the pod on another day."""
    cluster, tried = context.cluster, set()
    for verdict in explanation.nodes:
        platform = platform_of(cluster.nodes.labels_of(verdict.name))
        if verdict.feasible and verdict.name != explanation.node and platform not in tried:
            tried.add(platform)
            for each in obstacles(cluster, pod, verdict.name):
                if not each.is_guess:
                    yield f"It could also get {verdict.name}, but {each.summary}. To be safe, {each.fix}."


def _of_later_replicas(context: AdviceContext, pod: Pod) -> list[str]:
    """A disk that the replicas share is no obstacle to the first of them, nor is another daemon's node."""
    cluster, replicas = context.cluster, _pending_replicas(context, pod)
    is_mixed = len({platform_of(node.labels) for node in cluster.nodes.nodes}) > 1
    if len(replicas) < 2 or not (single_node_disks(cluster, pod) or (is_mixed and pod.belongs_to_node)):
        return []
    with cluster.trial():
        for replica, decision in context.settle(replicas).decisions:
            found = obstacles(cluster, replica, decision.node) if decision.node else []
            if found and not found[0].is_guess:
                verb = "would" if found[0].certain else "may"
                return [f"Replica {replica.name} {verb} not start: {found[0].summary}. To mend that, {found[0].fix}."]
    return []


def _pending_replicas(context: AdviceContext, pod: Pod) -> list[Pod]:
    """The pods of its workload or its group that have no node, itself included, in their order."""
    workload = context.sources.workload_of(pod)
    pods = [*(context.family(workload) if workload else ()), *context.companions(pod), pod]
    return list({each.key: each for each in pods if not each.node}.values())


def _with_new_nodes(context: AdviceContext, pod: Pod, cause: Cause) -> Cause:
    if cause.kind in _NOT_FOR_LACK_OF_NODES or not context.cluster.node_sources:
        return cause
    replicas = _pending_replicas(context, pod)
    awaited, refusals = outlook(context.engine, replicas)
    if pod.key not in awaited:
        return replace(cause, facts=(*refusals.get(pod.key, ())[:_MOST_REFUSALS], *cause.facts))
    facts = [f"until then, {cause.summary}", *awaited[pod.key].facts]
    if pod.created != NOT_STARTED:
        facts.insert(1, f"it {has_waited(pod)}; if that is more than a few minutes, see its events")
    if refusals:
        first = next(iter(refusals.values()))[0]
        facts.insert(0, f"but {len(refusals):,} of the {len(replicas):,} pending replicas would stay Pending; {first}")
    return Cause(AWAITS_NODE, awaited[pod.key].summary, tuple(facts))
