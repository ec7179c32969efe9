"""Searching depth first, for no more than a number of steps, so that a result never depends on the clock."""

from collections.abc import Iterator
from typing import TypeAlias

Branches: TypeAlias = Iterator["Branches"]
"""A point of a search. It yields the points below it, and is resumed when each has been explored."""


class OutOfStepsError(Exception):
    pass


class Steps:
    """A step is about the work of one operation on a small array. Steps spent here are spent in `whole` too."""

    def __init__(self, allowed: int, whole: "Steps | None" = None) -> None:
        self.left, self._whole = allowed, whole

    def spend(self, count: int) -> None:
        self.left -= count
        if self._whole:
            self._whole.spend(count)
        if self.left < 0:
            raise OutOfStepsError


def explore(root: Branches) -> Iterator[None]:
    """Pauses at each point, so that the caller can stop. A search may go deeper than Python's stack."""
    path = [root]
    while path:
        if (below := next(path[-1], None)) is None:
            path.pop()
        else:
            path.append(below)
        yield
