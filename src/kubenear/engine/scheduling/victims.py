"""The placed pods as arrays, for choosing victims on many nodes at once."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.view import Measure, View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.model.pod import NOT_STARTED, Pod

_RECORD = np.dtype([("row", np.intp), ("kind", np.intp), ("priority", np.int64), ("started", np.float64)])
_LEFT = np.iinfo(np.int64).max
"""The priority of a slot whose pod has left, so that it is below nobody."""


class _AmountsByKind:
    """One measure of each kind of pod."""

    def __init__(self, measure: Measure, arguments: tuple[Hashable, ...]) -> None:
        self._measure, self._arguments = measure, arguments
        self._amounts: Ints = np.zeros(0, dtype=np.int64)

    def of(self, exemplars: list[Pod]) -> Ints:
        """int64, (kinds,). The list only ever grows, so only its new pods are measured."""
        if newer := exemplars[len(self._amounts) :]:
            self._amounts = np.append(self._amounts, [self._measure(pod, *self._arguments) for pod in newer])
        return self._amounts


class VictimTable(IncrementalState):
    """Each pod on a known node has a slot. A slot is not used again until the next rebuild."""

    rebuild_after = 4096

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.pods.journal)
        self.cluster = cluster

    def rebuild(self) -> None:
        self.pods: list[Pod] = []
        self.records = np.zeros(0, dtype=_RECORD)
        """One for each slot, and then some spare. Index a field with [], since its `take` first copies all of it."""
        self._kinds: dict[Hashable, int] = {}
        self._exemplars: list[Pod] = []
        """One pod of each kind. Pods are of one kind, and measure alike, if they have one signature and state."""
        self._slots: list[dict[str, int]] = [{} for _ in self.cluster.nodes.names]
        self._ordered: dict[int, Rows] = {}
        self._amounts = lru_cache(maxsize=64)(_AmountsByKind)
        self.totals_below = lru_cache(maxsize=64)(lambda *key: LowerPriorityTotals(self, *key))
        rows = self.cluster.nodes.rows
        self._apply([(pod, rows.get(pod.node), 1) for pod in self.cluster.pods.by_key.values()])

    def follow(self, changes: list[PodChange]) -> None:
        if len(self.pods) > 2 * len(self.cluster.pods.by_key) + 1024:
            self.rebuild()
        else:
            self._apply(changes)

    def below(self, priority: int, rows: Rows) -> Rows:
        """The slots of the pods of lower priority on these nodes: by node, and the most important first."""
        ordered = self._ordered
        for row in rows.tolist():
            if row not in ordered:
                ordered[row] = self._by_importance(row)
        slots: Rows = np.concatenate([rows[:0], *map(ordered.__getitem__, rows.tolist())])
        return slots.compress(self.records["priority"][slots] < priority)

    def measured(self, slots: Rows, measure: Measure, *arguments: Hashable) -> Ints:
        """int64, (slots,)."""
        return self._amounts(measure, arguments).of(self._exemplars).take(self.records["kind"][slots])

    def _by_importance(self, row: int) -> Rows:
        by_name = [slot for _, slot in sorted(self._slots[row].items())]

        def importance(index: int) -> tuple[int, float, int]:
            pod = self.pods[by_name[index]]
            # kube-scheduler's sort turns the pods that have not started upside down.
            return -pod.priority, pod.started, -index if pod.started == NOT_STARTED else index

        return np.array([by_name[index] for index in sorted(range(len(by_name)), key=importance)], dtype=np.intp)

    def _apply(self, changes: list[PodChange]) -> None:
        first, records, left = len(self.pods), [], []
        for pod, row, sign in changes:
            if row is None:
                continue
            self._ordered.pop(row, None)
            if sign < 0:
                left.append(self._slots[row].pop(pod.key))
                continue
            number = self._kinds.setdefault((pod.signature, pod.terminating), len(self._kinds))
            if number == len(self._exemplars):
                self._exemplars.append(pod)
            records.append((row, number, pod.priority, pod.started))
            self._slots[row][pod.key] = len(self.pods)
            self.pods.append(pod)
        if len(self.pods) > len(self.records):
            self.records = np.resize(self.records, 2 * len(self.pods))
        self.records[first : len(self.pods)] = np.array(records, dtype=_RECORD)
        self.records["priority"][left] = _LEFT


class LowerPriorityTotals(IncrementalState):
    """On each node, the sum of one measure over the pods below a priority."""

    rebuild_after = 256

    def __init__(
        self, victim_table: VictimTable, priority: int, measure: Measure, arguments: tuple[Hashable, ...]
    ) -> None:
        super().__init__(victim_table.cluster.pods.journal)
        self._victim_table, self._priority, self._measure, self._arguments = victim_table, priority, measure, arguments

    def rebuild(self) -> None:
        victim_table = self._victim_table
        slots = (victim_table.records["priority"][: len(victim_table.pods)] < self._priority).nonzero()[0]
        self.sums = np.zeros(len(victim_table.cluster.nodes), dtype=np.int64)
        np.add.at(
            self.sums, victim_table.records["row"][slots], victim_table.measured(slots, self._measure, *self._arguments)
        )

    def follow(self, changes: list[PodChange]) -> None:
        for pod, row, sign in changes:
            if row is not None and pod.priority < self._priority:
                self.sums[row] += sign * self._measure(pod, *self._arguments)


class WithoutLowerPriority(View):
    """Every node, each imagined on its own without any pod below a priority."""

    moves_pods = True

    def __init__(self, victim_table: VictimTable, priority: int) -> None:
        self._victim_table, self._priority = victim_table, priority
        self.mattered = False
        """Whether any of those pods has counted in what was asked."""

    def change(self, measure: Measure, *arguments: Hashable) -> Values:
        return -self.movable(measure, *arguments)

    def movable(self, measure: Measure, *arguments: Hashable) -> Values:
        totals = self._victim_table.totals_below(self._priority, measure, arguments)
        totals.sync()
        self.mattered |= bool(totals.sums.any())
        return totals.sums

    def moved(self, among: Mask) -> Iterator[tuple[int, Pod, int]]:
        self.mattered = True
        for slot in self._victim_table.below(self._priority, among.nonzero()[0]).tolist():
            yield int(self._victim_table.records["row"][slot]), self._victim_table.pods[slot], -1
