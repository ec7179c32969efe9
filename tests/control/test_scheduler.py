"""The live scheduler's decisions, with a clock that the test moves."""

import pytest

from kubenear.control.actions import Bind, Evict, Reject
from kubenear.control.scheduler import SchedulerCore
from kubenear.engine.scheduling.engine import Engine
from kubenear.kube.listing import Listing
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import KINDS, find_kind
from kubenear.model.identity import POD, Identity
from kubenear.serving.watch_handler import WatchHandler
from tests.support.live import ours
from tests.support.objects import make, node, pod


def entry(obj, uid="1"):
    obj["metadata"]["uid"] = uid
    return ServedReader().read(find_kind(obj["kind"]), obj)[0]


class Harness:
    def __init__(self):
        self.core = SchedulerCore("kubenear", [], None, preempts=True)

    def see(self, *objects, uid="1", now=0):
        for each in objects:
            read = entry(each, uid)
            self.core.observe(read.identity, read.value, now)

    def lose(self, name):
        self.core.observe(Identity(POD, "default", name), None, 0)

    def actions(self, now=0):
        return [each for actions in iter(lambda: self.core.decide(now), None) for each in actions]

    def outcomes(self, now=0):
        return [(each.pod.name, each.node if isinstance(each, Bind) else each.reason) for each in self.actions(now)]


@pytest.fixture
def live():
    harness = Harness()
    harness.see(node("n", cpu="1"))
    return harness


def test_an_assumed_pod_keeps_its_room_through_a_stale_event_and_is_counted_once_when_confirmed(live):
    live.see(ours("a", cpu="500m"))
    assert live.outcomes() == [("a", "n")]
    live.see(ours("a", {"edited": "yes"}, cpu="500m"), ours("large", cpu="1"))
    assert live.outcomes() == [("large", "Unschedulable")]
    live.see(ours("a", {"edited": "yes"}, cpu="500m", on="n"), ours("b", cpu="500m"))
    assert live.outcomes() == [("b", "n")]
    assert len(live.core.queue) == 2


def test_a_failed_binding_frees_the_room_at_once_and_is_retried_after_a_growing_pause(live):
    live.see(ours("a", cpu="1"))
    for now, pause in ((0, 1), (1, 2), (3, 4), (7, 8), (15, 10), (25, 10)):
        (binding,) = live.actions(now)
        assert live.core.binding_failed(binding, "403", now).message == "binding to n failed: 403"
        assert live.actions(now + pause - 0.01) == []
    live.see(ours("b", cpu="1"))
    assert live.outcomes(26) == [("b", "n")]


def test_a_namesake_is_a_new_pod_and_the_old_ones_failure_does_not_touch_it(live):
    live.see(ours("a", cpu="1"))
    (old,) = live.actions()
    live.see(ours("a", cpu="1"), uid="2")
    (new,) = live.actions()
    assert live.core.binding_failed(old, "409", 0) is None
    assert (new.pod.uid, live.core.is_assumed(new)) == ("2", True)


def test_a_fresh_list_deletes_what_it_lacks(live):
    live.see(pod("old", cpu="1", on="n"), ours("a", cpu="1"))
    assert live.outcomes() == [("a", "Unschedulable")]
    relay = WatchHandler(live.core.cache, lambda identity, value, _: live.core.observe(identity, value, 0))
    relay.replace([(KINDS[POD], Listing([entry(ours("a", cpu="1"))]))])
    assert live.outcomes() == [("a", "n")]


def test_a_kind_that_comes_and_goes_takes_its_objects_with_it(live):
    relay = WatchHandler(live.core.cache, lambda identity, value, _: live.core.observe(identity, value, 0))
    namespace = entry(make("Namespace", "team"))
    kind = KINDS[namespace.identity.kind]
    for _ in range(2):
        relay.replace([(kind, Listing())])
        assert namespace.identity not in live.core.cache.served
        relay.replace([(kind, Listing(version="1"))])
        relay.update(namespace, False, [])
        assert namespace.identity in live.core.cache.served


def test_changes_that_cannot_help_wake_nobody_and_an_unchanged_reason_is_no_news(live):
    live.see(pod("old", on="n"), ours("a", cpu="2"))
    assert [each.news for each in live.actions()] == [True]
    started = pod("old", on="n") | {"status": {"phase": "Running", "startTime": "2025-01-01T00:00:00Z"}}
    live.see(node("n", cpu="1"), started, pod("another", on="n"))
    assert live.actions(100) == []
    assert [each.news for each in live.actions(400)] == [False]


def test_room_that_appears_goes_to_the_higher_priority_even_if_that_has_just_failed(live):
    live.see(pod("old", cpu="1", on="n"), ours("urgent", cpu="1", priority=9))
    live.actions()
    live.lose("old")
    live.see(ours("fresh", cpu="1"))
    assert live.outcomes() == [("urgent", "n"), ("fresh", "Unschedulable")]


def test_a_pod_that_is_woken_over_and_over_starves_nobody(live):
    live.see(ours("hopeless", cpu="9", priority=9), ours("small"))
    tried = []
    for tick in range(30):
        live.see(ours("hopeless", {"tick": str(tick)}, cpu="9", priority=9))
        tried += live.core.decide(tick / 10) or []
    assert [each.pod.name for each in tried if isinstance(each, Bind)] == ["small"]


