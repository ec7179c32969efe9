"""The text, the JSON and the page of an explanation know plugins only from the explanation itself."""

import json

import pytest
from msgspec.structs import replace

from kubenear.report.explain_html import explain_html
from kubenear.report.explain_text import explain_text
from kubenear.report.json import to_json
from kubenear.results.placement import Cause, FunnelStep, Illustrated, NodeVerdict, PluginLegend, Reason, ScoreLabel
from tests.support.objects import node, pod, taint
from tests.support.offline import explain

TOO_HOT = Reason("Thermal", "node(s) were too hot", "it is at 90 C")
COOLNESS = ScoreLabel("Thermal", "cool air", "COOL")


def with_thermal_plugin(reason=TOO_HOT, listed=True):
    """A real explanation, as it would be with one more plugin, which filters last and scores."""
    real = explain("p", [node("a"), node("tainted", taints=[taint("x")]), pod("p")])
    fitting, tainted = real.nodes
    nodes = (
        replace(fitting, scores=fitting.scores | {"Thermal": 77}),
        tainted,
        NodeVerdict("hot", False, None, {}, (reason,)),
    )
    legend = PluginLegend((*real.legend.filters, "Thermal"), (*real.legend.scores, COOLNESS))
    funnel = (FunnelStep("taints", 2), FunnelStep("inlet/outlet temperature", 1))
    return replace(real, nodes=nodes, funnel=funnel, legend=legend if listed else real.legend)


def lines_of(explanation, everything=False):
    return explain_text(explanation, 100, everything).splitlines()


@pytest.mark.parametrize(("listed", "heading"), [(True, "COOL"), (False, "Thermal")])
def test_a_score_has_its_column_and_counts_in_the_total(listed, heading):
    lines = lines_of(with_thermal_plugin(listed=listed))
    start = next(index for index, line in enumerate(lines) if line.startswith("NODE"))
    _, total, *scores = lines[start + 1].split()
    assert (lines[start].split()[-1], scores[-1], int(total)) == (heading, "77", sum(map(int, scores)))


def test_the_nodes_that_a_later_filter_rejects_are_listed_first():
    lines = lines_of(with_thermal_plugin())
    assert lines[-4:-1] == [
        "1 node rejected: were too hot",
        "  hot: it is at 90 C",
        "1 node rejected: had untolerated taint(s)",
    ]


def test_a_filter_that_gives_no_detail_is_listed_too():
    lines = lines_of(with_thermal_plugin(replace(TOO_HOT, detail="")))
    assert lines[-4:-2] == ["1 node rejected: were too hot", "  hot"]


def test_a_filters_reason_is_shown_for_the_closest_node_and_with_all():
    pending = replace(with_thermal_plugin(), node=None, cause=Cause("heat", "it is too hot"), closest=("hot",))
    assert "  hot: it is at 90 C" in lines_of(pending)
    assert "  were too hot: it is at 90 C [Thermal]" in lines_of(pending, everything=True)


def test_the_json_has_the_plugins_name_and_no_legend():
    found = json.loads(to_json(with_thermal_plugin()))
    fitting, _, hot = found["nodes"]
    assert (fitting["scores"]["Thermal"], hot["reasons"][0]["plugin"]) == (77, "Thermal")
    assert "legend" not in found


@pytest.mark.parametrize(("listed", "title"), [(True, "cool air"), (False, "Thermal")])
def test_the_page_gives_a_score_a_colour_of_its_own_and_a_filter_its_whole_title(browser, listed, title):
    explanation = with_thermal_plugin(listed=listed)
    page = browser.new_page()
    page.set_content(explain_html(Illustrated(explanation, (), ((), (), ()))).decode())
    fills = page.eval_on_selector_all(".bar rect", "parts => parts.map(part => getComputedStyle(part).fill)")
    assert len(set(fills)) == len(fills)
    assert "rgb(0, 0, 0)" not in fills
    assert page.locator(".bar rect title").last.text_content() == f"{title}: 77"
    assert page.locator("#scores .legend span").last.inner_text() == title
    assert int(page.inner_text(".bar .count")) == sum(explanation.nodes[0].scores.values())
    assert page.locator(".band .title").last.inner_text() == "after inlet/outlet temperature"
    assert "it is at 90 C" in page.locator(".node").last.get_attribute("title")
