"""One decision with everything behind it. It reads the arrays that the decision was made from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.membership import Group, groups_among
from kubenear.engine.groups.solver.step_limit import WorkLimit
from kubenear.engine.plugins import node_affinity
from kubenear.engine.plugins.dynamic_resources.reservations import device_uses
from kubenear.engine.queries.plan import preemption_of
from kubenear.engine.scheduling.cycle import CheckResult, Cycle
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import nominees_before
from kubenear.engine.scheduling.registry import default_profile, score_phases
from kubenear.engine.scheduling.running_groups import groups_broken_by
from kubenear.engine.state.peers import group_key_of
from kubenear.model.diagnostic import some
from kubenear.model.pod import Pod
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


class Explained(NamedTuple):
    explanation: Explanation
    decision: Decision


def explain_pod(engine: Engine, pod: Pod, others: Iterable[Pod] = (), limit: WorkLimit | None = None) -> Explained:
    """Judge the pod against the pods that have a node, itself left out. Its group's members are among `others`."""
    cluster = engine.cluster
    with cluster.trial():
        cluster.set_pod(pod.key, None)
        waiting = pod.as_pending()
        pending = {other.key: other for other in others if other.pending or other is pod} if group_key_of(pod) else {}
        if group := groups_among(cluster, (pending | {pod.key: waiting}).values()).get(pod.key):
            decision, summary, victims = _place_other_members(engine, waiting, group, limit)
        else:
            decision, summary, victims = engine.decide(waiting), None, []
        explanation = _Explainer(engine, waiting, decision, summary).explanation()
        if explanation.preemption and victims:
            # A member gets its node only if the whole group evicts, so every group that this breaks is named.
            preemption = replace(explanation.preemption, broken_groups=groups_broken_by(cluster, victims))
            explanation = replace(explanation, preemption=preemption)
    return Explained(replace(explanation, current_node=pod.node or None), decision)


def _place_other_members(
    engine: Engine, pod: Pod, group: Group, limit: WorkLimit | None
) -> tuple[Decision, GroupPlacement, list[Pod]]:
    """Apply the group's decision for every member but this one. Return its own, and the victims of them all."""
    from kubenear.engine.groups.commit import place_group  # Most explanations start sooner without it.

    with engine.cluster.trial():
        decisions, summary = place_group(engine, group, limit=limit)
    for member, decision in decisions:
        if member is not pod:
            engine.simulate(member, decision)
    victims = [victim for _, each in decisions if each.eviction for victim in each.eviction.victims]
    return next(decision for member, decision in decisions if member is pod), summary, victims


