"""Cutting down what each node could hold to what the cells around it allow."""

from collections.abc import Sequence

import numpy as np

from kubenear.engine.arrays import Ints, Rows


class PartitionCap:
    """One division of some nodes into cells. With `split`, each part of a cell has the whole cell's stock."""

    def __init__(self, cells: Rows, split: Rows | None) -> None:
        keys = cells if split is None else split * (cells.max(initial=0) + 2) + cells + 1
        self._order = keys.argsort(kind="stable")
        self._cells, ordered = cells.take(self._order), keys.take(self._order)
        self._firsts = np.searchsorted(ordered, ordered)

    def cut(self, slots: Ints, stock: Ints) -> Ints:
        """In each cell, the earlier nodes keep their slots."""
        ordered = slots.take(self._order)
        before = ordered.cumsum() - ordered
        left = stock.take(self._cells) - before + before.take(self._firsts)
        kept = np.empty_like(slots)
        kept[self._order] = np.minimum(ordered, np.maximum(left, 0))
        return kept


def nests(inner: Rows, outer: Rows) -> bool:
    """Whether each cell of `inner` lies within one cell of `outer`, or outside them all."""
    inner, outer = inner[inner >= 0], outer[inner >= 0]
    homes = np.zeros(inner.max(initial=0) + 1, dtype=np.intp)
    homes[inner] = outer
    return bool((homes.take(inner) == outer).all())


def chains(divisions: Sequence[Rows]) -> list[list[int]]:
    """The divisions' numbers, in series where each nests in all that follow it.

    Cutting by a whole chain leaves exactly as many slots as its cells allow. Across chains it may leave fewer.
    """
    found: list[list[int]] = []
    for number in sorted(range(len(divisions)), key=lambda each: -len(np.unique(divisions[each]))):
        cells = divisions[number]
        if home := next((chain for chain in found if all(nests(divisions[each], cells) for each in chain)), None):
            home.append(number)
        else:
            found.append([number])
    return found


def sums(amounts: Ints, cells: Rows, size: int) -> Ints:
    """int64, (size,). Cell -1 is the last."""
    totals = np.zeros(size, dtype=np.int64)
    np.add.at(totals, cells, amounts)
    return totals
