"""Which addresses `--listen` answers on."""

import asyncio
import socket

import pytest
from prometheus_client import CollectorRegistry

from kubenear.model.diagnostic import InputError
from kubenear.serving.listener import Listener


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6_loopback(), reason="this machine has no IPv6")


def answering(host, port=0):
    """The loopback addresses at which a listener on `host` answers its probe."""

    async def probe():
        found = set()
        async with Listener(CollectorRegistry(), lambda: None).serving((host, port), 0) as url:
            for address in ("127.0.0.1", "::1"):
                try:
                    reader, writer = await asyncio.open_connection(address, int(url.rpartition(":")[2]))
                except OSError:
                    continue
                writer.write(b"GET /healthz HTTP/1.0\r\n\r\n")
                assert (await reader.read()).endswith(b"ok\n")
                writer.close()
                found.add(address)
        return found

    return asyncio.run(probe())


@needs_ipv6
@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_a_wildcard_takes_both_families(host):
    assert answering(host) == {"127.0.0.1", "::1"}


@needs_ipv6
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_any_other_address_takes_only_itself(host):
    assert answering(host) == {host}


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_a_wildcard_works_on_a_kernel_without_ipv6(host, monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    assert answering(host) == {"127.0.0.1"}


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--listen: cannot listen on"):
        answering("0.0.0.0", taken.getsockname()[1])
