"""The pages of `kubenear explain` and `whatif outage`, in Chromium."""

import pytest

from benchmarks import workloads
from tests.support.fixing import REPORTS
from tests.support.objects import RACK, config_map, matrix, node, pod, taint, workload

HOSTILE = "</title><img src=x onerror=\"document.title='taken'\">&amp;{{7*7}}"


def widths(page, selector):
    return [each.bounding_box()["width"] for each in page.locator(selector).all()]


def test_the_funnel_and_the_bars_are_drawn_to_scale_and_nodes_sit_in_their_racks(open_page):
    nodes = [
        node(f"n{n}", zone=f"z{n // 4}", rack=f"r{n // 2}", cpu=str(4 + 4 * n), taints=[taint("x")] * (n > 3))
        for n in range(8)
    ]
    page = open_page("explain", "p", objects=[*nodes, pod("p", cpu="3", near={"affinity": f"{RACK}=r0"})])
    whole, *rest = widths(page, ".band rect")
    assert [each / whole for each in rest] == pytest.approx([0.5, 0.25], abs=0.01)
    totals = [int(each) for each in page.locator(".bar .count").all_inner_texts()]
    first, second = (sum(widths(page, f".bar:nth-of-type({n}) rect")) for n in (1, 2))
    assert second / first == pytest.approx(totals[1] / totals[0], abs=0.01)
    assert page.locator(".inner", has=page.locator(".chosen")).inner_text().split() == [
        "r0",
        "distance",
        "0",
        "n0",
        "n1",
    ]
    assert [page.locator(f".node.{each}").count() for each in ("best", "scored", "feasible", "rejected")] == [
        1,
        1,
        2,
        4,
    ]


def test_a_pending_pod_shows_its_cause_and_its_patches(open_page):
    page = open_page("explain", "subject", objects=REPORTS["spread-counts-dead-zone"]["objects"])
    assert "still counts zone-c" in page.inner_text("#cause")
    page.click("#fixes summary")
    assert "/spec/topologySpreadConstraints/0/nodeTaintsPolicy" in page.locator("#fixes code").first.inner_text()


def test_remedies_come_in_their_order_with_the_replicas_that_they_help(open_page):
    objects = [node("n"), workload("Deployment", "web", pod("web", cpu="1"), replicas=5)]
    first, second, *_ = open_page("explain", "deploy/web", objects=objects).locator("#fixes li").all_inner_texts()
    assert first.startswith("add a node like n")
    assert "lower its cpu request from 1 to 800m → n; all 5 replicas run, 1 more" in second


def test_names_stay_text(open_page):
    objects = [
        node(HOSTILE, {"kubernetes.io/hostname": "n"}, rack="a"),
        config_map(matrix(("a", "b", 1), version=HOSTILE)),
    ]
    for cpu in ("1", "9"):
        page = open_page(
            "explain",
            name := HOSTILE.replace("/", ""),
            objects=[*objects, pod(name, cpu=cpu, near={"affinity": f"{RACK}=a"})],
        )
        assert (page.title(), page.locator("img").count()) == (f"default/{name}", 0)
        assert page.inner_text(".node") == HOSTILE
        assert HOSTILE in page.get_attribute(".node", "title")


def test_5000_nodes_fit_in_two_screens(open_page):
    page = open_page("explain", "p", objects=[*workloads.fleet(5000), pod("p", cpu="20")])
    assert (page.locator(".node").count(), page.locator(".bar").count()) == (5000, 10)
    assert page.evaluate("[document.documentElement.scrollWidth <= innerWidth, document.body.scrollHeight < 1800]") == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        "ip-10-0-128-{}.eu-central-1.compute.internal",
        "gke-production-europe-west4-default-pool-8f3a2b1c-x7k{}",
        "aks-userpoolwithalongname-31415926-vmss00000{}",
        "alongnamewithnoseparatorsthatdiffersin{}themiddleandgoeson",
    ],
)
def test_long_node_names_can_be_told_apart_and_are_not_clipped(open_page, pattern):
    page = open_page("explain", "p", objects=[*(node(pattern.format(n)) for n in range(3)), node("short"), pod("p")])
    for part in (".node", ".bar .title"):
        assert len(set(page.locator(part).all_inner_texts())) == 4
        assert page.locator(part).evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")


def test_the_outage_page_has_the_worst_zone_first_and_its_names_stay_text(open_page):
    hostile = "<img src=x onerror=alert(1)>"
    near = {"group": hostile, "group-size": "1"}
    objects = [
        *(node(name, zone=name) for name in "abc"),
        workload("Deployment", "pinned", pod("pinned", nodeSelector={"topology.kubernetes.io/zone": "b"}, near=near)),
        workload("Deployment", "web", replicas=3),
    ]
    page = open_page("whatif", "outage", "--each", "zone", objects=objects)
    assert page.inner_text("h1") == "Every pod recovers from 2 of 3 outages."
    assert page.locator("summary .name").all_inner_texts() == ["b", "a", "c"]
    assert page.locator("#down td").all_inner_texts() == ["Deployment/default/pinned", "b"]
    assert page.locator("svg").first.get_attribute("aria-label") == "1 left Pending, 1 moved"
    assert hostile in page.inner_text(".outage[open]") and page.locator("img").count() == 0
    assert "No pod runs there" in open_page("whatif", "outage", "zone=a", objects=objects[:3]).inner_text("h1")
