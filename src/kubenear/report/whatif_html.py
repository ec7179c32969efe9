"""Outages as a page: a bar for each domain, the workloads that each takes down, and the causes."""

from collections import Counter
from typing import NamedTuple

from kubenear.model.diagnostic import some
from kubenear.report.page import render
from kubenear.report.whatif_group_text import group_fate
from kubenear.report.whatif_text import (
    BAD_OUTCOMES,
    COUNTED_AS,
    HEADINGS,
    by_detail,
    outages_verdict,
    outcome_columns,
    scenario_verdict,
    worst_first,
)
from kubenear.results.whatif import Disruption, Forecast, Move, PodOutcome

_MOST_NAMED = 50
"""How many pods, nodes or domains one list names. The JSON has them all."""


class _Part(NamedTuple):
    """The pods with one outcome, as a part of a bar. `start` and `width` are percentages."""

    outcome: PodOutcome
    pods: int
    start: float
    width: float


class _Row(NamedTuple):
    name: str
    scenario: Disruption
    parts: list[_Part]
    failing: int
    """How many pods do not recover."""
    problems: dict[PodOutcome, dict[str, list[Move]]]
    """The pods of each bad outcome, by cause."""
    moves: list[Move]


def _row(name: str, scenario: Disruption, longest: int) -> _Row:
    by_outcome = {outcome: [move for move in scenario.pods if move.outcome is outcome] for outcome in PodOutcome}
    parts: list[_Part] = []
    start = 0.0
    for outcome in (*BAD_OUTCOMES, PodOutcome.MOVES):
        if count := len(by_outcome[outcome]):
            # One pod out of thousands must still show.
            width = max(0.5, 96 * count / longest)
            parts.append(_Part(outcome, count, round(start, 2), round(width, 2)))
            start += width
    problems = {outcome: by_detail(by_outcome[outcome]) for outcome in BAD_OUTCOMES if by_outcome[outcome]}
    failing = sum(part.pods for part in parts if not part.outcome.is_well)
    return _Row(name, scenario, parts, failing, problems, by_outcome[PodOutcome.MOVES])


def _workloads_down(rows: list[_Row]) -> dict[str, list[str]]:
    """The domains that take each workload down, with the workloads that most domains do first."""
    found: dict[str, list[str]] = {}
    for row in rows:
        for workload in row.scenario.down:
            found.setdefault(workload, []).append(row.name)
    return dict(sorted(found.items(), key=lambda each: (-len(each[1]), each[0])))


def outage_html(forecast: Forecast) -> bytes:
    scenarios = worst_first(forecast)
    is_single = len(scenarios) == 1
    longest = max(sum(move.outcome is not PodOutcome.STAYS for move in each.pods) for each in scenarios)
    key, _, _ = str(scenarios[0].domain).partition("=")
    rows = [_row(str(each.domain).removeprefix(f"{key}="), each, longest) for each in scenarios]
    totals = Counter(move.outcome for each in scenarios for move in each.pods)
    return render(
        "outage",
        scripted=False,
        helpers={"some": some, "group_fate": group_fate},
        forecast=forecast,
        verdict=scenario_verdict(scenarios[0]) if is_single else outages_verdict(scenarios),
        key=key,
        rows=rows,
        down=_workloads_down(rows),
        legend=[(outcome, COUNTED_AS[outcome]) for outcome in outcome_columns(scenarios) if totals[outcome]],
        words=COUNTED_AS,
        headings=HEADINGS,
        most=_MOST_NAMED,
    )
