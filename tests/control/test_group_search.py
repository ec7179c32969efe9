"""A group's search that is made apart, while the cluster goes on changing."""

import pickle

import pytest

from kubenear.control import group_search
from kubenear.control.actions import Bind, Evict
from tests.control.test_scheduler import Harness
from tests.support.live import ours
from tests.support.objects import RACK, node, pod
from tests.support.offline import nodes_of, plan
from tests.support.random_groups import instance


def racks(**sizes):
    return [node(f"{rack}{number}", rack=rack, cpu="1") for rack, size in sizes.items() for number in range(size)]


def members(size, group="g", count=None, **options):
    near = {"group": group, "group-size": str(size), "affinity": RACK, "max-distance": "0"}
    return [ours(f"{group}{number}", cpu="1", near=near, **options) for number in range(count or size)]


class Apart(Harness):
    def search(self, now=0):
        """Start the next search. The result is its answer, as it would arrive from another process."""
        group = self.core.searches.start_next(now)
        return pickle.loads(pickle.dumps(self.core.searches.answer(group)))

    def finish(self, answer, now=0):
        self.core.searches.finish(answer)
        return self.actions(now)


def bindings(actions):
    return {each.pod.name: each.node for each in actions if isinstance(each, Bind)}


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(group_search, "_FIRST_TRY_STEPS", 0)
    harness = Apart()
    harness.core.searches.open()
    return harness


@pytest.mark.parametrize("family", ["trees", "mixed"])
@pytest.mark.parametrize("seed", range(15))
def test_on_a_quiet_cluster_the_answer_is_what_deciding_at_once_gives(live, family, seed):
    objects = [each for each in instance(family, seed).objects() if each["kind"] in ("Node", "Pod")]
    for each in objects:
        each.setdefault("spec", {}).update({"schedulerName": "kubenear"} if each["kind"] == "Pod" else {})
    at_once = Harness()
    at_once.see(*objects)
    live.see(*objects)
    expected, actions = at_once.core.decide(5), live.core.decide(5)
    if not actions:
        live.core.searches.finish(live.search(5))
        actions = live.core.decide(5)
    assert list(map(repr, actions)) == list(map(repr, expected))


def test_a_brief_search_is_made_at_once():
    live, objects = Apart(), [*racks(a=1, b=2), *members(2)]
    live.core.searches.open()
    live.see(*objects)
    assert bindings(live.actions()) == nodes_of(plan(objects))


def test_other_pods_go_on_and_a_member_whose_node_is_taken_or_gone_gets_another_in_its_rack(live):
    live.see(*racks(a=4), *members(2))
    assert live.actions() == []
    answer = live.search()
    assert set(answer.nodes.values()) == {"a0", "a1"}
    live.see(ours("plain", cpu="1"))
    assert live.outcomes() == [("plain", "a0")]
    live.see(*racks(b=9), node("a1", rack="a", cpu="1", unschedulable=True))
    assert set(bindings(live.finish(answer)).values()) == {"a2", "a3"}


def test_a_node_that_has_moved_to_another_rack_does_not_break_the_max_distance(live):
    live.see(*racks(a=2), *members(2))
    live.actions()
    answer = live.search()
    live.see(node("a1", rack="b", cpu="1"))
    assert live.finish(answer) == []
    assert {each.reason for each in live.finish(live.search())} == {"Unschedulable"}


def test_after_two_stale_answers_only_pods_of_higher_priority_go_on(live):
    live.see(*racks(a=2, b=2, c=2), node("small", cpu="500m"), *members(2))
    live.actions()
    for number in range(2):
        answer = live.search()
        live.see(pod(f"theirs{number}", cpu="1", on=answer.nodes["default/g0"]), ours(f"plain{number}"))
        assert len(bindings(live.actions())) == 1
        assert live.finish(answer) == []
    answer = live.search()
    live.see(ours("greedy", cpu="1", nodeSelector={RACK: "c"}), ours("urgent", priority=9))
    assert list(bindings(live.actions())) == ["urgent"]
    assert bindings(live.finish(answer)) == {"g0": "c0", "g1": "c1"}
    assert live.outcomes(1) == [("greedy", "Unschedulable")]


def test_victims_are_those_that_are_there_when_the_answer_comes(live):
    live.see(*racks(a=2), pod("x", cpu="1", on="a0"), pod("y", cpu="1", on="a1"), *members(2, priority=9))
    live.actions()
    answer = live.search()
    live.lose("x")
    actions = live.finish(answer)
    assert [each.victim.name for each in actions if isinstance(each, Evict)] == ["y"]
    assert sorted(each.nominated_node for each in live.core.cluster.nominees.values()) == ["a0", "a1"]


@pytest.mark.parametrize("helps", [True, False])
def test_a_change_during_a_search_that_finds_no_room_wakes_the_group_if_it_can_help(live, helps):
    live.see(*racks(a=2), pod("old", cpu="1", on="a0"), *members(2))
    live.actions()
    answer = live.search()
    live.see(pod("new", on="a1"))
    if helps:
        live.lose("old")
    live.actions()
    assert [each.reason for each in live.finish(answer, now=1)] == ["Unschedulable"] * 2
    live.actions(5)
    assert (live.core.searches.start_next(5) is not None) == helps


def test_an_answer_is_void_once_a_member_has_been_replaced_and_a_new_member_waits_for_it(live):
    live.see(*racks(a=3), *members(2))
    live.actions()
    answer = live.search()
    live.see(*members(2, count=3)[1:], uid="2")
    assert live.actions() == []
    assert live.finish(answer) == []
    assert [each.pod.uid for each in live.finish(live.search())] == ["1", "2", "2"]
    assert live.actions(10) == []


def test_searches_take_turns_by_priority_and_an_error_fails_one_group(live):
    live.see(*racks(a=2, b=2), *members(2))
    live.actions()
    live.see(*members(2, "h", priority=9))
    live.actions()
    assert live.core.searches.start_next(0).name == "default/h"
    assert live.core.searches.start_next(0) is None
    failed = live.finish(MemoryError())
    assert [(each.pod.name, each.reason) for each in failed] == [("h0", "SchedulerError"), ("h1", "SchedulerError")]
    assert list(bindings(live.finish(live.search()))) == ["g0", "g1"]
    live.actions(1)
    assert list(bindings(live.finish(live.search(1), now=1))) == ["h0", "h1"]


def test_a_group_left_half_bound_keeps_its_room_through_its_search(live):
    first, second = members(2)
    first["spec"]["nodeName"] = "a0"
    live.see(*racks(a=2), ours("other", cpu="1"), first, second)
    live.core.resume_groups()
    assert live.core.decide(0) == []
    answer = live.search()
    assert live.actions() == []
    assert bindings(live.finish(answer)) == {"g1": "a1"}
    assert live.outcomes(1) == [("other", "Unschedulable")]
