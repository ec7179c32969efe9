"""Among equally near sets of racks, a group takes the one that leaves the most to later groups."""

import random
from collections import Counter
from itertools import combinations

import pytest

from tests.engine.groups.test_groups import members
from tests.support.objects import HOST, node, pod
from tests.support.offline import plan


def cluster(free, size, zones=None, cpu=1):
    """Racks of `size` hosts, with so many free in each. The hosts' names say nothing of their racks."""
    places = [(rack, number < count) for rack, count in free.items() for number in range(size)]
    random.Random(size).shuffle(places)
    objects, rack_of = [], {}
    for number, (rack, is_free) in enumerate(places):
        rack_of[f"h{number}"] = rack
        objects.append(node(f"h{number}", rack=rack, zone=(zones or {}).get(rack, "z"), cpu=str(cpu)))
        if not is_free:
            objects.append(pod(f"on-{number}", cpu=str(cpu), on=f"h{number}"))
    return objects, rack_of


def taken(free, size, group, **options):
    objects, rack_of = cluster(free, size, **options)
    return Counter(rack_of[each.node] for each in plan([*objects, *group]).values())


@pytest.mark.parametrize("size", [4, 8, 18, 40])
def test_a_whole_rack_is_spared_even_where_it_would_fit_exactly(size):
    free = {"whole": size, "a": size - 1, "b": size - 1, "half": size // 2}
    assert "whole" not in taken(free, size, members(size + size // 2))


@pytest.mark.parametrize("cpu", [1, 4])
def test_what_is_left_over_is_one_hole_in_the_rack_that_others_use_most(cpu):
    assert taken({"a": 7, "b": 6, "c": 7}, 8, members(16 * cpu), cpu=cpu) == {"a": 7 * cpu, "c": 7 * cpu, "b": 2 * cpu}


def test_members_with_rules_between_them_spare_whole_racks_and_leave_one_hole_too():
    launcher, *workers = members(12, near={"anti-affinity": HOST})
    launcher["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "500m"
    assert taken({"whole": 8, "a": 7, "b": 6, "c": 4}, 8, [launcher, *workers]) == {"a": 7, "b": 5}


def test_of_equal_racks_those_of_the_fullest_zone_are_taken():
    zones = {"a": "roomy", "b": "roomy", "c": "roomy", "d": "tight", "e": "tight"}
    free = dict.fromkeys(zones, 3)
    assert taken(free, 4, members(6), zones=zones).keys() == {"d", "e"}
    assert taken(free, 4, members(3), zones=zones).keys() < {"d", "e"}


@pytest.mark.parametrize("seed", range(60))
def test_ties_go_by_whole_racks_then_room_left_over_then_large_holes(seed):
    dice = random.Random(seed)
    size = dice.choice([3, 4, 6, 9])
    free = {f"r{number}": min(size, dice.randint(0, size + 1)) for number in range(9)}
    zones = {rack: f"z{dice.randrange(1 + seed % 2)}" for rack in free}
    count = dice.randint(1, sum(free.values()) * 3 // 4)

    def rank(racks):
        distances = [1 + (zones[one] != zones[other]) for one, other in combinations(racks, 2)]
        rooms = [free[rack] for rack in racks]
        worth = round(sum((room / size) ** 2 + 1.5 * (2 * room >= size) for room in rooms), 6)
        nearness = max(distances, default=0), len(racks), sum(distances)
        # Between different numbers of racks from each zone, only the room decides.
        return nearness if nearness[0] == 2 else (*nearness, rooms.count(size), sum(rooms), worth)

    enough = (racks for n in range(1, 10) for racks in combinations(free, n) if sum(map(free.get, racks)) >= count)
    found = taken(free, size, members(count), zones=zones)
    assert rank(found) == min(map(rank, enough))
    assert sum(found[rack] < free[rack] for rack in found) <= 1
