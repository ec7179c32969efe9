"""`kubenear run` gives pods their devices, beside the real resourceclaim controller."""

import json
import random
import signal
from collections import Counter

import pytest

from tests.support.control_plane import path_of, until
from tests.support.device_answers import delete_claims
from tests.support.devices import (
    FINALIZER,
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
from tests.support.live import QUICK_LEASE, bound, node_of, set_phase, waiting
from tests.support.objects import RACK, node, pod
from tests.support.proxy import LOSE_REPLY


@pytest.fixture
def claims(plane):
    """Runs the controller, and gives a function that lists the claims by name."""
    process = plane.start_controllers("resourceclaim-controller")
    yield lambda: {each["metadata"]["name"]: each for each in plane.call("GET", path_of("ResourceClaim"))["items"]}
    plane.stop(process)
    delete_claims(plane)


def ours(name, *names, **options):
    return claiming(name, *names, schedulerName="kubenear", **options)


def devices_of(served):
    results = served.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [f"{each['pool']}/{each['device']}" for each in results]


def is_free(served):
    return not served.get("status") and not served["metadata"].get("finalizers")


def test_a_pod_gets_its_device_and_hands_it_on_when_it_ends(plane, claims, start):
    config = [{"opaque": {"driver": GPU, "parameters": {"mode": "shared"}}}]
    plane.create(node("n"), device_class(config=config), device_slice("n", gpus(1)), template("t", r=wanting()))
    start()
    plane.create(ours("first", templates=["t"]))
    first = bound(plane, pod("first"))
    (made,) = claims().values()
    assert made["metadata"]["finalizers"] == [FINALIZER]
    assert made["status"] == {
        "allocation": {
            "devices": {
                "results": [{"request": "r", "driver": GPU, "pool": "n", "device": "gpu-0"}],
                "config": [{"source": "FromClass", "requests": ["r"], **config[0]}],
            },
            "nodeSelector": nodes_where("metadata.name", "n"),
        },
        "reservedFor": [{"resource": "pods", "name": "first", "uid": first["metadata"]["uid"]}],
    }
    plane.create(ours("second", templates=["t"]))
    waiting(plane, pod("second"), "1 cannot allocate all claims")
    set_phase(plane, pod("first"), "Succeeded")
    assert node_of(plane, pod("second")) == "n"


def test_a_refused_binding_gives_its_device_back(plane, proxy, claims, start):
    plane.create(
        node("n"), device_class(), device_slice("n", gpus(1)), claim("c", r=wanting()), claim("d", r=wanting())
    )
    proxy.fault = lambda _, path: 403 if path.endswith("/refused/binding") else None
    start(through=proxy)
    plane.create(ours("refused", "c"))
    waiting(plane, pod("refused"), "binding to n failed")
    plane.create(ours("next", "d"))
    assert node_of(plane, pod("next")) == "n"
    assert is_free(claims()["c"])


def test_it_backs_off_from_a_device_that_another_scheduler_has_just_taken(plane, proxy, claims, start):
    plane.create(node("n"), device_class(), device_slice("n", gpus(2)), claim("c", r=wanting()))
    rivals = [allocated("rival", "n", "gpu-0")]

    def allocate_just_before(method, path):
        if method == "PATCH" and path.endswith("/c/status") and rivals:
            plane.create(rivals.pop())

    proxy.fault = allocate_just_before
    scheduler = start(through=proxy)
    plane.create(ours("p", "c"))
    bound(plane, pod("p"))
    assert {name: devices_of(each) for name, each in claims().items()} == {"c": ["n/gpu-1"], "rival": ["n/gpu-0"]}
    assert scheduler.metric("kubenear_device_conflicts_total") == 1


@pytest.mark.parametrize(("cpu", "expected"), [("4", "b"), ("1", "a")])
def test_an_allocation_left_by_an_earlier_leader_is_kept_unless_its_node_no_longer_fits(
    plane, claims, start, cpu, expected
):
    plane.create(node("a", cpu="64"), node("b", cpu=cpu), device_class(), *(device_slice(n, gpus(2)) for n in "ab"))
    plane.create(ours("p", "c", cpu="2"))
    left = allocated("c", "b", "gpu-1", users=["p"])
    left["status"]["reservedFor"][0]["uid"] = plane.get(pod("p"))["metadata"]["uid"]
    plane.create(left)
    start()
    assert node_of(plane, pod("p")) == expected
    assert devices_of(claims()["c"]) == ["b/gpu-1" if expected == "b" else "a/gpu-0"]


def test_a_cluster_and_its_snapshot_give_the_same_devices(plane, claims, kubenear, tmp_path):
    plane.create(node("n"), device_class(), device_slice("n", gpus(3)), template("t", r=wanting()))
    plane.create(allocated("held", "n", "gpu-0"), ours("p", templates=["t"]))
    until(lambda: plane.get(pod("p"))["status"].get("resourceClaimStatuses"), "the pod's claim")
    live, file = f"--kubeconfig={plane.kubeconfig}", tmp_path / "snapshot.json"
    assert kubenear("snapshot", file, live).exit_code == 0
    expected = [{"claim": "t", "request": "r", "driver": GPU, "pool": "n", "device": "gpu-1"}]
    for source in ([live], ["-f", file]):
        assert json.loads(kubenear("explain", "p", *source, "-o", "json").stdout)["devices"] == expected


class History:
    """Follows every state that the claims have been in."""

    def __init__(self, plane):
        self._plane, self._held = plane, {}
        self._version = plane.call("GET", path_of("ResourceClaim"))["metadata"]["resourceVersion"]
        self.allocated, self.most_holders = set(), 0

    def follow(self):
        """It takes a second. Returns whether no claim holds a device."""
        path = f"{path_of('ResourceClaim')}?watch=1&timeoutSeconds=1&resourceVersion={self._version}"
        for event in map(json.loads, self._plane.kubectl("get", "--raw", path).stdout.splitlines()):
            served = event["object"]
            uid, self._version = served["metadata"]["uid"], served["metadata"]["resourceVersion"]
            self._held[uid] = [] if event["type"] == "DELETED" else devices_of(served)
            if self._held[uid]:
                self.allocated.add(uid)
            holders = Counter(each for devices in self._held.values() for each in devices)
            self.most_holders = max([self.most_holders, *holders.values()])
        return not any(self._held.values())


def test_200_pods_and_a_group_take_and_release_devices_through_a_killed_leader_and_lost_replies(
    plane, proxy, claims, start
):
    racks = {f"{rack}{number}": rack for rack in "abc" for number in range(3)}
    plane.create(device_class(), device_class("link", LINK), claim("domain", r=wanting(of="link")))
    plane.create(template("one", r=wanting()), template("two", r=wanting(2)))
    plane.create(
        *(each for name, rack in racks.items() for each in (node(name, rack=rack), device_slice(name, gpus(8))))
    )
    plane.create(*(device_slice(rack, [device("link")], LINK, nodeSelector=nodes_where(RACK, rack)) for rack in "abc"))
    history = History(plane)
    leader, _ = start(*QUICK_LEASE, through=proxy), start(*QUICK_LEASE, through=proxy, until="standing by")
    dice, allocations = random.Random(1), []

    def fault(method, path):
        if method == "PATCH" and "/resourceclaims/" in path and path.endswith("/status"):
            allocations.append(path)
            if len(allocations) == 30:
                leader.process.send_signal(signal.SIGKILL)
        is_ours = method != "GET" and ("/resourceclaims/" in path or path.endswith("/binding"))
        return LOSE_REPLY if is_ours and dice.random() < 0.15 else None

    proxy.fault = fault
    near = {"group": "g", "group-size": "6", "affinity": RACK}
    members = [ours(f"member-{rank}", "domain", templates=["two"], near=near) for rank in range(6)]
    singles = [ours(f"single-{number}", templates=["one"]) for number in range(200)]
    plane.create(*singles[:25], *members, *singles[25:])
    ended = {}

    def end_the_bound_pods():
        history.follow()
        placed = {
            name: each for name, each in plane.pods().items() if each["spec"].get("nodeName") and name not in ended
        }
        now = claims()
        for name, served in placed.items():
            on, (status,) = served["spec"]["nodeName"], served["status"]["resourceClaimStatuses"]
            own = now[status["resourceClaimName"]]
            assert {each.partition("/")[0] for each in devices_of(own)} == {on}
            assert [each["uid"] for each in own["status"]["reservedFor"]] == [served["metadata"]["uid"]]
            assert name.startswith("single") or devices_of(now["domain"]) == [f"{racks[on]}/link"]
            ended[name] = on
            if name.startswith("single") and dice.random() < 0.5:
                plane.delete(pod(name))
            elif name.startswith("single"):
                set_phase(plane, pod(name), "Succeeded")
        return len(ended) == len(singles) + len(members)

    until(end_the_bound_pods, "every pod to have had a node", 240)
    for member in members:
        plane.delete(member)
    until(lambda: all(map(is_free, claims().values())), "every claim to be free")
    until(history.follow, "the end of the history")
    assert (leader.process.poll(), proxy.faults > 30) == (-signal.SIGKILL, True)
    assert len({racks[on] for name, on in ended.items() if name.startswith("member")}) == 1
    assert (len(history.allocated), history.most_holders) == (207, 1)
