"""`kubenear run` against a real API server."""

import json
from collections import Counter

import pytest

from tests.conftest import ROOT
from tests.support.control_plane import address, path_of, until
from tests.support.live import CHART, Running, bound, event, node_of, ours, waiting
from tests.support.objects import HOST, RACK, REQUIRED, config_map, make, matrix, node, pod

NEAR_RACK_07 = {"affinity": f"{RACK}=rack-07", "max-distance": "1"}
RACKS = matrix(("rack-07", "rack-12", 1), ("rack-07", "rack-30", 4), version="v7")


def racks():
    return [node(f"in-{rack}", rack=f"rack-{rack}", cpu="1") for rack in ("07", "12", "30")]


def test_a_pod_takes_its_rack_then_the_next_then_waits_and_is_bound_when_room_appears(plane, start):
    plane.create(*racks(), config_map(RACKS))
    start()
    first, second, third = (ours(name, cpu="1", near=NEAR_RACK_07) for name in ("first", "second", "third"))
    plane.create(first)
    assert node_of(plane, first) == "in-07"
    plane.create(second)
    assert node_of(plane, second) == "in-12"
    annotations = bound(plane, second)["metadata"]["annotations"]
    assert annotations["scheduler.topology/placed-distance"] == "1"
    assert annotations["scheduler.topology/placed-matrix-version"] == "v7"
    plane.create(third)
    condition = waiting(plane, third)
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert condition["message"] == (
        "0/3 nodes are available: 1 node(s) exceeded the pod's max topology distance, 2 Insufficient cpu."
    )
    plane.delete(first)
    assert node_of(plane, third) == "in-07"


def test_a_burst_fills_the_nodes_exactly_counting_other_schedulers_pods_and_bindings_in_flight(plane, start):
    plane.create(*(node(f"n{number}", cpu="10") for number in range(8)), pod("theirs", cpu="7", on="n0"))
    plane.create(pod("not-ours", cpu="1"), *(ours(f"p{number}", cpu="1") for number in range(90)))
    start()

    def settled():
        pods = plane.call("GET", path_of("Pod", "default"))["items"]
        mine = [each for each in pods if each["spec"]["schedulerName"] == "kubenear"]
        return all(each["status"].get("conditions") for each in mine) and mine

    counts = Counter(each["spec"].get("nodeName") for each in until(settled, "every pod to be decided"))
    assert counts == {"n0": 3, None: 17, **{f"n{number}": 10 for number in range(1, 8)}}
    assert "nodeName" not in plane.get(pod("not-ours"))["spec"]


def test_the_higher_priority_takes_the_last_room(plane, start):
    plane.create(node("n", cpu="1"), make("PriorityClass", "high", value=5))
    plane.create(ours("early", cpu="1"), ours("urgent", cpu="1", priorityClassName="high"))
    start()
    assert node_of(plane, pod("urgent")) == "n"
    assert waiting(plane, pod("early"), "Insufficient cpu")


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        ({"cpu": "8"}, lambda plane: plane.create(node("new", cpu="8"))),
        ({"nodeSelector": {"disk": "ssd"}}, lambda plane: plane.kubectl("label", "node", "n", "disk=ssd")),
        (
            {"cpu": "4"},
            lambda plane: plane.call("PATCH", f"{address(pod('old'))}/status", {"status": {"phase": "Succeeded"}}),
        ),
        (
            {
                "affinity": {
                    "podAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db"}}}]}
                }
            },
            lambda plane: plane.create(ours("db", {"app": "db"})),
        ),
        (
            {"near": {"max-distnace": "1"}},
            lambda plane: plane.kubectl("annotate", "pod", "p", "scheduler.topology/max-distnace-"),
        ),
    ],
    ids=["a node joins", "a label changes", "a pod finishes", "a wanted pod arrives", "an annotation is mended"],
)
def test_a_waiting_pod_is_bound_when(plane, start, spec, change):
    plane.create(node("n"), pod("old", cpu="1", on="n"), ours("p", **spec))
    start()
    waiting(plane, pod("p"))
    change(plane)
    assert node_of(plane, pod("p")) in ("n", "new")


def test_a_gated_pod_is_left_alone_until_its_gate_is_lifted(plane, start):
    plane.create(node("n"), ours("gated", schedulingGates=[{"name": "example.com/hold"}]), ours("free"))
    start()
    bound(plane, pod("free"))
    assert waiting(plane, pod("gated"))["reason"] == "SchedulingGated"
    plane.call("PATCH", address(pod("gated")), {"spec": {"schedulingGates": None}})
    assert node_of(plane, pod("gated")) == "n"


