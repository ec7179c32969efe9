"""The recent arrivals and departures of pods, and the derived state that catches up from them."""

from kubenear.model.pod import Pod

PodChange = tuple[Pod, int | None, int]
"""A pod, the row of its node (None if the node is unknown), and 1 for an arrival or -1 for a departure."""

_KEPT = 4096


class Journal:
    def __init__(self) -> None:
        self.end = 0
        """How many changes there have ever been."""
        self.changes: list[PodChange] = []

    def record(self, change: PodChange) -> None:
        self.end += 1
        self.changes.append(change)
        if len(self.changes) > 2 * _KEPT:
            del self.changes[:_KEPT]


class IncrementalState:
    """State derived from the placed pods. It is brought up to date only when it is needed.

    It holds nodes' rows, so it has to be thrown away when the cluster's epoch changes.
    """

    rebuild_after = 16
    """With more changes than this to catch up on, starting again is quicker."""

    def __init__(self, journal: Journal) -> None:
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
