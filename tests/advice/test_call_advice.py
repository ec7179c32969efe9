"""What `explain` and `lint` say about `near`."""

import json

import pytest

from tests.support.objects import HOST, ZONE, config_map, make, matrix, node, pod, workload

NODES = [node(name, zone=f"zone-{name[0]}", cpu="2") for name in ("a1", "b1", "c1")]
DATABASE = [make("Service", "pg", spec={"selector": {"app": "pg"}}), pod("pg-0", {"app": "pg"}, cpu="2", on="b1")]


def web(**near):
    rules = {key.replace("_", "-"): value for key, value in near.items()}
    return workload("Deployment", "web", pod("web", cpu="1", near=rules, schedulerName="kubenear"))


@pytest.fixture
def explain(kubenear):
    return lambda *objects: json.loads(kubenear("explain", "web-0", "-o", "json", objects=objects).stdout)


@pytest.fixture
def lint(kubenear):
    def run(*objects):
        findings = json.loads(kubenear("lint", "-o", "json", objects=objects).stdout)["findings"]
        return [(each["rule"], each["fix"]) for each in findings]

    return run


def test_a_limit_is_the_cause_and_the_fix_raises_it_to_the_farthest_pod_and_not_the_mean(explain):
    replica = pod("pg-1", {"app": "pg"}, on="a1")
    found = explain(*NODES[:2], *DATABASE, replica, web(near="svc/pg", max_distance="0"))
    assert (found["cause"]["kind"], found["cause"]["summary"]) == ("max-distance", "no node is within max-distance 0")
    assert found["nodes"][0]["distance"] == 0.5
    assert found["nodes"][0]["reasons"] == [
        {
            "plugin": "NetworkTopology",
            "message": "node(s) exceeded the pod's max topology distance",
            "detail": "zone-a is 1 from pg-0 on b1, the limit is 0",
        }
    ]
    assert found["fixes"][0]["summary"] == "raise max-distance from 0 to 1"


def test_an_affinity_to_a_pod_label_points_to_near_and_one_to_a_node_label_does_not(explain):
    assert "scheduler.topology/near: svc/NAME" in explain(*NODES, web(affinity="tier=db"))["message"]
    assert "topology/near" not in explain(node("n", {"tier": "db"}), web(affinity="tier=db"))["message"]
    fixes = explain(*NODES, *DATABASE, web(affinity="app=pg"))["fixes"]
    assert fixes[0]["summary"] == "replace affinity with scheduler.topology/near: svc/pg"


@pytest.mark.parametrize(
    ("near", "fix"),
    [
        ("svc/postgres", "name the Service or workload that it calls"),
        ("sts/pg", "write svc/pg"),
        ("svc/other/pg", "write svc/pg"),
        ("deploy/webs", "write deploy/web"),
    ],
)
def test_lint_finds_a_target_that_does_not_exist(lint, near, fix):
    assert lint(*NODES, *DATABASE, web(near=near)) == [("unknown-target", fix)]


def test_lint_accepts_targets_that_have_no_pod_yet(lint):
    idle = [workload(kind, "idle", replicas=0) for kind in ("Deployment", "StatefulSet")]
    service = make("Service", "idle", spec={"selector": {"app": "idle"}})
    assert lint(*NODES, *idle, service, web(near="svc/idle,deploy/idle,sts/idle")) == []


def test_without_nodes_lint_reports_only_a_likely_slip(lint):
    assert lint(web(near="svc/elsewhere")) == []
    assert lint(DATABASE[0], web(near="sts/pg")) == [("unknown-target", "write svc/pg")]


def test_lint_finds_what_leaves_near_with_nothing_to_act_on(lint):
    assert lint(*NODES, web(near="callers", max_distance="1")) == [("idle-annotation", "set it on the callers")]
    assert [rule for rule, _ in lint(make("Service", "pg", spec={}), web(near="svc/pg"))] == ["unknown-target"]
    fix = f"set scheduler.topology/near-level to one of {HOST}"
    assert lint(node("b1"), *DATABASE, web(near="svc/pg")) == [("unknown-domain", fix)]
    assert lint(*NODES, *DATABASE, web(near="svc/pg", near_level="zone")) == [
        ("invalid-annotation", f"did you mean {ZONE}?")
    ]


def test_check_lists_a_pod_whose_target_has_left_it_beyond_its_limit_and_measures_callers_without_it(
    kubenear, tmp_path
):
    web = pod("web", on="a1", near={"near": "svc/pg", "max-distance": "2"})
    follower = pod("pg-1", {"app": "pg"}, on="a1", near={"near": "callers"})
    (old := tmp_path / "old.json").write_text(json.dumps(matrix(("zone-a", "zone-b", 2))))
    objects = [*NODES, *DATABASE, web, follower, config_map(matrix(("zone-a", "zone-b", 6)))]
    found = json.loads(kubenear("topology", "check", "--against", old, "-o", "json", objects=objects).stdout)
    (broken,) = [each["message"] for each in found["findings"] if each["rule"] == "broken-rule"]
    assert broken == "default/web on a1: zone-a is 6 from pg-0 on b1, the limit is 2"
    assert [(each["old_distance"], each["new_distance"]) for each in found["changes"]] == [(1, 3), (1, 3)]


def test_explain_names_the_pods_behind_a_distance_and_the_targets_that_have_none(explain):
    caller = pod("front", on="c1", near={"near": "deploy/web=0.5"})
    idle = make("Service", "idle", spec={"selector": {"app": "idle"}})
    found = explain(*NODES, *DATABASE, idle, caller, web(near="svc/pg=3,svc/idle,sts/pg,callers"))
    assert found["notes"] == [
        "sts/pg does not exist in the input, so it costs and limits nothing. Did you mean svc/pg?",
        "c1 is 1 from pg-0 on b1 (svc/pg, between zones).",
        "svc/idle has no placed pod, so it costs and limits nothing.",
        "c1 is 0 from front on c1 (callers, between zones).",
    ]
