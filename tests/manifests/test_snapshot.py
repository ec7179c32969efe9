"""What a snapshot keeps, and reading one."""

import copy
import json

import pytest
from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import KINDS, find_kind
from kubenear.manifests.readers.field import Reading
from kubenear.manifests.snapshot import Recorder, read_snapshot
from kubenear.manifests.syntax.document import Document
from tests.conftest import ROOT
from tests.support import devices
from tests.support.marks import pod_groups_of_each_kind
from tests.support.newer_features import with_newer_features
from tests.support.objects import config_map, make, matrix, node, taint, workload
from tests.support.offline import read
from tests.support.random_devices import DeviceScenario
from tests.support.scenarios import Scenario
from tests.support.starting import node_pools_with_every_field
from tests.support.training import one_of_each

HEADER = {"apiVersion": "scheduler.topology/v1alpha1", "kind": "Snapshot", "formatVersion": 1}
ROLLING = {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": "10%"}}
JOB_FIELDS = {
    "parallelism": 4,
    "completions": 6,
    "completionMode": "Indexed",
    "suspend": True,
    "podReplacementPolicy": "Failed",
    "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
}
SPEC_FIELDS = {
    "Rollout": {"replicas": 3, "strategy": {"canary": {"maxSurge": 2, "trafficRouting": {"nginx": {}}}}},
    "ReplicationController": {"replicas": 3, "selector": {"app": "w"}},
    "ReplicaSet": {"replicas": 3},
    "Deployment": {"replicas": 3, "strategy": ROLLING},
    "DaemonSet": {"updateStrategy": ROLLING},
    "StatefulSet": {
        "replicas": 3,
        "ordinals": {"start": 2},
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [
            {
                "metadata": {"name": "data"},
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
            }
        ],
    },
    "Job": JOB_FIELDS,
    "CronJob": JOB_FIELDS,
}
JOB_STATUSES = ({}, {"succeeded": 3}, {"conditions": [{"type": "Complete", "status": "True"}]})


def random_objects(seed):
    """A scenario, with a workload of each kind and the kinds that scenarios lack."""
    scenario = with_newer_features(Scenario(seed), seed)
    dice = scenario.dice
    yield from scenario.objects
    for name in (controller.kind.kind for controller in CONTROLLERS if not controller.has_roles):
        fields = {key: value for key, value in SPEC_FIELDS[name].items() if dice.chance(0.5)}
        made = workload(name, "w", dice.choice(scenario.subjects), **fields)
        yield made | {"status": dice.choice(JOB_STATUSES) if name == "Job" else {}}
    yield from one_of_each(dice.choice(scenario.subjects))
    amounts = {"min": {"cpu": "1"}, "max": {"cpu": "4"}, "default": {"cpu": "3"}, "defaultRequest": {"cpu": "2"}}
    limit = {key: amounts[key] for key in dice.several(amounts, 1, 4)}
    yield make("LimitRange", "defaults", spec={"limits": [{"type": "Container", **limit}]})
    scheduling = {"nodeSelector": {"disk": "ssd"}, "tolerations": [taint("sandbox", "yes")]}
    yield make("RuntimeClass", "sandbox", handler="s", overhead={"podFixed": {"cpu": "1"}}, scheduling=scheduling)
    yield make("TopologyMatrix", "default", spec=matrix(("r1", "r2", seed)))
    yield from (each for each in quotas_and_autoscalers() if find_kind(each["kind"], each["apiVersion"]))
    yield config_map(matrix(("r1", "r2", seed)))
    yield from pod_groups_of_each_kind()
    yield from node_pools_with_every_field()
    if seed % 4 == 0:
        yield from device_objects(seed)


def quotas_and_autoscalers():
    yield make("Namespace", "team", annotations={"scheduler.alpha.kubernetes.io/node-selector": "pool=team"})
    quota = {"spec": {"hard": {"pods": "3"}, "scopes": ["BestEffort"]}, "status": {"used": {"pods": "2"}}}
    yield {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, **quota}
    target = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "w"}}
    spec = target | {"minReplicas": 2, "maxReplicas": 5}
    yield {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec}
    spec = target | {"minReplicaCount": 2, "maxReplicaCount": 5, "idleReplicaCount": 0}
    for annotations in ({"autoscaling.keda.sh/paused": "true"}, {"autoscaling.keda.sh/paused-replicas": "1"}):
        metadata = {"name": "s", "annotations": annotations}
        yield {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": spec}


def device_objects(seed):
    yield from (each for each in DeviceScenario(seed).objects if each["kind"] != "Node")
    yield devices.template("gpu", r=devices.wanting(2))
    rule = {"deviceSelector": {"driver": "gpu.example.com"}, "taint": taint("unhealthy", "yes")}
    yield make("DeviceTaintRule", "unhealthy", spec=rule)


def saved_and_read_again(kind, obj):
    recorder = Recorder()
    entry, _ = recorder.read(kind, copy.deepcopy(obj))
    snapshot = json.loads(recorder.snapshot([entry], [], "now"))
    return next((each.value for each in read_snapshot(Document(snapshot), Reading())), None)


def test_a_snapshot_changes_nothing_that_is_read_of_any_kind():
    met = set()
    for seed in range(200):
        for obj in random_objects(seed):
            kind = find_kind(obj["kind"], obj["apiVersion"])
            served, saved = ServedReader().read(kind, obj)[0].value, saved_and_read_again(kind, obj)
            if isinstance(served, Workload):
                mask = saved.fingerprint_mask
                served = replace(served, fingerprint=served.fingerprint & mask, fingerprint_mask=mask, written=None)
                saved = replace(saved, written=None)
            assert saved == served
            met.add(kind.group_kind)
    assert met == KINDS.keys()


def test_format_1_opens_whole(kubenear):
    result = kubenear("plan", "-f", ROOT / "tests/manifests/snapshot-1.json", "-o", "json")
    plan = json.loads(result.stdout)
    assert (result.exit_code, result.stderr, plan["matrix_version"], plan["node_count"]) == (0, "", "2026-q4", 8)
    assert [(each["group"], each["domains"]) for each in plan["groups"]] == [("default/train", ["r1", "r2"])]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"formatVersion": 2, "objects": []}, "formatVersion: is 2, and this kubenear reads only 1; upgrade it"),
        ({"formatVersion": None, "objects": []}, "formatVersion: is required"),
        ({}, "objects: is required"),
        ({"objects": [node("n"), 7]}, "objects[1]: must be a mapping"),
        ({"objects": [{"kind": "Node", "metadata": "n"}]}, "objects[0].metadata"),
        ({"objects": [{"kind": "Secret"}]}, 'a snapshot holds no "Secret"'),
    ],
)
def test_a_snapshot_that_cannot_be_read_whole_is_an_error(fields, error):
    findings = read(json.dumps(HEADER | fields))[1]
    assert findings[0].severity == "error" and error in str(findings[0])
