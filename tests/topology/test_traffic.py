"""`kubenear topology traffic`, as JSON, as text and on the page."""

import json

import pytest

from tests.support.objects import HOST, RACK, ZONE, config_map, make, matrix, node, owned, pod

NODES = [node(name, zone=name[0]) for name in ("a1", "a2", "b1", "c1")]


def service(name, *nodes, **spec):
    pods = [pod(f"{name}-{number}", {"app": name}, on=each) for number, each in enumerate(nodes)]
    return [make("Service", name, spec={"selector": {"app": name}, **spec}), *pods]


def web(near, *nodes):
    return [owned(pod(f"web-{n}", near={"near": near}, on=each), "StatefulSet", "web") for n, each in enumerate(nodes)]


SHOP = [*NODES, *service("api", "a2", "b1"), *service("db", "c1"), *web("svc/api=6,svc/db=2,svc/gone", "a1", "b1")]


@pytest.fixture
def traffic(kubenear):
    return lambda objects: json.loads(kubenear("topology", "traffic", "-o", "json", objects=objects).stdout)


def test_each_call_has_its_distance_and_crossings_and_the_total_weighs_them(traffic):
    found = traffic([*SHOP, config_map(matrix(("a", "b", 2, "ms"), ("a", "c", 1, "ms"), ("b", "c", 4, "ms")))])
    calls = [(each["target"], each["weight"], each["distance"], each["crossing"]) for each in found["calls"]]
    assert calls == [
        ("svc/default/api", 6, 1, {ZONE: 0.5, HOST: 0.75}),
        ("svc/default/db", 2, 2.5, {ZONE: 1, HOST: 1}),
        ("svc/default/gone", 1, None, {ZONE: None, HOST: None}),
    ]
    crossing = {ZONE: 0.625, HOST: 0.8125}
    assert found["total"] == {"weight": 8, "unknown_weight": 0, "cost": 11, "distance": 1.375, "crossing": crossing}


def test_the_advised_gain_is_what_the_changed_service_gives(traffic):
    found = traffic(SHOP)
    assert [(each["service"], each["zone_crossing_after"]) for each in found["advice"]] == [("svc/default/api", 0)]
    changed = traffic([*NODES, *service("api", "a2", "b1", trafficDistribution="PreferSameZone"), *SHOP[7:]])
    assert (changed["total"], changed["advice"]) == (found["total_with_advice"], [])


def test_the_advice_warns_of_a_pod_that_would_get_every_call_and_leaves_a_headless_service_alone(kubenear, traffic):
    callers = web("svc/api", "a1", "a2")
    text = kubenear("topology", "traffic", objects=[*NODES, *service("api", "a1", "b1"), *callers]).stdout
    assert "busiest pod would get 100% of its calls, not 50%" in " ".join(text.split())
    assert traffic([*NODES, *service("api", "a1", "b1", clusterIP="None"), *callers])["advice"] == []


def test_an_unknown_distance_is_never_counted_as_0(traffic):
    found = traffic([*NODES, node("bare"), *service("x", "bare"), *service("y", "b1"), *web("svc/x=3,svc/y", "a1")])
    assert [each["distance"] for each in found["calls"]] == [1, None]
    assert (found["total"]["distance"], found["total"]["unknown_weight"]) == (1, 3)


def test_pending_pods_count_only_when_planned(kubenear):
    objects = [*NODES, *service("db", "c1"), pod("p", near={"near": "svc/db"})]
    result = kubenear("topology", "traffic", objects=objects)
    assert result.exit_code == 0 and "No placed pod" in result.stdout and "--planned" in result.stderr
    assert "0% of the traffic" in " ".join(kubenear("topology", "traffic", "--planned", objects=objects).stdout.split())


def test_the_page_draws_each_call_by_its_weight_and_by_how_far_it_goes(open_page):
    page = open_page("topology", "show", objects=SHOP)
    assert page.locator("#traffic svg").nth(1).get_attribute("aria-label") == (
        "25% within one host, 25% to another host, 50% to another zone"
    )
    total, api, db = (each.bounding_box()["width"] for each in page.locator("#traffic rect.zone").all())
    assert (total / api, db / api) == pytest.approx((0.625 / 0.5, 2 / 3), abs=0.01)
    assert "PreferSameZone on svc/api" in page.inner_text(".advice")


def test_long_names_can_be_told_apart_in_the_tree_and_on_the_map(open_page):
    racks = [f"placement-group-{number}-of-eu-central-1-production" for number in (7, 17)]
    nodes = [node(f"gke-production-europe-west4-default-pool-1a2b3c4d-x{n}", {RACK: racks[n % 2]}) for n in range(4)]
    page = open_page("topology", "show", objects=nodes)
    assert page.locator("#traffic").count() == 0 and page.locator(".node:visible").count() == 4
    assert page.evaluate("all('.node, .name').every((each) => each.scrollWidth <= each.clientWidth)")
    assert page.evaluate("frame.names") == ["…-7…", "…-17…"]
