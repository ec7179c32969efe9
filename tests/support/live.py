"""`kubenear run` or `extender` as a process, and ways to wait for what it does."""

import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.control_plane import address, path_of, until
from tests.support.objects import pod

CHART = Path(__file__).parents[2] / "charts/kubenear"
QUICK_LEASE = (
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=200ms",
)


def install_chart(plane):
    """Each container's token and arguments, by its name. With no kubelet, the workloads are of no further use."""
    plane.helm("install", "kubenear", CHART, "--namespace=kube-system", "--skip-crds", "--set=extender.enabled=true")
    found = {}
    for deployment in plane.call("GET", path_of("Deployment", "kube-system"))["items"]:
        spec = deployment["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        found[container["name"]] = plane.token_of(spec["serviceAccountName"]), container["args"]
    plane.kubectl("delete", "deployments,poddisruptionbudgets,services", "--all", "--namespace=kube-system")
    return found


class Running:
    def __init__(self, kubeconfig, log_path, *arguments, program=("-m", "kubenear")):
        """Whatever the arguments say, it listens on loopback."""
        self._log_path = log_path
        command = [sys.executable, *program, *arguments, f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0"]
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log_path.read_text()

    def logs(self, text):
        until(lambda: text in self.log or self.process.poll() is not None, f"the log to say {text!r}")
        assert text in self.log, self.log

    @property
    def url(self):
        return until(lambda: re.search(r"listening on ([^\s\"]+)", self.log), "the listener")[1]

    def ask(self, path, body=None, tls=None):
        """The status and the text."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        try:
            with opener.open(self.url + path, body) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.+)", self.ask("/metrics")[1], re.MULTILINE)[1])

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()


def ours(name, *arguments, **options):
    return pod(name, *arguments, schedulerName="kubenear", **options)


def bound(plane, obj):
    """The pod, once it has a node."""
    return until(lambda: (now := plane.get(obj))["spec"].get("nodeName") and now, "a binding")


def node_of(plane, obj):
    return bound(plane, obj)["spec"]["nodeName"]


def waiting(plane, obj, containing=""):
    """The pod's PodScheduled condition, once it is False with such a message."""

    def condition():
        now = plane.get(obj)
        assert not now["spec"].get("nodeName")
        found = [each for each in now["status"].get("conditions", ()) if each["type"] == "PodScheduled"]
        return found and containing in found[0].get("message", "") and found[0]

    return until(condition, f"a condition that says {containing!r}")


def event(plane, obj, reason):
    """An Event about this very object, once there is one."""
    namespace, uid = (
        obj["metadata"].get("namespace", "default"),
        obj["metadata"].get("uid") or plane.get(obj)["metadata"]["uid"],
    )
    path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events?fieldSelector=regarding.uid={uid},reason={reason}"
    return until(lambda: plane.call("GET", path)["items"], f"a {reason} Event")[-1]


def set_phase(plane, obj, phase):
    """Play the kubelet."""
    ready = {"type": "Ready", "status": str(phase == "Running")}
    plane.call("PATCH", f"{address(obj | {'kind': 'Pod'})}/status", {"status": {"phase": phase, "conditions": [ready]}})
