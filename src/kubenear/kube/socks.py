"""Connections through a SOCKS5 proxy, which aiohttp cannot make by itself."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy
from yarl import URL

_DEFAULT_PORT = 1080


class SocksConnector(aiohttp.BaseConnector):
    """The proxy resolves the server's name. Each https request must bring its own SSLContext."""

    def __init__(self, proxy: URL, prepare: Callable[[socket.socket], None], keepalive_timeout: float) -> None:
        super().__init__(limit=0, keepalive_timeout=keepalive_timeout)
        self._proxy, self._prepare = proxy, prepare

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        host = req.url.raw_host or ""
        tls = req.ssl if req.is_ssl() else None
        assert tls is None or isinstance(tls, ssl.SSLContext)
        tunnel = await self._tunnel_to(host, req.url.port or 0)
        self._prepare(tunnel)
        server_name = (req.server_hostname or host).rstrip(".") if tls else None
        _, handler = await asyncio.get_running_loop().create_connection(
            self._factory, sock=tunnel, ssl=tls, server_hostname=server_name
        )
        return handler

    async def _tunnel_to(self, host: str, port: int) -> socket.socket:
        url = self._proxy
        proxy = Proxy(ProxyType.SOCKS5, url.host or "", url.port or _DEFAULT_PORT, url.user, url.password, rdns=True)
        try:
            return await proxy.connect(host, port)
        except ProxyError as error:
            raise ConnectionError(f"the proxy refused: {error}") from error
