"""The entry point of this package: everything that is tried to get one pod, and its whole workload, a node."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.causes.closest_nodes import SimilarNodes, similar_nodes
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.alternatives.context import AlternativeContext
from kubenear.advice.fixes.alternatives.run import try_alternatives
from kubenear.advice.fixes.daemon_exclusion import exclusions
from kubenear.advice.fixes.edits import Cost, Edit
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.fixes.node_patches import node_offers
from kubenear.advice.fixes.older_template import Outdated, outdated
from kubenear.advice.fixes.outside import outside_offers
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.presenting import candidate_of, cost_of, has_own_pool, with_forecast
from kubenear.advice.fixes.proposals import fewer_replicas, shared_requests
from kubenear.advice.fixes.ranking import Candidate, Offer, ranked
from kubenear.advice.fixes.refusals import admissible, quota_offers, within_quota
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.fixes.rollout_strategy import strategy_offers
from kubenear.advice.fixes.search import Search
from kubenear.advice.fixes.targets import patch_targets
from kubenear.advice.fixes.verifying import Verifier
from kubenear.advice.words import names
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative, Explanation, Fix

_WAITING_CAUSES = "group-members", "victims"
"""The kinds of cause for which a pod waits for other pods, so that more room would not help."""


class Remedies(NamedTuple):
    """What was tried for a pod. The engine has confirmed every fix and alternative."""

    fixes: list[Fix]
    alternatives: list[Alternative]
    useless: list[str]
    """What was tried and does not help."""
    not_offered: list[str]
    """What would get the pod a node and is not safe, each with the reason."""
    untried: tuple[str, ...] = ()
    """What would get the pod a node, but was not tried on its workload, which is too large."""


def remedies(
    context: AdviceContext, pod: Pod, explanation: Explanation, only: Node | None, failure: Failure | None
) -> Remedies:
    """Find what would get the pod a node or, with `only`, make that node feasible. The cluster is left as it is.

    `failure` is that of the decision which is being explained.
    """
    replicas = Replicas(context, pod)
    if replicas.exists(pod) and not only and (older := outdated(context, pod)):
        if remaking := _remaking(replicas, older):
            return Remedies(*ranked([remaking]), useless=[], not_offered=[])
        if older.is_certain:
            pod = replicas.pod = older.remade
    failures = FilterFailures(context.engine, pod)
    is_filtered = not (failures.rejection or (explanation.node and not only))
    similar = similar_nodes(failures, [only] if only else context.cluster.nodes.nodes) if is_filtered else []
    targets = list(patch_targets(context, pod))
    offers = _searched(replicas, targets, only, failure)
    offers += node_offers(context, pod, similar, only)
    if not only:
        offers += outside_offers(context, pod, failure)
        offers += _for_whole_workload(replicas, targets, similar)
    verifier = Verifier(replicas, must_help=not only and explanation.preemption is None)
    own_pool = not only and has_own_pool(pod, similar)
    offers = verifier.safe(offers, lambda offer: cost_of(offer, replicas, own_pool))
    candidates = [candidate_of(each, replicas, own_pool) for each in offers]
    useless: list[str] = []
    if is_filtered and not only and not (explanation.cause and explanation.cause.kind in _WAITING_CAUSES):
        findings = try_alternatives(
            AlternativeContext(context, pod, replicas.companions, similar, replicas),
            preempts=explanation.preemption is not None,
            rollout_is_patched=any(each.target and each.node and not each.changes_template for each in offers),
        )
        useless = [each.useless for each in findings if each.useless]
        for finding in findings:
            found = finding.alternative
            # One that has a forecast has been checked in the cluster as it would make it.
            if found and (found.running is not None or not hazard_of(context, pod, found.node, None)):
                candidates.append(Candidate(found, finding.cost))
    untried = {each.fields: each.summary for each in reversed(verifier.untried) if each.node and each.cost < Cost.DROP}
    return Remedies(*ranked(candidates), useless, verifier.not_offered, tuple(reversed(untried.values())))


def _remaking(replicas: Replicas, older: Outdated) -> Candidate | None:
    """To delete the stuck pods, if that is all that it takes."""
    context, pod, workload = replicas.context, replicas.pod, older.workload
    node = context.decide(older.remade, replicas.companions).node if replicas.can_forecast else None
    if node is None:
        return None
    forecast = replicas.with_template(workload)
    if (
        forecast.harms(replicas.before)
        or not forecast.helps(replicas.before)
        or hazard_of(context, pod, node, forecast)
    ):
        return None
    summary = (
        f"delete {names(forecast.deleted)}, so that {workload.kind} {workload.name} uses its present template, "
        f"which {older.difference}"
    )
    gives_up = GIVES_UP_NOTHING if older.is_certain else "unless it was a webhook that changed the pod"
    deleted = tuple(each.key for each in forecast.deleted)
    alternative = Alternative(summary, forecast.node_for(pod, replicas.before, node), gives_up, delete_pods=deleted)
    return Candidate(with_forecast(alternative, replicas, forecast), Cost.CORRECT)


def _searched(
    replicas: Replicas, targets: list[PatchTarget], only: Node | None, failure: Failure | None
) -> list[Offer]:
    """The edits that let this one pod in, to the first object that has any."""
    context = replicas.context

    def similar_nodes_of(failures: FilterFailures) -> list[SimilarNodes]:
        return similar_nodes(failures, [only] if only else context.cluster.nodes.nodes)

    offers: list[Offer] = []
    for target in targets:
        if offers and offers[0].object != target.identity:
            break
        with context.cluster.trial():
            if target.workload and replicas.can_forecast:
                _drop_own_anti_affinity(replicas)
            offers += Search(target, only, failure).offers(similar_nodes_of)
    return offers


def _drop_own_anti_affinity(replicas: Replicas) -> None:
    """The other replicas are replaced along with the pod, so the rules that they have now do not bind an edited one."""
    cluster = replicas.context.cluster
    for pod in replicas.pods:
        placed = cluster.pods.by_key.get(pod.key)
        if placed is None or not any(term.is_required_anti_affinity for term in placed.spec.pod_terms):
            continue
        if replicas.context.sources.workload_of(placed) is replicas.workload:
            cluster.set_pod(pod.key, replace(placed, spec=replace(placed.spec, pod_terms=())))


def _for_whole_workload(replicas: Replicas, targets: list[PatchTarget], similar: list[SimilarNodes]) -> Iterator[Offer]:
    """The offers that no search for one pod finds. Nothing has been tried of them yet."""
    if not replicas.can_forecast:
        return
    yield from quota_offers(replicas)
    if not targets:
        return
    target = targets[0]
    yield from strategy_offers(target, replicas.running_now)
    proposed = [*shared_requests(replicas, target, similar), *exclusions(replicas, target)]
    proposed += [*within_quota(replicas, target), *admissible(target)]
    for edits in filter(None, proposed):
        yield from _offer(target, edits)
    if target.holds_strategy and (edit := fewer_replicas(replicas)):
        before = replicas.before
        for offer in _offer(target, [edit]):
            yield replace(offer, forecast=replace(before, replicas=before.running, waiting=0, placed=()))


def _offer(target: PatchTarget, edits: list[Edit]) -> Iterator[Offer]:
    if patched := target.patched(edits):
        yield Offer(target.identity, edits, patched.patch, "", target=target)
