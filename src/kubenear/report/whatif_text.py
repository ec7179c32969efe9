"""Forecasts for a person: the verdict, what goes wrong, and where the rest go.

A limit of None means that everything is shown.
"""

from collections import Counter

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import first_that_fits, paragraphs, table, wrapped
from kubenear.report.whatif_group_text import group_lines, group_verdict
from kubenear.results.whatif import CapacityForecast, Disruption, Forecast, Move, PodOutcome

_LIMITS = ((8, 18), (6, 12), (4, 8), (3, 6), (2, 4), (1, 3))
"""How many causes of each outcome, and rows of a table, a draft shows. The longest draft is first."""
_HEADINGS = {
    PodOutcome.BLOCKED: "Blocked by a budget",
    PodOutcome.STRANDED: "Stranded by a volume",
    PodOutcome.PENDING: "Left Pending",
    PodOutcome.STUCK: "Not replaced",
    PodOutcome.LOST: "Lost",
    PodOutcome.RETURNS: "Straight back",
}
_COUNTED_AS = {
    PodOutcome.MOVES: "moved",
    PodOutcome.BLOCKED: "blocked by a budget",
    PodOutcome.STRANDED: "stranded by a volume",
    PodOutcome.PENDING: "left Pending",
    PodOutcome.STUCK: "not replaced",
    PodOutcome.LOST: "lost",
    PodOutcome.RETURNS: "straight back",
    PodOutcome.STAYS: "of the nodes' own",
}
"""In the order in which the verdict counts them."""
_BAD_OUTCOMES = [outcome for outcome in PodOutcome if not outcome.is_well]


def forecast_text(forecast: Forecast, width: int, everything: bool) -> str:
    """Fits one screen unless `everything` is asked for."""

    def draft(most: int | None, most_rows: int | None) -> str:
        if len(forecast.scenarios) == 1:
            return _scenario(forecast.scenarios[0], width, most, most_rows)
        return _comparison(forecast, width, most, most_rows)

    if everything:
        return draft(None, None)
    return first_that_fits((draft(*limits) for limits in _LIMITS), width)


def _with_outcome(scenario: Disruption, outcome: PodOutcome) -> list[Move]:
    return [move for move in scenario.pods if move.outcome is outcome]


def _outcome_counts(scenario: Disruption) -> str:
    if not scenario.pods:
        return "No pod runs there"
    counts = Counter(move.outcome for move in scenario.pods)
    parts = [f"{counts[outcome]:,} {words}" for outcome, words in _COUNTED_AS.items() if counts[outcome]]
    return f"{counted(len(scenario.pods), 'pod')}: {', '.join(parts)}"


def _verdict(scenario: Disruption) -> str:
    if scenario.domain is not None:
        how = "every pod recovers" if scenario.pods_recover else "not every pod recovers"
        if scenario.groups:
            how += f"{', but' if scenario.pods_recover else ';'} it {group_verdict(scenario.groups)}"
        nodes = counted(len(scenario.nodes), "node")
        return f"If {scenario.domain} fails ({nodes}), {how}. {_outcome_counts(scenario)}."
    if _with_outcome(scenario, PodOutcome.BLOCKED):
        how = "hangs"
    elif scenario.pods_recover:
        how = group_verdict(scenario.groups) if scenario.groups else "goes well"
    else:
        how = "ends, but not every pod recovers"
    return f"Draining {some(scenario.nodes)} {how}. {_outcome_counts(scenario)}."


def _pod_names(moves: list[Move], everything: bool) -> str:
    return some((move.pod for move in moves), len(moves) if everything else 2)


def _problems(scenario: Disruption, width: int, most: int | None) -> list[str]:
    lines = []
    for outcome in _BAD_OUTCOMES:
        if moves := _with_outcome(scenario, outcome):
            lines += _outcome_section(outcome, moves, width, most)
    lines += group_lines(scenario.groups, width, most)
    with_caveat = [move for move in _with_outcome(scenario, PodOutcome.MOVES) if move.detail]
    if with_caveat:
        lines += wrapped(f"{_pod_names(with_caveat, everything=most is None)}: {with_caveat[0].detail}", width)
    if scenario.down:
        lines += wrapped(f"With no pod left meanwhile: {some(scenario.down, 3 if most else len(scenario.down))}", width)
    return lines


def _outcome_section(outcome: PodOutcome, moves: list[Move], width: int, most: int | None) -> list[str]:
    """The pods that have one bad outcome, with a line for each cause."""
    by_detail: dict[str, list[Move]] = {}
    for move in moves:
        by_detail.setdefault(move.detail or "", []).append(move)
    lines = [f"{_HEADINGS[outcome]}:"]
    preposition = "to" if outcome is PodOutcome.RETURNS else "then to"
    for detail, alike in list(by_detail.items())[:most]:
        nodes = sorted({move.new_node for move in alike if move.new_node})
        destination = f" ({preposition} {some(nodes, 2)})" if nodes else ""
        lines += wrapped(f"{_pod_names(alike, everything=most is None)}: {detail}{destination}", width, indent=2)
    if most and len(by_detail) > most:
        lines.append(f"  ... and {counted(len(by_detail) - most, 'other cause')}; see --all.")
    return lines


