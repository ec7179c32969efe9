"""What is offered for a pod that does not fit, in which order, and to which object."""

import json

import pytest

from kubenear.advice import group_trials
from tests.support.fixing import advise, check_fixes
from tests.support.objects import (
    HOST,
    RACK,
    ZONE,
    apart,
    config_map,
    container,
    expression,
    make,
    matrix,
    mounting,
    node,
    owned,
    pod,
    required_nodes,
    spread_over,
    taint,
    workload,
    zonal_volume,
)
from tests.support.scenarios import Scenario

CONTROL_PLANE = [taint("node-role.kubernetes.io/control-plane")]


def summaries(objects, name="p", **keywords):
    explanation = advise(name, objects, **keywords)
    check_fixes(explanation, objects)
    return [each.summary for each in explanation.fixes]


def port(number):
    return [container() | {"ports": [{"containerPort": 80, "hostPort": number}]}]


@pytest.mark.parametrize(
    ("objects", "first"),
    [
        ([node("n", {"disk": "ssd"}), pod("p", nodeSelector={"disk": "SSD"})], "set the nodeSelector to disk=ssd"),
        (
            [node("n", {"a.io/disk": "ssd"}), pod("p", nodeSelector={"a.io/dsik": "ssd"})],
            "spell the nodeSelector's key a.io/disk",
        ),
        ([node("n"), pod("p", nodeSelector={"disk": "ssd"})], "label n disk=ssd"),
        (
            [node("n", zone="c"), pod("p", affinity=required_nodes(expression(ZONE, "In", "a", "b")))],
            f"add c to {ZONE} In [a, b]",
        ),
        (
            [node("n", {"gen": "4"}), pod("p", affinity=required_nodes(expression("gen", "Gt", "6")))],
            "ask for gen Gt [3]",
        ),
        ([node("n", taints=[taint("pool", "gpu")]), pod("p")], "tolerate pool=gpu:NoSchedule"),
        ([node("n", unschedulable=True, taints=[taint("node.kubernetes.io/unschedulable")]), pod("p")], "uncordon n"),
        ([node("n"), node("m", cpu="6"), pod("p", cpu="8")], "lower its cpu request from 8 to 6"),
        (
            [node("n"), pod("p", containers=[container(limits={"memory": "9Gi"})])],
            "lower its memory request from 9Gi to 8Gi",
        ),
        (
            [node("n"), pod("p", containers=[container("a", cpu="1"), container("b", cpu="4")])],
            "lower b's cpu request from 4 to 3",
        ),
        ([node("n"), pod("p", resources={"requests": {"cpu": "5"}})], "lower the pod's cpu request from 5 to 4"),
        (
            [
                node("n", extra={"a.io/gpu": "1"}),
                pod("p", containers=[container(limits={"a.io/gpu": "2"}, **{"a.io/gpu": "2"})]),
            ],
            "lower its a.io/gpu request from 2 to 1",
        ),
        (
            [
                node("n", extra={"nvidia.com/gpu": "1"}),
                pod("p", containers=[container(limits={"nvidia.com/gpus": "1"})]),
            ],
            "ask for nvidia.com/gpu instead of nvidia.com/gpus",
        ),
        (
            [node("n"), pod("old", on="n", containers=port(80)), pod("p", containers=port(80))],
            "use host port 81 instead of 80",
        ),
        (
            [
                node("n", zone="a"),
                node("m", zone="a"),
                pod("old", {"app": "x"}, on="n"),
                pod("p", affinity=apart("x", ZONE)),
            ],
            f"narrow the anti-affinity to {HOST}",
        ),
        (
            [
                node("n", zone="a"),
                pod("old", {"app": "x"}, on="n"),
                pod("p", {"app": "x"}, topologySpreadConstraints=spread_over(ZONE, "x", minDomains=3)),
            ],
            "lower minDomains to 1",
        ),
        (
            [node("n", zone="a"), *zonal_volume("ledger", "a"), pod("p", volumes=mounting("ledgre"))],
            "mount claim ledger instead of ledgre",
        ),
        (
            [node("n"), pod("p", schedulingGates=[{"name": "a.io/quota"}], cpu="5")],
            "remove the scheduling gates and lower its cpu request from 5 to 4",
        ),
        (
            [node("n", rack="a"), pod("p", near={"afinity": f"{RACK}=a"})],
            "spell the annotation scheduler.topology/affinity",
        ),
        ([node("n", rack="a"), pod("p", near={"affinity": "rack=a"})], f"set scheduler.topology/affinity to {RACK}=a"),
        (
            [
                node("n", rack="b"),
                config_map(matrix(("a", "b", 2.5))),
                pod("p", near={"affinity": f"{RACK}=a", "max-distance": "1"}),
            ],
            "raise max-distance from 1 to 2.5",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_first_fix_is_the_smallest(objects, first):
    assert summaries(objects)[0] == first


@pytest.mark.parametrize("batch", range(4))
def test_every_fix_of_a_random_scenario_works_and_needs_all_its_operations(batch):
    fixed = 0
    for seed in range(30 * batch, 30 * batch + 30):
        scenario = Scenario(seed)
        for subject in scenario.subjects[:2]:
            objects, metadata = [*scenario.objects, subject], subject["metadata"]
            if "resources" not in subject["spec"]:
                explanation = advise(f"{metadata.get('namespace', 'default')}/{metadata['name']}", objects)
                assert explanation.node or explanation.cause
                check_fixes(explanation, objects)
                fixed += bool(explanation.fixes)
    assert fixed > 10


def test_dropping_a_rule_comes_last():
    objects = [node("n", {"disk": "hdd"}), node("m", {"disk": "ssd"}, taints=[taint("a"), taint("b")], cpu="1")]
    fixes = advise("p", [*objects, pod("p", cpu="2", nodeSelector={"disk": "ssd"})]).fixes
    assert [each.last_resort for each in fixes] == [False, False, True]
    assert fixes[-1].patch == ({"op": "remove", "path": "/spec/nodeSelector/disk"},)


def test_the_control_plane_never_leads_even_if_nothing_else_is_a_patch():
    full = [node("cp", taints=CONTROL_PLANE), node("n"), pod("old", cpu="4", on="n"), pod("p", cpu="1")]
    assert summaries(full) == [
        "drop its request for 1 cpu",
        "tolerate node-role.kubernetes.io/control-plane:NoSchedule",
    ]
    explanation = advise("p", [node("cp", taints=CONTROL_PLANE), node("n", pods="0"), pod("p")])
    assert not explanation.fixes
    assert "control-plane" in explanation.alternatives[-1].summary


def test_a_higher_priority_is_offered_only_where_it_would_work():
    def told(*others):
        explanation = advise("p", [node("n"), *others, pod("p", {"app": "p"}, cpu="4")])
        return [each.summary for each in explanation.alternatives if "priority" in each.summary] + list(
            explanation.will_not_help
        )

    nominee = pod("next", cpu="4", priority=7) | {"status": {"nominatedNodeName": "n"}}
    assert told(pod("old", cpu="4", priority=7, on="n")) == ["give it a priority above 7"]
    assert told(nominee) == ["give it a higher priority"]
    assert told(pod("old", cpu="4", priority=2 * 10**9, on="n")) == ["a higher priority"]
    assert told(pod("old", {"app": "p"}, cpu="4", on="n")) == ["a higher priority (it would evict its own replicas)"]


def test_nobody_is_sent_to_a_dead_node():
    explanation = advise("p", [node("n", taints=[taint("node.kubernetes.io/unreachable")]), pod("p")])
    assert (explanation.cause.summary, explanation.fixes) == ("n is unreachable", ())


def test_no_request_is_lowered_below_the_limit_range():
    floor = make("LimitRange", "floor", spec={"limits": [{"type": "Container", "min": {"cpu": "5"}}]})
    assert summaries([node("n"), floor, pod("p", cpu="6")]) == []


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job", "CronJob", "ReplicaSet"])
def test_a_workload_gets_the_patch_in_its_template(kind):
    objects = [node("n", taints=[taint("pool")]), workload(kind, "web")]
    fix = advise(f"{kind.lower()}/web", objects).fixes[0]
    assert (fix.object, fix.patch[0]["path"].removeprefix("/spec/jobTemplate")) == (
        f"{kind}/default/web",
        "/spec/template/spec/tolerations",
    )
    assert summaries(objects, "web-0")


def test_a_pod_of_a_deployment_is_mended_there_unless_a_webhook_has_changed_what_must_change():
    deployment = workload("Deployment", "web", pod("web", cpu="3"))
    made = owned(pod("web-1a-x", {"app": "web", "pod-template-hash": "1a"}, cpu="3"), "ReplicaSet", "web-1a")
    assert advise("web-1a-x", [node("n", cpu="2"), deployment, made]).fixes[0].object == "Deployment/default/web"
    made["spec"]["containers"].append(container("mesh", cpu="500m"))
    fix = advise("deploy/web", [node("n", cpu="2"), deployment, made]).fixes[0]
    assert (fix.object, fix.summary) == ("Deployment/default/web", "lower its cpu request from 3 to 1500m")
    made["spec"]["containers"][0] = container(cpu="4")
    fix = advise("deploy/web", [node("n", cpu="2"), deployment, made]).fixes[0]
    assert (fix.object, fix.summary) == ("Pod/default/web-1a-x", "lower app's cpu request from 4 to 1500m")
    assert "make the same change in Deployment web" in fix.then[0]


def test_a_stuck_rollout_is_mended_in_its_strategy():
    def replica(name, revision, on=None):
        return owned(
            pod(name, {"app": "web", "pod-template-hash": revision}, on=on, affinity=apart("web")),
            "ReplicaSet",
            f"web-{revision}",
        )

    deployment = workload("Deployment", "web", pod("web", affinity=apart("web")), replicas=2)
    objects = [
        node("n"),
        node("m"),
        deployment,
        replica("a", "old", "n"),
        replica("b", "old", "m"),
        replica("c", "new"),
    ]
    (fix,) = advise("deploy/web", objects).fixes
    assert fix.patch == ({"op": "add", "path": "/spec/strategy", "value": {"rollingUpdate": {"maxUnavailable": 1}}},)


def test_a_group_is_mended_whole():
    near = {"group-size": "3", "affinity": RACK, "max-distance": "0"}
    nodes = [node("a1", rack="a"), node("a2", rack="a"), node("b1", rack="b")]
    job = workload("Job", "train", pod("train", cpu="4", near=near), parallelism=3)
    assert summaries([*nodes, job], "train-0")[:2] == ["raise max-distance from 0 to 1", "lower group-size to 2"]
    bare = advise("p0", [*nodes, *(pod(f"p{n}", cpu="4", near=near | {"group": "g"}) for n in range(3))])
    assert not bare.fixes
    assert bare.alternatives[0].summary == "on all 3 members, raise max-distance from 0 to 1"


def test_a_yaml_anchor_does_not_carry_an_edit_to_another_container(kubenear):
    text = "kind: Pod\napiVersion: v1\nmetadata: {name: p}\nspec:\n  containers:\n"
    text += "  - {name: a, resources: &r {requests: {cpu: 3}}}\n  - {name: b, resources: *r}\n"
    result = kubenear("explain", "p", "-f", "-", "-o", "json", stdin=f"{text}---\n{json.dumps(node('n'))}")
    assert json.loads(result.stdout)["fixes"][0]["patch"] == [
        {"op": "replace", "path": "/spec/containers/1/resources/requests/cpu", "value": "1"}
    ]


def test_the_trials_of_a_group_share_one_budget_and_a_note_names_those_that_it_did_not_suffice_for(monkeypatch):
    near = {"group": "g", "group-size": "3", "affinity": RACK, "max-distance": "0"}
    objects = [node("a", rack="a", cpu="2"), node("b", rack="b", cpu="1")]
    objects += [pod(name, cpu="1", near=near) for name in "pqr"]
    whole = advise("p", objects)
    assert "a higher priority" in whole.will_not_help
    assert len(whole.alternatives) == 4

    monkeypatch.setattr(group_trials, "_STEPS", 0)
    monkeypatch.setattr(group_trials, "_LEAST_STEPS", 0)
    cut = advise("p", objects)
    assert (cut.message, cut.will_not_help) == (whole.message, ())
    assert [each.summary for each in cut.alternatives] == [whole.alternatives[-1].summary]
    (note,) = set(cut.notes) - set(whole.notes)
    assert all(each in note for each in ("raise max-distance from 0 to 1", "one more node", "a higher priority"))
