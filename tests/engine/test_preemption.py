from tests.support.objects import RACK, config_map, make, matrix, node, pod
from tests.support.offline import explain, feasible, nodes_of, plan


def running(name, on, priority, cpu="2", labels=None, minute=0, **more):
    status = {"startTime": f"2025-01-01T00:{minute:02}:00Z"}
    return pod(name, labels, cpu=cpu, on=on, priority=priority, **more) | {"status": status}


def evicted(*objects):
    preemption = explain("p", list(objects)).preemption
    return preemption and (preemption.node, [each.partition("/")[2] for each in preemption.victims])


def budget(allowed):
    return make(
        "PodDisruptionBudget",
        "b",
        spec={"selector": {"matchLabels": {"app": "db"}}},
        status={"disruptionsAllowed": allowed},
    )


URGENT = pod("p", cpu="2", priority=100)


def test_the_least_important_pods_go_and_no_more_than_needed():
    pods = running("low", "n", 1, "1"), running("older", "n", 5, "1.5"), running("newer", "n", 5, "1.5", minute=9)
    assert evicted(node("n"), *pods, URGENT) == ("n", ["low", "newer"])


def test_the_node_whose_top_victim_is_least_important_wins():
    assert evicted(node("a", cpu="2"), node("b", cpu="2"), running("x", "a", 9), running("y", "b", 2), URGENT) == (
        "b",
        ["y"],
    )


def test_a_budget_outweighs_priority():
    objects = node("a", cpu="2"), node("b", cpu="2"), running("x", "a", 9), running("y", "b", 2, labels={"app": "db"})
    assert evicted(*objects, budget(0), URGENT) == ("a", ["x"])
    assert evicted(*objects, budget(1), URGENT) == ("b", ["y"])


def test_nobody_is_evicted_for_an_equal_for_a_polite_pod_or_in_vain():
    full = node("n", cpu="2"), running("x", "n", 7)
    assert evicted(*full, pod("p", cpu="2", priority=7)) is None
    assert evicted(*full, pod("p", cpu="2", priority=9, preemptionPolicy="Never")) is None
    assert evicted(*full, pod("p", cpu="3", priority=9)) is None


def test_a_plan_names_no_victim_twice_and_spends_the_budget():
    nodes = [node(name, cpu="2") for name in "abc"]
    old = [running("x", "a", 1, labels={"app": "db"}), running("y", "b", 2, labels={"app": "db"}), running("z", "c", 3)]
    result = plan([*nodes, *old, budget(1), *(pod(name, cpu="2", priority=100) for name in "pqrs")])
    assert set(nodes_of(result).values()) == {None}
    assert [each.preemption and each.preemption.node for each in result.values()] == ["a", "c", "b", None]


def test_a_nominated_pod_holds_its_room_against_equals_and_takes_it_unscored():
    nominee = pod("nominee", cpu="3", priority=5) | {"status": {"nominatedNodeName": "small"}}
    objects = [node("large", cpu="64"), node("small"), nominee]
    assert feasible(explain("p", [*objects, pod("p", cpu="2", priority=5)])) == ["large"]
    assert feasible(explain("p", [*objects, pod("p", cpu="2", priority=6)])) == ["large", "small"]
    assert feasible(explain("nominee", objects)) == ["small"]


def test_a_pod_whose_victims_are_still_leaving_evicts_no_more():
    leaving = running("x", "n", 1)
    leaving["metadata"]["deletionTimestamp"] = "2025-01-01T01:00:00Z"
    leaving["status"]["conditions"] = [
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    ]
    result = explain("p", [node("n", cpu="2"), leaving, URGENT | {"status": {"nominatedNodeName": "n"}}])
    assert result.preemption is None
    assert result.message.endswith("not eligible due to a terminating pod on the nominated node.")


RACKS = [
    *(node(f"n{number}", rack=f"r{number}", cpu="2") for number in (1, 2, 3)),
    config_map(matrix(("r1", "r2", 1), ("r1", "r3", 5))),
]


def near_r1(**more):
    return pod("p", cpu="2", priority=100, near={"affinity": f"{RACK}=r1", **more})


def test_nobody_is_evicted_merely_to_get_nearer():
    assert explain("p", [*RACKS, running("x", "n1", 1), running("y", "n2", 1), near_r1()]).node == "n3"


def test_the_nearest_candidates_compete_and_none_beyond_the_limit():
    old = running("x", "n1", 500), running("y", "n2", 50), running("z", "n3", 1)
    assert evicted(*RACKS, *old, near_r1()) == ("n2", ["y"])
    assert evicted(*RACKS, *old, near_r1(**{"max-distance": "0"})) is None


def test_a_peer_is_evicted_only_if_that_clears_its_whole_domain():
    apart = {"group": "g", "anti-affinity": RACK}
    nodes, subject = [node("a", rack="r"), node("b", rack="r")], pod("p", priority=9, near=apart)
    assert evicted(*nodes, running("x", "b", 1, near={"group": "g"}), subject) == ("b", ["x"])
    assert evicted(*nodes, *(running(name, name, 1, near={"group": "g"}) for name in "ab"), subject) is None
