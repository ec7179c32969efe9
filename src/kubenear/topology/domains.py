"""The domains that node labels form at each level."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kubenear.topology.arrays import read_only

DomainPath = tuple[str | None, ...]
"""A node's values at the levels from the widest down to one of them; None where it lacks the label."""

NOWHERE = -1
"""Stands for "in no domain". Arrays over domains end in one extra slot, which this index selects."""


def path_parts(path: DomainPath) -> list[str]:
    return [part for part in path if part is not None]


class Level:
    """The domains of one label key, numbered in the order of their paths."""

    def __init__(self, key: str, node_paths: Sequence[DomainPath]) -> None:
        self.key = key
        domain_paths = _domain_paths({path for path in node_paths if path[-1] is not None})
        self.paths = sorted(set(domain_paths.values()), key=lambda path: [(part is None, part) for part in path])
        numbers = {path: number for number, path in enumerate(self.paths)}
        self._numbers = {path: numbers[domain_path] for path, domain_path in domain_paths.items()}
        self.of_node = read_only(self.find(node_paths))
        """intp, (nodes,): each node's domain, or NOWHERE."""
        self.by_value: dict[str, list[int]] = {}
        """The domains that have each value of the key. One value can be in several wider domains."""
        for number, path in enumerate(self.paths):
            self.by_value.setdefault(str(path[-1]), []).append(number)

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
        self.carried = tuple(key for key in keys if any(key in labels for labels in node_labels))
        """The levels that some node carries. The others count in no path and no distance."""
        self._levels: dict[str, Level] = {}
        self._parents: dict[tuple[str, str], NDArray[np.intp]] = {}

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
        """Every domain, as (level, number), that a name in the matrix matches."""
        return [(key, number) for key in self.carried for number in self.level(key).named(name)]
