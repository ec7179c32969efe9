"""The topology as one page that needs nothing else. Names reach it only as escaped text or as JSON data."""

import base64
import hashlib
from importlib.resources import files

import msgspec
from jinja2 import Environment, StrictUndefined

from kubenear.model.diagnostic import counted, level_noun, plural
from kubenear.model.survey import Branch, Overview
from kubenear.report.layout import safe
from kubenear.report.survey_text import amount, branch_name, seat_sentence

_MOST_OPEN_ROWS = 60


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text("utf-8")


def _permit(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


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
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"noun": level_noun, "plural": plural, "counted": counted, "text": safe, "name": branch_name}
    environment.globals |= {
        "amount": amount,
        "tenths_used": _tenths_used,
        "tightest": _tightest,
        "seat_sentence": seat_sentence,
    }
    style, script = _asset("overview.css"), _asset("overview.js")
    page = environment.from_string(_asset("overview.html")).render(
        overview=overview,
        resources=overview.resources[: min(5, len(overview.resources) - 1)],
        numbers={seat.group: number for number, seat in enumerate(overview.groups)},
        open_depth=_open_depth(overview.tree),
        data=msgspec.to_builtins({"maps": overview.heat_maps, "groups": overview.groups}),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_permit(style)}; script-src {_permit(script)}; base-uri 'none'",
    )
    return page.encode(errors="replace")
