"""However a file was saved, it means the same; and what cannot be parsed is pointed at."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubenear.manifests.syntax import yaml_text
from kubenear.manifests.syntax.parsing import parse
from tests.support.bad_specs import SCALARS
from tests.support.objects import as_list, config_map, matrix, node, pod
from tests.support.offline import inventory_of, read

OBJECTS = [node("n1", rack="r1"), pod("p", {"app": "web"}, cpu="1"), config_map(matrix(("r1", "r2", 1)))]
OBJECTS[1]["metadata"]["annotations"] = {"note": "Zoë's pod"}
YAML = yaml.safe_dump_all(OBJECTS, allow_unicode=True)
JSON = json.dumps(as_list(OBJECTS), indent=2, ensure_ascii=False)


def value_of(text):
    (document,) = parse(text.encode(), "in.yaml")[0]
    return document.value


def errors(source):
    return [str(each) for each in read(source)[1] if each.severity == "error"]


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(text, encoding, newline):
    assert inventory_of(text.replace("\n", newline).encode(encoding)) == inventory_of(OBJECTS)


def typed_list(obj):
    item = {key: value for key, value in obj.items() if key not in ("kind", "apiVersion")}
    return {"items": [item], "kind": f"{obj['kind']}List", "apiVersion": "v1"}


@pytest.mark.parametrize(
    "text",
    [
        "# header\n---\n---\n# Source: nothing.yaml\n---\n" + YAML + "...\n---\nnull\n",
        "\ufeff---\n".join(yaml.safe_dump(each) for each in OBJECTS),
        yaml.safe_dump(as_list(OBJECTS)),
        yaml.safe_dump_all(map(typed_list, OBJECTS)),
        yaml.safe_dump(OBJECTS, default_flow_style=True),
        "".join(json.dumps(each) for each in OBJECTS),
        "\n".join(json.dumps(typed_list(each)) for each in OBJECTS) + "\n",
        "\n---\n".join(json.dumps(each) for each in OBJECTS),
        json.dumps(OBJECTS),
        json.dumps(as_list([OBJECTS[0], as_list(OBJECTS[1:]), {"kind": "List", "items": None}])),
        "# exported\n" + JSON,
    ],
    ids=[
        "empty documents",
        "files with marks, joined",
        "a YAML List",
        "typed YAML lists",
        "flow style",
        "JSON run together",
        "JSON lines of typed lists",
        "JSON documents",
        "a JSON array",
        "nested Lists",
        "a comment before JSON",
    ],
)
def test_ways_to_hold_several_objects(text):
    assert inventory_of(text) == inventory_of(OBJECTS)


def test_null_fields_are_absent():
    nulls = dict.fromkeys(("affinity", "tolerations", "nodeSelector", "volumes", "priority", "nodeName", "resources"))
    written = pod("p", **nulls) | {"status": None}
    written["metadata"] |= {"labels": None, "annotations": None, "namespace": None, "creationTimestamp": None}
    assert inventory_of([written]) == inventory_of([pod("p")])


@pytest.mark.parametrize(("text", "meaning"), SCALARS.items())
def test_unquoted_scalars(text, meaning):
    found = value_of(f"key: {text}\n")["key"]
    assert (found, type(found)) == (meaning, type(meaning))


def test_anchors_merges_and_keys():
    text = "a: &a {x: 1, z: 1}\nb: {z: 0, <<: [*a, {x: 2, w: 2}], w: 3}\non: 1\n1.50: 1\nc: 1\nc: 2\n"
    assert value_of(text) == {"a": {"x": 1, "z": 1}, "b": {"x": 1, "z": 1, "w": 3}, "true": 1, "1.5": 1, "c": 2}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "kind: Pod\nspec:\n\tcontainers: []\n",
            "in.yaml:3: not valid YAML: found character that cannot start any token; indent",
        ),
        (
            "kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n",
            "in.yaml:3: a key must be text; if this is a {{ template }}",
        ),
        ("a: 1\nb: *nowhere\n", "in.yaml:2: *nowhere has no finished anchor"),
        ("a: &a [*a]\n", "in.yaml:1: *a has no finished anchor"),
        ("a: 1\nb: \x07\n", "in.yaml:2: not valid YAML: control characters"),
        ('{"kind": "Pod",\n "spec": {"a": 1 "b": 2}}', "in.yaml:2: not valid JSON"),
        ('{"kind": "List",\n "items": [\n', "in.yaml:2: not valid JSON: the text ends in the middle"),
        ("NAME READY\nweb 1/1\n", "in.yaml:1: expected a Kubernetes object, but found the text"),
        (
            "```yaml\nkind: Pod\n```\n",
            "in.yaml:1: not valid YAML: found character that cannot start any token; remove the",
        ),
        ('{\n// note\n"kind": "Pod"}', "in.yaml:2: not valid JSON: it has no comments"),
        ("kind: \uff30od.\n", 'in.yaml:1: kind: there is no kind "\uff30od."; did you mean Pod?'),
        ('// exported\n{\n"kind": "Pod"}', "in.yaml:1: not valid JSON: it has no comments"),
        ('/* exported */\n{\n"kind": "Pod"}', "in.yaml:1: not valid JSON: it has no comments"),
        ("kind: List\nitem: []\n", "in.yaml:1: items: is required in a List"),
        ("[" * 900 + "]" * 900, "in.yaml:1: lists of objects are nested more than 10"),
        (
            "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} {'[' * 99}*a{n}{']' * 99}\n" for n in range(9)),
            "in.yaml:7: nested",
        ),
        ("replicas: 3\n", "in.yaml:1: kind: is required"),
        ("kind: deployment\n", 'in.yaml:1: kind: there is no kind "deployment"; did you mean Deployment?'),
        ('{"distances": []}', "in.yaml:1: this is a bare distance matrix; pass it with --matrix"),
        (b"\x1f\x8b\x08\x00\x00\x00", "in.yaml: this is not a text file"),
        ("[" * 100_000, "in.yaml:1: nested more than 500 levels deep"),
        ("a:\n" + "- " * 100_000, "in.yaml:2: nested more than 500 levels deep"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)),
            "in.yaml:7: aliases expand",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_that_cannot_be_read(text, expected):
    (found,) = errors(text)
    assert found.startswith(expected)


def test_json_that_is_cut_off_anywhere_says_so():
    first = json.dumps(node("Zoë"), ensure_ascii=False) + "\n"
    second = r'{"a": [true, null, -1.5e+3, "x\"\\y\u00e9"], "b": {}}'
    for length in range(1, len(second)):
        assert errors(first + second[:length]) == ["in.yaml:2: not valid JSON: the text ends in the middle of a value"]


def test_an_error_in_a_later_json_value_has_its_own_line():
    (found,) = errors('{"note": "ééééééééé"}\n{"a": 1}\n{"a": 1\n "b"\n: 2}\n')
    assert found.startswith("in.yaml:4: not valid JSON")


@pytest.mark.parametrize(
    ("after", "kinds"),
    [("\n# exported\n", []), ("\n---\n", []), ("\n---\nkind: Secret\n", ["Secret"]), ("\nbye\n", None), (": 1", None)],
)
def test_a_line_after_a_json_dump_does_not_send_the_dump_through_yaml(monkeypatch, after, kinds):
    given_to_yaml, yaml_documents = [], yaml_text.yaml_documents

    def recording(data, file):
        given_to_yaml.append(data.strip())
        return yaml_documents(data, file)

    monkeypatch.setattr(yaml_text, "yaml_documents", recording)
    parsed, last_line = list(parse((JSON + after).encode(), "in.json")[0]), (JSON + after).rstrip().count("\n") + 1
    assert given_to_yaml == [("{}" + after).strip().encode()]
    if kinds is None:
        assert [(each.line, each.message) for each in parsed] == [(last_line, "not valid JSON: expecting value")]
    else:
        assert [each.value["kind"] for each in parsed] == [each["kind"] for each in OBJECTS] + kinds
        assert [each.line(()) for each in parsed[len(OBJECTS) :]] == [last_line] * len(kinds)


def test_no_depth_of_json_raises():
    job = '{"kind": "Job", "metadata": {"name": "j"}, "spec": {"template": {"spec": {"containers": [{"args": %s}]}}}}'
    outcomes = {bool(errors(job % ("[" * depth + "]" * depth))) for depth in (400, *range(850, 1010), 100_000)}
    assert outcomes == {False, True}


def test_reading_goes_on_after_a_syntax_error():
    found = errors("a: b: c\n---\nkind: Node\n---\n\na: b: c\n")
    assert [each.split(": ")[0] for each in found] == ["in.yaml:1", "in.yaml:3", "in.yaml:6"]


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda value: json.dumps(value, indent=1)], ids=["yaml", "json"])
def test_each_finding_has_the_line_of_its_own_field(dump):
    pods = [pod(name, nodeSelector={"a": "b", "gpu": True}) for name in "pq"]
    text = dump(as_list([pod("fine"), *pods]))
    lines = [number for number, line in enumerate(text.splitlines(), 1) if "gpu" in line]
    found = [(each.line, each.object, each.field) for each in read(text)[1]]
    assert found == [
        (lines[0], "Pod/default/p", "spec.nodeSelector.gpu"),
        (lines[1], "Pod/default/q", "spec.nodeSelector.gpu"),
    ]


@settings(max_examples=400)
@given(st.sampled_from([YAML, JSON]), st.data())
def test_no_damage_to_the_text_raises(text, data):
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(
        st.binary(max_size=3) | st.sampled_from([b"&a ", b"*a", b"<<: ", b"- ", b"? ", b"!!int ", b"\\ud800", b"]"])
    )
    raw = text.encode()
    _, findings = read(raw[:start] + insert + raw[start + data.draw(st.integers(0, 30)) :])
    assert all(each.file == "in.yaml" for each in findings if each.severity == "error")
