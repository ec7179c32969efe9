"""Which proxy a request goes through, by the rules of Go's HTTP client, which kubectl uses."""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from kubenear.model.diagnostic import ClusterError

SOCKS_SCHEMES = ("socks5", "socks5h")
_SCHEMES = ("http", "https", *SOCKS_SCHEMES)


def proxy_for(target: URL) -> URL | None:
    """The proxy that HTTPS_PROXY or HTTP_PROXY names for this URL, unless it is on loopback or in NO_PROXY."""
    name = f"{target.scheme.upper()}_PROXY"
    written = _variable(name)
    if not written or is_loopback(target):
        return None
    if any(_exempts(entry.strip().lower(), target) for entry in _variable("NO_PROXY").split(",")):
        return None
    return proxy_address(written if "://" in written else f"http://{written}", name)


def proxy_address(written: str, source: str) -> URL:
    """A proxy's URL. An error names `source` and does not show the text, which may hold a password."""
    try:
        proxy = URL(written)
    except ValueError:
        raise ClusterError(f"{source} is not a URL") from None
    if proxy.scheme not in _SCHEMES or not proxy.host:
        raise ClusterError(f"{source} must be a URL that starts with http://, https:// or socks5://")
    return proxy


def is_loopback(url: URL) -> bool:
    address = _address(url.host or "")
    return address.is_loopback if address else url.host == "localhost"


def may_carry_secrets(url: URL, proxy: URL | None) -> bool:
    """Whether a request goes over TLS, or does not leave this machine."""
    return url.scheme == "https" or (proxy is None and is_loopback(url))


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.lower(), "")).strip()


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _exempts(entry: str, target: URL) -> bool:
    """Whether one entry of NO_PROXY covers the URL. It is `*`, a CIDR, or an address or a domain with any port."""
    if entry == "*":
        return True
    host = target.raw_host or ""
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and _address(entry) is None:
        entry, _, port = entry.rpartition(":")
        if port not in ("", str(target.port)):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))
