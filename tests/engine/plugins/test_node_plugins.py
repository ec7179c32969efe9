"""Selectors, node affinity, taints, resources, ports and images."""

import pytest

from tests.support.objects import PREFERRED, REQUIRED, container, expression, make, node, pod, required_nodes
from tests.support.offline import explain, feasible, nodes_of, plan

GENERATIONS = [node("three", {"gen": "3"}), node("ten", {"gen": "010"}), node("text", {"gen": "x"}), node("none")]


def scores(explanation, plugin):
    return {each.name: each.scores.get(plugin) for each in explanation.nodes}


@pytest.mark.parametrize(
    ("requirement", "matching"),
    [
        (("In", "3", "x"), ["text", "three"]),
        (("NotIn", "3"), ["none", "ten", "text"]),
        (("Exists",), ["ten", "text", "three"]),
        (("DoesNotExist",), ["none"]),
        (("Gt", "3"), ["ten"]),
        (("Lt", "10"), ["three"]),
        (("Gt", "abc"), []),
    ],
)
def test_each_operator(requirement, matching):
    subject = pod("p", affinity=required_nodes(expression("gen", *requirement)))
    assert feasible(explain("p", [*GENERATIONS, subject])) == matching


def test_terms_are_alternatives_and_an_empty_one_matches_nothing():
    terms = [
        {},
        {"matchExpressions": [expression("gen", "In", "3")]},
        {"matchFields": [expression("metadata.name", "In", "none")]},
    ]
    subject = pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    assert feasible(explain("p", [*GENERATIONS, subject])) == ["none", "three"]


def test_nodes_that_no_term_names_are_dropped_before_any_filter():
    terms = [{"matchFields": [expression("metadata.name", "In", "a")]}]
    subject = pod("p", cpu="9", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    assert explain("p", [node("a"), node("b", unschedulable=True), subject]).message == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )


def test_preferred_weights_are_summed_and_normalised_to_the_best_feasible_node():
    terms = [
        {"weight": 30, "preference": {"matchExpressions": [expression("gen", "Exists")]}},
        {"weight": 10, "preference": {"matchExpressions": [expression("gen", "Gt", "5")]}},
    ]
    result = explain("p", [*GENERATIONS, pod("p", affinity={"nodeAffinity": {PREFERRED: terms}})])
    assert scores(result, "NodeAffinity") == {"none": 0, "ten": 200, "text": 150, "three": 150}


def test_an_unparsable_preference_stops_the_pod_as_soon_as_there_is_a_choice():
    terms = [{"weight": 1, "preference": {"matchExpressions": [expression("gen", "Gt", "abc")]}}]
    subject = pod("p", affinity={"nodeAffinity": {PREFERRED: terms}})
    assert explain("p", [node("a"), subject]).node == "a"
    assert explain("p", [node("a"), node("b"), subject]).message.startswith('running PreScore plugin "NodeAffinity"')


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"key": "other", "operator": "Exists"}, ["soft"]),
        ({"key": "pool", "value": "x"}, ["evicting", "hard", "soft"]),
        ({"key": "pool", "value": "y"}, ["soft"]),
        ({"key": "pool", "operator": "Exists", "effect": "NoExecute"}, ["evicting", "soft"]),
        ({"operator": "Exists"}, ["cordoned", "evicting", "hard", "soft"]),
    ],
)
def test_tolerations(toleration, expected):
    effects = {"hard": "NoSchedule", "soft": "PreferNoSchedule", "evicting": "NoExecute"}
    nodes = [node(name, taints=[{"key": "pool", "value": "x", "effect": effect}]) for name, effect in effects.items()]
    assert (
        feasible(explain("p", [*nodes, node("cordoned", unschedulable=True), pod("p", tolerations=[toleration])]))
        == expected
    )


def init(name, cpu, sidecar=False):
    return container(name, cpu=cpu) | ({"restartPolicy": "Always"} if sidecar else {})


@pytest.mark.parametrize(
    ("spec", "millis"),
    [
        ({"containers": [container("a", cpu="1"), container("b", limits={"cpu": "0.5"})]}, 1500),
        ({"cpu": "1", "initContainers": [init("i", "3"), init("j", "2")]}, 3000),
        ({"cpu": "1", "initContainers": [init("s", "1", sidecar=True), init("i", "1500m")]}, 2500),
        ({"cpu": "1", "initContainers": [init("i", "1500m"), init("s", "1", sidecar=True)]}, 2000),
        ({"cpu": "1", "resources": {"requests": {"cpu": "2"}}}, 2000),
        ({"resources": {"limits": {"cpu": "2"}}}, 2000),
        ({"cpu": "1", "resources": {"limits": {"cpu": "2"}}}, 1000),
        ({"cpu": "1", "runtimeClassName": "sandbox"}, 1250),
        ({"cpu": "100100u"}, 101),
    ],
)
def test_a_pods_total_request(spec, millis):
    sandbox = make("RuntimeClass", "sandbox", handler="x", overhead={"podFixed": {"cpu": "250m"}})
    nodes = [node("exact", cpu=f"{millis}m"), node("short", cpu=f"{millis - 1}m")]
    assert feasible(explain("p", [*nodes, sandbox, pod("p", **spec)])) == ["exact"]


