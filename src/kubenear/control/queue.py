"""The pods that wait for a decision.

As in kube-scheduler, a pod is active, in backoff or unschedulable. From the moment that it is taken for an attempt
it is decided, and stays so until the attempt fails or the watch shows it bound.

    active ─────── pop ──────────────────▶ decided
    decided ────── mark_unschedulable ───▶ unschedulable
    decided ────── put_back ─────────────▶ unschedulable
    decided ────── retry, postpone ──────▶ backoff
    unschedulable ─ wake ────────────────▶ backoff
    backoff ────── its time is up ───────▶ active

A woken pod may be popped before its backoff ends if no pod is active, or only pods of lower priority, which could take
the room that woke it. A pod whose binding failed always has to wait.
"""

import heapq
import math
from collections import Counter
from dataclasses import dataclass
from itertools import count

from kubenear.model.pod import Pod

_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 1.0, 10.0
ACTIVE, BACKOFF, UNSCHEDULABLE, DECIDED = "active", "backoff", "unschedulable", "decided"


@dataclass(slots=True)
class Waiting:
    pod: Pod
    arrival: int
    since: float
    state: str = ACTIVE
    attempts: int = 0
    failures: int = 0
    not_before: float = 0.0
    resting_until: float = 0.0
    """No change makes it due before this."""
    woken_for: set[str] | None = None
    """If it was woken only by room on some nodes, those nodes."""
    ticket: int = -1
    """That of its one valid place in a heap. Places with other tickets are stale."""


class PodQueue:
    def __init__(self) -> None:
        self.waiting: dict[str, Waiting] = {}
        self.incoming: Counter[tuple[str, str]] = Counter()
        """How many pods have entered each state, and why."""
        self._tickets = count()
        self._overtaking_since = math.inf
        # Heaps of (order, ticket, key).
        self._active: list[tuple[float, int, str]] = []
        self._woken: list[tuple[float, int, str]] = []
        self._backoff: list[tuple[float, int, str]] = []

    def __len__(self) -> int:
        return len(self.waiting)

    def offer(self, pod: Pod, now: float) -> bool:
        """A new pod, or a new state of a known one. Either deserves an attempt, and gives True."""
        waiting = self.waiting.get(pod.key)
        if waiting is None:
            self.waiting[pod.key] = waiting = Waiting(pod, next(self._tickets), now)
            self._push(self._active, -pod.priority, waiting, ACTIVE, "UnschedulablePodAdd")
        elif waiting.pod != pod:
            waiting.pod = pod
            self.wake(pod.key, "UnschedulablePodUpdate")
        else:
            return False
        return True

    def promote(self, key: str) -> None:
        """Put an active pod before all the others."""
        if (waiting := self.waiting[key]).state == ACTIVE:
            self._push(self._active, -math.inf, waiting, ACTIVE)

    def discard(self, key: str) -> None:
        if key in self.waiting:
            self.take(key)
            del self.waiting[key]

    def take(self, key: str) -> Waiting:
        """Out of turn, wherever it is. It stays known until it is discarded."""
        waiting = self.waiting[key]
        waiting.state, waiting.ticket = DECIDED, -1
        return waiting

    def pop(self, now: float) -> Pod | None:
        """Take the next pod to try."""
        while (waiting := self._first(self._backoff)) and waiting.not_before <= now:
            self._push(self._active, -waiting.pod.priority, waiting, ACTIVE, "BackoffComplete")
        active, woken = self._first(self._active), self._first(self._woken)
        if active and woken and self._woken[0][0] < self._active[0][0]:
            # Constant change wakes the same pods again and again, and they must not starve the rest.
            self._overtaking_since = min(self._overtaking_since, now)
            if now - self._overtaking_since < _FIRST_BACKOFF_SECONDS:
                active = None
        else:
            self._overtaking_since = math.inf
        chosen = active or woken
        return self.take(chosen.pod.key).pod if chosen else None

    def mark_unschedulable(self, key: str, now: float) -> None:
        waiting = self.waiting[key]
        self._back_off(waiting, now)
        waiting.state, waiting.resting_until = UNSCHEDULABLE, 0.0
        self.incoming[UNSCHEDULABLE, "ScheduleAttemptFailure"] += 1

    def put_back(self, key: str) -> None:
        """A pod that was woken in vain is unschedulable again. It has not been tried, and this counts as no failure."""
        self.waiting[key].state = UNSCHEDULABLE

    def retry(self, key: str, now: float) -> None:
        waiting = self.take(key)
        waiting.woken_for = None
        self._back_off(waiting, now)
        self._push(self._backoff, waiting.not_before, waiting, BACKOFF, "ScheduleAttemptFailure")

    def postpone(self, key: str, until: float) -> None:
        """It has not been tried, and this counts as no failure."""
        waiting = self.waiting[key]
        waiting.not_before, waiting.woken_for = until, None
        self._push(self._backoff, until, waiting, BACKOFF)

    def wake(self, key: str, why: str, node: str | None = None) -> None:
        """With `node`, the change can help only if that node still has room when the pod's turn comes."""
        waiting = self.waiting.get(key)
        if waiting is None:
            return
        if waiting.state == UNSCHEDULABLE:
            waiting.woken_for = set()
            waiting.not_before = waiting.resting_until or waiting.not_before
            self._push(self._backoff, waiting.not_before, waiting, BACKOFF, why)
            if not waiting.resting_until:
                heapq.heappush(self._woken, (-waiting.pod.priority, waiting.ticket, key))
        if node is None:
            waiting.woken_for = None
        elif waiting.woken_for is not None:
            waiting.woken_for.add(node)

    def has_undecided(self) -> bool:
        """Whether any pod is active or in backoff."""
        return bool(self._first(self._active) or self._first(self._backoff))

    def next_due(self) -> float | None:
        return self._backoff[0][0] if self._first(self._backoff) else None

    def _back_off(self, waiting: Waiting, now: float) -> None:
        waiting.not_before = now + min(_FIRST_BACKOFF_SECONDS * 2 ** min(waiting.failures, 8), _LONGEST_BACKOFF_SECONDS)
        waiting.failures += 1

    def _push(
        self, heap: list[tuple[float, int, str]], order: float, waiting: Waiting, state: str, why: str = ""
    ) -> None:
        waiting.ticket, waiting.state = next(self._tickets), state
        heapq.heappush(heap, (order, waiting.ticket, waiting.pod.key))
        if why:
            self.incoming[state, why] += 1
        if len(heap) > 2 * len(self.waiting) + 64:
            # Stale places under one that is not yet due would pile up.
            heap[:] = sorted(each for each in heap if self._is_valid(each))

    def _is_valid(self, place: tuple[float, int, str]) -> bool:
        waiting = self.waiting.get(place[2])
        return waiting is not None and waiting.ticket == place[1]

    def _first(self, heap: list[tuple[float, int, str]]) -> Waiting | None:
        """The pod at the top of a heap, once the stale places above it are gone."""
        while heap and not self._is_valid(heap[0]):
            heapq.heappop(heap)
        return self.waiting[heap[0][2]] if heap else None
