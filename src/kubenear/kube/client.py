"""Requests to one API server."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from kubenear.kube.credentials import Credentials
from kubenear.model.diagnostic import ClusterError

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=70)
_MOST_RETRIES = 10


class StatusError(ClusterError):
    """The server answered, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"the API server answered {status}: {message}")
        self.status = status


def pod_path(namespace: str, name: str, subresource: str) -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(name, safe='')}/{subresource}"


class Client:
    """Every failure is a ClusterError."""

    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession) -> None:
        self.credentials, self._session = credentials, session

    async def call(
        self, method: str, path: str, params: Mapping[str, str] | None = None, body: object = None
    ) -> dict[str, Any]:
        async with self._response(method, path, params, body, _TIMEOUT) as response:
            return _decoded(await response.read())

    async def events(self, path: str, params: Mapping[str, str], seconds: int) -> AsyncIterator[dict[str, Any]]:
        """A watch that the server ends after `seconds`. One that outlives them has gone silent, and fails."""
        timeout = aiohttp.ClientTimeout(total=seconds + 30, sock_connect=10)
        params = {**params, "watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        async with self._response("GET", path, params, None, timeout) as response:
            unfinished = b""
            # aiohttp's own readline gives up on a line longer than its buffer.
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in filter(None, lines):
                    yield _decoded(line)

    @asynccontextmanager
    async def _response(
        self, method: str, path: str, params: Mapping[str, str] | None, body: object, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = self.credentials
        media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        try:
            for tries_left in range(_MOST_RETRIES, -1, -1):
                async with self._session.request(
                    method,
                    credentials.server + path,
                    params=params,
                    data=None if body is None else msgspec.json.encode(body),
                    headers={"Content-Type": media, **await credentials.headers()},
                    timeout=timeout,
                    proxy=credentials.proxy,
                    server_hostname=credentials.server_name,
                    allow_redirects=False,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    refusal = StatusError(response.status, _message(await response.read()))
                    wait = response.headers.get("Retry-After", "")
                if not (tries_left and wait.isdecimal() and (refusal.status == 429 or refusal.status >= 500)):
                    raise refusal
                await asyncio.sleep(min(int(wait), 60))
        except (aiohttp.ClientError, OSError, TimeoutError) as error:
            raise ClusterError(f"cannot reach {credentials.server}: {_cause(error)}") from error


@asynccontextmanager
async def connect(kubeconfig: str | None, context: str | None) -> AsyncIterator[Client]:
    credentials = Credentials(kubeconfig, context)
    await credentials.load()
    connector = aiohttp.TCPConnector(ssl=credentials.tls, limit=0)
    headers = {"Accept": "application/json", "User-Agent": "kubenear"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        yield Client(credentials, session)


def _decoded(data: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise ClusterError(f"the server's reply is not a Kubernetes object: {error}") from error


def _message(data: bytes) -> str:
    try:
        return str(_decoded(data)["message"])
    except (ClusterError, KeyError):
        return data[:200].decode(errors="replace").strip()


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
    return "it does not answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
