"""Asking the API server which Kubernetes it is."""

from kubenear.kube.client import Client, StatusError
from kubenear.model.release import Version, parse_version


async def server_version(client: Client) -> Version | None:
    """The version that the control plane behaves as, or None if it does not tell. Raises ClusterError.

    A server that is told to emulate an earlier version has that version's feature gates.
    """
    try:
        reply = await client.call("GET", "/version")
    except StatusError as error:
        if error.status not in (403, 404):
            raise
        return None
    candidates = (
        f"{reply.get('emulationMajor')}.{reply.get('emulationMinor')}",
        str(reply.get("gitVersion")),
        f"{reply.get('major')}.{reply.get('minor')}",
    )
    for text in candidates:
        if version := parse_version(text):
            return version
    return None
