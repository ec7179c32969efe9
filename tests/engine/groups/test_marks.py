"""Other projects' gangs and topology marks mean what our annotations do."""

import json

import pytest

from kubenear.control.actions import Bind
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import find_kind
from tests.control.test_scheduler import Harness
from tests.support.marks import (
    COSCHEDULING,
    KAI,
    KUEUE,
    UPSTREAM,
    VOLCANO,
    gang,
    marked,
    pod_group,
    racks,
    racks_used,
    replica_of_leader_worker_set,
)
from tests.support.objects import HOST, RACK, ZONE, node, workload
from tests.support.offline import nodes_of, plan, read, whole_plan

WITH_OBJECTS = ["upstream", "upstream 1.35", "coscheduling", "volcano", "kai"]


def used(objects):
    return racks_used(nodes_of(plan(objects)).values())


def messages(objects):
    return {each.message for each in plan(objects).values()}


@pytest.mark.parametrize("project", [*WITH_OBJECTS, "kueue"])
def test_a_gang_is_placed_whole_or_not_at_all(project):
    pods, objects = gang(project, 4, 4)
    assert used([*racks(a=4), *pods, *objects]) == {"a": 4}
    (message,) = messages([*racks(a=3), *pods, *objects])
    assert "needs 4; there is room for 3" in message
    (message,) = messages([*racks(a=4), *pods[:3], *objects])
    assert "3 of 4 exist" in message


@pytest.mark.parametrize("project", WITH_OBJECTS)
def test_a_gang_whose_object_is_missing_stays_pending_and_names_it(project):
    pods, (missing,) = gang(project, 2, 2)
    (message,) = messages([*racks(a=4), *pods])
    assert f"{missing['kind']}/default/g ({missing['apiVersion'].partition('/')[0]}), which was not found" in message


@pytest.mark.parametrize("project", [*WITH_OBJECTS, "kueue"])
def test_our_size_wins_and_needs_no_object(project):
    pods, objects = gang(project, 2, 9, near={"group-size": "2"})
    assert used([*racks(a=2), *pods, *objects]) == used([*racks(a=2), *pods]) == {"a": 2}


def test_gangs_of_one_name_in_two_projects_are_two_groups():
    first, (one,) = gang("volcano", 2, 2)
    second, (other,) = gang("coscheduling", 2, 2)
    for pod in second:
        pod["metadata"]["name"] += "-other"
    assert used([*racks(a=3), *first, *second, one, other]) == {"a": 2, None: 2}


def test_our_affinity_applies_to_another_projects_gang():
    pods, objects = gang("volcano", 4, 4, near={"affinity": RACK})
    assert used([*racks(a=3, b=4, c=3), *pods, *objects]) == {"b": 4}


def test_the_basic_policy_is_not_all_or_nothing_but_keeps_its_topology():
    pods, _ = gang("upstream", 3, 3)
    basic = pod_group(UPSTREAM, schedulingPolicy={"basic": {}}, schedulingConstraints={"topology": [{"key": RACK}]})
    assert used([*racks(a=2, b=2), *pods, basic]) == {"a": 2, None: 1}


def test_kais_required_and_preferred_levels_hold():
    pods, _ = gang("kai", 4, 4)
    required = pod_group(KAI, minMember=4, topologyConstraint={"requiredTopologyLevel": RACK})
    preferred = pod_group(KAI, minMember=4, topologyConstraint={"preferredTopologyLevel": RACK})
    assert used([*racks(a=3, b=3), *pods, required]) == {None: 4}
    assert sum(used([*racks(a=3, b=3), *pods, preferred])[rack] for rack in "ab") == 4
    assert used([*racks(a=3, b=4), *pods, required]) == used([*racks(a=3, b=4), *pods, preferred]) == {"b": 4}


