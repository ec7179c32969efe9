"""Upgrades of a node pool, selectors, and what a drain leaves without a ready pod, offline."""

import json

import pytest

from tests.support.objects import (
    HOST,
    ZONE,
    apart,
    budget,
    container,
    make,
    mounting,
    node,
    owned,
    pod,
    taint,
    workload,
    zonal_volume,
)

POOL = [node(name, {"pool": "x"}, zone=name) for name in "abc"]
UNREADY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}


@pytest.fixture
def steps(kubenear):
    def run(command, objects):
        result = kubenear("whatif", *command.split(), "-o", "json", objects=objects)
        assert kubenear("whatif", *command.split(), objects=objects).exit_code == result.exit_code
        return json.loads(result.stdout)["scenarios"]

    return run


def fates(step):
    return {each["pod"].partition("/")[2]: (each["outcome"], each["new_node"]) for each in step["pods"]}


def outcomes(scenarios):
    return [sorted(each["outcome"] for each in step["pods"]) for step in scenarios]


def app(name, replicas=1, kind="Deployment", **spec):
    return workload(kind, name, pod(name, **spec), replicas=replicas)


def replica(name, on, **spec):
    app = name.rstrip("0123456789")
    return owned(pod(name, {"app": app}, on=on, **spec), "ReplicaSet", app)


@pytest.mark.parametrize(
    ("flags", "order"),
    [
        ("", ["a", "b", "c"]),
        ("--max-surge 0", ["a", "b", "c"]),
        ("--max-unavailable 1", ["ab", "c"]),
        ("--max-surge 34%", ["ab", "c"]),
        ("--max-surge 9", ["abc"]),
    ],
)
def test_a_step_takes_as_many_nodes_as_both_limits_allow(steps, flags, order):
    assert ["".join(each["nodes"]) for each in steps(f"upgrade -l pool=x {flags}", [*POOL, node("other")])] == order


def test_a_full_pool_needs_its_surge_node_where_a_budget_waits_for_a_replacement(steps):
    objects = [*POOL, app("web", 6, cpu="2"), budget("web", "web", maxUnavailable=1)]
    with_surge = steps("upgrade -l pool=x", objects)
    assert [set(fates(step).values()) for step in with_surge] == [{("moves", f"{name}+new")} for name in "abc"]
    assert outcomes(steps("upgrade -l pool=x --max-surge 0", objects)) == [["blocked", "moves"]] * 3


def test_without_surge_a_pod_waits_for_the_new_node(steps):
    first, *_ = steps("upgrade -l pool=x --max-surge 0", [*POOL, app("web", 3, affinity=apart("web"))])
    (move,) = first["pods"]
    assert (move["outcome"], move["new_node"], "no node until" in move["detail"]) == ("moves", "a+new", True)


def test_a_node_that_drains_is_replaced_and_then_unblocks_the_other_of_its_step(steps):
    objects = [*POOL, app("web", 3, affinity=apart("web")), budget("web", "web", maxUnavailable=1)]
    assert outcomes(steps("upgrade -l pool=x --max-surge 0 --max-unavailable 3", objects)) == [["moves"] * 3]


def test_a_pod_that_no_new_node_suits_blocks_the_next_step_through_its_budget(steps, kubenear):
    pods = [replica("db0", "a", nodeSelector={HOST: "a"}), replica("db1", "b"), replica("db2", "c")]
    objects = [*POOL, *pods, budget("db", "db", minAvailable=2)]
    assert outcomes(steps("upgrade -l pool=x", objects))[:2] == [["pending"], ["blocked"]]
    result = kubenear("whatif", "upgrade", "-l", "pool=x", objects=objects)
    assert (result.exit_code, "hangs at step 2, on b" in result.stdout) == (1, True)


