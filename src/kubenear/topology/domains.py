"""The domains that node labels form at each level."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kubenear.topology.arrays import read_only

DomainPath = tuple[str | None, ...]
"""A node's values at the levels from the widest down to one of them; None where it lacks the label."""

NOWHERE = -1
"""Stands for "in no domain". Arrays over domains end in one extra slot, which this index selects."""


def path_parts(path: DomainPath) -> list[str]:
    return [part for part in path if part is not None]


class LevelChange(Enum):
    SAME_DOMAINS = auto()
    RENUMBERED = auto()
    MUST_REBUILD = auto()
    """The level is no longer valid."""


class Level:
    """The domains of one label key, numbered in the order of their paths."""

    def __init__(self, key: str, node_paths: Sequence[DomainPath]) -> None:
        self.key = key
        self._node_counts = Counter(path for path in node_paths if path[-1] is not None)
        self._has_gaps = any(None in path for path in self._node_counts)
        """Whether some node has this level's label, but lacks a wider one."""
        self._domain_paths = _domain_paths(set(self._node_counts)) if self._has_gaps else {}
        if self._has_gaps:
            self.paths = sorted(
                set(self._domain_paths.values()), key=lambda path: [(part is None, part) for part in path]
            )
        else:
            self.paths = sorted(self._node_counts)
        self.of_node = read_only(self.find(node_paths))
        """intp, (nodes,): each node's domain, or NOWHERE."""

    @cached_property
    def _numbers(self) -> dict[DomainPath, int]:
        """The domain of each path that a node has."""
        numbers = {path: number for number, path in enumerate(self.paths)}
        return {path: numbers[domain] for path, domain in self._domain_paths.items()} if self._has_gaps else numbers

    @cached_property
    def by_value(self) -> dict[str, list[int]]:
        """The domains that have each value of the key. One value can be in several wider domains."""
        found: dict[str, list[int]] = {}
        for number, path in enumerate(self.paths):
            found.setdefault(str(path[-1]), []).append(number)
        return found

    def change_node(self, row: int, old: DomainPath | None, new: DomainPath | None) -> LevelChange:
        """Follow a node that has come (with no old path), gone (with no new one), or been relabelled."""
        if old == new:
            return LevelChange.SAME_DOMAINS
        gone = old if old and self._count(old, -1) else None
        added = new if new and self._count(new, 1) else None
        if (gone or added) and (self._has_gaps or None in (added or ())):
            return LevelChange.MUST_REBUILD
        of_others = np.array(self.of_node) if old is None else np.delete(self.of_node, row)
        self._renumber(of_others, gone, added)
        own = [] if new is None else [self._number_of(new)]
        self.of_node = read_only(np.concatenate([of_others[:row], np.array(own, dtype=np.intp), of_others[row:]]))
        return LevelChange.RENUMBERED if gone or added else LevelChange.SAME_DOMAINS

    def _renumber(self, of_nodes: NDArray[np.intp], gone: DomainPath | None, added: DomainPath | None) -> None:
        """Drop one domain and add another, and shift the numbers in `of_nodes` to match."""
        if gone:
            number = bisect_left(self.paths, gone)
            del self.paths[number]
            of_nodes -= of_nodes > number
        if added:
            number = bisect_left(self.paths, added)
            self.paths.insert(number, added)
            of_nodes += of_nodes >= number
        if gone or added:
            vars(self).pop("_numbers", None)
            vars(self).pop("by_value", None)

    def _count(self, path: DomainPath, sign: int) -> bool:
        """Count a node in or out. True if it is the first or the last with its path."""
        if path[-1] is None:
            return False
        self._node_counts[path] += sign
        if self._node_counts[path] == 0:
            del self._node_counts[path]
        return self._node_counts[path] == max(sign, 0)

    def _number_of(self, path: DomainPath) -> int:
        if path[-1] is None:
            return NOWHERE
        return self._numbers.get(path, NOWHERE) if self._has_gaps else bisect_left(self.paths, path)

    def __len__(self) -> int:
        return len(self.paths)

    def find(self, paths: Iterable[DomainPath]) -> NDArray[np.intp]:
        """The domain of each path, or NOWHERE."""
        return np.array([self._numbers.get(path, NOWHERE) for path in paths], dtype=np.intp)

    def named(self, name: str) -> list[int]:
        """The domains whose path ends in `name`."""
        parts = name.split("/")
        fitting = self.by_value.get(parts[-1], ())
        return [number for number in fitting if path_parts(self.paths[number])[-len(parts) :] == parts]

    def full_name(self, number: int) -> str:
        return "/".join(path_parts(self.paths[number]))

    def name(self, number: int) -> str:
        """The shortest name that distinguishes a domain from the others of its level."""
        parts = path_parts(self.paths[number])
        names = ("/".join(parts[-length:]) for length in range(1, len(parts)))
        return next((name for name in names if len(self.named(name)) == 1), "/".join(parts))


