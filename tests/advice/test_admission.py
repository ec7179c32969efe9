"""Replicas, admission and gaps in the input, as `plan` and `explain` tell of them."""

import json

import pytest

from tests.support.objects import container, make, mounting, node, owned, pod, taint, workload, zonal_volume

GPU = "example.com/gpu"
PLUGIN = "ExtendedResourceToleration"


@pytest.fixture
def plan(kubenear):
    return lambda *objects, options=(): json.loads(kubenear("plan", "-o", "json", *options, objects=objects).stdout)


@pytest.fixture
def explain(kubenear):
    return lambda name, *objects: json.loads(kubenear("explain", *name.split(), "-o", "json", objects=objects).stdout)


def autoscaler(least, most):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    return make("HorizontalPodAutoscaler", "web", spec=spec | {"minReplicas": least, "maxReplicas": most})


def scaled_object(annotations=None, **counts):
    return make("ScaledObject", "web", annotations=annotations, spec={"scaleTargetRef": {"name": "web"}, **counts})


@pytest.mark.parametrize(
    ("written", "scalers", "planned"),
    [
        ({}, [], 1),
        ({}, [autoscaler(3, 5)], 3),
        ({"replicas": 4}, [autoscaler(3, 5)], 4),
        ({"replicas": 9}, [autoscaler(3, 5)], 5),
        ({"replicas": 0}, [autoscaler(3, 5)], 0),
        ({"replicas": 0}, [scaled_object(minReplicaCount=2)], 2),
        ({"replicas": 0}, [scaled_object(minReplicaCount=2, idleReplicaCount=0)], 0),
        ({}, [scaled_object(minReplicaCount=2), autoscaler(4, 5)], 2),
        ({}, [scaled_object({"autoscaling.keda.sh/paused": "true"}, minReplicaCount=2)], 1),
        ({}, [scaled_object({"autoscaling.keda.sh/paused-replicas": "6"}, maxReplicaCount=2)], 6),
    ],
)
def test_autoscalers_set_the_replicas(plan, written, scalers, planned):
    assert len(plan(node("n"), workload("Deployment", "web", **written), *scalers)["pods"]) == planned


def test_a_broken_autoscaler_or_quota_is_skipped_with_a_warning(kubenear):
    quota = make("ResourceQuota", "q", spec={"hard": {"pods": "many"}})
    result = kubenear("plan", objects=[node("n"), workload("Deployment", "web"), autoscaler(3, 1), quota])
    assert result.exit_code == 0 and result.stderr.count("so this object is skipped") == 2


def test_a_rollout_takes_the_template_of_its_reference(plan):
    source = workload("Deployment", "web", pod("web", cpu="3"), replicas=0)
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    rollout = make("Rollout", "canary", spec={"replicas": 2, "workloadRef": reference, "strategy": {"canary": {}}})
    assert [each["node"] for each in plan(node("n"), source, rollout)["pods"]] == ["n", None]
    assert "which the input lacks" in plan(node("n"), rollout)["left_out"][0]["reason"]


def gpu_pod(name, **spec):
    return pod(name, containers=[container(limits={GPU: "1"})], **spec)


def test_the_toleration_for_an_extended_resource_goes_by_options_then_pods_then_nodes(plan):
    gpus = node("g", extra={GPU: "4"}, taints=[taint(GPU, "present")])
    admitted_without = gpu_pod("old", on="g", priority=0)
    admitted_without["metadata"]["uid"] = "1"

    def node_of(*objects, options=()):
        return plan(gpus, gpu_pod("new"), *objects, options=options)["pods"][0]["node"]

    assert node_of() == "g"
    assert node_of(options=("--disable-admission-plugins", PLUGIN)) is None
    assert node_of(admitted_without) is None
    assert node_of(admitted_without, options=("--enable-admission-plugins", PLUGIN)) == "g"


def test_a_plugin_that_is_not_modelled_is_an_error(kubenear):
    result = kubenear("plan", "--enable-admission-plugins", "PodNodeSelectors", objects=[node("n"), pod("p")])
    assert result.exit_code == 2 and "PodNodeSelector?" in result.stderr


def test_a_namespaces_selector_is_added_and_told_with_its_source(plan, explain):
    team = make("Namespace", "default", annotations={"scheduler.alpha.kubernetes.io/node-selector": "pool=team"})
    assert plan(node("a"), node("b", {"pool": "team"}), team, pod("p"))["pods"][0]["node"] == "b"
    assert plan(node("a"), team, pod("p", nodeSelector={"pool": "other"}))["not_created"] == ["default/p"]
    found = explain("p", node("a"), team, pod("p"))
    told = " ".join([*found["cause"]["facts"], *found["notes"]])
    assert "annotation of namespace default adds the nodeSelector pool=team" in told


def test_an_operators_resource_is_named_as_the_place_for_a_fix(explain):
    database = owned(workload("StatefulSet", "db", pod("db", cpu="9")), "Deployment", "main")
    database["metadata"]["ownerReferences"][0] |= {"apiVersion": "example.com/v1", "kind": "Postgres"}
    assert any("Postgres" in note and "operator" in note for note in explain("db-0", node("n"), database)["notes"])


def test_a_daemon_set_says_why_it_skips_a_node(explain):
    daemons = workload("DaemonSet", "logs", pod("logs", nodeSelector={"logs": "wanted"}))
    objects = node("a", {"logs": "wanted"}), node("b"), daemons
    assert "makes no pod on 1 of 2 nodes (b)" in " ".join(explain("ds/logs", *objects)["notes"])
    cause = explain("ds/logs --node b", *objects)["cause"]
    assert cause["kind"] == "daemon-absent" and "logs=wanted" in cause["summary"]


def test_a_dump_without_claims_proves_nothing_about_a_pod_that_has_one(plan, explain):
    objects = [node("n"), pod("runs", on="n", volumes=mounting("a")), pod("waits", volumes=mounting("b"))]
    assert plan(*objects)["unknown"] == ["default/waits"]
    found = explain("waits", *objects)
    assert (found["cause"]["kind"], found["fixes"]) == ("unknown", [])
    assert plan(*objects, *zonal_volume("a", "z"))["unknown"] == []
