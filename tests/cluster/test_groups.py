"""Groups under `kubenear run`, with a real API server and real controllers."""

from collections import Counter
from contextlib import suppress

import pytest

from tests.support.control_plane import RefusedError, address, until
from tests.support.live import QUICK_LEASE, bound, node_of, ours, set_phase, waiting
from tests.support.objects import RACK, make, node, pod, workload


def racks(**sizes):
    return [node(f"{rack}-{number}", rack=rack, cpu="1") for rack, size in sizes.items() for number in range(size)]


def member(name, size, group=None, **rules):
    near = {"group-size": str(size), "affinity": RACK, **({"group": group} if group else {})}
    return ours(name, cpu="1", near=near | {key.replace("_", "-"): value for key, value in rules.items()})


def racks_of(pods):
    return Counter(each["spec"].get("nodeName", "").partition("-")[0] for each in pods)


def play_kubelet(plane):
    """Start the bound pods and finish off the deleted ones. Returns the living."""
    pods = plane.pods().values()
    for each in pods:
        with suppress(RefusedError):
            if "deletionTimestamp" in each["metadata"]:
                plane.delete(each | {"kind": "Pod"})
            elif each["spec"].get("nodeName") and each["status"]["phase"] == "Pending":
                set_phase(plane, each, "Running")
    return [each for each in pods if each["status"]["phase"] in ("Pending", "Running")]


def running(plane, count, image="app:1"):
    def settled():
        pods = play_kubelet(plane)
        states = {(each["status"]["phase"], each["spec"]["containers"][0]["image"]) for each in pods}
        return len(pods) == count and states == {("Running", image)} and pods

    return until(settled, f"{count} pods of {image} to run")


def test_of_two_groups_that_arrive_interleaved_and_each_need_two_thirds_one_is_bound_whole(plane, start):
    plane.create(*racks(a=3, b=3, c=3))
    start()
    plane.create(*(member(f"{group}{number}", 6, group) for number in range(6) for group in "xy"))
    for number in range(6):
        bound(plane, pod(f"x{number}"))
        assert waiting(plane, pod(f"y{number}"), "group default/y needs 6; there is room for 3")
    plane.create(ours("alone", cpu="1"))
    bound(plane, pod("alone"))
    plane.delete(pod("x0"))
    plane.create(node("d-0", rack="d", cpu="3"))
    assert len({node_of(plane, pod(f"y{number}")) for number in range(6)}) == 4


def test_a_job_runs_as_a_group_and_its_last_wave_does_not_wait_for_members_that_have_finished(
    plane, start, controllers
):
    plane.create(*racks(a=3, b=4, c=5))
    start()
    job = workload("Job", "train", member("train", 4, max_distance="0"), parallelism=4, completions=6)
    plane.create(job)
    first = running(plane, 4)
    assert racks_of(first) == {"b": 4}
    for each in first:
        set_phase(plane, each, "Succeeded")
    for each in running(plane, 2):
        set_phase(plane, each, "Succeeded")
    until(lambda: plane.get(job)["status"].get("completionTime"), "the Job to complete")


def test_a_parallel_stateful_set_runs_as_a_group_and_a_replacement_joins_the_rest(plane, start, controllers):
    plane.create(*racks(a=3, b=4, c=1))
    start()
    plane.create(workload("StatefulSet", "db", member("db", 4), replicas=4, podManagementPolicy="Parallel"))
    assert racks_of(running(plane, 4)) == {"b": 4}
    plane.delete(pod("db-2"))
    assert racks_of(running(plane, 4)) == {"b": 4}


@pytest.mark.parametrize("group", [None, "web"])
@pytest.mark.parametrize("sizes", [{"a": 2, "b": 4, "c": 8}, {"a": 1, "b": 8, "c": 9}], ids=["in place", "beside"])
def test_a_deployment_stays_in_one_rack_through_a_rolling_update(plane, start, controllers, group, sizes):
    plane.create(*racks(**sizes))
    start()
    deployment = workload("Deployment", "web", member("web", 8, group, max_distance="0"), replicas=8)
    plane.create(deployment)
    assert len(racks_of(running(plane, 8))) == 1
    plane.kubectl("set", "image", "deployment/web", "app=app:2")
    assert len(racks_of(running(plane, 8, "app:2"))) == 1


def test_after_a_failed_binding_the_member_keeps_its_room_and_joins_the_rest(plane, proxy, start):
    refusals = [403]
    proxy.fault = lambda _, path: refusals.pop() if refusals and path.endswith("g2/binding") else None
    plane.create(*racks(a=3, b=2), *(member(f"g{number}", 3, "g") for number in range(3)))
    plane.create(*(ours(f"other{number}", cpu="1") for number in range(3)))
    start(through=proxy)
    assert racks_of(bound(plane, pod(f"g{number}")) for number in range(3)) == {"a": 3}
    assert not refusals


def test_after_a_crash_halfway_the_next_leader_puts_the_rest_beside_those_bound(plane, proxy, start):
    proxy.fault = lambda _, path: 500 if path.endswith(("g2/binding", "g3/binding")) else None
    plane.create(*racks(a=4, b=2), *(member(f"g{number}", 4, "g") for number in range(4)))
    first = start(*QUICK_LEASE, through=proxy)
    start(*QUICK_LEASE, until="standing by")
    bound(plane, pod("g0")), bound(plane, pod("g1"))
    first.process.kill()
    plane.create(*(ours(f"a-rival{number}", cpu="1") for number in range(4)))
    assert racks_of(bound(plane, pod(f"g{number}")) for number in range(4)) == {"a": 4}


def test_a_group_is_nominated_whole_and_bound_only_when_all_its_victims_have_gone(plane, start):
    plane.create(*racks(a=2), make("PriorityClass", "high", value=5))
    plane.create(*(pod(f"old{number}", cpu="1", on=f"a-{number}") for number in range(2)))
    members = [member(f"g{number}", 2, "g") for number in range(2)]
    for each in members:
        each["spec"]["priorityClassName"] = "high"
    start()
    plane.create(*members)
    until(
        lambda: all("deletionTimestamp" in plane.pods()[f"old{number}"]["metadata"] for number in range(2)), "evictions"
    )
    assert {plane.get(each)["status"]["nominatedNodeName"] for each in members} == {"a-0", "a-1"}
    plane.delete(pod("old0"))
    plane.create(ours("small", cpu="1"))
    assert waiting(plane, pod("small"), "Insufficient cpu")
    assert not any(plane.call("GET", address(each))["spec"].get("nodeName") for each in members)
    plane.delete(pod("old1"))
    assert {node_of(plane, each) for each in members} == {"a-0", "a-1"}
