"""The entry point of this package: everything that is tried to get one pod a node."""

from typing import NamedTuple

from kubenear.advice.causes.closest_nodes import SimilarNodes, similar_nodes
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.alternatives.context import AlternativeContext
from kubenear.advice.fixes.alternatives.run import try_alternatives
from kubenear.advice.fixes.node_patches import node_offers
from kubenear.advice.fixes.outside import outside_offers
from kubenear.advice.fixes.ranking import Offer, ranked
from kubenear.advice.fixes.rollout_strategy import strategy_offers
from kubenear.advice.fixes.search import Search
from kubenear.advice.fixes.targets import patch_targets
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import Alternative, Explanation, Fix

_WAITING_CAUSES = "group-members", "victims"
"""The kinds of cause for which a pod waits for other pods, so that more room would not help."""


class Remedies(NamedTuple):
    """What was tried for a pod. The engine has confirmed every fix and alternative."""

    fixes: list[Fix]
    alternatives: list[Alternative]
    useless: list[str]
    """What was tried and does not help."""


def remedies(
    context: AdviceContext, pod: Pod, explanation: Explanation, only: Node | None, failure: Failure | None
) -> Remedies:
    """Find what would get the pod a node or, with `only`, make that node feasible. The cluster is left as it is.

    `failure` is that of the decision which is being explained.
    """

    def similar_nodes_of(failures: FilterFailures) -> list[SimilarNodes]:
        return similar_nodes(failures, [only] if only else context.cluster.nodes.nodes)

    offers: list[Offer] = []
    for target in patch_targets(context, pod):
        if offers and offers[0].object != target.identity:
            break
        offers += Search(target, only, failure).offers(similar_nodes_of)
    if not only:
        offers += outside_offers(context, pod, failure)
    failures = FilterFailures(context.engine, pod)
    if failures.rejection or (explanation.node and not only):
        return Remedies(*ranked(offers), useless=[])
    similar = similar_nodes_of(failures)
    offers += node_offers(context, pod, similar, only)
    if only:
        return Remedies(*ranked(offers), useless=[])
    strategies = list(strategy_offers(context, pod))
    fixes, without_patch = ranked([*offers, *strategies])
    if explanation.cause and explanation.cause.kind in _WAITING_CAUSES:
        return Remedies(fixes, without_patch, useless=[])
    companions = context.companions(pod)
    findings = try_alternatives(
        AlternativeContext(context, pod, companions, similar),
        preempts=explanation.preemption is not None,
        rollout_is_patched=bool(strategies),
    )
    alternatives = [each.alternative for each in findings if each.alternative]
    useless = [each.useless for each in findings if each.useless]
    if companions:
        return Remedies(fixes, [*without_patch, *alternatives], useless)
    return Remedies(fixes, [*alternatives, *without_patch], useless)
