"""`within`, several levels, slices, and members that are outside them."""

import json
from collections import Counter

import pytest
from msgspec.structs import replace

import kubenear
from kubenear.control.extender import ExtenderCore
from kubenear.engine.groups.decision import confirm_group, decide_group
from kubenear.engine.groups.diameters import diameter_of, least_diameter
from kubenear.engine.groups.membership import groups_among
from kubenear.engine.queries.group_capacity import measure_room
from kubenear.engine.queries.missing_levels import missing_level_warnings
from kubenear.model.identity import NODE, POD, Identity
from tests.support.objects import HOST, RACK, SWITCH, ZONE, as_list, config_map, matrix, node, owned, pod
from tests.support.offline import engine_for, explain, feasible, inventory_of, nodes_of, plan, whole_plan
from tests.support.small_groups import filled, members, message, per_rack, racks, racks_by_rank, victims

CLIQUE = "nvidia.com/gpu.clique"
FOURS = {"slice-size": "4", "slice-within": RACK}
PAIRS = {"slice-size": "2", "slice-within": RACK}


def placed_on(group, *hosts):
    for member, host in zip(group, hosts, strict=False):
        if host:
            member["spec"]["nodeName"] = host
    return group


def launcher(size, **near):
    (found,) = members(size, 1, near=near, nodeSelector={"pool": "cpu"})
    found["metadata"]["name"] = "launcher"
    return found


def engine_and_group(objects):
    engine, pods = engine_for(objects)
    return engine, next(iter(groups_among(engine.cluster, [each for each in pods.values() if each.pending]).values()))


def test_within_holds_whatever_the_matrix_says():
    touching = config_map(matrix(("a", "b", 0)))
    assert message([touching, *racks(a=2, b=3), *members(4, near={"within": RACK})]) == (
        "needs 4 in one rack; the best, b, holds 3; all would fit without the rule of one rack."
    )


@pytest.mark.parametrize("affinity", [RACK, None])
def test_within_takes_the_tightest_domain_of_a_key_that_is_no_level(affinity):
    cliques = {"a": "x", "b": "y", "c": "y", "d": "y", "e": "x"}
    nodes = [node(f"{rack}-{n}", {CLIQUE: each}, rack=rack, cpu="1") for rack, each in cliques.items() for n in (0, 1)]
    unlabelled = racks(f=9)
    found = per_rack([*nodes, *unlabelled, *members(4, near={"within": CLIQUE, "affinity": affinity})])
    assert found == {"a": 2, "e": 2} or (affinity and set(found) < set("bcd"))
    assert per_rack([*nodes, *unlabelled, *members(5, near={"within": CLIQUE})]).keys() == set("bcd")


def test_within_goes_to_the_domain_nearest_to_an_anchor():
    group = members(2, near={"within": RACK, "affinity": f"{ZONE}=y"})
    assert per_rack([*racks("x", a=2), *racks("y", b=1, c=5), *group]) == {"c": 2}


def test_a_key_that_no_node_carries_is_named():
    assert message([*racks(a=2), *members(2, near={"within": CLIQUE})]) == (
        f"needs its members to share a domain of {CLIQUE}, but no node has that label."
    )


def test_when_the_cluster_is_too_small_the_shape_is_not_blamed():
    assert message([*racks(a=2, b=1), *members(4, near={"within": RACK})]).startswith("needs 4; there is room for 3")


def test_peers_without_a_size_stay_within_the_domain_of_the_first():
    peers = [pod(f"p{n}", cpu="1", near={"group": "g", "within": RACK}) for n in range(3)]
    found = plan([*racks(a=2, b=2), node("bare", cpu="64"), *peers])
    assert [each.node for each in found.values()] == ["a-0", "a-1", None]
    assert "3 node(s) were outside the domain that the pod must share with its peers" in found["p2"].message


