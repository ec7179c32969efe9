"""How long small and huge groups wait in an invented heavy mix, through `run`'s own state machine on a fake clock.

python -m benchmarks.starvation LINGJUN.csv [--reserve-after 30m] [--seeds 1-5] [--groups 6000] [--no-estimates]
"""

import argparse
import heapq
import random
import sys
import time
from statistics import mean, quantiles

from msgspec.structs import replace

from benchmarks import measure
from benchmarks.groups import lingjun
from kubenear.control.actions import UNSCHEDULABLE, Bind, Reject
from kubenear.control.cache import pod_identity
from kubenear.control.group_life import GroupTiming
from kubenear.control.scheduler import SchedulerCore
from kubenear.model.durations import parse_duration
from kubenear.model.identity import NODE, Identity
from tests.support import objects
from tests.support.objects import RACK
from tests.support.offline import inventory_of

BLOCK = "example.com/block"
PERCENT_BY_SIZE = {1: 20, 2: 15, 4: 20, 8: 18, 16: 12, 32: 8, 64: 4, 128: 2, 256: 1}
LOAD, MEAN_RUN_SECONDS = 0.85, 3600


def heavy_mix(host_count, count, seed):
    """Each group's second of arrival, size, running time, and an estimate of that which is 1 to 3 times too long."""
    dice, now = random.Random(seed), 0
    mean_size = sum(size * percent for size, percent in PERCENT_BY_SIZE.items()) / 100
    for _ in range(count):
        now += dice.expovariate(LOAD * host_count / mean_size / MEAN_RUN_SECONDS)
        seconds = dice.expovariate(1 / MEAN_RUN_SECONDS)
        (size,) = dice.choices(list(PERCENT_BY_SIZE), list(PERCENT_BY_SIZE.values()))
        yield now, size, seconds, seconds * dice.uniform(1, 3)


def members_of(number, size, estimate, near):
    """Pods that each take a whole host."""
    annotations = {"group": f"g{number}", "group-size": str(size), **near}
    if estimate is not None:
        annotations["expected-runtime"] = f"{estimate:.3f}s"
    (first,) = inventory_of([objects.pod("first", cpu="1", near=annotations, schedulerName="kubenear")]).pods
    return [replace(first, name=f"g{number}-{index}") for index in range(size)]


def replay(hosts, groups, reserve_after, with_estimates=True, near=None):
    """Each group's size and minutes of waiting. This plays the API server and the kubelets, and takes no time."""
    core = SchedulerCore("kubenear", [], (BLOCK, RACK), False, GroupTiming(reserve_after))
    nodes = [objects.node(host, {BLOCK: block}, rack=rack, cpu="1") for host, (block, rack) in hosts.items()]
    for node in inventory_of(nodes).nodes:
        core.observe(Identity(NODE, "", node.name), node, 0)
    events, waits, busy, now = [(group[0], number, ()) for number, group in enumerate(groups)], [], set(), 0
    while events:
        now = max(now, min(events[0][0], core.next_due()))
        if events[0][0] <= now:
            _, number, ending = heapq.heappop(events)
            for pod in ending:
                busy.remove(pod.node)
                core.observe(pod_identity(pod), None, now)
            if not ending:
                _, size, _, estimate = groups[number]
                for pod in members_of(number, size, estimate if with_estimates else None, near or {}):
                    core.observe(pod_identity(pod), replace(pod, created=now), now)
        while (actions := core.decide(now)) is not None:
            if started := start(core, actions, now):
                number = int(started[0].network.group[1:])
                arrival, size, seconds, _ = groups[number]
                if len({pod.node for pod in started} - busy) != size:
                    sys.exit(f"group {number} did not get {size} free hosts")
                busy.update(pod.node for pod in started)
                waits.append((size, (now - arrival) / 60))
                heapq.heappush(events, (now + seconds, number, started))
    if core.life.faults:
        raise core.life.faults[0]
    if len(waits) < len(groups):
        sys.exit(f"{len(groups) - len(waits)} groups never started")
    return waits


def start(core, actions, now):
    """Carry the bindings out, and return their pods."""
    started = []
    for action in actions:
        if isinstance(action, Bind):
            started.append(replace(action.pod, node=action.node, started=now))
            core.observe(pod_identity(action.pod), started[-1], now)
        elif not isinstance(action, Reject) or action.reason != UNSCHEDULABLE:
            raise getattr(action, "error", None) or RuntimeError(f"unexpected: {action}")
    return started


def summary(waits):
    small = [minutes for size, minutes in waits if size <= 8]
    huge = [minutes for size, minutes in waits if size == 256]
    percentiles = (f"{quantiles(each, n=20)[-1]:.0f}" if len(each) > 1 else "" for each in (small, huge))
    return *percentiles, f"{mean(minutes for _, minutes in waits):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lingjun")
    parser.add_argument("--reserve-after", default="30m", help="a duration, or off")
    parser.add_argument("--seeds", default="1-5")
    parser.add_argument("--groups", type=int, default=6000)
    parser.add_argument("--no-estimates", action="store_true")
    parser.add_argument("--racks", action="store_true", help="groups also ask for near racks, which takes longer")
    options = parser.parse_args()
    hosts, everything = lingjun(options.lingjun).hosts, []
    reserve_after, near = parse_duration(options.reserve_after), {"affinity": RACK} if options.racks else {}
    first, _, last = options.seeds.partition("-")
    measure.header("Seed", "1-8 hosts, 95th percentile wait", "256 hosts", "Mean wait", "CPU seconds")
    for seed in range(int(first), int(last or first) + 1):
        began, groups = time.process_time(), list(heavy_mix(len(hosts), options.groups, seed))
        waits = replay(hosts, groups, reserve_after, not options.no_estimates, near)
        everything += waits
        measure.row(str(seed), *summary(waits), f"{time.process_time() - began:.0f}")
    measure.row("All", *summary(everything), "")


if __name__ == "__main__":
    main()
