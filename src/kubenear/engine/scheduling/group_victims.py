"""Victims counted by whole groups.

The *harm* of some evictions is the number of pods evicted, plus the members left in the groups that they break.
On each node, every choice of the groups to break is tried as one more order of return: first the members of the other
groups, then the pods with no group, in kube-scheduler's order, and last the members of the groups to break.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.scheduling.decision import Eviction
from kubenear.engine.scheduling.reprieve import (
    PRIORITY_SUM,
    TOP_PRIORITY,
    VICTIMS,
    VIOLATIONS,
    ReturnOrder,
    Victims,
    overdraws_a_budget,
    reprieve,
)
from kubenear.engine.scheduling.running_groups import NO_GROUP
from kubenear.engine.scheduling.victims import VictimTable
from kubenear.model.pod import Pod

_MOST_GROUPS_TRIED = 8
"""On one node. Its larger groups are always spared if they can be, the largest first."""
_MOST_RETURNS = 40_000
"""Fewer groups are tried on each node if more pods than this would be put back in all."""
_SPARED, _WITHOUT_GROUP, _TO_BREAK = range(3)


class Harm(NamedTuple):
    """What a set of evictions costs, in the order in which sets are compared. Less is better."""

    violations: int
    top_priority: float
    pods: int
    """Those evicted, and those left in the groups broken."""
    groups: int
    victims: int


class Choices(NamedTuple):
    """Several sets of victims for each position of a ReturnOrder. Each set has a position of its own in `victims`."""

    origins: Rows
    """For each set, its position in that order."""
    victims: Victims
    groups: Rows
    group_sizes: Ints
    """These two are by victim."""

    def without_group(self) -> Ints:
        """For each set, how many of its victims are in no group."""
        return np.bincount(self.victims.positions[self.groups == NO_GROUP], minlength=len(self.origins))

    def breaks(self) -> tuple[Rows, Rows, Ints]:
        """Once for each set and each group that it breaks: the set, the group and the group's size."""
        members = self.group_sizes.nonzero()[0]
        sets, groups = self.victims.positions.take(members), self.groups.take(members)
        _, first = np.unique(sets * (groups.max(initial=0) + 1) + groups, return_index=True)
        return sets.take(first), groups.take(first), self.group_sizes.take(members).take(first)


def harm_of(table: VictimTable, victims: Sequence[Pod]) -> Harm:
    """The victims must still be on their nodes."""
    slots = table.slots_of(victims)
    groups, sizes = table.groups.with_sizes(table.records["group"][slots])
    size_of_group = dict(zip(groups[sizes > 0].tolist(), sizes[sizes > 0].tolist(), strict=True))
    return Harm(
        violations=int(overdraws_a_budget(table, slots, np.zeros_like(slots)).sum()),
        top_priority=max((pod.priority for pod in victims), default=-np.inf),
        pods=int((groups == NO_GROUP).sum()) + sum(size_of_group.values()),
        groups=len(size_of_group),
        victims=len(victims),
    )


def least_harmful(
    table: VictimTable, filters: list[Filter], order: ReturnOrder, top_priority: int, evicted: Iterable[Pod]
) -> Eviction | None:
    """The best eviction on nodes that each have one with this top priority. None if no group could lose a member."""
    groups, sizes = table.groups.with_sizes(table.records["group"][order.slots], evicted)
    if (groups == NO_GROUP).all():
        return None
    choices = choices_of_victims(table, filters, order, groups, sizes, top_priority)
    costs, set_count = choices.victims.costs, len(choices.origins)
    sets, _, broken_sizes = choices.breaks()
    harm = choices.without_group() + np.bincount(sets, broken_sizes, set_count)
    criteria = [costs[VIOLATIONS], costs[TOP_PRIORITY], harm, np.bincount(sets, minlength=set_count)]
    best = costs[VICTIMS].nonzero()[0]
    for criterion in (*criteria, *costs[PRIORITY_SUM:]):
        cost = criterion.take(best)
        best = best.compress(cost == cost.min())
    slots = choices.victims.slots[choices.victims.positions == best[0]]
    node = table.nodes.names[order.rows[choices.origins[best[0]]]]
    return Eviction(node, tuple(table.pods[slot] for slot in slots.tolist()))