def test_a_placed_peers_within_binds_a_newcomer_unless_either_is_outside():
    def allowed(placed, newcomer):
        first = pod("first", on="b-0", near={"group": "g", **placed})
        return feasible(explain("new", [*racks(a=1, b=1), first, pod("new", near={"group": "g", **newcomer})]))

    assert set(allowed({"within": RACK}, {})) == {"b-0"}
    assert set(allowed({"within": RACK}, {"affinity": "none"})) == {"a-0", "b-0"}
    assert set(allowed({"within": RACK, "affinity": "none"}, {"within": RACK})) == {"a-0", "b-0"}
    assert set(allowed({"max-distance": "0"}, {"affinity": "none"})) == {"a-0", "b-0"}


def test_within_needs_peers():
    assert "within refers to peers" in plan([*racks(a=1), pod("p", near={"within": RACK})])["p"].message


def test_a_rollout_starts_in_a_domain_that_will_hold_it_all():
    def replica(revision, number, **options):
        made = pod(f"web-{revision}-{number}", {"pod-template-hash": revision}, cpu="1", **options)
        return owned(made, "ReplicaSet", f"web-{revision}")

    near = {"group-size": "3", "within": RACK}
    old = [replica("old", n, near=near, on=f"a-{n}") for n in range(3)]
    assert per_rack([*racks(a=3, b=1, c=3), *old, replica("new", 0, near=near)]) == {"c": 1}


@pytest.mark.parametrize("affinity", [f"{RACK},{SWITCH}", f"{SWITCH}, {RACK}"])
def test_several_levels_go_from_the_widest_and_the_limit_is_the_widests(affinity):
    leaves = {"a": "xxxyyy", "b": "pqrs"}
    nodes = [
        node(f"{r}-{leaf}{n}", {SWITCH: leaf}, rack=r, cpu="1") for r in leaves for n, leaf in enumerate(leaves[r])
    ]
    result = whole_plan([*nodes, *members(4, near={"affinity": affinity, "max-distance": "0"})])
    assert sorted(Counter(each.node[:3] for each in result.pods).values()) == [1, 3]
    assert (result.groups[0].level, result.groups[0].domains, result.groups[0].optimal) == (RACK, ("a",), True)


def test_hostname_as_the_last_level_fills_the_fewest_hosts():
    nodes = [node(f"a-{n}", rack="a", cpu=cpu) for n, cpu in enumerate("2853")]
    found = plan([*nodes, *members(13, near={"affinity": f"{RACK},{HOST}"})])
    assert Counter(nodes_of(found).values()) == {"a-1": 8, "a-2": 5}


def test_slices_are_whole_even_if_that_takes_more_racks():
    assert racks_by_rank([*racks(a=7, b=5, c=4), *members(12, near=FOURS)]) == "aaaabbbbcccc"


def test_a_last_short_slice_is_a_slice_and_its_rack_is_entered_once():
    assert racks_by_rank([*racks(a=7, b=5), *members(11, near=FOURS)]) == "bbbbaaaaaaa"
    assert message([*racks(a=6, b=6), *members(11, near=FOURS)]) == (
        "needs 11, with each 4 in one rack; that leaves room for 10; all would fit without slices."
    )


def test_slices_at_three_levels():
    shape = {"slice-size": "2,4,8", "slice-within": f"{HOST},{RACK},{ZONE}", "affinity": None}
    sizes = {"x": {"a": "33", "b": "31"}, "y": {"c": "5", "d": "23"}}
    nodes = [
        node(f"{rack}-{n}", zone=zone, rack=rack, cpu=cpu)
        for zone, inside in sizes.items()
        for rack, hosts in inside.items()
        for n, cpu in enumerate(hosts)
    ]
    assert racks_by_rank([*nodes, *members(12, near=shape)]) == "ccccddddaaaa"


def test_a_replacement_rejoins_its_slice_or_waits_and_holds_up_no_other():
    group = placed_on(members(4, near=PAIRS), "a-0", None, "b-0", None)
    found = plan([*racks(a=1, b=2, c=4), *group])
    assert nodes_of(found) == {"g1": None, "g3": "b-1"}
    assert "were outside the domain that the pod must share with its slice" in found["g1"].message
    (reason,) = next(
        each for each in explain("g1", [*racks(a=1, b=2, c=4), *group]).nodes if each.name == "c-0"
    ).reasons
    assert reason.detail == "is in rack c, and the others of ranks 0 to 1 are in a"


