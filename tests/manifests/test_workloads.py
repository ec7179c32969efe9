import pytest

from tests.support.objects import make, node, owned, pod, workload
from tests.support.offline import inventory_of, nodes_of, plan

WEB = {"app": "web"}


def pending(*objects):
    return [each.name for each in inventory_of(list(objects)).pods if each.pending]


@pytest.mark.parametrize(
    ("kind", "spec", "count"),
    [
        ("Deployment", {}, 1),
        ("Deployment", {"replicas": 0}, 0),
        ("ReplicaSet", {"replicas": 3}, 3),
        ("StatefulSet", {"replicas": 2}, 2),
        ("Job", {"parallelism": 5, "completions": 3}, 3),
        ("Job", {"completions": 9}, 1),
        ("Job", {"suspend": True}, 0),
        ("CronJob", {"parallelism": 2}, 2),
    ],
)
def test_a_workload_expands(kind, spec, count):
    assert pending(workload(kind, "web", **spec)) == [f"web-{number}" for number in range(count)]


def test_new_pods_take_the_lowest_numbers_that_are_free_and_no_stateful_sets():
    objects = pod("web-2", on="n"), workload("Deployment", "web", replicas=2), workload("StatefulSet", "web", pod("x"))
    assert pending(*objects) == ["web-1", "web-3", "web-0"]


def test_a_stateful_set_fills_in_its_ordinals():
    members = [owned(pod(f"web-{number}", WEB, on="n"), "StatefulSet", "web") for number in (6, 9)]
    assert pending(workload("StatefulSet", "web", replicas=3, ordinals={"start": 5}), *members) == ["web-5", "web-7"]


def test_pods_belong_by_owner_else_by_selector():
    named = owned(pod("a", WEB | {"pod-template-hash": "abc"}, on="n"), "ReplicaSet", "web-abc")
    foreign, orphan = owned(pod("b", WEB, on="n"), "ReplicaSet", "other"), pod("c", WEB, on="n")
    failed = pod("d", WEB, on="n") | {"status": {"phase": "Failed"}}
    inventory = inventory_of([workload("Deployment", "web", replicas=3), named, foreign, orphan, failed])
    (new,) = (each for each in inventory.pods if each.pending)
    assert new.owner == inventory.pods[1].owner


def test_a_replica_set_leaves_the_counting_to_its_deployment_and_a_cron_job_to_its_job():
    replica_set = owned(workload("ReplicaSet", "web-abc", pod("web", WEB), replicas=5), "Deployment", "web")
    assert pending(workload("Deployment", "web", replicas=2), replica_set) == ["web-0", "web-1"]
    assert pending(workload("CronJob", "c"), owned(workload("Job", "c-17"), "CronJob", "c")) == ["c-17-0"]


def test_a_job_that_is_done_or_partly_done_needs_fewer_pods():
    job = workload("Job", "j", parallelism=4, completions=5)
    assert len(pending(job | {"status": {"succeeded": 3}})) == 2
    assert pending(job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}) == []


def test_a_daemon_set_gets_a_pod_for_each_node_that_it_may_use_and_does_not_serve():
    linux = {"os": "linux"}
    nodes = [
        node("cordoned", linux, unschedulable=True),
        node("served", linux),
        node("small", linux, cpu="1"),
        node("tainted", linux, taints=[{"key": "k", "effect": "NoSchedule"}]),
        node("windows"),
    ]
    agent = workload("DaemonSet", "agent", pod("agent", cpu="2", nodeSelector=linux))
    result = plan([*nodes, agent, owned(pod("old", on="served"), "DaemonSet", "agent")])
    assert nodes_of(result) == {"agent-0": "cordoned", "agent-1": None}


def test_new_pods_get_priority_limits_and_default_tolerations():
    lost = node("lost", cpu="1", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}])
    defaults = make("LimitRange", "l", spec={"limits": [{"type": "Container", "default": {"cpu": "1"}}]})
    urgent = workload("Deployment", "urgent", pod("urgent", priorityClassName="high"))
    result = plan([lost, pod("plain"), urgent, defaults, make("PriorityClass", "high", value=9)])
    assert nodes_of(result) == {"urgent-0": "lost", "plain": None}


def test_a_dump_without_its_classes_still_shows_their_priority():
    dumped = pod("old", on="n", priorityClassName="high", priority=9)
    assert inventory_of([dumped, pod("new", priorityClassName="high")]).pods[1].priority == 9
