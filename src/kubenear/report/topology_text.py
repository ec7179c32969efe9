"""The answers of `topology check`, `distance` and `show`, for a person."""

from collections.abc import Iterator

from kubenear.model.diagnostic import counted, level_noun, plural, some
from kubenear.model.quantity import CPU, MEMORY, show
from kubenear.report.layout import SCREEN_LINES, first_that_fits, paragraphs, safe, table, wrapped
from kubenear.results.topology import Branch, Derivation, DistanceChange, Overview, PlacedGroup, TopologyCheck

_SEVERITIES = ("error", "warning", "note")


def _distance(distance: float | None) -> str:
    return "unknown" if distance is None else str(distance)


def distance_text(found: Derivation, width: int, everything: bool) -> str:
    about = [
        f"{plural(level_noun(found.level))}" if found.level else "",
        found.metric,
        found.matrix_version and f"matrix {found.matrix_version}",
    ]
    verdict = f"{found.source} to {found.target}: {_distance(found.distance)}"
    verdict += f" ({', '.join(filter(None, about))})" if any(about) else ""
    reason = f"Rule {found.rule}: {found.reason}." if found.rule else f"{found.reason[0].upper()}{found.reason[1:]}."
    hops = [safe(f"  {hop.source} to {hop.target}: {hop.distance}") for hop in found.path]
    return "\n".join([*wrapped(verdict, width), *wrapped(reason, width), *hops])


def audit_text(audit: TopologyCheck, width: int, everything: bool) -> str:
    """Fits one screen unless `everything` is asked for."""
    findings = sorted(audit.findings, key=lambda each: _SEVERITIES.index(each.severity))
    problems = sum(each.severity != "note" for each in findings)
    matrix = f" and matrix {audit.matrix_version}" if audit.matrix_version else ""
    verdict = wrapped(
        f"{counted(problems, 'problem') if problems else 'No problem'} in {counted(audit.node_count, 'node')}{matrix}.",
        width,
    )

    def draft(most: int | None) -> str:
        lines, shown = [], dict[str, int]()
        for each in findings:
            shown[each.rule] = shown.get(each.rule, 0) + 1
            if most is None or shown[each.rule] <= most:
                lines += wrapped(f"{each.severity}: {each.message} [{each.rule}]", width)
                lines += (
                    wrapped(", ".join(each.subjects), width, indent=4)
                    if most is None and len(each.subjects) > 2
                    else []
                )
        if rest := sum(max(0, count - most) for count in shown.values()) if most else 0:
            lines.append(f"... and {rest:,} more; see --all.")
        return paragraphs(verdict, lines, _changes(audit, width, most))

    return first_that_fits(map(draft, [None] if everything else (12, 8, 5, 3, 2, 1)), width)


def _changes(audit: TopologyCheck, width: int, most: int | None) -> list[str]:
    if audit.changes is None:
        return []
    old = f"matrix {audit.old_version}" if audit.old_version else "the old matrix"
    pods = counted(len(audit.changes), "running pod") if audit.changes else "no running pod"
    lines = wrapped(f"Against {old}, {pods} would see a change.", width)
    rows = [
        (each.pod, each.node, f"{_distance(each.old_distance)} -> {_distance(each.new_distance)}", _effect(each))
        for each in audit.changes[:most]
    ]
    lines += table(("POD", "NODE", "DISTANCE", "ITS RULES"), rows, text_columns=4) if rows else []
    return lines + (
        [f"... and {len(audit.changes) - len(rows):,} more; see --all."] if len(rows) < len(audit.changes) else []
    )


def _effect(shift: DistanceChange) -> str:
    if shift.new_breach is None:
        return "hold" if shift.old_breach is None else "hold again"
    return "would break" if shift.old_breach is None else "stay broken"


def amount(resource: str, quantity: int | None) -> str:
    """Rounded down, so that what is shown as free is."""
    if quantity is None:
        return "any"
    if resource == CPU:
        return f"{quantity // 1000:,}" if quantity >= 100_000 else f"{quantity // 100 / 10:g}"
    for power, unit in ((40, "Ti"), (30, "Gi")) if resource == MEMORY else ():
        if quantity >= 10 << power or (unit == "Gi" and quantity):
            return (
                f"{quantity >> power:,}{unit}"
                if quantity >= 10 << power
                else f"{(10 * quantity >> power) / 10:g}{unit}"
            )
    return show(resource, quantity) if resource == MEMORY else f"{quantity:,}"


def branch_name(branch: Branch) -> str:
    return branch.name or (f"(no {level_noun(branch.level)})" if branch.level else "(all)")


def placed_group_sentence(seat: PlacedGroup, most: int) -> str:
    domains = counted(len(seat.domains), level_noun(seat.level))
    names = some(seat.domains, most) or "none"
    return f"{counted(seat.pods, 'pod')} in {domains} ({names}), diameter {_distance(seat.diameter)}"


def overview_text(overview: Overview, width: int, everything: bool) -> str:
    """As many levels as fit one screen, unless `everything` is asked for."""
    tree, resources = (
        overview.tree,
        overview.resources if everything else overview.resources[: min(4, len(overview.resources) - 1)],
    )
    matrix = f" Matrix {overview.matrix_version}." if overview.matrix_version else ""
    levels = " > ".join(map(level_noun, overview.levels)) or "no level"
    verdict = wrapped(f"{counted(tree.nodes, 'node')}, by {levels}. Amounts are free of allocatable.{matrix}", width)
    seats = overview.groups if everything else overview.groups[:4]
    groups = [
        line
        for seat in seats
        for line in wrapped(
            f"Group {seat.group}: {placed_group_sentence(seat, len(seat.domains) if everything else 3)}", width
        )
    ]
    groups += [f"... and {len(overview.groups) - len(seats):,} more groups."] * (len(seats) < len(overview.groups))
    header = ("DOMAIN", "NODES", *(each.rpartition("/")[2].upper() for each in resources))

    def draft(depth: int, most: int | None = None) -> str:
        rows = [
            (
                "  " * indent + branch_name(each),
                f"{each.nodes:,}" + (f" ({each.cordoned:,} cordoned)" if each.cordoned else ""),
                *(f"{amount(name, each.free[name])}/{amount(name, each.allocatable[name])}" for name in resources),
            )
            for indent, each in _walk(tree, 0, depth)
        ]
        cut = depth <= len(overview.levels) or len(rows[:most]) < len(rows)
        more = ["--all goes down to every node, and -o html draws it."] * cut
        return paragraphs(verdict, [*table(header, rows[:most], text_columns=1), *more], groups)

    deepest = len(overview.levels) + 1
    if everything:
        return draft(deepest)
    # A level with one domain says little, so the first with several is shown even if it has to be cut short.
    first = next((depth for depth in range(1, deepest) if sum(1 for _ in _walk(tree, 0, depth)) > depth), deepest)
    depths = [depth for depth in range(deepest, first - 1, -1) if sum(1 for _ in _walk(tree, 0, depth)) < SCREEN_LINES]
    return first_that_fits(
        [*map(draft, depths), draft(first, max(3, SCREEN_LINES - 5 - len(verdict) - len(groups)))], width
    )


def _walk(branch: Branch, indent: int, depth: int) -> Iterator[tuple[int, Branch]]:
    for child in branch.children if indent < depth else ():
        yield indent, child
        yield from _walk(child, indent + 1, depth)
