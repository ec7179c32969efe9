"""Budgets and upgrades, held to the real disruption controller and Eviction API. Tests play kubelet and node pool."""

import json

import pytest

from tests.cluster.test_advice import World, app_of, deployment
from tests.support.budget_cases import CASES
from tests.support.control_plane import RefusedError, address, path_of
from tests.support.objects import HOST, ZONE, budget, node, pod, workload


@pytest.fixture
def world(plane, kubenear):
    names = "deployment", "replicaset", "statefulset", "daemonset", "job", "disruption"
    processes = plane.start_controllers(*names), plane.start_scheduler(podMaxBackoffSeconds=1)
    yield World(plane, kubenear)
    for each in processes:
        plane.stop(each)
    plane.kubectl("delete", "replicasets,controllerrevisions", "--all")
    for name in plane.pods():
        plane.call("PATCH", path_of("Pod", "default", name), {"metadata": {"finalizers": None}})


def is_ready(obj):
    return obj["status"]["phase"] == "Running" and "deletionTimestamp" not in obj["metadata"]


def drain(world, name):
    """Do as `kubectl drain --force --ignore-daemonsets`. Return the pods that stay, and the apps that it takes down."""
    plane = world.plane
    plane.call("PATCH", path_of("Node", name=name), {"spec": {"unschedulable": True}})
    before = [each | {"kind": "Pod"} for each in plane.pods().values()]
    left = [
        each
        for each in before
        if each["spec"].get("nodeName") == name
        and "DaemonSet" not in [owner["kind"] for owner in each["metadata"].get("ownerReferences", ())]
    ]
    down = set()

    def evict():
        for each in list(left):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": each["metadata"]["name"]}}
            try:
                plane.call("POST", f"{address(each)}/eviction", eviction)
                left.remove(each)
            except RefusedError as error:
                assert error.status == 429
        serving = {app_of(each) for each in plane.pods().values() if is_ready(each)}
        down.update({app_of(each) for each in before if is_ready(each)} - serving)

    world.rest(lambda pods: all(map(has_been_tried, pods)), evict)
    return left, down


def has_been_tried(obj):
    """Whether it runs, or the scheduler has found no node for it."""
    return is_ready(obj) or any(each["status"] == "False" for each in obj["status"].get("conditions", ()))


def blocked(scenario):
    return [each["pod"].partition("/")[2] for each in scenario["pods"] if each["outcome"] == "blocked"]


def test_budgets_block_what_is_worked_out_for_them(world, kubenear, tmp_path):
    objects = [each for case, _ in CASES.values() for each in case]
    sizes = {"Deployment": 2, "StatefulSet": 2, "DaemonSet": 2, "Job": 1, "Pod": 1, "PodDisruptionBudget": 0}
    world.start(sum(sizes[each["kind"]] for each in objects), node("a"), node("b"), *objects)
    kubenear("snapshot", path := tmp_path / "snapshot.json", "--kubeconfig", world.plane.kubeconfig)
    unseen = [each for each in objects if each["kind"] == "PodDisruptionBudget"]
    by_status = world.ask("whatif", "drain", "a")
    worked_out = json.loads(kubenear("whatif", "drain", "a", "-f", path, "-o", "json", objects=unseen).stdout)
    assert "jobs.batch does not implement" in str(by_status)
    assert "does not implement" not in str(worked_out)

    left, _ = drain(world, "a")
    for forecast in (by_status, worked_out):
        assert blocked(forecast["scenarios"][0]) == sorted(each["metadata"]["name"] for each in left)
    assert set(map(app_of, left)) == {app for app in CASES if CASES[app][1]}


@pytest.mark.parametrize(
    ("surge", "blockers"),
    [(1, [[], ["guarded"], ["db"]]), (0, [["full"], ["full", "guarded"], ["db", "full"]])],
)
def test_an_upgrade_is_blocked_where_it_is_foreseen_to_be(world, surge, blockers):
    def pooled(name):
        return node(name, {"pool": "x"}, zone=name[0])

    def db(name, **selector):
        return workload("Deployment", name, pod(name, {"app": "db", "part": name}, nodeSelector=selector))

    plane = world.plane
    before = world.start(
        13,
        *map(pooled, ("a1", "b1", "c1")),
        deployment("full", 6, cpu="2"),
        budget("full", "full", maxUnavailable=1),
        deployment("guarded", nodeSelector={ZONE: "b"}),
        budget("guarded", "guarded", minAvailable=1),
        deployment("solo", nodeSelector={ZONE: "c"}),
        # The first never comes back, which uses up the budget that the second needs two steps later.
        db("pinned", **{HOST: "a1"}),
        db("zonal", **{ZONE: "c"}),
        budget("db", "db", minAvailable=1),
        workload("DaemonSet", "agent"),
    )
    steps = world.ask("whatif", "upgrade", "-l", "pool=x", "--max-surge", surge)["scenarios"]
    assert [sorted(app_of(before[name]) for name in blocked(step)) for step in steps] == blockers

    for step, foreseen in zip(steps, blockers, strict=True):
        (name,) = step["nodes"]
        if surge:
            plane.create(pooled(f"{name}-new"))
        left, down = drain(world, name)
        assert sorted(map(app_of, left)) == foreseen
        # `pinned` shares its app with `zonal`, so it is not seen to be down.
        assert down == {each.rpartition("/")[2] for each in step["down"]} - {"pinned"}
        for each in plane.pods().values():
            if each["spec"].get("nodeName") == name:
                plane.delete(each | {"kind": "Pod"})
        plane.delete(pooled(name))
        if not surge:
            plane.create(pooled(f"{name}-new"))
        world.rest(lambda pods: sum(is_ready(each) for each in pods if app_of(each) != "agent") == 9)
