"""Which members to place, when not all of them fit."""

from collections.abc import Callable

import numpy as np

from kubenear.engine.groups.solver.packing import Layout
from kubenear.engine.groups.solver.problem import Problem

FindLayout = Callable[[Problem], Layout | None]


def most_that_fit(problem: Problem, least: int, find: FindLayout) -> Layout | None:
    """A layout of as many members as fit, if that is at least `least`."""
    if problem.leaves_out_only_the_last and len(problem.classes) > 1:
        return _in_turn(problem, least, find)
    best, low, high = None, least, len(problem.members)
    count = high
    while low <= high:
        layout = find(problem.asking(count))
        if layout is None:
            high = count - 1
        else:
            best, low = layout, sum(map(len, layout)) + 1
        count = (low + high) // 2 if best else low
    return best


def first_that_fit(problem: Problem, least: int, find: FindLayout) -> Layout | None:
    """A layout in which earlier members have room before later ones do, unless that leaves fewer than `least`."""
    if len(problem.classes) == 1 or problem.leaves_out_only_the_last:
        return most_that_fit(problem, least, find)
    most = most_that_fit(problem, least, find)
    return None if most is None else _in_turn(problem, least, find) or most


def _in_turn(problem: Problem, least: int, find: FindLayout) -> Layout | None:
    """Take the members in their order, and pass over each that does not fit, with the later ones of its class."""
    class_count = len(problem.classes)
    best, counts, waiting = None, np.zeros(class_count, dtype=np.int64), problem.class_of_members()
    waiting = waiting[problem.allowed.any(axis=1).take(waiting)]
    while len(waiting) and counts.sum() + len(waiting) >= least:
        low, high = 0, len(waiting)
        middle = high  # All are tried first, since a member may fit only together with a later one.
        while low < high:
            layout = find(problem.with_counts(counts + np.bincount(waiting[:middle], minlength=class_count)))
            if layout is None:
                high = middle - 1
            else:
                best, low = layout, middle
            middle = (low + high + 1) // 2
        counts = counts + np.bincount(waiting[:low], minlength=class_count)
        waiting = waiting[low:]
        if len(waiting):
            waiting = waiting[waiting != waiting[0]]
    return best if counts.sum() >= least else None
