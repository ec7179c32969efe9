"""`kubenear extender`, called by the real kube-scheduler with the configuration that is shipped."""

import json
import random
import ssl
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.conftest import ROOT
from tests.support import offline
from tests.support.certificates import Authority
from tests.support.control_plane import address, until
from tests.support.live import bound, node_of, waiting
from tests.support.objects import RACK, ZONE, config_map, make, matrix, node, pod

NEAR_R1 = {"affinity": f"{RACK}=r1", "max-distance": "1"}


@pytest.fixture
def extender(start):
    return lambda *flags, **options: start(*flags, container="extender", **options)


@pytest.fixture
def kube_scheduler(plane):
    started = []

    def run(extender, **more):
        shipped = yaml.safe_load((ROOT / "deploy/kube-scheduler-config.yaml").read_text())
        del shipped["clientConnection"]
        shipped["extenders"][0] |= {"urlPrefix": extender.url, **more}
        started.append(plane.start_scheduler(**shipped))

    yield run
    for each in started:
        plane.stop(each)


def call(extender, verb, **request):
    status, text = extender.ask(f"/{verb}", json.dumps(request).encode())
    assert status == 200, text
    return json.loads(text)


def test_on_400_nodes_every_annotated_pod_lands_on_a_node_that_ranks_best(plane, extender, kube_scheduler):
    dice = random.Random(1)
    nodes = [node(f"n{n:03}", zone=f"z{n // 100}", rack=f"r{n // 10}", cpu=dice.choice("234")) for n in range(400)]
    links = [(f"r{rack}", f"spine{rack // 5}", dice.randint(1, 2)) for rack in range(40)]
    present = [*nodes, config_map(matrix(*links, *((f"spine{spine}", "core", 2) for spine in range(8))))]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(plane.create, present))
    kube_scheduler(extender())
    distances = set()
    for number in range(80):
        peers = {
            "group": f"g{number % 3}",
            "affinity": dice.choice((RACK, ZONE)),
            "anti-affinity": "kubernetes.io/hostname",
        }
        near = dice.choice(({"affinity": f"{RACK}=r{dice.choice((7, 38))}", "max-distance": "4"}, peers))
        subject = pod(f"p{number}", cpu=dice.choice("123"), near=near)
        explanation = offline.explain(f"p{number}", [*present, subject])
        plane.create(subject)
        subject["spec"]["nodeName"] = node_of(plane, subject)
        assert subject["spec"]["nodeName"] in explanation.best
        present.append(subject)
        distances.add(explanation.distance)
    assert len(distances) > 2


def test_one_peer_to_a_rack_holds_in_a_burst_of_50(plane, extender, kube_scheduler):
    plane.create(*(node(f"r{n // 2}-{n}", rack=f"r{n // 2}") for n in range(100)))
    plane.create(*(pod(f"p{number}", near={"group": "g", "anti-affinity": RACK}) for number in range(50)))
    kube_scheduler(extender())
    racks = Counter(node_of(plane, pod(f"p{number}")).partition("-")[0] for number in range(50))
    assert set(racks.values()) == {1}


def test_preemption_evicts_only_on_the_nearest_node_that_the_rules_allow(plane, extender, kube_scheduler):
    plane.create(config_map(matrix(("r1", "r2", 1), ("r1", "r3", 5))), make("PriorityClass", "high", value=9))
    plane.create(make("PriorityClass", "middle", value=5))
    for rack in "123":
        dear = {"priorityClassName": "middle"} if rack == "1" else {}
        plane.create(node(f"n{rack}", rack=f"r{rack}", cpu="1"), pod(f"old{rack}", cpu="1", on=f"n{rack}", **dear))
    kube_scheduler(extender())
    for name, rack in (("first", "1"), ("second", "2")):
        plane.create(pod(name, cpu="1", near=NEAR_R1, priorityClassName="high"))
        until(lambda: any("deletionTimestamp" in each["metadata"] for each in plane.pods().values()), "a victim")
        assert "deletionTimestamp" in plane.get(pod(f"old{rack}"))["metadata"]
        plane.delete(pod(f"old{rack}"))
        assert node_of(plane, pod(name)) == f"n{rack}"
    plane.create(pod("third", cpu="1", near=NEAR_R1, priorityClassName="high"))
    waiting(plane, pod("third"))
    assert "deletionTimestamp" not in plane.get(pod("old3"))["metadata"]


