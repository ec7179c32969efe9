"""The constraints of a Problem that span several nodes, restricted to the nodes of one PartialAssignment.

A Problem states them by role, and over all the cluster's nodes. Here they are by member class, and a node is an
index into the assignment's `rows`. A class is *subject* to a constraint if its pods carry that constraint.
"""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.group_constraints import Affinity, Skew
from kubenear.engine.groups.solver.problem import PLENTY, Problem, Quota


def classes_with(problem: Problem, roles: Set[int]) -> Mask:
    """bool, (classes,): the classes that have one of these roles."""
    return np.array([role in roles for role in problem.roles.tolist()])


class QuotaState:
    """What is left of a resource that the nodes of each cell share."""

    def __init__(self, problem: Problem, rows: Rows, quota: Quota) -> None:
        self.cells = quota.cells.take(rows)
        self.free = quota.stock.copy()
        """int64, (cells + 1,). Nodes in no cell are not limited."""
        self.amounts = quota.amounts.take(problem.roles)
        """int64, (classes,): what one member takes."""

    def add(self, member_class: int, nodes: Rows, counts: Ints) -> None:
        np.subtract.at(self.free, self.cells.take(nodes), counts * self.amounts[member_class])
        self.free[-1] = PLENTY


class SkewState:
    """How many pods a required topology spread constraint counts in each cell."""

    def __init__(self, problem: Problem, rows: Rows, skew: Skew, subject_roles: Set[int]) -> None:
        self.max_skew = skew.most
        self.eligible = skew.floors
        """The cells among which the emptiest gives the global minimum. With none, that minimum is 0."""
        self.cells = skew.domain_of_node.take(rows)
        self.counts = skew.counts.copy()
        """int64, (cells + 1,): the matching pods, both those of the cluster and the members placed so far."""
        self.subject = classes_with(problem, subject_roles)
        self.counted = classes_with(problem, skew.roles)
        """bool, (classes,): the classes that the constraint's selector matches."""
        self.self_limiting = self.subject & self.counted
        """bool, (classes,): the classes of which each member uses up some of the skew that it is allowed."""

    def add(self, member_class: int, nodes: Rows, counts: Ints) -> None:
        if self.counted[member_class]:
            np.add.at(self.counts, self.cells.take(nodes), counts)
            self.counts[-1] = 0

    def cell_limits(self, global_minimum: int) -> Ints:
        """int64, (cells + 1,): how many more members of the self-limiting classes each cell can take."""
        limits = np.maximum(global_minimum + self.max_skew - self.counts, 0)
        limits[-1] = PLENTY
        return limits

    def restrict(self, slots: Ints, placed: Ints, global_minimum: int) -> bool:
        """Lower `slots` in place to what the skew allows. False if a member that is placed already violates it."""
        allowed_more = global_minimum + self.max_skew - self.counts.take(self.cells)
        if (placed[self.subject].any(axis=0) & (allowed_more < 0)).any():
            return False
        slots[self.subject] *= allowed_more >= 0
        slots[self.self_limiting] = np.minimum(slots[self.self_limiting], np.maximum(allowed_more, 0))
        return True


class AntiAffinityPair(NamedTuple):
    """A member of `role` excludes the classes in `excluded` from its cell."""

    cells: Rows
    role: int
    excluded: Mask


class AffinityState:
    """The required pod affinity of some classes. It has one partition for each topology key of their terms."""

    def __init__(self, problem: Problem, rows: Rows, affinity: Affinity, subject_roles: Set[int]) -> None:
        self.partitions = [cells.take(rows) for cells, _ in affinity.divisions]
        self._has_matching_pod = [matched.take(cells.take(rows)) for cells, matched in affinity.divisions]
        self._no_match_in_cluster = affinity.none_placed
        self._subject = classes_with(problem, subject_roles)
        self._matching = classes_with(problem, affinity.roles)

    def restrict(self, slots: Ints, placed: Ints, pending: Mask) -> bool:
        """Zero in place the slots where the affinity cannot be met. False if it cannot for a member that is placed.

        `pending` has the classes that still have members to place.

        While no pod in the cluster matches, kube-scheduler lets a pod that matches its own terms go anywhere. So the
        members may start in one new place, but in only one: after the first of them, there is a matching pod.
        """
        satisfied = self._satisfied_by_others(placed + slots)
        self_matching = self._matching & self._subject
        first_may_come = self._no_match_in_cluster and (self_matching & pending).any()
        unsatisfied = (placed[self._subject].any(axis=0) & ~satisfied).nonzero()[0]
        if not len(unsatisfied):
            if not first_may_come:
                slots[self._subject] *= satisfied
            return True
        new_place = np.logical_and.reduce([cells == cells[unsatisfied[0]] for cells in self.partitions])
        if not (self._no_match_in_cluster and new_place.take(unsatisfied).all()):
            return False
        slots[self._subject] *= satisfied | new_place
        # Two self-matching members satisfy each other. One alone passes only as the only matching pod of all.
        matching_there = placed[self_matching][:, new_place].sum()
        is_only_match = matching_there == 1 and placed[self._matching].sum() == 1
        return bool(first_may_come or matching_there > 1 or is_only_match)

    def _satisfied_by_others(self, possible: Ints) -> Mask:
        """The nodes whose every cell has a matching pod, or could get a matching member that is not subject."""
        hosts = possible[self._matching & ~self._subject].any(axis=0)
        satisfied = np.ones(possible.shape[1], dtype=np.bool_)
        for cells, has_matching_pod in zip(self.partitions, self._has_matching_pod, strict=True):
            satisfied &= has_matching_pod | np.isin(cells, cells[hosts])
        return satisfied
