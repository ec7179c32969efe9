"""Counting the copies of one pod that fit on a set of nodes, as one group with the pod's shape."""

from bisect import bisect_left

import numpy as np

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.groups.solver.min_diameter import STEPS
from kubenear.engine.groups.solver.packing import pack
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.slices import SliceTree, Slicing, slice_levels
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.model.network import Shape
from kubenear.topology.domains import NOWHERE
from kubenear.topology.network import Network

COUNTLESS = 1_000_000
"""From here on, room counts as unlimited."""
_MOST_TO_SEARCH_IN_SLICES = 4096


class RoomCounter:
    def __init__(self, problem: Problem, shape: Shape, network: Network) -> None:
        """`problem` has one member, and no slices."""
        self._within = network.domains.level(shape.within).of_node if shape.within else None
        levels = slice_levels(shape.slices, network)
        self._slicing = Slicing(levels, {problem.members[0].key: 0}) if levels else None
        for cells in (self._within, *(level.cells for level in levels)):
            if cells is not None:
                problem = problem.within(cells != NOWHERE)
        self.problem, self._usable = problem, problem.usable
        """The problem has no shape, so it allows at least as many."""
        self.undecided_count = 0
        """Counts the answers that may be too low."""
        self.used: Rows = np.zeros(0, dtype=np.intp)
        """The nodes that the last answer would fill."""

    def most(self, nodes: Mask) -> int:
        rows = (nodes & self._usable).nonzero()[0]
        if self._within is None:
            return self._most_on(rows)
        cells, best, used = self._within.take(rows), 0, self.used
        for cell in np.unique(cells).tolist():
            count = self._most_on(rows[cells == cell])
            if count > best:
                best, used = count, self.used
        self.used = used
        return best

    def _most_on(self, rows: Rows) -> int:
        partial = PartialAssignment(self.problem.asking(COUNTLESS), rows)
        if not len(rows) or (survey := partial.survey(0)) is None:
            return 0
        high = min(COUNTLESS, int(partial.room((0,), *survey)[0]))
        is_exact = len(partial.chains) <= 1 and not (self.problem.skews or self.problem.affinities)
        self.used = rows[survey.slots[0] > 0]
        if self._slicing and high:
            levels = self._slicing.nested_levels
            tree = SliceTree(levels, rows)
            room = partial.room((0,), *survey, tree.regions)
            high = min(high, tree.longest_run(room))
            is_exact = is_exact and not partial.chains and len(levels) == len(self._slicing.levels)
            if is_exact and high <= _MOST_TO_SEARCH_IN_SLICES:
                self.used = rows[(survey.slots[0] > 0) & np.isin(tree.cells[0], tree.deal(room, high))]
            if not is_exact and high > _MOST_TO_SEARCH_IN_SLICES:
                high, self.undecided_count = _MOST_TO_SEARCH_IN_SLICES, self.undecided_count + 1
        if is_exact or high == 0 or self._fits(rows, high):
            return high
        return bisect_left(range(1, high), True, key=lambda count: not self._fits(rows, count))

    def _fits(self, rows: Rows, count: int) -> bool:
        problem = self.problem.asking(count)
        problem.slicing = self._slicing
        try:
            layout = pack(problem, rows, Steps(STEPS // 10))
        except OutOfStepsError:
            self.undecided_count += 1
            return False
        if layout is not None:
            self.used = layout[0]
        return layout is not None
