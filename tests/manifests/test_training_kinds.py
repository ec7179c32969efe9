"""The pods that each training controller makes: their names, owners and labels, and what is added to them."""

import hashlib

import pytest

from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.manifests.readers.field import Field, Origin, Reading
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.snapshot_fields import essentials
from kubenear.manifests.syntax.document import Document
from kubenear.model.network import DeclaredGroup, WorkloadSize
from kubenear.model.resources import demand_of
from tests.support import training as t
from tests.support.objects import RACK, container, node, pod, workload
from tests.support.offline import inventory_of, nodes_of, plan, read

JOB_SET_EXCLUSIVE = {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
LWS_EXCLUSIVE = {f"{t.LWS}exclusive-topology": RACK}
AFTER_A = [{"name": "a", "status": "Complete"}]
WHOLE_NODE = pod("x", cpu="4")


def made(*objects):
    return {each.name: each for each in inventory_of(list(objects)).pods if each.pending}


def requests(one):
    return dict(demand_of(one.spec.resources).requests)


def racks(count, size):
    return [node(f"r{rack}n{host}", rack=f"r{rack}") for rack in range(count) for host in range(size)]


@pytest.mark.parametrize(
    ("objects", "owners"),
    [
        (
            [t.job_set("s", t.replicated_job("a"), t.replicated_job("b", pods=2, replicas=2))],
            "s-a-0-0:Job/s-a-0 s-b-0-0:Job/s-b-0 s-b-0-1:Job/s-b-0 s-b-1-0:Job/s-b-1 s-b-1-1:Job/s-b-1",
        ),
        (
            [t.leader_worker_set("s", replicas=2)],
            "s-0:StatefulSet/s s-0-1:StatefulSet/s-0 s-1:StatefulSet/s s-1-1:StatefulSet/s-1",
        ),
        ([t.pytorch_job("s", workers=1)], "s-master-0:PyTorchJob/s s-worker-0:PyTorchJob/s"),
        ([t.mpi_job("s", workers=1)], "s-launcher-0:Job/s-launcher s-worker-0:MPIJob/s"),
        ([t.mpi_job("s", workers=1, version="v1")], "s-launcher:MPIJob/s s-worker-0:MPIJob/s"),
        ([t.train_job("s", "r", {"numNodes": 2}), t.runtime("r")], "s-node-0-0:Job/s-node-0 s-node-0-1:Job/s-node-0"),
        ([t.ray_cluster("s", t.worker_group("g", replicas=1))], "s-head:RayCluster/s s-g-worker-0:RayCluster/s"),
        ([t.ray_job("s")], "s-head:RayCluster/s s-0:Job/s"),
        ([t.ray_job("s", submissionMode="HTTPMode")], "s-head:RayCluster/s"),
        ([t.volcano_job("s", t.task("a"), t.task(""))], "s-a-0:Job/s s-default1-0:Job/s"),
    ],
)
def test_pods_have_their_controllers_names_and_owners(objects, owners):
    assert [f"{name}:{each.owner.kind}/{each.owner.name}" for name, each in made(*objects).items()] == owners.split()


def test_a_job_set_numbers_its_jobs_in_their_replicated_job_their_group_and_the_whole():
    jobs = t.replicated_job("a", replicas=2), t.replicated_job("b", groupName="g"), t.replicated_job("c", pods=2)
    labels = made(t.job_set("s", *jobs))["s-c-0-1"].labels
    expected = {"job-index": "0", "job-global-index": "3", "job-group-index": "2", "global-replicas": "4"}
    assert {key: labels[t.JOB_SET + key] for key in expected} == expected
    assert labels[f"{t.JOB_SET}job-key"] == hashlib.sha1(b"default/s-c-0").hexdigest()
    assert labels["batch.kubernetes.io/job-completion-index"] == "1"


@pytest.mark.parametrize(
    ("size", "kind", "indexes"),
    [(4, "LeaderWorker", "0 0 1 1"), (5, "LeaderWorker", "0 0 0 1 1"), (5, "LeaderExcluded", "- 0 0 1 1")],
)
def test_a_leader_worker_set_fills_its_subgroups(size, kind, indexes):
    policy = {"subGroupPolicy": {"subGroupSize": 2, "subGroupPolicyType": kind}}
    pods = made(t.leader_worker_set("s", size=size, group=policy)).values()
    assert [each.labels.get(f"{t.LWS}subgroup-index", "-") for each in pods] == indexes.split()
    assert [each.labels[f"{t.LWS}worker-index"] for each in pods] == list(map(str, range(size)))
    assert {each.labels[f"{t.LWS}group-key"] for each in pods} == {hashlib.sha1(b"default/s-0").hexdigest()}


def test_a_launcher_that_works_too_takes_rank_0():
    pods = made(t.mpi_job("s", runLauncherAsWorker=True)).values()
    assert [each.labels[f"{t.KUBEFLOW}replica-index"] for each in pods] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({}, 0),
        ({"replicas": 1, "minReplicas": 2}, 2),
        ({"replicas": 9, "maxReplicas": 3}, 3),
        ({"replicas": 2, "numOfHosts": 4}, 8),
        ({"replicas": 2, "minReplicas": 2, "suspend": True}, 0),
    ],
)
def test_a_ray_worker_group_keeps_within_its_bounds(fields, count):
    assert len(made(t.ray_cluster("s", t.worker_group("g", **fields)))) == 1 + count


