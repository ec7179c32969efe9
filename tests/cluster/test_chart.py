"""The Helm chart, on a real API server."""

import json

import pytest
import yaml

from kubenear.cli.main import main
from tests.conftest import ROOT
from tests.support.live import CHART
from tests.support.objects import make
from tests.support.offline import profiles_of

EVERYTHING = {
    "levels": ["example.com/block", "node.topology/rack"],
    "scheduler": {"name": "other", "preemption": False, "profiles": [{"schedulerName": "other"}]},
    "extender": {"enabled": True, "tlsSecret": "certificates"},
}


def rights(documents):
    return {
        (each["kind"], group, resource, verb, *rule.get("resourceNames", ()))
        for each in documents
        for rule in (each or {}).get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_it_installs_upgrades_rolls_back_and_its_pods_meet_the_restricted_standard(plane, tmp_path):
    plane.create(make("Namespace", "strict", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    (values := tmp_path / "values.json").write_text(json.dumps(EVERYTHING))
    plane.helm("install", "whole", CHART, "--namespace=strict")
    try:
        plane.kubectl("wait", "--for=condition=Established", "crd/topologymatrices.scheduler.topology")
        assert plane.get(make("Deployment", "whole-kubenear", "strict"))["spec"]["replicas"] == 2
        assert plane.get(make("PodDisruptionBudget", "whole-kubenear", "strict"))["spec"]["maxUnavailable"] == 1
        plane.helm("upgrade", "whole", CHART, "--namespace=strict", f"--values={values}")
        for name in ("whole-kubenear", "whole-kubenear-extender"):
            spec = plane.get(make("Deployment", name, "strict"))["spec"]["template"]["spec"]
            plane.call("POST", "/api/v1/namespaces/strict/pods?dryRun=All", make("Pod", "probe", spec=spec))
            command, *arguments = spec["containers"][0]["args"]
            assert main.commands[command].make_context(command, arguments).params["levels"] == tuple(
                EVERYTHING["levels"]
            )
            assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        config = json.loads(plane.get(make("ConfigMap", "whole-kubenear", "strict"))["data"]["config.json"])
        assert profiles_of(*config["profiles"])[0].scheduler_name == "other"
        account = "--as=system:serviceaccount:strict:whole-kubenear"
        assert plane.kubectl("auth", "can-i", "delete", "pods", account, check=False).stdout == "no\n"
        plane.helm("rollback", "whole", "--namespace=strict")
        assert "delete" in plane.kubectl("get", "clusterrole/whole-kubenear", "-o", "json").stdout
    finally:
        plane.helm("uninstall", "whole", "--namespace=strict")
        plane.kubectl("delete", "-f", CHART / "crds")


def test_the_plain_manifest_grants_the_same_rights_as_the_chart(plane):
    rendered = yaml.safe_load_all(plane.helm("template", "kubenear", CHART))
    assert rights(rendered) == rights(yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text()))


def test_the_plain_definition_is_the_charts():
    assert (ROOT / "deploy/topologymatrix-crd.yaml").read_text() == (CHART / "crds/topologymatrix-crd.yaml").read_text()


def test_a_misspelt_value_is_refused(plane):
    with pytest.raises(AssertionError, match="replica"):
        plane.helm("template", "kubenear", CHART, "--set=scheduler.replica=3")
