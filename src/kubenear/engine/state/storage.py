"""The storage objects of the cluster, and the volumes that each node has attached."""

from collections.abc import Iterable

import numpy as np

from kubenear.engine.arrays import Ints
from kubenear.engine.state.indexes import CountIndex, swap
from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.engine.state.nodes import NodeTable
from kubenear.engine.state.pods import PlacedPods
from kubenear.model.pod import Pod
from kubenear.model.storage import (
    Attachment,
    Claim,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
    StorageObject,
    Volume,
    VolumeHandle,
)

UNLIMITED = 1 << 40


class Storage:
    def __init__(self) -> None:
        self.claims: dict[tuple[str, str], Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.csi_nodes: dict[str, CsiNode] = {}
        self.drivers: dict[str, CsiDriver] = {}
        self.capacities: dict[tuple[str, str], StorageCapacity] = {}
        self.attachments: dict[str, Attachment] = {}
        self.volumes_by_class: dict[str, dict[str, Volume]] = {}
        self.version = 0
        """Counts every change."""
        self.attach_version = 0
        """Counts the changes that can alter what a node has attached, or may attach."""

    def change(self, item: StorageObject, present: bool) -> StorageObject | None:
        """Store or remove an object, and return the one that had its name."""
        old, new = self._swap(item, present), item if present else None
        if old != new:
            self.version += 1
            if _bears_on_attachments(old, new):
                self.attach_version += 1
        return old

    def _swap(self, item: StorageObject, present: bool) -> StorageObject | None:
        match item:
            case Claim():
                return swap(self.claims, (item.namespace, item.name), item, present)
            case Volume():
                return self._swap_volume(item, present)
            case StorageClass():
                return swap(self.classes, item.name, item, present)
            case CsiNode():
                return swap(self.csi_nodes, item.name, item, present)
            case CsiDriver():
                return swap(self.drivers, item.name, item, present)
            case StorageCapacity():
                return swap(self.capacities, (item.namespace, item.name), item, present)
            case Attachment():
                return swap(self.attachments, item.name, item, present)

    def _swap_volume(self, volume: Volume, present: bool) -> Volume | None:
        old = swap(self.volumes, volume.name, volume, present)
        if old:
            del self.volumes_by_class[old.storage_class][old.name]
        if present:
            self.volumes_by_class.setdefault(volume.storage_class, {})[volume.name] = volume
        return old

    def is_delayed(self, claim: Claim) -> bool:
        """Whether the claim waits for its first pod before it gets a volume."""
        storage_class = self.classes.get(claim.storage_class or "")
        return not claim.volume and storage_class is not None and storage_class.delayed

    def handles(self, pod: Pod) -> set[VolumeHandle]:
        """The volumes that the pod makes its node attach. One still to be made goes by its claim's name."""
        found = set(pod.spec.volumes.handles) if pod.spec.volumes else set()
        for name in pod.claims:
            if (claim := self.claims.get((pod.namespace, name))) is None:
                continue
            if volume := self.volumes.get(claim.volume):
                if volume.handle:
                    found.add(volume.handle)
            elif storage_class := self.classes.get(claim.storage_class or ""):
                found.add(VolumeHandle(storage_class.driver, f"claim {claim.namespace}/{claim.name}"))
        return found


def _bears_on_attachments(old: StorageObject | None, new: StorageObject | None) -> bool:
    """Reserving a claim or a volume does not, and that is by far the commonest change."""
    if isinstance(old, Claim) and isinstance(new, Claim):
        return (old.volume, old.storage_class) != (new.volume, new.storage_class)
    if isinstance(old, Volume) and isinstance(new, Volume):
        return old.handle != new.handle
    return not isinstance(new, StorageCapacity)


class Attached(IncrementalState):
    """The distinct volumes on each node, by driver. Valid for one `attach_version` of the storage."""

    rebuild_after = 4096

    def __init__(self, nodes: NodeTable, pods: PlacedPods, storage: Storage) -> None:
        super().__init__(pods.journal)
        self._nodes, self._pods, self._storage = nodes, pods, storage
        self.limits: dict[str, Ints] = {}
        for csi_node in storage.csi_nodes.values():
            if csi_node.name not in nodes.rows:
                continue
            for driver, limit in csi_node.limits.items():
                if driver not in self.limits:
                    self.limits[driver] = np.full(len(nodes), UNLIMITED, dtype=np.int64)
                self.limits[driver][nodes.rows[csi_node.name]] = limit
        self.pinned: set[tuple[VolumeHandle, int]] = set()
        """What VolumeAttachments hold on a row, whether or not a pod uses it."""
        for attachment in storage.attachments.values():
            volume = storage.volumes.get(attachment.volume)
            if volume and volume.handle and attachment.node in nodes.rows:
                self.pinned.add((VolumeHandle(attachment.driver, volume.handle.name), nodes.rows[attachment.node]))

    def rebuild(self) -> None:
        self.users: CountIndex[VolumeHandle, int] = CountIndex()
        """How many pods use each volume on each row."""
        self.counts = {driver: np.zeros(len(self._nodes), dtype=np.int64) for driver in self.limits}
        for handle, row in self.pinned:
            if handle.driver in self.counts:
                self.counts[handle.driver][row] += 1
        if self.limits:
            self._count((pod, self._nodes.rows.get(pod.node), 1) for pod in self._pods.by_key.values())

    def follow(self, changes: list[PodChange]) -> None:
        self._count(changes)

    def _count(self, changes: Iterable[PodChange]) -> None:
        for pod, row, sign in changes:
            if row is None or not pod.spec.volumes:
                continue
            for handle in self._storage.handles(pod):
                was_used = row in self.users.get(handle, ())
                self.users.add(handle, row, sign)
                is_used = row in self.users.get(handle, ())
                if is_used != was_used and handle.driver in self.counts and (handle, row) not in self.pinned:
                    self.counts[handle.driver][row] += sign
