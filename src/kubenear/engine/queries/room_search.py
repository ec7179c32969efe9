"""A search for the fewest running pods to put on other nodes, so that some pending pods fit.

It is a depth-first branch and bound, with a fixed amount of work. The pending pods are placed first, each displacing
some pods. Those are placed next, largest first, and may displace others in turn. Every placement passes the filters.
The order in which the moves could be made is the caller's to find.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Mask
from kubenear.engine.plugins.resources import charge
from kubenear.engine.queries.displaced_pods import DisplacedPods
from kubenear.engine.queries.partial_layout import Choices, Layout, PartialLayout
from kubenear.engine.queries.room_areas import areas_for
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod

_ROUNDS = ((300, 30), (3000, 400))
"""The steps for each area, and for the displaced pods of each way to place the pending ones, beyond one a pod."""
_MOST_REFUSALS = 40


class _Slots(NamedTuple):
    """The nodes for a run of alike pods, cheapest first, with `Clearing.least_evictions` for each."""

    rows: list[int]
    costs: list[list[int]]

    def least_cost(self, position: int, count: int, placed_there: int = 0, spent_there: int = 0) -> float:
        """A lower bound on the evictions for `count` more pods, on the nodes from this position on."""
        steps: list[int] = []
        for at, costs in enumerate(self.costs[position:]):
            if at == 0:
                costs = [max(0, cost - spent_there) for cost in costs[placed_there:]]
            steps += [cost - before for before, cost in zip([0, *costs], costs, strict=False)]
        return sum(nsmallest(count, steps)) if len(steps) >= count else float("inf")


class RoomSearch:
    def __init__(
        self,
        engine: Engine,
        runs: Sequence[Sequence[Pod]],
        may_move: Callable[[Pod], bool],
        most_moves: int,
        steps: int,
    ) -> None:
        """`runs` are the pending pods. Those of one run can swap places."""
        self._cluster, self._runs = engine.cluster, runs
        self._pods = [pod for run in runs for pod in run]
        self._partial = PartialLayout(engine, may_move, most_moves, steps)
        self._clearing, self._steps = self._partial.clearing, self._partial.steps
        self._resource = self._clearing.scarcest(self._pods[0])
        largest = self._cluster.nodes.offered(self._resource).max(initial=0)
        self._fills_nodes = all(charge(pod, self._resource) >= largest for pod in self._pods)
        self._steps_for_displaced, self._steps_for_refusal = 0, steps // _MOST_REFUSALS
        self._refused: set[frozenset[tuple[str, str]]] = set()
        self.shares_nodes = True
        """Whether a displaced pod may go to a node that a pending one has."""
        self.was_cut_short = False
        """Whether a limit on its work has kept the search from any choice."""

    def best(self, accept: Callable[[Layout], bool]) -> None:
        """Offer ever shorter layouts, each while the cluster is as it was. `accept` says whether it can be used."""
        if not self._has_room_in_all():
            return
        areas = sorted(self._likely_areas(), key=lambda each: each[0])
        for steps_for_area, self._steps_for_displaced in _ROUNDS:
            self._steps.have_run_out = False
            for least, area in areas:
                self._steps.for_area = steps_for_area + 4 * len(self._pods)
                while least <= self._partial.most_moves and (layout := self._first_layout(area)):
                    if accept(layout):
                        self._partial.most_moves = len(layout.moves) - 1
                    else:
                        self._refused.add(_identity(layout))
                        self._steps.in_all -= self._steps_for_refusal
            if not self._steps.have_run_out:
                return
        self.was_cut_short = True

    def _has_room_in_all(self) -> bool:
        """No move changes how much is free in the whole cluster. What devices provide is not counted here."""
        if not self._cluster.nodes.offered(self._resource)[self._clearing.suitable(self._pods[0])].all():
            return True
        asked = sum(charge(pod, self._resource) for pod in self._pods)
        return bool(asked <= sum(self._clearing.free(self._resource).clip(0).tolist()))

    def _likely_areas(self) -> Iterator[tuple[float, Mask]]:
        """Each with a lower bound on its moves. A third of the steps may go into this, the freest areas first."""
        run, until = self._runs[0], self._steps.in_all * 2 // 3
        lacking, reachable = self._clearing.lacking_share(run[0]), self._clearing.reachable(run[0])
        areas = [area for area in areas_for(self._cluster, self._pods) if (area & reachable).any()]
        for area in sorted(areas, key=lambda each: float(np.sort(lacking[each & reachable])[: len(run)].mean())):
            if self._steps.in_all < until:
                self.was_cut_short = True
                return
            yield self._slots(run, area).least_cost(0, len(run)), area

    def _slots(self, run: Sequence[Pod], area: Mask) -> _Slots:
        pod, found = run[0], list[tuple[int, list[int]]]()
        nodes = self._clearing.reachable(pod)
        rows = (nodes if pod.network.is_outside else nodes & area).nonzero()[0]
        for row in rows.take(self._clearing.lacking_share(pod).take(rows).argsort(kind="stable")).tolist():
            if len(found) >= self._partial.most_nodes + 2 * len(run) or self._steps.in_all <= 0:
                self.was_cut_short = True
                break
            self._steps.in_all -= 1 + len(self._cluster.pods.by_node.get(self._cluster.nodes.names[row], ())) // 4
            if costs := self._clearing.least_evictions(pod, row, len(run)):
                found.append((row, costs))
        found.sort(key=lambda each: each[1][0])
        return _Slots([row for row, _ in found], [costs for _, costs in found])

    def _first_layout(self, area: Mask) -> Layout | None:
        """The first that is short enough and has not been refused. The cluster is left as it is."""
        if self._steps.are_spent():
            return None
        stack = [self._start_run(0, area)]
        try:
            while stack:
                found = next(stack[-1], None)
                if found is None:
                    stack.pop()
                elif not isinstance(found, Layout):
                    stack.append(found)
                elif _identity(found) not in self._refused:
                    return found
            return None
        finally:
            for choices in reversed(stack):
                choices.close()

    def _start_run(self, index: int, area: Mask) -> Choices:
        if index < len(self._runs):
            return self._place_pending(index, 0, area, self._slots(self._runs[index], area), 0)
        partial = self._partial
        self._steps.for_displaced = self._steps_for_displaced + len(partial.displaced)
        self._steps.for_area += len(partial.displaced) // 2
        closed = [] if self.shares_nodes else [partial.new_rows[each.key] for each in self._pods]
        return DisplacedPods(partial, self._resource, closed).choices()

    def _place_pending(self, index: int, done: int, area: Mask, slots: _Slots, start: int) -> Choices:
        """The choices for the next pod of a run. It takes no node that comes before that of the pod before it."""
        partial, run, names = self._partial, self._runs[index], self._cluster.nodes.names
        pod, reachable = run[done], self._clearing.reachable(run[done])
        further = self._further_evictions()
        for position in range(start, len(slots.rows)):
            row = slots.rows[position]
            there = sum(partial.new_rows[each.key] == row for each in run[:done]) if position == start else 0
            spent = sum(each.node == names[row] for each in partial.displaced) if there else 0
            if not reachable[row] or there >= len(slots.costs[position]):
                continue
            if slots.least_cost(position, len(run) - done, there, spent) + further > partial.moves_left:
                return
            with closing(self._on_node(pod, row)) as ways:
                for _ in ways:
                    if done + 1 < len(run):
                        yield self._place_pending(index, done + 1, area, slots, position)
                    else:
                        yield self._start_run(index + 1, area)
            if self._steps.are_spent():
                return

    def _further_evictions(self) -> int:
        """A lower bound on those that the pods displaced so far will need, besides any for the other pending pods.

        It is known only if every pending pod fills a node, so that an eviction for one leaves no hole.
        """
        if not self._fills_nodes:
            return 0
        return DisplacedPods(self._partial, self._resource, []).further_evictions(self._partial.displaced)

    def _on_node(self, pod: Pod, row: int) -> Generator[None, None, None]:
        """Yields once for each way to clear the node, while the pod is on it."""
        partial, has_fitted = self._partial, False
        proposed = self._clearing.by_requests(pod, row, partial.moves_left)
        for victims in proposed:
            with partial.placing(pod, row, victims) as fits:
                if fits:
                    has_fitted = True
                    yield
            if self._steps.are_spent():
                return
        if proposed and not has_fitted and (victims := partial.victims_by_filters(pod, row)):
            with partial.placing(pod, row, victims) as fits:
                if fits:
                    yield


def _identity(layout: Layout) -> frozenset[tuple[str, str]]:
    return frozenset((pod.key, node) for pod, node in layout.moves)
