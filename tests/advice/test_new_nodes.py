"""Pods that an autoscaler would add a node for, and the node to add where a pool or a zone is empty."""

import pytest

from tests.support.objects import (
    HOST,
    ZONE,
    apart,
    container,
    expression,
    node,
    pod,
    required_nodes,
    spread_over,
    taint,
    workload,
)
from tests.support.starting import ARCH, OS, answer, bound, deployment, mounts, node_pool, rules, told

TINY = [node("tiny", {"pool": "general"}, zone="east", cpu="1")]
POOL, CPUS = "karpenter.sh/nodepool", "karpenter.k8s.aws/instance-cpu"
GPU = [container(cpu="2", limits={"nvidia.com/gpu": "1"})]
NOT_READY = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "NodeClassNotFound"}]}}


def awaiting(kubenear, objects, *flags):
    found = answer(kubenear, "plan", *flags, objects=objects)["awaiting_nodes"]
    return {each["pod"].removeprefix("default/"): each["source"] for each in found}


def pool(*requirements, **fields):
    return node_pool("batch", *requirements, **fields)


@pytest.mark.parametrize(
    ("others", "spec"),
    [
        ([pool()], {}),
        ([pool()], {"nodeSelector": {POOL: "batch", OS: "linux", "karpenter.sh/capacity-type": "spot"}}),
        ([pool(labels={"team": "ml"})], {"nodeSelector": {"team": "ml"}}),
        ([pool(expression("team", "Exists"))], {"nodeSelector": {"team": "any-team"}}),
        ([pool(expression(ARCH, "In", "amd64", "arm64"))], {"nodeSelector": {"beta.kubernetes.io/arch": "arm64"}}),
        ([pool(expression(CPUS, "Gte", "4"))], {"affinity": required_nodes(expression(CPUS, "Lt", "5"))}),
        ([pool()], {"affinity": required_nodes(expression("team", "NotIn", "ml"))}),
        ([pool(taints=[taint("batch")])], {"tolerations": [{"key": "batch", "operator": "Exists"}]}),
        ([pool(startupTaints=[taint("node.cilium.io/agent-not-ready")])], {}),
        ([pool(), *bound(at=("topology.ebs.csi.aws.com/zone", "north"))], {"volumes": mounts("data")}),
        ([pool(expression("karpenter.k8s.aws/instance-family", "In", "g5"))], {"containers": GPU}),
    ],
)
def test_a_pod_waits_for_a_node_of_a_pool_that_suits_it(kubenear, others, spec):
    objects = [*TINY, *others, pod("app", cpu="2", **spec)]
    assert awaiting(kubenear, objects) == {"app": "NodePool batch"}
    assert rules(kubenear, objects) == []
    found = answer(kubenear, "explain", "app", objects=objects)
    assert (found["cause"]["kind"], found["fixes"]) == ("awaits-node", [])


@pytest.mark.parametrize(
    ("others", "spec", "words"),
    [
        ([pool()], {"nodeSelector": {POOL: "other"}}, f"it has {POOL}=batch, and the pod needs {POOL}=other"),
        ([pool(labels={"team": "ml"})], {"nodeSelector": {"teem": "ml"}}, "define that label; did you mean team"),
        ([pool(expression(ARCH, "In", "amd64"))], {"nodeSelector": {ARCH: "arm64"}}, f"it has {ARCH}=amd64"),
        ([pool()], {"nodeSelector": {"karpenter.sh/capacity-type": "ondemand"}}, "on-demand, spot or reserved"),
        ([pool()], {"nodeSelector": {HOST: "gone"}}, "which no new node has"),
        ([pool()], {"affinity": required_nodes(expression(POOL, "DoesNotExist"))}, "DoesNotExist"),
        ([pool()], {"os": {"name": "windows"}}, "the kubelet refuses it"),
        ([pool(taints=[taint("batch")])], {}, "does not tolerate its taint batch:NoSchedule"),
        ([pool(expression(ZONE, "In", "east")), *bound(at=(ZONE, "north"))], {"volumes": mounts("data")}, "north"),
        ([pool(expression(CPUS, "Lt", "2"))], {}, "at most 1 cpu"),
        ([pool(expression("karpenter.k8s.aws/instance-category", "In", "c", "m"))], {"containers": GPU}, "no nvidia"),
        ([pool()], {"containers": [container(limits={"nvidia.com/gpus": "1"})]}, "have no nvidia.com/gpus"),
        ([pool(top={"limits": {"cpu": 2}})], {}, "its limit of 2 cpu"),
        ([pool(top={"limits": {"nodes": 0}})], {}, "its limit of 0 nodes"),
        ([pool(top={"replicas": 0})], {}, "it sets replicas"),
        ([pool() | NOT_READY], {}, "not Ready (NodeClassNotFound)"),
    ],
)
def test_a_pool_that_adds_no_node_says_why(kubenear, others, spec, words):
    objects = [*TINY, *others, pod("app", cpu="2", **spec)]
    assert awaiting(kubenear, objects) == {}
    assert "no-node-fits" in rules(kubenear, objects)
    assert words in told(answer(kubenear, "explain", "app", objects=objects))


def test_what_only_the_cloud_knows_is_said(kubenear):
    objects = [*TINY, pool(startupTaints=[taint("cni")]), pod("app", cpu="500", nodeSelector={ZONE: "nowhere"})]
    text = told(answer(kubenear, "explain", "app", objects=objects))
    assert f"no present node has 500 cpu or {ZONE}=nowhere" in text
    assert "the startup taint cni:NoSchedule" in text


