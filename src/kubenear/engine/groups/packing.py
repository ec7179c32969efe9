"""Whether a puzzle can be solved on some nodes: a complete search, node by node and kind by kind."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.board import Board, Survey
from kubenear.engine.groups.puzzle import Puzzle
from kubenear.engine.groups.steps import Branches, OutOfStepsError, Steps, explore

Layout = list[Rows]
"""For each kind, the row of each of its members that is placed."""

Audit = Callable[[Layout], bool]


def pack(puzzle: Puzzle, rows: Rows, steps: Steps, audit: Audit | None = None) -> Layout | None:
    """None if there is no way. Earlier rows are tried first. Raises OutOfStepsError.

    A search that is long in one order is often short in another. So it starts again and again, with another kind
    first and the nodes turned round, and with more steps each time.
    """
    kinds, round_ = len(puzzle.kinds), 0
    while True:
        order = np.roll(np.arange(kinds), -round_)[:: -1 if round_ // kinds % 2 else 1]
        board = Board(puzzle.reordered(order) if round_ else puzzle, np.roll(rows, round_ * (len(rows) * 5 // 13)))
        packer = _Packer(board, order.argsort(), steps, audit, points=int((len(rows) + 4 * kinds + 20) * 1.4**round_))
        with suppress(OutOfStepsError):
            return next((packer.layout for _ in explore(packer.branches(0, True)) if packer.layout is not None), None)
        steps.spend(0)
        round_ += 1


class _Packer:
    def __init__(self, board: Board, places: Rows, steps: Steps, audit: Audit | None, points: int) -> None:
        """`places` has the place on the board of each kind of the layout. `points` limits this one search."""
        self._board, self._places, self._audit = board, places, audit
        self._traits: Rows | None = None
        self._fresh_traits = board.traits()
        rules = 1 + len(board.divisions) + len(board.puzzle.skews) + len(board.puzzle.companies)
        self._cost = (20 + 8 * len(board.teams(0)) * rules + 3 * len(board.left)) * (1 + len(board.rows) // 500)
        self.layout: Layout | None = None
        steps.spend(self._cost)
        self._steps = Steps(min(points * self._cost, steps.left), steps)

    def branches(self, kind: int, fresh: bool) -> Branches:
        """`fresh` says that nothing has been tried for this kind yet."""
        board = self._board
        while kind < len(board.left) and not board.left[kind]:
            kind, fresh = kind + 1, True
        self._steps.spend(self._cost)
        if (survey := board.survey(kind)) is None:
            return
        if kind == len(board.left):
            self._finish()
        elif board.is_hopeful(kind, survey):
            if fresh:
                yield self._all_at_once(kind, survey)
            yield self._one_node(kind, survey.slots[kind])

    def _finish(self) -> None:
        layout = [self._board.rows.repeat(counts) for counts in self._board.placed[self._places]]
        if self._audit:
            self._steps.spend(100 * sum(map(len, layout)))
        if self._audit is None or self._audit(layout):
            self.layout = layout

    def _all_at_once(self, kind: int, survey: Survey) -> Branches:
        """The obvious way, which usually works: level out the skews, and then take the first nodes that have room."""
        board = self._board
        levelled = [floor - skew.most for floor, (skew, _) in zip(survey.floors, board.puzzle.skews, strict=True)]
        with ExitStack() as moves:
            slots = survey.slots[kind]
            for floors in [levelled, survey.floors] if levelled else [levelled]:
                counts, stocks = slots, board.stocks((kind,), floors)
                for chain in board.chains:
                    counts = board.cut(counts, stocks, chain)
                counts = np.clip(board.left[kind] - counts.cumsum() + counts, 0, counts)
                nodes, slots = counts.nonzero()[0], slots - counts
                moves.enter_context(board.putting(kind, nodes, counts.take(nodes)))
            yield self._leave_the_rest(kind)

    def _one_node(self, kind: int, slots: Ints) -> Branches:
        board = self._board
        if not slots.any():
            yield self._leave_the_rest(kind)
            return
        node = slots.nonzero()[0][:1]
        twins = self._twins(kind, node.item())
        for number in range(slots[node].item(), -1, -1):
            # Whatever a later twin could take beyond this number has been tried on this node.
            with (
                board.capping((kind, twins), number),
                board.capping((kind, node), 0),
                board.putting(kind, node, np.array([number])),
            ):
                yield self.branches(kind, fresh=False)

    def _leave_the_rest(self, kind: int) -> Branches:
        board = self._board
        if (rest := board.left.item(kind)) <= board.spare:
            board.spare -= rest
            yield self.branches(kind + 1, fresh=True)
            board.spare += rest

    def _twins(self, kind: int, node: int) -> Rows:
        if self._audit:
            return np.array([node])
        if self._traits is None:
            self._traits = np.unique(self._fresh_traits, axis=1, return_inverse=True)[1].reshape(-1)
        placed = self._board.placed[: kind + 1]
        alike: Mask = (self._traits == self._traits[node]) & (placed == placed[:, node, None]).all(axis=0)
        return alike.nonzero()[0]
