"""Training jobs that already run: with the objects that they have made, in dumps and in snapshots."""

import json
from itertools import combinations

import pytest

from kubenear.manifests.kinds import find_kind
from kubenear.manifests.snapshot import Recorder
from tests.support import training as t
from tests.support.objects import container, node, owned, pod, workload
from tests.support.offline import inventory_of

INDEX = "batch.kubernetes.io/job-completion-index"


def pending(*objects):
    return [each.name for each in inventory_of(list(objects)).pods if each.pending]


def child_of(parent, child):
    reference = {"apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": parent["metadata"]["name"]}
    child["metadata"]["ownerReferences"] = [reference | {"uid": "u", "controller": True}]
    return child


def running_job_set(top=None):
    labels = {f"{t.JOB_SET}jobset-name": "s", f"{t.JOB_SET}replicatedjob-name": "node"}
    job_set = t.job_set("s", t.replicated_job("node", pods=2))
    job = workload("Job", "s-node-0", pod("x", labels), parallelism=2, completions=2, completionMode="Indexed")
    pods = [child_of(job, pod(f"s-node-0-{n}-abcde", labels | {INDEX: str(n)}, on="n")) for n in range(2)]
    return [child_of(top, job_set) if top else job_set, child_of(job_set, job)], pods


def running_train_job():
    top = t.train_job("s", "r", {"numNodes": 2})
    children, pods = running_job_set(top)
    return [top, *children], pods


def running_leader_worker_set():
    top, name = t.leader_worker_set("s"), {f"{t.LWS}name": "s"}
    of_leader, of_worker = name | {f"{t.LWS}worker-index": "0"}, name | {f"{t.LWS}group-index": "0"}
    leaders = child_of(top, workload("StatefulSet", "s", pod("x", of_leader)))
    leader = child_of(leaders, pod("s-0", of_leader, on="n"))
    workers = child_of(leader, workload("StatefulSet", "s-0", pod("x", of_worker), ordinals={"start": 1}))
    return [top, leaders, workers], [leader, child_of(workers, pod("s-0-1", of_worker, on="n"))]


def running_mpi_job():
    top = t.mpi_job("s", workers=1)
    labels = {f"{t.KUBEFLOW}job-name": "s", f"{t.KUBEFLOW}operator-name": "mpi-operator"}
    of_launcher = labels | {f"{t.KUBEFLOW}job-role": "launcher"}
    job = child_of(top, workload("Job", "s-launcher", pod("x", of_launcher)))
    worker = child_of(top, pod("s-worker-0", labels | {f"{t.KUBEFLOW}job-role": "worker"}, on="n"))
    return [top, job], [worker, child_of(job, pod("s-launcher-abcde", of_launcher, on="n"))]


def running_ray_job():
    top = t.ray_job("s", t.worker_group("g", replicas=1)) | {"status": {"rayClusterName": "s-xyzzy"}}
    cluster = child_of(top, t.ray_cluster("s-xyzzy", t.worker_group("g", replicas=1)))
    job = child_of(top, workload("Job", "s"))
    pods = [child_of(job, pod("s-abcde", {"batch.kubernetes.io/job-name": "s"}, on="n"))]
    for group, node_type in (("headgroup", "head"), ("g", "worker")):
        labels = {"ray.io/cluster": "s-xyzzy", "ray.io/group": group, "ray.io/node-type": node_type}
        pods.append(child_of(cluster, pod(f"s-xyzzy-{node_type}-abcde", labels, on="n")))
    return [top, cluster, job], pods


@pytest.mark.parametrize(
    "running", [running_job_set, running_train_job, running_leader_worker_set, running_mpi_job, running_ray_job]
)
def test_a_dump_adds_only_the_lost_pod_whichever_objects_between_it_holds(running):
    (top, *between), pods = running()
    for count in range(len(between) + 1):
        for kept in combinations(between, count):
            assert pending(t.runtime("r"), top, *kept, *pods) == []
            assert len(pending(t.runtime("r"), top, *kept, *pods[:-1])) == 1
            assert len(pending(t.runtime("r"), top, *kept)) == len(pods)


def test_a_train_job_whose_job_set_is_there_needs_no_runtime():
    objects, pods = running_train_job()
    assert pending(*objects, pods[0]) == ["s-node-0-1"]


def test_a_replacement_takes_the_index_that_is_neither_held_nor_completed():
    job = workload("Job", "j", parallelism=2, completions=9, completionMode="Indexed")
    status = {"status": {"succeeded": 3, "completedIndexes": "0,2-3"}}
    inventory = inventory_of([job | status, owned(pod("j-1-abcde", {INDEX: "1"}, on="n"), "Job", "j")])
    assert [each.labels[INDEX] for each in inventory.pods if each.pending] == ["4"]


def test_what_has_finished_is_not_made_again():
    job_set = t.job_set("j", t.replicated_job("a"), t.replicated_job("b"))
    assert pending(job_set | {"status": {"replicatedJobsStatus": [{"name": "a", "succeeded": 1}]}}) == ["j-b-0-0"]
    assert pending(t.pytorch_job("p") | {"status": {"replicaStatuses": {"Worker": {"succeeded": 2}}}}) == ["p-master-0"]
    failed = {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    assert not pending(job_set | failed, t.mpi_job("m") | failed, t.train_job("t", "absent") | failed)
    assert not pending(t.ray_job("r") | {"status": {"jobDeploymentStatus": "Complete"}})
    assert not pending(t.volcano_job("v", t.task("a")) | {"status": {"state": {"phase": "Completed"}}})


def snapshot_of(objects):
    recorder = Recorder()
    copies = json.loads(json.dumps(objects))
    entries = [recorder.read(find_kind(each["kind"], each["apiVersion"]), each)[0] for each in copies]
    return recorder.snapshot(entries, [], "2026-01-01T00:00:00Z")


def test_a_snapshot_gives_the_same_pods_and_keeps_no_environment():
    source = pod("x", containers=[container("node", cpu="1") | {"env": [{"name": "TOKEN", "value": "hunter2"}]}])
    objects = t.one_of_each(source)
    snapshot = snapshot_of(objects)
    assert inventory_of(snapshot).pods == inventory_of(objects).pods
    assert b"hunter2" not in snapshot


@pytest.mark.parametrize(("image", "count"), [("app:1", 0), ("app:2", 2)])
def test_a_file_that_changes_a_template_is_planned_whole_and_once(kubenear, tmp_path, image, count):
    objects, pods = running_train_job()
    (tmp_path / "snapshot.json").write_bytes(
        snapshot_of([node("n"), t.runtime("r"), *objects, *pods[: 2 - count // 2]])
    )
    changed = t.train_job("s", "r", {"numNodes": 2, "image": image})
    result = kubenear("plan", "-o", "json", "-f", tmp_path / "snapshot.json", objects=[changed])
    assert len(json.loads(result.stdout)["pods"]) == count


def test_a_job_of_the_cluster_that_cannot_be_read_makes_no_pods(kubenear):
    snapshot = snapshot_of([node("n"), t.pytorch_job("s", pod("x", cpu="lots"))])
    result = kubenear("plan", "-f", "-", stdin=snapshot)
    assert "No pod is pending" in result.stdout and "PyTorchJob/default/s (it cannot be read)" in result.stdout


def test_capacity_grows_a_job_set_beyond_the_jobs_that_it_has(kubenear):
    objects, pods = running_job_set()
    result = kubenear("whatif", "capacity", "jobset/s", "-o", "json", objects=[node("n", pods="7"), *objects, *pods])
    assert json.loads(result.stdout)["more"] == 5
