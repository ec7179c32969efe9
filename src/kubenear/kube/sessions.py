"""HTTP sessions that reach a server directly or through a proxy, and words for the ways in which that fails."""

import errno
import socket
import ssl

import aiohttp
from yarl import URL

from kubenear.kube.proxies import SOCKS_SCHEMES
from kubenear.model.diagnostic import ClusterError

NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)
_IDLE_SECONDS = 45
"""How long an idle connection is kept. Load balancers often drop one after 60 s."""
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
"""With these, the kernel ends a connection whose other end has been gone for 11 s."""


def new_session(proxy: URL | None) -> aiohttp.ClientSession:
    """A session whose every request goes through that proxy. It takes nothing from the environment or ~/.netrc."""
    connector: aiohttp.BaseConnector
    if proxy and proxy.scheme in SOCKS_SCHEMES:
        from kubenear.kube.socks import SocksConnector  # Few clusters need it, so the rest start sooner.

        connector = SocksConnector(proxy, _keep_alive, _IDLE_SECONDS)
        proxy = None
    else:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_new_socket)
    headers = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "kubenear"}
    return aiohttp.ClientSession(connector=connector, headers=headers, cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy)


def unreachable(server: str, proxy: URL | None, error: Exception) -> ClusterError:
    """One of NETWORK_ERRORS in words, which never show the proxy's password."""
    route = f" through the proxy {proxy.origin()}" if proxy else ""
    return ClusterError(f"cannot reach {server}{route}: {_cause(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    elif isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientResponseError):
        # Its own text ends with the request's URL, which for a proxy holds the password.
        return f"the reply is not valid HTTP: {' '.join(error.message.split())}"
    if isinstance(error, OSError) and error.errno == errno.ECONNREFUSED:
        return "connection refused"
    return "it does not answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    _keep_alive(made)
    return made


def _keep_alive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
