"""Some of a cluster's nodes, with the questions that can be answered of them all at once."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.state.nodes import ABSENT, Column, NodeTable
from kubenear.model.labels import Requirement
from kubenear.model.node import Node


class NodeList(Sequence[Node]):
    """The nodes of a mask, in name order. It is valid until a node changes.

    Only iterating over it takes a step in Python for each node.
    """

    def __init__(self, table: NodeTable, mask: Mask | None = None) -> None:
        """Without a mask, it holds all the nodes."""
        self._table = table
        self.mask = table.constant(True) if mask is None else mask

    @cached_property
    def rows(self) -> Rows:
        return self.mask.nonzero()[0]

    @property
    def identity(self) -> Hashable:
        """Equal for lists of the same rows."""
        return self.mask.tobytes()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Node]:
        return map(self._table.nodes.__getitem__, self.rows.tolist())

    @overload
    def __getitem__(self, index: int) -> Node: ...

    @overload
    def __getitem__(self, index: slice) -> list[Node]: ...

    def __getitem__(self, index: int | slice) -> Node | list[Node]:
        if isinstance(index, slice):
            return [self._table.nodes[row] for row in self.rows[index].tolist()]
        return self._table.nodes[int(self.rows[index])]

    def has(self, name: str) -> bool:
        """Whether the node of that name is one of them."""
        row = self._table.rows.get(name)
        return row is not None and bool(self.mask[row])

    def meeting(self, requirement: Requirement) -> "NodeList":
        return NodeList(self._table, self.mask & self._table.meeting(requirement))

    def with_label(self, key: str, values: Iterable[str | None]) -> "NodeList":
        """Those that have one of these values of a label. None stands for its absence."""
        column = self._table.label(key)
        wanted = np.zeros(len(column.values) + 1, dtype=np.bool_)
        wanted[[ABSENT if value is None else column.values[value] for value in values]] = True
        return NodeList(self._table, self.mask & wanted[column.codes])

    def with_whole_domains(self, key: str) -> "NodeList":
        """All the nodes of the cluster that have the same value of a label as one of these."""
        column = self._table.label(key)
        reached = np.zeros(len(column.values) + 1, dtype=np.bool_)
        reached[column.codes[self.rows]] = True
        reached[ABSENT] = False
        return NodeList(self._table, reached[column.codes])

    def label_counts(self, key: str) -> dict[str | None, int]:
        """How many have each value of a label, or None for its absence, in the order of each value's first node."""
        return {node.labels.get(key): count for node, count in self._alike(self._table.label(key))}

    def by_taints(self) -> list[tuple[Node, int]]:
        """For each set of taints, the first node that has it and how many do, in the order of those nodes."""
        return self._alike(self._table.taints)

    def _alike(self, column: Column[Any]) -> list[tuple[Node, int]]:
        _, firsts, counts = np.unique(column.codes[self.rows], return_index=True, return_counts=True)
        order = firsts.argsort()
        nodes = map(self._table.nodes.__getitem__, self.rows[firsts[order]].tolist())
        return list(zip(nodes, counts[order].tolist(), strict=True))
