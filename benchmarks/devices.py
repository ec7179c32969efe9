"""kubenear beside kube-scheduler on 1,000 nodes with 8 devices each: the time that a replica with a claim costs.

python -m benchmarks.devices [REPLICAS]
"""

import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks import measure
from benchmarks.speed import algorithm_totals
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from tests.support.control_plane import ControlPlane, free_port
from tests.support.devices import CAPACITY, claim, claiming, device, device_class, device_slice, wanting
from tests.support.objects import node
from tests.support.offline import inventory_of

NODES, DEVICES, RUNS = 1000, 8, 3


def fleet():
    objects = [device_class()]
    for number in range(NODES):
        name, memory = f"node-{number:04}", ("24Gi", "80Gi", "80Gi", "141Gi")[number % 4]
        cards = [device(f"gpu-{n}", {"index": n, "uuid": f"{name}-{n}"}, {"memory": memory}) for n in range(DEVICES)]
        objects += node(name, zone=f"zone-{number % 3}", cpu="96", memory="1Ti"), device_slice(name, cards)
    return objects


def replicas(count):
    """Each has a claim of its own, as the resourceclaim controller would make it from a template."""
    wish = wanting(2, f"{CAPACITY}.memory.compareTo(quantity('40Gi')) >= 0")
    claims = [claim(f"claim-{number}", gpus=wish) for number in range(count)]
    return claims + [claiming(f"replica-{number}", f"claim-{number}", cpu="4") for number in range(count)]


def ours(count):
    """Milliseconds of CPU to decide for a pod and count it as placed, with the first evaluation of every device."""
    inventory = inventory_of(fleet() + replicas(count))
    engine = Engine(Cluster(inventory))
    started = time.process_time()
    for pod in inventory.pods:
        decision = engine.decide(pod)
        if decision.node is None:
            sys.exit(f"{pod.key}: {decision.message}")
        engine.simulate(pod, decision)
    return 1000 * (time.process_time() - started) / count


def theirs(count):
    """Milliseconds a pod at its default sampling: its own measure of its algorithm, and its whole process's CPU.

    The first is wall time, which a busy machine stretches.
    """
    with ControlPlane() as plane:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(plane.create, fleet() + replicas(count)))
        port = free_port()
        flags = f"--secure-port={port}", "--authentication-skip-lookup", "--authorization-always-allow-paths=/metrics"
        scheduler = plane.start_scheduler(None, *flags)
        for _ in range(600):
            time.sleep(2)
            totals = algorithm_totals(port)
            if totals.get("count", 0) >= count:
                before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
                plane.stop(scheduler)
                cpu_seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
                return 1000 * totals["sum"] / totals["count"], 1000 * cpu_seconds / totals["count"]
        sys.exit("kube-scheduler did not finish")


def main(count=1000):
    (peer, peer_cpu), own = theirs(int(count)), median(ours(int(count)) for _ in range(RUNS))
    measure.header("Replicas", "kube-scheduler, ms a pod", "its CPU", "kubenear, ms a pod", "Ratio to the less")
    measure.row(f"{int(count):,}", f"{peer:.2f}", f"{peer_cpu:.2f}", f"{own:.3f}", f"{min(peer, peer_cpu) / own:.0f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
