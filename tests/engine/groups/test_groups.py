"""Who is in a group, when it waits, what it evicts, and what it is told."""

import json
import random
from collections import Counter

import pytest

from kubenear.engine.groups.solver import candidate_domains, min_diameter
from kubenear.engine.queries.plan import make_plan
from tests.support.objects import HOST, RACK, REQUIRED, ZONE, config_map, make, matrix, node, owned, pod, workload
from tests.support.offline import engine_for, explain, nodes_of, plan, whole_plan
from tests.support.random_groups import instance
from tests.support.small_groups import filled, members, message, per_rack, racks, victims


def test_the_smallest_hole_that_holds_the_group_is_taken():
    assert per_rack([*racks(a=19, b=10, c=10), *members(20)]) == {"b": 10, "c": 10}
    assert per_rack([*racks("x", a=2, b=2, c=2, d=2), *racks("y", e=5, f=4), *members(8)]).keys() == {"e", "f"}


def test_scores_choose_between_equal_racks_and_among_their_nodes():
    tainted = node("a-0", rack="a", taints=[{"key": "k", "effect": "PreferNoSchedule"}])
    assert per_rack([tainted, node("b-0", rack="b"), *members(2)]) == {"b": 2}
    assert set(nodes_of(plan([node("x", rack="a"), node("y", rack="a"), *members(2)])).values()) == {"x", "y"}


def test_a_group_that_does_not_fit_holds_nothing_even_if_it_was_nominated():
    group = [each | {"status": {"nominatedNodeName": "a-0"}} for each in members(3)]
    assert per_rack([*racks(a=2), *group, *members(2, group="h")]) == {None: 3, "a": 2}


def test_a_group_queues_at_its_highest_priority():
    first, second = members(2)
    second["spec"]["priority"] = 9
    assert nodes_of(plan([*racks(a=2), pod("rival", cpu="1", priority=5), first, second]))["rival"] is None


def test_more_members_than_the_size_are_placed_as_far_as_they_fit():
    result = whole_plan([*racks(a=3, b=1), *members(2, count=5, near={"max-distance": "0"})])
    assert Counter(bool(each.node) for each in result.pods) == {True: 3, False: 2}
    assert (result.groups[0].placed, result.groups[0].domains) == (True, ("a",))


def test_of_unlike_members_those_that_make_up_the_size_are_found():
    large, *small = members(3, count=4)
    large["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3"
    assert nodes_of(plan([node("n", rack="a", cpu="3"), large, *small])) == {
        "g0": None,
        "g1": "n",
        "g2": "n",
        "g3": "n",
    }


def test_once_a_member_is_placed_nobody_waits_and_its_domain_counts():
    placed, pending = members(8, count=2)
    placed["spec"]["nodeName"] = "a-0"
    result = whole_plan([*racks("x", a=1, b=4), *racks("y", c=1), placed, pending])
    assert (result.groups[0].domains, result.groups[0].optimal, result.pods[0].distance) == (("a", "b"), True, 1)


@pytest.mark.parametrize(
    ("phase", "job", "placed"), [("Succeeded", "j", True), ("Failed", "j", False), ("Succeeded", "earlier", False)]
)
def test_a_member_of_the_same_job_that_has_succeeded_counts_as_placed(phase, job, placed):
    done, pending = members(2)
    done = owned(done, "Job", job) | {"status": {"phase": phase}}
    assert whole_plan([*racks(a=2), done, owned(pending, "Job", "j")]).groups[0].placed == placed


def revision(pods, digest, nodes=()):
    for number, each in enumerate(pods):
        owned(each, "ReplicaSet", f"web-{digest}")["metadata"] |= {
            "name": f"{digest}{number}",
            "labels": {"pod-template-hash": digest},
        }
        each["spec"] |= {"nodeName": nodes[number]} if nodes else {}
    return pods


def test_a_rollouts_first_pods_go_where_all_will_fit_or_wait_for_old_ones_that_are_leaving():
    tight = {"max-distance": "0"}
    old, new = (
        revision(members(3, near=tight), "old", ["a-0", "a-1", "a-2"]),
        revision(members(3, 1, near=tight), "new"),
    )
    assert per_rack([*racks(a=3, b=1, c=3), *old, *new]) == {"c": 1}
    assert per_rack([*racks(a=3, b=1), *old, *new]) == {"b": 1}
    old[0]["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    assert message([*racks(a=3, b=1), *old, *new]).startswith("waits for the pods that it replaces to leave")


def test_pending_pods_of_two_revisions_are_two_groups():
    result = whole_plan([*racks(a=9), *revision(members(3, 2), "old"), *revision(members(3, 2), "new")])
    assert ["2 of 3 exist; a Deployment needs" in each.message for each in result.groups] == [True, True]


def test_without_a_bare_key_a_group_is_still_all_or_nothing():
    anchored = {"affinity": f"{RACK}=b", "max-distance": "0"}
    assert per_rack([*racks(a=9, b=2), *members(2, near=anchored)]) == {"b": 2}
    assert message([*racks(a=9, b=2), *members(3, near=anchored)]).startswith(
        "needs 3; there is room for 2, and then g2"
    )
    small, large = members(2, near={"affinity": None})
    large["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4"
    assert nodes_of(plan([node("x", cpu="4"), node("y", cpu="1"), small, large])) == {"g0": "y", "g1": "x"}


def test_a_member_that_states_no_rule_takes_the_groups():
    launcher = pod("launcher", cpu="2", near={"group": "g", "group-size": "3"})
    workers = members(3, count=2, near={"max-distance": "0"})
    assert per_rack([*racks(a=2, b=2), node("b-big", rack="b", cpu="2"), launcher, *workers]) == {"b": 3}


def test_nodes_in_no_domain_are_a_last_resort():
    assert per_rack([node("bare", cpu="9"), *racks(a=1, b=1), *members(2)]) == {"a": 1, "b": 1}
    (group,) = whole_plan([node("bare", cpu="9"), *racks(a=1), *members(2)]).groups
    assert (group.placed, group.diameter, group.optimal) == (True, None, False)


def test_members_that_want_only_each_other_start_one_place_as_they_would_one_by_one():
    together = {"podAffinity": {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "g"}}}]}}
    group = members(4, labels={"app": "g"}, affinity=together)
    assert per_rack([*racks("x", a=2), *racks("y", b=3), *racks("z", c=1, d=1, e=2), *group]).keys() == {"c", "d", "e"}
    assert message([*racks("x", a=2), *racks("y", b=2), *group]).startswith("needs 4; there is room for 2")


