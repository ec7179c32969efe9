"""One kubeconfig's surroundings, and what a client that uses it leaves behind."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
import yaml

from kubenear.kube.client import StatusError, connect
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError
from tests.support.certificates import Authority
from tests.support.control_plane import RefusedError
from tests.support.issuer import CLIENT_SECRET, EXPIRED, Issuer
from tests.support.servers import serving
from tests.support.tunnels import Tunnel

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PROXY_VARIABLES = [form for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY") for form in (name, name.lower())]
EXEC_V1 = "client.authentication.k8s.io/v1"
SSO = "system:serviceaccount:kube-public:sso"
_PLUGIN = """#!/bin/sh
here=$(dirname "$0")
printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> "$here/runs"
{script}
cat "$here/reply"
"""


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def account_token(plane, account="sso", seconds=3600):
    """A JWT that the server accepts. The second audience puts base64's URL-safe characters in its payload."""
    accounts = "/api/v1/namespaces/kube-public/serviceaccounts"
    with suppress(RefusedError):
        plane.call("POST", accounts, {"metadata": {"name": account}})
    spec = {"audiences": ["https://kubenear.test", "??????"], "expirationSeconds": seconds}
    token = plane.call("POST", f"{accounts}/{account}/token", {"spec": spec})["status"]["token"]
    assert "_" in token.split(".")[1]
    return token


async def name_seen(client):
    """Who the server takes the client for, or None if it refuses the credentials."""
    try:
        return (await client.call("POST", REVIEWS, body={}))["status"]["userInfo"]["username"]
    except StatusError as error:
        assert error.status == 401
        return None


def names_seen(kubeconfig, *rotations, loop_factory=None):
    """The name seen for one client after each rotation. The first rotation also comes before it connects."""

    async def ask():
        names = []
        rotations[0]()
        async with connect(ClusterAccess(kubeconfig and str(kubeconfig))) as client:
            for rotate in rotations:
                rotate()
                names.append(await name_seen(client))
        return names

    with asyncio.Runner(loop_factory=loop_factory) as runner:
        return runner.run(ask())


def error_of(kubeconfig, **options):
    """The message with which connecting, or the first request, fails."""

    async def ask():
        async with connect(ClusterAccess(str(kubeconfig), **options)) as client:
            await client.call("POST", REVIEWS, body={})

    with pytest.raises(ClusterError) as caught:
        asyncio.run(ask())
    return str(caught.value)


def advance_the_clock(monkeypatch, seconds):
    """For the expiry of credentials alone."""
    monkeypatch.setattr("kubenear.kube.auth.login.time", SimpleNamespace(time=lambda: time.time() + seconds))


class Lab(ExitStack):
    """A case writes files and starts stand-ins here, and then one client is run with `environment` and `flags`."""

    def __init__(self, plane, directory):
        super().__init__()
        self.plane, self.directory = plane, directory
        self.temporary = directory / "tmp"
        self.temporary.mkdir(parents=True)
        self.kubeconfig = directory / "config"
        self.authority_file = plane.directory / "apiserver.crt"
        self.environment = {"KUBECONFIG": str(self.kubeconfig), "TMPDIR": str(self.temporary), "HOME": str(directory)}
        self.as_user, self.as_groups = None, ()
        self.issuer = self.issuer_server = self._tunnel = None

    def write(self, user=None, cluster=None, path=None):
        """The administrator's kubeconfig, with another user, or with fields of the cluster changed. None drops one."""
        usual = {"server": f"https://127.0.0.1:{self.plane.port}", "certificate-authority": str(self.authority_file)}
        cluster = {key: value for key, value in (usual | (cluster or {})).items() if value is not None}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "me", "user": {"token": self.plane.token} if user is None else user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me"}}],
            "current-context": "lab",
        }
        (path or self.kubeconfig).write_text(yaml.safe_dump(config))

    def plugin(self, status=None, script="", reply=None, **fields):
        """A user whose exec plugin records its input, runs `script`, and prints `status`."""
        command = self.directory / "plugin"
        command.write_text(_PLUGIN.format(script=script))
        command.chmod(0o700)
        settings = {"apiVersion": EXEC_V1, "command": str(command), "interactiveMode": "IfAvailable"} | fields
        status = {"token": self.plane.token} if status is None else status
        usual = {"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "status": status}
        (self.directory / "reply").write_text(reply or json.dumps(usual))
        return {"exec": settings}

    def oidc(self, config=None, **behaviour):
        """A user whose id-token has expired, and an issuer that refreshes it. None in `config` drops a field."""
        authority = Authority(self.directory, "issuer-authority")
        self.issuer = Issuer(account_token(self.plane), **behaviour)
        self.issuer_server = self.enter_context(serving(self.issuer.answer, authority.issue("issuer")))
        usual = {
            "idp-issuer-url": self.issuer_server.url,
            "idp-certificate-authority-data": encoded(authority.certificate),
            "client-id": "kubectl",
            "client-secret": CLIENT_SECRET,
            "id-token": EXPIRED,
            "refresh-token": self.issuer.refresh_token,
        }
        config = {key: value for key, value in (usual | (config or {})).items() if value is not None}
        return {"auth-provider": {"name": "oidc", "config": config}}

    def tunnel(self, protocol, **options):
        self._tunnel = self.enter_context(Tunnel(self.plane, protocol, **options))
        return self._tunnel.address

    def saved_tokens(self):
        (user,) = yaml.safe_load(self.kubeconfig.read_text())["users"]
        return user["user"]["auth-provider"]["config"]

    def plugin_runs(self):
        runs = self.directory / "runs"
        return [json.loads(line or "null") for line in runs.read_text().splitlines()] if runs.exists() else []

    def traces(self):
        """What the stand-ins saw, and what is on the disk. Whatever did not happen is left out."""
        runs = self.plugin_runs()
        found = {"temporary files": len(list(self.temporary.iterdir())), "plugin's input": runs and runs[0]}
        if self._tunnel:
            found["through"] = sorted(self._tunnel.hosts)
        if self.issuer:
            saved = self.saved_tokens()
            newest = self.issuer.id_token, self.issuer.refresh_token
            found["issuer asked"] = bool(self.issuer_server.requests)
            found["grants"] = self.issuer.grants
            found["saved"] = (saved.get("id-token"), saved.get("refresh-token")) == newest
        return {name: value for name, value in found.items() if value}

    def run(self, *command, **options):
        """Runs a client elsewhere than beside the kubeconfig, so that relative paths tell."""
        inherited = {name: value for name, value in os.environ.items() if name not in PROXY_VARIABLES}
        if "stdin" not in options:
            options.setdefault("input", "")
        environment = inherited | self.environment
        return subprocess.run(command, env=environment, cwd=self.temporary, capture_output=True, text=True, **options)

    def kubectl(self, *arguments, **options):
        return self.run(self.plane.programs / "kubectl", *arguments, *self._flags(), **options)

    def kubenear(self, *arguments, **options):
        return self.run(sys.executable, "-m", "kubenear", *arguments, *self._flags(), **options)

    def _flags(self):
        user = [f"--as={self.as_user}"] if self.as_user else []
        return user + [f"--as-group={group}" for group in self.as_groups]
