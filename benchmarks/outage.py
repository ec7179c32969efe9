"""`whatif outage --each` over 125 racks of 5,000 nodes with 50,000 pods, beside planning those pods once.

python -m benchmarks.outage [WORKLOAD...]
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import measure, workloads
from tests.support import objects

NODES, PODS, RUNS = 5000, 50_000, 3
WORKLOADS = ("basic", "node-affinity", "anti-affinity", "pod-affinity", "spread", "topology")


def deployments(workload):
    """The same pods as Deployments. They are quicker to read, which leaves the plan less to hide behind."""
    for pod in list(workloads.pods(workload, PODS))[:: workloads.REPLICAS]:
        yield objects.workload("Deployment", pod["metadata"]["labels"]["app"], pod, replicas=workloads.REPLICAS)


def owned_pods(workload):
    for pod in workloads.pods(workload, PODS):
        yield objects.owned(pod, "ReplicaSet", pod["metadata"]["labels"]["app"])


def outage(path):
    command = [sys.executable, "-m", "kubenear", "whatif", "outage", "--each", objects.RACK, "-f", path, "-o", "json"]
    cost = measure.cost_of(command, output := path.with_suffix(".outage"))
    if sum(len(each["pods"]) for each in json.loads(output.read_text())["scenarios"]) < PODS:
        sys.exit("not every pod was in an outage")
    return cost


def scattered(pods):
    """As in a cluster that has run for long. Nearly every pod of a rack is then of another app and size."""
    dice = random.Random(1)
    return [pod | {"spec": pod["spec"] | {"nodeName": f"node-{dice.randrange(NODES):05}"}} for pod in pods]


def full():
    """No room is left, and there are three priorities. Most replacements preempt."""
    nodes = [objects.node(f"n{n:04}", rack=f"r{n // 40}", cpu="10") for n in range(NODES)]
    pods = (objects.pod(f"p{n}", {"app": f"a{n // 50}"}, cpu="1", priority=n // 50 % 3) for n in range(PODS))
    return nodes, [objects.owned(pod, "ReplicaSet", pod["metadata"]["labels"]["app"]) for pod in pods]


def compare(directory, nodes, pending, placed=None):
    first = measure.save([*nodes, *pending], directory / "pending.json")
    second = measure.save([*nodes, *placed], directory / "placed.json") if placed else first
    runs = [(measure.plan(first)[0].seconds, outage(second).seconds) for _ in range(RUNS)]
    plan, outages = map(median, zip(*runs, strict=True))
    return f"{outages:.1f} / {plan:.1f} s ({outages / plan:.1f}x)"


def main(*names):
    measure.header("Workload", "Pending pods", "Deployments", "Pods placed at random")
    with tempfile.TemporaryDirectory() as directory:
        for name in names or (*WORKLOADS, "full"):
            if name == "full":
                measure.row(name, compare(Path(directory), *full()), "", "")
                continue
            nodes, pods = workloads.cluster(name, NODES, 0), list(owned_pods(name))
            forms = (pods, None), (deployments(name), None), (pods, scattered(pods))
            measure.row(name, *(compare(Path(directory), nodes, *each) for each in forms))


if __name__ == "__main__":
    main(*sys.argv[1:])
