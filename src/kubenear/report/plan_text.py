"""A plan for a person: the verdict, what does not fit, and where the rest go."""

import re
from collections.abc import Iterable

from kubenear.model.diagnostic import counted, some
from kubenear.model.results import Placement, Plan
from kubenear.report.layout import paragraphs, table, wrapped

_ROWS, _ROWS_BESIDE_FAILURES, _CAUSES = 18, 10, 3
_REPLICA_SUFFIX = re.compile(r"-(\d+|[bcdfghjklmnpqrstvwxz24-9]{5})$")
_COUNT = re.compile(r"(?<=[:,] )\d+ ")


def plan_text(plan: Plan, width: int, everything: bool) -> str:
    """Fits one screen, whatever the size of the plan, unless `everything` is asked for."""
    placed = [each for each in plan.pods if each.node]
    preempting = [each for each in plan.pods if each.preemption]
    stuck = [each for each in plan.pods if not (each.node or each.preemption)]
    rows = None if everything else _ROWS_BESIDE_FAILURES if preempting or stuck else _ROWS
    causes = None if everything else _CAUSES
    return paragraphs(
        wrapped(_verdict(plan, placed, len(preempting), len(stuck)), width),
        _failures(stuck, width, causes),
        _preemptions(preempting, width, causes),
        _placements(placed, rows),
    )


def _verdict(plan: Plan, placed: list[Placement], preempting: int, stuck: int) -> str:
    if not plan.pods:
        return f"No pod is pending on the {counted(plan.node_count, 'node')}."
    verdict = f"{len(placed):,} of {counted(len(plan.pods), 'pod')} placed"
    if placed:
        verdict += f", on {len({each.node for each in placed}):,} of {counted(plan.node_count, 'node')}"
    if preempting:
        verdict += f"; {preempting:,} {'fits' if preempting == 1 else 'fit'} only by preemption"
    if stuck:
        verdict += f"; {stuck:,} {'does' if stuck == 1 else 'do'} not fit"
    return f"{verdict}. Matrix {plan.matrix_version}." if plan.matrix_version else f"{verdict}."


def _failures(stuck: list[Placement], width: int, most: int | None) -> list[str]:
    # Pods that fail the same filters on somewhat different numbers of nodes have one cause.
    causes: dict[object, list[Placement]] = {}
    for each in stuck:
        message = each.message or ""
        key = frozenset(re.split(r"[:,.] ", _COUNT.sub("", message + " "))) if most else message
        causes.setdefault(key, []).append(each)
    lines, ordered = [], sorted(causes.values(), key=len, reverse=True)
    for pods in ordered[:most]:
        lines += wrapped(f"Not placed: {some((each.pod for each in pods), 2 if most else len(pods))}", width)
        alike = "" if all(each.message == pods[0].message for each in pods) else "(the first) "
        lines += wrapped(f"{alike}{pods[0].message}", width, indent=2, most_lines=most and 4)
    if rest := ordered[most:] if most else []:
        lines.append(f"{counted(sum(map(len, rest)), 'more pod')} for {counted(len(rest), 'other cause')}; see --all.")
    return (
        [*lines, *wrapped(f"For the numbers, use explain {ordered[0][0].pod} in place of plan.", width)]
        if lines
        else []
    )


def _preemptions(pods: list[Placement], width: int, most: int | None) -> list[str]:
    lines = []
    for each in pods[:most]:
        assert each.preemption is not None
        victims = some(each.preemption.victims, 2 if most else len(each.preemption.victims))
        lines += wrapped(f"{each.pod} would evict {victims} from {each.preemption.node}.", width)
    if most and len(pods) > most:
        lines.append(f"{len(pods) - most:,} more would evict pods; see --all.")
    return lines


def _span(distances: Iterable[float | None]) -> str:
    known = sorted({each for each in distances if each is not None})
    return "-" if not known else str(known[0]) if len(known) == 1 else f"{known[0]} to {known[-1]}"


def _placements(placed: list[Placement], most: int | None) -> list[str]:
    if not placed:
        return []
    columns = 3 if any(each.distance is not None for each in placed) else 2
    if most is None or len(placed) <= most:
        rows = [(each.pod, each.node, _span([each.distance]))[:columns] for each in placed]
        return table(("POD", "NODE", "DISTANCE")[:columns], rows, text_columns=2)
    families: dict[str, list[Placement]] = {}
    for each in placed:
        families.setdefault(_REPLICA_SUFFIX.sub("-*", each.pod), []).append(each)
    rows = [
        (
            f"{name} ({len(pods):,})" if len(pods) > 1 else pods[0].pod,
            some(sorted({each.node or "" for each in pods}), 2),
            _span(each.distance for each in pods),
        )[:columns]
        for name, pods in list(families.items())[:most]
    ]
    left_out = sum(len(pods) for pods in list(families.values())[most:])
    footer = f"... and {counted(left_out, 'more pod')}; " if left_out else ""
    return [*table(("PODS", "NODES", "DISTANCE")[:columns], rows, text_columns=2), f"{footer}--all lists each pod."]
