"""Choosing domains without a search, for identical members that only have to fit on their nodes.

For those, a set of domains holds the group exactly if its room adds up to the group's size. Most groups then fit in
one domain, or in one *family*: domains that are equally far from each other and from any other, such as the racks of
one spine. Where that is so, the least diameter and the fewest domains follow from sums alone.
"""

from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec, measured
from kubenear.engine.groups.solver.holes import Holes
from kubenear.engine.groups.solver.partitions import sum_by_cell
from kubenear.engine.groups.solver.step_limit import Steps


class Counted(NamedTuple):
    """Domains that are proven to have the least diameter, and to be the fewest that have it."""

    domains: Rows
    diameter: float


def select_by_counting(distance_spec: DistanceSpec, holes: Holes, need: int, budget: Steps) -> Counted | None:
    """The best domains for a group with no member placed. None proves nothing, except that one domain is too few."""
    room = holes.room
    if room[-1]:
        return None  # Some nodes are in no domain.
    enough_alone = (room >= need).nonzero()[0]
    if len(enough_alone):
        return Counted(enough_alone.take(holes.best_first(enough_alone)[:1]), 0)
    domains = room.nonzero()[0]
    rooms = room.take(domains)
    families = distance_spec.network.families(distance_spec.level, distance_spec.metric).take(domains)
    if np.bincount(families - families.min(initial=0), rooms).max(initial=0) < need:
        return None

    table = measured(distance_spec, domains, budget)
    family_count = len(table.between)
    large_enough = (sum_by_cell(rooms, table.family, family_count) >= need).nonzero()[0]
    diameters = table.between.diagonal().take(large_enough)
    diameter = float(diameters.min())
    between_families = table.between[~np.eye(family_count, dtype=np.bool_)]
    if diameter > distance_spec.limit or diameter >= between_families.min(initial=np.inf):
        return None

    pools = {family: domains[table.family == family] for family in large_enough[diameters == diameter].tolist()}
    # With equally many domains at equal distances, the sums of distances tie, and the label distances come next.
    ranks = {
        family: (_fewest_for(need, room.take(pool)), table.labels.item(family, family))
        for family, pool in pools.items()
    }
    best_rank = min(ranks.values())
    found = [holes.cheapest([(pools[family], rank[0])], need) for family, rank in ranks.items() if rank == best_rank]
    _, chosen = min(found, key=lambda cost_and_domains: cost_and_domains[0])
    return Counted(chosen, diameter)


def _fewest_for(need: int, rooms: Ints) -> int:
    return int(np.sort(rooms)[::-1].cumsum().searchsorted(need)) + 1
