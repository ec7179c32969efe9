"""Small seeded clusters with one group to place, as plain values and as Kubernetes objects."""

import random
from dataclasses import dataclass, field
from itertools import combinations

from tests.support import objects
from tests.support.objects import HOST, RACK, REQUIRED, SWITCH, ZONE
from tests.support.plain_topology import PlainTopology

FAMILIES = ("trees", "matrices", "mixed")
FEED = "example.com/feed"
GPU = "example.com/gpu"


@dataclass
class Host:
    name: str
    labels: dict
    cpu: int
    gpu: int
    disks: int
    """Free local volumes."""


@dataclass
class Member:
    name: str
    role: str
    cpu: int = 1
    gpu: int = 0
    pool: str | None = None
    apart: tuple = ()
    """Keys of its topology anti-affinity."""
    shuns: tuple = ()
    seeks: tuple = ()
    """These two hold keys and roles of required pod anti-affinity and affinity."""
    spreads: tuple = ()
    """Keys, skews, and the role that counts or None for all."""
    port: bool = False
    disk: bool = False
    on: str | None = None
    outside: bool = False


@dataclass
class Instance:
    hosts: list
    members: list
    document: dict | None
    level: str = RACK
    limit: float | None = None
    metric: str = "hop_count"
    narrower: tuple = ()
    within: str | None = None
    slices: tuple = ()
    """Sizes and keys. The members are listed in rank order."""
    topology: PlainTopology = field(init=False)

    def __post_init__(self):
        self.topology = PlainTopology({host.name: host.labels for host in self.hosts}, self.document)

    def domain(self, host, key):
        """A key that is no level has a domain for each value."""
        return self.topology.domain(host.labels, key)

    def distance(self, one, other):
        return self.topology.distance(one, other, self.metric)

    def objects(self):
        found = [objects.config_map(self.document)] if self.document else []
        binding = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        found.append(objects.make("StorageClass", "local", **binding))
        for host in self.hosts:
            found.append(objects.node(host.name, host.labels, cpu=str(host.cpu), extra={GPU: str(host.gpu)}))
            found += [_volume(f"{host.name}-{number}", host.name) for number in range(host.disks)]
        for member in self.members:
            found += [self._pod(member), *([_claim(member.name)] if member.disk else [])]
        return found

    def _shape(self, member):
        near = {"affinity": "none" if member.outside else ",".join((*self.narrower, self.level)), "rank-by": "rank"}
        near |= {"within": self.within} if self.within else {}
        if self.slices:
            sizes, keys = zip(*self.slices, strict=True)
            near |= {"slice-size": ",".join(map(str, sizes)), "slice-within": ",".join(keys)}
        return near

    def bonds(self):
        """Each key, with members that have to share a domain of it."""
        inside = [each for each in self.members if not each.outside]
        rules = [*self.slices, *([(len(inside), self.within)] if self.within else [])]
        return [(key, inside[start : start + size]) for size, key in rules for start in range(0, len(inside), size)]

    def _pod(self, member):
        near = {"group": "g", "group-size": str(len(self.members)), "affinity": self.level}
        near |= self._shape(member)
        near |= {"max-distance": str(self.limit)} if self.limit is not None else {}
        near |= {"anti-affinity": ",".join(member.apart)} if member.apart else {}
        box = objects.container(cpu=str(member.cpu), limits={GPU: str(member.gpu)} if member.gpu else None)
        box["ports"] = [{"containerPort": 80, "hostPort": 80}] * member.port
        terms = {"podAntiAffinity": member.shuns, "podAffinity": member.seeks}
        spread = {"whenUnsatisfiable": "DoNotSchedule"}
        return objects.pod(
            member.name,
            {"app": "g", "role": member.role, "index": member.name, "rank": str(self.members.index(member))},
            near=near,
            on=member.on,
            containers=[box],
            nodeSelector={"pool": member.pool} if member.pool else {},
            affinity={name: {REQUIRED: [_term(*each) for each in found]} for name, found in terms.items() if found},
            topologySpreadConstraints=[
                _term(key, role) | spread | {"maxSkew": skew} for key, skew, role in member.spreads
            ],
            volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": member.name}}] * member.disk,
        )


def _term(key, role):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"role": role} if role else {"app": "g"}}}


def _volume(name, host):
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [objects.expression(HOST, "In", host)]}]}}
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    return objects.make("PersistentVolume", name, spec=spec | {"local": {"path": "/data"}, "nodeAffinity": affinity})


