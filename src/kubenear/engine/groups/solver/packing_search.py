"""Finding a node for each member among given nodes, or proving that there is none. Distances and slices play no part.

The search is depth first, and takes the member classes in order. For each class it tries:
1. a greedy placement of the whole class, which usually works;
2. every number of members on the first node that has a slot, from the most down to none, and so on node by node.
The second makes it complete. It drops a branch as soon as the bounds of the PartialAssignment rule it out.

A search that is long in one order is often short in another. So it restarts again and again, each time with another
class first, the nodes rotated, and more steps.
"""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment, Survey
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import Branches, OutOfStepsError, Steps, explore

Layout = list[Rows]
"""For each member class, the node's row for each of its members that is placed."""

LayoutCheck = Callable[[Layout], bool]
"""Whether a layout is acceptable, by rules that the Problem does not express."""

_STEPS_TO_CHECK_A_MEMBER = 100
_GROWTH_PER_RESTART = 1.4


def search_layout(problem: Problem, rows: Rows, steps: Steps, audit: LayoutCheck | None = None) -> Layout | None:
    """A layout on these nodes that passes `audit`, or None if there is none. Earlier rows are tried first.

    Raises OutOfStepsError if the steps run out before either is known.
    """
    restart = 0
    while True:
        search = _Packing(problem, rows, restart, steps, audit)
        try:
            return search.run()
        except OutOfStepsError:
            steps.raise_if_overdrawn()
        restart += 1


def _class_order(class_count: int, restart: int) -> Rows:
    """Successive restarts go through every rotation of the classes, and then through every rotation reversed."""
    order = np.roll(np.arange(class_count), -restart)
    return order[::-1] if restart // class_count % 2 else order


def _steps_per_visit(assignment: PartialAssignment) -> int:
    """The charge for one point of the search tree, which is mostly the work of computing the bounds."""
    constraints = 1 + len(assignment.partitions) + len(assignment.skews) + len(assignment.affinities)
    operations = 20 + 8 * len(assignment.class_sets(0)) * constraints + 3 * len(assignment.unplaced)
    return operations * (1 + len(assignment.rows) // 500)


class _Packing:
    """One run of the search, in the order of classes and nodes, and with the share of the steps, of its `restart`."""

    def __init__(
        self, problem: Problem, rows: Rows, restart: int, steps: Steps, layout_check: LayoutCheck | None
    ) -> None:
        order = _class_order(len(problem.classes), restart)
        if restart:
            problem = problem.reordered(order)
            # 5/13 is near the golden section, which keeps the starting nodes of successive restarts far apart.
            rows = np.roll(rows, restart * (len(rows) * 5 // 13))
        self._assignment = PartialAssignment(problem, rows)
        self._original_order = order.argsort()
        self._layout_check = layout_check
        self._initial_traits = self._assignment.node_traits()
        self._node_types: Rows | None = None
        """intp, (nodes,): equal for nodes with equal initial traits. It is computed when first needed."""
        self._layout: Layout | None = None
        self._cost = _steps_per_visit(self._assignment)
        steps.spend(self._cost)
        visits = int((len(rows) + 4 * len(order) + 20) * _GROWTH_PER_RESTART**restart)
        self._steps = Steps(min(visits * self._cost, steps.left), steps)

    def run(self) -> Layout | None:
        for _ in explore(self._visit(0, try_greedy=True)):
            if self._layout is not None:
                break
        return self._layout

    def _visit(self, member_class: int, try_greedy: bool) -> Branches:
        """Search all the ways to place what is left of this class, and the classes after it."""
        assignment = self._assignment
        class_count = len(assignment.unplaced)
        while member_class < class_count and not assignment.unplaced[member_class]:
            member_class += 1
            try_greedy = True
        self._steps.spend(self._cost)
        survey = assignment.survey(member_class)
        if survey is None:
            return
        if member_class == class_count:
            self._record_layout()
        elif assignment.may_complete(member_class, survey):
            if try_greedy:
                yield self._place_greedily(member_class, survey)
            yield self._branch_on_first_node(member_class, survey.slots[member_class])

    def _record_layout(self) -> None:
        assignment = self._assignment
        layout = [assignment.rows.repeat(counts) for counts in assignment.placed[self._original_order]]
        if self._layout_check:
            self._steps.spend(_STEPS_TO_CHECK_A_MEMBER * sum(map(len, layout)))
            if not self._layout_check(layout):
                return
        self._layout = layout

    def _place_greedily(self, member_class: int, survey: Survey) -> Branches:
        """Fill the first nodes that have slots: each skew's cells up to its global minimum, and then up to maxSkew."""
        assignment = self._assignment
        rounds = [survey.global_minimums]
        if assignment.skews:
            # A cell's limit is the global minimum plus maxSkew, so this makes the limit the global minimum itself.
            pairs = zip(survey.global_minimums, assignment.skews, strict=True)
            rounds.insert(0, [global_minimum - skew.max_skew for global_minimum, skew in pairs])
        slots = survey.slots[member_class]
        with ExitStack() as placements:
            for global_minimums in rounds:
                limits = assignment.cell_limits((member_class,), global_minimums)
                counts = slots
                for chain in assignment.chains:
                    counts = assignment.apply_limits(counts, limits, chain)
                on_earlier_nodes = counts.cumsum() - counts
                counts = np.clip(assignment.unplaced[member_class] - on_earlier_nodes, 0, counts)
                nodes = counts.nonzero()[0]
                placements.enter_context(assignment.placing(member_class, nodes, counts.take(nodes)))
                slots = slots - counts
            yield self._finish_class(member_class)

    def _branch_on_first_node(self, member_class: int, slots: Ints) -> Branches:
        """Try each number of members on the first node that has a slot. That node then takes no more of the class."""
        assignment = self._assignment
        if not slots.any():
            yield self._finish_class(member_class)
            return
        node = slots.nonzero()[0][:1]
        equivalent = self._equivalent_nodes(member_class, node.item())
        for number in range(slots[node].item(), -1, -1):
            # A layout with more on an equivalent node is a mirror image of one that has been tried on this node.
            with (
                assignment.limiting(member_class, equivalent, number),
                assignment.limiting(member_class, node, 0),
                assignment.placing(member_class, node, np.array([number])),
            ):
                yield self._visit(member_class, try_greedy=False)

    def _finish_class(self, member_class: int) -> Branches:
        """Go on to the next class, if the problem allows leaving out the members of this one that have no node."""
        assignment = self._assignment
        left_out = assignment.unplaced.item(member_class)
        if left_out <= assignment.spare:
            assignment.spare -= left_out
            yield self._visit(member_class + 1, try_greedy=True)
            assignment.spare += left_out

    def _equivalent_nodes(self, member_class: int, node: int) -> Rows:
        """The nodes, this one included, that began with the same traits and have been given the same members."""
        if self._layout_check:
            # The check may distinguish nodes that the problem does not.
            return np.array([node])
        if self._node_types is None:
            self._node_types = np.unique(self._initial_traits, axis=1, return_inverse=True)[1].reshape(-1)
        placed = self._assignment.placed[: member_class + 1]
        same_type: Mask = self._node_types == self._node_types[node]
        same_members: Mask = (placed == placed[:, node, None]).all(axis=0)
        return (same_type & same_members).nonzero()[0]
