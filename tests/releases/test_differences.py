"""Each thing that differs from release to release, with numbers worked out by hand."""

import pytest

from tests.support.newer_features import RESTART_ALL
from tests.support.objects import HOST, REQUIRED, ZONE, container, expression, make, mounting, node, pod, taint
from tests.support.offline import explain, feasible, plan, read

MIB = 1 << 20
INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]


def scores(plugin, objects, release, **options):
    found = explain("p", objects, kube_version=release, **options)
    return {each.name: each.scores.get(plugin, 0) for each in found.nodes}


def test_1_33_names_each_nodes_first_untolerated_taint():
    nodes = [
        node("a", taints=[taint("gpu", "yes"), taint("x")]),
        node("b", taints=[taint("x")]),
        node("c", taints=[taint("x")]),
    ]
    old, new = (explain("p", [*nodes, pod("p")], kube_version=release) for release in ("1.33", "1.34"))
    assert old.message.endswith(": 1 node(s) had untolerated taint {gpu: yes}, 2 node(s) had untolerated taint {x: }.")
    assert old.nodes[1].reasons[0].message == "node(s) had untolerated taint {x: }"
    assert new.message.endswith(": 3 node(s) had untolerated taint(s).")


@pytest.mark.parametrize(("release", "chosen"), [("1.33", "n"), ("1.34", None)])
def test_a_sidecars_host_port_counts_from_1_34(release, chosen):
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    main = {"containers": [container() | port]}
    sidecar = {"initContainers": [container("proxy") | port | {"restartPolicy": "Always"}]}
    for held, wanted in ((main, sidecar), (sidecar, main)):
        assert (
            plan([node("n"), pod("old", on="n", **held), pod("p", **wanted)], kube_version=release)["p"].node == chosen
        )


@pytest.mark.parametrize(("release", "chosen"), [("1.34", None), ("1.35", "b")])
def test_a_placed_pod_gets_its_nodes_zone_label_from_1_35(release, chosen):
    beside = {"podAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {ZONE: "west"}}}]}}
    objects = [node("a", zone="east"), node("b", zone="west"), pod("first", nodeSelector={HOST: "b"})]
    assert plan([*objects, pod("p", affinity=beside)], kube_version=release)["p"].node == chosen


@pytest.mark.parametrize(
    ("release", "expected"), [("1.35", {"empty": 75, "lopsided": 100}), ("1.36", {"empty": 62, "lopsided": 87})]
)
def test_from_1_36_balance_scores_the_change_that_the_pod_makes(release, expected):
    hoarder = pod("old", on="lopsided", containers=[container(memory="4Gi")])
    objects = [node("empty"), node("lopsided"), hoarder, pod("p", cpu="2")]
    assert scores("NodeResourcesBalancedAllocation", objects, release) == expected


@pytest.mark.parametrize(("release", "score"), [("1.35", 0), ("1.36", 48), ("1.37", 24)])
def test_an_image_volume_scores_from_1_36_and_raises_the_clamp_from_1_37(release, score):
    holder = node("holder")
    holder["status"]["images"] = [{"names": ["model:latest"], "sizeBytes": 1000 * MIB}]
    objects = [holder, node("other"), pod("p", volumes=[{"name": "m", "image": {"reference": "model"}}])]
    assert scores("ImageLocality", objects, release) == {"holder": score, "other": 0}


def test_a_declared_feature_is_tested_last_and_preemption_does_not_help():
    able, full = node("able", cpu="1"), node("full")
    able["status"]["declaredFeatures"] = ["RestartAllContainersOnContainerExits"]
    subject = pod("p", priority=9, containers=[container(cpu="2") | {"restartPolicyRules": RESTART_ALL}])
    found = explain("p", [able, full, node("idle"), pod("old", on="full", cpu="4"), subject], kube_version="1.36")
    assert "1 node(s) didn't match Pod's required features, 2 Insufficient cpu." in found.message
    assert found.preemption is None
    assert [len(each.reasons) for each in found.nodes] == [1, 2, 1]


def held(name, allocated=None, actual=None):
    status = {"name": name} if name else {}
    if allocated:
        status["allocatedResources"] = {"cpu": allocated}
    if actual:
        status["resources"] = {"requests": {"cpu": actual}}
    return status


TWO = {"containers": [container("a", cpu="1"), container("b", cpu="3")]}
WITH_INIT = {"initContainers": [container("i", cpu="1")], "containers": [container("a", cpu="1")]}
POD_LEVEL = {"resources": {"requests": {"cpu": "2"}}}


@pytest.mark.parametrize(
    ("spec", "status", "cpus"),
    [
        (POD_LEVEL, held("", "5", "3"), (2, 5, 5)),
        (POD_LEVEL, held("", "5"), (2, 2, 2)),
        (POD_LEVEL, held("", "1", "1") | {"conditions": INFEASIBLE}, (2, 1, 1)),
        (TWO, {"containerStatuses": [held("a", "3", "3"), held("b", "1", "1")]}, (6, 6, 4)),
        (TWO, {"containerStatuses": [held("a", "2")]}, (4, 4, 5)),
        (TWO, {"containerStatuses": [held("a", "2", "1")], "conditions": INFEASIBLE}, (5, 5, 2)),
        (TWO, held("", "7", "5") | {"containerStatuses": [held("a", "6", "6")]}, (9, 9, 7)),
        (WITH_INIT, {"initContainerStatuses": [held("i", "3", "3")]}, (1, 1, 3)),
    ],
)
def test_what_a_resizing_pod_holds_in_1_35_1_36_and_1_37(spec, status, cpus):
    for release, expected in zip(("1.35", "1.36", "1.37"), cpus, strict=True):
        objects = [node("n", cpu="10"), pod("old", on="n", **spec) | {"status": status}, pod("p", cpu="10")]
        (reason,) = explain("p", objects, kube_version=release).nodes[0].reasons
        assert f" {10 - expected} free" in reason.detail, release


def test_a_pod_level_resize_that_is_left_out_is_named():
    objects = [node("n"), pod("old", on="n", **POD_LEVEL) | {"status": held("", "4", "4")}]
    assert [each.field for each in read(objects, "1.35")[1]] == ["status.resources"]
    assert read(objects, "1.36")[1] == []


@pytest.mark.parametrize(("release", "chosen"), [("1.36", None), ("1.37", "n")])
def test_from_1_37_a_pod_level_request_defaults_to_what_a_limit_range_gave_the_containers(release, chosen):
    defaults = make("LimitRange", "d", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]})
    objects = [node("n"), defaults, pod("p", resources={"limits": {"cpu": "8"}})]
    assert plan(objects, kube_version=release)["p"].node == chosen


