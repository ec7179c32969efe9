"""Placing a batch of pods that call each other, so as to lower the total cost of their calls.

They are first placed one by one. A search then looks for a better layout, which counts only if it is still better
once each pod has passed the filters with the earlier ones in place. Nobody is evicted for a batch.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.calls.costs import DeclaredCall, declared_calls, total_cost
from kubenear.engine.calls.layout_costs import LayoutCosts
from kubenear.engine.calls.layout_rules import LayoutRules
from kubenear.engine.calls.search import LayoutSearch
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.calls import PlacedCallers, names_of, workload_of
from kubenear.model.calls import ObjectName, Scope
from kubenear.model.pod import Pod
from kubenear.topology.routing import LABEL_DISTANCE, Sites, known_or_not

MOST_PODS = 256
"""A larger batch is placed one by one."""
_MOST_CANDIDATES, _MOST_OTHER_NODES, _MOST_PAIRS = 96, 400, 20_000
_ROOMY_CENTRES, _OTHER_CENTRES = 4, 16

Placed = list[tuple[Pod, Decision]]


class _Shortcomings(NamedTuple):
    """Lower is better, in this order."""

    beyond_their_limits: int
    left_out: int
    unknown_weight: float
    cost: float


class _Outcome(NamedTuple):
    shortcomings: _Shortcomings
    placed: Placed


def place_batch(engine: Engine, pods: Sequence[Pod]) -> Placed:
    """A node for as many of the pods as fit, in the order in which to apply them. The cluster is left as it is.

    The pods have one priority, and are in the order of `in_call_order`. The caller decides for the rest one by one.
    """
    if len(pods) > MOST_PODS:
        return []
    return _Batch(engine, pods).best()


class _Batch:
    def __init__(self, engine: Engine, pods: Sequence[Pod]) -> None:
        self._engine, self._cluster, self._pods = engine, engine.cluster, pods
        self._targets: set[ObjectName] = set()
        """Those of the calls whose cost is lowered."""
        for pod in pods:
            if near := pod.network.near:
                self._targets.update(call.target for call in near.made_from(pod.namespace))
                if near.follows_callers:
                    self._targets.update(names_of(pod, self._cluster))

    def best(self) -> Placed:
        with self._cluster.trial():
            best = self._judged(self._place_one_by_one(self._pods))
            calls = declared_calls(self._cluster, self._targets)
        if best.shortcomings != (0, best.shortcomings.left_out, 0, 0) and (layout := self._search(best.placed, calls)):
            sites = self._sites_of(calls)
            # The scores choose among the nodes that are as good for the calls, unless the pods then do not fit.
            alike = {key: self._alike(sites, row) for key, row in layout.items()}
            exact = {key: np.arange(len(self._cluster.nodes)) == row for key, row in layout.items()}
            for nodes in (alike, exact):
                with self._cluster.trial():
                    outcome = self._judged(self._place_within(nodes))
                if outcome.shortcomings < best.shortcomings:
                    best = outcome
        return self._with_final_distances(best.placed)

    def _place_one_by_one(self, pods: Sequence[Pod]) -> Placed:
        """A pod that gets no node is tried once more after the rest, whose arrival may admit it."""
        placed = []
        for pod in (*pods, *pods):
            if pod.key in self._cluster.pods.by_key:
                continue
            decision = self._engine.decide(pod, preempt=False)
            if decision.node is not None:
                self._engine.simulate(pod, decision)
                placed.append((pod, decision))
        return placed

    def _place_within(self, nodes: dict[str, Mask]) -> Placed:
        """Each pod on the best of the nodes that are meant for it, or failing that wherever it fits."""
        placed: Placed = []
        waiting = [pod for pod in self._pods if pod.key in nodes]
        while True:
            # A spread constraint or an affinity may admit a pod only once another is in place.
            later = [pod for pod in waiting if not self._try(pod, nodes[pod.key], placed)]
            if len(later) in (0, len(waiting)):
                break
            waiting = later
        return placed + self._place_one_by_one([*later, *(pod for pod in self._pods if pod.key not in nodes)])

    def _try(self, pod: Pod, nodes: Mask, placed: Placed) -> bool:
        cycle = self._engine.cycle(pod)
        row = cycle.ranking.best(cycle.feasible(pod) & nodes)
        if row is None:
            return False
        decision = Decision(self._cluster.nodes.names[row], None, cycle.reservations(row))
        self._engine.simulate(pod, decision)
        placed.append((pod, decision))
        return True

    def _judged(self, placed: Placed) -> _Outcome:
        """While they are in place."""
        limited = [each for each in placed if each[0].network.near and each[0].network.near.max_distance is not None]
        beyond = sum(not self._where_it_is(pod, decision)[0] for pod, decision in limited)
        cost = total_cost(self._cluster, self._targets)
        return _Outcome(_Shortcomings(beyond, len(self._pods) - len(placed), cost.unknown_weight, cost.known), placed)

    def _where_it_is(self, pod: Pod, decision: Decision) -> tuple[bool, float | None]:
        """Whether a placed pod is within its max-distance with all the others in place, and its distance."""
        with self._cluster.trial():
            self._cluster.set_pod(pod.key, None, keeps_claims=True)
            near, row = self._engine.cycle(pod).near, self._cluster.nodes.rows[decision.node or ""]
            if near is None:
                return True, None
            near.sync()
            return near.passed is None or bool(near.passed[row]), near.distance(row)

    def _with_final_distances(self, placed: Placed) -> Placed:
        with self._cluster.trial():
            for pod, decision in placed:
                self._engine.simulate(pod, decision)
            return [(pod, replace(each, distance=self._where_it_is(pod, each)[1])) for pod, each in placed]

    def _search(self, placed: Placed, calls: list[DeclaredCall]) -> dict[str, int] | None:
        """A row for each of the pods that have been placed one by one. None if the search has nothing better."""
        pods = [pod for pod, _ in placed]
        costs = LayoutCosts(self._cluster, pods, calls)
        if not 0 < costs.pair_count <= _MOST_PAIRS or len(costs.other_nodes) > _MOST_OTHER_NODES:
            return None
        rules = LayoutRules(self._engine, pods)
        rows = np.array([self._cluster.nodes.rows[decision.node or ""] for _, decision in placed], dtype=np.intp)
        candidates = self._candidates(rules, rows, costs.other_nodes, self._sites_of(calls))
        costs.prepare(candidates)
        rules.prepare(candidates, costs.no_node)
        known = candidates.searchsorted(rows)
        found = LayoutSearch(costs, rules, rules.room.take(candidates), self._by_workload(pods)).best_from(known)
        if (found == known).all():
            return None
        return {pod.key: row for pod, row in zip(pods, candidates.take(found).tolist(), strict=True)}

    def _by_workload(self, pods: list[Pod]) -> list[list[int]]:
        found: dict[ObjectName, list[int]] = {}
        for column, pod in enumerate(pods):
            found.setdefault(workload_of(pod, self._cluster), []).append(column)
        return list(found.values())

    def _sites_of(self, calls: list[DeclaredCall]) -> list[Sites]:
        """Each way in which the calls tell nodes apart."""
        index = self._cluster.lasting(PlacedCallers)
        ways = dict.fromkeys((call.measure, Scope.NODE in call.target.routing.scopes) for call in calls)
        return [index.all_sites(measure, per_node) for measure, per_node in ways]

    @staticmethod
    def _alike(sites: list[Sites], row: int) -> Mask:
        return np.asarray(np.logical_and.reduce([each.of_node == each.of_node[row] for each in sites]))

    def _candidates(self, rules: LayoutRules, used: Rows, others: Iterable[str], sites: list[Sites]) -> Rows:
        """In a large cluster, the usable nodes nearest to those in use, the roomiest, and some that hold `others`."""
        usable = rules.usable.nonzero()[0]
        if len(usable) <= _MOST_CANDIDATES:
            return np.union1d(usable, used)
        usable = usable.take((-rules.room.take(usable)).argsort(kind="stable"))
        rows = self._cluster.nodes.rows
        of_others = np.array([rows[name] for name in others if name in rows][:_OTHER_CENTRES], dtype=np.intp)
        centres = np.unique(np.concatenate([used, usable[:_ROOMY_CENTRES], of_others]))
        chosen, finest = [used], max(sites, key=len)
        at = finest.of_node.take(usable)
        for row in centres.tolist():
            figures = finest.figures(finest.of_row(row))
            by_distance = np.lexsort((known_or_not(figures, LABEL_DISTANCE).take(at), known_or_not(figures).take(at)))
            chosen.append(usable.take(by_distance[: _MOST_CANDIDATES // len(centres) + 1]))
        return np.unique(np.concatenate(chosen))
