"""The scheduler as a process: it follows the cluster throughout, and decides while it holds the Lease."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from functools import partial

from kubenear.inputs import InputOptions, SchedulerConfig, read_scheduler_config
from kubenear.kube.client import Client, StatusError, connect
from kubenear.kube.election import Election
from kubenear.kube.releases import ReleaseFollower
from kubenear.kube.watching import Watches
from kubenear.model.diagnostic import ClusterError
from kubenear.model.release import Release
from kubenear.scheduler.cluster_feed import ClusterFeed
from kubenear.scheduler.group_feed import GroupFeed
from kubenear.scheduler.leader_loop import LeaderLoop
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.settings import Settings
from kubenear.scheduler.shadow import ShadowRun
from kubenear.serving.listener import Listener, until_signalled
from kubenear.serving.matrix_feed import MatrixFeed

_DEFAULT_PORT = 10261
_STANDBY_POLL_SECONDS, _LEADER_POLL_SECONDS = 0.05, 0.25

log = logging.getLogger("kubenear")


async def serve(options: InputOptions, settings: Settings) -> None:
    rules = read_scheduler_config(options)
    for warning in rules.warnings:
        log.warning("%s", warning)
    async with connect(options.access) as client:
        service = _Service(client, settings, rules)
        async with Listener(service.metrics.registry, service.unready).serving(settings.address, _DEFAULT_PORT) as url:
            verb, server = "a dry run for" if settings.dry_run else "scheduling", client.credentials.server
            log.info("%s pods with schedulerName %s on %s; listening on %s", verb, settings.name, server, url)
            await until_signalled(asyncio.create_task(service.run()))
    log.info("stopped")


class _Service:
    def __init__(self, client: Client, settings: Settings, rules: SchedulerConfig) -> None:
        self._client, self._settings = client, settings
        self._feed, self.metrics = MatrixFeed(client, rules.matrix), Metrics(settings.name)
        self._cluster = ClusterFeed(client, settings, rules, self._feed)
        cluster = self._cluster.core.cluster
        self._releases = ReleaseFollower(client, rules.kube_version, lambda: cluster.nodes.nodes, self._set_release)
        self._has_release = False
        self._background: list[asyncio.Task[None]] = []
        self._election: Election | None = None
        self._term: LeaderLoop | None = None
        self._leads = False
        self._lease = settings.lease_name or settings.name
        self.metrics.registry.register(self._feed)
        self.metrics.gauge("leader_election_master_status", "1 in the leader", lambda: self._leads, name=self._lease)
        self.metrics.gauge(
            "kubenear_cache_stale", "1 while the leader does not bind", lambda: bool(self._leads and self.unready())
        )

    def unready(self) -> str | None:
        if not (self._cluster.has_listed and self._has_release):
            return "still listing the cluster"
        if stale := self._cluster.stale():
            return f"stale: {', '.join(stale)}"
        if self._term:
            return None if self._term.has_begun else "catching up with the last leader's writes"
        if self._election and time.monotonic() >= self._election.in_touch_until:
            return "cannot reach the Lease"
        return None

    async def run(self) -> None:
        """Raises ClusterError if the first lists fail."""
        async with AsyncExitStack() as stack:
            if watches := self._feed.watches:
                await watches.start()
                self._follow(watches, stack)
            if election := await self._join_election():
                stack.push_async_callback(election.stop)
            # Lists that begin during a term show all that earlier leaders wrote.
            self._leads = election is None or election.leads()
            listed_in = election.candidate.term if election and self._leads else None
            await self._cluster.start()
            await self._releases.start()
            self._follow(self._cluster.watches, stack)
            self._follow(self._cluster.groups, stack)
            self._follow(self._releases, stack)
            if shadow := self._cluster.shadow:
                self.metrics.registry.register(shadow)
                stack.callback(shadow.finish)
                self._follow(shadow, stack)
            if election is None:
                await self._lead(catch_up=False)
                return
            while True:
                await self._stand_by(election)
                term = election.candidate.term
                self._client.may_write = partial(election.leads, term)
                log.info("leading as %s", election.candidate.identity)
                await self._lead(catch_up=term != listed_in)

    def _set_release(self, release: Release) -> None:
        self._has_release = True
        self._cluster.core.cache.set_release(release)
        self._cluster.has_news.set()

    def _follow(self, watches: Watches | GroupFeed | ReleaseFollower | ShadowRun, stack: AsyncExitStack) -> None:
        following = asyncio.create_task(watches.follow())
        stack.callback(following.cancel)
        self._background.append(following)

    async def _join_election(self) -> Election | None:
        settings = self._settings
        if settings.dry_run or settings.elect is False:
            return None
        election = Election(self._client.credentials, settings.lease_namespace, self._lease, settings.timing)
        try:
            await election.start()
        except StatusError as error:
            if settings.elect or error.status != 403:
                raise
            log.warning("no leader election, so run one copy only: %s", error)
            return None
        self._election = election
        return election

    async def _stand_by(self, election: Election) -> None:
        """Wait until this process leads."""
        if election.leads():
            return
        self._leads = False
        log.info("standing by%s", f": {election.holder} leads" if election.holder else "")
        while not election.leads():
            if not election.is_running:
                raise election.error or ClusterError("leader election has stopped")
            await _watch_over(self._background, _STANDBY_POLL_SECONDS)

    async def _lead(self, catch_up: bool) -> None:
        """Returns when the Lease is lost."""
        self._leads = True
        self._term = LeaderLoop(self._client, self._settings, self._cluster, self.metrics)
        running = asyncio.create_task(self._term.run(catch_up))
        try:
            while self._client.may_write():
                await _watch_over([running, *self._background], _LEADER_POLL_SECONDS)
            log.warning("lost the Lease")
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            self._term, self._leads = None, False


async def _watch_over(tasks: list[asyncio.Task[None]], seconds: float) -> None:
    """Wait that long, but raise at once the error of a task that fails."""
    done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()
