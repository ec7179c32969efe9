"""A group of 1,000 pods on 5,000 nodes in 125 racks, beside the same pods with no annotations.

python -m benchmarks.large_group
"""

import random
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import measure, workloads
from tests.support import objects
from tests.support.objects import HOST, RACK

NODES, PODS, RUNS = 5000, 1000, 7
GROUP = {"group": "g", "group-size": str(PODS), "affinity": RACK}


def cases():
    dice = random.Random(1)
    busy = [
        objects.pod(f"old-{n}", cpu=dice.choice(("4", "8", "14")), on=f"node-{n:05}")
        for n in range(NODES)
        if dice.random() < 0.6
    ]
    latencies = [(f"rack-{a}", f"rack-{b}", round(dice.uniform(1, 10), 2), "ms") for a in range(125) for b in range(a)]
    yield "Idle nodes, label distances", [], {}
    yield "Busy nodes, a tree of links", [*busy, workloads.fabric(NODES)], {}
    yield "The same, one pod to a host", [*busy, workloads.fabric(NODES)], {"anti-affinity": HOST}
    yield "Busy nodes, a random matrix", [*busy, objects.config_map(objects.matrix(*latencies))], {}
    yield (
        "The same, one pod to a host",
        [*busy, objects.config_map(objects.matrix(*latencies))],
        {"anti-affinity": HOST},
    )


def main():
    measure.header("Cluster", "No annotations", "As a group", "Ratio")
    with tempfile.TemporaryDirectory() as directory:
        for title, setting, rules in cases():
            paths = []
            for near in (None, GROUP | rules):
                pods = (objects.pod(f"pod-{number}", cpu="8", near=near) for number in range(PODS))
                paths.append(
                    measure.save([*workloads.fleet(NODES), *setting, *pods], Path(directory) / f"{len(paths)}.json")
                )
            runs = [[measure.plan(path) for path in paths] for _ in range(RUNS)]
            if not all(each["node"] for _, placements in runs[0] for each in placements):
                raise SystemExit(f"{title}: a pod was not placed")
            plain, group = (median(cost.seconds for cost, _ in each) for each in zip(*runs, strict=True))
            measure.row(title, f"{plain:.2f} s", f"{group:.2f} s", f"{group / plain:.1f}x")


if __name__ == "__main__":
    main()
