"""Where `within` and slices let a pod go, given the nodes of the peers that it must share a domain with."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import count
from operator import and_

import numpy as np
from numpy.typing import NDArray

from kubenear.model.diagnostic import level_noun, some
from kubenear.model.network import Shape, Slice
from kubenear.model.pod import Pod
from kubenear.model.ranks import Ranks
from kubenear.topology.domains import NOWHERE, Level
from kubenear.topology.network import Network


def domain_of(level: Level, row: int | None) -> int:
    """That of a node, or NOWHERE for a node that is not known."""
    return NOWHERE if row is None else int(level.of_node.item(row))


def nodes_sharing(level: Level, domains: Iterable[int]) -> NDArray[np.bool_]:
    """The nodes that share a domain with pods in these. With no pod, any domain will do; with several, none does."""
    allowed = level.of_node != NOWHERE
    for domain in set(domains):
        allowed &= level.of_node == domain
    return np.asarray(allowed)


def slice_ranks(
    ranks: Ranks, size: int | None, slices: Sequence[Slice], network: Network, rows: Mapping[str, int]
) -> dict[str, int]:
    """By key, the rank that decides each member's slices. `rows` gives the nodes' rows, by name.

    Members with generated names, such as a Deployment's, have no rank that a replacement inherits. So those with
    a node are ranked by where they are, and the others take the ranks that this leaves free.
    """
    inside = [pod for pod in ranks.pods if not pod.network.is_outside]
    if ranks.are_numbered or not any(pod.owner for pod in inside):
        return ranks.numbers(size)
    found: dict[str, int] = {}
    _rank_by_place([pod for pod in inside if pod.node], slices, network, rows, found)
    taken = set(found.values())
    free = (rank for rank in count() if rank not in taken)
    return found | {pod.key: next(free) for pod in inside if not pod.node}


def _rank_by_place(
    pods: list[Pod],
    slices: Sequence[Slice],
    network: Network,
    rows: Mapping[str, int],
    found: dict[str, int],
    start: int = 0,
) -> int:
    """Add ranks from `start` on to `found`, and return the next. Each domain begins a slice, the fullest first."""
    if not slices:
        found.update((pod.key, start + index) for index, pod in enumerate(pods))
        return start + len(pods)
    *narrower, widest = slices
    by_domain: dict[int, list[Pod]] = {}
    for pod in pods:
        by_domain.setdefault(domain_of(network.domains.level(widest.key), rows.get(pod.node)), []).append(pod)
    for together in sorted(by_domain.values(), key=lambda each: (-len(each) % widest.size, -len(each))):
        start = _rank_by_place(together, narrower, network, rows, found, start + -start % widest.size)
    return start


class SharedDomains:
    """The domains that one pod has to share with placed peers, by its `within` and slices and by their `within`."""

    def __init__(
        self, network: Network, rows: Mapping[str, int], shape: Shape, pod: Pod | None, size: int | None
    ) -> None:
        """Slices count only if the pod itself is given. `size` is that of its group."""
        self._network, self._rows, self._shape, self._pod, self._size = network, rows, shape, pod, size
        self._peers: list[Pod] = []
        self._within: dict[str, set[int]] = {shape.within: set()} if shape.within else {}
        """For each key, the domains of the peers that the pod has to join."""
        self._slices: list[tuple[Slice, int, set[int]]] | None = None

    @property
    def has_within(self) -> bool:
        return bool(self._within)

    @property
    def has_slices(self) -> bool:
        return self._pod is not None

    def add_peer(self, peer: Pod, its_within: str | None) -> None:
        """Take in a placed peer. Outside peers have to be given too, since they bear on the ranks."""
        if self._pod is not None and peer.key != self._pod.key:
            self._peers.append(peer)
            self._slices = None
        if not peer.network.is_outside:
            for key in filter(None, (self._shape.within, its_within)):
                self._within.setdefault(key, set()).add(self._domain_of(peer, key))

    def nodes_for_within(self) -> NDArray[np.bool_]:
        return reduce(and_, (self._sharing(key, domains) for key, domains in self._within.items()))

    def nodes_for_slices(self) -> NDArray[np.bool_]:
        return reduce(and_, (self._sharing(each.key, domains) for each, _, domains in self._own_slices()))

    def within_detail(self, row: int) -> str:
        return "; ".join(
            filter(None, (self._detail(row, key, each, "its peers") for key, each in self._within.items()))
        )

    def slice_detail(self, row: int) -> str:
        details = (
            self._detail(row, each.key, domains, f"the others of ranks {first} to {first + each.size - 1}")
            for each, first, domains in self._own_slices()
        )
        return "; ".join(filter(None, details))

    def _own_slices(self) -> list[tuple[Slice, int, set[int]]]:
        """For each rule, the first rank of the pod's slice, and the domains of the placed peers in that slice."""
        if self._slices is None:
            assert self._pod is not None
            members = Ranks([self._pod, *self._peers], self._shape.rank_by)
            ranks = slice_ranks(members, self._size, self._shape.slices, self._network, self._rows)
            self._slices = []
            for each in self._shape.slices:
                first = ranks[self._pod.key] // each.size * each.size
                others = (peer for peer in self._peers if first <= ranks.get(peer.key, -1) < first + each.size)
                self._slices.append((each, first, {self._domain_of(peer, each.key) for peer in others}))
        return self._slices

    def _domain_of(self, peer: Pod, key: str) -> int:
        return domain_of(self._network.domains.level(key), self._rows.get(peer.node))

    def _sharing(self, key: str, domains: set[int]) -> NDArray[np.bool_]:
        return nodes_sharing(self._network.domains.level(key), domains)

    def _detail(self, row: int, key: str, domains: set[int], whose: str) -> str:
        level = self._network.domains.level(key)
        own = domain_of(level, row)
        if own == NOWHERE:
            return f"is in no domain of {key}"
        if domains <= {own}:
            return ""
        names = sorted("no domain" if each == NOWHERE else level.name(each) for each in domains)
        return f"is in {level_noun(key)} {level.name(own)}, and {whose} are in {some(names, 3)}"
