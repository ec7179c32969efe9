"""Shadow the real kube-scheduler through a mix of pods: `python -m tests.support.shadowing [PODS] [SEED]`."""

import random
import sys
import time

from kubenear.control.shadow.verdicts import Verdict
from tests.support.control_plane import ControlPlane, until
from tests.support.live import Running
from tests.support.objects import (
    HOST,
    PREFERRED,
    ZONE,
    apart,
    container,
    expression,
    make,
    node,
    pod,
    required_nodes,
    spread_over,
    taint,
)

PACKING = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]}


def fleet(count):
    for number in range(count):
        taints = [taint("spot", effect="PreferNoSchedule")] if number % 7 == 0 else []
        labels = {"disk": "ssd" if number % 3 else "hdd"}
        size = {"cpu": str(16 << number % 2), "memory": f"{64 << number % 3}Gi"}
        yield node(f"n{number:03}", labels, zone=f"z{number % 3}", taints=taints, **size)


def mixed_pod(dice, number):
    """Apps of about twenty pods, each with one kind of rule. One app in eight has a higher priority."""
    app_number = dice.randrange(number // 20, number // 20 + 4)
    app = f"app-{app_number}"
    near_app = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": app}}}
    rules = (
        {},
        {"affinity": required_nodes(expression("disk", "In", "ssd"))},
        {"affinity": apart(app, HOST)},
        {"topologySpreadConstraints": spread_over(ZONE, app)},
        {"topologySpreadConstraints": spread_over(HOST, app, whenUnsatisfiable="ScheduleAnyway")},
        {"affinity": {"podAffinity": {PREFERRED: [{"weight": 50, "podAffinityTerm": near_app}]}}},
        {"tolerations": [{"operator": "Exists"}]},
    )[app_number % 7]
    if app_number % 8 == 3:
        rules = rules | {"priorityClassName": "urgent"}
    size = container(cpu=f"{100 * (1 + app_number % 9)}m", memory=f"{256 * (1 + app_number % 11)}Mi")
    return pod(f"p{number}", {"app": app}, containers=[size], **rules)


def shadow(plane, directory, count, seed, profile=None):
    """The verdicts' counts and the log, once kube-scheduler has bound all the pods. Some are deleted on the way."""
    dice = random.Random(seed)
    plane.create(make("PriorityClass", "urgent", value=100), *fleet(max(30, count // 20)))
    scheduler = plane.start_scheduler(profile, percentageOfNodesToScore=100)
    arguments = "run", "--dry-run", "--scheduler-name=default-scheduler"
    running = Running(plane.kubeconfig, directory / "shadow.log", *arguments)
    try:
        running.logs("ready: ")
        plane.create(pod("first"))
        until(lambda: plane.get(pod("first"))["spec"].get("nodeName"), "kube-scheduler to start")
        for number in range(count):
            plane.create(mixed_pod(dice, number))
            if number % 25 == 24:
                old = pod(f"p{number - 24}")
                until(lambda old=old: plane.get(old)["spec"].get("nodeName"), "a binding")
                plane.delete(old)

        def counts():
            return {
                each.value: running.metric(f'kubenear_shadow_bindings_total{{verdict="{each}"}}') for each in Verdict
            }

        until(lambda: sum(counts().values()) == count + 1, "every binding to be judged", 120)
        found = counts()
    finally:
        plane.stop(scheduler)
        running.stop()
    return found, running.log


def main(count=2000, seed=1):
    for name, profile in (("default", None), ("MostAllocated", PACKING)):
        with ControlPlane() as plane:
            started = time.monotonic()
            _, log = shadow(plane, plane.directory, count, seed, profile)
        differences = [line for line in log.splitlines() if "; kubenear would" in line and "judged" not in line]
        print(f"{name}, {time.monotonic() - started:.0f} s:", *differences[:3], log.splitlines()[-2], sep="\n  ")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