@pytest.mark.parametrize(("release", "chosen"), [("1.36", "n"), ("1.37", None)])
def test_a_gated_pods_nomination_holds_room_from_1_37(release, chosen):
    gated = pod("gated", cpu="4", schedulingGates=[{"name": "wait"}]) | {"status": {"nominatedNodeName": "n"}}
    assert explain("p", [node("n"), gated, pod("p", cpu="1")], kube_version=release).node == chosen


@pytest.mark.parametrize(("operator", "nodes"), [("Gt", ["n950"]), ("Lt", ["n80"])])
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(operator, nodes):
    objects = [node(f"n{value}", taints=[taint("sla", value)]) for value in ("80", "900", "950", "0999", "x", "9" * 20)]
    objects.append(pod("p", tolerations=[{"key": "sla", "operator": operator, "value": "900"}]))
    assert feasible(explain("p", objects, kube_version="1.35")) == nodes
    assert "TaintTolerationComparisonOperators" in read(objects, "1.35")[1][0].message
    assert "Gt and Lt" in explain("p", objects, kube_version="1.34").message


def storage(**driver):
    late = make("StorageClass", "late", provisioner="csi.example.com", volumeBindingMode="WaitForFirstConsumer")
    return [late, make("CSIDriver", "csi.example.com", spec=driver)]


def claim(name, size):
    spec = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return make("PersistentVolumeClaim", name, spec=spec)


def capacity(host, size):
    where = {"matchLabels": {HOST: host}}
    return make("CSIStorageCapacity", host, storageClassName="late", nodeTopology=where, capacity=size)


def test_from_1_37_a_driver_can_keep_pods_off_the_nodes_that_lack_it():
    def csi_node(name, *drivers):
        return make("CSINode", name, spec={"drivers": list(drivers)})

    objects = [
        *map(node, ("absent", "full", "installed", "other")),
        csi_node("full", {"name": "csi.example.com", "allocatable": {"count": 0}}),
        csi_node("installed", {"name": "csi.example.com"}),
        csi_node("other", {"name": "other.example.com"}),
        *storage(preventPodSchedulingIfMissing=True),
        claim("d", "1Gi"),
        pod("p", volumes=mounting("d")),
    ]
    missing = ["csi.example.com CSI driver is not installed on the node"]
    reasons = [[reason.message for reason in each.reasons] for each in explain("p", objects, kube_version="1.37").nodes]
    assert reasons == [missing, ["node(s) exceed max volume count"], [], missing]
    assert feasible(explain("p", objects, kube_version="1.36")) == ["absent", "installed", "other"]
    assert [each.field for each in read(objects, "1.36")[1]] == ["spec.preventPodSchedulingIfMissing"]


def test_from_1_37_free_storage_scores():
    sizes = {"a": "12Gi", "b": "30Gi", "c": "100Gi"}
    objects = [*map(node, sizes), *map(capacity, sizes, sizes.values()), *storage(storageCapacity=True)]
    objects += [claim("d", "10Gi"), pod("p", volumes=mounting("d"))]
    assert scores("VolumeBinding", objects, "1.36") == {"a": 0, "b": 0, "c": 0}
    assert scores("VolumeBinding", objects, "1.37") == {"a": 17, "b": 67, "c": 90}
    assert plan(objects, kube_version="1.37")["p"].node == "c"
    packing = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
    profile = {"pluginConfig": [{"name": "VolumeBinding", "args": packing}]}
    assert scores("VolumeBinding", objects, "1.37", profile=profile) == {"a": 83, "b": 33, "c": 10}


def test_where_a_claim_finds_a_volume_only_that_claim_scores():
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(HOST, "In", "a")]}]}}
    spec = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "20Gi"}}
    objects = [node("a"), node("b"), capacity("a", "100Gi"), capacity("b", "100Gi"), *storage(storageCapacity=True)]
    objects += [
        make("PersistentVolume", "v", spec=spec | {"nodeAffinity": reach}),
        claim("d", "5Gi"),
        claim("e", "40Gi"),
    ]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in "de"]
    assert scores("VolumeBinding", [*objects, pod("p", volumes=volumes)], "1.37") == {"a": 75, "b": 55}
