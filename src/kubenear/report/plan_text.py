"""A plan for a person: the verdict, what does not fit, and where the rest go.

A limit of None means that everything is shown.
"""

import re
from collections.abc import Iterable, Sequence

from kubenear.model.diagnostic import counted, some
from kubenear.report.broken_groups import broken_groups_text
from kubenear.report.device_text import device_names
from kubenear.report.group_text import group_sentence
from kubenear.report.layout import first_that_fits, paragraphs, safe, table, wrapped
from kubenear.report.start_text import awaited_nodes_section, start_problems_clause, start_problems_section
from kubenear.results.placement import GroupPlacement, LeftOut, Placement, Plan

_LIMITS = ((6, 20), (6, 18), (6, 14), (6, 10), (6, 7), (5, 4), (4, 3), (3, 3), (2, 3), (1, 3))
"""How many items of each list, and rows of placements, a draft shows. The longest draft is first."""
_REPLICA_SUFFIX = re.compile(r"-(\d+|[bcdfghjklmnpqrstvwxz24-9]{5})$")
"""An ordinal, or the five random characters that the API server adds to a generateName."""


def plan_text(plan: Plan, width: int, everything: bool) -> str:
    """Fits one screen, whatever the size of the plan, unless `everything` is asked for."""
    placed = [each for each in plan.pods if each.node]
    preempting = [each for each in plan.pods if each.preemption]
    awaiting = {each.pod for each in plan.awaiting_nodes}
    unschedulable = [each for each in plan.pods if not (each.node or each.preemption or each.pod in awaiting)]
    verdict = wrapped(
        _verdict(plan, placed, len(preempting), len(unschedulable) - len(plan.not_created) - len(plan.unknown)), width
    )
    causes = _by_cause(unschedulable, () if everything else plan.alike_failures)
    replicas = _by_name_pattern(placed)

    def draft(most: int | None, most_rows: int | None) -> str:
        if most_rows is None or len(placed) <= most_rows:
            placements = _pod_table(placed)
        else:
            placements = _replica_table(placed, replicas, most_rows)
        return paragraphs(
            verdict,
            _left_out(plan.left_out, width, most),
            _groups(plan.groups, width, most),
            _failures(causes, width, most),
            start_problems_section(plan.will_not_start, width, most),
            awaited_nodes_section(plan.awaiting_nodes, width, most),
            _preemptions(preempting, width, most),
            placements,
        )

    if everything:
        return draft(None, None)
    return first_that_fits((draft(*limits) for limits in _LIMITS), width)


def _verdict(plan: Plan, placed: list[Placement], preempting: int, unschedulable: int) -> str:
    if not plan.pods:
        return f"No pod is pending ({counted(plan.node_count, 'node')}){start_problems_clause(plan.will_not_start)}."
    verdict = f"{len(placed):,} of {counted(len(plan.pods), 'pod')} placed"
    if placed:
        verdict += f", on {len({each.node for each in placed}):,} of {counted(plan.node_count, 'node')}"
    verdict += start_problems_clause(plan.will_not_start)
    if waiting := len(plan.awaiting_nodes):
        verdict += f"; {waiting:,} {'waits for a new node' if waiting == 1 else 'wait for new nodes'}"
    if preempting:
        verdict += f"; {preempting:,} {'fits' if preempting == 1 else 'fit'} only by preemption"
    if unschedulable:
        verdict += f"; {unschedulable:,} {'does' if unschedulable == 1 else 'do'} not fit"
    if plan.not_created:
        verdict += f"; {len(plan.not_created):,} would not be created"
    if plan.unknown:
        verdict += f"; for {len(plan.unknown):,} the input is not enough to tell"
    return f"{verdict}. Matrix {plan.matrix_version}." if plan.matrix_version else f"{verdict}."


def _left_out(left_out: Sequence[LeftOut], width: int, most: int | None) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for each in left_out:
        by_reason.setdefault(each.reason, []).append(each.object)
    lines = []
    for reason, objects in by_reason.items():
        lines += wrapped(f"Left out: {some(objects, 2 if most else len(objects))} ({reason}).", width)
    return lines


