"""An explanation for a person: the verdict, the cause, the funnel, the scores, the rejections and the fixes.

A limit of None means that everything is shown.
"""

from typing import NamedTuple

from kubenear.model.diagnostic import counted, some
from kubenear.report.broken_groups import broken_groups_text
from kubenear.report.device_text import device_lines
from kubenear.report.explain_nodes_text import (
    Rejection,
    closest_section,
    every_rejection_section,
    rejections_of,
    rejections_section,
    scores_section,
)
from kubenear.report.fixes_text import fixes_section
from kubenear.report.group_text import group_sentence
from kubenear.report.layout import first_that_fits, paragraphs, safe, wrapped
from kubenear.report.start_text import start_verdict
from kubenear.results.placement import Backlog, Explanation


class _Limits(NamedTuple):
    """How many of each thing one draft shows."""

    scored_nodes: int
    rejections: int
    details: int
    facts: int
    fixes: int


_LONGEST_FIRST = (
    _Limits(8, 9, 6, 6, 8),
    _Limits(5, 9, 4, 5, 6),
    _Limits(5, 9, 3, 4, 5),
    _Limits(3, 9, 2, 4, 5),
    _Limits(3, 9, 1, 4, 4),
    _Limits(3, 5, 1, 3, 3),
    _Limits(2, 3, 1, 3, 2),
    _Limits(2, 2, 1, 2, 2),
    _Limits(1, 1, 1, 1, 1),
)
_BACKLOG_LIMITS = ((9, 2), (9, 1), (9, 0), (7, 0), (5, 0), (3, 0))
"""How many causes, and facts of each cause, a draft shows."""
_CAUSES_BESIDES_FIT = ("gates", "claim", "victims")
"""The kinds of cause that keep a pod Pending even if it would fit."""
_REFUSALS = ("quota", "limit-range", "namespace-selector")
"""The kinds of cause for which the API server would not create the pod."""
_UNKNOWN = "unknown"


def explain_text(explanation: Explanation, width: int, everything: bool) -> str:
    """Fits one screen, whatever the number of nodes, unless `everything` is asked for."""
    if everything and _is_unjudged(explanation):
        return _unjudged_text(explanation, width, None, None)
    if everything:
        return paragraphs(
            _summary(explanation, width, None),
            _message(explanation) + _funnel_column(explanation),
            scores_section(explanation, width, None),
            fixes_section(explanation, width, None),
            every_rejection_section(explanation, width),
        )
    rejections = [] if explanation.cause or explanation.asked_node else rejections_of(explanation)
    return first_that_fits((_draft(explanation, rejections, width, limits) for limits in _LONGEST_FIRST), width)


def _kind(explanation: Explanation) -> str | None:
    return explanation.cause.kind if explanation.cause else None


def _is_unjudged(explanation: Explanation) -> bool:
    """Whether the filters' verdicts on the nodes mean nothing for this pod."""
    return _kind(explanation) in (*_REFUSALS, _UNKNOWN)


def _unjudged_text(explanation: Explanation, width: int, most_facts: int | None, most_fixes: int | None) -> str:
    refusal = _message(explanation) if _kind(explanation) in _REFUSALS else []
    return paragraphs(_summary(explanation, width, most_facts), refusal, fixes_section(explanation, width, most_fixes))


def _draft(explanation: Explanation, rejections: list[Rejection], width: int, limits: _Limits) -> str:
    if _is_unjudged(explanation):
        return _unjudged_text(explanation, width, limits.facts, limits.fixes)
    filtering = _message(explanation)
    if explanation.cause:
        filtering += wrapped(", ".join(_funnel(explanation, digits=0)), width)
        if not explanation.node:
            filtering += closest_section(explanation, width, limits.details)
    else:
        filtering += _funnel_column(explanation)
    return paragraphs(
        _summary(explanation, width, limits.facts),
        filtering,
        scores_section(explanation, width, limits.scored_nodes),
        rejections_section(rejections, width, limits.rejections, limits.details),
        fixes_section(explanation, width, limits.fixes),
    )


def backlog_text(backlog: Backlog, width: int, everything: bool) -> str:
    """Fits one screen, whatever the number of pods, unless `everything` is asked for."""
    if not (backlog.causes or backlog.fitting):
        return "No pod is pending."
    if everything:
        return _backlog_draft(backlog, width, None, None)
    return first_that_fits((_backlog_draft(backlog, width, *limits) for limits in _BACKLOG_LIMITS), width)


