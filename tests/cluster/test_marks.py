"""Other projects' groups under `kubenear run` and in `plan`, on a real API server with definitions of our own."""

import json

import pytest

from tests.support.control_plane import until
from tests.support.live import node_of, ours, waiting
from tests.support.marks import (
    COSCHEDULING,
    VOLCANO,
    CustomKinds,
    gang,
    marked,
    racks,
    racks_used,
    replica_of_leader_worker_set,
)
from tests.support.objects import RACK, node, pod, workload

AUTO = {"group-size": "auto", "affinity": RACK}


@pytest.fixture
def custom(plane):
    with CustomKinds(plane) as kinds:
        yield kinds


def test_three_replicas_of_a_leader_worker_set_take_one_rack_each(plane, start):
    plane.create(*racks(a=4, b=4, c=4))
    start()
    replicas = [replica_of_leader_worker_set(index, 4, AUTO) for index in range(3)]
    plane.create(*(member for rank in zip(*replicas, strict=True) for member in rank))
    used = [racks_used(node_of(plane, member) for member in replica) for replica in replicas]
    assert sorted(map(dict, used), key=list) == [{"a": 4}, {"b": 4}, {"c": 4}]


def test_gangs_of_four_with_room_for_three_bind_none_though_their_kinds_come_late(plane, custom, start, kubenear):
    plane.create(*racks(a=3))
    custom.define(VOLCANO)
    scheduler = start()
    gangs = {project: gang(project, 4, 4, project) for project in ("volcano", "coscheduling", "kueue")}
    for pods, _ in gangs.values():
        plane.create(*pods)
    waiting(plane, pod("volcano-0"), "needs PodGroup/default/volcano (scheduling.volcano.sh), which was not found")
    waiting(plane, pod("coscheduling-0"), "which was not found")
    custom.define(COSCHEDULING)
    for pods, objects in gangs.values():
        for each in objects:
            custom.create(each)
        for member in pods:
            waiting(plane, member, "needs 4; there is room for 3")
    planned = json.loads(kubenear("plan", f"--kubeconfig={plane.kubeconfig}", "-o", "json").stdout)
    assert {each["group"]: each["size"] for each in planned["groups"]} == {f"default/{name}": 4 for name in gangs}
    assert not any(each["node"] for each in planned["pods"])
    custom.patch(gangs["volcano"][1][0], minMember=3)
    assert len({node_of(plane, pod(f"volcano-{number}")) for number in range(3)}) == 3
    assert "may not" not in scheduler.log


def test_auto_follows_the_parallelism_of_a_real_job(plane, start, controllers):
    plane.create(*racks(a=3))
    start()
    plane.create(workload("Job", "train", marked("train", near=AUTO), parallelism=4))
    members = until(lambda: len(plane.pods()) == 4 and plane.pods(), "the Job's pods")
    for name in members:
        waiting(plane, pod(name), "needs 4; there is room for 3")
    plane.create(node("a-3", rack="a", cpu="1"))
    assert racks_used(node_of(plane, pod(name)) for name in members) == {"a": 4}


def test_workers_are_all_or_nothing_after_a_launcher_without_a_size_is_bound(plane, start):
    plane.create(*racks(a=3))
    start()
    plane.create(ours("launcher", cpu="1", near={"group": "g"}))
    node_of(plane, pod("launcher"))
    workers = [ours(f"w{number}", cpu="1", near={"group": "g", "group-size": "4"}) for number in range(4)]
    plane.create(*workers)
    for worker in workers:
        waiting(plane, worker, "needs 4; there is room for 2")
