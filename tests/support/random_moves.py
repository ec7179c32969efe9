"""Random running clusters, and what has to hold of any moves in them.

python -m tests.support.random_moves SEED COUNT
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass

import pytest

from kubenear.engine.queries.call_costs import broken_rules
from kubenear.engine.queries.placement_cost import placement_cost
from tests.support.objects import HOST, RACK, REQUIRED, ZONE, apart, budget, make, node, pod, spread_over
from tests.support.offline import engine_for
from tests.support.rebalancing import after, moves_for, replica


@dataclass
class App:
    name: str
    cpu: int
    near: dict
    rule: str | None
    """`apart`, `spread`, or the name of the app whose zone it has to share."""
    pinned_by: str | None
    """What keeps its pods where they are."""

    def pod(self, name, on):
        spec = {}
        if self.rule == "apart":
            spec["affinity"] = apart(self.name)
        elif self.rule == "spread":
            spec["topologySpreadConstraints"] = spread_over(ZONE, self.name, maxSkew=2)
        elif self.rule:
            term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": self.rule}}}
            spec["affinity"] = {"podAffinity": {REQUIRED: [term]}}
        if self.pinned_by == "data":
            spec["volumes"] = [{"name": "cache", "emptyDir": {}}]
        made = replica(name, on, cpu=str(self.cpu), near=self.near, **spec)
        if self.pinned_by == "mark":
            made["metadata"].setdefault("annotations", {})["karpenter.sh/do-not-disrupt"] = "true"
        if self.pinned_by == "no controller":
            del made["metadata"]["ownerReferences"]
        return made


class RandomCluster:
    """A node is named ZONE-RACK-NUMBER. Pods are put wherever their cpu fits, so they may break any other rule."""

    def __init__(self, seed):
        dice = random.Random(seed)
        hosts = [f"{zone}-{rack}-{n}" for zone in "abc" for rack in range(2) for n in range(dice.randint(1, 2))]
        self.cpus = {host: dice.randint(2, 6) for host in hosts}
        names = [f"app{n}" for n in range(dice.randint(3, 6))]
        self.apps = {name: self._app(dice, name, [each for each in names if each != name]) for name in names}
        self.nodes = {}
        for app in self.apps.values():
            for number in range(dice.randint(1, 3)):
                if roomy := [host for host in hosts if self.free(self.nodes, host) >= app.cpu]:
                    self.nodes[f"{app.name}-{number}"] = dice.choice(roomy)
        self.min_gain = dice.choice((0, 0, 0.5))
        self.pending_cpu = dice.randint(4, 6)

    @staticmethod
    def _app(dice, name, others):
        calls = [f"svc/{other}={dice.choice((1, 2, 9))}" for other in dice.sample(others, dice.randint(1, 2))]
        calling = {"near": ",".join(calls + ["callers"] * dice.randint(0, 1)), "near-level": dice.choice((RACK, HOST))}
        anchored = {"affinity": f"{ZONE}={dice.choice('abc')}"}
        wishes = (calling, calling, calling, calling | {"max-distance": "2"}, anchored, {"affinity": RACK}, {})
        near = dice.choice((*wishes, {"anti-affinity": ZONE}, anchored | {"max-distance": "0"}))
        rule = dice.choice((None, None, None, "apart", "spread", dice.choice(others)))
        pinned_by = dice.choice((*[None] * 16, "data", "mark", "budget", "no controller"))
        return App(name, dice.choice((1, 1, 2)), near, rule, pinned_by)

    def app_of(self, name):
        return self.apps[name.partition("-")[0]]

    def free(self, nodes, host):
        return self.cpus[host] - sum(self.app_of(name).cpu for name, on in nodes.items() if on == host)

    def objects(self):
        found = [node(host, zone=host[0], rack=host[:3], cpu=str(cpu)) for host, cpu in self.cpus.items()]
        for app in self.apps.values():
            count = sum(self.app_of(name) is app for name in self.nodes)
            found.append(make("Service", app.name, spec={"selector": {"app": app.name}}))
            found.append(budget(app.name, app.name, minAvailable=max(0, count - (app.pinned_by != "budget"))))
        return found + [self.app_of(name).pod(name, host) for name, host in self.nodes.items()]

    def breaches(self, nodes):
        """The nodes and the pods that break a rule of Kubernetes' own."""
        found = {host for host in self.cpus if self.free(nodes, host) < 0}
        for name, host in nodes.items():
            app = self.app_of(name)
            own = [on for other, on in nodes.items() if self.app_of(other) is app]
            zones = Counter({zone: sum(on[0] == zone for on in own) for zone in "abc"})
            needed = {on[0] for other, on in nodes.items() if self.app_of(other).name == app.rule}
            holds = {None: True, "apart": own.count(host) == 1, "spread": zones[host[0]] - min(zones.values()) <= 2}
            if not holds.get(app.rule, host[0] in needed):
                found.add(name)
        return found


def check_prefixes(case, objects, result):
    """No move breaks a rule that held before it, and each gains what it says."""
    assert len({each.pod for each in result.moves}) == len(result.moves), "a pod moves twice"
    nodes, cluster = dict(case.nodes), engine_for(objects)[0].cluster
    costs = [placement_cost(cluster).known]
    for count, move in enumerate(result.moves, 1):
        name, breaches, broken = move.pod.partition("/")[2], case.breaches(nodes), broken_rules(cluster).keys()
        assert case.app_of(name).pinned_by is None and nodes[name] == move.source != move.to
        nodes[name], cluster = move.to, engine_for(after(objects, result.moves[:count]))[0].cluster
        assert case.breaches(nodes) <= breaches - {name}, move
        assert broken_rules(cluster).keys() <= broken - {move.pod}, move
        assert move.mends_rule == (move.pod in broken and result.room is None)
        costs.append(placement_cost(cluster).known)
        assert costs[-2] - costs[-1] == pytest.approx(move.gain, abs=1e-6)
    assert (result.cost_before, result.cost_after) == pytest.approx((costs[0], costs[-1]), abs=1e-6)


def check_nearer(seed):
    """Returns the number of moves."""
    case = RandomCluster(seed)
    objects = case.objects()
    result = moves_for(objects, min_gain=case.min_gain)
    check_prefixes(case, objects, result)
    assert all(each.mends_rule or (each.gain > 0 and each.gain >= case.min_gain) for each in result.moves)
    assert moves_for(after(objects, result.moves), min_gain=case.min_gain).moves == (), "a second run finds moves"
    return len(result.moves)


def check_room(seed):
    """Returns the number of moves."""
    case = RandomCluster(seed)
    objects = case.objects() + [pod(f"big-{n}", cpu=str(case.pending_cpu), near=GROUP) for n in range(2)]
    result = moves_for(objects, "big")
    check_prefixes(case, objects, result)
    if result.room.fits:
        nodes = case.nodes | {each.pod.partition("/")[2]: each.to for each in result.moves}
        assert len({host[0] for host in result.room.nodes}) == 1
        assert sum(case.free(nodes, host) // case.pending_cpu for host in result.room.nodes) >= 2
        assert moves_for(after(objects, result.moves), "big").moves == (), "a second run finds moves"
    return len(result.moves)


GROUP = {"group": "big", "group-size": "2", "within": ZONE}

if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for check in (check_nearer, check_room):
        moves, failures = 0, 0
        for seed in range(first, first + count):
            try:
                moves += check(seed)
            except AssertionError as error:
                failures += 1
                print(f"{check.__name__}({seed}): {error}", flush=True)
        print(f"{check.__name__}: {failures} of {count} cases fail; {moves} moves")
