"""An engine that has followed changes to devices decides as a new one does."""

import random

import pytest
from msgspec.structs import replace

from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.failures import FitError
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import DeviceObject
from kubenear.model.inventory import Inventory
from kubenear.model.labels import Labels
from tests.support.objects import RACK
from tests.support.offline import inventory_of
from tests.support.random_devices import DeviceScenario


def copy_of(cluster):
    state = cluster.devices
    objects = [*state.slices.values(), *state.classes.values(), *state.claims.values()]
    return Cluster(
        Inventory(list(cluster.nodes.nodes), list(cluster.pods.by_key.values()), objects, release=cluster.release)
    )


@pytest.mark.parametrize("seed", range(16))
def test_after_random_changes_it_agrees_with_a_new_engine(seed):
    scenario, dice = DeviceScenario(seed), random.Random(seed)
    inventory = inventory_of(scenario.objects + scenario.subjects, dice.choice(("1.34", "1.36")))
    cluster, subjects = Cluster(inventory), [each for each in inventory.pods if each.pending]
    engine, objects = Engine(cluster), [each for each in inventory.objects if isinstance(each, DeviceObject)]
    for _ in range(25):
        some_node, subject = dice.choice(inventory.nodes), dice.choice(subjects)
        match dice.randrange(4):
            case 0:
                moved = replace(some_node, labels=Labels({**some_node.labels, RACK: dice.choice(("r1", "r2"))}))
                cluster.set_node(some_node.name, dice.choice((moved, moved, None)))
            case 1:
                with cluster.trial():
                    explain_pod(engine, dice.choice(list(cluster.pods.by_key.values()) or subjects))
                    engine.simulate(subject, engine.decide(subject))
                    engine.decide(dice.choice(subjects))
            case _:
                cluster.change(dice.choice(objects), present=dice.random() < 0.7)
        assert explain_pod(engine, subject).explanation == explain_pod(Engine(copy_of(cluster)), subject).explanation


@pytest.mark.parametrize("seed", range(16))
def test_a_change_that_is_said_not_to_help_lets_no_pod_in(seed):
    scenario, dice = DeviceScenario(seed), random.Random(seed)
    inventory = inventory_of(scenario.objects + scenario.subjects)
    cluster, subjects = Cluster(inventory), [each for each in inventory.pods if each.pending]
    engine = Engine(cluster)
    for _ in range(10):
        decisions = [(each, engine.decide(each, preempt=False)) for each in subjects]
        claims = list(cluster.devices.claims.values())
        options = [(each.reserved, True) for _, decision in decisions for each in decision.reservations]
        options += [(replace(each, allocation=None), dice.random() < 0.8) for each in claims]
        if not options:
            return
        change = dice.choice(options)
        may_help = cluster.devices.may_help(*change)
        cluster.change(*change)
        unplaced = [pod for pod, decision in decisions if isinstance(decision.failure, FitError)]
        assert may_help or not any(engine.decide(each, preempt=False).node for each in unplaced)
