"""The keys of each command's JSON, the ids among its values, and the annotations that are read."""

import json
from collections import defaultdict

import yaml

from tests.support.objects import (
    HOST,
    RACK,
    SWITCH,
    ZONE,
    budget,
    config_map,
    make,
    matrix,
    mounting,
    node,
    owned,
    pod,
    taint,
    workload,
    zonal_volume,
)

NODES = [node(f"n{number}", zone="z", rack=f"r{number}") for number in (1, 2, 3)]
CLUSTER = [*NODES, config_map(matrix(("r1", "r2", 1), ("r2", "r3", 1)))]
GROUP = {"group": "g", "group-size": "2", "affinity": RACK}
MEMBERS = [pod(name, cpu="3", near=GROUP) for name in "pq"]
FULL = [pod(f"old-{number}", cpu="4", on=f"n{number}") for number in (1, 2, 3)]
WEB = workload("Deployment", "web", pod("web", cpu="3"), replicas=1)
TOO_LARGE = workload("Deployment", "web", pod("web", cpu="9"), replicas=1)

QUESTIONS = [
    ("plan", "", [*CLUSTER, *MEMBERS]),
    ("plan", "", [*CLUSTER, *FULL, pod("p", cpu="1", priority=5)]),
    ("explain", "p", [*CLUSTER, *MEMBERS]),
    ("explain", "p", [*CLUSTER, pod("p", cpu="1")]),
    ("explain", "p", [*CLUSTER, *FULL, pod("p", cpu="1", priority=5)]),
    ("explain", "p", [*CLUSTER, *FULL, pod("p", cpu="1")]),
    ("explain", "p", [node("n", taints=[taint("reserved")]), pod("p")]),
    ("explain -A", "", [*CLUSTER, pod("p", cpu="9"), pod("q")]),
    ("lint", "", [*CLUSTER, TOO_LARGE]),
    ("whatif drain", "n1", [*CLUSTER, WEB]),
    ("whatif outage", f"{RACK}=r1", [*CLUSTER, WEB]),
    ("whatif capacity", "web --replicas 5 --add-like n1", [*CLUSTER, WEB]),
    ("whatif capacity", "web --add-like n1", [*CLUSTER, TOO_LARGE]),
    ("topology room", "p", [*CLUSTER, pod("p", cpu="1")]),
    ("topology check", "", [*CLUSTER, node("unlabelled")]),
    ("topology distance", "r1 r3", CLUSTER),
    ("topology show", "--planned", [*CLUSTER, *MEMBERS]),
]
KEYED_BY_INPUT = ("allocatable", "free", "runs_out", "value")


def add_keys(found, path, value):
    """Adds the keys of each object in `value` under its path. A tree's levels all count as one."""
    if isinstance(value, list):
        for each in value:
            add_keys(found, f"{path}[]", each)
    elif isinstance(value, dict):
        found[path] |= value.keys()
        for key, inner in value.items():
            if key == "children":
                for child in inner:
                    add_keys(found, path, child)
            elif key not in KEYED_BY_INPUT and not (key == "groups" and isinstance(inner, dict)):
                add_keys(found, f"{path}.{key}", inner)


def test_the_keys_of_each_question(ask, assert_released, tmp_path):
    found = defaultdict(set)
    for command, arguments, objects in QUESTIONS:
        add_keys(found, f"{command} $", ask(*command.split(), *arguments.split(), objects=objects))
    (old := tmp_path / "old.json").write_text(json.dumps(matrix(("r1", "r2", 7), version="v0")))
    running = pod("p", on="n2", near={"affinity": f"{RACK}=r1"})
    add_keys(found, "topology check $", ask("topology", "check", "--against", old, objects=[*CLUSTER, running]))
    assert_released("JSON keys", found)


def test_the_keys_of_an_import(kubenear, assert_released, tmp_path):
    found = defaultdict(set)
    hosts, labels = "row,rack,host\nw1,r1,a\nw1,r2,b\n", tmp_path / "labels.yaml"
    for form in ("json", "configmap", "topologymatrix"):
        result = kubenear("topology", "import", "csv", "-o", form, "--metric=m", "--labels", labels, stdin=hosts)
        add_keys(found, f"-o {form} $", yaml.safe_load(result.stdout))
    add_keys(found, "--labels $", list(yaml.safe_load_all(labels.read_text())))
    assert_released("keys of an import", found)


