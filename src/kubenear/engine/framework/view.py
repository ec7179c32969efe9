"""The nodes that a formula is asked about: all of them, one, or some with pods taken off or added."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.model.pod import Pod

Measure = Callable[..., int]
"""What one pod adds to some count on its node. Called with the pod, then the arguments given with it."""


class View:
    """Every node, as it is. A formula reads nodes only through a view, so that one text of it serves all of them."""

    moves_pods = False
    """Whether the view may differ from the cluster. If not, `change` and `movable` are 0."""

    larger: Callable[[Values, Values], Values] = staticmethod(np.maximum)
    smaller: Callable[[Values, Values], Values] = staticmethod(np.minimum)
    """These two bound the nodes' values by one number."""

    def pick(self, array: NDArray[Any]) -> Values:
        """From an array over all the nodes, the items of the view's."""
        return array

    def pick_fixed(self, array: NDArray[Any]) -> Values:
        """As `pick`, for an array that does not change within an epoch. The result must not be altered."""
        return self.pick(array)

    def change(self, measure: Measure, *arguments: Hashable) -> Values:
        """How much each node's count differs from what the cluster holds."""
        return 0

    def movable(self, measure: Measure, *arguments: Hashable) -> Values:
        """How much of each node's count is from pods that the view may take off."""
        return 0

    def moved(self, among: Mask) -> Iterator[tuple[int, Pod, int]]:
        """The pods taken off (-1) or added to (1) the nodes of a mask, each with its position in the view."""
        return iter(())

    def added(self) -> Sequence[Pod]:
        """The pods that the view adds to any node."""
        return ()


EVERY_NODE = View()


class OneNode(View):
    """Gives plain numbers, on which a formula is many times quicker than on an array of one."""

    larger, smaller = staticmethod(max), staticmethod(min)

    def __init__(self, row: int) -> None:
        self.pick = self.pick_fixed = methodcaller("item", row)  # type: ignore[method-assign,assignment]


one_node = lru_cache(maxsize=8192)(OneNode)


class SomeNodes(View):
    """The nodes in these rows, of which there is at least one, as they are."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._fixed: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}
        """By the id of the whole array, which is kept so that no other gets that id."""

    def pick(self, array: NDArray[Any]) -> Values:
        return array.take(self.rows)

    def pick_fixed(self, array: NDArray[Any]) -> Values:
        known = self._fixed.get(id(array))
        if known is None:
            known = self._fixed[id(array)] = array, array.take(self.rows)
        return known[1]

    @staticmethod
    def larger(values: Values, least: Values) -> Values:
        """Among the nodes that a pod fits, a bound seldom applies. Finding that out costs half of applying it."""
        return values if values.item(values.argmin()) >= least else np.maximum(values, least)

    @staticmethod
    def smaller(values: Values, most: Values) -> Values:
        return values if values.item(values.argmax()) <= most else np.minimum(values, most)


class WithNominees(View):
    """Another view of every node, with nominees in place. Each comes with its row."""

    moves_pods = True

    def __init__(self, base: View, nominees: Sequence[tuple[int, Pod]], node_count: int) -> None:
        self._base, self._nominees, self._node_count = base, nominees, node_count
        self.movable = base.movable  # type: ignore[method-assign]

    def change(self, measure: Measure, *arguments: Hashable) -> Values:
        counts = np.zeros(self._node_count, dtype=np.int64)
        for row, pod in self._nominees:
            counts[row] += measure(pod, *arguments)
        return counts + self._base.change(measure, *arguments)

    def moved(self, among: Mask) -> Iterator[tuple[int, Pod, int]]:
        yield from ((row, pod, 1) for row, pod in self._nominees)
        yield from self._base.moved(among)

    def added(self) -> Sequence[Pod]:
        return [pod for _, pod in self._nominees]


class PotentialVictims(Struct, frozen=True):
    """Some placed pods. Member i is `pods[members[i]]`, and sits at `positions[i]` in a view."""

    pods: Sequence[Pod]
    members: Rows
    positions: Rows
    measured: Callable[..., Ints]
    """Given a measure and its arguments, each member's amount."""


class _Count(Struct):
    """One measure in a NodeSubset. `amounts` has an item for each potential victim, and the others for each node."""

    amounts: Ints
    movable: Ints
    absent: Ints
    nominated: Ints


class NodeSubset(View):
    """Some nodes, each imagined on its own without some of its pods, and with or without its nominees."""

    moves_pods = True

    def __init__(
        self, rows: Rows, nominees: Sequence[tuple[int, Pod]], victims: PotentialVictims | None = None
    ) -> None:
        self.rows = rows
        self.nominees = nominees
        """Each with its position in `rows`."""
        self.with_nominees = False
        self._victims = victims
        self.gone: Mask = np.ones(len(victims.members) if victims else 0, dtype=np.bool_)
        """For each potential victim, whether it is off its node. All start so."""
        self._counts: dict[Hashable, _Count] = {}

    def pick(self, array: NDArray[Any]) -> Values:
        return array.take(self.rows)

    def change(self, measure: Measure, *arguments: Hashable) -> Values:
        count = self._count(measure, arguments)
        return count.absent + count.nominated if self.with_nominees else count.absent

    def movable(self, measure: Measure, *arguments: Hashable) -> Values:
        return self._count(measure, arguments).movable

    def _count(self, measure: Measure, arguments: tuple[Hashable, ...]) -> _Count:
        if (measure, arguments) not in self._counts:
            count = _Count(*(np.zeros(len(self.rows), dtype=np.int64) for _ in range(4)))
            if self._victims:
                count.amounts = self._victims.measured(measure, *arguments)
                np.add.at(count.movable, self._victims.positions, count.amounts)
                np.subtract.at(count.absent, self._victims.positions, count.amounts * self.gone)
            nominated = count.nominated.data
            for position, pod in self.nominees:
                nominated[position] += measure(pod, *arguments)
            self._counts[measure, arguments] = count
        return self._counts[measure, arguments]

    def move(self, members: Rows, gone: bool) -> None:
        """Take potential victims off their nodes or put them back, at most one on each node."""
        assert self._victims is not None
        self.gone[members] = gone
        positions, update = self._victims.positions.take(members), np.subtract if gone else np.add
        for count in self._counts.values():
            update.at(count.absent, positions, count.amounts.take(members))

    def moved(self, among: Mask) -> Iterator[tuple[int, Pod, int]]:
        if self.with_nominees:
            yield from ((position, pod, 1) for position, pod in self.nominees)
        if victims := self._victims:
            for member in np.flatnonzero(self.gone & self.pick(among)[victims.positions]):
                yield int(victims.positions[member]), victims.pods[victims.members[member]], -1

    def added(self) -> Sequence[Pod]:
        return [pod for _, pod in self.nominees] if self.with_nominees else ()
