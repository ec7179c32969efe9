"""Fixes, lint and forecasts, held to the real API server, kube-scheduler and controllers. Tests play the kubelet."""

import json
import time

import pytest

from tests.support.bad_specs import REJECTED_ONLY
from tests.support.control_plane import RefusedError, address, path_of, until
from tests.support.differential import ask_kube_scheduler
from tests.support.fixing import REPORTS, advise, patched
from tests.support.live import CHART, set_phase
from tests.support.objects import (
    HOST,
    ZONE,
    apart,
    budget,
    container,
    mounting,
    node,
    pod,
    spread_over,
    taint,
    workload,
    zonal_volume,
)

CONTROLLERS = "deployment", "replicaset", "statefulset", "daemonset", "disruption", "taint-eviction-controller"
PORTED = [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]


def test_kube_scheduler_finds_the_node_of_every_fix_for_the_reported_problems_feasible(plane):
    tried = 0
    for case in REPORTS.values():
        for fix in advise("subject", case["objects"]).fixes:
            objects = patched(case["objects"], fix)
            (subject,) = (each for each in objects if each["metadata"]["name"] == "subject")
            (answer,) = ask_kube_scheduler(plane, [each for each in objects if each is not subject], [subject], {})
            assert fix.node in answer["feasible"], (case["name"], fix)
            tried += 1
    assert tried >= 15


def test_the_server_rejects_what_only_lint_reports(plane):
    for spec in REJECTED_ONLY:
        with pytest.raises(RefusedError, match="422"):
            plane.call("POST", path_of("Pod", "default") + "?dryRun=All", pod("p", {"app": "x"}, **spec))


@pytest.mark.parametrize("values", [(), ("--set=extender.enabled=true",), ("--set=scheduler.dryRun=true",)])
def test_the_rendered_chart_is_clean(plane, kubenear, values):
    rendered = plane.helm("template", "kubenear", CHART, "--include-crds", *values)
    for nodes in ((), ("-f", "examples/cluster.yaml")):
        result = kubenear("lint", "-f", "-", *nodes, stdin=rendered)
        assert (result.exit_code, result.stderr) == (0, "")


class World:
    """The control plane, with a kubelet on every node that is not dead."""

    def __init__(self, plane, kubenear):
        self.plane, self._kubenear, self.dead = plane, kubenear, set()

    def ask(self, *command, **given):
        return json.loads(self._kubenear(*command, "--kubeconfig", self.plane.kubeconfig, "-o", "json", **given).stdout)

    def tick(self):
        pods = self.plane.pods()
        for each in pods.values():
            each["kind"] = "Pod"
            try:
                if each["spec"].get("nodeName", "") in ("", *self.dead):
                    continue
                if "deletionTimestamp" in each["metadata"]:
                    self.plane.delete(each)
                elif each["status"]["phase"] != "Running":
                    set_phase(self.plane, each, "Running")
            except RefusedError as error:
                assert error.status in (404, 409)
        return pods

    def rest(self, goal, each_turn=lambda: None):
        """The pods, once they meet the goal and have then not changed for a second."""
        seen, since = None, time.monotonic()

        def at_rest():
            nonlocal seen, since
            each_turn()
            pods = self.tick()
            if (versions := [each["metadata"]["resourceVersion"] for each in pods.values()]) != seen:
                seen, since = versions, time.monotonic()
            return time.monotonic() - since > 1 and goal(list(pods.values())) and pods

        return until(at_rest, "the controllers to come to rest")

    def start(self, count, *objects):
        self.plane.create(*objects)
        return self.rest(lambda pods: sum(each["status"]["phase"] == "Running" for each in pods) == count)


@pytest.fixture
def world(plane, kubenear):
    processes = plane.start_controllers(*CONTROLLERS), plane.start_scheduler(podMaxBackoffSeconds=1)
    yield World(plane, kubenear)
    for each in processes:
        plane.stop(each)
    plane.kubectl("delete", "replicasets,controllerrevisions", "--all")


def deployment(name, replicas=1, strategy=None, **spec):
    return workload(
        "Deployment", name, pod(name, **spec), replicas=replicas, **({"strategy": strategy} if strategy else {})
    )


def app_of(obj):
    return obj["metadata"].get("labels", {}).get("app") or obj["metadata"]["name"]


def waits(obj):
    return any(
        each["type"] == "PodScheduled" and each["status"] == "False" for each in obj["status"].get("conditions", ())
    )