def _domain_paths(paths: set[DomainPath]) -> dict[DomainPath, DomainPath]:
    """For each path of a node, the path of its domain.

    A path that lacks some labels belongs to the domain that agrees with it on the rest. If there is none, it is a
    domain of its own. If there are several, it is left out.
    """
    by_labelled_levels: defaultdict[tuple[int, ...], list[DomainPath]] = defaultdict(list)
    for path in paths:
        by_labelled_levels[tuple(index for index, part in enumerate(path) if part is not None)].append(path)
    domain_of: dict[DomainPath, DomainPath] = {}
    domains: list[DomainPath] = []
    # Only a path with more labels can match one with fewer, so the fullest go first.
    for levels in sorted(by_labelled_levels, key=len, reverse=True):
        by_values: dict[DomainPath, list[DomainPath]] = {}
        for domain in domains:
            by_values.setdefault(tuple(domain[index] for index in levels), []).append(domain)
        for path in by_labelled_levels[levels]:
            matching = by_values.get(tuple(path[index] for index in levels), [])
            if not matching:
                domains.append(path)
                domain_of[path] = path
            elif len(matching) == 1:
                domain_of[path] = matching[0]
    return domain_of


class Domains:
    """All the levels of one set of nodes. A level is worked out when it is first asked for."""

    def __init__(self, keys: Sequence[str], node_labels: Sequence[Mapping[str, str]]) -> None:
        self.keys = tuple(keys)
        self.labels = node_labels
        """Each node's. Whoever changes the list has to call `change_node`, if `reads` any of the keys concerned."""
        self._values = {key: Counter(labels[key] for labels in node_labels if key in labels) for key in keys}
        self.carried = tuple(key for key in keys if self._values[key])
        """The levels that some node carries. The others count in no path and no distance."""
        self._levels: dict[str, Level] = {}
        self._parents: dict[tuple[str, str], NDArray[np.intp]] = {}

    def reads(self, key: str) -> bool:
        return key in self._values or key in self._levels

    def change_node(self, row: int, old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> set[str] | None:
        """Follow a change to `labels`. Returns the keys whose domains may have changed, or None if all is void."""
        self._count_values(old or {}, -1)
        self._count_values(new or {}, 1)
        if self.carried != tuple(key for key in self.keys if self._values[key]):
            return None
        changed = set(self.carried) - self._levels.keys()
        for key, level in list(self._levels.items()):
            keys = (*self.wider(key), key)
            old_path, new_path = (None if each is None else tuple(map(each.get, keys)) for each in (old, new))
            change = level.change_node(row, old_path, new_path)
            if change is LevelChange.MUST_REBUILD:
                del self._levels[key]
            if change is not LevelChange.SAME_DOMAINS:
                changed.add(key)
        self._parents = {keys: parents for keys, parents in self._parents.items() if changed.isdisjoint(keys)}
        return changed

    def _count_values(self, labels: Mapping[str, str], sign: int) -> None:
        for key, values in self._values.items():
            if key in labels:
                values[labels[key]] += sign
                if not values[labels[key]]:
                    del values[labels[key]]

    def wider(self, key: str) -> tuple[str, ...]:
        """The carried levels above `key`, widest first; none if `key` is not a level."""
        above = self.keys[: self.keys.index(key)] if key in self.keys else ()
        return tuple(each for each in above if each in self.carried)

    def level(self, key: str) -> Level:
        """For a key that is not a level, each value is a domain."""
        if key not in self._levels:
            keys = (*self.wider(key), key)
            self._levels[key] = Level(key, [tuple(map(labels.get, keys)) for labels in self.labels])
        return self._levels[key]

    def parents(self, key: str, wider_key: str) -> NDArray[np.intp]:
        """intp, (domains of `key`,): the domain of `wider_key` that each lies in, or NOWHERE."""
        if (key, wider_key) not in self._parents:
            depth = self.carried.index(wider_key) + 1
            prefixes = (path[:depth] for path in self.level(key).paths)
            self._parents[key, wider_key] = read_only(self.level(wider_key).find(prefixes))
        return self._parents[key, wider_key]

    def named(self, name: str) -> list[tuple[str, int]]:
        """The domains, as (level, number), that a name in the matrix can mean. More than one makes it ambiguous.

        A domain that lies inside another of the same name, such as a switch named after its rack, is not among them.
        """
        keys = [key for key in self.carried if name.rpartition("/")[2] in self._values[key]]
        matching = [(key, number) for key in keys for number in self.level(key).named(name)]
        if len(keys) < 2:
            return matching
        candidates = set(matching)
        return [domain for domain in matching if candidates.isdisjoint(self._enclosing(*domain))]

    def _enclosing(self, key: str, number: int) -> list[tuple[str, int]]:
        """The domain of each wider level that this one lies in."""
        return [(wider, self.parents(key, wider).item(number)) for wider in self.wider(key)]