def _backlog_draft(backlog: Backlog, width: int, most_causes: int | None, most_facts: int | None) -> str:
    unschedulable = sum(len(each.pods) for each in backlog.causes)
    fitting = len(backlog.fitting)
    headline = f"{counted(unschedulable + fitting, 'pending pod')}: {fitting:,} would be placed now"
    if not unschedulable:
        return f"{headline}."
    unknown = [each for each in backlog.causes if each.cause.kind == _UNKNOWN]
    untold = sum(len(each.pods) for each in unknown)
    if unschedulable > untold:
        headline += f", and {unschedulable - untold:,} not, for {counted(len(backlog.causes) - len(unknown), 'cause')}"
    headline += f"; for {untold:,} it cannot be told." if untold else "."
    shown = backlog.causes[:most_causes]
    lines = []
    for each in shown:
        names = some(each.pods, 2 if most_causes else len(each.pods))
        lines += wrapped(f"{counted(len(each.pods), 'pod')} ({each.cause.kind}): {names}", width)
        for fact in (each.cause.summary, *each.cause.facts[:most_facts]):
            lines += wrapped(fact, width, indent=2)
    if len(shown) < len(backlog.causes):
        lines.append(f"... and {counted(len(backlog.causes) - len(shown), 'more cause')}; see --all.")
    hint = wrapped(f"For fixes, run again with `explain {shown[0].pods[0]}`.", width)
    return paragraphs([headline], lines, hint)


def verdict(explanation: Explanation) -> str:
    """Where the pod goes, or that it goes nowhere."""
    if text := start_verdict(explanation):
        return text
    text = _placed_verdict(explanation) if explanation.node else _unplaced_verdict(explanation)
    if explanation.current_node:
        text += f" It is on {explanation.current_node} now, and is judged as if it were new."
    return text


def _placed_verdict(explanation: Explanation) -> str:
    text = f"{explanation.pod} goes to {explanation.node}"
    if explanation.distance is not None:
        text += f", at distance {explanation.distance}"
        if explanation.matrix_version:
            text += f" (matrix {explanation.matrix_version})"
    if explanation.cause:
        text += ", if a scheduler takes it"
    if len(explanation.best) > 1:
        text += f". It ties with {some(explanation.best[1:])}"
    return f"{text}."


def _unplaced_verdict(explanation: Explanation) -> str:
    pod, preemption = explanation.pod, explanation.preemption
    if _kind(explanation) in _REFUSALS:
        return f"{pod} would not be created."
    if _kind(explanation) == _UNKNOWN:
        return f"It cannot be told where {pod} would go."
    broken = broken_groups_text(preemption.broken_groups) if preemption else ""
    if preemption and explanation.group:
        own_victims = f", among them {some(preemption.victims)}" if preemption.victims else ""
        return f"{pod} goes to {preemption.node} if its group evicts pods{own_victims}. {broken}".rstrip()
    if preemption:
        return f"{pod} fits only on {preemption.node}, by evicting {some(preemption.victims)}. {broken}".rstrip()
    if explanation.group or (explanation.cause and explanation.cause.kind in _CAUSES_BESIDES_FIT):
        return f"{pod} is not placed."
    return f"{pod} fits on no node."


def _summary(explanation: Explanation, width: int, most_facts: int | None) -> list[str]:
    lines = wrapped(verdict(explanation), width)
    lines += device_lines(explanation.devices, width, everything=most_facts is None)
    if cause := explanation.cause:
        full_stop = "" if cause.summary.endswith("?") else "."
        lines += wrapped(f"Cause: {cause.summary}{full_stop}", width)
        for fact in cause.facts[:most_facts]:
            lines += wrapped(fact, width, indent=2)
    group = explanation.group
    if group and (group.placed or group.domains):
        lines += wrapped(group_sentence(group, everything=False), width)
    for note in (explanation.why, *explanation.notes):
        if note:
            lines += wrapped(note, width)
    return lines


def _message(explanation: Explanation) -> list[str]:
    """It is not wrapped, so that it can be searched for and compared with kube-scheduler's."""
    return [safe(explanation.message)] if explanation.message else []


def _funnel(explanation: Explanation, digits: int) -> list[str]:
    """The number of nodes, and how many are left after each step. Those are padded to `digits` characters."""
    start = counted(len(explanation.nodes), "node")
    if explanation.nodes and not explanation.funnel:
        return [f"{start}, none ruled out"]
    return [start, *(f"{step.nodes:,}".rjust(digits) + f" after {safe(step.after)}" for step in explanation.funnel)]


def _funnel_column(explanation: Explanation) -> list[str]:
    return _funnel(explanation, digits=len(f"{len(explanation.nodes):,}"))
