import json

import pytest

from kubenear.engine.scheduling.registry import plugin_schemas
from kubenear.manifests.readers.scheduler_config import read_config
from tests.support.objects import RACK, node, pod, scheduler_config
from tests.support.offline import explain, feasible, profiles_of


def plugins(point, enabled=(), disabled=()):
    listed = [{"name": name, "weight": weight} for name, weight in enabled]
    return {"plugins": {point: {"enabled": listed, "disabled": [{"name": name} for name in disabled]}}}


def arguments(name, **args):
    return {"pluginConfig": [{"name": name, "args": args}]}


def test_weights_are_set_and_scores_switched_off():
    profile = plugins("score", [("TaintToleration", 7)], ["NodeResourcesFit"])
    assert explain("p", [node("n"), pod("p")], profile=profile).nodes[0].scores == {"TaintToleration": 700}


@pytest.mark.parametrize(("point", "fits"), [("filter", True), ("multiPoint", True), ("score", False)])
def test_a_filter_is_switched_off(point, fits):
    assert (
        explain("p", [node("n"), pod("p", cpu="9")], profile=plugins(point, disabled=["NodeResourcesFit"])).ok == fits
    )


def test_the_topology_rules_go_only_when_they_are_named():
    objects = [node("n", rack="r"), pod("p", near={"anti-affinity": f"{RACK}=r"})]
    assert feasible(explain("p", objects, profile=plugins("multiPoint", disabled=["*"]))) == []
    assert feasible(explain("p", objects, profile=plugins("filter", disabled=["NetworkTopology"]))) == ["n"]


def test_a_pod_gets_the_profile_that_it_names_else_the_first(kubenear, tmp_path):
    packing = arguments("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"}) | {"schedulerName": "packer"}
    (tmp_path / "c.json").write_text(json.dumps(scheduler_config({}, packing)))
    objects = [
        node("large", cpu="8", memory="16Gi"),
        node("small"),
        pod("p", schedulerName="packer"),
        pod("q", schedulerName="x"),
    ]
    result = kubenear("plan", "--config", tmp_path / "c.json", "-o", "json", objects=objects)
    assert [each["node"] for each in json.loads(result.stdout)["pods"]] == ["small", "large"]


def test_a_plugin_named_at_filter_runs_first():
    assert profiles_of(plugins("filter", [("NodePorts", 0)]))[0].filters[:2] == ("NodePorts", "NodeUnschedulable")


@pytest.mark.parametrize(
    ("document", "severity", "expected"),
    [
        (scheduler_config(percentageOfNodesToScore=30), "warning", "scores every node"),
        (scheduler_config(extenders=[{"urlPrefix": "x"}]), "warning", "calls no extender"),
        (scheduler_config(parallelism=4), "note", "parallelism"),
        (scheduler_config(plugins("multiPoint", [("Coscheduling", 1)])), "warning", 'no plugin "Coscheduling"'),
        (scheduler_config(plugins("preScore", disabled=["InterPodAffinity"])), "warning", "InterPodAffinity whole"),
        (scheduler_config(plugins("reserve", disabled=["VolumeBinding"])), "warning", "no such phase"),
        (
            scheduler_config(arguments("VolumeBinding", bindTimeoutSeconds=5)),
            "warning",
            "cannot be configured",
        ),
        (scheduler_config(arguments("NodePorts", most=5)), "warning", "no arguments for NodePorts"),
        (scheduler_config(arguments("DefaultPreemption", minCandidateNodesAbsolute=5)), "warning", "on every node"),
        (scheduler_config(plugins("score", [("NodeAfinity", 1)])), "error", "did you mean NodeAffinity?"),
        (scheduler_config(plugins("score", [("NodeAffinity", -1)])), "error", "weight: must be from 0"),
        (scheduler_config(arguments("NodeResourcesFit", scoringStrategy={"type": "Most"})), "error", "is not one of"),
        (
            scheduler_config(arguments("NodeResourcesFit", scoringStrategy={"type": "RequestedToCapacityRatio"})),
            "error",
            "one point",
        ),
        (scheduler_config({}, {}), "error", "an earlier profile has this name"),
        (scheduler_config({"plugin": {}}), "error", "did you mean plugins?"),
        (pod("p"), "error", "must hold one KubeSchedulerConfiguration"),
    ],
)
def test_what_is_wrong_or_not_honoured_is_reported(document, severity, expected):
    _, (finding,) = read_config(json.dumps(document).encode(), "c.json", plugin_schemas())
    assert finding.severity == severity
    assert expected in str(finding)
