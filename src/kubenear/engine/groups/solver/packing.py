"""Finding a layout for any Problem, with its slices and with the members that are outside the group's domains."""

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.solver.packing_search import Layout, LayoutCheck, search_layout
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.slice_packing import search_sliced_layout
from kubenear.engine.groups.solver.step_limit import Steps

__all__ = ["Layout", "LayoutCheck", "pack"]


def pack(problem: Problem, rows: Rows, steps: Steps, audit: LayoutCheck | None = None) -> Layout | None:
    """A layout on these nodes that passes `audit`, or None if there is none. Earlier rows are tried first.

    For a problem from `Problem.inside`, the outside members must fit too, on any node. `audit` sees their nodes, and
    the result leaves them out. Raises OutOfStepsError if the steps run out before the answer is known.
    """
    if problem.whole is not None:
        layout = pack(*problem.with_outside(rows), steps, audit)
        if layout is None:
            return None
        return [found[:count] for found, count in zip(layout, problem.counts.tolist(), strict=True)]
    if problem.slicing is not None:
        return search_sliced_layout(problem, rows, steps, audit)
    return search_layout(problem, rows, steps, audit)
