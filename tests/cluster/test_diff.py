"""`diff` on a real cluster, and a few of the random scenarios of tests/support/change_check.py."""

import json

from tests.support.change_check import check_seeds
from tests.support.objects import container, node, pod, workload


def test_without_a_snapshot_it_reads_the_cluster_and_sees_through_the_server_s_defaults(plane, kubenear):
    def web(cpu):
        written = container(limits={"cpu": cpu}) | {"ports": [{"containerPort": 80}], "env": [{"name": "EMPTY"}]}
        written["envFrom"] = [{"configMapRef": {"name": "settings"}}]
        template = pod("web", containers=[written], volumes=[{"name": "key", "secret": {"secretName": "key"}}])
        return workload("Deployment", "web", template)

    def review(cpu):
        result = kubenear("diff", "--kubeconfig", plane.kubeconfig, "-o", "json", objects=[web(cpu)])
        return result.exit_code, json.loads(result.stdout)["changes"]

    plane.create(node("a"), web("0.5"), pod("theirs", cpu="64"))
    assert review("0.5") == (0, {})
    assert review("5") == (1, {"Deployment/default/web": "template"})


def test_changes_first_fixes_and_drains_go_as_forecast(_shared_plane, tmp_path):
    """It has a control plane of its own, since its namespaces are never emptied."""
    tally, disagreements = check_seeds([*range(11), 318], tmp_path, _shared_plane.release)
    assert disagreements == []
    for what in (
        "unchanged manifests beside Pending pods",
        "changes that make something worse",
        "fix: kept its promise",
        "drains that are blocked",
    ):
        assert tally[what], what
