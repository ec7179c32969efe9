"""Seeded random clusters with devices, for the differential fuzzer. They use only what 1.34 has on by default."""

from tests.support.devices import (
    ATTRIBUTE,
    CAPACITY,
    GPU,
    LINK,
    NIC,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    device_slice,
    nodes_where,
    selecting,
    wanting,
)
from tests.support.objects import RACK, make, node, pod, taint
from tests.support.scenarios import Dice

ROOT = "resource.kubernetes.io/pcieRoot"
NAMESPACE = "lab"
_SAFE_SELECTORS = (
    f"{ATTRIBUTE}.model == 'large'",
    f"{ATTRIBUTE}.model.upperAscii() != 'SMALL'",
    f"{ATTRIBUTE}.model.matches('^(mid|large)$') && {ATTRIBUTE}.index != 1",
    f"{ATTRIBUTE}.index in [0, 2, 3] || {ATTRIBUTE}.model.size() == 3",
    f"{ATTRIBUTE}.index >= 1",
    f"{ATTRIBUTE}.index % 2 == 1",
    f"{CAPACITY}.memory.compareTo(quantity('40Gi')) >= 0",
    f"{CAPACITY}.memory.sub(quantity('1Gi')).isGreaterThan(quantity('23Gi'))",
    f"{CAPACITY}.memory.asApproximateFloat() < 5e10",
    f"{CAPACITY}.memory == quantity('40960Mi')",
    f"{ATTRIBUTE}.firmware.isLessThan(semver('2.1.0'))",
    f"{ATTRIBUTE}.firmware.compareTo(semver('v2', true)) > 0",
    f"{ATTRIBUTE}.firmware.minor() == 1 || {ATTRIBUTE}.firmware != '2.0.0'",
    f"{ATTRIBUTE}.?linked.orValue(true)",
    f"has({ATTRIBUTE}.linked)",
    f"{ATTRIBUTE}.exists(name, name.startsWith('link'))",
    f"cel.bind(own, {ATTRIBUTE}, own.index < 3 && own.model != 'mid')",
    f"device.attributes['{NIC}'].size() == 0 && !('{NIC}' in device.attributes)",
    f"cidr('10.0.0.0/22').containsIP('10.0.' + string({ATTRIBUTE}.index) + '.1') && !isIP({ATTRIBUTE}.model)",
    f"sets.intersects([{ATTRIBUTE}.model], ['small', 'large']) && [int({ATTRIBUTE}.index), 2].max() == 2",
)
_FAILING_SELECTORS = (
    f"{ATTRIBUTE}.linked",
    f"{ATTRIBUTE}.index < 2 || {ATTRIBUTE}.absent == 1",
    f"{ATTRIBUTE}.model == 'small' ? {ATTRIBUTE}.index : true",
    f"{ATTRIBUTE}.firmware == '2.0.0'",
)
_MODELS = {"small": "24Gi", "mid": "40Gi", "large": "80Gi"}


