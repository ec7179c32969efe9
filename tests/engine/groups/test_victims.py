"""Victims counted by whole groups, held against brute force."""

import json
import random
from collections import Counter
from itertools import combinations
from typing import NamedTuple

import pytest

from tests.engine.groups.test_groups import members, racks, victims
from tests.support.objects import RACK, make, node, pod
from tests.support.offline import explain, plan, whole_plan


def running(group, hosts, priority=1, labels=None, sized=True, cpu="1"):
    rules = {"group": group, "group-size": str(len(hosts))} if sized else {"group": group}
    return [pod(f"{group}{n}", labels, cpu=cpu, on=host, near=rules, priority=priority) for n, host in enumerate(hosts)]


class Resident(NamedTuple):
    name: str
    host: str
    group: str | None
    priority: int


class Case:
    """Hosts in racks and zones, nearly full of pods of 1 CPU, and the members of a pod or group that must evict."""

    def __init__(self, seed, size):
        dice = random.Random(seed)
        self.cpu = dice.choice([1, 1, 2, 3])
        self.places = {}
        for number in range(dice.randint(11, 13) // self.cpu):
            rack = dice.randrange(4)
            self.places[f"h{number}"] = f"z{rack // 2}", f"r{rack}"
        self.request = dice.randint(1, self.cpu)
        self.size = min(size, len(self.places))
        self.is_near = size > 1 and dice.random() < 0.75
        priorities = {group: dice.choice([1, 1, 1, 2]) for group in "abcd"}
        self.residents = []
        for host in self.places:
            for _ in range(self.cpu - (size > 1 and dice.random() < 0.1)):
                group = dice.choice([*"aabbcd", None])
                priority = priorities[group] if group else dice.choice([1, 1, 2, 9])
                self.residents.append(Resident(f"p{len(self.residents)}", host, group, priority))
        self.sizes = Counter(each.group for each in self.residents)

    def objects(self):
        found = [node(host, zone=zone, rack=rack, cpu=str(self.cpu)) for host, (zone, rack) in self.places.items()]
        for name, host, group, priority in self.residents:
            rules = {"group": group, "group-size": str(self.sizes[group])} if group else {}
            found.append(pod(name, cpu="1", on=host, near=rules, priority=priority))
        if self.size == 1:
            return [*found, pod("new", cpu=str(self.request), priority=5)]
        near = {"affinity": RACK if self.is_near else None}
        return [*found, *members(self.size, near=near, cpu=str(self.request), priority=5)]

    def extent(self, places):
        if not self.is_near:
            return 0, 0
        return (len(places) > 1) + (len({zone for zone, _ in places}) > 1), len(places)

    def least_extent_without(self, gone):
        used, room = Counter(each.host for each in self.residents if each not in gone), Counter()
        for host, place in self.places.items():
            room[place] += (self.cpu - used[host]) // self.request
        sets = (places for count in range(1, 5) for places in combinations(room, count))
        return min((self.extent(each) for each in sets if sum(map(room.get, each)) >= self.size), default=None)

    def harm(self, gone):
        broken = {each.group for each in gone} - {None}
        left = [each for each in self.residents if each.group in broken and each not in gone]
        return max(each.priority for each in gone), len(gone) + len(left), len(broken)

    def least_harm(self):
        """None if it fits as things are, or in no way."""
        lower = [each for each in self.residents if each.priority < 5]
        extent = self.least_extent_without(lower)
        if extent is None or self.least_extent_without(()) is not None:
            return None
        sets = (gone for count in range(1, self.size * self.request + 1) for gone in combinations(lower, count))
        best = next(gone for gone in sorted(sets, key=self.harm) if self.least_extent_without(gone) == extent)
        return extent, self.harm(best)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 6])
def test_preemption_does_the_least_harm_that_any_set_of_victims_does(size, seeds=range(30)):
    preempting = 0
    for seed in seeds:
        case = Case(1000 * size + seed, size)
        found = [each.preemption for each in plan(case.objects()).values() if each.preemption]
        if (expected := case.least_harm()) is None:
            assert not found, seed
            continue
        preempting += 1
        keys = {key for each in found for key in each.victims}
        gone = [each for each in case.residents if f"default/{each.name}" in keys]
        assert (case.extent({case.places[each.node] for each in found}), case.harm(gone)) == expected, seed
        named = {name for each in found for name in each.broken_groups}
        assert named == {f"default/{each.group}" for each in gone if each.group}, seed
        for host, count in Counter(each.node for each in found).items():
            staying = sum(each.host == host and each not in gone for each in case.residents)
            assert staying + count * case.request <= case.cpu, seed
            if any(each.host == host for each in gone):
                assert staying + count * case.request == case.cpu, seed
    assert preempting > len(seeds) // 2


