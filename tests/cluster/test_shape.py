"""Ranks, `within` and slices under `kubenear run`, with a real API server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.control_plane import until
from tests.support.live import node_of, ours, waiting
from tests.support.objects import HOST, RACK, ZONE, node, pod
from tests.support.random_fabrics import entries, fabric
from tests.support.small_groups import racks


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_ranks_enter_each_zone_rack_and_host_once(plane, start, seed):
    case = fabric(seed, ours)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(plane.create, case.objects))
    start()
    plane.create(*case.members)

    def nodes_by_rank():
        found = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in plane.pods().values()}
        nodes = [found[name] for name in case.in_rank_order]
        return all(nodes) and nodes

    walk = [case.labels[name] for name in until(nodes_by_rank, "every member's binding")]
    for key in (ZONE, RACK, HOST):
        assert entries(walk, key) == len({labels[key] for labels in walk})


def test_a_replacement_waits_for_room_in_its_slices_rack(plane, start):
    near = {"group": "g", "group-size": "4", "slice-size": "2", "slice-within": RACK}
    plane.create(*racks(a=2, b=2, c=1))
    start()
    plane.create(*(ours(f"g-{rank}", cpu="1", near=near) for rank in range(4)))
    nodes = [node_of(plane, pod(f"g-{rank}")) for rank in range(4)]
    assert [name[0] for name in nodes] == list("aabb")

    plane.delete(pod("g-3"))
    plane.create(pod("rival", cpu="1", on=nodes[3]), ours("g-3", cpu="1", near=near))
    assert waiting(plane, pod("g-3"), "outside the domain that the pod must share with its slice")
    plane.create(node("b-9", rack="b"))
    assert node_of(plane, pod("g-3")) == "b-9"
