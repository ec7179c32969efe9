"""Patience and reservation in the live scheduler, on a fake clock."""

import pytest

from tests.support.fake_clock import FakeClockCluster
from tests.support.live import ours
from tests.support.objects import RACK, node, owned, pod


def racks(**sizes):
    return [node(f"{rack}{number}", rack=rack, cpu="1") for rack, size in sizes.items() for number in range(size)]


def group(name, size, priority=0, **rules):
    near = {"group": name, "group-size": str(size)} | {key.replace("_", "-"): value for key, value in rules.items()}
    return [ours(f"{name}-{number}", cpu="1", near=near, priority=priority) for number in range(size)]


def running(name, on, runtime=None, **spec):
    return pod(name, cpu="1", on=on, near={"expected-runtime": runtime} if runtime else None, **spec)


def single(name, runtime=None, **spec):
    return ours(name, cpu="1", near={"expected-runtime": runtime} if runtime else None, **spec)


@pytest.fixture
def fragmented():
    """Two racks of two, each with one node free."""
    return FakeClockCluster(*racks(a=2, b=2), running("x", "a0"), running("y", "b0"))


def test_a_patient_group_takes_the_rack_that_comes_free_in_time(fragmented):
    fragmented.create(*group("g", 2, affinity=RACK, patience="5m")).run_until(200)
    assert fragmented.nodes("g-") == []
    assert "could start with diameter 1, but waits for running pods to leave room at" in fragmented.messages["g-1"]
    assert fragmented.finish("y").run_until(200).nodes("g-") == ["b0", "b1"]


def test_a_patient_group_takes_the_best_there_is_when_its_time_is_up(fragmented):
    fragmented.run_until(7).create(*group("g", 2, affinity=RACK, patience="90s"))
    assert fragmented.run_until(96.9).nodes("g-") == []
    assert fragmented.run_until(97).nodes("g-") == ["a1", "b1"]


def test_patience_counts_from_the_last_member_and_a_new_process_does_not_start_it_again(fragmented):
    first, second = group("g", 2, affinity=RACK, patience="90s")
    fragmented.create(first).run_until(100).create(second).run_until(150).restart()
    assert fragmented.run_until(189).nodes("g-") == []
    assert fragmented.run_until(190).nodes("g-") == ["a1", "b1"]


def test_time_behind_a_gate_is_no_waiting(fragmented):
    members = group("g", 2, affinity=RACK, patience="90s")
    ungated = FakeClockCluster(*group("g", 2)).pod("g-0").spec
    for each in members:
        each["spec"]["schedulingGates"] = [{"name": "quota"}]
    fragmented.create(*members).run_until(1000)
    for name in ("g-0", "g-1"):
        fragmented.change(name, spec=ungated, unscheduled=("SchedulingGated", ""))
    assert fragmented.run_until(1089).nodes("g-") == []
    assert fragmented.run_until(1090).nodes("g-") == ["a1", "b1"]


def test_nobody_waits_for_a_diameter_that_daemons_or_the_racks_rule_out():
    daemons = (owned(running(f"d{rack}", f"{rack}0"), "DaemonSet", "d") for rack in "ab")
    live = FakeClockCluster(*racks(a=2, b=2), *daemons, *group("g", 2, affinity=RACK, patience="1h"))
    assert live.run_until(0).nodes("g-") == ["a1", "b1"]
    live = FakeClockCluster(*racks(a=2, b=2), *group("g", 3, affinity=RACK, patience="1h"))
    assert len(live.run_until(0).nodes("g-")) == 3


def test_a_lost_member_is_replaced_without_patience(fragmented):
    placed, pending = group("g", 2, affinity=RACK, patience="1h")
    placed["spec"]["nodeName"] = "a1"
    assert fragmented.create(placed, pending).run_until(2).nodes("g-") == ["a1", "b1"]


