"""Ranking takes shortcuts for replicas and for new sizes. Each has to choose the node with the highest plain total."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from kubenear.engine.framework.view import EVERY_NODE, SomeNodes, one_node
from kubenear.engine.plugins.resources import NodeResourcesFitScore
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.registry import default_profile
from kubenear.engine.state.cluster import Cluster
from tests.support.objects import HOST, PREFERRED, RACK, REQUIRED, ZONE, container, expression, node, pod
from tests.support.offline import inventory_of


def peers(key):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}}


def spread(**actions):
    keys = {"zone": ZONE, "host": HOST}
    constraints = [peers(keys[key]) | {"maxSkew": 2, "whenUnsatisfiable": action} for key, action in actions.items()]
    return {"topologySpreadConstraints": constraints}


def preferring(kind, key):
    return {"affinity": {kind: {PREFERRED: [{"weight": 50, "podAffinityTerm": peers(key)}]}}}


IN_RACK = {"weight": 1, "preference": {"matchExpressions": [expression(RACK, "In", "r0")]}}
RULES = {
    "none": {},
    "one to a host": {"affinity": {"podAntiAffinity": {REQUIRED: [peers(HOST)]}}},
    "one to a rack": {"affinity": {"podAntiAffinity": {REQUIRED: [peers(RACK)]}}},
    "prefers the same rack": preferring("podAffinity", RACK),
    "prefers another rack": preferring("podAntiAffinity", RACK),
    "prefers another host": preferring("podAntiAffinity", HOST),
    "spread over hosts": spread(host="ScheduleAnyway"),
    "spread over zones and hosts": spread(zone="DoNotSchedule", host="ScheduleAnyway"),
    "prefers a rack of one zone": {"nodeSelector": {ZONE: "z0"}, "affinity": {"nodeAffinity": {PREFERRED: [IN_RACK]}}},
}


def plain_choice(engine, pending):
    cycle = engine.cycle(pending)
    rows = cycle.feasible(pending).nonzero()[0]
    if not len(rows):
        return None
    totals = np.broadcast_to(sum(cycle.ranking.scores(rows).values()), len(rows))
    return engine.cluster.nodes.names[rows[totals.argmax()]]


@pytest.mark.parametrize("factor", [1, 14, 1000])
@pytest.mark.parametrize("rules", RULES)
def test_the_chosen_node_has_the_highest_total_as_pods_come_and_go(rules, factor):
    dice = random.Random(f"{rules} {factor}")
    nodes = [
        node(f"n{n:02}", zone=f"z{n % 3}", rack=f"r{n % 6}", cpu=str(dice.choice([2, 4, 16])), memory="16Gi")
        for n in range(12)
    ]
    sizes = [dice.choice([500, 500, 500, 100 + 7 * n]) for n in range(80)]
    pods = [pod(f"p{n}", {"app": "web"}, containers=[container(cpu=f"{sizes[n]}m")], **RULES[rules]) for n in range(80)]
    inventory, profile = inventory_of(nodes + pods), default_profile()
    profiles = [replace(profile, weights=tuple((name, weight * factor) for name, weight in profile.weights))]
    engine = Engine(Cluster(inventory), profiles)
    for pending in inventory.pods:
        placed = engine.cluster.pods.by_key
        anew = Engine(Cluster(replace(inventory, pods=list(placed.values()))), profiles)
        decision = engine.decide(pending)
        assert decision.node == plain_choice(anew, pending), pending.name
        engine.simulate(pending, decision)
        if placed and dice.random() < 0.2:
            engine.cluster.set_pod(dice.choice(sorted(placed)), None)


@pytest.mark.parametrize("bits", [10, 36, 45, 46, 52, 56])
def test_a_node_scores_the_same_in_an_array_as_alone_even_just_below_a_whole_percent(bits):
    dice, objects, expected = random.Random(bits), [], []
    for n in range(60):
        size = (1 << bits) - dice.randrange(100)
        free = -(-size * dice.randrange(1, 100) // 100) - n % 2
        taken = container(cpu="1", memory=str(size - free - 1))
        objects += [node(f"n{n:02}", cpu="2", memory=str(size)), pod(f"p{n}", on=f"n{n:02}", containers=[taken])]
        expected.append(free * 100 // size // 2)
    inventory = inventory_of([*objects, pod("new", containers=[container(cpu="1", memory="1")])])
    cluster, rows = Cluster(inventory), range(60)
    scorer = NodeResourcesFitScore(cluster, *NodeResourcesFitScore.key(inventory.pods[-1], cluster, default_profile()))
    assert [scorer.formula(one_node(row)) for row in rows] == expected
    for view in (EVERY_NODE, SomeNodes(np.array(rows))):
        assert scorer.formula(view).tolist() == expected
