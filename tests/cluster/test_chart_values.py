"""What the chart makes of the values that people give it."""

import json
import shutil

import pytest
import yaml

from kubenear.advice.rebalance.holds import HOLD_KEY
from kubenear.cli.main import main
from tests.conftest import ROOT
from tests.support.chart import alert_rules, container_of, dashboard_of, pod_template, render
from tests.support.live import CHART
from tests.support.objects import make

DIGEST = "sha256:" + "0123456789abcdef" * 4
ON_INFRA = {
    "requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "infra", "operator": "Exists"}]}]
    }
}
BY_ZONE = {"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway"}
PRODUCTION = {
    "image": {"tag": "v1", "digest": DIGEST},
    "commonLabels": {"cost-centre": 12345678},
    "podLabels": {"sidecar.istio.io/inject": False},
    "podAnnotations": {"prometheus.io/port": 10261},
    "affinity": {"nodeAffinity": ON_INFRA},
    "topologySpreadConstraints": [BY_ZONE],
    "podSecurityContext": {"runAsUser": 1000680000, "fsGroup": 2000},
    "securityContext": {"readOnlyRootFilesystem": False},
    "extender": {"enabled": True},
    "reader": {"enabled": True, "subjects": [{"kind": "Group", "name": "developers"}]},
}


def test_the_usual_values_reach_pods_that_the_api_server_accepts_as_restricted(plane):
    plane.create(make("Namespace", "strict", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    objects = render(plane, PRODUCTION, "--namespace=strict")
    everything = yaml.safe_dump_all(objects.values())
    plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=everything)
    assert {each["metadata"]["labels"]["cost-centre"] for each in objects.values()} == {"12345678"}
    for name in ("kubenear", "kubenear-extender"):
        template = pod_template(objects, name)
        probe = {"metadata": template["metadata"] | {"name": "probe"}, "spec": template["spec"]}
        stored = plane.call("POST", "/api/v1/namespaces/strict/pods?dryRun=All", probe)
        spec, labels = stored["spec"], stored["metadata"]["labels"]
        assert (labels["cost-centre"], labels["sidecar.istio.io/inject"]) == ("12345678", "false")
        assert stored["metadata"]["annotations"]["prometheus.io/port"] == "10261"
        assert spec["affinity"]["nodeAffinity"] == ON_INFRA
        assert ("podAntiAffinity" in spec["affinity"]) == (name == "kubenear")
        own_pods = objects["Deployment", name]["spec"]["selector"]
        assert spec["topologySpreadConstraints"] == [BY_ZONE | {"labelSelector": own_pods}]
        assert (spec["securityContext"]["runAsUser"], spec["securityContext"]["fsGroup"]) == (1000680000, 2000)
        assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is False
        assert spec["containers"][0]["image"] == f"kubenear@{DIGEST}"


@pytest.mark.parametrize("context", [{"runAsUser": None, "runAsGroup": None}, None])
def test_the_ids_can_be_left_to_openshift(plane, context):
    spec = pod_template(render(plane, {"podSecurityContext": context}))["spec"]
    assert spec["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


@pytest.mark.parametrize("tag", ["20270131", "0", "202701311200"])
def test_a_numeric_tag_stays_as_it_was_typed(plane, tag):
    assert container_of(render(plane, f"image: {{tag: {tag}}}"))["image"] == f"kubenear:{tag}"
    assert container_of(render(plane, {}, f"--set=image.tag={tag}"))["image"] == f"kubenear:{tag}"


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ("image: {tag: 1.10}", "tag"),
        ("image: {tag: 12345678901234567891}", "put it in quotes"),
        ("image: {digest: abc}", "digest"),
        ("podLabels: {app.kubernetes.io/name: other}", "selects its pods by it"),
        ("affinity: {nodeAfinity: {}}", "nodeAfinity"),
        ("scheduler: {reserveAfter: 600}", "reserveAfter"),
        ("scheduler: {restartAfter: soon}", "restartAfter"),
        ("rebalance: {timeout: 300}", "timeout"),
        ("rebalance: {minGain: -1}", "minGain"),
        ("monitoring: {enabled: true, rules: {disabled: [KubenearDown]}}", "there is no alert KubenearDown"),
    ],
)
def test_a_value_that_would_do_the_wrong_thing_is_refused(plane, values, error):
    with pytest.raises(AssertionError, match=error):
        render(plane, values)


@pytest.mark.parametrize(("typed", "version"), [("1.35", "1.35"), ("'1.33'", "1.33"), ("1.40", "1.40")])
def test_run_takes_the_flags_that_the_values_give(plane, typed, version):
    values = f"scheduler: {{reserveAfter: 1h30m, restartAfter: 0, kubeVersion: {typed}}}"
    command, *arguments = container_of(render(plane, values))["args"]
    given = main.commands[command].make_context(command, arguments).params
    assert (given["reserve_after"], given["restart_after"], given["kube_version"]) == (5400, 0, version)


