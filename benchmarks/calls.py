"""How short `plan` and `rebalance` make the calls of a graph, beside the default scores and a model of NetworkOverhead.

python -m benchmarks.calls GRAPH.json... [--seeds 10]

A graph is {"name", "services": [...], "stores": [...], "edges": [{"from", "to", "calls"}]}. The cluster has 3 zones of
4 racks of 3 nodes, each with room for 1 to 4 pods. A figure is the mean label distance of a call between hosts: 0 on
one host, 1 in one rack, 2 in one zone and 3 across zones. It is worked out here, and not by the engine.
`rebalance` starts from where the default scores have put the pods.
"""

import argparse
import json
import random
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks import measure
from kubenear.engine.scheduling.decision import Decision
from tests.support.objects import HOST, ZONE, apart, make, node, owned, pod, workload
from tests.support.offline import engine_for, whole_plan
from tests.support.rebalancing import after, moves_for


@dataclass(frozen=True)
class Case:
    title: str
    replicas: int
    """Of each service. A store has one."""
    apart_by: str | None
    """No two replicas share a domain of this label."""
    prefers_same_zone: bool
    least_gain: float
    least_gain_by_moves: float = 0


CASES = (
    Case("1 replica", 1, None, False, 0.80, 0.70),
    Case("3, one to a host", 3, HOST, False, 0.55),
    Case("3, one to a zone, PreferSameZone", 3, ZONE, True, 0.40),
)


def nodes_for(seed):
    """A node's name is its zone, its rack and its number, such as `a-2-1`."""
    dice = random.Random(seed)
    return [
        node(f"{zone}-{rack}-{number}", zone=zone, rack=f"{zone}-{rack}", cpu=str(dice.randint(1, 4)), memory="64Gi")
        for zone in "abc"
        for rack in range(4)
        for number in range(3)
    ]


def near_of(graph, service):
    calls = [f"svc/{edge['to']}={edge['calls']}" for edge in graph["edges"] if edge["from"] == service]
    if any(edge["to"] == service for edge in graph["edges"]):
        calls.append("callers")
    return {"near": ",".join(calls), "near-level": HOST} if calls else {}


def objects_for(graph, case, seed, annotated=True):
    """The nodes, and a Deployment and a Service for each service, in an order that depends on the seed."""
    found, services = nodes_for(seed), list(graph["services"])
    random.Random(seed).shuffle(services)
    for service in services:
        rules = {"affinity": apart(service, case.apart_by)} if case.apart_by else {}
        template = pod(service, cpu="1", near=near_of(graph, service) if annotated else None, **rules)
        replicas = 1 if service in graph.get("stores", ()) else case.replicas
        routing = {"trafficDistribution": "PreferSameZone"} if case.prefers_same_zone else {}
        found.append(workload("Deployment", service, template, replicas=replicas))
        found.append(make("Service", service, spec={"selector": {"app": service}, **routing}))
    return found


def by_service(nodes_by_pod):
    """From each pod's node, by the pod's key, the nodes of each service."""
    found = {}
    for key, name in nodes_by_pod.items():
        if name is None:
            sys.exit(f"{key} was not placed, so the graph does not fit the benchmark's cluster")
        found.setdefault(key.partition("/")[2].rpartition("-")[0], []).append(name)
    return found


def placed(objects):
    """The node that `plan` gives each pod, by the pod's key."""
    return {each.pod: each.node for each in whole_plan(objects).pods}


def running(objects, nodes_by_pod):
    """The objects with each Deployment's pods on these nodes."""
    templates = {each["metadata"]["name"]: each["spec"]["template"] for each in objects if each["kind"] == "Deployment"}
    pods = []
    for key, name in nodes_by_pod.items():
        pod_name = key.partition("/")[2]
        template = templates[service := pod_name.rpartition("-")[0]]
        labels = template["metadata"]["labels"] | {"pod-template-hash": "abc"}
        spec = template["spec"] | {"nodeName": name}
        made = make("Pod", pod_name, None, labels, template["metadata"].get("annotations"), spec=spec)
        pods.append(owned(made, "ReplicaSet", f"{service}-abc"))
    return objects + pods


def distance(one, other):
    shared = next((depth for depth in range(3) if one.split("-")[depth] != other.split("-")[depth]), 3)
    return 3 - shared


