"""The topology as a page: the tree, a heat map of distances, and where each group sits."""

import msgspec

from kubenear.report.page import render
from kubenear.report.topology_text import amount, branch_name, placed_group_sentence
from kubenear.results.topology import Branch, Overview

_MOST_OPEN_ROWS = 60


def _tenths_used(branch: Branch, resource: str) -> int:
    """From 0 for idle to 10 for full. Only a full one is 10."""
    size, free = branch.allocatable[resource], branch.free[resource]
    return 0 if size is None or free is None else 10 * (size - free) // size if size else 10


def _tightest(branch: Branch) -> int:
    return max((_tenths_used(branch, name) for name, size in branch.allocatable.items() if size), default=0)


def _open_depth(tree: Branch) -> int:
    """How many levels start unfolded."""
    depth, layer, rows = 0, tree.children, len(tree.children)
    while (layer := tuple(child for each in layer for child in each.children if child.level)) and (
        rows := rows + len(layer)
    ) <= _MOST_OPEN_ROWS:
        depth += 1
    return depth + (not layer and rows <= _MOST_OPEN_ROWS // 3)


def overview_html(overview: Overview) -> bytes:
    return render(
        "overview",
        scripted=True,
        helpers={
            "name": branch_name,
            "amount": amount,
            "tenths_used": _tenths_used,
            "tightest": _tightest,
            "seat_sentence": placed_group_sentence,
        },
        overview=overview,
        resources=overview.resources[: min(5, len(overview.resources) - 1)],
        numbers={seat.group: number for number, seat in enumerate(overview.groups)},
        open_depth=_open_depth(overview.tree),
        data=msgspec.to_builtins({"maps": overview.heat_maps, "groups": overview.groups}),
    )
