"""The real API server's version outranks that of its kubelets."""

import json

from tests.support.objects import node


def test_commands_snapshots_and_run_take_the_servers_version(plane, kubenear, start, tmp_path):
    lagging = node("n")
    lagging["status"]["nodeInfo"] = {"kubeletVersion": "v1.33.1"}
    plane.create(lagging)
    live, file = f"--kubeconfig={plane.kubeconfig}", tmp_path / "cluster.json"
    assert kubenear("snapshot", file, live).exit_code == 0
    for source in ([live], ["-f", file]):
        assert json.loads(kubenear("plan", *source, "-o", "json").stdout)["kube_version"] == "1.34"
    saved = json.loads(file.read_text())
    del saved["kubeVersion"]
    assert json.loads(kubenear("plan", "-o", "json", objects=[saved]).stdout)["kube_version"] == "1.33"
    assert "following the scheduler of Kubernetes 1.34" in start().log
    assert "following the scheduler of Kubernetes 1.36" in start("--kube-version=1.36", "--dry-run").log