def test_what_it_cannot_do_is_refused_by_name_and_stops_no_other_pod(plane, start):
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    plane.create(
        node("n"), ours("dra", resourceClaims=claims), ours("odd", near={"affinity": "\x1b[31m\nred"}), ours("plain")
    )
    scheduler = start("--log-format=text")
    assert waiting(plane, pod("dra"), '"gpu" not found')
    assert waiting(plane, pod("odd"), "scheduler.topology/affinity")
    assert node_of(plane, pod("plain")) == "n"
    assert "\x1b" not in scheduler.log


def test_a_broken_matrix_holds_up_only_the_pods_that_need_it_and_never_replaces_a_good_one(plane, start):
    plane.create(*racks()[1:], config_map("{oops"), ours("near", near=NEAR_RACK_07), ours("plain"))
    scheduler = start()
    assert waiting(plane, pod("near"), "ConfigMap/kube-system/topology-matrix is not valid")
    bound(plane, pod("plain"))
    plane.call("PUT", address(config_map("")), config_map(RACKS))
    assert node_of(plane, pod("near")) == "in-12"
    plane.call("PUT", address(config_map("")), config_map(matrix(("rack-07", "rack-12", -1))))
    until(lambda: "stays in force" in event(plane, config_map(""), "MatrixRejected")["note"], "the second Event")
    assert "the last good one stays in force" in scheduler.log
    assert scheduler.metric("kubenear_matrix_valid") == 0
    assert scheduler.metric('kubenear_matrix_info{source="ConfigMap",version="v7"}') == 1
    plane.create(ours("later", near=NEAR_RACK_07))
    assert node_of(plane, pod("later")) == "in-12"


def test_a_topology_matrix_installed_later_outranks_the_config_map(plane, start):
    plane.create(*racks()[2:], config_map(RACKS), ours("near", near=NEAR_RACK_07))
    start()
    waiting(plane, pod("near"), "exceeded")
    crd = ROOT / "deploy/topologymatrix-crd.yaml"
    plane.kubectl("apply", "-f", crd)
    try:
        plane.kubectl("wait", "--for=condition=Established", "-f", crd)
        plane.create(make("TopologyMatrix", "default", spec=matrix(("rack-07", "rack-30", 0.5), version="v8")))
        annotations = bound(plane, pod("near"))["metadata"]["annotations"]
        assert annotations["scheduler.topology/placed-distance"] == "0.5"
        assert annotations["scheduler.topology/placed-matrix-version"] == "v8"
        resource = make("TopologyMatrix", "default")
        assert until(lambda: plane.get(resource).get("status"), "a status")["conditions"][0]["status"] == "True"
        plane.call("PATCH", address(resource), {"spec": matrix(("rack-07", "rack-07", 1), version="v9")})
        status = until(lambda: (now := plane.get(resource)["status"])["observedGeneration"] == 2 and now, "a status")
        assert (status["activeVersion"], status["conditions"][0]["status"]) == ("v8", "False")
        assert "distance to itself" in status["conditions"][0]["message"]
        assert event(plane, resource, "MatrixRejected")["type"] == "Warning"
    finally:
        plane.kubectl("delete", "-f", crd)


def test_it_carries_on_after_the_api_server_restarts(plane, start):
    plane.create(node("n", cpu="1"), pod("old", cpu="1", on="n"), ours("p", cpu="1"))
    start()
    waiting(plane, pod("p"))
    plane.stop(plane.api_server)
    plane.start_api_server()
    plane.delete(pod("old"))
    assert node_of(plane, pod("p")) == "n"


def test_a_restart_does_not_rewrite_a_condition_that_still_holds(plane, start):
    plane.create(node("n"), ours("large", cpu="9"))
    first = start()
    waiting(plane, pod("large"))
    version = plane.get(pod("large"))["metadata"]["resourceVersion"]
    first.stop()
    second = start()
    plane.create(ours("small"))
    bound(plane, pod("small"))
    assert plane.get(pod("large"))["metadata"]["resourceVersion"] == version
    assert "large waits" not in second.log


def test_it_serves_health_and_metrics_and_takes_another_name(plane, start):
    plane.create(node("n"), pod("a", schedulerName="other"), pod("b", cpu="9", schedulerName="other"))
    scheduler = start("--scheduler-name=other", "--leader-elect=false")
    scheduler.logs("bound default/a to n")
    waiting(plane, pod("b"))
    assert scheduler.ask("/healthz") == scheduler.ask("/readyz") == (200, "ok\n")
    assert scheduler.metric('scheduler_schedule_attempts_total{profile="other",result="scheduled"}') == 1
    assert scheduler.metric('scheduler_pending_pods{queue="unschedulable"}') == 1
    assert scheduler.metric("scheduler_pod_scheduling_attempts_count") == 1
    (line,) = (each for each in map(json.loads, scheduler.log.splitlines()) if each.get("event") == "Scheduled")
    assert (line["level"], line["pod"], line["node"]) == ("info", "default/a", "n")


