"""Keeping up with the cluster, and knowing when we do not.

A watch stays open for minutes. One that has brought nothing for a while is probed: a short second watch from the same
resourceVersion shows whether there was anything to bring. If there was, or if the probe does not end either, the watch
has gone silent.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from kubenear.kube.client import WATCH_GRACE_SECONDS, Client, StatusError
from kubenear.kube.discovery import in_served_version
from kubenear.kube.listing import Listing, collection, list_kind, list_kinds, listing_after_refusal
from kubenear.kube.probing import PROBE_SECONDS, current_version, has_reached, last_change_after
from kubenear.manifests.entries import Entry
from kubenear.manifests.from_server import ServedReader, version_of
from kubenear.manifests.kinds import Kind
from kubenear.model.diagnostic import ClusterError, Diagnostic
from kubenear.model.identity import GroupKind

_POLL_SECONDS = 5
"""How often to look for a kind that cannot be watched, such as a custom resource not yet installed."""
_WATCH_SECONDS = (300, 600)
_QUIET_SECONDS, _QUIET_SECONDS_IF_OPTIONAL = 7, 54
"""How long a watch may bring nothing before it is probed: one of nodes or pods, and one of any other kind."""
_CATCH_UP_POLL_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 3
_MUST_LIST_AGAIN = (403, 404, 410, 504)

log = logging.getLogger("kubenear")


class Observer(Protocol):
    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        """Fresh lists: whatever one lacks has been deleted."""

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None: ...


class Watches:
    """A kind that is missing or forbidden has no watch. It counts as fresh, and is listed again every few seconds."""

    def __init__(self, client: Client, kinds: Iterable[Kind], observer: Observer) -> None:
        self._client, self._observer, self._reader = client, observer, ServedReader()
        self._kinds = list(kinds)
        self._versions: dict[GroupKind, str | None] = {}
        """The resourceVersion to watch each kind from, or None if it must be listed."""
        self._refused_watches: set[GroupKind] = set()
        self._heard_at = {kind.group_kind: -math.inf for kind in self._kinds}
        self._good_until = {kind.plural: -math.inf for kind in self._kinds}
        self.fresh_until = -math.inf
        """On the monotonic clock. After this, something may have happened that we have not seen."""

    def stale(self) -> list[str]:
        now = time.monotonic()
        return [plural for plural, until in self._good_until.items() if until <= now]

    async def start(self) -> None:
        """Raises ClusterError if a list fails."""
        self._take(await list_kinds(self._client, self._kinds, self._reader))

    async def follow(self) -> None:
        """Runs until it is cancelled. A kind that `start` has not listed is listed first, with retries."""
        async with asyncio.TaskGroup() as tasks:
            for kind in self._kinds:
                tasks.create_task(self._follow(kind))

    async def catch_up(self) -> None:
        """Return once the observer has been told of every earlier write to the kinds that a scheduler writes.

        `follow` must be running. Failures are retried without end.
        """
        await asyncio.gather(*(self._catch_up(kind) for kind in self._kinds if kind.write_rights))

    async def _catch_up(self, kind: Kind) -> None:
        failures = _Failures(kind.plural)
        # A kind that is missing or forbidden is trusted for ever, and has no watch that could catch up.
        while self._good_until[kind.plural] != math.inf:
            try:
                async with self._client.on_one_connection() as client:
                    if await self._has_caught_up(client, kind):
                        return
            except ClusterError as error:
                await asyncio.sleep(failures.failed(error))

    async def _has_caught_up(self, client: Client, kind: Kind) -> bool:
        """True if the watch passes the kind's current resourceVersion, or a probe finds that it has missed nothing.

        The consistent list brings one API server's watch cache up to date, so the probe must go to that same server.
        """
        target = await current_version(client, kind)
        version = self._versions[kind.group_kind]
        if version is None:
            await asyncio.sleep(PROBE_SECONDS)
            return False
        probe = asyncio.create_task(last_change_after(client, kind, version))
        try:
            while not has_reached(self._versions[kind.group_kind], target):
                if probe.done():
                    return probe.result() is None
                await asyncio.sleep(_CATCH_UP_POLL_SECONDS)
            return True
        finally:
            await _cancel(probe)

    def _take(self, listings: list[tuple[Kind, Listing]]) -> None:
        self._observer.replace(listings)
        for kind, listing in listings:
            self._versions[kind.group_kind] = listing.version
            self._trust(kind, WATCH_GRACE_SECONDS if listing.version else math.inf)

    def _trust(self, kind: Kind, seconds: float) -> None:
        self._good_until[kind.plural] = time.monotonic() + seconds
        self.fresh_until = min(self._good_until.values())

    async def _follow(self, as_declared: Kind) -> None:
        kind, failures = as_declared, _Failures(as_declared.plural)
        was_missing = kind.group_kind in self._versions and self._versions[kind.group_kind] is None
        pause = _POLL_SECONDS if was_missing else 0.0
        while True:
            await asyncio.sleep(pause * random.uniform(1, 1.25))
            try:
                if self._versions.get(kind.group_kind) is None:
                    kind = await in_served_version(self._client, as_declared)
                    self._take([(kind, await self._list(kind))])
                    pause = 0 if self._versions[kind.group_kind] else _POLL_SECONDS
                else:
                    pause = await self._watch_once(kind, catching_up=failures.last_request_failed)
                    failures.reset_backoff()
                failures.succeeded(is_watched=self._versions[kind.group_kind] is not None)
            except Exception as error:  # Not even a fault of ours that one object brings out may end the watch.
                self._trust(kind, -math.inf)
                if isinstance(error, StatusError) and error.status in _MUST_LIST_AGAIN:
                    self._versions[kind.group_kind] = None
                pause = failures.failed(error)

    async def _list(self, kind: Kind) -> Listing:
        """A kind that may be listed but not watched counts as forbidden, since its list would be stale at once."""
        if kind.group_kind in self._refused_watches:
            try:
                async for _ in self._client.events(*collection(kind), seconds=1):
                    pass
            except StatusError as error:
                return await listing_after_refusal(self._client, kind, error)
            self._refused_watches.discard(kind.group_kind)
        return await list_kind(self._client, kind, self._reader)

    async def _watch_once(self, kind: Kind, catching_up: bool) -> float:
        """Returns how long to pause before the next watch."""
        started = time.monotonic()
        try:
            if catching_up:
                # A short watch brings what was missed, and its end proves soon that nothing else was.
                await self._stream(kind, PROBE_SECONDS)
            else:
                await self._stream_until_silent(kind)
        except StatusError as error:
            if error.status == 403 and kind.optional:
                self._refused_watches.add(kind.group_kind)
            raise
        self._trust(kind, WATCH_GRACE_SECONDS)
        return 0 if time.monotonic() - started > 0.5 else 0.2

    async def _stream(self, kind: Kind, seconds: int) -> None:
        path, query = collection(kind)
        query["resourceVersion"] = self._versions[kind.group_kind] or ""
        async for events in self._client.events(path, query, seconds, self._reader.decoder(kind)):
            self._heard_at[kind.group_kind] = time.monotonic()
            for event in events:
                self._apply(kind, event)

    async def _stream_until_silent(self, kind: Kind) -> None:
        tasks = (
            asyncio.create_task(self._stream(kind, random.randint(*_WATCH_SECONDS))),
            asyncio.create_task(self._check_for_silence(kind)),
        )
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await _cancel(*tasks)

    async def _check_for_silence(self, kind: Kind) -> None:
        """Trust the kind for as long as its watch shows signs of life. Ends only by raising ClusterError."""
        quiet = _QUIET_SECONDS_IF_OPTIONAL if kind.optional else _QUIET_SECONDS
        alive_at = time.monotonic()
        while True:
            left = alive_at + quiet - time.monotonic()
            self._trust(kind, left + PROBE_SECONDS + WATCH_GRACE_SECONDS)
            await asyncio.sleep(left)
            if self._heard_at[kind.group_kind] > alive_at:
                alive_at = self._heard_at[kind.group_kind]
            else:
                await self._probe(kind)
                alive_at = time.monotonic()

    async def _probe(self, kind: Kind) -> None:
        """Raises ClusterError unless the watch has missed nothing."""
        version = self._versions[kind.group_kind] or ""
        try:
            if await last_change_after(self._client, kind, version):
                # The change may have been made just now.
                await asyncio.sleep(PROBE_SECONDS)
                if self._versions[kind.group_kind] == version:
                    raise ClusterError("the watch has gone silent")
        except ClusterError as error:
            if not isinstance(error, StatusError):
                # Whatever has silenced this watch may have silenced others, which are probed less often.
                self._client.close_watches()
            raise

    def _apply(self, kind: Kind, event: dict[str, Any]) -> None:
        item = event["object"]
        if event["type"] == "ERROR":
            raise StatusError(item.get("code", 500), item.get("message", "the watch failed"))
        self._versions[kind.group_kind] = version_of(item)
        if event["type"] != "BOOKMARK":
            entry, warnings = self._reader.read(kind, item)
            if entry:
                self._observer.update(entry, event["type"] == "DELETED", warnings)


async def _cancel(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class _Failures:
    """Logs the failures of one kind's lists and watches, and says how long to back off."""

    def __init__(self, plural: str) -> None:
        self._plural = plural
        self.last_request_failed = False
        self._logged: str | None = None
        self._expiries = self._others = 0
        """Since the last good watch. A 410 after an outage shows that the server is back, so it is counted apart."""

    def failed(self, error: Exception) -> float:
        """Returns the seconds to wait."""
        self.last_request_failed = True
        if isinstance(error, StatusError) and error.status == 410:
            log.info("listing %s again, as their history has expired", self._plural)
            self._expiries += 1
            count = self._expiries
        else:
            if self._logged != str(error):
                self._logged = str(error)
                log.warning("watching %s: %s", self._plural, error)
            self._others += 1
            count = self._others
        backoff: float = min(0.05 * 2 ** min(count, 9), _LONGEST_PAUSE_SECONDS)
        return max(backoff, error.retry_after or 0) if isinstance(error, ClusterError) else backoff

    def succeeded(self, is_watched: bool) -> None:
        if self._logged and is_watched:
            log.info("watching %s again", self._plural)
        self.last_request_failed, self._logged = False, None

    def reset_backoff(self) -> None:
        self._expiries = self._others = 0