def mean_call(graph, case, nodes_by_pod):
    nodes, total = by_service(nodes_by_pod), 0
    for edge in graph["edges"]:
        for caller in nodes[edge["from"]]:
            same_zone = [each for each in nodes[edge["to"]] if distance(caller, each) < 3]
            routed = same_zone if case.prefers_same_zone and same_zone else nodes[edge["to"]]
            total += edge["calls"] / len(nodes[edge["from"]]) * mean(distance(caller, each) for each in routed)
    return total / sum(edge["calls"] for edge in graph["edges"])


def placed_by_network_overhead(graph, objects):
    """A model of scheduler-plugins' TopologicalSort and NetworkOverhead, with its score above all others.

    Callers are queued after what they call, which is the order that suits it best. A node costs, for each placed pod
    that the pod calls, 0 on the same host, 1 in the same zone and 5 in another. Calls have no weights.
    """
    engine, pods = engine_for(objects)
    called = {each: [edge["to"] for edge in graph["edges"] if edge["from"] == each] for each in graph["services"]}
    order = []
    while len(order) < len(called):
        left = [each for each in called if each not in order]
        order.append(min(left, key=lambda each: sum(other in left for other in called[each])))
    names, nodes_by_pod, cost_at = engine.cluster.nodes.names, {}, (0, 1, 1, 5)
    for each in sorted(pods.values(), key=lambda each: order.index(each.labels["app"])):
        nodes = by_service(nodes_by_pod)
        theirs = [name for other in called[each.labels["app"]] for name in nodes.get(other, ())]
        cycle = engine.cycle(each)
        feasible = cycle.feasible(each)
        costs = np.array([sum(cost_at[distance(name, other)] for other in theirs) for name in names])
        row = cycle.ranking.best(feasible & (costs == costs[feasible].min(initial=costs.max())))
        nodes_by_pod[each.key] = None if row is None else names[row]
        if row is not None:
            engine.simulate(each, Decision(names[row]))
    return nodes_by_pod


def compare(graph, case, seeds):
    """The mean call by the default scores, the model and `plan`, and the CPU seconds that a plan takes."""
    default, model, ours, seconds = [], [], [], []
    for seed in seeds:
        plain = objects_for(graph, case, seed, annotated=False)
        default.append(mean_call(graph, case, placed(plain)))
        model.append(mean_call(graph, case, placed_by_network_overhead(graph, plain)))
        started = time.process_time()
        ours.append(mean_call(graph, case, placed(objects_for(graph, case, seed))))
        seconds.append(time.process_time() - started)
    return mean(default), mean(model), mean(ours), mean(seconds)


def rebalanced(graph, case, seeds):
    """The mean call after `rebalance`, its moves, its CPU seconds, and for how many seeds a second run finds none."""
    figures, counts, seconds, at_rest = [], [], [], 0
    for seed in seeds:
        nodes_by_pod = placed(objects_for(graph, case, seed, annotated=False))
        objects = running(objects_for(graph, case, seed), nodes_by_pod)
        started = time.process_time()
        moves = moves_for(objects).moves
        seconds.append(time.process_time() - started)
        figures.append(mean_call(graph, case, nodes_by_pod | {each.pod: each.to for each in moves}))
        counts.append(len(moves))
        at_rest += not moves_for(after(objects, moves)).moves
    return mean(figures), mean(counts), mean(seconds), at_rest


def verdict(figure, default, least_gain):
    gain = 1 - figure / default
    return f"{gain:.0%}" if gain >= least_gain else f"{gain:.0%}, short of {least_gain:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    arguments, missed = parser.parse_args(), False
    measure.header(
        *("Graph", "Case", "Default scores", "NetworkOverhead model", "`plan`", "Shorter by", "CPU"),
        *("`rebalance`", "Shorter by", "Moves", "CPU", "A second run finds none"),
    )
    for path in arguments.graphs:
        graph, seeds = json.loads(path.read_bytes()), range(arguments.seeds)
        for case in CASES:
            default, model, ours, seconds = compare(graph, case, seeds)
            moved, moves, moving_seconds, at_rest = rebalanced(graph, case, seeds)
            missed |= ours > default * (1 - case.least_gain) or moved > default * (1 - case.least_gain_by_moves)
            measure.row(
                *(graph.get("name", path.stem), case.title, f"{default:.2f}", f"{model:.2f}"),
                *(f"{ours:.2f}", verdict(ours, default, case.least_gain), f"{seconds:.2f} s"),
                *(f"{moved:.2f}", verdict(moved, default, case.least_gain_by_moves), f"{moves:.0f}"),
                *(f"{moving_seconds:.2f} s", f"{at_rest} of {len(seeds)}"),
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
