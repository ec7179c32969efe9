"""`disruption: group` in the live scheduler, on a fake clock."""

import pytest

from kubenear.model.identity import POD_DISRUPTION_BUDGET
from tests.support.fake_clock import FakeClockCluster
from tests.support.live import ours
from tests.support.objects import budget, node, owned, pod, taint

NEAR = {"group-size": "3", "max-distance": "0", "disruption": "group"}


def member(name, on=None, near=NEAR):
    return owned(ours(name, {"app": "train"}, cpu="1", near=near, on=on), "Job", "train")


def allowing(count):
    return budget("train", "train", maxUnavailable=count) | {"status": {"disruptionsAllowed": count}}


def rack(name, size):
    return [node(f"{name}{number}", rack=name, cpu="1") for number in range(size)]


def stranded(*others, near=NEAR, spare=3, **options):
    """The third node of the group's rack has gone."""
    members = member("t0", "a0", near), member("t1", "a1", near), member("t2", near=near)
    return FakeClockCluster(*rack("a", 2), *rack("b", spare), *members, *others, **options)


def whole(*others, near=NEAR, **options):
    members = (member(f"t{number}", f"a{number}", near) for number in range(3))
    return FakeClockCluster(*rack("a", 3), *members, *others, **options)


def test_a_stranded_group_is_evicted_after_five_minutes_and_starts_whole_in_the_room_that_was_held():
    live = stranded().run_until(299)
    assert "has 2 of 3 members placed, holding 2 cpu on a0, a1. After 5m like this" in live.messages["t2"]
    assert live.run_until(310).group_evictions == [(300, ["t0", "t1"])]
    live.finish("t0", "t1").create(*(ours(f"s{number}", cpu="1") for number in range(3))).run_until(320)
    assert live.nodes("s") == ["a0", "a1"]
    assert live.create(member("t3")).run_until(330).nodes("t") == []
    assert live.create(member("t4")).run_until(330).nodes("t") == ["b0", "b1", "b2"]


def test_the_room_is_not_held_for_ever_for_members_that_never_come():
    live = stranded().run_until(310).create(ours("s", cpu="1")).run_until(1019)
    assert (live.nodes("s"), bool(live.run_until(1021).nodes("s"))) == ([], True)


def test_a_new_process_goes_on_counting_the_five_minutes():
    assert stranded().run_until(200).restart().run_until(400).group_evictions == [(300, ["t0", "t1"])]


def test_it_waits_until_the_whole_group_would_fit():
    live = stranded(pod("other", cpu="1", on="b0")).run_until(1000)
    assert "not restarted, since no room was found for all of it" in live.messages["t2"]
    assert live.finish("other").run_until(1000).group_evictions == [(1000, ["t0", "t1"])]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: stranded(near=NEAR | {"disruption": "pod"}), "holding 2 cpu on a0, a1."),
        (lambda: stranded(preempts=False), "since the scheduler runs with --preemption=false."),
        (lambda: stranded(allowing(1)), "since budget train does not allow all of its members to be evicted."),
    ],
)
def test_a_stranded_group_is_left_running(make, said):
    live = make().run_until(3000)
    assert live.group_evictions == []
    assert live.messages["t2"].endswith(said)


def test_nothing_is_evicted_unless_every_member_asked_and_is_ours_and_the_budgets_are_known():
    silent = {"group-size": "3", "max-distance": "0"}
    assert stranded().create(member("t1", "a1", silent)).run_until(1000).group_evictions == []
    theirs = owned(pod("t1", cpu="1", near=NEAR, on="a1"), "Job", "train")
    assert stranded().create(theirs).run_until(1000).group_evictions == []
    live = stranded()
    live.core.set_unreadable(frozenset([POD_DISRUPTION_BUDGET]))
    assert live.run_until(1000).group_evictions == []


def test_a_job_with_a_member_that_has_succeeded_is_not_restarted():
    done = member("done", "a0") | {"status": {"phase": "Succeeded"}}
    assert stranded(done).run_until(1000).group_evictions == []


def test_a_budget_that_comes_to_allow_it_is_noticed():
    live = stranded(allowing(1)).run_until(400).create(allowing(2)).run_until(430)
    assert [names for _, names in live.group_evictions] == [["t0", "t1"]]


def test_refused_evictions_are_tried_ever_more_rarely_and_the_pod_says_why():
    live = stranded()
    live.refusal = "403"
    times = [at for at, _ in live.run_until(800).group_evictions]
    assert [round(at / 30) * 30 for at in times] == [300, 360, 480, 720]
    assert live.messages["t2"].endswith("It cannot be restarted, since an eviction failed: 403.")
    assert live.core.life.holds.by_group == {}


def test_a_group_that_is_stranded_again_waits_twice_as_long():
    live = stranded().run_until(300).finish("t0", "t1").create(member("t3"), member("t4")).run_until(300)
    lost = next(name for name in ("t2", "t3", "t4") if live.pod(name).node == "b0")
    live.create(node("b0", rack="b", cpu="1", taints=[taint("down")]), *rack("a", 3)).finish(lost).create(member("t5"))
    assert [at for at, _ in live.run_until(1000).group_evictions] == [300, 900]


def test_the_rest_is_evicted_once_when_a_member_is_preempted():
    live = whole(ours("pressing", cpu="1", priority=5)).run_until(10)
    ((_, evicted),) = live.group_evictions
    assert (len(evicted), live.nodes("t")) == (2, [])
    live.finish("t0", "t1", "t2").create(*rack("b", 3), *(member(f"u{number}") for number in range(3))).run_until(1000)
    assert (len(live.group_evictions), len(live.nodes("u"))) == (1, 3)


def test_the_rest_is_evicted_before_a_replacement_is_placed_when_another_scheduler_preempts():
    live = whole(node("a3", rack="a", cpu="1"))
    live.change("t0", terminating=True, preempted=True)
    assert live.create(member("t3")).run_until(10).group_evictions == [(0, ["t1", "t2"])]
    assert live.nodes("t") == []


@pytest.mark.parametrize("options", [{"near": {"group-size": "3"}}, {"preempts": False}])
def test_a_preemption_evicts_no_more_than_was_asked_for(options):
    live = whole(**options)
    live.change("t0", terminating=True, preempted=True)
    assert live.run_until(1000).group_evictions == []


def test_a_member_that_is_merely_deleted_takes_nobody_with_it():
    live = whole()
    live.change("t0", terminating=True)
    assert live.finish("t0").run_until(1000).group_evictions == []


def test_a_new_process_finishes_after_a_preemption_but_spares_the_groups_next_start():
    live = whole()
    live.change("t0", terminating=True, preempted=True)
    assert live.restart().run_until(1).group_evictions == [(0, ["t1", "t2"])]
    live.create(*rack("b", 3), *(member(f"u{number}") for number in range(3))).run_until(10)
    assert len(live.restart().run_until(1000).nodes("u")) == 3


def test_a_group_that_is_whole_again_while_a_budget_protects_it_is_left_alone():
    live = whole(node("a3", rack="a", cpu="1"), allowing(0))
    live.change("t0", terminating=True, preempted=True)
    live.run_until(5).create(member("t3")).run_until(10).create(allowing(3)).run_until(1000)
    assert (live.group_evictions, live.nodes("t")) == ([], ["a1", "a2", "a3"])