class DeviceScenario:
    """Like a Scenario. Subjects name claims and not templates, so that no controller has to run."""

    def __init__(self, seed):
        self.dice = dice = Dice(f"devices-{seed}")
        self.profile = {}
        self._racks = {f"n{number}": dice.choice(("r1", "r2")) for number in range(dice.randint(2, 6))}
        # kube-scheduler 1.34 takes a pool's slices in no fixed order, and that decides which errors it meets.
        self._odd_pools = dice.chance(0.2)
        self._free, self._shared, self._count = [], [], 0
        self.objects = [
            make("Namespace", NAMESPACE, labels={"resource.kubernetes.io/admin-access": "true"}),
            make("PriorityClass", "urgent", value=1000),
            device_class("gpu", **selecting(f"device.driver == '{GPU}'", f"{ATTRIBUTE}.index >= 0")),
            device_class("nic", NIC),
            device_class("link", LINK),
        ]
        for name in self._racks:
            self._add_node(name)
        self._add_links()
        for name in self._racks:
            self._add_residents(name)
        self.subjects = [self._subject(number) for number in range(dice.randint(2, 6))]
        self.subjects.sort(key=lambda each: "priorityClassName" not in each["spec"])

    def _add_node(self, name):
        dice = self.dice
        taints = [taint("busy")] if dice.chance(0.1) else []
        self.objects.append(node(name, rack=self._racks[name], cpu=dice.choice(("6", "8", "16")), taints=taints))
        if dice.chance(0.1):
            return
        model, firmware, width = (
            dice.choice(list(_MODELS)),
            dice.choice(("1.9.3", "2.0.0", "2.1.0-rc.1")),
            dice.randint(1, 3),
        )
        cards = []
        for index in dice.sample(range(8), dice.choice((2, 3, 4, 6))):
            attributes = {"index": index, "model": model, "firmware": {"version": firmware}, ROOT: f"p{index % width}"}
            if dice.chance(0.8):
                attributes[dice.choice(("linked", f"{GPU}/linked"))] = dice.chance(0.6)
            cards.append(device(f"gpu-{index}", attributes, {"memory": _MODELS[model]}))
        shape = dice.choice(("split", "stale", "incomplete", "whole")) if self._odd_pools else "whole"
        if shape == "split":
            self.objects.append(device_slice(name, cards[:1], name=f"{name}-first", slices=2))
            self.objects.append(device_slice(name, cards[1:], slices=2))
        else:
            if shape == "stale":
                self.objects.append(device_slice(name, cards, name=f"{name}-old", generation=0))
                cards = cards[1:]
            self.objects.append(device_slice(name, cards, slices=2 if shape == "incomplete" else 1))
        self._free += [(name, "gpu", GPU, each["name"], None) for each in cards]
        if dice.chance(0.6):
            roots = [{ROOT: f"p{dice.randint(0, 2)}"} if dice.chance(0.9) else {} for _ in range(dice.randint(1, 3))]
            self.objects.append(device_slice(name, [device(f"nic-{n}", each) for n, each in enumerate(roots)], NIC))

    def _add_links(self):
        for pool in self.dice.choice(((), ("r1",), ("r1", "r2"), ("all",))):
            links = [device(f"link-{number}") for number in range(self.dice.randint(1, 3))]
            nodes = {} if pool == "all" else nodes_where(RACK, pool)
            self.objects.append(
                device_slice(pool, links, LINK, **({"nodeSelector": nodes} if nodes else {"allNodes": True}))
            )
            self._free += [(pool, "link", LINK, each["name"], nodes) for each in links]

    def _add_residents(self, name):
        dice = self.dice
        near = [each for each in self._free if each[0] in (name, self._racks[name], "all")]
        for chosen in dice.several(near, 0, 2):
            pool, of, driver, held, nodes = chosen
            admin = {"adminAccess": True} if dice.chance(0.15) else {}
            if not admin:
                self._free.remove(chosen)
            resident = self._resident(name, "1")
            users = [resident["metadata"]["name"]] if dice.chance(0.85) else []
            claim_name = f"held-{self._count}"
            options = {"driver": driver, "of": of, "users": users, "nodes": nodes, "namespace": NAMESPACE}
            self.objects.append(allocated(claim_name, pool, held, **options, **admin))
            if users:
                resident["spec"]["resourceClaims"] = [{"name": "held", "resourceClaimName": claim_name}]
                self._shared.append(claim_name)
        if dice.chance(0.4):
            self._resident(name, "4")

    def _resident(self, name, cpu):
        self._count += 1
        resident = pod(f"old-{self._count}", namespace=NAMESPACE, cpu=cpu, on=name)
        resident["status"] = {"phase": "Running", "startTime": f"2025-03-01T00:{self._count:02}:00Z"}
        self.objects.append(resident)
        return resident

    def _cards(self, most=3):
        selectors = self.dice.several(_SAFE_SELECTORS, 0, 2) if self.dice.chance(0.6) else ()
        return wanting(self.dice.randint(1, most), *selectors)

    def _requests(self):
        dice = self.dice
        same_root = {"matchAttribute": ROOT}
        options = [
            {"a": self._cards()},
            {"a": self._cards(2), "b": self._cards(2)},
            {"a": self._cards(2), "nic": wanting(of="nic"), "constraints": [same_root]},
            {
                "a": wanting(),
                "b": self._cards(2),
                "nic": wanting(of="nic"),
                "constraints": [same_root | {"requests": ["b", "nic"]}],
            },
            {"a": wanting(2), "constraints": [{"matchAttribute": f"{GPU}/linked"}]},
            {"a": [self._cards(4), self._cards(2), wanting(of="nic")], "b": self._cards(1)},
            {"a": [wanting(3), wanting(2)], "constraints": [same_root | {"requests": ["a/a0"]}]},
            {"link": wanting(dice.randint(1, 2), of="link"), **({"a": self._cards(1)} if dice.chance(0.5) else {})},
            {"a": wanting(dice.randint(1, 4), adminAccess=True), **({"b": wanting()} if dice.chance(0.5) else {})},
        ]
        if not self._odd_pools:
            options.append(
                {"a": wanting(None, *dice.several(_SAFE_SELECTORS, 0, 1), **dice.choice(({}, {"adminAccess": True})))}
            )
        if dice.chance(0.05):
            return dice.choice(
                ({}, {"a": wanting(of="absent")}, {"a": [wanting(), wanting(of="absent")]}, {"a": wanting(33)})
            )
        return dice.choice(options)

    def _subject(self, number):
        dice, names = self.dice, []
        if self._shared and dice.chance(0.25):
            names.append(dice.choice(self._shared))
        if not self._odd_pools and dice.chance(0.08):
            requests = [{"a": wanting(dice.randint(1, 2), dice.choice(_FAILING_SELECTORS))}]
        else:
            requests = dice.repeat(self._requests, 0 if names else 1, dice.choice((1, 1, 2)))
        for index, each in enumerate(requests):
            names.append(f"claim-{number}-{index}")
            self.objects.append(claim(names[-1], NAMESPACE, **each))
        if requests and dice.chance(0.3):
            self._shared.append(names[-1])
        urgent = {"priorityClassName": "urgent"} if dice.chance(0.25) else {}
        return claiming(f"new-{number}", *names, namespace=NAMESPACE, cpu=dice.choice(("1", "2", "3")), **urgent)
