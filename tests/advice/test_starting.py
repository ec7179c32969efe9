"""Pods that get a node and would not start there."""

import jsonpatch
import pytest

from tests.support.objects import HOST, REQUIRED, ZONE, container, make, node, pod, taint, workload
from tests.support.starting import (
    ARCH,
    DRIVER,
    OS,
    answer,
    bound,
    claim,
    deployment,
    mounts,
    rules,
    storage_class,
    told,
)

NODES = [node("a", zone="east"), node("b", zone="west")]
RUNNING = {"status": {"phase": "Running", "startTime": "2025-01-01T00:00:00Z"}}
PORTED = [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]


def problems(kubenear, objects):
    found = answer(kubenear, "plan", objects=objects)["will_not_start"]
    return {each["pod"].removeprefix("default/"): (each["kind"], each["certain"]) for each in found}


def test_the_second_node_does_not_get_a_read_write_once_disk(kubenear):
    objects = [*NODES, *bound(), deployment(replicas=2, volumes=mounts("data"))]
    assert problems(kubenear, objects) == {"web-1": ("multi-attach", True)}
    plan = kubenear("plan", objects=objects)
    assert plan.exit_code == 1
    assert "2 of 2 pods placed, on 2 of 2 nodes; 1 would not start." in plan.stdout
    assert "Replica web-1 would not start" in told(answer(kubenear, "explain", "deploy/web", objects=objects))
    assert [each["cause"]["kind"] for each in answer(kubenear, "explain", "-A", objects=objects)["causes"]] == [
        "multi-attach"
    ]
    assert rules(kubenear, objects).count("disk-on-two-nodes") == 1


