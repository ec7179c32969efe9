"""The fault suite's pods, nodes and volumes, and a check of what became of them that uses no code of kubenear's."""

from dataclasses import dataclass, replace

from tests.support import objects
from tests.support.live import ours
from tests.support.objects import HOST, RACK, REQUIRED

GPU, GROUP_SIZE, RACKS = "example.com/gpu", 8, 12
WITH_CLAIMS = "own-volume", "any-volume"


def distance(one, other):
    """Between racks. Three share a zone."""
    return 0 if one == other else 2 if one // 3 == other // 3 else 5


def fabric():
    pairs = [(f"r{one}", f"r{other}", distance(one, other)) for one in range(RACKS) for other in range(one)]
    return objects.config_map(objects.matrix(*pairs))


@dataclass(frozen=True)
class Host:
    name: str
    rack: int
    cpu: int
    gpu: int = 0
    ssd: bool = False
    cordoned: bool = False

    def object(self):
        taints = [{"key": GPU, "effect": "NoSchedule"}] if self.gpu else []
        places = {"zone": f"z{self.rack // 3}", "rack": f"r{self.rack}"}
        labels, extra = {"ssd": str(self.ssd)}, {GPU: str(self.gpu)}
        spec = {"taints": taints, "unschedulable": self.cordoned}
        return objects.node(self.name, labels, cpu=str(self.cpu), extra=extra, **spec, **places)


