"""Forecasts for a person: the verdict, what goes wrong, and where the rest go."""

from collections import Counter

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import first_that_fits, paragraphs, table, wrapped
from kubenear.results.whatif import CapacityForecast, Disruption, Forecast, Move, PodOutcome

# How many lines for each fate and rows of a table to show, from the most generous down.
_ALLOWANCES = ((8, 18), (6, 12), (4, 8), (3, 6), (2, 4), (1, 3))
_FATES = {
    PodOutcome.BLOCKED: ("Blocked by a budget", "blocked by a budget"),
    PodOutcome.STRANDED: ("Stranded by a volume", "stranded by a volume"),
    PodOutcome.PENDING: ("Left Pending", "left Pending"),
    PodOutcome.STUCK: ("Not replaced", "not replaced"),
    PodOutcome.LOST: ("Lost", "lost"),
    PodOutcome.RETURNS: ("Straight back", "straight back"),
    PodOutcome.MOVES: ("", "moved"),
    PodOutcome.STAYS: ("", "of the nodes' own"),
}


def forecast_text(forecast: Forecast, width: int, everything: bool) -> str:
    """Fits one screen unless `everything` is asked for."""
    allowances = [(None, None)] if everything else _ALLOWANCES
    if len(forecast.scenarios) == 1:
        return first_that_fits((_scenario(forecast.scenarios[0], width, *each) for each in allowances), width)
    return first_that_fits((_comparison(forecast, width, *each) for each in allowances), width)


def _tally(scenario: Disruption) -> str:
    counts = Counter(each.outcome for each in scenario.pods)
    parts = [f"{counts[fate]:,} {_FATES[fate][1]}" for fate in (PodOutcome.MOVES, *PodOutcome) if counts[fate]]
    return f"{counted(len(scenario.pods), 'pod')}: {', '.join(dict.fromkeys(parts))}" if parts else "No pod runs there"


def _verdict(scenario: Disruption) -> str:
    fates = {each.outcome for each in scenario.pods}
    if scenario.domain is None:
        how = (
            "hangs"
            if PodOutcome.BLOCKED in fates
            else "goes well"
            if scenario.ok
            else "ends, but not every pod recovers"
        )
        return f"Draining {some(scenario.nodes)} {how}. {_tally(scenario)}."
    how = "every pod recovers" if scenario.ok else "not every pod recovers"
    return f"If {scenario.domain} fails ({counted(len(scenario.nodes), 'node')}), {how}. {_tally(scenario)}."


def _troubles(scenario: Disruption, width: int, most: int | None) -> list[str]:
    lines = []
    for fate in (each for each in PodOutcome if not each.is_well):
        alike: dict[str, list[Move]] = {}
        for move in scenario.pods:
            if move.outcome is fate:
                alike.setdefault(move.detail or "", []).append(move)
        lines += [f"{_FATES[fate][0]}:"] if alike else []
        for detail, moves in list(alike.items())[:most]:
            nodes = sorted({each.new_node for each in moves if each.new_node})
            then = f" ({'to' if fate is PodOutcome.RETURNS else 'then to'} {some(nodes, 2)})" if nodes else ""
            lines += wrapped(
                f"{some((each.pod for each in moves), 2 if most else len(moves))}: {detail}{then}", width, 2
            )
        lines += (
            [f"  ... and {counted(len(alike) - most, 'other cause')}; see --all."] if most and len(alike) > most else []
        )
    if risky := [each for each in scenario.pods if each.outcome is PodOutcome.MOVES and each.detail]:
        lines += wrapped(f"{some((each.pod for each in risky), 2 if most else len(risky))}: {risky[0].detail}", width)
    if scenario.down:
        lines += wrapped(f"With no pod left meanwhile: {some(scenario.down, 3 if most else len(scenario.down))}", width)
    return lines


def _scenario(scenario: Disruption, width: int, most: int | None, most_rows: int | None) -> str:
    moves = sorted(
        (each for each in scenario.pods if each.outcome is PodOutcome.MOVES), key=lambda each: not each.victims
    )
    columns = 4 if any(each.victims for each in moves) else 3
    rows = [(each.pod, each.node, each.new_node, some(each.victims, 2))[:columns] for each in moves[:most_rows]]
    lines = table(("POD", "FROM", "TO", "PREEMPTS")[:columns], rows, columns) if rows else []
    lines += [f"... and {len(moves) - len(rows):,} more; see --all."] if len(moves) > len(rows) else []
    return paragraphs(wrapped(_verdict(scenario), width), _troubles(scenario, width, most), lines)


def _comparison(forecast: Forecast, width: int, most: int | None, most_rows: int | None) -> str:
    scenarios = sorted(forecast.scenarios, key=lambda each: -sum(not move.outcome.is_well for move in each.pods))
    counts = [Counter(move.outcome for move in each.pods) for each in scenarios]
    fates = [
        PodOutcome.MOVES,
        *(fate for fate in PodOutcome if not fate.is_well and any(each[fate] for each in counts)),
    ]
    rows = [
        (str(each.domain).partition("=")[2], len(each.nodes), *(count[fate] for fate in fates), len(each.down))
        for each, count in zip(scenarios[:most_rows], counts, strict=False)
    ]
    lines = table(("DOMAIN", "NODES", *(fate.upper() for fate in fates), "WORKLOADS DOWN"), rows, 1)
    lines += (
        [f"... and {len(scenarios) - len(rows):,} more, none worse; see --all."] if len(scenarios) > len(rows) else []
    )
    bad = [each for each in scenarios if not each.ok]
    verdict = f"Every pod recovers from {len(scenarios) - len(bad):,} of {counted(len(scenarios), 'outage')}."
    details = (
        [*wrapped(f"If {each.domain} fails:", width), *_troubles(each, width, most)] for each in bad[: most and 1]
    )
    return paragraphs([verdict], lines, *details)


def capacity_text(capacity: CapacityForecast, width: int, everything: bool) -> str:
    more = f"{'' if capacity.exact else 'At least '}{capacity.more:,} more"
    verb = "fits" if capacity.more == 1 else "fit"
    beside = f"beside the {capacity.placed:,} placed; the target is {capacity.target:,}"
    lines = wrapped(f"{more} of {capacity.workload} {verb}, {beside}.", width)
    if limits := [f"{name} on {counted(nodes, 'node')}" for name, nodes in capacity.runs_out.items()]:
        lines += wrapped(f"What runs out: {some(limits, len(limits) if everything else 5)}.", width)
    if capacity.cause:
        lines += wrapped(f"The next does not fit: {capacity.cause.summary}.", width)
        lines += [line for fact in capacity.cause.facts for line in wrapped(fact, width, 2)]
    if (growth := capacity.growth) is None:
        return "\n".join(lines)
    if growth.nodes is None:
        verdict = f"No number of nodes like {growth.like} reaches {capacity.target:,}" + (
            f": {growth.cause.summary}." if growth.cause else "."
        )
    elif growth.nodes:
        verdict = f"{counted(capacity.target, 'replica')} need {counted(growth.nodes, 'more node')} like {growth.like}."
    else:
        verdict = f"No new node is needed for {counted(capacity.target, 'replica')}; --replicas sets another target."
    if growth.daemons and growth.nodes != 0:
        verdict += f" Each also runs {some(growth.daemons, len(growth.daemons) if everything else 4)}."
    return paragraphs(lines, wrapped(verdict, width))