@pytest.mark.parametrize(
    ("project", "version", "fields", "named"),
    [
        ("volcano", VOLCANO, {"networkTopology": {"highestTierAllowed": 1}}, "spec.networkTopology"),
        ("volcano", VOLCANO, {"subGroupPolicy": [{"subGroupSize": 2, "minSubGroups": 1}]}, "spec.subGroupPolicy"),
        (
            "kai",
            KAI,
            {"subGroups": [{"name": "x", "topologyConstraint": {"requiredTopologyLevel": RACK}}]},
            "subGroups",
        ),
        ("upstream", UPSTREAM, {"resourceClaims": [{"name": "x"}]}, "spec.resourceClaims"),
        ("upstream", UPSTREAM, {"parentCompositePodGroupName": "x"}, "spec.parentCompositePodGroupName"),
    ],
)
def test_a_hard_rule_that_is_not_implemented_is_refused_by_name(project, version, fields, named):
    pods, _ = gang(project, 2, 2)
    (message,) = messages([*racks(a=4), *pods, pod_group(version, **fields)])
    assert "cannot evaluate" in message and named in message


def test_our_within_takes_the_place_of_volcanos_tiers_and_a_soft_tier_stops_nothing():
    hard = pod_group(VOLCANO, minMember=2, networkTopology={"mode": "hard", "highestTierAllowed": 1})
    soft = pod_group(VOLCANO, minMember=2, networkTopology={"mode": "soft", "highestTierAllowed": 1})
    assert used([*racks(a=1, b=2), *gang("volcano", 2, 2, near={"within": RACK})[0], hard]) == {"b": 2}
    assert used([*racks(a=2), *gang("volcano", 2, 2)[0], soft]) == {"a": 2}


