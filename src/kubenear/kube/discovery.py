"""Which custom kinds a server has, and in which version."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubenear.kube.client import Client, StatusError, root_of
from kubenear.manifests.kinds import Kind


async def in_served_version(client: Client, kind: Kind) -> Kind:
    """The kind in the first of its versions that the server has. It is unchanged if the server has none of them."""
    if not kind.other_versions:
        return kind
    for version in (kind.version, *kind.other_versions):
        candidate = replace(kind, version=version)
        try:
            discovery = await client.call("GET", root_of(candidate.api_version))
        except StatusError as error:
            if error.status not in (403, 404):
                raise
            continue
        if any(resource["name"] == kind.plural for resource in discovery.get("resources") or ()):
            return candidate
    return kind


async def installed(client: Client, kinds: Iterable[Kind]) -> list[Kind]:
    """The kinds in the versions that the server has, without the optional ones whose API group it lacks."""
    try:
        groups = {group["name"] for group in (await client.call("GET", "/apis")).get("groups") or ()}
    except StatusError as error:
        if error.status not in (403, 404):
            raise
        return list(kinds)
    wanted = [
        kind for kind in kinds if kind.group_kind.group in groups or not (kind.optional and kind.group_kind.group)
    ]
    return [await in_served_version(client, kind) for kind in wanted]
