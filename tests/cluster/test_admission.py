"""What would be created, and what a user with few rights is told, against the real API server and controllers."""

import json
import os

import pytest

from kubenear.engine.queries.binder import with_claims_bound
from kubenear.model.resources import demand_of
from kubenear.model.storage import Claim
from tests.support.control_plane import ControlPlane, RefusedError, path_of, until
from tests.support.objects import container, make, mounting, node, pod, taint, workload, zonal_volume
from tests.support.offline import inventory_of, read
from tests.support.random_quotas import CLASSES, NamespaceScenario

SEEDS = range(int(os.environ.get("ADMISSION_SEEDS", "30")))


class PlaneWithPlugins(ControlPlane):
    def start(self, program, *flags):
        if program == "kube-apiserver":
            flags = (*flags, "--enable-admission-plugins=PodNodeSelector,ExtendedResourceToleration")
        return super().start(program, *flags)


@pytest.fixture(scope="module")
def server(_shared_plane):
    """A control plane of this module's own, since its plugins differ and its namespaces are never emptied."""
    with PlaneWithPlugins(_shared_plane.release) as plane:
        names = "deployment", "replicaset", "statefulset", "daemonset", "resourcequota", "persistentvolume-binder"
        plane.start_controllers(*names)
        plane.create(*CLASSES, node("a"), node("b", extra={"example.com/gpu": "1"}, taints=[taint("example.com/gpu")]))
        yield plane


def refusal_of(server, obj, query=""):
    """None if the server creates the object, and otherwise its message."""
    try:
        server.call("POST", path_of(obj["kind"], obj["metadata"]["namespace"]) + query, obj)
    except RefusedError as error:
        assert error.status in (403, 422), error
        return str(error)
    return None


def enforce(server, *objects):
    """Create the objects, and wait until admission has heard of the quotas among them, and of their status."""
    server.create(*objects)
    for quota in (each for each in objects if each["kind"] == "ResourceQuota"):
        until(lambda quota=quota: server.get(quota)["status"].get("used"), "the quota's status")
    # Admission hears of quotas in order, so one more that refuses a pod shows that it has heard of them all.
    last = f"{objects[0]['metadata']['name']}-last"
    server.create(make("Namespace", last), make("ResourceQuota", "none", last, spec={"hard": {"pods": "0"}}))
    until(lambda: "exceeded" in (refusal_of(server, pod("p", namespace=last), "?dryRun=All") or ""), "admission")


def items(server, kind, namespace):
    return [make(kind, "") | each for each in server.call("GET", path_of(kind, namespace))["items"]]


def test_random_pods_and_claims_are_created_or_refused_as_on_the_server(server):
    scenarios = [NamespaceScenario(seed) for seed in SEEDS]
    enforce(server, *(each for scenario in scenarios for each in scenario.policies))
    kinds = set()
    for scenario in scenarios:
        real = {each["metadata"]["name"]: refusal_of(server, each) for each in scenario.new}
        inventory, findings = read(
            [node("n", {"eks.amazonaws.com/nodegroup": "g"}), *CLASSES, *scenario.policies, *scenario.new]
        )
        refused_claims = {each.object.rpartition("/")[2] for each in findings if each.code == "not-created"}
        refusals = {each.name: each.spec.refusal for each in inventory.pods if each.spec.refusal}
        assert refused_claims | refusals.keys() == {name for name in real if real[name]}, (scenario.namespace, real)
        for name, refusal in refusals.items():
            kinds.add(refusal.kind)
            if refusal.kind != "quota" and not refusal.message.startswith("Invalid"):
                assert refusal.message in real[name] or "Invalid value" in real[name], scenario.namespace
        stored = {
            each.name: each.spec for each in inventory_of([*CLASSES, *items(server, "Pod", scenario.namespace)]).pods
        }
        for ours in (each for each in inventory.pods if not each.spec.refusal):
            spec = stored[ours.name]
            assert (ours.spec.node_selector, set(ours.spec.tolerations)) == (spec.node_selector, set(spec.tolerations))
            assert demand_of(ours.spec.resources) == demand_of(spec.resources)
    assert kinds == {"quota", "limit-range", "namespace-selector"}


