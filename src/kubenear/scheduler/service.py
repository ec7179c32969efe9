"""The scheduler as a process: it stands by until it leads, and stands by again if it loses the Lease."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack

from kubenear.inputs import InputOptions, SchedulerConfig, read_scheduler_config
from kubenear.kube.client import Client, StatusError, connect
from kubenear.kube.election import Election
from kubenear.model.diagnostic import ClusterError
from kubenear.scheduler.leader_loop import LeaderLoop
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.settings import Settings
from kubenear.serving.listener import Listener, until_signalled
from kubenear.serving.matrix_feed import MatrixFeed

_DEFAULT_PORT = 10261
_POLL_SECONDS, _RELIST_SECONDS = 0.05, 2

log = logging.getLogger("kubenear")


async def serve(options: InputOptions, settings: Settings) -> None:
    rules = read_scheduler_config(options)
    for warning in rules.warnings:
        log.warning("%s", warning)
    async with connect(options.kubeconfig, options.context) as client:
        service = _Service(client, options, settings, rules)
        async with Listener(service.metrics.registry, service.unready).serving(settings.address, _DEFAULT_PORT) as url:
            verb, server = "a dry run for" if settings.dry_run else "scheduling", client.credentials.server
            log.info("%s pods with schedulerName %s on %s; listening on %s", verb, settings.name, server, url)
            await until_signalled(asyncio.create_task(service.run()))
    log.info("stopped")


class _Service:
    def __init__(self, client: Client, options: InputOptions, settings: Settings, rules: SchedulerConfig) -> None:
        self._client, self._options, self._settings, self._rules = client, options, settings, rules
        self._feed, self.metrics = MatrixFeed(client, rules.matrix), Metrics(settings.name)
        self._election: Election | None = None
        self._term: LeaderLoop | None = None
        self._standing_by = False
        self._lease = settings.lease_name or settings.name
        self.metrics.registry.register(self._feed)
        self.metrics.gauge(
            "leader_election_master_status", "1 in the leader", lambda: bool(self._term), name=self._lease
        )
        self.metrics.gauge(
            "kubenear_cache_stale", "1 while the leader does not bind", lambda: bool(self._term and self.unready())
        )

    def unready(self) -> str | None:
        if self._term and self._term.has_listed:
            stale = self._term.stale()
            return f"stale: {', '.join(stale)}" if stale else None
        if self._standing_by and self._election:
            return None if time.monotonic() < self._election.in_touch_until else "cannot reach the Lease"
        return "still listing the cluster"

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            background: list[asyncio.Task[None]] = []
            if watches := self._feed.watches:
                await watches.start()
                following = asyncio.create_task(watches.follow())
                stack.callback(following.cancel)
                background.append(following)
            if election := await self._join_election():
                stack.push_async_callback(election.stop)
            starting = True
            while True:
                if await self._stand_by():
                    starting = False
                try:
                    await self._lead(background)
                except ClusterError as error:
                    # Only a process that has just started exits if it cannot list.
                    if starting:
                        raise
                    log.warning("cannot list the cluster: %s", error)
                    await asyncio.sleep(_RELIST_SECONDS)
                starting = False

    async def _join_election(self) -> Election | None:
        settings = self._settings
        if settings.dry_run or settings.elect is False:
            return None
        context = self._client.credentials.context
        election = Election(self._options.kubeconfig, context, settings.lease_namespace, self._lease, settings.timing)
        try:
            await election.start()
        except StatusError as error:
            if settings.elect or error.status != 403:
                raise
            log.warning("no leader election, so run one copy only: %s", error)
            return None
        self._election = election
        return election

    async def _stand_by(self) -> bool:
        """Wait until this process leads. Returns whether it had to wait."""
        if (election := self._election) is None or election.leads():
            return False
        log.info("standing by%s", f": {election.holder} leads" if election.holder else "")
        self._standing_by = True
        while not election.leads():
            if not election.is_running:
                raise election.error or ClusterError("leader election has stopped")
            await asyncio.sleep(_POLL_SECONDS)
        self._standing_by = False
        return True

    async def _lead(self, background: list[asyncio.Task[None]]) -> None:
        """Returns when the Lease is lost, and raises the error of a background task that fails.

        Another leader may have bound pods by the next term, so each term lists afresh.
        """
        if election := self._election:
            number = election.candidate.term
            self._client.may_write = lambda: election.leads(number)
            log.info("leading as %s", election.candidate.identity)
        self._term = LeaderLoop(self._client, self._settings, self._rules, self._feed, self.metrics)
        running = asyncio.create_task(self._term.run())
        try:
            while self._client.may_write():
                done, _ = await asyncio.wait([running, *background], timeout=0.25, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
            log.warning("lost the Lease")
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            self._term = None
