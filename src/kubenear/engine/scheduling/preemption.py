"""DefaultPreemption: the node where evicting pods of lower priority costs the least.

Nodes are compared by budget violations, and then by the highest victim's priority. Among pods with no group, the rest
is as in kube-scheduler too. Where members of groups are at stake, the harm to whole groups comes next.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kubenear.engine.arrays import Floats, Ints, Mask, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.decision import Eviction
from kubenear.engine.scheduling.group_victims import least_harmful
from kubenear.engine.scheduling.nominees import Requester
from kubenear.engine.scheduling.reprieve import CRITERIA, TOP_PRIORITY, VICTIMS, VIOLATIONS, by_importance, reprieve
from kubenear.engine.scheduling.victims import VictimTable, WithoutLowerPriority
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.lasting import LastingIndex, NodeNumbers
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod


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
        self._costs: Floats = np.zeros((len(CRITERIA), 0))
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

    def choose(self, requester: Requester, among: Mask, evicted: Iterable[Pod] = ()) -> Eviction | None:
        """The cheapest eviction on the nearest of these nodes on which there is any.

        `evicted` are the earlier victims of the same decision. Their groups are broken already, and take no more harm.
        """
        rows, costs, searches = self._outcomes(requester, among)
        best = costs[VICTIMS].nonzero()[0]
        if not len(best):
            return None
        if self._cycle.near:
            best = best[np.isin(rows.take(best), self._cycle.near.nearest(rows.take(best)))]
        nodes, table = self._cluster.nodes, self._victim_table
        for criterion in CRITERIA:
            cost = costs[criterion].take(best)
            best = best.compress(cost == cost.min())
            if criterion == TOP_PRIORITY and table.groups.any_below(requester.priority):
                order = by_importance(table, requester, np.sort(rows.take(best)))
                if found := least_harmful(table, self._cycle.dynamic, order, int(cost.min()), evicted):
                    return found
        first = best[rows.take(best).argmin()]
        row = rows.item(first)
        return Eviction(nodes.names[row], searches[first].on(nodes.ids.item(row)))

    def additive_costs(self, requester: Requester, among: Mask) -> tuple[Rows, Ints]:
        """The nodes where evictions would let the pod in, and the cost on each as one number that can be summed."""
        outcomes = self._outcomes(requester, among)
        rows, costs, _ = outcomes.among(outcomes.costs[VICTIMS] > 0)
        priority_ranks = np.unique(costs[TOP_PRIORITY], return_inverse=True)[1]
        violations, victims = costs[VIOLATIONS].astype(np.int64), costs[VICTIMS].astype(np.int64)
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
        special = cluster.nodes.named(self._nodes_of_special_nominees(requester, others))
        outcomes = self._shared_outcomes(requester, filters, hopeful & ~special)
        rows = (hopeful & special).nonzero()[0]
        if not len(rows):
            return outcomes
        more = self._select_victims(requester, cycle.dynamic, rows)
        return _Outcomes._make(np.concatenate(pair, axis=-1) for pair in zip(outcomes, more, strict=True))

    def _nodes_of_special_nominees(self, requester: Requester, filters: list[Filter]) -> Iterator[str]:
        """The requester's own, and those of the nominees that one of the filters concerns."""
        nominees = self._cluster.nominees
        if own := nominees.get(requester.key):
            yield own.nominated_node
        for each in filters:
            yield from (nominee.nominated_node for nominee in nominees.values() if each.concerns(nominee))

    def _shared_outcomes(self, requester: Requester, filters: list[Filter], nodes: Mask) -> _Outcomes:
        """For nodes on which every requester of this priority meets the same nominees."""
        if not all(each.local for each in filters):
            return self._select_victims(requester, filters, nodes.nonzero()[0])
        identities = (each.identity for each in filters)
        kept = self._cluster.lasting(KeptOutcomes, requester.priority, self._cluster.surroundings_version, *identities)
        kept.store(self._select_victims(requester, filters, (nodes & kept.unknown()).nonzero()[0]))
        return kept.on(nodes.nonzero()[0])

    def _select_victims(self, requester: Requester, filters: list[Filter], rows: Rows) -> _Outcomes:
        table, searches = self._victim_table, np.empty(len(rows), dtype=object)
        if not len(rows):
            return _Outcomes(rows, np.zeros((len(CRITERIA), 0)), searches)
        victims = reprieve(table, filters, by_importance(table, requester, rows))
        searches.fill(_Search(table.pods, victims.slots, table.records["node"][victims.slots]))
        return _Outcomes(rows, victims.costs, searches)
