"""One scheduling cycle: filter every node, keep the nearest, and score those."""

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.plugin import Check, Filter, NodeScorer, PreFilterRejection, Scorer
from kubenear.engine.framework.view import EVERY_NODE, NodeSubset
from kubenear.engine.plugins.network import NetworkTopologyFilter
from kubenear.engine.plugins.node_affinity import NodeAffinityPreFilter
from kubenear.engine.plugins.resources import NodeResourcesFitFilter
from kubenear.engine.plugins.volume_binding import VolumeBindingFilter
from kubenear.engine.scheduling.registry import Registry
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

UNSUPPORTED = "Unsupported"
_OUT_OF_THE_RUNNING = np.int64(-1 << 62)


class CheckResult(Struct):
    """One check, and the nodes that passed it."""

    rule: Filter
    check: Check
    passed: Mask


class Cycle:
    """The rules of one kind of pod. Its replicas run it again and again as the cluster changes."""

    def __init__(self, cluster: Cluster, registry: Registry, pod: Pod, profile: Profile) -> None:
        self.cluster, self.profile = cluster, profile
        early, filters = registry.prefilters(pod, profile), registry.filters(pod, profile)
        self.scorers = registry.scorers(pod, profile)
        refusals = (rule.rejection for rule in (*early, *filters) if rule.rejection)
        self.rejection = _own_rejection(pod, profile) or next(refusals, None)
        narrowing = [rule for rule in early if isinstance(rule, NodeAffinityPreFilter)]
        self.filters = [rule for rule in (*narrowing, *filters) if not rule.rejection]
        self.dynamic = [rule for rule in self.filters if not rule.static]
        self.network = next((rule for rule in self.dynamic if isinstance(rule, NetworkTopologyFilter)), None)
        self.near = self.network if self.network and self.network.measures else None
        self.binder = next((rule for rule in self.filters if isinstance(rule, VolumeBindingFilter)), None)
        self.scoring_fault = next((rule.rejection for rule, _ in self.scorers if rule.rejection), None)
        """kube-scheduler gives up on the pod as soon as it has to score."""
        self._static_scorers = [each for each in self.scorers if each[0].static]
        self._node_scorers = [(rule, weight) for rule, weight in self.scorers if isinstance(rule, NodeScorer)]
        self._other_scorers = [each for each in self.scorers if not (each[0].static or isinstance(each[0], NodeScorer))]
        self._signature: bytes | None = None
        self._floor: Ints | None = None
        """The static scores of the contenders, spread out over all the nodes."""
        self.static = cluster.nodes.constant(self.rejection is None)
        for rule in self.filters:
            if rule.static and rule.passed is not None:
                self.static &= rule.passed

    def feasible(self, pod: Pod) -> Mask:
        """The nodes that pass every filter. The caller may not write to it."""
        mask = self.static
        for rule in self.dynamic:
            rule.sync()
            if rule.passed is not None:
                mask = mask & rule.passed
        if self.cluster.nominees and (trial := self._beside_nominees(pod)):
            mask = mask.copy()
            mask[trial.rows] &= passes(self.dynamic, trial)
        return mask

    def could_gain(self) -> bool:
        """Whether any node might come to pass if pods left."""
        sizes = (rule.large_enough() for rule in self.dynamic if isinstance(rule, NodeResourcesFitFilter))
        return bool((self.static & next(sizes, True)).any())

    def nominees(self, pod: Pod, rows: Rows | None = None) -> list[tuple[int, Pod]]:
        """The other pods, of no lower priority, that hold room: each with its row, or its position in `rows`."""
        known = self.cluster.nodes.rows
        found = [
            (known[other.nominated_node], other)
            for key, other in self.cluster.nominees.items()
            if other.priority >= pod.priority and key != pod.key and other.nominated_node in known
        ]
        if rows is None or not found:
            return found
        positions = {row: position for position, row in enumerate(rows.tolist())}
        return [(positions[row], other) for row, other in found if row in positions]

    def _beside_nominees(self, pod: Pod) -> NodeSubset | None:
        rows = np.array(sorted({row for row, _ in self.nominees(pod)}), dtype=np.intp)
        return NodeSubset(rows, self.nominees(pod, rows)) if len(rows) else None

    def outcomes(self, pod: Pod) -> list[CheckResult]:
        """Every check in the order that kube-scheduler makes them. Call `feasible` first."""
        outcomes = [
            CheckResult(rule, check, passed)
            for rule in self.filters
            for check, passed in zip(rule.checks(), rule.tests(EVERY_NODE), strict=True)
        ]
        if trial := self._beside_nominees(pod):
            # A node is tried with its nominees first, and without them only if that succeeds.
            trial.with_nominees = True
            tests = [test for rule in self.filters for test in rule.tests(trial)]
            failed = ~np.logical_and.reduce(tests)
            for outcome, test in zip(outcomes, tests, strict=True):
                outcome.passed = outcome.passed.copy()
                outcome.passed[trial.rows[failed]] = test[failed]
        return outcomes

    def contenders(self, feasible: Mask) -> Rows:
        """The nodes that compete on score: the nearest of the feasible."""
        rows = feasible.nonzero()[0]
        return self.near.nearest(rows) if self.near and len(rows) > 1 else rows

    def scores(self, rows: Rows) -> dict[str, Ints | int]:
        """Each plugin's weighted score, normalised over these nodes."""
        return {rule.name: _current_score(rule, rows) * weight for rule, weight in self.scorers}

    def best(self, feasible: Mask) -> int | None:
        """The contender with the highest total. Rows are in name order, so a tie goes to the first name."""
        # Most replicas meet the same feasible nodes as the one before, and so the same static scores.
        signature, seen = feasible.tobytes(), self._signature
        if signature != seen or self.near:
            self._signature, self._rows, self._floor = signature, self.contenders(feasible), None
            self._fixed = _total(self._static_scorers, self._rows, None) if len(self._rows) > 1 else None
        rows = self._rows
        if len(rows) <= 1:
            return rows.item(0) if len(rows) else None
        everywhere: Values = None
        totals = _total(self._other_scorers, rows, self._fixed)
        for rule, weight in self._node_scorers:
            if rule.used_before or 2 * len(rows) > len(feasible):
                rule.sync()
                everywhere = _plus(everywhere, rule.scores, weight)
            else:
                # No other pod may ever be of this size, so the nodes that do not compete can wait.
                rule.used_before = True
                totals = _plus(totals, rule.formula(NodeSubset(rows, ())), weight)
        if everywhere is None:
            return rows.item(0 if totals is None else totals.argmax())
        if totals is self._fixed and signature == seen and not self.near:
            # Adding whole arrays is quicker than picking the contenders out of one.
            if self._floor is None:
                self._floor = np.full(len(feasible), _OUT_OF_THE_RUNNING)
                self._floor[rows] = 0 if totals is None else totals
            return int((self._floor + everywhere).argmax())
        return rows.item((everywhere.take(rows) if totals is None else everywhere.take(rows) + totals).argmax())