def starving(**timing):
    """A group of three that waits for x, which ends at 1,000 s. Nodes a2 and a3 are free."""
    busy = running("x", "a0", "1000s"), running("y", "a1", "5000s")
    return FakeClockCluster(*racks(a=4), *busy, *group("big", 3), **timing)


def test_nothing_is_reserved_without_the_option_or_before_its_time():
    assert starving().run_until(500).create(single("s")).run_until(500).nodes("s")
    assert starving(reserve_after_seconds=60).run_until(59).create(single("s")).run_until(59).nodes("s")


def test_only_pods_that_end_first_or_rank_higher_use_reserved_room():
    live = starving(reserve_after_seconds=60).run_until(100)
    assert "reserved room on 3 nodes" in live.messages["big-2"]
    assert "waits for default/x to end, which is expected by 1970-01-01 00:17 UTC" in live.messages["big-2"]
    live.create(single("unknown"), single("long", "901s"), single("short", "900s")).run_until(100)
    live.create(single("urgent", priority=1)).run_until(100)
    assert [bool(live.nodes(name)) for name in ("unknown", "long", "short", "urgent")] == [False, False, True, True]


def test_a_pod_that_is_kept_off_says_so_and_starts_after_the_group():
    live = starving(reserve_after_seconds=60).run_until(100).create(single("s")).run_until(400)
    assert "Free room on 2 nodes is reserved for group default/big; only pods that are" in live.messages["s"]
    assert live.finish("x").run_until(400).nodes("big") == ["a0", "a2", "a3"]
    assert live.finish("y").run_until(400).nodes("s") == ["a1"]


def test_a_deadline_is_the_estimate_of_a_pod_that_has_none():
    live = starving(reserve_after_seconds=60).run_until(100)
    live.create(single("quick", activeDeadlineSeconds=600), single("slow", "1h", activeDeadlineSeconds=600))
    assert (bool(live.run_until(100).nodes("quick")), live.nodes("slow")) == (True, [])


def test_a_group_backfills_only_if_all_of_its_members_end_in_time():
    live = starving(reserve_after_seconds=60).run_until(100)
    live.create(group("mixed", 2, expected_runtime="1m")[0], group("mixed", 2)[1]).run_until(110)
    assert live.nodes("mixed") == []
    assert live.create(*group("brief", 2, expected_runtime="1m")).run_until(110).nodes("brief") == ["a2", "a3"]


def test_the_room_is_released_when_its_group_is_deleted():
    live = starving(reserve_after_seconds=60).run_until(100).create(single("s")).run_until(120)
    assert live.finish("big-1").run_until(120).nodes("s")


def test_a_new_process_reserves_before_it_places_anything():
    live = starving(reserve_after_seconds=60).run_until(100).create(single("a-first")).run_until(100)
    assert live.restart().run_until(100).nodes("a-first") == []


def test_idle_nodes_stay_free_if_the_last_pods_to_end_leave_enough():
    busy = (running(f"x{number}", f"a{number}", "1000s") for number in (2, 3, 4))
    live = FakeClockCluster(*racks(a=5), *busy, *group("big", 4), reserve_after_seconds=60).run_until(100)
    assert len(live.create(single("s1"), single("s2")).run_until(100).nodes("s")) == 1


def test_the_reservation_moves_to_the_rack_that_turns_out_to_be_free_sooner():
    busy = running("x", "a0", "1000s"), running("y", "b0", "2000s"), running("z", "b1", "500s")
    live = FakeClockCluster(*racks(a=3, b=3), *busy, *group("big", 3, max_distance="0"), reserve_after_seconds=60)
    live.run_until(100).finish("y").run_until(110).create(single("s1"), single("s2"), single("s3")).run_until(110)
    assert live.nodes("s") == ["a1", "a2"]


def test_a_pod_that_overruns_its_estimate_loses_the_group_no_more_than_that_again():
    busy = running("x", "a0", "100s"), running("y", "b0", "2000s")
    live = FakeClockCluster(*racks(a=2, b=2), *busy, *group("big", 2, max_distance="0"), reserve_after_seconds=60)
    assert live.run_until(1990).create(single("s")).run_until(1990).nodes("s") == ["a1"]


