"""What 1.36 and 1.37 add to devices: taints, counters, shares, binding conditions and extended resources."""

import pytest

from kubenear.engine.plugins.dynamic_resources.documents import allocation_document
from tests.support.devices import (
    GPU,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    device_slice,
    gpus,
    taken,
    template,
    wanting,
)
from tests.support.objects import container, make, node, pod, taint
from tests.support.offline import engine_for, explain, feasible, nodes_of, plan, read

NEW = {"kube_version": "1.36"}
BASE = [node("n"), device_class()]
CARDS = "example.com/gpu"


def test_a_device_taint_blocks_unless_it_is_tolerated_or_has_no_effect():
    cards = [
        device("broken", taints=[taint("ecc", effect="NoExecute")]),
        device("noted", taints=[taint("x", effect="None")]),
    ]
    tolerant = wanting(tolerations=[{"key": "ecc", "operator": "Exists"}])
    objects = [*BASE, device_slice("n", cards), template("plain", r=wanting()), template("tolerant", r=tolerant)]
    pods = [claiming(name, templates=[wish]) for name, wish in (("a", "plain"), ("b", "plain"), ("c", "tolerant"))]
    assert [taken(each) for each in plan(objects + pods, **NEW).values()] == [["noted"], [], ["broken"]]
    assert taken(plan(objects + pods)["a"]) == ["broken"]
    assert any("1.34 drops taints" in each.message for each in read(objects)[1])


@pytest.mark.parametrize(("version", "got"), [("1.36", "gpu-0"), ("1.37", "gpu-1")])
def test_a_taint_rule_counts_from_1_37(version, got):
    rule = make(
        "DeviceTaintRule", "r", spec={"deviceSelector": {"driver": GPU, "device": "gpu-0"}, "taint": taint("x")}
    )
    objects = [*BASE, device_slice("n", gpus(2)), rule, claim("c", r=wanting()), claiming("p", "c")]
    assert taken(explain("p", objects, kube_version=version)) == [got]


def partitions(counter="memory"):
    def part(name, size):
        return device(name, consumesCounters=[{"counterSet": "card", "counters": {counter: {"value": size}}}])

    counters = [{"name": "card", "counters": {"memory": {"value": "40Gi"}}}]
    parts = [part("half-0", "20Gi"), part("whole", "40Gi"), part("half-1", "20Gi"), part("quarter", "10Gi")]
    return [
        device_slice("n", parts, slices=2),
        device_slice("n", [], name="counters", slices=2, sharedCounters=counters),
    ]


def test_partitions_stay_within_their_counters():
    pods = [claiming(name, templates=["one"]) for name in "abc"]
    objects = [*BASE, template("one", r=wanting()), *pods]
    assert [taken(each) for each in plan(objects + partitions(), **NEW).values()] == [["half-0"], ["half-1"], []]
    assert "invalid resource pools" in plan(objects + partitions("cores"), **NEW)["a"].message


def test_each_device_may_have_its_own_nodes():
    cards = [device("for-m", nodeName="m"), device("for-n", nodeName="n")]
    objects = [*BASE, node("m"), node("o"), device_slice("pool", cards, perDeviceNodeSelection=True)]
    result = explain("p", [*objects, claim("c", r=wanting()), claiming("p", "c")], **NEW)
    assert (feasible(result), taken(result)) == (["m", "n"], ["for-m"])


@pytest.mark.parametrize(
    ("policy", "asked", "pods"),
    [
        (None, "3", 3),
        (None, None, 1),
        ({"default": "2", "validValues": ["2", "5"]}, "3", 2),
        ({"default": "2", "validValues": ["2", "5"]}, "6", 0),
        ({"default": "2", "validValues": ["2", "5"]}, None, 5),
        ({"default": "1", "validRange": {"min": "1", "step": "3", "max": "7"}}, "2", 2),
        ({"default": "1", "validRange": {"min": "1", "step": "3", "max": "7"}}, "8", 0),
    ],
)
def test_shares_are_rounded_up_and_must_fit_the_capacity(policy, asked, pods):
    shared = device("nic", capacity={"lanes": {"value": "10", "requestPolicy": policy}}, allowMultipleAllocations=True)
    wish = wanting(**({"capacity": {"requests": {"lanes": asked}}} if asked else {}))
    objects = [*BASE, device_slice("n", [shared]), template("t", r=wish)]
    result = plan(objects + [claiming(f"p{n}", templates=["t"]) for n in range(7)], **NEW)
    assert sum(each.node is not None for each in result.values()) == pods


