"""Pending pods that are joined by calls, placed together."""

from collections import Counter
from itertools import product

from benchmarks import calls as benchmark
from kubenear.engine.calls.costs import total_cost
from kubenear.engine.calls.order import in_call_order
from kubenear.engine.queries.call_costs import broken_rules
from kubenear.engine.queries.plan import make_plan
from tests.support.objects import HOST, REQUIRED, ZONE, apart, make, node, pod, spread_over, workload
from tests.support.offline import engine_for, nodes_of, plan
from tests.support.scenarios import Dice


def app(name, near=None, replicas=1, routing=None, more=None, **spec):
    rules = {"near": near, "near-level": HOST, **(more or {})} if near else None
    return [
        workload("Deployment", name, pod(name, cpu="1", near=rules, **spec), replicas=replicas),
        make("Service", name, spec={"selector": {"app": name}, **(routing or {})}),
    ]


def random_graph(dice, size):
    """A tree with a few more edges, in the form of the benchmark's files."""
    names = [f"s{number}" for number in range(size)]
    pairs = {(dice.choice(names[:number]), names[number]) for number in range(1, size)}
    pairs |= {tuple(sorted(dice.sample(names, 2))) for _ in range(size // 3)}
    edges = [{"from": one, "to": other, "calls": round(200 ** dice.random())} for one, other in sorted(pairs)]
    return {"services": names, "stores": [], "edges": edges}


def order_of(*objects):
    engine, pods = engine_for(objects)
    order = in_call_order(engine.cluster, sorted(pods.values(), key=lambda each: -each.priority))
    return [each.name + "*" * (each.key in order.batches) for each in order.pods]


def test_pods_move_forwards_only_for_a_caller_of_their_priority():
    chain = [*app("web", "svc/api", 2), pod("plain"), *app("db"), *app("api", "svc/db")]
    assert order_of(pod("first"), *chain) == ["first", "db-0", "api-0", "web-0", "web-1", "plain"]
    assert order_of(*app("db"), *app("web", "svc/db", priority=1)) == ["web-0", "db-0"]


def test_workloads_that_follow_each_other_are_a_batch_after_those_that_they_only_call():
    apps = [*app("web", "svc/api=5,svc/log"), *app("log", "callers"), *app("api", "svc/db,callers"), *app("db")]
    assert order_of(*apps) == ["db-0", "web-0*", "api-0*", "log-0*"]


def test_a_pair_takes_the_node_that_has_room_for_both_and_reports_its_final_distance():
    nodes = [node("a", zone="a", cpu="1", memory="64Gi"), node("b", zone="b", cpu="2", memory="1Gi")]
    busy = pod("busy", on="b", containers=[{"name": "c", "image": "i", "resources": {"requests": {"memory": "1Gi"}}}])
    preference = {"weight": 100, "preference": {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["a"]}]}}
    wish = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}
    placed = plan([*nodes, busy, *app("web", "svc/db", affinity=wish), *app("db", "callers")])
    assert {name: (each.node, each.distance) for name, each in placed.items()} == {"web-0": ("b", 0), "db-0": ("b", 0)}


def test_a_pod_without_callers_is_not_moved_for_a_heavy_caller():
    nodes = [node(name, zone=name) for name in "ab"]
    pinned = [*app("web", "svc/api=100", nodeSelector={ZONE: "a"}), *app("db", nodeSelector={ZONE: "b"})]
    assert nodes_of(plan([*nodes, *pinned, *app("api", "svc/db")]))["api-0"] == "b"
    assert nodes_of(plan([*nodes, *pinned, *app("api", "svc/db,callers")]))["api-0"] == "a"


def test_small_batches_get_the_least_total_that_there_is():
    for seed in range(25):
        dice = Dice(seed)
        graph, case = random_graph(dice, 5), benchmark.CASES[0]
        nodes = dice.sample(benchmark.nodes_for(seed)[:18], 5)
        room = {each["metadata"]["name"]: int(each["status"]["allocatable"]["cpu"]) for each in nodes}
        apps = [each for each in benchmark.objects_for(graph, case, seed) if each["kind"] != "Node"]
        placed = benchmark.placed([*nodes, *apps])
        layouts = (each for each in product(room, repeat=5) if all(each.count(name) <= room[name] for name in each))
        weights = [(int(edge["from"][1]), int(edge["to"][1]), edge["calls"]) for edge in graph["edges"]]
        least = min(sum(weight * benchmark.distance(each[a], each[b]) for a, b, weight in weights) for each in layouts)
        assert round(benchmark.mean_call(graph, case, placed) * sum(each[2] for each in weights)) == least, seed