def test_the_rollouts_that_lint_says_will_hang_do_and_its_fix_ends_them(world):
    def pool(name, count):
        return [node(f"{name}-{n}", {"pool": name}) for n in range(count)]

    shapes = {
        "apart": (3, 3, {"affinity": apart("apart")}),
        "spare": (4, 3, {"affinity": apart("spare")}),
        "ported": (2, 2, {"containers": PORTED}),
        "full": (3, 3, {"cpu": "3"}),
        "rounded": (4, 4, {"cpu": "3"}),
    }
    nodes = [each for name, (count, _, _) in shapes.items() for each in pool(name, count)]
    apps = [
        deployment(name, replicas, nodeSelector={"pool": name}, **spec) for name, (_, replicas, spec) in shapes.items()
    ]
    world.start(15, *nodes, *apps)
    predicted = {
        each["object"].rpartition("/")[2]
        for each in world.ask("lint")["findings"]
        if each["rule"] == "rollout-deadlock"
    }
    assert predicted == {"apart", "ported", "full"}

    def old(pods):
        return {app_of(each) for each in pods if each["spec"]["containers"][0]["image"] == "app:1"}

    world.plane.kubectl("set", "image", "deployments", "--all", "app=app:2")
    world.rest(lambda pods: old(pods) == predicted == {app_of(each) for each in pods if waits(each)})
    for name in predicted:
        fix = world.ask("explain", f"deploy/{name}")["fixes"][0]
        assert (fix["object"], fix["summary"]) == (f"Deployment/default/{name}", "set maxUnavailable: 1")
        world.plane.kubectl("patch", "deployment", name, "--type=json", "-p", json.dumps(fix["patch"]))
    world.rest(lambda pods: not old(pods))


def test_a_changed_template_is_rolled_out_over_the_pods_that_the_cluster_has(world):
    world.start(2, node("a"), node("b"), deployment("web", 2, cpu="2"))
    assert world.ask("lint", "--live", objects=[deployment("web", 2, cpu="1")])["findings"] == []
    (finding,) = world.ask("lint", "--live", objects=[larger := deployment("web", 2, cpu="3")])["findings"]
    assert "stops at 0 of 2 new pods" in finding["message"]
    world.plane.kubectl("replace", "-f", "-", stdin=json.dumps(larger))
    assert len(world.rest(lambda pods: any(map(waits, pods)))) == 3


def test_no_strategy_is_advised_or_passed_that_leaves_fewer_pods_running(world):
    agent = workload("DaemonSet", "agent", pod("agent", cpu="1"))
    world.start(6, node("a"), node("b"), deployment("web", 4, cpu="1"), agent)

    def finding(changed):
        (found,) = world.ask("lint", "--live", objects=[changed])["findings"]
        assert (found["rule"], "maxUnavailable" in found["fix"]) == ("rollout-deadlock", False)
        return found["message"]

    everything = {"rollingUpdate": {"maxUnavailable": 4}}
    for strategy in (None, everything, {"type": "Recreate"}):
        assert finding(deployment("web", 4, strategy, cpu="3500m")).startswith("no new pod fits even with the old")
    for limits in ({"maxSurge": 1, "maxUnavailable": 0}, {"maxUnavailable": 1}):
        larger = workload("DaemonSet", "agent", pod("agent", cpu="3"), updateStrategy={"rollingUpdate": limits})
        assert finding(larger).startswith("a new pod does not fit even with the old one gone")

    halving = deployment("web", 4, everything, cpu="2")
    assert finding(halving).endswith("from 4 running pods to 2")
    world.plane.kubectl("replace", "-f", "-", stdin=json.dumps(halving))
    pods = world.rest(lambda pods: sum(map(waits, pods)) == 2 and len(pods) == 6).values()
    assert sum(app_of(each) == "web" and each["status"]["phase"] == "Running" for each in pods) == 2


