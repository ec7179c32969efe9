"""`explain`, its fixes, `lint` and `whatif` on workloads with several templates, and on suspended and unknown ones."""

import json

import pytest

from tests.support import training as t
from tests.support.fixing import advise, patched
from tests.support.objects import container, node, pod, taint, workload
from tests.support.offline import plan

AUTO = {"group-size": "auto"}
TOO_BIG = pod("x", containers=[container("node", cpu="5")])
CLONE_SET = {
    "apiVersion": "apps.kruise.io/v1alpha1",
    "kind": "CloneSet",
    "metadata": {"name": "web"},
    "spec": {"template": t.template(pod("x", near={"afinity": "node.topology/rack"}, schedulerName="kubenear"))},
}


def answer(kubenear, *arguments, objects):
    return json.loads(kubenear(*arguments, "-o", "json", objects=objects).stdout)


def all_placed(objects):
    return all(each.node for each in plan(objects).values())


@pytest.mark.parametrize(
    ("name", "objects", "path"),
    [
        ("js/s", [t.job_set("s", t.replicated_job("a"), t.replicated_job("b", TOO_BIG))], "/spec/replicatedJobs/1/"),
        ("lws/s", [t.leader_worker_set("s", leader=TOO_BIG)], "/spec/leaderWorkerTemplate/leaderTemplate/"),
        ("pytorchjob/s", [t.pytorch_job("s", TOO_BIG, workers=1)], "/spec/pytorchReplicaSpecs/Worker/"),
        ("mpijob/s", [t.mpi_job("s", launcher=TOO_BIG)], "/spec/mpiReplicaSpecs/Launcher/"),
        ("raycluster/s", [t.ray_cluster("s", head=TOO_BIG, enableInTreeAutoscaling=True)], "/spec/headGroupSpec/"),
        ("rayjob/s", [t.ray_job("s", submitterPodTemplate=t.template(TOO_BIG))], "/spec/submitterPodTemplate/"),
        ("job/s", [t.volcano_job("s", t.task("a", TOO_BIG), schedulerName="default-scheduler")], "/spec/tasks/0/"),
        ("trainjob/s", [t.train_job("s", "r"), t.runtime("r", t.trainer_job(source=TOO_BIG))], "/spec/trainer/"),
    ],
)
def test_a_fix_patches_the_right_template_of_the_top_owner(name, objects, path):
    objects = [*objects, node("n")]
    fix = advise(name, objects).fixes[0]
    assert fix.object == f"{objects[0]['kind']}/default/s" and fix.patch[0]["path"].startswith(path)
    assert all_placed(patched(objects, fix))


def test_a_gang_is_mended_in_all_the_templates_that_need_it():
    member = pod("x", near=AUTO, schedulerName="kubenear")
    objects = [node("n", taints=[taint("gpu")]), t.pytorch_job("s", member, member)]
    fix = advise("pytorchjob/s", objects).fixes[0]
    assert [each["path"].split("/")[3] for each in fix.patch] == ["Master", "Worker"]
    assert all_placed(patched(objects, fix))


def test_a_train_job_is_mended_by_an_override_and_its_runtime_only_where_none_can_do_it():
    tolerant = pod("x", containers=[container("node")], tolerations=[{"key": "a", "operator": "Exists"}])
    objects = [node("n", taints=[taint("a"), taint("b")]), t.runtime("r", t.trainer_job(source=tolerant))]
    objects.append(t.train_job("s", "r"))
    fix = advise("trainjob/s", objects).fixes[0]
    assert fix.patch[0]["path"] == "/spec/runtimePatches" and all_placed(patched(objects, fix))

    wrong = [t.runtime_patch("node", {"spec": {"nodeSelector": {"pool": "gpus"}}})]
    objects = [node("n", {"pool": "gpu"}), t.runtime("r"), t.train_job("s", "r", runtimePatches=wrong)]
    fix = advise("trainjob/s", objects).fixes[0]
    assert fix.patch[0]["path"].startswith("/spec/runtimePatches/0/") and all_placed(patched(objects, fix))

    objects = [node("n"), t.runtime("r", t.replicated_job("data", TOO_BIG), t.trainer_job()), t.train_job("s", "r")]
    assert advise("trainjob/s", objects).fixes[0].object == "ClusterTrainingRuntime/r"


@pytest.mark.parametrize(
    ("name", "objects"),
    [
        ("job/s", [workload("Job", "s", suspend=True)]),
        ("jobset/s", [t.job_set("s", t.replicated_job("a"), suspend=True)]),
        ("mpijob/s", [t.mpi_job("s", runPolicy={"suspend": True})]),
        ("rayjob/s", [t.ray_job("s", suspend=True)]),
        ("trainjob/s", [t.train_job("s", "r", suspend=True), t.runtime("r")]),
    ],
)
def test_a_suspended_job_is_left_out_of_a_plan_and_explained_as_if_resumed(kubenear, name, objects):
    planned = answer(kubenear, "plan", objects=[*objects, node("n")])
    assert not planned["pods"]
    assert [each["object"] for each in planned["left_out"]] == [f"{objects[0]['kind']}/default/s"]
    explanation = advise(name, [*objects, node("n")])
    assert explanation.node == "n" and "as if it were resumed" in explanation.notes[0]


