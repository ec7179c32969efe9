"""The page of `kubenear topology show -o html`, in Chromium."""

import pytest

from benchmarks import workloads
from tests.support.objects import RACK, config_map, matrix, node, pod, taint

HOSTILE = "</script><img src=x onerror=\"document.title='taken'\">&amp;{{7*7}}"


@pytest.fixture
def show(open_page):
    return lambda objects: open_page("topology", "show", "--planned", objects=objects)


def group(name, size, cpu):
    return [
        pod(f"p{size}-{n}", cpu=cpu, near={"group": name, "group-size": str(size), "affinity": RACK})
        for n in range(size)
    ]


def point(page, across, down):
    box = page.locator("#heat").bounding_box()
    page.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] * down)
    return page.inner_text("#pair")


def test_ten_nodes_show_whole_with_their_distances_and_names_stay_text(show):
    nodes = [node(f"n{n}", zone=f"z{n // 6}", rack=f"r{n // 3}") for n in range(10)]
    links = matrix(("r0", "r1", 1, HOSTILE), ("r0", "r3", 2.5, HOSTILE), version=HOSTILE)
    page = show([*nodes, config_map(links), *group(HOSTILE, 4, "3")])
    assert page.locator(".node:visible").count() == 10
    assert (point(page, 0.95, 0.15), point(page, 0.95, 0.4)) == ("r0 to r3: 2.5", "r1 to r3: unknown")
    assert page.locator("#legend span").all_inner_texts() == ["0", "1", "2.5", "unknown"]
    page.click(".seats button")
    assert page.locator(".node.marked").count() == 4
    assert all(HOSTILE in page.inner_text(part) for part in ("header", ".seats b", "#map"))
    assert (page.title(), page.locator("img").count()) == ("Topology of 10 nodes", 0)


def test_5000_nodes_start_folded_and_a_group_or_a_search_unfolds_only_its_own(show):
    page = show([*workloads.fleet(5000), workloads.fabric(5000), *group("train", 100, "30")])
    assert page.locator("summary:visible").count() < 60 and page.locator(".node:visible").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 1400
    assert point(page, 0.97, 0.16).endswith(": 6")
    page.click(".seats button")
    assert page.locator(".node.marked:visible").count() == page.locator(".node.marked").count() > 40
    assert page.locator("summary:visible").count() < 20
    page.fill("#find", "NODE-04999")
    assert (page.locator(".node.marked:visible").all_inner_texts(), page.inner_text("#found")) == (
        ["node-04999"],
        "1 found.",
    )


def test_nodes_without_labels_make_a_page_too(show):
    assert show([node("n")]).locator(".node:visible").count() == 1


def test_nodes_that_ordinary_pods_cannot_use_are_set_apart_and_long_names_are_whole(show):
    names = [f"gke-production-europe-west4-default-pool-8f3a2b1c-{end}" for end in ("x7k2", "x7k3", "m9q1")]
    extra = {f"example.com/device{n}": "1" for n in range(3)}
    reserved = node(names[0], zone="europe-west4-a", extra=extra, taints=[taint("team", "ml")])
    page = show([reserved, *(node(name, zone="europe-west4-a") for name in names[1:])])
    assert "1 tainted (team=ml:NoSchedule)" in page.inner_text("#apart")
    assert page.locator(".total .meter").first.inner_text().split() == ["8", "of", "12", "+4", "set", "apart"]
    assert page.locator(".node.tainted").all_inner_texts() == names[:1]
    assert sorted(page.locator(".node").all_inner_texts()) == sorted(names)
    assert page.locator("summary .name").bounding_box()["width"] > 150
