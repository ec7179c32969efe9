"""The placed pods as arrays, for choosing victims on many nodes at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.view import Measure, View
from kubenear.engine.scheduling.running_groups import RunningGroups
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.lasting import LastingIndex, NodeNumbers
from kubenear.model.pod import NOT_STARTED, Pod

_RECORD = np.dtype(
    [("node", np.intp), ("kind", np.intp), ("priority", np.int64), ("started", np.float64), ("group", np.intp)]
)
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


class VictimTable(LastingIndex):
    """Each placed pod has a slot. A slot is not used again until the next rebuild."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.nodes, cluster.pods.journal)
        self.cluster = cluster

    def rebuild(self) -> None:
        self.pods: list[Pod] = []
        self.records = np.zeros(0, dtype=_RECORD)
        """One for each slot, and then some spare. Index a field with [], since its `take` first copies all of it."""
        self.groups = RunningGroups(self.cluster)
        self._kinds: dict[Hashable, int] = {}
        self._exemplars: list[Pod] = []
        """One pod of each kind. Pods are of one kind, and measure alike, if they have one signature and state."""
        self._slots: defaultdict[int, dict[str, int]] = defaultdict(dict)
        """By the node's id, and then by the pod's key."""
        self._ordered: dict[int, Rows] = {}
        self._amounts = lru_cache(maxsize=64)(_AmountsByKind)
        self.totals_below = lru_cache(maxsize=64)(partial(LowerPriorityTotals, self))
        self._add(self.cluster.pods.by_key.keys(), list(self.cluster.pods.by_key.values()))

    def follow(self, changes: list[PodChange]) -> None:
        if len(self.pods) > 2 * len(self.cluster.pods.by_key) + 1024:
            self.rebuild()
            return
        for sign, run in groupby(changes, itemgetter(2)):
            pods = [pod for pod, _, _ in run]
            if sign > 0:
                self._add([pod.key for pod in pods], pods)
            else:
                self._remove(pods)

    def below(self, priority: int, rows: Rows) -> tuple[Rows, Rows]:
        """The slots of the pods of lower priority on these nodes, and the position in `rows` of each one's node.

        They are in order of node, and on each the most important is first.
        """
        node_ids = self.nodes.ids.take(rows).tolist()
        if unordered := [each for each in set(node_ids) if each not in self._ordered]:
            self._order_by_importance(unordered)
        by_node = [self._ordered[each] for each in node_ids]
        slots: Rows = np.concatenate([rows[:0], *by_node])
        positions = np.arange(len(rows)).repeat([len(each) for each in by_node]) if by_node else rows
        lower = self.records["priority"][slots] < priority
        return slots.compress(lower), positions.compress(lower)

    def slots_of(self, pods: Iterable[Pod]) -> Rows:
        return np.array([self._slots[self.nodes.id_of(pod.node)][pod.key] for pod in pods], dtype=np.intp)

    def measured(self, slots: Rows, measure: Measure, *arguments: Hashable) -> Ints:
        """int64, (slots,)."""
        return self._amounts(measure, arguments).of(self._exemplars).take(self.records["kind"][slots])

    def _order_by_importance(self, node_ids: list[int]) -> None:
        on_nodes = [self._slots[each] for each in node_ids]
        by_name = np.array([on_node[key] for on_node in on_nodes for key in sorted(on_node)], dtype=np.intp)
        counts, places = list(map(len, on_nodes)), np.arange(len(by_name))
        priorities, started = self.records["priority"][by_name], self.records["started"][by_name]
        # kube-scheduler's sort turns the pods that have not started upside down.
        ties = np.where(started == NOT_STARTED, -places, places)
        ordered = by_name.take(np.lexsort((ties, started, -priorities, np.arange(len(counts)).repeat(counts))))
        for node_id, count, end in zip(node_ids, counts, accumulate(counts), strict=True):
            self._ordered[node_id] = ordered[end - count : end]

    def _add(self, keys: Iterable[str], pods: list[Pod]) -> None:
        first = len(self.pods)
        self.pods += pods
        if len(self.pods) > len(self.records):
            self.records = np.resize(self.records, 2 * len(self.pods))
        node_ids = [self.nodes.id_of(pod.node) for pod in pods]
        for slot, (key, node_id) in enumerate(zip(keys, node_ids, strict=True), first):
            self._slots[node_id][key] = slot
        for node_id in self._ordered.keys() & node_ids:
            del self._ordered[node_id]
        kinds, priorities, groups = [], [], []
        for kind, run in groupby(pods, attrgetter("signature", "terminating")):
            replicas = list(run)
            number = self._kinds.setdefault(kind, len(self._kinds))
            if number == len(self._exemplars):
                self._exemplars.append(replicas[0])
            kinds += [number] * len(replicas)
            priorities += [replicas[0].priority] * len(replicas)
            groups += [self.groups.count(replicas[0], len(replicas))] * len(replicas)
        new = self.records[first : len(self.pods)]
        new["node"], new["kind"], new["priority"], new["group"] = node_ids, kinds, priorities, groups
        new["started"] = [pod.started for pod in pods]

    def _remove(self, pods: list[Pod]) -> None:
        for pod in pods:
            node_id = self.nodes.id_of(pod.node)
            self._ordered.pop(node_id, None)
            self.groups.count(pod, -1)
            self.records["priority"][self._slots[node_id].pop(pod.key)] = _LEFT


class LowerPriorityTotals(LastingIndex):
    """On each node, the sum of one measure over the pods below a priority. Its table has to be synced first."""

    def __init__(self, table: VictimTable, priority: int, measure: Measure, arguments: tuple[Hashable, ...]) -> None:
        super().__init__(table.nodes, table.cluster.pods.journal)
        self._table, self._priority, self._measure, self._arguments = table, priority, measure, arguments

    def rebuild(self) -> None:
        table = self._table
        slots = (table.records["priority"][: len(table.pods)] < self._priority).nonzero()[0]
        self.sums = NodeNumbers(self.nodes)
        np.add.at(
            self.sums.by_id(), table.records["node"][slots], table.measured(slots, self._measure, *self._arguments)
        )

    def follow(self, changes: list[PodChange]) -> None:
        for pod, _, sign in changes:
            if pod.priority < self._priority:
                self.sums.add(pod.node, sign * self._measure(pod, *self._arguments))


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
        sums = totals.sums.by_row()
        self.mattered |= bool(sums.any())
        return sums

    def moved(self, among: Mask) -> Iterator[tuple[int, Pod, int]]:
        self.mattered = True
        rows = among.nonzero()[0]
        slots, positions = self._victim_table.below(self._priority, rows)
        for slot, row in zip(slots.tolist(), rows.take(positions).tolist(), strict=True):
            yield row, self._victim_table.pods[slot], -1