def test_the_nodes_of_listed_instance_types_show_their_size(kubenear):
    key = "node.kubernetes.io/instance-type"
    objects = [node("n", {key: "small"}), pool(expression(key, "In", "small")), pod("app", cpu="5")]
    assert "at most 4 cpu" in told(answer(kubenear, "explain", "app", objects=objects))


def test_replicas_use_up_the_heavier_pools_limit_and_then_the_others(kubenear):
    spot = node_pool("spot", top={"weight": 50, "limits": {"cpu": "15"}}) | {"status": {"resources": {"cpu": "10"}}}
    objects = [*TINY, pool(top={"limits": {"cpu": "3"}}), spot, deployment(replicas=4, cpu="2")]
    assert awaiting(kubenear, objects) == {
        "web-0": "NodePool spot",
        "web-1": "NodePool spot",
        "web-2": "NodePool batch",
    }
    assert "3 wait for new nodes; 1 does not fit" in kubenear("plan", objects=objects).stdout
    assert "1 of the 4 pending replicas would stay" in told(answer(kubenear, "explain", "deploy/web", objects=objects))
    assert "its limit of 15 cpu, of which 14 is taken" in told(answer(kubenear, "explain", "web-3", objects=objects))
    kinds = [each["cause"]["kind"] for each in answer(kubenear, "explain", "-A", objects=objects)["causes"]]
    assert sorted(kinds) == ["awaits-node", "awaits-node", "resources"]


def test_a_full_pool_is_no_lint_error(kubenear):
    objects = [node("n", {POOL: "batch"}), pool(top={"limits": {"cpu": "8"}}), pod("app", cpu="5")]
    assert (awaiting(kubenear, objects), rules(kubenear, objects)) == ({}, [])


def test_replicas_that_keep_apart_get_as_many_nodes_as_the_pool_has_zones(kubenear):
    zones = pool(expression(ZONE, "In", "east", "west", "north"))
    objects = [*TINY, zones, deployment(replicas=4, cpu="2", affinity=apart("web", ZONE))]
    assert list(awaiting(kubenear, objects)) == ["web-0", "web-1", "web-2"]


def test_no_node_comes_for_a_daemon(kubenear):
    assert awaiting(kubenear, [*TINY, pool(), workload("DaemonSet", "agent", pod("agent", cpu="2"))]) == {}


def test_a_group_waits_for_nodes_only_if_all_its_members_would_get_one(kubenear):
    group = deployment(replicas=3, cpu="3", near={"group-size": "3"})
    assert len(awaiting(kubenear, [node("n"), group], "--add-nodes-like", "n=2")) == 3
    assert awaiting(kubenear, [node("n"), group], "--add-nodes-like", "n=1") == {}


def test_copies_of_a_node_have_its_size_and_its_daemons(kubenear):
    objects = [node("n"), workload("DaemonSet", "agent", pod("agent", cpu="1")), deployment(replicas=6, cpu="2")]
    assert list(awaiting(kubenear, objects, "--add-nodes-like", "n=2")) == ["web-1", "web-2"]
    assert len(awaiting(kubenear, objects, "--add-nodes-like", "n")) == 5
    found = answer(kubenear, "explain", "big", "--add-nodes-like", "n", objects=[node("n"), pod("big", cpu="5")])
    assert "the node group of n adds no node for it" in told(found)


@pytest.mark.parametrize(("value", "words"), [("tinny", "did you mean tiny"), ("tiny=-1", "not a number of nodes")])
def test_a_wrong_flag_is_an_error(kubenear, value, words):
    result = kubenear("plan", "--add-nodes-like", value, objects=TINY)
    assert result.exit_code == 2
    assert words in result.stderr


def test_a_broken_pool_is_skipped_with_a_warning(kubenear):
    result = kubenear("plan", objects=[*TINY, pool(expression(CPUS, "Gt", "many")), pod("app")])
    assert result.exit_code == 0
    assert "spec.template.spec.requirements[0].values" in result.stderr


@pytest.mark.parametrize(
    ("others", "spec", "expected"),
    [
        (bound(at=(ZONE, "north")), {"volumes": mounts("data")}, "in north"),
        ([], {"nodeSelector": {ZONE: "west", "pool": "batch"}}, "in west with pool=batch"),
        ([], {"nodeSelector": {"pool": "gpu"}, "containers": GPU}, "with pool=gpu, 2 cpu and 1 nvidia.com/gpu"),
        ([], {"affinity": required_nodes(expression("pool", "In", "general2"))}, "with pool=general2"),
        (
            [pod("first", {"app": "app"}, on="tiny")],
            {"labels": {"app": "app"}, "topologySpreadConstraints": spread_over(ZONE, "app", minDomains=2)},
            "in a zone that has none yet",
        ),
        ([], {"containers": GPU}, "with 2 cpu and 1 nvidia.com/gpu"),
        (
            [node("db", {"pool": "db"}, zone="west"), *bound(at=(ZONE, "east"))],
            {"nodeSelector": {"pool": "db"}, "volumes": mounts("data")},
            "in east with pool=db",
        ),
        ([], {"nodeSelector": {"pool": "generl"}}, None),
        ([], {"nodeSelector": {HOST: "gone"}}, None),
    ],
)
def test_a_node_in_the_empty_pool_or_zone_is_offered(kubenear, others, spec, expected):
    found = answer(kubenear, "explain", "app", objects=[*TINY, *others, pod("app", **spec)])
    offered = [each["summary"] for each in found["alternatives"] if each["summary"].startswith("add a node")]
    assert offered == ([f"add a node {expected}"] if expected else [])
