"""Devices in `explain`, `lint`, `whatif`, `topology` and snapshots."""

import json

import pytest

from kubenear.manifests import snapshot_fields
from kubenear.manifests.kinds import find_kind
from tests.support.devices import (
    ATTRIBUTE,
    CAPACITY,
    GPU,
    LINK,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    device_slice,
    gpus,
    nodes_where,
    template,
    wanting,
)
from tests.support.objects import HOST, RACK, as_list, container, make, node, owned, taint, workload
from tests.support.offline import explain

LARGE = f"{CAPACITY}.memory.compareTo(quantity('40Gi')) >= 0"
CLUSTER = [
    *(node(name, rack="r") for name in ("a", "b", "c")),
    device_class(),
    device_slice("a", gpus(4, "24Gi")),
    device_slice("b", gpus(2, "80Gi")),
    allocated("held", "b", "gpu-0", users=["old"]),
    owned(claiming("old", "held", on="b"), "ReplicaSet", "old"),
]


@pytest.fixture
def ask(kubenear, tmp_path):
    def run(*arguments, objects):
        path = tmp_path / "objects.json"
        path.write_text(json.dumps(as_list(objects), indent=1))
        return json.loads(kubenear(*arguments, "-f", str(path), "-o", "json").stdout)

    return run


def test_a_cause_says_what_is_needed_who_has_it_and_which_new_node_would_help(ask):
    found = ask("explain", "p", objects=[*CLUSTER, claim("c", r=wanting(2, LARGE)), claiming("p", "c")])
    assert found["cause"]["summary"] == "it needs 2 devices of class gpu with memory >= 40Gi; b has 1 free of 2"
    assert "devices of b are held by default/old" in found["cause"]["facts"]
    assert [each["summary"] for each in found["alternatives"]] == ["add a node like b"]


@pytest.mark.parametrize(
    ("objects", "summary"),
    [
        ([claim("c", r=wanting(1, f"{ATTRIBUTE}.index > 9"))], "with index > 9, and no node has any such device"),
        ([claim("c", r=wanting(5))], "it needs 5 devices of class gpu; a has 4 free of 4"),
        ([claim("c", r=wanting(of="gpus"))], 'the DeviceClass "gpus", which is not in the input; did you mean gpu?'),
        ([claim("c", r=wanting(2), constraints=[{"matchAttribute": f"{GPU}/index"}])], f"with the same {GPU}/index"),
        ([allocated("c", "gone", "gpu-0")], "is allocated already, and its devices can be used on no node"),
    ],
)
def test_each_way_of_failing_has_its_cause(ask, objects, summary):
    assert summary in ask("explain", "p", objects=[*CLUSTER, *objects, claiming("p", "c")])["cause"]["summary"]


def test_a_node_names_the_device_taint_that_is_in_the_way():
    objects = [
        node("n"),
        device_class(),
        device_slice("n", [device("d", taints=[taint("ecc")])]),
        claim("c", r=wanting()),
    ]
    (reason,) = explain("p", [*objects, claiming("p", "c")], kube_version="1.36").nodes[0].reasons
    assert reason.detail.endswith("has 0 free of 1 (it does not tolerate the device taint ecc:NoSchedule)")


@pytest.mark.parametrize(
    ("subject", "fix"),
    [
        (claiming("p", "one-gpu"), "name one-gpu with resourceClaimTemplateName"),
        (claiming("p", templates=["one-gpus"]), "set resourceClaimTemplateName: one-gpu"),
    ],
)
def test_a_wrong_reference_is_found_by_lint_and_mended_by_explain(ask, subject, fix):
    objects = [*CLUSTER, template("one-gpu", r=wanting()), subject]
    assert [each["summary"] for each in ask("explain", "p", objects=objects)["fixes"]] == [fix]
    assert [each["rule"] for each in ask("lint", objects=objects)["findings"]] == ["missing-device-claim"]


def dumped(objects):
    return [
        each | {"metadata": each["metadata"] | {"uid": "u"}} if each["kind"] == "ResourceSlice" else each
        for each in objects
    ]


