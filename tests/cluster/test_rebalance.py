"""`rebalance --apply` with the real controllers, kube-scheduler and `run`."""

import json
import signal
import subprocess
import sys

import pytest
import yaml

from kubenear.advice.rebalance.holds import HOLD_KEY
from tests.support.chart import render
from tests.support.control_plane import address, path_of, until
from tests.support.kubelet import Kubelet, is_ready
from tests.support.live import ours, waiting
from tests.support.objects import RACK, budget, make, node, pod, taint, workload

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kubenear-rebalance"
OWN_TAINT = taint("example.com/old", "yes", "PreferNoSchedule")


@pytest.fixture(scope="module")
def _components(_shared_plane):
    plane = _shared_plane
    processes = (
        plane.start_controllers("deployment", "replicaset", "statefulset", "disruption"),
        plane.start_scheduler(),
    )
    yield
    for each in processes:
        plane.stop(each)


@pytest.fixture
def kubelet(plane, _components):
    with Kubelet(plane) as running:
        yield running
    for kind in ("Deployment", "StatefulSet", "ReplicaSet"):
        plane.call("DELETE", path_of(kind, "default"))
    plane.kubectl("delete", "controllerrevisions", "--all")
    plane.call("DELETE", f"{LEASE.rpartition('/')[0]}?fieldSelector=metadata.name=kubenear-rebalance")


@pytest.fixture
def apply(plane):
    """Starts `rebalance --apply` as a process."""
    started = []

    def run(*arguments, kubeconfig=plane.kubeconfig):
        command = [sys.executable, "-m", "kubenear", "rebalance", "--apply", "-o", "json", f"--kubeconfig={kubeconfig}"]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen([*command, *arguments], stdout=pipe, stderr=pipe, text=True))
        return started[-1]

    yield run
    for each in started:
        each.kill()
        each.communicate()


def ended(process, status=0):
    """The result, and what it said meanwhile."""
    result, said = process.communicate(timeout=120)
    assert process.returncode == status and "Traceback" not in said, result + said
    return result and json.loads(result), said


def nodes_of(plane, app):
    """Of its ready pods."""
    pods = [each for each in plane.pods().values() if each["metadata"].get("labels", {}).get("app") == app]
    return sorted(each["spec"]["nodeName"] for each in pods if is_ready(each))


def taints(plane):
    nodes = plane.call("GET", path_of("Node"))["items"]
    return {each["metadata"]["name"]: each["spec"]["taints"] for each in nodes if each["spec"].get("taints")}


def held(plane):
    return sorted(name for name, found in taints(plane).items() if any(each["key"] == HOLD_KEY for each in found))


def deploy(plane, name, template, replicas, kind="Deployment"):
    plane.create(workload(kind, name, template, replicas=replicas))
    until(lambda: len(nodes_of(plane, name)) == replicas, f"the pods of {name}")


def with_budget(plane, app):
    plane.create(made := budget(app, app, maxUnavailable=1))
    until(lambda: plane.get(made)["status"]["disruptionsAllowed"] == 1, "the budget's status")


def grant_the_charts_rights(plane):
    """To the account default/kubenear-rebalance."""
    objects = render(plane, {"scheduler": {"enabled": False}, "rebalance": {"enabled": True}}, "--namespace=default")
    rights = [each for (kind, _), each in objects.items() if kind != "CronJob"]
    plane.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(rights))


def callers_left_behind(plane, scheduler, replicas=3, kind="Deployment"):
    """They run in zone a, and their database in zone b."""
    plane.create(node("a1", zone="a", cpu="16"), node("a2", zone="a", cpu="16"), pod("db-0", {"app": "db"}, on="a1"))
    plane.create(make("Service", "db", spec={"selector": {"app": "db"}, "ports": [{"port": 5432}]}))
    deploy(plane, "web", pod("web", cpu="1", near={"near": "svc/db"}, schedulerName=scheduler), replicas, kind)
    plane.create(node("b1", zone="b"), pod("db-1", {"app": "db"}, on="b1"))
    plane.delete(pod("db-0"))


@pytest.mark.parametrize(("scheduler", "kind"), [("kubenear", "Deployment"), ("default-scheduler", "StatefulSet")])
def test_the_charts_account_brings_callers_after_their_database(plane, kubelet, start, apply, scheduler, kind):
    if scheduler == "kubenear":
        start()
    grant_the_charts_rights(plane)
    kubeconfig = plane.write_kubeconfig("rebalance", plane.token_of("kubenear-rebalance", "default"))
    callers_left_behind(plane, scheduler, kind=kind)
    with_budget(plane, "web")
    kubelet.fewest_ready["web"] = 3
    result, said = ended(apply(kubeconfig=kubeconfig))
    assert nodes_of(plane, "web") == ["b1"] * 3, said
    assert [each["to"] for each in result["moves"]] == ["b1"] * 3
    assert (result["cost_before"], result["cost_after"]) == (1, 0)
    assert kubelet.fewest_ready["web"] >= 2 and "[3/3] Evicted" in said
    assert taints(plane) == {} and plane.call("GET", LEASE)["spec"]["holderIdentity"] == ""


