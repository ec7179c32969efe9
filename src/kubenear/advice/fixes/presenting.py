"""An offer or an alternative as users see it: with the replicas that it helps, and with what it takes besides."""

from typing import TypeVar

from msgspec.structs import replace

from kubenear.advice.broken_budgets import keys_of
from kubenear.advice.causes.closest_nodes import SimilarNodes, marks_other_pool
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.owners import overruling_owner, patch_of_owner
from kubenear.advice.fixes.ranking import Candidate, Offer, without_patch
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.fixes.steps import broken_budgets, steps_after
from kubenear.advice.node_life import reserves
from kubenear.advice.words import names
from kubenear.engine.state.nodes import untolerated
from kubenear.model.diagnostic import counted
from kubenear.model.identity import POD
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative, Fix

Remedy = TypeVar("Remedy", Fix, Alternative)


def with_forecast(remedy: Remedy, replicas: Replicas, forecast: Forecast) -> Remedy:
    """The remedy with its counts and budgets, and with any eviction or stall among what it gives up."""
    losses = [] if remedy.gives_up == GIVES_UP_NOTHING else [remedy.gives_up]
    if forecast.evicted:
        losses.append(f"it evicts {names(forecast.evicted)}")
    if forecast.old_left:
        losses.append(f"the old template stays in {counted(forecast.old_left, 'running replica')}")
    return replace(
        remedy,
        gives_up="; ".join(losses) or GIVES_UP_NOTHING,
        replicas=forecast.replicas,
        running_before=replicas.before.running,
        running=forecast.running,
        breaks_budgets=keys_of(broken_budgets(replicas, forecast)),
    )


def stall_cost(forecast: Forecast | None) -> float:
    """A remedy after which the rollout does not finish is a partial one, however many pods run."""
    return Cost.PARTIAL if forecast and forecast.old_left else 0


def cost_of(offer: Offer, replicas: Replicas, has_own_pool: bool) -> float:
    """With `has_own_pool`, an offer that takes room on nodes reserved for others costs more than its edits."""
    placed = offer.forecast.placed if offer.forecast else ()
    used = map(replicas.context.cluster.nodes.get, {offer.node, *(pod.node for pod in placed)})
    intrudes = has_own_pool and any(node and _is_reserved_for_others(node, replicas.pod) for node in used)
    return offer.cost + stall_cost(offer.forecast) + (Cost.OTHERS_POOL if intrudes else 0)


def candidate_of(offer: Offer, replicas: Replicas, has_own_pool: bool) -> Candidate:
    """A fix, or an alternative if there is no one patch for a user to apply."""
    context, forecast, is_last_resort = replicas.context, offer.forecast, offer.cost >= Cost.DROP
    cost = cost_of(offer, replicas, has_own_pool)
    fix = Fix(offer.summary, str(offer.object), tuple(offer.patch), offer.node, offer.gives_up, is_last_resort)
    if forecast:
        fix = with_forecast(fix, replicas, forecast)
    if offer.members > 1:
        return Candidate(without_patch(fix, f"on all {offer.members:,} members, {offer.summary}"), cost, offer.fields)
    if not offer.patch:
        return Candidate(without_patch(fix, offer.summary), cost, offer.fields)
    if offer.target and (owner := overruling_owner(context, replicas.pod)):
        if offer.object.kind == POD:
            fix = replace(fix, replicas=None, running_before=None, running=None)
        if patch := patch_of_owner(context, owner, offer.target, offer.edits):
            return Candidate(replace(fix, object=str(owner), patch=tuple(patch)), cost, offer.fields)
        return Candidate(without_patch(fix, f"in {owner}, {offer.summary}"), cost, offer.fields)
    if forecast and offer.target:
        deleted = tuple(pod.key for pod in forecast.deleted if pod.uid or offer.object.kind != POD)
        fix = replace(fix, delete_pods=deleted, then=steps_after(replicas, offer.object, forecast))
    return Candidate(fix, cost, offer.fields)


def _is_reserved_for_others(node: Node, pod: Pod) -> bool:
    """A toleration with the taint's key, even a faulty one, shows that the pod was meant for the node."""
    keys = {each.key for each in pod.spec.tolerations}
    taints = untolerated(node.taints, pod.spec.tolerations, hard=True)
    return any(reserves(taint) and taint.key not in keys for taint in taints)


def has_own_pool(pod: Pod, similar_nodes: list[SimilarNodes]) -> bool:
    """Whether some nodes are meant for the pod: it selects them, and they are not reserved for others."""
    selected = [each for each in similar_nodes if not any(map(marks_other_pool, each.failures))]
    return any(not _is_reserved_for_others(each.nodes[0], pod) for each in selected)
