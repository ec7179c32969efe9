"""One module and one registration are all that a filter takes."""

import json

import pytest

from kubenear.engine.scheduling import registry
from tests.support import toy_plugin
from tests.support.live import Running, node_of, ours, waiting
from tests.support.objects import node, pod, scheduler_config, workload
from tests.support.toy_plugin import CELSIUS, COOL

HOT, COLD = node("a-hot", {CELSIUS: "45"}), node("b-cold", {CELSIUS: "20"})
NEEDY = pod("p", {COOL: "yes"})


@pytest.fixture
def ask(kubenear, monkeypatch):
    monkeypatch.setattr(registry, "PLUGINS", [*registry.PLUGINS, toy_plugin.PLUGIN])
    return kubenear


def as_json(result):
    return json.loads(result.stdout)


def test_plan_obeys_it_for_pods_and_for_groups(ask):
    group = [pod(name, {COOL: "yes"}, near={"group": "g", "group-size": "2"}) for name in ("g0", "g1")]
    plan = as_json(ask("plan", "-o", "json", objects=[HOT, COLD, NEEDY, *group, pod("plain")]))
    assert [each["node"] for each in plan["pods"]] == ["b-cold", "b-cold", "b-cold", "a-hot"]


def test_explain_gives_its_reason_its_place_in_the_funnel_and_a_cause(ask):
    found = as_json(ask("explain", "p", "-o", "json", objects=[HOT, NEEDY]))
    assert found["message"] == "0/1 nodes are available: 1 node(s) were too hot."
    assert found["nodes"][0]["reasons"] == [
        {"plugin": "Thermal", "message": "node(s) were too hot", "detail": "45 C, over 30"}
    ]
    assert found["funnel"] == [{"after": "temperature", "nodes": 0}]
    assert found["cause"] == {
        "kind": "temperature",
        "summary": "it fails the check for temperature on a-hot",
        "facts": ["a-hot: 45 C, over 30"],
    }
    for form in ("text", "html"):
        assert "45 C, over 30" in ask("explain", "p", "-o", form, objects=[HOT, NEEDY]).stdout


def test_the_backlog_tells_apart_replicas_that_differ_only_in_a_label_that_it_reads(ask):
    pods = [pod("needy", {COOL: "yes"}, cpu="1"), pod("plain", cpu="1")]
    found = as_json(ask("explain", "-A", "-o", "json", objects=[HOT, pod("full", cpu="4", on="a-hot"), *pods]))
    assert [each["cause"]["kind"] for each in found["causes"]] == ["temperature", "resources"]


def test_lint_reports_a_workload_that_it_keeps_off_every_node(ask):
    found = as_json(ask("lint", "-o", "json", objects=[HOT, workload("Deployment", "web", NEEDY)]))
    (finding,) = found["findings"]
    assert (finding["rule"], finding["field"]) == ("no-node-fits", "spec.template.metadata.labels")
    assert "45 C, over 30" in finding["message"]


@pytest.mark.parametrize(
    "profile",
    [
        {"pluginConfig": [{"name": "Thermal", "args": {"maxCelsius": 50}}]},
        {"plugins": {"filter": {"disabled": [{"name": "Thermal"}]}}},
    ],
    ids=["with arguments", "disabled"],
)
def test_a_scheduler_configuration_can_name_it(ask, tmp_path, profile):
    (config := tmp_path / "config.json").write_text(json.dumps(scheduler_config(profile)))
    plan = as_json(ask("plan", "--config", config, "-o", "json", objects=[HOT, NEEDY]))
    assert (plan["pods"][0]["node"], plan.get("warnings", [])) == ("a-hot", [])


@pytest.fixture
def scheduler(plane, tmp_path):
    arguments = "run", "--leader-elect=false"
    running = Running(plane.kubeconfig, tmp_path / "log", *arguments, program=[toy_plugin.__file__])
    running.logs("ready: ")
    yield running
    assert running.stop() == 0


def test_run_obeys_it_and_tries_the_pod_again_when_a_node_comes(plane, scheduler):
    plane.create(HOT, ours("p", {COOL: "yes"}))
    waiting(plane, NEEDY, "1 node(s) were too hot")
    plane.create(COLD)
    assert node_of(plane, NEEDY) == "b-cold"


def test_run_logs_the_traceback_of_a_fault_in_it_and_goes_on(plane, scheduler):
    plane.create(node("odd", {CELSIUS: "warm"}), ours("p", {COOL: "yes"}), ours("plain"))
    assert waiting(plane, NEEDY, "kubenear failed on this pod: ValueError")["reason"] == "SchedulerError"
    assert node_of(plane, pod("plain")) == "odd"
    assert "Traceback" in scheduler.log
    assert "toy_plugin.py" in scheduler.log
