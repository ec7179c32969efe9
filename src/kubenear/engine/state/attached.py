"""The volumes that each node has attached, and how many it may."""

from typing import NamedTuple

from kubenear.engine.arrays import Ints
from kubenear.engine.state.indexes import CountIndex, Postings
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.lasting import LastingIndex, NodeNumbers
from kubenear.engine.state.nodes import NodeTable
from kubenear.engine.state.pods import PlacedPods
from kubenear.engine.state.storage import Storage, StorageChange
from kubenear.model.pod import Pod
from kubenear.model.storage import Attachment, Claim, CsiNode, StorageClass, Volume, VolumeHandle

UNLIMITED = 1 << 40


class _CountedPod(NamedTuple):
    """A pod, with what the storage objects said about it when it was counted."""

    pod: Pod
    handles: set[VolumeHandle]
    volume_names: list[str]


class Attached(LastingIndex):
    """A change to a claim, a volume or an attachment costs only the pods that use it."""

    def __init__(self, nodes: NodeTable, pods: PlacedPods, storage: Storage) -> None:
        super().__init__(nodes, pods.journal, storage.journal)
        self._pods, self._storage = pods, storage

    def counts(self, driver: str) -> Ints:
        """How many distinct volumes of the driver each node has."""
        return self._counts_of(driver).by_row()

    def rebuild(self) -> None:
        self.limits: dict[str, NodeNumbers] = {}
        """For each driver that has a limit on some node."""
        self.users: CountIndex[VolumeHandle, str] = CountIndex()
        """How many pods use each volume on each node."""
        self.pinned: CountIndex[VolumeHandle, str] = CountIndex()
        """How many VolumeAttachments hold each volume on each node, whether or not a pod uses it."""
        self._counts: dict[str, NodeNumbers] = {}
        self._counted_pods: dict[str, _CountedPod] = {}
        self._pods_by_claim: Postings[tuple[str, str], str] = Postings()
        self._pods_by_volume: Postings[str, str] = Postings()
        self._counted_attachments: dict[str, tuple[Attachment, VolumeHandle | None]] = {}
        self._attachments_by_volume: Postings[str, str] = Postings()
        for csi_node in self._storage.csi_nodes.values():
            self._recount_limits(csi_node.name)
        for name in self._storage.attachments:
            self._recount_attachment(name)
        for key, pod in self._pods.by_key.items():
            if pod.spec.volumes:
                self._recount_pod(key)

    def follow(self, pod_changes: list[PodChange], storage_changes: list[StorageChange]) -> None:
        pods = {pod.key for pod, _, _ in pod_changes if pod.spec.volumes}
        attachments: set[str] = set()
        for old, new in storage_changes:
            match old or new:
                case Claim(namespace=namespace, name=name):
                    pods.update(self._pods_by_claim.get((namespace, name), ()))
                case Volume(name=name):
                    pods.update(self._pods_by_volume.get(name, ()))
                    attachments.update(self._attachments_by_volume.get(name, ()))
                case StorageClass():
                    pods.update(self._counted_pods)
                case Attachment(name=name):
                    attachments.add(name)
                case CsiNode(name=name):
                    self._recount_limits(name)
        for key in pods:
            self._recount_pod(key)
        for name in attachments:
            self._recount_attachment(name)

    def _recount_limits(self, name: str) -> None:
        csi_node = self._storage.csi_nodes.get(name)
        own = csi_node.limits if csi_node else {}
        for driver in own.keys() - self.limits.keys():
            self.limits[driver] = NodeNumbers(self.nodes, UNLIMITED)
        for driver, limits in self.limits.items():
            limits.set(name, own.get(driver, UNLIMITED))

    def _recount_pod(self, key: str) -> None:
        if old := self._counted_pods.pop(key, None):
            self._count_pod(key, old, -1)
        pod = self._pods.by_key.get(key)
        if pod and pod.spec.volumes:
            claims = (self._storage.claims.get((pod.namespace, name)) for name in pod.claims)
            volume_names = [claim.volume for claim in claims if claim and claim.volume]
            self._counted_pods[key] = _CountedPod(pod, self._storage.handles(pod), volume_names)
            self._count_pod(key, self._counted_pods[key], 1)

    def _count_pod(self, key: str, counted: _CountedPod, sign: int) -> None:
        pod = counted.pod
        self._pods_by_claim.file([(pod.namespace, name) for name in pod.claims], key, sign)
        self._pods_by_volume.file(counted.volume_names, key, sign)
        for handle in counted.handles:
            self._count(self.users, handle, pod.node, sign)

    def _recount_attachment(self, name: str) -> None:
        if old := self._counted_attachments.pop(name, None):
            self._count_attachment(*old, -1)
        if attachment := self._storage.attachments.get(name):
            volume = self._storage.volumes.get(attachment.volume)
            handle = VolumeHandle(attachment.driver, volume.handle.name) if volume and volume.handle else None
            self._counted_attachments[name] = attachment, handle
            self._count_attachment(attachment, handle, 1)

    def _count_attachment(self, attachment: Attachment, handle: VolumeHandle | None, sign: int) -> None:
        self._attachments_by_volume.file([attachment.volume], attachment.name, sign)
        if handle:
            self._count(self.pinned, handle, attachment.node, sign)

    def _count(self, holders: CountIndex[VolumeHandle, str], handle: VolumeHandle, node: str, sign: int) -> None:
        was_attached = self._is_attached(handle, node)
        holders.add(handle, node, sign)
        if self._is_attached(handle, node) != was_attached:
            self._counts_of(handle.driver).add(node, sign)

    def _is_attached(self, handle: VolumeHandle, node: str) -> bool:
        return node in self.users.get(handle, ()) or node in self.pinned.get(handle, ())

    def _counts_of(self, driver: str) -> NodeNumbers:
        if driver not in self._counts:
            self._counts[driver] = NodeNumbers(self.nodes)
        return self._counts[driver]
