"""Seeded fabrics whose host names say nothing of their places, unevenly loaded, with one group of like members."""

import random
from dataclasses import dataclass
from itertools import combinations, groupby

from tests.support.objects import HOST, RACK, ZONE, config_map, matrix, node, pod


@dataclass
class Fabric:
    objects: list
    members: list
    """Not in rank order."""
    in_rank_order: list
    """The members' names."""
    labels: dict
    """By node."""


def entries(walk, key):
    """How often a walk over nodes' labels enters a domain."""
    return len(list(groupby(labels[key] for labels in walk)))


def fabric(seed, make_member=pod):
    dice = random.Random(f"fabric {seed}")
    racks = [(f"z{zone}", f"r{zone}{rack}") for zone in range(dice.randint(2, 3)) for rack in range(dice.randint(2, 4))]
    places = [place for place in racks for _ in range(dice.randint(2, 5))]
    names = [f"ip-{number}" for number in dice.sample(range(1000), len(places))]
    labels = {name: {ZONE: zone, RACK: rack, HOST: name} for name, (zone, rack) in zip(names, places, strict=True)}
    loads = {name: dice.choice((0, 0, 1, 2, 3, 4)) for name in names}
    objects = [node(name, labels[name], cpu="4") for name in names]
    objects += [pod(f"on-{name}", cpu=str(load), on=name) for name, load in loads.items() if load]
    if seed % 3 == 1:
        objects.append(config_map(matrix(*((a[1], b[1], dice.randint(1, 9), "ms") for a, b in combinations(racks, 2)))))
    room = sum(4 - load for load in loads.values())
    size = dice.randint(max(2, room // 3), room)
    near = {"group": "ring", "group-size": str(size), "affinity": dice.choice((RACK, RACK, ZONE, f"{RACK},{HOST}"))}
    if seed % 4 == 3:
        size = max(2, size // 2)
        near |= {"slice-size": dice.choice("234"), "slice-within": dice.choice((ZONE, RACK)), "group-size": str(size)}
    ranked = [f"ring-{number}" for number in (dice.sample(range(size), size) if seed % 2 else range(size))]
    index = "batch.kubernetes.io/job-completion-index"
    members = [
        make_member(name, {index: str(rank)} if seed % 2 else None, cpu="1", near=near)
        for rank, name in enumerate(ranked)
    ]
    return Fabric(objects, dice.sample(members, size), ranked, labels)
