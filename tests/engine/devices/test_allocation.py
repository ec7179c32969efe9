"""Which nodes can allocate a pod's claims, and which devices it gets there."""

import pytest

from tests.support.devices import (
    ATTRIBUTE,
    CAPACITY,
    GPU,
    LINK,
    NIC,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    device_slice,
    gpus,
    nodes_where,
    taken,
    template,
    wanting,
)
from tests.support.objects import RACK, make, node, pod, taint, workload
from tests.support.offline import explain, feasible, nodes_of, plan, read

ROOT = "example.com/root"
ONE_NODE = [node("n"), device_class(), device_slice("n", gpus(4))]


def test_replicas_take_devices_in_the_order_listed_until_none_is_left():
    replicas = workload("Deployment", "web", claiming("web", templates=["two"]), replicas=3)
    result = plan([*ONE_NODE, template("two", r=wanting(2)), replicas])
    assert [taken(each) for each in result.values()] == [["gpu-0", "gpu-1"], ["gpu-2", "gpu-3"], []]
    assert result["web-2"].message == "0/1 nodes are available: 1 cannot allocate all claims."


def test_a_device_is_in_use_whether_or_not_a_pod_uses_its_claim_but_not_for_admin_access():
    held = allocated("idle", "n", "gpu-0"), allocated("watching", "n", "gpu-1", adminAccess=True)
    wanted = claim("c", r=wanting()), claim("all", r=wanting(None, adminAccess=True))
    result = plan([*ONE_NODE, *held, *wanted, claiming("p", "c"), claiming("monitor", "all")])
    assert (taken(result["p"]), len(taken(result["monitor"]))) == (["gpu-1"], 4)


def test_the_search_goes_back_across_claims():
    claims = claim("any", r=wanting()), claim("first", r=wanting(1, f"{ATTRIBUTE}.index == 0"))
    assert taken(explain("p", [*ONE_NODE, *claims, claiming("p", "any", "first")])) == ["gpu-1", "gpu-0"]


def test_a_constraint_binds_only_the_requests_that_it_lists():
    cards = [device(f"gpu-{index}", {ROOT: root}) for index, root in enumerate((1, 2, True))]
    objects = [node("n"), device_class(), device_class("nic", NIC), device_slice("n", cards)]
    objects.append(device_slice("n", [device("bare"), device("nic", {ROOT: True})], NIC))
    same = [{"matchAttribute": ROOT, "requests": ["b", "c"]}]
    objects += claim("c", a=wanting(), b=wanting(), c=wanting(of="nic"), constraints=same), claiming("p", "c")
    assert taken(explain("p", objects)) == ["gpu-0", "gpu-2", "nic"]


def test_all_fails_where_one_is_in_use_or_there_is_none():
    objects = [*ONE_NODE, node("bare"), node("used"), device_slice("used", gpus(2)), allocated("x", "used", "gpu-1")]
    assert feasible(explain("p", [*objects, claim("c", r=wanting(None)), claiming("p", "c")])) == ["n"]


def test_pods_that_share_a_claim_share_its_devices_and_stay_within_their_reach():
    racks = [node("a1", rack="a", cpu="1"), node("a2", rack="a", cpu="1"), node("b1", rack="b", cpu="1")]
    links = [device_slice(each, [device("link")], LINK, nodeSelector=nodes_where(RACK, each)) for each in "ab"]
    pods = [claiming(name, "c", cpu="1") for name in "pqr"]
    result = plan([*racks, *links, device_class("link", LINK), claim("c", r=wanting(of="link")), *pods])
    assert nodes_of(result) == {"p": "a1", "q": "a2", "r": None}
    assert result["p"].devices == result["q"].devices
    assert "1 resourceclaim not available on the node" in result["r"].message


def test_preemption_frees_no_device_but_the_plan_goes_on_without_the_victims():
    objects = [node("n", cpu="2"), device_class(), device_slice("n", gpus(1)), template("one", r=wanting())]
    objects += allocated("held", "n", "gpu-0", users=["old"]), claiming("old", "held", on="n", cpu="2")
    first = claiming("first", templates=["one"], priority=9)
    result = plan([*objects, first, pod("second", cpu="1", priority=8), claiming("third", templates=["one"])])
    assert (result["first"].node, result["first"].preemption) == (None, None)
    assert result["second"].preemption.victims == ("default/old",)
    assert taken(result["third"]) == ["gpu-0"]


def test_a_running_pod_is_judged_with_its_own_devices_free():
    objects = [node("n"), node("roomy", cpu="64"), device_class(), device_slice("n", gpus(1))]
    objects += device_slice("roomy", gpus(1)), allocated("c", "n", "gpu-0", users=["p"]), claiming("p", "c", on="n")
    assert feasible(explain("p", objects)) == ["n", "roomy"]


@pytest.mark.parametrize(("version", "fits"), [("1.34", ["partial"]), ("1.35", [])])
def test_only_the_newest_generation_counts_and_an_incomplete_pool_only_before_1_35(version, fits):
    slices = [device_slice("partial", gpus(2), slices=2), device_slice("shrunk", gpus(2), name="old")]
    objects = [node("partial"), node("shrunk"), device_class(), *slices, device_slice("shrunk", gpus(1), generation=2)]
    objects += claim("c", r=wanting(2)), claiming("p", "c")
    assert feasible(explain("p", objects, kube_version=version)) == fits


@pytest.mark.parametrize(
    ("version", "message"),
    [("1.34", "pool n is invalid: duplicate device name gpu-0"), ("1.36", "1 invalid resource pools were encountered")],
)
def test_a_pool_with_a_repeated_name_gives_nothing(version, message):
    slices = [device_slice("n", gpus(1), name=name, slices=2) for name in "ab"]
    objects = [node("n"), device_class(), *slices, claim("c", r=wanting()), claiming("p", "c")]
    assert message in explain("p", objects, kube_version=version).message


