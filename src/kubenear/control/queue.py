"""The pods that wait for a decision.

A pod is ready, parked or cooling. A rejected pod is parked until a change wakes it, and then cools for
what is left of its backoff. A woken pod need not finish cooling if nothing is ready, or only pods of
lower priority, which could take the room that woke it. A pod whose binding failed always must.
"""

import heapq
import math
from dataclasses import dataclass
from itertools import count

from kubenear.model.pod import Pod

_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 1.0, 10.0


@dataclass(slots=True)
class _Waiting:
    pod: Pod
    arrival: int
    failures: int = 0
    not_before: float = 0.0
    ticket: int = -1
    """That of its one valid place in a heap. Places with other tickets are stale."""


class PodQueue:
    def __init__(self) -> None:
        self._pods: dict[str, _Waiting] = {}
        self._parked: set[str] = set()
        self._sociable: set[str] = set()
        self._tickets = count()
        self._overtaking_since = math.inf
        # Heaps of (order, ticket, key).
        self._ready: list[tuple[float, int, str]] = []
        self._woken: list[tuple[float, int, str]] = []
        self._cooling: list[tuple[float, int, str]] = []

    def __len__(self) -> int:
        return len(self._pods)

    @property
    def parked(self) -> int:
        return len(self._parked)

    def offer(self, pod: Pod) -> None:
        """A new pod, or a new state of a known one. Either deserves an attempt."""
        waiting = self._pods.get(pod.key)
        if waiting is None:
            self._push(self._ready, -pod.priority, self._pods.setdefault(pod.key, _Waiting(pod, next(self._tickets))))
        elif waiting.pod != pod:
            waiting.pod = pod
            self._wake(pod.key)

    def discard(self, key: str) -> None:
        self._pods.pop(key, None)
        self._parked.discard(key)
        self._sociable.discard(key)

    def pop(self, now: float) -> Pod | None:
        """The next pod to try. It stays known until it is discarded, and must then be parked or retried."""
        while (waiting := self._first(self._cooling)) and waiting.not_before <= now:
            self._push(self._ready, -waiting.pod.priority, waiting)
        ready, woken = self._first(self._ready), self._first(self._woken)
        if ready and woken and woken.pod.priority > ready.pod.priority:
            # Constant change wakes the same pods again and again, and they must not starve the rest.
            self._overtaking_since = min(self._overtaking_since, now)
            ready = ready if now - self._overtaking_since >= _FIRST_BACKOFF_SECONDS else None
        else:
            self._overtaking_since = math.inf
        if (chosen := ready or woken) is None:
            return None
        chosen.ticket = -1
        return chosen.pod

    def park(self, key: str, now: float, sociable: bool) -> None:
        """A sociable pod is one that another pod's arrival could let in."""
        if sociable:
            self._sociable.add(key)
        self._back_off(self._pods[key], now)
        self._parked.add(key)

    def retry(self, key: str, now: float) -> None:
        waiting = self._pods[key]
        self._back_off(waiting, now)
        self._push(self._cooling, waiting.not_before, waiting)

    def wake(self, only_sociable: bool) -> None:
        for key in sorted(self._sociable if only_sociable else self._parked, key=lambda key: self._pods[key].arrival):
            self._wake(key)

    def next_due(self) -> float | None:
        return self._cooling[0][0] if self._cooling else None

    def _wake(self, key: str) -> None:
        if key in self._parked:
            self._parked.remove(key)
            self._sociable.discard(key)
            waiting = self._pods[key]
            self._push(self._cooling, waiting.not_before, waiting)
            heapq.heappush(self._woken, (-waiting.pod.priority, waiting.ticket, key))

    def _back_off(self, waiting: _Waiting, now: float) -> None:
        waiting.not_before = now + min(_FIRST_BACKOFF_SECONDS * 2 ** min(waiting.failures, 8), _LONGEST_BACKOFF_SECONDS)
        waiting.failures += 1

    def _push(self, heap: list[tuple[float, int, str]], order: float, waiting: _Waiting) -> None:
        waiting.ticket = next(self._tickets)
        heapq.heappush(heap, (order, waiting.ticket, waiting.pod.key))

    def _first(self, heap: list[tuple[float, int, str]]) -> _Waiting | None:
        """The pod at the top of a heap, once the stale places above it are gone."""
        while heap:
            waiting = self._pods.get(heap[0][2])
            if waiting and waiting.ticket == heap[0][1]:
                return waiting
            heapq.heappop(heap)
        return None
