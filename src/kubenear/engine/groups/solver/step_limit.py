"""Depth-first search with a limit on work.

Work is counted in steps and never in seconds, so the same input gives the same result on any machine. That makes
every charge part of the behaviour: a change to what a search spends can change where a group is placed.
"""

from collections.abc import Hashable, Iterator
from typing import TypeAlias

Branches: TypeAlias = Iterator["Branches"]
"""A point of a search tree, as a generator. It yields its children, and is resumed when each has been explored."""


class OutOfStepsError(Exception):
    """The search was cut short. That proves nothing about whether it has a solution."""


class TooMuchWorkError(Exception):
    """A WorkLimit was reached. Nothing in the engine catches it, so the whole decision is abandoned."""


class Steps:
    """A budget of steps. One step is about the work of one operation on a small array.

    Steps that are spent here are charged to `parent` too, so a part of a search can have its own, smaller limit.
    """

    def __init__(self, allowed: int, parent: "Steps | None" = None) -> None:
        self.left = allowed
        self._parent = parent
        self.memo: dict[Hashable, object] | None = parent.memo if parent else None
        """Results that are kept from one decision to the next, if the WorkLimit above keeps any."""

    def spend(self, count: int) -> None:
        """Raises OutOfStepsError if that overdraws this budget or a parent."""
        self.left -= count
        if self._parent:
            self._parent.spend(count)
        if self.left < 0:
            raise OutOfStepsError

    def raise_if_overdrawn(self) -> None:
        """Call it after catching a child budget's error, to go on only if it was the child alone that ran out."""
        self.spend(0)

    def parents_can_pay(self, count: int) -> bool:
        """Whether so many steps would overdraw no budget above this one. A WorkLimit is not a budget."""
        parent = self._parent
        if parent is None or isinstance(parent, WorkLimit):
            return True
        return parent.left >= count and parent.parents_can_pay(count)

    def spend_again(self, count: int) -> None:
        """As `spend`, for a result from the memo. That takes no work, so the WorkLimit is not charged."""
        self.left -= count
        if self._parent and not isinstance(self._parent, WorkLimit):
            self._parent.spend_again(count)
        if self.left < 0:
            raise OutOfStepsError

    def announce(self, count: int) -> None:
        """Tell the WorkLimit above, if there is one, of work that is about to be done and that no budget pays for."""
        if self._parent:
            self._parent.announce(count)


class WorkLimit(Steps):
    """The most work that a caller will wait for. A decision that stays within it is the same as without it."""

    def __init__(self, allowed: int, memo: dict[Hashable, object] | None = None) -> None:
        super().__init__(allowed)
        self.memo = memo

    def spend(self, count: int) -> None:
        """Raises TooMuchWorkError if that passes the limit."""
        self.left -= count
        if self.left < 0:
            raise TooMuchWorkError

    def announce(self, count: int) -> None:
        self.spend(count)


def explore(root: Branches) -> Iterator[None]:
    """Walk a search tree depth first, and yield after each move so that the caller can stop early.

    The path is kept in a list, because a search may go deeper than Python's stack.
    """
    path = [root]
    while path:
        child = next(path[-1], None)
        if child is None:
            path.pop()
        else:
            path.append(child)
        yield


def explore_all(root: Branches) -> None:
    for _ in explore(root):
        pass
