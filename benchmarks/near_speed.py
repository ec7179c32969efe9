"""What a replica with `near` costs to place, as a multiple of one with an anchor, by CPU time and side by side.

python -m benchmarks.near_speed [--nodes 5000] [--apps 20] [--rounds 5]

Each app has 50 replicas and a database of three placed pods. The anchor is the rack of the database's first pod.
"""

import argparse
import sys
import time

from benchmarks import measure, workloads
from kubenear.engine.queries.plan import schedule_all
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from tests.support.objects import HOST, RACK, make, pod, workload
from tests.support.offline import inventory_of

MOST = 2
VARIANTS = {
    "an anchor": ({"affinity": RACK + "={rack}"}, {}),
    "`near`": ({"near": "svc/{db}"}, {}),
    "`near` with `max-distance`": ({"near": "svc/{db}", "max-distance": "6"}, {}),
    "`near` with PreferSameZone": ({"near": "svc/{db}"}, {"trafficDistribution": "PreferSameZone"}),
    "`near` between hosts": ({"near": "svc/{db}", "near-level": HOST}, {}),
    "`near` with `callers`": ({"near": "svc/{db},callers"}, {}),
}
"""Each has the replicas' annotations, and the routing of the database's Service."""


def objects_for(annotations, routing, nodes, apps):
    found = [*nodes, workloads.fabric(len(nodes))]
    for app in range(apps):
        name, db = f"app-{app}", f"db-{app}"
        homes = [nodes[(app * 211 + number * 47) % len(nodes)]["metadata"] for number in range(6)]
        found += [pod(f"{db}-{number}", {"app": db}, on=home["name"]) for number, home in enumerate(homes[:3])]
        for number, home in enumerate(homes[3:]):
            found.append(pod(f"caller-{app}-{number}", on=home["name"], near={"near": f"deploy/{name}"}))
        found.append(make("Service", db, spec={"selector": {"app": db}, **routing}))
        near = {key: value.format(db=db, rack=homes[0]["labels"][RACK]) for key, value in annotations.items()}
        found.append(workload("Deployment", name, pod(name, cpu="1", near=near), replicas=workloads.REPLICAS))
    return found


def seconds_for_a_pod(inventory):
    engine = Engine(Cluster(inventory))
    started = time.process_time()
    decisions = schedule_all(engine, inventory.pods).decisions
    seconds = time.process_time() - started
    if not all(decision.node and decision.distance is not None for _, decision in decisions):
        sys.exit("a pod got no node, or no distance")
    return seconds / len(decisions)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--apps", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    nodes = list(workloads.fleet(arguments.nodes))
    inventories = [inventory_of(objects_for(*each, nodes, arguments.apps)) for each in VARIANTS.values()]
    rounds = [list(map(seconds_for_a_pod, inventories)) for _ in range(arguments.rounds)]
    best = [min(each) for each in zip(*rounds, strict=True)]
    measure.header("A replica with", "CPU", "Against an anchor")
    for title, seconds in zip(VARIANTS, best, strict=True):
        measure.row(title, f"{seconds * 1e6:.0f} µs", f"{seconds / best[0]:.2f}")
    sys.exit(int(max(best) > MOST * best[0]))


if __name__ == "__main__":
    main()
