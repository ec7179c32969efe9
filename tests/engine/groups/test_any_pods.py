"""The fuzzer's pods, with all their rules, volumes, nominees and profiles, each scenario's as one group."""

import pytest
from msgspec.structs import replace

from kubenear.engine.queries.plan import make_plan
from kubenear.model.network import Nearness, NearPeers, TopologyAnnotations
from tests.support.objects import HOST, ZONE
from tests.support.offline import engine_for
from tests.support.scenarios import Scenario


def outcome(seed):
    scenario = Scenario(seed)
    engine, pods = engine_for([*scenario.objects, *scenario.subjects], scenario.profile)
    names = {each["metadata"]["name"] for each in scenario.subjects}
    subjects = [replace(pod, namespace="default") for pod in pods.values() if pod.name in names]
    subjects = [pod for pod in subjects if engine.decide(pod).node or engine.decide(pod).eviction]
    subjects = [pod for pod in subjects if not engine.cycle(pod).scoring_fault]
    terms = ((NearPeers(ZONE),), (NearPeers(HOST),), ())[seed % 3]
    annotations = TopologyAnnotations(Nearness(terms), group="g", group_size=len(subjects))
    members = [replace(pod, network=annotations) for pod in subjects]
    with engine.cluster.trial():
        one_by_one = make_plan(engine, subjects).ok and each_passes(engine, subjects)
    before = dict(engine.cluster.pods.by_key)
    plan = make_plan(engine, members)
    assigned = [bool(each.node or each.preemption) for each in plan.pods]
    assert len(set(assigned)) <= 1
    assert plan.ok or not one_by_one
    victims = [key for each in plan.pods if each.preemption for key in each.preemption.victims]
    assert len(set(victims)) == len(victims)
    assert all(before[key].priority < pod.priority for key in victims for pod in members)
    assert not any(assigned) or each_passes(engine, members)
    return "evicts" if victims else "placed" if any(assigned) else "refused"


def each_passes(engine, pods):
    """On its own node, with the others in place."""
    cluster = engine.cluster
    for pod in pods:
        with cluster.trial():
            row = cluster.nodes.rows[cluster.pods.by_key[pod.key].node]
            cluster.set_pod(pod.key, None)
            if not engine.cycle(pod).feasible(max(pods, key=lambda each: each.priority))[row]:
                return False
    return True


@pytest.mark.parametrize("first", (0, 900, 2300))
def test_a_group_is_placed_whole_if_its_pods_fit_one_by_one_and_breaks_no_rule(first):
    assert {outcome(seed) for seed in range(first, first + 200)} == {"evicts", "placed", "refused"}
