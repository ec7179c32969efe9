"""Finding the victims on many nodes at once.

All of a node's pods of lower priority are taken off, and then put back in rounds, one per node in each.
A pod whose return breaks the fit is a victim, so the order in which they return decides which are.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Floats, Mask, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.view import NodeSubset, PotentialVictims
from kubenear.engine.scheduling.nominees import Requester, nominees_before, passes
from kubenear.engine.scheduling.victims import VictimTable
from kubenear.model.pod import Pod

VIOLATIONS, TOP_PRIORITY, PRIORITY_SUM, VICTIMS, TOP_AGE = CRITERIA = range(5)
"""What preempting on a node costs, in the order in which kube-scheduler compares nodes. Less is better."""


class ReturnOrder(NamedTuple):
    """The potential victims on some nodes. A node that is listed several times is imagined anew each time."""

    rows: Rows
    nominees: list[tuple[int, Pod]]
    """Each with its position in `rows`."""
    slots: Rows
    """In order of position, and at each position in the order in which the pods are put back."""
    positions: Rows
    violating: Mask
    """These two are by slot."""


class Victims(NamedTuple):
    """The pods that could not be put back."""

    fits: Mask
    """By position: whether the pod fits once they are gone."""
    costs: Floats
    """float64, (criteria, positions)."""
    slots: Rows
    positions: Rows
    """Of each slot, in ascending order."""


def by_importance(table: VictimTable, requester: Requester, rows: Rows) -> ReturnOrder:
    """kube-scheduler's order: the pods whose eviction would violate a budget first, and then the most important."""
    slots, positions = table.below(requester.priority, rows)
    violating = overdraws_a_budget(table, slots, positions)
    if violating.any():
        order = np.lexsort((~violating, positions))
        slots, violating = slots.take(order), violating.take(order)
    return ReturnOrder(rows, nominees_before(table.cluster, requester, rows), slots, positions, violating)


def reprieve(table: VictimTable, filters: list[Filter], order: ReturnOrder) -> Victims:
    rows, nominees, slots, positions, violating = order
    potential = PotentialVictims(table.pods, slots, positions, partial(table.measured, slots))
    subset = NodeSubset(rows, nominees, potential if len(slots) else None)
    fits = passes(filters, subset)
    counts = np.bincount(positions, minlength=len(rows))
    starts, counts = counts.cumsum() - counts, counts * fits
    for rank in range(counts.max(initial=0)):
        at = (counts > rank).nonzero()[0]
        members = starts.take(at) + rank
        subset.move(members, gone=False)
        still_fits = passes(filters, subset).take(at)
        if not still_fits.all():
            subset.move(members[~still_fits], gone=True)

    chosen = (subset.gone & fits.take(positions)).nonzero()[0]
    victims, costs = table.records.take(slots.take(chosen)), np.zeros((len(CRITERIA), len(rows)))
    at, priorities = positions.take(chosen), victims["priority"].astype(np.float64)
    costs[VIOLATIONS] = np.bincount(at, violating[chosen], len(rows))
    costs[PRIORITY_SUM] = np.bincount(at, priorities + (1 << 31), len(rows))
    costs[VICTIMS] = np.bincount(at, minlength=len(rows))
    costs[[TOP_PRIORITY, TOP_AGE]] = -np.inf
    np.maximum.at(costs[TOP_PRIORITY], at, priorities)
    top = priorities == costs[TOP_PRIORITY].take(at)
    np.maximum.at(costs[TOP_AGE], at[top], -victims["started"][top])
    return Victims(fits, costs, slots.take(chosen), at)


def overdraws_a_budget(table: VictimTable, slots: Rows, positions: Rows) -> Mask:
    """Whether each pod, evicted after the ones before it on its node, overdraws a budget."""
    violating, pods = np.zeros(len(slots), dtype=np.bool_), table.pods
    if not (table.cluster.budgets and len(slots)):
        return violating
    _, first, kinds = np.unique(table.records["kind"][slots], return_index=True, return_inverse=True)
    covering = [table.cluster.budgets_covering(pods[slot]) for slot in slots.take(first).tolist()]
    budgets = list({budget for found in covering for budget in found})
    numbers = {budget: number for number, budget in enumerate(budgets)}
    budgets_of_kind = np.full((len(covering), max(map(len, covering))), -1)
    for kind, found in enumerate(covering):
        budgets_of_kind[kind, : len(found)] = [numbers[budget] for budget in found]
    # One draw for each pod and budget that covers it, in the order of the pods.
    members, columns = (budgets_of_kind[kinds] >= 0).nonzero()
    drawn = budgets_of_kind[kinds[members], columns]
    counts = np.ones(len(drawn), dtype=np.bool_)
    for draw in np.isin(drawn, [numbers[budget] for budget in budgets if budget.disrupted]).nonzero()[0]:
        counts[draw] = pods[slots[members[draw]]].name not in budgets[drawn[draw]].disrupted
    members, drawn = members[counts], drawn[counts]
    accounts = positions[members] * len(budgets) + drawn
    order = accounts.argsort(kind="stable")
    earlier = np.arange(len(order)) - np.searchsorted(accounts[order], accounts[order])
    allowed = np.array([budget.allowed for budget in budgets], dtype=np.int64)
    violating[members[order][earlier >= allowed[drawn[order]]]] = True
    return violating
