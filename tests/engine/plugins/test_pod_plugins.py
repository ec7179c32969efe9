"""Inter-pod affinity and topology spread."""

import pytest

from tests.support.objects import HOST, PREFERRED, REQUIRED, ZONE, expression, make, node, pod, workload
from tests.support.offline import explain, feasible, nodes_of, plan

NODES = [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b"), node("bare")]
WEB = {"app": "web"}


def term(key, labels=WEB, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}


def spread(key, **fields):
    return [term(key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields]


def test_affinity_needs_a_match_in_the_domain_except_for_the_first_of_its_kind():
    together = {"podAffinity": {REQUIRED: [term(ZONE)]}}
    assert feasible(explain("p", [*NODES, pod("p", WEB, affinity=together)])) == ["a1", "a2", "b1"]
    assert feasible(explain("p", [*NODES, pod("p", affinity=together)])) == []
    assert feasible(explain("p", [*NODES, pod("old", WEB, on="a1"), pod("p", WEB, affinity=together)])) == ["a1", "a2"]


def test_anti_affinity_binds_in_both_directions():
    apart = {"podAntiAffinity": {REQUIRED: [term(ZONE)]}}
    assert feasible(explain("p", [*NODES, pod("old", WEB, on="a1"), pod("p", affinity=apart)])) == ["b1", "bare"]
    result = explain("p", [*NODES, pod("old", on="a1", affinity=apart), pod("p", WEB)])
    assert feasible(result) == ["b1", "bare"]
    assert result.nodes[1].reasons[0].detail == f"{ZONE}=a has 1 pod with anti-affinity to it"


@pytest.mark.parametrize(
    ("scope", "blocked"),
    [
        ({}, False),
        ({"namespaces": ["red"]}, True),
        ({"namespaceSelector": {}}, True),
        ({"namespaceSelector": {"matchLabels": {"team": "blue"}}}, False),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "red"}}}, True),
        # kube-scheduler 1.34 lets a purely negative selector match every namespace.
        ({"namespaceSelector": {"matchExpressions": [expression("team", "NotIn", "red")]}}, True),
    ],
)
def test_the_namespaces_of_a_term(scope, blocked):
    objects = [node("n"), make("Namespace", "red", labels={"team": "red"}), pod("old", WEB, namespace="red", on="n")]
    subject = pod("p", affinity={"podAntiAffinity": {REQUIRED: [term(HOST, **scope)]}})
    assert explain("p", [*objects, subject]).ok != blocked


def test_match_label_keys_keep_revisions_from_blocking_each_other():
    apart = {"podAntiAffinity": {REQUIRED: [term(HOST, matchLabelKeys=["rev"])]}}
    old, new = (
        pod("old", WEB | {"rev": "1"}, on="n", affinity=apart),
        [pod(name, WEB | {"rev": "2"}, affinity=apart) for name in "pq"],
    )
    assert nodes_of(plan([node("n"), old, *new])) == {"p": "n", "q": None}


def test_preferred_affinity_draws_replicas_together():
    together = {"podAffinity": {PREFERRED: [{"weight": 10, "podAffinityTerm": term(HOST)}]}}
    assert set(nodes_of(plan([*NODES, *(pod(name, WEB, affinity=together) for name in "pqr")])).values()) == {"a1"}


def test_hard_spread_alternates_between_zones():
    pods = [pod(name, WEB, topologySpreadConstraints=spread(ZONE)) for name in "pqrs"]
    assert [name[0] for name in nodes_of(plan([*NODES, *pods])).values()] == ["a", "b", "a", "b"]


@pytest.mark.parametrize(
    ("fields", "fits"),
    [({}, False), ({"nodeTaintsPolicy": "Honor"}, True), ({"nodeTaintsPolicy": "Honor", "minDomains": 2}, False)],
)
def test_a_tainted_zone_counts_unless_the_policy_says_otherwise(fields, fits):
    nodes = [node("a1", zone="a"), node("b1", zone="b", taints=[{"key": "down", "effect": "NoSchedule"}])]
    subject = pod("p", WEB, topologySpreadConstraints=spread(ZONE, **fields))
    assert explain("p", [*nodes, pod("old", WEB, on="a1"), subject]).ok == fits


def test_a_deployment_and_a_service_spread_their_pods_by_default():
    nodes = [node("large", cpu="64", memory="256Gi"), node("small", cpu="2")]
    bare = [pod(f"web-{number}", WEB, cpu="200m") for number in range(4)]
    assert set(nodes_of(plan([*nodes, *bare])).values()) == {"large"}
    for objects in (
        [*bare, make("Service", "web", spec={"selector": WEB})],
        [workload("Deployment", "web", bare[0], replicas=4)],
    ):
        assert set(nodes_of(plan([*nodes, *objects])).values()) == {"large", "small"}
