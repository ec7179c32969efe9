"""Why a pod goes to one node and not to another."""

from kubenear.advice.words import either
from kubenear.engine.scheduling.registry import score_phases
from kubenear.model.diagnostic import some
from kubenear.results.placement import Explanation, NodeVerdict


def _total(node: NodeVerdict) -> int:
    return sum(node.scores.values())


def trade(node: NodeVerdict, winner: NodeVerdict) -> str:
    """What a node gains and loses against the winner, score by score."""
    margins = [
        (node.scores.get(plugin, 0) - winner.scores.get(plugin, 0), phase.title)
        for plugin, phase in score_phases().items()
    ]
    gains = [f"{margin} from {name}" for margin, name in sorted(margins, reverse=True) if margin > 0]
    losses = [f"{-margin} on {name}" for margin, name in sorted(margins) if margin < 0]
    gained = f"gains {either(gains, 'and')}, but " if gains else ""
    return f"{node.name} {gained}loses {either(losses, 'and')}"


def why_there(explanation: Explanation) -> str | None:
    by_name = {each.name: each for each in explanation.nodes}
    if (current := explanation.current_node) and current not in explanation.best:
        if current not in by_name:
            return f"Its node, {current}, is not in the input."
        since = "A running pod is not moved: things were different when it came, or it was bound by hand."
        return f"{why_not(explanation, by_name[current])} {since}"
    if explanation.node is None:
        return None
    winner = by_name[current or explanation.node]
    rivals = [each for each in explanation.nodes if each.scores and each.name not in explanation.best]
    if explanation.group:
        return f"{winner.name} is what its group's choice of domains leaves to it."
    if rivals:
        second = max(rivals, key=_total)
        return f"{winner.name} leads by {_total(winner) - _total(second)}: {trade(second, winner)}."
    subject = f"{winner.name} is the only node that" if len(explanation.best) == 1 else "These are the only nodes that"
    if sum(each.feasible for each in explanation.nodes) > len(explanation.best):
        return f"{subject} {'is' if len(explanation.best) == 1 else 'are'} both feasible and nearest."
    return (
        f"{subject} {'passes' if len(explanation.best) == 1 else 'pass'} every filter." if explanation.funnel else None
    )


def why_not(explanation: Explanation, node: NodeVerdict) -> str:
    winner = next((each for each in explanation.nodes if each.name == explanation.node), None)
    if node.reasons:
        told = [": ".join(filter(None, (each.message.removeprefix("node(s) "), each.detail))) for each in node.reasons]
        return f"{node.name} is ruled out. {'. '.join(each[0].upper() + each[1:] for each in told)}."
    if winner is None:
        return f"{node.name} passes every filter, but the pod's group is not placed."
    if node.name in explanation.best:
        ties = [each for each in explanation.best if each != node.name]
        return (
            f"{node.name} ties for first place with {some(ties)}; kube-scheduler picks at random."
            if ties
            else f"{node.name} is the best node."
        )
    if explanation.group:
        return f"{node.name} passes every filter, but the pod's group gives it {winner.name}."
    if not node.scores:
        far, near = ("unknown" if each.distance is None else each.distance for each in (node, winner))
        tie = ", and wins the tie by its labels or its sum of distances" if far == near else ""
        return f"{node.name} passes every filter, but is at distance {far}; {winner.name} is at {near}{tie}."
    return f"{trade(node, winner)}, and so is {_total(winner) - _total(node)} behind {winner.name}."