def test_the_cron_job_is_off_by_default_and_passes_its_values_to_a_restricted_pod(plane):
    assert not any(kind == "CronJob" for kind, _ in render(plane, {}))
    plane.create(make("Namespace", "strict", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    own = {"enabled": True, "maxMoves": 3000000, "minGain": 0.25, "allowDowntime": True, "timeout": "90s"}
    scheduler = {"profiles": [{"schedulerName": "kubenear"}]}
    values = PRODUCTION | {"rebalance": own, "scheduler": scheduler, "fullnameOverride": "n" * 50}
    objects = render(plane, values, "--namespace=strict")
    plane.kubectl(
        "apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=yaml.safe_dump_all(objects.values())
    )
    (cron_job,) = (each for (kind, _), each in objects.items() if kind == "CronJob")
    spec = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    stored = plane.call("POST", "/api/v1/namespaces/strict/pods?dryRun=All", make("Pod", "probe", spec=spec))["spec"]
    assert (stored["priority"], stored["affinity"]["nodeAffinity"]) == (0, ON_INFRA)
    assert {"key": HOLD_KEY, "operator": "Exists"} in stored["tolerations"]
    assert ("ConfigMap", spec["volumes"][0]["configMap"]["name"]) in objects
    command, *arguments = spec["containers"][0]["args"]
    given = main.commands[command].make_context(command, arguments).params
    expected = {"applies": True, "max_moves": 3000000, "min_gain": 0.25, "allow_downtime": True, "timeout": 90}
    assert {name: given[name] for name in expected} == expected


def test_it_works_as_a_subchart_twice_over(plane, tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/kubenear")
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    dependencies = [
        {"name": "kubenear", "version": version, "alias": "first", "condition": "first.enabled"},
        {"name": "kubenear", "version": version, "alias": "second"},
    ]
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": dependencies}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    values = {
        "global": {"domain": "example.com"},
        "first": {"enabled": True, "podSecurityContext": {"runAsUser": None}, "monitoring": {"enabled": True}},
        "second": {"nameOverride": "gpu", "scheduler": {"name": "gpu"}},
    }
    objects = render(plane, values, chart=tmp_path)
    assert "runAsUser" not in pod_template(objects)["spec"]["securityContext"]
    assert pod_template(objects, "kubenear-gpu")["metadata"]["labels"]["app.kubernetes.io/name"] == "gpu"
    assert alert_rules(objects) and dashboard_of(objects)["panels"]
    assert render(plane, {"first": {"enabled": False}, "second": {"enabled": False}}, chart=tmp_path) == {}


def test_it_renders_with_only_the_values_of_the_first_release(plane, tmp_path):
    """That is what `helm upgrade --reuse-values` hands the templates."""
    released = yaml.safe_load((ROOT / "tests/interface/released.yaml").read_text())["chart values"]
    old = {"image": {}, "scheduler": {}, "extender": {}}
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    for path in released:
        section, _, name = path.partition(".")
        old[section] = old[section] | {name: defaults[section][name]} if name else defaults[section]
    shutil.copytree(CHART, tmp_path / "chart")
    (tmp_path / "chart/values.yaml").write_text(json.dumps(old))
    for values in ({}, {name: {"enabled": True} for name in ("extender", "monitoring", "reader", "rebalance")}):
        expected = render(plane, values | {"podSecurityContext": None})
        assert render(plane, values, chart=tmp_path / "chart") == expected


def test_the_reader_can_ask_every_question_and_change_nothing(plane, kubenear):
    plane.kubectl("create", "serviceaccount", "asker")
    subject = {"kind": "ServiceAccount", "name": "asker", "namespace": "default"}
    objects = render(plane, {"scheduler": {"enabled": False}, "reader": {"enabled": True, "subjects": [subject]}})
    plane.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects.values()))
    kubeconfig = plane.write_kubeconfig("asker", plane.token_of("asker", "default"))
    plane.create(make("Node", "n"))
    for command in ("snapshot", "lint", "topology show", "explain -A", "rebalance"):
        as_reader = kubenear(*command.split(), "--kubeconfig", kubeconfig)
        as_admin = kubenear(*command.split(), "--kubeconfig", plane.kubeconfig)
        assert (as_reader.exit_code, as_reader.stderr) == (as_admin.exit_code, as_admin.stderr)
    for request in ("list secrets", "list configmaps -n kube-system", "patch pods"):
        answer = plane.kubectl(
            "auth", "can-i", *request.split(), "--as=system:serviceaccount:default:asker", check=False
        )
        assert answer.stdout == "no\n"
