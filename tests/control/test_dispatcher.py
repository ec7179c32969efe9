"""The live scheduler's decisions, with a clock that the test moves."""

import pytest

from kubenear.control.dispatcher import Bind, Dispatcher, Reject
from kubenear.engine.engine import Engine
from kubenear.manifests.kinds import KINDS
from kubenear.manifests.served import ServedReader
from kubenear.model.profile import Profile
from tests.support.live import ours
from tests.support.objects import node, pod


def entry(obj, uid="1"):
    obj["metadata"]["uid"] = uid
    return ServedReader().read(KINDS[obj["kind"]], obj)[0]


class Harness:
    def __init__(self):
        self.dispatcher = Dispatcher("kubenear", [Profile()], None, None)

    def see(self, *objects, uid="1"):
        for each in objects:
            read = entry(each, uid)
            self.dispatcher.observe(read.identity, read.value)

    def actions(self, now=0):
        return list(iter(lambda: self.dispatcher.next_action(now), None))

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
    assert len(live.dispatcher.queue) == 2


def test_a_failed_binding_frees_the_room_at_once_and_is_retried_after_a_growing_pause(live):
    live.see(ours("a", cpu="1"))
    for now, pause in ((0, 1), (1, 2), (3, 4), (7, 8), (15, 10), (25, 10)):
        (binding,) = live.actions(now)
        assert live.dispatcher.binding_failed(binding, "403", now).message == "binding to n failed: 403"
        assert live.actions(now + pause - 0.01) == []
    live.see(ours("b", cpu="1"))
    assert live.outcomes(26) == [("b", "n")]


def test_a_namesake_is_a_new_pod_and_the_old_ones_failure_does_not_touch_it(live):
    live.see(ours("a", cpu="1"))
    (old,) = live.actions()
    live.see(ours("a", cpu="1"), uid="2")
    (new,) = live.actions()
    assert live.dispatcher.binding_failed(old, "409", 0) is None
    assert (new.pod.uid, live.dispatcher.is_assumed(new)) == ("2", True)


def test_a_fresh_list_deletes_what_it_lacks(live):
    live.see(pod("old", cpu="1", on="n"), ours("a", cpu="1"))
    assert live.outcomes() == [("a", "Unschedulable")]
    live.dispatcher.replace_kind("Pod", [entry(ours("a", cpu="1"))])
    assert live.outcomes() == [("a", "n")]


def test_changes_that_cannot_help_wake_nobody_and_an_unchanged_reason_is_no_news(live):
    live.see(pod("old", on="n"), ours("a", cpu="2"))
    assert [each.news for each in live.actions()] == [True]
    started = pod("old", on="n") | {"status": {"phase": "Running", "startTime": "2025-01-01T00:00:00Z"}}
    live.see(node("n", cpu="1"), started, pod("another", on="n"))
    assert live.actions(100) == []
    live.see(node("n", {"new": "label"}, cpu="1"))
    assert [each.news for each in live.actions(100)] == [False]


def test_room_that_appears_goes_to_the_higher_priority_even_if_that_has_just_failed(live):
    live.see(pod("old", cpu="1", on="n"), ours("urgent", cpu="1", priority=9))
    live.actions()
    live.dispatcher.observe(("Pod", "default", "old"), None)
    live.see(ours("fresh", cpu="1"))
    assert live.outcomes() == [("urgent", "n"), ("fresh", "Unschedulable")]


def test_a_pod_that_is_woken_over_and_over_starves_nobody(live):
    live.see(ours("hopeless", cpu="9", priority=9), ours("small"))
    tried = []
    for tick in range(30):
        live.see(node("n", {"tick": str(tick)}, cpu="1"))
        tried += filter(None, [live.dispatcher.next_action(tick / 10)])
    assert [each.pod.name for each in tried if isinstance(each, Bind)] == ["small"]


def test_an_object_that_cannot_be_read_is_never_used_and_stops_nothing(live):
    live.see(node("odd", taints=[{"key": "k", "effect": "FromTheFuture"}], cpu="64"))
    live.see(ours("new", tolerations=[{"key": "k", "operator": "Gt", "value": "1"}]), ours("plain"))
    refusal, binding = live.actions()
    assert "cannot read spec.tolerations[0].operator" in refusal.message
    assert binding.node == "n"


def test_a_fault_in_the_engine_costs_one_pod_its_turn(live, monkeypatch):
    decide = Engine.decide
    monkeypatch.setattr(
        Engine, "decide", lambda self, one, **more: 1 / 0 if one.name == "a" else decide(self, one, **more)
    )
    live.see(ours("a"), ours("b"))
    first, second = live.actions()
    assert (type(first), first.reason, second.node) == (Reject, "SchedulerError", "n")
