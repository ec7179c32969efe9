"""How the time and memory of `kubenear plan` grow with ten times the pods or the nodes, and its start-up time.

python -m benchmarks.scale [WORKLOAD...]
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import measure, workloads

NODES, PODS = 5000, 15_000


def growth(directory, name):
    def cost(nodes, pods, runs=1):
        path = measure.save(workloads.cluster(name, nodes, pods), directory / "cluster.json")
        return sorted((measure.plan(path)[0] for _ in range(runs)), key=lambda each: each.seconds)[runs // 2]

    base = cost(NODES, PODS, runs=3)
    cells = [
        f"{each.seconds:.1f} s ({each.seconds / base.seconds:.1f}x), "
        f"{each.mebibytes:.0f} MiB ({each.mebibytes / base.mebibytes:.1f}x)"
        for each in (cost(NODES, 10 * PODS), cost(10 * NODES, PODS))
    ]
    measure.row(name, f"{base.seconds:.1f} s, {base.mebibytes:.0f} MiB", *cells)


def start_up(directory):
    path = measure.save(workloads.cluster("node-affinity", 10, 1), directory / "small.json")
    commands = (
        [sys.executable, "-c", "import numpy"],
        [sys.executable, "-m", "kubenear", "explain", "pod-000000", "-f", path],
    )
    runs = [[measure.cost_of(each, directory / "out").seconds for each in commands] for _ in range(21)]
    numpy, explain = (median(each) for each in zip(*runs, strict=True))
    print(f"\nA ten-node explain: {explain:.3f} s, {explain / numpy:.1f} times the {numpy:.3f} s of importing NumPy.")


def main(names):
    with tempfile.TemporaryDirectory() as directory:
        measure.header("Workload", f"{NODES:,} nodes, {PODS:,} pods", f"{10 * PODS:,} pods", f"{10 * NODES:,} nodes")
        for name in names or workloads.RULES:
            growth(Path(directory), name)
        start_up(Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:])
