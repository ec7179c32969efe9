"""The nodes, sorted by name, with columns of their labels, taints and resources."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Floats, Ints, Mask, Rows
from kubenear.engine.state.journal import Journal
from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Labels, Operator, Requirement, Selector
from kubenear.model.node import Effect, Node, Taint, Toleration
from kubenear.model.quantity import LARGEST
from kubenear.topology.arrays import read_only

T = TypeVar("T", bound=Hashable)

ABSENT = -1
"""The code of a node without a value. Arrays over values end in one extra slot, which it selects."""

_MOST_FOR_FLOATS = 1 << 45
"""A hundred times this is a float64 exactly, and no quotient by it is rounded up to a whole number."""
_SPARE_IDS = 4096
_MOST_IMAGE_MASKS = 512


class Column(Generic[T]):
    """One property of every node, as codes into the list of its distinct values."""

    def __init__(self, read: Callable[[Node], T | None], nodes: Iterable[Node]) -> None:
        self._read = read
        self.values: dict[T, int] = {}
        """Each value with its code, in the order of the codes. A value outlives its last node."""
        self._codes: Rows = np.array([self._code_of(node) for node in nodes], dtype=np.intp)
        self.codes = read_only(self._codes)

    def put(self, row: int, node: Node) -> None:
        self._codes[row] = self._code_of(node)

    def resize(self, resized: Callable[..., Rows]) -> None:
        self._codes = resized(self._codes)
        self.codes = read_only(self._codes)

    def _code_of(self, node: Node) -> int:
        value = self._read(node)
        return ABSENT if value is None else self.values.setdefault(value, len(self.values))

    def zeros(self) -> Ints:
        """int64, (values + 1,)."""
        return np.zeros(len(self.values) + 1, dtype=np.int64)


class Allocatable(NamedTuple):
    """What each node has of one resource, in the forms that scores divide by."""

    amounts: Ints
    divisor: Floats
    """The amounts, with 1 in place of 0."""
    on_every_node: bool
    is_exact_in_floats: bool
    """Whether a whole percentage of any node's amount comes out the same in floating point."""


