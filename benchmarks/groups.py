"""Synthetic streams of arriving and finishing groups, and single groups, on two real networks."""

import argparse
import csv
import heapq
import random
import sys
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from pathlib import Path
from statistics import mean

from benchmarks import measure
from benchmarks.rivals import BestFitModel, Kubenear, KubeScheduler
from tests.support import objects
from tests.support.control_plane import ControlPlane

GROUPS, WARM_UP, SIZES, LOAD, MINUTES = 600, 100, (4, 8, 12, 16, 24, 32), 0.85, 60
HOSTS_PER_SITE, REGIONS = 8, 9
LOADS, PATIENCE_MINUTES = (LOAD, 0.95), 5


@dataclass
class Fabric:
    hosts: dict
    """Each with its block and its rack."""
    distances: dict | None = None
    """By pair of racks in order. Without them, racks are 1 apart within a block and 2 across."""

    @property
    def matrix(self):
        return self.distances and objects.matrix(*((*pair, each, "rtt") for pair, each in self.distances.items()))

    def extent(self, hosts):
        """The diameter, over the pairs that were measured, and the number of racks."""
        racks = sorted({self.hosts[host][::-1] for host in hosts})
        apart = (
            self.distances.get((one[0], other[0]), 0) if self.distances else 1 + (one[1] != other[1])
            for one, other in combinations(racks, 2)
        )
        return max(apart, default=0), len(racks)


def lingjun(path):
    rows = csv.DictReader(Path(path).read_text().splitlines())
    return Fabric({f"h{n:03}": (row["PSW"], f"{row['PSW']}-{row['ASW']}") for n, row in enumerate(rows)})


def seattle(path):
    """Each site gets some hosts. For the schedulers that need a tree, sites are clustered by average linkage."""
    rows = [[float(cell) for cell in line.split()] for line in Path(path).read_text().splitlines() if line.strip()]
    times = {(a, b): max(rows[a][b], rows[b][a]) for a, b in product(range(len(rows)), repeat=2)}
    regions = [[site] for site in range(len(rows))]
    largest = 2 * len(rows) / REGIONS
    while len(regions) > REGIONS:
        # Without a cap on their size, one region would swallow all but the outliers.
        pairs = (pair for pair in combinations(regions, 2) if len(pair[0] + pair[1]) <= largest)
        one, other = min(pairs, key=lambda pair: mean([times[each] for each in product(*pair) if times[each]] or [9e9]))
        regions.remove(other)
        one += other
    places = [(f"region{number}", f"site{site:02}") for number, sites in enumerate(regions) for site in sites]
    hosts = {f"{place[1]}-{number}": place for place in places for number in range(HOSTS_PER_SITE)}
    return Fabric(hosts, {(f"site{a:02}", f"site{b:02}"): each for (a, b), each in times.items() if a < b and each})


def stream(host_count, count, seed=1, load=LOAD):
    """Each group's minute of arrival, size and running time. Arrivals are Poisson, and running times exponential."""
    dice, now = random.Random(seed), 0
    for _ in range(count):
        now += dice.expovariate(load * host_count / mean(SIZES) / MINUTES)
        yield now, dice.choice(SIZES), dice.expovariate(1 / MINUTES)


def replay(fabric, scheduler, groups, patience_minutes=0):
    """By group, its diameter, racks and minutes of waiting. It runs from when its last pod has a host.

    The scheduler is asked who starts at each arrival and each end, and when a group's patience runs out.
    """
    events = [(arrival, number, "arrives", None) for number, (arrival, _, _) in enumerate(groups)]
    results, busy = {}, set()
    while events:
        now, number, event, hosts = heapq.heappop(events)
        if event == "ends":
            busy.difference_update(hosts)
            scheduler.finish(f"g{number}", hosts)
        elif event == "arrives":
            scheduler.arrive(f"g{number}", groups[number][1], now)
            if patience_minutes:
                heapq.heappush(events, (now + patience_minutes, number, "stops waiting", None))
        elif number in results:
            continue
        for name, hosts in scheduler.start(now).items():
            arrival, size, minutes = groups[number := int(name[1:])]
            if len(set(hosts) - busy) != size:
                sys.exit(f"{scheduler.name} gave {name} hosts that are not free")
            busy.update(hosts)
            results[number] = *fabric.extent(hosts), now - arrival
            heapq.heappush(events, (now + minutes, number, "ends", hosts))
    if len(results) < len(groups):
        sys.exit(f"{scheduler.name} never started {len(groups) - len(results)} groups")
    return [results[number] for number in range(len(groups))]


