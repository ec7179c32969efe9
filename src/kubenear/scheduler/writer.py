"""Sending writes, a limited number at a time, in the write queue's order."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from kubenear.control.write_queue import WriteQueue
from kubenear.kube.client import Client, NotLeadingError, StatusError
from kubenear.kube.writes import Event
from kubenear.model.diagnostic import ClusterError
from kubenear.scheduler.event_series import EventSeries
from kubenear.scheduler.metrics import Metrics

Write = Callable[[], Awaitable[None]]

_AT_ONCE = 32
_GATHER_SECONDS, _WORKERS_FOR_A_BATCH = 0.25, 4
"""Events are sent in batches, since a process that wakes for each spends more on waking than on the Event."""
_EVENT_PAUSES = (1, 2, 5, 10, 30)

log = logging.getLogger("kubenear")


def status_of(error: ClusterError) -> int:
    """0 if there was no answer."""
    return error.status if isinstance(error, StatusError) else 0


async def pause_after(error: ClusterError, seconds: float) -> None:
    await asyncio.sleep(max(seconds, error.retry_after or 0))


class ApiWriter:
    def __init__(self, client: Client, name: str, metrics: Metrics, progressed: Callable[[], None]) -> None:
        self.client, self._metrics, self._progressed = client, metrics, progressed
        self._series = EventSeries(client, name)
        self._gathered: list[Event] = []
        self._release: asyncio.TimerHandle | None = None
        self.write_queue: WriteQueue[Write] = WriteQueue()
        self._idle: list[asyncio.Future[None]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._warned: set[str] = set()
        for _ in range(_AT_ONCE):
            self.start(self._work())

    @property
    def is_idle(self) -> bool:
        return not self.write_queue and not self._gathered and len(self._idle) == _AT_ONCE

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """For writes that have to wait in between, and so must not hold one of the few places."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    async def close(self) -> None:
        if self._release:
            self._release.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def urgent(self, write: Write) -> None:
        self.write_queue.urgent.append(write)
        self._wake_a_worker()

    async def in_turn(self, write: Write) -> None:
        """Send an urgent write, and return or raise as it does."""
        outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        async def send() -> None:
            try:
                await write()
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(None)

        self.urgent(send)
        await asyncio.shield(outcome)

    def report(self, key: str, write: Write) -> None:
        self.write_queue.reports.put(key, write, time.monotonic())
        self._wake_a_worker()

    def record(self, event: Event) -> None:
        self._gathered.append(event)
        if self._release is None:
            self._release = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self.release_events)

    def release_events(self) -> None:
        """Queue the Events that have been recorded, without waiting for more."""
        if self._release is None:
            return
        self._release.cancel()
        events, self._gathered, self._release = self._gathered, [], None
        for event in events:
            self._series.note(event)
            self._queue_event(event, 0)
        # Each further worker may need a new connection, which only a backlog is worth.
        for _ in range(min(_AT_ONCE, _WORKERS_FOR_A_BATCH + len(self.write_queue.events.waiting) // _AT_ONCE)):
            self._wake_a_worker()

    def _queue_event(self, event: Event, tries: int) -> None:
        write = partial(self._record, event, tries)
        self.write_queue.events.put((event.regarding, event.reason), write, time.monotonic())

    def failed(self, what: str, error: ClusterError) -> None:
        """A missing right is told once."""
        if isinstance(error, StatusError) and error.is_namespace_terminating:
            return  # Its pods are about to go, and no right is missing.
        self._metrics.failed_writes.labels(what).inc()
        if what not in self._warned:
            log.warning("cannot write %s: %s", what, error)
        if status_of(error) == 403:
            self._warned.add(what)

    async def _record(self, event: Event, tries: int) -> None:
        try:
            await self._series.write(event)
        except ClusterError as error:
            if error.is_transient and tries < len(_EVENT_PAUSES):
                self.start(self._record_later(event, tries, error))
            elif status_of(error) not in (404, 409):
                self.failed("an Event", error)

    async def _record_later(self, event: Event, tries: int, error: ClusterError) -> None:
        await pause_after(error, _EVENT_PAUSES[tries])
        if (event.regarding, event.reason) not in self.write_queue.events.waiting:
            self._queue_event(event, tries + 1)
            self._wake_a_worker()

    def _wake_a_worker(self) -> None:
        if self._idle:
            sleeper = self._idle.pop()
            if not sleeper.done():
                sleeper.set_result(None)

    def _next_write(self) -> Write | None:
        dropped_before = self.write_queue.dropped_events
        write = self.write_queue.pop(time.monotonic())
        if self.write_queue.dropped_events > dropped_before:
            self._metrics.dropped_events.inc(self.write_queue.dropped_events - dropped_before)
        return write

    async def _work(self) -> None:
        while True:
            write = self._next_write()
            if write is None:
                sleeper = asyncio.get_running_loop().create_future()
                self._idle.append(sleeper)
                await sleeper
                continue
            try:
                await write()
            except NotLeadingError:
                await asyncio.sleep(0)
            except Exception:  # A fault that one pod brings out must not stop the others.
                log.exception("a write failed")
            self._progressed()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, NotLeadingError):
            log.error("a write failed", exc_info=error)
