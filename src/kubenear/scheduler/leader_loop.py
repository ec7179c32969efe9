"""One term as the leader: decide and write. It starts from what the watches show, and leaves nothing else behind."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from kubenear.control.actions import UNSCHEDULABLE, Action, Evict, EvictGroup, Reject
from kubenear.kube.client import Client
from kubenear.kube.writes import Event
from kubenear.model.diagnostic import counted
from kubenear.scheduler.cluster_feed import ClusterFeed
from kubenear.scheduler.decision_log import log_action
from kubenear.scheduler.executor import Executor
from kubenear.scheduler.group_evictor import GroupEvictor
from kubenear.scheduler.matrix_status import MatrixStatus
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.search_process import SearchProcess
from kubenear.scheduler.settings import Settings
from kubenear.scheduler.writer import ApiWriter

_MOST_UNSETTLED = 192
"""Decisions that wait to be written grow stale, and keep a pod of higher priority waiting."""
_TURN_SECONDS = 0.01
_STALE_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 5.0

log = logging.getLogger("kubenear")


class LeaderLoop:
    def __init__(self, client: Client, settings: Settings, cluster: ClusterFeed, metrics: Metrics) -> None:
        self._client, self._settings, self._metrics = client, settings, metrics
        self._core, self._feed, self._has_news = cluster.core, cluster.matrix, cluster.has_news
        self.is_fresh, self.stale, self._watches = cluster.is_fresh, cluster.stale, cluster.watches
        self.has_begun = False

    async def run(self, catch_up: bool) -> None:
        """Runs until it is cancelled. `catch_up` says that another leader may have written since the lists began."""
        core, settings = self._core, self._settings
        if catch_up:
            await self._watches.catch_up()
            core.reset(time.monotonic())
        core.resume_groups()
        self._writer = writer = ApiWriter(self._client, settings.name, self._metrics, self._progressed)
        self._executor = Executor(writer, core, settings.name, self._metrics, self.is_fresh)
        self._evictor = GroupEvictor(writer, core, self._metrics, self.is_fresh)
        self._status = MatrixStatus(self._feed, writer, core.cluster)
        self._metrics.core, self._feed.listener = core, self._matrix_changed
        self._matrix_changed(self._feed.fault_events())
        self.has_begun = True
        log.info(
            "ready: %s, %s waiting",
            counted(len(core.cluster.nodes), "node"),
            counted(len(core.queue), "pod"),
        )
        self._search_process = SearchProcess(core.searches, self._has_news.set)
        try:
            await self._dispatch()
        finally:
            self._search_process.close()
            try:
                await self._drain()
            finally:
                self._metrics.core, self._feed.listener = None, lambda _: None
                await writer.close()
                core.reset(time.monotonic())

    async def _drain(self) -> None:
        """Finish what has been decided, so that no group is left half bound, and no Event is lost."""
        give_up = time.monotonic() + _DRAIN_SECONDS
        while self._client.may_write() and time.monotonic() < give_up:
            self._writer.release_events()
            if self._writer.is_idle and not self._executor.unsettled and not self._evictor.unsettled:
                return
            await asyncio.sleep(0.01)

    def _progressed(self) -> None:
        if self._executor.unsettled <= _MOST_UNSETTLED // 2 and self._core.queue.has_undecided():
            self._has_news.set()

    def _matrix_changed(self, events: list[Event]) -> None:
        cache, current = self._core.cache, self._feed.current
        if current != cache.cluster.matrix:
            cache.set_matrix(current)
            if current:
                for message in cache.cluster.network.warnings():
                    log.warning("%s", message)
        if not self._settings.dry_run:
            self._status.publish(events)
        self._has_news.set()

    async def _dispatch(self) -> None:
        was_fresh = True
        while True:
            self._has_news.clear()
            fresh = self.is_fresh()
            if fresh != was_fresh:
                log.warning("%s", "binding again" if fresh else f"not binding: stale {', '.join(self.stale())}")
                was_fresh = fresh
            more_are_due = fresh and self._turn()
            self._search_process.start_next()
            while self._core.life.faults:
                log.error("kubenear failed on a group's reservation or restart", exc_info=self._core.life.faults.pop())
            if more_are_due:
                await asyncio.sleep(0)
                continue
            due = self._core.next_due()
            wait = min(1, max(0.01, due - time.monotonic())) if fresh else _STALE_POLL_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_news.wait()

    def _turn(self) -> bool:
        """Decide for a moment. True if more pods are due."""
        started = now = time.monotonic()
        self._core.life.times.epoch_offset = time.time() - now
        while self._executor.unsettled < _MOST_UNSETTLED and self._client.may_write():
            if (actions := self._core.decide(now)) is None:
                return False
            before, now = now, time.monotonic()
            if actions:
                self._act(actions, before, now)
            if now - started > _TURN_SECONDS:
                return True
        return False

    def _act(self, actions: Sequence[Action], started: float, now: float) -> None:
        self._core.rest(actions, now - started, now)
        self._metrics.decision.observe(now - started)
        for action in actions:
            if isinstance(action, Reject):
                self._metrics.attempted("unschedulable" if action.reason == UNSCHEDULABLE else "error", now - started)
            if isinstance(action, Reject) or self._settings.dry_run:
                log_action(action, done=False)
        if self._settings.dry_run:
            self._as_if_preempted(actions)
            return
        self._executor.carry_out(actions, started)
        for action in actions:
            if isinstance(action, EvictGroup):
                self._evictor.start(action)

    def _as_if_preempted(self, actions: Sequence[Action]) -> None:
        """In a dry run no watch shows the victims leaving, and the log should still say what would follow."""
        for action in actions:
            if isinstance(action, Evict):
                self._core.life.restarts.note_preempted(action.victim)