def test_a_pod_evicts_two_pods_of_no_group_before_one_member_of_three():
    hosts = [node(name, cpu="2") for name in "abcd"]
    loose = [pod(name, cpu="1", on="d", priority=1) for name in "xy"]
    new = pod("new", cpu="2", priority=5)
    assert victims([*hosts, *running("g", "abc", cpu="2"), *loose, new]) == ["x", "y"]
    assert victims([*hosts, *running("g", "abc", cpu="2", sized=False), *loose, new]) == ["g0"]


def test_budgets_and_the_highest_priority_come_before_whole_groups():
    budget = make("PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"app": "db"}}})
    hosts, large = racks(a=6), running("large", ["a-0", "a-1", "a-2", "a-3"])
    for new in ([pod("new", cpu="1", priority=5)], members(2, priority=5)):
        for small in ({"priority": 2}, {"labels": {"app": "db"}}):
            evicted = victims([budget, *hosts, *large, *running("small", ["a-4", "a-5"], **small), *new])
            assert [name[:-1] for name in evicted] == ["large"] * len(new)
        assert victims([*hosts, *large, *running("small", ["a-4", "a-5"]), *new])[0].startswith("small")


def test_a_leader_unlike_its_workers_takes_the_same_groups_nodes():
    pairs = [running(name, [f"a-{n}", f"b-{n}"]) for n, name in enumerate("wxy")]
    leader, *workers = members(3, priority=5)
    leader["spec"]["nodeSelector"] = {RACK: "a"}
    cluster = [*racks(a=6, b=3), *(each for pair in pairs for each in pair), *running("z", ["a-3", "a-4", "a-5"])]
    assert victims([*cluster, leader, *workers]) == ["z0", "z1", "z2"]


def test_members_that_must_be_on_separate_racks_stay_so():
    cluster = [*racks(a=2, b=2), *running("x", ["a-0", "a-1"]), *running("y", ["b-0", "b-1"])]
    placements = plan([*cluster, *members(2, near={"anti-affinity": RACK}, priority=5)]).values()
    assert sorted(each.preemption.node[0] for each in placements) == ["a", "b"]


def test_a_large_group_among_many_interleaved_groups_breaks_only_as_many_as_it_needs():
    hosts = racks(**{f"r{n:02}": 8 for n in range(24)})
    names = [each["metadata"]["name"] for each in hosts]
    # Each group has one host in each rack of a block of four racks, except two that have half of the last four racks.
    blocks = [names[start : start + 32] for start in range(0, 160, 32)]
    residents = [running(f"b{b}-{n}-", block[n::8]) for b, block in enumerate(blocks) for n in range(8)]
    residents += [running("x", names[160:176:2]), running("y", names[161:176:2]), running("z", names[176:], 2)]
    result = whole_plan([*hosts, *(each for group in residents for each in group), *members(16, priority=5)])
    assert {name for each in result.pods for name in each.preemption.broken_groups} == {"default/x", "default/y"}
    assert (result.groups[0].domains, result.groups[0].optimal) == (("r20", "r21"), True)


INTERLEAVED = [*racks(a=4), *running("x", ["a-0", "a-2"]), *running("y", ["a-1", "a-3"])]


def test_explain_names_every_group_that_a_members_group_breaks():
    assert explain("g0", [*INTERLEAVED, *members(3, priority=5)]).preemption.broken_groups == ("default/x", "default/y")


def test_the_text_and_the_json_name_the_group_that_is_broken(kubenear):
    objects = [*INTERLEAVED, *members(2, priority=5)]
    for command in (["plan"], ["explain", "g1"]):
        assert "That breaks the running group default/x." in " ".join(
            kubenear(*command, objects=objects).stdout.split()
        )
    pods = json.loads(kubenear("plan", "-o", "json", objects=objects).stdout)["pods"]
    assert [each["preemption"]["broken_groups"] for each in pods] == [["default/x"]] * 2
