"""All that was tried for one pod."""

from kubenear.advice.causes.closest_nodes import SimilarNodes, similar_nodes
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.alternatives import Alternatives
from kubenear.advice.fixes.other_objects import node_offers, strategy_offers
from kubenear.advice.fixes.patch_target import patch_targets
from kubenear.advice.fixes.ranking import Offer, chosen
from kubenear.advice.fixes.search import Search
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.results.placement import Alternative, Explanation, Fix


def remedies(
    context: AdviceContext, pod: Pod, explanation: Explanation, only: Node | None
) -> tuple[list[Fix], list[Alternative], list[str]]:
    """The fixes, the alternatives, and what will not help. With `only`, they are to make that node feasible."""

    def similar_nodes_of(failures: FilterFailures) -> list[SimilarNodes]:
        return similar_nodes(failures, [only] if only else context.cluster.nodes.nodes)

    offers: list[Offer] = []
    for target in patch_targets(context, pod):
        offers = offers or list(Search(target, only).offers(similar_nodes_of))
    failures = FilterFailures(context.engine, pod)
    if failures.rejection or (explanation.node and not only):
        return *chosen(offers), []
    found = similar_nodes_of(failures)
    offers += node_offers(context, pod, found, only)
    if only:
        return *chosen(offers), []
    strategies = list(strategy_offers(context, pod))
    fixes, others = chosen([*offers, *strategies])
    if explanation.cause and explanation.cause.kind in ("group-members", "victims"):
        return fixes, others, []
    actions = Alternatives(context, pod, found)
    alternatives = list(actions.tried(explanation.preemption is not None, bool(strategies)))
    return fixes, [*others, *alternatives] if context.companions(pod) else [*alternatives, *others], actions.useless
