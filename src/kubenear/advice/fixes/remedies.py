"""All that was tried for one pod."""

from kubenear.advice.causes.nearness import Cohort, cohorts
from kubenear.advice.fixes.actions import Actions
from kubenear.advice.fixes.draft import drafts
from kubenear.advice.fixes.offers import Offer, chosen
from kubenear.advice.fixes.search import Search
from kubenear.advice.fixes.surroundings import node_offers, strategy_offers
from kubenear.advice.situation import Situation
from kubenear.engine.obstacles import Obstacles
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.results import Alternative, Explanation, Fix


def remedies(
    situation: Situation, pod: Pod, explanation: Explanation, only: Node | None
) -> tuple[list[Fix], list[Alternative], list[str]]:
    """The fixes, the alternatives, and what will not help. With `only`, they are to make that node feasible."""

    def cohorts_of(obstacles: Obstacles) -> list[Cohort]:
        return cohorts(obstacles, [only] if only else situation.cluster.nodes.nodes)

    offers: list[Offer] = []
    for draft in drafts(situation, pod):
        offers = offers or list(Search(draft, only).offers(cohorts_of))
    obstacles = Obstacles(situation.engine, pod)
    if obstacles.refusal or (explanation.node and not only):
        return *chosen(offers), []
    found = cohorts_of(obstacles)
    offers += node_offers(situation, pod, found, only)
    if only:
        return *chosen(offers), []
    strategies = list(strategy_offers(situation, pod))
    fixes, others = chosen([*offers, *strategies])
    if explanation.cause and explanation.cause.kind in ("group-members", "victims"):
        return fixes, others, []
    actions = Actions(situation, pod, found)
    alternatives = list(actions.tried(explanation.preemption is not None, bool(strategies)))
    return fixes, [*others, *alternatives] if situation.companions(pod) else [*alternatives, *others], actions.useless
