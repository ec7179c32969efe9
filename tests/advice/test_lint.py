"""Each rule with a manifest that sets it off, and one that just does not."""

import json

import pytest

from kubenear.results.lint import RULES
from tests.conftest import ROOT
from tests.support import devices
from tests.support.bad_objects import REFUSED
from tests.support.bad_specs import BAD_SPECS, REJECTED_ONLY
from tests.support.objects import (
    HOST,
    RACK,
    REQUIRED,
    ZONE,
    apart,
    budget,
    config_map,
    container,
    expression,
    make,
    matrix,
    mounting,
    node,
    pod,
    scheduler_config,
    spread_over,
    taint,
    workload,
)

NODES = [node(f"n{n}", zone=f"z{n}", rack=f"r{n}") for n in range(3)]
EXCLUSIONS = [expression("pool", "NotIn", "edge"), expression("spot", "DoesNotExist")]
PORTED = [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]


def web(kind="Deployment", replicas=1, top=None, **spec):
    return workload(
        kind,
        "web",
        pod("web", **spec),
        **({} if kind in ("Job", "DaemonSet") else {"replicas": replicas}),
        **(top or {}),
    )


def ours(kind="Deployment", replicas=1, top=None, **near):
    return web(
        kind,
        replicas,
        top,
        near={key.replace("_", "-"): value for key, value in near.items()},
        schedulerName="kubenear",
    )


def two_jobs(group_size):
    member = pod("member", near={"group": "g", "group-size": group_size}, schedulerName="kubenear")
    return [workload("Job", name, member, parallelism=2) for name in ("first", "second")]


def either(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}}}


def rolling(key="strategy", **limits):
    return {key: {"rollingUpdate": limits}}


def marked(obj, annotations):
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def autoscaler(least):
    target = {"kind": "Deployment", "name": "web"}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "minReplicas": least},
    }


def limit_range(**bounds):
    return make("LimitRange", "bounds", spec={"limits": [{"type": "Container", **bounds}]})


def quota(**hard):
    return make("ResourceQuota", "team", spec={"hard": hard})


SERVICE = make("Service", "database", spec={"selector": {"app": "db"}})
DUMPED_SLICE = devices.device_slice("n", devices.gpus(1)) | {"metadata": {"name": "n", "uid": "u"}}
ONE_GPU = devices.template("gpu", r=devices.wanting())

