"""Volumes, the claims on them, and what the storage drivers say about each node."""

from msgspec import Struct

from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Labels, Selector

NO_PROVISIONER = "kubernetes.io/no-provisioner"


class VolumeHandle(Struct, frozen=True, cache_hash=True):
    """A volume as its CSI driver knows it."""

    driver: str
    name: str


class Disk(Struct, frozen=True, cache_hash=True):
    """An inline volume that two pods of one node can clash over."""

    name: str
    shareable: bool
    """Two mounts clash unless both are."""


class Claim(Struct, frozen=True, cache_hash=True):
    namespace: str
    name: str
    storage_class: str | None
    """None until admission has looked for a default class."""
    size_bytes: int
    access_modes: frozenset[str]
    volume_mode: str = "Filesystem"
    attributes_class: str = ""
    selector: Selector | None = None
    volume: str = ""
    bind_completed: bool = False
    selected_node: str = ""
    lost: bool = False
    deleting: bool = False
    uid: str = ""
    owner_pod: str = ""

    @property
    def bound(self) -> bool:
        return bool(self.volume) and self.bind_completed


class Mount(Struct, frozen=True, cache_hash=True):
    """A pod's use of a claim. An ephemeral one is named after the pod and this volume."""

    name: str
    template: Claim | None = None
    """Set for an ephemeral volume."""


class Volumes(Struct, frozen=True, cache_hash=True):
    """The volumes of a pod that bear on its placement."""

    mounts: tuple[Mount, ...] = ()
    disks: tuple[Disk, ...] = ()
    handles: tuple[VolumeHandle, ...] = ()
    """Inline volumes that count against a driver's attach limit."""


class ClaimRef(Struct, frozen=True):
    namespace: str
    name: str
    uid: str

    def names(self, claim: Claim) -> bool:
        return (self.namespace, self.name) == (claim.namespace, claim.name) and self.uid in ("", claim.uid)


class Volume(Struct, frozen=True):
    """A PersistentVolume."""

    name: str
    labels: Labels
    storage_class: str
    size_bytes: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    affinity: tuple[NodeTerm, ...] | None
    claim: ClaimRef | None
    available: bool
    deleting: bool
    handle: VolumeHandle | None
    is_in_tree_disk: bool = False
    """It is attached to a node although it has no CSI driver, as an iSCSI target is."""
    released: bool = False
    """Its phase is Released or Failed: its claim has been deleted."""


class StorageClass(Struct, frozen=True):
    name: str
    provisioner: str
    driver: str
    """The provisioner, or the CSI driver that has replaced it."""
    delayed: bool
    """WaitForFirstConsumer."""
    topologies: tuple[NodeTerm, ...] | None
    default: bool
    created: float


class CsiNode(Struct, frozen=True):
    name: str
    limits: dict[str, int]
    """How many volumes each driver can attach."""
    installed: frozenset[str] = frozenset()
    """All the drivers that it lists, with a limit or without."""


class CsiDriver(Struct, frozen=True):
    name: str
    reports_capacity: bool
    must_be_installed: bool = False
    """`preventPodSchedulingIfMissing`: its volumes' pods go only to nodes whose CSINode lists it."""
    is_served: bool = False
    """A server shows that field only if its scheduler honours it, whatever the release's default."""
    attaches: bool = True
    """`attachRequired`."""


class StorageCapacity(Struct, frozen=True):
    """A CSIStorageCapacity."""

    namespace: str
    name: str
    storage_class: str
    nodes: Selector | None
    largest_bytes: int | None
    total_bytes: int = 0


class Attachment(Struct, frozen=True):
    """A VolumeAttachment."""

    name: str
    node: str
    driver: str
    volume: str


StorageObject = Claim | Volume | StorageClass | CsiNode | CsiDriver | StorageCapacity | Attachment
