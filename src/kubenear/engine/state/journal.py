"""Recent changes, and the derived state that catches up from them."""

from typing import Generic, TypeVar

from kubenear.model.pod import Pod

T = TypeVar("T")

PodChange = tuple[Pod, int | None, int]
"""A pod, the row of its node (None if the node is unknown), and 1 for an arrival or -1 for a departure."""

_KEPT = 4096


class Journal(Generic[T]):
    def __init__(self) -> None:
        self.end = 0
        """How many changes there have ever been."""
        self.changes: list[T] = []

    def record(self, change: T) -> None:
        self.end += 1
        self.changes.append(change)
        if len(self.changes) > 2 * _KEPT:
            del self.changes[:_KEPT]


class Cursor(Generic[T]):
    """One reader's place in a journal."""

    def __init__(self, journal: Journal[T]) -> None:
        self._journal = journal
        self._seen = -1 << 62

    def advance(self) -> list[T] | None:
        """The changes since the last call, oldest first. None at the first call, or if some are no longer kept."""
        journal = self._journal
        behind, self._seen = journal.end - self._seen, journal.end
        return journal.changes[len(journal.changes) - behind :] if behind <= len(journal.changes) else None


class IncrementalState:
    """State derived from the placed pods. It is brought up to date only when it is needed.

    It holds nodes' rows, so it has to be thrown away when the cluster's epoch changes.
    """

    rebuild_after = 16
    """With more changes than this to catch up on, starting again is quicker."""

    def __init__(self, journal: Journal[PodChange]) -> None:
        self._journal = journal
        self._seen = -1 << 62

    def sync(self) -> None:
        journal = self._journal
        if behind := journal.end - self._seen:
            self._seen = journal.end
            if behind > self.rebuild_after or behind > len(journal.changes):
                self.rebuild()
            else:
                self.follow(journal.changes[-behind:])

    def rebuild(self) -> None:
        """Work the state out from the pods that are placed now."""
        raise NotImplementedError

    def follow(self, changes: list[PodChange]) -> None:
        """Take in the changes since the last `sync`, oldest first."""
        self.rebuild()
