"""VolumeBinding's score: how much of the storage that a node offers the pod's waiting claims would leave free."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.framework.extensions import Key, Scorer
from kubenear.engine.plugins.volume_binding.matching import Matching
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.reachable import by_size
from kubenear.model.curve import Curve, read_curve, score_on_curve
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile
from kubenear.model.storage import Claim, StorageCapacity

_MOST_FREE: Curve = ((0, 10), (100, 0))
_UNSCORED = -1


def _read_arguments(args: ArgumentReader) -> Curve:
    args.not_honoured("bindTimeoutSeconds", "how long kubenear waits for volumes cannot be configured")
    return read_curve(args, _MOST_FREE)


ARGUMENTS = Arguments("bindTimeoutSeconds shape", _read_arguments, _MOST_FREE)


class VolumeBindingScore(Scorer):
    static = needs_volumes = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (cluster.release.storage_capacity_scoring and pod.spec.volumes):
            return None
        storage = cluster.storage
        claims = [storage.claims.get((pod.namespace, name)) for name in pod.claims]
        waiting = tuple(claim for claim in claims if claim and storage.is_delayed(claim))
        return (waiting, profile.arguments(ARGUMENTS), storage.version) if waiting else None

    def __init__(self, cluster: Cluster, waiting: tuple[Claim, ...], curve: Curve, version: int) -> None:
        super().__init__(cluster)
        self._storage, self._curve = cluster.storage, curve
        self._matching = Matching(cluster, [claim for claim in waiting if not claim.selected_node])
        in_kube_schedulers_order = [*(claim for claim in waiting if claim.selected_node), *self._matching.claims]
        self._measured = [claim for claim in in_kube_schedulers_order if self._reports_capacity(claim)]
        """The claims whose driver says how much room it has."""
        self._matches_any = np.logical_or.reduce([self.nodes.constant(False), *self._matching.matched])
        self._scores: Ints = np.full(len(self.nodes), _UNSCORED, dtype=np.int64)
        """int64, (nodes,). A node's score is worked out when it first competes."""
        if not self._measured:
            self._scores[~self._matches_any] = 0
            self.uniform = not self._matches_any.any()

    def score(self, rows: Rows) -> Ints:
        for row in rows[self._scores.take(rows) == _UNSCORED].tolist():
            requested, capacity = self._of_volumes(row) if self._matches_any[row] else self._of_provisioning(row)
            self._scores[row] = _mean([self._class_score(requested[name], capacity[name]) for name in requested])
        return self._scores.take(rows)

    def _reports_capacity(self, claim: Claim) -> bool:
        driver = self._storage.drivers.get(self._storage.classes[claim.storage_class or ""].provisioner)
        return driver is not None and driver.reports_capacity

    def _of_volumes(self, row: int) -> tuple[Counter[str], Counter[str]]:
        """By class, what the claims that find an existing volume ask for, and the size of those volumes."""
        requested, capacity = Counter[str](), Counter[str]()
        for claim, volume in zip(self._matching.claims, self._matching.volumes_on(row), strict=True):
            if volume:
                requested[volume.storage_class] += claim.size_bytes
                capacity[volume.storage_class] += volume.size_bytes
        return requested, capacity

    def _of_provisioning(self, row: int) -> tuple[Counter[str], Counter[str]]:
        """By class, what the claims ask for, and the capacity that the last of them would be made from."""
        requested, capacity = Counter[str](), Counter[str]()
        for claim in self._measured:
            if found := self._capacity_for(claim, row):
                requested[found.storage_class] += claim.size_bytes
                capacity[found.storage_class] = found.total_bytes
        return requested, capacity

    def _capacity_for(self, claim: Claim, row: int) -> StorageCapacity | None:
        """If several would do, kube-scheduler takes any of them. This takes the largest."""
        reached = self._storage.capacities_by_class[claim.storage_class or ""].from_node(self.nodes, row)
        largest = max((capacities[-1] for capacities in reached), key=by_size, default=None)
        if largest is None or largest.largest_bytes is None or largest.largest_bytes < claim.size_bytes:
            return None
        return largest

    def _class_score(self, requested: int, capacity: int) -> int:
        percent = min(100, requested * 100 // capacity) if capacity else 100
        return score_on_curve(self._curve, percent)


def _mean(scores: Sequence[int]) -> int:
    """Rounded half up, and 0 if there are none."""
    return (2 * sum(scores) + len(scores)) // (2 * len(scores)) if scores else 0
