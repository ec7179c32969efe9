"""List, watch, decide and write, until cancelled."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any

from kubenear.control.dispatcher import UNSCHEDULABLE, Bind, Dispatcher, Reject
from kubenear.kube import writes
from kubenear.kube.client import Client, StatusError
from kubenear.kube.listing import Listing, list_kind
from kubenear.kube.watching import follow
from kubenear.manifests.kinds import KINDS, Entry, Kind
from kubenear.manifests.served import ServedReader
from kubenear.model.diagnostic import ClusterError, Diagnostic, counted
from kubenear.model.network import Matrix
from kubenear.scheduler.monitoring import Monitor

# The TopologyMatrix outranks the ConfigMap, so it comes first: a ConfigMap alone must never have been in force.
_WATCHED = (
    "Node Namespace Service ReplicationController ReplicaSet StatefulSet PersistentVolumeClaim PersistentVolume "
    "StorageClass CSINode CSIDriver CSIStorageCapacity VolumeAttachment TopologyMatrix ConfigMap Pod"
)
_MOST_WRITES = 32
_MOST_UNWRITTEN = 512
_BIND_PAUSES = (0.2, 1.0, 3.0)
_TURN_SECONDS = 0.005

log = logging.getLogger("kubenear")


class Loop:
    def __init__(self, client: Client, dispatcher: Dispatcher, monitor: Monitor) -> None:
        self._client, self._dispatcher, self._monitor = client, dispatcher, monitor
        self._stirred = asyncio.Event()
        self._slots = asyncio.Semaphore(_MOST_WRITES)
        self._last_write: dict[str, asyncio.Task[None]] = {}
        self._matrix_news: tuple[Matrix | None, str | None] = (None, None)

    async def run(self) -> None:
        """Raises ClusterError if the first lists fail. After them, it rides out what it can."""
        kinds, reader = [KINDS[name] for name in _WATCHED.split()], ServedReader()
        listings = await asyncio.gather(
            *(list_kind(self._client, kind, reader) for kind in kinds), return_exceptions=True
        )
        versions = []
        for kind, listing in zip(kinds, listings, strict=True):
            if isinstance(listing, BaseException):
                raise listing
            self.replace(kind, listing)
            versions.append(listing.version)
        del listings
        cluster, queue = self._dispatcher.cluster, self._dispatcher.queue
        log.info("ready: %s, %s waiting", counted(len(cluster.nodes), "node"), counted(len(queue), "pod"))
        self._monitor.ready = True
        async with asyncio.TaskGroup() as self._tasks:
            for kind, version in zip(kinds, versions, strict=True):
                self._tasks.create_task(follow(self._client, kind, reader, version, self))
            await self._dispatch()

    def replace(self, kind: Kind, listing: Listing) -> None:
        self._dispatcher.replace_kind(kind.name, listing.entries)
        self._observed(listing.entries[0] if listing.entries else None, listing.warnings)

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None:
        self._dispatcher.observe(entry.identity, None if deleted else entry.value)
        self._observed(None if deleted else entry, [] if deleted else warnings)

    def _observed(self, entry: Entry | None, warnings: list[Diagnostic]) -> None:
        self._stirred.set()
        for warning in warnings:
            log.warning("%s", warning)
        current, (told, told_fault) = self._dispatcher.cluster.matrix, self._matrix_news
        fault = entry.value.fault if entry and isinstance(entry.value, Matrix) else told_fault
        self._matrix_news = current, fault
        if fault and fault != told_fault:
            effect = "the last good one stays in force" if current and not current.fault else "pods that need it wait"
            log.warning("%s; %s", fault, effect)
        if current is not told and not (current and current.fault):
            log.info(
                "distances come from %s", f"matrix {current.version or 'with no version'}" if current else "labels"
            )
            for message in self._dispatcher.cluster.network.warnings():
                log.warning("%s", message)

    async def _dispatch(self) -> None:
        while True:
            self._stirred.clear()
            started, idle = time.monotonic(), False
            while not idle and (now := time.monotonic()) - started < _TURN_SECONDS:
                action = self._dispatcher.next_action(now) if len(self._last_write) < _MOST_UNWRITTEN else None
                if action:
                    self._monitor.decision_seconds.observe(time.monotonic() - now)
                    self._act(action)
                idle = action is None
            due = self._dispatcher.queue.next_due()
            try:
                async with asyncio.timeout(
                    0 if not idle else None if due is None else max(0.01, due - time.monotonic())
                ):
                    await self._stirred.wait()
            except TimeoutError:
                pass

    def _act(self, action: Bind | Reject) -> None:
        if isinstance(action, Bind):
            self._write(action.pod.key, self._bind(action))
            return
        self._monitor.attempted("unschedulable" if action.reason == UNSCHEDULABLE else "error")
        if action.news:
            log.info("%s waits: %s", action.pod.key, action.message)
            self._write(action.pod.key, self._report(action))

    def _write(self, key: str, write: Coroutine[Any, Any, None]) -> None:
        """One pod's writes keep their order, or an old condition could land on top of its binding."""
        earlier = self._last_write.get(key)

        async def in_turn() -> None:
            if earlier:
                await earlier
            await write

        def done(task: asyncio.Task[None]) -> None:
            write.close()
            if self._last_write.get(key) is task:
                del self._last_write[key]
            self._stirred.set()

        self._last_write[key] = self._tasks.create_task(in_turn())
        self._last_write[key].add_done_callback(done)

    async def _bind(self, binding: Bind) -> None:
        """While it is unknown whether a binding arrived, the pod keeps its room and the same one is sent again."""
        cause = ""
        for pause in (0, *_BIND_PAUSES):
            await asyncio.sleep(pause)
            try:
                async with self._slots:
                    if not self._dispatcher.is_assumed(binding):
                        return
                    await writes.bind(self._client, binding.pod, binding.node, binding.annotations)
            except ClusterError as error:
                cause, status = str(error), error.status if isinstance(error, StatusError) else 500
                if status == 409 and "is already assigned" in cause:
                    return
                if status < 500 and status != 429:
                    break
            else:
                self._monitor.attempted("scheduled")
                log.info("bound %s to %s", binding.pod.key, binding.node)
                return
        if rejection := self._dispatcher.binding_failed(binding, cause, time.monotonic()):
            self._act(rejection)

    async def _report(self, rejection: Reject) -> None:
        pod = rejection.pod
        try:
            async with self._slots:
                if self._dispatcher.is_waiting(pod):
                    await writes.mark_unscheduled(
                        self._client, pod, rejection.reason, rejection.message, rejection.transition
                    )
        except ClusterError as error:
            if not (isinstance(error, StatusError) and error.status == 404):
                log.warning("cannot set the condition of %s: %s", pod.key, error)
                await asyncio.sleep(_BIND_PAUSES[-1])
                self._dispatcher.report_failed(rejection)
