"""Fixes applied to workloads on the real controllers, and held to the number of replicas that they promise."""

import json

import pytest

from tests.cluster.test_advice import world  # noqa: F401
from tests.support.objects import apart, node, pod, workload

CASES = {
    "a rollout that needs its strategy changed too": (
        workload("Deployment", "web", pod("web", affinity=apart("web")), replicas=4),
        2,
        "make the pod anti-affinity preferred and set maxUnavailable: 3",
    ),
    "a request that all replicas can have": (
        workload("Deployment", "web", pod("web", cpu="2"), replicas=6),
        4,
        "lower its cpu request from 2 to 1333m and set maxUnavailable: 3",
    ),
    "a StatefulSet whose pod has to be deleted": (
        workload("StatefulSet", "web", pod("web", cpu="3"), replicas=4),
        2,
        "lower its cpu request from 3 to 1",
    ),
    "a StatefulSet whose running pod has to be deleted too": (
        workload("StatefulSet", "web", pod("web", affinity=apart("web")), replicas=3),
        2,
        "make the pod anti-affinity preferred",
    ),
}


def running(pods):
    return sum(each["status"]["phase"] == "Running" for each in pods)


@pytest.mark.parametrize("name", CASES)
def test_the_first_fix_runs_as_many_replicas_as_it_promises(world, name):  # noqa: F811
    subject, before, summary = CASES[name]
    world.start(before, node("a"), node("b"), subject)
    fix = world.ask("explain", f"{subject['kind']}/web")["fixes"][0]
    assert (fix["summary"], fix["running_before"], fix["running"]) == (summary, before, subject["spec"]["replicas"])
    world.plane.kubectl("patch", subject["kind"], "web", "--type=json", "-p", json.dumps(fix["patch"]))
    for key in fix["delete_pods"]:
        world.plane.kubectl("delete", "pod", key.partition("/")[2], "--wait=false")
    if any("stays Pending" in step for step in fix["then"]):
        world.rest(lambda pods: sum("nodeName" in each["spec"] for each in pods) != before)
        world.plane.kubectl("delete", "pods", "--field-selector=status.phase=Pending")
    world.rest(lambda pods: running(pods) == len(pods) == fix["running"])