def test_an_error_fails_the_attempt_only_on_a_node_that_the_earlier_filters_pass():
    objects = [node("good"), device_slice("good", gpus(1, linked=True)), device_slice("bad", gpus(1)), device_class()]
    objects += claim("c", r=wanting(1, f"{ATTRIBUTE}.linked")), claiming("p", "c")
    assert explain("p", [*objects, node("bad", taints=[taint("closed")])]).node == "good"
    failed = explain("p", [*objects, node("bad")])
    assert (failed.node, feasible(failed)) == (None, [])
    assert failed.message == (
        'running "DynamicResources" filter plugin: claim default/c: selector #0: CEL runtime error: no such key: linked'
    )


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([claim("c", r=wanting(33))], "number of requested devices 33 exceeds the claim limit of 32"),
        ([claim("c", r=[wanting(), wanting(of="tpu")])], "request r/a1: device class tpu does not exist"),
        ([claim("c", r=wanting(derivedAttributes=[{"name": "x"}]))], "cannot evaluate derived attributes"),
        ([allocated("c", "n", "gpu-0", users=[f"u{n}" for n in range(256)])], "has 256 users"),
        ([claim("c", r=wanting(None), constraints=[{"matchAttribute": f"{GPU}/index"}])], "cannot add device"),
        ([template("c", r=wanting())], 'resourceclaim.resource.k8s.io "c" not found'),
    ],
)
def test_a_claim_that_can_never_be_met_is_named_and_stops_no_other_pod(objects, message):
    result = plan([*ONE_NODE, *objects, claiming("p", "c"), pod("plain")])
    assert nodes_of(result) == {"p": None, "plain": "n"}
    assert message in result["p"].message


def test_a_generated_claim_is_found_through_the_status_and_must_be_the_pods_own():
    def generated(owner):
        made = claim("p-t-abcde", r=wanting(2))
        made["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": owner, "controller": True}]
        return made

    statuses = [{"name": "t", "resourceClaimName": "p-t-abcde"}, {"name": "needless"}]
    subject = claiming("p", templates=["t", "needless"]) | {"status": {"resourceClaimStatuses": statuses}}
    assert taken(explain("p", [*ONE_NODE, generated("p"), subject])) == ["gpu-0", "gpu-1"]
    assert "pod is not owner" in explain("p", [*ONE_NODE, generated("other"), subject]).message


def test_too_many_of_equal_devices_is_refused_without_trying_every_choice():
    requests = {"a": wanting(15), "b": wanting(16), "constraints": [{"matchAttribute": f"{GPU}/side"}]}
    cards = [device(f"gpu-{index}", {"side": index % 2}) for index in range(60)]
    objects = [node("n"), device_class(), device_slice("n", cards), claim("c", **requests), claiming("p", "c")]
    assert "cannot allocate all claims" in explain("p", objects).message


def test_a_search_that_runs_out_of_steps_says_so():
    cards = [device(f"gpu-{index}", {"slot": index % 15, "id": index}) for index in range(60)]
    rules = [{"distinctAttribute": f"{GPU}/slot"}, {"distinctAttribute": f"{GPU}/id"}]
    objects = [node("n"), device_class(), device_slice("n", cards), claim("c", r=wanting(16), constraints=rules)]
    result = explain("p", [*objects, claiming("p", "c")], kube_version="1.36")
    assert "timed out trying to allocate devices" in result.message
    assert "may or may not fit" in result.nodes[0].reasons[0].detail


@pytest.mark.parametrize(("version", "scores"), [("1.34", [None, None]), ("1.35", [174, 200])])
def test_an_earlier_alternative_scores_higher_from_1_35(version, scores):
    large = wanting(1, f"{CAPACITY}.memory.isGreaterThan(quantity('64Gi'))")
    objects = [node("a"), node("b"), device_class(), device_slice("a", gpus(2)), device_slice("b", gpus(1, "80Gi"))]
    result = explain("p", [*objects, claim("c", r=[large, wanting(2)]), claiming("p", "c")], kube_version=version)
    assert [each.scores.get("DynamicResources") for each in result.nodes] == scores
    assert [each.request for each in result.devices] == (["r/a0"] if version == "1.35" else ["r/a1", "r/a1"])


def test_a_compute_domain_stands_for_the_template_that_its_controller_makes():
    domain = make("Pod", "d", spec={"channel": {"resourceClaimTemplate": {"name": "channel"}}})
    domain |= {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "ComputeDomain"}
    objects = [node("n"), device_class("compute-domain-default-channel.nvidia.com", LINK), domain]
    objects += device_slice("n", [device("channel-0")], LINK), claiming("p", templates=["channel"])
    assert taken(explain("p", objects)) == ["channel-0"]


def test_v1beta1_is_read_and_its_form_is_an_error_in_v1():
    flat = make("ResourceClaim", "c", spec={"devices": {"requests": [{"name": "r", **wanting(2)}]}})
    old = {"apiVersion": "resource.k8s.io/v1beta1"}
    cards = [{"name": each.pop("name"), "basic": each} for each in gpus(3)]
    objects = [node("n"), device_class(), device_slice("n", cards) | old, flat | old, claiming("p", "c")]
    assert taken(explain("p", objects)) == ["gpu-0", "gpu-1"]
    assert "belongs under exactly" in read([flat])[1][0].message


def test_a_dump_without_its_claims_is_warned_of():
    findings = read([*ONE_NODE, claiming("old", "held", on="n")])[1]
    assert ["default/old" in each.message for each in findings if each.severity == "warning"] == [True]
