"""The one budget that all the trial placements of a group share, in an explanation."""

import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit

_STEPS = 650_000
_LEAST_STEPS = 10_000
"""What each trial gets even when the budget is spent. It is enough for one that needs no real search."""


class GroupTrials:
    def __init__(self) -> None:
        memo: dict[Hashable, object] = {}
        self._limit = WorkLimit(_STEPS, memo)
        self.no_limit = WorkLimit(sys.maxsize, memo)
        """For the decision that is being explained. The trials then need not repeat its packings."""
        self.unfinished: list[str] = []
        """A phrase for each remedy of which it is not known whether it helps."""

    def next_limit(self) -> WorkLimit:
        """The limit for one placement of the group."""
        self._limit.left = max(self._limit.left, _LEAST_STEPS)
        return self._limit

    @contextmanager
    def trying(self, remedy: str) -> Iterator[None]:
        """If a placement in the block passes its limit, the block ends there, and the remedy is `unfinished`."""
        try:
            yield
        except TooMuchWorkError:
            if remedy not in self.unfinished:
                self.unfinished.append(remedy)
