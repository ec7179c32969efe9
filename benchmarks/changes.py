"""What one change and the decision after it cost the live scheduler's state machine, on 500 and on 5,000 full nodes.

python -m benchmarks.changes [NODES...]
"""

import gc
import sys
import time
from statistics import median

from msgspec.structs import replace

from benchmarks import measure, production
from benchmarks.production import REPLICAS
from kubenear.control.actions import Bind, Evict
from kubenear.control.cache import pod_identity
from kubenear.control.scheduler import SchedulerCore
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import find_kind
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.model.storage import Mount, Volumes
from tests.support.objects import RACK

APPS_PER_NODE, REPEATS, WAITING = 3, 60, 1000


class Scheduler:
    """Each node runs 30 pods, which leave it less than 1 cpu, and has two free local volumes."""

    def __init__(self, node_count):
        self.node_count, self._reader = node_count, ServedReader()
        self.core, self._now = SchedulerCore(DEFAULT_SCHEDULER, [], None, preempts=True), 0
        self.see(production.storage_class(), production.storage_class("local", "kubernetes.io/no-provisioner"))
        self.core.cache.set_matrix(self.read(production.matrix(node_count)).value)
        for number in range(node_count):
            self.see(production.node(number), production.csi_node(number))
            self.see(*(production.local_volume(f"local-{number}-{disk}", number) for disk in range(2)))
        for app in range(APPS_PER_NODE * node_count):
            self._add_app(app)

    def _add_app(self, app):
        """One app in ten has a volume for each pod, and one in two a budget."""
        namespace = "default" if app % 10 == 0 else production.namespace_of(app)
        template = self.read(production.running(production.pod("template", app, "1030m", namespace, on="any"))).value
        for replica in range(REPLICAS):
            pod = replace(template, name=f"app-{app}-{replica}", node=production.host_of(app, replica, self.node_count))
            if app % 10 == 0:
                self.see(*production.bound_volume(pod.name, 0), production.attachment(pod.name, pod.node))
                pod = replace(pod, spec=replace(pod.spec, volumes=Volumes((Mount(pod.name),))))
            self.core.observe(pod_identity(pod), pod, 0)
        if app % 2:
            self.see(production.budget(app))

    def read(self, obj):
        if obj["kind"] == "PersistentVolume":
            obj.setdefault("status", {"phase": "Available"})
        return self._reader.read(find_kind(obj["kind"]), obj)[0]

    def see(self, *objects):
        self.observe([(each.identity, each.value) for each in map(self.read, objects)])

    def observe(self, changes):
        for identity, value in changes:
            self.core.observe(identity, value, self._now)

    def actions(self):
        self._now += 0.2
        return [each for found in iter(lambda: self.core.decide(self._now), None) for each in found]

    def cost(self, changes_of, expected):
        """The median CPU milliseconds from the changes, already read, to the last action that follows from them."""
        costs = []
        for number in range(REPEATS):
            changes = [each if isinstance(each, tuple) else self._change(each) for each in changes_of(self, number)]
            started = time.process_time()
            self.observe(changes)
            actions = self.actions()
            costs.append(time.process_time() - started)
            if not any(isinstance(each, expected) for each in actions):
                sys.exit(f"{changes_of.__name__}: no {expected.__name__} follows")
        waiting = [each.pod for key, each in self.core.queue.waiting.items() if key not in self.core.cache.assumed]
        self.observe([(pod_identity(pod), None) for pod in waiting])
        return 1000 * median(costs)

    def _change(self, obj):
        entry = self.read(obj)
        return entry.identity, entry.value


def plain(_, number):
    return [production.pod(f"plain-{number}", 0, "1m")]


def bound_claim(_, number):
    volume, claim = production.bound_volume(f"new-{number}", number)
    return [volume, claim, production.pod(f"bound-{number}", 0, "1m", claim=f"new-{number}")]


def local_claim(_, number):
    name = f"waiting-{number}"
    return [production.waiting_claim(name, "local"), production.pod(name, 0, "1m", claim=name)]


def _near_a_rack(name, number):
    return production.pod(name, 0, "1m", near={"affinity": f"{RACK}=rack-{number % 5}"})


def after_a_label(_, number):
    return [production.node(number, patched="yes"), _near_a_rack(f"relabelled-{number}", number)]


def after_a_join(_, number):
    joining = production.node(number, cpu="100m")
    joining["metadata"]["name"] = joining["metadata"]["labels"]["kubernetes.io/hostname"] = f"joined-{number}"
    return [joining, _near_a_rack(f"joined-{number}", number)]


def preemptor(_, number):
    return [production.budget(2 * number + 1, allowed=0), production.pod(f"urgent-{number}", 0, "2", priority=10)]


def departure(scheduler, number):
    if number == 0:
        scheduler.see(*(production.pod(f"stuck-{n}", 10**6 + n, f"{1100 + n % 600}m") for n in range(WAITING)))
        scheduler.actions()
    leaving = scheduler.core.cluster.pods.by_key[f"{production.namespace_of(10 * number + 2)}/app-{10 * number + 2}-0"]
    return [(pod_identity(leaving), None)]


CHANGES = (
    ("A pod", plain, Bind),
    ("A pod with a new claim and volume", bound_claim, Bind),
    ("A pod with a new claim for a local volume", local_claim, Bind),
    ("A topology pod, after a node is relabelled", after_a_label, Bind),
    ("A topology pod, after a node joins", after_a_join, Bind),
    ("A further preemptor, after a budget changes", preemptor, Evict),
    (f"A departure, with {WAITING:,} different pods waiting", departure, Bind),
)


def costs_on(node_count):
    gc.disable()
    scheduler = Scheduler(node_count)
    gc.freeze()
    gc.enable()
    return [scheduler.cost(changes_of, expected) for _, changes_of, expected in CHANGES]


def main(sizes):
    columns = [costs_on(size) for size in sizes]
    measure.header("CPU, ms", *(f"{size:,} nodes" for size in sizes), "Growth")
    for (title, _, _), *costs in zip(CHANGES, *columns, strict=True):
        measure.row(title, *(f"{each:.2f}" for each in costs), f"{costs[-1] / costs[0]:.1f}x")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [500, 5000])
