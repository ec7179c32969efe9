"""Fixes are tried on the whole workload: through admission and its rollout, and on nodes where pods can start."""

import copy
import json

import pytest

from tests.support.fixing import advise, patched, planned
from tests.support.objects import (
    ZONE,
    apart,
    budget,
    container,
    make,
    mounting,
    node,
    owned,
    pod,
    spread_over,
    taint,
    workload,
    zonal_volume,
)
from tests.support.random_fixes import broken_promises

OS = "kubernetes.io/os"


def web(replicas, strategy=None, kind="Deployment", **spec):
    fields = {"strategy": {"rollingUpdate": strategy}} if strategy else {}
    return workload(kind, "web", pod("web", **spec), replicas=replicas, **fields)


def pods_of(parent, *nodes, revision="1a"):
    """The pods that its controller has made, each on its node or, for None, Pending."""
    template, name, pods = parent["spec"]["template"], parent["metadata"]["name"], []
    for number, on in enumerate(nodes):
        labels, spec = dict(template["metadata"]["labels"]), copy.deepcopy(template["spec"])
        if parent["kind"] == "StatefulSet":
            made = pod(f"{name}-{number}", labels | {"controller-revision-hash": revision}, on=on, **spec)
            owned(made, "StatefulSet", name)
        else:
            key = "rollouts-pod-template-hash" if parent["kind"] == "Rollout" else "pod-template-hash"
            made = pod(f"{name}-{revision}-{number}", labels | {key: revision}, on=on, **spec)
            owned(made, "ReplicaSet", f"{name}-{revision}")
        made["metadata"]["uid"] = f"uid-{made['metadata']['name']}"
        pods.append(made)
    return pods


def remedies(explanation):
    return sorted((*explanation.fixes, *explanation.alternatives), key=lambda each: each.rank)


def summaries(explanation):
    return [each.summary for each in remedies(explanation)]


def offered(explanation, words):
    (found,) = (each for each in remedies(explanation) if words in each.summary)
    return found


def quota(**hard):
    return make("ResourceQuota", "team", spec={"hard": {key.replace("_", "."): each for key, each in hard.items()}})


ZONES = [node(name, zone=name[0], cpu="3") for name in ("a1", "b1", "c1")]
NEW_WORKLOADS = {
    "too little cpu": ([node("n"), web(5, cpu="1")], "lower its cpu request from 1 to 800m"),
    "one full zone": (
        [*ZONES, pod("hog", cpu="3", on="c1"), web(6, cpu="500m", topologySpreadConstraints=spread_over(ZONE, "web"))],
        "raise the zone spread's maxSkew to 3",
    ),
    "more replicas than nodes": ([*ZONES, web(5, affinity=apart("web"))], "make the pod anti-affinity preferred"),
    "a quota that is used up": (
        [*ZONES, quota(requests_cpu="2"), web(5, cpu="1")],
        "raise requests.cpu in ResourceQuota team from 2 to 5",
    ),
    "a quota that smaller pods fit in": (
        [*ZONES, quota(requests_cpu="2"), web(5, cpu="500m")],
        "lower its cpu request from 500m to 400m",
    ),
    "a limit that has to follow the request": (
        [
            node("n"),
            make("LimitRange", "tight", spec={"limits": [{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}]}),
            web(5, containers=[container(limits={"cpu": "2"}, cpu="1")]),
        ],
        "lower its cpu request from 1 to 800m and its limit to 1600m",
    ),
    "a limit range": (
        [
            *ZONES,
            make("LimitRange", "cap", spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]}),
            web(2, containers=[container(limits={"cpu": "2"}, cpu="500m")]),
        ],
        "lower its cpu limit from 2 to 1",
    ),
}


