"""Keeping a long-running process on the release of the control plane, through an upgrade too."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from kubenear.kube.client import Client
from kubenear.kube.version import server_version
from kubenear.manifests.release_choice import KnownVersions
from kubenear.model.diagnostic import ClusterError, Diagnostic
from kubenear.model.node import Node
from kubenear.model.release import Release, Version

POLL_SECONDS = 10.0

log = logging.getLogger("kubenear")


class ReleaseFollower:
    """Calls `set_release` at the start, and whenever the release changes. A version that is `given` never does."""

    def __init__(
        self,
        client: Client,
        given: Version | None,
        nodes: Callable[[], Iterable[Node]],
        set_release: Callable[[Release], None],
    ) -> None:
        self._client, self._nodes, self._set_release = client, nodes, set_release
        self._versions = KnownVersions(given)
        self._chosen: tuple[Release, Diagnostic | None] | None = None

    async def start(self) -> None:
        """Call it once the nodes are listed, and before the first decision. Raises ClusterError."""
        await self._refresh()

    async def follow(self) -> None:
        """Runs until it is cancelled. While the server does not answer, the release stays as it is."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self._refresh()
            except ClusterError as error:
                log.debug("asking for the server's version: %s", error)

    async def _refresh(self) -> None:
        if self._versions.given is None:
            self._versions.server = await server_version(self._client) or self._versions.server
        chosen = self._versions.choose(self._nodes())
        if chosen == self._chosen:
            return
        self._chosen = chosen
        release, warning = chosen
        if warning:
            log.warning("%s", warning.message)
        log.info("following the scheduler of Kubernetes %s", release.name)
        self._set_release(release)
