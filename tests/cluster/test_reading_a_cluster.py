"""`plan` and `explain` on a real API server, and on what kubectl prints from it."""

import asyncio
import json
import os

import pytest
import yaml

import kubenear as api
from tests.conftest import ROOT
from tests.support.control_plane import path_of, until
from tests.support.objects import HOST, RACK, REQUIRED, config_map, make, matrix, node, pod, workload


def placements(result):
    return {each["pod"].partition("/")[2]: each["node"] for each in json.loads(result.stdout)["pods"]}


@pytest.fixture
def ask(plane, kubenear):
    return lambda *arguments, **more: kubenear(*arguments, "-o", "json", "--kubeconfig", plane.kubeconfig, **more)


def pods_when(plane, count):
    def listed():
        pods = plane.call("GET", path_of("Pod", "default"))["items"]
        return len(pods) == count and pods

    return until(listed, f"{count} pods")


def test_the_clusters_pending_pods_are_planned_and_nothing_is_written(plane, ask):
    plane.create(node("a", rack="r1", cpu="1"), node("b", rack="r2"), config_map(matrix(("r1", "r2", 3))))
    plane.create(pod("old", cpu="1", on="a"), pod("new", cpu="1", near={"affinity": f"{RACK}=r1"}))
    result = ask("plan")
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(result.stdout)["pods"][0] | {"message": None} == {
        "pod": "default/new", "node": "b", "distance": 3, "message": None, "preemption": None, "devices": []
    }  # fmt: skip
    assert "nodeName" not in plane.get(pod("new"))["spec"]
    assert json.loads(ask("explain", "old").stdout)["current_node"] == "a"


def test_lists_longer_than_a_page_are_read_whole(plane, ask):
    plane.create(*(node(f"n{number}") for number in range(501)), pod("p"))
    assert len(json.loads(ask("explain", "p").stdout)["nodes"]) == 501


def test_real_controllers_pods_leave_their_workloads_nothing_to_add(plane, ask, kubenear, controllers):
    plane.create(node("a"), node("b"), workload("Deployment", "web", replicas=3), workload("DaemonSet", "agent"))
    plane.create(workload("StatefulSet", "db", replicas=2, podManagementPolicy="Parallel"))
    plane.create(workload("Job", "batch", parallelism=2), workload("CronJob", "nightly"))
    real = {each["metadata"]["name"] for each in pods_when(plane, 9)}
    expected = placements(ask("plan"))
    assert expected.keys() == real
    for output in ("yaml", "json"):
        dump = plane.kubectl("get", "nodes,pods,deploy,rs,ds,sts,jobs,svc", "-o", output).stdout
        result = kubenear("plan", "-f", "-", "-o", "json", stdin=dump)
        assert (placements(result), result.stderr) == (expected, "")


def test_live_adds_what_a_file_lacks_and_plans_a_changed_template_whole(plane, ask, controllers):
    apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}]}}
    template = pod("web", cpu="0.5", affinity=apart)
    plane.create(node("a"), node("b"), node("c"), workload("Deployment", "web", template, replicas=2))
    for each, name in zip(pods_when(plane, 2), "ab", strict=True):
        binding = {"metadata": {"name": each["metadata"]["name"]}, "target": {"name": name}}
        plane.call("POST", path_of("Pod", "default", each["metadata"]["name"]) + "/binding", binding)
    scaled = ask("plan", "--live", objects=[workload("Deployment", "web", template, replicas=3)])
    assert placements(scaled) == {"web-0": "c"}
    template["spec"]["containers"][0]["env"] = [{"name": "MODE", "value": "fast"}]
    changed = ask("plan", "--live", objects=[workload("Deployment", "web", template, replicas=3)])
    assert placements(changed) == {"web-0": "a", "web-1": "b", "web-2": "c"}


def test_a_user_who_may_read_little_is_told_so_and_no_distance_is_guessed(plane, kubenear):
    plane.kubectl("create", "serviceaccount", "reader")
    plane.kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=nodes,pods")
    plane.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader")
    kubeconfig = plane.write_kubeconfig("reader", plane.kubectl("create", "token", "reader").stdout.strip())
    plane.create(node("a", rack="r1"), pod("plain"), pod("near", near={"affinity": f"{RACK}=r1"}))
    result = kubenear("plan", "--kubeconfig", kubeconfig, "-o", "json")
    assert placements(result) == {"plain": "a", "near": None}
    assert "may not list ConfigMap/kube-system/topology-matrix" in result.stdout
    assert "you may not list namespaces, services" in result.stderr


def test_of_several_kubeconfigs_the_first_names_the_context(plane, kubenear, monkeypatch, tmp_path):
    (tmp_path / "second").write_text("current-context: elsewhere\n")
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(map(str, (tmp_path / "none", plane.kubeconfig, tmp_path / "second")))
    )
    assert kubenear("plan").stdout == "No pod is pending (0 nodes).\n"
    assert 'there is no context "tset"; did you mean test?' in kubenear("plan", "--context", "tset").stderr


def test_a_wrong_token_is_an_error_that_does_not_show_it(plane, kubenear):
    result = kubenear("plan", "--kubeconfig", plane.write_kubeconfig("thief", "s3cret"))
    assert (result.exit_code, result.stderr) == (2, "error: the API server answered 401: Unauthorized\n")


def test_the_api_works_inside_a_running_event_loop(plane):
    plane.create(node("a"), pod("p"))

    async def notebook_cell():
        return api.explain("p", kubeconfig=plane.kubeconfig)

    assert asyncio.run(notebook_cell()).node == "a"


def test_the_api_server_accepts_every_example(plane):
    """Except one that needs Volcano's definitions."""
    files = [*(ROOT / "examples").glob("*.yaml"), ROOT / "examples/matrix/config-map.yaml"]
    files = [each for each in files if each.name != "volcano-gang.yaml"]
    plane.create(make("Namespace", "shop"))
    result = plane.kubectl("create", "--dry-run=server", *(f"--filename={each}" for each in files))
    documents = [document for each in files for document in yaml.safe_load_all(each.read_text())]
    assert result.stdout.count("created (server dry run)") == sum(len(each.get("items", [each])) for each in documents)
