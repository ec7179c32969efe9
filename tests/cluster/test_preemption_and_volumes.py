"""The writes of `kubenear run` that take several steps."""

from tests.support.control_plane import address, until
from tests.support.live import bound, event, node_of, ours, waiting
from tests.support.objects import HOST, expression, make, node, pod

SELECTED = "volume.kubernetes.io/selected-node"
ONCE = {"storageClassName": "lazy", "accessModes": ["ReadWriteOnce"]}


def lazy(provisioner):
    return make("StorageClass", "lazy", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


def volume(name, host, **more):
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(HOST, "In", host)]}]}}
    spec = {"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}, "nodeAffinity": affinity}
    return make("PersistentVolume", name, spec=ONCE | spec | more)


def claim(name):
    return make("PersistentVolumeClaim", name, spec=ONCE | {"resources": {"requests": {"storage": "1Gi"}}})


def stateful(name, **options):
    return claim(name), ours(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}], **options)


def selected_node(plane, name):
    return until(lambda: plane.get(claim(name))["metadata"].get("annotations", {}).get(SELECTED), "a selected node")


def provision(plane, name, host):
    reference = {"namespace": "default", "name": name, "uid": plane.get(claim(name))["metadata"]["uid"]}
    plane.create(volume(f"for-{name}", host, claimRef=reference))


def crowded(plane):
    plane.create(node("a", cpu="1"), node("b", cpu="1"), make("PriorityClass", "high", value=5))
    budget = make("PodDisruptionBudget", "guard", spec={"selector": {"matchLabels": {"app": "db"}}, "minAvailable": 1})
    plane.create(budget, pod("guarded", {"app": "db"}, cpu="1", on="a"), pod("victim", cpu="1", on="b"))
    plane.create(ours("urgent", cpu="1", priorityClassName="high"))


def test_a_pod_preempts_the_victim_that_no_budget_guards_and_is_bound_when_it_has_gone(plane, start):
    crowded(plane)
    scheduler = start()
    note = event(plane, pod("victim"), "Preempted")["note"]
    victim, urgent = plane.get(pod("victim")), plane.get(pod("urgent"))
    assert note == f"Preempted by pod {urgent['metadata']['uid']} on node b"
    assert (urgent["status"]["nominatedNodeName"], urgent["spec"].get("nodeName")) == ("b", None)
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 30
    assert [each["reason"] for each in victim["status"]["conditions"]] == ["PreemptionByScheduler"]
    plane.delete(victim)
    assert node_of(plane, urgent) == "b"
    assert "deletionTimestamp" not in plane.get(pod("guarded"))["metadata"]
    assert scheduler.metric("scheduler_preemption_victims_sum") == 1


def test_preemption_can_be_turned_off(plane, start):
    crowded(plane)
    start("--preemption=false")
    assert waiting(plane, pod("urgent"))["message"] == "0/2 nodes are available: 2 Insufficient cpu."
    assert not any("deletionTimestamp" in each["metadata"] for each in plane.pods().values())


def test_waiting_claims_each_get_a_local_volume_before_their_pods_are_bound(plane, start, controllers):
    plane.create(*map(node, "abc"), lazy("kubernetes.io/no-provisioner"), volume("on-b", "b"), volume("on-c", "c"))
    until(lambda: plane.get(volume("on-c", "c"))["status"]["phase"] == "Available", "the volumes")
    plane.create(*stateful("p"), *stateful("q"), *stateful("r"))
    start()
    for name in "pq":
        assert f"on-{node_of(plane, pod(name))}" == plane.get(claim(name))["spec"]["volumeName"]
    assert waiting(plane, pod("r"), "didn't find available persistent volumes")


def test_a_provisioner_that_gives_up_on_a_node_gets_another_try(plane, start, controllers):
    plane.create(node("a"), lazy("example.com/disk"), *stateful("p"))
    start()
    assert selected_node(plane, "p") == "a"
    plane.create(node("b", cpu="64"))
    plane.kubectl("cordon", "a")
    plane.call("PATCH", address(claim("p")), {"metadata": {"annotations": {SELECTED: None}}})
    assert waiting(plane, pod("p"), "no volume could be made there for claim p")["reason"] == "SchedulerError"
    assert selected_node(plane, "p") == "b"
    provision(plane, "p", "b")
    assert node_of(plane, pod("p")) == "b"


def test_no_member_of_a_group_is_bound_until_all_have_their_volumes(plane, start, controllers):
    near = {"group": "g", "group-size": "2"}
    plane.create(node("a"), lazy("example.com/disk"), *stateful("p", near=near), *stateful("q", near=near))
    start()
    provision(plane, "p", selected_node(plane, "p"))
    until(lambda: plane.get(claim("p"))["status"]["phase"] == "Bound", "the first claim")
    plane.create(ours("later"))
    event(plane, pod("later"), "Scheduled")
    assert "nodeName" not in plane.get(pod("p"))["spec"]
    provision(plane, "q", selected_node(plane, "q"))
    assert bound(plane, pod("p")) and bound(plane, pod("q"))
