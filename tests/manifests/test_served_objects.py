"""Objects from an API server: what is decoded of them, and what replicas share."""

import json

import pytest
from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.from_server import ServedReader, version_of
from kubenear.manifests.kinds import KINDS, Watched, find_kind, watched_kinds
from kubenear.manifests.snapshot import Recorder
from kubenear.model.identity import NODE, POD
from kubenear.model.resources import demand_of
from tests.manifests.test_snapshot import random_objects
from tests.support.objects import container, node, pod

PODS = KINDS[POD]


def listed(reader, kind, *objects):
    """Each object's entry and warnings, by way of a page of a list."""
    page = reader.decoder(kind)(json.dumps({"items": objects}).encode())
    return [reader.read(kind, item) for item in page["items"]]


def values(*pods):
    return [entry.value for entry, _ in listed(ServedReader(), PODS, *pods)]


def replica(name, *volumes, cpu_given="1"):
    """A running pod that differs from its siblings in all the ways that real ones do."""
    token = f"kube-api-access-{name}"
    main = container(cpu="1") | {"name": "main", "volumeMounts": [{"name": token, "mountPath": "/token"}]}
    made = pod(name, on=f"node-{name}", containers=[main], volumes=[*volumes, {"name": token, "projected": {}}])
    status = {"name": "main", "containerID": name, "resources": {"requests": {"cpu": cpu_given}}}
    return made | {"status": {"phase": "Running", "containerStatuses": [status]}}


def test_decoding_in_part_changes_nothing_that_is_read_of_any_kind():
    reader, met = ServedReader(), set()
    watched = {kind.group_kind: kind for kind in watched_kinds(Watched.ALWAYS)}
    for seed in range(60):
        for obj in random_objects(seed):
            kind = find_kind(obj["kind"], obj["apiVersion"])
            whole = ServedReader().read(kind, obj)[0].value
            partial = listed(reader, kind, obj)[0][0].value
            if isinstance(whole, Workload):
                partial, whole = replace(partial, written=None), replace(whole, written=None)
            assert partial == whole
            if isinstance(whole, Workload) and kind.group_kind in watched:
                assert listed(reader, watched[kind.group_kind], obj)[0][0].value == whole.spread_selector
            met.add(kind.group_kind)
    assert met == KINDS.keys()


def test_decoding_in_part_changes_nothing_in_a_snapshot():
    for obj in (obj for seed in range(20) for obj in random_objects(seed)):
        kind, of_part, of_whole = find_kind(obj["kind"], obj["apiVersion"]), Recorder(), Recorder()
        entries = [listed(of_part, kind, obj)[0][0], of_whole.read(kind, obj)[0]]
        assert of_part.snapshot(entries[:1], [], "now") == of_whole.snapshot(entries[1:], [], "now")


def test_a_snapshot_names_the_kind_of_every_replica_in_a_list():
    recorder = Recorder()
    items = [{key: replica(name)[key] for key in ("metadata", "spec", "status")} for name in "ab"]
    entries = [entry for entry, _ in listed(recorder, PODS, *items)]
    saved = json.loads(recorder.snapshot(entries, [], "now"))["objects"]
    assert [(each["apiVersion"], each["kind"]) for each in saved] == [("v1", "Pod")] * 2


def test_only_advice_gets_the_fields_that_no_reader_looks_at():
    obj = pod("p", containers=[container() | {"env": [{"name": "A"}]}])
    obj["metadata"]["managedFields"] = [{"manager": "kubelet"}]
    line = json.dumps({"type": "ADDED", "object": obj}).encode()
    part = ServedReader().decoder(PODS)(line)["object"].as_dictionary()
    assert "managedFields" not in part["metadata"] and "env" not in part["spec"]["containers"][0]
    assert ServedReader(keep=lambda kind, value: True).decoder(PODS)(line)["object"] == obj


def test_events_about_the_watch_itself_keep_their_fields():
    decode = ServedReader().decoder(PODS)
    error = {"type": "ERROR", "object": {"code": 410, "message": "too old", "status": "Failure"}}
    assert decode(json.dumps(error).encode()) == error
    for rest in ({}, {"spec": {"containers": None}, "status": {}}):
        bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}, **rest}}
        assert version_of(decode(json.dumps(bookmark).encode())["object"]) == "7"


