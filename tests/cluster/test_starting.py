"""What keeps a pod from starting, against the real scheduler, binder and attach/detach controller."""

import json

import pytest

from tests.support.control_plane import ControlPlane, path_of, until
from tests.support.objects import HOST, as_list, make, node, pod
from tests.support.starting import DRIVER, answer, bound, claim, mounts, node_pool, storage_class, told, volume


class PlaneWithQuickBinder(ControlPlane):
    def start(self, program, *flags):
        if program == "kube-controller-manager":
            flags = (*flags, "--pvclaimbinder-sync-period=1s")
        return super().start(program, *flags)


@pytest.fixture(scope="module")
def server(_shared_plane):
    """A control plane of this module's own, since it gets a CustomResourceDefinition."""
    with PlaneWithQuickBinder(_shared_plane.release) as plane:
        plane.start_controllers("persistentvolume-binder", "attachdetach")
        plane.start_scheduler()
        nodes = [node("a"), node("b")]
        for each in nodes:
            each["metadata"]["annotations"] = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
        plane.create(*nodes)
        yield plane


@pytest.fixture
def ask(kubenear, server):
    return lambda *command: answer(kubenear, *command, "--kubeconfig", server.kubeconfig)


def test_multi_attach_is_foreseen_where_the_controller_reports_it(kubenear, server, ask):
    def conflicts():
        events = server.call("GET", "/api/v1/namespaces/default/events")["items"]
        return {each["involvedObject"]["name"] for each in events if "Multi-Attach" in each["message"]}

    server.create(*bound("many", mode="ReadWriteMany"), *bound("once"))
    until(lambda: server.get(claim("once"))["status"]["phase"] == "Bound", "the binder")
    server.create(pod("first", nodeSelector={HOST: "a"}, volumes=mounts("many", "once")))
    until(lambda: len(server.call("GET", path_of("VolumeAttachment"))["items"]) == 2, "both attachments")
    for each in server.call("GET", path_of("VolumeAttachment"))["items"]:
        name, attached = each["metadata"]["name"], json.dumps({"status": {"attached": True}})
        server.kubectl("patch", "volumeattachment", name, "--subresource=status", "--type=merge", "-p", attached)
    later = [pod(name, nodeSelector={HOST: "b"}, volumes=mounts(name)) for name in ("many", "once")]
    later.append(pod("beside", nodeSelector={HOST: "a"}, volumes=mounts("once")))
    plan = answer(kubenear, "plan", "--live", "--kubeconfig", server.kubeconfig, objects=later)
    server.create(*later)
    until(lambda: len(server.call("GET", path_of("VolumeAttachment"))["items"]) == 3, "the shared volume")
    until(conflicts, "the controller's event")
    assert {each["pod"] for each in plan["will_not_start"]} == {f"default/{name}" for name in conflicts()}
    assert ask("explain", "once")["cause"]["kind"] == "multi-attach"
    assert ask("explain", "first")["cause"] is None


def test_a_pod_waits_for_a_provisioner_that_does_not_run(server, ask):
    files, waiting = claim("files", of_class="absent"), pod("files", volumes=mounts("files"))
    server.create(storage_class("absent", "absent.example.com"), files, waiting)
    until(
        lambda: "volume.kubernetes.io/selected-node" in server.get(files)["metadata"].get("annotations", {}), "a node"
    )
    since = server.get(waiting)["metadata"]["creationTimestamp"]
    assert f"has waited since {since} for absent.example.com to provision claim files" in told(ask("explain", "files"))
    assert [(each["kind"], each["certain"]) for each in ask("plan")["will_not_start"]] == [("provisioner", True)]
    assert "provisioner-absent" in [each["rule"] for each in ask("lint")["findings"]]
    server.create(make("CSIDriver", "absent.example.com", spec={}))
    assert [each["certain"] for each in ask("plan")["will_not_start"]] == [False]


def test_the_fix_for_a_released_volume_gets_the_pod_its_node(server, ask):
    reference = {"namespace": "default", "name": "kept", "uid": "of-a-deleted-claim"}
    source = {"csi": {"driver": f"other.{DRIVER}", "volumeHandle": "kept"}}
    kept = volume("kept", of_class="local", at=(HOST, "b"), source=source, claimRef=reference)
    server.create(storage_class("local", "kubernetes.io/no-provisioner"), kept)
    until(lambda: server.get(kept)["status"]["phase"] == "Released", "the release")
    server.create(claim("kept", of_class="local"), db := pod("db", volumes=mounts("kept")))
    fix = ask("explain", "db")["fixes"][0]
    server.kubectl("patch", fix["object"], "--type=json", "-p", json.dumps(fix["patch"]))
    until(lambda: server.get(kept)["status"]["phase"] != "Released", "the binder")
    # kube-scheduler can miss that change, and would then try again only after five minutes.
    server.create(node("c"))
    assert until(lambda: server.get(db)["spec"].get("nodeName"), "the binding") == fix["node"] == "b"


def test_a_file_can_add_a_volume_for_a_waiting_claim_but_not_free_one_that_is_released(kubenear, server):
    def node_with(*objects):
        flags = "--live", "--kubeconfig", server.kubeconfig
        return answer(kubenear, "explain", "reader", *flags, objects=objects)["node"]

    old, new = volume("old", of_class=""), volume("new", of_class="", at=(HOST, "a"))
    server.create(volume("old", of_class="", claimRef={"namespace": "default", "name": "gone", "uid": "gone"}))
    server.create(claim("share", of_class=""), reader := pod("reader", volumes=mounts("share")))
    assert (node_with(old), node_with(new)) == (None, "a")
    server.kubectl("apply", "-f", "-", stdin=json.dumps(as_list([old, new])))
    until(lambda: server.get(reader)["spec"].get("nodeName"), "the binding")
    assert server.get(claim("share"))["spec"]["volumeName"] == "new"


def test_node_pools_are_listed_and_kept_in_a_snapshot(kubenear, server, ask, tmp_path):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodepools.karpenter.sh"},
        "spec": {
            "group": "karpenter.sh",
            "scope": "Cluster",
            "names": {"plural": "nodepools", "kind": "NodePool"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    server.kubectl("create", "-f", "-", stdin=json.dumps(definition))
    server.kubectl("wait", "--for=condition=Established", "crd/nodepools.karpenter.sh")
    server.create(node_pool(labels={"team": "ml"}, top={"limits": {"cpu": "20"}}))
    server.create(*(pod(f"train-{n}", cpu="16", nodeSelector={"team": "ml"}) for n in range(2)))
    live = ask("plan")["awaiting_nodes"]
    assert [(each["pod"], each["source"]) for each in live] == [("default/train-0", "NodePool batch")]
    (saved := tmp_path / "snapshot.json").write_text(kubenear("snapshot", "--kubeconfig", server.kubeconfig).stdout)
    assert answer(kubenear, "plan", "-f", saved)["awaiting_nodes"] == live
