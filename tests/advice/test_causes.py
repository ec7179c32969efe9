"""The ways to be Pending, why a pod landed where it did, and the forms of the question."""

import json

import pytest

from tests.support.fixing import advise, check_fixes
from tests.support.objects import (
    RACK,
    ZONE,
    apart,
    make,
    mounting,
    node,
    pod,
    spread_over,
    taint,
    workload,
    zonal_volume,
)

HOSTILE = "\x1b[2J\x07<b>"


def served(obj, **status):
    return obj | {"metadata": obj["metadata"] | {"uid": "1"}, "status": {"phase": "Pending", **status}}


def leaving(obj):
    return obj | {"metadata": obj["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@pytest.mark.parametrize(
    ("objects", "kind", "words"),
    [
        ([pod("p", schedulingGates=[{"name": "a.io/quota"}])], "gates", "scheduling gate a.io/quota"),
        ([pod("p", volumes=mounting("data"))], "claim", '"data" does not exist in namespace default'),
        (
            [
                make("PersistentVolumeClaim", "data", spec={"storageClassName": "fast"}),
                pod("p", volumes=mounting("data")),
            ],
            "claim",
            'no StorageClass "fast"',
        ),
        (
            [leaving(pod("old", cpu="4", on="n")), served(pod("p", cpu="1", priority=5), nominatedNodeName="n")],
            "victims",
            "waits until old has left",
        ),
        ([pod("p", near={"group": "g", "group-size": "3"})], "group-members", "1 of 3 exist"),
        ([pod(name, cpu="3", near={"group": "g", "group-size": "2"}) for name in "pq"], "group", "there is room for 1"),
        ([served(pod("p", schedulerName="volcano"))], "scheduler", 'nobody serves its schedulerName "volcano"'),
        ([served(pod("p", schedulerName="kubenear"))], "scheduler", "nobody serves"),
        ([pod("p", schedulerName="kubnear")], "scheduler", "did you mean kubenear?"),
        ([pod("p", near={"max-distance": "far"})], "annotation", '"far" is not a number'),
        ([pod("p", resourceClaims=[{"name": "gpu", "resourceClaimName": "g"}])], "device-claim", "ResourceClaim"),
        (
            [pod("old", on="n", affinity=apart("x")), pod("p", {"app": "x"})],
            "others-anti-affinity",
            "of default/old keeps it off n",
        ),
        (
            [pod("p", topologySpreadConstraints=spread_over(ZONE, "x"))],
            "spread",
            f"needs the label {ZONE}, which n lacks",
        ),
        ([pod("p", cpu="9")], "resources", "more than any node has: the largest, n, has 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_way_to_be_pending_has_its_own_cause(objects, kind, words):
    cause = advise("p", [node("n"), *objects]).cause
    assert cause.kind == kind
    assert words in cause.summary


def test_a_scheduler_name_is_taken_to_be_served_once_it_has_bound_or_rejected_a_pod():
    rejected = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    for witness in (pod("old", on="n", schedulerName="batch"), served(pod("old", schedulerName="batch"), **rejected)):
        assert advise("p", [node("n"), witness, served(pod("p", schedulerName="batch"))]).cause is None
    assert advise("p", [node("n"), pod("p", schedulerName="kubenear")]).cause is None


def test_other_pools_are_folded_away_and_the_closest_come_first(kubenear):
    others = [node(f"other-{n}", {"pool": "batch"}, cpu="64") for n in range(198)]
    own = [node(f"web-{n}", {"pool": "web"}, cpu=str(n + 1)) for n in range(6)]
    objects = [*others, *own, pod("p", cpu="8", nodeSelector={"pool": "web"})]
    explanation = advise("p", objects)
    assert (explanation.closest[:2], len(explanation.other_pools)) == (("web-5", "web-4"), 198)
    text = kubenear("explain", "p", objects=objects).stdout
    assert "198 in other pools" in text
    assert "other-100" not in text
    assert "other-100" in kubenear("explain", "p", "--all", objects=objects).stdout


def test_a_placed_pod_is_told_why_there_or_what_has_changed():
    nodes = [node("big", cpu="8"), node("small"), node("closed", taints=[taint("new")])]
    assert advise("p", [*nodes, pod("p", cpu="2", on="big")]).why.startswith("big leads by 25: small loses")
    assert "is 25 behind big" in advise("p", [*nodes, pod("p", cpu="2", on="small")]).why
    assert (
        "no toleration for new:NoSchedule. A running pod is not moved"
        in advise("p", [*nodes, pod("p", on="closed")]).why
    )


def test_one_node_can_be_asked_about(kubenear):
    objects = [
        node("a", rack="a"),
        node("b", rack="b"),
        node("c", rack="a", taints=[taint("x")]),
        pod("p", near={"affinity": f"{RACK}=a"}),
    ]
    assert advise("p", objects, node="b").why == "b passes every filter, but is at distance 1; a is at 0."
    assert advise("p", objects, node="a").why == "a is the best node."
    asked = advise("p", objects, node="c")
    assert (asked.why[:15], asked.fixes[0].summary) == ("c is ruled out.", "tolerate x:NoSchedule")
    check_fixes(asked, objects)
    result = kubenear("explain", "p", "--node", "cc", objects=objects)
    assert (result.exit_code, result.stderr) == (2, 'error: there is no node "cc"\n')


def test_a_workload_means_its_first_pod_that_does_not_fit(kubenear):
    objects = [
        node("n"),
        node("m"),
        workload("Deployment", "web", pod("web", namespace="shop", affinity=apart("web")), replicas=3),
    ]
    for name in ("deploy/web", "deployment.apps/web", "shop/deploy/web", "Deployment/shop/web"):
        explanation = advise(name, objects)
        assert (explanation.pod, explanation.cause.kind) == ("shop/web-2", "anti-affinity")
    alone = advise("web-2", objects)
    assert (alone.node, alone.notes[0][:40]) == ("m", "It does not fit after 2 earlier replicas")
    assert 'no Deployment "wbe"; there are web' in kubenear("explain", "deploy/wbe", objects=objects).stderr


def test_a_namespace_named_like_a_kind_still_names_its_pods():
    assert advise("job/x", [node("n"), pod("x", namespace="job"), workload("Job", "x")]).pod == "job/x"


def test_all_pending_pods_are_grouped_by_cause(kubenear):
    large = workload("Deployment", "large", pod("large", cpu="9"), replicas=3)
    objects = [node("n"), large, pod("huge", cpu="9"), pod("fine"), pod("gated", schedulingGates=[{"name": "g"}])]
    result = kubenear("explain", "-A", "-o", "json", objects=objects)
    found = json.loads(result.stdout)
    assert [(each["cause"]["kind"], len(each["pods"])) for each in found["causes"]] == [("resources", 4), ("gates", 1)]
    assert (found["fitting"], result.exit_code) == (["default/fine"], 1)
    assert kubenear("explain", "-A", objects=[node("n"), pod("fine")]).exit_code == 0


@pytest.mark.parametrize(
    "command",
    [
        "explain deploy/web",
        "explain deploy/web --all",
        "explain -A",
        "lint",
        "whatif drain n",
        "whatif outage --each zone",
        "whatif capacity web",
    ],
)
def test_names_cannot_steer_the_terminal(kubenear, command):
    template = pod("web", schedulingGates=[{"name": HOSTILE}], volumes=mounting(HOSTILE), near={HOSTILE: "x"})
    objects = [node("n", zone="a"), node("m", zone="b"), workload("Deployment", "web", template), pod(HOSTILE, on="n")]
    result = kubenear(*command.split(), objects=objects)
    assert "\\x1b[2J" in result.stdout
    assert not {"\x1b", "\x07"} & set(result.stdout + result.stderr)


def test_a_nominee_is_not_told_to_wait_for_victims_if_their_leaving_would_not_let_it_in():
    nominee = served(pod("p", cpu="1", priority=5), nominatedNodeName="n")
    victim = leaving(pod("old", cpu="2", on="n"))
    assert advise("p", [node("n", cpu="2", taints=[taint("repair")]), victim, nominee]).cause.kind == "taints"
    crowded = [node("n", cpu="4"), victim, pod("other", cpu="4", priority=9, on="n"), nominee]
    assert advise("p", crowded).cause.kind == "resources"


def test_room_that_is_held_is_blamed_on_the_nominee_that_holds_it():
    nominee = served(pod("first", cpu="3", priority=5, preemptionPolicy="Never"), nominatedNodeName="n")
    cause = advise("p", [node("n"), pod("agent", cpu="50m", on="n"), nominee, pod("p", cpu="2")]).cause
    assert cause.facts[1:] == ("on n, 3 cpu is held for the nominated pod first", "on n it is taken by agent")


def with_ports(name, *ports, **options):
    listed = [{"containerPort": number, "hostPort": number, **fields} for number, fields in ports]
    return pod(name, containers=[{"name": "app", "image": "app:1", "ports": listed}], **options)


def test_only_the_host_ports_that_conflict_are_named_and_changed():
    holder = with_ports("old", (53, {"protocol": "UDP"}), (80, {"hostIP": "10.0.0.1"}), (8443, {}), on="n")
    objects = [node("n"), holder, with_ports("p", (53, {}), (80, {"hostIP": "10.0.0.2"}), (8443, {}))]
    found = advise("p", objects)
    assert found.cause.summary == "its host port 8443/TCP is taken on n"
    assert found.fixes[0].summary == "use host port 8444 instead of 8443"
    check_fixes(found, objects)


def test_a_host_port_that_a_nominee_holds_is_blamed_on_it():
    nominee = served(with_ports("first", (80, {}), priority=5), nominatedNodeName="n")
    cause = advise("p", [node("n"), nominee, with_ports("p", (80, {}), (443, {}))]).cause
    assert cause.summary == "its host port 80/TCP is taken on n"
    assert cause.facts == ("n: it is held for the nominated pod first",)


def test_of_two_volumes_with_zone_labels_the_one_that_the_node_cannot_reach_is_named():
    objects, volumes = [node("n", zone="a")], []
    for name, zone in (("near", "a"), ("far", "b")):
        volume, claim = zonal_volume(name, zone)
        del volume["spec"]["nodeAffinity"]
        volume["metadata"]["labels"] = {ZONE: zone}
        objects += [volume, claim]
        volumes.append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    cause = advise("p", [*objects, pod("p", volumes=volumes)]).cause
    assert (cause.kind, cause.summary) == ("volume-zones", "volume far (claim far) can be reached from no node")