def trials(fabric, count=60):
    """The mean diameter and racks of single groups, each placed by both on the same randomly busy hosts."""
    dice, found = random.Random(1), {}
    for _ in range(count):
        free = dice.sample(sorted(fabric.hosts), round(len(fabric.hosts) * dice.uniform(0.2, 0.5)))
        rest, size = Fabric({host: fabric.hosts[host] for host in free}, fabric.distances), dice.choice(SIZES)
        for scheduler in (Kubenear(rest, confined=False), BestFitModel(rest, confined=False)):
            scheduler.arrive("g", size)
            proven = isinstance(scheduler, Kubenear)
            extent = fabric.extent(scheduler.start()["g"])
            found.setdefault(scheduler.name, []).append((*extent, proven and scheduler.proven[0]))
    return {name: [mean(column) for column in zip(*rows, strict=True)] for name, rows in found.items()}


def stream_row(title, fabric, load, seeds, new_scheduler, patience_minutes=0):
    """Print the means over all the seeds' groups, less the first of each stream, which meet an empty cluster."""
    results, proven = [], []
    for seed in seeds:
        scheduler, groups = new_scheduler(), list(stream(len(fabric.hosts), GROUPS, seed, load))
        results += replay(fabric, scheduler, groups, patience_minutes)[WARM_UP:]
        if isinstance(scheduler, Kubenear):
            proven += scheduler.proven
    diameter, racks, wait = (mean(column) for column in zip(*results, strict=True))
    figures = f"{diameter:.3f}", f"{racks:.3f}", f"{wait:.2f}", f"{mean(proven):.0%}" if proven else ""
    measure.row(title, f"{load:.0%}", scheduler.name, *figures)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.groups", description=__doc__)
    parser.add_argument("lingjun", metavar="LINGJUN.csv")
    parser.add_argument("seattle", metavar="SEATTLE.tsv")
    parser.add_argument("--seeds", type=int, default=10, help="how many streams to replay, from seed 1")
    parser.add_argument("--kube-scheduler", action="store_true", help="replay seed 1 on the real one too")
    arguments = parser.parse_args()
    tree, sites, seeds = lingjun(arguments.lingjun), seattle(arguments.seattle), range(1, arguments.seeds + 1)

    measure.header("Network", "Load", "Scheduler", "Diameter", "Domains", "Wait", "Proven optimal")
    for title, fabric, load in (*(("Lingjun", tree, load) for load in LOADS), ("Seattle", sites, LOAD)):
        stream_row(title, fabric, load, seeds, partial(Kubenear, fabric, False))
        if fabric is tree:
            stream_row(title, fabric, load, seeds, partial(Kubenear, fabric, False, PATIENCE_MINUTES), PATIENCE_MINUTES)
        stream_row(title, fabric, load, seeds, partial(BestFitModel, fabric, False))
        if arguments.kube_scheduler:
            with ControlPlane() as plane:
                stream_row(title, fabric, load, [1], partial(KubeScheduler, fabric, False, plane))
    print()
    measure.header("Network", "Scheduler", "Diameter", "Domains", "Proven optimal")
    for title, fabric in (("Lingjun", tree), ("Seattle", sites)):
        for name, (diameter, racks, proven) in trials(fabric).items():
            measure.row(title, name, f"{diameter:.3f}", f"{racks:.3f}", f"{proven:.0%}" if proven else "")


if __name__ == "__main__":
    main()
