"""Two copies of the scheduler through every fault, in a seeded order, each while pods arrive and nodes change.

python -m tests.support.faults [FIRST_SEED [SEEDS [PODS]]]
"""

import http.client
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tests.support import fault_check
from tests.support.control_plane import ControlPlane, RefusedError, address, path_of, until
from tests.support.fault_check import GROUP_SIZE, RACKS, Disk, Host, Wish
from tests.support.live import QUICK_LEASE, Running, install_chart
from tests.support.objects import config_map
from tests.support.proxy import LOSE_REPLY, Proxy

_LEADS = 'leader_election_master_status{name="kubenear"}'
_KINDS = "plain", "ssd", "one-per-host", "anchored", "one-per-rack", "own-volume", "any-volume"


@dataclass
class Outcome:
    findings: list
    bound: int
    pending: int
    injected: int
    bound_with_claims: int


def _wishes(dice, count):
    """A fifth are in groups. They come shuffled, but a group's members stay near each other in the order."""
    apps = [[Wish(f"gang{app}-{n}", 0, "gang", f"gang{app}") for n in range(GROUP_SIZE)] for app in range(count // 40)]
    left = count - GROUP_SIZE * len(apps)
    while left:
        app, size = f"app{len(apps)}", min(left, dice.randint(1, 14))
        traits = dice.randint(1, 3), dice.choice(_KINDS), app
        apps.append([Wish(f"{app}-{number}", *traits, len(apps) % RACKS) for number in range(size)])
        left -= size
    turns = {wish: start + dice.random() * 0.04 for app in apps for start in [dice.random()] for wish in app}
    return sorted(turns, key=turns.get)


def _hosts(dice, wishes):
    """A little less room than is wanted. Each zone has GPUs for whole groups only, so no freed GPU lets one in."""
    cpu, gangs = sum(each.cpu for each in wishes), sum(each.kind == "gang" for each in wishes) // GROUP_SIZE
    hosts = [Host(f"cpu{n}", n % RACKS, 16, ssd=dice.random() < 0.5) for n in range(cpu * 95 // 1600)]
    for number in range((gangs - 1) * GROUP_SIZE // 2):
        hosts.append(Host(f"gpu{number}", number // 4 % 4 * 3 + dice.randrange(3), 1, gpu=2))
    return hosts


def _disks(dice, wishes):
    """The pool is in three zones of the four, and a little too small."""
    wanted = sum(each.kind == "any-volume" for each in wishes)
    pool = [Disk(f"pool{number}", dice.randrange(3)) for number in range(wanted * 9 // 10)]
    return pool + [each.disk() for each in wishes if each.disk()]


class Storm:
    def __init__(self, plane, chart, proxy, directory, seed, count):
        self.plane, self.proxy, self.dice, self._directory = plane, proxy, random.Random(seed), directory
        token, self._arguments = chart["scheduler"]
        self._kubeconfig = plane.write_kubeconfig("storm", token, proxy.url)
        self.wishes = {each.name: each for each in _wishes(self.dice, count)}
        self.hosts = {each.name: each for each in _hosts(self.dice, self.wishes.values())}
        self._first_hosts = dict(self.hosts)
        self.disks = {each.name: each for each in _disks(self.dice, self.wishes.values())}
        self.binder, self.found_on_the_way = None, []
        self.removed, self.history, self.copies = set(), [], []
        proxy.bound = lambda it: self.history.append(
            (it["metadata"]["name"], it["metadata"]["uid"], it["target"]["name"])
        )

    def start(self):
        log = self._directory / f"{len(self.copies)}.log"
        self.copies.append(Running(self._kubeconfig, log, *self._arguments, *QUICK_LEASE))
        until(lambda: self.copies[-1].ask("/readyz")[0] == 200, "a copy to be ready")

    def start_binder(self):
        if self.binder:
            self.plane.stop(self.binder)
        self.binder = self.plane.start_controllers("persistentvolume-binder")

    def leader(self, other_than=None):
        alive = [each for each in self.copies if each is not other_than and each.process.poll() is None]
        return until(
            lambda: next((e for e in alive if e.metric(_LEADS) and e.ask("/readyz")[0] == 200), None), "a leader"
        )

    def create(self, wish):
        for each in (*wish.storage(), wish.object()):
            self._insist(partial(self.plane.create, each), wish.name)

    def _insist(self, write, name, done=409):
        """Also while the API server is away. The status `done` means that there is nothing left to do."""

        def is_written():
            try:
                write()
            except RefusedError as error:
                return error.status == done
            except (OSError, http.client.HTTPException):
                return self.plane.reconnect()
            return True

        until(is_written, f"{name} to be written", 120)

    def recreate(self, pods):
        for each in pods:
            self.history.append((each["metadata"]["name"], each["metadata"]["uid"], None))
            self.plane.delete(each | {"kind": "Pod"})
            self.create(self.wishes[each["metadata"]["name"]])

    def collect_orphans(self):
        """As the pod garbage collector and a controller would."""
        pods = self.plane.pods().values()
        self.recreate(each for each in pods if each["spec"].get("nodeName") in self.removed)
        return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in pods}

    def mid_burst(self):
        """Returns just after a binding, if there is room for any."""
        before = len(self.history)
        with suppress(TimeoutError):
            until(lambda: len(self.history) > before, "a binding", 1)

    def for_a_while(self, fault, seconds=2):
        self.proxy.fault = fault
        time.sleep(seconds)
        self.proxy.fault = lambda *_: None

    def kill_the_leader(self, leader):
        self.mid_burst()
        leader.process.kill()
        leader.process.wait()
        self.start()

    def freeze_the_leader(self, leader):
        self.mid_burst()
        leader.process.send_signal(signal.SIGSTOP)
        try:
            self.leader(other_than=leader)
            time.sleep(0.5)
        finally:
            leader.process.send_signal(signal.SIGCONT)

    def restart_the_api_server(self, _):
        self.mid_burst()
        self.plane.stop(self.plane.api_server)
        self.plane.start_api_server()
        # Its watches would back off for up to a minute.
        self.start_binder()

    def cut_the_watches(self, _):
        for _ in range(3):
            self.mid_burst()
            self.proxy.cut_watches()

    def silence_the_watches(self, leader):
        self.mid_burst()
        self.proxy.silent = True
        self.recreate_pods(leader)
        until(lambda: leader.ask("/readyz")[0] == 503 or not leader.metric(_LEADS), "the silence to be noticed")
        self.proxy.silent = False

    def expire_the_watches(self, _):
        self.mid_burst()
        self.proxy.expire_watches()

    def refuse_requests(self, _):
        dice = random.Random(self.dice.random())
        self.for_a_while(lambda *_: dice.choice((429, 500, None, None)))

    def lose_replies(self, _):
        dice = random.Random(self.dice.random())
        self.for_a_while(lambda _, path: LOSE_REPLY if path.endswith("/binding") and dice.random() < 0.7 else None)

    def recreate_pods(self, _):
        self.mid_burst()
        pods = list(self.plane.pods().values())
        chosen = self.dice.sample(pods, min(len(pods), 20))
        members = [each for each in chosen if self.wishes[each["metadata"]["name"]].kind == "gang"]
        self.recreate(each for each in chosen if each not in members[3:])

    def remove_nodes(self, _):
        self.mid_burst()
        for host in self.dice.sample([each for each in self._first_hosts.values() if not each.gpu], 3):
            self.history.append((None, None, host.name))
            self.plane.delete(host.object())
            self.removed.add(host.name)
        self.collect_orphans()

    def pause_the_binder(self, _):
        """No pod may be bound before its claim is."""
        self.binder.send_signal(signal.SIGSTOP)
        try:
            waiting = Wish("waits-for-the-binder", 0, "any-volume", "waits-for-the-binder")
            spare = Disk("spare", 0)
            self.wishes[waiting.name], self.disks[spare.name] = waiting, spare
            self.plane.create(spare.object())
            self.create(waiting)
            time.sleep(3)
            pods, volumes = self.plane.pods(), self.volumes_of_claims()
        finally:
            self.binder.send_signal(signal.SIGCONT)
        for name, each in pods.items():
            if each["spec"].get("nodeName") and self.wishes[name].storage() and name not in volumes:
                self.found_on_the_way.append(f"{name} was bound before its claim")

    def node_changes(self):
        """One node joins cordoned, an earlier one is uncordoned, one gets an SSD, and three get a label of no use.

        Every change allows more than before, so a binding that was decided earlier is still right after it.
        """
        dice = self.dice
        present = [each for each in self.hosts.values() if not each.gpu and each.name not in self.removed]
        cordoned = [each for each in present if each.cordoned]
        others = dice.sample([each for each in present if not each.cordoned], 4)
        changed = [Host(f"new{len(self.hosts)}", dice.randrange(RACKS), 3, cordoned=True), replace(others[0], ssd=True)]
        if len(cordoned) > 1:
            changed.append(replace(cordoned[0], cordoned=False))
        self.hosts |= {each.name: each for each in changed}
        return changed + others[1:]

    def change_node(self, host):
        time.sleep(0.1)
        self.history.append(host)
        wanted = host.object()
        wanted["metadata"]["labels"]["changed-at"] = str(len(self.history))
        if host.cordoned:
            self._insist(lambda: self.plane.create(wanted), host.name)
        else:
            patch = {"metadata": wanted["metadata"], "spec": wanted["spec"]}
            self._insist(lambda: self.plane.call("PATCH", address(wanted), patch), host.name, done=404)

    def volumes_of_claims(self):
        claims = self.plane.call("GET", path_of("PersistentVolumeClaim", "default"))["items"]
        bound = [
            each for each in claims if "pv.kubernetes.io/bind-completed" in each["metadata"].get("annotations", {})
        ]
        return {each["metadata"]["name"]: each["spec"]["volumeName"] for each in bound}

    def corrupt_the_matrix(self, leader):
        self.plane.call("PUT", address(config_map("")), config_map('{"distances": [{"source": "r0"'))
        leader.logs("the last good one stays in force")
        time.sleep(1)
        self.plane.call("PUT", address(config_map("")), fault_check.fabric())

    def findings(self):
        left = {name: host for name, host in self.hosts.items() if name not in self.removed}
        nodes = self.collect_orphans()
        if self.removed & set(nodes.values()):
            return ["a pod is on a node that is gone"]
        wishes = fault_check.with_zones(self.wishes, self.disks, self.volumes_of_claims(), nodes)
        found = fault_check.wrong_at_the_end(nodes, wishes, left)
        return found + fault_check.broken_at_binding(list(self.history), wishes, self._first_hosts)


FAULTS = (
    Storm.kill_the_leader,
    Storm.freeze_the_leader,
    Storm.restart_the_api_server,
    Storm.cut_the_watches,
    Storm.silence_the_watches,
    Storm.expire_the_watches,
    Storm.refuse_requests,
    Storm.lose_replies,
    Storm.recreate_pods,
    Storm.remove_nodes,
    Storm.pause_the_binder,
    Storm.corrupt_the_matrix,
)


def run(plane, chart, directory, seed, count):
    with Proxy(plane) as proxy, ThreadPoolExecutor(4) as pool, ThreadPoolExecutor(1) as churning:
        storm = Storm(plane, chart, proxy, directory, seed, count)
        plane.create(fault_check.fabric(), *(host.object() for host in storm.hosts.values()))
        plane.create(fault_check.storage_class())
        plane.create(*(each.object() for each in storm.disks.values() if each.storage_class == "pool"))
        try:
            storm.start_binder()
            storm.start()
            storm.start()
            wishes = list(storm.wishes.values())
            for number, fault in enumerate(storm.dice.sample(FAULTS, len(FAULTS))):
                leader = storm.leader()
                burst = pool.map(
                    storm.create, wishes[number * count // len(FAULTS) : (number + 1) * count // len(FAULTS)]
                )
                churn = churning.map(storm.change_node, storm.node_changes())
                fault(storm, leader)
                list(burst), list(churn)
            with suppress(TimeoutError):
                until(lambda: not storm.findings(), "everything to settle", 45)
            findings = storm.findings() + storm.found_on_the_way
        finally:
            plane.stop(storm.binder)
            statuses = [each.stop() for each in storm.copies]
        findings += [f"exit statuses {statuses}"] * (sorted(statuses) != [-9, 0, 0])
        findings += [
            f"a traceback in {number}.log" for number, each in enumerate(storm.copies) if "Traceback" in each.log
        ]
        bound = [storm.wishes[name] for name, each in plane.pods().items() if "nodeName" in each["spec"]]
        with_claims = sum(each.kind in fault_check.WITH_CLAIMS for each in bound)
        return Outcome(findings, len(bound), len(storm.wishes) - len(bound), proxy.faults, with_claims)


def main(first=1, seeds=5, count=1000):
    failed = False
    for seed in range(first, first + seeds):
        directory = Path(tempfile.mkdtemp(prefix="kubenear-faults-"))
        with ControlPlane() as plane:
            outcome = run(plane, install_chart(plane), directory, seed, count)
        print(f"seed {seed}: {outcome}; the logs are in {directory}", flush=True)
        failed |= bool(outcome.findings)
    sys.exit(failed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
