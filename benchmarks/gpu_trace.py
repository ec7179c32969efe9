"""Plan Alibaba's cluster-trace-gpu-v2023 all at once, and check the plan against the CSV rows alone.

    python benchmarks/gpu_trace.py NODES.csv PODS.csv [options of kubenear plan]

GPU models become required node affinity, and a share of a GPU takes a whole one.
"""

import csv
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

MODEL, GPU, MOST_PODS = "example.com/gpu-model", "nvidia.com/gpu", 110


def rows(path, name_column, columns):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        if missing := {name_column, *columns} - set(reader.fieldnames or ()):
            sys.exit(f"{path}: has no column {', '.join(sorted(missing))}")
        return {each[name_column]: each for each in reader}


def size(row, gpu_column):
    return Counter(cpu=int(row["cpu_milli"]), memory=int(row["memory_mib"]), gpu=int(row[gpu_column]))


def resources(amounts):
    return {"cpu": f"{amounts['cpu']}m", "memory": f"{amounts['memory']}Mi", GPU: amounts["gpu"]}


def models(pod):
    return pod["gpu_spec"].split("|") if pod["gpu_spec"] else []


def manifests(nodes, pods):
    for name, node in nodes.items():
        metadata = {"name": name, "labels": {MODEL: node["model"]} if node["model"] else {}}
        offered = resources(size(node, "gpu")) | {"pods": MOST_PODS}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": offered}}
    for name, pod in pods.items():
        spec = {
            "containers": [{"name": "main", "image": "main", "resources": {"limits": resources(size(pod, "num_gpu"))}}]
        }
        if models(pod):
            terms = [{"matchExpressions": [{"key": MODEL, "operator": "In", "values": models(pod)}]}]
            spec["affinity"] = {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            }
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def faults(nodes, pods, placements):
    """All that is wrong with a plan, given as each pod's node or None. It uses nothing of kubenear."""
    if placements.keys() != pods.keys():
        yield "the plan does not list exactly the trace's pods"
        return
    free = {name: size(node, "gpu") + Counter(pods=MOST_PODS) for name, node in nodes.items()}
    needs = {name: size(pod, "num_gpu") + Counter(pods=1) for name, pod in pods.items()}

    def accepts(pod, node):
        return not models(pods[pod]) or nodes[node]["model"] in models(pods[pod])

    for pod, node in placements.items():
        if node:
            free[node].subtract(needs[pod])
            if not accepts(pod, node):
                yield f"{pod} breaks its affinity on {node}"
    yield from (f"{node} is overcommitted" for node, left in free.items() if min(left.values()) < 0)
    for pod in (pod for pod, node in placements.items() if not node):
        roomy = (
            node for node, left in free.items() if all(left[each] >= amount for each, amount in needs[pod].items())
        )
        if node := next((node for node in roomy if accepts(pod, node)), None):
            yield f"{pod} is left out, but fits on {node}"


def main(node_file, pod_file, *options):
    nodes = rows(node_file, "sn", ("cpu_milli", "memory_mib", "gpu", "model"))
    pods = rows(pod_file, "name", ("cpu_milli", "memory_mib", "num_gpu", "gpu_spec"))
    text = "\n".join(map(json.dumps, manifests(nodes, pods)))
    started = time.perf_counter()
    command = [sys.executable, "-m", "kubenear", "plan", "-f", "-", "-o", "json", *options]
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - started
    if done.returncode not in (0, 1):
        return done.returncode
    placements = {each["pod"].partition("/")[2]: each["node"] for each in json.loads(done.stdout)["pods"]}
    placed = [pod for pod, node in placements.items() if node]
    used, offered = sum(int(pods[pod]["num_gpu"]) for pod in placed), sum(int(node["gpu"]) for node in nodes.values())
    print(
        f"{len(placed):,} of {len(pods):,} pods placed on {len(nodes):,} nodes in {seconds:.1f} s, "
        f"using {used:,} of {offered:,} GPUs"
    )
    found = list(faults(nodes, pods, placements))
    print("\n".join(found) or "no node is overcommitted, no affinity is broken, and no pod left out fits")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) >= 3 else __doc__)
