"""Judging another scheduler's bindings, with a clock that the test moves."""

import math

from kubenear.control.shadow.judge import Shadow
from kubenear.model.identity import POD, Identity
from tests.control.test_scheduler import entry
from tests.support.objects import RACK, node, pod, taint

REJECTED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


class Watcher:
    def __init__(self, *objects):
        self.shadow, self.now = Shadow("default-scheduler", [], None), 0
        self.see(*objects)
        self.shadow.history.has_listed, self.now = True, 100

    def see(self, *objects):
        for each in objects:
            self.now += 0.01
            read = entry(each)
            self.shadow.history.record(read.identity, read.value, self.now)

    def lose(self, name):
        self.shadow.history.record(Identity(POD, "default", name), None, self.now)

    def judged(self):
        steps = map(self.shadow.step, iter(lambda: self.shadow.history.take(math.inf), None))
        return {each.pod.name: each for each in steps if each}

    def verdicts(self):
        return {name: each.verdict for name, each in self.judged().items()}


def created_and_bound(name, on, **options):
    return pod(name, **options), pod(name, on=on, **options)


def test_each_kind_of_verdict():
    watcher = Watcher(node("a"), node("b"), node("c"), node("t", taints=[taint("reserved")]))
    for name, on in (("same", "a"), ("tie", "c"), ("lower", "a"), ("wrong", "t"), ("elsewhere", "unseen")):
        watcher.see(*created_and_bound(name, on, cpu="1"))
    judged = watcher.judged()
    assert [each.verdict for each in judged.values()] == ["same", "tie", "ranked_lower", "infeasible", "unclear"]
    assert (judged["lower"].ours, judged["wrong"].plugin) == ("b", "TaintToleration")
    assert "less than b" in judged["lower"].reason and "reserved" in judged["wrong"].reason


def test_pods_of_other_schedulers_and_pods_created_on_a_node_are_not_judged():
    watcher = Watcher(node("a"))
    watcher.see(*created_and_bound("theirs", "a", schedulerName="other"), pod("static", on="a"))
    assert watcher.judged() == {}


def test_the_distance_that_would_have_been_saved_is_counted():
    watcher = Watcher(node("a", zone="x", rack="r1"), node("b", zone="y", rack="r2"))
    watcher.see(*created_and_bound("soft", "b", near={"affinity": f"{RACK}=r1"}))
    watcher.see(*created_and_bound("hard", "b", near={"affinity": f"{RACK}=r1", "max-distance": "1"}))
    assert watcher.verdicts() == {"soft": "ranked_lower", "hard": "infeasible"}
    assert (watcher.shadow.distance_saved, watcher.shadow.plugins) == (4, {"NetworkTopology": 2})


def test_bindings_that_arrive_out_of_order_are_judged_in_the_order_of_the_queue():
    watcher = Watcher(node("a", cpu="8"), node("b", cpu="4"))
    first, second = created_and_bound("first", "a", cpu="3"), created_and_bound("second", "b", cpu="1")
    watcher.see(first[0], second[0], second[1], first[1])
    assert watcher.verdicts() == {"second": "same", "first": "same"}


def test_the_order_of_the_queue_excuses_no_real_difference():
    watcher = Watcher(node("a"), node("b"))
    pods = [created_and_bound(f"p{number}", "a", cpu="500m") for number in range(4)]
    watcher.see(*(pending for pending, _ in pods), *(bound for _, bound in reversed(pods)))
    assert watcher.verdicts() == {"p3": "same", "p2": "ranked_lower", "p1": "ranked_lower", "p0": "same"}


def test_a_departure_is_a_race_only_if_it_came_just_before_and_bears_on_the_choice():
    def verdict(gone, seconds_before):
        watcher = Watcher(
            *map(node, "abc"), *(pod(f"on-{on}", cpu=cpu, on=on) for on, cpu in zip("abc", "213", strict=True))
        )
        watcher.lose(gone)
        watcher.now += seconds_before
        watcher.see(*created_and_bound("p", "b", cpu="500m"))
        return watcher.verdicts()["p"]

    assert (verdict("on-a", 0), verdict("on-a", 5)) == ("unclear", "ranked_lower")
    watcher = Watcher(*map(node, "abc"), pod("on-b", cpu="1", on="b"), pod("on-c", cpu="3", on="c"))
    watcher.lose("on-c")
    watcher.see(*created_and_bound("p", "b", cpu="500m"))
    assert watcher.verdicts() == {"p": "ranked_lower"}


def test_a_pod_that_was_tried_before_may_have_been_decided_at_any_time():
    watcher = Watcher(node("a", cpu="8"), node("b", cpu="4"))
    new = created_and_bound("new", "b", cpu="1")
    watcher.see(new[0], pod("old", cpu="3") | {"status": REJECTED}, new[1], pod("old", cpu="3", on="a"))
    assert watcher.verdicts()["new"] == "unclear"


def test_nothing_is_concluded_while_an_earlier_pod_may_hold_a_node_unseen():
    watcher = Watcher(node("a", cpu="8"), node("b", cpu="4"))
    watcher.see(pod("waits-for-its-volume", cpu="3"), *created_and_bound("p", "b", cpu="1"))
    assert "holding a node for default/waits-for-its-volume" in watcher.judged()["p"].reason
