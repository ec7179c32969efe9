"""Text about pods that would not start, and pods that wait for a new node. A limit of None shows everything."""

from collections.abc import Sequence

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import wrapped
from kubenear.results.placement import AwaitedNode, Explanation, StartProblem


def start_problems_clause(problems: Sequence[StartProblem]) -> str:
    """What the verdict adds, with its leading semicolon."""
    certain = sum(each.certain for each in problems)
    counts = (certain, "would not start"), (len(problems) - certain, "may not start")
    return "".join(f"; {count:,} {words}" for count, words in counts if count)


def start_problems_section(problems: Sequence[StartProblem], width: int, most: int | None) -> list[str]:
    alike: dict[object, list[StartProblem]] = {}
    for each in sorted(problems, key=lambda problem: not problem.certain):
        alike.setdefault((each.certain, each.kind, each.fix, each.summary if most is None else ""), []).append(each)
    groups, lines = list(alike.values()), []
    for group in groups[:most]:
        first, pods = group[0], some((each.pod for each in group), 2 if most else len(group))
        lines += wrapped(f"{'Would' if first.certain else 'May'} not start: {pods}", width)
        which = "" if all(each.summary == first.summary for each in group) else "(the first) "
        lines += wrapped(f"{which}{first.summary}", width, indent=2)
        lines += wrapped(f"fix: {first.fix}", width, indent=2)
    if most and len(groups) > most:
        lines.append(f"... and {counted(sum(map(len, groups[most:])), 'more pod')} that may not start; see --all.")
    return lines


def awaited_nodes_section(awaited: Sequence[AwaitedNode], width: int, most: int | None) -> list[str]:
    alike: dict[object, list[AwaitedNode]] = {}
    for each in awaited:
        alike.setdefault((each.source, each.facts), []).append(each)
    groups, lines = list(alike.values()), []
    for group in groups[:most]:
        pods = some((each.pod for each in group), 2 if most else len(group))
        lines += wrapped(f"Waiting for {group[0].source} to add a node: {pods}", width)
        for fact in group[0].facts[:most]:
            lines += wrapped(fact, width, indent=2)
    if most and len(groups) > most:
        lines.append(f"... and {counted(sum(map(len, groups[most:])), 'more pod')} waiting for nodes; see --all.")
    return lines


def start_verdict(explanation: Explanation) -> str | None:
    """The first sentence of an explanation whose cause lies beyond the scheduler. None for any other."""
    pod, kind = explanation.pod, explanation.cause.kind if explanation.cause else None
    if kind == "awaits-node":
        return f"{pod} fits on no present node, but one can be added."
    if kind == "provisioner":
        return f"{pod} is not bound to {explanation.node} until its volume is made."
    if kind == "node-name":
        return f"{pod} names its own node, {explanation.current_node}."
    if kind in ("os", "architecture", "multi-attach"):
        if explanation.current_node:
            return f"{pod} is on {explanation.current_node}, and cannot start there."
        return f"{pod} goes to {explanation.node}, and would not start there."
    return None
