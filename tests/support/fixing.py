"""Asking for advice about objects, and holding each fix to what it claims."""

import copy
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import jsonpatch

import kubenear
from tests.support import offline
from tests.support.objects import as_list

REPORTS = {
    case["name"]: case for case in map(json.loads, (Path(__file__).parent / "reports.jsonl").read_text().splitlines())
}
"""Small reproductions of publicly reported problems. In each, the pod to ask about is `subject`."""


@contextmanager
def _as_file(objects):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "in.json").write_text(json.dumps(as_list(objects)))
        yield path


def advise(name, objects, **keywords):
    with _as_file(objects) as path:
        return kubenear.explain(name, path, **keywords)


def planned(objects):
    """How many pending pods a plan gives a node."""
    with _as_file(objects) as path:
        return sum(each.node is not None for each in kubenear.plan(path).pods)


def patched(objects, fix, operations=None):
    kind, *_, name = fix.object.split("/")
    namespace = fix.object.split("/")[1] if fix.object.count("/") == 2 else "default"
    objects = copy.deepcopy(objects)
    (index,) = (
        index
        for index, each in enumerate(objects)
        if (each["kind"], each["metadata"].get("namespace", "default"), each["metadata"]["name"])
        == (kind, namespace, name)
    )
    # jsonpatch 1.33 puts an operation's value into the document uncopied, where a later operation may change it.
    patch = copy.deepcopy(list(fix.patch if operations is None else operations))
    objects[index] = jsonpatch.apply_patch(json.loads(json.dumps(objects[index])), patch)
    return objects


def _node_after(pod, objects):
    """None for objects that the API server would reject."""
    if any(each.severity == "error" or each.code == "invalid-field" for each in offline.read(objects)[1]):
        return None
    return offline.explain(pod, objects).node


def check_fixes(explanation, objects):
    """Each patch, applied to the input, gives the node that it names. None does with an operation left out."""
    for fix in explanation.fixes:
        assert offline.explain(explanation.pod, patched(objects, fix)).node == fix.node, fix
        for index in range(len(fix.patch)) if explanation.node is explanation.asked_node is None else ():
            try:
                partly = patched(objects, fix, fix.patch[:index] + fix.patch[index + 1 :])
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
                continue
            assert _node_after(explanation.pod, partly) is None, (fix, index)
    assert not explanation.fixes or "tolerate node-role.kubernetes.io/control-plane" not in explanation.fixes[0].summary
