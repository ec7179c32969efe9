import pytest

from tests.support.objects import HOST, ZONE, expression, make, node, pod, workload
from tests.support.offline import explain, feasible, nodes_of, plan

NODES = [node("a", zone="a"), node("b", zone="b")]
DRIVER = "disk.example.com"


def storage_class(provisioner=DRIVER, **fields):
    return make("StorageClass", "std", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer", **fields)


def claim(name, size="1Gi", volume=None, modes=("ReadWriteOnce",)):
    spec = {"storageClassName": "std", "accessModes": modes, "resources": {"requests": {"storage": size}}}
    done = {"pv.kubernetes.io/bind-completed": "yes"} if volume else None
    return make("PersistentVolumeClaim", name, annotations=done, spec=spec | {"volumeName": volume})


def volume(name, size="1Gi", on=None, labels=None):
    spec = {"storageClassName": "std", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
    if on:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(HOST, "In", on)]}]}}
    return make("PersistentVolume", name, labels=labels, spec=spec | {"csi": {"driver": DRIVER, "volumeHandle": name}})


def using(name, *claims, **spec):
    return pod(name, volumes=[{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims], **spec)


@pytest.mark.parametrize("where", [{"on": "b"}, {"labels": {ZONE: "b__c"}}])
def test_a_bound_volume_ties_its_pod_to_where_it_is(where):
    assert feasible(explain("p", [*NODES, volume("v", **where), claim("c", volume="v"), using("p", "c")])) == ["b"]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], 'persistentvolumeclaim "c" not found'),
        ([claim("c")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", volume="v")], 'persistentvolume "v" not found'),
    ],
)
def test_a_claim_that_is_not_ready_refuses_every_node(objects, message):
    assert explain("p", [*NODES, *objects, using("p", "c")]).message == f"0/2 nodes are available: {message}."


def test_a_plan_gives_each_local_volume_to_one_claim_the_smallest_that_suits():
    volumes = [volume("large", "9Gi", on="a"), volume("small", "2Gi", on="a"), volume("tiny", "1Gi", on="b")]
    claims = [claim("x", "2Gi"), claim("y", "5Gi"), claim("z", "2Gi")]
    pods = [using("first", "x"), using("sharer", "x"), using("second", "y"), using("third", "z")]
    result = plan([*NODES, storage_class("kubernetes.io/no-provisioner"), *volumes, *claims, *pods])
    assert nodes_of(result) == {"first": "a", "sharer": "a", "second": "a", "third": None}
    assert "2 node(s) didn't find available persistent volumes to bind" in result["third"].message


def test_provisioning_needs_reported_capacity():
    driver = make("CSIDriver", DRIVER, spec={"storageCapacity": True})
    room = [
        make(
            "CSIStorageCapacity",
            zone,
            storageClassName="std",
            nodeTopology={"matchLabels": {ZONE: zone}},
            capacity=size,
        )
        for zone, size in (("a", "1Gi"), ("b", "9Gi"))
    ]
    assert feasible(explain("p", [*NODES, storage_class(), driver, *room, claim("c", "5Gi"), using("p", "c")])) == ["b"]


def test_a_stateful_sets_claims_take_the_default_class_and_count_against_attach_limits():
    default = storage_class()
    default["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    limits = [make("CSINode", name, spec={"drivers": [{"name": DRIVER, "allocatable": {"count": 1}}]}) for name in "ab"]
    template = claim("data")
    del template["spec"]["storageClassName"]
    result = plan(
        [*NODES, default, *limits, workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=[template])]
    )
    assert nodes_of(result) == {"db-0": "a", "db-1": "b", "db-2": None}
    assert "2 node(s) exceed max volume count" in result["db-2"].message


def test_a_single_pod_claim_in_use_can_be_won_only_by_evicting_its_user():
    objects = [*NODES, volume("v"), claim("c", volume="v", modes=["ReadWriteOncePod"]), using("old", "c", on="b")]
    assert explain("p", [*objects, using("p", "c")]).preemption is None
    preemption = explain("p", [*objects, using("p", "c", priority=1)]).preemption
    assert (preemption.node, preemption.victims) == ("b", ("default/old",))
