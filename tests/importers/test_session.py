"""What the sources with an API have in common: the authorities that they trust, and how they fail."""

import datetime
import socket
import threading

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubenear.importers import session
from tests.support.certificates import Authority
from tests.support.servers import serving

pytestmark = pytest.mark.parametrize("source", ["netbox", "apic", "prometheus"])


@pytest.fixture(autouse=True)
def _accounts(monkeypatch, _quick_and_direct):
    for name in ("NETBOX_TOKEN", "APIC_USERNAME", "APIC_PASSWORD"):
        monkeypatch.setenv(name, "hunter2")


@pytest.fixture
def refused(refused):
    """Adds what only Prometheus requires."""

    def run(source, *arguments):
        return refused(source, *arguments, *(["--query=up"] if source == "prometheus" else []))

    return run


def self_signed(directory, name, days=1):
    """The paths of a certificate as a bare `openssl req -x509` makes one, with no keyUsage and no SAN, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.datetime.now(datetime.UTC)
    start, end = now - datetime.timedelta(days=9), now + datetime.timedelta(days=days)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), start, end)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    paths = directory / f"{name}.crt", directory / f"{name}.key"
    paths[0].write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    form = serialization.PrivateFormat.TraditionalOpenSSL
    paths[1].write_bytes(key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))
    return paths


def issued_by(authority, host):
    """The path of a certificate for that host, with its key."""
    path = authority[0].with_name(f"{host}.pem")
    issuer = trustme.CA.from_pem(*(each.read_bytes() for each in authority))
    issuer.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(path)
    return (path,)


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


def test_an_authority_needs_no_key_usage(refused, tmp_path, source):
    authority = self_signed(tmp_path, "authority")
    with serving(not_found, issued_by(authority, "127.0.0.1")) as server:
        assert "it answered 404" in refused(source, server.url, "--ca-file", authority[0])


def test_a_self_signed_certificate_for_another_name_is_trusted_if_it_is_given(refused, tmp_path, source):
    own, expired = self_signed(tmp_path, "APIC"), self_signed(tmp_path, "old", days=-1)
    (tmp_path / "other").mkdir()
    namesake = self_signed(tmp_path / "other", "APIC")
    with serving(not_found, expired) as server:
        assert "has expired" in refused(source, server.url, "--ca-file", expired[0])
    with serving(not_found, own) as server:
        assert "or the certificate itself, with --ca-file" in refused(source, server.url)
        assert "not trusted" in refused(source, server.url, "--ca-file", namesake[0])
        assert not server.requests
        own[0].write_bytes(b"Saved from a browser\r\n" + own[0].read_bytes().replace(b"\n", b"\r\n"))
        assert "it answered 404" in refused(source, server.url, "--ca-file", own[0])


def test_an_authority_vouches_only_for_the_name_in_the_certificate(refused, tmp_path, source):
    authority = self_signed(tmp_path, "authority")
    trusting = "--ca-file", authority[0]
    with serving(not_found, issued_by(authority, "right.test")) as server:
        assert "is for another name" in refused(source, server.url, *trusting)
        assert "is for another name" in refused(source, server.url, *trusting, "--tls-server-name=wrong.test")
        assert not server.requests
        assert "it answered 404" in refused(source, server.url, *trusting, "--tls-server-name=right.test")


def test_an_address_without_a_scheme_is_never_tried_in_plain_http(refused, source):
    with serving(not_found) as server:
        assert "start the address with http://" in refused(source, "--url", server.url.removeprefix("http://"))
    assert not server.requests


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
