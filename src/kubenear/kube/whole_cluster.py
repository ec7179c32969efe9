"""All of a cluster that bears on placement, or as much of it as the user may read."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from msgspec.structs import replace

from kubenear.kube.client import Client, StatusError, connect
from kubenear.kube.discovery import installed
from kubenear.kube.listing import Listing, list_kinds, list_pages
from kubenear.kube.version import server_version
from kubenear.manifests.entries import Entry
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.gaps import warnings_of_gaps
from kubenear.manifests.kinds import KINDS, Kind
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError, Diagnostic
from kubenear.model.gaps import Gaps
from kubenear.model.identity import NAMESPACE, POD
from kubenear.model.labels import is_subdomain
from kubenear.model.release import Version
from kubenear.results.placement import Progress


@dataclass
class ClusterListing:
    entries: list[Entry]
    warnings: list[Diagnostic]
    gaps: Gaps
    namespace: str
    """That of the kubeconfig's context."""
    kube_version: Version | None


async def list_cluster(
    access: ClusterAccess, progress: Progress | None, reader: ServedReader, namespaces: Sequence[str | None] = (None,)
) -> ClusterListing:
    """A kind that may not be listed in the whole cluster is listed in `namespaces`, where None is the context's.

    Raises ClusterError, also if the user may list no pods.
    """
    async with connect(access) as client:
        kinds = [replace(kind, optional=True) for kind in await installed(client, KINDS.values())]
        listings = await list_kinds(client, kinds, reader, progress)
        wanted = list(dict.fromkeys(name or client.credentials.namespace for name in namespaces))
        forbidden = [kind for kind, listing in listings if listing.forbidden]
        parts, gaps = await _list_in_namespaces(client, forbidden, list(filter(is_subdomain, wanted)), reader)
        kube_version = await server_version(client)
    if POD in gaps.forbidden:
        refusal = next(listing.forbidden for kind, listing in listings if kind.group_kind == POD)
        raise ClusterError(
            f"{refusal}; nor may you list them in namespace {', '.join(wanted)}; "
            "name your namespace with -n, or ask for a Role with the verb list on pods"
        )
    every = [*(listing for _, listing in listings), *parts]
    entries = [entry for listing in every for entry in listing.entries]
    warnings = [warning for listing in every for warning in listing.warnings] + warnings_of_gaps(gaps)
    return ClusterListing(entries, warnings, gaps, client.credentials.namespace, kube_version)


async def _list_in_namespaces(
    client: Client, forbidden: list[Kind], namespaces: list[str], reader: ServedReader
) -> tuple[list[Listing], Gaps]:
    """What may be read of the forbidden kinds in these namespaces, and what is then still missing."""
    kinds = [kind for kind in forbidden if kind.namespaced and not kind.only]
    parts: list[Listing] = []
    readable: dict[str, list[Kind]] = {}
    for namespace in namespaces:
        listings = await asyncio.gather(*(_list_if_allowed(client, kind, reader, namespace) for kind in kinds))
        parts += filter(None, listings)
        if allowed := [kind for kind, listing in zip(kinds, listings, strict=True) if listing]:
            readable[namespace] = allowed
        if NAMESPACE in (kind.group_kind for kind in forbidden):
            parts.append(await _own_namespace(client, namespace, reader))
    confined = [kind for kind in kinds if readable and all(kind in allowed for allowed in readable.values())]
    hidden = tuple(kind.group_kind for kind in forbidden if kind not in confined)
    return parts, Gaps(hidden, tuple(kind.group_kind for kind in confined), tuple(readable))


async def _list_if_allowed(client: Client, kind: Kind, reader: ServedReader, namespace: str) -> Listing | None:
    try:
        return await list_pages(client, kind, reader, None, namespace)
    except StatusError as error:
        if error.status not in (403, 404):
            raise
        return None


async def _own_namespace(client: Client, name: str, reader: ServedReader) -> Listing:
    """The roles view, edit and admin let a user get the Namespace in which they are bound."""
    try:
        item = await client.call("GET", f"/api/v1/namespaces/{quote(name)}")
    except StatusError as error:
        if error.status not in (403, 404):
            raise
        return Listing()
    entry, warnings = reader.read(KINDS[NAMESPACE], item)
    return Listing([entry] if entry else [], warnings)
