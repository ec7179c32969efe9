"""The storage objects of the cluster."""

from collections import defaultdict

from kubenear.engine.state.indexes import Postings, swap
from kubenear.engine.state.journal import Journal
from kubenear.engine.state.reachable import Reachable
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

StorageChange = tuple[StorageObject | None, StorageObject | None]
"""An object before and after."""


class Storage:
    def __init__(self) -> None:
        self.claims: dict[tuple[str, str], Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.csi_nodes: dict[str, CsiNode] = {}
        self.drivers: dict[str, CsiDriver] = {}
        self.capacities: dict[tuple[str, str], StorageCapacity] = {}
        self.attachments: dict[str, Attachment] = {}
        self.free_volumes: defaultdict[str, Reachable[Volume]] = defaultdict(Reachable)
        """By class, those that are reserved for no claim."""
        self.volumes_by_claim: Postings[tuple[str, str], str] = Postings()
        """The names of the others, by their claim's namespace and name."""
        self.capacities_by_class: defaultdict[str, Reachable[StorageCapacity]] = defaultdict(Reachable)
        self.journal: Journal[StorageChange] = Journal()
        self.version = 0
        """Counts every change."""
        self.attach_version = 0
        """Counts the changes that can alter what a node has attached, or may attach."""

    def change(self, item: StorageObject, present: bool) -> StorageObject | None:
        """Store or remove an object, and return the one that had its name."""
        old, new = self._swap(item, present), item if present else None
        if old != new:
            self.version += 1
            self.journal.record((old, new))
            self._index(old, -1)
            self._index(new, 1)
            if _bears_on_attachments(old, new):
                self.attach_version += 1
        return old

    def _swap(self, item: StorageObject, present: bool) -> StorageObject | None:
        match item:
            case Claim():
                return swap(self.claims, (item.namespace, item.name), item, present)
            case Volume():
                return swap(self.volumes, item.name, item, present)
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

    def _index(self, item: StorageObject | None, sign: int) -> None:
        if isinstance(item, StorageCapacity):
            self.capacities_by_class[item.storage_class].file(item, sign)
        elif isinstance(item, Volume) and item.claim:
            self.volumes_by_claim.file([(item.claim.namespace, item.claim.name)], item.name, sign)
        elif isinstance(item, Volume):
            self.free_volumes[item.storage_class].file(item, sign)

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
