"""Choosing where to make room for a group, when breaking a running group costs the same however many of it go.

The search is best-first branch and bound over the running groups: each is broken, spared or undecided. An undecided
group's cost is shared among the members that could take its place. That leaves costs that add up over the nodes, so
dynamic programming finds the cheapest options. They are a solution, and their shared cost is a lower bound.
"""

import heapq
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Floats, Ints, Mask, Rows
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps

_STEPS_FOR_A_BOUND = 40
_CELLS_IN_A_STEP = 100
_LEAST_GAIN = 1e-7


class Options(NamedTuple):
    """Ways to make room for some members on one node. At most one is taken for each node."""

    rows: Rows
    domains: Rows
    counts: Ints
    costs: Floats
    """These four are by option, in order of domain and then of row. Costs leave out those of breaking groups."""
    breaking: Rows
    broken: Rows
    """Option `breaking[i]` breaks group `broken[i]`."""
    group_costs: Floats


class Region(NamedTuple):
    """Domains of which any few may be used together."""

    options: Mask
    most_domains: int
    is_counted: Mask
    """By option, whether its domain counts towards `most_domains`."""


class _Branch(NamedTuple):
    region: Region
    shares: Floats
    """For each group, the part of its cost that an option pays for each member that it makes room for."""
    broken: frozenset[int] = frozenset()


def least_harm(options: Options, regions: Iterable[Region], need: int, below: float, steps: Steps) -> Rows | None:
    """Options in one region with room for exactly `need`, at the lowest cost found. None unless that is `below`.

    It is the lowest that there is, unless the steps run out.
    """
    search = _Search(options, need, below, steps)
    with suppress(OutOfStepsError):
        search.run(regions)
    return search.best


