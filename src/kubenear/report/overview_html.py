"""The topology as a page: the tree, a heat map of distances, and where each group sits."""

import msgspec

from kubenear.report.page import render
from kubenear.report.topology_text import amount, apart_words, branch_name, main_resources, placed_group_sentence
from kubenear.report.traffic_picture import picture_of
from kubenear.results.topology import Branch, Overview
from kubenear.results.traffic import TopologyPage, Traffic

_MOST_OPEN_ROWS = 60


def _tenths_without(allocatable: int | None, *rooms: int | None) -> int:
    """How much of it is not among these amounts, from 0 to 10. It is 10 only if they are nothing."""
    if allocatable is None:
        return 0
    if allocatable == 0:
        return 10
    return 10 * (allocatable - sum(filter(None, rooms))) // allocatable


def _tenths_used(branch: Branch, resource: str) -> int:
    return _tenths_without(branch.allocatable[resource], branch.free[resource], branch.set_apart[resource])


def _tenths_closed(branch: Branch, resource: str) -> int:
    """Those that are used or set apart."""
    return 10 if branch.free[resource] == 0 else _tenths_without(branch.allocatable[resource], branch.free[resource])


def _tightest(branch: Branch) -> int:
    """The tenths used of the resource that is nearest to running out."""
    return max((_tenths_used(branch, name) for name, size in branch.allocatable.items() if size), default=0)


def _state(node: Branch) -> str:
    """What a node's tooltip says before its unused amounts."""
    if node.tainted:
        return f"Tainted {', '.join(node.taints)}; unused"
    if node.nodes_apart:
        return "Cordoned; unused" if node.cordoned else "Unreachable or not ready; unused"
    return "Free"


def _open_depth(tree: Branch) -> int:
    """How many levels start unfolded. Nodes are shown at the start only if there are few domains."""
    depth = 0
    layer = tree.children
    rows = len(layer)
    while True:
        layer = tuple(child for branch in layer for child in branch.children if child.level)
        if not layer:
            return depth + 1 if rows <= _MOST_OPEN_ROWS // 3 else depth
        rows += len(layer)
        if rows > _MOST_OPEN_ROWS:
            return depth
        depth += 1


def page_html(page: TopologyPage) -> bytes:
    return overview_html(page.overview, page.traffic)


def overview_html(overview: Overview, traffic: Traffic | None = None) -> bytes:
    resources = main_resources(overview, 5)
    return render(
        "overview",
        scripted=True,
        helpers={
            "name": branch_name,
            "amount": amount,
            "apart_words": apart_words,
            "tenths_closed": _tenths_closed,
            "tenths_used": _tenths_used,
            "tightest": _tightest,
            "state": _state,
            "group_sentence": placed_group_sentence,
        },
        extra_style=f":root {{ --meters: {len(resources)}; }}\n",
        overview=overview,
        traffic=picture_of(traffic) if traffic and traffic.calls else None,
        resources=resources,
        numbers={placed.group: number for number, placed in enumerate(overview.groups)},
        open_depth=_open_depth(overview.tree),
        data=msgspec.to_builtins({"maps": overview.heat_maps, "groups": overview.groups}),
    )
