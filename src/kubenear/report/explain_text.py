"""An explanation for a person: the verdict, the funnel, the scores, and the numbers behind each rejection."""

from kubenear.model.diagnostic import counted, some
from kubenear.model.results import Explanation, NodeVerdict
from kubenear.report.layout import paragraphs, safe, table, wrapped

_SCORED_NODES, _CAUSES, _DETAILS = 5, 5, 2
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
    return paragraphs(
        _verdict(explanation, width),
        _funnel(explanation),
        _scores(explanation, width, None if everything else _SCORED_NODES),
        _every_rejection(explanation, width) if everything else _rejections(explanation, width),
    )


def _verdict(explanation: Explanation, width: int) -> list[str]:
    pod, preemption = explanation.pod, explanation.preemption
    if explanation.node:
        verdict = f"{pod} goes to {explanation.node}"
        if explanation.distance is not None:
            matrix = f" (matrix {explanation.matrix_version})" if explanation.matrix_version else ""
            verdict += f", at distance {explanation.distance}{matrix}"
        verdict += f". It ties with {some(explanation.best[1:])}." if len(explanation.best) > 1 else "."
    elif preemption:
        verdict = f"{pod} fits only on {preemption.node}, by evicting {some(preemption.victims)}."
    else:
        verdict = f"{pod} fits on no node."
    if explanation.current_node:
        verdict += f" It is on {explanation.current_node} now, and is judged as if it were new."
    lines = wrapped(verdict, width) + wrapped(explanation.message or "", width, most_lines=5)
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
        lines += wrapped(f"Feasible, but not nearest: {some(names, 3 if most else len(names))}", width)
    return lines


def _rejections(explanation: Explanation, width: int) -> list[str]:
    """By each node's first failing plugin, as the message counts them."""
    causes: dict[tuple[str, str], dict[str, list[NodeVerdict]]] = {}
    for node in explanation.nodes:
        for reason in node.reasons:
            if reason.plugin == node.reasons[0].plugin:
                causes.setdefault((reason.plugin, reason.message), {}).setdefault(reason.detail, []).append(node)
    sizes = {cause: sum(map(len, details.values())) for cause, details in causes.items()}
    ordered, lines = sorted(causes, key=lambda cause: -sizes[cause]), []
    # The fewer causes there are, the more of the screen each may have.
    room = max(1, (6 if explanation.node else 10) // max(1, len(ordered)))
    for plugin, message in ordered[:_CAUSES]:
        details = sorted(causes[plugin, message].items(), key=lambda item: -len(item[1]))
        if len(details) == 1 and not details[0][0]:
            continue  # The verdict has said all there is.
        heading = f"{counted(sizes[plugin, message], 'node')} rejected: {message.removeprefix('node(s) ')}"
        left_out = sum(len(nodes) for _, nodes in details[room:])
        lines += wrapped(heading, width, most_lines=2)
        for index, (detail, nodes) in enumerate(details[:room], 1):
            more = f" (and {left_out:,} with other figures)" if left_out and index == room else ""
            lines += wrapped(f"{some((each.name for each in nodes), _DETAILS)}: {detail}{more}", width, 2, most_lines=2)
    if len(ordered) > _CAUSES:
        lines.append(f"... and {counted(len(ordered) - _CAUSES, 'more cause')}; see --all.")
    return lines


def _every_rejection(explanation: Explanation, width: int) -> list[str]:
    lines = []
    for node in explanation.nodes:
        lines += [f"{safe(node.name)} is rejected:"] if node.reasons else []
        for reason in node.reasons:
            text = ": ".join(filter(None, (reason.message.removeprefix("node(s) "), reason.detail)))
            lines += wrapped(f"{text} [{reason.plugin}]", width, indent=2)
    return lines