def test_without_estimates_the_emptiest_rack_is_held_and_nothing_backfills():
    busy = running("x", "a0"), running("y", "a1"), running("z", "b0")
    live = FakeClockCluster(*racks(a=3, b=3), *busy, *group("big", 3, max_distance="0"), reserve_after_seconds=60)
    live.run_until(100).create(single("s1", "1s"), single("s2", "1s")).run_until(100)
    assert live.nodes("s") == ["a2"]
    assert "default/z has no expected-runtime" in live.messages["big-0"]


def test_the_highest_priority_goes_first_then_the_oldest_and_the_hopeless_reserve_nothing():
    live = FakeClockCluster(*racks(a=3), running("x", "a0", "1h", priority=9), reserve_after_seconds=60)
    for name, size, priority in (("hopeless", 4, 5), ("low", 3, 0), ("old", 3, 1), ("young", 3, 1)):
        live.create(*group(name, size, priority)).run_until(live.now + 5)
    live.run_until(100)
    holders = [name for name, message in live.messages.items() if "It has reserved" in message]
    assert holders == ["old-0", "old-1", "old-2"]


def test_no_room_is_held_for_a_group_that_needs_a_deployments_pod_to_end():
    service = owned(running("web", "a0"), "ReplicaSet", "web")
    live = FakeClockCluster(*racks(a=3), service, *group("big", 3), reserve_after_seconds=60).run_until(100)
    assert live.create(single("s")).run_until(100).nodes("s")


def test_a_group_that_the_reservation_waits_for_may_replace_a_member_in_the_room():
    placed, pending = group("old", 2)
    placed["spec"]["nodeName"] = "a0"
    live = FakeClockCluster(*racks(a=3), placed, *group("big", 3), reserve_after_seconds=60).run_until(100)
    assert len(live.create(pending).run_until(102).nodes("old")) == 2


def test_a_patient_group_reserves_room_of_the_diameter_that_it_waits_for():
    busy = running("x", "a0", "1000s"), running("y", "b0", "2000s")
    patient = group("g", 2, affinity=RACK, patience="1h")
    live = FakeClockCluster(*racks(a=2, b=2), *busy, *patient, reserve_after_seconds=60).run_until(100)
    assert live.create(single("s1"), single("s2")).run_until(100).nodes("s") == ["b1"]
    assert live.finish("x").run_until(101).nodes("g-") == ["a0", "a1"]


def test_a_search_that_is_made_apart_keeps_off_reserved_room(monkeypatch):
    monkeypatch.setattr("kubenear.control.group_search._FIRST_TRY_STEPS", 0)
    live = starving(reserve_after_seconds=60).run_until(100)
    searches = live.core.searches
    searches.open()
    live.create(*group("g", 2), single("short", "1s", priority=-1)).run_until(100).finish("short")
    searches.finish(searches.answer(searches.start_next(100)))
    assert live.run_until(100).nodes("g-") == []
    assert "is reserved for group default/big" in live.messages["g-0"]


def test_a_reservation_costs_few_attempts_while_nothing_changes():
    busy = running("x", "a0", "100s"), running("y", "b0", "100s")
    live = FakeClockCluster(*racks(a=2, b=2), *busy, *group("big", 2, max_distance="0"), reserve_after_seconds=60)
    assert live.run_until(3600).core.queue.waiting["default/big-0"].attempts < 20


def test_a_large_group_is_not_tried_until_the_free_resources_could_hold_it():
    busy = (running(f"x{number}", f"a{number}") for number in range(3))
    live = FakeClockCluster(*racks(a=32), *busy, *group("big", 32)).run_until(20)
    live.finish("x0").run_until(40).finish("x1").run_until(60)
    assert live.core.queue.waiting["default/big-0"].attempts == 1
    assert len(live.finish("x2").run_until(60).nodes("big")) == 32
