"""An explanation as a page: the funnel, the scores, and the candidates on the topology."""

import re
from collections import Counter

from msgspec import Struct

from kubenear.model.profile import SCORE_NAMES
from kubenear.report.explain_text import patch_line, verdict
from kubenear.report.page import render
from kubenear.results.placement import Explanation, Illustrated, NodeVerdict

_MOST_BARS, _MOST_NAMED = 10, 120
_STANDINGS = {
    "best": "best",
    "scored": "scored lower",
    "feasible": "feasible, not nearest",
    "closest": "closest miss",
    "rejected": "rejected",
    "foreign": "another pool",
}


class _Band(Struct):
    """One stage of the funnel. Widths are percentages."""

    title: str
    nodes: int
    lost: int
    above: float
    below: float


class _Bar(Struct):
    node: NodeVerdict
    total: int
    parts: list[tuple[int, str, int, float, float]]
    """For each score: its colour's number, its name, its points, and its start and width as percentages."""


def _shortened(stage: str) -> str:
    """Without the domain of a label key."""
    return re.sub(r"[^ ]*/", "", stage)


def _bands(explanation: Explanation) -> list[_Band]:
    def width(nodes: int) -> float:
        """A few nodes out of thousands must still show."""
        return round(max(1.5, 100 * nodes / len(explanation.nodes)), 2) if nodes else 0

    steps = [
        ("All nodes", len(explanation.nodes)),
        *((f"after {_shortened(each.after)}", each.nodes) for each in explanation.funnel),
    ]
    befores = [steps[0][1], *(nodes for _, nodes in steps)]
    return [
        _Band(title, nodes, before - nodes, width(before), width(nodes))
        for (title, nodes), before in zip(steps, befores, strict=False)
    ]


def _bars(explanation: Explanation) -> list[_Bar]:
    scored = sorted((each for each in explanation.nodes if each.scores), key=lambda each: -sum(each.scores.values()))
    shown = scored[:_MOST_BARS] + [each for each in scored[_MOST_BARS:] if each.name == explanation.current_node]
    bars = []
    for node in shown:
        scale, start, parts = 100 / max(1, sum(scored[0].scores.values())), 0, []
        for colour, (plugin, name) in enumerate(SCORE_NAMES.items()):
            if points := node.scores.get(plugin):
                parts.append((colour, name, points, round(start * scale, 2), round(points * scale, 2)))
                start += points
        bars.append(_Bar(node, start, parts))
    return bars


def _standings(explanation: Explanation) -> list[str]:
    special = (
        dict.fromkeys(explanation.other_pools, "foreign")
        | dict.fromkeys(explanation.closest, "closest")
        | dict.fromkeys(explanation.best, "best")
    )
    return [
        special.get(each.name) or ("scored" if each.scores else "feasible" if each.feasible else "rejected")
        for each in explanation.nodes
    ]


def _tip(node: NodeVerdict) -> list[str]:
    distance = [] if node.distance is None else [f"distance {node.distance}"]
    score = [f"score {sum(node.scores.values())}"] if node.scores else []
    return [node.name, *distance, *score, *(each.detail or each.message for each in node.reasons)]


def explain_html(picture: Illustrated) -> bytes:
    explanation, standings = picture.explanation, _standings(picture.explanation)
    # A level with one domain tells nothing, and two levels are as many as can be taken in.
    telling = [index for index in range(len(picture.levels)) if len({each[index] for each in picture.places}) > 1][:2]
    tree: dict[str, dict[str, list[tuple[NodeVerdict, str]]]] = {}
    for node, standing, place in zip(explanation.nodes, standings, picture.places, strict=True):
        outer, inner = ["", "", *(place[index] or "(no label)" for index in telling)][-2:]
        tree.setdefault(outer, {}).setdefault(inner, []).append((node, standing))
    counts, bars = Counter(standings), _bars(explanation)
    return render(
        "explanation",
        scripted=False,
        helpers={"tip": _tip, "patch_line": patch_line},
        e=explanation,
        verdict=verdict(explanation),
        bands=_bands(explanation),
        bars=bars,
        scores=sorted({part[:2] for bar in bars for part in bar.parts}),
        scored=counts["best"] + counts["scored"],
        levels=[picture.levels[index] for index in telling],
        tree={
            outer: dict(sorted(inner.items(), key=lambda item: (len(item[0]), item[0])))
            for outer, inner in sorted(tree.items())
        },
        legend=[(name, title, counts[name]) for name, title in _STANDINGS.items() if counts[name]],
        named=len(explanation.nodes) <= _MOST_NAMED,
    )
