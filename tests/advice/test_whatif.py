"""Drains, outages and capacity, offline."""

import json
import os

import pytest

from benchmarks import workloads
from kubenear.api.workers import answers
from tests.support.objects import (
    HOST,
    RACK,
    ZONE,
    apart,
    budget,
    container,
    make,
    mounting,
    node,
    owned,
    pod,
    spread_over,
    workload,
    zonal_volume,
)
from tests.support.offline import whole_plan
from tests.support.scenarios import Dice

ZONES = [node(name, zone=name) for name in "abc"]


@pytest.fixture
def whatif(kubenear):
    def run(command, objects):
        result = kubenear("whatif", *command.split(), "-o", "json", objects=objects)
        assert kubenear("whatif", *command.split(), objects=objects).exit_code == result.exit_code
        return json.loads(result.stdout) | {"status": result.exit_code}

    return run


def fates(answer):
    (scenario,) = answer["scenarios"]
    return {each["pod"].partition("/")[2]: (each["outcome"], each["new_node"]) for each in scenario["pods"]}


def replica(name, on, kind="ReplicaSet", **spec):
    app = name.rstrip("0123456789")
    return owned(pod(name, {"app": app}, on=on, **spec), kind, app)


def test_a_drain_tells_every_fate_apart(whatif):
    objects = [
        *ZONES,
        *zonal_volume("data", "a"),
        budget("guard", "guarded", minAvailable=1),
        replica("web", "a", nodeSelector={"kubernetes.io/hostname": "a"}),
        replica("free", "a"),
        replica("guarded", "a"),
        replica("db", "a", "StatefulSet", volumes=mounting("data")),
        replica("sticky", "a", tolerations=[{"operator": "Exists"}], nodeSelector={ZONE: "a"}),
        replica("agent", "a", "DaemonSet"),
        pod("bare", on="a"),
    ]
    answer = whatif("drain a", objects)
    assert fates(answer) == {
        "guarded": ("blocked", None),
        "db": ("stranded", None),
        "web": ("pending", None),
        "bare": ("lost", None),
        "sticky": ("returns", "a"),
        "free": ("moves", "b"),
        "agent": ("stays", None),
    }
    assert answer["status"] == 1


@pytest.mark.parametrize(("room", "outcomes"), [("4", ["moves"] * 3), ("1", ["blocked", "moves", "pending"])])
def test_a_budget_allows_the_next_eviction_only_once_a_replacement_runs(whatif, room, outcomes):
    objects = [
        node("a"),
        node("b", cpu=room),
        budget("b", "web", maxUnavailable=1),
        *(replica(f"web{n}", "a", cpu="1") for n in range(3)),
    ]
    assert sorted(fate for fate, _ in fates(whatif("drain a", objects)).values()) == outcomes


def test_a_budgets_status_outranks_the_count_unless_no_controller_wrote_it(whatif):
    pods, guard = [replica("web0", "a"), replica("web1", "b")], budget("b", "web", minAvailable=1)
    seen = guard | {"status": {"disruptionsAllowed": 0, "expectedPods": 2}}
    unseen = guard | {"status": {"disruptionsAllowed": 0, "expectedPods": 0}}
    assert [fates(whatif("drain a", [*ZONES, *pods, each]))["web0"][0] for each in (seen, unseen)] == [
        "blocked",
        "moves",
    ]


