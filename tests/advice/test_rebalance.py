"""Which moves `rebalance` plans."""

import json
from itertools import islice

import pytest

from benchmarks import calls as benchmark
from kubenear.advice.rebalance.holds import HOLD_KEY
from kubenear.advice.rebalance.landings import Landings
from kubenear.api.rebalance import read_state
from kubenear.manifests.snapshot_fields import POD, essentials
from kubenear.results.rebalance import PodMove
from tests.support import fragmented, random_moves
from tests.support.fixing import advise
from tests.support.objects import (
    HOST,
    RACK,
    REQUIRED,
    ZONE,
    apart,
    as_list,
    budget,
    container,
    make,
    node,
    owned,
    pod,
    taint,
    workload,
)
from tests.support.rebalancing import GPU, gpus, moves_for, replica, steps

NEAR_DB = {"near": "svc/db=4"}
TWO_ZONES = [
    node("a1", zone="a"),
    node("b1", zone="b"),
    make("Service", "db", spec={"selector": {"app": "db"}}),
    replica("db-0", "b1"),
]
EVERY_TAINT = [{"operator": "Exists"}]


def annotated(obj, annotations):
    obj["metadata"].setdefault("annotations", {}).update(annotations)
    return obj


def web(name="web-0", **options):
    return replica(name, "a1", near=NEAR_DB | options.pop("near", {}), **options)


def job(**spec):
    template = pod("web", near=NEAR_DB)
    return [workload("Job", "web", template, **spec), owned(web(), "Job", "web")]


def test_callers_follow_their_database_and_the_database_stays():
    result = moves_for([*TWO_ZONES, web("web-0"), web("web-1")])
    assert steps(result) == [("web-0", "a1", "b1"), ("web-1", "a1", "b1")]
    assert (result.cost_before, [each.gain for each in result.moves], result.cost_after) == (4, [2, 2], 0)


@pytest.mark.parametrize(("limits", "count"), [({"min_gain": 2}, 2), ({"min_gain": 2.1}, 0), ({"max_moves": 1}, 1)])
def test_the_limits(limits, count):
    assert len(moves_for([*TWO_ZONES, web("web-0"), web("web-1")], **limits).moves) == count


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([pod("web-0", near=NEAR_DB, on="a1")], "has no controller"),
        ([owned(web(), "DaemonSet", "web")], "belongs to its node"),
        ([web(volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}])], "hostPath volume logs"),
        ([web(volumes=[{"name": "tmp", "emptyDir": {}}])], "emptyDir volume tmp"),
        ([annotated(web(), {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})], "safe-to-evict"),
        ([annotated(web(), {"karpenter.sh/do-not-disrupt": "true"})], "do-not-disrupt"),
        ([web(), budget("web", "web", minAvailable=1)], "allows no disruption"),
        ([web(), budget("one", "web", maxUnavailable=1), budget("two", "web", maxUnavailable=1)], "overlap"),
        ([web() | {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}], "not ready"),
        ([web(), workload("ReplicaSet", "web", pod("web", near=NEAR_DB, on="a1"))], "sets nodeName"),
        ([web(), workload("ReplicaSet", "web", pod("web", near=NEAR_DB), replicas=0)], "would not be replaced"),
        (job(backoffLimit=0), "backoffLimit"),
    ],
)
def test_a_pod_that_may_not_be_moved_is_named_with_the_reason(objects, reason):
    result = moves_for([*TWO_ZONES, *objects])
    assert result.moves == () and [each.pod for each in result.staying] == ["default/web-0"]
    assert reason in result.staying[0].reason


IGNORES_EVICTIONS = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
DISPOSABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "other, tmp"}


@pytest.mark.parametrize(
    "objects",
    [
        [annotated(web(volumes=[{"name": "tmp", "emptyDir": {}}]), DISPOSABLE)],
        [annotated(web(), {"karpenter.sh/do-not-disrupt": "false"})],
        job(),
        job(backoffLimit=0, podFailurePolicy=IGNORES_EVICTIONS),
    ],
)
def test_a_pod_that_only_looks_unmovable_is_moved(objects):
    assert steps(moves_for([*TWO_ZONES, *objects])) == [("web-0", "a1", "b1")]


def test_an_only_ready_pod_is_planned_with_a_mark_and_can_be_kept():
    starting = web("web-1") | {"status": {"phase": "Pending"}}
    objects = [*TWO_ZONES, web("web-0"), starting]
    assert [each.only_ready_pod for each in moves_for(objects).moves] == [True, False]
    assert [each.pod for each in moves_for(objects, keeps_only_ready_pods=True).moves] == ["default/web-1"]


def test_a_workload_with_a_pod_that_has_not_started_can_be_left_whole():
    objects = [*TWO_ZONES, web("web-0"), web("web-1"), web("web-2") | {"status": {"phase": "Pending"}}, web("api-0")]
    assert steps(moves_for(objects, needs_all_ready=True)) == [("api-0", "a1", "b1")]