@pytest.mark.parametrize("name", NEW_WORKLOADS)
def test_some_fix_runs_every_replica_and_each_runs_as_many_as_it_says(name):
    objects, complete = NEW_WORKLOADS[name]
    explanation = advise("deploy/web", objects)
    assert offered(explanation, complete).running == objects[-1]["spec"]["replicas"]
    for fix in explanation.fixes:
        assert (fix.running_before, fix.running) == (planned(objects), planned(patched(objects, fix))), fix
        assert fix.running > fix.running_before or fix.replicas == fix.running


@pytest.mark.parametrize("seed", range(24))
def test_each_fix_of_a_random_workload_runs_as_many_replicas_as_it_says(seed):
    assert broken_promises(seed) == []


def test_a_fix_that_leaves_replicas_pending_says_so_and_comes_after_those_that_do_not(kubenear):
    objects = [node("n"), node("m", cpu="1", unschedulable=True), web(6, cpu="1")]
    explanation = advise("deploy/web", objects)
    assert summaries(explanation)[:3] == ["add a node like n", "lower its cpu request from 1 to 666m", "uncordon m"]
    assert "uncordon m -> m; 5 of 6 replicas run, 1 more" in kubenear("explain", "deploy/web", objects=objects).stdout


def test_nodes_are_added_for_all_the_replicas_and_in_each_zone_if_they_are_spread():
    assert offered(advise("deploy/web", [node("n"), web(11, cpu="1")]), "add").summary == "add 2 nodes like n"
    spread = web(9, cpu="2", topologySpreadConstraints=spread_over(ZONE, "web"))
    added = offered(advise("deploy/web", [*ZONES, spread]), "add")
    assert (added.summary, added.running) == ("add 2 nodes in each of a, b and c", 9)


def test_the_workload_is_not_sent_to_a_pool_that_holds_fewer_of_it():
    nodes = [node("n", {"pool": "a"}), node("m", {"pool": "b"}, cpu="1")]
    explanation = advise("deploy/web", [*nodes, web(5, cpu="1", nodeSelector={"pool": "a"})])
    assert "set the nodeSelector to pool=b" not in summaries(explanation)
    assert explanation.not_offered == (
        "set the nodeSelector to pool=b, since only 1 replica would run, and 4 do without it",
    )


def test_a_larger_quota_is_not_offered_if_no_node_has_room_anyway():
    explanation = advise("deploy/web", [node("n", cpu="2"), quota(requests_cpu="2"), web(3, cpu="1")])
    assert not any("ResourceQuota" in each for each in summaries(explanation))
    assert "no more replicas would run" in explanation.not_offered[0]


def test_a_rollout_that_would_stall_gets_the_strategy_that_it_needs_and_names_the_budget():
    deployment = web(5, affinity=apart("web"))
    objects = [*ZONES, deployment, *pods_of(deployment, "a1", "b1", "c1", None, None)]
    fix = offered(advise("deploy/web", [*objects, budget("web", "web", minAvailable=3)]), "preferred")
    assert fix.summary == "make the pod anti-affinity preferred and set maxUnavailable: 3"
    assert (fix.running_before, fix.running, fix.breaks_budgets) == (3, 5, ("default/web",))
    assert not offered(advise("deploy/web", [*objects, budget("web", "web", minAvailable=2)]), "pref").breaks_budgets