def _claim(name):
    spec = {
        "storageClassName": "local",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return objects.make("PersistentVolumeClaim", name, spec=spec)


def shaped_instance(seed):
    """One of any family, with some of: slices, `within`, several levels, and a member outside the distances."""
    dice = random.Random(f"shaped {seed}")
    case = instance(dice.choice(FAMILIES), f"shaped {seed}")
    for host in case.hosts:
        host.cpu, host.gpu = host.cpu + dice.choice((0, 3, 6, 12)), host.gpu * 2
    kinds = dice.sample(("slices", "slices", "within", "levels"), dice.randint(1, 3))
    if "within" in kinds:
        case.within = dice.choice((ZONE, ZONE, RACK, FEED, "pool"))
    if "levels" in kinds:
        case.level = case.level if case.document else dice.choice((ZONE, RACK))
        case.narrower = dice.choice(((HOST,), (SWITCH,), (SWITCH, HOST)))
    if "slices" in kinds:
        sizes = dice.choice(((2,), (3,), (4,), (5,), (2, 4), (2, 6), (3, 6), (2, 3), (3, 4), (2, 4, 8)))
        keys = (HOST, SWITCH, RACK, dice.choice((RACK, FEED)), dice.choice((ZONE, "pool")))
        case.slices = tuple(zip(sizes, (keys[each] for each in sorted(dice.sample(range(5), len(sizes)))), strict=True))
    for member in case.members:
        # Most rules that keep members apart contradict a shape, which would make too many cases trivial.
        member.apart = member.apart if seed % 3 == 0 else ()
    if dice.random() < 0.2:
        case.members[0].outside, case.members[0].role = True, "launcher"
    workers = [each for each in case.members if each.role == "worker"]
    places = dice.sample([(each.on, each.disk) for each in workers], len(workers))
    for member, (host, disk) in zip(workers, places, strict=True):
        member.on, member.disk = host, disk
    return case


def instance(family, seed):
    dice = random.Random(f"{family} {seed}")
    hosts = _hosts(dice, dice.randint(4, 8 if family == "mixed" else 14))
    racks = sorted({host.labels[RACK] for host in hosts})
    arbitrary = family == "matrices" or (family == "mixed" and dice.random() < 0.5)
    document = _arbitrary(dice, racks) if arbitrary else _tree(dice, racks)
    members = _mixed(dice) if family == "mixed" else _identical(dice)
    found = Instance(
        hosts,
        members,
        document,
        level=dice.choice((RACK, RACK, RACK, SWITCH, HOST)) if document is None else RACK,
        limit=dice.choice((2, 3, 5, 8)) if dice.random() < 0.3 else None,
        metric="ms" if arbitrary else "hop_count",
    )
    if dice.random() < 0.25:
        for member, host in zip(members[: dice.randint(1, 2)], dice.sample(hosts, 2), strict=False):
            member.on, member.disk = host.name, False
            host.cpu, host.gpu = host.cpu + member.cpu, host.gpu + member.gpu
    return found


def _hosts(dice, racks):
    hosts, zones = [], dice.randint(1, 3)
    for rack in range(racks):
        zone = f"z{dice.randrange(zones)}"
        for _ in range(dice.randint(1, 4)):
            name = f"n{len(hosts):02}"
            labels = {HOST: name, ZONE: zone, RACK: f"r{rack}", SWITCH: f"r{rack}s{dice.randrange(2)}"}
            labels |= {FEED: f"f{dice.randrange(7)}", "pool": dice.choice("aab")}
            hosts.append(Host(name, labels, dice.randint(0, 8), dice.choice((0, 2, 2, 4)), dice.randint(0, 2)))
    return hosts


def _tree(dice, racks):
    """Labels alone, or links to switches that each hang from an earlier one."""
    if dice.random() < 0.4:
        return None
    switches = dice.randint(2, 6)
    links = [(f"x{number}", f"x{dice.randrange(number)}", dice.randint(1, 3)) for number in range(1, switches)]
    return objects.matrix(*links, *((rack, f"x{dice.randrange(switches)}", dice.randint(1, 2)) for rack in racks))


def _arbitrary(dice, racks):
    """No triangle inequality, and perhaps some pairs unknown."""
    draw = dice.choice((lambda: dice.randint(1, 4), lambda: dice.randint(0, 9), lambda: round(dice.uniform(0.1, 9), 2)))
    pairs = list(combinations(racks, 2))
    known = dice.sample(pairs, len(pairs) if dice.random() < 0.7 else len(pairs) * 4 // 5)
    return objects.matrix(*((*pair, draw(), "ms") for pair in known))


def _identical(dice):
    rules = dice.choice(
        [{}] * 4
        + [{"apart": (HOST,)}, {"apart": (SWITCH,)}, {"apart": (RACK,)}, {"shuns": ((HOST, None),)}, {"port": True}]
        + [{"gpu": 2}, {"pool": "a"}, {"spreads": ((ZONE, dice.randint(1, 3), None),)}]
    )
    cpu = dice.randint(1, 4)
    return [Member(f"m{number}", "worker", cpu, **rules) for number in range(dice.randint(3, 16))]


def _mixed(dice):
    roles, members = ("launcher", "worker", "server")[: dice.randint(2, 3)], []
    for role, count in zip(roles, (1, dice.randint(2, 6), dice.randint(1, 3)), strict=False):
        rules, others = {"cpu": dice.randint(1, 4)}, [each for each in roles if each != role]
        options = {
            "gpu": dice.randint(1, 2),
            "pool": dice.choice("ab"),
            "apart": (dice.choice((HOST, HOST, SWITCH, RACK, FEED)),),
            "shuns": ((dice.choice((HOST, HOST, SWITCH, RACK, FEED)), dice.choice(roles)),),
            "seeks": ((dice.choice((HOST, RACK, ZONE, FEED)), dice.choice(others)),),
            "spreads": tuple(
                (key, dice.randint(1, 2), dice.choice((role, None)))
                for key in dice.sample((ZONE, RACK, HOST, FEED), dice.choice((1, 1, 2)))
            ),
            "port": True,
            "disk": True,
        }
        rules |= {name: options[name] for name in dice.sample(sorted(options), dice.randint(1, 2))}
        members += [Member(f"{role}-{number}", role, **rules) for number in range(count)]
    return members
