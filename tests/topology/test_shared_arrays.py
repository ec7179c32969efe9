"""An array that a network caches is shared by every pod, so no caller may write to it."""

import numpy as np
import pytest

from kubenear.topology.arrays import read_only
from tests.support.objects import RACK, ZONE, config_map, matrix, node
from tests.support.offline import engine_for

CACHED = {
    "distances": lambda network: network.distances(RACK, (RACK, 0), "hop_count"),
    "label distances": lambda network: network.label_distances(RACK, (RACK, 0)),
    "families": lambda network: network.families(RACK, "hop_count"),
    "domains of nodes": lambda network: network.domains.level(RACK).of_node,
    "parents": lambda network: network.domains.parents(RACK, ZONE),
}


@pytest.mark.parametrize("name", CACHED)
def test_a_cached_array_cannot_be_written_to(name):
    nodes = [node(f"n{n}", zone="z", rack=f"r{n}") for n in (1, 2)]
    engine, _ = engine_for([*nodes, config_map(matrix(("r1", "r2", 3)))])
    with pytest.raises(ValueError, match="read-only"):
        CACHED[name](engine.cluster.network)[0] = 7


def test_a_read_only_view_shows_what_its_owner_writes():
    owned = np.zeros(2)
    view = read_only(owned)
    owned[1] = 5
    assert view.tolist() == [0, 5]