def test_a_new_node_runs_the_daemons_and_the_pods_that_were_pending_take_its_room(steps):
    def after(*others):
        objects = [POOL[0], replica("web0", "a", cpu="2"), *others]
        return fates(steps("upgrade -l pool=x", objects)[0])["web0"][0]

    assert after() == "moves"
    assert after(app("waiting", cpu="3")) == "pending"
    assert after(workload("DaemonSet", "agent", pod("agent", cpu="3"))) == "pending"


def test_pods_that_hold_on_to_their_node_go_with_it(steps):
    sticky = replica("sticky", "a", tolerations=[{"operator": "Exists"}], nodeSelector={ZONE: "a"})
    objects = [*POOL, sticky, app("pinned", on="a"), *zonal_volume("data", "a")]
    objects.append(replica("db", "a", volumes=mounting("data")))
    assert fates(steps("upgrade -l pool=x --max-surge 0", objects)[0]) == {
        "sticky": ("moves", "a+new"),
        "pinned-0": ("stuck", None),
        "db": ("moves", "a+new"),
    }


def test_a_step_compares_a_groups_diameter_with_that_on_the_old_node(steps):
    nodes = [node(f"r{rack}n{n}", {"pool": "x"}, zone="z", rack=f"r{rack}") for rack in (1, 2) for n in (1, 2)]
    near = {"group": "g", "group-size": "2", "affinity": "node.topology/rack"}
    members = [replica(f"g{n}", f"r1n{n}", cpu="4", near=near) for n in (1, 2)]
    (group,) = steps("upgrade -l pool=x", [*nodes, *members])[0]["groups"]
    assert (group["diameter_before"], group["diameter_after"]) == (0, 0)


@pytest.mark.parametrize("command", ["drain a", "upgrade -l pool=x", "outage zone=a"])
def test_workloads_with_no_ready_pod_are_named(steps, command):
    objects = [
        *POOL,
        replica("solo", "a"),
        *(replica(f"spread{n}", on) for n, on in enumerate("ab")),
        *(replica(f"together{n}", "a") for n in range(2)),
        *(replica(f"guarded{n}", "a") for n in range(2)),
        budget("guarded", "guarded", maxUnavailable=1),
        replica("half0", "a"),
        replica("half1", "b") | UNREADY,
        replica("broken", "a") | UNREADY,
        workload("DaemonSet", "agent", pod("agent", nodeSelector={HOST: "a"})),
    ]
    down = ["guarded"] * command.startswith("outage") + ["half", "solo", "together"]
    assert steps(command, objects)[0]["down"] == [f"ReplicaSet/default/{name}" for name in down]


def test_a_drain_that_preempts_a_single_replica_takes_it_down_and_does_not_go_well(kubenear):
    pods = [replica("high0", "a", cpu="4", priority=9), replica("high1", "c", cpu="2"), replica("low", "b", cpu="2")]
    result = kubenear("whatif", "drain", "a", objects=[*POOL, *pods])
    assert "With no ready pod meanwhile: ReplicaSet/default/low\n" in result.stdout
    assert (result.exit_code, "goes well" in result.stdout) == (0, False)


@pytest.mark.parametrize(
    ("selector", "nodes"),
    [
        ("pool=x", "abc"),
        (f" pool == x , {ZONE} != b", "ac"),
        (f"{ZONE} in (a, c),pool", "ac"),
        (f"{ZONE} notin (a,b)", "cd"),
        ("!pool", "d"),
        ("size>2", "d"),
    ],
)
def test_a_selector_is_read_as_kubectl_reads_it(kubenear, selector, nodes):
    result = kubenear("whatif", "drain", "-l", selector, "-o", "json", objects=[*POOL, node("d", {"size": "3"})])
    assert json.loads(result.stdout)["scenarios"][0]["nodes"] == list(nodes)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["drain"], "give either"),
        (["drain", "a", "-l", "pool=x"], "give either"),
        (["drain", "-l", ""], "is not a label selector"),
        (["drain", "-l", "pool in (x"], "is not a label selector"),
        (["drain", "-l", "pool=y"], "the values of pool are x"),
        (["drain", "-l", "zone=a"], f"did you mean {ZONE}?"),
        (["upgrade"], "--selector"),
        (["upgrade", "-l", "pool", "--max-surge", "0", "--max-unavailable", "0%"], "cannot both be 0"),
        (["upgrade", "-l", "pool", "--max-surge", "-1"], "a number of nodes"),
    ],
)
def test_bad_arguments_are_named(kubenear, arguments, error):
    result = kubenear("whatif", *arguments, objects=POOL)
    assert (result.exit_code, error in result.stderr) == (2, True)


