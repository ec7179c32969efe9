"""The objects of one kind, or of the whole cluster, at one moment."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubenear.kube.client import Client, StatusError, connect, root_of
from kubenear.kube.discovery import installed
from kubenear.kube.version import server_version
from kubenear.manifests.entries import Entry
from kubenear.manifests.from_server import ServedReader, stand_ins, unreadable_kinds
from kubenear.manifests.kinds import KINDS, Kind
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import GroupKind
from kubenear.model.release import Version
from kubenear.results.placement import Progress

_PAGE = "500"


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    version: str | None = None
    """The resourceVersion to watch from. None if there is nothing to watch."""
    forbidden: bool = False
    kube_version: Version | None = None
    """The server's, in a listing of the whole cluster."""


def collection(kind: Kind) -> tuple[str, dict[str, str]]:
    """The path and the query that select what kubenear needs of a kind."""
    root = root_of(kind.api_version)
    if kind.only:
        scope = f"/namespaces/{kind.only.namespace}" if kind.namespaced else ""
        return f"{root}{scope}/{kind.plural}", {"fieldSelector": f"metadata.name={kind.only.name}"}
    return f"{root}/{kind.plural}", {"fieldSelector": kind.field_selector} if kind.field_selector else {}


async def list_kind(client: Client, kind: Kind, reader: ServedReader, progress: Progress | None = None) -> Listing:
    """Raises ClusterError, but not for an optional kind that is missing or forbidden."""
    try:
        return await _pages(client, kind, reader, progress)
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
    return Listing(stand_ins(kind), forbidden=True)


async def _is_served(client: Client, kind: Kind) -> bool:
    """Ask discovery, which is open to every user. A list answers 403 even for a kind that does not exist."""
    try:
        discovery = await client.call("GET", root_of(kind.api_version))
    except StatusError as error:
        if error.status not in (403, 404):
            raise
        return error.status == 403
    return any(resource["name"] == kind.plural for resource in discovery.get("resources") or ())


async def _pages(client: Client, kind: Kind, reader: ServedReader, progress: Progress | None) -> Listing:
    path, query = collection(kind)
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


async def list_cluster(
    access: ClusterAccess, progress: Progress | None, reader: ServedReader | None = None
) -> tuple[Listing, str, list[GroupKind]]:
    """Everything that bears on placement, the context's namespace, and the optional kinds that may not be listed."""
    async with connect(access) as client:
        kinds = await installed(client, KINDS.values())
        listings = await list_kinds(client, kinds, reader or ServedReader(), progress)
        kube_version = await server_version(client)
    whole = Listing(kube_version=kube_version)
    for _, listing in listings:
        whole.entries += listing.entries
        whole.warnings += listing.warnings
    forbidden = [kind.group_kind for kind, listing in listings if listing.forbidden]
    whole.warnings += unreadable_kinds(forbidden)
    return whole, client.credentials.namespace, forbidden
