"""DefaultPreemption: the node where evicting pods of lower priority does the least harm.

Every candidate node is tried at once. All of its lower pods are taken off, and then put back in rounds,
one per node in each, the most important first. A pod whose return breaks the fit is a victim.
"""

from functools import cache

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.cluster import Cluster
from kubenear.engine.cycle import Cycle
from kubenear.engine.journal import Change, Follower
from kubenear.engine.residents import Residents
from kubenear.engine.view import Crowd, Trial
from kubenear.model.inventory import Budget
from kubenear.model.labels import Labels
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


def covering(cluster: Cluster, namespace: str, labels: Labels) -> list[Budget]:
    """The budgets that protect a pod. For preemption, an empty selector and an unlabelled pod match nothing."""
    budgets = cluster.budgets.get(namespace, {}).values() if labels else ()
    return [each for each in budgets if each.selector and each.selector.requirements and each.selector.matches(labels)]


def _ranks(groups: Rows) -> Rows:
    """For sorted group numbers, how many earlier items are of the same group."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


class Preemptor(Follower):
    """The search for one kind of pod. Where only a node's own pods matter, its answer is kept until they change."""

    patience = 4096

    def __init__(self, cycle: Cycle, residents: Residents) -> None:
        super().__init__(cycle.cluster.pods.journal)
        self._cycle, self._cluster, self._residents = cycle, cycle.cluster, residents
        self._settings_version = -1

    def rebuild(self) -> None:
        self._known = self._cluster.nodes.constant(False)
        self._harm = np.zeros(len(self._known), dtype=_HARM)
        """No victims means that preemption does not help there."""

    def follow(self, changes: list[Change]) -> None:
        self._known[[row for _, row, _ in changes if row is not None]] = False

    def choose(self, pod: Pod, curable: Mask) -> Eviction | None:
        self.sync()
        self._residents.sync()
        local = all(rule.local or rule.passed is None for rule in self._cycle.moving) and not self._cluster.nominees
        if not local or self._settings_version != self._cluster.settings_version:
            self._known[:] = False
        self._settings_version = self._cluster.settings_version if local else -1
        stale = (curable & self._cycle.static & ~self._known).nonzero()[0]
        self._harm[stale], _ = self._try(pod, stale)
        self._known[stale] = True
        rows = (curable & self._known & (self._harm["victims"] > 0)).nonzero()[0]
        if not len(rows):
            return None
        if self._cycle.near:
            rows = self._cycle.near.nearest(rows)
        for name in _HARM.names or ():
            harm = self._harm[name].take(rows)
            rows = rows[harm == harm.min()]
        _, slots = self._try(pod, rows[:1])
        return Eviction(rows.item(0), tuple(self._residents.pods[slot] for slot in slots))

    def _try(self, pod: Pod, rows: Rows) -> tuple[np.ndarray, Rows]:
        """The harm on each of these nodes, and the slots of all their victims."""
        harm = np.zeros(len(rows), dtype=_HARM)
        slots = self._residents.below(pod.priority, rows)
        if not len(slots):
            return harm, slots
        records = self._residents.records[slots]
        order = np.lexsort((records["started"], -records["priority"], records["row"]))
        slots, records = slots[order], records[order]
        violating = self._violating(slots, records["row"])
        order = np.lexsort((~violating, records["row"]))
        slots, records, violating = slots[order], records[order], violating[order]
        positions = np.searchsorted(rows, records["row"])

        crowd = Crowd(self._residents.pods, slots, positions, records["kind"])
        trial = Trial(rows, self._cycle.nominees(pod, rows), crowd)
        hopeful = self._cycle.passes(trial).take(positions)
        ranks = _ranks(positions)
        for rank in range(ranks[hopeful].max(initial=-1) + 1):
            members = (hopeful & (ranks == rank)).nonzero()[0]
            trial.move(members, gone=False)
            trial.move(members[~self._cycle.passes(trial).take(positions[members])], gone=True)

        chosen = trial.gone & hopeful
        at, priorities = positions[chosen], records["priority"][chosen]
        np.add.at(harm["violations"], at, violating[chosen])
        np.add.at(harm["priority_sum"], at, priorities + (1 << 31))
        np.add.at(harm["victims"], at, 1)
        harm["top_priority"], harm["top_age"] = np.iinfo(np.int64).min, -np.inf
        np.maximum.at(harm["top_priority"], at, priorities)
        top = priorities == harm["top_priority"][at]
        np.maximum.at(harm["top_age"], at[top], -records["started"][chosen][top])
        return harm, slots[chosen]

    def _violating(self, slots: Rows, rows: Rows) -> Mask:
        """Whether each pod, evicted after the ones before it on its node, overdraws a budget."""
        violating = np.zeros(len(slots), dtype=np.bool_)
        if not any(self._cluster.budgets.values()):
            return violating
        budgets = cache(lambda namespace, labels: covering(self._cluster, namespace, labels))
        spent: dict[tuple[int, str, str], int] = {}
        for index, (slot, row) in enumerate(zip(slots.tolist(), rows.tolist(), strict=True)):
            pod = self._residents.pods[slot]
            for budget in budgets(pod.namespace, pod.labels):
                if pod.name not in budget.disrupted:
                    key = row, budget.namespace, budget.name
                    spent[key] = spent.get(key, 0) + 1
                    violating[index] |= spent[key] > budget.allowed
        return violating
