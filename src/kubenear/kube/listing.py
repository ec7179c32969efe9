"""The objects of one kind, or of the whole cluster, at one moment."""

import asyncio
from dataclasses import dataclass, field

from kubenear.kube.client import Client, StatusError, connect, root_of
from kubenear.manifests.from_server import ServedReader, unreadable_kinds, unreadable_matrix
from kubenear.manifests.kinds import KINDS, Entry, Kind
from kubenear.manifests.readers import matrix
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import NODE, POD, POD_DISRUPTION_BUDGET, TOPOLOGY_MATRIX, GroupKind
from kubenear.results.placement import Progress

MATRIX_HOLDERS = {identity.kind: identity for identity in (matrix.RESOURCE, matrix.CONFIG_MAP)}
_PAGE = "500"


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    version: str | None = None
    """The resourceVersion to watch from. None if there is nothing to watch."""
    forbidden: bool = False


def collection(kind: Kind) -> tuple[str, dict[str, str]]:
    """The path and the query that select what kubenear needs of a kind."""
    root = root_of(kind.api_version)
    if holder := MATRIX_HOLDERS.get(kind.group_kind):
        scope = f"/namespaces/{holder.namespace}" if holder.namespace else ""
        return f"{root}{scope}/{kind.plural}", {"fieldSelector": f"metadata.name={holder.name}"}
    # A group's members that have succeeded tell the rest not to wait for them.
    return f"{root}/{kind.plural}", {"fieldSelector": "status.phase!=Failed"} if kind.group_kind == POD else {}


async def list_kind(client: Client, kind: Kind, reader: ServedReader, progress: Progress | None = None) -> Listing:
    """A kind that the server lacks has no objects. A matrix that may not be read becomes a faulty one."""
    try:
        if kind.group_kind == TOPOLOGY_MATRIX:
            # Anyone may ask whether the resource exists, while listing it gives 403 before it gives 404.
            await client.call("GET", f"/apis/{kind.api_version}")
        return await _pages(client, kind, reader, progress)
    except StatusError as error:
        if error.status == 404 and kind.api_version != "v1":
            return Listing()
        if error.status == 403 and kind.group_kind == POD_DISRUPTION_BUDGET:
            return Listing(forbidden=True)
        if error.status != 403 or (holder := MATRIX_HOLDERS.get(kind.group_kind)) is None:
            raise
        return Listing([unreadable_matrix(holder)], forbidden=True)


async def _pages(client: Client, kind: Kind, reader: ServedReader, progress: Progress | None) -> Listing:
    path, query = collection(kind)
    listing, paging = Listing(), {"limit": _PAGE}
    while True:
        try:
            page = await client.call("GET", path, query | paging)
        except StatusError as error:
            if error.status != 410 or "continue" not in paging:
                raise
            # The pages took so long that their moment has expired. One reply cannot.
            listing, paging = Listing(), {}
            continue
        for item in page.get("items") or ():
            entry, warnings = reader.read(kind, item)
            listing.entries += [entry] if entry and entry.value is not None else []
            listing.warnings += warnings
        metadata = page.get("metadata") or {}
        if not metadata.get("continue"):
            listing.version = metadata.get("resourceVersion")
            return listing
        paging["continue"] = metadata["continue"]
        if progress:
            progress(f"Listing {kind.plural}", len(listing.entries), 0)


async def list_cluster(
    kubeconfig: str | None, context: str | None, progress: Progress | None, reader: ServedReader | None = None
) -> tuple[Listing, str, list[GroupKind]]:
    """Everything that bears on placement, the context's namespace, and the kinds that may not be listed.

    Only nodes and pods must be readable.
    """
    whole, reader = Listing(), reader or ServedReader()
    async with connect(kubeconfig, context) as client:
        lists = [list_kind(client, kind, reader, progress) for kind in KINDS.values()]
        outcomes = await asyncio.gather(*lists, return_exceptions=True)
    forbidden = []
    for kind, outcome in zip(KINDS.values(), outcomes, strict=True):
        if isinstance(outcome, Listing):
            whole.entries += outcome.entries
            whole.warnings += outcome.warnings
            forbidden += [kind.group_kind] * outcome.forbidden
        elif isinstance(outcome, StatusError) and outcome.status == 403 and kind.group_kind not in (NODE, POD):
            forbidden.append(kind.group_kind)
        else:
            raise outcome
    whole.warnings += unreadable_kinds(forbidden)
    return whole, client.credentials.namespace, forbidden
