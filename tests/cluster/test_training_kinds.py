"""The training kinds on a real API server, with definitions of our own and none of their controllers."""

import json

from tests.support import training as t
from tests.support.marks import CustomKinds
from tests.support.objects import node


def planned(result):
    assert result.stderr == ""
    return sorted(each["pod"].removeprefix("default/") for each in json.loads(result.stdout)["pods"])


def test_installed_kinds_are_planned_and_saved_and_the_rest_cause_no_noise(plane, kubenear, tmp_path):
    job = t.train_job("t", "r", {"numNodes": 2})
    job["spec"]["runtimeRef"]["kind"] = "TrainingRuntime"
    objects = [t.mpi_job("m", workers=1, version="v1"), t.runtime("r", kind="TrainingRuntime"), job]
    objects.append(t.volcano_job("v", t.task("a")))
    expected = ["m-launcher", "m-worker-0", "t-node-0-0", "t-node-0-1", "v-a-0"]
    cluster, snapshot = ("--kubeconfig", plane.kubeconfig), tmp_path / "snapshot.json"
    plane.create(node("n"))
    with CustomKinds(plane) as kinds:
        for each in objects:
            kinds.define(each["apiVersion"], each["kind"])
            kinds.create(each)
        assert planned(kubenear("plan", "-o", "json", *cluster)) == expected
        assert kubenear("snapshot", snapshot, *cluster).exit_code == 0
        assert planned(kubenear("plan", "-o", "json", "-f", snapshot)) == expected
        assert planned(kubenear("plan", "-o", "json", "--live", *cluster, objects=objects)) == expected
        assert "Cause: " in kubenear("explain", "mpijob/m", *cluster).stdout  # The node has no ephemeral storage.

        # kube-scheduler's own user may list nodes and pods, and none of these kinds.
        limited = kubenear("plan", "-o", "json", *cluster, "--as", "system:kube-scheduler")
        assert json.loads(limited.stdout)["pods"] == []
        assert "mpijobs" not in limited.stderr and "trainjobs" not in limited.stderr
