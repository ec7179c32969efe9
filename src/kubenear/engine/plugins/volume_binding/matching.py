"""Which waiting claims find a volume on each node, and which nodes have the capacity to make one.

Both rest on counts that are kept from pod to pod, so that a pod costs no more for each further volume in the cluster.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice
from typing import Generic

from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.lasting import LastingIndex, NodeNumbers
from kubenear.engine.state.reachable import Reachable, T, affinity_of, by_size
from kubenear.engine.state.storage import StorageChange
from kubenear.model.storage import Claim, StorageCapacity, Volume


def suits(volume: Volume, claim: Claim) -> bool:
    """For a volume of the claim's class."""
    if volume.claim and not volume.claim.names(claim):
        return False
    if volume.deleting or volume.size_bytes < claim.size_bytes:
        return False
    if (volume.volume_mode, volume.attributes_class) != (claim.volume_mode, claim.attributes_class):
        return False
    selected = claim.selector is None or claim.selector.matches(volume.labels)
    return volume.claim is not None or (volume.available and selected and claim.access_modes <= volume.access_modes)


def shape_of(claim: Claim) -> Claim:
    """Equal for waiting claims that the same free volumes suit."""
    return replace(claim, namespace="", name="", uid="", owner_pod="")


class _ReachCounts(LastingIndex, Generic[T]):
    """For each node, how many of the objects that it reaches would do."""

    def __init__(self, cluster: Cluster, objects: Reachable[T]) -> None:
        super().__init__(cluster.nodes, cluster.storage.journal, cluster.nodes.journal)
        self._objects: Reachable[T] = objects

    def would_do(self, item: object) -> bool:
        """False for anything that is not among the objects."""
        raise NotImplementedError

    def counts(self) -> Ints:
        return self._counts.by_row()

    def rebuild(self) -> None:
        self._counts = NodeNumbers(self.nodes)
        for affinity, items in self._objects.by_affinity.items():
            if count := sum(map(self.would_do, items)):
                self._counts.add_to_rows(self.nodes.rows_matching(affinity), count)

    def follow(self, storage_changes: list[StorageChange], changed_nodes: list[str]) -> None:
        for old, new in storage_changes:
            for item, sign in ((old, -1), (new, 1)):
                if isinstance(item, Volume | StorageCapacity) and self.would_do(item):
                    self._counts.add_to_rows(self.nodes.rows_matching(affinity_of(item)), sign)
        for name in self.nodes.rows.keys() & set(changed_nodes):
            reached = self._objects.from_node(self.nodes, self.nodes.rows[name])
            self._counts.set(name, sum(self.would_do(item) for items in reached for item in items))


class FreeVolumeCounts(_ReachCounts[Volume]):
    def __init__(self, cluster: Cluster, shape: Claim) -> None:
        super().__init__(cluster, cluster.storage.free_volumes[shape.storage_class or ""])
        self._shape = shape

    def would_do(self, item: object) -> bool:
        if not isinstance(item, Volume) or item.claim or item.storage_class != self._shape.storage_class:
            return False
        return suits(item, self._shape)


class CapacityCounts(_ReachCounts[StorageCapacity]):
    def __init__(self, cluster: Cluster, storage_class: str, size_bytes: int) -> None:
        super().__init__(cluster, cluster.storage.capacities_by_class[storage_class])
        self._storage_class, self._size_bytes = storage_class, size_bytes

    def would_do(self, item: object) -> bool:
        if not isinstance(item, StorageCapacity) or item.storage_class != self._storage_class:
            return False
        return item.largest_bytes is not None and item.largest_bytes >= self._size_bytes


class Matching:
    """On each node the smallest claim goes first, and takes the smallest volume that suits it and is not yet taken.

    It is valid until a node or a storage object changes.
    """

    def __init__(self, cluster: Cluster, claims: Sequence[Claim]) -> None:
        self._cluster, self._nodes, self._storage = cluster, cluster.nodes, cluster.storage
        self.claims = sorted(claims, key=lambda claim: claim.size_bytes)
        self.reserved = {claim: volume for claim in self.claims if (volume := self._reserved_for(claim))}
        """A volume that is reserved for a claim is the only one that it can take."""
        self.matched: list[Mask] = [self._nodes.constant(False) for _ in self.claims]
        """For each claim, the nodes on which it finds a volume."""
        competing: dict[str | None, list[int]] = {}
        for index, claim in enumerate(self.claims):
            if claim not in self.reserved:
                competing.setdefault(claim.storage_class, []).append(index)
            elif self.claims.index(claim) == index:
                self.matched[index][self._nodes.rows_matching(self.reserved[claim].affinity)] = True
        for indexes in competing.values():
            self._match(indexes)

    def volumes_on(self, row: int) -> list[Volume | None]:
        """The one that each claim takes on a node."""
        taken: list[Volume | None] = []
        for claim in self.claims:
            left = (volume for volume in self._smallest(claim, row) if volume not in taken)
            taken.append(min(left, key=by_size, default=None))
        return taken

    def _smallest(self, claim: Claim, row: int) -> list[Volume]:
        """Enough of the smallest volumes that suit the claim on a node for one to be left after the other claims."""
        if reserved := self.reserved.get(claim):
            return [reserved] if row in self._nodes.rows_matching(reserved.affinity) else []
        found: list[Volume] = []
        for volumes in self._storage.free_volumes[claim.storage_class or ""].from_node(self._nodes, row):
            first = bisect_left(volumes, claim.size_bytes, key=lambda volume: volume.size_bytes)
            suitable = (volume for volume in islice(volumes, first, None) if suits(volume, claim))
            found += islice(suitable, len(self.claims))
        return found

    def _reserved_for(self, claim: Claim) -> Volume | None:
        names = self._storage.volumes_by_claim.get((claim.namespace, claim.name), ())
        volumes = (self._storage.volumes[name] for name in names)
        own = (each for each in volumes if each.storage_class == claim.storage_class and suits(each, claim))
        return min(own, key=by_size, default=None)

    def _match(self, indexes: list[int]) -> None:
        """For claims of one class, which compete for its free volumes."""
        shapes = [shape_of(self.claims[index]) for index in indexes]
        counts = [self._cluster.lasting(FreeVolumeCounts, shape).counts() for shape in shapes]
        if len({replace(shape, size_bytes=0) for shape in shapes}) > 1:
            for row in sum(counts[1:], counts[0]).nonzero()[0].tolist():
                volumes = self.volumes_on(row)
                for index in indexes:
                    self.matched[index][row] = volumes[index] is not None
            return
        # What suits a larger claim suits a smaller one. So the smaller one's volume is one of those that suit the
        # larger claim exactly where the two have equally many left.
        for position, index in enumerate(indexes):
            self.matched[index] = counts[position] > 0
            for later in counts[position + 1 :]:
                later -= self.matched[index] & (later == counts[position])
