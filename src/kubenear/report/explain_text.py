"""An explanation for a person: the verdict, the funnel, the scores, and the numbers behind each rejection."""

from kubenear.model.diagnostic import counted, some
from kubenear.model.profile import FILTERS
from kubenear.model.results import Explanation
from kubenear.report.group_text import group_sentence
from kubenear.report.layout import first_that_fits, paragraphs, safe, table, wrapped

Cause = tuple[str, list[tuple[str, list[str]]]]
"""A message, and each detail behind it with the names of its nodes."""

# How many scored nodes, causes, and details of each cause to show, from the most generous down.
_ALLOWANCES = ((8, 9, 6), (5, 9, 4), (5, 9, 3), (3, 9, 2), (3, 9, 1), (3, 5, 1), (2, 3, 1), (2, 2, 1), (1, 1, 1))
_HEADINGS = {
    "TaintToleration": "TAINTS",
    "NodeAffinity": "AFFINITY",
    "NodeResourcesFit": "FIT",
    "PodTopologySpread": "SPREAD",
    "InterPodAffinity": "POD-AFF",
    "NodeResourcesBalancedAllocation": "BALANCE",
    "ImageLocality": "IMAGES",
}


def explain_text(explanation: Explanation, width: int, everything: bool) -> str:
    """Fits one screen, whatever the number of nodes, unless `everything` is asked for."""
    top = _verdict(explanation, width), _funnel(explanation)
    if everything:
        return paragraphs(*top, _scores(explanation, width, None), _every_rejection(explanation, width))
    causes = _causes(explanation)
    drafts = (
        paragraphs(*top, _scores(explanation, width, scored), _rejections(causes, width, most_causes, most_details))
        for scored, most_causes, most_details in _ALLOWANCES
    )
    return first_that_fits(drafts, width)


def _verdict(explanation: Explanation, width: int) -> list[str]:
    pod, preemption = explanation.pod, explanation.preemption
    if explanation.node:
        verdict = f"{pod} goes to {explanation.node}"
        if explanation.distance is not None:
            matrix = f" (matrix {explanation.matrix_version})" if explanation.matrix_version else ""
            verdict += f", at distance {explanation.distance}{matrix}"
        verdict += f". It ties with {some(explanation.best[1:])}." if len(explanation.best) > 1 else "."
    elif preemption and explanation.group:
        own = f", among them {some(preemption.victims)}" if preemption.victims else ""
        verdict = f"{pod} goes to {preemption.node} if its group evicts pods{own}."
    elif explanation.group:
        verdict = f"{pod} is not placed."
    elif preemption:
        verdict = f"{pod} fits only on {preemption.node}, by evicting {some(preemption.victims)}."
    else:
        verdict = f"{pod} fits on no node."
    if explanation.current_node:
        verdict += f" It is on {explanation.current_node} now, and is judged as if it were new."
    # The message stays one line, so that it can be searched for and compared with kube-scheduler's.
    lines = wrapped(verdict, width) + ([safe(explanation.message)] if explanation.message else [])
    if (group := explanation.group) and (group.placed or group.domains):
        lines += wrapped(group_sentence(group, everything=False), width)
    return lines + [line for note in explanation.notes for line in wrapped(note, width)]


def _funnel(explanation: Explanation) -> list[str]:
    total = len(explanation.nodes)
    digits = len(f"{total:,}")
    steps = [f"{step.nodes:>{digits},} after {safe(step.after)}" for step in explanation.funnel]
    return [counted(total, "node") + ("" if steps or not total else ", none ruled out"), *steps]


def _scores(explanation: Explanation, width: int, most: int | None) -> list[str]:
    scored = sorted((each for each in explanation.nodes if each.scores), key=lambda each: -sum(each.scores.values()))
    if not scored:
        return []
    plugins = list(scored[0].scores)
    rows = [(each.name, sum(each.scores.values()), *each.scores.values()) for each in scored[:most]]
    lines = table(("NODE", "TOTAL", *(_HEADINGS.get(plugin, plugin) for plugin in plugins)), rows, text_columns=1)
    if rest := scored[most:] if most else []:
        lines.append(f"... and {len(rest):,} more, scoring {sum(rest[0].scores.values())} or less; see --all.")
    if farther := [each for each in explanation.nodes if each.feasible and not each.scores]:
        farther.sort(key=lambda each: (each.distance is None, each.distance))
        names = [f"{each.name} ({'unknown' if each.distance is None else each.distance})" for each in farther]
        why = "outside its group's domains" if explanation.group else "not nearest"
        lines += wrapped(f"Feasible, but {why}: {some(names, 3 if most else len(names))}", width)
    return lines


def _causes(explanation: Explanation) -> list[Cause]:
    """By each node's first failing plugin, as the message counts them. The nodes that got furthest come first."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    for node in explanation.nodes:
        for reason in node.reasons:
            if reason.plugin == node.reasons[0].plugin and reason.detail:
                found.setdefault((reason.plugin, reason.message), {}).setdefault(reason.detail, []).append(node.name)
    ordered = sorted(found, key=lambda cause: -FILTERS.index(cause[0]) if cause[0] in FILTERS else 1)
    return [(cause[1], sorted(found[cause].items(), key=lambda item: -len(item[1]))) for cause in ordered]


def _rejections(causes: list[Cause], width: int, most_causes: int, most_details: int) -> list[str]:
    lines, cut = [], len(causes) > most_causes
    for message, details in causes[:most_causes]:
        count = sum(len(names) for _, names in details)
        lines += wrapped(f"{counted(count, 'node')} rejected: {message.removeprefix('node(s) ')}", width, most_lines=2)
        for detail, names in details[:most_details]:
            lines += wrapped(f"{some(names, 2)}: {detail}", width, indent=2, most_lines=2)
        cut |= len(details) > most_details
    return [*lines, "... and more; --all gives every reason of every node."] if cut else lines


def _every_rejection(explanation: Explanation, width: int) -> list[str]:
    lines = []
    for node in explanation.nodes:
        lines += [f"{safe(node.name)} is rejected:"] if node.reasons else []
        for reason in node.reasons:
            text = ": ".join(filter(None, (reason.message.removeprefix("node(s) "), reason.detail)))
            lines += wrapped(f"{text} [{reason.plugin}]", width, indent=2)
    return lines
