"""`kubenear snapshot` of a real API server."""

import json

from tests.support.control_plane import until
from tests.support.objects import RACK, as_list, config_map, container, matrix, node, pod, workload

SECRET = "hunter2"


def web(password=SECRET, cpu="1"):
    box = container(cpu=cpu) | {
        "env": [{"name": "PASSWORD", "value": password}],
        "command": ["login", SECRET],
        "args": [SECRET],
    }
    box["livenessProbe"] = {"exec": {"command": [SECRET]}}
    template = pod("web", containers=[box], near={"affinity": f"{RACK}=r1"})
    template["metadata"]["annotations"]["note"] = SECRET
    return workload("Deployment", "web", template, replicas=2)


def test_a_snapshot_answers_as_the_cluster_does_and_holds_nothing_that_pods_run(plane, kubenear, controllers, tmp_path):
    plane.create(node("a", rack="r1", cpu="1"), node("b", rack="r2"), config_map(matrix(("r1", "r2", 3))))
    plane.kubectl("apply", "-f", "-", stdin=json.dumps(web()))
    plane.kubectl("create", "secret", "generic", "password", f"--from-literal=it={SECRET}")
    try:
        until(lambda: len(plane.pods()) == 2, "the pods")
        live, file = f"--kubeconfig={plane.kubeconfig}", tmp_path / "cluster.json"
        assert kubenear("snapshot", file, live).exit_code == 0
        assert json.loads(kubenear("snapshot", live).stdout)["objects"] == json.loads(file.read_text())["objects"]
        assert SECRET not in file.read_text() and "last-applied" not in file.read_text()
        for changed, renewed in ((None, False), (web(), False), (web(cpu="2"), True), (web(password="new"), True)):
            given = ["-f", "-"] if changed else []
            answers = [
                kubenear("plan", *source, *given, "-o", "json", stdin=json.dumps(as_list([changed])))
                for source in (["--live", live], ["-f", file])
            ]
            assert (answers[1].exit_code, answers[1].stdout, answers[1].stderr) == (0, answers[0].stdout, "")
            assert ("default/web-0" in answers[1].stdout) == renewed
        assert "only one cluster" in kubenear("plan", "--live", live, "-f", file).stderr
    finally:
        plane.kubectl("delete", "deployment/web", "secret/password")


def test_a_failure_leaves_the_old_file_and_a_missing_right_is_remembered(plane, kubenear, tmp_path):
    plane.kubectl("create", "serviceaccount", "recorder")
    kubeconfig = plane.write_kubeconfig("recorder", plane.token_of("recorder", "default"))
    (file := tmp_path / "cluster.json").write_text("old")
    assert (kubenear("snapshot", file, "--kubeconfig", kubeconfig).exit_code, file.read_text()) == (2, "old")
    plane.kubectl("create", "clusterrole", "recorder", "--verb=list", "--resource=nodes,pods")
    plane.kubectl(
        "create", "clusterrolebinding", "recorder", "--clusterrole=recorder", "--serviceaccount=default:recorder"
    )
    plane.create(node("n", rack="r1"), pod("p", near={"affinity": f"{RACK}=r1"}))
    until(lambda: kubenear("snapshot", file, "--kubeconfig", kubeconfig).exit_code == 0, "the right to apply")
    result = kubenear("plan", "-f", file)
    assert "you may not list namespaces" in result.stderr
    assert "cannot tell whether there is a distance matrix" in result.stdout


def test_room_reads_the_cluster_when_the_file_holds_only_a_pod(plane, kubenear):
    plane.create(node("a", rack="r1"), pod("waiting", cpu="9"))
    result = kubenear("topology", "room", f"--kubeconfig={plane.kubeconfig}", "-o", "json", objects=[pod("p", cpu="1")])
    assert json.loads(result.stdout)["pods"] == 4