def test_a_node_reports_each_resource_that_it_lacks_and_counts_under_its_first_plugin():
    wants = [container(cpu="2", limits={"example.com/gpu": "1"})]
    nodes = [node("full", cpu="2", pods="1"), node("both", cpu="1", unschedulable=True)]
    result = explain("p", [*nodes, pod("old", cpu="1500m", on="full"), pod("p", containers=wants)])
    assert result.message == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 Insufficient example.com/gpu, 1 Too many pods, "
        "1 node(s) were unschedulable."
    )
    both, full = result.nodes
    assert [each.plugin for each in both.reasons] == ["NodeUnschedulable", "NodeResourcesFit", "NodeResourcesFit"]
    assert [each.detail for each in full.reasons] == ["has 1 of 1 pods", "needs 2, 0.5 free of 2", "needs 1, has none"]


def test_counts_sort_as_text():
    nodes = [node(f"s{number}", cpu="1") for number in range(10)] + [
        node(f"c{number}", unschedulable=True) for number in range(2)
    ]
    assert explain("p", [*nodes, pod("p", cpu="2")]).message.endswith(
        ": 10 Insufficient cpu, 2 node(s) were unschedulable."
    )


def test_an_overcommitted_resource_stops_only_the_pods_that_ask_for_it():
    objects = [node("n", cpu="1"), pod("old", cpu="5", on="n"), pod("idle"), pod("busy", cpu="1m")]
    assert nodes_of(plan(objects)) == {"idle": "n", "busy": None}


def test_finished_pods_hold_no_room_and_terminating_ones_do():
    done = pod("done", cpu="4", on="a") | {"status": {"phase": "Succeeded"}}
    leaving = pod("leaving", cpu="4", on="b")
    leaving["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    assert feasible(explain("p", [node("a"), node("b"), done, leaving, pod("p", cpu="1")])) == ["a"]


def test_absurd_amounts_do_not_wrap_around():
    giants = [pod(f"g{number}", containers=[container(memory="7Ei")], on="n") for number in range(200)]
    objects = [node("n", memory="7Ei", pods="999"), node("m"), *giants, pod("p", containers=[container(memory="1Gi")])]
    assert feasible(explain("p", objects)) == ["m"]


@pytest.mark.parametrize(
    ("port", "free"),
    [
        ({"hostPort": 80}, False),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, False),
        ({"hostPort": 80, "hostIP": "10.0.0.2"}, True),
        ({"hostPort": 80, "protocol": "UDP"}, True),
        ({}, True),
    ],
)
def test_host_ports(port, free):
    def serving(name, fields, **more):
        return pod(name, containers=[container() | {"ports": [{"containerPort": 80, **fields}]}], **more)

    old = serving("old", {"hostPort": 80, "hostIP": "10.0.0.1"}, on="n")
    assert explain("p", [node("n"), old, serving("p", port)]).ok == free


def test_resource_and_image_scores():
    holder = node("holder")
    holder["status"]["images"] = [{"names": ["big:latest"], "sizeBytes": 1000 << 20}]
    result = explain(
        "p", [holder, node("other", cpu="8"), pod("p", containers=[container(image="big", cpu="2", memory="2Gi")])]
    )
    assert scores(result, "NodeResourcesFit") == {"holder": 62, "other": 75}
    assert scores(result, "NodeResourcesBalancedAllocation") == {"holder": 87, "other": 100}
    assert scores(result, "ImageLocality") == {"holder": 48, "other": 0}


def test_ties_are_shown_and_go_to_the_first_name_whatever_the_input_order():
    result = explain("p", [node("c"), node("a"), node("b"), pod("p")])
    assert (result.node, result.best) == ("a", ("a", "b", "c"))


def test_pods_are_planned_by_priority_and_then_in_input_order():
    objects = [node("n", cpu="2"), pod("z", cpu="1"), pod("a", cpu="1"), pod("urgent", cpu="1", priority=5)]
    assert list(nodes_of(plan(objects)).items()) == [("urgent", "n"), ("z", "n"), ("a", None)]


def test_a_placed_pod_is_explained_without_itself():
    result = explain("p", [node("n", cpu="1"), pod("p", cpu="1", on="n")])
    assert (result.node, result.current_node) == ("n", "n")


def test_an_empty_cluster():
    assert explain("p", [pod("p")]).message == "no nodes available to schedule pods"


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        (
            {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
            'resourceclaim.resource.k8s.io "gpu" not found',
        ),
        ({"schedulingGroup": {"podGroupName": "g"}}, "spec.schedulingGroup"),
        ({"schedulingGates": [{"name": "example.com/hold"}]}, "scheduling gates: [example.com/hold]"),
    ],
)
def test_a_pod_that_cannot_be_judged_is_refused_by_name_and_stops_no_other(spec, named):
    result = plan([node("n"), pod("p", **spec), pod("plain")])
    assert nodes_of(result) == {"p": None, "plain": "n"}
    assert named in result["p"].message
