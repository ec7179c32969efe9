"""What a SchedulerCore keeps from one term as the leader to the next."""

from kubenear.control.actions import Evict
from tests.control.test_scheduler import Harness
from tests.support.live import ours
from tests.support.objects import node, pod


def test_a_pod_that_was_only_assumed_gives_its_room_up_and_is_decided_again():
    live = Harness()
    live.see(node("n", cpu="1"), ours("a", cpu="1"))
    (binding,) = live.actions()
    live.core.reset(0)
    assert not live.core.is_assumed(binding) and not live.core.cluster.pods.by_key
    assert live.outcomes() == [("a", "n")]


def test_an_eviction_that_was_never_written_is_decided_again():
    live = Harness()
    live.see(node("n", cpu="1"), pod("low", cpu="1", on="n"), ours("high", cpu="1", priority=5))
    for _ in range(2):
        rejection, eviction = live.core.decide(0)
        assert rejection.news and isinstance(eviction, Evict)
        live.core.reset(0)


def test_nominations_and_conditions_come_from_the_status_that_another_leader_wrote():
    live, other = Harness(), Harness()
    leaving = pod("low", cpu="1", on="n")
    for each in (live, other):
        each.see(node("n", cpu="1"), leaving, ours("high", cpu="1", priority=5))
    written, _ = other.core.decide(0)
    condition = {"type": "PodScheduled", "status": "False", "reason": written.reason, "message": written.message}
    status = {"nominatedNodeName": "n", "conditions": [condition]}
    live.see(ours("high", cpu="1", priority=5) | {"status": status})
    live.core.reset(0)
    assert live.core.cluster.nominees["default/high"].nominated_node == "n"
    assert live.core.stands(written)