def random_apps(dice):
    """The objects, and the rule that each app has."""
    graph, objects, rules = random_graph(dice, 4), [], {}
    for name in graph["services"]:
        rule = rules[name] = dice.choice(("none", "hosts", "zones", "spread", "limit", "beside s0"))
        selector = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "s0"}}}
        options = {
            "hosts": {"affinity": apart(name)},
            "zones": {"more": {"anti-affinity": ZONE}},
            "spread": {"topologySpreadConstraints": spread_over(ZONE, name)},
            "limit": {"more": {"max-distance": "2"}},
            "beside s0": {"affinity": {"podAffinity": {REQUIRED: [selector]}}},
        }.get(rule, {})
        routing = dice.choice(({}, {"trafficDistribution": "PreferSameZone"}, {"internalTrafficPolicy": "Local"}))
        objects += app(name, benchmark.near_of(graph, name)["near"], dice.randint(1, 3), routing, **options)
    return objects, rules


def test_a_batch_keeps_every_hard_rule_and_is_no_worse_than_one_by_one():
    improved = 0
    for seed in range(40):
        dice = Dice(seed)
        nodes = [each for each in benchmark.nodes_for(seed) if each["metadata"]["name"][2:] in ("0-0", "0-1", "1-0")]
        objects, rules = random_apps(dice)
        engine, pods = engine_for([*nodes, *objects])
        with engine.cluster.trial():
            for each in in_call_order(engine.cluster, list(pods.values())).pods:
                engine.simulate(each, engine.decide(each))
            alone = -len(engine.cluster.pods.by_key), *reversed(total_cost(engine.cluster))
        placed = {each.pod: each.node for each in make_plan(engine, pods.values()).pods if each.node}
        together = -len(placed), *reversed(total_cost(engine.cluster))
        assert together <= alone and not broken_rules(engine.cluster), seed
        improved += together < alone
        room = {each["metadata"]["name"]: int(each["status"]["allocatable"]["cpu"]) for each in nodes}
        assert all(count <= room[name] for name, count in Counter(placed.values()).items()), seed
        by_app = benchmark.by_service(placed)
        for name, hosts in by_app.items():
            zones = [each[0] for each in hosts]
            holds = {
                "hosts": len(set(hosts)) == len(hosts),
                "zones": len(set(zones)) == len(zones),
                "spread": max(map(zones.count, "abc")) - min(map(zones.count, "abc")) <= 1,
                "beside s0": set(zones) <= {each[0] for each in by_app.get("s0", ())},
            }
            assert holds.get(rules[name], True), (seed, name)
    assert improved >= 10


def test_on_many_nodes_a_batch_joins_its_placed_database_and_the_same_input_gives_the_same_plan():
    nodes = [node(f"n{n:03}", zone=f"z{n % 3}", rack=f"r{n % 30}", cpu="2") for n in range(300)]
    database = [make("Service", "db", spec={"selector": {"app": "db"}}), pod("db", {"app": "db"}, on="n299")]
    apps = [*app("web", "svc/api=9"), *app("api", "svc/db,svc/log=9,callers"), *app("log", "callers")]
    first = nodes_of(plan([*nodes, *database, *apps]))
    assert {int(each[1:]) % 30 for each in first.values()} == {29} and first["api-0"] == "n299"
    assert nodes_of(plan([*reversed(nodes), *database, *apps])) == first


def test_the_benchmark_meets_its_targets_on_a_graph_of_its_own():
    graph = random_graph(Dice(1), 9)
    for case in benchmark.CASES:
        default, model, ours, _ = benchmark.compare(graph, case, [0])
        assert ours < model and ours <= default * (1 - case.least_gain), case.title


def test_a_batch_that_is_too_large_to_search_still_stays_together():
    nodes = [node(f"n{n:02}", zone=f"z{n % 3}", cpu="40") for n in range(30)]
    by_zone = {"near-level": ZONE}
    placed = plan([*nodes, *app("web", "svc/db", 200, more=by_zone), *app("db", "callers", 100, more=by_zone)])
    assert len({int(each.node[1:]) % 3 for each in placed.values()}) == 1
