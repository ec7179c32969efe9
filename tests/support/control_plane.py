"""A real etcd and kube-apiserver on loopback, and the other components on request. There is no kubelet."""

import fcntl
import http.client
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from kubenear.manifests.kinds import find_kind
from tests.support.certificates import Authority

VERSIONS = {"1.33": "1.33.4", "1.34": "1.34.3"}
"""The releases that conda-forge has."""
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "helm")


class NoControlPlaneError(Exception):
    pass


class RefusedError(Exception):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body.decode()[:1000]}")
        self.status = status


def binaries(release="1.34"):
    """The directory with the programs, which micromamba fills on first use."""
    version = VERSIONS[release]
    prefix = Path.home() / ".cache" / f"k8s-{version}"
    given = os.environ.get("KUBEBUILDER_ASSETS")
    directory = Path(given) if given else prefix / "bin"
    if not given and shutil.which("micromamba"):
        _install_once(prefix, version)
    if missing := [each for each in PROGRAMS if not (directory / each).exists()]:
        raise NoControlPlaneError(
            f"{', '.join(missing)} not found. Put micromamba on the PATH, or point KUBEBUILDER_ASSETS "
            f"at a directory with the programs of Kubernetes {version}, and helm."
        )
    return directory


def _install_once(prefix, version):
    """Even the check is under the lock, since another worker's installation may be half done."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if all((prefix / "bin" / each).exists() for each in PROGRAMS):
            return
        packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd", "kubernetes-helm"]
        command = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise NoControlPlaneError(f"micromamba could not install Kubernetes {version}: {done.stderr[-500:]}")


def free_port():
    """A port for a server that is about to start, which no other worker is given meanwhile.

    Closing the accepted end of a connection first leaves the port in TIME_WAIT for a minute. The kernel does not hand
    such a port out, but a server that sets SO_REUSEADDR, as all of ours do, can ask for it by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        accepted.close()
        return listener.getsockname()[1]