@pytest.mark.parametrize(("disruption", "count"), [({}, 0), ({"disruption": "group"}, 1)])
def test_a_straggler_joins_its_group_only_with_disruption_group(disruption, count):
    rules = {"group-size": "3", "affinity": ZONE, **disruption}
    members = [replica(f"train-{n}", on, near=rules) for n, on in enumerate(("a1", "b1", "b1"))]
    assert steps(moves_for([*TWO_ZONES, *members])) == [("train-0", "a1", "b1")][:count]


def test_a_broken_rule_is_mended_first_and_of_two_peers_only_one_moves():
    peers = [replica(f"zk-{n}", "a1", near={"anti-affinity": ZONE}) for n in range(2)]
    result = moves_for([*TWO_ZONES, web(), *peers], min_gain=1)
    assert steps(result) == [("zk-0", "a1", "b1"), ("web-0", "a1", "b1")]
    assert [each.mends_rule for each in result.moves] == [True, False]


@pytest.mark.parametrize("fault", [{}, {"afinity": "x"}])
def test_a_pod_stays_where_another_pods_affinity_needs_it(fault):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
    proxy = pod("proxy", on="a1", near=fault, affinity={"podAffinity": {REQUIRED: [term]}})
    assert len(moves_for([*TWO_ZONES, web("web-0"), web("web-1"), proxy]).moves) == 1


def test_the_terminating_pod_counts_against_its_replacement():
    """Its anti-affinity closes zone a while it terminates, so the replacement would go to b1, and not to a2."""
    nodes = [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b")]
    caller = replica("web-0", "a1", near=NEAR_DB | {"near-level": HOST}, affinity=apart("web", ZONE))
    objects = [*nodes, TWO_ZONES[2], replica("db-0", "a2"), caller]
    assert moves_for(objects).moves == ()
    owned(caller, "StatefulSet", "web")
    assert steps(moves_for(objects)) == [("web-0", "a1", "a2")]


def test_a_snapshot_keeps_what_pins_a_pod():
    marked = annotated(web("web-1"), {"karpenter.sh/do-not-disrupt": "true"})
    objects = [*TWO_ZONES, web(volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}]), marked]
    kept = [essentials(each, POD) if each["kind"] == "Pod" else each for each in objects]
    assert moves_for(kept) == moves_for(objects) and len(moves_for(kept).staying) == 2


def test_random_clusters():
    assert sum(map(random_moves.check_nearer, range(80, 100))) > 30
    assert sum(map(random_moves.check_room, range(25))) > 5


def test_the_default_placement_of_a_call_graph_gains_most_of_its_distance():
    edges = [("web", "cart", 9), ("web", "items", 20), ("cart", "redis", 9), ("items", "pg", 4), ("web", "ads", 1)]
    graph = {
        "services": ["web", "cart", "items", "redis", "pg", "ads"],
        "edges": [dict(zip(("from", "to", "calls"), each, strict=True)) for each in edges],
    }
    case, seeds = benchmark.CASES[0], range(2)
    moved, _, _, at_rest = benchmark.rebalanced(graph, case, seeds)
    assert moved < 0.3 * benchmark.compare(graph, case, seeds)[0] and at_rest == len(seeds)


def hosts(*contents):
    """8-GPU hosts g1, g2, ..., each with pods of these sizes, named as in `g1p0`."""
    objects = []
    for number, sizes in enumerate(contents, 1):
        objects.append(node(f"g{number}", extra={GPU: "8"}))
        objects += [replica(f"g{number}p{n}", f"g{number}", containers=gpus(size)) for n, size in enumerate(sizes)]
    return objects


def train(size, **spec):
    return pod("train", containers=gpus(size), **spec)


def test_a_displaced_pod_displaces_a_smaller_one_which_moves_first():
    objects = [*hosts([4], [4, 2], [6]), train(8)]
    del objects[3]["metadata"]["ownerReferences"]
    result = moves_for(objects, "train")
    assert steps(result) == [("g2p1", "g2", "g3"), ("g1p0", "g1", "g2")]
    assert [each.reason for each in result.moves] == ["makes room for default/g1p0", "makes room for default/train"]


def test_as_few_moves_as_cp_sat_needs():
    rows = list(islice(fragmented.compare(100), 8))
    assert [ours for _, _, ours, _ in rows] == [fewest for _, fewest, _, _ in rows]


