"""Packing the same members on the same nodes only once, for a caller that decides one group many times.

A packing that is repeated is charged to every budget as it was the first time, so no decision depends on what is known.
Only the caller's WorkLimit is spared.
"""

from collections.abc import Hashable
from hashlib import blake2b
from typing import NamedTuple

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.solver.packing import Layout, pack
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps


class _Known(NamedTuple):
    layout: Layout | None
    spent: int
    """It is more than was allowed if the packing was left undecided."""


def digest_of(problem: Problem) -> Hashable | None:
    """It is equal only for problems that `pack` cannot tell apart. None if members bear on each other across nodes."""
    if problem.is_shaped or problem.quotas or problem.clashes or problem.skews or problem.affinities:
        return None
    arrays = problem.counts, problem.roles, problem.allowed, problem.free, problem.amounts
    return problem.spare, *((each.shape, blake2b(each.tobytes()).digest()) for each in arrays)


def pack_once(problem: Problem, digest: Hashable, rows: Rows, steps: Steps) -> Layout | None:
    """As `pack`, for steps that have a memo."""
    assert steps.memo is not None
    key = digest, rows.tobytes(), steps.left
    known = steps.memo.get(key)
    if isinstance(known, _Known) and steps.parents_can_pay(known.spent):
        steps.spend_again(known.spent)
        return known.layout
    allowed = steps.left
    try:
        layout = pack(problem, rows, steps)
    except OutOfStepsError:
        if steps.left < 0:
            steps.memo[key] = _Known(None, allowed - steps.left)
        raise
    steps.memo[key] = _Known(layout, allowed - steps.left)
    return layout