def until(condition, what, seconds=60):
    """The first true result of `condition`."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return result


def path_of(kind, namespace=None, name=None):
    known = find_kind(kind)
    root = "/api/v1" if known.api_version == "v1" else f"/apis/{known.api_version}"
    scope = f"/namespaces/{namespace}" if known.namespaced and namespace else ""
    return f"{root}{scope}/{known.plural}" + (f"/{name}" if name else "")


def address(obj):
    return path_of(obj["kind"], obj["metadata"].get("namespace", "default"), obj["metadata"]["name"])


class ControlPlane:
    def __init__(self, release="1.34"):
        self.release, self.programs = release, binaries(release)
        self._processes, self._connections, self._made = [], threading.local(), set()

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="kubenear-test-"))
        self.port, self.token = free_port(), secrets.token_urlsafe()
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        (self.directory / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        self.authority = Authority(self.directory)
        self._etcd = f"http://127.0.0.1:{free_port()}"
        try:
            self.start(
                "etcd",
                f"--data-dir={self.directory / 'data'}",
                f"--listen-client-urls={self._etcd}",
                f"--advertise-client-urls={self._etcd}",
                f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
                "--unsafe-no-fsync",
            )
            self.start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        while self._processes:
            self.stop(self._processes[-1])
        shutil.rmtree(self.directory)

    def start(self, program, *flags):
        with self.log_of(program).open("wb") as log:
            self._processes.append(subprocess.Popen([self.programs / program, *flags], stdout=log, stderr=log))
        return self._processes[-1]

    def stop(self, process):
        process.kill()
        process.wait()
        self._processes.remove(process)

    def log_of(self, program):
        return self.directory / f"{program}.log"

    def start_api_server(self):
        # The key that the server makes for its own certificate also serves to sign tokens.
        key = self.directory / "apiserver.key"
        self.api_server = self.start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            f"--cert-dir={self.directory}",
            f"--secure-port={self.port}",
            f"--token-auth-file={self.directory / 'tokens'}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubenear.test",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            f"--client-ca-file={self.authority.certificate}",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition",
        )
        until(self._is_ready, "kube-apiserver", 120)

    def start_scheduler(self, profile=None, *flags, **settings):
        config = self.directory / "scheduler.json"
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "profiles": [profile or {}],
        }
        config.write_text(json.dumps(document | settings))
        return self.start("kube-scheduler", f"--config={config}", "--bind-address=127.0.0.1", "--secure-port=0", *flags)

    def start_controllers(self, *names):
        flags = "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"
        return self.start(
            "kube-controller-manager", f"--kubeconfig={self.kubeconfig}", f"--controllers={','.join(names)}", *flags
        )

    def write_kubeconfig(self, user, token, server=None):
        """`token` may be a whole user's entry."""
        cluster = {"server": server or f"https://127.0.0.1:{self.port}", "certificate-authority": "apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": token if isinstance(token, dict) else {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        path = self.directory / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, stdin=None, check=True):
        command = [self.programs / "kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory}/cache"]
        done = subprocess.run([*command, *map(str, arguments)], input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def helm(self, *arguments):
        homes = {f"HELM_{each}_HOME": str(self.directory / "helm") for each in ("CACHE", "CONFIG", "DATA")}
        command = [self.programs / "helm", f"--kubeconfig={self.kubeconfig}", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | homes)
        assert not done.returncode, done.stderr
        return done.stdout

    def token_of(self, account, namespace="kube-system"):
        return self.kubectl("create", "token", account, "-n", namespace).stdout.strip()

    def pods(self):
        """Those of the default namespace, by name."""
        return {each["metadata"]["name"]: each for each in self.call("GET", path_of("Pod", "default"))["items"]}

    def call(self, method, path, body=None):
        local = self._connections
        # The server closes a connection that has been idle for 90 seconds.
        idle, local.used = time.monotonic() - getattr(local, "used", 0), time.monotonic()
        if getattr(local, "server", None) is not self.api_server or idle > 30:
            tls = ssl.create_default_context(cafile=self.directory / "apiserver.crt")
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            local.link, local.server = http.client.HTTPSConnection("127.0.0.1", self.port, context=tls), self.api_server
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media}
        local.link.request(method, path, body and json.dumps(body), headers)
        response = local.link.getresponse()
        data = response.read()
        if response.status >= 400:
            raise RefusedError(response.status, data)
        return json.loads(data) if data.startswith(b"{") else data

    def reconnect(self):
        """After a call that failed halfway."""
        self._connections.server = None

    def create(self, *objects):
        """With the status that each states. A namespace that exists gets the new labels."""
        for obj in objects:
            collection = address(obj).rpartition("/")[0]
            if obj["kind"] == "Namespace":
                self._put_namespace(obj)
                continue
            self._made.add(address(obj) if obj["kind"] in ("PriorityClass", "ConfigMap", "Service") else collection)
            self._post_when_admitted(collection, obj)
            if obj.get("status") and obj["kind"] != "Node":
                self.call("PATCH", f"{address(obj)}/status", {"status": obj["status"]})

    def get(self, obj):
        return self.call("GET", address(obj))

    def delete(self, obj):
        self.call("DELETE", address(obj), {"gracePeriodSeconds": 0})

    def clear(self):
        """Delete all that `create` made but namespaces, and every pod beside it."""
        for path in (*sorted(self._made), path_of("Pod", "default")):
            try:
                self.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
            except RefusedError as error:
                if error.status != 404:
                    raise
        self._made.clear()

    def _put_namespace(self, obj):
        try:
            self.call("PUT", address(obj), obj)
        except RefusedError:
            self.call("POST", path_of("Namespace"), obj)

    def _post_when_admitted(self, collection, obj):
        """Admission refuses a pod until it has heard of the pod's class."""
        for _ in range(100):
            try:
                return self.call("POST", collection, obj)
            except RefusedError as error:
                if error.status != 403:
                    raise
                time.sleep(0.02)
        return self.call("POST", collection, obj)

    def _is_ready(self):
        assert self.api_server.poll() is None, self.log_of("kube-apiserver").read_text()[-2000:]
        try:
            return self.call("GET", "/readyz") and self.call("GET", path_of("Namespace", name="default"))
        except (OSError, RefusedError, http.client.HTTPException):
            return self.reconnect()