def test_a_level_wins_over_a_drivers_label_of_the_same_name(steps):
    nodes = [node(name, {"topology.disk.example.com/zone": "one"}, zone=name) for name in "ab"]
    assert [each["domain"] for each in steps("outage --each zone", nodes)] == [f"{ZONE}=a", f"{ZONE}=b"]


@pytest.mark.parametrize("command", ["drain a", "upgrade -l pool=x", "outage zone=a"])
def test_without_any_claim_in_the_input_a_pod_with_one_is_unknown_unless_it_fits_nowhere(steps, command):
    pods = [replica(f"db{n}", "a", volumes=mounting(f"data{n}")) for n in range(2)]
    pinned = replica("pinned", "a", volumes=mounting("other"), nodeSelector={HOST: "a"})
    found = fates(steps(command, [*POOL, *pods, pinned, budget("db", "db", maxUnavailable=1)])[0])
    assert found == {"db0": ("unknown", None), "db1": ("unknown", None), "pinned": ("pending", None)}


@pytest.mark.parametrize(("policy", "second"), [("OrderedReady", "stuck"), ("Parallel", "moves")])
def test_an_ordered_stateful_set_waits_for_its_first_pod(steps, policy, second):
    claims = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]
    claims[0]["spec"]["accessModes"] = ["ReadWriteOnce"]
    db = workload("StatefulSet", "db", replicas=2, podManagementPolicy=policy, volumeClaimTemplates=claims)
    volumes = [*zonal_volume("data-db-0", "a"), *zonal_volume("data-db-1", "b")]
    (step,) = steps("drain a b", [*POOL, node("b2", zone="b", cpu="1", memory="1Gi"), db, *volumes])
    assert {name: fate for name, (fate, _) in fates(step).items()} == {"db-0": "stranded", "db-1": second}


def test_a_replacement_has_to_pass_a_quota_that_is_newer_than_its_pod(steps):
    quota = make("ResourceQuota", "q", spec={"hard": {"requests.cpu": "2"}})
    pods = [replica("web0", "a", cpu="1"), replica("web1", "a", cpu="1"), replica("web2", "b", cpu="1")]
    assert outcomes(steps("drain a", [*POOL, quota, *pods])) == [["moves", "stuck"]]

    plain = replica("plain", "a", containers=[container()])
    defaults = make("LimitRange", "d", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]})
    assert outcomes(steps("drain a", [*POOL, quota, plain])) == [["stuck"]]
    assert outcomes(steps("drain a", [*POOL, quota, defaults, plain])) == [["moves"]]


def test_a_replacement_whose_disk_is_still_attached_gives_its_budget_nothing_back(steps):
    pods = [replica(f"web{n}", "a", volumes=mounting("data")) for n in range(2)]
    objects = [POOL[0], node("a2", zone="a"), *zonal_volume("data", "a"), *pods]
    assert outcomes(steps("drain a", objects)) == [["moves", "moves"]]
    (step,) = steps("drain a", [*objects, budget("web", "web", maxUnavailable=1)])
    assert (outcomes([step]), "Multi-Attach" in step["pods"][1]["detail"]) == ([["blocked", "stuck"]], True)


def test_a_successor_lacks_the_taint_of_a_node_that_is_leaving(steps):
    leaving = node("a", {"pool": "x"}, taints=[taint("ToBeDeletedByClusterAutoscaler")])
    assert outcomes(steps("upgrade -l pool=x", [leaving, replica("web", "a")])) == [["moves"]]
