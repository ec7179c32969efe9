"""The rules of NO_PROXY for names and IPv6, which kubectl cannot be asked about on loopback."""

import pytest
from yarl import URL

from kubenear.kube.proxies import proxy_for
from kubenear.model.diagnostic import ClusterError


@pytest.mark.parametrize(
    ("no_proxy", "server", "is_exempt"),
    [
        ("corp.test", "corp.test", True),
        ("CORP.test", "api.corp.test:6443", True),
        ("corp.test", "notcorp.test", False),
        (".corp.test", "api.corp.test", True),
        (".corp.test", "corp.test", False),
        ("*.corp.test", "a.b.corp.test", True),
        ("corp.test:443", "corp.test", True),
        ("corp.test:443", "corp.test:6443", False),
        (" , ,", "corp.test.", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/24,not/a/range", "corp.test", False),
        ("192.0.2.0/24", "[2001:db8::1]", False),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("2001:db8:0::1", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]", False),
        ("", "[::1]", True),
        ("", "localhost", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, server, is_exempt):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    assert proxy_for(URL(f"https://{server}")) == (None if is_exempt else URL("http://proxy.test:3128"))


@pytest.mark.parametrize("proxy", ["ftp://me:s3cret@proxy.test", "http://me:s3cret@proxy.test:port", "http://"])
def test_a_proxy_that_cannot_be_used_is_an_error_and_not_a_direct_connection(monkeypatch, proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    monkeypatch.setenv("NO_PROXY", "elsewhere.test")
    with pytest.raises(ClusterError, match=r"^HTTPS_PROXY ") as caught:
        proxy_for(URL("https://corp.test"))
    assert "s3cret" not in str(caught.value)