@pytest.mark.parametrize(
    "rule",
    [
        {"containers": [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]},
        {"affinity": apart("edge", ZONE)},
    ],
)
def test_a_port_or_an_anti_affinity_is_cleared_too(rule):
    nodes = [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b")]
    edge = replica("edge-0", "a1" if "containers" in rule else "a2", containers=rule.get("containers", [container()]))
    waiting = pod("new", nodeSelector={HOST: "a1"}, **rule)
    result = moves_for([*nodes, replica("other-0", "a1"), edge, waiting], "new")
    assert [each.pod for each in result.moves] == ["default/edge-0"] and result.room.nodes == ("a1",)


@pytest.mark.parametrize(
    "rules",
    [
        {"within": RACK},
        {"affinity": RACK, "max-distance": "0"},
        {"slice-size": "2", "slice-within": RACK},
    ],
)
def test_a_rack_is_freed_for_each_kind_of_group_rule(rules):
    nodes = [node(f"{rack}{n}", rack=rack, cpu="8") for rack in "ab" for n in (1, 2)]
    running = [replica(f"small-{n}", on, cpu="1") for n, on in enumerate(("a1", "a1", "b1"))]
    members = [pod(f"train-{n}", cpu="8", near={"group": "train", "group-size": "2", **rules}) for n in range(2)]
    result = moves_for([*nodes, *running, *members], "train")
    assert [each.pod for each in result.moves] == ["default/small-2"] and result.room.nodes == ("b1", "b2")


def test_no_room_names_what_is_in_the_way_and_exits_with_1(kubenear):
    objects = [*hosts([], [6]), pod("bare", on="g1", containers=gpus(2)), train(8)]
    objects[2] = annotated(objects[2], {"karpenter.sh/do-not-disrupt": "true"})
    done = kubenear("rebalance", "--for", "train", "-o", "json", objects=objects)
    result = json.loads(done.stdout)
    assert (done.exit_code, result["moves"], result["room"]["fits"]) == (1, [], False)
    assert len(result["staying"]) == 1 and "not all are allowed" in result["room"]["message"]


def test_no_room_is_planned_that_a_pod_which_tolerates_the_hold_would_take():
    objects = [*hosts([4, 2], [6]), train(4)]
    assert moves_for([*objects, pod("rival", containers=gpus(4))], "train").room.fits
    result = moves_for([*objects, pod("rival", containers=gpus(4), tolerations=EVERY_TAINT)], "train")
    assert result.moves == () and "default/rival" in result.room.message


def test_a_pod_that_tolerates_the_hold_is_moved_only_if_it_would_not_come_back():
    def fits(other_cpu, tolerations):
        small = replica("small-0", "n1", cpu="1", tolerations=tolerations)
        nodes = [node("n1", cpu="8"), node("n2", cpu=other_cpu)]
        return moves_for(
            [*nodes, owned(small, "StatefulSet", "small"), pod("big", cpu="8", nodeSelector={HOST: "n1"})], "big"
        ).room.fits

    assert (fits("2", []), fits("2", EVERY_TAINT), fits("64", EVERY_TAINT)) == (True, False, True)


def test_a_hold_that_was_left_behind_is_ignored_with_a_warning():
    held = node("n1", taints=[taint(HOLD_KEY, "old")])
    result = moves_for([held, pod("new")], "new")
    assert result.room.nodes == ("n1",) and HOLD_KEY in result.warnings[-1].message


def test_explain_offers_the_move():
    (move,) = (each for each in advise("train", [*hosts([5, 1], [7]), train(3)]).alternatives if "move" in each.summary)
    assert (move.summary, move.node) == ("move g1p1 to g2", "g1")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--apply"], "takes no -f"),
        (["--min-gain", "nan"], "a number of 0 or more"),
        (["--timeout", "soon"], "a time above zero"),
        (["--for", "web-0", "--min-gain", "1"], "does not go with --for"),
        (["--for", "wbe"], "there is no pod"),
    ],
)
def test_bad_arguments(kubenear, arguments, error):
    done = kubenear("rebalance", *arguments, objects=[*TWO_ZONES, web()])
    assert done.exit_code == 2 and error in done.stderr


@pytest.mark.parametrize(("allowed", "count"), [("3", 1), ("1", 0)])
def test_a_pod_stays_if_the_quota_would_refuse_its_replacement(allowed, count):
    quota = make("ResourceQuota", "team", spec={"hard": {"pods": allowed}})
    assert len(moves_for([*TWO_ZONES, web(), quota]).moves) == count


def test_no_more_pods_are_evicted_for_a_controller_whose_replacement_landed_no_nearer(tmp_path):
    (path := tmp_path / "in.json").write_text(
        json.dumps(as_list([*TWO_ZONES, web("web-0"), web("web-1"), web("api-0")]))
    )
    context, landings = read_state(None, path, {}).context, Landings()
    pods = context.cluster.pods.by_key
    missed = PodMove("default/web-0", "a1", "a1", "", gain=0, replacement="default/web-2")
    landings.record(pods["default/web-0"], missed, planned_node="b1", is_for_room=False)
    assert landings.excluded(context).keys() == {"default/web-0", "default/web-1", "default/web-2"}
    landings.record(pods["default/api-0"], missed, planned_node="b1", is_for_room=False)
    assert landings.excluded(context).keys() >= pods.keys()
