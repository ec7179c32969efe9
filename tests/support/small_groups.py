"""Racks of nodes that hold one member each, a group for them, and short views of its plan."""

from collections import Counter

from tests.support.objects import RACK, node, pod
from tests.support.offline import nodes_of, plan, whole_plan


def racks(zone=None, **sizes):
    return [node(f"{rack}-{n}", rack=rack, zone=zone, cpu="1") for rack, size in sizes.items() for n in range(size)]


def members(size, count=None, group="g", near=None, labels=None, **options):
    rules = {"group": group, "group-size": str(size), "affinity": RACK, **(near or {})}
    rules = {key: value for key, value in rules.items() if value}
    return [pod(f"{group}{n}", labels, near=rules, **{"cpu": "1"} | options) for n in range(count or size)]


def per_rack(objects):
    return Counter(each.node and each.node.partition("-")[0] for each in plan(objects).values())


def message(objects):
    result = whole_plan(objects)
    assert not any(each.node for each in result.pods)
    return result.groups[0].message.partition("available: group default/g ")[2]


def victims(objects):
    found = [each.preemption for each in plan(objects).values()]
    return sorted(key.partition("/")[2] for each in found if each for key in each.victims)


def filled(nodes, **options):
    return [
        *nodes,
        *(pod(f"on-{each['metadata']['name']}", cpu="1", on=each["metadata"]["name"], **options) for each in nodes),
    ]


def racks_by_rank(objects):
    placed = nodes_of(plan(objects))
    return "".join((placed[name] or "-")[0] for name in sorted(placed, key=lambda name: (len(name), name)))