def _groups(groups: Sequence[GroupPlacement], width: int, most: int | None) -> list[str]:
    """The groups that have a place. The members of the others are listed with the failures."""
    with_place = [each for each in groups if each.placed or each.domains]
    lines = []
    for group in with_place[:most]:
        lines += wrapped(group_sentence(group, everything=most is None), width)
    if most and len(with_place) > most:
        lines.append(f"... and {len(with_place) - most:,} more groups; see --all.")
    return lines


def _by_cause(unschedulable: list[Placement], alike: Sequence[Sequence[str]]) -> list[list[Placement]]:
    """The pods of each cause, the commonest first. Pods have one cause if they are `alike`, or have one message."""
    numbers = {pod: number for number, pods in enumerate(alike) for pod in pods}
    causes: dict[object, list[Placement]] = {}
    for each in unschedulable:
        causes.setdefault(numbers.get(each.pod, each.message), []).append(each)
    return sorted(causes.values(), key=len, reverse=True)


def _failures(causes: list[list[Placement]], width: int, most: int | None) -> list[str]:
    lines = []
    for pods in causes[:most]:
        lines += wrapped(f"Not placed: {some((each.pod for each in pods), 2 if most else len(pods))}", width)
        alike = "" if all(each.message == pods[0].message for each in pods) else "(the first) "
        lines.append(safe(f"  {alike}{pods[0].message}"))
    if most and len(causes) > most:
        rest = causes[most:]
        pod_count = sum(map(len, rest))
        lines.append(f"... and {counted(pod_count, 'pod')} for {counted(len(rest), 'other cause')}; see --all.")
    if causes:
        lines += wrapped(f"For the details, run again with `explain {causes[0][0].pod}`.", width)
    return lines


def _preemptions(pods: list[Placement], width: int, most: int | None) -> list[str]:
    lines = []
    for each in pods[:most]:
        assert each.preemption is not None
        victims = some(each.preemption.victims, 2 if most else len(each.preemption.victims))
        action = f"evict {victims} from" if victims else "go, with its group, to"
        lines += wrapped(f"{each.pod} would {action} {each.preemption.node}.", width)
    if most and len(pods) > most:
        lines.append(f"{len(pods) - most:,} more would evict pods; see --all.")
    if broken := broken_groups_text(name for each in pods if each.preemption for name in each.preemption.broken_groups):
        lines += wrapped(broken, width)
    return lines


def _distance_range(distances: Iterable[float | None]) -> str:
    known = sorted({each for each in distances if each is not None})
    if not known:
        return "-"
    return str(known[0]) if len(known) == 1 else f"{known[0]} to {known[-1]}"


def _by_name_pattern(placed: list[Placement]) -> dict[str, list[Placement]]:
    """The pods whose names differ only in a replica's suffix, under a pattern such as `default/web-*`."""
    by_pattern: dict[str, list[Placement]] = {}
    for each in placed:
        by_pattern.setdefault(_REPLICA_SUFFIX.sub("-*", each.pod), []).append(each)
    return by_pattern


def _column_count(placed: list[Placement]) -> int:
    """The third column is for distances, and is left out if no pod has one."""
    return 3 if any(each.distance is not None for each in placed) else 2


def _pod_table(placed: list[Placement]) -> list[str]:
    if not placed:
        return []
    columns = _column_count(placed)
    headings = ["POD", "NODE", "DISTANCE"][:columns]
    rows = [[each.pod, each.node, _distance_range([each.distance])][:columns] for each in placed]
    if not any(each.devices for each in placed):
        return table(headings, rows, text_columns=2)
    headings.insert(2, "DEVICES")
    for row, each in zip(rows, placed, strict=True):
        row.insert(2, device_names(each.devices))
    return table(headings, rows, text_columns=3)


def _replica_table(placed: list[Placement], replicas: dict[str, list[Placement]], most_rows: int) -> list[str]:
    columns = _column_count(placed)
    rows = []
    left_out = len(placed)
    for pattern, pods in list(replicas.items())[:most_rows]:
        name = f"{pattern} ({len(pods):,})" if len(pods) > 1 else pods[0].pod
        nodes = some(sorted({each.node or "" for each in pods}), 2)
        rows.append((name, nodes, _distance_range(each.distance for each in pods))[:columns])
        left_out -= len(pods)
    footer = f"... and {counted(left_out, 'more pod')}; " if left_out else ""
    return [*table(("PODS", "NODES", "DISTANCE")[:columns], rows, text_columns=2), f"{footer}--all lists each pod."]
