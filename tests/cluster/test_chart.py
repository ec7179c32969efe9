"""The Helm chart, on a real API server."""

import json
from itertools import product

import pytest
import yaml

from kubenear.cli.main import main
from kubenear.manifests.kinds import KINDS, Watched, watched_kinds
from kubenear.model.identity import NODE, POD, SERVICE
from tests.conftest import ROOT
from tests.support.live import CHART
from tests.support.objects import make
from tests.support.offline import profiles_of

EVERYTHING = {
    "levels": ["example.com/block", "node.topology/rack"],
    "scheduler": {"name": "other", "preemption": False, "profiles": [{"schedulerName": "other"}]},
    "extender": {"enabled": True, "tlsSecret": "certificates"},
}
RIGHTS_ON_KINDS_THAT_ARE_NOT_READ = {
    ("ClusterRole", "events.k8s.io", "events", "create"),
    ("ClusterRole", "events.k8s.io", "events", "patch"),
    ("Role", "coordination.k8s.io", "leases", "create"),
    ("Role", "coordination.k8s.io", "leases", "get", "kubenear"),
    ("Role", "coordination.k8s.io", "leases", "update", "kubenear"),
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


def rights_to_watch(kinds, verbs=("list", "watch")):
    """A kind of which one namespaced object is read needs only a Role that names that object."""
    needed = set()
    for kind, verb in product(kinds, verbs):
        if kind.only and kind.namespaced:
            needed.add(("Role", kind.group_kind.group, kind.plural, verb, kind.only.name))
        else:
            needed.add(("ClusterRole", kind.group_kind.group, kind.plural, verb))
    return needed


def rights_of_run(preemption=True, dry_run=False):
    kinds = [kind for when in (Watched.ALWAYS, Watched.FOR_GROUPS, Watched.FOR_MATRIX) for kind in watched_kinds(when)]
    if preemption:
        kinds += watched_kinds(Watched.FOR_PREEMPTION)
    if dry_run:
        return rights_to_watch(kinds)
    to_write = {
        ("ClusterRole", kind.group_kind.group, f"{kind.plural}/{right.subresource}".rstrip("/"), right.verb)
        for kind in KINDS.values()
        for right in kind.write_rights
        if preemption or not right.for_preemption
    }
    return rights_to_watch(kinds) | to_write | RIGHTS_ON_KINDS_THAT_ARE_NOT_READ


@pytest.mark.parametrize("preemption", [True, False])
@pytest.mark.parametrize("dry_run", [False, True])
def test_the_chart_grants_run_just_the_rights_that_the_kinds_declare(plane, preemption, dry_run):
    values = f"--set-json=scheduler={json.dumps({'preemption': preemption, 'dryRun': dry_run})}"
    rendered = yaml.safe_load_all(plane.helm("template", "kubenear", CHART, values))
    assert rights(rendered) == rights_of_run(preemption, dry_run)


def test_the_plain_manifest_grants_run_just_the_rights_that_the_kinds_declare():
    assert rights(yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text())) == rights_of_run()


def test_the_chart_lets_the_extender_watch_nodes_pods_services_and_the_matrix_and_retry_pods(plane):
    rendered = plane.helm("template", "kubenear", CHART, "--set=scheduler.enabled=false,extender.enabled=true")
    to_watch = rights_to_watch([KINDS[NODE], KINDS[POD], KINDS[SERVICE], *watched_kinds(Watched.FOR_MATRIX)])
    assert rights(yaml.safe_load_all(rendered)) == to_watch | {("ClusterRole", "", "pods/status", "patch")}


def test_the_chart_lets_a_reader_list_every_kind_and_do_nothing_else(plane):
    rendered = plane.helm("template", "kubenear", CHART, "--set=scheduler.enabled=false,reader.enabled=true")
    assert rights(yaml.safe_load_all(rendered)) == rights_to_watch(KINDS.values(), ["list"])


@pytest.mark.parametrize("applies", [True, False])
def test_the_chart_lets_rebalance_list_every_kind_and_only_with_apply_evict_and_taint(plane, applies):
    values = json.dumps({"enabled": True, "apply": applies})
    rendered = plane.helm(
        "template", "kubenear", CHART, "--set=scheduler.enabled=false", f"--set-json=rebalance={values}"
    )
    to_read = rights_to_watch(KINDS.values(), ["list"]) | {("Role", "", "configmaps", "watch", "topology-matrix")}
    to_write = {
        ("ClusterRole", "", "pods/eviction", "create"),
        ("ClusterRole", "", "nodes", "patch"),
        ("Role", "coordination.k8s.io", "leases", "create"),
        ("Role", "coordination.k8s.io", "leases", "get", "kubenear-rebalance"),
        ("Role", "coordination.k8s.io", "leases", "update", "kubenear-rebalance"),
    }
    assert rights(yaml.safe_load_all(rendered)) == (to_read | to_write if applies else to_read)


def test_the_plain_definition_is_the_charts():
    assert (ROOT / "deploy/topologymatrix-crd.yaml").read_text() == (CHART / "crds/topologymatrix-crd.yaml").read_text()


def test_a_misspelt_value_is_refused(plane):
    with pytest.raises(AssertionError, match="replica"):
        plane.helm("template", "kubenear", CHART, "--set=scheduler.replica=3")