def test_a_missing_member_moves_no_other_into_another_slice():
    group = placed_on(members(6, near=PAIRS), "a-0", None, "b-0", None, "c-0", "c-1")
    del group[1]
    assert nodes_of(plan([*racks(a=2, b=2, c=3), *group])) == {"g3": "b-1"}


def test_the_first_of_a_lost_slice_goes_where_the_rest_can_follow():
    group = placed_on(members(8, near=FOURS)[:5], "a-0", "a-1", "a-2", "a-3")
    assert per_rack([*racks(a=5, b=3, c=4), *group]) == {"c": 1}


def test_a_replacement_with_a_generated_name_fills_the_slice_that_is_short():
    group = placed_on(members(4, near=PAIRS), "a-0", "b-0", "b-1")
    for member, suffix in zip(group, ("zz", "bb", "xx", "cc"), strict=True):
        owned(member, "Job", "job")["metadata"]["name"] = f"job-{suffix}"
    assert per_rack([*racks(a=2, b=3), *group]) == {"a": 1}


def test_peers_without_a_size_keep_their_slices_one_by_one():
    peers = [pod(f"p-{n}", cpu="1", near={"group": "g", **PAIRS}) for n in (0, 2, 3, 1)]
    nodes = [node(f"n{n}", rack="ab"[n % 2], cpu="1") for n in range(4)]
    assert nodes_of(plan([*nodes, *peers])) == {"p-0": "n0", "p-1": "n2", "p-2": "n1", "p-3": "n3"}


def test_a_group_evicts_only_where_its_slices_are_then_whole():
    nodes = [*racks(a=3, c=1), *filled(racks(b=2))]
    assert victims([*nodes, *members(4, near=PAIRS, priority=5)]) == ["on-b-0", "on-b-1"]


def test_a_launcher_off_the_fabric_is_named_and_affinity_none_lets_the_group_start():
    nodes, workers = [*racks(a=4), node("cpu", {"pool": "cpu"})], members(5, 4, near={"max-distance": "0", **FOURS})
    assert message([*nodes, *workers, launcher(5)]).endswith(
        "but launcher fits only on nodes that are in no rack; "
        "with scheduler.topology/affinity: none on it, the group would fit."
    )
    result = whole_plan([*nodes, *workers, launcher(5, affinity="none")])
    assert {each.pod: each.distance for each in result.pods if each.node == "cpu"} == {"default/launcher": None}
    (group,) = result.groups
    assert (group.placed, group.domains, group.optimal, group.ring_crossings[RACK]) == (True, ("a",), True, 0)


@pytest.mark.parametrize("asked", ["g2", "launcher"])
def test_the_fix_for_any_member_patches_the_launcher(asked, tmp_path):
    objects = [*racks(a=4), node("cpu", {"pool": "cpu"}, rack="z"), *members(5, 4, near={"within": RACK}), launcher(5)]
    (tmp_path / "all.json").write_text(json.dumps(as_list(objects)))
    found = kubenear.explain(asked, files=[tmp_path / "all.json"])
    assert "launcher fits only on nodes away from the others'" in found.cause.summary
    assert found.fixes[0].object == "Pod/default/launcher"
    assert [each["value"] for each in found.fixes[0].patch] == ["none"]