def test_shares_that_are_allocated_count():
    shared = device("nic", capacity={"lanes": "10"}, allowMultipleAllocations=True)
    held = allocated("held", "n", "nic", shareID="1", consumedCapacity={"lanes": "7"})
    wishes = [claim(f"c{size}", r=wanting(capacity={"requests": {"lanes": size}})) for size in "43"]
    objects = [*BASE, device_slice("n", [shared]), held, *wishes, claiming("four", "c4"), claiming("three", "c3")]
    assert nodes_of(plan(objects, **NEW)) == {"four": None, "three": "n"}


def test_a_pool_with_binding_conditions_is_tried_last():
    slow = device("slow", bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    objects = [*BASE, device_slice("a", [slow], allNodes=True), device_slice("n", gpus(1))]
    assert taken(explain("p", [*objects, claim("c", r=wanting(2)), claiming("p", "c")], **NEW)) == ["gpu-0", "slow"]


def asking(name, count, resource=CARDS, **spec):
    return pod(name, containers=[container(limits={resource: str(count)})], **spec)


def test_an_extended_resource_comes_from_devices_only_where_the_node_has_none():
    nodes = [node("bare"), node("drivers"), node("plugin", extra={CARDS: "1"})]
    objects = [
        *nodes,
        device_class(extendedResourceName=CARDS),
        device_slice("drivers", gpus(3)),
        device_slice("plugin", gpus(8)),
    ]
    result = plan([*objects, asking("a", 2), asking("b", 2)], **NEW)
    assert [(each.claim, each.device) for each in result["a"].devices] == [(CARDS, "gpu-0"), (CARDS, "gpu-1")]
    assert result["b"].message == f"0/3 nodes are available: 1 Insufficient {CARDS}, 2 cannot allocate all claims."
    assert feasible(explain("a", [*objects, asking("a", 1)], **NEW)) == ["drivers", "plugin"]
    assert feasible(explain("a", [*objects, asking("a", 1)])) == ["plugin"]


@pytest.mark.parametrize(("version", "got"), [("1.35", []), ("1.36", ["gpu-0"])])
def test_a_class_answers_to_its_own_name_from_1_36(version, got):
    subject = asking("p", 1, "deviceclass.resource.kubernetes.io/gpu")
    result = explain("p", [*BASE, device_slice("n", gpus(1)), subject], kube_version=version)
    assert (result.node is not None, taken(result)) == (bool(got), got)


def test_an_init_container_borrows_the_devices_of_later_containers():
    subject = asking("p", 2, initContainers=[container("prepare", limits={CARDS: "3"})])
    engine, pods = engine_for(
        [node("n"), device_class(extendedResourceName=CARDS), device_slice("n", gpus(3)), subject], **NEW
    )
    (reservation,) = engine.decide(pods["default/p"]).reservations
    assert len(reservation.allocation.devices) == 3
    pairs = [(each.container, each.request) for each in reservation.mappings]
    assert pairs == [(0, "container-0-request-0"), (0, "container-1-request-0"), (1, "container-1-request-0")]


def test_an_allocation_carries_the_configuration_of_its_classes_and_then_of_what_was_chosen():
    def config(text, *requests):
        return {
            "opaque": {"driver": GPU, "parameters": {"say": text}},
            **({"requests": list(requests)} if requests else {}),
        }

    own = [config("unchosen", "b/a0"), config("chosen", "b"), config("all")]
    objects = [node("n"), device_class(config=[config("class")]), device_slice("n", gpus(2))]
    objects += claim("c", a=wanting(), b=[wanting(5), wanting()], config=own), claiming("p", "c")
    engine, pods = engine_for(objects)
    (reservation,) = engine.decide(pods["default/p"]).reservations
    assert allocation_document(reservation.claim, "1", "")["devices"]["config"] == [
        {"source": "FromClass", **config("class", "a", "b/a1")},
        {"source": "FromClaim", **own[1]},
        {"source": "FromClaim", **own[2]},
    ]
