"""A group's spec is part of the cluster's state, and annotations are only one source of it."""

from collections import Counter

from kubenear.control.actions import Bind
from kubenear.engine.queries.plan import make_plan
from kubenear.model.identity import GroupKind, Identity
from kubenear.model.network import DeclaredGroup, GroupSpec, NearAnchors, Nearness, NearPeers
from tests.control.test_scheduler import Harness
from tests.support.live import ours
from tests.support.objects import RACK, ZONE, node, pod
from tests.support.offline import engine_for

NODES = [
    node(f"{rack}-{n}", zone=zone, rack=rack, cpu="1")
    for zone, rack, size in (("x", "a", 3), ("x", "b", 2), ("y", "c", 2), ("y", "d", 2))
    for n in range(size)
]


def declared(size, *terms):
    return DeclaredGroup("default", "g", GroupSpec(size, Nearness(terms)))


def planned(group, count, **near):
    engine, pods = engine_for([*NODES, *(pod(f"m{n}", cpu="1", near={"group": "g", **near}) for n in range(count))])
    if group:
        engine.cluster.change(group)
    return make_plan(engine, pods.values())


def racks(plan):
    return Counter(each.node and each.node[0] for each in plan.pods)


def test_a_declared_spec_gives_the_plan_that_the_same_annotations_give():
    for size in (2, 3, 4, 6):
        annotated = planned(None, size, **{"group-size": str(size), "affinity": RACK, "max-distance": "2"})
        assert planned(declared(size, NearPeers(RACK, 2)), size) == annotated


def test_members_wait_for_the_declared_size():
    assert "waits for its members: 2 of 3 exist" in planned(declared(3), 2).groups[0].message


def test_a_members_own_annotations_win_over_the_declaration():
    assert planned(declared(9), 2, **{"group-size": "2"}).ok


def test_the_limit_of_every_term_holds():
    in_one_rack = NearPeers(RACK, 0)
    assert racks(planned(declared(2, in_one_rack), 2)) == {"b": 2}
    assert racks(planned(declared(2, in_one_rack, NearAnchors(((ZONE, "y"),), 0)), 2)) == {"c": 2}
    assert racks(planned(declared(3, in_one_rack, NearAnchors(((ZONE, "y"),), 0)), 3)) == {None: 3}
    assert racks(planned(declared(5, NearPeers(RACK), NearPeers(ZONE, 0)), 5)) == {"a": 3, "b": 2}
    assert racks(planned(declared(6, NearPeers(RACK), NearPeers(ZONE, 0)), 6)) == {None: 6}


def test_the_live_scheduler_tries_a_group_again_when_its_declaration_changes():
    live, identity = Harness(), Identity(GroupKind("example.com", "PodGroup"), "default", "g")
    live.core.observe(identity, declared(3), 0)
    live.see(node("n"), *(ours(f"m{n}", near={"group": "g"}) for n in range(2)))
    assert {outcome for _, outcome in live.outcomes(5)} == {"Unschedulable"}
    live.core.observe(identity, declared(2), 5)
    assert [type(each) for each in live.actions(5)] == [Bind, Bind]