def test_fewer_replicas_are_offered_unless_an_autoscaler_would_undo_that():
    objects = [*ZONES, web(5, affinity=apart("web")), budget("web", "web", minAvailable=4)]
    fix = offered(advise("deploy/web", objects), "replicas")
    assert (fix.summary, fix.node, fix.breaks_budgets) == ("lower replicas from 5 to 3", "", ("default/web",))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = make("HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "minReplicas": 5, "maxReplicas": 9})
    assert not any("replicas" in each for each in summaries(advise("deploy/web", [*objects, scaler])))


def test_a_stateful_sets_pending_pod_has_to_be_deleted_after_the_patch():
    stateful = web(2, kind="StatefulSet", cpu="5")
    fix = advise("web-0", [node("n"), node("m"), stateful, *pods_of(stateful, None)]).fixes[0]
    assert (fix.object, fix.delete_pods, fix.running) == ("StatefulSet/default/web", ("default/web-0",), 2)
    assert fix.then == ("delete the Pending pod web-0, or the patch is not used",)


def test_a_stateful_set_that_cannot_update_past_a_running_pod_needs_that_deleted_too():
    stateful = web(3, kind="StatefulSet", affinity=apart("web"))
    objects = [*ZONES[:2], stateful, *pods_of(stateful, "a1", "b1", None), budget("web", "web", minAvailable=2)]
    fix = offered(advise("web-2", objects), "preferred")
    assert (fix.delete_pods, fix.running) == (("default/web-1", "default/web-2"), 3)
    assert fix.breaks_budgets == ("default/web",)


def test_a_patch_does_not_reach_a_pod_below_the_partition():
    stateful = web(2, kind="StatefulSet", cpu="5")
    stateful["spec"]["updateStrategy"] = {"rollingUpdate": {"partition": 1}}
    fix = advise("web-0", [node("n"), node("m"), stateful, *pods_of(stateful, None)]).fixes[0]
    assert (fix.summary, fix.running) == ("lower its cpu request from 5 to 4 and set the partition to 0", 2)


def test_max_unavailable_is_raised_only_if_the_new_pods_fit_once_the_old_have_left():
    old = pods_of(web(4, cpu="1"), "n", "n", "n", "n")
    grown = web(2, {"maxSurge": 1, "maxUnavailable": 0}, cpu="4")
    explanation = advise("deploy/web", [node("n"), grown, *old[:2], *pods_of(grown, None, revision="2b")])
    assert not any(each.startswith("set maxUnavailable") for each in summaries(explanation))
    nodes = [node("n", cpu="2"), node("m", cpu="1"), node("o", cpu="1")]
    moved = web(3, {"maxSurge": 1, "maxUnavailable": 0}, cpu="1", affinity=apart("web"))
    objects = [*nodes, moved, *pods_of(web(3, cpu="1"), "n", "m", "o"), *pods_of(moved, None, revision="2b")]
    assert summaries(advise("deploy/web", objects))[0] == "set maxUnavailable: 1"


def test_a_pod_of_an_older_template_only_has_to_be_deleted_unless_its_revision_is_the_newest():
    stuck = pods_of(web(1, kind="StatefulSet", nodeSelector={"disk": "nvme"}), None)
    mended = web(1, kind="StatefulSet") | {"status": {"updateRevision": "2b"}}
    (only,) = remedies(advise("web-0", [node("n"), mended, *stuck]))
    assert only.summary == "delete web-0, so that StatefulSet web uses its present template, which has no nodeSelector"
    mended["status"]["updateRevision"] = "1a"
    assert not any("present template" in each for each in summaries(advise("web-0", [node("n"), mended, *stuck])))


def test_a_job_has_to_be_made_again():
    job = workload("Job", "web", pod("web", cpu="5"))
    made = owned(pod("web-x", {"app": "web"}, cpu="5"), "Job", "web")
    assert advise("web-x", [node("n"), job, made]).fixes[0].then == (
        "delete Job web and create it again with the patch",
    )


@pytest.mark.parametrize(
    ("labels", "spec"),
    [
        ({OS: "windows"}, {"os": {"name": "linux"}}),
        ({OS: "windows"}, {}),
        ({OS: "windows"}, {"nodeSelector": {OS: "linux"}}),
        ({"kubernetes.io/arch": "arm64"}, {}),
    ],
)
def test_no_remedy_leads_to_another_platform(labels, spec):
    usual = {OS: "linux", "kubernetes.io/arch": "amd64"}
    nodes = [node("n", usual), node("other", usual | labels, taints=[taint("special")]), pod("hog", cpu="4", on="n")]
    explanation = advise("deploy/web", [*nodes, web(2, cpu="1", **spec)])
    assert summaries(explanation)[0] == "add a node like n"
    assert "other" not in {each.node for each in remedies(explanation)}


def test_a_workload_that_spans_two_architectures_anyway_gets_a_node_of_the_usual_one():
    nodes = [node(name, {"kubernetes.io/arch": arch}) for name, arch in (("m", "arm64"), ("n", "amd64"))]
    found = summaries(advise("deploy/web", [*nodes, web(9, cpu="1")]))
    assert found[:2] == ["add a node like n", "lower its cpu request from 1 to 800m"]


def test_no_fix_starts_a_second_pod_on_a_disk_that_one_holds():
    nodes = [node("n", zone="a", cpu="1"), node("m", zone="a", taints=[taint("spare")]), *zonal_volume("data", "a")]
    explanation = advise("deploy/web", [*nodes, web(2, cpu="1", volumes=mounting("data"), affinity=apart("web"))])
    assert "tolerate spare:NoSchedule" not in summaries(explanation)
    assert any("Multi-Attach" in each for each in explanation.not_offered)


@pytest.mark.parametrize(
    ("key", "state", "first"),
    [
        ("node.cilium.io/agent-not-ready", "still starting", "wait until n has finished starting"),
        ("disk.csi.example.com/agent-not-ready", "still starting", "wait until n has finished starting"),
        ("startup-taint.cluster-autoscaler.kubernetes.io/x", "still starting", "wait until n has finished starting"),
        ("ToBeDeletedByClusterAutoscaler", "being removed", "add a node like n"),
        ("karpenter.sh/disrupted", "being removed", "add a node like n"),
    ],
)
def test_a_taint_of_a_starting_or_leaving_node_is_neither_tolerated_nor_taken_off(key, state, first):
    explanation = advise("deploy/web", [node("n", taints=[taint(key)], unschedulable=state == "being removed"), web(1)])
    assert state in " ".join((explanation.cause.summary, *explanation.cause.facts))
    assert (explanation.fixes, summaries(explanation)[0]) == ((), first)


def test_a_pod_that_tolerates_everything_is_not_shrunk_to_fit_a_leaving_node():
    nodes = [node("n", cpu="1"), node("leaving", cpu="3", taints=[taint("karpenter.sh/disrupted")])]
    explanation = advise("p", [*nodes, pod("p", cpu="4", tolerations=[{"operator": "Exists"}])])
    assert "leaving" not in {each.node for each in remedies(explanation)}


def test_a_shortage_is_answered_with_a_node_before_another_teams_pool():
    database = node("db", cpu="32", taints=[taint("dedicated", "database")])
    found = summaries(advise("deploy/web", [node("n"), database, web(5, cpu="1")]))
    assert found[:2] == ["add a node like n", "lower its cpu request from 1 to 800m"]
    assert found.index("tolerate dedicated=database:NoSchedule") > found.index("lower replicas from 5 to 4")
    assert summaries(advise("deploy/web", [database, web(5, cpu="1")]))[0] == "tolerate dedicated=database:NoSchedule"


def test_the_taint_that_guards_a_nodes_devices_is_tolerated_and_never_taken_off():
    gpu = node("g", extra={"a.io/gpu": "1"}, taints=[taint("a.io/gpu")])
    objects = [gpu, pod("p", containers=[container(limits={"a.io/gpu": "1"})])]
    explanation = advise("p", objects, disable_admission_plugins="ExtendedResourceToleration")
    assert summaries(explanation)[0] == "tolerate a.io/gpu:NoSchedule"
    assert "Node/g" not in {each.object for each in explanation.fixes}


def test_a_daemon_set_is_kept_off_a_pool_whose_nodes_are_too_small_for_it():
    nodes = [node("n", {"pool": "main"}), *(node(name, {"pool": "edge"}, cpu="1") for name in ("e1", "e2"))]
    objects = [*nodes, workload("DaemonSet", "web", pod("web", cpu="2"))]
    fix = offered(advise("ds/web", objects), "keep it off")
    assert (fix.summary, fix.replicas) == ("keep it off e1, e2 with the node affinity pool NotIn [edge]", 1)
    assert planned(patched(objects, fix)) == 1


def test_a_rollouts_pod_is_mended_in_the_rollout_and_stays_in_its_service():
    rollout = web(3, kind="Rollout", affinity=apart("web", ZONE))
    service = make("Service", "web", spec={"selector": {"app": "web"}})
    others = [node("a2", zone="a"), *ZONES[:2], service, *pods_of(rollout, "a1", "b1", None)]
    explanation = advise("web-1a-2", [rollout, *others])
    assert {each.object for each in explanation.fixes} == {"Rollout/default/web"}
    without = advise("web-1a-2", others)
    assert not without.fixes
    assert not any("relabel" in each for each in (*summaries(explanation), *summaries(without)))


def test_a_workload_is_not_relabelled_out_of_its_service():
    deployment = workload("Deployment", "web", pod("web", {"app": "web", "tier": "front"}))
    deployment["spec"]["selector"] = {"matchLabels": {"app": "web"}}
    rule = apart("web")
    next(iter(rule["podAntiAffinity"].values()))[0]["labelSelector"] = {"matchLabels": {"tier": "front"}}
    objects = [node("n"), pod("picky", on="n", affinity=rule), deployment]
    assert "relabel it" in advise("deploy/web", objects).fixes[0].summary
    assert not advise("deploy/web", [*objects, make("Service", "s", spec={"selector": {"tier": "front"}})]).fixes


def test_an_operators_pod_is_mended_in_its_custom_resource():
    stateful = web(1, kind="StatefulSet", cpu="5")
    reference = {"apiVersion": "db.example.com/v1", "kind": "Database", "name": "main", "uid": "1", "controller": True}
    stateful["metadata"]["ownerReferences"] = [reference]
    objects = [node("n"), stateful, *pods_of(stateful, None)]
    explanation = advise("web-0", objects)
    assert not explanation.fixes
    assert "in Database/default/main, lower its cpu request from 5 to 4" in summaries(explanation)
    database = {"apiVersion": "db.example.com/v1", "kind": "Database", "metadata": {"name": "main"}}
    database["spec"] = {"server": {"resources": {"requests": {"cpu": "5"}}}}
    (fix,) = advise("web-0", [*objects, database]).fixes
    assert (fix.object, fix.patch[0]["path"]) == ("Database/default/main", "/spec/server/resources/requests/cpu")


def test_a_preemption_names_the_budget_that_it_breaks_whether_forecast_or_advised():
    objects = [node("n"), pod("db", {"app": "db"}, cpu="4", on="n"), budget("db", "db", minAvailable=1)]
    assert "budget default/db (minAvailable 1)" in advise("p", [*objects, pod("p", cpu="1", priority=5)]).notes[0]
    assert offered(advise("p", [*objects, pod("p", cpu="1")]), "priority").breaks_budgets == ("default/db",)
    objects[-1] = budget("db", "db", minAvailable=0)
    assert not advise("p", [*objects, pod("p", cpu="1", priority=5)]).notes


def test_room_that_a_terminating_pod_holds_is_waited_for():
    leaving = pod("old", cpu="4", on="n")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    explanation = advise("p", [node("n"), leaving, pod("p", cpu="1")])
    assert "on n, 4 cpu is held by old, which is terminating" in explanation.cause.facts
    assert summaries(explanation)[0] == "wait until the terminating old has left"


def test_room_that_a_pending_resize_holds_is_told_as_such():
    held = {"name": "app", "allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "1"}}}
    growing = pod("big", cpu="4", on="n") | {"status": {"phase": "Running", "containerStatuses": [held]}}
    explanation = advise("p", [node("n"), growing, pod("p", cpu="1")])
    assert "on n, big runs with 1 cpu, but its pending resize to 4 is counted" in explanation.cause.facts
    assert summaries(explanation)[0] == "undo the resize of big"


@pytest.mark.parametrize(
    ("fields", "capacity", "fact"),
    [
        ({}, "2", "g has a capacity of 2 a.io/gpu but none allocatable"),
        ({"extra": {"a.io/gpu": "0"}}, None, "a.io/gpu is listed as 0 on g"),
        ({"labels": {"a.io/gpu.present": "true"}}, None, "g has the label a.io/gpu.present=true, yet offers no"),
        ({"extra": {"a.io/gpu.shared": "8"}}, None, "g has a.io/gpu.shared, yet offers no"),
    ],
)
def test_the_signs_of_a_device_that_is_not_offered_are_named(fields, capacity, fact):
    holder = node("g", **fields)
    if capacity:
        holder["status"]["capacity"]["a.io/gpu"] = capacity
    explanation = advise("p", [node("n"), holder, pod("p", containers=[container(limits={"a.io/gpu": "1"})])])
    assert any(fact in each for each in explanation.cause.facts)


def test_a_pod_that_fits_alone_is_told_which_pending_pods_take_its_room(kubenear):
    objects = [node("n"), pod("p", cpu="3"), pod("urgent", cpu="3", priority=5)]
    (note,) = json.loads(kubenear("explain", "p", "-o", "json", objects=objects).stdout)["notes"]
    assert "other pending pods come first (urgent). Then it needs 3 cpu" in note
    assert not advise("urgent", objects).notes


def test_a_quota_is_raised_for_the_other_refused_pods_too_and_for_a_rollout_that_is_under_way():
    mine, other = web(2, cpu="1"), workload("Deployment", "other", pod("other", cpu="1"), replicas=2)
    mine["metadata"]["uid"] = "in-the-cluster"
    fix = advise("deploy/web", [*ZONES, quota(requests_cpu="1"), mine, other, *pods_of(mine, "a1")]).fixes[0]
    assert (fix.summary, fix.running) == ("raise requests.cpu in ResourceQuota team from 1 to 4", 2)
    grown = web(3, {"maxSurge": 0, "maxUnavailable": 1}, cpu="2")
    newest = owned(web(1, kind="ReplicaSet", cpu="2"), "Deployment", "web")
    newest["metadata"]["name"] = "web-2b"
    objects = [*ZONES, quota(requests_cpu="3"), grown, newest, *pods_of(web(3, cpu="1"), "a1", "b1")]
    # The last old pod is still terminating when the third new one is made.
    assert advise("deploy/web", objects).fixes[0].summary == "raise requests.cpu in ResourceQuota team from 3 to 7"


def test_no_rollout_is_advised_that_hands_the_workloads_room_to_a_pending_pod():
    deployment = web(2, {"maxSurge": 0, "maxUnavailable": 2}, cpu="3")
    deployment["metadata"]["uid"] = "in-the-cluster"
    objects = [node("n"), deployment, *pods_of(deployment, "n", None)]
    assert "lower its cpu request from 3 to 2" in summaries(advise("deploy/web", objects))
    waiting = pod("waiting", cpu="4", priority=1, preemptionPolicy="Never")
    assert "lower its cpu request from 3 to 2" not in summaries(advise("deploy/web", [*objects, waiting]))


def test_a_quota_is_raised_for_the_rest_of_a_stateful_sets_update_and_replicas_are_not_lowered_during_one():
    grown = web(3, kind="StatefulSet", cpu="2")
    objects = [*ZONES, quota(requests_cpu="3"), grown, *pods_of(web(3, kind="StatefulSet", cpu="1"), "a1", "b1")]
    assert summaries(advise("sts/web", objects))[0] == "raise requests.cpu in ResourceQuota team from 3 to 6"
    assert not any("lower replicas" in each for each in summaries(advise("sts/web", objects)))
