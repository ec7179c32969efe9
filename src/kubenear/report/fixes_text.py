"""The fixes and alternatives of an explanation, for a person."""

from collections.abc import Sequence

import msgspec

from kubenear.model.diagnostic import some
from kubenear.report.layout import safe, wrapped
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative, Explanation, Fix

Remedy = Fix | Alternative


def fixes_section(explanation: Explanation, width: int, most: int | None) -> list[str]:
    """With `most` None, all of them, and their patches."""
    shown = _to_show(explanation, most)
    lines = wrapped(_heading(explanation, shown), width) if shown else []
    steps: dict[str, list[str]] = {}
    for number, each in enumerate(shown, 1):
        lines += wrapped(f"{number}. {_line(each)}", width, indent=2)
        if most is None and isinstance(each, Fix):
            lines.append(safe(f"     {each.object} {patch_line(each)}"))
        for step in each.then:
            steps.setdefault(step, []).append(str(number))
    hidden = len(explanation.fixes) + len(explanation.alternatives) - len(shown)
    if hidden:
        lines.append(f"  ... and {hidden} more; --all shows them, with the patches.")
    for step, (*others, last) in steps.items():
        lines += wrapped(f"After {', '.join(others)}{' or ' if others else ''}{last}, {step}.", width)
    for refusal in explanation.not_offered[: None if most is None else 1]:
        lines += wrapped(f"Not offered: {refusal}.", width)
    if explanation.will_not_help:
        lines += wrapped(f"Will not help: {'; '.join(explanation.will_not_help)}.", width)
    return lines


def in_order(explanation: Explanation) -> list[Remedy]:
    """The fixes and the alternatives together, with the one to try first at the front."""
    remedies: list[Remedy] = [*explanation.fixes, *explanation.alternatives]
    return sorted(remedies, key=lambda each: each.rank)


def patch_line(fix: Fix) -> str:
    return msgspec.json.encode(fix.patch).decode()


def effects(remedy: Remedy) -> list[str]:
    """Clauses on how many replicas then run, if there are several, and on the budgets that it breaks."""
    clauses = []
    running, replicas, before = remedy.running, remedy.replicas, remedy.running_before
    if running is not None and replicas is not None and before is not None and replicas > 1:
        every = "both" if replicas == 2 else f"all {replicas:,}"
        count = every if running == replicas else f"{running:,} of {replicas:,}"
        more = f", {running - before:,} more" if running > before > 0 else ""
        clauses.append(f"{count} replicas {'runs' if running == 1 else 'run'}{more}")
    if remedy.breaks_budgets:
        clauses.append(f"breaks budget {some(remedy.breaks_budgets)}")
    return clauses


def _to_show(explanation: Explanation, most: int | None) -> list[Remedy]:
    """The first patch is always shown, even if it is a last resort."""
    shown, fixes = in_order(explanation)[:most], explanation.fixes
    if fixes and fixes[0] not in shown and len(shown) > 1:
        shown[-1] = fixes[0]
    return shown


def _heading(explanation: Explanation, shown: Sequence[Remedy]) -> str:
    named_in_summary = "Node/", "ResourceQuota/"
    patched = {each.object for each in shown if isinstance(each, Fix) and not each.object.startswith(named_in_summary)}
    aim = f" that make {explanation.asked_node} feasible" if explanation.asked_node else ""
    targets = f" (patches are to {some(sorted(patched))})" if patched else ""
    return f"Fixes{aim}, each simulated{targets}:"


def _line(remedy: Remedy) -> str:
    last_resort = "last resort: " if isinstance(remedy, Fix) and remedy.last_resort else ""
    node = f" -> {remedy.node}" if remedy.node else ""
    gives_up = "" if remedy.gives_up == GIVES_UP_NOTHING else f" ({remedy.gives_up})"
    return "; ".join([f"{last_resort}{remedy.summary}{node}", *effects(remedy)]) + gives_up
