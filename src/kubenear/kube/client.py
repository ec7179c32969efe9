"""Requests to one API server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from yarl import URL
from zlib_ng import zlib_ng

from kubenear.kube.credentials import Credentials
from kubenear.kube.sessions import NETWORK_ERRORS, new_session, unreachable
from kubenear.manifests.kinds import KINDS
from kubenear.manifests.partial_decoding import Decode, decode_whole
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError
from kubenear.model.identity import Identity

WATCH_GRACE_SECONDS = 5
_READING = aiohttp.ClientTimeout(connect=10, sock_read=70)
_WRITING = aiohttp.ClientTimeout(total=15)
_JSON = "application/json"
_Params = Mapping[str, str] | None
_MOST_RETRIES = 10
_GZIP = 16 + zlib_ng.MAX_WBITS


class StatusError(ClusterError):
    """The server answered, and said no."""

    def __init__(self, status: int, message: str, causes: tuple[str, ...] = ()) -> None:
        """`causes` are the reasons in the Status's `details.causes`."""
        super().__init__(f"the API server answered {status}: {message}")
        self.status, self._causes = status, causes

    @property
    def is_namespace_terminating(self) -> bool:
        """Nothing can be created in a namespace that is being deleted. The status is 403, as for a missing right."""
        return "NamespaceTerminating" in self._causes

    @property
    def is_transient(self) -> bool:
        """A 401 counts, since credentials are renewed."""
        return self.status >= 500 or self.status in (401, 429)


class NotLeadingError(Exception):
    """A write was held back, since another scheduler may be in charge by now."""


def root_of(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def path_of(identity: Identity) -> str:
    kind = KINDS[identity.kind]
    scope = f"/namespaces/{quote(identity.namespace, safe='')}" if identity.namespace else ""
    return f"{root_of(kind.api_version)}{scope}/{kind.plural}/{quote(identity.name, safe='')}"


class _Guarded(aiohttp.BytesPayload):
    """A body that checks the Lease as it is sent, since the process may have been frozen while it connected."""

    guard: Callable[[], bool]

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        if not self.guard():
            raise ConnectionAbortedError
        await super().write_with_length(writer, content_length)


class Client:
    """Paths must be percent-encoded already. Every failure of the server or the network is a ClusterError."""

    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession) -> None:
        self.credentials, self._session = credentials, session
        self._server = credentials.server.rstrip("/")
        self.may_write: Callable[[], bool] = lambda: True
        self._open_watches: WeakSet[aiohttp.ClientResponse] = WeakSet()

    async def call(
        self, method: str, path: str, params: _Params = None, body: object = None, decode: Decode = decode_whole
    ) -> dict[str, Any]:
        with self._failures():
            async with await self._response(method, path, params, body, _READING) as response:
                return _decoded(await _body(response), decode)

    async def send(self, method: str, path: str, body: object) -> None:
        """A write whose reply is not needed. It is tried once, so that no stale decision is sent after a pause."""
        with self._failures():
            async with await self._response(method, path, None, body, _WRITING, retries=0) as response:
                await response.read()

    async def events(
        self, path: str, params: Mapping[str, str], seconds: int, decode: Decode = decode_whole
    ) -> AsyncIterator[list[dict[str, Any]]]:
        """A watch that the server ends after `seconds`. One that outlives them has gone silent, and fails."""
        timeout = aiohttp.ClientTimeout(total=seconds + WATCH_GRACE_SECONDS)
        params = {**params, "watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        with self._failures():
            async with await self._response(
                "GET", path, params, None, timeout, retries=0, is_streamed=True
            ) as response:
                self._open_watches.add(response)
                unfinished = b""
                # aiohttp's own readline gives up on a line longer than its buffer.
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield [_decoded(line, decode) for line in lines if line]

    @asynccontextmanager
    async def on_one_connection(self) -> AsyncIterator["Client"]:
        """A client for reading. Requests made one after another share a connection, and so reach one API server."""
        async with connect_with(self.credentials) as client:
            yield client

    def close_watches(self) -> None:
        """Make every open watch fail, so that it is started again on a new connection."""
        for response in list(self._open_watches):
            response.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except NETWORK_ERRORS as error:
            raise unreachable(self.credentials.server, self.credentials.proxy, error) from error

    async def _response(
        self,
        method: str,
        path: str,
        params: _Params,
        body: object,
        timeout: aiohttp.ClientTimeout,
        retries: int = _MOST_RETRIES,
        is_streamed: bool = False,
    ) -> aiohttp.ClientResponse:
        """Unless it `is_streamed`, its body has to be read with `_body`."""
        credentials, renewed = self.credentials, False
        while True:
            headers, data = await credentials.headers(), None
            if body is not None:
                if not self.may_write():
                    raise NotLeadingError
                data = _Guarded(msgspec.json.encode(body), content_type=_media(method, path))
                data.guard = self.may_write
            used = credentials.generation
            response = await self._session.request(
                method,
                URL(self._server + path, encoded=True),
                params=params,
                data=data,
                headers=headers,
                timeout=timeout,
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                allow_redirects=False,
                auto_decompress=is_streamed,
            )
            if response.status < 300:
                return response
            async with response:
                wait = response.headers.get("Retry-After", "")
                reply = await (response.read() if is_streamed else _body(response))
            refusal = StatusError(response.status, _message(reply), _causes(reply))
            refusal.retry_after = min(int(wait), 60) if wait.isascii() and wait.isdecimal() else None
            if refusal.status == 401 and not renewed and await credentials.renew(used):
                renewed = True
            elif retries and refusal.retry_after is not None and refusal.is_transient:
                retries -= 1
                await asyncio.sleep(refusal.retry_after)
            else:
                raise refusal


def _media(method: str, path: str) -> str:
    """Only Kubernetes' own kinds know how to merge a list of conditions."""
    if method != "PATCH":
        return _JSON
    return f"application/{'strategic-' if path.startswith('/api/v1') else ''}merge-patch+json"


@asynccontextmanager
async def connect(access: ClusterAccess) -> AsyncIterator[Client]:
    credentials = Credentials(access)
    await credentials.load()
    async with connect_with(credentials) as client:
        yield client


@asynccontextmanager
async def connect_with(credentials: Credentials) -> AsyncIterator[Client]:
    """A client with connections of its own, for credentials that are loaded already."""
    async with new_session(credentials.proxy) as session:
        yield Client(credentials, session)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    """aiohttp would unpack a list in hundreds of pieces, with zlib. That takes several times as long."""
    data = await response.read()
    if not data or response.headers.get("Content-Encoding", "").lower() != "gzip":
        return data
    try:
        return zlib_ng.decompress(data, _GZIP)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise aiohttp.ClientPayloadError(f"the reply is not valid gzip: {error}") from error


def _decoded(data: bytes, decode: Decode = decode_whole) -> dict[str, Any]:
    try:
        return decode(data)
    except msgspec.DecodeError as error:
        raise ClusterError(f"the server's reply is not a Kubernetes object: {error}") from error


def _message(data: bytes) -> str:
    try:
        return str(_decoded(data)["message"])
    except (ClusterError, KeyError):
        return data[:200].decode(errors="replace").strip()


def _causes(data: bytes) -> tuple[str, ...]:
    try:
        return tuple(cause["reason"] for cause in _decoded(data)["details"]["causes"])
    except (ClusterError, KeyError, TypeError):
        return ()
