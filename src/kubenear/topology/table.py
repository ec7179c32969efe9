"""The distances among some domains of one level.

They are stored by *family*: a set of domains that are equally far from each other and from any other, such as the
racks under one spine. A tree of thousands of domains has few families, so the table stays small.
"""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats
from kubenear.topology.network import Network


class Table:
    """A domain is known by its position in `domains`, which may include NOWHERE."""

    def __init__(self, network: Network, key: str, metric: str, domains: NDArray[np.intp]) -> None:
        found, numbers = network.families(key, metric).take(domains).tolist(), domains.tolist()
        first, last = dict(zip(found[::-1], numbers[::-1], strict=True)), dict(zip(found, numbers, strict=True))
        families = sorted(first)
        self.family = np.array(families, dtype=np.intp).searchsorted(found)
        """intp, (domains,): each one's family."""
        # Measuring from each family's first to each one's last puts the distance within a family on the diagonal.
        sources = [(key, first[family]) for family in families]
        targets = np.array([last[family] for family in families], dtype=np.intp)
        shape = len(families), len(families)
        between = np.array([network.distances(key, each, metric).take(targets) for each in sources]).reshape(shape)
        self.between: Floats = np.maximum(between, between.T)
        """float64, (families, families)."""
        self._network, self._key, self._sources, self._targets = network, key, sources, targets
        self._is_nowhere = domains == NOWHERE

    @cached_property
    def labels(self) -> Floats:
        """float64, (families, families): the label distances."""
        return np.array([self._network.label_distances(self._key, each).take(self._targets) for each in self._sources])

    @cached_property
    def distinct(self) -> Floats:
        """The distances that occur, in ascending order."""
        return np.unique(self.between)

    def reordered(self, order: NDArray[np.intp]) -> Self:
        """The table of `domains.take(order)`, where `order` has every position once."""
        other = copy(self)
        other.family, other._is_nowhere = self.family.take(order), self._is_nowhere.take(order)
        return other

    def reaches(self, positions: NDArray[np.intp]) -> Floats:
        """For each of these domains, which must all differ, its distance to the farthest of them."""
        of_positions = self.family.take(positions)
        sizes = np.bincount(of_positions)
        families = sizes.nonzero()[0]
        which, block = families.searchsorted(of_positions), self.between.take(families, axis=0).take(families, axis=1)
        alone = (sizes.take(families) == 1).nonzero()[0]
        block[alone, alone] = 0
        return np.where(self._is_nowhere.take(positions), UNKNOWN, block.max(axis=1, initial=0).take(which))

    def remoteness(self) -> Floats:
        """For each domain, the sum of the ranks of its distances. Unlike an unknown distance, a rank can be summed."""
        ranks = self.distinct.searchsorted(self.between)
        return np.asarray((ranks @ np.bincount(self.family)).take(self.family), dtype=np.float64)

    def diameter(self, positions: NDArray[np.intp]) -> float:
        return float(self.reaches(positions).max(initial=0))
