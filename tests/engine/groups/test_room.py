"""`kubenear topology room`."""

import json
from dataclasses import replace

import pytest

from tests.support.exact_groups import optimum
from tests.support.objects import RACK, make, node, pod
from tests.support.random_groups import instance


def room(kubenear, *arguments, objects):
    return json.loads(kubenear("topology", "room", "-o", "json", *arguments, objects=objects).stdout)


@pytest.mark.parametrize("family", ["trees", "matrices"])
@pytest.mark.parametrize("seed", range(6))
def test_each_largest_group_fits_at_its_diameter_and_one_more_does_not(kubenear, family, seed):
    case = replace(instance(family, seed), limit=None)
    member = replace(case.members[-1], on=None)

    def least_diameter(size):
        best = optimum(replace(case, members=[replace(member, name=f"m{n}") for n in range(size)]))
        return best and best[0]

    groups = room(kubenear, objects=replace(case, members=[member]).objects())["groups"]
    assert groups
    for each in (each for each in groups if each["pods"] < 14 and each["diameter"] is not None):
        assert least_diameter(each["pods"]) == each["diameter"] != least_diameter(each["pods"] + 1)


def test_the_pods_own_rules_count_between_its_copies(kubenear):
    nodes = [node(f"n{n}", zone=f"z{n // 4}", rack=f"r{n // 2}") for n in range(6)]
    found = room(kubenear, objects=[*nodes, pod("p", cpu="1", near={"group": "g", "anti-affinity": RACK})])
    assert {each["domain"]: each["pods"] for each in found["domains"]} == {"z0": 2, "z1": 1, "r0": 1, "r1": 1, "r2": 1}
    assert [(each["diameter"], each["pods"]) for each in found["groups"]] == [(0, 1), (1, 2), (2, 3)]


def test_a_sketch_has_no_limit_and_a_pod_that_fits_nowhere_is_told_why(kubenear):
    assert room(kubenear, objects=[make("Node", "n"), pod("p", cpu="1")])["pods"] is None
    result = kubenear("topology", "room", objects=[node("n"), pod("p", cpu="9")])
    assert (result.exit_code, "1 Insufficient cpu" in result.stdout) == (1, True)


def test_unlike_pods_need_a_name_and_the_level_must_be_one(kubenear):
    objects = [node("n", rack="r"), pod("p", cpu="1"), pod("q", cpu="2")]
    assert "name one, such as default/p, default/q" in kubenear("topology", "room", objects=objects).stderr
    assert room(kubenear, "q", objects=objects)["pods"] == 2
    assert (
        f"did you mean {RACK}?"
        in kubenear("topology", "room", "q", "--level=node.topology/rak", objects=objects).stderr
    )


def test_the_text_fits_a_screen_at_any_size(kubenear):
    nodes = [node(f"n{n}", zone=f"z{n // 100}", rack=f"r{n // 2}") for n in range(1000)]
    assert len(kubenear("topology", "room", objects=[*nodes, pod("p", cpu="1")]).stdout.splitlines()) <= 23
