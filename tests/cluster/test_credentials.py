"""Each way of proving who we are, and of renewing that, against a real API server."""

import asyncio
import json
import sys

import pytest
from kubernetes_asyncio.config import incluster_config

from kubenear.kube import credentials
from kubenear.kube.client import StatusError, connect
from tests.support.certificates import Authority

PLUGIN = """
import json, pathlib, sys
status = json.loads(pathlib.Path(sys.argv[1]).read_text())
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def names_seen(kubeconfig, *rotations):
    """Who the server takes one client for after each rotation; None if it is refused."""

    async def ask():
        rotations[0]()
        async with connect(kubeconfig and str(kubeconfig), None) as client:
            for rotate in rotations:
                rotate()
                try:
                    review = await client.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
                    yield review["status"]["userInfo"]["username"]
                except StatusError as error:
                    assert error.status == 401
                    yield None

    async def collect():
        return [name async for name in ask()]

    return asyncio.run(collect())


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(credentials, "_LEAST_SECONDS", 0)


def test_a_token_file_is_read_again_when_its_token_is_refused(plane, tmp_path):
    file = tmp_path / "token"
    kubeconfig = plane.write_kubeconfig("file", {"tokenFile": str(file)})
    assert names_seen(kubeconfig, lambda: file.write_text("expired"), lambda: file.write_text(f"{plane.token}\n")) == [
        None,
        "admin",
    ]


def test_an_exec_plugin_is_run_again_when_its_token_is_refused_before_it_expires(plane, tmp_path):
    file = tmp_path / "status"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(file)],
    }

    def gives(token):
        return lambda: file.write_text(json.dumps({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}))

    assert names_seen(plane.write_kubeconfig("plugin", {"exec": plugin}), gives("revoked"), gives(plane.token)) == [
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


def test_in_a_pod_the_service_accounts_token_is_used_and_read_again_in_time(plane, chart, tmp_path, monkeypatch):
    file = tmp_path / "token"
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.directory / "apiserver.crt"))
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    monkeypatch.delenv("KUBECONFIG")
    for name, value in (
        ("HOME", tmp_path),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", plane.port),
    ):
        monkeypatch.setenv(name, str(value))
    rotations = lambda: file.write_text(plane.token), lambda: file.write_text(chart["scheduler"][0]), file.unlink
    assert names_seen(None, *rotations) == ["admin", *["system:serviceaccount:kube-system:kubenear"] * 2]