def claim(name, storage_class="disk", modes=("ReadWriteOnce",)):
    spec = {"storageClassName": storage_class, "accessModes": list(modes), "resources": {"requests": {"storage": "1"}}}
    return make("PersistentVolumeClaim", name, spec=spec)


DISK = make("StorageClass", "disk", provisioner="example.com/disk", volumeBindingMode="WaitForFirstConsumer")


def test_attach_limits_count_between_members():
    limits = [
        make("CSINode", name, spec={"drivers": [{"name": "example.com/disk", "allocatable": {"count": n}}]})
        for name, n in (("a-0", 1), ("b-0", 3))
    ]
    group = workload("StatefulSet", "db", members(3)[0], replicas=3, volumeClaimTemplates=[claim("data")])
    assert per_rack([node("a-0", rack="a"), node("b-0", rack="b", cpu="9"), DISK, *limits, group]) == {"b": 3}


def test_a_shared_claim_that_has_no_volume_yet_keeps_its_users_on_one_node():
    group = members(2, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "shared"}}])
    storage = [DISK, claim("shared", modes=["ReadWriteMany"])]
    assert per_rack([*racks(a=2), node("b-0", rack="b"), *storage, *group]) == {"b": 2}
    assert "shared is being provisioned for a-0" in message([*racks(a=2), *storage, *group])
    assert "ReadWriteOncePod" in message(
        [node("n", rack="a"), DISK, claim("shared", modes=["ReadWriteOncePod"]), *group]
    )