CASES = [
    (
        "missing-device-claim",
        [ONE_GPU, devices.claiming("p", "gpu")],
        [ONE_GPU, devices.claiming("p", templates=["gpu"])],
    ),
    ("missing-device-class", [DUMPED_SLICE, ONE_GPU], [DUMPED_SLICE, devices.device_class(), ONE_GPU]),
    (
        "failing-device-selector",
        [devices.template("t", r=devices.wanting(1, "device.driver = 'x'"))],
        [devices.template("t", r=devices.wanting(1, "device.driver == 'x'"))],
    ),
    ("invalid-field", [web(tolerations=[{"value": "x"}])], [web(tolerations=[{"key": "k", "value": "x"}])]),
    ("invalid-field", [web(top=rolling(maxSurge=0, maxUnavailable=0))], [web(top=rolling(maxSurge=0))]),
    ("invalid-field", [budget("b", "x", minAvailable=1, maxUnavailable=1)], [budget("b", "x", minAvailable=1)]),
    (
        "invalid-field",
        [make("PriorityClass", "critical", value=1), web(priorityClassName="critcal")],
        [web(priorityClassName="elsewhere")],
    ),
    ("misplaced-field", [web(top={"nodeSelector": {"a": "b"}})], [web(nodeSelector={"a": "b"})]),
    ("unknown-field", [web(toleration=[])], [web(someFutureField=1)]),
    ("unknown-field", [web(topologySpread=[])], [web(topologySpreadConstraints=[])]),
    ("unquoted-value", [web(nodeSelector={"gpu": True})], [web(nodeSelector={"gpu": "true"})]),
    ("unquoted-value", [marked(web(), {"a.io/port": 80})], [marked(web(), {"a.io/port": "80"})]),
    (
        "memory-in-millibytes",
        [web(containers=[container(memory="512m")])],
        [web(containers=[container(cpu="512m", memory="107374182400m")])],
    ),
    ("impossible-term", [web(affinity=either([]))], [web(affinity=either([expression("a", "Exists")]))]),
    (
        "impossible-term",
        [web(affinity=either([expression("a", "In", "x"), expression("a", "In", "y")]))],
        [web(affinity=either([expression("a", "In", "x", "y"), expression("a", "NotIn", "y")]))],
    ),
    (
        "impossible-term",
        [web(affinity=either([expression("a", "Gt", "4"), expression("a", "Lt", "5")]))],
        [web(affinity=either([expression("a", "Gt", "4"), expression("a", "Lt", "6")]))],
    ),
    (
        "impossible-term",
        [web(affinity=either([expression("a", "DoesNotExist")]), nodeSelector={"a": "x"})],
        [
            web(
                affinity=either([expression("a", "DoesNotExist")], [expression("a", "In", "x")]),
                nodeSelector={"a": "x"},
            )
        ],
    ),
    (
        "impossible-term",
        [web(affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST}]}})],
        [web(affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {}}]}})],
    ),
    ("ored-exclusions", [web(affinity=either(EXCLUSIONS[:1], EXCLUSIONS[1:]))], [web(affinity=either(EXCLUSIONS))]),
    (
        "ored-exclusions",
        [web(affinity=either([expression("a", "NotIn", "x")], [expression("a", "NotIn", "y")]))],
        [web(affinity=either([expression("a", "NotIn", "x")], [expression("a", "DoesNotExist")]))],
    ),
    (
        "tolerates-cordon",
        [web(tolerations=[{"operator": "Exists"}])],
        [web("DaemonSet", tolerations=[{"operator": "Exists"}])],
    ),
    (
        "tolerates-cordon",
        [web(tolerations=[{"operator": "Exists", "effect": "NoSchedule"}])],
        [web(tolerations=[{"operator": "Exists", "effect": "NoExecute"}])],
    ),
    ("budget-blocks-all", [budget("b", "x", maxUnavailable="0%")], [budget("b", "x", maxUnavailable="1%")]),
    (
        "budget-blocks-all",
        [web(replicas=3), budget("b", "web", minAvailable="67%")],
        [web(replicas=3), budget("b", "web", minAvailable="66%")],
    ),
    (
        "budget-blocks-all",
        [web(), budget("b", "web", minAvailable=1), autoscaler(1)],
        [web(), budget("b", "web", minAvailable=1), autoscaler(2)],
    ),
    (
        "budget-blocks-all",
        [web(), budget("a", "web", maxUnavailable=1), budget("b", "web", maxUnavailable=1)],
        [web(), budget("a", "web", maxUnavailable=1), budget("b", "db", maxUnavailable=1)],
    ),
    ("misspelt-annotation", [ours(max_distanse="1")], [ours(max_distance="1")]),
    (
        "misspelt-annotation",
        [marked(pod("p"), {"scheduler.topolgy/affinity": RACK})],
        [marked(pod("p"), {"scheduler.alpha/affinity": RACK})],
    ),
    ("misplaced-annotation", [marked(web(), {"scheduler.topology/affinity": RACK})], [ours(affinity=RACK)]),
    ("invalid-annotation", [ours(max_distance="2ms")], [ours(max_distance="2", metric="of-the-cluster")]),
    ("invalid-annotation", [*NODES, ours(affinity="a.io/row")], [ours(affinity="a.io/row")]),
    (
        "invalid-annotation",
        [pod("p", near={"affinity": RACK}, schedulerName="x")],
        [pod("p", near={"affinity": RACK, "group": "g"}, schedulerName="x")],
    ),
    (
        "unserved-annotation",
        [web(near={"affinity": RACK})],
        [web(near={"affinity": RACK}), scheduler_config(extenders=[{"urlPrefix": "x"}])],
    ),
    (
        "unserved-annotation",
        [web(near={"group-size": "1"}), scheduler_config(extenders=[{"urlPrefix": "x"}])],
        [ours(group_size="1")],
    ),
    (
        "unreachable-group-size",
        [ours("Job", top={"parallelism": 8, "completions": 4}, group_size="8")],
        [ours("Job", top={"parallelism": 8}, group_size="8")],
    ),
    (
        "unreachable-group-size",
        [ours("StatefulSet", 4, group_size="4")],
        [ours("StatefulSet", 4, {"podManagementPolicy": "Parallel"}, group_size="4")],
    ),
    (
        "unreachable-group-size",
        [ours("Job", group="g", group_size="2")],
        [
            ours("Job", group="g", group_size="2"),
            pod("launcher", near={"group": "g", "group-size": "2"}, schedulerName="kubenear"),
        ],
    ),
    ("unknown-target", [SERVICE, ours(near="svc/databse")], [SERVICE, ours(near="svc/database")]),
    ("unknown-target", [*NODES, ours(near="svc/elsewhere")], [ours(near="svc/elsewhere")]),
    (
        "idle-annotation",
        [SERVICE, ours(near="callers", max_distance="1")],
        [SERVICE, ours(near="svc/database", max_distance="1")],
    ),
    ("idle-selector", [web(affinity=apart("webb"))], [web(affinity=apart("database"))]),
    ("not-created", [limit_range(max={"cpu": "1"}), web(cpu="2")], [limit_range(max={"cpu": "2"}), web(cpu="2")]),
    (
        "not-created",
        [*NODES, limit_range(min={"cpu": "1"}), pod("p", cpu="10m")],
        [*NODES, limit_range(min={"cpu": "1"}), pod("p", cpu="1")],
    ),
    ("not-created", [quota(cpu="4"), web()], [quota(cpu="4"), limit_range(default={"cpu": "1"}), web()]),
    ("not-created", [*NODES, quota(pods="3"), web(replicas=4)], [*NODES, quota(pods="4"), web(replicas=4)]),
    ("rollout-deadlock", [quota(pods="2"), web(replicas=2)], [quota(pods="3"), web(replicas=2)]),
    ("shared-group-name", two_jobs(group_size="2"), two_jobs(group_size="4")),
    (
        "unknown-domain",
        [*NODES, ours(affinity=f"{RACK}=r9")],
        [*NODES, config_map(matrix(("r9", "r0", 1))), ours(affinity=f"{RACK}=r9")],
    ),
    (
        "unknown-domain",
        [*NODES, ours(affinity=f"{ZONE}=z0,{RACK}=r1")],
        [*NODES, ours(affinity=f"{ZONE}=z1,{RACK}=r1")],
    ),
    (
        "no-node-fits",
        [*NODES, web(nodeSelector={ZONE: "z0", RACK: "r1"})],
        [*NODES, web(nodeSelector={ZONE: "z1", RACK: "r1"})],
    ),
    (
        "no-node-fits",
        [node("n"), pod("p", cpu="5")],
        [node("n", unschedulable=True), pod("old", cpu="4", on="n"), pod("p", cpu="4")],
    ),
    (
        "missing-topology-key",
        [*NODES, node("bare"), web(affinity=apart("web", RACK))],
        [*NODES, node("bare", taints=[taint("x")]), web(affinity=apart("web", RACK))],
    ),
    (
        "missing-topology-key",
        [node("bare"), web(topologySpreadConstraints=spread_over(ZONE, "web", whenUnsatisfiable="ScheduleAnyway"))],
        [
            *NODES,
            node("bare"),
            web(topologySpreadConstraints=spread_over(ZONE, "web", whenUnsatisfiable="ScheduleAnyway")),
        ],
    ),
    (
        "spread-counts-tainted-nodes",
        [*NODES, node("cp", taints=[taint("x")]), web(topologySpreadConstraints=spread_over(HOST, "web"))],
        [
            *NODES,
            node("cp", taints=[taint("x")]),
            web(topologySpreadConstraints=spread_over(HOST, "web", nodeTaintsPolicy="Honor")),
        ],
    ),
    (
        "spread-counts-tainted-nodes",
        [*NODES, node("cp", zone="z9", taints=[taint("x")]), web(topologySpreadConstraints=spread_over(ZONE, "web"))],
        [*NODES, node("cp", zone="z0", taints=[taint("x")]), web(topologySpreadConstraints=spread_over(ZONE, "web"))],
    ),
    (
        "rollout-deadlock",
        [*NODES, web(replicas=3, affinity=apart("web"))],
        [*NODES, web(replicas=2, affinity=apart("web"))],
    ),
    (
        "rollout-deadlock",
        [*NODES, web(replicas=3, containers=PORTED)],
        [*NODES, web(replicas=3, top={"strategy": {"type": "Recreate"}}, containers=PORTED)],
    ),
    ("rollout-deadlock", [*NODES, web(replicas=3, cpu="3")], [*NODES, web(replicas=6, cpu="2")]),
    (
        "rollout-deadlock",
        [*NODES, web(replicas=6, cpu="2", top=rolling(maxUnavailable=0))],
        [*NODES, web(replicas=3, cpu="3", top=rolling(maxUnavailable=1))],
    ),
    (
        "rollout-deadlock",
        [*NODES, web("DaemonSet", top=rolling("updateStrategy", maxSurge=1, maxUnavailable=0), containers=PORTED)],
        [*NODES, web("DaemonSet", containers=PORTED)],
    ),
]


