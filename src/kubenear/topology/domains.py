"""The domains that node labels form at each level."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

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
        homes = _homes({path for path in node_paths if path[-1] is not None})
        self.paths = sorted(set(homes.values()), key=lambda path: [(part is None, part) for part in path])
        numbers = {path: number for number, path in enumerate(self.paths)}
        self._numbers = {path: numbers[home] for path, home in homes.items()}
        self.of_node = self.find(node_paths)
        """intp, (nodes,): each node's domain, or NOWHERE."""
        self.by_value: dict[str, list[int]] = {}
        for number, path in enumerate(self.paths):
            self.by_value.setdefault(str(path[-1]), []).append(number)

    def __len__(self) -> int:
        return len(self.paths)

    def find(self, paths: Iterable[DomainPath]) -> NDArray[np.intp]:
        return np.array([self._numbers.get(path, NOWHERE) for path in paths], dtype=np.intp)

    def named(self, name: str) -> list[int]:
        """The domains whose path ends in `name`."""
        parts = name.split("/")
        fitting = self.by_value.get(parts[-1], ())
        return [number for number in fitting if path_parts(self.paths[number])[-len(parts) :] == parts]

    def full_name(self, number: int) -> str:
        return "/".join(path_parts(self.paths[number]))

    def name(self, number: int) -> str:
        """The shortest name that tells a domain from the others of its level."""
        parts = path_parts(self.paths[number])
        names = ("/".join(parts[-length:]) for length in range(1, len(parts)))
        return next((name for name in names if len(self.named(name)) == 1), "/".join(parts))


def _homes(paths: set[DomainPath]) -> dict[DomainPath, DomainPath]:
    """The domain that each path joins or founds. A path that several domains match is left out."""
    by_shape: defaultdict[tuple[int, ...], list[DomainPath]] = defaultdict(list)
    for path in paths:
        by_shape[tuple(index for index, part in enumerate(path) if part is not None)].append(path)
    homes: dict[DomainPath, DomainPath] = {}
    founded: list[DomainPath] = []
    # Only a path with more labels can match one with fewer, so the fullest go first.
    for shape in sorted(by_shape, key=len, reverse=True):
        matching: dict[DomainPath, list[DomainPath]] = {}
        for domain in founded:
            matching.setdefault(tuple(domain[index] for index in shape), []).append(domain)
        for path in by_shape[shape]:
            found = matching.get(tuple(path[index] for index in shape), [])
            if not found:
                founded.append(path)
            if len(found) <= 1:
                homes[path] = found[0] if found else path
    return homes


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
            self._parents[key, wider_key] = self.level(wider_key).find(prefixes)
        return self._parents[key, wider_key]

    def named(self, name: str) -> list[tuple[str, int]]:
        """Every domain, as (level, number), that a name in the matrix fits."""
        return [(key, number) for key in self.carried for number in self.level(key).named(name)]