def test_injected_containers_count():
    small = pod("x", cpu="10m")
    ray = made(t.ray_cluster("s", t.worker_group("g", small, replicas=1), head=small, enableInTreeAutoscaling=True))
    assert [requests(each)["cpu"] for each in ray.values()] == [510, 200]
    assert requests(made(t.ray_job("s", head=small, submissionMode="SidecarMode"))["s-head"])["cpu"] == 510
    assert [requests(each)["cpu"] for each in made(t.pytorch_job("s", small, small, 1)).values()] == [10, 50]
    assert requests(made(t.mpi_job("s", version="v1"))["s-launcher"])["ephemeral-storage"] == 5 << 30


@pytest.mark.parametrize(
    ("source", "size", "late"),
    [
        (workload("Job", "s", parallelism=5, completions=3), 3, 0),
        (workload("CronJob", "s", parallelism=2), 2, 0),
        (workload("StatefulSet", "s", replicas=3), 1, 0),
        (workload("StatefulSet", "s", replicas=3, podManagementPolicy="Parallel"), 3, 0),
        (t.job_set("s", t.replicated_job("a"), t.replicated_job("b", pods=2, replicas=2)), 5, 0),
        (t.job_set("s", t.replicated_job("a"), t.replicated_job("b", pods=2, dependsOn=AFTER_A)), 1, 2),
        (t.job_set("s", t.replicated_job("a", pods=3, replicas=2), annotations=JOB_SET_EXCLUSIVE), 2, 4),
        (t.leader_worker_set("s", size=4, replicas=3), 4, 0),
        (t.leader_worker_set("s", size=4, startupPolicy="LeaderReady"), 1, 3),
        (t.pytorch_job("s"), 3, 0),
        (t.mpi_job("s", launcherCreationPolicy="WaitForWorkersReady"), 2, 1),
        (t.ray_job("s", t.worker_group("g", replicas=5, minReplicas=2, numOfHosts=2)), 5, 1),
        (t.volcano_job("s", t.task("a", replicas=2), t.task("b", dependsOn={"name": ["a"]})), 2, 1),
    ],
)
def test_a_size_counts_the_pods_that_are_made_at_once(source, size, late, monkeypatch):
    # A late pod that is in no group loses its mark, so the pods are looked at before they are put in groups.
    monkeypatch.setattr("kubenear.manifests.controllers.expansion.with_group", lambda each: each)
    inventory = inventory_of([source])
    (found,) = (each for each in inventory.objects if isinstance(each, WorkloadSize) and each.name == "s")
    assert (found.size, sum(each.network.is_late for each in inventory.pods)) == (size, late)


