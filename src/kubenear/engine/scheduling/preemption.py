"""DefaultPreemption: the node where evicting pods of lower priority does the least harm.

Every candidate node is tried at once. All of its lower pods are taken off, and then put back in rounds,
one per node in each, the most important first. A pod whose return breaks the fit is a victim.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.plugin import Filter
from kubenear.engine.framework.view import NodeSubset, PotentialVictims
from kubenear.engine.scheduling.cycle import Cycle, passes
from kubenear.engine.scheduling.victims import VictimTable, WithoutLowerPriority
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.model.pod import Pod

_HARM = np.dtype(
    [
        ("violations", np.int64),
        ("top_priority", np.int64),
        ("priority_sum", np.int64),
        ("victims", np.int64),
        ("top_age", np.float64),
    ]
)
"""What preempting on a node costs, in the order in which nodes are compared. Less is better."""


class Eviction(Struct, frozen=True):
    row: int
    victims: tuple[Pod, ...]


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
        self.of_node = np.zeros(len(self.known), dtype=_HARM)
        """No victims means that preemption does not help there."""
        self.victims = np.empty(len(self.known), dtype=object)
        """For each node, the `_Victims` of the search that last tried it."""

    def follow(self, changes: list[PodChange]) -> None:
        self.known[[row for _, row, _ in changes if row is not None]] = False


class Preemptor:
    """The search for one kind of pod."""

    def __init__(self, cycle: Cycle, victim_table: VictimTable, kept: Callable[..., PreemptionCosts]) -> None:
        """`kept` gives the harms that were worked out under the same arguments, for this kind of pod or another."""
        self._cycle, self._cluster, self._victim_table, self._kept = cycle, cycle.cluster, victim_table, kept

    def choose(self, pod: Pod, resolvable: Mask) -> Eviction | None:
        rows, costs = self._candidates(pod, resolvable)
        if not len(rows):
            return None
        if self._cycle.near:
            rows = self._cycle.near.nearest(rows)
        for name in _HARM.names or ():
            harm = costs.of_node[name][rows]
            rows = rows[harm == harm.min()]
        return Eviction(rows.item(0), costs.victims[rows[0]].on(rows.item(0)))

    def prices(self, pod: Pod, resolvable: Mask) -> tuple[Rows, Ints]:
        """The nodes where evictions would let the pod in, and their harm as a number that can be added up."""
        rows, costs = self._candidates(pod, resolvable)
        harm = costs.of_node.take(rows)
        ranks = np.unique(harm["top_priority"], return_inverse=True)[1]
        return rows, (harm["violations"] << 32) + (ranks << 16) + harm["victims"]

    def _candidates(self, pod: Pod, resolvable: Mask) -> tuple[Rows, PreemptionCosts]:
        """The nodes where evictions help, and harms that are current for them."""
        self._victim_table.sync()
        hopeful, rules = resolvable & self._cycle.static, []
        for rule in self._cycle.dynamic:
            without_lower_priority = WithoutLowerPriority(self._victim_table, pod.priority)
            for test in rule.tests(without_lower_priority):
                hopeful &= test
            # A rule that no eviction touches has now had its whole say.
            if without_lower_priority.mattered or self._cluster.nominees:
                rules.append(rule)
        local = all(rule.local for rule in rules) and not self._cluster.nominees
        costs = (
            self._kept(pod.priority, self._cluster.settings_version, *rules)
            if local
            else PreemptionCosts(self._cluster)
        )
        costs.sync()
        stale, victim_table = (hopeful & ~costs.known).nonzero()[0], self._victim_table
        costs.of_node[stale], slots = self._try(pod, rules, stale)
        costs.victims[stale] = _Victims(victim_table.pods, slots, victim_table.records["row"][slots])
        costs.known[stale] = True
        return (hopeful & (costs.of_node["victims"] > 0)).nonzero()[0], costs

    def _try(self, pod: Pod, rules: list[Filter], rows: Rows) -> tuple[np.ndarray, Rows]:
        """The harm on each of these nodes, and the slots of all their victims."""
        harm, victim_table = np.zeros(len(rows), dtype=_HARM), self._victim_table
        slots = victim_table.below(pod.priority, rows)
        if not len(slots):
            return harm, slots
        positions = np.searchsorted(rows, victim_table.records["row"][slots])
        violating = self._violating(slots, positions)
        if violating.any():
            order = np.lexsort((~violating, positions))
            slots, violating = slots.take(order), violating.take(order)

        potential = PotentialVictims(victim_table.pods, slots, positions, partial(victim_table.measured, slots))
        trial = NodeSubset(rows, self._cycle.nominees(pod, rows), potential)
        hopeful = passes(rules, trial)
        counts = np.bincount(positions, minlength=len(rows))
        starts, counts = counts.cumsum() - counts, counts * hopeful
        for rank in range(counts.max()):
            at = (counts > rank).nonzero()[0]
            members = starts.take(at) + rank
            trial.move(members, gone=False)
            trial.move(members[~passes(rules, trial).take(at)], gone=True)

        chosen = (trial.gone & hopeful.take(positions)).nonzero()[0]
        victims = victim_table.records.take(slots.take(chosen))
        at, priorities = positions.take(chosen), victims["priority"]
        np.add.at(harm["violations"], at, violating[chosen])
        np.add.at(harm["priority_sum"], at, priorities + (1 << 31))
        np.add.at(harm["victims"], at, 1)
        harm["top_priority"], harm["top_age"] = np.iinfo(np.int64).min, -np.inf
        np.maximum.at(harm["top_priority"], at, priorities)
        top = priorities == harm["top_priority"][at]
        np.maximum.at(harm["top_age"], at[top], -victims["started"][top])
        return harm, slots[chosen]

    def _violating(self, slots: Rows, positions: Rows) -> Mask:
        """Whether each pod, evicted after the ones before it on its node, overdraws a budget."""
        violating, pods = np.zeros(len(slots), dtype=np.bool_), self._victim_table.pods
        if not self._cluster.budgets:
            return violating
        _, first, kinds = np.unique(self._victim_table.records["kind"][slots], return_index=True, return_inverse=True)
        covering = [self._cluster.protecting(pods[slot]) for slot in slots.take(first).tolist()]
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