class NodeTable:
    """Columns are built when first read and kept current after that. Arrays that are shared are read-only.

    A node's *row* is its place in name order, and moves when other nodes come or go. Its *id* does not.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.nodes]
        self.labels = [node.labels for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self._labels: dict[str, Column[str]] = {}
        self._offered: dict[str, Ints] = {}
        self.taints: Column[tuple[Taint, ...]] = Column(lambda node: node.taints, self.nodes)
        self._cordoned: Mask = np.array([node.cordoned for node in self.nodes], dtype=np.bool_)
        self.journal: Journal[str] = Journal()
        """The names of the nodes that have come, gone, or changed in a way that any filter could notice."""
        self.keys_read: set[str] = set()
        """Every label key that a column has ever been made for."""
        self.ids: Rows
        """That of each row."""
        self.ids_version = 0
        """Counts the times that all ids have been given out afresh."""
        self._give_out_ids()
        self.images_version = 0
        self.image_counts: Counter[str] = Counter()
        """How many nodes have each image."""
        self._image_holders: dict[str, Mask] = {}
        """By id, for the images most recently asked about."""
        for node in self.nodes:
            self.image_counts.update(node.image_bytes.keys())
        self._make_caches()

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def cordoned(self) -> Mask:
        return read_only(self._cordoned)

    def get(self, name: str) -> Node | None:
        return self.nodes[self.rows[name]] if name in self.rows else None

    def labels_of(self, name: str) -> Labels:
        """Of a node that is known."""
        return self.nodes[self.rows[name]].labels

    def id_of(self, name: str) -> int:
        """A name gets one even if no node has it."""
        return self._ids_by_name.setdefault(name, len(self._ids_by_name))

    @property
    def id_count(self) -> int:
        return len(self._ids_by_name)

    def put(self, node: Node) -> None:
        if node.name not in self.rows:
            row = bisect_left(self.names, node.name)
            self.nodes.insert(row, replace(node, image_bytes={}))
            self.names.insert(row, node.name)
            self.labels.insert(row, node.labels)
            self._resize(row, lambda array: np.concatenate([array[:row], np.zeros(1, array.dtype), array[row:]]))
            self.ids[row] = self.id_of(node.name)
        row = self.rows[node.name]
        self.put_unnoticed(node)
        for column in self._columns():
            column.put(row, node)
        for resource, offered in self._offered.items():
            offered[row] = _offered_by(node, resource)
        self._cordoned[row] = node.cordoned
        self.journal.record(node.name)
        self._forget_masks()

    def put_unnoticed(self, node: Node) -> None:
        """For a node that differs from the one it replaces only in its images, and in labels not in `keys_read`."""
        row = self.rows[node.name]
        self._change_images(node.name, self.nodes[row].image_bytes, node.image_bytes)
        self.nodes[row], self.labels[row] = node, node.labels

    def remove(self, name: str) -> None:
        row = self.rows.pop(name)
        self._change_images(name, self.nodes.pop(row).image_bytes, {})
        del self.names[row], self.labels[row]
        self._resize(row, lambda array: np.concatenate([array[:row], array[row + 1 :]]))
        if self.id_count > 2 * len(self.nodes) + _SPARE_IDS:
            self._give_out_ids()
            self.ids_version += 1
            self._image_holders.clear()
        self.journal.record(name)
        self._forget_masks()

    def holding(self, image: str) -> Mask:
        """The nodes that have an image."""
        holders = self._image_holders.pop(image, None)
        if holders is None or len(holders) < self.id_count:
            holders = np.zeros(2 * self.id_count, dtype=np.bool_)
            holders[self.ids] = [image in node.image_bytes for node in self.nodes]
        self._image_holders[image] = holders
        if len(self._image_holders) > _MOST_IMAGE_MASKS:
            del self._image_holders[next(iter(self._image_holders))]
        return holders[self.ids]

    def label(self, key: str) -> Column[str]:
        if key not in self._labels:
            self.keys_read.add(key)
            self._labels[key] = Column(lambda node: node.labels.get(key), self.nodes)
        return self._labels[key]

    def offered(self, resource: str) -> Ints:
        """Each node's allocatable amount."""
        if resource not in self._offered:
            amounts = [_offered_by(node, resource) for node in self.nodes]
            self._offered[resource] = np.array(amounts, dtype=np.int64)
        return read_only(self._offered[resource])

    def constant(self, value: bool) -> Mask:
        return np.full(len(self.nodes), value)

    def named(self, names: Iterable[str]) -> Mask:
        mask = self.constant(False)
        mask[[self.rows[name] for name in names if name in self.rows]] = True
        return mask

    def counts(self, by_name: Iterable[Mapping[str, int]]) -> Ints:
        """The sum of several counts by node name, leaving out unknown nodes."""
        counts = np.zeros(len(self.nodes), dtype=np.int64)
        for each in by_name:
            for name, count in each.items():
                if name in self.rows:
                    counts[self.rows[name]] += count
        return counts

    def selected(self, selector: Selector) -> Mask:
        mask = self.constant(True)
        for requirement in selector.requirements:
            mask &= self.meeting(requirement)
        return mask

    def matching(self, terms: Iterable[NodeTerm]) -> Mask:
        """The nodes that match any of the terms."""
        mask = self.constant(False)
        for term in terms:
            mask |= self.in_term(term)
        return mask

    def admitting(self, node_selector: Labels, terms: tuple[NodeTerm, ...] | None) -> Mask:
        """The nodes that a nodeSelector and required affinity allow together."""
        mask = self.selected(Selector.of(node_selector))
        return mask if terms is None else mask & self.matching(terms)

    def untolerated(self, tolerations: tuple[Toleration, ...], hard: bool) -> Ints:
        """How many taints of each node are not tolerated."""
        per_set = [len(untolerated(taints, tolerations, hard)) for taints in self.taints.values]
        return np.array(per_set, dtype=np.int64).take(self.taints.codes)

    def _columns(self) -> list[Column[Any]]:
        return [self.taints, *self._labels.values()]

    def _meeting(self, requirement: Requirement) -> Mask:
        column = self.label(requirement.key)
        accepted = np.full(len(column.values) + 1, requirement.operator in (Operator.NOT_IN, Operator.EXISTS))
        accepted[ABSENT] = requirement.accepts(None)
        numeric = requirement.operator in (Operator.GT, Operator.LT)
        for value in column.values if numeric else requirement.values:
            if value in column.values:
                accepted[column.values[value]] = requirement.accepts(value)
        return read_only(accepted.take(column.codes))

    def _in_term(self, term: NodeTerm) -> Mask:
        if term.fault or not (term.labels or term.names):
            return read_only(self.constant(False))
        mask = self.selected(Selector(term.labels))
        for requirement in term.names:
            mask &= self.named(requirement.values) == (requirement.operator is Operator.IN)
        return read_only(mask)

    def _rows_matching(self, terms: tuple[NodeTerm, ...] | None) -> Rows:
        return read_only(np.arange(len(self.nodes)) if terms is None else self.matching(terms).nonzero()[0])

    def _rows_selected(self, selector: Selector) -> Rows:
        return read_only(self.selected(selector).nonzero()[0])

    def _allocatable(self, resource: str) -> Allocatable:
        offered = self.offered(resource)
        divisor = read_only(np.maximum(offered, 1).astype(np.float64))
        return Allocatable(offered, divisor, bool(offered.all()), bool(offered.max(initial=0) <= _MOST_FOR_FLOATS))

    def _make_caches(self) -> None:
        self._caches_are_for = len(self.nodes)
        self.allocatable = lru_cache(maxsize=None)(self._allocatable)
        cache = lru_cache(maxsize=max(64, 8_000_000 // (len(self.nodes) + 1)))
        self.meeting = cache(self._meeting)
        self.in_term = cache(self._in_term)
        # Storage objects come by the thousand, and most reach a single node.
        self.rows_matching = lru_cache(maxsize=4 * len(self.nodes) + 64)(self._rows_matching)
        self.rows_selected = lru_cache(maxsize=4 * len(self.nodes) + 64)(self._rows_selected)

    def _forget_masks(self) -> None:
        if abs(len(self.nodes) - self._caches_are_for) > self._caches_are_for // 8:
            self._make_caches()
        for cache in (self.allocatable, self.meeting, self.in_term, self.rows_matching, self.rows_selected):
            cache.cache_clear()
        # Nodes that come and go would leave their values behind for ever.
        most = 2 * len(self.nodes) + 64
        self._labels = {key: column for key, column in self._labels.items() if len(column.values) <= most}
        if len(self.taints.values) > most:
            self.taints = Column(lambda node: node.taints, self.nodes)

    def _resize(self, row: int, resized: Callable[..., Any]) -> None:
        self.rows.update(zip(self.names[row:], range(row, len(self.names)), strict=True))
        for column in self._columns():
            column.resize(resized)
        self._offered = {resource: resized(array) for resource, array in self._offered.items()}
        self._cordoned, self.ids = resized(self._cordoned), resized(self.ids)

    def _give_out_ids(self) -> None:
        self._ids_by_name = dict(self.rows)
        self.ids = np.arange(len(self.nodes))

    def _change_images(self, name: str, old: dict[str, int], new: dict[str, int]) -> None:
        if old == new:
            return
        self.images_version += 1
        self.image_counts.update(new.keys() - old.keys() if old else new.keys())
        for image in old.keys() - new.keys():
            self.image_counts[image] -= 1
            if not self.image_counts[image]:
                del self.image_counts[image]
        node_id = self.id_of(name)
        if not self._image_holders:
            return
        for image in (old.keys() ^ new.keys()) & self._image_holders.keys():
            # A mask that is too short for this id is made again when it is next asked for.
            self._image_holders[image][node_id : node_id + 1] = image in new


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...], hard: bool) -> list[Taint]:
    """Those of the taints that filter (`hard`), or of those that only score, that are not tolerated."""
    return [
        taint
        for taint in taints
        if (taint.effect is not Effect.PREFER_NO_SCHEDULE) == hard
        and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]


def _offered_by(node: Node, resource: str) -> int:
    return LARGEST if node.allocatable is None else node.allocatable.get(resource, 0)
