"""Derived state that outlasts epochs, since it is too costly to work out again whenever a node changes."""

from typing import Any

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.state.journal import Cursor, Journal
from kubenear.engine.state.nodes import NodeTable


class LastingIndex:
    """It knows nodes by name or by id, never by row, and catches up from some journals when it is next needed."""

    def __init__(self, nodes: NodeTable, *journals: Journal[Any]) -> None:
        self.nodes = nodes
        self._cursors = [Cursor(journal) for journal in journals]
        self._ids_version = nodes.ids_version

    def sync(self) -> None:
        news = [cursor.advance() for cursor in self._cursors]
        if None in news or self._ids_version != self.nodes.ids_version:
            self._ids_version = self.nodes.ids_version
            self.rebuild()
        elif any(news):
            self.follow(*news)

    def rebuild(self) -> None:
        """Work the state out from the cluster as it is now."""
        raise NotImplementedError

    def follow(self, *news: Any, **_: Any) -> None:
        """Take in what each journal has recorded since the last `sync`. The cluster shows all of it already."""
        raise NotImplementedError


class NodeNumbers:
    """A whole number for each node, whether or not that node exists yet."""

    def __init__(self, nodes: NodeTable, default: int = 0) -> None:
        self._nodes, self._default = nodes, default
        self._by_id: Ints = np.zeros(0, dtype=np.int64)

    def set(self, name: str, number: int) -> None:
        node_id = self._nodes.id_of(name)
        self.by_id()[node_id] = number

    def add(self, name: str, amount: int) -> None:
        node_id = self._nodes.id_of(name)
        self.by_id()[node_id] += amount

    def add_to_rows(self, rows: Rows, amount: int) -> None:
        """The rows must all differ."""
        self.by_id()[self._nodes.ids[rows]] += amount

    def by_row(self) -> Ints:
        """A copy."""
        return self.by_id()[self._nodes.ids]

    def by_id(self) -> Ints:
        """It has a place for every id that has been given out so far, and may be written to."""
        if len(self._by_id) < self._nodes.id_count:
            spare = np.full(2 * self._nodes.id_count - len(self._by_id), self._default, dtype=np.int64)
            self._by_id = np.concatenate([self._by_id, spare])
        return self._by_id
