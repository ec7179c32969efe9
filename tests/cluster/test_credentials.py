"""Each way of proving who we are, and of renewing that, against a real API server."""

import asyncio
import base64
import json
import os
import sys
import time
from types import SimpleNamespace

import pytest
import yaml
from kubernetes_asyncio.config import incluster_config

from kubenear.kube import credentials, oidc
from kubenear.kube.client import StatusError, connect
from kubenear.model.diagnostic import ClusterError
from tests.support.certificates import Authority
from tests.support.servers import serving

PLUGIN = """
import json, pathlib, sys
status = json.loads(pathlib.Path(sys.argv[1]).read_text())
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def names_seen(kubeconfig, *rotations):
    """Who the server takes one client for after each rotation; None if it is refused, or the client's own error."""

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
                except ClusterError as error:
                    yield str(error)

    async def collect():
        return [name async for name in ask()]

    return asyncio.run(collect())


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


REFRESH = "run any kubectl command against this cluster, such as `kubectl version`, to refresh it"
SCHEDULER, EXTENDER = (f"system:serviceaccount:kube-system:{each}" for each in ("kubenear", "kubenear-extender"))


def unsigned_jwt(claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


def signed_jwt(plane, account, duration):
    """A token that the server accepts. The second audience puts base64's URL-safe characters in its payload."""
    audiences = "--audience=https://kubenear.test", "--audience=??????"
    done = plane.kubectl("create", "token", account, "-n", "kube-system", f"--duration={duration}", *audiences)
    assert "_" in done.stdout.split(".")[1]
    return done.stdout.strip()


@pytest.fixture
def issuer(tmp_path):
    """A stand-in for an OIDC issuer, which would refresh any token, and must not be asked."""

    def answer(request):
        tokens = {"id_token": unsigned_jwt({}), "refresh_token": "next"}
        return 200, {"token_endpoint": f"{request.base}/token", **tokens}, {"Content-Type": "application/json"}

    authority = Authority(tmp_path)
    with serving(answer, authority.issue("issuer")) as server:
        server.authority_data = base64.b64encode(authority.certificate.read_bytes()).decode()
        yield server
    assert server.requests == []


@pytest.fixture(params=["with a secret", "public", "with the issuer's authority"])
def oidc_kubeconfig(request, plane, issuer):
    """Writes the kubeconfig as kubectl does after a refresh."""
    config = {"client-id": "kubectl", "idp-issuer-url": issuer.url, "refresh-token": "s3cret"}
    if request.param != "public":
        config["client-secret"] = "s3cret"
    if request.param == "with the issuer's authority":
        config["idp-certificate-authority-data"] = issuer.authority_data

    def write(id_token):
        saved = config | {"id-token": id_token} if id_token else config
        return plane.write_kubeconfig("sso", {"auth-provider": {"name": "oidc", "config": saved}})

    return write


def test_an_oidc_token_is_used_to_its_last_minute(plane, chart, oidc_kubeconfig, monkeypatch):
    kubeconfig = oidc_kubeconfig(signed_jwt(plane, "kubenear", "10m"))
    before = kubeconfig.read_bytes()
    monkeypatch.setattr(oidc, "time", SimpleNamespace(time=lambda: time.time() + 9 * 60))
    assert names_seen(kubeconfig, lambda: None) == [SCHEDULER]
    assert kubeconfig.read_bytes() == before


@pytest.mark.parametrize(
    ("id_token", "problem"),
    [
        (unsigned_jwt({"exp": 1, "name": "??????"}), "an OIDC id-token that has expired;"),
        (None, "no OIDC id-token;"),
        ("s3cret", "an OIDC id-token that is not a JWT; remove it, and"),
        ("s3cret.s3cret.s3cret", "an OIDC id-token that is not a JWT; remove it, and"),
        (unsigned_jwt({"exp": "s3cret"}), "an OIDC id-token that is not a JWT; remove it, and"),
    ],
    ids=["expired", "missing", "one part", "not JSON", "no time"],
)
def test_an_unusable_oidc_token_is_left_for_kubectl_to_refresh(kubenear, oidc_kubeconfig, id_token, problem):
    kubeconfig = oidc_kubeconfig(id_token)
    before = kubeconfig.read_bytes()
    result = kubenear("plan", "--kubeconfig", kubeconfig)
    assert (result.exit_code, result.stderr) == (2, f'error: {kubeconfig}: the user "sso" has {problem} {REFRESH}\n')
    assert kubeconfig.read_bytes() == before


def test_a_client_stops_at_an_oidc_tokens_expiry_until_kubectl_saves_another(
    plane, chart, oidc_kubeconfig, monkeypatch
):
    kubeconfig = oidc_kubeconfig(signed_jwt(plane, "kubenear", "10m"))
    rotations = (
        lambda: None,
        lambda: monkeypatch.setattr(oidc, "time", SimpleNamespace(time=lambda: time.time() + 3600)),
        lambda: oidc_kubeconfig(signed_jwt(plane, "kubenear-extender", "2h")),
    )
    expired = f'{kubeconfig}: the user "sso" has an OIDC id-token that has expired; {REFRESH}'
    assert names_seen(kubeconfig, *rotations) == [SCHEDULER, expired, EXTENDER]


def test_an_oidc_token_that_is_replaced_early_is_read_in_time(plane, chart, oidc_kubeconfig, monkeypatch):
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    kubeconfig = oidc_kubeconfig(signed_jwt(plane, "kubenear", "1h"))
    rotations = lambda: None, lambda: oidc_kubeconfig(signed_jwt(plane, "kubenear-extender", "1h"))
    assert names_seen(kubeconfig, *rotations) == [SCHEDULER, EXTENDER]


@pytest.mark.parametrize(("provider", "status"), [("gcp", 0), ("azure", 2), ("OIDC", 2)])
def test_no_other_auth_provider_calls_an_issuer_or_rewrites_the_kubeconfig(
    plane, kubenear, issuer, tmp_path, provider, status
):
    reply = tmp_path / "gcloud.json"
    reply.write_text(json.dumps({"credential": {"access_token": plane.token, "token_expiry": "2999-01-01T00:00:00Z"}}))
    expired = {"access-token": "s3cret", "expiry": "2001-01-01T00:00:00Z", "expires-on": "1"}
    refresh = {"client-id": "a", "client-secret": "s3cret", "refresh-token": "s3cret", "idp-issuer-url": issuer.url}
    config = {**expired, **refresh, "cmd-path": "cat", "cmd-args": str(reply)}
    kubeconfig = plane.write_kubeconfig("cloud", {"auth-provider": {"name": provider, "config": config}})
    before = kubeconfig.read_bytes()
    result = kubenear("plan", "--kubeconfig", kubeconfig)
    assert result.exit_code == status
    assert "s3cret" not in result.output
    assert kubeconfig.read_bytes() == before


@pytest.mark.parametrize(
    ("key", "value"),
    [("as", "viewer"), ("as-groups", ["viewers"]), ("as-uid", "7"), ("as-user-extra", {"scopes": ["view"]})],
)
def test_impersonation_is_refused_by_name_for_the_chosen_context_only(plane, kubenear, key, value):
    kubeconfig = plane.write_kubeconfig("sudo", {"token": plane.token, key: value})
    config = json.loads(kubeconfig.read_text())
    config["users"].append({"name": "plain", "user": {"token": plane.token, key: type(value)()}})
    config["contexts"].append({"name": "plain", "context": {"cluster": "test", "user": "plain"}})
    kubeconfig.write_text(json.dumps(config))
    result = kubenear("plan", "--kubeconfig", kubeconfig)
    refusal = f'the user "sudo" has "{key}", but kubenear cannot impersonate; choose another user\'s --context'
    assert (result.exit_code, result.stderr) == (2, f"error: {kubeconfig}: {refusal}\n")
    assert kubenear("plan", "--kubeconfig", kubeconfig, "--context", "plain").exit_code == 0
