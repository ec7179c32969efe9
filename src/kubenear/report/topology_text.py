"""The answers of `topology check`, `distance` and `show`, for a person.

A limit of None means that everything is shown.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubenear.model.diagnostic import counted, level_noun, plural, some
from kubenear.model.quantity import CPU, MEMORY, show
from kubenear.report.layout import SCREEN_LINES, first_that_fits, paragraphs, safe, table, wrapped
from kubenear.results.topology import Branch, Derivation, DistanceChange, Finding, Overview, PlacedGroup, TopologyCheck

_SEVERITIES = ("error", "warning", "note")
_CHECK_LIMITS = (12, 8, 5, 3, 2, 1)
"""How many findings of each rule, and changed pods, a draft shows."""


def _distance(distance: float | None) -> str:
    return "unknown" if distance is None else str(distance)


def distance_text(found: Derivation, width: int, everything: bool) -> str:
    context = []
    if found.level:
        context.append(plural(level_noun(found.level)))
    if found.metric:
        context.append(found.metric)
    if found.matrix_version:
        context.append(f"matrix {found.matrix_version}")
    verdict = f"{found.source} to {found.target}: {_distance(found.distance)}"
    if context:
        verdict += f" ({', '.join(context)})"
    reason = f"Rule {found.rule}: {found.reason}." if found.rule else f"{found.reason[0].upper()}{found.reason[1:]}."
    hops = [safe(f"  {hop.source} to {hop.target}: {hop.distance}") for hop in found.path]
    return "\n".join([*wrapped(verdict, width), *wrapped(reason, width), *hops])


def audit_text(audit: TopologyCheck, width: int, everything: bool) -> str:
    """Fits one screen unless `everything` is asked for."""
    findings = sorted(audit.findings, key=lambda each: _SEVERITIES.index(each.severity))
    problem_count = sum(each.severity != "note" for each in findings)
    problems = counted(problem_count, "problem") if problem_count else "No problem"
    matrix = f" and matrix {audit.matrix_version}" if audit.matrix_version else ""
    verdict = wrapped(f"{problems} in {counted(audit.node_count, 'node')}{matrix}.", width)

    def draft(most: int | None) -> str:
        return paragraphs(verdict, _findings(findings, width, most), _changes(audit, width, most))

    if everything:
        return draft(None)
    return first_that_fits(map(draft, _CHECK_LIMITS), width)


def _findings(findings: list[Finding], width: int, most_of_a_rule: int | None) -> list[str]:
    lines = []
    seen: Counter[str] = Counter()
    hidden = 0
    for finding in findings:
        seen[finding.rule] += 1
        if most_of_a_rule is not None and seen[finding.rule] > most_of_a_rule:
            hidden += 1
            continue
        lines += wrapped(f"{finding.severity}: {finding.message} [{finding.rule}]", width)
        if most_of_a_rule is None and len(finding.subjects) > 2:
            lines += wrapped(", ".join(finding.subjects), width, indent=4)
    if hidden:
        lines.append(f"... and {hidden:,} more; see --all.")
    return lines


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
    if rows:
        lines += table(("POD", "NODE", "DISTANCE", "ITS RULES"), rows, text_columns=4)
    if len(rows) < len(audit.changes):
        lines.append(f"... and {len(audit.changes) - len(rows):,} more; see --all.")
    return lines


def _effect(change: DistanceChange) -> str:
    if change.new_breach is None:
        return "hold" if change.old_breach is None else "hold again"
    return "would break" if change.old_breach is None else "stay broken"


def amount(resource: str, quantity: int | None) -> str:
    """A short form of the quantity. It is rounded down, so that it never shows more as free than there is."""
    if quantity is None:
        return "any"
    if resource == CPU:
        return f"{quantity // 1000:,}" if quantity >= 100_000 else f"{quantity // 100 / 10:g}"
    if resource == MEMORY:
        return _memory(quantity)
    return f"{quantity:,}"


def _memory(quantity: int) -> str:
    gibibyte, tebibyte = 2**30, 2**40
    if quantity >= 10 * tebibyte:
        return f"{quantity // tebibyte:,}Ti"
    if quantity >= 10 * gibibyte:
        return f"{quantity // gibibyte:,}Gi"
    if quantity:
        return f"{10 * quantity // gibibyte / 10:g}Gi"
    return show(MEMORY, 0)


def branch_name(branch: Branch) -> str:
    if branch.name:
        return branch.name
    return f"(no {level_noun(branch.level)})" if branch.level else "(all)"


def placed_group_sentence(group: PlacedGroup, most: int) -> str:
    domains = counted(len(group.domains), level_noun(group.level))
    names = some(group.domains, most) or "none"
    return f"{counted(group.pods, 'pod')} in {domains} ({names}), diameter {_distance(group.diameter)}"


def _obstacles(branch: Branch) -> dict[str, int]:
    counts = {"cordoned": branch.cordoned, "unreachable": branch.unreachable, "tainted": branch.tainted}
    return {word: count for word, count in counts.items() if count}


def apart_words(branch: Branch, most_taints: int = 3) -> str:
    """The nodes that ordinary pods cannot use, as in `1 cordoned, 2 tainted (gpu:NoSchedule)`."""
    words = ", ".join(f"{count:,} {word}" for word, count in _obstacles(branch).items())
    return f"{words} ({some(branch.taints, most_taints)})" if branch.taints else words


def main_resources(overview: Overview, most: int) -> tuple[str, ...]:
    """The first few resources. The last of the overview's, the number of pods, is never among them."""
    return overview.resources[:-1][:most]


