"""Small groups, held against CP-SAT and a plain check of every rule."""

from itertools import combinations

import pytest

from kubenear.engine.groups.solver import min_diameter
from tests.support.exact_groups import judge
from tests.support.objects import RACK, config_map, matrix, node, pod
from tests.support.offline import whole_plan
from tests.support.scenarios import Dice


@pytest.mark.parametrize(("family", "least"), [("trees", 200), ("matrices", 196), ("mixed", 196)])
def test_200_instances_reach_the_optimum_break_no_rule_and_claim_nothing_false(family, least):
    verdicts = {seed: judge(family, seed) for seed in range(200)}
    assert {seed: each.faults for seed, each in verdicts.items() if each.faults} == {}
    assert sum(each.best for each in verdicts.values()) >= least
    assert sum(each.proven for each in verdicts.values()) >= least
    assert 100 < sum(each.fits for each in verdicts.values()) < 190


def test_shaped_groups_reach_the_optimum_break_no_rule_and_claim_nothing_false():
    """`python -m tests.support.exact_groups shaped 300` judges more of them."""
    verdicts = {seed: judge("shaped", seed) for seed in range(60)}
    assert {seed: each.faults for seed, each in verdicts.items() if each.faults} == {}
    assert sum(each.best and each.proven for each in verdicts.values()) >= 59
    assert 20 < sum(each.fits for each in verdicts.values()) < 55


@pytest.mark.parametrize("seed", range(60))
def test_ties_go_by_the_sum_of_distances_then_of_label_distances_then_by_the_room_left(seed):
    dice = Dice(seed)
    rooms, zones = [dice.randint(1, 6) for _ in range(11)], [dice.randrange(3) for _ in range(11)]
    apart = {pair: 1 + (zones[pair[0]] != zones[pair[1]]) for pair in combinations(range(11), 2)}
    far = {pair: dice.randint(1, 3) for pair in apart} if seed % 2 else apart
    size = dice.randint(5, sum(rooms) * 2 // 3)

    def rank(racks):
        pairs = list(combinations(sorted(racks), 2))
        sums = sum(map(far.get, pairs)), sum(map(apart.get, pairs)), sum(rooms[rack] for rack in racks)
        return max(map(far.get, pairs), default=0), len(racks), *sums

    enough = (each for n in range(1, 12) for each in combinations(range(11), n) if sum(rooms[r] for r in each) >= size)
    objects = [
        node(f"n{rack}", zone=f"z{zones[rack]}", rack=str(rack), cpu=str(room)) for rack, room in enumerate(rooms)
    ]
    objects += [config_map(matrix(*((str(a), str(b), each, "ms") for (a, b), each in far.items())))] * (seed % 2)
    objects += [
        pod(f"p{n}", cpu="1", near={"group": "g", "group-size": str(size), "affinity": RACK}) for n in range(size)
    ]
    assert rank([int(name) for name in whole_plan(objects).groups[0].domains]) == min(map(rank, enough))


@pytest.mark.parametrize("size", [7, 150, 900])
def test_a_large_uneven_tree_is_proven_with_no_steps_to_spare(monkeypatch, size):
    for name in ("_PROBE_STEPS", "_PROOF_STEPS"):
        monkeypatch.setattr(min_diameter, name, 0)
    dice = Dice(size)
    links = [(f"x{n}", f"x{dice.randrange(n)}", dice.randint(1, 9)) for n in range(1, 80)]
    links += [(f"r{n}", f"x{dice.randrange(80)}", dice.randint(1, 3)) for n in range(400)]
    objects = [
        config_map(matrix(*links)),
        *(node(f"n{n}", rack=f"r{n}", cpu=str(dice.randint(1, 6))) for n in range(400)),
    ]
    objects += [
        pod(f"p{n}", cpu="1", near={"group": "g", "group-size": str(size), "affinity": RACK}) for n in range(size)
    ]
    assert whole_plan(objects).groups[0].optimal
