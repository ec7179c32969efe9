"""Finding nodes for the pods that a search for room has displaced, largest first. Each may displace others."""

from collections.abc import Hashable, Iterator

import numpy as np

from kubenear.engine.arrays import Mask
from kubenear.engine.plugins.resources import charge
from kubenear.engine.queries.clearing import Victims, kind_of
from kubenear.engine.queries.partial_layout import Choices, PartialLayout
from kubenear.engine.queries.relocation import replacement_of
from kubenear.model.pod import Pod

_FREE_NODES, _NODES_TO_CLEAR = 6, 48
"""How many unlike nodes a pod tries as they are, and how many nodes it tries to clear."""


class DisplacedPods:
    def __init__(self, partial: PartialLayout, resource: str, closed_rows: list[int]) -> None:
        """Sizes are measured in `resource`. No pod goes to the nodes of `closed_rows`."""
        self._partial, self._clearing, self._nodes = partial, partial.clearing, partial.cluster.nodes
        self._resource, self._closed_rows = resource, closed_rows

    def choices(self) -> Choices:
        partial, clearing = self._partial, self._clearing
        waiting = [each for each in partial.displaced if each.key not in partial.new_rows]
        if not waiting:
            yield partial.layout()
            return
        if self.further_evictions(waiting) > partial.moves_left:
            return
        old = min(waiting, key=lambda each: (-self._size(each), clearing.suitable(each).sum()))
        pod, allowed = replacement_of(old), clearing.suitable(old).copy()
        allowed[[self._nodes.rows[old.node], *self._closed_rows]] = False
        for row, victims in self._destinations(pod, allowed, waiting):
            if partial.steps.are_spent(for_displaced=True):
                return
            with partial.placing(pod, row, victims) as fits:
                if fits:
                    yield self.choices()

    def _size(self, pod: Pod) -> int:
        return charge(pod, self._resource)

    def _destinations(self, pod: Pod, allowed: Mask, waiting: list[Pod]) -> Iterator[tuple[int, Victims]]:
        """Nodes with room, the tightest first; and then nodes that could be cleared, the fewest victims first."""
        feasible = self._partial.engine.cycle(pod).feasible(pod) & allowed
        free, seen = self._clearing.free(self._resource), set[Hashable]()
        others = list({kind_of(each): self._clearing.suitable(each) for each in waiting}.values())
        # A pod that goes where another has yet to leave may have to wait for a pod that waits for it.
        vacated = self._nodes.named(each.node for each in self._partial.displaced)
        rows = feasible.nonzero()[0]
        for row in rows.take(np.lexsort((free.take(rows), vacated.take(rows)))).tolist():
            key = free.item(row), vacated.item(row), *(each.item(row) for each in others)
            if key not in seen:
                seen.add(key)
                yield row, ()
            if len(seen) == _FREE_NODES:
                break
        if self._partial.moves_left < 1 or self._partial.steps.are_spent(for_displaced=True):
            return
        options: dict[Hashable, tuple[int, Victims]] = {}
        for row, victims in self._ways_to_clear(pod, allowed & ~feasible):
            options.setdefault((free.item(row), vacated.item(row), *map(kind_of, victims)), (row, victims))
        yield from sorted(options.values(), key=lambda each: (len(each[1]), sum(map(self._size, each[1]))))

    def _ways_to_clear(self, pod: Pod, nodes: Mask) -> Iterator[tuple[int, Victims]]:
        partial, clearing = self._partial, self._clearing
        rows = (nodes & clearing.reachable(pod)).nonzero()[0]
        rows = rows.take(clearing.lacking_share(pod).take(rows).argsort(kind="stable"))
        rows = rows[: min(_NODES_TO_CLEAR, partial.most_nodes)]
        partial.steps.spend(len(rows) // 8)
        for row in rows.tolist():
            for proposed in clearing.by_requests(pod, row, partial.moves_left):
                victims = proposed or partial.victims_by_filters(pod, row)
                if victims and not any(self._is_no_easier(each, pod) for each in victims):
                    yield row, victims

    def _is_no_easier(self, victim: Pod, pod: Pod) -> bool:
        """Whether to displace the victim for the pod would only leave the same problem, or a harder one."""
        if kind_of(victim) == kind_of(pod):
            return True
        is_larger = self._size(victim) > self._size(pod)
        return is_larger and bool((self._clearing.suitable(victim) <= self._clearing.suitable(pod)).all())

    def further_evictions(self, waiting: list[Pod]) -> int:
        """A lower bound. Each further eviction makes at most one more hole of any size than it fills."""
        if not self._nodes.offered(self._resource).any():
            return 0
        free, sizes, most = self._clearing.free(self._resource).clip(0), list(map(self._size, waiting)), 0
        for size in set(sizes) - {0}:
            needed = sum(each // size for each in sizes)
            most = max(most, needed - int(np.minimum(free // size, needed).sum()))
        return most