def test_sarif_and_the_lint_rules(kubenear, assert_released):
    log = json.loads(kubenear("lint", "-o", "sarif", objects=[*CLUSTER, TOO_LARGE]).stdout)
    found = defaultdict(set)
    add_keys(found, "$", log)
    assert_released("SARIF keys", found)
    rules = log["runs"][0]["tool"]["driver"]["rules"]
    assert_released("lint rules", {each["id"]: [each["defaultConfiguration"]["level"]] for each in rules})


def test_the_rules_of_topology_check(ask, assert_released):
    twins = [node(zone, {SWITCH: "s"}, zone=zone, rack="twin") for zone in "ab"]
    links = ("r1", "r2", 5), ("twin", "r1", 1), ("r2", "nowhere", 1)
    too_far = pod("p", on="n2", near={"affinity": f"{RACK}=r1", "max-distance": "1"})
    broken = {"apiVersion": "scheduler.topology/v1alpha1", "kind": "Snapshot", "formatVersion": 1}
    found = defaultdict(set)
    for answer in (
        ask("topology", "check", objects=[*NODES, *twins, config_map(matrix(*links)), too_far]),
        ask("topology", "check", objects=[broken | {"objects": [*NODES, config_map("{")]}]),
    ):
        for each in answer["findings"]:
            found[each["rule"]].add(each["severity"])
    assert_released("topology check rules", found)


def test_the_events_and_outcomes_of_whatif(ask, assert_released):
    def deployment(name, **spec):
        return workload("Deployment", name, pod(name, **spec), replicas=1)

    here = {"nodeSelector": {HOST: "a"}}
    objects = [
        *(node(name, zone=name) for name in "ab"),
        *zonal_volume("data", "a"),
        make("ReplicaSet", "moves", spec=deployment("moves")["spec"]),
        owned(pod("moves-1", {"app": "moves"}, on="a"), "ReplicaSet", "moves"),
        workload("DaemonSet", "stays"),
        deployment("blocked", **here),
        budget("blocked", "blocked", maxUnavailable=0),
        deployment("stranded", volumes=mounting("data")),
        deployment("pending", **here),
        deployment("returns", tolerations=[{"operator": "Exists"}], **here),
        pod("lost", on="a"),
    ]
    found = {}
    for question in (("drain", "a"), ("outage", f"{ZONE}=a")):
        answer = ask("whatif", *question, objects=objects)
        found[answer["event"]] = {each["outcome"] for each in answer["scenarios"][0]["pods"]}
    assert_released("what-if outcomes", found)


def test_the_annotations_that_are_read(ask, assert_released):
    """An annotation counts as read if a pod is placed with it, and the plan differs without it."""
    links = ("r1", "r2", 1), ("r2", "r3", 1), ("r1", "r3", 4, "latency"), ("r1", "r2", 9, "latency")
    cluster = [*NODES, config_map(matrix(*links))]

    def plan(near):
        return ask("plan", objects=[*cluster, *(pod(name, cpu="3", near=near) for name in "pq")])

    near_r1 = {"affinity": f"{RACK}=r1"}
    cases = {
        "affinity": (f"{RACK}=r3", {}),
        "anti-affinity": (f"{RACK}=r1", {}),
        "max-distance": ("0", near_r1),
        "metric": ("latency", near_r1),
        "group": ("g", {"affinity": RACK}),
        "group-size": ("2", {"group": "g"}),
    }
    read = set()
    for name, (value, others) in cases.items():
        annotated = plan(others | {name: value})
        if annotated["pods"][0]["node"] and annotated != plan(others):
            read.add(f"scheduler.topology/{name}")
    waived = make("Pod", "p", annotations={"lint.kubenear/ignore": "no-node-fits"}, spec=pod("p", cpu="9")["spec"])
    if ask("lint", objects=[*NODES, waived])["suppressed"]:
        read.add("lint.kubenear/ignore")
    assert_released("annotations read", {"of a pod": read})