ZEROS = {"disruptionsAllowed": 0, "currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0}
FAILED_SYNC = [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed", "message": "no scale"}]


@pytest.mark.parametrize("sign", [{"observedGeneration": 1}, {"conditions": FAILED_SYNC}, {"currentHealthy": 2}])
@pytest.mark.parametrize("ready", ["True", "False"])
def test_a_status_that_expects_no_pods_blocks_a_drain_if_the_controller_wrote_it(whatif, sign, ready):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    pods = [replica("web0", "a") | {"status": status}, replica("web1", "b")]
    forecast = whatif("drain a", [*ZONES, *pods, budget("b", "web", maxUnavailable=2) | {"status": ZEROS | sign}])
    (move,) = forecast["scenarios"][0]["pods"]
    assert move["outcome"] == "blocked"
    assert move["detail"].endswith("no scale") == ("conditions" in sign)


def test_a_status_from_before_the_pods_were_made_does_not_block_them(whatif):
    guard = budget("b", "web", maxUnavailable=1) | {"status": ZEROS | {"observedGeneration": 1}}
    forecast = whatif("drain a", [*ZONES, workload("Deployment", "web", replicas=3), guard])
    assert [fate for fate, _ in fates(forecast).values()] == ["moves"]


def test_an_unready_pod_is_held_by_a_short_budget_unless_its_policy_frees_it(whatif):
    sick = replica("web0", "a") | {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}
    policies = ({}, {"unhealthyPodEvictionPolicy": "AlwaysAllow"})
    assert [
        fates(whatif("drain a", [*ZONES, sick, budget("b", "web", minAvailable=1, **each)]))["web0"][0]
        for each in policies
    ] == ["blocked", "moves"]


def test_a_replacement_may_preempt_and_its_victim_is_followed(whatif):
    objects = [
        node("a"),
        node("b"),
        node("c", cpu="2"),
        replica("high", "a", cpu="4", priority=9),
        replica("low", "b", cpu="2"),
    ]
    answer = whatif("drain a", objects)
    assert fates(answer) == {"high": ("moves", "b"), "low": ("moves", "c")}
    assert answer["scenarios"][0]["pods"][0]["victims"] == ["default/low"]


@pytest.mark.parametrize(("policy", "fate"), [("Ignore", ("pending", None)), ("Honor", ("moves", "a"))])
def test_a_failed_zone_still_counts_in_spread(whatif, policy, fate):
    rule = spread_over(ZONE, "web", nodeTaintsPolicy=policy)
    pods = [replica(f"web{n}", zone, topologySpreadConstraints=rule) for n, zone in enumerate("abc")]
    assert fates(whatif(f"outage {ZONE}=c", [*ZONES, *pods])) == {"web2": fate}


def test_in_an_outage_old_pods_never_finish_terminating(whatif):
    forever = [{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]
    objects = [
        node("a1", zone="a"),
        node("a2", zone="a"),
        *zonal_volume("data", "a"),
        replica("db", "a1", "StatefulSet", volumes=mounting("data")),
        replica("patient", "a1", tolerations=forever),
        replica("zonal", "a1", affinity=apart("zonal", ZONE)),
    ]
    assert fates(whatif(f"outage {HOST}=a1", objects)) == {
        "db": ("stuck", "a2"),
        "patient": ("stuck", None),
        "zonal": ("pending", None),
    }
    assert fates(whatif("outage zone=a", [*objects, node("b1", zone="b")]))["db"] == ("stranded", None)


def test_each_outage_is_the_one_asked_for_alone_and_namesake_racks_fail_apart(whatif):
    dice = Dice(1)
    nodes = [node(f"n{n}", zone=f"z{n % 2}", rack=f"r{n % 3}", cpu="3") for n in range(12)]
    rules = [{}, {"affinity": apart("app1", RACK)}, {"topologySpreadConstraints": spread_over(ZONE, "app2")}]
    apps = [
        workload("Deployment", f"app{n}", pod("x", cpu=dice.choice("123"), **rules[n % 3]), replicas=dice.randint(1, 4))
        for n in range(9)
    ]
    every = whatif(f"outage --each {RACK}", nodes + apps)["scenarios"]
    assert len(every) == 6
    assert {move["outcome"] for each in every for move in each["pods"]} == {"moves", "pending"}
    assert every == [whatif(f"outage {each['domain']}", nodes + apps)["scenarios"][0] for each in every]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("drain aa", 'there is no node "aa"'),
        ("outage zone=d", "the values are a, b, c"),
        ("outage --each rack", 'no node has the label "rack"'),
        (f"outage {ZONE}", "is not KEY=VALUE"),
        ("capacity deploy/wbe", "there are web"),
        ("capacity ds/agent", "no number of replicas"),
    ],
)
def test_a_name_that_fits_nothing_is_an_error(kubenear, command, error):
    result = kubenear(
        "whatif", *command.split(), objects=[*ZONES, workload("Deployment", "web"), workload("DaemonSet", "agent")]
    )
    assert (result.exit_code, error in result.stderr) == (2, True)


def placed_of(objects):
    return sum(each.node is not None and "/web-" in each.pod for each in whole_plan(objects).pods)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize(
    ("rules", "runs_out"),
    [
        ({}, {"cpu": 3}),
        ({"affinity": apart("web")}, {"pod anti-affinity": 3}),
        ({"topologySpreadConstraints": spread_over(ZONE, "web")}, {"cpu": 1, f"spread over {ZONE}": 2}),
    ],
)
def test_capacity_is_what_a_plan_would_place(whatif, kind, rules, runs_out):
    others = [*ZONES, pod("old", cpu="3", on="a")]
    answer = whatif("capacity web", [*others, workload(kind, "web", pod("web", cpu="500m", **rules))])
    assert answer["more"] == placed_of([*others, workload(kind, "web", pod("web", cpu="500m", **rules), replicas=50)])
    assert (answer["runs_out"], answer["exact"]) == (runs_out, True)


def test_capacity_counts_the_volumes_that_new_replicas_claim(whatif):
    local = make(
        "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer"
    )
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    disks = [make("PersistentVolume", f"disk{n}", spec=spec | {"capacity": {"storage": "1Gi"}}) for n in range(5)]
    claims = [{"metadata": {"name": "data"}, "spec": spec | {"resources": {"requests": {"storage": "1Gi"}}}}]
    answer = whatif(
        "capacity sts/db", [*ZONES, local, *disks, workload("StatefulSet", "db", volumeClaimTemplates=claims)]
    )
    assert (answer["more"], answer["runs_out"]) == (5, {"volumes": 3})


def test_nodes_without_a_status_set_no_limit(whatif):
    assert whatif("capacity web", [make("Node", "sketch"), workload("Deployment", "web")])["exact"] is False


@pytest.mark.parametrize(
    ("daemons", "nodes"),
    [
        ([], 4),
        ([workload("DaemonSet", "agent", pod("agent", cpu="1"))], 6),
        ([replica("agent", "a", "DaemonSet", cpu="1")], 6),
    ],
)
def test_new_nodes_run_the_daemon_sets_too(whatif, daemons, nodes):
    answer = whatif(
        "capacity web --replicas 20 --add-like a",
        [node("a"), *daemons, workload("Deployment", "web", pod("web", cpu="1"))],
    )
    assert (answer["growth"]["nodes"], answer["status"]) == (nodes, 0)


def test_no_number_of_nodes_helps_where_they_would_be_of_the_wrong_kind(whatif):
    gpu = pod("web", containers=[container(limits={"a.io/gpu": "1"})])
    answer = whatif("capacity web --replicas 2 --add-like a", [*ZONES, workload("Deployment", "web", gpu)])
    assert (answer["growth"]["nodes"], answer["status"]) == (None, 1)
    assert "a.io/gpu (needs 1, has none)" in answer["growth"]["cause"]["summary"]


def test_a_pod_that_tolerates_the_cordon_is_flagged_even_if_it_would_move(kubenear):
    objects = [*ZONES, replica("sticky", "c", tolerations=[{"operator": "Exists"}])]
    assert "default/sticky: it tolerates the cordon" in kubenear("whatif", "drain", "c", objects=objects).stdout


def test_outages_that_are_shared_among_processes_come_out_the_same(whatif, monkeypatch):
    objects = [
        *workloads.fleet(200),
        *(owned(each, "ReplicaSet", each["metadata"]["labels"]["app"]) for each in workloads.pods("spread", 300)),
    ]
    alone = whatif("outage --each rack", objects)
    monkeypatch.setattr("kubenear.api.whatif._PODS_WORTH_FORKING", 0)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    assert whatif("outage --each rack", objects) == alone


def test_the_share_of_a_process_that_dies_is_done_without_it(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
    parent = os.getpid()

    def square(number):
        return os._exit(1) if number == 3 and os.getpid() != parent else number * number

    assert list(answers(square, 8, worth_forking=True)) == [number * number for number in range(8)]
