"""The score phase for one kind of pod: which of the feasible nodes is best."""

from operator import is_
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows, Values, total_type
from kubenear.engine.framework.checks import PreFilterRejection
from kubenear.engine.framework.extensions import DistanceFilter, NodeScorer, Scorer
from kubenear.engine.framework.view import SomeNodes

_TOP_SCORE = 100

Weighted = list[tuple[Scorer, int]]


class _Leaders(NamedTuple):
    view: SomeNodes
    static_totals: Ints | None
    """Less the highest of them. None if they all have that."""


class Contenders:
    """The nodes that compete on score, with what follows from them and the static scorers alone. It never changes."""

    def __init__(self, feasible: bytes, rows: Rows, static: Weighted) -> None:
        self.feasible = feasible
        """The mask that they were taken from."""
        self.rows = rows
        self.static_totals: Ints | None = None
        """int64, (contenders,). None if they all have the same."""
        if len(rows) > 1:
            for scorer, weight in static:
                self.static_totals = _plus(self.static_totals, scorer.score(rows), weight)
        self._leaders: dict[int, _Leaders] = {}

    def leaders(self, margin: int) -> _Leaders:
        """Those whose static total is less than `margin` below the highest."""
        if margin not in self._leaders:
            assert self.static_totals is not None
            behind = self.static_totals - self.static_totals.max()
            close = (behind > -margin).nonzero()[0]
            behind = behind.take(close)
            self._leaders[margin] = _Leaders(SomeNodes(self.rows.take(close)), behind if behind.any() else None)
        return self._leaders[margin]


class LastContenders:
    """It is shared by pods that have the same static filters and scorers, which mostly meet the same feasible nodes."""

    value: Contenders | None = None


