"""What a snapshot keeps, and reading one."""

import copy
import json

import pytest

from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import find_kind
from kubenear.manifests.snapshot_fields import essentials
from tests.conftest import ROOT
from tests.support.objects import node
from tests.support.offline import read
from tests.support.scenarios import Scenario

HEADER = {"apiVersion": "scheduler.topology/v1alpha1", "kind": "Snapshot", "formatVersion": 1}


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_pruning_changes_nothing_that_is_read(first):
    for each in (each for seed in range(first, first + 100) for each in Scenario(seed).objects):
        kind = find_kind(each["kind"])
        pruned = essentials(kind.group_kind, copy.deepcopy(each))
        assert ServedReader().read(kind, pruned)[0].value == ServedReader().read(kind, each)[0].value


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
