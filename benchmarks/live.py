"""`kubenear run` on a real API server: beside kube-scheduler, and its memory as pods come and go. Needs Linux.

python -m benchmarks.live race [WORKLOAD...]
python -m benchmarks.live churn [PODS]
"""

import http.client
import os
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

from benchmarks import measure, workloads
from tests.support import objects
from tests.support.control_plane import ControlPlane, path_of, until
from tests.support.live import Running

NODES, PODS, WAVE = 5000, 3000, 1000
WORKLOADS = ("basic", "node-affinity", "anti-affinity", "pod-affinity", "spread", "distinct")
EVENTS = "/apis/events.k8s.io/v1/namespaces/default/events"


def cpu_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def mebibytes(process, figure):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(figure)) / 1024


def create(plane, items):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(plane.create, items))


def count(plane, path):
    page = plane.call("GET", f"{path}?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def watch_bound(plane):
    tls = ssl.create_default_context(cafile=plane.directory / "apiserver.crt")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    link = http.client.HTTPSConnection("127.0.0.1", plane.port, context=tls, timeout=120)
    headers = {
        "Authorization": f"Bearer {plane.token}",
        "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
    }
    link.request("GET", f"{path_of('Pod', 'default')}?watch=1&fieldSelector=spec.nodeName!%3D", headers=headers)
    return link.getresponse()


def bindings(plane):
    """Yields once for each pod that is bound, or comes to be. The server may end a watch at any time."""
    seen = set()
    while True:
        for line in watch_bound(plane):
            if (
                line.startswith(b'{"type":"ADDED"')
                and (name := line.partition(b'"name":')[2].partition(b",")[0]) not in seen
            ):
                seen.add(name)
                yield


def start_kubenear(plane):
    return Running(plane.kubeconfig, plane.log_of("kubenear"), "run", "--scheduler-name=default-scheduler")


def lap(workload, ours):
    """Pods a second, CPU milliseconds a pod until its Event is written, peak MiB, and the longest wait for an Event."""
    with ControlPlane() as plane:
        create(plane, [*workloads.fleet(NODES), *workloads.pods(workload, PODS)])
        bound, running = bindings(plane), start_kubenear(plane) if ours else None
        process = running.process if ours else plane.start_scheduler()
        try:
            next(bound)
            started, cpu = time.monotonic(), cpu_seconds(process)
            for _ in range(PODS - 1):
                next(bound)
            rate = (PODS - 1) / (time.monotonic() - started)
            until(lambda: time.sleep(0.5) or count(plane, EVENTS) >= PODS, "the Events")
            cpu, peak = 1000 * (cpu_seconds(process) - cpu) / (PODS - 1), mebibytes(process, "VmHWM")
        finally:
            running and running.stop()
        moments = [
            (each["metadata"]["creationTimestamp"], each["eventTime"]) for each in plane.call("GET", EVENTS)["items"]
        ]
        # The server keeps whole seconds.
        lag = 1 + max(
            (datetime.fromisoformat(made) - datetime.fromisoformat(happened)).total_seconds()
            for made, happened in moments
        )
        return rate, cpu, peak, lag


def race(*names):
    measure.header("Workload", "Pods a second", "Ratio", "CPU, ms a pod", "Peak MiB", "kubenear's latest Event")
    ratios = []
    for name in names or WORKLOADS:
        theirs, ours = lap(name, ours=False), lap(name, ours=True)
        ratios.append(ours[0] / theirs[0])
        rate, cpu, peak = (f"{ours[n]:.{digits}f} / {theirs[n]:.{digits}f}" for n, digits in enumerate((0, 2, 0)))
        measure.row(name, rate, f"{ratios[-1]:.1f}x", cpu, peak, f"{ours[3]:.0f} s")
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}x")


def passing_pod(number):
    """Names, labels, sizes and groups never come back. One app in ten fits nowhere."""
    app = number // 10
    near = {"group": f"app-{app}", "affinity": objects.RACK} | ({"group-size": "10"} if app % 4 == 1 else {})
    rules = workloads.RULES[WORKLOADS[app % 5]](app) | ({"near": near} if app % 2 else {})
    box = objects.container(cpu="999" if app % 10 == 9 else f"{100 + app % 900}m", memory=f"{100_000 + app}Ki")
    return objects.pod(f"pod-{number}", {"app": f"app-{app}"}, containers=[box], **rules)


def churn(total="100000"):
    with ControlPlane() as plane:
        create(plane, workloads.fleet(500))
        running = start_kubenear(plane)
        try:
            measure.header("Pods so far", "Resident MiB")
            for first in range(0, int(total), WAVE):
                create(plane, map(passing_pod, range(first, first + WAVE)))
                list(islice(bindings(plane), WAVE * 9 // 10))
                plane.call("DELETE", path_of("Pod", "default"), {"gracePeriodSeconds": 0})
                if (first + WAVE) % (int(total) // 10) == 0:
                    measure.row(f"{first + WAVE:,}", f"{mebibytes(running.process, 'VmRSS'):.0f}")
        finally:
            running.stop()


if __name__ == "__main__":
    {"race": race, "churn": churn}.get("".join(sys.argv[1:2]), lambda *_: sys.exit(__doc__))(*sys.argv[2:])
