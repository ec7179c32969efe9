import copy

import pytest
import yaml

from kubenear.manifests.readers.matrix import read_matrix_file
from tests.support.bad_specs import BAD_SPECS
from tests.support.objects import RACK, config_map, container, make, matrix, node, owned, pod, workload
from tests.support.offline import read
from tests.support.scenarios import THEMES, Dice, Scenario


def findings(source, severity="error"):
    return [each for each in read(source)[1] if each.severity == severity]


@pytest.mark.parametrize(("spec", "field", "cause"), BAD_SPECS, ids=[each[1] for each in BAD_SPECS])
@pytest.mark.parametrize("kind", ["Pod", "CronJob"])
def test_a_bad_spec_gives_one_error_with_its_place_and_cause(kind, spec, field, cause):
    written = pod("p", **spec) if kind == "Pod" else workload(kind, "p", pod("p", **spec))
    text = yaml.safe_dump(written)
    (error,) = findings(text)
    prefix = "spec" if kind == "Pod" else "spec.jobTemplate.spec.template.spec"
    assert (error.file, error.object, error.field) == ("in.yaml", f"{kind}/default/p", f"{prefix}.{field}")
    assert cause in error.message
    assert error.line >= text.splitlines().index("spec:") + 2


def test_an_object_defined_twice_names_both_places():
    (error,) = findings(yaml.safe_dump_all([make("Node", "a"), make("Node", "b"), make("Node", "a")]))
    assert str(error) == "in.yaml:11: Node/a: is defined twice; the first is at in.yaml:1"


def test_a_placeholder_is_named_as_one():
    (error,) = findings("apiVersion: v1\nkind: Node\nmetadata: {name: n1}\nspec:\n  ...\n")
    assert str(error) == 'in.yaml:4: Node/n1: spec: must be a mapping, not the text "..."; remove the placeholder'


def test_a_node_without_status_is_a_sketch():
    inventory, (note,) = read([make("Node", "n")])
    assert (inventory.nodes[0].allocatable, inventory.nodes[0].labels) == (None, {"kubernetes.io/hostname": "n"})
    assert note.severity == "note"


def without_selector():
    made = workload("Deployment", "web")
    del made["spec"]["selector"]
    return made


def annotated_outside():
    made = workload("Deployment", "web")
    made["metadata"]["annotations"] = {"scheduler.topology/affinity": RACK}
    return made


@pytest.mark.parametrize(
    ("obj", "words", "pods"),
    [
        (without_selector(), "the template's labels stand in", 1),
        (annotated_outside(), "move it to the pod template", 1),
        (pod("p", fieldFromTheFuture=1), "unknown field", 1),
        (pod("p", {"scheduler.topology/max-distance": "1"}), "move it to the annotations", 1),
        (
            make("Pod", "p", annotations={"scheduler.topologie/group": "g"}, spec=pod("p")["spec"]),
            "mean scheduler.topology/group?",
            1,
        ),
        (pod("Web_1"), "the API server would reject", 1),
        (pod("p", containers=[container(**{"a.io/gpu": "1"})]), "unless it has an equal limit", 1),
        (workload("Job", "j") | {"apiVersion": "batch.example.com/v1"}, "holds a pod template", 0),
        (make("ConfigMap", "topology-matrix"), "must be in namespace kube-system", 0),
        (make("TopologyMatrix", "other"), "named default", 0),
    ],
)
def test_what_is_doubtful_is_a_warning(obj, words, pods):
    inventory, (warning,) = read([obj])
    assert (warning.severity, len(inventory.pods)) == ("warning", pods)
    assert words in warning.message


def test_kinds_that_do_not_bear_on_placement_are_skipped_unread():
    others = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "x", "labels": 5}}
        for kind in ("Secret", "ConfigMap", "ServiceAccount")
    ]
    assert read([*others, *others])[1] == []


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (matrix(("a", "b", 1), ("a", "c", -1)), "distances[1].distance: a to c: must be finite and not negative"),
        (matrix(("a", "b", float("inf"))), "distances[0].distance: a to b: must be finite"),
        (matrix(("a", "b", float("nan"))), "distances[0].distance: a to b: must be finite"),
        (matrix(("a", "b", "1")), "distances[0].distance: a to b: must be a finite number"),
        (matrix(("a", "b", True)), "distances[0].distance: a to b: must be a finite number"),
        (matrix(("a", "b")), "distances[0].distance: a to b: is required"),
        (matrix(("a", "a", 1)), "distances[0].distance: a to a: a domain's distance to itself must be 0"),
        (
            matrix(("a", "b", 1), ("b", "a", 2), ("a", "b", 1), ("a", "b", 3, "ms"), ("a", "b", 2)),
            "distances[4]: a to b is 2 here, but 1",
        ),
        (matrix(distances=[]), "distances: is empty"),
        (matrix(), "a matrix needs distances, levels or both"),
        (matrix(levels=[RACK, RACK]), f"levels[1]: {RACK} is listed twice"),
        (matrix(levels=[RACK], version=1.10), "version: must be a string"),
        (
            matrix(distances=[{"source": "a", "target": "b", "distance": 1, "metricType": "ms"}]),
            "did you mean metric_type?",
        ),
    ],
)
def test_a_bad_matrix_names_its_entry_wherever_it_is_kept(document, expected):
    text = yaml.safe_dump(document)
    found, (in_file,) = read_matrix_file(text.encode(), "m.yaml")
    (in_resource,) = findings(yaml.safe_dump(make("TopologyMatrix", "default", spec=document)))
    (in_config_map,) = findings([config_map(text)])
    assert found is None
    assert all(expected in str(each) for each in (in_file, in_resource, in_config_map))


def test_workloads_past_the_limit_are_refused_before_any_is_expanded():
    (error,) = findings([owned(workload("Deployment", name, replicas=6_000_000), "Job", "j") for name in "ab"])
    assert (error.object, error.message) == ("Deployment/default/b", "takes the workloads past 10,000,000 pods in all")
    assert "must be from 0 to 10,000,000" in findings([workload("Deployment", "a", replicas=2_000_000_000)])[0].message


def places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield value, key
        yield from places(child)


@pytest.mark.parametrize("seed", range(20))
def test_no_wrong_value_anywhere_gets_past_as_a_traceback(seed, kubenear):
    scenario, dice = Scenario(len(THEMES) * seed + THEMES.index("everything")), Dice(seed)
    kinds = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")
    workloads = [workload(kind, "w", scenario.pod("w")) for kind in kinds]
    near = pod("near", near={"affinity": f"{RACK}=r1", "max-distance": "1"})
    objects = [
        *scenario.objects,
        *scenario.subjects,
        *workloads,
        near,
        node("x"),
        make("TopologyMatrix", "default", spec=matrix(("r1", "r2", 1))),
    ]
    wrong = (
        None,
        True,
        -1,
        0,
        1.5,
        1e308,
        10**30,
        "",
        "x y",
        "\0",
        [],
        [None],
        [[]],
        ["x"],
        {},
        {"x": None},
        {"x": {}},
    )
    for _ in range(25):
        damaged = copy.deepcopy(objects)
        for obj in dice.several(damaged, 1, 3):
            holder, key = dice.choice(list(places(obj)))
            holder[key] = dice.choice(wrong)
        result = kubenear("plan", objects=damaged)
        assert ("error: " in result.stderr) == (result.exit_code == 2)