def test_a_budget_that_its_controller_cannot_work_out_blocks_a_drain(world, kubenear, tmp_path):
    world.start(1, node("a"), deployment("web"))
    agent = workload("DaemonSet", "agent", pod("agent", {"app": "web", "role": "agent"}))
    pods = world.start(3, node("b"), agent)
    world.plane.create(budget("web", "web", maxUnavailable=2))
    until(lambda: "SyncFailed" in world.plane.kubectl("get", "pdb", "web", "-o", "json").stdout, "the sync to fail")

    forecast = world.ask("whatif", "drain", "a")
    (blocked,) = (each for each in forecast["scenarios"][0]["pods"] if each["outcome"] == "blocked")
    assert "scale subresource" in blocked["detail"]
    name = blocked["pod"].partition("/")[2]
    assert pods[name]["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    with pytest.raises(RefusedError, match="429"):
        world.plane.call("POST", path_of("Pod", "default", name) + "/eviction", eviction)

    kubenear("snapshot", path := tmp_path / "snapshot.json", "--kubeconfig", world.plane.kubeconfig)
    assert json.loads(kubenear("whatif", "drain", "a", "-f", path, "-o", "json").stdout) == forecast


def test_a_snapshot_gets_the_same_advice_as_its_cluster(world, kubenear, tmp_path):
    waived = deployment("waived", tolerations=[{"operator": "Exists"}])
    waived["metadata"]["annotations"] = {"lint.kubenear/ignore": "tolerates-cordon"}
    pair = deployment("pair", 2, affinity=apart("pair"))
    world.start(
        3, node("a"), node("b"), waived, pair, budget("pair", "pair", minAvailable=2), deployment("big", cpu="5")
    )
    kubenear("snapshot", path := tmp_path / "snapshot.json", "--kubeconfig", world.plane.kubeconfig)
    for command in ("lint", "explain deploy/big", "explain -A", "whatif drain a", f"whatif outage --each {HOST}"):
        answer = kubenear(*command.split(), "-f", path, "-o", "json")
        assert (answer.exit_code, json.loads(answer.stdout)) == (1, world.ask(*command.split()))
    assert world.ask("lint")["suppressed"] == 1


def outcome(before, after, name, closed):
    """What was seen to become of a pod, in the words of a forecast. Some of those cannot be told apart here."""
    old, now = before[name]["metadata"]["uid"], after.get(name)
    known = {each["metadata"]["uid"] for each in before.values()}
    new = [
        each for each in after.values() if app_of(each) == app_of(before[name]) and each["metadata"]["uid"] not in known
    ]
    remains = now is not None and now["metadata"]["uid"] == old
    if remains and not (new and "deletionTimestamp" in now["metadata"]):
        return "still there", None
    if not new:
        return "lost", None
    target = new[0]["spec"].get("nodeName")
    return ("pending" if target is None else "returns" if target in closed else "moves"), target


def foreseen(forecast, **same):
    (scenario,) = forecast["scenarios"]
    found = {
        each["pod"].partition("/")[2]: (same.get(each["outcome"], each["outcome"]), each["new_node"])
        for each in scenario["pods"]
    }
    return {name: (fate, None if fate == "still there" else node) for name, (fate, node) in found.items()}, {
        each["outcome"] for each in scenario["pods"]
    }


def test_a_drain_goes_as_foreseen(world):
    plane, blanket = world.plane, [{"operator": "Exists"}]
    world.start(
        9,
        node("a", zone="a", cpu="64", memory="256Gi"),
        *zonal_volume("data", "a"),
        budget("guarded", "guarded", minAvailable=1),
        budget("pair", "pair", maxUnavailable=1),
        deployment("guarded"),
        deployment("pair", 2),
        deployment("free"),
        deployment("large", cpu="8"),
        deployment("sticky", cpu="3", tolerations=blanket),
        workload("StatefulSet", "db", pod("db", volumes=mounting("data"))),
        workload("DaemonSet", "agent"),
        pod("bare"),
    )
    before = world.start(10, node("b", zone="b"))
    predicted, kinds = foreseen(
        world.ask("whatif", "drain", "a"), blocked="still there", stays="still there", stranded="pending"
    )
    assert kinds == {"blocked", "stranded", "pending", "lost", "returns", "moves", "stays"}

    # What `kubectl drain --force --ignore-daemonsets` does, without its five seconds between attempts.
    plane.kubectl("cordon", "a")
    left = {name: each for name, each in before.items() if each["spec"]["nodeName"] == "a" and app_of(each) != "agent"}

    def evict():
        for name, each in list(left.items()):
            try:
                plane.call(
                    "POST",
                    f"{address(each)}/eviction",
                    {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}},
                )
                del left[name]
            except RefusedError as error:
                assert error.status == 429

    after = world.rest(lambda pods: len(left) == 1, evict)
    assert {name: outcome(before, after, name, {"a"}) for name in predicted} == predicted


def test_an_outage_goes_as_foreseen(world):
    def tolerating(**seconds):
        return {
            "tolerations": [
                taint("node.kubernetes.io/unreachable", effect="NoExecute") | {"operator": "Exists"} | seconds
            ]
        }

    hasty = tolerating(tolerationSeconds=0)
    world.start(
        5,
        node("c", zone="c"),
        deployment("free", **hasty),
        deployment("patient", **tolerating()),
        workload("StatefulSet", "db", pod("db", **hasty)),
        workload("DaemonSet", "agent"),
        deployment("zonal", affinity=apart("zonal", ZONE), nodeSelector={ZONE: "c"}, **hasty),
    )
    before = world.start(
        13,
        node("a", zone="a", cpu="8"),
        node("b", zone="b", cpu="2"),
        deployment("counting", 3, cpu="500m", topologySpreadConstraints=spread_over(ZONE, "counting"), **hasty),
        deployment(
            "honouring",
            3,
            cpu="500m",
            topologySpreadConstraints=spread_over(ZONE, "honouring", nodeTaintsPolicy="Honor"),
            **hasty,
        ),
    )
    before = world.start(14, node("c2", zone="c", cpu="100m", memory="100Mi"))
    predicted, kinds = foreseen(world.ask("whatif", "outage", f"{HOST}=c"), stuck="still there", stays="still there")
    assert kinds == {"pending", "stuck", "moves", "stays"}

    # The node lifecycle controller would set these, and would do so on every node here, as none has a kubelet.
    world.dead.add("c")
    world.plane.kubectl(
        "taint", "node", "c", *(f"node.kubernetes.io/unreachable:{each}" for each in ("NoSchedule", "NoExecute"))
    )
    after = world.rest(
        lambda pods: len(pods) == 18 and all(waits(each) or each["spec"].get("nodeName") for each in pods)
    )
    assert {name: outcome(before, after, name, {"c"}) for name in predicted} == predicted