def test_a_field_of_an_unexpected_type_affects_only_its_own_object():
    (bad, warnings), (good, none) = listed(ServedReader(), PODS, pod("bad", volumes="none"), pod("good"))
    assert [each.field for each in warnings] == ["spec.volumes"] and bad.value.spec.unsupported
    assert not none and not good.value.spec.unsupported


def test_replicas_share_a_spec_but_not_their_nodes():
    first, second = values(replica("a"), replica("b"))
    assert first.spec is second.spec and (first.node, second.node) == ("node-a", "node-b")


def test_the_name_of_an_ephemeral_volume_is_not_shared():
    ephemeral = {"ephemeral": {"volumeClaimTemplate": {"spec": {}}}}
    pods = values(replica("a", {"name": "one"} | ephemeral), replica("b", {"name": "two"} | ephemeral))
    assert [each.claims for each in pods] == [["a-one"], ["b-two"]]


def test_a_replica_that_is_being_resized_does_not_change_the_others():
    pods = values(replica("a"), replica("b", cpu_given="3"), replica("c"))
    assert [dict(demand_of(each.spec.resources).requests)["cpu"] for each in pods] == [1000, 3000, 1000]


@pytest.mark.parametrize(
    ("section", "fields"),
    [
        ("metadata", {"uid": "other"}),
        ("metadata", {"uid": 7}),
        ("metadata", {"resourceVersion": "9", "generation": 2}),
        ("metadata", {"creationTimestamp": None}),
        ("metadata", {"name": "", "generateName": "made-"}),
        ("metadata", {"namespace": "other"}),
        ("metadata", {"labels": {"app": "other"}}),
        ("metadata", {"annotations": {"scheduler.topology/group": "g"}}),
        ("metadata", {"annotations": "none"}),
        ("metadata", {"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        ("metadata", {"ownerReferences": [{"kind": "Job", "name": "j", "controller": True}]}),
        ("spec", {"nodeName": ""}),
        ("spec", {"nodeName": 7}),
        ("spec", {"priority": 7}),
        ("spec", {"volumes": {"name": "no-list"}}),
        ("spec", {"volumes": None}),
        ("spec", {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
        ("spec", {"containers": [container(cpu="2")]}),
        ("status", {"startTime": "2026-01-01T00:00:00Z"}),
        ("status", {"startTime": "yesterday"}),
        ("status", {"phase": "Failed"}),
        ("status", {"nominatedNodeName": "another"}),
        ("status", {"nominatedNodeName": 7}),
        ("status", {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]}),
    ],
)
@pytest.mark.parametrize("is_bound", [True, False])
def test_a_pod_is_read_the_same_before_and_after_a_replica_that_differs(section, fields, is_bound):
    plain, other = replica("a"), replica("b")
    for each in (plain, other):
        if not is_bound:
            del each["spec"]["nodeName"]
        each["status"]["nominatedNodeName"] = "elsewhere"
    other[section] |= fields
    for first, second in ((plain, other), (other, plain)):
        ((alone, warnings_alone),) = listed(ServedReader(), PODS, second)
        entry, warnings = listed(ServedReader(), PODS, first, second)[1]
        assert (entry.identity, entry.value, entry.uid) == (alone.identity, alone.value, alone.uid)
        assert (entry.version, entry.generation, warnings) == (alone.version, alone.generation, warnings_alone)
        assert entry.value == ServedReader().read(PODS, second)[0].value


def test_every_random_pod_is_read_the_same_as_a_copy_of_its_replica():
    reader = ServedReader()
    for obj in (obj for seed in range(60) for obj in random_objects(seed) if obj["kind"] == "Pod"):
        sibling = obj | {"metadata": obj["metadata"] | {"name": "sibling", "uid": "sibling"}}
        assert listed(reader, PODS, sibling, obj)[1][0].value == ServedReader().read(PODS, obj)[0].value


@pytest.mark.parametrize(
    ("size", "expected", "faults"), [(5, 5, []), (5.0, 5, []), (-5, 0, []), ("5", 0, ["status.images[0].sizeBytes"])]
)
def test_an_image_has_the_size_at_which_it_is_first_listed(size, expected, faults):
    obj = node("n")
    obj["status"]["images"] = [{"names": ["a", "b"], "sizeBytes": size}, {"names": ["b", "c"], "sizeBytes": 9}]
    ((entry, warnings),) = listed(ServedReader(), KINDS[NODE], obj)
    assert entry.value.image_bytes == {"a": expected, "b": expected, "c": 9}
    assert [each.field for each in warnings] == faults
