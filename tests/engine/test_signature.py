"""Pods with one signature share every cached answer, so no field that a plugin reads may be left out of it."""

import pytest
from msgspec.structs import replace

from kubenear.engine.scheduling.registry import score_phases
from kubenear.model.labels import Labels
from kubenear.model.network import TopologyAnnotations
from kubenear.model.pod import Owner, Pod, PodSpec
from tests.support.objects import pod
from tests.support.offline import engine_for, inventory_of
from tests.support.scenarios import Scenario

SIGNED = {
    "claim_statuses": (("gpu", "web-gpu-x1"),),
    "namespace": "other",
    "spec": PodSpec(priority=1),
    "labels": Labels({"a": "b"}),
    "network": TopologyAnnotations(group="g"),
    "owner": Owner("Job", "j"),
}
UNSIGNED = {
    "name": "other",
    "uid": "other",
    "node": "n0",
    "nominated_node": "n0",
    "unscheduled": ("Unschedulable", "why"),
    "started": 1.0,
    "created": 7.0,
    "health": "unready",
    "stays_because": "has local data",
    "terminating": True,
    "preempted": True,
    "finished": True,
    "succeeded": True,
}
PLAIN = Pod("default", "p", PodSpec())


def test_every_field_of_a_pod_is_either_signed_or_known_not_to_matter():
    assert set(Pod.__struct_fields__) == SIGNED.keys() | UNSIGNED.keys()


@pytest.mark.parametrize("field", SIGNED)
def test_a_signed_field_changes_the_signature(field):
    assert replace(PLAIN, **{field: SIGNED[field]}).signature != PLAIN.signature


def test_the_name_is_signed_where_it_names_an_ephemeral_claim():
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]
    one, other = inventory_of([pod(name, volumes=volumes) for name in "ab"]).pods
    assert one.spec == other.spec
    assert one.signature != other.signature


def test_pods_with_one_signature_get_the_same_extensions_from_every_plugin():
    compared = 0
    for seed in range(140):
        scenario = Scenario(seed)
        engine, pods = engine_for(scenario.objects + scenario.subjects, scenario.profile)
        for subject in pods.values():
            twin = replace(subject, **UNSIGNED)
            if twin.signature == subject.signature:
                assert engine.filters(twin) == engine.filters(subject)
                profile = engine.profile(subject)
                for scorer in (phase.scorer for phase in score_phases().values()):
                    assert scorer.key(twin, engine.cluster, profile) == scorer.key(subject, engine.cluster, profile)
                compared += 1
    assert compared > 2000
