"""`whatif outage --each` over 125 racks of 5,000 nodes with 50,000 pods, beside planning those pods once.

python -m benchmarks.outage [WORKLOAD...]
"""

import json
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
    if sum(len(each["pods"]) for each in json.loads(output.read_text())["scenarios"]) != PODS:
        sys.exit("not every pod was in an outage")
    return cost


def main(*names):
    measure.header("Workload", "Pending pods: plan", "Outages", "Deployments: plan", "Outages")
    with tempfile.TemporaryDirectory() as directory:
        for name in names or WORKLOADS:
            cells = []
            for source in (owned_pods, deployments):
                path = measure.save([*workloads.cluster(name, NODES, 0), *source(name)], Path(directory) / "in.json")
                runs = [(measure.plan(path)[0].seconds, outage(path).seconds) for _ in range(RUNS)]
                plan, outages = map(median, zip(*runs, strict=True))
                cells += [f"{plan:.1f} s", f"{outages:.1f} s ({outages / plan:.1f}x)"]
            measure.row(name, *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
