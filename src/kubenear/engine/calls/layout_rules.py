"""Which layouts of a batch the filters would allow, as far as they can say so in advance.

It may allow a layout that the filters then refuse, as with required affinity among the batch's own pods.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from kubenear.engine.arrays import Floats, Ints, Mask, Rows
from kubenear.engine.framework.extensions import DistanceFilter, Filter
from kubenear.engine.framework.group_constraints import AntiAffinity, Capacity, Skew
from kubenear.engine.framework.view import EVERY_NODE, View, WithNominees
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import nominees_before
from kubenear.model.pod import Pod

_Test = Callable[[Rows], Mask]


class LayoutRules:
    def __init__(self, engine: Engine, pods: Sequence[Pod]) -> None:
        """The pods have one priority, and none is placed. `prepare` has to be called next."""
        self._pods, node_count = pods, len(engine.cluster.nodes)
        nominees = nominees_before(engine.cluster, pods[0])
        view = WithNominees(EVERY_NODE, nominees, node_count) if nominees else EVERY_NODE
        self._usable = np.zeros((len(pods), node_count), dtype=np.bool_)
        self._capacities: dict[Hashable, tuple[Capacity, Ints]] = {}
        """Each with what each pod takes of it."""
        self._constraints: dict[Hashable, tuple[AntiAffinity | Skew, Rows, list[int]]] = {}
        """Each with the pods that count in it, and the pods that it binds."""
        alike: dict[Hashable, list[int]] = {}
        for column, pod in enumerate(pods):
            alike.setdefault(pod.signature, []).append(column)
        for columns in alike.values():
            cycle = engine.cycle(pods[columns[0]])
            cycle.sync()
            tests = [test for each in cycle.dynamic for test in each.monotone_tests(view)]
            self._usable[columns] = np.logical_and.reduce([cycle.static, *tests])
            for each in cycle.filters:
                self._add_filter(each, columns, view)
        self.usable: Mask = np.asarray(self._usable.any(axis=0))
        """The nodes that some pod may go to."""
        self.room = self._room(node_count)
        """float64, (nodes,): how many pods of the batch's mean size each has room for."""

    def _add_filter(self, each: Filter, columns: list[int], view: View) -> None:
        for capacity in each.capacities(frozenset(), view):
            _, amounts = self._capacities.setdefault(capacity.name, (capacity, np.zeros(len(self._pods), np.int64)))
            amounts[columns] = capacity.amount
        for constraint in each.group_constraints(self._pods, frozenset()):
            if isinstance(constraint, AntiAffinity | Skew):
                counted = sorted(constraint.roles)
                if isinstance(each, DistanceFilter):
                    # It takes all the pods to be peers, as the members of a group are.
                    counted = [column for column in counted if each.concerns(self._pods[column])]
                key = type(constraint), constraint.name, tuple(counted)
                self._constraints.setdefault(key, (constraint, np.array(counted, dtype=np.intp), []))[2].extend(columns)

    def _room(self, node_count: int) -> Floats:
        room = np.full(node_count, float(len(self._pods)))
        for capacity, amounts in self._capacities.values():
            cells, stock = capacity.stock()
            if cells is None and amounts.any():
                room = np.minimum(room, stock / amounts.mean())
        return np.asarray(np.maximum(room, 0))

    def prepare(self, candidates: Rows, no_node: int) -> None:
        """Layouts will have only the places of these rows, and `no_node`."""
        self._candidates, self._no_node = candidates, no_node
        self._allowed = np.ones((len(self._pods), no_node + 1), dtype=np.bool_)
        self._allowed[:, : len(candidates)] = self._usable[:, candidates]
        self._tests: list[_Test] = []
        for capacity, amounts in self._capacities.values():
            of_node, stock = capacity.stock()
            cells, domains = self._cells(np.arange(self._usable.shape[1]) if of_node is None else of_node)
            if (stock[domains] < amounts.sum(dtype=np.float64)).any():
                limits = np.append(np.maximum(stock[domains], 0), np.inf)
                self._tests.append(partial(_within_capacity, cells, limits, amounts))
        for constraint, counted, bound in self._constraints.values():
            cells, domains = self._cells(constraint.domain_of_node)
            columns = np.array(bound, dtype=np.intp)
            if isinstance(constraint, Skew):
                self._tests.append(_SkewTest(constraint, cells, domains, counted, columns))
            else:
                self._tests.append(partial(_apart, cells, len(domains), counted, columns, np.isin(columns, counted)))
        self.test_count = len(self._tests)

    def _cells(self, domain_of_node: Rows) -> tuple[Rows, Rows]:
        """Each place's *cell*, and each cell's domain. The last cell has none, and holds the places in no domain."""
        of_candidates = domain_of_node.take(self._candidates)
        domains = np.unique(of_candidates[of_candidates >= 0])
        cells = np.full(self._no_node + 1, len(domains), dtype=np.intp)
        cells[: len(of_candidates)] = np.where(of_candidates >= 0, domains.searchsorted(of_candidates), len(domains))
        return cells, domains

    def allowed_among(self, layouts: Rows) -> Rows:
        """The numbers of those that break no rule."""
        left = np.flatnonzero(self._allowed[np.arange(len(self._pods)), layouts].all(axis=1))
        for test in self._tests:
            left = left[test(layouts.take(left, axis=0))]
        return left


def _totals(cells: Rows, size: int, amounts: Ints | None = None) -> Floats:
    """(layouts, size): the sum of the pods' amounts, or their number, in each cell of each layout."""
    slots = cells + np.arange(len(cells))[:, None] * size
    weights = None if amounts is None else np.tile(amounts, len(cells))
    return np.bincount(slots.ravel(), weights, len(cells) * size).reshape(len(cells), size).astype(np.float64)


def _within_capacity(cells: Rows, limits: Floats, amounts: Ints, layouts: Rows) -> Mask:
    return np.asarray((_totals(cells.take(layouts), len(limits), amounts) <= limits).all(axis=1))


def _apart(cells: Rows, last: int, counted: Rows, bound: Rows, counts_itself: Mask, layouts: Rows) -> Mask:
    totals = _totals(cells.take(layouts.take(counted, axis=1)), last + 1)
    totals[:, last] = 0
    beside = np.take_along_axis(totals, cells.take(layouts.take(bound, axis=1)), axis=1)
    return np.asarray((beside <= counts_itself).all(axis=1))


class _SkewTest:
    def __init__(self, skew: Skew, cells: Rows, domains: Rows, counted: Rows, bound: Rows) -> None:
        self._most, self._cells, self._counted, self._bound = skew.most, cells, counted, bound
        self._placed = np.append(skew.counts.take(domains), -np.inf)
        self._floors = np.isin(domains, skew.floors).nonzero()[0]
        elsewhere = skew.counts.take(np.setdiff1d(skew.floors, domains)).astype(np.float64)
        self._fewest_elsewhere = elsewhere.min(initial=np.inf) if len(skew.floors) else 0.0

    def __call__(self, layouts: Rows) -> Mask:
        totals = _totals(self._cells.take(layouts.take(self._counted, axis=1)), len(self._placed)) + self._placed
        fewest = totals.take(self._floors, axis=1).min(axis=1, initial=self._fewest_elsewhere)
        own = np.take_along_axis(totals, self._cells.take(layouts.take(self._bound, axis=1)), axis=1)
        return np.asarray(own.max(axis=1) - fewest <= self._most)
