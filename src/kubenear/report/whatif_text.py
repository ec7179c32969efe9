"""Forecasts for a person: the verdict, what goes wrong, and where the rest go.

A limit of None means that everything is shown.
"""

from collections import Counter
from collections.abc import Sequence

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import first_that_fits, paragraphs, table, wrapped
from kubenear.report.whatif_group_text import group_lines, group_verdict
from kubenear.results.whatif import Disruption, Forecast, Move, PodOutcome

_LIMITS = ((8, 18), (6, 12), (4, 8), (3, 6), (2, 4), (1, 3))
"""How many causes of each outcome, and rows of a table, a draft shows. The longest draft is first."""
HEADINGS = {
    PodOutcome.BLOCKED: "Blocked by a budget",
    PodOutcome.STRANDED: "Stranded by a volume",
    PodOutcome.PENDING: "Left Pending",
    PodOutcome.STUCK: "Not replaced",
    PodOutcome.LOST: "Lost",
    PodOutcome.UNKNOWN: "Cannot tell",
    PodOutcome.RETURNS: "Straight back",
}
COUNTED_AS = {
    PodOutcome.MOVES: "moved",
    PodOutcome.BLOCKED: "blocked by a budget",
    PodOutcome.STRANDED: "stranded by a volume",
    PodOutcome.PENDING: "left Pending",
    PodOutcome.STUCK: "not replaced",
    PodOutcome.LOST: "lost",
    PodOutcome.UNKNOWN: "unknown",
    PodOutcome.RETURNS: "straight back",
    PodOutcome.STAYS: "of the nodes' own",
}
"""In the order in which the verdict counts them."""
BAD_OUTCOMES = [outcome for outcome in PodOutcome if not outcome.is_well]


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
    parts = [f"{counts[outcome]:,} {words}" for outcome, words in COUNTED_AS.items() if counts[outcome]]
    return f"{counted(len(scenario.pods), 'pod')}: {', '.join(parts)}"


def is_unclear(scenario: Disruption) -> bool:
    """Whether nothing is known to go wrong, but the input cannot tell of some pod."""
    return {move.outcome for move in scenario.pods if not move.outcome.is_well} == {PodOutcome.UNKNOWN}


def scenario_verdict(scenario: Disruption) -> str:
    if scenario.domain is not None:
        how = "every pod recovers" if scenario.pods_recover else "not every pod recovers"
        if is_unclear(scenario):
            how = "the input cannot tell whether every pod recovers"
        if scenario.groups:
            how += f"{', but' if scenario.pods_recover else ';'} it {group_verdict(scenario.groups)}"
        nodes = counted(len(scenario.nodes), "node")
        return f"If {scenario.domain} fails ({nodes}), {how}. {_outcome_counts(scenario)}."
    if _with_outcome(scenario, PodOutcome.BLOCKED):
        how = "hangs"
    elif scenario.pods_recover and scenario.groups:
        how = group_verdict(scenario.groups)
    elif scenario.pods_recover and scenario.down:
        how = f"ends, but leaves {counted(len(scenario.down), 'workload')} with no ready pod meanwhile"
    elif scenario.pods_recover:
        how = "goes well"
    elif is_unclear(scenario):
        how = "evicts its pods, but the input cannot tell whether all recover"
    else:
        how = "ends, but not every pod recovers"
    return f"Draining {some(scenario.nodes)} {how}. {_outcome_counts(scenario)}."


def _pod_names(moves: list[Move], everything: bool) -> str:
    return some((move.pod for move in moves), len(moves) if everything else 2)


def problem_lines(scenario: Disruption, width: int, most: int | None) -> list[str]:
    lines = []
    for outcome in BAD_OUTCOMES:
        if moves := _with_outcome(scenario, outcome):
            lines += _outcome_section(outcome, moves, width, most)
    lines += group_lines(scenario.groups, width, most)
    for detail, alike in by_detail(_with_outcome(scenario, PodOutcome.MOVES)).items():
        if detail:
            lines += wrapped(f"{_pod_names(alike, everything=most is None)}: {detail}", width)
    if scenario.down:
        names = some(scenario.down, max(3, most) if most else len(scenario.down))
        lines += wrapped(f"With no ready pod meanwhile: {names}", width)
    return lines


def by_detail(moves: list[Move]) -> dict[str, list[Move]]:
    """The moves that have each cause. The key is empty for those that have none."""
    found: dict[str, list[Move]] = {}
    for move in moves:
        found.setdefault(move.detail or "", []).append(move)
    return found


def _outcome_section(outcome: PodOutcome, moves: list[Move], width: int, most: int | None) -> list[str]:
    """The pods that have one bad outcome, with a line for each cause."""
    causes = by_detail(moves)
    lines = [f"{HEADINGS[outcome]}:"]
    preposition = "to" if outcome is PodOutcome.RETURNS else "then to"
    for detail, alike in list(causes.items())[:most]:
        nodes = sorted({move.new_node for move in alike if move.new_node})
        destination = f" ({preposition} {some(nodes, 2)})" if nodes else ""
        lines += wrapped(f"{_pod_names(alike, everything=most is None)}: {detail}{destination}", width, indent=2)
    if most and len(causes) > most:
        lines.append(f"  ... and {counted(len(causes) - most, 'other cause')}; see --all.")
    return lines


def _scenario(scenario: Disruption, width: int, most: int | None, most_rows: int | None) -> str:
    verdict = wrapped(scenario_verdict(scenario), width)
    return paragraphs(verdict, problem_lines(scenario, width, most), _move_table(scenario, most_rows))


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
    scenarios = worst_first(forecast)
    bad = [each for each in scenarios if not each.ok or each.down]
    detailed = bad if most is None else bad[:1]
    details = (wrapped(f"If {each.domain} fails:", width) + problem_lines(each, width, most) for each in detailed)
    return paragraphs(wrapped(outages_verdict(scenarios), width), _outage_table(scenarios, most_rows), *details)


def outages_verdict(scenarios: list[Disruption]) -> str:
    recovering = [each for each in scenarios if each.pods_recover]
    verdict = f"Every pod recovers from {len(recovering):,} of {counted(len(scenarios), 'outage')}."
    if widening := sum(not each.ok for each in recovering):
        verdict += f" In {widening:,} of those, a group's diameter grows."
    if unclear := sum(map(is_unclear, scenarios)):
        verdict += f" The input cannot tell of {unclear:,}."
    return verdict


def worst_first(forecast: Forecast) -> list[Disruption]:
    """By the pods that do not recover, then the groups that are left worse off, and then the workloads down."""

    def harm(scenario: Disruption) -> tuple[int, int, int]:
        pods = sum(not move.outcome.is_well for move in scenario.pods)
        return pods, sum(not each.is_well for each in scenario.groups), len(scenario.down)

    return sorted(forecast.scenarios, key=harm, reverse=True)


def outcome_columns(scenarios: Sequence[Disruption]) -> list[PodOutcome]:
    """The outcomes that a table of these scenarios counts."""
    occurring = {move.outcome for scenario in scenarios for move in scenario.pods}
    return [PodOutcome.MOVES, *(outcome for outcome in BAD_OUTCOMES if outcome in occurring)]


def _outage_table(scenarios: list[Disruption], most_rows: int | None) -> list[str]:
    outcomes = outcome_columns(scenarios)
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