def test_an_object_that_cannot_be_read_is_never_used_and_stops_nothing(live):
    live.see(node("odd", taints=[{"key": "k", "effect": "FromTheFuture"}], cpu="64"))
    live.see(ours("new", tolerations=[{"key": "k", "operator": "FromTheFuture", "value": "1"}]), ours("plain"))
    refusal, binding = live.actions()
    assert "cannot read spec.tolerations[0].operator" in refusal.message
    assert binding.node == "n"


def test_a_fault_in_the_engine_costs_one_pod_its_turn(live, monkeypatch):
    decide = Engine.decide
    monkeypatch.setattr(
        Engine, "decide", lambda self, one, *more: 1 / 0 if one.name == "a" else decide(self, one, *more)
    )
    live.see(ours("a"), ours("b"))
    first, second = live.actions()
    assert (type(first), first.reason, second.node) == (Reject, "SchedulerError", "n")


def members(group, size, count=None, **options):
    return [
        ours(f"{group}{each}", cpu="1", near={"group": group, "group-size": str(size)}, **options)
        for each in range(count or size)
    ]


def test_a_pod_is_woken_only_by_changes_that_could_help_it(live):
    live.see(pod("old", on="n"), pod("full", cpu="1", on="n"), ours("picky", nodeSelector={"disk": "ssd"}))
    live.see(ours("large", cpu="1"), ours("too-large", cpu="2"))
    live.actions()
    live.see(make("StorageClass", "new", provisioner="example.com/disk"))
    assert live.actions(100) == []
    live.lose("old")
    assert live.actions(100) == []
    live.lose("full")
    assert live.outcomes(100) == [("large", "n")]
    assert len(live.actions(400)) == 2


def test_members_are_told_nothing_while_they_keep_coming_and_are_bound_when_the_last_has(live):
    live.see(node("n", cpu="3"), *members("g", 3, count=2))
    assert live.actions(0.9) == []
    assert {each.message for each in live.actions(1)} == {
        "0/1 nodes are available: group default/g waits for its members: 2 of 3 exist."
    }
    live.see(members("g", 3)[2], now=2)
    assert live.outcomes(2) == [("g0", "n"), ("g1", "n"), ("g2", "n")]


def test_a_member_whose_binding_fails_keeps_its_room_while_another_is_bound_and_no_longer(live):
    live.see(node("n", cpu="2"), *members("g", 2), ours("other", cpu="1"))
    first, second, _ = live.actions()
    assert live.core.binding_failed(first, "403", 0).nomination == "n"
    assert live.outcomes() == [("other", "Unschedulable")]
    live.core.binding_failed(second, "403", 0)
    assert live.outcomes() == [("other", "n")]


def test_a_group_left_half_bound_goes_before_pods_that_would_take_its_room(live):
    first, second = members("g", 2)
    first["spec"]["nodeName"] = "n"
    live.see(node("n", cpu="2"), ours("other", cpu="1"), first, second)
    live.core.resume_groups()
    assert live.outcomes() == [("g1", "n"), ("other", "Unschedulable")]


def test_deleting_the_member_that_disagrees_lets_the_rest_in(live):
    live.see(node("n", cpu="9"), *members("g", 2), ours("odd", near={"group": "g", "group-size": "3"}))
    assert all("disagree" in each.message for each in live.actions(5))
    live.lose("odd")
    assert live.outcomes(5) == [("g0", "n"), ("g1", "n")]


def test_a_victim_is_evicted_once_and_a_failed_eviction_is_tried_again(live):
    live.see(pod("old", cpu="1", on="n"), ours("urgent", cpu="1", priority=9))
    nomination, eviction, *again = live.actions()
    assert (nomination.nomination, eviction.victim.name) == ("n", "old")
    live.see(node("n", cpu="1", pods="50"))
    assert {(type(each), each.nomination) for each in [*again, *live.actions(20)]} == {(Reject, "n")}
    live.core.eviction_failed(eviction)
    assert [type(each) for each in live.actions(40)][:2] == [Reject, Evict]


def test_a_group_that_loses_one_nomination_to_a_higher_priority_gives_up_all(live):
    live.see(node("m", cpu="1"), pod("a", cpu="1", on="m"), pod("b", cpu="1", on="n"), *members("g", 2, priority=5))
    live.actions()
    assert len(live.core.cluster.nominees) == 2
    live.see(ours("urgent", cpu="1", priority=9))
    live.actions(20)
    assert list(live.core.cluster.nominees) == ["default/urgent"]


def test_a_slow_search_that_fails_rests_however_much_changes(live):
    live.see(ours("large", cpu="2"))
    live.core.rest(live.actions(), took=1, now=0)
    live.see(node("n", cpu="2"))
    assert (live.outcomes(3.9), live.outcomes(4)) == ([], [("large", "n")])


def test_a_member_that_another_scheduler_binds_ends_the_wait(live):
    near = {"group": "g", "group-size": "2"}
    theirs = pod("theirs", near=near)
    live.see(theirs, *members("g", 2, count=1))
    assert live.outcomes(5) == [("g0", "Unschedulable")]
    live.see(pod("theirs", near=near, on="n"))
    assert live.outcomes(5) == [("g0", "n")]
