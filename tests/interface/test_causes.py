"""Every `kind` of cause, and the plugins that reasons are given under."""

import json
from collections import defaultdict

from tests.support import devices
from tests.support.objects import (
    HOST,
    PREFERRED,
    RACK,
    REQUIRED,
    ZONE,
    apart,
    container,
    expression,
    make,
    mounting,
    node,
    pod,
    required_nodes,
    scheduler_config,
    spread_over,
    taint,
    zonal_volume,
)

NODE = node("n", zone="here", rack="r1")
ON_PORT_80 = [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
INLINE_DISK = [{"name": "disk", "gcePersistentDisk": {"pdName": "disk"}}]
NAMED_OTHER = {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "other")]}]}
UNSCORABLE = [{"weight": 1, "preference": {"matchExpressions": [expression("size", "Gt", "large")]}}]
ONE_ATTACHMENT = {"drivers": [{"name": "disk.example.com", "nodeID": "n", "allocatable": {"count": 1}}]}
PROFILE = {
    "schedulerName": "picky",
    "pluginConfig": [
        {"name": "NodeAffinity", "args": {"addedAffinity": required_nodes(expression("a", "Exists"))["nodeAffinity"]}}
    ],
}


def with_metadata(obj, **fields):
    return obj | {"metadata": obj["metadata"] | fields}


def volume_labelled_elsewhere():
    volume, claim = zonal_volume("data", "here")
    return with_metadata(volume, labels={ZONE: "there"}), claim


def single_pod_volume():
    return [
        each | {"spec": each["spec"] | {"accessModes": ["ReadWriteOncePod"]}} for each in zonal_volume("data", "here")
    ]


MOUNTS = pod("p", volumes=mounting("data"))
CASES = {
    "no-nodes": [pod("p")],
    "gates": [NODE, pod("p", schedulingGates=[{"name": "a.io/quota"}])],
    "claim": [NODE, MOUNTS],
    "victims": [
        NODE,
        with_metadata(pod("old", cpu="4", on="n"), deletionTimestamp="2030-01-01T00:00:00Z"),
        with_metadata(pod("p", cpu="1", priority=5), uid="1") | {"status": {"nominatedNodeName": "n"}},
    ],
    "group-members": [NODE, pod("p", near={"group": "g", "group-size": "3"})],
    "group": [NODE, *(pod(name, cpu="3", near={"group": "g", "group-size": "2"}) for name in "pq")],
    "scheduler": [NODE, pod("p", schedulerName="volcano")],
    "annotation": [NODE, pod("p", near={"max-distance": "far"})],
    "invalid": [NODE, node("m"), pod("p", affinity={"nodeAffinity": {PREFERRED: UNSCORABLE}})],
    "unsupported": [NODE, pod("p", tolerations=[{"key": "a", "operator": "Gt", "value": "1"}])],
    "device-claim": [NODE, devices.claiming("p", "c")],
    "devices": [NODE, devices.device_class(), devices.claim("c", r=devices.wanting()), devices.claiming("p", "c")],
    "allocated-devices": [NODE, devices.allocated("c", "elsewhere", "gpu-0"), devices.claiming("p", "c")],
    "node-names": [NODE, pod("p", affinity={"nodeAffinity": {REQUIRED: NAMED_OTHER}})],
    "added-affinity": [NODE, pod("p", schedulerName="picky")],
    "node-selector": [NODE, pod("p", nodeSelector={"disk": "ssd"})],
    "node-affinity": [NODE, pod("p", affinity=required_nodes(expression("disk", "Exists")))],
    "volumes": [NODE, *zonal_volume("data", "there"), MOUNTS],
    "volume-zones": [NODE, *volume_labelled_elsewhere(), MOUNTS],
    "pod-affinity": [NODE, pod("p", affinity={"podAffinity": apart("x")["podAntiAffinity"]})],
    "max-distance": [NODE, pod("p", near={"affinity": f"{RACK}=r2", "max-distance": "0"})],
    "cordons": [node("n", unschedulable=True), pod("p")],
    "taints": [node("n", taints=[taint("reserved")]), pod("p")],
    "single-pod-claims": [NODE, *single_pod_volume(), pod("old", on="n", volumes=mounting("data")), MOUNTS],
    "anti-affinity": [NODE, pod("old", {"app": "x"}, on="n"), pod("p", affinity=apart("x"))],
    "others-anti-affinity": [NODE, pod("old", on="n", affinity=apart("x")), pod("p", {"app": "x"})],
    "topology-anti-affinity": [NODE, pod("p", near={"anti-affinity": f"{HOST}=n"})],
    "host-ports": [NODE, pod("old", on="n", containers=ON_PORT_80), pod("p", containers=ON_PORT_80)],
    "inline-disks": [NODE, pod("old", on="n", volumes=INLINE_DISK), pod("p", volumes=INLINE_DISK)],
    "attach-limits": [
        NODE,
        make("CSINode", "n", spec=ONE_ATTACHMENT),
        *zonal_volume("other", "here"),
        *zonal_volume("data", "here"),
        pod("old", on="n", volumes=mounting("other")),
        MOUNTS,
    ],
    "resources": [NODE, pod("p", cpu="9")],
    "spread": [NODE, pod("p", topologySpreadConstraints=spread_over("a.io/row", "x"))],
}


def test_each_kind_of_cause(ask, assert_released, tmp_path):
    (config := tmp_path / "config.json").write_text(
        json.dumps(scheduler_config({"schedulerName": "default-scheduler"}, PROFILE))
    )
    kinds, plugins = {}, defaultdict(set)
    for expected, objects in CASES.items():
        answer = ask("explain", "p", "--config", config, objects=objects)
        kinds[expected] = answer["cause"]["kind"]
        plugins[kinds[expected]] |= {reason["plugin"] for each in answer["nodes"] for reason in each["reasons"]}
    backlog = ask("explain", "-A", objects=[NODE, pod("old", cpu="4", on="n"), pod("p", cpu="1", priority=5)])
    plugins[backlog["causes"][0]["cause"]["kind"]] = set()
    assert kinds == {kind: kind for kind in CASES}
    assert_released("kinds of cause, each with its plugins", plugins)
