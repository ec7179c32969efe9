"""Three ways to give hosts to groups of whole-host pods. Each is told of arrivals and ends, and says who starts."""

import json
from concurrent.futures import ThreadPoolExecutor

from kubenear.engine.groups.decision import decide_group
from kubenear.engine.groups.membership import groups_among
from kubenear.engine.queries.patience import Patience
from kubenear.engine.queries.plan import make_plan
from tests.support import objects
from tests.support.control_plane import path_of, until
from tests.support.objects import PREFERRED, RACK, REQUIRED
from tests.support.offline import engine_for, inventory_of

BLOCK = "example.com/block"


def _nodes(fabric):
    return [objects.node(host, {BLOCK: block}, rack=rack, cpu="1") for host, (block, rack) in fabric.hosts.items()]


class _PatienceBySize(Patience):
    """Here all pods are alike and the nodes never change, so groups of one size wait for the same diameter."""

    def __init__(self, engine):
        super().__init__(engine)
        self._by_size = {}

    def best_diameter(self, group):
        if len(group.members) not in self._by_size:
            self._by_size[len(group.members)] = super().best_diameter(group)
        return self._by_size[len(group.members)]


class Kubenear:
    def __init__(self, fabric, confined, patience_minutes=0):
        self.name = f"kubenear, patience {patience_minutes}m" if patience_minutes else "kubenear"
        matrix = [objects.config_map(fabric.matrix)] if fabric.matrix else []
        self._engine, _ = engine_for([*_nodes(fabric), *matrix], levels=(BLOCK, RACK))
        self._patience, self._waiting, self._host_count = _PatienceBySize(self._engine), {}, len(fabric.hosts)
        self._rules = {"affinity": RACK}
        if confined:
            self._rules["max-distance"] = "1"
        if patience_minutes:
            self._rules["patience"] = f"{patience_minutes}m"
        self.proven = []

    def arrive(self, group, size, minute=0):
        near = {"group": group, "group-size": str(size), **self._rules}
        listed = objects.as_list([objects.pod(f"{group}-{n}", cpu="1", near=near) for n in range(size)])
        self._waiting[group] = inventory_of(json.dumps(listed)).pods, minute

    def finish(self, group, hosts):
        for number in range(len(hosts)):
            self._engine.cluster.set_pod(f"default/{group}-{number}", None)

    def start(self, minute=0):
        started = {}
        for group, (pods, arrival) in list(self._waiting.items()):
            free_hosts = self._host_count - len(self._engine.cluster.pods.by_key)
            if len(pods) > free_hosts:
                continue
            hosts = self._place_patiently(pods, minute - arrival) if "patience" in self._rules else self._place(pods)
            if hosts:
                started[group] = hosts
                del self._waiting[group]
        return started

    def _place(self, pods):
        plan = make_plan(self._engine, pods)
        if not plan.ok:
            return None
        self.proven.append(plan.groups[0].optimal)
        return [each.node for each in plan.pods]

    def _place_patiently(self, pods, minutes_waited):
        """By the rule that `run` uses."""
        group = groups_among(self._engine.cluster, pods)[pods[0].key]
        decided = decide_group(self._engine, group, diagnose=False)
        hosts = [decision.node for _, decision in decided.decisions]
        if not all(hosts) or self._patience.objection(group, decided, round(60 * minutes_waited, 6)):
            return None
        for pod, decision in decided.decisions:
            self._engine.simulate(pod, decision)
        return hosts


def take(rooms, count):
    """Whole domains from the largest down, and the rest from the smallest one that holds it."""
    left, taken = sorted((each for each in rooms if rooms[each]), key=lambda each: (-rooms[each], each)), {}
    while rooms[left[0]] < count:
        taken[left[0]] = rooms[left[0]]
        count -= rooms[left.pop(0)]
    return taken | {min((each for each in left if rooms[each] >= count), key=lambda each: (rooms[each], each)): count}


class BestFitModel:
    """A model of the BestFit algorithm of Kueue's topology-aware scheduling. It is not Kueue."""

    name = "BestFit (a model of Kueue's)"

    def __init__(self, fabric, confined):
        self._hosts, self._confined, self._waiting = fabric.hosts, confined, {}
        self._free = set(fabric.hosts)

    def arrive(self, group, size, minute=0):
        self._waiting[group] = size

    def finish(self, group, hosts):
        self._free.update(hosts)

    def start(self, minute=0):
        started = {}
        for group, size in list(self._waiting.items()):
            if hosts := self._fit(size):
                self._free.difference_update(hosts)
                started[group] = hosts
                del self._waiting[group]
        return started

    def _fit(self, size):
        racks, blocks = {}, {}
        for host in sorted(self._free):
            racks.setdefault(self._hosts[host], []).append(host)
            blocks[self._hosts[host][0]] = blocks.get(self._hosts[host][0], 0) + 1
        rooms = {rack: len(hosts) for rack, hosts in racks.items()}
        if (max(blocks.values(), default=0) if self._confined else len(self._free)) < size:
            return None
        if max(rooms.values()) < size:
            chosen = take(blocks, size)
            rooms = {rack: room for rack, room in rooms.items() if rack[0] in chosen}
        return [host for rack, count in take(rooms, size).items() for host in racks[rack][:count]]


class KubeScheduler:
    """The real one, scoring every node. It knows no groups, so a group's first pods hold hosts while the rest wait."""

    name = "kube-scheduler"

    def __init__(self, fabric, confined, plane):
        self._hosts, self._confined, self._plane = fabric.hosts, confined, plane
        self._waiting, self._free = {}, set(fabric.hosts)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(plane.create, _nodes(fabric)))
        plane.start_scheduler(percentageOfNodesToScore=100)

    def arrive(self, group, size, minute=0):
        terms = {key: {"topologyKey": key, "labelSelector": {"matchLabels": {"group": group}}} for key in (RACK, BLOCK)}
        affinity = {PREFERRED: [{"weight": 100, "podAffinityTerm": term} for term in terms.values()]}
        affinity |= {REQUIRED: [terms[BLOCK]]} if self._confined else {}
        pods = (
            objects.pod(f"{group}-{n}", {"group": group}, cpu="1", affinity={"podAffinity": affinity})
            for n in range(size)
        )
        self._plane.create(*pods)
        self._waiting[group] = [None] * size

    def finish(self, group, hosts):
        self._plane.call(
            "DELETE", f"{path_of('Pod', 'default')}?labelSelector=group={group}", {"gracePeriodSeconds": 0}
        )
        self._free.update(hosts)

    def start(self, minute=0):
        until(self._is_settled, "kube-scheduler to bind what fits", 400)
        return {group: self._waiting.pop(group) for group, hosts in list(self._waiting.items()) if all(hosts)}

    def _is_settled(self):
        """The simulated clock stands still until no waiting pod fits."""
        if self._waiting:
            query = f"labelSelector=group+in+({','.join(self._waiting)})&resourceVersion=0"
            for each in self._plane.call("GET", f"{path_of('Pod', 'default')}?{query}")["items"]:
                group, _, number = each["metadata"]["name"].rpartition("-")
                if host := each["spec"].get("nodeName"):
                    self._waiting[group][int(number)] = host
                    self._free.discard(host)
        blocks = {self._hosts[host][0] for host in self._free}
        for hosts in (hosts for hosts in self._waiting.values() if not all(hosts)):
            own = {self._hosts[host][0] for host in hosts if host} if self._confined else set()
            if blocks & (own or blocks):
                return False
        return True
