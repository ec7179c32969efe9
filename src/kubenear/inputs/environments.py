"""Dividing a repository whose directories define the same objects, as those of two clusters do."""

from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from kubenear.model.identity import Identity


class DirectorySet(NamedTuple):
    """Directories of which no two define the same object."""

    own: set[Path]
    borrowed: set[Path]
    """Those of earlier sets that fit in too, such as one with the quotas of every cluster."""


def directory_sets(objects: Mapping[Path, Set[Identity]]) -> Iterator[DirectorySet]:
    """Yield at least one set. Each directory is among the `own` of the first set that has none of its objects."""
    done: list[Path] = []
    waiting = list(objects)
    while True:
        taken: set[Identity] = set()
        own = [each for each in waiting if _take(objects[each], taken)]
        nearest_first = sorted(done, key=lambda each: -max(_common_depth(each, other) for other in own))
        yield DirectorySet(set(own), {each for each in nearest_first if _take(objects[each], taken)})
        done += own
        waiting = [each for each in waiting if each not in own]
        if not waiting:
            return


def _take(objects: Set[Identity], taken: set[Identity]) -> bool:
    """Add the objects to `taken`, unless it has one of them already."""
    if not taken.isdisjoint(objects):
        return False
    taken.update(objects)
    return True


def _common_depth(first: Path, second: Path) -> int:
    return len({first, *first.parents} & {second, *second.parents})