def choices_of_victims(
    table: VictimTable, filters: list[Filter], order: ReturnOrder, groups: Rows, sizes: Ints, top_priority: int
) -> Choices:
    """kube-scheduler's victims at each position, and those for each choice of the groups to break.

    `groups` and `sizes` are by slot of `order`. Pods above `top_priority` return before the others.
    """
    pod_counts = np.bincount(order.positions, minlength=len(order.rows))
    nominee_counts = np.bincount([position for position, _ in order.nominees], minlength=len(order.rows))
    places, group_counts = _places_by_size(order, groups, sizes)
    has_choice = (np.bincount(order.positions[groups != NO_GROUP], minlength=len(order.rows)) > 0) & (pod_counts > 1)
    for tried in range(_MOST_GROUPS_TRIED, -1, -1):
        set_counts = 1 + has_choice * (1 << np.minimum(group_counts, tried))
        if set_counts @ (pod_counts + nominee_counts) <= _MOST_RETURNS:
            break

    origins, set_numbers = _repeated(set_counts)
    positions, pods = _pods_at(order, origins)
    # Set 0 of a node is kube-scheduler's. In set n, the bits of n - 1 say which of its groups are to be broken.
    numbers, places, groups, sizes = set_numbers.take(positions), places.take(pods), groups.take(pods), sizes.take(pods)
    is_to_break = (sizes == 0) | ((numbers - 1) >> np.minimum(places, tried) & 1 == 1)
    turns = np.where(groups == NO_GROUP, _WITHOUT_GROUP, np.where(is_to_break, _TO_BREAK, _SPARED))
    slots, violating = order.slots.take(pods), order.violating.take(pods)
    may_go = table.records["priority"][slots] <= top_priority
    is_reordered = may_go & (numbers > 0)
    in_order = np.lexsort((-places * is_reordered, turns * is_reordered, may_go, ~violating, positions))

    nominees = _nominees_at(order, origins)
    returns = ReturnOrder(order.rows.take(origins), nominees, slots.take(in_order), positions, violating.take(in_order))
    victims = reprieve(table, filters, returns)
    distinct, first = np.unique(slots, return_index=True)
    of_victims = first.take(distinct.searchsorted(victims.slots))
    return Choices(origins, victims, groups.take(of_victims), sizes.take(of_victims))


def with_room_for(order: ReturnOrder, pod: Pod, most: Ints) -> tuple[ReturnOrder, Ints]:
    """An order that has each node once for each number of such pods, from 1 to its `most`; and those numbers.

    All of the pods but one count as nominated to the node, so the victims there make room for them all.
    """
    origins, others = _repeated(most)
    positions, pods = _pods_at(order, origins)
    nominees = _nominees_at(order, origins) + [(position, pod) for position in _repeated(others)[0].tolist()]
    slots, violating = order.slots.take(pods), order.violating.take(pods)
    return ReturnOrder(order.rows.take(origins), nominees, slots, positions, violating), others + 1


def _pods_at(order: ReturnOrder, origins: Rows) -> tuple[Rows, Rows]:
    """For new positions that each repeat one of the order's: each pod's new position, and its index in the order."""
    counts = np.bincount(order.positions, minlength=len(order.rows))
    positions, offsets = _repeated(counts.take(origins))
    return positions, (counts.cumsum() - counts).take(origins).take(positions) + offsets


def _repeated(counts: Ints) -> tuple[Rows, Rows]:
    """Each index as many times as its count, and for each of those which of the repetitions it is, from 0."""
    indexes = np.arange(len(counts)).repeat(counts)
    return indexes, np.arange(len(indexes)) - (counts.cumsum() - counts).take(indexes)


def _nominees_at(order: ReturnOrder, origins: Rows) -> list[tuple[int, Pod]]:
    """The order's nominees for new positions, given the position in it that each of those repeats."""
    by_position: defaultdict[int, list[Pod]] = defaultdict(list)
    for position, pod in order.nominees:
        by_position[position].append(pod)
    if not by_position:
        return []
    return [(position, pod) for position, origin in enumerate(origins.tolist()) for pod in by_position[origin]]


def _places_by_size(order: ReturnOrder, groups: Rows, sizes: Ints) -> tuple[Rows, Ints]:
    """For each slot, its group's place among the unbroken ones of its node, the smallest at 0. For each node, how many.

    A pod of no such group has place 0.
    """
    members = sizes.nonzero()[0]
    members = members.take(np.lexsort((groups.take(members), sizes.take(members), order.positions.take(members))))
    positions = order.positions.take(members)
    is_first = (np.diff(positions, prepend=-1) != 0) | (np.diff(groups.take(members), prepend=NO_GROUP) != 0)
    counts = np.bincount(positions[is_first], minlength=len(order.rows))
    places = np.zeros(len(groups), dtype=np.intp)
    places[members] = is_first.cumsum() - 1 - (counts.cumsum() - counts).take(positions)
    return places, counts
