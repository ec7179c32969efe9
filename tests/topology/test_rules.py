"""One example for each sentence of docs/topology.md."""

import pytest

from tests.support.objects import (
    PREFERRED,
    RACK,
    SWITCH,
    ZONE,
    config_map,
    expression,
    make,
    matrix,
    node,
    owned,
    pod,
    workload,
)
from tests.support.offline import distances, engine_for, explain, feasible, nodes_of, plan

# zone a: r1, r2    zone b: r3    and a node with no labels
NODES = [node("n1", zone="a", rack="r1"), node("n2", zone="a", rack="r2"), node("n3", zone="b", rack="r3"), node("n4")]


def from_r1(*objects, **annotations):
    result = explain("p", [*NODES, *objects, pod("p", near={"affinity": f"{RACK}=r1", **annotations})])
    return list(distances(result).values())


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (None, [0, 1, 2, None]),
        (matrix(levels=[RACK]), [0, 1, 1, None]),
        (matrix(("r2", "r1", 3), ("r1", "r2", 2)), [0, 3, None, None]),
        (matrix(("r1", "spine", 1), ("spine", "r3", 1.5)), [0, None, 2.5, None]),
        (matrix(("r1", "spine", 1), ("spine", "r3", 1), ("r1", "r3", 7)), [0, None, 7, None]),
        (matrix(("r1", "spine", 1, "ms"), ("spine", "r3", 1, "ms")), [0, None, None, None]),
        (matrix(("r1", "spine", 0.1, "ms"), ("spine", "r3", 0.2, "ms"), paths=True), [0, None, 0.3, None]),
        (matrix(("a", "b", 4)), [0, 4, 4, None]),
        (matrix(("a", "elsewhere", 4)), [0, None, None, None]),
    ],
    ids=[
        "labels alone",
        "levels alone",
        "the larger of two directions",
        "a path",
        "an entry beats a shorter path",
        "latencies do not add up",
        "unless paths are on",
        "wider domains stand in",
        "but only those with nodes",
    ],
)
def test_distance(document, expected):
    assert from_r1(*([config_map(document)] if document else [])) == expected


def test_the_resource_outranks_the_config_map_and_metrics_never_mix():
    resource = make("TopologyMatrix", "default", spec=matrix(("r1", "r2", 1), ("r1", "r3", 9, "ms")))
    assert from_r1(resource, config_map(matrix(("r1", "r2", 5)))) == [0, 1, None, None]
    assert from_r1(resource, metric="ms") == [0, None, 9, None]


def test_a_name_under_two_parents_is_two_domains_and_ambiguous_in_the_matrix():
    twins = [
        node("x", zone="a", rack="r"),
        node("y", zone="b", rack="r"),
        node("z", rack="r"),
        node("w", zone="a", rack="q"),
    ]
    objects = [*twins, config_map(matrix(("r", "q", 1), ("b/r", "q", 6)))]
    subject = pod("p", near={"affinity": f"{RACK}=q"})
    assert distances(explain("p", [*objects, subject])) == {"w": 0, "x": None, "y": 6, "z": None}
    assert engine_for(objects)[0].cluster.network.warnings()[0].endswith("write one of a/r, b/r")
    subject = pod("p", near={"affinity": f"{ZONE}=b,{RACK}=r", "max-distance": "0"})
    assert feasible(explain("p", [*objects, subject])) == ["y"]


def test_a_switch_or_host_named_after_its_rack_leaves_the_name_to_the_rack():
    nodes = [node(rack, {SWITCH: rack}, rack=rack) for rack in ("p", "q")]
    objects = [*nodes, config_map(matrix(("p", "q", 3), ("p/p", "q/q", 7)))]
    assert not engine_for(objects)[0].cluster.network.warnings()
    for level, expected in ((RACK, 3), (SWITCH, 7)):
        subject = pod("x", near={"affinity": f"{level}=p"})
        assert distances(explain("x", [*objects, subject])) == {"p": 0, "q": expected}


def test_a_switch_named_after_another_rack_is_ambiguous():
    nodes = [node("n1", {SWITCH: "p"}, zone="z", rack="p"), node("n2", {SWITCH: "p"}, zone="z", rack="q")]
    (warning,) = engine_for([*nodes, config_map(matrix(("p", "q", 3)))])[0].cluster.network.warnings()
    assert warning.endswith("write one of z/p, z/q/p")


