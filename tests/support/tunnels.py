"""Stand-ins on loopback for what can lie between a client and the test's API server: proxies and a TLS front."""

import asyncio
import base64
import socket
import ssl
from contextlib import suppress

from tests.support.background import BackgroundServer


class Tunnel(BackgroundServer):
    """Speaks `protocol` ("http", "socks5" or "front") to a client, and then joins it to the test's API server.

    It connects nowhere else, whatever it is asked for. `identity` turns TLS on, and `login` is "NAME:PASSWORD".
    """

    def __init__(self, plane, protocol, identity=None, login=None):
        self._plane, self._protocol, self._identity, self._login = plane, protocol, identity, login
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self.hosts = set()
        """The hosts that admitted clients have asked for."""

    async def _serve(self):
        tls = None
        if self._identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*self._identity)
        server = await asyncio.start_server(self._handle, sock=self._socket, ssl=tls)
        await self._stopping.wait()
        server.close()

    async def _handle(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            tls = None
            if self._protocol == "front":
                tls = ssl.create_default_context(cafile=self._plane.directory / "apiserver.crt")
                tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
                host = "127.0.0.1"
            elif self._protocol == "http":
                host = await self._admit_http(reader, writer)
            else:
                host = await self._admit_socks(reader, writer)
            if host:
                self.hosts.add(host)
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._plane.port, ssl=tls)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        writer.close()

    async def _admit_http(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if self._login and f"Basic {base64.b64encode(self._login.encode()).decode()}\r\n" not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return None
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return head.split()[1].rpartition(":")[0]

    async def _admit_socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()
        writer.write(b"\5\2" if self._login else b"\5\0")
        if self._login:
            await reader.readexactly(1)
            if b":".join([await counted(), await counted()]).decode() != self._login:
                writer.write(b"\1\1")
                return None
            writer.write(b"\1\0")
        is_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if is_name else socket.inet_ntoa(await reader.readexactly(4))
        await reader.readexactly(2)
        writer.write(b"\5\0\0\1" + bytes(6))
        return host


async def _copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