def test_volumes_that_claims_of_different_sizes_compete_for_are_shared_out():
    def volume(name, size, host):
        terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]}]
        spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
        return make("PersistentVolume", name, spec=spec | {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})

    local = make(
        "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer"
    )
    objects = [node("a-0", rack="a"), node("b-0", rack="b"), local]
    objects += [volume("x", "9", "a-0"), volume("y", "1", "a-0"), volume("z", "9", "b-0"), volume("w", "1", "a-0")]
    for each, size in zip(members(3), "981", strict=True):
        name = each["metadata"]["name"]
        each["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
        objects += [each, claim(name, "local")]
        objects[-1]["spec"]["resources"]["requests"]["storage"] = size
    assert per_rack(objects) == {"a": 2, "b": 1}


def test_a_group_evicts_only_if_that_makes_room_for_all_of_it():
    cluster = [*filled(racks(a=2)), *filled(racks(b=1), priority=9)]
    assert victims([*cluster, *members(2, priority=5)]) == ["on-a-0", "on-a-1"]
    assert message([*cluster, *members(3, priority=5)]).endswith("evicting pods of lower priority would not help.")


def test_a_group_evicts_only_below_its_lowest_and_never_merely_to_get_nearer():
    high, low = members(2, priority=9)
    low["spec"]["priority"] = 3
    assert victims([*filled(racks(a=2), priority=3), high, low]) == []
    assert per_rack([*filled(racks(a=2)), *racks(b=1, c=1), high, low]) == {"b": 1, "c": 1}


def test_of_equally_near_places_a_group_evicts_where_it_does_least_harm():
    budget = make("PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"app": "db"}}})
    guarded, dear = filled(racks(a=2), labels={"app": "db"}), filled(racks(b=2), priority=2)
    group = members(2, priority=5)
    assert victims([budget, *guarded, *dear, *filled(racks(c=2), priority=1), *group]) == ["on-c-0", "on-c-1"]
    result = whole_plan([*filled(racks(a=2)), *filled(racks(b=2))[:3], *group])
    assert [(each.node, each.preemption.victims) for each in result.pods] == [(None, ("default/on-b-0",)), (None, ())]
    assert not result.groups[0].placed


def test_a_victim_that_a_later_eviction_makes_needless_is_spared():
    residents = [pod("small", cpu="1", on="n"), pod("large", cpu="3", on="n", priority=1)]
    assert victims([node("n", rack="a"), *residents, *members(2, priority=5)]) == ["large"]


@pytest.mark.parametrize(
    ("objects", "told"),
    [
        (members(4, count=3), "waits for its members: 3 of 4 exist."),
        (
            members(5, near={"max-distance": "1"}),
            "needs 5 within distance 1; the best place, zone x, holds 4; distance 2 would do.",
        ),
        (
            members(4, near={"max-distance": "0"}),
            "needs 4 within distance 0; the best place, rack a, holds 3; distance 1 would do.",
        ),
        (members(7), "needs 7; there is room for 6, and then g6 finds: 6 Insufficient cpu."),
        (members(2, cpu="2"), "needs 2, and not one fits: 6 Insufficient cpu."),
        (
            [*members(2, count=1), members(3)[1]],
            'has members that disagree on scheduler.topology/group-size ("2" on g0; "3" on g1); give them all',
        ),
        (
            [members(2)[0], pod("g1", near={"group": "g"})],
            'has members that disagree on scheduler.topology/group-size ("2" on g0; none on g1)',
        ),
        (
            [members(2)[0], members(2, near={"affinity": ZONE})[1]],
            "has members that disagree on scheduler.topology/affinity",
        ),
        (
            [members(2, near={"max-distance": "1"})[0], members(2, near={"max-distance": "2"})[1]],
            "has members that disagree on scheduler.topology/max-distance",
        ),
        (
            [members(2)[0], members(2, schedulingGates=[{"name": "example.com/hold"}])[1]],
            "needs 2, but g1 cannot be placed: waiting for scheduling gates",
        ),
        (
            [members(2)[0], members(2, near={"max-distance": "x"})[1]],
            "needs 2, but g1 cannot be placed: scheduler.topology/max-distance",
        ),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "",
)
def test_a_group_that_is_not_placed_is_told_why(objects, told):
    assert message([*racks("x", a=3, b=1), *racks("y", c=2), *objects]).startswith(told)


def test_a_size_needs_a_group_or_a_controller():
    assert "set scheduler.topology/group" in plan([node("n"), pod("p", near={"group-size": "2"})])["p"].message


def test_a_search_that_runs_out_of_steps_says_so_and_claims_nothing(monkeypatch):
    objects = instance("mixed", 1423).objects()
    assert whole_plan(objects).groups[0].placed
    monkeypatch.setattr(candidate_domains, "_STEPS_FOR_ONE_SET", 20)
    assert "may fit, but the search gave up" in message(objects)


def test_without_a_proof_there_is_a_lower_bound_and_the_same_answer_each_time(monkeypatch):
    monkeypatch.setattr(min_diameter, "_PROOF_STEPS", 0)
    far = [(f"r{a}", f"r{b}", random.Random(a * 60 + b).randint(1, 99), "ms") for a in range(60) for b in range(a)]
    objects = [config_map(matrix(*far)), *racks(**{f"r{n}": 1 for n in range(60)}), *members(14)]
    (group,) = whole_plan(objects).groups
    assert (group.placed, group.optimal, group.diameter_at_least < group.diameter) == (True, False, True)
    assert whole_plan(objects).groups == (group,)


def test_explain_gives_a_member_the_node_of_the_plan_with_the_others_in_place():
    objects = [*racks(a=3, b=2, c=1), *members(2)]
    explanation = explain("g1", objects)
    assert (explanation.node, explanation.best) == (plan(objects)["g1"].node, ("b-1",))
    assert explanation.group == whole_plan(objects).groups[0]
    assert [each.name for each in explanation.nodes if not each.feasible] == ["b-0"]
    assert "needs 7" in explain("g1", [*racks(a=3), *members(7)]).message


def test_the_json_has_the_groups(kubenear):
    result = kubenear("plan", "-o", "json", objects=[*racks(a=1, b=1), *members(2), *members(2, group="h")])
    keys = "group", "placed", "diameter", "domains", "optimal"
    found = [[each[key] for key in keys] for each in json.loads(result.stdout)["groups"]]
    assert (result.exit_code, found) == (
        1,
        [["default/g", True, 1, ["a", "b"], True], ["default/h", False, None, [], False]],
    )


def test_a_group_with_a_max_distance_that_no_node_takes_is_told_why():
    group = members(2, near={"max-distance": "1"}, nodeSelector={"no": "where"})
    assert message([*racks(a=2), *group]) == (
        "needs 2 within distance 1, and not one fits: 2 node(s) didn't match Pod's node affinity/selector."
    )


def test_a_plan_takes_every_nomination_from_a_group_that_loses_one_to_a_higher_priority():
    group = [each | {"status": {"nominatedNodeName": f"a-{n}"}} for n, each in enumerate(members(2, priority=5))]
    engine, pods = engine_for([*filled(racks(a=2)), *group, pod("urgent", cpu="1", priority=9)])
    assert make_plan(engine, [pods["default/urgent"]]).pods[0].preemption
    assert engine.cluster.nominees == {}
