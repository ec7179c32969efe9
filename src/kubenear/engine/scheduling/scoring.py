"""The score phase for one kind of pod: which of the feasible nodes is best."""

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.extensions import DistanceFilter, NodeScorer, Scorer
from kubenear.engine.framework.view import NodeSubset

_NOT_A_CONTENDER = np.int64(-1 << 62)

Weighted = list[tuple[Scorer, int]]


class Ranking:
    """Most replicas meet the same feasible nodes as the one before, so what follows from those alone is kept."""

    def __init__(self, scorers: Weighted, near: DistanceFilter | None) -> None:
        self._scorers, self._near = scorers, near
        self._static: Weighted = []
        self._by_node: list[tuple[NodeScorer, int]] = []
        self._normalised: Weighted = []
        for scorer, weight in scorers:
            if scorer.static:
                self._static.append((scorer, weight))
            elif isinstance(scorer, NodeScorer):
                self._by_node.append((scorer, weight))
            else:
                self._normalised.append((scorer, weight))
        self._last_feasible: bytes | None = None
        self._rows: Rows
        """The contenders among those nodes."""
        self._static_totals: Ints | None = None
        """int64, (contenders,). None if the contenders all have the same."""
        self._static_totals_by_node: Ints | None = None
        """The same over all the nodes, once it is needed."""

    def contenders(self, feasible: Mask) -> Rows:
        """The nodes that compete on score: the nearest of the feasible."""
        rows = feasible.nonzero()[0]
        return self._near.nearest(rows) if self._near and len(rows) > 1 else rows

    def scores(self, rows: Rows) -> dict[str, Ints | int]:
        """Each plugin's weighted score, normalised over these nodes."""
        return {scorer.name: _current_score(scorer, rows) * weight for scorer, weight in self._scorers}

    def best(self, feasible: Mask) -> int | None:
        """The contender with the highest total. Rows are in name order, so a tie goes to the first name."""
        as_bytes = feasible.tobytes()
        same_contenders = as_bytes == self._last_feasible and self._near is None
        if not same_contenders:
            self._last_feasible, self._rows = as_bytes, self.contenders(feasible)
            self._static_totals = _total(self._static, self._rows) if len(self._rows) > 1 else None
            self._static_totals_by_node = None
        rows = self._rows
        if len(rows) <= 1:
            return rows.item(0) if len(rows) else None

        of_contenders = _total(self._normalised, rows)
        of_every_node = None
        for scorer, weight in self._by_node:
            if scorer.used_before or 2 * len(rows) > len(feasible):
                scorer.sync()
                of_every_node = _plus(of_every_node, scorer.scores, weight)
            else:
                # No other pod may ever be of this size, so the nodes that do not compete can wait.
                scorer.used_before = True
                of_contenders = _plus(of_contenders, scorer.formula(NodeSubset(rows, ())), weight)

        if of_every_node is not None:
            if same_contenders and of_contenders is None:
                # Adding whole arrays is quicker than picking the contenders out of one.
                return int((self._static_by_node(len(feasible)) + of_every_node).argmax())
            of_contenders = _plus(of_contenders, of_every_node.take(rows), 1)
        if self._static_totals is not None:
            of_contenders = _plus(of_contenders, self._static_totals, 1)
        return rows.item(0 if of_contenders is None else of_contenders.argmax())

    def _static_by_node(self, node_count: int) -> Ints:
        if self._static_totals_by_node is None:
            self._static_totals_by_node = np.full(node_count, _NOT_A_CONTENDER)
            self._static_totals_by_node[self._rows] = 0 if self._static_totals is None else self._static_totals
        return self._static_totals_by_node


def _current_score(scorer: Scorer, rows: Rows) -> Ints | int:
    if not scorer.static:
        scorer.sync()
    return scorer.score(rows)


def _total(scorers: Weighted, rows: Rows) -> Ints | None:
    """The sum of the weighted scores that differ between these nodes. None if none does."""
    total = None
    for scorer, weight in scorers:
        score = _current_score(scorer, rows)
        if not isinstance(score, int):
            total = _plus(total, score, weight)
    return total


def _plus(total: Ints | None, score: Ints, weight: int) -> Ints:
    weighted = score if weight == 1 else score * weight
    return weighted if total is None else total + weighted