def test_a_resumed_gang_is_judged_whole():
    job = workload("Job", "s", pod("x", cpu="4", near=AUTO, schedulerName="kubenear"), parallelism=2, suspend=True)
    assert advise("job/s", [node("n"), job]).node is None
    assert advise("job/s", [node("n"), node("m"), job]).node is not None


def test_an_unknown_kind_is_named_on_standard_output_and_linted(kubenear):
    assert "Left out: CloneSet/web" in kubenear("plan", objects=[node("n"), CLONE_SET]).stdout
    (finding,) = answer(kubenear, "lint", objects=[CLONE_SET])["findings"]
    assert (finding["rule"], finding["object"]) == ("misspelt-annotation", "CloneSet/web")


def test_a_mistake_in_an_unknown_kind_is_a_finding_but_stops_no_plan(kubenear):
    objects = [node("n"), CLONE_SET | {"spec": {"template": t.template(pod("x", cpu="lots"))}}]
    assert kubenear("plan", objects=objects).exit_code == 0
    assert [each["rule"] for each in answer(kubenear, "lint", objects=objects)["findings"]] == ["invalid-field"]


def test_lint_checks_every_template_once(kubenear):
    objects = t.one_of_each(pod("x", containers=[container("node", memory="512m")]))
    findings = answer(kubenear, "lint", objects=objects)["findings"]
    names = [each["object"].rpartition("/")[2] for each in findings if each["rule"] == "memory-in-millibytes"]
    assert " ".join(sorted(names)) == "js js local lws lws mpi mpi old old pt pt rc rc rj rj rj shared vc"


def test_lint_judges_a_train_job_with_its_overrides(kubenear):
    job = t.train_job("s", "r", {"resourcesPerNode": {"requests": {"cpu": "9"}}})
    (finding,) = answer(kubenear, "lint", objects=[node("n"), t.runtime("r"), job])["findings"]
    assert (finding["rule"], finding["object"]) == ("no-node-fits", "TrainJob/default/s")


@pytest.mark.parametrize(
    ("name", "source", "pods"),
    [
        ("pytorchjob/s", t.pytorch_job("s", pod("x", cpu="2"), pod("x", cpu="100m")), 4),
        ("lws/s", t.leader_worker_set("s", pod("x", cpu="1")), 8),
        ("jobset/s", t.job_set("s", t.replicated_job("a", pod("x", cpu="2", near=AUTO)), suspend=True), 4),
    ],
)
def test_capacity_counts_the_pods_that_scaling_up_would_make(kubenear, name, source, pods):
    forecast = answer(kubenear, "whatif", "capacity", name, objects=[node("n"), node("m"), source])
    assert forecast["placed"] + forecast["more"] == pods


def test_an_outage_names_the_top_owner_and_knows_that_its_pods_keep_their_names(kubenear):
    objects = [node("n", zone="a"), t.pytorch_job("s")]
    (outage,) = answer(kubenear, "whatif", "outage", "topology.kubernetes.io/zone=a", objects=objects)["scenarios"]
    assert "PyTorchJob/default/s" in json.dumps(outage) and "force-deleted" in json.dumps(outage)


@pytest.mark.parametrize(("name", "source"), [("raycluster/s", t.ray_cluster("s")), ("s", t.runtime("s"))])
def test_capacity_refuses_what_cannot_grow(kubenear, name, source):
    result = kubenear("whatif", "capacity", name, objects=[node("n"), source])
    assert result.exit_code == 2 and "has no workers to add to" in result.stderr


def test_a_suspended_job_whose_pods_would_be_rejected_is_an_error(kubenear):
    job = workload("Job", "s", pod("x", priorityClassName="urgent"), suspend=True)
    result = kubenear("explain", "job/s", objects=[node("n"), job])
    assert result.exit_code == 2 and "no PriorityClass" in result.stderr


def test_a_job_that_runs_in_another_cluster_is_left_out(kubenear):
    here = t.job_set("here", t.replicated_job("a"), managedBy="jobset.sigs.k8s.io/jobset-controller")
    away = t.pytorch_job("away", runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"})
    planned = answer(kubenear, "plan", objects=[node("n"), here, away])
    assert [each["pod"] for each in planned["pods"]] == ["default/here-a-0-0"]
    assert planned["left_out"] == [
        {"object": "PyTorchJob/default/away", "reason": "managed by kueue.x-k8s.io/multikueue"}
    ]
