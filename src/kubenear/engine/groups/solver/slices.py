"""Slices as the solver sees them, and how many consecutive ranks a set of nodes can hold.

A slice's *level* is its position among the group's slice rules, the narrowest first, and the domains of that rule's key
are its *cells*. A *region* is a set of nodes that share a cell at every level. A *run* is a number of consecutive ranks
that starts where a slice of every level starts, so that only its last slices can be short.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import lcm
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.solver.partitions import Split, nests, sum_by_cell
from kubenear.model.network import Slice
from kubenear.topology.network import Network

_LARGEST_SIZE = 1 << 40
"""More members than a group can have. It keeps a common multiple within int64."""


class SliceLevel(NamedTuple):
    size: int
    cells: Rows
    """intp, (nodes,): each node's domain of the rule's key, or -1."""


def slice_levels(slices: Sequence[Slice], network: Network) -> tuple[SliceLevel, ...]:
    """The levels that these rules come to.

    A narrow slice that overlaps two wide ones ties them to one wide cell, if its own cell lies inside that. So the
    wide size is then, in effect, the least common multiple of the two.
    """
    levels: list[SliceLevel] = []
    for each in slices:
        size, cells = each.size, network.domains.level(each.key).of_node
        if levels and size % levels[-1].size and nests(levels[-1].cells[cells >= 0], cells[cells >= 0]):
            size = min(lcm(size, levels[-1].size), _LARGEST_SIZE)
        levels.append(SliceLevel(size, cells))
    return tuple(levels)


class Slicing(Struct, frozen=True):
    levels: tuple[SliceLevel, ...]
    ranks: Mapping[str, int]
    """By key, for every member that is in a slice."""
    absent: tuple[int, ...] = ()
    """The ranks that no pod has yet, in slices of which no member has a node and some are pending."""

    @property
    def nested_levels(self) -> tuple[SliceLevel, ...]:
        """The narrowest level, and each later one whose slices consist of whole slices of the last one kept."""
        kept = [self.levels[0]]
        for level in self.levels[1:]:
            if level.size % kept[-1].size == 0:
                kept.append(level)
        return tuple(kept)


class SliceTree:
    """Some nodes, divided by levels of which each size divides the next.

    A narrow slice then lies in one wide slice, so a narrow cell that crosses wide cells counts as one cell in each.
    Cells are numbered in the order of their first nodes.
    """

    def __init__(self, levels: Sequence[SliceLevel], rows: Rows) -> None:
        self.sizes = [level.size for level in levels]
        self.cells: list[Rows] = []
        """For each level, each node's cell."""
        self._parents: list[Rows] = []
        """For each level, each cell's cell at the next. After the widest comes one cell of all the nodes."""
        wider = np.zeros(len(rows), dtype=np.intp)
        for level in reversed(levels):
            cells, first_nodes = divided(wider, level.cells.take(rows))
            self.cells.insert(0, cells)
            self._parents.insert(0, wider.take(first_nodes))
            wider = cells
        self.regions = Split(("regions", len(levels)), self.cells[0], len(self._parents[0]))

    def longest_runs(self, room: Ints) -> list[Ints]:
        """For each level and then for all the nodes together, the longest run in each cell, given each region's room.

        A cell's run keeps the rules of all narrower levels. It is exact if any member can take any room.
        """
        runs = [room]
        for size, parents in zip(self.sizes, self._parents, strict=True):
            count = int(parents.max(initial=0)) + 1
            short = np.zeros(count, dtype=np.int64)
            np.maximum.at(short, parents, runs[-1] % size)
            runs.append(sum_by_cell(runs[-1] // size * size, parents, count) + short)
        return runs

    def longest_run(self, room: Ints) -> int:
        return int(self.longest_runs(room)[-1][0])

    def deal(self, room: Ints, count: int) -> list[int]:
        """A region for each rank of a run that is no longer than `longest_run`. Earlier cells are filled first."""
        return self._dealt(self.longest_runs(room), len(self.sizes) - 1, 0, count)

    def _dealt(self, runs: list[Ints], level: int, parent: int, count: int) -> list[int]:
        if level < 0:
            return [parent] * count
        size, cells = self.sizes[level], (self._parents[level] == parent).nonzero()[0]
        whole, short = divmod(count, size)
        holds = runs[level].take(cells)
        slices = holds // size
        shares = np.clip(whole - (slices.cumsum() - slices), 0, slices) * size
        order = shares.nonzero()[0].tolist()
        if short:
            last = int((holds - shares >= short).argmax())
            shares[last] += short
            order = [*(each for each in order if each != last), last]
        return [region for each in order for region in self._dealt(runs, level - 1, cells[each], shares.item(each))]


def divided(wider: Rows, cells: Rows) -> tuple[Rows, Rows]:
    """Each node's part, where a part shares a cell of both partitions, and each part's first node, in that order."""
    pairs = wider * (cells.max(initial=0) + 2) + cells + 1
    _, first_nodes, parts = np.unique(pairs, return_index=True, return_inverse=True)
    order = first_nodes.argsort()
    return order.argsort().take(parts), first_nodes.take(order)


def run_among(ranks: Sequence[int], size: int) -> list[int]:
    """Those of the ranks that could be placed as one run: all the whole slices, and the last if it has no gap."""
    ordered = sorted(ranks)
    counts = Counter(rank // size for rank in ordered)
    kept = {number for number, count in counts.items() if count == size}
    if ordered and counts[ordered[-1] // size] == ordered[-1] % size + 1:
        kept.add(ordered[-1] // size)
    return [rank for rank in ordered if rank // size in kept]
