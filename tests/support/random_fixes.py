"""Random new workloads that do not fit, with each fix held to a plan of the patched input.

python -m tests.support.random_fixes SEED COUNT
"""

import random
import sys

from tests.support.fixing import advise, patched, planned
from tests.support.objects import HOST, ZONE, apart, container, make, node, pod, spread_over, taint, workload


def scenario(seed):
    """Nodes, their pods, and the bounds of a namespace. The workload `web` is last."""
    draw, objects = random.Random(seed), []
    for number in range(draw.randint(2, 6)):
        name, state = f"n{number}", draw.choice([{}, {}, {}, {"taints": [taint("own")]}, {"unschedulable": True}])
        labels = {"pool": draw.choice("xy")}
        objects.append(node(name, labels, zone=draw.choice("abc"), cpu=draw.choice("248"), **state))
        if draw.random() < 0.4:
            objects.append(pod(f"other-{number}", cpu="1500m", on=name, priority=100))
    if draw.random() < 0.3:
        hard = draw.choice([{"pods": "3"}, {"requests.cpu": "6"}, {"requests.cpu": "7", "pods": "6"}])
        objects.append(make("ResourceQuota", "team", spec={"hard": hard}))
    if draw.random() < 0.2:
        bounds = draw.choice([{"max": {"cpu": "2"}}, {"min": {"cpu": "900m"}}, {"maxLimitRequestRatio": {"cpu": "3"}}])
        objects.append(make("LimitRange", "bounds", spec={"limits": [{"type": "Container", **bounds}]}))
    rules = {
        "nodeSelector": {"pool": draw.choice("xyz")},
        "affinity": apart("web", draw.choice([HOST, ZONE])),
        "topologySpreadConstraints": spread_over(draw.choice([HOST, ZONE]), "web"),
    }
    spec = {field: value for field, value in rules.items() if draw.random() < 0.3}
    template = pod("web", containers=[container(limits={"cpu": "3"}, cpu=draw.choice("123"))], **spec)
    kind, count = draw.choice(["Deployment", "Deployment", "StatefulSet", "DaemonSet", "Job"]), draw.randint(2, 9)
    sizes = {
        "Deployment": {"replicas": count},
        "StatefulSet": {"replicas": count, "podManagementPolicy": "Parallel"},
        "Job": {"parallelism": count},
    }
    return [*objects, workload(kind, "web", template, **sizes.get(kind, {}))]


def fixes_with_counts(seed):
    """Each fix, with how many pods a plan places without and with it."""
    objects = scenario(seed)
    fixes = advise(f"{objects[-1]['kind']}/web", objects).fixes
    return [(fix, planned(objects), planned(patched(objects, fix))) for fix in fixes]


def _is_broken(fix, before, after):
    return after < before or (fix.running_before, fix.running) != (before, after)


def broken_promises(seed):
    return [each for each in fixes_with_counts(seed) if _is_broken(*each)]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    found = [(seed, each) for seed in range(first, first + count) for each in fixes_with_counts(seed)]
    broken = [(seed, each) for seed, each in found if _is_broken(*each)]
    for seed, (fix, before, after) in broken:
        print(f"{seed}: {fix.summary}: promised {fix.running_before} to {fix.running}, got {before} to {after}")
    print(f"{len(found)} fixes in {count} scenarios, {len(broken)} broken promises")
    sys.exit(bool(broken))
