"""Restarts, reservation and patience under `kubenear run`, with a real API server and the real Job controller."""

from tests.cluster.test_groups import member, play_kubelet, racks, racks_of, running
from tests.support.control_plane import address, path_of, until
from tests.support.live import bound, event, node_of, ours, set_phase, waiting
from tests.support.objects import make, node, pod, taint, workload


def training_job(size):
    job = workload("Job", "train", member("train", size, max_distance="0", disruption="group"), parallelism=size)
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    job["spec"]["podFailurePolicy"] = {"rules": [rule]}
    return job


def stranded_pods(**rules):
    members = [member(f"t{number}", 3, "t", max_distance="0", disruption="group", **rules) for number in range(3)]
    for number in (0, 1):
        members[number]["spec"]["nodeName"] = f"a-{number}"
        members[number]["metadata"]["labels"] = {"app": "t"}
    return members


def are_running(plane, *names):
    return all("deletionTimestamp" not in plane.get(pod(name))["metadata"] for name in names)


def test_a_stranded_job_restarts_whole_in_the_empty_rack(plane, start, controllers):
    plane.create(*racks(a=2, b=3))
    scheduler = start("--restart-after=2s")
    plane.create(training_job(2))
    first = running(plane, 2)
    assert racks_of(first) == {"a": 2}
    plane.call("PATCH", address(node(first[0]["spec"]["nodeName"])), {"spec": {"taints": [taint("down")]}})
    set_phase(plane, first[0], "Failed")
    until(lambda: scheduler.metric('kubenear_groups{state="stranded"}') == 1, "the group to count as stranded", 40)
    assert "finds no place, and the whole group fits elsewhere" in event(plane, first[1], "GroupRestart")["note"]
    set_phase(plane, first[1], "Failed")
    until(lambda: racks_of(play_kubelet(plane)) == {"b": 2}, "the job to run in rack b", 90)
    assert scheduler.metric('kubenear_group_restarts_total{cause="stranded"}') == 1
    assert scheduler.metric('kubenear_groups{state="stranded"}') == scheduler.metric("kubenear_reserved_nodes") == 0


def test_the_rest_of_a_group_is_evicted_when_a_member_is_preempted(plane, start):
    members = [member(f"t{number}", 3, "t", disruption="group") for number in range(3)]
    for each in members:
        each["spec"]["terminationGracePeriodSeconds"] = 0
    plane.create(*racks(a=3), make("PriorityClass", "urgent", value=10), *members)
    start()
    for each in members:
        bound(plane, each)
    plane.create(ours("urgent", cpu="1", priorityClassName="urgent"))
    until(lambda: list(plane.pods()) == ["urgent"], "the whole group to go")


def test_no_member_is_evicted_if_the_api_server_would_refuse_one(plane, start):
    """The API refuses to evict a running pod that two budgets cover, whatever they allow."""
    members = stranded_pods()
    members[1]["metadata"]["labels"]["twice"] = "yes"
    plane.create(*racks(a=2, b=3), *members)
    for name, labels in (("one", {"app": "t"}), ("other", {"twice": "yes"})):
        plane.create(make("PodDisruptionBudget", name, spec={"selector": {"matchLabels": labels}, "minAvailable": 0}))
        status = {"disruptionsAllowed": 2, "observedGeneration": 1, "currentHealthy": 2, "expectedPods": 2}
        plane.call("PATCH", f"{path_of('PodDisruptionBudget', 'default', name)}/status", {"status": status})
    for each in members[:2]:
        set_phase(plane, each, "Running")
    start("--restart-after=0")
    waiting(plane, pod("t2"), "It cannot be restarted, since an eviction failed")
    assert are_running(plane, "t0", "t1")


def test_a_dry_run_only_says_what_it_would_evict(plane, start):
    plane.create(*racks(a=2, b=3), *stranded_pods())
    start("--restart-after=0", "--dry-run").logs("would evict the rest of group default/t (t0, t1)")
    assert are_running(plane, "t0", "t1")


def test_a_job_backfills_by_its_deadline_while_other_pods_keep_off_reserved_room(plane, start, controllers):
    plane.create(*racks(a=2), pod("old", cpu="1", on="a-0", activeDeadlineSeconds=3600))
    scheduler = start("--reserve-after=1s")
    plane.create(*(member(f"big{number}", 2, "big") for number in range(2)))
    waiting(plane, pod("big1"), "It has reserved room on 2 nodes (a-0, a-1), and waits for default/old to end")
    assert scheduler.metric("kubenear_reserved_nodes") == 2
    plane.create(ours("endless", cpu="1"))
    waiting(plane, pod("endless"), "Free room on 1 node is reserved for group default/big")
    plane.create(workload("Job", "brief", ours("brief", cpu="1"), activeDeadlineSeconds=600))
    name = until(lambda: next((name for name in plane.pods() if name.startswith("brief")), None), "the Job's pod")
    assert node_of(plane, pod(name)) == "a-1"


def test_a_patient_group_starts_when_its_time_is_up(plane, start):
    plane.create(*racks(a=2, b=2), pod("x", cpu="1", on="a-0"), pod("y", cpu="1", on="b-0"))
    start()
    plane.create(*(member(f"g{number}", 2, "g", patience="2s") for number in range(2)))
    assert "until its patience of 2s ends" in event(plane, pod("g0"), "FailedScheduling")["note"]
    assert {node_of(plane, pod(f"g{number}")) for number in range(2)} == {"a-1", "b-1"}
