"""A proxy on loopback in front of the test's own API server, which fails on cue."""

import asyncio
import json
import socket
import ssl
from contextlib import suppress

import aiohttp
from aiohttp import web

from tests.support.background import BackgroundServer

LOSE_REPLY = "lose the reply"
_EXPIRED = (
    json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}).encode() + b"\n"
)


class Proxy(BackgroundServer):
    """`fault` is called with each request's method and path. It gives None, a status to answer, or LOSE_REPLY."""

    def __init__(self, plane):
        self._plane, self._socket = plane, socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.fault = lambda method, path: None
        self.silent = False
        """While it is set, watches stay open and say nothing. Those that it has touched never recover."""
        self.bound = lambda binding: None
        """Called with each binding that the server has accepted."""
        self.faults = 0
        self.watched = []
        """The path and the timeoutSeconds of each watch so far."""
        self._watches, self._muted = {}, set()

    def cut_watches(self):
        self._loop.call_soon_threadsafe(
            lambda: [request.transport.abort() for request, _ in self._watches.values() if request.transport]
        )

    def mute_watches(self, plural):
        """Those that are open now say nothing more. New ones work."""
        self._muted |= {response for request, response in list(self._watches.values()) if request.path.endswith(plural)}

    def expire_watches(self):
        for _, response in list(self._watches.values()):
            asyncio.run_coroutine_threadsafe(response.write(_EXPIRED), self._loop)

    async def _serve(self):
        tls = ssl.create_default_context(cafile=self._plane.directory / "apiserver.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        async with aiohttp.ClientSession(f"https://127.0.0.1:{self._plane.port}", connector=connector) as self._session:
            runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
            await runner.setup()
            await web.SockSite(runner, self._socket).start()
            await self._stopping.wait()
            await runner.cleanup()

    async def _handle(self, request):
        fault = self.fault(request.method, request.path)
        self.faults += fault is not None
        if isinstance(fault, int):
            return web.json_response(
                {"message": "on cue"}, status=fault, headers={"Retry-After": "1"} if fault == 429 else {}
            )
        with suppress(aiohttp.ClientError, ConnectionError):
            body = await request.read()
            headers = {
                name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers
            }
            async with self._session.request(
                request.method, request.rel_url, data=body or None, headers=headers
            ) as reply:
                if reply.status == 201 and request.path.endswith("/binding"):
                    self.bound(json.loads(body))
                if "watch" in request.query and reply.status == 200:
                    return await self._relay(request, reply)
                if fault is None:
                    return web.Response(body=await reply.read(), status=reply.status, content_type="application/json")
        if request.transport:
            request.transport.abort()
        return web.Response(status=502)

    async def _relay(self, request, reply):
        response, muted, unfinished = web.StreamResponse(), False, b""
        await response.prepare(request)
        self.watched.append((request.path, int(request.query["timeoutSeconds"])))
        self._watches[id(request)] = request, response
        try:
            async for chunk in reply.content.iter_any():
                lines, end, unfinished = (unfinished + chunk).rpartition(b"\n")
                if not (muted := muted or self.silent or response in self._muted):
                    await response.write(lines + end)
            while (muted := muted or self.silent) and request.transport and not self._stopping.is_set():
                await asyncio.sleep(0.05)
        finally:
            del self._watches[id(request)]
        return response
