"""/filter and /preempt."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram

from kubenear.control.extender import WAIT_SECONDS, ExtenderCore
from kubenear.extender.protocol import Json, MalformedError, Protocol, Request, filter_reply, preempt_reply
from kubenear.model.pod import Pod

_NEW_NODE_SECONDS = 0.5

log = logging.getLogger("kubenear")


class Verbs:
    def __init__(
        self, core: ExtenderCore, unready: Callable[[], str | None], registry: CollectorRegistry, certified: bool
    ) -> None:
        """`certified` says that a caller must have shown a certificate."""
        self._core, self._unready, self._certified, self._protocol = core, unready, certified, Protocol()
        self._news = asyncio.Event()
        self._requests = Counter("kubenear_extender_requests", "Calls", ("verb", "result"), registry=registry)
        self._seconds = Histogram("kubenear_extender_duration_seconds", "Time to answer", ("verb",), registry=registry)

    def routes(self) -> list[web.RouteDef]:
        return [self._route("filter", self._filter), self._route("preempt", self._preempt)]

    def cluster_changed(self) -> None:
        """Wake the calls that wait for the watches."""
        self._news.set()

    def _route(self, verb: str, answer: Callable[[bytes], Awaitable[Json]]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            started, result = time.monotonic(), "error"
            try:
                if self._certified and not request.get_extra_info("peercert"):
                    raise web.HTTPForbidden(text="a client certificate is required\n")
                try:
                    reply = await answer(await request.read())
                except (MalformedError, RecursionError) as error:
                    raise web.HTTPBadRequest(text=f"{error}\n") from error
                result = "error" if reply.get("Error") else "ok"
                return web.Response(body=msgspec.json.encode(reply), content_type="application/json")
            except web.HTTPClientError:
                result = "refused"
                raise
            finally:
                self._requests.labels(verb, result).inc()
                self._seconds.labels(verb).observe(time.monotonic() - started)

        return web.post(f"/{verb}", handle)

    async def _filter(self, body: bytes) -> Json:
        request = self._protocol.filter_request(body)
        if (pod := request.pod) is None:
            return filter_reply(request, {})
        if why := await self._why_not_yet(pod, request):
            return filter_reply(request, {}, why)
        known = self._core.cluster.nodes.rows
        unseen = [item for name, item in zip(request.names, request.nodes or (), strict=False) if name not in known]
        failed = self._core.filter(pod, request.names, list(map(self._protocol.node, unseen)), time.monotonic())
        left = len(set(request.names)) - len(failed)
        log.info(
            "%s may have %d of %d nodes", pod.key, left, len(request.names), extra={"event": "Filtered", "pod": pod.key}
        )
        return filter_reply(request, failed)

    async def _preempt(self, body: bytes) -> Json:
        request = self._protocol.preempt_request(body)
        if (pod := request.pod) is None:
            return preempt_reply(request, request.names)
        if why := await self._why_not_yet(pod, request):
            self._core.retry_later(pod)
            raise web.HTTPServiceUnavailable(text=f"{why}\n")
        victims = {name: {each["UID"] for each in entry["Pods"]} for name, entry in request.victims.items()}
        return preempt_reply(request, self._core.preempt(pod, victims))

    async def _why_not_yet(self, pod: Pod, request: Request) -> str | None:
        """Wait a moment for the watches. Returns None once an answer can be trusted, or else why it cannot."""
        started = time.monotonic()
        while True:
            if why := self._unready():
                return f"kubenear is not ready: {why}"
            now = time.monotonic()
            if in_flight := self._core.awaited(pod, now):
                until = min(in_flight.since, started) + WAIT_SECONDS
                if now >= until:
                    return f"kubenear does not know yet where its peer {in_flight.pod.key} went"
            else:
                until = started + _NEW_NODE_SECONDS
                if now >= until or request.nodes or self._core.knows(request.names):
                    return None
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(until - now):
                    await self._news.wait()
