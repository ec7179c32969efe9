"""/healthz, /readyz and /metrics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from kubenear.control.queue import PodQueue
from kubenear.model.diagnostic import InputError

DEFAULT_ADDRESS = ("127.0.0.1", 10261)


class Monitor:
    """The metrics have kube-scheduler's names, so that its dashboards work."""

    def __init__(self, scheduler_name: str, queue: PodQueue) -> None:
        self.ready = False
        self._name, self._registry = scheduler_name, CollectorRegistry()
        self._attempts = Counter(
            "scheduler_schedule_attempts", "Attempts to schedule a pod", ("result", "profile"), registry=self._registry
        )
        self.decision_seconds = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time to choose a node",
            buckets=[0.00005 * 2**power for power in range(15)],
            registry=self._registry,
        )
        pending = Gauge("scheduler_pending_pods", "Pods without a node", ("queue",), registry=self._registry)
        pending.labels("active").set_function(lambda: len(queue) - queue.parked)
        pending.labels("unschedulable").set_function(lambda: queue.parked)

    def attempted(self, result: str) -> None:
        self._attempts.labels(result, self._name).inc()

    @asynccontextmanager
    async def serving(self, address: tuple[str, int] | None) -> AsyncIterator[str]:
        """Gives the URL. With no address, a free port stands in if the default one is taken."""
        app = web.Application()
        app.add_routes(
            [web.get("/healthz", self._alive), web.get("/readyz", self._ready), web.get("/metrics", self._metrics)]
        )
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            host, port = address or DEFAULT_ADDRESS
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                if address:
                    raise InputError(f"--listen: cannot listen on {host}:{port}: {error.strerror}") from error
                await web.TCPSite(runner, host, 0).start()
            yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _alive(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n") if self.ready else web.Response(status=503, text="still listing the cluster\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