def overview_text(overview: Overview, width: int, everything: bool) -> str:
    """As many levels as fit one screen, unless `everything` is asked for."""
    matrix = f" Matrix {overview.matrix_version}." if overview.matrix_version else ""
    levels = " > ".join(map(level_noun, overview.levels)) or "no level"
    nodes = counted(overview.tree.nodes, "node")
    verdict = wrapped(f"{nodes}, by {levels}. Amounts are free of allocatable.{matrix}", width)
    if overview.tree.nodes_apart:
        which = apart_words(overview.tree, len(overview.tree.taints) if everything else 2)
        verdict += wrapped(f"(+N) is unused, but on nodes that ordinary pods cannot use: {which}.", width)
    groups = _placed_groups(overview, width, everything)
    resources = overview.resources if everything else main_resources(overview, 4)

    def draft(depth: int, most_rows: int | None = None) -> str:
        return paragraphs(verdict, _tree_table(overview, resources, depth, most_rows), groups)

    full_depth = len(overview.levels) + 1
    if everything:
        return draft(full_depth)
    row_counts = {depth: len(list(_walk(overview.tree, depth))) for depth in range(1, full_depth + 1)}
    # A level with one domain says little, so the first with several is shown even if it has to be cut short.
    least_depth = next((depth for depth, rows in row_counts.items() if rows > depth), full_depth)
    drafts = [draft(depth) for depth in range(full_depth, least_depth - 1, -1) if row_counts[depth] < SCREEN_LINES]
    drafts.append(draft(least_depth, most_rows=max(3, SCREEN_LINES - 5 - len(verdict) - len(groups))))
    return first_that_fits(drafts, width)


def _placed_groups(overview: Overview, width: int, everything: bool) -> list[str]:
    shown = overview.groups if everything else overview.groups[:4]
    lines = []
    for group in shown:
        most_domains = len(group.domains) if everything else 3
        lines += wrapped(f"Group {group.group}: {placed_group_sentence(group, most_domains)}", width)
    if len(shown) < len(overview.groups):
        lines.append(f"... and {len(overview.groups) - len(shown):,} more groups.")
    return lines


def _tree_table(overview: Overview, resources: Sequence[str], depth: int, most_rows: int | None) -> list[str]:
    """A row for each branch of the first `depth` levels. The nodes are the level below the last."""
    branches = list(_walk(overview.tree, depth))
    rows = []
    for indent, branch in branches[:most_rows]:
        amounts = [_amount_cell(branch, name) for name in resources]
        rows.append(("  " * indent + branch_name(branch), _nodes_cell(branch), *amounts))
    header = ("DOMAIN", "NODES", *(name.rpartition("/")[2].upper() for name in resources))
    lines = table(header, rows, text_columns=1)
    if depth <= len(overview.levels) or len(rows) < len(branches):
        lines.append("--all goes down to every node, and -o html draws it.")
    return lines


def _nodes_cell(branch: Branch) -> str:
    obstacles = list(_obstacles(branch))
    if not obstacles:
        return f"{branch.nodes:,}"
    return f"{branch.nodes:,} ({branch.nodes_apart:,} {obstacles[0] if len(obstacles) == 1 else 'set apart'})"


def _amount_cell(branch: Branch, resource: str) -> str:
    apart = "" if branch.set_apart[resource] == 0 else f" (+{amount(resource, branch.set_apart[resource])})"
    return f"{amount(resource, branch.free[resource])}/{amount(resource, branch.allocatable[resource])}{apart}"


def _walk(branch: Branch, depth: int, indent: int = 0) -> Iterator[tuple[int, Branch]]:
    """The branches below this one, down to `depth` levels, each with its indent and before its children."""
    if indent < depth:
        for child in branch.children:
            yield indent, child
            yield from _walk(child, depth, indent + 1)
