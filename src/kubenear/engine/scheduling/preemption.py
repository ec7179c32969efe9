"""DefaultPreemption: the node where evicting pods of lower priority costs the least.

Every candidate node is tried at once. All of its lower pods are taken off, and then put back in rounds,
one per node in each, the most important first. A pod whose return breaks the fit is a victim.
"""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kubenear.engine.arrays import Floats, Ints, Mask, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.view import NodeSubset, PotentialVictims
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.decision import Eviction
from kubenear.engine.scheduling.nominees import Requester, nominees_before, passes
from kubenear.engine.scheduling.victims import VictimTable, WithoutLowerPriority
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.lasting import LastingIndex, NodeNumbers
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod

_VIOLATIONS, _TOP_PRIORITY, _PRIORITY_SUM, _VICTIMS, _TOP_AGE = _CRITERIA = range(5)
"""What preempting on a node costs, in the order in which nodes are compared. Less is better."""


class _Search(Struct, frozen=True):
    """The victims that one search found, on all of its nodes."""

    pods: list[Pod]
    slots: Rows
    node_ids: Rows
    """Of each slot."""

    def on(self, node_id: int) -> tuple[Pod, ...]:
        return tuple(self.pods[slot] for slot in self.slots[self.node_ids == node_id].tolist())


class _Outcomes(NamedTuple):
    """What preemption would do on some nodes."""

    rows: Rows
    costs: Floats
    """float64, (criteria, rows). No victims means that preemption does not help there."""
    searches: NDArray[np.object_]
    """For each node, the `_Search` that has its victims."""

    def among(self, chosen: Mask) -> "_Outcomes":
        return _Outcomes(self.rows[chosen], self.costs[:, chosen], self.searches[chosen])


class KeptOutcomes(LastingIndex):
    """The outcome on each node for one priority and some local filters.

    It holds until the node, a pod or a nominee on it, or the budget of such a pod changes.
    """

    def __init__(self, cluster: Cluster, *key: Hashable) -> None:
        journals = cluster.pods.journal, cluster.nodes.journal, cluster.nominee_journal, cluster.budget_journal
        super().__init__(cluster.nodes, *journals)
        self._pods = cluster.pods

    def rebuild(self) -> None:
        self._known = NodeNumbers(self.nodes)
        self._costs: Floats = np.zeros((len(_CRITERIA), 0))
        self._searches = np.empty(0, dtype=object)

    def follow(
        self, pod_changes: list[PodChange], nodes: list[str], nominated: list[str], budgets: list[DisruptionBudget]
    ) -> None:
        names = {*nodes, *nominated, *(pod.node for pod, _, _ in pod_changes)}
        for namespace, selector in {(budget.namespace, budget.selector) for budget in budgets}:
            if selector and selector.requirements:
                for (home, _, _), by_node in self._pods.by_labels.selected(selector):
                    if home == namespace:
                        names.update(by_node)
        for name in names:
            self._known.set(name, 0)

    def unknown(self) -> Mask:
        return ~self._known.by_row().astype(np.bool_)

    def store(self, outcomes: _Outcomes) -> None:
        if missing := len(self._known.by_id()) - len(self._searches):
            self._costs = np.pad(self._costs, ((0, 0), (0, missing)))
            self._searches = np.concatenate([self._searches, np.empty(missing, dtype=object)])
        ids = self.nodes.ids.take(outcomes.rows)
        self._costs[:, ids], self._searches[ids], self._known.by_id()[ids] = outcomes.costs, outcomes.searches, 1

    def on(self, rows: Rows) -> _Outcomes:
        ids = self.nodes.ids.take(rows)
        return _Outcomes(rows, self._costs.take(ids, axis=1), self._searches.take(ids))


