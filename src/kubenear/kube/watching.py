"""Keeping up with the cluster, and knowing when we do not.

Each watch asks the server to end it after a few seconds. That end proves that all events so far have come, so a
watch that outlives it has gone silent, however quiet its kind.
"""

import asyncio
import logging
import math
import random
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from kubenear.kube.client import WATCH_GRACE_SECONDS, Client, StatusError
from kubenear.kube.listing import Listing, collection, list_kind, list_kinds
from kubenear.manifests.entries import Entry
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import Kind
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import GroupKind

_POLL_SECONDS = 5
"""How often to look for a kind that cannot be watched, such as a custom resource not yet installed."""
_WATCH_SECONDS = (5, 8)
_LONGEST_PAUSE_SECONDS = 3

log = logging.getLogger("kubenear")


class Observer(Protocol):
    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        """Fresh lists: whatever one lacks has been deleted."""

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None: ...


class Watches:
    def __init__(self, client: Client, kinds: Iterable[Kind], observer: Observer) -> None:
        self._client, self._observer, self._reader = client, observer, ServedReader()
        self._kinds = list(kinds)
        self._versions: dict[GroupKind, str | None] = {}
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
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for kind in self._kinds:
                tasks.create_task(self._follow(kind))

    def _take(self, listings: list[tuple[Kind, Listing]]) -> None:
        self._observer.replace(listings)
        for kind, listing in listings:
            self._versions[kind.group_kind] = listing.version
            self._trust(kind, WATCH_GRACE_SECONDS if listing.version else math.inf)

    def _trust(self, kind: Kind, seconds: float) -> None:
        self._good_until[kind.plural] = time.monotonic() + seconds
        self.fresh_until = min(self._good_until.values())

    async def _follow(self, kind: Kind) -> None:
        pause, caught_up, fault = 0.0 if self._versions[kind.group_kind] else _POLL_SECONDS, True, None
        failures: Counter[bool] = Counter()
        """Since the last good watch. A first 410 after an outage is a sign of life, and is counted apart."""
        while True:
            await asyncio.sleep(pause * random.uniform(1, 1.25))
            try:
                if self._versions[kind.group_kind] is None:
                    self._take([(kind, await list_kind(self._client, kind, self._reader))])
                    pause = 0 if self._versions[kind.group_kind] else _POLL_SECONDS
                else:
                    # After a failure, a watch of one second brings what was missed, and the proof soon after.
                    seconds, started = random.randint(*_WATCH_SECONDS) if caught_up else 1, time.monotonic()
                    if caught_up:
                        self._trust(kind, seconds + WATCH_GRACE_SECONDS)
                    await self._watch(kind, seconds)
                    self._trust(kind, WATCH_GRACE_SECONDS)
                    failures.clear()
                    pause = 0 if time.monotonic() - started > 0.5 else 0.2
                if fault:
                    log.info("watching %s again", kind.plural)
                caught_up, fault = True, None
            except Exception as error:  # Not even a fault of ours that one object brings out may end the watch.
                status = error.status if isinstance(error, StatusError) else None
                self._trust(kind, -math.inf)
                if status in (403, 404, 410, 504):
                    self._versions[kind.group_kind] = None
                if status == 410:
                    log.info("listing %s again, as their history has expired", kind.plural)
                elif fault != str(error):
                    log.warning("watching %s: %s", kind.plural, fault := str(error))
                failures[status == 410] += 1
                pause, caught_up = min(0.05 * 2 ** min(failures[status == 410], 9), _LONGEST_PAUSE_SECONDS), False
                pause = max(pause, (isinstance(error, StatusError) and error.retry_after) or 0)

    async def _watch(self, kind: Kind, seconds: int) -> None:
        path, query = collection(kind)
        query["resourceVersion"] = self._versions[kind.group_kind] or ""
        async for events in self._client.events(path, query, seconds):
            for event in events:
                item = event["object"]
                if event["type"] == "ERROR":
                    raise StatusError(item.get("code", 500), item.get("message", "the watch failed"))
                self._versions[kind.group_kind] = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    entry, warnings = self._reader.read(kind, item)
                    if entry:
                        self._observer.update(entry, event["type"] == "DELETED", warnings)
