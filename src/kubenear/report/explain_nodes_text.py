"""The sections of an explanation that list nodes: the closest, the scored and the rejected.

A limit of None means that everything is shown.
"""

from typing import NamedTuple

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import safe, table, wrapped
from kubenear.report.shortening import briefly, without_subject
from kubenear.results.placement import Explanation, NodeVerdict


class Rejection(NamedTuple):
    """The nodes that one plugin rejected with one message."""

    plugin: str
    message: str
    nodes_by_detail: dict[str, list[str]]


def total_score(node: NodeVerdict) -> int:
    return sum(node.scores.values())


def scored_nodes(explanation: Explanation) -> list[NodeVerdict]:
    """The nodes that have scores, the highest first."""
    return sorted((node for node in explanation.nodes if node.scores), key=total_score, reverse=True)


def closest_section(explanation: Explanation, width: int, most: int) -> list[str]:
    """The nodes with the least in their way, then the rest of the pod's own pools. Other pools are only counted."""
    ranks = {name: rank for rank, name in enumerate(explanation.closest)}
    other_pools = set(explanation.other_pools)
    rejected = [node for node in explanation.nodes if node.reasons and node.name not in other_pools]
    if not (ranks and rejected):
        return []
    rejected.sort(key=lambda node: (ranks.get(node.name, len(ranks)), len(node.reasons)))
    by_reasons: dict[str, list[str]] = {}
    for node in rejected:
        by_reasons.setdefault("; ".join(map(briefly, node.reasons)), []).append(node.name)
    lines = []
    hidden = len(rejected)
    for reasons, names in list(by_reasons.items())[:most]:
        lines += wrapped(f"{some(names, 2)}: {reasons}", width, indent=2, most_lines=2)
        hidden -= len(names)
    return [_closest_heading(hidden, len(other_pools)), *lines]


def _closest_heading(hidden: int, in_other_pools: int) -> str:
    left_out = []
    if hidden:
        left_out.append(f"{hidden:,} more")
    if in_other_pools:
        left_out.append(f"{in_other_pools:,} in {'other pools' if in_other_pools > 1 else 'another pool'}")
    return f"Closest (--all adds {', and '.join(left_out)}):" if left_out else "Closest:"


def scores_section(explanation: Explanation, width: int, most: int | None) -> list[str]:
    scored = scored_nodes(explanation)
    if not scored:
        return []
    labelled = {label.plugin: label.heading for label in explanation.legend.scores}
    headings = [labelled.get(plugin, plugin) for plugin in scored[0].scores]
    rows = [(node.name, total_score(node), *node.scores.values()) for node in scored[:most]]
    lines = table(("NODE", "TOTAL", *headings), rows, text_columns=1)
    if rest := scored[len(rows) :]:
        lines.append(f"... and {len(rest):,} more, scoring {total_score(rest[0])} or less; see --all.")
    return lines + _unscored(explanation, width, everything=most is None)


def _unscored(explanation: Explanation, width: int, everything: bool) -> list[str]:
    """The feasible nodes that were too far to be scored, the nearest first."""
    nodes = [node for node in explanation.nodes if node.feasible and not node.scores]
    if not nodes:
        return []
    nodes.sort(key=lambda node: (node.distance is None, node.distance))
    names = [f"{node.name} ({'unknown' if node.distance is None else node.distance})" for node in nodes]
    why = "outside its group's domains" if explanation.group else "not nearest"
    return wrapped(f"Feasible, but {why}: {some(names, len(names) if everything else 3)}", width)


def rejections_of(explanation: Explanation) -> list[Rejection]:
    """Each node counts under its first failing plugin, as in the message. The nodes that got furthest come first."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    for node in explanation.nodes:
        for reason in node.reasons:
            if reason.plugin == node.reasons[0].plugin:
                found.setdefault((reason.plugin, reason.message), {}).setdefault(reason.detail, []).append(node.name)
    rejections = [Rejection(plugin, message, nodes) for (plugin, message), nodes in found.items()]
    # A plugin that is not among the filters, such as one that rejects the pod outright, counts as running first.
    positions = {plugin: position for position, plugin in enumerate(explanation.legend.filters)}
    return sorted(rejections, key=lambda each: positions.get(each.plugin, -1), reverse=True)


def rejections_section(rejections: list[Rejection], width: int, most: int, most_details: int) -> list[str]:
    lines = []
    for rejection in rejections[:most]:
        by_detail = rejection.nodes_by_detail
        nodes = counted(sum(map(len, by_detail.values())), "node")
        lines += wrapped(f"{nodes} rejected: {without_subject(rejection.message)}", width, most_lines=2)
        commonest_first = sorted(by_detail, key=lambda detail: -len(by_detail[detail]))
        for detail in commonest_first[:most_details]:
            names = some(by_detail[detail], 2)
            lines += wrapped(f"{names}: {detail}" if detail else names, width, indent=2, most_lines=2)
    if len(rejections) > most or any(len(each.nodes_by_detail) > most_details for each in rejections):
        lines.append("... and more; --all gives every reason of every node.")
    return lines


def every_rejection_section(explanation: Explanation, width: int) -> list[str]:
    lines = []
    for node in explanation.nodes:
        if node.reasons:
            lines.append(f"{safe(node.name)} is rejected:")
        for reason in node.reasons:
            text = ": ".join(filter(None, (without_subject(reason.message), reason.detail)))
            lines += wrapped(f"{text} [{reason.plugin}]", width, indent=2)
    return lines
