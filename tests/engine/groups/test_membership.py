"""Who is in a group: `group-by`, `group-size: auto`, and members that state no size."""

import pytest

from tests.control.test_scheduler import Harness
from tests.support.marks import LWS, marked, racks, racks_used, replica_of_leader_worker_set
from tests.support.objects import RACK, owned, workload
from tests.support.offline import nodes_of, plan, whole_plan

AUTO = {"group-size": "auto", "affinity": RACK}


def used(objects):
    return racks_used(nodes_of(plan(objects)).values())


def test_group_by_makes_a_group_of_each_value():
    near = {"group-by": "run", "group-size": "2", "affinity": RACK}
    pods = [marked(f"{run}{number}", {"run": run}, near=near) for number in range(2) for run in "xyz"]
    result = whole_plan([*racks(a=2, b=3), *pods])
    assert {each.group: each.placed for each in result.groups} == {
        "default/x": True,
        "default/y": True,
        "default/z": False,
    }


def test_a_pod_with_the_same_labels_is_a_peer_without_any_annotation():
    near = {"group-by": "app, run", "affinity": RACK}
    labels = {"app": "train", "run": "1"}
    placed = [marked("peer", labels, on="b-0"), marked("stranger", labels | {"run": "2"}, on="a-0")]
    assert used([*racks(a=3, b=2), *placed, marked("new", labels, near=near)]) == {"b": 1}


@pytest.mark.parametrize(
    ("near", "problem"),
    [
        ({"group-by": "run"}, "the pod has no label run"),
        ({"group-by": "app", "group": "g"}, "scheduler.topology/group is set too"),
        ({"group-by": "app=x"}, "is not a label key"),
        ({"group-size": "auto"}, "auto needs a Job"),
    ],
)
def test_a_rule_that_cannot_name_a_group_stops_its_pod(near, problem):
    assert problem in plan([*racks(a=1), marked("p", {"app": "x"}, near=near)])["p"].message


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Job", {"parallelism": 4}),
        ("Job", {"parallelism": 9, "completions": 4}),
        ("CronJob", {"parallelism": 4}),
        ("StatefulSet", {"replicas": 4, "podManagementPolicy": "Parallel"}),
    ],
)
def test_auto_is_the_number_of_pods_that_the_workload_makes(kind, spec):
    made = workload(kind, "train", marked("train", near=AUTO), **spec)
    assert used([*racks(a=3, b=4), made]) == {"b": 4}
    assert used([*racks(a=3), made]) == {None: 4}


def test_auto_names_the_workload_that_it_cannot_find():
    pod = owned(marked("p", near=AUTO), "Job", "gone")
    assert "needs Job/default/gone (batch), which was not found" in plan([*racks(a=1), pod])["p"].message


@pytest.mark.parametrize(
    "near", [AUTO, {"group-by": f"{LWS}name,{LWS}group-index", "group-size": "4", "affinity": RACK}]
)
def test_each_replica_of_a_leader_worker_set_is_a_group(near):
    replicas = [replica_of_leader_worker_set(index, 4, near) for index in range(3)]
    leaders_first = [pod for rank in zip(*replicas, strict=True) for pod in rank]
    result = whole_plan([*racks(a=4, b=4, c=4), *leaders_first])
    assert {each.group: len(each.domains) for each in result.groups} == {f"default/llm-{n}": 1 for n in range(3)}
    assert result.ok


def test_a_leader_whose_workers_come_later_is_not_held_and_they_are_all_or_nothing():
    leader, *workers = replica_of_leader_worker_set(0, 3, AUTO, {f"{LWS}exclusive-topology": RACK})
    live = Harness()
    live.see(*racks(a=2), leader)
    assert live.outcomes(5) == [("llm-0", "a-0")]
    live.see(*workers, now=5)
    assert {outcome for _, outcome in live.outcomes(10)} == {"Unschedulable"}
    live.see(*racks(a=3), now=10)
    assert {outcome for _, outcome in live.outcomes(30)} == {"a-1", "a-2"}


@pytest.mark.parametrize("size", ["4", "5"])
def test_a_launcher_without_a_size_does_not_start_the_group_whether_or_not_the_size_counts_it(size):
    launcher = marked("launcher", near={"group": "g"}, on="a-0")
    workers = [marked(f"w{number}", near={"group": "g", "group-size": size}) for number in range(4)]
    assert used([*racks(a=4), launcher, *workers]) == {None: 4}
    assert used([*racks(a=5), launcher, *workers]) == {"a": 4}


def test_a_group_that_lacks_only_an_unannotated_peer_is_tried_again_once_that_is_bound():
    near, labels = {"group-by": "run", "group-size": "3"}, {"run": "1"}
    live = Harness()
    live.see(*racks(a=3), *(marked(f"w{number}", labels, near=near) for number in range(2)))
    assert {outcome for _, outcome in live.outcomes(5)} == {"Unschedulable"}
    live.see(marked("master", labels, on="a-0"), now=10)
    assert {outcome for _, outcome in live.outcomes(20)} == {"a-1", "a-2"}