def test_a_new_matrix_has_a_waiting_pod_tried_again_and_other_pods_pass(plane, extender, kube_scheduler):
    plane.create(node("n", rack="r2"), config_map(matrix(("r1", "r2", 5))))
    kube_scheduler(extender())
    plane.create(pod("p", near=NEAR_R1), pod("plain"), pod("gang", near={"group": "g", "group-size": "1"}))
    assert waiting(plane, pod("p"), "1 node(s) exceeded the pod's max topology distance")
    assert waiting(plane, pod("gang"), "kubenear run")
    bound(plane, pod("plain"))
    time.sleep(0.5)  # Lets a retry that the binding above has caused go by.
    plane.call("PUT", address(config_map("")), config_map(matrix(("r1", "r2", 1))))
    assert "kubenear-retry" in bound(plane, pod("p"))["metadata"]["annotations"]


def test_with_tls_only_a_client_with_a_certificate_is_answered(plane, extender, kube_scheduler, tmp_path):
    ours, other = Authority(tmp_path), Authority(tmp_path, "other")
    (certificate, key), client = ours.issue("server"), ours.issue("client")
    plane.create(node("a", rack="r2"), node("b", rack="r1"), pod("p", near=NEAR_R1))
    running = extender(
        f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", f"--client-ca-file={ours.certificate}"
    )
    assert running.ask("/readyz", tls=ours.client())[0] == 200
    assert running.ask("/filter", b"{}", tls=ours.client())[0] == 403
    with pytest.raises((ssl.SSLError, OSError)):
        running.ask("/filter", b"{}", tls=ours.client(other.issue("stranger")))
    files = {"caFile": str(ours.certificate), "certFile": str(client[0]), "keyFile": str(client[1])}
    kube_scheduler(running, enableHTTPS=True, tlsConfig=files)
    assert node_of(plane, pod("p")) == "b"


def test_bad_requests_are_refused_and_the_next_is_answered(plane, extender):
    plane.create(node("n"))
    running, plain = extender("--max-request-bytes=100000"), pod("p")
    bodies = [b"", b"\xff", b"[]", b"{}", b'{"Pod":' + b"[" * 20_000]
    wrong = [{"Pod": 1}, {"Pod": {}}, {"Pod": pod("p", near={"affinity": 1})}, {"NodeNames": [1]}, {"NodeNames": "n"}]
    good = {"Pod": plain, "NodeNames": ["n"]}
    for body in (*bodies, *(json.dumps(good | each).encode() for each in wrong)):
        assert running.ask("/filter", body)[0] == running.ask("/preempt", body)[0] == 400, body
    assert running.ask("/filter", b" " * 100_001)[0] == 413
    assert call(running, "filter", pod=plain, nodenames=["unheard-of", "n"])["NodeNames"] == ["unheard-of", "n"]
    assert running.metric('kubenear_extender_requests_total{result="refused",verb="filter"}') == 11


def test_whole_nodes_and_whole_victims_are_understood(plane, extender):
    plane.create(node("a", rack="r1"), node("b", rack="r2"), pod("peer", on="a", near={"group": "g"}))
    running, nodes = extender(), [node("a", rack="r1"), node("b", rack="r2"), node("new", rack="r1")]
    reply = call(running, "filter", Pod=pod("p", near={"affinity": f"{RACK}=r1"}), Nodes={"items": nodes})
    assert (reply["Nodes"]["items"], list(reply["FailedAndUnresolvableNodes"])) == ([nodes[0], nodes[2]], ["b"])
    apart, peer = pod("q", near={"group": "g", "anti-affinity": RACK}), plane.get(pod("peer"))
    for victim, allowed in ((peer, ["a"]), ({"metadata": {"uid": "another"}}, [])):
        reply = call(running, "preempt", Pod=apart, NodeNameToVictims={"a": {"Pods": [victim], "NumPDBViolations": 1}})
        kept = {"Pods": [{"UID": victim["metadata"]["uid"]}], "NumPDBViolations": 1}
        assert reply == {"NodeNameToMetaVictims": dict.fromkeys(allowed, kept)}


def test_a_peer_that_is_never_bound_or_a_stale_cache_gives_an_error_and_holds_up_no_other_pod(plane, proxy, extender):
    first, second = (pod(name, near={"group": "g", "anti-affinity": RACK}) for name in "pq")
    plane.create(node("n", rack="r1"), first)
    running = extender(through=proxy)
    assert call(running, "filter", Pod=plane.get(first), NodeNames=["n"])["NodeNames"] == ["n"]
    assert "its peer default/p" in call(running, "filter", Pod=second, NodeNames=["n"])["Error"]
    proxy.fault = lambda *_: 503
    until(lambda: proxy.cut_watches() or running.ask("/readyz")[0] == 503, "a stale cache")
    assert "not ready: stale" in call(running, "filter", Pod=pod("r", near=NEAR_R1), NodeNames=["n"])["Error"]
    assert call(running, "filter", Pod=pod("plain"), NodeNames=["n"])["NodeNames"] == ["n"]