class Ranking:
    """Most replicas meet the same feasible nodes as the one before, so what follows from those alone is kept."""

    def __init__(self, scorers: Weighted, near: DistanceFilter | None, shared: LastContenders) -> None:
        self._scorers, self._near, self._shared = scorers, near, shared
        self._static: Weighted = []
        self._by_node: list[tuple[NodeScorer, int]] = []
        self._normalised: Weighted = []
        self._most = 0
        """No node's total is higher."""
        self.fault: PreFilterRejection | None = None
        """That of the first scorer that cannot make sense of the pod."""
        for scorer, weight in scorers:
            self._most += _TOP_SCORE * weight
            self.fault = self.fault or scorer.rejection
            if scorer.static:
                if not scorer.uniform:
                    self._static.append((scorer, weight))
            elif isinstance(scorer, NodeScorer):
                self._by_node.append((scorer, weight))
            else:
                self._normalised.append((scorer, weight))
        self._dtype = total_type(self._most)
        """For totals over all the nodes."""
        self._contenders: Contenders | None = None
        self._normalised_scores: list[Ints | int] = []
        self._totals: Ints | None = None
        """int64, (contenders,). The sum of the static and the normalised scores, or None if all have the same."""
        self._totals_by_node: Values = None
        """The same over all the nodes, once it is needed."""

    def contenders(self, feasible: Mask) -> Rows:
        """The nodes that compete on score: the nearest of the feasible."""
        rows = feasible.nonzero()[0]
        return self._near.nearest(rows) if self._near and len(rows) > 1 else rows

    def scores(self, rows: Rows) -> dict[str, Ints | int]:
        """Each plugin's weighted score, normalised over these nodes."""
        for scorer, _ in self._scorers:
            if not scorer.static:
                scorer.sync()
        return {scorer.name: scorer.score(rows) * weight for scorer, weight in self._scorers}

    def is_by_node_alone(self) -> bool:
        """Whether the order of two nodes depends on nothing but their own pods, whichever other nodes compete."""
        return not (self._near or self._static or self._normalised)

    def best(self, feasible: Mask) -> int | None:
        """The contender with the highest total. Rows are in name order, so a tie goes to the first name."""
        # A first pod may be the only one of its size, and is not worth the NodeScorers' whole arrays.
        if self._contenders and self._by_node and not self._static and not self._near:
            totals = self._masked_totals(feasible)
            if totals is not None and totals.item(row := int(totals.argmax())) > 0:
                return row
        return self._best_contender(feasible)

    def _masked_totals(self, feasible: Mask) -> Values:
        """Totals that order the feasible nodes rightly, with 0 for the others. A feasible one may have 0 or less too.

        This spares picking out the contenders. It is None if a scorer cannot do without them.
        """
        shortfalls = []
        for scorer, weight in self._normalised:
            scorer.sync()
            if not scorer.uniform:
                found = scorer.shortfalls(feasible, weight)
                if found is None:
                    return None
                shortfalls.append(found)
        totals = self._node_scores() * feasible
        for rows, amounts in shortfalls:
            totals.put(rows, totals.take(rows) - amounts)
        return totals

    def _node_scores(self) -> Values:
        """The weighted sum of the NodeScorers on every node, or None if there is no such scorer."""
        totals = None
        for scorer, weight in self._by_node:
            scorer.sync()
            scores = scorer.scores if weight == 1 else scorer.scores.astype(self._dtype) * weight
            totals = scores.astype(self._dtype, copy=False) if totals is None else totals + scores
        return totals

    def _best_contender(self, feasible: Mask) -> int | None:
        contenders = self._contenders_among(feasible)
        rows = contenders.rows
        if len(rows) <= 1:
            return rows.item(0) if len(rows) else None
        unchanged = self._update_totals(contenders)
        if 2 * len(rows) <= len(feasible):
            for scorer, _ in self._by_node:
                if not scorer.used_before:
                    return self._best_for_new_size(contenders)
        by_node = self._node_scores()
        if by_node is None:
            return rows.item(0 if self._totals is None else self._totals.argmax())
        if unchanged:
            # Adding whole arrays is quicker than picking the contenders out of one.
            return int((self._over_all_nodes(rows, len(feasible)) + by_node).argmax())
        totals = by_node.take(rows)
        return rows.item((totals if self._totals is None else totals + self._totals).argmax())

    def _contenders_among(self, feasible: Mask) -> Contenders:
        as_bytes = feasible.tobytes()
        if self._near:
            # The nearest nodes change as peers are placed, even if the feasible ones do not.
            return Contenders(as_bytes, self.contenders(feasible), self._static)
        for known in (self._contenders, self._shared.value):
            if known and known.feasible == as_bytes:
                return known
        self._shared.value = found = Contenders(as_bytes, self.contenders(feasible), self._static)
        return found

    def _update_totals(self, contenders: Contenders) -> bool:
        """Bring `_totals` up to date. True if neither it nor the contenders have changed."""
        scores = []
        for scorer, _ in self._normalised:
            scorer.sync()
            scores.append(scorer.score(contenders.rows))
        # No scorer alters an array that it has returned, so the same object means the same scores.
        if contenders is self._contenders and all(map(is_, scores, self._normalised_scores)):
            return True
        totals = contenders.static_totals
        for index, (_, weight) in enumerate(self._normalised):
            totals = _plus(totals, scores[index], weight)
        self._contenders, self._normalised_scores, self._totals, self._totals_by_node = contenders, scores, totals, None
        return False

    def _over_all_nodes(self, rows: Rows, node_count: int) -> Values:
        if self._totals_by_node is None:
            self._totals_by_node = np.full(node_count, -self._most - 1, dtype=self._dtype)
            self._totals_by_node[rows] = 0 if self._totals is None else self._totals
        return self._totals_by_node

    def _best_for_new_size(self, contenders: Contenders) -> int:
        """No other pod may ever be of this size, so only the nodes that can win are scored."""
        margin = 0
        for scorer, weight in self._by_node:
            scorer.used_before = True
            margin += _TOP_SCORE * weight
        if margin and self._totals is not None and self._totals is contenders.static_totals:
            # The NodeScorers add `margin` at most, so no node but a leader can end above the highest static total.
            row, lead = self._best_of(*contenders.leaders(margin))
            if lead > 0:
                return row
        return self._best_of(SomeNodes(contenders.rows), self._totals)[0]

    def _best_of(self, view: SomeNodes, totals: Ints | None) -> tuple[int, int]:
        """The best of these nodes once the NodeScorers are added to their totals, and its total."""
        for scorer, weight in self._by_node:
            totals = _plus(totals, scorer.formula(view), weight)
        assert totals is not None
        position = totals.argmax()
        return view.rows.item(position), totals.item(position)


def _plus(total: Ints | None, score: Ints | int, weight: int) -> Ints | None:
    """Add a weighted score, unless it is one number for all nodes. Neither array is altered."""
    if isinstance(score, int):
        return total
    weighted = score if weight == 1 else score * weight
    return weighted if total is None else total + weighted
