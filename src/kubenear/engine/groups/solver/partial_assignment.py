"""A Problem on some of the nodes, with some members placed, and upper bounds on how many more can follow.

Invariants:
- No bound is ever below the number of members that really fit. A search may therefore drop whatever a bound rules
  out, and still be complete.
- Classes are placed in their order, so those still to be placed are always the ones from some index `first` on.
- A node is an index into `rows`, which holds its row in the cluster.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.solver.constraint_states import (
    AffinityState,
    AntiAffinityPair,
    QuotaState,
    SkewState,
    classes_with,
)
from kubenear.engine.groups.solver.partitions import PartitionCap, Split, nested_chains, sum_by_cell
from kubenear.engine.groups.solver.problem import PLENTY, Problem

ClassSet = tuple[int, ...]
"""Member classes that are counted together, as if each member took only the least that any of them takes."""

_MAX_SEPARATE_CLASSES = 12
"""This many roles, and this many classes, get bounds of their own. More would cost more than they prune."""
_MAX_DEMAND = 1 << 44
"""A larger total of one resource gets no bound, so that sums over nodes stay within int64."""


class Survey(NamedTuple):
    """Upper bounds that hold for every way to complete an assignment."""

    slots: Ints
    """int64, (classes, nodes): how many more members of each class each node could take, if it took no others."""
    global_minimums: list[int]
    """For each skew, the most pods that its emptiest eligible cell can end up with."""


class PartialAssignment:
    """Its context managers undo their change only on a normal exit. After an exception, discard the assignment."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.problem = problem
        self.rows = rows
        self.spare = problem.spare
        """How many more members may be left out."""
        self.unplaced = problem.counts.copy()
        """int64, (classes,)."""
        self.ceiling: Ints = problem.allowed[:, rows] * PLENTY
        """int64, (classes, nodes): a limit on further members. It is 0 where a filter or the search excludes them."""
        self.placed = np.zeros_like(self.ceiling)
        """int64, (classes, nodes)."""
        self._free = problem.free[:, rows]
        """int64, (resources, nodes)."""
        self._amounts = problem.amounts[problem.roles]
        """int64, (classes, resources): what one member takes."""
        self.quotas = [QuotaState(problem, rows, quota) for quota in problem.quotas]
        self.skews = [SkewState(problem, rows, skew, roles) for skew, roles in problem.skews]
        self.affinities = [AffinityState(problem, rows, affinity, roles) for affinity, roles in problem.affinities]
        self._anti_affinities = [
            AntiAffinityPair(cells.take(rows), role, classes_with(problem, {other}))
            for cells, role, other in problem.clashes
        ]
        self.partitions = [quota.cells for quota in self.quotas] + [skew.cells for skew in self.skews]
        """The partitions whose cells have limits: those of the quotas, and then those of the skews."""
        self.chains = nested_chains(self.partitions)
        self._caps: dict[Hashable, PartitionCap] = {}
        self._class_sets: dict[int, list[ClassSet]] = {}

    def skew_of(self, partition: int) -> SkewState | None:
        """The skew that has this index in `partitions`, or None if a quota has it."""
        return self.skews[partition - len(self.quotas)] if partition >= len(self.quotas) else None

    def node_traits(self) -> Ints:
        """int64, (traits, nodes). Nodes that agree in all of them are interchangeable."""
        anti_affinity = [pair.cells for pair in self._anti_affinities]
        affinity = [cells for each in self.affinities for cells in each.partitions]
        return np.vstack([self.ceiling, self._free, *self.partitions, *anti_affinity, *affinity])

    @contextmanager
    def placing(self, member_class: int, nodes: Rows, counts: Ints) -> Iterator[None]:
        """Within the block, `counts[i]` more members of the class are on `nodes[i]`."""
        self._add(member_class, nodes, counts)
        if self._anti_affinities:
            classes, excluded_nodes = self._excluded_by(member_class, nodes[counts > 0])
            with self.limiting(classes, excluded_nodes, 0):
                yield
        else:
            yield
        self._add(member_class, nodes, -counts)

    @contextmanager
    def limiting(self, classes: int | Rows, nodes: Rows, most: int) -> Iterator[None]:
        """Within the block, each node takes at most `most` more of the class: one for all, or one for each node."""
        before = self.ceiling[classes, nodes]
        self.ceiling[classes, nodes] = np.minimum(before, most)
        yield
        self.ceiling[classes, nodes] = before

    def _add(self, member_class: int, nodes: Rows, counts: Ints) -> None:
        """Negative counts take members off again."""
        self.unplaced[member_class] -= counts.sum()
        self.placed[member_class, nodes] += counts
        self._free[:, nodes] -= self._amounts[member_class][:, None] * counts
        for quota in self.quotas:
            quota.add(member_class, nodes, counts)
        for skew in self.skews:
            skew.add(member_class, nodes, counts)

    def _excluded_by(self, member_class: int, nodes: Rows) -> tuple[Rows, ...]:
        """The pairs of a class and a node that anti-affinity excludes, once these nodes have members of this class."""
        excluded = np.zeros(self.ceiling.shape, dtype=np.bool_)
        for pair in self._anti_affinities:
            if pair.role == self.problem.roles[member_class]:
                excluded[pair.excluded] |= np.isin(pair.cells, pair.cells.take(nodes)) & (pair.cells >= 0)
        return excluded.nonzero()

    def survey(self, first: int) -> Survey | None:
        """Bounds for the classes from `first` on. None if the placed members violate a constraint, whatever follows."""
        slots = np.zeros_like(self.ceiling)
        by_role: dict[int, Ints] = {}
        for member_class in range(first, len(self.unplaced)):
            role = self.problem.roles.item(member_class)
            if role not in by_role:
                by_role[role] = self.own_slots(member_class)
            allowed = np.minimum(by_role[role], self.ceiling[member_class])
            slots[member_class] = np.minimum(allowed, self.unplaced[member_class])
        for affinity in self.affinities:
            pending = (self.unplaced > 0) & (np.arange(len(self.unplaced)) >= first)
            if not affinity.restrict(slots, self.placed, pending):
                return None
        global_minimums = []
        for index, skew in enumerate(self.skews):
            global_minimum = self._highest_global_minimum(index, first, slots)
            if not skew.restrict(slots, self.placed, global_minimum):
                return None
            global_minimums.append(global_minimum)
        return Survey(slots, global_minimums)

    def _highest_global_minimum(self, index: int, first: int, slots: Ints) -> int:
        """The most pods that the emptiest eligible cell of a skew can end up with."""
        skew = self.skews[index]
        if not len(skew.eligible):
            return 0
        counts = skew.counts.take(skew.eligible)
        coming = tuple(each for each in range(first, len(self.unplaced)) if skew.counted[each])
        if not coming:
            return int(counts.min())
        by_cell = Split(index, skew.cells, len(skew.counts))
        if_filled = counts + self.room(coming, slots, None, by_cell).take(skew.eligible)
        # For every n, the minimum is at most the mean of the n emptiest cells with all the coming members in them.
        if_levelled = (np.sort(counts).cumsum() + self.unplaced[list(coming)].sum()) // np.arange(1, len(counts) + 1)
        return int(min(if_filled.min(), if_levelled.min()))

    def own_slots(self, member_class: int) -> Ints:
        """int64, (nodes,): for how many members of the class each node has the resources and the quotas."""
        slots = self._resource_slots(self._amounts[member_class])
        for partition, limits in self.cell_limits((member_class,), None).items():
            slots = np.minimum(slots, limits.take(self.partitions[partition]))
        return slots

    def _resource_slots(self, amounts: Ints) -> Ints:
        requested = amounts > 0
        slots: Ints = (self._free[requested] // amounts[requested, None]).min(axis=0, initial=PLENTY)
        return slots

    def cell_limits(self, class_set: ClassSet, global_minimums: list[int] | None) -> dict[int, Ints]:
        """For each partition that limits all of these classes, how many more of their members each cell can take.

        The keys are indexes into `partitions`. Without `global_minimums`, skews are left out.
        """
        classes = list(class_set)
        limits = {}
        for index, quota in enumerate(self.quotas):
            if amount := quota.amounts[classes].min():
                limits[index] = quota.free // amount
        if global_minimums:
            for index, skew in enumerate(self.skews):
                if skew.self_limiting[classes].all():
                    limits[len(self.quotas) + index] = skew.cell_limits(global_minimums[index])
        return limits

    def apply_limits(self, slots: Ints, limits: dict[int, Ints], chain: list[int], split: Split | None = None) -> Ints:
        """The slots of each node, lowered to those of the `cell_limits` that are on one chain of partitions."""
        for partition in chain:
            if partition in limits:
                key = partition, split.name if split else None
                if key not in self._caps:
                    self._caps[key] = PartitionCap(self.partitions[partition], split.parts if split else None)
                slots = self._caps[key].apply(slots, limits[partition])
        return slots

    def room(
        self, class_set: ClassSet, slots: Ints, global_minimums: list[int] | None, split: Split | None = None
    ) -> Ints:
        """int64, (parts,): the most members of these classes that each part can take. Without a split, one part."""
        together = slots[class_set[0]]
        if len(class_set) > 1:
            classes = list(class_set)
            smallest = self._amounts[classes].min(axis=0)
            together = np.minimum(slots[classes].sum(axis=0), self._resource_slots(smallest))
        limits = self.cell_limits(class_set, global_minimums)
        by_chain = [self.apply_limits(together, limits, chain, split) for chain in self.chains] or [together]
        if split:
            totals = [sum_by_cell(each, split.parts, split.size) for each in by_chain]
        else:
            totals = [each.sum(keepdims=True) for each in by_chain]
        most: Ints = np.minimum.reduce(totals)
        return most

    def class_sets(self, first: int) -> list[ClassSet]:
        """The sets of the classes from `first` on whose room is worth checking. The first set has all of them."""
        if first not in self._class_sets:
            found = (tuple(classes.tolist()) for classes in self._competing_classes(first) if len(classes))
            self._class_sets[first] = list(dict.fromkeys(found))
        return self._class_sets[first]

    def _competing_classes(self, first: int) -> Iterator[Rows]:
        """Yields all the classes; those that take each resource; those of each role; those that take at least as
        much as each role; those that each skew limits; and single classes."""
        classes = np.arange(first, len(self.unplaced))
        roles = self.problem.roles[first:]
        amounts = np.column_stack([self._amounts[first:], *(quota.amounts[first:] for quota in self.quotas)])
        yield classes
        for of_resource in amounts.T:
            yield classes[of_resource > 0]
        _, one_of_each_role = np.unique(roles, return_index=True)
        for index in one_of_each_role[:_MAX_SEPARATE_CLASSES]:
            yield classes[roles == roles[index]]
            yield classes[(amounts >= amounts[index]).all(axis=1)]
        for skew in self.skews:
            yield classes[skew.self_limiting[first:]]
        yield from classes[:_MAX_SEPARATE_CLASSES, None]

    def resource_demands(self, first: int, slots: Ints) -> Iterator[tuple[Ints, int]]:
        """For each resource: how much of it the classes from `first` on could use on each node, and need in all.

        It leaves out those for which a count of members says as much: with one class, or with amounts of 0 and 1.
        """
        for resource, amounts in enumerate(self._amounts[first:].T):
            if len(amounts) <= 1 or amounts.max() <= 1:
                continue
            pairs = zip(amounts.tolist(), self.unplaced[first:].tolist(), strict=True)
            total = sum(amount * count for amount, count in pairs)
            if total < _MAX_DEMAND:
                usable = np.minimum(self._free[resource], amounts @ slots[first:])
                yield usable, total - self.spare * int(amounts.max())

    def may_complete(self, first: int, survey: Survey) -> bool:
        """False if a bound proves that the members of the classes from `first` on do not fit."""
        without_slot = np.maximum(self.unplaced - survey.slots.sum(axis=1), 0)
        if without_slot[first:].sum() > self.spare:
            return False
        for class_set in self.class_sets(first):
            if len(class_set) == 1 and not self.chains:
                continue  # Its room is the sum of its slots, which has just been checked.
            need = self.unplaced[list(class_set)].sum() - self.spare
            if need > 0 and self.room(class_set, survey.slots, survey.global_minimums)[0] < need:
                return False
        return all(usable.sum() >= need for usable, need in self.resource_demands(first, survey.slots))