def storage_class():
    """Its claims are matched with existing volumes by the scheduler."""
    provisioner = "kubernetes.io/no-provisioner"
    return objects.make("StorageClass", "pool", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


@dataclass(frozen=True)
class Disk:
    name: str
    zone: int
    storage_class: str = "pool"

    def object(self):
        volume, _ = objects.zonal_volume(self.name, f"z{self.zone}")
        volume["spec"]["storageClassName"] = self.storage_class
        if self.storage_class == "pool":
            del volume["spec"]["claimRef"]
        return volume


@dataclass(frozen=True)
class Wish:
    name: str
    cpu: int
    kind: str
    """plain, ssd, one-per-host, anchored, one-per-rack, own-volume, any-volume or gang."""
    app: str
    anchor: int = 0
    zones: frozenset | None = None
    """If it has a claim, the zones in which that has a volume or could get one. `with_zones` fills this in."""

    def disk(self):
        """The volume that is made for it alone, if any."""
        return Disk(self.name, self.anchor // 3, "zonal") if self.kind == "own-volume" else None

    def storage(self):
        """The objects that are created just before it. Its claim has its name."""
        if self.kind not in WITH_CLAIMS:
            return []
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        if disk := self.disk():
            spec |= {"storageClassName": disk.storage_class, "volumeName": disk.name}
            return [disk.object(), objects.make("PersistentVolumeClaim", self.name, spec=spec)]
        return [objects.make("PersistentVolumeClaim", self.name, spec=spec | {"storageClassName": "pool"})]

    def object(self):
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": self.app}}}
        rules = {
            "plain": {},
            "ssd": {"nodeSelector": {"ssd": "True"}},
            "one-per-host": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
            "anchored": {"near": {"affinity": f"{RACK}=r{self.anchor}", "max-distance": "2"}},
            "one-per-rack": {"near": {"group": self.app, "anti-affinity": RACK}},
            "own-volume": {"volumes": objects.mounting(self.name)},
            "any-volume": {"volumes": objects.mounting(self.name)},
            "gang": {
                "near": {"group": self.app, "group-size": str(GROUP_SIZE), "affinity": RACK, "max-distance": "2"},
                "tolerations": [{"key": GPU, "operator": "Exists"}],
                "containers": [objects.container(limits={GPU: "1"})],
            },
        }
        return ours(self.name, {"app": self.app}, cpu=str(self.cpu), **rules[self.kind])


def with_zones(wishes, disks, volumes_of_claims, nodes_of_pods):
    """`volumes_of_claims` holds the claims that are bound. Only a Pending pod can still get a volume that is free."""
    taken = set(volumes_of_claims.values())
    free = frozenset(each.zone for each in disks.values() if each.storage_class == "pool" and each.name not in taken)

    def zones(wish):
        if wish.name in volumes_of_claims:
            return frozenset([disks[volumes_of_claims[wish.name]].zone])
        if nodes_of_pods.get(wish.name):
            return frozenset()
        return frozenset([wish.disk().zone]) if wish.disk() else free

    return wishes | {name: replace(w, zones=zones(w)) for name, w in wishes.items() if w.kind in WITH_CLAIMS}


def _broken_by_the_host(wish, host):
    return {
        "a taint": host.gpu and wish.kind != "gang",
        "a cordon": host.cordoned,
        "its volume": wish.zones is not None and host.rack // 3 not in wish.zones,
        "its selector": wish.kind == "ssd" and not host.ssd,
        "the distance to its anchor": wish.kind == "anchored" and distance(wish.anchor, host.rack) > 2,
    }


def _broken_by_other_pods(wish, host, placed):
    beside = [other for other, there in placed if there.name == host.name]
    peers = [there for other, there in placed if other.app == wish.app]
    gang = wish.kind == "gang"
    return {
        "cpu": wish.cpu + sum(other.cpu for other in beside) > host.cpu,
        "gpu": gang and 1 + len(beside) > host.gpu,
        "pod anti-affinity": wish.kind == "one-per-host" and any(there.name == host.name for there in peers),
        "topology anti-affinity": wish.kind == "one-per-rack" and any(there.rack == host.rack for there in peers),
        "the distance to its peers": gang and any(distance(there.rack, host.rack) > 2 for there in peers),
    }


def objection(wish, host, placed):
    """`placed` holds the other pods, each with its host."""
    broken = _broken_by_other_pods(wish, host, placed) | _broken_by_the_host(wish, host)
    return next((name for name, is_broken in broken.items() if is_broken), None)


def broken_at_binding(history, wishes, hosts):
    """`history` holds, in order, a name, a uid and a node: all for a binding, and some for a deleted pod or node.

    It also holds a Host for each node that joins or changes. `hosts` are those at the start.
    """
    placed, deleted, found, hosts = {}, set(), [], dict(hosts)
    for entry in history:
        if isinstance(entry, Host):
            hosts[entry.name] = entry
            continue
        name, uid, node = entry
        if node is None:
            deleted.add(uid)
            placed.pop(uid, None)
        elif uid is None:
            # The pods of a node that is gone are in no rack.
            deleted.add(node)
            placed = {key: each for key, each in placed.items() if each[1].name != node}
        elif deleted.isdisjoint((uid, node)):
            if why := objection(wishes[name], hosts[node], list(placed.values())):
                found.append(f"{name} was bound to {node} against {why}")
            placed[uid] = wishes[name], hosts[node]
    return found


def wrong_at_the_end(nodes_of_pods, wishes, hosts):
    """`hosts` are those that are left."""
    placed = {name: (wishes[name], hosts[node]) for name, node in nodes_of_pods.items() if node}
    found, everyone = [], list(placed.values())
    for name, (wish, host) in placed.items():
        if why := objection(wish, host, [each for each in everyone if each[0] is not wish]):
            found.append(f"{name} is on {host.name} against {why}")
    pending = [wishes[name] for name, node in nodes_of_pods.items() if not node]
    return found + _wrongly_pending(pending, everyone, hosts)


def _wrongly_pending(pending, everyone, hosts):
    found = []
    free = [sum(each.gpu for each in hosts.values() if each.rack // 3 == zone) for zone in range(RACKS // 3)]
    for wish, host in everyone:
        free[host.rack // 3] -= wish.kind == "gang"
    for wish in pending:
        if wish.kind != "gang":
            fits = any(not objection(wish, host, everyone) for host in hosts.values())
        elif any(other.app == wish.app for other, _ in everyone):
            found.append(f"group {wish.app} is half bound")
            continue
        else:
            fits = max(free) >= GROUP_SIZE
        if fits:
            found.append(f"{wish.name} is Pending, but fits")
    return found
