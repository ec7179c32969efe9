"""NodeVolumeLimits: how many volumes each CSI driver can attach to a node."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from kubenear.engine.arrays import Ints, Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import Capacity, Shared
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.attached import UNLIMITED
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import (
    CSI_DRIVER,
    CSI_NODE,
    PERSISTENT_VOLUME,
    PERSISTENT_VOLUME_CLAIM,
    STORAGE_CLASS,
    VOLUME_ATTACHMENT,
    GroupKind,
)
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.storage import VolumeHandle

ATTACH_LIMITS = Stage("attach-limits", "attach limits", StageRole.OCCUPIED, rank=7)
CSI_DRIVERS = Stage("csi-drivers", "installed CSI drivers", StageRole.EXCLUDES, rank=4, field=("spec", "volumes"))


def _must_be_installed(name: str, cluster: Cluster) -> bool:
    driver = cluster.storage.drivers.get(name)
    if driver is None or not driver.must_be_installed:
        return False
    return driver.is_served or cluster.release.volume_limit_scaling


class NodeVolumeLimitsFilter(Filter):
    local = needs_volumes = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        storage = cluster.storage
        if not (pod.spec.volumes and (storage.csi_nodes or storage.drivers)):
            return None
        limits, handles = cluster.attached().limits if storage.csi_nodes else {}, storage.handles(pod)
        limited = frozenset(each for each in handles if each.driver in limits)
        required = tuple(sorted({each.driver for each in handles if _must_be_installed(each.driver, cluster)}))
        return (limited, required, storage.attach_version) if limited or required else None

    def __init__(
        self, cluster: Cluster, handles: frozenset[VolumeHandle], required: tuple[str, ...], version: int
    ) -> None:
        """`handles` are the volumes whose drivers have a limit, and `required` the drivers that a node must have."""
        super().__init__(cluster)
        self._handles = handles
        csi_nodes = cluster.storage.csi_nodes.values()
        self._installed = {
            driver: self.nodes.named(each.name for each in csi_nodes if driver in each.installed) for driver in required
        }

    def rebuild(self) -> None:
        self._attached = attached = self.cluster.attached()
        self._new: dict[str, Ints] = {}
        """By driver, how many of the pod's volumes no pod of each node uses yet."""
        for handle in sorted(self._handles, key=lambda each: each.driver):
            new = self._new.setdefault(handle.driver, np.zeros(len(self.nodes), dtype=np.int64))
            new += 1
            new -= self.nodes.named(attached.users.get(handle, ()))
        self._counts = {driver: attached.counts(driver) for driver in self._new}
        self._limits = {driver: attached.limits[driver].by_row() for driver in self._new}
        self.retest()

    def tests(self, view: View) -> list[Values]:
        tests = [view.pick(installed) for installed in self._installed.values()]
        if self._handles:
            tests.append(self._within_limits(view))
        return tests

    def _within_limits(self, view: View) -> Values:
        attached = self._attached
        counts = {driver: view.pick(self._counts[driver]).copy() for driver in self._new}
        new = {driver: view.pick(self._new[driver]).copy() for driver in self._new}
        # Pods share volumes, so their effects do not add up. Nodes far below their limits need no recount.
        tight = self.nodes.constant(bool(view.added()))
        for driver, wanted in self._new.items():
            tight |= self._counts[driver] + wanted > self._limits[driver]
        moves: Counter[tuple[int, VolumeHandle]] = Counter()
        for position, pod, sign in view.moved(tight):
            for handle in self.cluster.storage.handles(pod):
                moves[position, handle] += sign
        rows = view.pick(np.arange(len(self.nodes)))
        for (position, handle), change in moves.items():
            if handle.driver not in counts:
                continue
            node = self.nodes.names[rows[position]]
            users = attached.users.get(handle, {}).get(node, 0)
            gained = int(users + change > 0) - int(users > 0)
            if node not in attached.pinned.get(handle, ()):
                counts[handle.driver][position] += gained
            if handle in self._handles:
                new[handle.driver][position] -= gained
        fits = [
            (new[driver] == 0) | (counts[driver] + new[driver] <= view.pick(self._limits[driver])) for driver in new
        ]
        return np.logical_and.reduce(fits)

    def concerns(self, pod: Pod) -> bool:
        """A volume that another pod brings to a node no longer counts against this one there."""
        return pod.spec.volumes is not None and not self._handles.isdisjoint(self.cluster.storage.handles(pod))

    def capacities(self, shared: Shared, view: View) -> Iterator[Capacity]:
        attached = self._attached

        def free(driver: str) -> tuple[None, Ints]:
            slots = self._limits[driver] - self._counts[driver]
            for row, pod, sign in view.moved(slots < UNLIMITED // 2):
                if sign < 0:
                    slots[row] += sum(each.driver == driver for each in self.cluster.storage.handles(pod))
            return None, slots

        own = Counter(each.driver for each in self._handles if each not in shared and each not in attached.users)
        for driver, count in sorted(own.items()):
            yield Capacity((self.name, driver), count, partial(free, driver))

    def checks(self) -> list[Check]:
        checks = [
            Check(
                CSI_DRIVERS,
                f"{driver} CSI driver is not installed on the node",
                partial(self._why_not_installed, driver),
                resolvable=True,
                subject=driver,
            )
            for driver in self._installed
        ]
        if self._handles:
            checks.append(Check(ATTACH_LIMITS, "node(s) exceed max volume count", self._detail, resolvable=True))
        return checks

    def _why_not_installed(self, driver: str, row: int) -> str:
        if self.nodes.names[row] in self.cluster.storage.csi_nodes:
            return f"its CSINode does not list {driver}"
        return f"it has no CSINode to list {driver}"

    def _detail(self, row: int) -> str:
        counts, limits = self._counts, self._limits
        return "; ".join(
            f"{driver} has {counts[driver][row]} of {limits[driver][row]} attached, needs {new[row]} more"
            for driver, new in self._new.items()
            if new[row] and counts[driver][row] + new[row] > limits[driver][row]
        )


def _kinds_read(pod: Pod, cluster: Cluster, profile: Profile) -> tuple[GroupKind, ...]:
    """Even for an inline volume it takes them all, to count what other pods have attached."""
    volumes = pod.spec.volumes
    if volumes and (volumes.mounts or volumes.handles):
        kinds = CSI_NODE, VOLUME_ATTACHMENT, PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS
        return (*kinds, CSI_DRIVER) if cluster.release.volume_limit_scaling else kinds
    return ()


PLUGIN = Plugin(
    name="NodeVolumeLimits",
    filter=NodeVolumeLimitsFilter,
    stages=(CSI_DRIVERS, ATTACH_LIMITS),
    requeue_on=ClusterEvent.POD_DEPARTURE | ClusterEvent.POD_ARRIVAL | ClusterEvent.STORAGE,
    reads=_kinds_read,
)
