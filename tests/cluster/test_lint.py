"""What `lint` says that the API server refuses, held to the real one."""

import json

from tests.support import devices
from tests.support.bad_objects import REFUSED
from tests.support.objects import HOST, REQUIRED, budget, node, pod, workload

ELSEWHERE = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "batch"}}, "namespaces": ["other"]}


def test_the_server_refuses_each_object_and_accepts_its_near_miss(plane, tmp_path):
    def accepted(objects):
        """The positions of those that kubectl can create. It goes on after a file that fails."""
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for index, obj in enumerate(objects):
            metadata = obj["metadata"] | {"annotations": {"index": str(index)}}
            (folder / f"{index}.json").write_text(json.dumps(obj | {"metadata": metadata}))
        flags = "--dry-run=server", "--validate=false", "-o", "jsonpath={.metadata.annotations.index} "
        return sorted(map(int, plane.kubectl("create", "-f", folder, *flags, check=False).stdout.split()))

    assert accepted(refused for _, refused, _ in REFUSED) == []
    assert accepted(near_miss for _, _, near_miss in REFUSED) == list(range(len(REFUSED)))


def test_what_a_user_may_not_list_is_told_and_gives_no_finding(plane, kubenear):
    plane.create(node("n", zone="a"))
    plane.kubectl("create", "role", "lint-pods", "--verb=list", "--resource=pods")
    plane.kubectl("create", "rolebinding", "lint-pods", "--role=lint-pods", "--user=lint-author")
    objects = [
        workload("Deployment", "web", pod("x", near={"near": "svc/db"}, schedulerName="kubenear")),
        budget("web", "web", minAvailable=1),
        devices.claiming("trainer", templates=["gpu"]),
        pod("urgent", priorityClassName="high", runtimeClassName="sandbox"),
        pod("shy", affinity={"podAntiAffinity": {REQUIRED: [ELSEWHERE]}}),
    ]

    def lint(*flags):
        result = kubenear("lint", "--live", "--kubeconfig", plane.kubeconfig, "-o", "json", *flags, objects=objects)
        return result, {each["rule"] for each in json.loads(result.stdout)["findings"]}

    rules = {"unknown-target", "budget-blocks-all", "missing-device-claim", "invalid-field", "idle-selector"}
    assert lint()[1] == rules
    result, found = lint("--as", "lint-author")
    assert (result.exit_code, found) == (0, set())
    assert "cannot tell whether budget-blocks-all applies" in result.stderr
    assert "verb list on horizontalpodautoscalers.autoscaling" in result.stderr
