"""As much of a kubelet as controllers and the Eviction API need."""

import threading

from tests.support.control_plane import RefusedError, address
from tests.support.live import set_phase


class Kubelet:
    """Makes bound pods ready, and removes terminating ones. It keeps the fewest ready pods that each app has had."""

    def __init__(self, plane):
        self._plane, self._stopping = plane, threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.starts = lambda pod: True
        """Whether a pod may become ready."""
        self.fewest_ready = {}

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(0.1):
            pods = [each | {"kind": "Pod"} for each in self._plane.pods().values()]
            for app in self.fewest_ready:
                ready = sum(is_ready(each) for each in pods if each["metadata"].get("labels", {}).get("app") == app)
                self.fewest_ready[app] = min(self.fewest_ready[app], ready)
            for pod in pods:
                try:
                    self._step(pod)
                except RefusedError as error:
                    if error.status not in (404, 409):
                        raise

    def _step(self, pod):
        if "deletionTimestamp" in pod["metadata"]:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            self._plane.call("DELETE", address(pod), options)
        elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending" and self.starts(pod):
            set_phase(self._plane, pod, "Running")


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