def test_distance_reaches_the_narrower_domain_of_a_name_by_its_key(kubenear):
    objects = [*(node(rack, {SWITCH: rack}, rack=rack) for rack in "pq")]
    objects.append(config_map(matrix(("p", "q", 3), ("p/p", "q/q", 7))))
    assert kubenear("topology", "distance", "p", "q", objects=objects).stdout.startswith("p to q: 3 ")
    assert ": 7 " in kubenear("topology", "distance", f"{SWITCH}=p", f"{SWITCH}=q", objects=objects).stdout


def test_an_anchor_without_nodes_keeps_its_entries():
    subject = pod("p", near={"affinity": f"{RACK}=storage", "max-distance": "2"})
    assert feasible(explain("p", [*NODES, config_map(matrix(("storage", "r3", 2))), subject])) == ["n3"]


def test_replicas_fill_the_anchor_then_what_is_within_the_limit_then_wait():
    template = pod("web", cpu="4", near={"affinity": f"{RACK}=r1", "max-distance": "1"})
    result = plan([*NODES, workload("Deployment", "web", template, replicas=3)])
    assert [(each.node, each.distance) for each in result.values()] == [("n1", 0), ("n2", 1), (None, None)]
    assert result["web-2"].message == (
        "0/4 nodes are available: 1 node(s) exceeded the pod's max topology distance, "
        "1 node(s) had no known topology distance, 2 Insufficient cpu."
    )


def test_distance_outranks_preferences_and_explain_says_so():
    prefers_b = {
        "nodeAffinity": {
            PREFERRED: [{"weight": 100, "preference": {"matchExpressions": [expression(ZONE, "In", "b")]}}]
        }
    }
    result = explain("p", [*NODES, pod("p", near={"affinity": f"{RACK}=r1"}, affinity=prefers_b)])
    assert result.node == "n1"
    assert result.notes[0].startswith("Distance outranked preferred node affinity: n3 scores 200")


def test_anti_affinity_by_label_and_by_peers():
    template = pod("db", near={"anti-affinity": f" {RACK} , {RACK}=r2"})
    assert list(nodes_of(plan([*NODES, workload("StatefulSet", "db", template, replicas=3)])).values()) == [
        "n1",
        "n3",
        None,
    ]


def test_a_peers_own_rules_bind_a_newcomer_unless_that_peer_is_leaving():
    strict = pod("strict", near={"group": "g", "max-distance": "1"}, on="n1")
    assert feasible(explain("p", [*NODES, strict, pod("p", near={"group": "g"})])) == ["n1", "n2"]
    assert len(feasible(explain("other/p", [*NODES, strict, pod("p", namespace="other", near={"group": "g"})]))) == 4
    strict["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    assert len(feasible(explain("p", [*NODES, strict, pod("p", near={"group": "g"})]))) == 4


def test_a_rollout_cannot_block_itself():
    def replica(name, revision, **more):
        made = pod(name, {"pod-template-hash": revision}, near={"group": "g", "anti-affinity": RACK}, **more)
        return owned(made, "ReplicaSet", f"web-{revision}")

    assert feasible(
        explain("p", [*NODES, replica("old", "1", on="n1"), replica("new", "2", on="n2"), replica("p", "2")])
    ) == ["n1", "n3"]


@pytest.mark.parametrize(
    ("annotations", "advice"),
    [
        ({"afinity": RACK}, "scheduler.topology/afinity: no such annotation; did you mean affinity?"),
        ({"affinity": "node.topology/rak=r1"}, f"is not a level; did you mean {RACK}?"),
        ({"affinity": f"{RACK},{ZONE}=a"}, "bare keys and KEY=VALUE items are mixed"),
        ({"affinity": f"{RACK}="}, "neither KEY nor KEY=VALUE"),
        ({"affinity": RACK}, "no controller and no group; set scheduler.topology/group"),
        ({"anti-affinity": ""}, "the value is empty"),
        ({"affinity": f"{RACK}=r1", "metric": "ms"}, 'there is no matrix with "ms"'),
        *(
            ({"group": "g", "max-distance": text}, "is not a number of 0 or more")
            for text in ("-1", "nan", "1e999", "1_0", "\u0661")
        ),
        ({"group": "g", "group-size": "0"}, "not a whole number of 1 or more"),
    ],
)
def test_a_faulty_annotation_stops_its_own_pod_with_the_mend(annotations, advice):
    result = plan([*NODES, pod("bad", near=annotations), pod("good", near={"placed-distance": "junk"})])
    assert (result["bad"].node, result["good"].node) == (None, "n1")
    assert advice in result["bad"].message
