"""A plan for a person: the verdict, what does not fit, and where the rest go."""

import re
from collections.abc import Iterable, Sequence

from kubenear.model.diagnostic import counted, some
from kubenear.report.group_text import group_sentence
from kubenear.report.layout import first_that_fits, paragraphs, safe, table, wrapped
from kubenear.results.placement import GroupPlacement, Placement, Plan

# How many causes of failure and rows of placements to show, from the most generous down.
_ALLOWANCES = ((6, 20), (6, 18), (6, 14), (6, 10), (6, 7), (5, 4), (4, 3), (3, 3), (2, 3), (1, 3))
_REPLICA_SUFFIX = re.compile(r"-(\d+|[bcdfghjklmnpqrstvwxz24-9]{5})$")
_COUNT = re.compile(r"(?<=[:,] )\d+ ")


def plan_text(plan: Plan, width: int, everything: bool) -> str:
    """Fits one screen, whatever the size of the plan, unless `everything` is asked for."""
    placed = [each for each in plan.pods if each.node]
    preempting = [each for each in plan.pods if each.preemption]
    stuck = [each for each in plan.pods if not (each.node or each.preemption)]
    verdict = wrapped(_verdict(plan, placed, len(preempting), len(stuck)), width)
    causes, families = _causes(stuck, exact=everything), _families(placed)
    patch_targets = (
        paragraphs(
            verdict,
            _groups(plan.groups, width, most),
            _failures(causes, width, most),
            _preemptions(preempting, width, most),
            _placements(placed, families, rows),
        )
        for most, rows in ([(None, None)] if everything else _ALLOWANCES)
    )
    return first_that_fits(patch_targets, width)


def _verdict(plan: Plan, placed: list[Placement], preempting: int, stuck: int) -> str:
    if not plan.pods:
        return f"No pod is pending ({counted(plan.node_count, 'node')})."
    verdict = f"{len(placed):,} of {counted(len(plan.pods), 'pod')} placed"
    if placed:
        verdict += f", on {len({each.node for each in placed}):,} of {counted(plan.node_count, 'node')}"
    if preempting:
        verdict += f"; {preempting:,} {'fits' if preempting == 1 else 'fit'} only by preemption"
    if stuck:
        verdict += f"; {stuck:,} {'does' if stuck == 1 else 'do'} not fit"
    return f"{verdict}. Matrix {plan.matrix_version}." if plan.matrix_version else f"{verdict}."


def _groups(groups: Sequence[GroupPlacement], width: int, most: int | None) -> list[str]:
    """Those that have no place are among the failures."""
    told = [each for each in groups if each.placed or each.domains]
    lines = [line for each in told[:most] for line in wrapped(group_sentence(each, most is None), width)]
    return [*lines, f"... and {len(told) - most:,} more groups; see --all."] if most and len(told) > most else lines


def _causes(stuck: list[Placement], exact: bool) -> list[list[Placement]]:
    """Unless `exact`, pods that fail the same filters on different numbers of nodes have one cause."""
    causes: dict[object, list[Placement]] = {}
    for each in stuck:
        message = each.message or ""
        key = message if exact else frozenset(re.split(r"[:,.] ", _COUNT.sub("", message + " ")))
        causes.setdefault(key, []).append(each)
    return sorted(causes.values(), key=len, reverse=True)


def _failures(causes: list[list[Placement]], width: int, most: int | None) -> list[str]:
    lines = []
    for pods in causes[:most]:
        lines += wrapped(f"Not placed: {some((each.pod for each in pods), 2 if most else len(pods))}", width)
        alike = "" if all(each.message == pods[0].message for each in pods) else "(the first) "
        lines.append(safe(f"  {alike}{pods[0].message}"))
    if rest := causes[most:] if most else []:
        lines.append(
            f"... and {counted(sum(map(len, rest)), 'pod')} for {counted(len(rest), 'other cause')}; see --all."
        )
    if causes:
        lines += wrapped(f"For the details, run again with `explain {causes[0][0].pod}`.", width)
    return lines


def _preemptions(pods: list[Placement], width: int, most: int | None) -> list[str]:
    lines = []
    for each in pods[:most]:
        assert each.preemption is not None
        victims = some(each.preemption.victims, 2 if most else len(each.preemption.victims))
        does = f"evict {victims} from" if victims else "go, with its group, to"
        lines += wrapped(f"{each.pod} would {does} {each.preemption.node}.", width)
    if most and len(pods) > most:
        lines.append(f"{len(pods) - most:,} more would evict pods; see --all.")
    return lines


def _span(distances: Iterable[float | None]) -> str:
    known = sorted({each for each in distances if each is not None})
    return "-" if not known else str(known[0]) if len(known) == 1 else f"{known[0]} to {known[-1]}"


def _families(placed: list[Placement]) -> dict[str, list[Placement]]:
    families: dict[str, list[Placement]] = {}
    for each in placed:
        families.setdefault(_REPLICA_SUFFIX.sub("-*", each.pod), []).append(each)
    return families


def _placements(placed: list[Placement], families: dict[str, list[Placement]], most: int | None) -> list[str]:
    if not placed:
        return []
    columns = 3 if any(each.distance is not None for each in placed) else 2
    if most is None or len(placed) <= most:
        rows = [(each.pod, each.node, _span([each.distance]))[:columns] for each in placed]
        return table(("POD", "NODE", "DISTANCE")[:columns], rows, text_columns=2)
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
