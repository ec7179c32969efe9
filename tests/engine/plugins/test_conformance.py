"""Every plugin is held to its declared traits, on the fuzzer's clusters. The engine's shortcuts rest on them."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from kubenear.advice.stages import STAGE_ADVICE
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import NODE_RULES
from kubenear.engine.framework.view import EVERY_NODE
from kubenear.engine.plugins import network, pod_affinity, ports, resources, spread, volume_zone
from kubenear.engine.scheduling.registry import PLUGINS
from kubenear.engine.state.cluster import Cluster
from kubenear.model import identity as ids
from kubenear.model import storage
from kubenear.model.inventory import Inventory, Namespace
from kubenear.model.labels import NO_LABELS
from kubenear.model.pod import Pod, PodSpec
from tests.support.newer_features import with_newer_features
from tests.support.objects import HOST, RACK, ZONE
from tests.support.offline import inventory_of, profiles_of
from tests.support.random_devices import DeviceScenario
from tests.support.scenarios import Scenario

KINDS = {
    ids.NAMESPACE: Namespace,
    ids.PERSISTENT_VOLUME_CLAIM: storage.Claim,
    ids.PERSISTENT_VOLUME: storage.Volume,
    ids.STORAGE_CLASS: storage.StorageClass,
    ids.CSI_NODE: storage.CsiNode,
    ids.CSI_DRIVER: storage.CsiDriver,
    ids.CSI_STORAGE_CAPACITY: storage.StorageCapacity,
    ids.VOLUME_ATTACHMENT: storage.Attachment,
}
ANNOTATIONS = (
    {"anti-affinity": HOST},
    {"affinity": RACK, "max-distance": "1"},
    {"anti-affinity": f"{ZONE}=a", "within": RACK, "slice-size": "2", "slice-within": HOST},
)


@cache
def cases():
    """Each is an inventory, a pending pod of it, and a profile."""
    found = []
    for seed in range(210):
        scenario = Scenario(seed)
        if seed % 5 < 2:
            with_newer_features(scenario, seed)
        for each in scenario.objects + scenario.subjects:
            if each["kind"] == "Pod" and seed % 2:
                rules = {"group": each["metadata"].get("labels", {}).get("app", "g"), **ANNOTATIONS[seed % 3]}
                each["metadata"]["annotations"] = {f"scheduler.topology/{key}": value for key, value in rules.items()}
        inventory, (profile,) = inventory_of(scenario.objects + scenario.subjects), profiles_of(scenario.profile)
        subjects = {each.spec: each for each in inventory.pods if each.name.startswith("new-")}
        found += [(inventory, subject, profile) for subject in subjects.values()]
    for scenario in map(DeviceScenario, range(6)):
        inventory, (profile,) = inventory_of(scenario.objects + scenario.subjects), profiles_of({})
        names = {each["metadata"]["name"] for each in scenario.subjects}
        found += [(inventory, subject, profile) for subject in inventory.pods if subject.name in names]
    return found


def fresh(extension, inventory, subject, profile):
    """The extension, built from nothing. None if it has nothing to say."""
    cluster = Cluster(inventory)
    key = extension.key(subject, cluster, profile)
    if key is None:
        return None
    built = extension(cluster, *key)
    built.name = "any"
    built.sync()
    return built


def all_of(tests, inventory):
    return np.logical_and.reduce([np.ones(len(inventory.nodes), dtype=np.bool_), *tests])


def passing(extension, inventory, subject, profile):
    built = fresh(extension, inventory, subject, profile)
    if built and built.rejection:
        return ~all_of([], inventory)
    return all_of(built.tests(EVERY_NODE) if built else [], inventory)


def without(inventory, *pods):
    return replace(inventory, pods=[each for each in inventory.pods if each not in pods])


def placed(inventory):
    names = {each.name for each in inventory.nodes}
    return [each for each in inventory.pods if each.node in names and not each.finished]


class Free(dict):
    def __init__(self, cluster, row):
        self._cluster, self._row = cluster, row

    def __missing__(self, resource):
        return (self._cluster.nodes.offered(resource) - self._cluster.pods.used(resource))[self._row]


def check_filter(plugin, extension, inventory, subject, profile):
    """Returns the stages that it used."""
    built = fresh(extension, inventory, subject, profile)
    unlabelled = fresh(extension, inventory, replace(subject, labels=NO_LABELS), profile)
    assert (built and built.rejection) == (unlabelled and unlabelled.rejection), "a rejection rests on labels"
    check_objects(plugin, extension, inventory, subject, profile)
    if built is None or built.rejection:
        return set()
    checks, tests = built.checks(), built.tests(EVERY_NODE)
    assert len(checks) == len(tests), "checks and tests are not paired"
    now = all_of(tests, inventory)
    assert (now == all_of([] if built.passed is None else [built.passed], inventory)).all()
    assert extension.static or ClusterEvent.POD_DEPARTURE in plugin.requeue_on, "not requeued on a departure"
    assert not built.helped_by_arrivals or ClusterEvent.POD_ARRIVAL in plugin.requeue_on, "not requeued on an arrival"

    emptied = passing(extension, without(inventory, *placed(inventory)), subject, profile)
    assert not extension.static or (emptied == now).all(), "not static"
    assert built.could_pass() is None or not (emptied & ~built.could_pass()).any(), "could_pass leaves out a node"
    for check, test in zip(checks, tests, strict=True):
        assert not (emptied & ~test & check.even_when_empty).any(), "passes when empty"
    if has_room := built.room_hint():
        for row in now.nonzero()[0]:
            assert has_room(Free(built.cluster, row)), "room_hint refuses a node that passes"
    if not extension.static:
        check_arrivals(built, now, inventory, subject, profile)
    check_replica_limits(built, now, inventory, subject, profile)
    return {check.stage for check in checks}


def check_arrivals(built, now, inventory, subject, profile):
    extension = type(built)
    monotone = all_of(built.monotone_tests(EVERY_NODE), inventory)
    assert not (now & ~monotone).any(), "monotone_tests are stricter than tests"
    for other in placed(inventory)[:4]:
        earlier = without(inventory, other)
        before = passing(extension, earlier, subject, profile)
        elsewhere = ~built.nodes.named([other.node])
        assert not extension.local or (before == now)[elsewhere].all(), "not local"
        assert extension.local or built.concerns(other) or (before == now).all(), "a pod concerns it after all"
        assert built.helped_by_arrivals or not (now & ~before).any(), "helped by an arrival"
        if was := fresh(extension, earlier, subject, profile):
            assert not (monotone & ~all_of(was.monotone_tests(EVERY_NODE), inventory)).any(), "not monotone"


def check_replica_limits(built, now, inventory, subject, profile):
    limits = built.replica_limits()
    if limits is None or not now.any():
        return
    row = int(now.argmax())
    limit = min((int(each[row]) for each in limits.values()), default=None)
    for count in (1, 2, 3):
        replicas = [replace(subject, name=f"replica-{n}", node=built.nodes.names[row]) for n in range(count)]
        then = passing(type(built), replace(inventory, pods=inventory.pods + replicas), subject, profile)
        expected = now.copy()
        expected[row] = limit is None or count < limit
        assert (then == expected).all(), "replica_limits are wrong"


def check_objects(plugin, extension, inventory, subject, profile):
    """If hiding the objects of a kind changes its answer, it has to say that it reads them."""
    if not (subject.spec.volumes or subject.spec.pod_terms):
        return
    now, reads = passing(extension, inventory, subject, profile), plugin.reads(subject, Cluster(inventory), profile)
    for kind, model in KINDS.items():
        rest = [each for each in inventory.objects if not isinstance(each, model)]
        if len(rest) < len(inventory.objects):
            hidden = passing(extension, replace(inventory, objects=rest), subject, profile)
            event = ClusterEvent.SELECTOR if kind == ids.NAMESPACE else ClusterEvent.STORAGE
            assert (hidden == now).all() or kind in reads, f"reads {kind}"
            assert (hidden == now).all() or event in plugin.requeue_on, f"not requeued on a change to a {kind}"


def check_scorer(extension, inventory, subject, profile):
    built, rows = fresh(extension, inventory, subject, profile), np.arange(len(inventory.nodes))
    if built is None or built.rejection:
        return
    scores = built.score(rows)
    assert np.min(scores) >= 0 and np.max(scores) <= 100, "a score is out of range"
    if extension.static:
        emptied = fresh(extension, without(inventory, *placed(inventory)), subject, profile)
        assert np.all(emptied.score(rows) == scores), "not static"


def check_key(extension, inventory, subject, profile):
    if extension.by_node_rules:
        cluster, alone = Cluster(inventory), PodSpec(**{name: getattr(subject.spec, name) for name in NODE_RULES})
        key = extension.key(Pod("", "", alone), Cluster(Inventory()), profile)
        assert extension.static and key == extension.key(subject, cluster, profile), "not by node rules"
    if extension.needs_volumes and subject.spec.volumes is None:
        assert extension.key(subject, Cluster(inventory), profile) is None, "needs no volumes"


def check_plugin(plugin):
    used = set()
    for case in cases():
        for extension in {plugin.pre_filter, plugin.filter} - {None}:
            check_key(extension, *case)
            used |= check_filter(plugin, extension, *case)
        if plugin.scoring:
            check_key(plugin.scoring.scorer, *case)
            check_scorer(plugin.scoring.scorer, *case)
    assert used == set(plugin.stages), "its stages are not those of its checks"


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.name)
def test_a_plugin_has_the_traits_that_it_declares(plugin):
    check_plugin(plugin)


def claiming(plugin, **traits):
    return replace(plugin, filter=type("Wrong", (plugin.filter,), traits))


@pytest.mark.parametrize(
    ("plugin", "complaint"),
    [
        (claiming(ports.PLUGIN, static=True, replica_limits=lambda self: None), "not static"),
        (claiming(pod_affinity.PLUGIN, local=True), "not local"),
        (claiming(volume_zone.PLUGIN, by_node_rules=True), "not by node rules"),
        (claiming(ports.PLUGIN, needs_volumes=True), "needs no volumes"),
        (claiming(spread.PLUGIN, helped_by_arrivals=False), "helped by an arrival"),
        (claiming(resources.PLUGIN, replica_limits=lambda self: {}), "replica_limits"),
        (claiming(resources.PLUGIN, could_pass=lambda self: self.passed), "could_pass"),
        (claiming(spread.PLUGIN, concerns=lambda self, pod: False), "concerns"),
        (claiming(resources.PLUGIN, room_hint=lambda self: lambda free: free["cpu"] > 3000), "room_hint"),
        (replace(network.PLUGIN, requeue_on=ClusterEvent.NONE), "not requeued"),
        (replace(volume_zone.PLUGIN, reads=lambda *_: ()), "reads"),
        (replace(ports.PLUGIN, stages=()), "its stages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_false_declaration_is_caught(plugin, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_plugin(plugin)


def test_names_and_kinds_of_cause_are_unique():
    assert len({plugin.name for plugin in PLUGINS}) == len(PLUGINS)
    stages = [stage for plugin in PLUGINS for stage in plugin.stages]
    assert len({stage.kind for stage in stages}) == len({(stage.role, stage.rank) for stage in stages}) == len(stages)


def test_every_stage_has_advice_of_its_own():
    assert set(STAGE_ADVICE) == {stage for plugin in PLUGINS for stage in plugin.stages}