TOGETHER = {"podAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}]}}


@pytest.mark.parametrize(
    ("storage", "spec"),
    [
        pytest.param(bound(mode="ReadWriteMany"), {}, id="many nodes may write"),
        pytest.param(bound(source={"nfs": {"server": "s", "path": "/"}}), {}, id="NFS is not attached"),
        pytest.param([*bound(), make("CSIDriver", DRIVER, spec={"attachRequired": False})], {}, id="nor is this"),
        pytest.param(bound(at=(ZONE, "east")), {}, id="only one node reaches it"),
        pytest.param(bound(), {"affinity": TOGETHER}, id="the replicas stay together"),
        pytest.param(bound(), {"nodeSelector": {HOST: "a"}}, id="they select one node"),
    ],
)
def test_replicas_may_share_a_volume_that_stays_on_one_node_or_is_not_attached(kubenear, storage, spec):
    objects = [*NODES, *storage, deployment(replicas=2, volumes=mounts("data"), **spec)]
    assert problems(kubenear, objects) == {}
    assert "disk-on-two-nodes" not in rules(kubenear, objects)


def test_an_autoscaler_can_bring_the_second_replica(kubenear):
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"}
    objects = [*NODES, *bound(), workload("StatefulSet", "web", pod("web", volumes=mounts("data")))]
    assert rules(kubenear, objects) == []
    objects.append(make("HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 2}))
    assert rules(kubenear, objects) == ["disk-on-two-nodes"]


def test_a_backup_job_is_told_of_the_workload_that_has_its_disk(kubenear):
    backup = workload("CronJob", "backup", pod("backup", volumes=mounts("data")))
    objects = [*NODES, *bound(), backup, workload("StatefulSet", "web", pod("web", volumes=mounts("data")))]
    (finding,) = answer(kubenear, "lint", objects=objects)["findings"]
    assert finding["object"] == "CronJob/default/backup"
    assert "StatefulSet/default/web share claim data" in finding["message"]
    objects[-2] = workload("CronJob", "backup", pod("backup", volumes=mounts("data"), affinity=TOGETHER))
    assert rules(kubenear, objects) == []


def test_of_two_pods_on_nodes_the_one_that_is_still_starting_lacks_the_disk(kubenear):
    stuck = pod("new", on="a", volumes=mounts("data")) | {"status": {"phase": "Pending"}}
    objects = [*NODES, *bound(), stuck, pod("old", on="b", volumes=mounts("data")) | RUNNING]
    text = kubenear("explain", "new", objects=objects).stdout
    assert text.startswith("default/new is on a, and cannot start there.")
    assert "old has it on b" in text
    assert answer(kubenear, "explain", "old", objects=objects)["cause"] is None


def test_a_terminating_pod_lets_go_of_its_disk(kubenear):
    old = pod("old", on="b", volumes=mounts("data")) | RUNNING
    objects = [*NODES, *bound(), old, pod("new", nodeSelector={HOST: "a"}, volumes=mounts("data"))]
    assert problems(kubenear, objects) == {"new": ("multi-attach", True)}
    old["metadata"]["deletionTimestamp"] = "2025-01-02T00:00:00Z"
    assert problems(kubenear, objects) == {}


LINUX = {OS: "linux", ARCH: "amd64"}
WITH_WINDOWS = [node("small", LINUX), node("large", {OS: "windows", ARCH: "amd64"}, cpu="64", memory="256Gi")]
WITH_ARM = [node("small", LINUX), node("large", {OS: "linux", ARCH: "arm64"}, cpu="64", memory="256Gi")]


def image(name):
    return {"containers": [container(image=name, cpu="1")]}


@pytest.mark.parametrize(
    ("nodes", "spec", "expected"),
    [
        (WITH_WINDOWS, {"os": {"name": "linux"}}, ("os", True)),
        (WITH_WINDOWS, {"labels": {OS: "linux"}}, ("os", True)),
        (WITH_WINDOWS, {}, ("os", False)),
        (WITH_WINDOWS, {"os": {"name": "linux"}, "nodeSelector": {OS: "linux"}}, None),
        (WITH_WINDOWS, {"nodeSelector": {OS: "windows"}}, None),
        (WITH_WINDOWS[:1], {"os": {"name": "windows"}}, ("os", True)),
        (WITH_WINDOWS[:1], image("mcr.microsoft.com/windows/servercore:ltsc2022"), ("os", False)),
        (WITH_ARM, image("app:1.2-amd64"), ("architecture", False)),
        (WITH_ARM[:1], image("arm64v8/redis:7"), ("architecture", False)),
        (WITH_ARM, {}, None),
        (NODES, {"os": {"name": "windows"}}, None),
    ],
)
def test_a_node_of_another_platform(kubenear, nodes, spec, expected):
    objects = [*nodes, pod("app", cpu="1", **spec)]
    assert problems(kubenear, objects).get("app") == expected
    assert kubenear("plan", objects=objects).exit_code == int(bool(expected and expected[1]))
    assert rules(kubenear, objects) == (["wrong-platform"] if expected else [])


def test_the_fix_selects_the_pods_operating_system_and_tolerates_its_taint(kubenear):
    windows = node("win", {OS: "windows"}, taints=[taint("os", "windows")])
    web = deployment(replicas=2, os={"name": "windows"})
    (fix,) = answer(kubenear, "explain", "deploy/web", objects=[node("lin", LINUX), windows, web])["fixes"]
    assert (fix["node"], fix["running"]) == ("win", 2)
    patched = jsonpatch.apply_patch(web, fix["patch"])
    assert kubenear("plan", objects=[node("lin", LINUX), windows, patched]).exit_code == 0


def test_explain_doubts_an_architecture_until_the_image_is_seen_to_run_on_it(kubenear):
    objects = [*WITH_ARM, pod("app", cpu="1")]
    assert "large is arm64" in told(answer(kubenear, "explain", "app", objects=objects))
    objects.append(pod("other", on="large") | RUNNING)
    assert "arm64" not in told(answer(kubenear, "explain", "app", objects=objects))


def test_explain_tells_of_the_daemon_that_lands_on_windows(kubenear):
    nodes = [node("lin", LINUX), node("win", {OS: "windows"})]
    objects = [*nodes, workload("DaemonSet", "agent", pod("agent", os={"name": "linux"}))]
    assert "would not start: win runs windows" in told(answer(kubenear, "explain", "ds/agent", objects=objects))


def test_explain_warns_of_a_windows_node_that_only_scores_lower(kubenear):
    objects = [node("lin", LINUX, cpu="64"), node("win", {OS: "windows"}), pod("app", cpu="1", os={"name": "linux"})]
    found = answer(kubenear, "explain", "app", objects=objects)
    assert (found["node"], found["cause"]) == ("lin", None)
    assert "It could also get win" in told(found)


@pytest.mark.parametrize(
    ("others", "spec", "refused", "words"),
    [
        ([node("n")], {"cpu": "3"}, ["web-1"], "OutOfcpu"),
        ([node("n", pods="1")], {}, ["web-1"], "OutOfpods"),
        ([node("n")], {"containers": PORTED}, ["web-1"], "NodePorts"),
        ([node("n")], {"nodeSelector": {"disk": "ssd"}}, ["web-0", "web-1"], "NodeAffinity"),
        ([node("n", taints=[taint("x", effect="NoExecute")])], {}, ["web-0", "web-1"], "x:NoExecute"),
        ([node("m")], {}, ["web-0", "web-1"], "no such node"),
        ([node("n"), storage_class(), claim()], {"volumes": mounts("data")}, ["web-0", "web-1"], "WaitForFirst"),
        ([node("n"), *bound(at=(ZONE, "far"))], {"volumes": mounts("data")}, ["web-0", "web-1"], "be reached"),
        ([node("n", taints=[taint("x")], unschedulable=True)], {}, [], ""),
        ([node("n")], {"containers": [container(limits={"example.com/licence": "1"})]}, [], ""),
    ],
)
def test_the_kubelet_judges_pods_that_set_node_name(kubenear, others, spec, refused, words):
    objects = [*others, deployment(replicas=2, on="n", **spec)]
    assert problems(kubenear, objects) == dict.fromkeys(refused, ("node-name", True))
    assert ("node-name-refused" in rules(kubenear, objects)) == bool(refused)
    found = answer(kubenear, "explain", "deploy/web", objects=objects)
    assert words in told(found)
    assert (found["cause"] is not None and found["cause"]["kind"] == "node-name") == bool(refused)


def test_a_refused_pod_holds_no_room(kubenear):
    objects = [node("n"), deployment(replicas=2, on="n", cpu="3"), pod("small", cpu="1")]
    assert answer(kubenear, "plan", objects=objects)["pods"][0]["node"] == "n"


def test_pods_that_are_written_with_a_node_are_taken_to_run_in_a_plan(kubenear):
    assert kubenear("plan", objects=[node("n"), pod("a", on="n", cpu="3"), pod("b", on="n", cpu="3")]).exit_code == 0


def test_a_driver_that_no_node_has_is_doubted_only_if_the_input_shows_the_nodes_drivers(kubenear):
    objects = [*NODES, storage_class(provisioner="disc.example.com"), claim(), pod("app", volumes=mounts("data"))]
    assert (problems(kubenear, objects), rules(kubenear, objects)) == ({}, [])
    objects.append(make("CSINode", "a", spec={"drivers": [{"name": DRIVER, "nodeID": "a"}]}))
    assert problems(kubenear, objects) == {"app": ("provisioner", False)}
    assert rules(kubenear, objects) == ["provisioner-absent"]
    assert f"one names {DRIVER}" in told(answer(kubenear, "explain", "app", objects=objects))
