"""The extender as a process: it watches the cluster, answers calls, and has waiting pods tried again."""

import asyncio
import logging
import ssl

from msgspec import Struct
from prometheus_client import CollectorRegistry, Gauge

from kubenear.control.extender import ExtenderCore
from kubenear.extender.verbs import Verbs
from kubenear.inputs import InputOptions, SchedulerConfig, read_scheduler_config
from kubenear.kube import writes
from kubenear.kube.client import Client, StatusError, connect
from kubenear.kube.watching import Watches
from kubenear.manifests.kinds import KINDS
from kubenear.model.diagnostic import ClusterError, InputError, counted
from kubenear.model.identity import NODE, POD, SERVICE, GroupKind, Identity
from kubenear.model.pod import Pod
from kubenear.serving.listener import Address, Listener, until_signalled
from kubenear.serving.matrix_feed import MatrixFeed
from kubenear.serving.watch_handler import WatchHandler

_DEFAULT_PORT = 10262
_NUDGE_SECONDS, _NUDGES_AT_ONCE, _NUDGE_PAUSE_SECONDS = 0.1, 16, 2

log = logging.getLogger("kubenear")


class Settings(Struct, frozen=True, kw_only=True):
    address: Address | None
    certificate: str | None
    key: str | None
    client_ca: str | None
    most_bytes: int


async def serve(options: InputOptions, settings: Settings) -> None:
    rules, tls = read_scheduler_config(options), _tls(settings)
    for warning in rules.warnings:
        log.warning("%s", warning)
    async with connect(options.access) as client:
        service = _Service(client, rules, certified=bool(settings.client_ca))
        listener, routes = Listener(service.registry, service.unready), service.verbs.routes()
        async with listener.serving(settings.address, _DEFAULT_PORT, routes, tls, settings.most_bytes) as url:
            log.info("extending kube-scheduler on %s; listening on %s", client.credentials.server, url)
            await until_signalled(asyncio.create_task(service.run()))
    log.info("stopped")


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    tls, option = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "--tls-cert-file and --tls-private-key-file"
    try:
        tls.load_cert_chain(settings.certificate, settings.key, password=lambda: "")
        if settings.client_ca:
            option = "--client-ca-file"
            tls.load_verify_locations(settings.client_ca)
            # The kubelet's probes have no certificate, so it is the verbs that insist on one.
            tls.verify_mode = ssl.CERT_OPTIONAL
    except OSError as error:
        cause = "not in PEM, or not a pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{option}: cannot be used: {cause}") from error
    return tls


class _Service:
    def __init__(self, client: Client, rules: SchedulerConfig, certified: bool) -> None:
        self._client, self._core = client, ExtenderCore(rules.levels)
        self._feed, self.registry = MatrixFeed(client, rules.matrix), CollectorRegistry()
        handler = WatchHandler(self._core.cache, self._observe, self._set_unreadable)
        own = Watches(client, [KINDS[NODE], KINDS[SERVICE], KINDS[POD]], handler)
        self._watches = [self._feed.watches, own] if self._feed.watches else [own]
        self._listed = self._warned = False
        self.verbs = Verbs(self._core, self.unready, self.registry, certified)
        self.registry.register(self._feed)
        stale = Gauge("kubenear_cache_stale", "1 while pods with topology rules are put off", registry=self.registry)
        stale.set_function(lambda: bool(self.unready()))

    def unready(self) -> str | None:
        if not self._listed:
            return "still listing the cluster"
        stale = [plural for each in self._watches for plural in each.stale()]
        return f"stale: {', '.join(stale)}" if stale else None

    async def run(self) -> None:
        """Raises ClusterError if the first lists fail."""
        self._feed.listener = lambda _: self._core.cache.set_matrix(self._feed.current)
        for watches in self._watches:
            await watches.start()
        async with asyncio.TaskGroup() as tasks:
            for watches in self._watches:
                tasks.create_task(watches.follow())
            await self._serve()

    async def _serve(self) -> None:
        core = self._core
        core.cache.set_matrix(self._feed.current)
        self._listed = True
        log.info("ready: %s", counted(len(core.cluster.nodes), "node"))
        while True:
            due = core.to_retry()
            for start in range(0, len(due), _NUDGES_AT_ONCE):
                await asyncio.gather(*map(self._nudge, due[start : start + _NUDGES_AT_ONCE]))
            await asyncio.sleep(_NUDGE_SECONDS)

    def _observe(self, identity: Identity, value: object, _version: str) -> None:
        self._core.observe(identity, value)
        self.verbs.cluster_changed()

    def _set_unreadable(self, kinds: frozenset[GroupKind]) -> None:
        if SERVICE in kinds:
            log.warning("kubenear may not list and watch services, so pods whose near needs them stay Pending")
        else:
            log.info("kubenear may now list and watch services")
        self._core.cache.set_unreadable(kinds)

    async def _nudge(self, pod: Pod) -> None:
        try:
            await writes.nudge(self._client, pod)
        except ClusterError as error:
            if error.is_transient:
                await asyncio.sleep(_NUDGE_PAUSE_SECONDS)
                self._core.retry_later(pod)
            elif isinstance(error, StatusError) and error.status == 403 and not self._warned:
                self._warned = True
                log.warning("cannot have waiting pods tried again, so they may wait for minutes: %s", error)
