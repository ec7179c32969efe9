"""Groups whose members take devices, or share one claim."""

import random
from collections import Counter

import pytest

from tests.support.devices import (
    LINK,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    device_slice,
    gpus,
    nodes_where,
    taken,
    template,
    wanting,
)
from tests.support.objects import RACK, node, pod
from tests.support.offline import whole_plan


def racks(**cards):
    """For each rack, how many devices each of its nodes has."""
    objects = [device_class(), device_class("link", LINK), template("two", r=wanting(2)), template("one", r=wanting())]
    for rack, counts in cards.items():
        for number, count in enumerate(counts):
            objects += node(f"{rack}{number}", rack=rack), device_slice(f"{rack}{number}", gpus(count))
    return objects


def links(**counts):
    return [
        device_slice(rack, [device(f"link-{n}") for n in range(count)], LINK, nodeSelector=nodes_where(RACK, rack))
        for rack, count in counts.items()
    ]


def members(count, *claims, size=None, affinity=RACK, prefix="m", **options):
    near = {"group": "g", "group-size": str(size or count), **({"affinity": affinity} if affinity else {})}
    return [claiming(f"{prefix}-{rank}", *claims, near=near, **options) for rank in range(count)]


def test_a_group_goes_to_the_rack_that_has_whole_sets_of_devices_for_all():
    result = whole_plan([*racks(a=(3, 3, 3), b=(4, 4)), *members(4, templates=["two"])])
    (group,) = result.groups
    assert (group.domains, group.optimal) == (("b",), True)
    assert [(each.node, taken(each)[0]) for each in result.pods] == [
        ("b0", "gpu-0"),
        ("b0", "gpu-2"),
        ("b1", "gpu-0"),
        ("b1", "gpu-2"),
    ]


def test_a_group_that_lacks_one_device_takes_none():
    objects = [*racks(a=(4, 4)), allocated("held", "a0", "gpu-0"), *members(4, templates=["two"])]
    result = whole_plan([*objects, claim("seven", a=wanting(4)), claiming("later", "seven")])
    assert [each.node for each in result.pods] == [None, None, None, None, "a1"]


def test_members_of_different_sizes_compete_for_one_class():
    mixed = members(2, templates=["two"], size=4) + members(2, templates=["one"], size=4, prefix="s")
    (group,) = whole_plan([*racks(a=(4, 1), b=(3, 3)), *mixed]).groups
    assert (group.placed, group.domains, group.optimal) == (True, ("b",), True)


def test_devices_of_a_whole_rack_are_counted_once():
    objects = [*racks(a=(1, 1, 1), b=(1, 1, 1)), *links(a=2, b=3), template("link", r=wanting(of="link"))]
    (group,) = whole_plan([*objects, *members(3, templates=["link"])]).groups
    assert (group.domains, group.optimal) == (("b",), True)


def test_members_that_share_a_claim_go_where_all_can_reach_it():
    objects = [*racks(a=(8,), b=(4, 4, 4), c=(8, 8)), *links(a=1, b=1), claim("domain", r=wanting(of="link"))]
    result = whole_plan([*objects, *members(6, "domain", templates=["two"], affinity=None)])
    assert {each.node[0] for each in result.pods} == {"b"}
    assert {(each.devices[0].pool, each.devices[0].device) for each in result.pods} == {("b", "link-0")}
    too_many = whole_plan([*objects, *members(7, "domain", templates=["two"], affinity=None)])
    assert {each.node for each in too_many.pods} == {None}


def test_members_that_share_a_nodes_device_share_that_node():
    objects = [*racks(a=(1, 1)), node("big", rack="a", cpu="16"), device_slice("big", gpus(1)), claim("c", r=wanting())]
    assert {each.node for each in whole_plan([*objects, *members(3, "c", cpu="2")]).pods} == {"big"}


@pytest.mark.parametrize("seed", range(40))
def test_a_random_group_takes_the_fewest_racks_that_plain_counting_allows(seed):
    dice = random.Random(seed)
    cards = {rack: [dice.choice((1, 2, 3, 4, 6)) for _ in range(dice.randint(1, 3))] for rack in "abcd"}
    objects, slots = racks(**cards), Counter()
    evicts, shares = dice.random() < 0.4, dice.random() < 0.3
    for rack, counts in cards.items():
        for number, count in enumerate(counts):
            name, held = f"{rack}{number}", dice.random() < 0.4
            slots[rack] += min(4, (count - held) // 2)
            if held:
                objects.append(allocated(f"held-{name}", name, "gpu-0", users=[f"old-{name}"]))
                objects.append(claiming(f"old-{name}", f"held-{name}", on=name))
            if evicts:
                objects.append(pod(f"filler-{name}", on=name, cpu="4"))
    size = dice.randint(2, 7)
    objects += *links(a=1, b=1, c=1, d=1), claim("domain", r=wanting(of="link"))
    result = whole_plan(
        objects + members(size, *(["domain"] if shares else []), templates=["two"], cpu="1", priority=5)
    )
    largest = sorted(slots.values(), reverse=True)[: 1 if shares else None]
    fewest = next((count for count in range(1, 5) if sum(largest[:count]) >= size), 0)
    nodes = [each.preemption.node if each.preemption else each.node for each in result.pods]
    assert (len({name[0] for name in nodes if name}), sum(map(bool, nodes))) == (fewest, size if fewest else 0)
    given = [(each.pool, each.device) for placement in result.pods for each in placement.devices if each.claim == "two"]
    assert len(set(given)) == (2 * size if fewest and not evicts else 0)
