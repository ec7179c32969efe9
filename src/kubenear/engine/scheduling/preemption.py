"""DefaultPreemption: the node where evicting pods of lower priority costs the least.

Every candidate node is tried at once. All of its lower pods are taken off, and then put back in rounds,
one per node in each, the most important first. A pod whose return breaks the fit is a victim.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.view import NodeSubset, PotentialVictims
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.decision import Eviction
from kubenear.engine.scheduling.nominees import Requester, nominees_before, passes
from kubenear.engine.scheduling.victims import VictimTable, WithoutLowerPriority
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.model.pod import Pod

_COST = np.dtype(
    [
        ("violations", np.int64),
        ("top_priority", np.int64),
        ("priority_sum", np.int64),
        ("victims", np.int64),
        ("top_age", np.float64),
    ]
)
"""What preempting on a node costs, in the order in which nodes are compared. Less is better."""


class _Victims(Struct, frozen=True):
    """Those that one search found, on all of its nodes."""

    pods: list[Pod]
    slots: Rows
    rows: Rows
    """Of each slot, ascending."""

    def on(self, row: int) -> tuple[Pod, ...]:
        first, end = self.rows.searchsorted((row, row + 1))
        return tuple(self.pods[slot] for slot in self.slots[first:end].tolist())


class PreemptionCosts(IncrementalState):
    """What preempting on each node would cost. Where only a node's own pods matter, it holds until they change."""

    rebuild_after = 4096

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.pods.journal)
        self._nodes = cluster.nodes

    def rebuild(self) -> None:
        self.known = self._nodes.constant(False)
        self.of_node = np.zeros(len(self.known), dtype=_COST)
        """No victims means that preemption does not help there."""
        self.victims = np.empty(len(self.known), dtype=object)
        """For each node, the `_Victims` of the search that last tried it."""

    def follow(self, changes: list[PodChange]) -> None:
        self.known[[row for _, row, _ in changes if row is not None]] = False


class Preemptor:
    """The search for the pods of one cycle."""

    def __init__(self, cycle: Cycle, victim_table: VictimTable, kept_costs: Callable[..., PreemptionCosts]) -> None:
        """`kept_costs` gives those that were worked out under the same arguments, for this cycle or another."""
        self._cycle, self._cluster = cycle, cycle.cluster
        self._victim_table, self._kept_costs = victim_table, kept_costs

    def choose(self, requester: Requester, among: Mask) -> Eviction | None:
        """The cheapest eviction on the nearest of these nodes on which there is any."""
        rows, costs = self._candidates(requester, among)
        if not len(rows):
            return None
        if self._cycle.near:
            rows = self._cycle.near.nearest(rows)
        for name in _COST.names or ():
            cost = costs.of_node[name][rows]
            rows = rows[cost == cost.min()]
        row = rows.item(0)
        return Eviction(self._cluster.nodes.names[row], costs.victims[row].on(row))

    def additive_costs(self, requester: Requester, among: Mask) -> tuple[Rows, Ints]:
        """The nodes where evictions would let the pod in, and the cost on each as one number that can be summed."""
        rows, costs = self._candidates(requester, among)
        cost = costs.of_node.take(rows)
        priority_ranks = np.unique(cost["top_priority"], return_inverse=True)[1]
        return rows, (cost["violations"] << 32) + (priority_ranks << 16) + cost["victims"]

    def _candidates(self, requester: Requester, among: Mask) -> tuple[Rows, PreemptionCosts]:
        """The nodes where evictions help, and costs that are current for them."""
        cluster, victim_table = self._cluster, self._victim_table
        victim_table.sync()
        self._cycle.sync()
        hopeful, filters = among & self._cycle.static, []
        for each in self._cycle.dynamic:
            emptied = WithoutLowerPriority(victim_table, requester.priority)
            for test in each.tests(emptied):
                hopeful &= test
            # A filter on which no potential victim bears need not be asked again.
            if emptied.mattered or cluster.nominees:
                filters.append(each)
        if all(each.local for each in filters) and not cluster.nominees:
            costs = self._kept_costs(requester.priority, cluster.budgets_and_nominees_version, *filters)
        else:
            costs = PreemptionCosts(cluster)
        costs.sync()
        stale = (hopeful & ~costs.known).nonzero()[0]
        costs.of_node[stale], slots = self._select_victims(requester, filters, stale)
        costs.victims[stale] = _Victims(victim_table.pods, slots, victim_table.records["row"][slots])
        costs.known[stale] = True
        return (hopeful & (costs.of_node["victims"] > 0)).nonzero()[0], costs

    def _select_victims(self, requester: Requester, filters: list[Filter], rows: Rows) -> tuple[np.ndarray, Rows]:
        """The cost on each of these nodes, and the slots of all their victims."""
        cost, victim_table = np.zeros(len(rows), dtype=_COST), self._victim_table
        slots = victim_table.below(requester.priority, rows)
        if not len(slots):
            return cost, slots
        positions = np.searchsorted(rows, victim_table.records["row"][slots])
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
        victims = victim_table.records.take(slots.take(chosen))
        at, priorities = positions.take(chosen), victims["priority"]
        np.add.at(cost["violations"], at, violating[chosen])
        np.add.at(cost["priority_sum"], at, priorities + (1 << 31))
        np.add.at(cost["victims"], at, 1)
        cost["top_priority"], cost["top_age"] = np.iinfo(np.int64).min, -np.inf
        np.maximum.at(cost["top_priority"], at, priorities)
        top = priorities == cost["top_priority"][at]
        np.maximum.at(cost["top_age"], at[top], -victims["started"][top])
        return cost, slots[chosen]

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
