"""The chart's values, the TopologyMatrix definition and snapshot format 1."""

import json
from collections import defaultdict

import yaml

from tests.conftest import ROOT
from tests.support.live import CHART
from tests.support.objects import (
    RACK,
    budget,
    config_map,
    make,
    matrix,
    mounting,
    node,
    pod,
    taint,
    workload,
    zonal_volume,
)

SECTIONS = ("image", "scheduler", "extender")
OTHER_VALUES = {
    "image.pullPolicy": ["Always", "Never"],
    "image.pullSecrets": [[{"name": "other"}]],
    "logFormat": ["text"],
    "tolerations": [[{"operator": "Exists"}]],
    "scheduler.profiles": [[{"schedulerName": "kubenear"}]],
    "scheduler.resources": [{"limits": {"cpu": "7"}}],
    "extender.resources": [{"limits": {"cpu": "7"}}],
}
OTHER_VALUE_OF_TYPE = {str: "other", int: 7, list: ["other"], dict: {"other": "value"}}


def chart_defaults(plane):
    found = {}
    for key, value in yaml.safe_load(plane.helm("show", "values", CHART)).items():
        if key in SECTIONS:
            found |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            found[key] = value
    return found


def test_chart_values(plane, assert_released):
    """A value counts only if the schema accepts another than its default, and that changes what is rendered."""

    def rendered(*settings):
        return plane.helm("template", "kubenear", CHART, "--set-json=extender.enabled=true", *settings)

    defaults, usual, found = chart_defaults(plane), rendered(), {}
    for path, default in defaults.items():
        found[path] = set() if path.endswith(".resources") else {f"default {json.dumps(default)}"}
        if isinstance(default, bool):
            others = [not (default or path == "extender.enabled")]
        else:
            others = OTHER_VALUES.get(path) or [OTHER_VALUE_OF_TYPE.get(type(default))]
        for other in others:
            try:
                if rendered(f"--set-json={path}={json.dumps(other)}") != usual:
                    found[path].add(f"takes {json.dumps(other)}")
            except AssertionError:  # Helm refused it, which matters only if the release took it.
                continue
    assert_released("chart values", found)


def schema_facts(path, schema):
    found = {path: {schema["type"]}}
    for name, inner in schema.get("properties", {}).items():
        found |= schema_facts(f"{path}.{name}", inner)
        if name not in schema.get("required", ()):
            found[f"{path}.{name}"].add("optional")
    if "items" in schema:
        found |= schema_facts(f"{path}[]", schema["items"])
    return found


def test_the_topology_matrix_definition(assert_released):
    spec = yaml.safe_load((CHART / "crds/topologymatrix-crd.yaml").read_text())["spec"]
    found = {"names": {spec["group"], spec["scope"], *(spec["names"][key] for key in ("kind", "plural", "singular"))}}
    for version in (each for each in spec["versions"] if each["served"]):
        found |= schema_facts(version["name"], version["schema"]["openAPIV3Schema"])
        found[f"{version['name']} columns"] = {each["name"] for each in version["additionalPrinterColumns"]}
        found[f"{version['name']} subresources"] = version["subresources"].keys()
    assert_released("TopologyMatrix", found)


def test_what_a_snapshot_is_written_with(plane, kubenear, assert_released):
    template = pod("made", cpu="1", near={"affinity": f"{RACK}=r1"}, nodeSelector={"a": "b"}, volumes=mounting("made"))
    workloads = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob")
    plane.create(
        node("made", rack="r1", taints=[taint("reserved")]),
        template,
        *(workload(kind, "made", template) for kind in workloads),
        *zonal_volume("made", "z"),
        budget("made", "made", maxUnavailable=1),
        make("PriorityClass", "made", value=1),
        make("RuntimeClass", "made", handler="runc"),
        make("StorageClass", "made", provisioner="disk.example.com"),
        config_map(matrix(("r1", "r2", 1))),
    )
    snapshot = json.loads(kubenear("snapshot", "--kubeconfig", plane.kubeconfig).stdout)
    found = defaultdict(set)
    found["header"] = {*snapshot, *(f"{key}={snapshot[key]}" for key in ("apiVersion", "kind", "formatVersion"))}
    for each in snapshot["objects"]:
        if each["metadata"]["name"] in ("made", "topology-matrix"):
            found[each["kind"]] |= each.keys()
            for section in ("metadata", "spec", "data"):
                found[each["kind"]] |= {f"{section}.{key}" for key in each.get(section, ())}
    assert_released("snapshot, as written", found)


def test_a_snapshot_of_format_1_is_read(ask, assert_released):
    plan = ask("plan", "-f", ROOT / "tests/manifests/snapshot-1.json")
    facts = {f"{plan['node_count']} nodes", f"matrix {plan['matrix_version']}"}
    facts |= {f"{each['pod']} is placed" for each in plan["pods"] if each["node"]}
    facts |= {f"group {each['group']} of {each['size']}" for each in plan["groups"]}
    assert_released("snapshot, as read", {"snapshot-1.json": facts})
