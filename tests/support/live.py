"""`kubenear run` as a process, and ways to wait for what it does."""

import re
import subprocess
import sys
import urllib.request

from tests.support.control_plane import until
from tests.support.objects import pod


class RunningScheduler:
    def __init__(self, kubeconfig, log_path, *flags):
        self._log_path = log_path
        command = [sys.executable, "-m", "kubenear", "run", f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0"]
        with log_path.open("wb") as log:
            self.process = subprocess.Popen([*command, *flags], stdout=log, stderr=log)

    @property
    def log(self):
        return self._log_path.read_text()

    def logs(self, text):
        until(lambda: text in self.log or self.process.poll() is not None, f"the log to say {text!r}")
        assert text in self.log, self.log

    def fetch(self, path):
        url = re.search(r"listening on (\S+)", self.log)[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + path) as response:
            return response.read().decode()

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
