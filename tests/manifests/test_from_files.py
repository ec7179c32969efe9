import copy

import pytest

from kubenear.manifests.entries import read_object
from kubenear.manifests.from_files import FileReader
from kubenear.manifests.readers.field import Reading
from kubenear.manifests.syntax.document import Document
from tests.support import objects


def outcome(read, reading, values):
    entries = [read(Document(copy.deepcopy(value), "pods.json")) for value in values]
    return [
        each and (each.identity, each.value, each.faulty, each.document.object) for each in entries
    ], reading.findings


def named(name, **spec):
    return objects.pod(name, {"app": "web"}, **spec)


@pytest.mark.parametrize(
    "values",
    [
        [named("a"), named("b"), named("c", priorityClassName="high"), named("d")],
        [named("a"), named("Not_A_Name"), named(""), named(7), named("b")],
        [named("a", hostNetwork=True), named("b", hostNetwork=1), named("c", hostNetwork=1)],
        [named("a", nodeSelecter={}), named("b", nodeSelecter={})],
        [named("a", volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}])] * 2,
        [named(name) | {"apiVersion": "example.com/v1"} for name in "ab"],
        [named(name, priority=1 << 70) for name in "ab"],
    ],
)
def test_a_run_of_pods_is_read_as_each_would_be_alone(values):
    together, alone = Reading(), Reading()
    expected = outcome(lambda document: read_object(document, alone, "team"), alone, values)
    assert outcome(FileReader(together, "team").read, together, values) == expected