def test_each_role_gets_its_minimum_before_any_gets_more():
    def member(name, role, cpu):
        return marked(name, None, {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": role}, cpu=cpu)

    workers = [member(f"worker-{number}", "worker", "500m") for number in range(4)]
    group = pod_group(VOLCANO, minMember=3, minTaskMember={"ps": 1, "worker": 2})
    placed = nodes_of(plan([*racks(a=2), *workers, member("ps-0", "ps", "1"), group]))
    assert {name for name, on in placed.items() if on} == {"ps-0", "worker-0", "worker-1"}
    assert used([*racks(a=2), *workers, member("ps-0", "ps", "2"), group]) == {None: 5}
    (message,) = messages([*racks(a=2), *workers, group])
    assert '0 of 1 with the role "ps" exist' in message


def test_min_resources_beyond_the_members_own_have_to_be_free():
    pods, _ = gang("coscheduling", 1, 1)
    group = pod_group(COSCHEDULING, minMember=1, minResources={"cpu": "3"})
    assert used([*racks(a=3), *pods, group]) == {"a": 1}
    (message,) = messages([*racks(a=2), *pods, group])
    assert "needs 3 cpu free in the cluster" in message


def job(count, annotations, **options):
    template = marked("train", None, annotations, **options)
    return workload("Job", "train", template, parallelism=count, completions=count, completionMode="Indexed")


def test_kueues_required_topology_makes_a_group_of_the_job():
    required = job(4, {f"{KUEUE}podset-required-topology": RACK})
    assert used([*racks(a=3, b=3), required]) == {None: 4}
    assert used([*racks(a=3, b=4), required]) == {"b": 4}


def test_kueues_preferred_topology_may_name_a_label_that_is_no_level():
    nodes = [node(f"{block}-{n}", {"example.com/block": block}, cpu="1") for block in "ab" for n in range(4)]
    assert used([*nodes[1:], job(4, {f"{KUEUE}podset-preferred-topology": "example.com/block"})]) == {"b": 4}


@pytest.mark.parametrize(
    "marks",
    [
        {f"{KUEUE}podset-slice-required-topology": RACK, f"{KUEUE}podset-slice-size": "2"},
        {f"{KUEUE}podset-slice-required-topology-constraints": json.dumps([{"topology": RACK, "size": 2}])},
        {"kai.scheduler/segment-topology-required-placement": RACK, "kai.scheduler/segment-size": "2"},
    ],
)
def test_slices_by_any_projects_marks_are_whole(marks):
    assert used([*racks(a=3, b=3), job(4, marks)]) == {"a": 2, "b": 2}
    assert used([*racks(a=3, b=1), job(4, marks)]) == {None: 4}


@pytest.mark.parametrize(
    ("marks", "named"),
    [
        ({f"{KUEUE}podset-slice-required-topology": RACK}, "podset-slice-size: the annotation is missing"),
        ({f"{KUEUE}podset-required-topology": "a b"}, "is not a label key"),
        ({f"{KUEUE}podset-slice-required-topology-constraints": "[{"}, "it cannot be read"),
        ({f"{KUEUE}pod-group-name": "g", f"{KUEUE}pod-group-total-count": "many"}, "is not a whole number"),
    ],
)
def test_a_malformed_mark_stops_its_pods_and_is_named(marks, named):
    (message,) = messages([*racks(a=4), job(2, marks)])
    assert named in message


def test_pods_that_kueue_has_assigned_keep_to_their_node_selectors():
    marks = {f"{KUEUE}workload": "w", f"{KUEUE}podset-slice-required-topology": RACK, f"{KUEUE}podset-slice-size": "2"}
    group = {f"{KUEUE}pod-group-name": "g", f"{KUEUE}pod-group-total-count": "4"}
    hosts = ["a-0", "b-0", "a-1", "b-1"]
    pods = [marked(f"m-{n}", None, marks | group, nodeSelector={HOST: host}) for n, host in enumerate(hosts)]
    assert sorted(nodes_of(plan([*racks(a=2, b=2), *pods])).items()) == [(f"m-{n}", on) for n, on in enumerate(hosts)]


def test_a_driver_without_kueues_topology_is_in_the_gang_but_outside_the_rack():
    pods, _ = gang("kueue", 3, 3)
    for worker in pods[1:]:
        worker["metadata"]["annotations"][f"{KUEUE}podset-required-topology"] = RACK
    assert used([*racks(a=2, b=1), *pods]) == {"a": 2, "b": 1}
    assert used([*racks(a=2), *pods]) == {None: 3}


def test_kueues_topology_holds_for_each_replica_of_a_leader_worker_set():
    marks = {f"{KUEUE}podset-required-topology": RACK}
    pods = [pod for index in range(2) for pod in replica_of_leader_worker_set(index, 3, None, marks)]
    result = whole_plan([*racks(a=3, b=3), *pods])
    assert {each.group: each.placed for each in result.groups} == {"default/llm-0": True, "default/llm-1": True}
    assert len({(each.pod[:13], each.node[0]) for each in result.pods}) == 2


def test_kueues_topology_says_nothing_of_a_deployments_pods():
    template = marked("web", None, {f"{KUEUE}podset-required-topology": ZONE})
    assert used([*racks(a=1, b=1), workload("Deployment", "web", template, replicas=2)]) == {"a": 1, "b": 1}


def test_a_mistake_in_a_pod_group_is_an_error_in_a_file_and_stops_only_its_pods_on_a_server():
    broken = pod_group(VOLCANO, minMember="four")
    assert [each.field for each in read([broken])[1] if each.severity == "error"] == ["spec.minMember"]
    live = Harness()
    entry, _ = ServedReader().read(find_kind("PodGroup", VOLCANO), broken)
    live.core.observe(entry.identity, entry.value, 0)
    live.see(*racks(a=2), *gang("volcano", 1, 1)[0], marked("other"))
    assert dict(live.outcomes(5)) == {"g-0": "Unschedulable", "other": "a-0"}


def test_the_live_scheduler_tries_a_group_again_when_its_object_comes_or_changes():
    live, (pods, _) = Harness(), gang("coscheduling", 2, 2)

    def declare(size, now):
        entry, _ = ServedReader().read(find_kind("PodGroup", COSCHEDULING), pod_group(COSCHEDULING, minMember=size))
        live.core.observe(entry.identity, entry.value, now)

    live.see(*racks(a=2), *pods)
    assert all("was not found" in each.message for each in live.actions(5))
    declare(3, 20)
    assert ["2 of 3 exist" in each.message for each in live.actions(20)] == [True, True]
    declare(2, 40)
    assert [type(each) for each in live.actions(40)] == [Bind, Bind]
