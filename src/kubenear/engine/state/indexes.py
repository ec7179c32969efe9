"""Indexes that find placed pods, and the selectors that concern a pod, without a scan."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from kubenear.model.labels import Labels, Operator, Selector

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
T = TypeVar("T")
_Label = tuple[str, str]


def swap(table: dict[K, T], key: K, item: T, present: bool) -> T | None:
    """Store or remove an item, and return the one that had its key."""
    old = table.pop(key, None)
    if present:
        table[key] = item
    return old


class CountIndex(dict[K, dict[V, int]]):
    """For each key, how many pods there are of each value, which is usually a node's name."""

    def add(self, key: K, value: V, sign: int) -> bool:
        """Count one pod in (sign 1) or out (sign -1). True if that made the key appear or vanish."""
        counts = self.get(key)
        if counts is None:
            self[key] = {value: sign}
            return True
        if count := counts.get(value, 0) + sign:
            counts[value] = count
            return False
        del counts[value]
        if not counts:
            del self[key]
        return not counts


class Postings(dict[K, set[V]]):
    """Sets under keys, with no empty set left behind."""

    def file(self, keys: Iterable[K], item: V, sign: int) -> None:
        """Add the item under each key (sign 1), or take it out (sign -1)."""
        for key in keys:
            if sign > 0:
                self.setdefault(key, set()).add(item)
            elif key in self:
                self[key].discard(item)
                if not self[key]:
                    del self[key]


class SelectorIndex(Generic[V]):
    """Items filed under their selectors, to be found by the labels of a pod."""

    def __init__(self) -> None:
        self._postings: Postings[_Label | None, tuple[Selector, V]] = Postings()
        self._filed: dict[tuple[Selector, V], Sequence[_Label | None]] = {}

    def file(self, selector: Selector, item: V, sign: int) -> None:
        """Add the item (sign 1), or take it out (sign -1)."""
        if sign > 0:
            keys = self._filed[selector, item] = self._rarest_keys(selector)
        else:
            keys = self._filed.pop((selector, item))
        self._postings.file(keys, (selector, item), sign)

    def _rarest_keys(self, selector: Selector) -> Sequence[_Label | None]:
        """Each In requirement must hold for a match, so any one will find the selector. With none, it is under None."""
        choices = [
            [(each.key, value) for value in each.values]
            for each in selector.requirements
            if each.operator is Operator.IN
        ]
        rarest = min(choices, key=lambda keys: sum(len(self._postings.get(key, ())) for key in keys), default=None)
        return rarest or [None]

    def matching(self, labels: Mapping[str, str]) -> list[V]:
        return [
            item
            for key in (None, *labels.items())
            for selector, item in self._postings.get(key, ())
            if selector.matches(labels)
        ]


LabelSet = tuple[str, Labels, bool]
"""Pods that no selector can tell apart: their namespace, their labels and whether they are terminating."""


class PodsByLabels:
    """How many pods of each label set are on each node."""

    def __init__(self) -> None:
        self._nodes: CountIndex[LabelSet, str] = CountIndex()
        self._by_label: Postings[_Label, LabelSet] | None = None
        """It is made when a selector first asks."""

    def add(self, label_set: LabelSet, node: str, sign: int) -> None:
        if self._nodes.add(label_set, node, sign) and self._by_label is not None:
            self._by_label.file(label_set[1].items(), label_set, sign)

    def selected(self, selector: Selector) -> Iterator[tuple[LabelSet, dict[str, int]]]:
        """The label sets of any namespace that match, each with its count by node."""
        if self._by_label is None:
            self._by_label = Postings()
            for label_set in self._nodes:
                self._by_label.file(label_set[1].items(), label_set, 1)
        choices = [
            [self._by_label.get((each.key, value), set()) for value in set(each.values)]
            for each in selector.requirements
            if each.operator is Operator.IN
        ]
        likely: Iterable[Iterable[LabelSet]] = [self._nodes]
        if choices:
            likely = min(choices, key=lambda sets: sum(map(len, sets)))
        for label_sets in likely:
            for label_set in label_sets:
                if selector.matches(label_set[1]):
                    yield label_set, self._nodes[label_set]
