"""The rules of `near` for one pod, each by an example."""

import pytest

from kubenear.model.calls import Call, ObjectName
from kubenear.model.identity import SERVICE
from tests.support.objects import HOST, RACK, make, node, owned, pod, workload
from tests.support.offline import distances, engine_for, explain, feasible, inventory_of, nodes_of, plan

NODES = [node(name, zone=name[0], cpu="2") for name in ("a1", "a2", "b1", "b2", "c1")]


def service(name, namespace=None, **spec):
    return make("Service", name, namespace, spec={"selector": {"app": name}, **spec})


def behind(name, *nodes, **options):
    return [pod(f"{name}-{number}", {"app": name}, on=each, **options) for number, each in enumerate(nodes)]


def caller(near, **more):
    return pod("p", near={"near": near, **{key.replace("_", "-"): value for key, value in more.items()}})


def test_replicas_fill_the_zone_of_a_service_in_another_namespace_and_spread_over_its_hosts():
    web = workload("Deployment", "web", pod("web", cpu="1", near={"near": "svc/data/pg"}), replicas=5)
    decoy = [service("pg"), *behind("pg", "c1")]
    placed = plan([*NODES, service("pg", "data"), *behind("pg", "b1", namespace="data"), *decoy, web])
    assert [(each.node, each.distance) for each in placed.values()] == [
        *(("b2", 0), ("b1", 0), ("b2", 0), ("b1", 0)),
        ("a1", 1),
    ]


def test_the_distance_is_the_weighted_mean_of_the_targets_that_have_pods():
    targets = [service("x"), *behind("x", "a1"), service("y"), *behind("y", "b1", "c1"), service("idle")]
    found = explain("p", [*NODES, *targets, caller("svc/x=3, svc/y, svc/idle=100, sts/absent")])
    assert distances(found) == {"a1": 0.25, "a2": 0.25, "b1": 0.875, "b2": 0.875, "c1": 0.875}


@pytest.mark.parametrize(
    ("routing", "expected"),
    [
        ({}, [1, 1.5, 1, 1.5, 2]),
        ({"trafficDistribution": "PreferSameZone"}, [0, 1, 0, 1, 2]),
        ({"trafficDistribution": "PreferSameZone", "clusterIP": "None"}, [1, 1.5, 1, 1.5, 2]),
        ({"internalTrafficPolicy": "Local"}, [0, None, 0, None, None]),
    ],
)
def test_a_services_routing_selects_the_pods(routing, expected):
    objects = [*NODES, service("x", **routing), *behind("x", "a1", "b1"), caller("svc/x", near_level=HOST)]
    assert list(distances(explain("p", objects)).values()) == expected


def test_pods_without_an_owner_belong_to_a_workload_by_its_selector():
    others = [owned(each, "StatefulSet", "other") for each in behind("db", "a1")]
    for kind, item in (("Deployment", "deploy/db"), ("StatefulSet", "sts/db")):
        objects = [*NODES, workload(kind, "db"), pod("db-1", {"app": "db"}, on="c1"), *others, caller(item)]
        assert explain("p", objects).best == ("c1",)


def test_only_callers_makes_a_pod_follow_those_that_name_it():
    around = [*NODES, service("db"), pod("web", on="c1", cpu="1", near={"near": "svc/db"})]
    assert explain("db", [*around, pod("db", {"app": "db"}, near={"near": "callers"})]).best == ("c1",)
    assert explain("db", [*around, pod("db", {"app": "db"})]).best == ("a1", "a2", "b1", "b2")


def test_the_default_level_is_the_narrowest_but_for_the_hostname():
    nodes = [node(f"n{n}", zone="a", rack=f"r{n // 2}") for n in range(4)]
    objects = [*nodes, service("x"), *behind("x", "n3")]
    assert distances(explain("p", [*objects, caller("svc/x")])) == {"n0": 1, "n1": 1, "n2": 0, "n3": 0}
    assert feasible(explain("p", [*objects, caller("svc/x", max_distance="0", near_level=HOST)])) == ["n3"]


def test_a_preemptor_does_not_evict_the_pod_that_keeps_it_within_its_limit():
    targets = [service("x", trafficDistribution="PreferSameZone"), *behind("x", "a1", "b1", cpu="2")]
    urgent = pod("p", cpu="2", near={"near": "svc/x", "max-distance": "0"}, priority=5)
    assert plan([NODES[0], NODES[2], *targets, urgent])["p"].preemption is None
    filler = pod("filler", cpu="2", on="b2")
    assert plan([NODES[0], *NODES[2:4], *targets, filler, urgent])["p"].preemption.node == "b2"


def test_a_target_is_planned_before_its_caller_and_where_it_would_be_without_one():
    db = pod("db", {"app": "db"}, nodeSelector={HOST: "c1"})
    assert nodes_of(plan([*NODES, service("db"), caller("svc/db"), db])) == {"db": "c1", "p": "c1"}


def test_only_pods_that_need_services_are_refused_while_those_may_not_be_listed():
    pods = [pod(name, near={"near": near}) for name, near in (("a", "svc/x"), ("b", "callers"), ("c", "sts/x"))]
    engine, read = engine_for([*NODES, *pods, pod("d")])
    engine.cluster.set_unreadable(frozenset([SERVICE]))
    messages = [engine.decide(each).message for each in read.values()]
    assert ["may not list Service" in (each or "") for each in messages] == [True, True, False, False]
    assert messages[2:] == [None, None]


def test_items_may_be_written_as_kubectl_takes_and_prints_them():
    (read,) = inventory_of([caller(" Service/a = 2.5,deployment.apps/x/b,\n statefulsets/c, callers, sts/c ")]).pods
    assert read.network.near.follows_callers and read.network.near.calls == (
        Call(ObjectName("Service", "", "a"), 2.5),
        Call(ObjectName("Deployment", "x", "b")),
        Call(ObjectName("StatefulSet", "", "c")),
    )


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"near": "pg"}, 'near: "pg" names no Service, Deployment or StatefulSet; write KIND/NAME'),
        ({"near": "app=pg"}, "names no Service"),
        ({"near": "svc/pg,"}, "an empty item"),
        ({"near": "svc/a/b/c"}, "names no Service"),
        ({"near": "caller"}, "did you mean callers?"),
        ({"near": "callers=2"}, "callers takes no weight"),
        ({"near": "pod/pg"}, "use svc, deploy or sts"),
        *(({"near": f"svc/pg={weight}"}, "is not a number above 0") for weight in ("0", "-1", "nan", "1e999", "")),
        ({"near": "svc/pg,svc/pg=2"}, "two weights"),
        ({"near": "svc/pg", "affinity": RACK}, "near: scheduler.topology/affinity is set too"),
        ({"near": "svc/pg", "group": "g", "group-size": "1"}, "near: scheduler.topology/group-size is set too"),
        ({"near-level": RACK}, "near-level: there is no near"),
        ({"near": "svc/pg", "near-level": "example.com/row"}, 'near-level: "example.com/row" is not a level'),
        ({"near": "svc/pg", "metric": "ms"}, "metric: there is no matrix"),
    ],
)
def test_a_mistake_stops_the_one_pod_and_is_named(rules, words):
    placed = plan([*NODES, pod("p", near=rules), pod("other")])
    assert placed["other"].node and placed["p"].node is None and words in placed["p"].message


def test_near_is_refused_on_a_member_of_another_projects_group():
    member = pod("p", {"scheduling.x-k8s.io/pod-group": "g"}, near={"near": "svc/x"})
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}
    assert "placed whole" in plan([*NODES, member, group | {"spec": {"minMember": 1}}])["p"].message
