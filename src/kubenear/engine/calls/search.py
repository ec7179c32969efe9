"""The search for a layout with short calls.

Several layouts are built greedily, each from another first node. They are then improved side by side, by moving and
exchanging pods between two nodes, and the worse half is dropped now and then. The work is counted, not timed, and
the random numbers have a fixed seed, so the same input gives the same layout.
"""

from itertools import chain, zip_longest

import numpy as np

from kubenear.engine.arrays import Floats, Rows
from kubenear.engine.calls.layout_costs import LayoutCosts
from kubenear.engine.calls.layout_rules import LayoutRules

_WORK = 100_000_000
"""How many pairs of pods may be costed in all."""
_MOST_STARTS, _CHANGES_AT_ONCE, _ROUNDS_PER_POD, _HALVINGS = 16, 512, 4, 4
_TIE = 1e-9
_FIRST_TOLERANCE = 0.01
"""At first, a change that costs about this share more may still be chosen, to get out of a local minimum."""
_CHANGES = np.array([(0, 0), (0, 0.4), (0, 0.4), (0.5, 0.5), (1, 0), (1, 1)])
"""For each kind of change, the chance that a pod goes with the one that is moved, and that one makes way for it."""


class LayoutSearch:
    def __init__(self, costs: LayoutCosts, rules: LayoutRules, room: Floats, workloads: list[list[int]]) -> None:
        """`room` is that of each candidate. `workloads` lists each one's pods, the heaviest calls first."""
        self._costs, self._rules, self._room = costs, rules, room
        # The first two go by turns, since the replicas of one alone have no call that keeps them together.
        first = [pod for turn in zip_longest(*workloads[:2]) for pod in turn if pod is not None]
        order = self._order = [*first, *chain.from_iterable(workloads[2:])]
        self._replicas = np.array(list(zip_longest(*workloads, fillvalue=-1)), dtype=np.intp).T
        """intp, (workloads, most replicas): each one's pods, and then -1."""
        self._random = np.random.default_rng(0)
        self._layouts_left = _WORK // (costs.pair_count + len(order) * (4 + rules.test_count))
        noise = self._random.random(costs.distances.shape) * _TIE
        self._neighbours = (costs.distances + noise - np.eye(len(room))).argsort(axis=1, kind="stable")
        """intp, (candidates, candidates): from each, itself and then the others by distance."""
        chances = costs.traffic + _TIE
        self._partners = (chances / chances.sum(axis=1, keepdims=True)).cumsum(axis=1)

    def best_from(self, known: Rows) -> Rows:
        """The best layout that is found. `known` is one that the filters have allowed."""
        pods, candidates = len(self._order), len(self._room)
        starts = min(_MOST_STARTS, candidates, self._layouts_left // (3 * pods * candidates))
        layouts = np.vstack([known, self._greedy(starts)])
        rounds = min(_ROUNDS_PER_POD * pods, (self._layouts_left - starts * pods * candidates) // _CHANGES_AT_ONCE)
        costs = self._costs.of(layouts)
        best, lowest = layouts[costs.argmin()], costs.min()
        for done in range(rounds):
            kept = max(1, _MOST_STARTS >> (done * _HALVINGS // rounds))
            layouts = layouts.take(costs.argsort(kind="stable")[:kept], axis=0)
            layouts, costs = self._improved(layouts, lowest * _FIRST_TOLERANCE * (1 - done / rounds) ** 2)
            if costs.min() < lowest - _TIE:
                best, lowest = layouts[costs.argmin()], costs.min()
            if lowest <= _TIE:
                break
        return np.asarray(best)

    def _costs_if_allowed(self, layouts: Rows) -> Floats:
        costs, allowed = np.full(len(layouts), np.inf), self._rules.allowed_among(layouts)
        costs[allowed] = self._costs.of(layouts.take(allowed, axis=0))
        return costs

    def _greedy(self, count: int) -> Rows:
        """Up to so many layouts. Each pod takes its cheapest place, and a tie goes to one with much room."""
        candidates = len(self._room)
        layouts = np.full((count, len(self._order)), self._costs.no_node, dtype=np.intp)
        ties = -self._room / (self._room.max() + 1) * self._random.uniform(0.5, 1, (count, candidates)) * _TIE
        ties[np.arange(count), self._first_places()[:count]] = -2 * _TIE
        for pod in self._order:
            if not len(layouts):
                break
            tried = layouts.repeat(candidates, axis=0)
            tried[:, pod] = np.tile(np.arange(candidates), len(layouts))
            costs = self._costs_if_allowed(tried).reshape(-1, candidates) + ties
            layouts[:, pod] = costs.argmin(axis=1)
            fits = costs.min(axis=1) < np.inf
            layouts, ties = layouts[fits], ties[fits]
        return layouts

    def _first_places(self) -> Rows:
        """By turns, the roomiest candidate that is left and the nearest to the pods outside the batch."""
        remoteness = self._costs.remoteness.round(9)
        roomiest, nearest = np.lexsort((remoteness, -self._room)), np.lexsort((-self._room, remoteness))
        return np.array(list(dict.fromkeys(np.column_stack([roomiest, nearest]).ravel().tolist())), dtype=np.intp)

    def _improved(self, layouts: Rows, tolerance: float) -> tuple[Rows, Floats]:
        """Each layout after the best of some random changes, or as it was; and what they now cost."""
        each = _CHANGES_AT_ONCE // len(layouts)
        tried = self._changed(layouts.repeat(each, axis=0))
        if self._replicas.shape[1] > 1:
            tried[1::4] = self._with_workloads_exchanged(layouts.repeat(each, axis=0)[1::4])
        tried[::each] = layouts
        costs = self._costs_if_allowed(tried)
        costs[::each] = self._costs.of(layouts)
        blurred = costs + self._random.random(len(costs)) * (tolerance + _TIE)
        # A change that changes nothing must not crowd out those that lead somewhere.
        is_same = (tried == layouts.repeat(each, axis=0)).all(axis=1)
        blurred[is_same] = costs[is_same] + tolerance + _TIE
        chosen = blurred.reshape(-1, each).argmin(axis=1) + np.arange(len(layouts)) * each
        return tried.take(chosen, axis=0), costs.take(chosen)

    def _changed(self, layouts: Rows) -> Rows:
        """In each, one pod goes to or near the node of a pod that it talks to, and others may follow or make way."""
        random, (count, pods) = self._random, layouts.shape
        numbers, moved = np.arange(count), random.integers(pods, size=count)
        partner = (self._partners.take(moved, axis=0) < random.random((count, 1))).sum(axis=1) % pods
        source = layouts[numbers, moved]
        destination = self._near(layouts[numbers, partner])
        refuge = np.where(random.random(count) < 0.7, source, self._near(destination))
        chances, draws = _CHANGES.take(random.integers(len(_CHANGES), size=count), axis=0), random.random((count, pods))
        goes = (layouts == source[:, None]) & (draws < chances[:, :1])
        goes[numbers, moved] = True
        makes_way = (layouts == destination[:, None]) & (draws < chances[:, 1:])
        return np.where(goes, destination[:, None], np.where(makes_way, refuge[:, None], layouts))

    def _with_workloads_exchanged(self, layouts: Rows) -> Rows:
        """In each, two workloads trade places, replica for replica. No one replica would gain by going first."""
        one, other = self._replicas.take(self._random.integers(len(self._replicas), size=(2, len(layouts))), axis=0)
        numbers, replicas = ((one >= 0) & (other >= 0)).nonzero()
        changed = layouts.copy()
        changed[numbers, one[numbers, replicas]] = layouts[numbers, other[numbers, replicas]]
        changed[numbers, other[numbers, replicas]] = layouts[numbers, one[numbers, replicas]]
        return changed

    def _near(self, places: Rows) -> Rows:
        """For each place another, or the same. The nearer a place is, the likelier."""
        ranks = (len(self._room) + 1) ** (self._random.random(len(places)) ** 1.3) - 1
        return np.asarray(self._neighbours[places, np.minimum(ranks.astype(np.intp), len(self._room) - 1)])
