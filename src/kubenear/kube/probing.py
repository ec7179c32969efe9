"""Asking the API server how far a kind has got, to learn whether a watch is behind."""

from kubenear.kube.client import Client, StatusError
from kubenear.kube.listing import collection
from kubenear.manifests.kinds import Kind

PROBE_SECONDS = 1
"""The shortest watch that the API server offers."""


def has_reached(version: str | None, target: str) -> bool:
    """Compare two resourceVersions of one kind. They are decimal numbers without leading zeros."""
    return version is not None and (len(version), version) >= (len(target), target)


async def current_version(client: Client, kind: Kind) -> str:
    """A resourceVersion no older than any write to the kind that has finished. It comes from a consistent list."""
    path, query = collection(kind)
    page = await client.call("GET", path, query | {"limit": "1"})
    return str(page["metadata"]["resourceVersion"])


async def last_change_after(client: Client, kind: Kind, version: str) -> str | None:
    """The resourceVersion of the last change that a short watch from `version` brings, or None if there is none."""
    path, query = collection(kind)
    last = None
    async for events in client.events(path, query | {"resourceVersion": version}, PROBE_SECONDS):
        for event in events:
            item = event["object"]
            if event["type"] == "ERROR":
                raise StatusError(item.get("code", 500), item.get("message", "the watch failed"))
            if event["type"] != "BOOKMARK":
                last = item["metadata"]["resourceVersion"]
    return last
