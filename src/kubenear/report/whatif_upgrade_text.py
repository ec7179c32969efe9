"""An upgrade for a person: the verdict, the steps in order, and what goes wrong in them."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import first_that_fits, paragraphs, table, wrapped
from kubenear.report.whatif_group_text import group_verdict
from kubenear.report.whatif_text import is_unclear, outcome_columns, problem_lines
from kubenear.results.whatif import Disruption, Forecast, PodOutcome

_LIMITS = ((8, 18), (4, 18), (2, 12), (1, 12), (1, 8), (1, 5), (1, 3))
"""How many steps a draft shows in detail, and in the table. The longest draft is first."""
_Step = tuple[int, Disruption]
"""A step with its number, from 1."""


def upgrade_text(forecast: Forecast, width: int, everything: bool) -> str:
    """Fits one screen unless `everything` is asked for."""
    steps = list(enumerate(forecast.scenarios, 1))
    down = sorted({name for _, step in steps for name in step.down})
    verdict = wrapped(_verdict(steps, down), width)

    def draft(most: int | None, most_rows: int | None) -> str:
        names = some(down, 2 * most + 1 if most else len(down))
        without_pods = wrapped(f"With no ready pod meanwhile: {names}", width) if down else []
        return paragraphs(verdict, _step_table(steps, most_rows), *_details(steps, width, most), without_pods)

    if everything:
        return draft(None, None)
    return first_that_fits((draft(*limits) for limits in _LIMITS), width)


def _hangs(step: Disruption) -> bool:
    return any(move.outcome is PodOutcome.BLOCKED for move in step.pods)


def _verdict(steps: list[_Step], down: Sequence[str]) -> str:
    nodes = counted(sum(len(step.nodes) for _, step in steps), "node")
    subject = f"Upgrading {nodes} in {counted(len(steps), 'step')}"
    if hanging := [(number, step) for number, step in steps if _hangs(step)]:
        number, first = hanging[0]
        held = sorted({move.node for move in first.pods if move.outcome is PodOutcome.BLOCKED})
        verdict = f"{subject} hangs at step {number:,}, on {some(held)}."
        if number < len(steps):
            verdict += " The steps after it are as they would be if the blocked pods were deleted."
        return verdict
    failing = [step for _, step in steps if not step.pods_recover]
    if failing and all(map(is_unclear, failing)):
        return f"{subject} evicts every pod, but the input cannot tell whether all recover."
    if failing:
        return f"{subject} ends, but not every pod recovers."
    # A group that several steps interrupt counts once, as it is after the worst of them.
    impacts = sorted((group for _, step in steps for group in step.groups), key=lambda group: not group.is_well)
    if impacts:
        return f"{subject} {group_verdict(list({group.group: group for group in impacts}.values()))}."
    if down:
        return f"{subject} ends, but leaves {counted(len(down), 'workload')} with no ready pod meanwhile."
    return f"{subject} goes well."


def _worst_first(steps: list[_Step]) -> list[_Step]:
    return sorted(steps, key=lambda each: (not _hangs(each[1]), each[1].ok, not each[1].groups, not each[1].down))


def _step_table(steps: list[_Step], most_rows: int | None) -> list[str]:
    """The steps in order. If there are too many, the worst are kept."""
    outcomes = outcome_columns([step for _, step in steps])
    rows = []
    for number, step in sorted(_worst_first(steps)[:most_rows], key=lambda each: each[0]):
        counts = Counter(move.outcome for move in step.pods)
        rows.append((str(number), some(step.nodes, 2), *(counts[outcome] for outcome in outcomes), len(step.down)))
    lines = table(("STEP", "NODES", *(each.upper() for each in outcomes), "WORKLOADS DOWN"), rows, text_columns=2)
    if len(steps) > len(rows):
        lines.append(f"... and {counted(len(steps) - len(rows), 'other step')}, none worse; see --all.")
    return lines


def _details(steps: list[_Step], width: int, most: int | None) -> list[list[str]]:
    """A paragraph for each step in which something goes wrong. With a limit, the workloads down are left to the end."""
    found = []
    for number, step in _worst_first(steps):
        if lines := problem_lines(replace(step, down=()) if most else step, width, most):
            found.append((number, wrapped(f"Step {number:,}, {some(step.nodes)}:", width) + lines))
    shown = [lines for _, lines in sorted(found[:most])]
    if len(found) > len(shown):
        shown.append([f"... and {counted(len(found) - len(shown), 'other step')} with something to note; see --all."])
    return shown