@pytest.fixture
def lint(kubenear):
    def run(objects, *flags):
        result = kubenear("lint", "-o", "json", *flags, objects=objects)
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == bool(findings)
        return findings

    return run


@pytest.mark.parametrize(("rule", "firing", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_fires_and_its_near_miss_does_not(lint, rule, firing, near_miss):
    (finding,) = lint(firing)
    assert (finding["rule"], finding["file"]) == (rule, "<stdin>")
    assert all(finding[key] for key in ("object", "line", "message", "fix"))
    assert lint(near_miss) == []


def test_every_rule_has_a_case_and_is_in_the_manual():
    in_test_starting = {
        "node-name-refused",
        "wrong-platform",
        "disk-on-two-nodes",
        "provisioner-absent",
        "unbindable-claim",
    }
    in_test_rollouts = {"replicas-do-not-fit"}
    assert {case[0] for case in CASES} | in_test_starting | in_test_rollouts == RULES.keys()
    assert [name for name in RULES if f"| `{name}` |" not in (ROOT / "docs/lint.md").read_text()] == []


@pytest.mark.parametrize("spec", [each[0] for each in BAD_SPECS if "ClassName" not in each[1]] + REJECTED_ONLY, ids=str)
def test_what_the_api_server_rejects_is_an_error(lint, spec):
    assert "error" in [each["severity"] for each in lint([pod("p", {"app": "x"}, **spec)])]


@pytest.mark.parametrize(("field", "refused", "near_miss"), REFUSED, ids=[case[0] for case in REFUSED])
def test_an_object_that_the_api_server_refuses_is_an_error_in_that_field(lint, field, refused, near_miss):
    assert [(each["rule"], each["field"]) for each in lint([refused])] == [("invalid-field", field)]
    assert lint([near_miss]) == []


def test_a_finding_points_at_its_line_in_text_and_sarif(kubenear, tmp_path):
    text = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: c\n    resources:\n"
    text += "      requests:\n        memory: 64m\n  tolerations:\n  - operator: Exists\n"
    (path := tmp_path / "my app.yaml").write_text(text)
    assert kubenear("lint", "-f", path).stdout.startswith(f"{path}:10: error: Pod/default/p [memory-in-millibytes]")
    (run,) = json.loads(kubenear("lint", "-f", path, "-o", "sarif").stdout)["runs"]
    places = [each["locations"][0]["physicalLocation"] for each in run["results"]]
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in places] == [
        (path.as_uri(), 10),
        (path.as_uri(), 12),
    ]
    assert [run["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] for each in run["results"]] == [
        "memory-in-millibytes",
        "tolerates-cordon",
    ]


def test_without_nodes_it_says_what_it_skipped(kubenear):
    assert "rollout-deadlock" in json.loads(kubenear("lint", "-o", "json", objects=[web()]).stdout)["skipped"]
    assert "Skipped" not in kubenear("lint", objects=[*NODES, web()]).stdout


def test_an_annotation_waives_only_the_rules_that_it_names(kubenear, lint):
    bad = web(tolerations=[{"operator": "Exists"}], containers=[container(memory="1m")])
    waived = marked(bad, {"lint.kubenear/ignore": "tolerates-cordon, memory-in-milibytes"})
    assert [each["rule"] for each in lint([waived])] == ["memory-in-millibytes"]
    result = kubenear("lint", objects=[waived])
    assert "1 suppressed" in result.stdout
    assert "did you mean memory-in-millibytes?" in result.stderr


def test_the_extender_can_be_declared_by_flag_or_configuration(lint):
    objects = [web(near={"affinity": RACK})]
    assert lint(objects, "--extender") == lint(objects, "--config", "deploy/kube-scheduler-config.yaml") == []


def test_the_fix_for_a_deadlock_is_one_that_ends_it(lint):
    (finding,) = lint([*NODES, web(replicas=3, affinity=apart("web"))])
    assert "maxUnavailable: 1," in finding["fix"]
    assert lint([*NODES, web(replicas=3, affinity=apart("web"), top=rolling(maxUnavailable=1))]) == []


def test_no_strategy_is_advised_if_the_new_pods_do_not_all_fit_with_the_old_ones_gone(lint):
    (finding,) = lint([*NODES, web(replicas=5, affinity=apart("web"))])
    assert finding["message"].startswith("only 3 of 5 new pods fit even with the old ones gone")
    assert "maxUnavailable" not in finding["fix"]


def test_a_claim_that_waits_to_be_provisioned_is_no_fault(lint):
    immediate = make("StorageClass", "fast", provisioner="disk.example.com")
    size = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = make("PersistentVolumeClaim", "data", spec={"storageClassName": "fast", **size})
    assert lint([*NODES, immediate, claim, web(replicas=2, volumes=mounting("data"))]) == []


def test_plan_accepts_what_only_lint_rejects(kubenear):
    only_lint = [refused for field, refused, _ in REFUSED if field != "value"]
    assert [each for each in only_lint if kubenear("plan", objects=[*NODES, each]).exit_code == 2] == []


def test_a_train_job_without_its_runtime_is_left_out_of_a_plan_and_no_finding_among_files(kubenear, lint):
    job = make("TrainJob", "tune", spec={"runtimeRef": {"name": "torch"}})
    result = kubenear("plan", objects=[*NODES, job])
    assert result.exit_code == 0
    assert "Left out: TrainJob/default/tune" in result.stdout
    assert lint([*NODES, job]) == []


def test_a_number_that_could_not_be_read_gives_no_finding_about_another_object(lint):
    workers = workload("Job", "workers", pod("x", near={"group": "g"}), parallelism="4")
    objects = [workers, ours("Job", group="g", group_size="5"), web(replicas="3"), budget("b", "web", minAvailable=2)]
    assert {each["rule"] for each in lint(objects)} == {"invalid-field"}


def test_one_broken_object_hides_no_other_and_broken_syntax_stops_it(kubenear, lint):
    found = lint([pod("a", nodeSelector={"x": 1}), pod("b", tolerations=[{"operator": "Exists"}])])
    assert [each["object"] for each in found] == ["Pod/default/a", "Pod/default/b"]
    assert kubenear("lint", "-f", "-", stdin="a: [").exit_code == 2
    assert kubenear("lint", "-f", "-", stdin="# nothing\n").exit_code == 2


SOUND_EXAMPLES = "-f examples --exclude quota.yaml --exclude shortage.yaml --exclude upgrade.yaml"


@pytest.mark.parametrize(
    "flags",
    [
        SOUND_EXAMPLES,
        f"{SOUND_EXAMPLES} --matrix examples/matrix/matrix.json",
        "-f examples/devices",
        "-f examples/training",
        "-f examples/near --exclude quotes.yaml",
        "-f examples/groups --exclude stranded.yaml",
        "-f examples/groups/stranded.yaml -f examples/cluster.yaml",
    ],
)
def test_the_examples_are_clean_but_for_those_that_show_a_fault(kubenear, flags):
    result = kubenear("lint", *flags.split())
    assert (result.exit_code, result.stdout[:11]) == (0, "No findings")
