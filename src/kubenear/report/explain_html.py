"""An explanation as a page: the funnel, the scores, and the candidates on the topology."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from kubenear.report.device_text import device_sentences
from kubenear.report.explain_nodes_text import scored_nodes, total_score
from kubenear.report.explain_text import verdict
from kubenear.report.fixes_text import effects, in_order, patch_line
from kubenear.report.page import render
from kubenear.report.shortening import distinct_parts, without_key_prefix
from kubenear.results.placement import GIVES_UP_NOTHING, Explanation, Illustrated, NodeVerdict

_MOST_BARS = 10
_STYLED_COLOURS = 7
"""The style sheet has the classes s0 to s6 for the parts of a bar."""
_MOST_NAMED = 120
"""With more nodes than this, the map shows their names only in tooltips."""
_STATUSES = {
    "best": "best",
    "scored": "scored lower",
    "feasible": "feasible, not nearest",
    "closest": "closest miss",
    "rejected": "rejected",
    "foreign": "another pool",
}
"""The CSS class of each status that a node can have, with its words in the legend."""

_Map = dict[str, dict[str, list[tuple[NodeVerdict, str]]]]
"""The nodes, each with its status, by their outer and inner domains."""


class _Band(Struct):
    """One stage of the funnel. Widths are percentages."""

    title: str
    nodes: int
    lost: int
    above: float
    below: float


class _Segment(NamedTuple):
    """One plugin's part of a bar. `start` and `width` are percentages."""

    colour: int
    name: str
    points: int
    start: float
    width: float


class _Bar(Struct):
    node: NodeVerdict
    total: int
    parts: list[_Segment]


def _bands(explanation: Explanation) -> list[_Band]:
    total = len(explanation.nodes)

    def width(nodes: int) -> float:
        """A few nodes out of thousands must still show."""
        return round(max(1.5, 100 * nodes / total), 2) if nodes else 0

    bands = [_Band("All nodes", total, 0, width(total), width(total))]
    for step in explanation.funnel:
        before = bands[-1].nodes
        title = f"after {without_key_prefix(step.after)}"
        bands.append(_Band(title, step.nodes, before - step.nodes, width(before), width(step.nodes)))
    return bands


def _bars(explanation: Explanation) -> list[_Bar]:
    """A bar for each of the best nodes, and for the node that the pod is on."""
    scored = scored_nodes(explanation)
    shown = scored[:_MOST_BARS] + [each for each in scored[_MOST_BARS:] if each.name == explanation.current_node]
    titles = {label.plugin: label.title for label in explanation.legend.scores}
    for node in shown:
        for plugin in node.scores:
            titles.setdefault(plugin, plugin)
    return [_bar(node, titles, top_score=total_score(scored[0])) for node in shown]


def _bar(node: NodeVerdict, titles: dict[str, str], top_score: int) -> _Bar:
    """`titles` has the title of each plugin that scores. A plugin's position in it is the number of its colour."""
    scale = 100 / max(1, top_score)
    total = 0
    parts = []
    for colour, (plugin, name) in enumerate(titles.items()):
        if points := node.scores.get(plugin):
            parts.append(_Segment(colour, name, points, round(total * scale, 2), round(points * scale, 2)))
            total += points
    return _Bar(node, total, parts)


def _colour_rules(colours: Iterable[int]) -> str:
    """CSS for the colours that the style sheet lacks. Steps of the golden angle keep their hues far apart."""
    rules = []
    for colour in colours:
        if colour >= _STYLED_COLOURS:
            hue = (80 + 137 * (colour - _STYLED_COLOURS)) % 360
            rules.append(f".s{colour} {{ --c: hsl({hue} 60% 28%); }}\n")
    return "".join(rules)


def _statuses(explanation: Explanation) -> list[str]:
    """The status of each node."""
    listed = (
        dict.fromkeys(explanation.other_pools, "foreign")
        | dict.fromkeys(explanation.closest, "closest")
        | dict.fromkeys(explanation.best, "best")
    )

    def status(node: NodeVerdict) -> str:
        if node.name in listed:
            return listed[node.name]
        if node.scores:
            return "scored"
        return "feasible" if node.feasible else "rejected"

    return [status(node) for node in explanation.nodes]


def _tooltip(node: NodeVerdict) -> list[str]:
    distance = [] if node.distance is None else [f"distance {node.distance}"]
    score = [f"score {total_score(node)}"] if node.scores else []
    return [node.name, *distance, *score, *(each.detail or each.message for each in node.reasons)]


def _levels_to_draw(picture: Illustrated) -> list[int]:
    """The indexes of the two widest levels that have more than one domain."""
    varying = [index for index in range(len(picture.levels)) if len({each[index] for each in picture.places}) > 1]
    return varying[:2]


def _node_map(picture: Illustrated, statuses: list[str], levels: list[int]) -> _Map:
    """With fewer than two levels, the outer domain, and then the inner too, has an empty name."""
    tree: _Map = {}
    for node, status, place in zip(picture.explanation.nodes, statuses, picture.places, strict=True):
        outer, inner = ["", "", *(place[index] or "(no label)" for index in levels)][-2:]
        tree.setdefault(outer, {}).setdefault(inner, []).append((node, status))
    # Shorter names come first, so that r2 is before r10.
    return {
        outer: {inner: tree[outer][inner] for inner in sorted(tree[outer], key=lambda name: (len(name), name))}
        for outer in sorted(tree)
    }


def explain_html(picture: Illustrated) -> bytes:
    explanation = picture.explanation
    statuses = _statuses(explanation)
    counts = Counter(statuses)
    levels = _levels_to_draw(picture)
    bars = _bars(explanation)
    scores = sorted({(part.colour, part.name) for bar in bars for part in bar.parts})
    return render(
        "explanation",
        scripted=False,
        helpers={"tip": _tooltip, "patch_line": patch_line, "effects": effects},
        extra_style=_colour_rules(colour for colour, _ in scores),
        e=explanation,
        remedies=in_order(explanation),
        verdict=verdict(explanation),
        devices=device_sentences(explanation.devices),
        short=distinct_parts([node.name for node in explanation.nodes]),
        bands=_bands(explanation),
        bars=bars,
        scores=scores,
        gives_up_nothing=GIVES_UP_NOTHING,
        scored=counts["best"] + counts["scored"],
        levels=[picture.levels[index] for index in levels],
        tree=_node_map(picture, statuses, levels),
        legend=[(name, title, counts[name]) for name, title in _STATUSES.items() if counts[name]],
        named=len(explanation.nodes) <= _MOST_NAMED,
    )
