"""One decision with everything behind it. It reads the arrays that the decision was made from."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.plugin import PreFilterRejection
from kubenear.engine.groups.membership import Group, group_key_of, groups_among
from kubenear.engine.queries.plan import preemption_of
from kubenear.engine.scheduling.cycle import CheckResult, Cycle
from kubenear.engine.scheduling.engine import Decision, Engine
from kubenear.model.diagnostic import some
from kubenear.model.pod import Pod
from kubenear.model.profile import FILTERS, SCORE_NAMES
from kubenear.results.placement import (
    Explanation,
    FunnelStep,
    GroupPlacement,
    NodeVerdict,
    PluginLegend,
    Reason,
    ScoreLabel,
)

_NOMINATION = "NominatedNode"
_PREFERENCES = {
    "NodeAffinity": "preferred node affinity",
    "TaintToleration": "PreferNoSchedule taints",
    "PodTopologySpread": "soft spread",
    "InterPodAffinity": "preferred pod affinity",
}
_HEADINGS = ("TAINTS", "AFFINITY", "FIT", "SPREAD", "POD-AFF", "BALANCE", "IMAGES")
_LEGEND = PluginLegend(FILTERS, tuple(map(ScoreLabel, SCORE_NAMES, SCORE_NAMES.values(), _HEADINGS)))


def explain_pod(engine: Engine, pod: Pod, others: Iterable[Pod] = ()) -> Explanation:
    """Judge the pod against the pods that have a node, itself left out. Its group's members are among `others`."""
    cluster = engine.cluster
    with cluster.trial():
        cluster.set_pod(pod.key, None)
        waiting = replace(pod, node="", nominated_node="" if pod.node else pod.nominated_node)
        pending = {other.key: other for other in others if other.pending or other is pod} if group_key_of(pod) else {}
        if group := groups_among((pending | {pod.key: waiting}).values()).get(pod.key):
            explanation = _explain_member(engine, waiting, group)
        else:
            explanation = _explain(engine, waiting, engine.decide(waiting))
        return replace(explanation, current_node=pod.node or None)


def _explain_member(engine: Engine, pod: Pod, group: Group) -> Explanation:
    """With the other members where the group's decision puts them."""
    from kubenear.engine.groups.commit import carry_out, place_group  # Most explanations start sooner without it.

    with engine.cluster.trial():
        decisions, summary = place_group(engine, group)
    carry_out(engine, [each for each in decisions if each[0] is not pod])
    own = next(decision for member, decision in decisions if member is pod)
    return _explain(engine, pod, own, summary)


def _explain(engine: Engine, pod: Pod, decision: Decision, group: GroupPlacement | None = None) -> Explanation:
    cluster, names, cycle = engine.cluster, engine.cluster.nodes.names, engine.cycle(pod)
    feasible, outcomes = cycle.feasible(pod), cycle.outcomes(pod)
    rejection = cycle.rejection
    if decision.node is None and feasible.any() and (cycle.scoring_fault or not group):
        rejection, feasible = cycle.scoring_fault, cluster.nodes.constant(False)
    nominated = not group and decision.node is not None and decision.node == pod.nominated_node
    passed_over = feasible & (~cluster.nodes.named([pod.nominated_node]) if nominated else False)
    feasible = feasible & ~passed_over
    rows = _in_group(cycle, pod, feasible, decision, group) if group else cycle.contenders(feasible)
    scores = _scores(cycle, rows)
    best = _top(rows, scores)
    notes = _notes(cycle, feasible, rows, scores, int(best[0])) if len(rows) else []
    if group and decision.node:
        if (own := cluster.nodes.rows[decision.node]) not in best:
            notes.append(f"{names[best[0]]} scores higher with the rest of the group in place, but was not its choice.")
        best = np.array([own])

    by_row = {row: {plugin: int(each[index]) for plugin, each in scores.items()} for index, row in enumerate(rows)}
    reasons = _reasons(cycle, pod, outcomes, rejection)
    for row in passed_over.nonzero()[0].tolist():
        reasons[row] = (
            Reason(_NOMINATION, "node(s) were not tried", f"the pod fits its nominated node, {decision.node}"),
        )
    verdicts = [
        NodeVerdict(name, passed, cycle.near.distance(row) if cycle.near else None, by_row.get(row, {}), reasons[row])
        for row, (name, passed) in enumerate(zip(names, feasible.tolist(), strict=True))
    ]
    last_stage = rejection.plugin if rejection else "its nomination" if nominated else "keeping the nearest"
    if group and not rejection:
        last_stage = "its group's choice of domains" if decision.node else "its group"
    return Explanation(
        pod=pod.key,
        node=decision.node,
        best=tuple(names[row] for row in best),
        distance=decision.distance,
        message=decision.message,
        preemption=preemption_of(engine, decision),
        matrix_version=cluster.matrix.version if cluster.matrix else None,
        current_node=None,
        group=group,
        funnel=_funnel(cycle, outcomes, last_stage, len(rows)),
        notes=tuple(notes),
        nodes=tuple(verdicts),
        legend=_LEGEND,
    )