def test_a_size_needs_only_the_fields_that_its_controller_lists():
    def size(controller, item):
        root = Field(item, Document(item), Reading(Origin.SERVER))
        found = controller.read_size(Header(root, root.section("metadata"), "default", "s"))
        assert not root.reading.findings
        return found

    objects = [*t.one_of_each(), workload("Job", "s", parallelism=3), workload("StatefulSet", "s", replicas=2)]
    for controller in (each for each in CONTROLLERS if each.sized_by):
        kind = controller.kind
        item = next(
            each for each in objects if each["kind"] == kind.kind and each["apiVersion"].startswith(f"{kind.group}/")
        )
        assert size(controller, essentials(item, controller.sized_by)) == size(controller, item)


@pytest.mark.parametrize(
    "source",
    [
        t.job_set("s", t.replicated_job("a", pod("x", cpu="1"), pods=3, replicas=3), annotations=JOB_SET_EXCLUSIVE),
        t.leader_worker_set("s", pod("x", cpu="1"), size=3, replicas=3, annotations=LWS_EXCLUSIVE),
    ],
)
def test_exclusive_topology_gives_each_group_a_rack_and_the_group_without_one_no_pod(source):
    placed = list(nodes_of(plan([*racks(2, 3), source])).values())
    used = [{name and name[:2] for name in placed[start : start + 3]} for start in (0, 3, 6)]
    assert used == [{"r0"}, {"r1"}, {None}]


def test_exclusive_subgroups_take_a_rack_each():
    annotations = {f"{t.LWS}subgroup-exclusive-topology": RACK}
    source = t.leader_worker_set("s", size=4, group={"subGroupPolicy": {"subGroupSize": 2}}, annotations=annotations)
    assert [name[:2] for name in nodes_of(plan([*racks(2, 2), source])).values()] == ["r0", "r0", "r1", "r1"]


def test_a_job_set_may_select_nodes_that_were_labelled_for_each_job():
    annotations = {**JOB_SET_EXCLUSIVE, "alpha.jobset.sigs.k8s.io/node-selector": "true"}
    taints = [{"key": "alpha.jobset.sigs.k8s.io/no-schedule", "effect": "NoSchedule"}]
    kept = node("z", {"alpha.jobset.sigs.k8s.io/namespaced-job": "default_s-a-1"}, taints=taints)
    source = t.job_set("s", t.replicated_job("a", replicas=2), annotations=annotations)
    assert nodes_of(plan([node("a"), kept, source])) == {"s-a-0-0": None, "s-a-1-0": "z"}


def test_what_cannot_be_evaluated_is_refused_by_name():
    numa = t.volcano_job("s", t.task("a", topologyPolicy="single-numa-node"))
    assert "topologyPolicy: single-numa-node" in plan([node("n"), numa])["s-a-0"].message
    both = {**LWS_EXCLUSIVE, f"{t.LWS}subgroup-exclusive-topology": "kubernetes.io/hostname"}
    nested = t.leader_worker_set("s", group={"subGroupPolicy": {"subGroupSize": 1}}, annotations=both)
    assert "exclusive-topology together with" in plan([*racks(1, 2), nested])["s-0-1"].message


@pytest.mark.parametrize(
    ("group_by", "placed"), [({}, 3), ({"group-by": f"{t.JOB_SET}jobset-name,{t.JOB_SET}replicatedjob-name"}, 1)]
)
def test_a_later_stage_is_all_or_nothing_with_group_by_and_a_note_says_so(group_by, placed):
    member = pod("x", cpu="4", near={"group-size": "auto", **group_by})
    objects = [*racks(1, 2), t.job_set("s", t.replicated_job("a"), t.replicated_job("b", member, 3, dependsOn=AFTER_A))]
    assert sum(each.node is not None for each in plan(objects).values()) == placed
    assert any("not all or nothing" in each.message for each in read(objects)[1]) == (not group_by)


def test_a_volcano_job_starts_only_at_its_minimum():
    def placed(**spec):
        source = t.volcano_job("s", t.task("a", WHOLE_NODE, 4, **spec.pop("task", {})), **spec)
        return sum(each.node is not None for each in plan([*racks(1, 3), source]).values())

    assert (placed(), placed(minAvailable=3), placed(task={"minAvailable": 2})) == (0, 3, 3)


