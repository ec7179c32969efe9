"""Free volumes and storage capacities, filed by the nodes that can reach them."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Generic, TypeVar

from kubenear.engine.state.indexes import SelectorIndex
from kubenear.engine.state.nodes import NodeTable
from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Selector
from kubenear.model.storage import StorageCapacity, Volume

T = TypeVar("T", Volume, StorageCapacity)

Affinity = tuple[NodeTerm, ...] | None
"""The nodes that match any of the terms. None means all."""


def affinity_of(item: Volume | StorageCapacity) -> Affinity:
    if isinstance(item, Volume):
        return item.affinity
    if item.nodes is None:
        return ()
    return (NodeTerm(item.nodes.requirements),) if item.nodes.requirements else None


def by_size(item: Volume | StorageCapacity) -> tuple[int, str, str]:
    if isinstance(item, Volume):
        return item.size_bytes, item.name, ""
    return item.largest_bytes or 0, item.name, item.namespace


class Reachable(Generic[T]):
    """Those of one storage class."""

    def __init__(self) -> None:
        self.by_affinity: dict[Affinity, list[T]] = {}
        """Each list is in the order of `by_size`, and none is empty."""
        self._affinities: SelectorIndex[Affinity] = SelectorIndex()

    def file(self, item: T, sign: int) -> None:
        """Add the item (sign 1), or take it out (sign -1)."""
        affinity = affinity_of(item)
        items = self.by_affinity.setdefault(affinity, [])
        if not items:
            self._file_affinity(affinity, 1)
        if sign > 0:
            insort(items, item, key=by_size)
        else:
            del items[bisect_left(items, by_size(item), key=by_size)]
        if not items:
            del self.by_affinity[affinity]
            self._file_affinity(affinity, -1)

    def from_node(self, nodes: NodeTable, row: int) -> Iterator[list[T]]:
        """The lists of `by_affinity` that one node reaches."""
        for affinity in set(self._affinities.matching(nodes.nodes[row].labels)):
            if row in nodes.rows_matching(affinity):
                yield self.by_affinity[affinity]

    def _file_affinity(self, affinity: Affinity, sign: int) -> None:
        selectors = {Selector()} if affinity is None else {Selector(term.labels) for term in affinity}
        for selector in selectors:
            self._affinities.file(selector, affinity, sign)
