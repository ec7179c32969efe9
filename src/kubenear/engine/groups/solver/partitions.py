"""Partitions of nodes into cells, and limits on how many members each cell takes.

A *partition* is an array, intp, (nodes,), with each node's cell, or -1 for a node in none. The cells are usually the
values of a constraint's topology key. Arrays over cells end in one extra slot, which -1 selects.
A node's *slots* are the number of members that it could still take.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows


class Split(NamedTuple):
    """A partition whose parts are each measured alone, as if no member went to any other part."""

    name: Hashable
    """Identifies the split in caches."""
    parts: Rows
    """intp, (nodes,): each node's part."""
    size: int
    """The number of parts."""


class PartitionCap:
    """Applies limits on the cells of one partition to the slots of their nodes.

    With `parts`, a cell that spans several parts has its whole limit in each of them.
    """

    def __init__(self, cells: Rows, parts: Rows | None) -> None:
        keys = cells if parts is None else parts * (cells.max(initial=0) + 2) + cells + 1
        # The nodes are sorted so that those which share a limit are next to each other.
        self._order = keys.argsort(kind="stable")
        self._cells = cells.take(self._order)
        sorted_keys = keys.take(self._order)
        self._first_of_cell = np.searchsorted(sorted_keys, sorted_keys)

    def apply(self, slots: Ints, limits: Ints) -> Ints:
        """The slots, lowered so that no cell has more than its limit. In each cell, the earlier nodes keep theirs."""
        ordered = slots.take(self._order)
        before = ordered.cumsum() - ordered
        left = limits.take(self._cells) - before + before.take(self._first_of_cell)
        kept = np.empty_like(slots)
        kept[self._order] = np.minimum(ordered, np.maximum(left, 0))
        return kept


def nests(inner: Rows, outer: Rows) -> bool:
    """Whether each cell of `inner` lies within one cell of `outer`, or outside them all."""
    inner, outer = inner[inner >= 0], outer[inner >= 0]
    enclosing = np.zeros(inner.max(initial=0) + 1, dtype=np.intp)
    enclosing[inner] = outer
    return bool((enclosing.take(inner) == outer).all())


def nested_chains(partitions: Sequence[Rows]) -> list[list[int]]:
    """Sort the partitions' indexes into chains, in which each nests in all that follow it: switch, rack, zone.

    Applying the limits of one chain in order leaves exactly as many slots as those limits allow. Applying those of
    several chains may leave fewer than could be used, so an upper bound must take each chain alone.
    """
    chains: list[list[int]] = []
    finest_first = sorted(range(len(partitions)), key=lambda index: -len(np.unique(partitions[index])))
    for index in finest_first:
        for chain in chains:
            if all(nests(partitions[finer], partitions[index]) for finer in chain):
                chain.append(index)
                break
        else:
            chains.append([index])
    return chains


def sum_by_cell(amounts: Ints, cells: Rows, size: int) -> Ints:
    """int64, (size,): the total of the amounts in each cell. Cell -1 is the last."""
    totals = np.zeros(size, dtype=np.int64)
    np.add.at(totals, cells, amounts)
    return totals