def test_claims_that_a_controller_makes_are_mounted():
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    user = pod("x", containers=[container() | {"volumeMounts": [{"name": "data", "mountPath": "/d"}]}])
    templates = [{"metadata": {"name": "data"}, "spec": claim}]
    jobs = t.replicated_job("a", user), t.replicated_job("b")
    pods = made(
        t.job_set("j", *jobs, volumeClaimPolicies=[{"templates": templates}]),
        t.leader_worker_set("l", group={"volumeClaimTemplates": templates}),
        t.volcano_job("v", t.task("a"), volumes=[{"volumeClaim": claim}, {"volumeClaimName": "given"}]),
    )
    expected = [["data-j"], [], ["data-l-0"], ["data-l-0-1"], ["v-pvc-0", "given"]]
    assert [each.claims for each in pods.values()] == expected


def test_a_train_job_lays_its_own_values_over_its_runtimes():
    base = pod("x", containers=[container("node", cpu="1", memory="1Gi")], nodeSelector={"a": "1", "b": "1"})
    runtime = t.runtime("r", t.trainer_job(source=base, replicas=3))
    trainer = {"numNodes": 2, "resourcesPerNode": {"requests": {"cpu": "3"}}}
    change = {"spec": {"nodeSelector": {"b": "2"}}}
    targets = {"targetJobs": [{"name": "node"}]}
    for override in (
        {"runtimePatches": [t.runtime_patch("node", change)]},
        {"podTemplateOverrides": [targets | change]},
        {"podSpecOverrides": [targets | change["spec"]]},
    ):
        first, _ = made(t.train_job("s", "r", trainer, **override), runtime).values()
        assert (requests(first), first.spec.node_selector) == ({"cpu": 3000, "memory": 1 << 30}, {"a": "1", "b": "2"})


def test_an_mpi_runtime_counts_a_launcher_that_trains_among_the_nodes():
    policy = {"mlPolicy": {"numNodes": 1, "mpi": {"runLauncherAsNode": True}}, "podGroupPolicy": {"volcano": {}}}
    runtime = t.runtime("r", t.trainer_job("launcher"), t.replicated_job("node"), **policy)
    inventory = inventory_of([runtime, t.train_job("s", "r", {"numNodes": 3})])
    assert [each.name for each in inventory.pods] == ["s-launcher-0-0", "s-node-0-0", "s-node-0-1"]
    assert [each.spec.size for each in inventory.objects if isinstance(each, DeclaredGroup)] == [3]


@pytest.mark.parametrize(
    ("objects", "field", "message"),
    [
        ([t.pytorch_job("s") | {"kind": "PytorchJob"}], "kind", "did you mean PyTorchJob"),
        ([t.job_set("s")], "spec.replicatedJobs", "is required"),
        ([t.job_set("s", t.replicated_job("a", replica=2))], "spec.replicatedJobs[0].replica", "did you mean replicas"),
        ([t.pytorch_job("s", workers="2")], "spec.pytorchReplicaSpecs.Worker.replicas", "remove the quotes"),
        ([t.volcano_job("s", t.task("a"), t.task("a"))], "spec.tasks[1]", "used twice"),
        ([t.train_job("s", "torhc"), t.runtime("torch")], "spec.runtimeRef.name", "did you mean torch"),
        (
            [t.train_job("s", "r", podTemplateOverrides=[{"targetJobs": [{"name": "nod"}]}]), t.runtime("r")],
            "spec.podTemplateOverrides[0].targetJobs[0].name",
            "it has node",
        ),
        ([t.train_job("s", "r", {"resourcesPerNode": {"limits": {"cpu": "x"}}}), t.runtime("r")], "spec", "quantity"),
    ],
)
def test_a_mistake_is_reported_once_with_its_place(objects, field, message):
    (finding,) = read(objects)[1]
    assert (finding.severity, finding.field) == ("error", field) and message in finding.message
