"""The traffic as bars for the topology page: each call, split by the widest level that it crosses."""

from typing import NamedTuple

from kubenear.model.calls import Routing
from kubenear.model.diagnostic import level_noun
from kubenear.model.labels import ZONE
from kubenear.report.traffic_text import advice_sentences, distance_of, number, percent, short_names, verdict
from kubenear.results.traffic import Traffic

_FULL_LENGTH, _LEAST_LENGTH = 1000, 6
_BLUES = 4
_UNKNOWN = "unknown", "unknown"

_Shade = tuple[str, str]
"""A class of the style sheet, and its words in the key."""


class Part(NamedTuple):
    shade: str
    start: float
    length: float


class Row(NamedTuple):
    caller: str
    target: str
    remark: str
    weight: str
    distance: str
    parts: list[Part]
    description: str


class Picture(NamedTuple):
    verdict: str
    key: list[_Shade]
    rows: list[Row]
    """The first is the total."""
    advice: list[str]


def picture_of(traffic: Traffic) -> Picture:
    total, names, shades = traffic.total, short_names(traffic), _shades(traffic.levels)
    shares = _shares(total.crossing, shades) if total.weight else {}
    rows = [Row("All calls", "", "", number(total.weight), number(total.distance), *_bar(shares, _FULL_LENGTH))]
    heaviest, used = max(call.weight for call in traffic.calls), set(shares)
    for call in traffic.calls:
        shares = _shares(call.crossing, shades) if call.target_pods else {}
        used.update(shares)
        bar = _bar(shares, max(_LEAST_LENGTH, _FULL_LENGTH * call.weight / (heaviest or 1)))
        remark = "" if call.routing == Routing.ANYWHERE.value else call.routing
        rows.append(Row(names[call.caller], names[call.target], remark, number(call.weight), distance_of(call), *bar))
    key = [each for each in (*reversed(shades), _UNKNOWN) if each in used]
    return Picture(verdict(traffic), key, rows, advice_sentences(traffic, None))


def _shades(levels: tuple[str, ...]) -> list[_Shade]:
    """One for crossing each level, widest first, and then one for crossing none."""
    wide = levels.index(ZONE) if ZONE in levels else 0
    shades = []
    for depth, key in enumerate(levels):
        if key == ZONE:
            shade = "zone"
        elif depth < wide:
            shade = "wider"
        else:
            shade = f"s{min(len(levels) - depth, _BLUES - 1)}"
        shades.append((shade, f"to another {level_noun(key)}"))
    return [*shades, ("s0", f"within one {level_noun(levels[-1])}") if levels else _UNKNOWN]


def _shares(crossing: dict[str, float | None], shades: list[_Shade]) -> dict[_Shade, float]:
    """The farthest first. A level whose share is unknown is taken together with the next."""
    shares: dict[_Shade, float] = {}
    farther, is_certain = 0.0, True
    for share, shade in zip((*crossing.values(), 1.0), shades, strict=True):
        if share is not None and share > farther:
            known = shade if is_certain else _UNKNOWN
            shares[known] = shares.get(known, 0.0) + share - farther
            farther = share
        is_certain = share is not None
    return shares


def _bar(shares: dict[_Shade, float], length: float) -> tuple[list[Part], str]:
    parts, start = [], 0.0
    for (shade, _), share in reversed(shares.items()):
        parts.append(Part(shade, round(start, 1), round(share * length, 1)))
        start += share * length
    words = ", ".join(f"{percent(share)} {words}" for (_, words), share in reversed(shares.items()))
    return parts, words or "no placed pod to call"
