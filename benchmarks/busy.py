"""`kubenear run` beside kube-scheduler on a real API server that is busy. Needs Linux.

python -m benchmarks.busy [NODES]

Each node runs ten large pods that nearly fill it, and half of the apps have a budget. The two schedulers take turns.
"""

import re
import sys
import time

from benchmarks import live, measure, production
from benchmarks.production import REPLICAS
from tests.support import objects
from tests.support.control_plane import ControlPlane, path_of, until

PODS, PREEMPTORS, JOINING = 200, 100, 10
_WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(?:pods|events)".*verb="(?:PATCH|POST|PUT)".*\} (\S+)', re.M
)


def resident(app, replica, node_count):
    on = production.host_of(app, replica, node_count)
    return production.pod(f"app-{app}-{replica}", app, "3050m", production.namespace_of(app), on=on)


def fill(plane, node_count):
    plane.create(objects.make("PriorityClass", "urgent", value=10), production.matrix(node_count))
    plane.create(*(objects.make("Namespace", production.namespace_of(team)) for team in range(production.TEAMS)))
    live.create(
        plane, (make(number) for number in range(node_count) for make in (production.node, production.csi_node))
    )
    live.create(plane, (resident(app, n, node_count) for app in range(node_count) for n in range(REPLICAS)))
    live.create(plane, map(production.budget, range(0, node_count, 2)))


def tagged(tag, number, cpu="1m", **spec):
    return production.pod(f"{tag}-{number}", 0, cpu, labels={"tag": tag}, **spec)


def is_bound(pod):
    return "nodeName" in pod["spec"]


class Turn:
    """One scheduler's. Each scenario returns one figure."""

    def __init__(self, plane, node_count, process):
        self._plane, self._node_count, self._process = plane, node_count, process
        self._made = []

    def _create(self, *made):
        self._made += made
        self._plane.create(*made)

    def _wait_for(self, tag, is_done, count):
        def enough():
            time.sleep(0.5)
            path = f"{path_of('Pod', 'default')}?labelSelector=tag%3D{tag}&resourceVersion=0"
            return sum(bool(is_done(each)) for each in self._plane.call("GET", path)["items"]) >= count

        until(enough, f"the {tag} pods", 600)

    def _cpu_once_idle(self):
        before = live.cpu_seconds(self._process)
        for _ in range(30):
            time.sleep(1)
            now = live.cpu_seconds(self._process)
            if now - before < 0.03:
                break
            before = now
        return now

    def _cost(self, tag, create_one, is_done=is_bound, count=PODS):
        """CPU milliseconds a pod."""
        before = self._cpu_once_idle()
        for number in range(count):
            create_one(number)
        self._wait_for(tag, is_done, count)
        return 1000 * (self._cpu_once_idle() - before) / count

    def start_up(self):
        self._create(tagged("first", 0))
        self._wait_for("first", is_bound, 1)
        return live.cpu_seconds(self._process)

    def peak_memory(self):
        return live.mebibytes(self._process, "VmHWM")

    def plain(self):
        return self._cost("plain", lambda number: self._create(tagged("plain", number)))

    def volumes(self):
        def create_one(number):
            claim = f"data-{number}"
            self._create(*production.bound_volume(claim, number), tagged("volumes", number, claim=claim))

        return self._cost("volumes", create_one)

    def churn(self):
        def create_one(number):
            if number % 4:
                patch = {"metadata": {"labels": {"patched": str(self._process.pid)}}}
                self._plane.call("PATCH", path_of("Node", name=production.node_name(number)), patch)
            else:
                self._create(production.node(self._node_count + number, cpu="1"))
            self._create(tagged("churn", number, near={"affinity": f"{objects.RACK}=rack-{number % 5}"}))
            time.sleep(0.05)

        return self._cost("churn", create_one)

    def needless_writes(self):
        self._create(*(tagged("waiting", number, nodeSelector={"pool": "gpu"}) for number in range(PODS)))
        self._wait_for("waiting", lambda pod: pod["status"].get("conditions"), PODS)
        time.sleep(5)
        before = self._writes()
        for number in range(JOINING):
            self._create(production.node(self._node_count + PODS + number, cpu="1"))
            time.sleep(1)
        time.sleep(11)  # The longest backoff is 10 s.
        return self._writes() - before

    def _writes(self):
        return sum(map(float, _WRITES.findall(self._plane.kubectl("get", "--raw", "/metrics").stdout)))

    def preempt(self):
        def create_one(number):
            self._create(tagged("urgent", number, "3", priorityClassName="urgent"))

        return self._cost("urgent", create_one, lambda pod: pod["status"].get("nominatedNodeName"), PREEMPTORS)

    def undo(self):
        """Once the scheduler has stopped, put the cluster back as it was."""
        for each in reversed(self._made):
            self._plane.delete(each)
        residents = "/api/v1/pods?labelSelector=!tag&resourceVersion=0"
        for pod in self._plane.call("GET", residents)["items"]:
            if "deletionTimestamp" in pod["metadata"]:
                _, app, replica = pod["metadata"]["name"].split("-")
                self._plane.delete(pod | {"kind": "Pod"})
                self._plane.create(resident(int(app), int(replica), self._node_count))


FIGURES = (
    ("Start-up, CPU s", Turn.start_up),
    ("Start-up, peak MiB", Turn.peak_memory),
    ("A pod, CPU ms", Turn.plain),
    ("A pod with a new claim and volume, CPU ms", Turn.volumes),
    ("A pod after a node is relabelled or joins, CPU ms", Turn.churn),
    (f"Writes for {PODS} waiting pods, as {JOINING} nodes join that suit none", Turn.needless_writes),
    ("A pod that preempts, CPU ms", Turn.preempt),
)


def main(node_count=2000):
    with ControlPlane() as plane:
        fill(plane, node_count)
        running = live.start_kubenear(plane)
        try:
            turn = Turn(plane, node_count, running.process)
            ours = [figure(turn) for _, figure in FIGURES]
        finally:
            running.stop()
        turn.undo()
        turn = Turn(plane, node_count, plane.start_scheduler())
        theirs = [figure(turn) for _, figure in FIGURES]
    measure.header("", "kubenear", "kube-scheduler", "Share")
    for (title, _), own, peer in zip(FIGURES, ours, theirs, strict=True):
        measure.row(title, f"{own:,.1f}", f"{peer:,.1f}", f"{own / peer:.2f}" if peer else "")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
