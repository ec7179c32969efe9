"""A search for the fewest running pods to put on other nodes, so that some pending pods fit.

It is a depth-first branch and bound, with a fixed amount of work. The pending pods are placed first, each displacing
some pods. Those are placed next, largest first, and may displace others in turn. Every placement passes the filters.
The order in which the moves could be made is the caller's to find.
"""

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Mask
from kubenear.engine.plugins.resources import charge
from kubenear.engine.queries.clearing import Clearing, Victims, kind_of
from kubenear.engine.queries.relocation import place_on, replacement_of
from kubenear.engine.queries.room_areas import areas_for
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod

Choices = Generator[bool, None, None]
"""While it is suspended at a `yield`, one choice is made in the cluster."""

_SPARE_NODES = 64
"""How many nodes of an area are looked at, besides two for each pending pod."""
_FREE_NODES, _NODES_TO_CLEAR = 6, 48
"""How many unlike nodes a displaced pod tries as they are, and how many nodes it tries to clear."""
_ROUNDS = ((300, 30), (3000, 400))
"""The steps for each area, and for the displaced pods of each way to place the pending ones, beyond one a pod."""
_MOST_REFUSALS = 40


class Layout(NamedTuple):
    moves: tuple[tuple[Pod, str], ...]
    """Each displaced pod with its new node, in the order in which they were displaced."""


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
        self._engine, self._cluster, self._runs = engine, engine.cluster, runs
        self._clearing = Clearing(engine, may_move)
        self._resource = self._clearing.scarcest(runs[0][0])
        self._most, self._steps = most_moves, steps
        self._area_steps = self._displaced_steps = self._allowance = 0
        self._displaced: list[Pod] = []
        self._new_rows: dict[str, int] = {}
        """Of the pending and the displaced pods that have been placed."""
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
        for area_steps, self._allowance in _ROUNDS:
            self.was_cut_short = False
            for least, area in areas:
                self._area_steps = area_steps + 4 * sum(map(len, self._runs))
                while least <= self._most and (layout := self._first_layout(area)):
                    if accept(layout):
                        self._most = len(layout.moves) - 1
                        continue
                    self._refused.add(_identity(layout))
                    self._spend(self._steps // _MOST_REFUSALS + 10 * len(layout.moves))
            if not self.was_cut_short:
                return

    def _has_room_in_all(self) -> bool:
        """No move changes how much is free in the whole cluster."""
        asked = sum(charge(pod, self._resource) for run in self._runs for pod in run)
        is_from_devices = not self._cluster.nodes.offered(self._resource)[
            self._clearing.suitable(self._runs[0][0])
        ].all()
        return is_from_devices or asked <= sum(self._clearing.free(self._resource).clip(0).tolist())

    def _likely_areas(self) -> Iterator[tuple[float, Mask]]:
        """Each with a lower bound on its moves. A third of the steps may go into this, the freest areas first."""
        run, until = self._runs[0], self._steps * 2 // 3
        lacking, reachable = self._clearing.lacking_share(run[0]), self._clearing.reachable(run[0])
        areas = areas_for(self._cluster, [pod for each in self._runs for pod in each])
        areas = [area for area in areas if (area & reachable).any()]
        for area in sorted(areas, key=lambda each: float(np.sort(lacking[each & reachable])[: len(run)].mean())):
            if self._steps < until:
                self._steps = min(self._steps, until)
                return
            yield self._slots(run, area).least_cost(0, len(run)), area

    def _slots(self, run: Sequence[Pod], area: Mask) -> _Slots:
        pod, found = run[0], []
        nodes = self._clearing.reachable(pod)
        rows = (nodes if pod.network.is_outside else nodes & area).nonzero()[0]
        for row in rows.take(self._clearing.lacking_share(pod).take(rows).argsort(kind="stable")).tolist():
            if len(found) >= _SPARE_NODES + 2 * len(run) or self._steps <= 0:
                break
            self._steps -= 1
            if costs := self._clearing.least_evictions(pod, row, len(run)):
                found.append((costs[0], len(found), row, costs))
        found.sort()
        return _Slots([each[2] for each in found], [each[3] for each in found])

    def _first_layout(self, area: Mask) -> Layout | None:
        """The first that is short enough and has not been refused. The cluster is left as it is."""
        stack: list[Choices] = []
        self._next: Callable[[], Choices] | None = lambda: self._start_run(0, area)
        try:
            while True:
                if self._next is not None:
                    stack.append(self._next())
                elif _identity(layout := self._layout()) not in self._refused:
                    return layout
                while stack and not next(stack[-1], False):
                    stack.pop()
                if not stack:
                    return None
        finally:
            for choices in reversed(stack):
                choices.close()

    def _layout(self) -> Layout:
        names = self._cluster.nodes.names
        return Layout(tuple((pod, names[self._new_rows[pod.key]]) for pod in self._displaced))

    def _spend(self, steps: int = 1) -> None:
        self._steps -= steps
        self._area_steps -= steps
        self._displaced_steps -= steps

    def _is_spent(self, for_displaced: bool = False) -> bool:
        is_spent = min(self._steps, self._area_steps) <= 0 or (for_displaced and self._displaced_steps <= 0)
        self.was_cut_short |= is_spent
        return is_spent

    @contextmanager
    def _placing(self, pod: Pod, row: int, victims: Victims) -> Iterator[bool]:
        """Whether the pod fits on the node without the victims. If so, it is there until the block ends."""
        self._spend()
        with self._cluster.trial():
            for each in victims:
                self._cluster.set_pod(each.key, None)
            self._displaced += victims
            self._new_rows[pod.key] = row
            self._clearing.arrived.add(pod.key)
            try:
                yield place_on(self._engine, pod, row)
            finally:
                del self._displaced[len(self._displaced) - len(victims) :], self._new_rows[pod.key]
                self._clearing.arrived.remove(pod.key)

    def _start_run(self, index: int, area: Mask) -> Choices:
        if index < len(self._runs):
            return self._place_pending(index, 0, area, self._slots(self._runs[index], area), 0)
        self._displaced_steps = self._allowance + len(self._displaced)
        self._area_steps += len(self._displaced) // 2
        return self._place_displaced()

    def _place_pending(self, index: int, done: int, area: Mask, slots: _Slots, start: int) -> Choices:
        """The choices for the next pod of a run. It takes no node that comes before that of the pod before it."""
        run, names = self._runs[index], self._cluster.nodes.names
        pod, reachable = run[done], self._clearing.reachable(run[done])
        for position in range(start, len(slots.rows)):
            row = slots.rows[position]
            there = sum(self._new_rows[each.key] == row for each in run[:done])
            spent = sum(each.node == names[row] for each in self._displaced) if there else 0
            if not reachable[row] or there >= len(slots.costs[position]):
                continue
            if len(self._displaced) + slots.least_cost(position, len(run) - done, there, spent) > self._most:
                return
            for _ in self._on_node(pod, row):
                if done + 1 < len(run):
                    self._next = lambda at=position: self._place_pending(index, done + 1, area, slots, at)  # type: ignore[misc]
                else:
                    self._next = lambda: self._start_run(index + 1, area)
                yield True
            if self._is_spent():
                return

    def _on_node(self, pod: Pod, row: int) -> Choices:
        most, has_fitted = self._most - len(self._displaced), False
        proposed = self._clearing.by_requests(pod, row, most)
        for victims in proposed:
            with self._placing(pod, row, victims) as fits:
                if fits:
                    has_fitted = True
                    yield True
            if self._is_spent():
                return
        if proposed and not has_fitted:
            self._spend(len(self._clearing.movable_on(row)))
            found = self._clearing.by_filters(pod, row)
            if found and len(found) <= most:
                with self._placing(pod, row, found) as fits:
                    if fits:
                        yield True

    def _place_displaced(self) -> Choices:
        waiting = [each for each in self._displaced if each.key not in self._new_rows]
        if not waiting:
            self._next = None
            yield True
            return
        if len(self._displaced) + self._further_evictions(waiting) > self._most:
            return
        old = min(waiting, key=lambda each: (-charge(each, self._resource), self._clearing.suitable(each).sum()))
        pod, allowed = replacement_of(old), self._clearing.suitable(old).copy()
        allowed[self._cluster.nodes.rows[old.node]] = False
        if not self.shares_nodes:
            allowed[[self._new_rows[each.key] for run in self._runs for each in run]] = False
        feasible = self._engine.cycle(pod).feasible(pod) & allowed
        for row, victims in self._destinations(pod, feasible, allowed & ~feasible, waiting):
            if self._is_spent(for_displaced=True):
                return
            with self._placing(pod, row, victims) as fits:
                if fits:
                    self._next = self._place_displaced
                    yield True

    def _destinations(self, pod: Pod, free: Mask, full: Mask, waiting: list[Pod]) -> Iterator[tuple[int, Victims]]:
        """Nodes with room, the tightest first; and then nodes that could be cleared, the fewest victims first."""
        clearing, nodes = self._clearing, self._cluster.nodes
        left, seen = clearing.free(self._resource), set[Hashable]()
        others = list({kind_of(each): clearing.suitable(each) for each in waiting}.values())
        # A pod that goes where another has yet to leave may have to wait for a pod that waits for it.
        vacated = nodes.named(each.node for each in self._displaced)
        rows = free.nonzero()[0]
        for row in rows.take(np.lexsort((left.take(rows), vacated.take(rows)))).tolist():
            key = left.item(row), vacated.item(row), *(each.item(row) for each in others)
            if key not in seen and len(seen) < _FREE_NODES:
                seen.add(key)
                yield row, ()
        most = self._most - len(self._displaced)
        if most < 1 or self._is_spent(for_displaced=True):
            return
        rows = (full & clearing.reachable(pod)).nonzero()[0]
        rows = rows.take(clearing.lacking_share(pod).take(rows).argsort(kind="stable")[:_NODES_TO_CLEAR])
        self._spend(len(rows) // 8)
        options: dict[Hashable, tuple[int, Victims]] = {}
        for row in rows.tolist():
            for victims in clearing.by_requests(pod, row, most):
                if not victims:
                    self._spend(len(clearing.movable_on(row)))
                    victims = clearing.by_filters(pod, row) or ()
                if 0 < len(victims) <= most and not any(self._is_no_easier(each, pod) for each in victims):
                    options.setdefault((left.item(row), vacated.item(row), *map(kind_of, victims)), (row, victims))
        yield from sorted(options.values(), key=lambda each: self._weight(each[1]))

    def _weight(self, victims: Victims) -> tuple[int, int]:
        return len(victims), sum(charge(each, self._resource) for each in victims)

    def _is_no_easier(self, victim: Pod, pod: Pod) -> bool:
        """Whether to displace the victim for the pod would only leave the same problem, or a harder one."""
        if kind_of(victim) == kind_of(pod):
            return True
        is_larger = charge(victim, self._resource) > charge(pod, self._resource)
        return is_larger and bool((self._clearing.suitable(victim) <= self._clearing.suitable(pod)).all())

    def _further_evictions(self, waiting: list[Pod]) -> int:
        """A lower bound. Each further eviction makes at most one more hole of any size than it fills."""
        free = self._clearing.free(self._resource).clip(0)
        if not self._cluster.nodes.offered(self._resource).any():
            return 0
        sizes = [charge(each, self._resource) for each in waiting]
        holes_lacking = (
            sum(each // size for each in sizes) - int(np.minimum(free // size, len(sizes) * (max(sizes) // size)).sum())
            for size in set(sizes) - {0}
        )
        return max([0, *holes_lacking])


def _identity(layout: Layout) -> frozenset[tuple[str, str]]:
    return frozenset((pod.key, node) for pod, node in layout.moves)