def test_a_member_that_only_lacks_room_beside_the_others_is_not_blamed():
    group = members(5, near={"max-distance": "0"})
    group[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "900m"
    assert "the best place, rack a, holds 4" in message([*racks(a=4, b=1), *group])


def test_an_outside_member_is_part_of_the_all_or_nothing():
    assert "there is room for 4" in message([*racks(a=4), *members(5, 4), launcher(5, affinity="none")])


def test_the_domains_leave_room_for_an_outside_member():
    nodes = [node("a-0", {"pool": "cpu"}, rack="a", cpu="2"), *racks(b=3)]
    assert per_rack([*nodes, *members(2)]) == {"a": 2}
    assert per_rack([*nodes, *members(3, 2), launcher(3, affinity="none")]) == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("near", "total", "largest"),
    [(FOURS, 11, [7, 11]), ({"within": ZONE}, 12, [7, 12]), ({"within": RACK}, 7, [7]), ({}, 15, [7, 12, 15])],
)
def test_room_is_counted_in_the_pods_shape(near, total, largest):
    engine, group = engine_and_group([*racks("x", a=7, b=5), *racks("y", c=3), *members(2, near=near)])
    room = measure_room(engine, group.members[0], None)
    assert (room.pods, [each.pods for each in room.groups]) == (total, largest)


def test_an_answer_from_an_earlier_state_is_confirmed_only_in_shape():
    found_before = {f"default/g{rank}": f"{'ab'[rank // 2]}-{rank % 2}" for rank in range(4)}

    def confirmed(*nodes):
        engine, group = engine_and_group([*nodes, pod("rival", cpu="1", on="a-1"), *members(4, near=PAIRS)])
        decided = confirm_group(engine, group, found_before, None)
        return decided and [decision.node for _, decision in decided.decisions]

    assert confirmed(*racks(a=3, b=3)) == ["a-0", "a-2", "b-0", "b-1"]
    assert confirmed(*racks(a=2, b=3)) is None
    assert confirmed(*racks(a=3, b=1), node("b-1", rack="moved")) is None


def test_the_diameter_of_a_decision_and_the_least_once_other_pods_have_left():
    engine, group = engine_and_group([*racks("x", a=2), *racks("y", b=1), pod("old", cpu="1", on="a-0"), *members(2)])
    assert diameter_of(engine.cluster, group, decide_group(engine, group)) == 2
    engine.cluster.set_pod("default/old", None)
    assert least_diameter(engine, group) == 0


def test_a_level_that_no_node_carries_is_warned_of():
    engine, pods = engine_for([node("n"), *members(3)])
    (warning,) = missing_level_warnings(engine.cluster, pods.values())
    assert warning.message.startswith(f"no node has the label {RACK}, so default/g0 and 2 other pods cannot")
    engine, pods = engine_for([*racks(a=1), *members(3)])
    assert missing_level_warnings(engine.cluster, pods.values()) == []


@pytest.mark.parametrize("near", [{"within": RACK}, PAIRS])
def test_the_extender_keeps_a_peer_in_the_domain_and_has_it_wait_for_one_in_flight(near):
    inventory = inventory_of([*racks(a=2, b=1), *(pod(f"p-{n}", near={"group": "g", **near}) for n in range(2))])
    core, names, (first, second) = ExtenderCore(None), ["a-0", "a-1", "b-0"], inventory.pods
    for each in inventory.nodes:
        core.observe(Identity(NODE, "", each.name), each)
    assert core.filter(first, names, (), now=0) == {}
    assert core.awaited(second, now=0).pod is first
    core.observe(Identity(POD, first.namespace, first.name), replace(first, node="a-1"))
    assert core.filter(second, names, (), now=1).keys() == {"b-0"}


def test_sizes_that_do_not_divide_tie_the_wide_slices_together():
    shape = {"slice-size": "2,3", "slice-within": f"{HOST},{RACK}"}
    nodes = [node(f"{rack}-{n}", rack=rack, cpu="2") for rack, count in (("a", 2), ("b", 3)) for n in range(count)]
    assert racks_by_rank([*nodes, *members(10, near=shape)]) == "bbbbbbaaaa"
    assert "that leaves room for 4" in message([*nodes[:4], *members(6, near=shape)])


def test_a_slice_larger_than_the_group_holds_all_of_it():
    shape = {"slice-size": "999999997,999999998,999999999", "slice-within": f"{RACK},{RACK},{RACK}"}
    assert racks_by_rank([*racks(a=2, b=3), *members(3, near=shape)]) == "bbb"
