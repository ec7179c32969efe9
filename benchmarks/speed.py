"""kubenear beside kube-scheduler: the time that one more pod costs each of them on 5,000 nodes.

python -m benchmarks.speed [WORKLOAD...]
"""

import http.client
import re
import ssl
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks import measure, workloads
from tests.support.control_plane import ControlPlane, free_port, path_of

NODES, OUR_PODS, THEIR_PODS, RUNS = 5000, 20_000, 3000, 3


def ours(directory, workload):
    """Milliseconds that a pod adds to a whole `plan` process, reading and output included."""
    few, _ = measure.plan(measure.save(workloads.cluster(workload, NODES, 1), directory / "few.json"))
    many, placements = measure.plan(measure.save(workloads.cluster(workload, NODES, OUR_PODS), directory / "many.json"))
    if (placed := sum(each["node"] is not None for each in placements)) != OUR_PODS:
        sys.exit(f"{workload}: only {placed} pods were placed")
    return 1000 * (many.seconds - few.seconds) / (OUR_PODS - 1)


def theirs(plane, workload):
    """The mean of kube-scheduler's own measure of its algorithm, in milliseconds, at its default sampling."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(plane.create, workloads.pods(workload, THEIR_PODS)))
    port = free_port()
    flags = f"--secure-port={port}", "--authentication-skip-lookup", "--authorization-always-allow-paths=/metrics"
    scheduler = plane.start_scheduler(None, *flags)
    try:
        for _ in range(300):
            time.sleep(2)
            totals = algorithm_totals(port)
            if totals.get("count", 0) >= THEIR_PODS:
                return 1000 * totals["sum"] / totals["count"]
        sys.exit(f"{workload}: kube-scheduler did not finish")
    finally:
        plane.stop(scheduler)
        plane.call("DELETE", path_of("Pod", "default"), {"gracePeriodSeconds": 0})
        time.sleep(3)  # Lets the API server fall quiet before kubenear is timed.


def algorithm_totals(port):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE  # It makes its certificate in memory.
    link = http.client.HTTPSConnection("127.0.0.1", port, context=tls)
    try:
        link.request("GET", "/metrics")
        text = link.getresponse().read().decode()
    except ConnectionRefusedError:
        return {}
    finally:
        link.close()
    found = re.findall(r"^scheduler_scheduling_algorithm_duration_seconds_(sum|count) (.+)", text, re.MULTILINE)
    return {name: float(value) for name, value in found}


def main(names):
    with ControlPlane() as plane, tempfile.TemporaryDirectory() as directory:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(plane.create, workloads.fleet(NODES)))
        measure.header("Workload", "kube-scheduler, ms a pod", "kubenear, ms a pod", "Ratio")
        for name in names or [each for each in workloads.RULES if each != "nothing-fits"]:
            runs = [(theirs(plane, name), ours(Path(directory), name)) for _ in range(RUNS)]
            peer, own = (median(each) for each in zip(*runs, strict=True))
            measure.row(name, f"{peer:.2f}", f"{own:.3f}", f"{peer / own:.0f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
