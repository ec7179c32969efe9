"""The pods and nodes of the fault suite, and a check of what became of them that uses no code of kubenear's."""

from dataclasses import dataclass

from tests.support import objects
from tests.support.live import ours
from tests.support.objects import HOST, RACK, REQUIRED

GPU, GROUP_SIZE, RACKS = "example.com/gpu", 8, 12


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

    def object(self):
        taints = [{"key": GPU, "effect": "NoSchedule"}] if self.gpu else []
        places = {"zone": f"z{self.rack // 3}", "rack": f"r{self.rack}"}
        labels, extra = {"ssd": str(self.ssd)}, {GPU: str(self.gpu)}
        return objects.node(self.name, labels, cpu=str(self.cpu), extra=extra, taints=taints, **places)


@dataclass(frozen=True)
class Wish:
    name: str
    cpu: int
    kind: str
    """plain, ssd, one-per-host, anchored, one-per-rack or gang."""
    app: str
    anchor: int = 0

    def object(self):
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": self.app}}}
        rules = {
            "plain": {},
            "ssd": {"nodeSelector": {"ssd": "True"}},
            "one-per-host": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
            "anchored": {"near": {"affinity": f"{RACK}=r{self.anchor}", "max-distance": "2"}},
            "one-per-rack": {"near": {"group": self.app, "anti-affinity": RACK}},
            "gang": {
                "near": {"group": self.app, "group-size": str(GROUP_SIZE), "affinity": RACK, "max-distance": "2"},
                "tolerations": [{"key": GPU, "operator": "Exists"}],
                "containers": [objects.container(limits={GPU: "1"})],
            },
        }
        return ours(self.name, {"app": self.app}, cpu=str(self.cpu), **rules[self.kind])


def objection(wish, host, placed):
    """`placed` holds the other pods, each with its host."""
    beside = [other for other, there in placed if there == host]
    peers = [there for other, there in placed if other.app == wish.app]
    gang = wish.kind == "gang"
    broken = {
        "cpu": wish.cpu + sum(other.cpu for other in beside) > host.cpu,
        "gpu": gang and 1 + len(beside) > host.gpu,
        "a taint": host.gpu and not gang,
        "its selector": wish.kind == "ssd" and not host.ssd,
        "pod anti-affinity": wish.kind == "one-per-host" and host in peers,
        "the distance to its anchor": wish.kind == "anchored" and distance(wish.anchor, host.rack) > 2,
        "topology anti-affinity": wish.kind == "one-per-rack" and any(there.rack == host.rack for there in peers),
        "the distance to its peers": gang and any(distance(there.rack, host.rack) > 2 for there in peers),
    }
    return next((name for name, is_broken in broken.items() if is_broken), None)


def broken_at_binding(history, wishes, hosts):
    """`history` holds, in order, a name, a uid and a node: all for a binding, and some for a deleted pod or node."""
    placed, deleted, found = {}, set(), []
    for name, uid, node in history:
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
    free = [sum(each.gpu for each in hosts.values() if each.rack // 3 == zone) for zone in range(RACKS // 3)]
    for wish, host in everyone:
        free[host.rack // 3] -= wish.kind == "gang"
    for wish in (wishes[name] for name, node in nodes_of_pods.items() if not node):
        if wish.kind != "gang":
            fits = any(not objection(wish, host, everyone) for host in hosts.values())
        elif any(other.app == wish.app for other, _ in everyone):
            found.append(f"group {wish.app} is half bound")
            continue
        else:
            fits = max(free) >= GROUP_SIZE
        found += [f"{wish.name} is Pending, but fits"] * fits
    return found
