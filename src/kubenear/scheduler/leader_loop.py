"""One term as the leader: list, watch, decide and write. It starts from nothing, and leaves nothing behind."""

import asyncio
import gc
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from kubenear.control.actions import UNSCHEDULABLE, Action, Reject
from kubenear.control.scheduler import SchedulerCore
from kubenear.inputs import SchedulerConfig
from kubenear.kube.client import Client
from kubenear.kube.watching import Watches
from kubenear.kube.writes import Event
from kubenear.manifests.kinds import KINDS, Watched, watched_kinds
from kubenear.model.diagnostic import counted
from kubenear.model.identity import GroupKind, Identity
from kubenear.scheduler.decision_log import log_action
from kubenear.scheduler.executor import Executor
from kubenear.scheduler.matrix_status import MatrixStatus
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.settings import Settings
from kubenear.scheduler.writer import ApiWriter
from kubenear.serving.matrix_feed import MatrixFeed
from kubenear.serving.watch_handler import WatchHandler

_MOST_UNSETTLED = 192
"""Decisions that wait to be written grow stale, and keep a pod of higher priority waiting."""
_TURN_SECONDS = 0.01
_STALE_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 5.0

log = logging.getLogger("kubenear")


class LeaderLoop:
    def __init__(
        self, client: Client, settings: Settings, rules: SchedulerConfig, feed: MatrixFeed, metrics: Metrics
    ) -> None:
        self._client, self._settings, self._feed, self._metrics = client, settings, feed, metrics
        self._core = SchedulerCore(settings.name, rules.profiles, rules.levels, settings.preemption)
        self._unreadable: frozenset[GroupKind] = frozenset()
        handler = WatchHandler(self._core.cache, self._observe, self._set_unreadable)
        kinds = watched_kinds(Watched.ALWAYS)
        if settings.preemption:
            kinds += watched_kinds(Watched.FOR_PREEMPTION)
        self._own_watches = Watches(client, kinds, handler)
        self._watches = [self._own_watches, feed.watches] if feed.watches else [self._own_watches]
        self._has_news = asyncio.Event()
        self.has_listed = False

    def is_fresh(self) -> bool:
        now = time.monotonic()
        return all(now < each.fresh_until for each in self._watches)

    def stale(self) -> list[str]:
        return [plural for each in self._watches for plural in each.stale()]

    async def run(self) -> None:
        """Runs until it is cancelled. Raises ClusterError if the first lists fail."""
        core, settings = self._core, self._settings
        await self._own_watches.start()
        core.resume_groups()
        self._writer = writer = ApiWriter(self._client, settings.name, self._metrics, self._progressed)
        self._executor = Executor(writer, core, settings.name, self._metrics, self.is_fresh)
        self._status = MatrixStatus(self._feed, writer, core.cluster)
        self._metrics.core, self._feed.listener = core, self._matrix_changed
        self._matrix_changed(self._feed.fault_events())
        # What was listed stays for long, and scanning it again and again would be most of the collector's work.
        gc.collect()
        gc.freeze()
        self.has_listed = True
        log.info(
            "ready: %s, %s waiting",
            counted(len(core.cluster.nodes), "node"),
            counted(len(core.queue), "pod"),
        )
        deciding = asyncio.create_task(self._dispatch())
        watching = asyncio.create_task(self._own_watches.follow())
        try:
            done, _ = await asyncio.wait((deciding, watching), return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            deciding.cancel()
            try:
                await self._drain()
            finally:
                watching.cancel()
                self._metrics.core, self._feed.listener = None, lambda _: None
                await asyncio.gather(writer.close(), deciding, watching, return_exceptions=True)
                gc.unfreeze()

    async def _drain(self) -> None:
        """Finish what has been decided, so that no group is left half bound, and no Event is lost."""
        give_up = time.monotonic() + _DRAIN_SECONDS
        while self._client.may_write() and time.monotonic() < give_up:
            if self._writer.is_idle and not self._executor.unsettled:
                return
            await asyncio.sleep(0.01)

    def _observe(self, identity: Identity, value: object, version: str) -> None:
        self._core.observe(identity, value, time.monotonic(), version)
        self._has_news.set()

    def _set_unreadable(self, kinds: frozenset[GroupKind]) -> None:
        for kind in KINDS.values():
            if kind.group_kind in kinds - self._unreadable:
                for_preemption = kind.watched is Watched.FOR_PREEMPTION
                effect = "preemption is off" if for_preemption else "pods that need them stay Pending"
                log.warning("kubenear may not list and watch %s, so %s", kind.plural, effect)
            elif kind.group_kind in self._unreadable - kinds:
                log.info("kubenear may now list and watch %s", kind.plural)
        self._unreadable = kinds
        self._core.set_unreadable(kinds)
        self._has_news.set()

    def _progressed(self) -> None:
        if self._executor.unsettled <= _MOST_UNSETTLED // 2:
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
            if fresh and self._turn():
                await asyncio.sleep(0)
                continue
            due = self._core.queue.next_due() or math.inf
            wait = min(1, max(0.01, due - time.monotonic())) if fresh else _STALE_POLL_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_news.wait()

    def _turn(self) -> bool:
        """Decide for a moment. True if more pods are due."""
        started = now = time.monotonic()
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
        if not self._settings.dry_run:
            self._executor.carry_out(actions, started)