class _Search:
    def __init__(self, options: Options, need: int, below: float, steps: Steps) -> None:
        self._options, self._need, self._steps = options, need, steps
        self.best: Rows | None = None
        self._best_cost = below
        self._open: list[tuple[float, int, int, _Branch]] = []
        """A heap of each branch's bound, a number that puts the newest first, the group to decide next, and itself."""
        self._numbers = count()

    def run(self, regions: Iterable[Region]) -> None:
        for region in regions:
            self._bound(_Branch(region, self._shares(region)))
        while self._open and self._open[0][0] < self._best_cost - _LEAST_GAIN:
            _, _, group, branch = heapq.heappop(self._open)
            shares, left = branch.shares.copy(), branch.region.options.copy()
            shares[group] = 0
            left[self._options.breaking[self._options.broken == group]] = False
            self._bound(_Branch(branch.region, shares, branch.broken | {group}))
            self._bound(branch._replace(region=branch.region._replace(options=left)))

    def _shares(self, region: Region) -> Floats:
        """Each group's cost, divided by the most members that could be on its nodes in one solution."""
        options = self._options
        pairs = region.options.take(options.breaking)
        breaking, broken = options.breaking[pairs], options.broken[pairs]
        self._steps.spend(_STEPS_FOR_A_BOUND + len(breaking) // 2)
        on_node: dict[tuple[int, int, int], int] = {}
        domains = np.where(region.is_counted, options.domains, -1)
        places = zip(broken.tolist(), domains[breaking].tolist(), options.rows[breaking].tolist(), strict=True)
        for place, members in zip(places, options.counts[breaking].tolist(), strict=True):
            on_node[place] = max(members, on_node.get(place, 0))
        in_domain: dict[int, dict[int, int]] = {}
        for (group, domain, _), members in on_node.items():
            of_group = in_domain.setdefault(group, {})
            of_group[domain] = of_group.get(domain, 0) + members
        most = np.ones(len(options.group_costs))
        for group, of_group in in_domain.items():
            uncounted = of_group.pop(-1, 0)
            most[group] = uncounted + sum(heapq.nlargest(region.most_domains, of_group.values()))
        shares: Floats = options.group_costs / most.clip(1, self._need)
        return shares

    def _bound(self, branch: _Branch) -> None:
        """Find the branch's cheapest options at shared costs. Keep them if they are the best, and it if it may be."""
        options = self._options
        paid = branch.shares.take(options.broken) * options.counts.take(options.breaking)
        shared_costs = options.costs + np.bincount(options.breaking, paid, len(options.costs))
        taken = _cheapest(options, shared_costs, branch.region, self._need, self._steps)
        if taken is None:
            return
        pairs = np.isin(options.breaking, taken)
        broken = np.unique(options.broken[pairs])
        cost = options.costs.take(taken).sum() + options.group_costs.take(broken).sum()
        if cost < self._best_cost - _LEAST_GAIN:
            self.best, self._best_cost = taken, cost
        bound = shared_costs.take(taken).sum() + options.group_costs[list(branch.broken)].sum()
        undecided = broken[branch.shares.take(broken) > 0]
        if len(undecided) and bound < self._best_cost - _LEAST_GAIN:
            unpaid = options.group_costs - np.bincount(options.broken[pairs], paid[pairs], len(options.group_costs))
            group = undecided.item(unpaid.take(undecided).argmax())
            heapq.heappush(self._open, (bound, -next(self._numbers), group, branch))


def _cheapest(options: Options, costs: Floats, region: Region, need: int, steps: Steps) -> Rows | None:
    """The options with the least sum of `costs` that have room for exactly `need` members. None if there are none.

    A *table* is float64, (most domains + 1, need + 1): the least cost of so many members in at most so many domains.
    """
    usable = _cheapest_for_each_node_and_count(options, costs, region.options.nonzero()[0])
    table = np.full((region.most_domains + 1, need + 1), np.inf)
    table[:, 0] = 0
    steps.spend(_STEPS_FOR_A_BOUND + len(usable) * (3 + table.size // _CELLS_IN_A_STEP))
    counts, cost_of = options.counts.tolist(), costs.tolist()
    history = []
    for is_counted, nodes in _by_domain_and_node(options, region, usable):
        tables = [table[:-1] if is_counted else table]
        for of_node in nodes:
            before, after = tables[-1], tables[-1].copy()
            for option in of_node:
                with_option = after[:, counts[option] :]
                np.minimum(with_option, before[:, : -counts[option]] + cost_of[option], out=with_option)
            tables.append(after)
        history.append((is_counted, nodes, table, tables))
        table = np.vstack([table[:1], np.minimum(table[1:], tables[-1])]) if is_counted else tables[-1]

    domains, members, cost = region.most_domains, need, table.item(-1)
    if cost == np.inf:
        return None
    taken = []
    for is_counted, nodes, without_domain, tables in reversed(history):
        if without_domain.item(domains, members) == cost:
            continue
        domains -= is_counted
        for of_node, before in zip(reversed(nodes), reversed(tables[:-1]), strict=True):
            if before.item(domains, members) == cost:
                continue
            for option in of_node:
                rest = members - counts[option]
                if rest >= 0 and before.item(domains, rest) + cost_of[option] == cost:
                    taken.append(option)
                    members, cost = rest, before.item(domains, rest)
                    break
    return np.array(taken, dtype=np.intp)


def _cheapest_for_each_node_and_count(options: Options, costs: Floats, usable: Rows) -> Rows:
    rows, counts = options.rows.take(usable), options.counts.take(usable)
    order = np.lexsort((costs.take(usable), counts, rows))
    is_first = (np.diff(rows.take(order), prepend=-1) != 0) | (np.diff(counts.take(order), prepend=0) != 0)
    return np.sort(usable.take(order[is_first]))


def _by_domain_and_node(options: Options, region: Region, usable: Rows) -> list[tuple[bool, list[list[int]]]]:
    """For each domain, whether it is counted, and the options of each of its nodes."""
    found: dict[tuple[int, bool], dict[int, list[int]]] = {}
    domains = zip(options.domains.take(usable).tolist(), region.is_counted.take(usable).tolist(), strict=True)
    for option, domain, row in zip(usable.tolist(), domains, options.rows.take(usable).tolist(), strict=True):
        found.setdefault(domain, {}).setdefault(row, []).append(option)
    return [(is_counted, list(nodes.values())) for (_, is_counted), nodes in found.items()]
