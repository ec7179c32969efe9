"""The placed pods as arrays, for choosing victims on many nodes at once."""

from collections.abc import Hashable

import numpy as np

from kubenear.engine.arrays import Rows
from kubenear.engine.cluster import Cluster
from kubenear.engine.journal import Change, Follower
from kubenear.model.pod import Pod

RECORD = np.dtype([("row", np.intp), ("kind", np.intp), ("priority", np.int64), ("started", np.float64)])


class Residents(Follower):
    """Each pod on a known node has a slot. A slot is not used again until the next rebuild."""

    patience = 4096

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.pods.journal)
        self._cluster = cluster

    def rebuild(self) -> None:
        self.pods: list[Pod] = []
        self.records = np.zeros(0, dtype=RECORD)
        """One for each slot, and then some spare."""
        self._kinds: dict[Hashable, int] = {}
        self._slots: list[dict[str, int]] = [{} for _ in self._cluster.nodes.names]
        rows = self._cluster.nodes.rows
        self._apply([(pod, rows.get(pod.node), 1) for pod in self._cluster.pods.by_key.values()])

    def follow(self, changes: list[Change]) -> None:
        if len(self.pods) > 2 * len(self._cluster.pods.by_key) + 1024:
            self.rebuild()
        else:
            self._apply(changes)

    def below(self, priority: int, rows: Rows) -> Rows:
        """The slots of the pods of lower priority on these nodes, by node and then by name."""
        slots = [slot for row in rows.tolist() for _, slot in sorted(self._slots[row].items())]
        found = np.array(slots, dtype=np.intp)
        return found[self.records["priority"][found] < priority]

    def _apply(self, changes: list[Change]) -> None:
        first, records = len(self.pods), []
        for pod, row, sign in changes:
            if row is None:
                continue
            if sign < 0:
                del self._slots[row][pod.key]
                continue
            kind = pod.spec, pod.labels, pod.namespace, pod.network, pod.owner, pod.terminating
            records.append((row, self._kinds.setdefault(kind, len(self._kinds)), pod.priority, pod.started))
            self._slots[row][pod.key] = len(self.pods)
            self.pods.append(pod)
        if len(self.pods) > len(self.records):
            self.records = np.resize(self.records, 2 * len(self.pods))
        self.records[first : len(self.pods)] = np.array(records, dtype=RECORD)
