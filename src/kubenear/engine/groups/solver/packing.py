"""Whether a puzzle can be solved on some nodes: a complete search, node by node and kind by kind."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment, Survey
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import Branches, OutOfStepsError, Steps, explore

Layout = list[Rows]
"""For each kind, the row of each of its members that is placed."""

LayoutCheck = Callable[[Layout], bool]


def pack(problem: Problem, rows: Rows, steps: Steps, audit: LayoutCheck | None = None) -> Layout | None:
    """None if there is no way. Earlier rows are tried first. Raises OutOfStepsError.

    A search that is long in one order is often short in another. So it starts again and again, with another kind
    first and the nodes turned round, and with more steps each time.
    """
    classes, round_ = len(problem.classes), 0
    while True:
        order = np.roll(np.arange(classes), -round_)[:: -1 if round_ // classes % 2 else 1]
        partial = PartialAssignment(
            problem.reordered(order) if round_ else problem, np.roll(rows, round_ * (len(rows) * 5 // 13))
        )
        packer = _Packer(
            partial, order.argsort(), steps, audit, points=int((len(rows) + 4 * classes + 20) * 1.4**round_)
        )
        with suppress(OutOfStepsError):
            return next((packer.layout for _ in explore(packer.branches(0, True)) if packer.layout is not None), None)
        steps.spend(0)
        round_ += 1


class _Packer:
    def __init__(
        self, partial: PartialAssignment, places: Rows, steps: Steps, audit: LayoutCheck | None, points: int
    ) -> None:
        """`places` has the place on the board of each kind of the layout. `points` limits this one search."""
        self._partial, self._places, self._audit = partial, places, audit
        self._traits: Rows | None = None
        self._fresh_traits = partial.traits()
        rules = 1 + len(partial.divisions) + len(partial.problem.skews) + len(partial.problem.affinities)
        self._cost = (20 + 8 * len(partial.class_sets(0)) * rules + 3 * len(partial.left)) * (
            1 + len(partial.rows) // 500
        )
        self.layout: Layout | None = None
        steps.spend(self._cost)
        self._steps = Steps(min(points * self._cost, steps.left), steps)

    def branches(self, member_class: int, fresh: bool) -> Branches:
        """`fresh` says that nothing has been tried for this kind yet."""
        partial = self._partial
        while member_class < len(partial.left) and not partial.left[member_class]:
            member_class, fresh = member_class + 1, True
        self._steps.spend(self._cost)
        if (survey := partial.survey(member_class)) is None:
            return
        if member_class == len(partial.left):
            self._finish()
        elif partial.is_hopeful(member_class, survey):
            if fresh:
                yield self._all_at_once(member_class, survey)
            yield self._one_node(member_class, survey.slots[member_class])

    def _finish(self) -> None:
        layout = [self._partial.rows.repeat(counts) for counts in self._partial.placed[self._places]]
        if self._audit:
            self._steps.spend(100 * sum(map(len, layout)))
        if self._audit is None or self._audit(layout):
            self.layout = layout

    def _all_at_once(self, member_class: int, survey: Survey) -> Branches:
        """The obvious way, which usually works: level out the skews, and then take the first nodes that have room."""
        partial = self._partial
        levelled = [floor - skew.most for floor, (skew, _) in zip(survey.floors, partial.problem.skews, strict=True)]
        with ExitStack() as moves:
            slots = survey.slots[member_class]
            for floors in [levelled, survey.floors] if levelled else [levelled]:
                counts, stocks = slots, partial.stocks((member_class,), floors)
                for chain in partial.chains:
                    counts = partial.cut(counts, stocks, chain)
                counts = np.clip(partial.left[member_class] - counts.cumsum() + counts, 0, counts)
                nodes, slots = counts.nonzero()[0], slots - counts
                moves.enter_context(partial.putting(member_class, nodes, counts.take(nodes)))
            yield self._leave_the_rest(member_class)

    def _one_node(self, member_class: int, slots: Ints) -> Branches:
        partial = self._partial
        if not slots.any():
            yield self._leave_the_rest(member_class)
            return
        node = slots.nonzero()[0][:1]
        twins = self._twins(member_class, node.item())
        for number in range(slots[node].item(), -1, -1):
            # Whatever a later twin could take beyond this number has been tried on this node.
            with (
                partial.capping((member_class, twins), number),
                partial.capping((member_class, node), 0),
                partial.putting(member_class, node, np.array([number])),
            ):
                yield self.branches(member_class, fresh=False)

    def _leave_the_rest(self, member_class: int) -> Branches:
        partial = self._partial
        if (rest := partial.left.item(member_class)) <= partial.spare:
            partial.spare -= rest
            yield self.branches(member_class + 1, fresh=True)
            partial.spare += rest

    def _twins(self, member_class: int, node: int) -> Rows:
        if self._audit:
            return np.array([node])
        if self._traits is None:
            self._traits = np.unique(self._fresh_traits, axis=1, return_inverse=True)[1].reshape(-1)
        placed = self._partial.placed[: member_class + 1]
        alike: Mask = (self._traits == self._traits[node]) & (placed == placed[:, node, None]).all(axis=0)
        return alike.nonzero()[0]
