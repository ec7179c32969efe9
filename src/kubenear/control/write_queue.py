"""The order of writes. Bindings go first, but no condition or Event waits for ever behind them."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_REPORT_SECONDS, _EVENT_SECONDS = 2.0, 10.0
_MOST_EVENTS = 50_000


class Lane(Generic[T]):
    """A newer write under the same key takes the place, and the age, of one that has not been sent."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.waiting: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()

    def put(self, key: Hashable, write: T, now: float) -> None:
        self.waiting[key] = self.waiting[key][0] if key in self.waiting else now, write

    def is_overdue(self, now: float) -> bool:
        return bool(self.waiting) and now - next(iter(self.waiting.values()))[0] >= self._patience

    def pop(self) -> T:
        return self.waiting.popitem(last=False)[1][1]


class WriteQueue(Generic[T]):
    def __init__(self) -> None:
        self.urgent: deque[T] = deque()
        self.reports: Lane[T] = Lane(_REPORT_SECONDS)
        self.events: Lane[T] = Lane(_EVENT_SECONDS)
        self.dropped_events = 0
        self._turn = 0

    def __len__(self) -> int:
        return len(self.urgent) + len(self.reports.waiting) + len(self.events.waiting)

    def pop(self, now: float) -> T | None:
        while len(self.events.waiting) > _MOST_EVENTS:
            self.events.pop()
            self.dropped_events += 1
        self._turn += 1
        # Conditions can be rewritten without end, so even overdue ones only take turns.
        if self._turn % 4 == 0 and self.reports.is_overdue(now):
            return self.reports.pop()
        if self._turn % 16 != 1 and self.events.is_overdue(now):
            return self.events.pop()
        if self.urgent:
            return self.urgent.popleft()
        return next((lane.pop() for lane in (self.reports, self.events) if lane.waiting), None)
