"""After any changes, the engine that has followed them decides exactly as one built from scratch."""

import pytest
from msgspec.structs import replace

from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state import journal, nodes
from kubenear.engine.state.cluster import Cluster
from kubenear.model.inventory import DisruptionBudget, Inventory, Namespace
from kubenear.model.labels import Labels
from kubenear.model.release import RELEASES
from kubenear.model.storage import Attachment, Claim, CsiNode, StorageCapacity, Volume
from tests.support.newer_features import with_newer_features
from tests.support.objects import config_map, node, pod
from tests.support.offline import engine_for, inventory_of, profiles_of, read
from tests.support.random_network import random_labels, random_matrix, random_rules
from tests.support.scenarios import THEMES, Scenario


def identity(item):
    return type(item), getattr(item, "kind", ""), getattr(item, "namespace", ""), item.name


class World:
    """Plain dictionaries that get every change beside the engine."""

    def __init__(self, seed):
        self.scenario = scenario = Scenario(seed)
        self.dice = dice = scenario.dice
        if seed % 3 == 0:
            with_newer_features(scenario, seed)
        inventory = read(scenario.objects + scenario.subjects)[0]
        self.profiles = profiles_of(scenario.profile)
        self.spare_pods = [self._annotated(each) for each in inventory.pods]
        self.spare_objects = inventory.objects
        self.nodes = {each.name: each for each in inventory.nodes}
        self.pods = {each.key: each for each in self.spare_pods if each.node or each.nominated_node}
        self.objects = {identity(each): each for each in inventory.objects}
        self.matrix, self.count, self.release = None, 0, inventory.release
        pending = [each for each in self.spare_pods if each.pending]
        self.subjects = dice.several(pending or self.spare_pods, 2, 3)
        self.engine = self.from_scratch()

    def _annotated(self, each):
        if self.dice.chance(0.7):
            return each
        rules = inventory_of([pod("p", near=random_rules(self.dice, with_metric=False)[1])]).pods[0].network
        return replace(each, network=replace(rules, group=None) if each.owner else rules)

    def from_scratch(self):
        inventory = Inventory([*self.nodes.values()], [*self.pods.values()], [*self.objects.values()], self.matrix)
        return Engine(Cluster(replace(inventory, release=self.release)), self.profiles)

    def change(self):
        changes = (
            self.place,
            self.add_pod,
            self.alter_pod,
            self.remove_pod,
            self.alter_node,
            self.touch_node,
            self.alter_setting,
            self.swap_matrix,
            self.change_release,
        )
        self.dice.choices(changes, (8, 5, 3, 4, 2, 2, 4, 0.5, 0.5))[0]()

    def change_release(self):
        self.release = self.dice.choice(list(RELEASES.values()))
        self.engine.cluster.set_release(self.release)

    def _copy(self, original, **fields):
        self.count += 1
        return replace(original, name=f"copy-{self.count}", nominated_node="", **fields)

    def _set_pod(self, key, value):
        self.engine.cluster.set_pod(key, value)
        self.pods = {each: other for each, other in (self.pods | {key: value}).items() if other}

    def place(self):
        subject = self._copy(self.dice.choice(self.subjects), node="")
        self.engine.simulate(subject, self.engine.decide(subject))
        cluster = self.engine.cluster
        self.pods = cluster.pods.by_key | cluster.nominees
        budgets = cluster.budgets.values()
        self.objects |= {
            identity(each): each
            for each in (*cluster.storage.claims.values(), *cluster.storage.volumes.values(), *budgets)
        }

    def add_pod(self):
        added = self._copy(self.dice.choice(self.spare_pods), node=self.dice.choice(self.scenario.node_names))
        if self.dice.chance(0.15):
            added = replace(added, node="", nominated_node=added.node)
        self._set_pod(added.key, added)

    def nominate(self):
        subject = self._copy(self.dice.choice(self.subjects), node="")
        self._set_pod(subject.key, replace(subject, nominated_node=self.dice.choice(self.scenario.node_names)))

    def alter_pod(self):
        for key in self.dice.several(self.pods, 0, 1):
            fields = self.dice.choice(
                ({"labels": self.dice.choice(self.spare_pods).labels}, {"terminating": True}, {"finished": True})
            )
            self._set_pod(key, replace(self.pods[key], **fields))

    def remove_pod(self):
        for key in self.dice.several(self.pods, 0, 2):
            self._set_pod(key, None)

    def alter_node(self):
        name, node = self.dice.choice([*self.scenario.node_names, "gone", "a-first"]), None
        if self.dice.chance(0.75):
            made = self.scenario.node(name)
            made["metadata"]["labels"] |= random_labels(self.dice, 1)[0] if self.dice.chance(0.5) else {}
            node = inventory_of([made]).nodes[0]
        self.engine.cluster.set_node(name, node)
        self.nodes = {key: value for key, value in (self.nodes | {name: node}).items() if value}

    def touch_node(self):
        """One label or its images, which most changes to a real node amount to."""
        for name in self.dice.several(self.nodes, 0, 1):
            old, donor = self.nodes[name], inventory_of([self.scenario.node(name)]).nodes[0]
            labels = {**donor.labels, **random_labels(self.dice, 1)[0], "unread": str(self.dice.random())}
            key = self.dice.choice(sorted({*labels, *old.labels}))
            rest = {each: value for each, value in old.labels.items() if each != key}
            relabelled = Labels(rest | {key: labels[key]} if key in labels else rest)
            self.nodes[name] = replace(
                old, **self.dice.choice(({"labels": relabelled}, {"image_bytes": donor.image_bytes}))
            )
            self.engine.cluster.set_node(name, self.nodes[name])

    def alter_setting(self):
        item, present = self.dice.choice(self.spare_objects), self.dice.chance(0.6)
        variations = {
            Namespace: {"labels": Labels(team=self.dice.choice(("red", "blue")))},
            DisruptionBudget: {"allowed": self.dice.randint(0, 2)},
            Claim: self.dice.choice(({"storage_class": self.dice.choice(("dynamic", "old"))}, {"volume": ""})),
            Volume: self.dice.choice(({"handle": None}, {"claim": None, "available": True}, {"affinity": None})),
            Attachment: {"node": self.dice.choice(self.scenario.node_names)},
            CsiNode: {"limits": {}},
            StorageCapacity: {"largest_bytes": self.dice.choice((None, 1, 1 << 40))},
        }
        item = replace(item, **variations.get(type(item), {})) if self.dice.chance(0.5) else item
        self.engine.cluster.change(item, present)
        self.objects.pop(identity(item), None)
        self.objects |= {identity(item): item} if present else {}

    def swap_matrix(self):
        document = random_matrix(self.dice)
        self.matrix = document and inventory_of([config_map(document)]).matrix
        self.engine.cluster.set_matrix(self.matrix)

    def verdicts(self, engine):
        found = [explain_pod(engine, each).explanation for each in self.subjects]
        # The choice is made by shortcuts, and the table of scores without them.
        assert all(each.node == each.best[0] for each in found if each.node)
        return found


