"""Claims that find no volume, and volumes that no node reaches."""

import pytest

from tests.support.objects import HOST, ZONE, make, node, pod, workload
from tests.support.starting import DRIVER, answer, bound, claim, mounts, rules, storage_class, told, volume

NODES = [node("a", zone="east"), node("b", zone="west")]
BY_HAND = "kubernetes.io/no-provisioner"
APP = pod("app", volumes=mounts("data"))


def released(name, former, **fields):
    reference = {"namespace": "default", "name": former, "uid": "gone"}
    return volume(name, claimRef=reference, **fields) | {"status": {"phase": "Released"}}


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
@pytest.mark.parametrize(
    ("near", "spec", "words"),
    [
        (released("pv", "data"), {}, "it is Released, and its claimRef still names an earlier claim data"),
        (volume("pv", claimRef={"namespace": "other", "name": "x"}), {}, "its claimRef names claim other/x"),
        (volume("pv", size="1000Mi"), {}, "it has 1000Mi of the 1Gi asked for"),
        (volume("pv", mode="ReadOnlyMany"), {}, "it lacks the access mode ReadWriteOnce"),
        (volume("pv", volumeMode="Block"), {}, 'its volumeMode is "Block" and the claim\'s is "Filesystem"'),
        (volume("pv", of_class=""), {}, 'its storageClassName is "" and the claim\'s is "block"'),
        (volume("pv"), {"selector": {"matchLabels": {"a": "b"}}}, "its labels do not match the claim's selector a=b"),
        (volume("pv", size="1Mi"), {"volumeName": "pv"}, "it has 1Mi of the 1Gi asked for"),
    ],
)
def test_a_volume_that_nearly_suits_is_named_with_all_that_is_wrong(kubenear, mode, near, spec, words):
    far = volume("far", size="1Mi", of_class="other")
    objects = [*NODES, storage_class(provisioner=BY_HAND, mode=mode), near, far, claim(**spec), APP]
    facts = answer(kubenear, "explain", "app", objects=objects)["cause"]["facts"]
    assert [each for each in facts if "would suit" in each] == [f"volume pv would suit claim data, but {words}"]
    assert rules(kubenear, objects) == ["unbindable-claim"]


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
@pytest.mark.parametrize(
    ("provisioner", "volumes"),
    [
        pytest.param(DRIVER, [volume("pv", size="1Mi")], id="it can be provisioned"),
        pytest.param(BY_HAND, [volume("pv", size="1Mi"), volume("right", at=(HOST, "a"))], id="another suits"),
        pytest.param(BY_HAND, [], id="the volumes are not in the input"),
    ],
)
def test_lint_leaves_a_claim_that_may_be_bound(kubenear, mode, provisioner, volumes):
    assert rules(kubenear, [*NODES, storage_class(provisioner=provisioner, mode=mode), *volumes, claim(), APP]) == []


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_the_first_fix_frees_the_volume_that_the_claim_had_before(kubenear, mode):
    volumes = released("pv-1", "other", at=(HOST, "a")), released("pv-2", "data", size="5Gi", at=(HOST, "b"))
    objects = [*NODES, storage_class(provisioner=BY_HAND, mode=mode), *volumes, claim(), APP]
    fix = answer(kubenear, "explain", "app", objects=objects)["fixes"][0]
    assert (fix["object"], fix["node"]) == ("PersistentVolume/pv-2", "b")
    assert fix["patch"] == [{"op": "remove", "path": "/spec/claimRef"}]


def test_a_free_volume_on_a_node_that_is_gone(kubenear):
    objects = [*NODES, storage_class(provisioner=BY_HAND), volume("pv", at=(HOST, "c")), claim(), APP]
    assert f"it needs {HOST}=c, which no node has" in told(answer(kubenear, "explain", "app", objects=objects))


def test_volumes_that_other_claims_have_are_counted(kubenear):
    objects = [*NODES, storage_class(provisioner=BY_HAND), *bound("other"), claim(), APP]
    assert "1 volume of its class is taken: pv-other" in told(answer(kubenear, "explain", "app", objects=objects))


def test_the_largest_capacity_is_named(kubenear):
    driver = make("CSIDriver", DRIVER, spec={"storageCapacity": True})
    capacities = [
        make(
            "CSIStorageCapacity",
            name,
            storageClassName="block",
            capacity=size,
            nodeTopology={"matchLabels": {HOST: name}},
        )
        for name, size in (("a", "3Gi"), ("b", "4Gi"))
    ]
    objects = [*NODES, storage_class(), driver, *capacities, claim(size="5Gi"), APP]
    assert f"can make is 4Gi, at {HOST}=b" in told(answer(kubenear, "explain", "app", objects=objects))


def test_volumes_in_different_places_are_both_named(kubenear):
    storage = [*bound("data", at=(ZONE, "east")), *bound("free"), *bound("log", at=(ZONE, "west"))]
    objects = [*NODES, *storage, pod("app", volumes=mounts("data", "free", "log"))]
    assert answer(kubenear, "explain", "app", objects=objects)["cause"]["summary"] == (
        "volume pv-data (claim data) is in east and volume pv-log (claim log) is in west, and no node reaches both"
    )


def test_of_two_volumes_the_one_that_no_node_reaches_is_blamed(kubenear):
    storage = [*bound("data", at=(ZONE, "west")), *bound("log", at=(ZONE, "north"))]
    objects = [*NODES, *storage, pod("app", volumes=mounts("data", "log"))]
    summary = answer(kubenear, "explain", "app", objects=objects)["cause"]["summary"]
    assert summary == "volume pv-log (claim log) can be reached from no node"


def test_a_claim_template_replaces_the_volume_of_its_name(kubenear):
    template = {"metadata": {"name": "data"}, "spec": claim()["spec"]}
    objects = [*NODES, storage_class(), workload("StatefulSet", "db", APP, volumeClaimTemplates=[template])]
    assert kubenear("plan", objects=objects).exit_code == 0
