"""The arrays behind `near` give what the manual's rules give, one node at a time."""

from dataclasses import replace

import pytest

from kubenear.engine.plugins.calls import CallFilter
from kubenear.engine.queries.call_costs import cost_change_by_node, total_cost
from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.scheduling.registry import PLUGINS, default_profile
from tests.engine.plugins.test_conformance import check_filter
from tests.support.offline import engine_for, inventory_of
from tests.support.plain_calls import RandomCalls
from tests.support.plain_topology import UNKNOWN
from tests.support.scenarios import Dice


def check_subject(case, engine, subject):
    verdicts = explain_pod(engine, subject).explanation.nodes
    ranks = {name: tuple(round(each, 8) for each in case.rank(name)) for name in case.labels}
    allowed = [name for name in case.labels if case.allows(name)]
    assert [each.name for each in verdicts if each.feasible] == allowed
    found = {each.name: UNKNOWN if each.distance is None else each.distance for each in verdicts}
    assert found == pytest.approx({name: rank[0] for name, rank in ranks.items()}, abs=1e-7)
    nearest = [name for name in allowed if ranks[name] == min(ranks[each] for each in allowed)]
    assert [each.name for each in verdicts if each.scores] == nearest
    return 0 < len(nearest) < len(case.labels)


@pytest.mark.parametrize("first_seed", range(0, 1000, 250))
def test_feasible_nodes_distances_and_nearest_nodes(first_seed):
    narrowed = 0
    for seed in range(first_seed, first_seed + 250):
        case = RandomCalls(Dice(seed))
        engine, pods = engine_for(case.objects())
        narrowed += check_subject(case, engine, pods[case.subject.key])
    assert narrowed > 75, "too few cases in which near makes a difference"


def test_an_engine_that_has_followed_arrivals_and_departures():
    for seed in range(120):
        dice = Dice(seed)
        case = RandomCalls(dice)
        engine, pods = engine_for(case.objects())
        everyone = list(case.placed)
        for _ in range(5):
            check_subject(case, engine, pods[case.subject.key])
            case.placed = [each for each in everyone if (each in case.placed) != dice.chance(0.25)]
            for each in everyone:
                engine.cluster.set_pod(each.key, pods[each.key] if each in case.placed else None)


def test_the_total_and_what_a_move_changes():
    for seed in range(150):
        case = RandomCalls(Dice(seed))
        engine, pods = engine_for(case.objects())
        before = case.total(case.placed)
        assert total_cost(engine.cluster) == pytest.approx(before, abs=1e-7)
        for mover in [each for each in case.placed if each.node in case.labels and not each.terminating][:2]:
            change = cost_change_by_node(engine.cluster, pods[mover.key])
            for row, name in enumerate(case.labels):
                after = case.total([replace(each, node=name) if each is mover else each for each in case.placed])
                expected = after[0] - before[0], after[1] - before[1]
                assert (change.known[row], change.unknown_weight[row]) == pytest.approx(expected, abs=1e-7)


def test_the_filter_has_the_traits_that_it_declares():
    (plugin,) = (each for each in PLUGINS if each.later_filter is CallFilter)
    limited = 0
    for seed in range(80):
        case = RandomCalls(Dice(seed))
        inventory = inventory_of(case.objects())
        limited += len(check_filter(plugin, CallFilter, inventory, inventory.pods[-1], default_profile()))
    assert limited > 20
