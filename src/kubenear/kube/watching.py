"""Keeping up with one kind: watch from a list's version, and list again when that version has expired."""

import asyncio
import logging
import random
from typing import Protocol

from kubenear.kube.client import Client, StatusError
from kubenear.kube.listing import Listing, collection, list_kind
from kubenear.manifests.kinds import Entry, Kind
from kubenear.manifests.served import ServedReader
from kubenear.model.diagnostic import ClusterError, Diagnostic

_POLL_SECONDS = 5
"""How often to look for a kind that cannot be watched, such as a custom resource not yet installed."""

log = logging.getLogger("kubenear")


class Observer(Protocol):
    def replace(self, kind: Kind, listing: Listing) -> None: ...

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None: ...


async def follow(client: Client, kind: Kind, reader: ServedReader, version: str | None, observer: Observer) -> None:
    """Runs until it is cancelled. `version` is that of the list which the observer already has."""
    path, query = collection(kind)
    pause = 0.0 if version else _POLL_SECONDS
    while True:
        await asyncio.sleep(pause * random.uniform(1, 1.25))
        try:
            if version is None:
                listing = await list_kind(client, kind, reader)
                observer.replace(kind, listing)
                if (version := listing.version) is None:
                    pause = _POLL_SECONDS
                    continue
            async for event in client.events(path, {**query, "resourceVersion": version}, random.randint(300, 600)):
                item = event["object"]
                if event["type"] == "ERROR":
                    raise StatusError(item.get("code", 500), item.get("message", "the watch failed"))
                version, pause = item["metadata"]["resourceVersion"], 0.0
                if event["type"] != "BOOKMARK":
                    entry, warnings = reader.read(kind, item)
                    if entry:
                        observer.update(entry, event["type"] == "DELETED", warnings)
            pause = 0.1
        except ClusterError as error:
            if isinstance(error, StatusError) and error.status in (403, 404, 410, 504):
                version = None
            if not (isinstance(error, StatusError) and error.status == 410):
                log.warning("watching %s: %s", kind.plural, error)
            pause = min(2 * pause + 0.2, 10)