def test_without_rights_it_exits_with_the_servers_words(plane, tmp_path):
    plane.kubectl("create", "serviceaccount", "nobody", check=False)
    scheduler = Running(plane.write_kubeconfig("nobody", plane.token_of("nobody", "default")), tmp_path / "log", "run")
    assert scheduler.process.wait(30) == 2
    assert "error: the API server answered 403: nodes is forbidden" in scheduler.log


def test_events_tell_of_a_pods_wait_and_of_its_binding(plane, start):
    plane.create(node("small", cpu="1"), ours("p", cpu="2"))
    start()
    failed = event(plane, pod("p"), "FailedScheduling")
    assert (failed["type"], failed["action"], failed["reportingController"]) == ("Warning", "Scheduling", "kubenear")
    assert failed["note"] == "0/1 nodes are available: 1 Insufficient cpu."
    plane.create(node("large"))
    assert event(plane, pod("p"), "Scheduled")["note"] == "Successfully assigned default/p to large"


def test_deleting_the_matrix_returns_to_label_distances_with_an_event(plane, start):
    plane.create(
        *racks()[2:], node("full", rack="rack-07", cpu="0"), config_map(RACKS), ours("p", cpu="1", near=NEAR_RACK_07)
    )
    start()
    waiting(plane, pod("p"), "exceeded")
    gone = plane.get(config_map(""))
    plane.delete(gone)
    assert node_of(plane, pod("p")) == "in-30"
    assert "distances come from labels" in event(plane, gone, "MatrixRemoved")["note"]


def test_a_dry_run_decides_with_the_right_to_read_and_writes_nothing(plane, tmp_path):
    plane.helm("install", "dry", CHART, "--skip-crds", "--set=scheduler.dryRun=true")
    try:
        spec = plane.get(make("Deployment", "dry-kubenear"))["spec"]["template"]["spec"]
        plane.create(node("n", cpu="2"), make("PriorityClass", "high", value=5), pod("old", cpu="1", on="n"))
        plane.create(ours("a", cpu="1", priorityClassName="high"), ours("b", cpu="1", priorityClassName="high"))
        before = plane.pods()
        kubeconfig = plane.write_kubeconfig("dry", plane.token_of("dry-kubenear", "default"))
        scheduler = Running(kubeconfig, tmp_path / "log", *spec["containers"][0]["args"])
        try:
            scheduler.logs("would bind default/a to n")
            scheduler.logs("would evict default/old from n for default/b")
        finally:
            assert scheduler.stop() == 0
        assert plane.pods() == before
        assert "warning" not in scheduler.log
    finally:
        plane.helm("uninstall", "dry")


def test_with_only_the_rights_to_bind_it_says_what_it_goes_without_and_binds(plane, tmp_path):
    kinds = "ns,nodes,pvc,pv,pods,rc,svc,rs,sts,csidrivers,csinodes,csistoragecapacities,sc,volumeattachments,cm"
    plane.kubectl("create", "serviceaccount", "modest")
    for name, verbs, resources in (("a", "list,watch", kinds), ("b", "create,patch", "pods/binding,pods/status")):
        plane.kubectl("create", "clusterrole", f"modest-{name}", f"--verb={verbs}", f"--resource={resources}")
        binding = f"--clusterrole=modest-{name}", "--serviceaccount=default:modest"
        plane.kubectl("create", "clusterrolebinding", f"modest-{name}", *binding)
    plane.create(node("n"), ours("p"))
    scheduler = Running(plane.write_kubeconfig("modest", plane.token_of("modest", "default")), tmp_path / "log", "run")
    try:
        assert node_of(plane, pod("p")) == "n"
        for warning in ("no leader election", "preemption is off", "cannot write an Event"):
            scheduler.logs(warning)
    finally:
        assert scheduler.stop() == 0


def test_a_kubeconfig_without_an_authority_trusts_the_systems_and_only_those(plane, tmp_path, monkeypatch):
    config = json.loads(plane.kubeconfig.read_text())
    del config["clusters"][0]["cluster"]["certificate-authority"]
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    for file, words in ((plane.directory / "apiserver.crt", "ready: "), (tmp_path / "none", "is not trusted")):
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        running = Running(tmp_path / "kubeconfig", tmp_path / "log", "run", "--dry-run")
        try:
            running.logs(words)
        finally:
            running.stop()