@pytest.mark.parametrize("seed", range(200))
def test_an_engine_that_followed_changes_decides_as_a_new_one(seed, monkeypatch):
    if seed % 7 == 0:
        monkeypatch.setattr(journal, "_KEPT", 2)
    if seed % 5 == 0:
        monkeypatch.setattr(nodes, "_SPARE_IDS", -99)
    world = World(seed)
    for _ in range(25):
        for _ in range(world.dice.choice((1, 1, 1, 2, 4, 20))):
            world.change()
        assert world.verdicts(world.engine) == world.verdicts(world.from_scratch())


@pytest.mark.parametrize("seed", range(40))
def test_a_trial_undoes_everything_done_inside_it(seed):
    world = World(seed)
    before = world.verdicts(world.engine)
    with world.engine.cluster.trial():
        for _ in range(10):
            world.change()
        middle = world.verdicts(world.engine)
        with world.engine.cluster.trial():
            for _ in range(20):
                world.change()
            world.verdicts(world.engine)
        assert world.verdicts(world.engine) == middle
    assert world.verdicts(world.engine) == before


@pytest.mark.parametrize("seed", [seed for seed in range(140) if THEMES[seed % 7] in ("preemption", "rivalry")])
def test_kept_outcomes_of_preemption_follow_nominations_budgets_and_nodes(seed):
    world = World(seed)
    for _ in range(30):
        world.dice.choice((world.nominate, world.nominate, world.alter_setting, world.alter_node, world.remove_pod))()
        subjects = [*world.subjects, *world.engine.cluster.nominees.values()]
        fresh = world.from_scratch()
        assert [world.engine.decide(each).eviction for each in subjects] == [
            fresh.decide(each).eviction for each in subjects
        ]


def test_a_label_that_nothing_has_read_and_a_new_image_end_no_epoch():
    engine, pods = engine_for([node("n", {"disk": "ssd"}, rack="r"), pod("p", nodeSelector={"disk": "ssd"})])
    cluster = engine.cluster
    engine.decide(pods["default/p"])
    network, epoch = cluster.network, cluster.epoch

    def relabel(**labels):
        cluster.set_node("n", replace(cluster.nodes.get("n"), labels=Labels(cluster.nodes.labels_of("n") | labels)))

    relabel(kernel="6.8")
    cluster.set_node("n", replace(cluster.nodes.get("n"), image_bytes={"app:1": 10**9}))
    assert cluster.epoch == epoch
    relabel(disk="hdd")
    assert engine.decide(pods["default/p"]).node is None
    cluster.set_node("m", inventory_of([node("m", rack="r")]).nodes[0])
    assert cluster.network is network