def test_an_only_ready_pod_is_taken_only_when_asked(plane, kubelet, apply):
    callers_left_behind(plane, "default-scheduler", replicas=1)
    before = plane.pods().keys()
    result, _ = ended(apply())
    assert result["moves"] == [] and "--allow-downtime" in result["staying"][0]["reason"]
    assert plane.pods().keys() == before
    ended(apply("--allow-downtime"))
    assert nodes_of(plane, "web") == ["b1"]


def scattered(plane):
    """Both hosts of rack r1 have a pod that could go to r2, though kube-scheduler would rather keep it in r1."""
    plane.create(
        node("r1-a", rack="r1", cpu="8", taints=[OWN_TAINT]), node("r1-b", rack="r1", cpu="8", taints=[OWN_TAINT])
    )
    deploy(plane, "small", pod("small", cpu="2"), 2)
    assert nodes_of(plane, "small") == ["r1-a", "r1-b"]
    plane.create(node("r2-a", rack="r2", cpu="8", taints=[OWN_TAINT]), pod("fixed", cpu="4", on="r2-a"))
    with_budget(plane, "small")
    rules = {"group": "train", "group-size": "2", "within": RACK}
    members = [ours(f"train-{rank}", {"app": "train"}, cpu="8", near=rules) for rank in range(2)]
    rival = pod("rival", cpu="7")
    plane.create(rival, *members)
    for each in (rival, *members):
        waiting(plane, each)
    return taints(plane)


def test_freed_room_reaches_the_group_and_not_a_rival_even_if_the_first_run_is_killed(plane, kubelet, start, apply):
    start()
    before = scattered(plane)
    kubelet.starts = lambda _: False
    killed = apply("--for", "train")
    until(lambda: sum(each["spec"].get("nodeName") == "r2-a" for each in plane.pods().values()) == 2, "the first move")
    _, said = ended(apply("--for", "train"), status=2)
    assert "another `rebalance --apply` is running" in said
    killed.kill()
    killed.wait()
    assert held(plane) == ["r1-a", "r1-b"]
    kubelet.starts = lambda _: True
    result, said = ended(apply("--for", "train"))
    assert (len(result["moves"]), result["room"]["nodes"]) == (1, ["r1-a", "r1-b"]), said
    until(lambda: nodes_of(plane, "train") == ["r1-a", "r1-b"], "the group to run")
    assert nodes_of(plane, "small") == ["r2-a"] * 2 and "nodeName" not in plane.get(pod("rival"))["spec"]
    assert taints(plane) == before


@pytest.mark.parametrize("how", ["timeout", "signal"])
def test_it_stops_at_a_replacement_that_is_not_ready_and_releases_the_room(plane, kubelet, start, apply, how):
    start()
    before = scattered(plane)
    kubelet.starts = lambda _: False
    process = apply("--for", "train", "--timeout", "2s" if how == "timeout" else "5m")
    if how == "signal":
        until(lambda: len(nodes_of(plane, "small")) == 1, "the first eviction")
        process.send_signal(signal.SIGTERM)
    result, _ = ended(process, status=1)
    assert {"timeout": "after 2 s", "signal": "interrupted"}[how] in result["stopped"]
    assert len(result["moves"]) == len(nodes_of(plane, "small")) == 1
    assert taints(plane) == before


def test_any_next_run_releases_what_was_left_held_and_a_question_only_says_so(plane, kubelet, apply, kubenear):
    plane.create(left := node("n1", taints=[OWN_TAINT, taint(HOLD_KEY, "train-0123abcd")]))
    assert HOLD_KEY in kubenear("rebalance", "--kubeconfig", plane.kubeconfig).stderr and held(plane) == ["n1"]
    _, said = ended(apply("--for", "deploy/gone"), status=2)
    assert "Released n1" in said and taints(plane) == {"n1": [OWN_TAINT]}
    plane.call("PATCH", address(left), {"spec": left["spec"]})
    ended(apply())
    assert taints(plane) == {"n1": [OWN_TAINT]}


def test_nothing_is_evicted_for_a_workload_that_could_not_be_let_into_the_room(plane, kubelet, start, apply):
    start()
    before, names = scattered(plane), plane.pods().keys()
    grant_the_charts_rights(plane)
    _, said = ended(apply("--for", "train", "--as", "system:serviceaccount:default:kubenear-rebalance"), status=2)
    assert 'cannot patch resource "pods"' in said
    assert (taints(plane), plane.pods().keys()) == (before, names)


def test_a_plan_is_made_again_when_a_move_has_lost_its_room(plane, kubelet, apply):
    callers_left_behind(plane, "default-scheduler", replicas=2)
    kubelet.starts = lambda _: False
    process = apply()
    until(lambda: sum(each["spec"].get("nodeName") == "b1" for each in plane.pods().values()) == 2, "the first move")
    plane.create(pod("newcomer", cpu="3", on="b1"), node("b2", zone="b"))
    kubelet.starts = lambda _: True
    result, _ = ended(process)
    assert [each["to"] for each in result["moves"]] == nodes_of(plane, "web") == ["b1", "b2"]
