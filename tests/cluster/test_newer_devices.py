"""What `run` writes for the device features of 1.36, on an API server of 1.34 that has their feature gates on."""

import pytest

from tests.support.control_plane import ControlPlane, address, path_of, until
from tests.support.devices import GPU, claim, claiming, device, device_class, device_slice, gpus, wanting
from tests.support.live import Running, bound, node_of, ours, waiting
from tests.support.objects import container, node, pod, taint

_GATES = "DRAExtendedResource", "DRAConsumableCapacity", "DRADeviceTaints", "DRADeviceBindingConditions"


class GatedPlane(ControlPlane):
    def start(self, program, *flags):
        gates = (
            [f"--feature-gates={','.join(f'{each}=true' for each in _GATES)}"] if program == "kube-apiserver" else []
        )
        return super().start(program, *flags, *gates)


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    with GatedPlane() as plane:
        scheduler = Running(plane.kubeconfig, tmp_path_factory.mktemp("gated") / "log", "run", "--leader-elect=false")
        try:
            scheduler.logs("ready: ")
            plane.create(node("n"))
            yield plane
        finally:
            scheduler.stop()
        assert "Traceback" not in scheduler.log


def test_it_makes_the_claim_for_an_extended_resource_and_tells_the_kubelet(gated):
    gated.create(device_class(extendedResourceName="example.com/gpu"), device_slice("n", gpus(3)))
    containers = [container("plain"), container("main", limits={"example.com/gpu": "2"})]
    gated.create(ours("first", containers=containers))
    served = bound(gated, pod("first"))
    status = served["status"]["extendedResourceClaimStatus"]
    mapping = {"containerName": "main", "resourceName": "example.com/gpu", "requestName": "container-1-request-0"}
    assert status["requestMappings"] == [mapping]
    made = gated.call("GET", path_of("ResourceClaim", "default", status["resourceClaimName"]))
    assert [each["device"] for each in made["status"]["allocation"]["devices"]["results"]] == ["gpu-0", "gpu-1"]
    assert made["metadata"]["ownerReferences"][0]["uid"] == served["metadata"]["uid"]
    gated.create(ours("second", containers=containers))
    assert waiting(gated, pod("second"), "1 cannot allocate all claims")


def test_shares_have_ids_of_their_own_and_carry_their_amounts_and_tolerations(gated):
    shared = device("nic", capacity={"bandwidth": "10Gi"}, allowMultipleAllocations=True, taints=[taint("slow")])
    tolerations = [{"key": "slow", "operator": "Exists"}]
    share = wanting(of="nic", capacity={"requests": {"bandwidth": "4Gi"}}, tolerations=tolerations)
    wanted = claim("shares", a=share, b=share)
    gated.create(device_class("nic", "nic.example.com"), device_slice("n", [shared], "nic.example.com"), wanted)
    gated.create(claiming("sharing", "shares", schedulerName="kubenear"))
    bound(gated, pod("sharing"))
    first, second = gated.get(wanted)["status"]["allocation"]["devices"]["results"]
    assert (first["consumedCapacity"], first["tolerations"]) == ({"bandwidth": "4Gi"}, tolerations)
    assert first["shareID"] != second["shareID"]


def test_a_pod_waits_for_its_binding_conditions_and_starts_again_if_they_fail(gated):
    driver = f"fabric.{GPU}"
    slow = device("far", bindingConditions=["Attached"], bindingFailureConditions=["Failed"], bindsToNode=True)
    wanted = claim("attached", r=wanting(of="fabric"))
    gated.create(device_class("fabric", driver), device_slice("pool", [slow], driver, allNodes=True), wanted)
    gated.create(claiming("attaching", "attached", schedulerName="kubenear"))

    def report(condition):
        until(lambda: (status := gated.get(wanted)["status"]).get("allocation") and not status.get("devices"), "it")
        assert not gated.get(pod("attaching"))["spec"].get("nodeName")
        true = {"type": condition, "status": "True", "reason": "Test", "lastTransitionTime": "2025-01-01T00:00:00Z"}
        devices = [{"driver": driver, "pool": "pool", "device": "far", "conditions": [true]}]
        gated.call("PATCH", f"{address(wanted)}/status", {"status": {"devices": devices}})

    report("Failed")
    waiting(gated, pod("attaching"), "reports Failed")
    report("Attached")
    assert node_of(gated, pod("attaching")) == "n"