class Preemptor:
    """The search for the pods of one cycle."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._cluster = cycle, cycle.cluster
        self._victim_table = cycle.cluster.lasting(VictimTable)

    def choose(self, requester: Requester, among: Mask) -> Eviction | None:
        """The cheapest eviction on the nearest of these nodes on which there is any."""
        rows, costs, searches = self._outcomes(requester, among)
        best = costs[_VICTIMS].nonzero()[0]
        if not len(best):
            return None
        if self._cycle.near:
            best = best[np.isin(rows.take(best), self._cycle.near.nearest(rows.take(best)))]
        for criterion in _CRITERIA:
            cost = costs[criterion].take(best)
            best = best.compress(cost == cost.min())
        first = best[rows.take(best).argmin()]
        nodes, row = self._cluster.nodes, rows.item(first)
        return Eviction(nodes.names[row], searches[first].on(nodes.ids.item(row)))

    def additive_costs(self, requester: Requester, among: Mask) -> tuple[Rows, Ints]:
        """The nodes where evictions would let the pod in, and the cost on each as one number that can be summed."""
        outcomes = self._outcomes(requester, among)
        rows, costs, _ = outcomes.among(outcomes.costs[_VICTIMS] > 0)
        priority_ranks = np.unique(costs[_TOP_PRIORITY], return_inverse=True)[1]
        violations, victims = costs[_VIOLATIONS].astype(np.int64), costs[_VICTIMS].astype(np.int64)
        return rows, (violations << 32) + (priority_ranks << 16) + victims

    def _outcomes(self, requester: Requester, among: Mask) -> _Outcomes:
        """On those of the nodes that would pass with all their pods of lower priority gone, in no order."""
        cluster, cycle = self._cluster, self._cycle
        cycle.sync()
        hopeful, filters, others = among & cycle.static, [], []
        for each in cycle.dynamic:
            emptied = WithoutLowerPriority(self._victim_table, requester.priority)
            for test in each.tests(emptied):
                hopeful &= test
            if each.local or emptied.mattered:
                filters.append(each)
            else:
                # No potential victim bears on it, so it has had its say, unless a nominee bears on it.
                others.append(each)
        special = cluster.nodes.named(
            nominee.nominated_node
            for key, nominee in cluster.nominees.items()
            if key == requester.key or any(each.concerns(nominee) for each in others)
        )
        outcomes = self._shared_outcomes(requester, filters, hopeful & ~special)
        rows = (hopeful & special).nonzero()[0]
        if not len(rows):
            return outcomes
        more = self._select_victims(requester, cycle.dynamic, rows)
        return _Outcomes._make(np.concatenate(pair, axis=-1) for pair in zip(outcomes, more, strict=True))

    def _shared_outcomes(self, requester: Requester, filters: list[Filter], nodes: Mask) -> _Outcomes:
        """For nodes on which every requester of this priority meets the same nominees."""
        if not all(each.local for each in filters):
            return self._select_victims(requester, filters, nodes.nonzero()[0])
        identities = (each.identity for each in filters)
        kept = self._cluster.lasting(KeptOutcomes, requester.priority, self._cluster.surroundings_version, *identities)
        kept.store(self._select_victims(requester, filters, (nodes & kept.unknown()).nonzero()[0]))
        return kept.on(nodes.nonzero()[0])

    def _select_victims(self, requester: Requester, filters: list[Filter], rows: Rows) -> _Outcomes:
        victim_table = self._victim_table
        outcomes = _Outcomes(rows, np.zeros((len(_CRITERIA), len(rows))), np.empty(len(rows), dtype=object))
        slots, positions = victim_table.below(requester.priority, rows)
        if not len(slots):
            return outcomes
        violating = self._violating(slots, positions)
        if violating.any():
            order = np.lexsort((~violating, positions))
            slots, violating = slots.take(order), violating.take(order)

        potential = PotentialVictims(victim_table.pods, slots, positions, partial(victim_table.measured, slots))
        subset = NodeSubset(rows, nominees_before(self._cluster, requester, rows), potential)
        hopeful = passes(filters, subset)
        counts = np.bincount(positions, minlength=len(rows))
        starts, counts = counts.cumsum() - counts, counts * hopeful
        for rank in range(counts.max()):
            at = (counts > rank).nonzero()[0]
            members = starts.take(at) + rank
            subset.move(members, gone=False)
            subset.move(members[~passes(filters, subset).take(at)], gone=True)

        chosen = (subset.gone & hopeful.take(positions)).nonzero()[0]
        victims, costs = victim_table.records.take(slots.take(chosen)), outcomes.costs
        at, priorities = positions.take(chosen), victims["priority"].astype(np.float64)
        costs[_VIOLATIONS] = np.bincount(at, violating[chosen], len(rows))
        costs[_PRIORITY_SUM] = np.bincount(at, priorities + (1 << 31), len(rows))
        costs[_VICTIMS] = np.bincount(at, minlength=len(rows))
        costs[[_TOP_PRIORITY, _TOP_AGE]] = -np.inf
        np.maximum.at(costs[_TOP_PRIORITY], at, priorities)
        top = priorities == costs[_TOP_PRIORITY].take(at)
        np.maximum.at(costs[_TOP_AGE], at[top], -victims["started"][top])
        outcomes.searches.fill(_Search(victim_table.pods, slots[chosen], victims["node"]))
        return outcomes

    def _violating(self, slots: Rows, positions: Rows) -> Mask:
        """Whether each pod, evicted after the ones before it on its node, overdraws a budget."""
        violating, pods = np.zeros(len(slots), dtype=np.bool_), self._victim_table.pods
        if not self._cluster.budgets:
            return violating
        _, first, kinds = np.unique(self._victim_table.records["kind"][slots], return_index=True, return_inverse=True)
        covering = [self._cluster.budgets_covering(pods[slot]) for slot in slots.take(first).tolist()]
        budgets = list({budget for found in covering for budget in found})
        numbers = {budget: number for number, budget in enumerate(budgets)}
        table = np.full((len(covering), max(map(len, covering))), -1)
        for kind, found in enumerate(covering):
            table[kind, : len(found)] = [numbers[budget] for budget in found]
        # One draw for each pod and budget that covers it, in the order of the pods.
        members, columns = (table[kinds] >= 0).nonzero()
        drawn = table[kinds[members], columns]
        counts = np.ones(len(drawn), dtype=np.bool_)
        for draw in np.isin(drawn, [numbers[budget] for budget in budgets if budget.disrupted]).nonzero()[0]:
            counts[draw] = pods[slots[members[draw]]].name not in budgets[drawn[draw]].disrupted
        members, drawn = members[counts], drawn[counts]
        accounts = positions[members] * len(budgets) + drawn
        order = accounts.argsort(kind="stable")
        earlier = np.arange(len(order)) - np.searchsorted(accounts[order], accounts[order])
        allowed = np.array([budget.allowed for budget in budgets], dtype=np.int64)
        violating[members[order][earlier >= allowed[drawn[order]]]] = True
        return violating