def test_controllers_make_as_many_pods_as_planned_and_the_rest_are_explained(server, kubenear, tmp_path):
    hard = {"requests.cpu": "2", "persistentvolumeclaims": "2"}
    enforce(server, make("Namespace", "shop"), make("ResourceQuota", "team", "shop", spec={"hard": hard}))
    claim = {
        "metadata": {"name": "d"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    db = workload(
        "StatefulSet",
        "db",
        pod("db", cpu="0"),
        replicas=3,
        podManagementPolicy="Parallel",
        volumeClaimTemplates=[claim],
    )
    web = workload("Deployment", "web", pod("web", cpu="600m"), replicas=5)
    for each in (db, web):
        each["metadata"]["namespace"] = "shop"
    live = "--kubeconfig", server.kubeconfig

    def refused(*arguments, **given):
        keys = json.loads(kubenear("plan", "-o", "json", *arguments, **given).stdout)["not_created"]
        return sorted(key.rpartition("-")[0] for key in keys if key.startswith("shop/"))

    before = refused("--live", *live, objects=[db, web])
    assert before == ["shop/db", "shop/web", "shop/web"]
    server.create(db, web)
    until(lambda: len(items(server, "Pod", "shop")) == 8 - len(before), "the controllers")
    failures = until(lambda: items(server, "ReplicaSet", "shop")[0]["status"].get("conditions"), "FailedCreate")
    explained = json.loads(kubenear("explain", "shop/deploy/web", "-o", "json", *live).stdout)
    assert explained["cause"]["kind"] == "quota"
    assert failures[0]["message"].endswith(explained["message"].removeprefix("would not be created: "))
    kubenear("snapshot", tmp_path / "s.json", *live)
    assert refused(*live) == refused("-f", tmp_path / "s.json") == before


def test_new_claims_take_the_volumes_that_the_binder_gives_them(server):
    def volume(name, size, modes=("ReadWriteOnce",), **spec):
        spec = {"capacity": {"storage": size}, "accessModes": modes, "hostPath": {"path": "/x"}, **spec}
        return make("PersistentVolume", name, labels={"name": name}, spec={"storageClassName": "hand"} | spec)

    def claim(name, size, modes=("ReadWriteOnce",), **spec):
        spec = {"accessModes": modes, "resources": {"requests": {"storage": size}}, "storageClassName": "hand"} | spec
        return make("PersistentVolumeClaim", name, "disks", spec=spec)

    late = make(
        "StorageClass", "late", provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer"
    )
    volumes = [
        *(volume("small", "1Gi"), volume("large", "9Gi"), volume("named", "5Gi"), volume("labelled", "20Gi")),
        volume("shared", "2Gi", ("ReadWriteOnce", "ReadWriteMany")),
        volume("kept", "3Gi", storageClassName="late", claimRef={"namespace": "disks", "name": "reserved"}),
        volume("waiting", "3Gi", storageClassName="late"),
    ]
    claims = [
        *(
            claim("by-name", "1Gi", volumeName="named"),
            claim("too-big", "50Gi"),
            claim("other-class", "1Gi", storageClassName=""),
        ),
        *(claim("selects", "1Gi", selector={"matchLabels": {"name": "labelled"}}), claim("fewest-modes", "2Gi")),
        *(claim("reserved", "1Gi", storageClassName="late"), claim("delayed", "1Gi", storageClassName="late")),
        *(claim("smallest", "1Gi"), claim("many", "1Gi", ("ReadWriteMany",))),
    ]
    objects = with_claims_bound(inventory_of([late, *volumes, *claims]).objects)
    ours = {each.name: each.volume for each in objects if isinstance(each, Claim) and each.bound}
    server.create(make("Namespace", "disks"), late, *volumes)
    until(lambda: all(server.get(each)["status"]["phase"] == "Available" for each in volumes), "the volumes")
    for each in claims:
        server.create(each)
        if each["metadata"]["name"] in ours:
            until(lambda each=each: server.get(each)["status"]["phase"] == "Bound", each["metadata"]["name"])
    real = {
        each["metadata"]["name"]: each["spec"].get("volumeName")
        for each in items(server, "PersistentVolumeClaim", "disks")
    }
    assert len(ours) == 6 and ours == {name: volume for name, volume in real.items() if volume}


def test_a_daemon_set_skips_the_node_whose_taint_only_admission_would_tolerate(server, kubenear):
    template = pod("plugin", containers=[container(limits={"example.com/gpu": "1"})])
    daemons = workload("DaemonSet", "plugin", template)
    daemons["metadata"]["namespace"] = "daemons"
    server.create(make("Namespace", "daemons"), daemons)
    until(lambda: server.get(daemons)["status"]["desiredNumberScheduled"] == 1, "the controller")
    result = kubenear("explain", "daemons/ds/plugin", "--node", "b", "--kubeconfig", server.kubeconfig, "-o", "json")
    cause = json.loads(result.stdout)["cause"]
    assert (result.exit_code, cause["kind"]) == (1, "daemon-absent")
    assert "example.com/gpu" in cause["summary"] and "do not count" in " ".join(cause["facts"])


@pytest.fixture(scope="module")
def tenant(server):
    """The kubeconfig of a user who may read namespace `tenant` and nothing else."""
    quota = make("ResourceQuota", "small", "tenant", spec={"hard": {"pods": "3"}})
    enforce(server, make("Namespace", "tenant"), quota)
    resources = "--resource=pods,deployments,replicasets,resourcequotas,limitranges,persistentvolumeclaims,namespaces"
    server.kubectl("create", "role", "read", "--verb=get,list", resources, "-n", "tenant")
    server.kubectl("create", "serviceaccount", "dev", "-n", "tenant")
    server.kubectl("create", "rolebinding", "read", "--role=read", "--serviceaccount=tenant:dev", "-n", "tenant")
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "2 Insufficient cpu."}
    server.create(pod("big", namespace="tenant", cpu="64") | {"status": {"conditions": [condition]}})
    server.create(pod("diskless", namespace="tenant", volumes=mounting("nowhere")))
    return server.write_kubeconfig("dev", server.token_of("dev", "tenant"))


def test_a_user_of_one_namespace_is_told_what_is_known_and_which_right_is_missing(tenant, kubenear, tmp_path):
    def cause(name, *source):
        return json.loads(kubenear("explain", f"tenant/{name}", "-o", "json", *source).stdout)["cause"]

    kubenear("snapshot", tmp_path / "s.json", "-n", "tenant", "--kubeconfig", tenant)
    web = workload("Deployment", "web", pod("web", priorityClassName="gold"), replicas=2)
    for source in (("--live", "--kubeconfig", tenant), ("-f", tmp_path / "s.json")):
        big = cause("big", *source)
        assert big["kind"] == "unknown" and "Insufficient cpu" in big["facts"][0] and "list on nodes" in big["facts"][1]
        assert cause("diskless", *source)["kind"] == "claim"
        result = kubenear("plan", "-n", "tenant", "-o", "json", *source, objects=[web])
        plan = json.loads(result.stdout)
        assert (plan["not_created"], sorted(plan["unknown"])) == (["tenant/web-1"], ["tenant/big", "tenant/web-0"])
        assert "pods only in namespace tenant" in result.stderr
    assert "name your namespace with -n" in kubenear("plan", "--kubeconfig", tenant).stderr
    assert "you may not list them" in kubenear("whatif", "drain", "a", "-n", "tenant", "--kubeconfig", tenant).stderr


def test_kubectls_cluster_info_dump_is_read(server, kubenear):
    volume, claim = zonal_volume("dumped", "z1")
    server.create(volume, claim, pod("dumped", on="a", volumes=mounting("dumped")))
    for form in ("json", "yaml"):
        dump = server.kubectl("cluster-info", "dump", "-n", "default", "-o", form).stdout
        assert "==== START logs" in dump
        result = kubenear("explain", "dumped", "-f", "-", "-o", "json", stdin=dump)
        explained = json.loads(result.stdout)
        assert (len(explained["nodes"]), explained["cause"]["kind"]) == (2, "unknown")
