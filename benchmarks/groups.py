"""A synthetic stream of arriving and finishing groups, replayed on two real networks by three schedulers.

python -m benchmarks.groups LINGJUN.csv SEATTLE.tsv [PLOT.png]
"""

import csv
import heapq
import random
import sys
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from statistics import mean, quantiles

from benchmarks import measure
from benchmarks.rivals import BestFitModel, Kubenear, KubeScheduler
from tests.support import objects
from tests.support.control_plane import ControlPlane

GROUPS, WARM_UP, SIZES, LOAD, MINUTES = 600, 100, (4, 8, 12, 16, 24, 32), 0.85, 60
HOSTS_PER_SITE, REGIONS = 8, 9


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


def stream(host_count, count, seed=1):
    """Each group's minute of arrival, size and running time. Arrivals are Poisson, and running times exponential."""
    dice, now = random.Random(seed), 0
    for _ in range(count):
        now += dice.expovariate(LOAD * host_count / mean(SIZES) / MINUTES)
        yield now, dice.choice(SIZES), dice.expovariate(1 / MINUTES)


def replay(fabric, scheduler, groups):
    """By group, its diameter, racks and minutes of waiting. It runs from when its last pod has a host."""
    events, results, busy = [(arrival, number, None) for number, (arrival, _, _) in enumerate(groups)], {}, set()
    while events:
        now, number, hosts = heapq.heappop(events)
        if hosts:
            busy.difference_update(hosts)
            scheduler.finish(f"g{number}", hosts)
        else:
            scheduler.arrive(f"g{number}", groups[number][1])
        for name, hosts in scheduler.start().items():
            arrival, size, minutes = groups[number := int(name[1:])]
            if len(set(hosts) - busy) != size:
                sys.exit(f"{scheduler.name} gave {name} hosts that are not free")
            busy.update(hosts)
            results[number] = *fabric.extent(hosts), now - arrival
            heapq.heappush(events, (now + minutes, number, hosts))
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


def plot(means, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    figure.suptitle("Means over a synthetic stream of groups; shorter is better")
    for axes, (title, by_scheduler) in zip(figure.subplots(len(means), 3, sharey=True), means.items(), strict=True):
        for column, (axis, about) in enumerate(zip(axes, ("diameter", "domains used", "minutes waited"), strict=True)):
            values = [each[column] for each in by_scheduler.values()]
            axis.bar_label(
                axis.barh(list(by_scheduler), values, color=("#0072b2", "#e69f00", "#999999")), fmt="%.2f", padding=3
            )
            axis.set_title(f"{title}: {about}", fontsize=9, loc="left")
            axis.set(xticks=[], xlim=(0, 1.2 * max(values) or 1), ylim=(2.6, -0.6))
            axis.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def main(lingjun_path, seattle_path, plot_path=None):
    tree, means = lingjun(lingjun_path), {}
    cases = ("Lingjun", tree, False), ("Lingjun, one block", tree, True), ("Seattle", seattle(seattle_path), False)
    measure.header(
        "Network", "Scheduler", "Diameter", "Domains", "Wait, mean", "Wait, 95th percentile", "Proven optimal"
    )
    for title, fabric, confined in cases:
        groups = list(stream(len(fabric.hosts), GROUPS))
        with ControlPlane() as plane:
            for scheduler in (
                Kubenear(fabric, confined),
                BestFitModel(fabric, confined),
                KubeScheduler(fabric, confined, plane),
            ):
                diameters, racks, waits = zip(*replay(fabric, scheduler, groups)[WARM_UP:], strict=True)
                found = means.setdefault(title, {})[scheduler.name] = mean(diameters), mean(racks), mean(waits)
                proven = f"{mean(scheduler.proven):.0%}" if isinstance(scheduler, Kubenear) else ""
                measure.row(
                    title, scheduler.name, *(f"{each:.2f}" for each in (*found, quantiles(waits, n=20)[-1])), proven
                )
    print()
    measure.header("Network", "Scheduler", "Diameter", "Domains", "Proven optimal")
    for title, fabric, _ in cases[::2]:
        for name, (diameter, racks, proven) in trials(fabric).items():
            measure.row(title, name, f"{diameter:.2f}", f"{racks:.2f}", f"{proven:.0%}" if proven else "")
    if plot_path:
        plot(means, plot_path)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
