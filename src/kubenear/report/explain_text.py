"""An explanation for a person: the verdict, the cause, the funnel, the scores, the rejections and the fixes."""

import msgspec

from kubenear.model.diagnostic import counted, some
from kubenear.model.profile import FILTERS
from kubenear.report.group_text import group_sentence
from kubenear.report.layout import first_that_fits, paragraphs, safe, table, wrapped
from kubenear.results.placement import Alternative, Backlog, Explanation, Fix

Rejection = tuple[str, list[tuple[str, list[str]]]]
"""A message, and each detail behind it with the names of its nodes."""

# How many scored nodes, causes, details of each cause, facts and fixes to show, from the most generous down.
_ALLOWANCES = (
    (8, 9, 6, 6, 8),
    (5, 9, 4, 5, 6),
    (5, 9, 3, 4, 5),
    (3, 9, 2, 4, 5),
    (3, 9, 1, 4, 4),
    (3, 5, 1, 3, 3),
    (2, 3, 1, 3, 2),
    (2, 2, 1, 2, 2),
    (1, 1, 1, 1, 1),
)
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
    if everything:
        top = _top(explanation, width, None), _funnel(explanation, None), _scores(explanation, width, None)
        return paragraphs(*top, _remedies(explanation, width, None), _every_rejection(explanation, width))
    causes = _causes(explanation)
    patch_targets = (
        paragraphs(
            _top(explanation, width, facts),
            _funnel(explanation, width if explanation.cause else None)
            + (_closest(explanation, width, details) if explanation.cause and not explanation.node else []),
            _scores(explanation, width, scored),
            _rejections(causes, width, most_causes, details)
            if not (explanation.cause or explanation.asked_node)
            else [],
            _remedies(explanation, width, fixes),
        )
        for scored, most_causes, details, facts, fixes in _ALLOWANCES
    )
    return first_that_fits(patch_targets, width)


def backlog_text(backlog: Backlog, width: int, everything: bool) -> str:
    held = sum(len(each.pods) for each in backlog.causes)
    if not (held or backlog.fitting):
        return "No pod is pending."
    verdict = f"{counted(held + len(backlog.fitting), 'pending pod')}: {len(backlog.fitting):,} would be placed now"
    verdict += f", and {held:,} not, for {counted(len(backlog.causes), 'cause')}." if held else "."

    def draft(most: int | None, facts: int | None) -> str:
        names = 2 if most else held
        blocks = [
            wrapped(f"{counted(len(each.pods), 'pod')} ({each.cause.kind}): {some(each.pods, names)}", width)
            + [line for fact in (each.cause.summary, *each.cause.facts[:facts]) for line in wrapped(fact, width, 2)]
            for each in backlog.causes[:most]
        ]
        rest = (
            [f"... and {counted(len(backlog.causes) - len(blocks), 'more cause')}; see --all."]
            if len(blocks) < len(backlog.causes)
            else []
        )
        hint = wrapped(f"For fixes, run again with `explain {backlog.causes[0].pods[0]}`.", width) if held else []
        return paragraphs([verdict], [line for block in blocks for line in block] + rest, hint)

    sizes = [(None, None)] if everything else [(9, 2), (9, 1), (9, 0), (7, 0), (5, 0), (3, 0)]
    return first_that_fits((draft(*each) for each in sizes), width)


def verdict(explanation: Explanation) -> str:
    pod, preemption = explanation.pod, explanation.preemption
    if explanation.node:
        told = f"{pod} goes to {explanation.node}"
        if explanation.distance is not None:
            matrix = f" (matrix {explanation.matrix_version})" if explanation.matrix_version else ""
            told += f", at distance {explanation.distance}{matrix}"
        told += ", if a scheduler takes it" if explanation.cause else ""
        told += f". It ties with {some(explanation.best[1:])}." if len(explanation.best) > 1 else "."
    elif preemption and explanation.group:
        own = f", among them {some(preemption.victims)}" if preemption.victims else ""
        told = f"{pod} goes to {preemption.node} if its group evicts pods{own}."
    elif preemption:
        told = f"{pod} fits only on {preemption.node}, by evicting {some(preemption.victims)}."
    elif explanation.group or (explanation.cause and explanation.cause.kind in ("gates", "claim", "victims")):
        told = f"{pod} is not placed."
    else:
        told = f"{pod} fits on no node."
    if explanation.current_node:
        told += f" It is on {explanation.current_node} now, and is judged as if it were new."
    return told


def patch_line(fix: Fix) -> str:
    return msgspec.json.encode(fix.patch).decode()


