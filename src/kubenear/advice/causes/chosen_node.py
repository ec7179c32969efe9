"""Why a pod goes to one node and not to another."""

from typing import NamedTuple

from kubenear.advice.words import agree, either
from kubenear.engine.scheduling.registry import score_phases
from kubenear.model.diagnostic import some
from kubenear.results.placement import Explanation, NodeVerdict, Reason


class _Margin(NamedTuple):
    """By how much a node leads another on one score. It is negative if the node is behind."""

    points: int
    title: str


def total_score(node: NodeVerdict) -> int:
    """The sum of the node's weighted scores, which is 0 if it was not scored."""
    return sum(node.scores.values())


def verdict_on(explanation: Explanation, name: str | None) -> NodeVerdict | None:
    """The verdict on the node of that name, or None if there is no such node."""
    return next((each for each in explanation.nodes if each.name == name), None)


def compare_scores(node: NodeVerdict, winner: NodeVerdict) -> str:
    """Say what a node gains and loses against one with a higher total, score by score, with no full stop."""
    margins = [
        _Margin(node.scores.get(plugin, 0) - winner.scores.get(plugin, 0), phase.title)
        for plugin, phase in score_phases().items()
    ]
    gains = [f"{each.points} from {each.title}" for each in sorted(margins, reverse=True) if each.points > 0]
    losses = [f"{-each.points} on {each.title}" for each in sorted(margins) if each.points < 0]
    gained = f"gains {either(gains, 'and')}, but " if gains else ""
    return f"{node.name} {gained}loses {either(losses, 'and')}"


def why_there(explanation: Explanation) -> str | None:
    """Why the best node wins or, for a pod that runs on another node, why that one would not be chosen now.

    It is None if the pod gets no node, or if every node ties for first place.
    """
    current = explanation.current_node
    if current and current not in explanation.best:
        return _why_not_current_node(explanation, current)
    if explanation.node is None:
        return None
    by_name = {each.name: each for each in explanation.nodes}
    winner = by_name[current or explanation.node]
    if explanation.group:
        return f"{winner.name} is what its group's choice of domains leaves to it."
    outscored = [each for each in explanation.nodes if each.scores and each.name not in explanation.best]
    if not outscored:
        return _why_uncontested(explanation, winner)
    second = max(outscored, key=total_score)
    comparison = compare_scores(second, winner)
    return f"{winner.name} leads by {total_score(winner) - total_score(second)}: {comparison}."


def _why_not_current_node(explanation: Explanation, name: str) -> str:
    node = verdict_on(explanation, name)
    if node is None:
        return f"Its node, {name}, is not in the input."
    since = "A running pod is not moved: things were different when it came, or it was bound by hand."
    return f"{why_not(explanation, node)} {since}"


def _why_uncontested(explanation: Explanation, winner: NodeVerdict) -> str | None:
    """Why no node but the best was scored. It is None if every node ties for first place."""
    count = len(explanation.best)
    subject = f"{winner.name} is the only node that" if count == 1 else "These are the only nodes that"
    if sum(each.feasible for each in explanation.nodes) > count:
        return f"{subject} {agree(count, 'is', 'are')} both feasible and nearest."
    if explanation.funnel:
        return f"{subject} {agree(count, 'passes', 'pass')} every filter."
    return None


def why_not(explanation: Explanation, node: NodeVerdict) -> str:
    """Why the pod does not go to this node, or that it may."""
    if node.reasons:
        return f"{node.name} is ruled out. {' '.join(map(_as_sentence, node.reasons))}"
    winner = verdict_on(explanation, explanation.node)
    if winner is None:
        return f"{node.name} passes every filter, but the pod's group is not placed."
    if node.name in explanation.best:
        ties = [each for each in explanation.best if each != node.name]
        if ties:
            return f"{node.name} ties for first place with {some(ties)}; kube-scheduler picks at random."
        return f"{node.name} is the best node."
    if explanation.group:
        return f"{node.name} passes every filter, but the pod's group gives it {winner.name}."
    if not node.scores:
        return _why_not_nearest(node, winner)
    comparison = compare_scores(node, winner)
    behind = total_score(winner) - total_score(node)
    return f"{comparison}, and so is {behind} behind {winner.name}."


def _why_not_nearest(node: NodeVerdict, winner: NodeVerdict) -> str:
    far = "unknown" if node.distance is None else node.distance
    near = "unknown" if winner.distance is None else winner.distance
    tie = ", and wins the tie by its labels or its sum of distances" if node.distance == winner.distance else ""
    return f"{node.name} passes every filter, but is at distance {far}; {winner.name} is at {near}{tie}."


def _as_sentence(reason: Reason) -> str:
    # kube-scheduler words its messages to follow a count of nodes, and this sentence is about one node.
    text = reason.message.removeprefix("node(s) ")
    if reason.detail:
        text += f": {reason.detail}"
    return f"{text[0].upper()}{text[1:]}."
