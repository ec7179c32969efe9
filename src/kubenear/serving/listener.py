"""The HTTP listener, with /healthz, /readyz and /metrics, and the signals that stop a process."""

import asyncio
import signal
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from kubenear.model.diagnostic import InputError

Address = tuple[str, int]

_EVERY_ADDRESS = ("0.0.0.0", "::")


class Listener:
    """`unready` gives the reason, or None when all is well."""

    def __init__(self, registry: CollectorRegistry, unready: Callable[[], str | None]) -> None:
        self._registry, self._unready = registry, unready
        ProcessCollector(registry=registry)

    @asynccontextmanager
    async def serving(
        self,
        address: Address | None,
        default_port: int,
        routes: Iterable[web.RouteDef] = (),
        tls: ssl.SSLContext | None = None,
        most_bytes: int = 1024,
    ) -> AsyncIterator[str]:
        """Gives the URL. With no address and no routes, a free port stands in if the default one is taken."""
        app, routes = web.Application(client_max_size=most_bytes), list(routes)
        own = {"/healthz": self._alive, "/readyz": self._ready, "/metrics": self._metrics}
        app.add_routes([*routes, *(web.get(path, handler) for path, handler in own.items())])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
        await runner.setup()
        try:
            host, port = address or ("127.0.0.1", default_port)
            try:
                await _site(runner, host, port, tls).start()
            except OSError as error:
                if address or routes:
                    raise InputError(f"--listen: cannot listen on {host}:{port}: {error.strerror}") from error
                await web.TCPSite(runner, host, 0, ssl_context=tls).start()
            yield f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _alive(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        why = self._unready()
        return web.Response(status=503, text=f"{why}\n") if why else web.Response(text="ok\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})


def _site(runner: web.AppRunner, host: str, port: int, tls: ssl.SSLContext | None) -> web.BaseSite:
    """As in Kubernetes' own programs, either wildcard address means both IPv4 and IPv6, where the kernel has both."""
    if host not in _EVERY_ADDRESS:
        return web.TCPSite(runner, host, port, ssl_context=tls)
    if not socket.has_dualstack_ipv6():
        return web.TCPSite(runner, "0.0.0.0", port, ssl_context=tls)
    both = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return web.SockSite(runner, both, ssl_context=tls)


async def until_signalled(work: "asyncio.Task[None]") -> None:
    """Wait for the work, which SIGINT or SIGTERM cancels. A second signal cuts its cleaning up short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    with suppress(asyncio.CancelledError):
        await work