@pytest.mark.parametrize(
    ("objects", "rules"),
    [
        ([node("n"), claiming("p", templates=["elsewhere"])], []),
        ([template("t", r=wanting(of="elsewhere")), claiming("p", templates=["t", "t2"])], []),
        ([make("Namespace", "default"), template("t", r=wanting(adminAccess=True))], ["invalid-field"]),
        ([*dumped(CLUSTER), claiming("p", templates=["absent"])], ["missing-device-claim"]),
        ([*dumped(CLUSTER), template("t", r=wanting(of="absent"))], ["missing-device-class"]),
        ([template("t", r=wanting(1, f"{CAPACITY}.memory >= quantity('1Gi')"))], ["failing-device-selector"]),
        ([*CLUSTER, template("t", r=wanting(1, f"{ATTRIBUTE}.nvlink"))], ["failing-device-selector"]),
        ([*CLUSTER, template("t", r=wanting(2, LARGE)), claiming("p", templates=["t"])], []),
        ([*CLUSTER, template("t", r=wanting(3, LARGE)), claiming("p", templates=["t"])], ["no-node-fits"]),
        (
            [claiming("p", "c", containers=[container() | {"resources": {"claims": [{"name": "x"}]}}])],
            ["invalid-field"],
        ),
    ],
)
def test_lint_reports_only_what_the_input_shows(ask, objects, rules):
    assert [each["rule"] for each in ask("lint", objects=objects)["findings"]] == rules


def outcomes(found):
    return [(each["outcome"], each["new_node"]) for scenario in found["scenarios"] for each in scenario["pods"]]


def test_a_drain_frees_a_pods_claim_but_an_outage_leaves_it_on_the_lost_node(ask):
    assert outcomes(ask("whatif", "drain", "b", objects=CLUSTER)) == [("moves", "a")]
    assert outcomes(ask("whatif", "outage", f"{HOST}=b", objects=CLUSTER)) == [("pending", None)]


def test_a_replacement_gets_a_new_claim_though_the_dump_has_no_template(ask):
    made = allocated("old-t-abcde", "b", "gpu-1", users=["made"])
    made["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": "made", "controller": True}]
    running = owned(claiming("made", templates=["t"], on="b"), "ReplicaSet", "made")
    running["status"] = {"resourceClaimStatuses": [{"name": "t", "resourceClaimName": "old-t-abcde"}]}
    found = ask("whatif", "outage", f"{HOST}=b", objects=[*CLUSTER[:-2], made, running])
    assert outcomes(found) == [("moves", "a")]


def test_room_and_the_tree_count_a_racks_devices_once(ask):
    links = device_slice("r", [device(f"link-{n}") for n in range(2)], LINK, nodeSelector=nodes_where(RACK, "r"))
    objects = [
        *CLUSTER,
        links,
        device_class("link", LINK),
        template("two", r=wanting(2)),
        template("link", r=wanting(of="link")),
    ]
    objects += claiming("cards", templates=["two"]), workload("Deployment", "linked", claiming("x", templates=["link"]))
    assert [ask("topology", "room", name, objects=objects)["pods"] for name in ("cards", "linked-0")] == [2, 2]
    (rack,) = ask("topology", "show", objects=objects)["tree"]["children"]
    assert [
        (each["free"][GPU], each["allocatable"][GPU], each["free"][LINK]) for each in (rack, *rack["children"])
    ] == [
        (5, 6, 2),
        (4, 4, 2),
        (1, 2, 2),
        (0, 0, 2),
    ]


def test_a_snapshot_keeps_what_placement_needs_and_no_drivers_parameters():
    secret = [{"opaque": {"driver": GPU, "parameters": {"key": "secret"}}}]
    objects = [*CLUSTER, template("t", r=wanting(1, LARGE), config=secret), claiming("p", templates=["t"])]
    kept = [snapshot_fields.essentials(each, find_kind(each["kind"]).snapshot_fields) for each in objects]
    assert "secret" not in json.dumps(kept)
    assert [(each.pool, each.device) for each in explain("p", kept).devices] == [("b", "gpu-1")]
