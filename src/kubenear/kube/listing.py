"""The objects of one kind, or of several, at one moment."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubenear.kube.client import Client, StatusError, root_of
from kubenear.manifests.entries import Entry
from kubenear.manifests.from_server import ServedReader, stand_ins
from kubenear.manifests.kinds import Kind
from kubenear.model.diagnostic import Diagnostic
from kubenear.results.placement import Progress

_PAGE = "500"


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    version: str | None = None
    """The resourceVersion to watch from. None if there is nothing to watch."""
    forbidden: StatusError | None = None
    """The server's refusal, which names the user."""


def collection(kind: Kind, namespace: str = "") -> tuple[str, dict[str, str]]:
    """The path and the query that select what kubenear needs of a kind, in one namespace or in all."""
    root = root_of(kind.api_version)
    if kind.only:
        scope = f"/namespaces/{kind.only.namespace}" if kind.namespaced else ""
        return f"{root}{scope}/{kind.plural}", {"fieldSelector": f"metadata.name={kind.only.name}"}
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{kind.plural}", {"fieldSelector": kind.field_selector} if kind.field_selector else {}


async def list_kind(client: Client, kind: Kind, reader: ServedReader, progress: Progress | None = None) -> Listing:
    """Raises ClusterError, but not for an optional kind that is missing or forbidden."""
    try:
        return await list_pages(client, kind, reader, progress)
    except StatusError as error:
        return await listing_after_refusal(client, kind, error)


async def list_kinds(
    client: Client, kinds: Iterable[Kind], reader: ServedReader, progress: Progress | None = None
) -> list[tuple[Kind, Listing]]:
    """List the kinds side by side. If several fail, the error is that of the first in `kinds`."""
    kinds = list(kinds)
    lists = [list_kind(client, kind, reader, progress) for kind in kinds]
    listings = []
    for kind, outcome in zip(kinds, await asyncio.gather(*lists, return_exceptions=True), strict=True):
        if isinstance(outcome, BaseException):
            raise outcome
        listings.append((kind, outcome))
    return listings


async def listing_after_refusal(client: Client, kind: Kind, error: StatusError) -> Listing:
    """An optional kind that the server lacks has no objects, and a forbidden one is marked. All else is raised."""
    if not kind.optional or error.status not in (403, 404):
        raise error
    if error.status == 404 or not await _is_served(client, kind):
        return Listing()
    return Listing(stand_ins(kind), forbidden=error)


async def _is_served(client: Client, kind: Kind) -> bool:
    """Ask discovery, which is open to every user. A list answers 403 even for a kind that does not exist."""
    try:
        discovery = await client.call("GET", root_of(kind.api_version))
    except StatusError as error:
        if error.status not in (403, 404):
            raise
        return error.status == 403
    return any(resource["name"] == kind.plural for resource in discovery.get("resources") or ())


async def list_pages(
    client: Client, kind: Kind, reader: ServedReader, progress: Progress | None, namespace: str = ""
) -> Listing:
    """Raises ClusterError for any refusal."""
    path, query = collection(kind, namespace)
    listing, paging = Listing(), {"limit": _PAGE}
    while True:
        try:
            page = await client.call("GET", path, query | paging, decode=reader.decoder(kind))
        except StatusError as error:
            if error.status != 410 or "continue" not in paging:
                raise
            # The continue token has expired. A list without pages needs none.
            listing, paging = Listing(), {}
            continue
        for item in page.get("items") or ():
            entry, warnings = reader.read(kind, item)
            if entry and entry.value is not None:
                listing.entries.append(entry)
            listing.warnings += warnings
        metadata = page.get("metadata") or {}
        if not metadata.get("continue"):
            listing.version = metadata.get("resourceVersion")
            return listing
        paging["continue"] = metadata["continue"]
        if progress:
            progress(f"Listing {kind.plural}", len(listing.entries), 0)