class _Explainer:
    def __init__(self, engine: Engine, pod: Pod, decision: Decision, group: GroupPlacement | None) -> None:
        self._pod, self._decision, self._group = pod, decision, group
        self._cluster, self._nodes = engine.cluster, engine.cluster.nodes
        self._cycle = cycle = engine.cycle(pod)
        self._results = cycle.check_results(pod)
        self._feasible, self._rejection = cycle.feasible(pod), cycle.rejection
        if decision.node is None and self._feasible.any() and cycle.scoring_fault:
            self._feasible, self._rejection = self._nodes.constant(False), cycle.scoring_fault
        self._takes_nominated_node = group is None and decision.node == pod.nominated_node
        self._not_tried = self._nodes.constant(False)
        if self._takes_nominated_node:
            self._not_tried = self._feasible & ~self._nodes.named([pod.nominated_node])
            self._feasible = self._feasible & ~self._not_tried
        self._contenders = self._left_by_group(group) if group else cycle.ranking.contenders(self._feasible)
        self._scores = _scores(cycle, self._contenders)

    def explanation(self) -> Explanation:
        cluster, names, decision = self._cluster, self._nodes.names, self._decision
        totals = sum(self._scores.values(), np.zeros(len(self._contenders), dtype=np.int64))
        best = self._contenders.compress(totals == totals.max(initial=0)).tolist()
        notes = [*self._outranked_by_distance(best[0]), *self._outvoted(best[0])] if best else []
        if self._group and decision.node:
            own = self._nodes.rows[decision.node]
            if own not in best:
                notes.append(
                    f"{names[best[0]]} scores higher with the rest of the group in place, but was not its choice."
                )
            best = [own]
        return Explanation(
            pod=self._pod.key,
            node=decision.node,
            best=tuple(names[row] for row in best),
            distance=decision.distance,
            message=decision.message,
            preemption=preemption_of(cluster, decision),
            matrix_version=cluster.matrix.version if cluster.matrix else None,
            current_node=None,
            group=self._group,
            devices=device_uses(decision.reservations) if decision.node else (),
            funnel=self._funnel(),
            notes=tuple(notes),
            nodes=self._verdicts(),
            legend=_legend(),
        )

    def _left_by_group(self, group: GroupPlacement) -> Rows:
        """The feasible nodes that the group's decision leaves to a member."""
        if self._decision.node is None:
            return np.zeros(0, dtype=np.intp)
        own = self._nodes.rows[self._decision.node]
        nearness = self._cluster.groups.spec_for(self._pod).nearness
        if group.level is None or (nearness.to_anchors and not nearness.to_peers):
            return np.union1d(self._cycle.ranking.contenders(self._feasible), [own])
        level = self._cluster.network.domains.level(group.level)
        chosen = [domain for domain in range(len(level)) if level.name(domain) in group.domains]
        return (self._feasible & np.isin(level.of_node, [*chosen, level.of_node[own]])).nonzero()[0]

    def _verdicts(self) -> tuple[NodeVerdict, ...]:
        scores = {
            row: {plugin: int(each[index]) for plugin, each in self._scores.items()}
            for index, row in enumerate(self._contenders.tolist())
        }
        reasons, near = self._reasons(), self._cycle.near
        return tuple(
            NodeVerdict(name, passed, near.distance(row) if near else None, scores.get(row, {}), tuple(reasons[row]))
            for row, (name, passed) in enumerate(zip(self._nodes.names, self._feasible.tolist(), strict=True))
        )

    def _reasons(self) -> list[list[Reason]]:
        """For each node, what each failing plugin would report if it ran first."""
        reasons: list[list[Reason]] = [[] for _ in self._nodes.names]
        nominees: defaultdict[int, list[str]] = defaultdict(list)
        for row, other in nominees_before(self._cluster, self._pod):
            nominees[row].append(other.key)
        for result in self._results:
            for row in (~result.passed).nonzero()[0].tolist():
                _add_reason(reasons[row], result, row, nominees.get(row))
        if rejection := self._rejection:
            first = Reason(rejection.plugin, rejection.message, rejection.detail)
            reasons = [[first, *each] for each in reasons]
        fits = f"the pod fits its nominated node, {self._decision.node}"
        for row in self._not_tried.nonzero()[0].tolist():
            reasons[row] = [Reason(_NOMINATION, "node(s) were not tried", fits)]
        return reasons

    def _funnel(self) -> tuple[FunnelStep, ...]:
        """The stages that took any node away."""
        left = self._nodes.constant(True)
        counts = []
        for title, results in groupby(self._results, key=lambda result: result.check.title):
            for result in results:
                left = left & result.passed
            counts.append((title, int(np.count_nonzero(left))))
        counts.append((self._last_stage(), len(self._contenders)))
        steps, before = [], len(left)
        for title, count in counts:
            if count < before:
                steps.append(FunnelStep(title, count))
                before = count
        return tuple(steps)

    def _last_stage(self) -> str:
        """What leaves the contenders out of the nodes that pass every check."""
        if self._rejection:
            return self._rejection.plugin
        if self._group:
            return "its group's choice of domains" if self._decision.node else "its group"
        return "its nomination" if self._takes_nominated_node else "keeping the nearest"

    def _outranked_by_distance(self, chosen: int) -> Iterator[str]:
        """A note for each of the pod's preferences that a farther node meets better than any contender."""
        names, near, feasible = self._nodes.names, self._cycle.near, self._feasible.nonzero()[0]
        if near is None or len(feasible) <= len(self._contenders):
            return
        wider = _scores(self._cycle, feasible)
        # Node affinity comes first, as the preference that its author is likeliest to look for.
        phases = sorted(score_phases().items(), key=lambda each: each[0] != node_affinity.PLUGIN.name)
        for plugin, phase in phases:
            scores = wider.get(plugin)
            if scores is None or not phase.preference:
                continue
            if scores.max() > scores[np.searchsorted(feasible, self._contenders)].max():
                rival = int(feasible[scores.argmax()])
                distance = near.distance(rival)
                yield (
                    f"Distance outranked {phase.preference}: {names[rival]} scores {scores.max()} on it and "
                    f"{names[chosen]} {scores[np.searchsorted(feasible, chosen)]}, but is not among the nearest "
                    f"(distance {'unknown' if distance is None else distance})."
                )

    def _outvoted(self, chosen: int) -> Iterator[str]:
        names, rows = self._nodes.names, self._contenders
        preferred = self._scores.get(node_affinity.PLUGIN.name)
        if preferred is not None and (own := preferred[np.searchsorted(rows, chosen)]) < preferred.max():
            yield (
                f"Preferred node affinity was outvoted: {names[rows[preferred.argmax()]]} scores {preferred.max()} "
                f"on it and {names[chosen]} {own}, but the other scores outweigh that."
            )


def _legend() -> PluginLegend:
    labels = (ScoreLabel(plugin, phase.title, phase.heading) for plugin, phase in score_phases().items())
    return PluginLegend(default_profile().filters, tuple(labels))


def _scores(cycle: Cycle, rows: Rows) -> dict[str, Ints]:
    if not len(rows):
        return {}
    phases = score_phases()
    return {
        plugin: np.broadcast_to(score, len(rows))
        for plugin, score in cycle.ranking.scores(rows).items()
        if phases[plugin].shown_when_zero or np.any(score)
    }


def _add_reason(reasons: list[Reason], result: CheckResult, row: int, nominees: list[str] | None) -> None:
    """Add a failed check to its node's reasons. Checks of one plugin with one message make one reason."""
    plugin, check = result.filter.name, result.check
    earlier = next((each for each in reasons if each.plugin == plugin), None)
    details = []
    if earlier and earlier.message == check.message_at(row):
        details.append(reasons.pop().detail)
    elif earlier and not result.filter.reports_all:
        return
    details.append(check.detail(row))
    if nominees and not result.filter.static:
        details.append(f"room is held for {some(sorted(nominees))}")
    reasons.append(Reason(plugin, check.message_at(row), "; ".join(filter(None, details))))