def passes(rules: list[Filter], trial: NodeSubset) -> Mask:
    """Whether each node of a trial passes the rules, both with its nominees and without."""
    passed = np.ones(len(trial.rows), dtype=np.bool_)
    for with_nominees in (False, True) if trial.nominees else (False,):
        trial.with_nominees = with_nominees
        for rule in rules:
            for test in rule.tests(trial):
                passed &= test
    return passed


def _current_score(rule: Scorer, rows: Rows) -> Ints | int:
    if not rule.static:
        rule.sync()
    return rule.score(rows)


def _total(scorers: list[tuple[Scorer, int]], rows: Rows, total: Ints | None) -> Ints | None:
    """`total` plus the weighted scores that differ between the nodes."""
    for rule, weight in scorers:
        if not isinstance(score := _current_score(rule, rows), int):
            total = _plus(total, score, weight)
    return total


def _plus(total: Ints | None, score: Ints, weight: int) -> Ints:
    weighted = score if weight == 1 else score * weight
    return weighted if total is None else total + weighted


def _own_rejection(pod: Pod, profile: Profile) -> PreFilterRejection | None:
    spec = pod.spec
    if spec.gates and profile.honor_gates:
        return PreFilterRejection("SchedulingGates", f"waiting for scheduling gates: [{' '.join(spec.gates)}]")
    if spec.unsupported:
        return PreFilterRejection(UNSUPPORTED, "; ".join(spec.unsupported))
    return None
