"""What NetBox and APIC have in common: the authorities that they trust, and how they fail."""

import socket
import threading

import pytest

from kubenear.importers import session
from tests.support.certificates import Authority
from tests.support.servers import serving

pytestmark = pytest.mark.parametrize("source", ["netbox", "apic"])


@pytest.fixture(autouse=True)
def _accounts(monkeypatch, _quick_and_direct):
    for name in ("NETBOX_TOKEN", "APIC_USERNAME", "APIC_PASSWORD"):
        monkeypatch.setenv(name, "hunter2")


def not_found(_request):
    return 404, b""


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_the_usual_authorities_are_trusted_unless_a_file_is_given(refused, tmp_path, monkeypatch, source, variable):
    (tmp_path / "other").mkdir()
    usual, other = Authority(tmp_path), Authority(tmp_path / "other")
    monkeypatch.setenv(variable, str(usual.certificate))
    with serving(not_found, usual.issue("server")) as server:
        assert "its certificate is not trusted" in refused(source, server.url, "--ca-file", other.certificate)
        assert not server.requests
        assert "it answered 404" in refused(source, server.url)


def test_a_server_that_stays_busy_is_asked_four_times(refused, source):
    with serving(lambda _: (503, b"")) as server:
        assert "it answered 503" in refused(source, server.url)
    assert len(server.requests) == 4


def test_retry_after_is_followed_up_to_a_limit(refused, monkeypatch, source):
    monkeypatch.setattr(session.time, "sleep", (pauses := []).append)
    asked = iter(["7", "3600", "soon", "1"])
    with serving(lambda _: (429, b"", {"Retry-After": next(asked)})) as server:
        refused(source, server.url)
    assert pauses == [7, 30, session.RETRY_PAUSES[2]]


def test_a_silent_server_is_given_up_on(refused, monkeypatch, source):
    monkeypatch.setattr(session, "TIMEOUT_SECONDS", 0.05)
    finished = threading.Event()
    with serving(lambda _: finished.wait() and (200, b"")) as server:
        try:
            assert "it did not answer within 0.05 s" in refused(source, server.url)
        finally:
            finished.set()


def test_a_refused_connection_is_named(refused, source):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert "connection refused" in refused(source, f"http://127.0.0.1:{not_listening.getsockname()[1]}")


def test_netrc_adds_no_credentials(refused, tmp_path, monkeypatch, source):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serving(not_found) as server:
        refused(source, server.url)
    assert not server.requests[0].headers.get("Authorization", "").startswith("Basic")