def _in_group(cycle: Cycle, pod: Pod, feasible: Mask, decision: Decision, group: GroupPlacement) -> Rows:
    """The feasible nodes that the group's decision leaves to a member."""
    if decision.node is None:
        return feasible.nonzero()[0][:0]
    own = cycle.cluster.nodes.rows[decision.node]
    if group.level is None or pod.network.anchors:
        return np.union1d(cycle.contenders(feasible), [own])
    level = cycle.cluster.network.domains.level(group.level)
    chosen = [domain for domain in range(len(level)) if level.name(domain) in group.domains]
    return (feasible & np.isin(level.of_node, [*chosen, level.of_node[own]])).nonzero()[0]


def _scores(cycle: Cycle, rows: Rows) -> dict[str, Ints]:
    scores = cycle.scores(rows) if len(rows) else {}
    if not np.any(scores.get("InterPodAffinity", 1)):
        # Whether this rule is even built depends on pods that may be long gone.
        del scores["InterPodAffinity"]
    return {plugin: np.broadcast_to(score, len(rows)) for plugin, score in scores.items()}


def _top(rows: Rows, scores: dict[str, Ints]) -> Rows:
    totals = sum(scores.values(), np.zeros(len(rows), dtype=np.int64))
    return rows.compress(totals == totals.max(initial=0))


def _reasons(
    cycle: Cycle, pod: Pod, outcomes: list[CheckResult], rejection: PreFilterRejection | None
) -> list[tuple[Reason, ...]]:
    """For each node, what each failing plugin would report if it ran first."""
    first = (Reason(rejection.plugin, rejection.message, rejection.detail),) if rejection else ()
    found: list[list[Reason]] = [[] for _ in cycle.cluster.nodes.names]
    nominees: dict[int, list[str]] = {}
    for row, other in cycle.nominees(pod):
        nominees.setdefault(row, []).append(other.key)
    for outcome in outcomes:
        rule, check = outcome.rule, outcome.check
        for row in (~outcome.passed).nonzero()[0].tolist():
            reasons = found[row]
            earlier = next((each for each in reasons if each.plugin == rule.name), None)
            if earlier and not rule.reports_all and earlier.message != check.message:
                continue
            details = [check.detail(row)]
            if row in nominees and not rule.static:
                details.append(f"room is held for {some(sorted(nominees[row]))}")
            if earlier and earlier.message == check.message:
                details.insert(0, reasons.pop().detail)
            reasons.append(Reason(rule.name, check.message, "; ".join(filter(None, details))))
    return [(*first, *reasons) for reasons in found]


def _funnel(cycle: Cycle, outcomes: list[CheckResult], last_stage: str, contenders: int) -> tuple[FunnelStep, ...]:
    """The stages that took any node away."""
    left = cycle.cluster.nodes.constant(True)
    counts = []
    for stage, group in groupby(outcomes, key=lambda outcome: outcome.check.title):
        for outcome in group:
            left = left & outcome.passed
        counts.append((stage, int(np.count_nonzero(left))))
    counts.append((last_stage, contenders))
    steps, before = [], len(left)
    for stage, count in counts:
        if count < before:
            steps.append(FunnelStep(stage, count))
            before = count
    return tuple(steps)


def _notes(cycle: Cycle, feasible: Mask, rows: Rows, scores: dict[str, Ints], chosen: int) -> list[str]:
    """Where the result goes against one of the pod's preferences."""
    names, notes = cycle.cluster.nodes.names, []
    every = feasible.nonzero()[0]
    if cycle.near and len(every) > len(rows):
        wider, here = _scores(cycle, every), int(np.searchsorted(every, chosen))
        for plugin, preference in _PREFERENCES.items():
            if plugin in wider and wider[plugin].max() > wider[plugin][np.searchsorted(every, rows)].max():
                rival = int(every[wider[plugin].argmax()])
                distance = cycle.near.distance(rival)
                notes.append(
                    f"Distance outranked {preference}: {names[rival]} scores {wider[plugin].max()} on it and "
                    f"{names[chosen]} {wider[plugin][here]}, but is not among the nearest "
                    f"(distance {'unknown' if distance is None else distance})."
                )
    preferred = scores.get("NodeAffinity")
    if preferred is not None and (own := preferred[np.searchsorted(rows, chosen)]) < preferred.max():
        notes.append(
            f"Preferred node affinity was outvoted: {names[rows[preferred.argmax()]]} scores {preferred.max()} "
            f"on it and {names[chosen]} {own}, but the other scores outweigh that."
        )
    return notes