def _scenario(scenario: Disruption, width: int, most: int | None, most_rows: int | None) -> str:
    verdict = wrapped(_verdict(scenario), width)
    return paragraphs(verdict, _problems(scenario, width, most), _move_table(scenario, most_rows))


def _move_table(scenario: Disruption, most_rows: int | None) -> list[str]:
    """The pods that move, with those that preempt others first."""
    moves = sorted(_with_outcome(scenario, PodOutcome.MOVES), key=lambda move: not move.victims)
    if not moves:
        return []
    columns = 4 if any(move.victims for move in moves) else 3
    rows = [(move.pod, move.node, move.new_node, some(move.victims, 2))[:columns] for move in moves[:most_rows]]
    lines = table(("POD", "FROM", "TO", "PREEMPTS")[:columns], rows, text_columns=columns)
    if len(moves) > len(rows):
        lines.append(f"... and {len(moves) - len(rows):,} more; see --all.")
    return lines


def _comparison(forecast: Forecast, width: int, most: int | None, most_rows: int | None) -> str:
    """Several outages, the worst first. With a limit, only the worst has its problems listed."""
    scenarios = sorted(forecast.scenarios, key=_harm, reverse=True)
    bad = [each for each in scenarios if not each.ok]
    recovering = sum(each.pods_recover for each in scenarios)
    verdict = f"Every pod recovers from {recovering:,} of {counted(len(scenarios), 'outage')}."
    if widening := sum(each.pods_recover for each in bad):
        verdict += f" In {widening:,} of those, a group's diameter grows."
    detailed = bad if most is None else bad[:1]
    details = (wrapped(f"If {each.domain} fails:", width) + _problems(each, width, most) for each in detailed)
    return paragraphs([verdict], _outage_table(scenarios, most_rows), *details)


def _harm(scenario: Disruption) -> tuple[int, int]:
    """The numbers of pods that do not recover, and of groups that are left worse off."""
    return sum(not move.outcome.is_well for move in scenario.pods), sum(not each.is_well for each in scenario.groups)


def _outage_table(scenarios: list[Disruption], most_rows: int | None) -> list[str]:
    occurring = {move.outcome for scenario in scenarios for move in scenario.pods}
    outcomes = [PodOutcome.MOVES, *(outcome for outcome in _BAD_OUTCOMES if outcome in occurring)]
    rows = []
    for scenario in scenarios[:most_rows]:
        _, _, name = str(scenario.domain).partition("=")
        counts = Counter(move.outcome for move in scenario.pods)
        rows.append((name, len(scenario.nodes), *(counts[outcome] for outcome in outcomes), len(scenario.down)))
    header = ("DOMAIN", "NODES", *(outcome.upper() for outcome in outcomes), "WORKLOADS DOWN")
    lines = table(header, rows, text_columns=1)
    if len(scenarios) > len(rows):
        lines.append(f"... and {len(scenarios) - len(rows):,} more, none worse; see --all.")
    return lines


def capacity_text(capacity: CapacityForecast, width: int, everything: bool) -> str:
    more = f"{'' if capacity.exact else 'At least '}{capacity.more:,} more"
    verb = "fits" if capacity.more == 1 else "fit"
    beside = f"beside the {capacity.placed:,} placed; the target is {capacity.target:,}"
    lines = wrapped(f"{more} of {capacity.workload} {verb}, {beside}.", width)
    if limits := [f"{name} on {counted(nodes, 'node')}" for name, nodes in capacity.runs_out.items()]:
        lines += wrapped(f"What runs out: {some(limits, len(limits) if everything else 5)}.", width)
    if capacity.cause:
        lines += wrapped(f"The next does not fit: {capacity.cause.summary}.", width)
        for fact in capacity.cause.facts:
            lines += wrapped(fact, width, indent=2)
    return paragraphs(lines, _growth(capacity, width, everything))


def _growth(capacity: CapacityForecast, width: int, everything: bool) -> list[str]:
    """How many new nodes the target needs, if that was asked."""
    growth = capacity.growth
    if growth is None:
        return []
    replicas = counted(capacity.target, "replica")
    if growth.nodes == 0:
        return wrapped(f"No new node is needed for {replicas}; --replicas sets another target.", width)
    if growth.nodes is None:
        cause = f": {growth.cause.summary}" if growth.cause else ""
        text = f"No number of nodes like {growth.like} reaches {capacity.target:,}{cause}."
    else:
        text = f"{replicas} need {counted(growth.nodes, 'more node')} like {growth.like}."
    if growth.daemons:
        text += f" Each also runs {some(growth.daemons, len(growth.daemons) if everything else 4)}."
    return wrapped(text, width)
