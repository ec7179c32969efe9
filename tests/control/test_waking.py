"""A waiting pod is tried again after every change that helps it, and after few others."""

import random

import pytest
from msgspec.structs import replace

from kubenear.control.actions import Bind, Evict
from kubenear.control.cache import pod_identity
from kubenear.control.scheduler import SchedulerCore
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.identity import NODE, Identity
from kubenear.model.pod import DEFAULT_SCHEDULER
from tests.control.test_against_plan import identity_of
from tests.control.test_scheduler import Harness
from tests.support.busy import busy_cluster
from tests.support.live import ours
from tests.support.objects import ZONE, apart, mounting, node, pod, spread_over, zonal_volume
from tests.support.offline import inventory_of, profiles_of


class Churn:
    """A scheduler whose pods have all had their turn, and random changes to its cluster."""

    def __init__(self, seed):
        objects, profile = busy_cluster(seed)
        self.dice, self.profiles, self.now = random.Random(seed), profiles_of(profile), 0
        self.inventory, self.donors = inventory_of(objects), inventory_of(busy_cluster(seed + 7)[0]).nodes
        self.core = SchedulerCore(DEFAULT_SCHEDULER, self.profiles, None, preempts=True)
        for each in self.inventory.nodes:
            self.core.observe(Identity(NODE, "", each.name), each, 0)
        for number, item in enumerate(self.inventory.objects):
            self.core.observe(identity_of(item, number), item, 0)
        for each in self.inventory.pods:
            self.core.observe(pod_identity(each), each, 0)

    def settle(self):
        """Returns how many pods were bound. Victims leave as soon as the scheduler is idle."""
        bound = 0
        for _ in range(12):
            self.now += 1.5
            actions = [each for found in iter(lambda: self.core.decide(self.now), None) for each in found]
            bound += sum(isinstance(each, Bind) for each in actions)
            for each in actions:
                if isinstance(each, Evict):
                    self.core.observe(pod_identity(each.victim), None, self.now)
            if not actions:
                return bound
        return None

    def change(self):
        dice, cluster = self.dice, self.core.cluster
        placed, names = list(cluster.pods.by_key.values()), [*cluster.nodes.names, "new"]
        kind = dice.choice(("leave", "leave", "arrive", "relabel", "node", "node", "object"))
        if kind == "node":
            name = dice.choice(names)
            changed = replace(dice.choice(self.donors), name=name) if dice.random() < 0.8 else None
            self.core.observe(Identity(NODE, "", name), changed, self.now)
        elif kind == "object":
            number, item = dice.choice(list(enumerate(self.inventory.objects)))
            self.core.observe(identity_of(item, number), dice.choice((item, item, None)), self.now)
        elif placed:
            one, other = dice.choice(placed), dice.choice(self.inventory.pods)
            arrival = replace(other, name=f"arrival-{self.now}", node=dice.choice(names), nominated_node="")
            changed = {"leave": None, "arrive": arrival, "relabel": replace(one, labels=other.labels)}[kind]
            self.core.observe(pod_identity(changed or one), changed, self.now)

    def overlooked(self):
        """The waiting pods that would get a node, or victims, if they were tried now."""
        cluster, nominations = self.core.cluster, self.core.cache.nominations
        waiting = [each.pod for key, each in self.core.queue.waiting.items() if key not in self.core.cache.assumed]
        waiting = [replace(each, nominated_node=nominations[each.key]) for each in waiting]
        group = [each for each in waiting if each.network.group]
        found = []
        for pods in [group, *([each] for each in waiting if each not in group)]:
            with cluster.trial():
                plan = make_plan(Engine(cluster, self.profiles), pods)
            found += [each.pod for each in plan.pods if each.node or each.preemption]
        return found


@pytest.mark.parametrize("first", (0, 80))
def test_no_pod_sleeps_through_a_change_that_lets_it_in(first):
    woken = 0
    for seed in range(first, first + 80):
        churn = Churn(seed)
        churn.settle()
        for step in range(12):
            churn.change()
            if (bound := churn.settle()) is None:
                break
            woken += bound
            assert churn.overlooked() == [], (seed, step)
    assert woken >= 50


@pytest.fixture
def live():
    harness = Harness()
    harness.see(node("n", cpu="2", zone="a"), pod("small", cpu="100m", on="n"), pod("full", cpu="1900m", on="n"))
    return harness


def tried(live, now=20):
    return [each.pod.name for each in live.actions(now)]


def test_images_and_labels_that_no_pod_reads_wake_nobody(live):
    live.see(
        ours("p", cpu="1"), ours("spread", {"app": "x"}, cpu="1", topologySpreadConstraints=spread_over(ZONE, "x"))
    )
    live.actions()
    changed = node("n", {"kernel": "6.8"}, cpu="2", zone="a")
    changed["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 10**9}]
    live.see(changed)
    assert tried(live) == []


def test_a_new_node_wakes_only_the_pods_that_it_suits(live):
    live.see(ours("gpu", nodeSelector={"pool": "gpu"}), ours("large", cpu="8"), ours("medium", cpu="3"))
    live.actions()
    live.see(node("m", {"pool": "cpu"}, cpu="4"))
    assert live.outcomes(20) == [("medium", "m")]
    live.see(node("m", {"pool": "gpu"}, cpu="4"))
    assert live.outcomes(20) == [("gpu", "m")]


def test_a_departure_wakes_only_as_many_pods_as_its_room_lets_in(live):
    live.see(*(ours(f"p{number}", cpu=f"{1000 + number}m") for number in range(50)))
    live.actions()
    live.lose("small")
    assert tried(live) == []
    live.lose("full")
    assert tried(live) == ["p0"]


def test_a_pod_that_another_keeps_away_is_woken_only_when_that_one_leaves(live):
    live.see(pod("rival", {"app": "x"}, on="n"), ours("p", affinity=apart("x")))
    live.actions()
    live.lose("small")
    live.see(pod("other", on="n"))
    assert tried(live) == []
    live.lose("rival")
    assert live.outcomes(20) == [("p", "n")]


def test_a_new_volume_wakes_only_the_pods_that_a_volume_plugin_rejected(live):
    live.see(*zonal_volume("near", "a"), ours("large", cpu="1", volumes=mounting("near")))
    live.see(ours("early", volumes=mounting("late")))
    live.actions()
    live.see(*zonal_volume("late", "a"))
    assert live.outcomes(20) == [("early", "n")]


def test_a_message_that_differs_only_in_its_counts_is_written_again_only_after_minutes(live):
    live.see(ours("p", cpu="1"))
    assert [(each.news, each.repeats) for each in live.actions(0)] == [(True, False)]
    for now, name, expected in ((30, "m", (False, False)), (301, "o", (True, True))):
        live.see(node(name, cpu="100m"), ours("p", {"edited": name}, cpu="1"))
        assert [(each.news, each.repeats) for each in live.actions(now)] == [expected]
    live.see(node("cordoned", unschedulable=True), ours("p", cpu="1"))
    assert [(each.news, each.repeats) for each in live.actions(320)] == [(True, False)]