def _top(explanation: Explanation, width: int, most_facts: int | None) -> list[str]:
    lines, cause = wrapped(verdict(explanation), width), explanation.cause
    if cause:
        lines += wrapped(f"Cause: {cause.summary}{'' if cause.summary.endswith('?') else '.'}", width)
        lines += [line for fact in cause.facts[:most_facts] for line in wrapped(fact, width, indent=2)]
    if (group := explanation.group) and (group.placed or group.domains):
        lines += wrapped(group_sentence(group, everything=False), width)
    return lines + [line for note in (explanation.why, *explanation.notes) if note for line in wrapped(note, width)]


def _funnel(explanation: Explanation, width: int | None) -> list[str]:
    """Given a width, it is run into one paragraph."""
    total = len(explanation.nodes)
    digits = 0 if width else len(f"{total:,}")
    steps = [f"{f'{step.nodes:,}':>{digits}} after {safe(step.after)}" for step in explanation.funnel]
    lines = [counted(total, "node") + ("" if steps or not total else ", none ruled out"), *steps]
    # The message stays one line, so that it can be searched for and compared with kube-scheduler's.
    message = [safe(explanation.message)] if explanation.message else []
    return message + (wrapped(", ".join(lines), width) if width else lines)


def _closest(explanation: Explanation, width: int, most: int) -> list[str]:
    """Those with the least in their way, then the rest of the pod's own pools. Other pools are only counted."""
    foreign, ranks = set(explanation.other_pools), {name: rank for rank, name in enumerate(explanation.closest)}
    own = [each for each in explanation.nodes if each.reasons and each.name not in foreign]
    alike: dict[str, list[str]] = {}
    for node in sorted(own, key=lambda each: (ranks.get(each.name, len(ranks)), len(each.reasons))) if ranks else ():
        told = (
            f"{each.message.removeprefix('Insufficient ')} {each.detail}"
            if each.message.startswith("Insufficient")
            else each.detail or each.message
            for each in node.reasons
        )
        alike.setdefault("; ".join(told), []).append(node.name)
    shown = list(alike.items())[:most]
    lines = [line for detail, names in shown for line in wrapped(f"{some(names, 2)}: {detail}", width, 2, most_lines=2)]
    hidden = len(own) - sum(len(names) for _, names in shown)
    folded = [f"{hidden:,} more"] * bool(hidden) + [
        f"{len(foreign):,} in {'other pools' if len(foreign) > 1 else 'another pool'}"
    ] * bool(foreign)
    return [f"Closest{f' (--all adds {both})' if (both := ', and '.join(folded)) else ''}:", *lines] if lines else []


def _remedies(explanation: Explanation, width: int, most: int | None) -> list[str]:
    """Last resorts come after the alternatives. With `most`, the first patch is among those shown, whatever it is."""
    fixes = explanation.fixes
    every: list[Fix | Alternative] = [
        *(each for each in fixes if not each.last_resort),
        *explanation.alternatives,
        *(each for each in fixes if each.last_resort),
    ]
    shown = every[:most]
    if fixes and fixes[0] not in shown:
        shown[-1:] = fixes[:1]
    objects = {each.object for each in shown if isinstance(each, Fix) and not each.object.startswith("Node/")}
    aim = f" that make {explanation.asked_node} feasible" if explanation.asked_node else ""
    whose = f" (patches are to {some(objects)})" if objects else ""
    lines = wrapped(f"Fixes{aim}, each simulated{whose}:", width) if shown else []
    for number, each in enumerate(shown, 1):
        resort = "last resort: " if isinstance(each, Fix) and each.last_resort else ""
        price = "" if each.gives_up == "nothing" else f" ({each.gives_up})"
        lines += wrapped(f"{number}. {resort}{each.summary} -> {each.node}{price}", width, indent=2)
        lines += [safe(f"     {each.object} {patch_line(each)}")] if most is None and isinstance(each, Fix) else []
    lines += (
        [f"  ... and {len(every) - len(shown)} more; --all shows them, with the patches."]
        if len(every) > len(shown)
        else []
    )
    return lines + (
        wrapped(f"Will not help: {'; '.join(explanation.will_not_help)}.", width) if explanation.will_not_help else []
    )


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


def _causes(explanation: Explanation) -> list[Rejection]:
    """By each node's first failing plugin, as the message counts them. The nodes that got furthest come first."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    for node in explanation.nodes:
        for reason in node.reasons:
            if reason.plugin == node.reasons[0].plugin and reason.detail:
                found.setdefault((reason.plugin, reason.message), {}).setdefault(reason.detail, []).append(node.name)
    ordered = sorted(found, key=lambda cause: -FILTERS.index(cause[0]) if cause[0] in FILTERS else 1)
    return [(cause[1], sorted(found[cause].items(), key=lambda item: -len(item[1]))) for cause in ordered]


def _rejections(causes: list[Rejection], width: int, most_causes: int, most_details: int) -> list[str]:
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
