"""Tokens and certificates, and renewing them, against a real API server."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from kubenear.kube import credentials
from tests.support.certificates import Authority
from tests.support.control_plane import free_port
from tests.support.kubeconfig_lab import SSO, Lab, account_token, encoded, error_of, names_seen
from tests.support.servers import serving


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(credentials, "_LEAST_SECONDS", 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda value: json.dumps(value, indent="\t")], ids=["yaml", "json"])
def test_a_kubeconfig_is_read_however_it_was_saved(plane, dump, encoding):
    path = plane.write_kubeconfig("saved", plane.token)
    path.write_text(dump(json.loads(path.read_text())), encoding, newline="\r\n")
    assert names_seen(path, lambda: None) == ["admin"]


def test_of_several_kubeconfigs_the_first_to_say_a_thing_wins(plane, tmp_path, monkeypatch):
    empty, first = tmp_path / "empty", tmp_path / "first"
    empty.touch()
    context = {"name": "chosen", "context": {"cluster": "test", "user": "shared"}}
    user = {"name": "shared", "user": {"token": plane.token}}
    first.write_text(json.dumps({"current-context": "chosen", "contexts": [context], "users": [user]}))
    last = plane.write_kubeconfig("shared", "not-a-token")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (empty, first, last))))
    assert names_seen(None, lambda: None) == ["admin"]


def test_a_token_file_is_read_again_when_its_token_is_refused(plane, tmp_path):
    file = tmp_path / "token"
    kubeconfig = plane.write_kubeconfig("file", {"tokenFile": str(file)})
    assert names_seen(kubeconfig, lambda: file.write_text("expired"), lambda: file.write_text(f"{plane.token}\n")) == [
        None,
        "admin",
    ]


def test_a_client_certificate_is_read_again_when_it_is_refused(plane, tmp_path):
    certificate, key = plane.authority.issue("rotated")
    kubeconfig = plane.write_kubeconfig("certified", {"client-certificate": str(certificate), "client-key": str(key)})
    stranger = Authority(plane.directory, "stranger")
    assert names_seen(kubeconfig, lambda: stranger.issue("rotated"), lambda: plane.authority.issue("rotated")) == [
        None,
        "rotated",
    ]


def test_in_a_pod_the_service_accounts_token_is_used_and_read_again_in_time(plane, tmp_path, monkeypatch):
    file = tmp_path / "token"
    shutil.copy(plane.directory / "apiserver.crt", tmp_path / "ca.crt")
    monkeypatch.setattr("kubenear.kube.kubeconfig._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    monkeypatch.delenv("KUBECONFIG")
    for name, value in (
        ("HOME", tmp_path),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", plane.port),
    ):
        monkeypatch.setenv(name, str(value))
    rotations = lambda: file.write_text(plane.token), lambda: file.write_text(account_token(plane)), file.unlink
    assert names_seen(None, *rotations) == ["admin", SSO, SSO]


def test_a_token_in_the_kubeconfig_is_read_again_when_refused_but_not_one_for_another_server(plane, caplog):
    def write(token, server=None):
        return lambda: plane.write_kubeconfig("edited", token, server)

    rotations = write("stale"), write(plane.token, f"https://127.0.0.1:{free_port()}"), write(plane.token)
    assert names_seen(plane.directory / "edited.kubeconfig", *rotations) == [None, None, "admin"]
    assert 'the cluster "test" now has another server' in caplog.text


def test_a_kubeconfig_from_a_pipe_is_read_once_and_its_token_file_again(plane, tmp_path):
    file = tmp_path / "token"
    with Lab(plane, tmp_path) as lab:
        lab.write({"tokenFile": str(file)})
    reading, writing = os.pipe()
    with os.fdopen(reading):
        with os.fdopen(writing, "w") as pipe:
            pipe.write(lab.kubeconfig.read_text())
        rotations = lambda: file.write_text("stale"), lambda: file.write_text(plane.token)
        assert names_seen(f"/dev/fd/{reading}", *rotations) == [None, "admin"]


@pytest.mark.parametrize("has_memfd", [True, False], ids=["Linux", "macOS"])
def test_an_inline_key_needs_no_temporary_directory_and_no_session_key_is_logged(
    plane, tmp_path, monkeypatch, has_memfd
):
    certificate, key = map(encoded, plane.authority.issue("inline"))
    kubeconfig = plane.write_kubeconfig("inline", {"client-certificate-data": certificate, "client-key-data": key})
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    monkeypatch.setenv("SSLKEYLOGFILE", str(tmp_path / "keys"))
    assert names_seen(kubeconfig, lambda: None) == ["inline"]
    assert list(tmp_path.iterdir()) == []


def test_over_plain_http_a_token_does_not_leave_the_machine(plane, tmp_path):
    """The stand-in is first a server on loopback, and then a proxy, which could lead anywhere."""
    with Lab(plane, tmp_path) as lab, serving(lambda _: (403, {"message": "no"})) as server:
        for cluster in ({}, {"proxy-url": server.url}):
            lab.write({"token": "s3cret"}, {"server": server.url} | cluster)
            assert error_of(lab.kubeconfig).endswith("403: no")
    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer s3cret", None]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_is_down_is_named_without_its_password(plane, tmp_path, scheme):
    address = f"127.0.0.1:{free_port()}"
    with Lab(plane, tmp_path) as lab:
        lab.write(cluster={"proxy-url": f"{scheme}://me:s3cret@{address}"})
    expected = f"cannot reach https://127.0.0.1:{plane.port} through the proxy {scheme}://{address}: connection refused"
    assert error_of(lab.kubeconfig) == expected


@pytest.mark.parametrize(("expiry", "name"), [("2001-01-01T00:00:00Z", "admin"), ("2999-01-01T00:00:00Z", SSO)])
def test_gcloud_is_run_once_the_saved_token_has_expired_and_nothing_is_saved(plane, tmp_path, expiry, name):
    reply = tmp_path / "gcloud.json"
    reply.write_text(json.dumps({"credential": {"access_token": plane.token, "token_expiry": "2999-01-01T00:00:00Z"}}))
    config = {"access-token": account_token(plane), "expiry": expiry, "cmd-path": "cat", "cmd-args": str(reply)}
    kubeconfig = plane.write_kubeconfig("cloud", {"auth-provider": {"name": "gcp", "config": config}})
    before = kubeconfig.read_bytes()
    assert names_seen(kubeconfig, lambda: None) == [name]
    assert kubeconfig.read_bytes() == before


def test_a_plain_token_loads_nothing_for_plugins_oidc_or_socks(plane):
    script = "import sys, kubenear; kubenear.plan(kubeconfig=sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, plane.kubeconfig], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "kubenear.kube.credentials" in loaded
    assert not loaded & {"python_socks", "kubenear.kube.auth.oidc", "kubenear.kube.auth.exec_plugin"}
