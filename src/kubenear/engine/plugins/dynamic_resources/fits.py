"""Whether some claims can be allocated on each node, kept up to date as devices are taken and freed."""

from collections.abc import Hashable, Iterable

import numpy as np

from kubenear.engine.arrays import Ints, Mask
from kubenear.engine.plugins.dynamic_resources.offers import Demand, Offer, Requests, unused_offer, with_use
from kubenear.engine.plugins.dynamic_resources.pools import NodePools, Pool
from kubenear.engine.plugins.dynamic_resources.search import STEPS, Search, Verdict
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.lasting import LastingIndex, NodeNumbers
from kubenear.model.devices import DeviceRequest, PoolId
from kubenear.model.quantity import LARGEST
from kubenear.model.release import Release

MOST_ALTERNATIVES = 8

_MOST_REPLICAS = 1024
"""A node that takes this many is said to have no limit."""
_LONG_SEARCHES, _SHORT_STEPS = 16, 500
"""Once so many nodes have run out of steps in one pass, the others get fewer, so that one claim cannot stall all."""
_SPARE_ENTRIES = 1024
_UNKNOWN = -1


def preference_score(request: DeviceRequest, rank: int) -> int:
    """What a chosen alternative adds to a node's raw score."""
    return MOST_ALTERNATIVES - rank if request.is_alternative else 0


class NodeFits(LastingIndex):
    """Nodes whose pools make equal offers are searched once."""

    def __init__(self, cluster: Cluster, demand: Demand, release: Release) -> None:
        self._pools = cluster.lasting(NodePools, release)
        super().__init__(cluster.nodes, self._pools.journal, cluster.devices.use_journal)
        self._cluster, self._release, self.requests = cluster, release, Requests(demand)

    def sync(self) -> None:
        self._pools.sync()
        super().sync()

    def rebuild(self) -> None:
        self.verdicts, self.scores = NodeNumbers(self.nodes), NodeNumbers(self.nodes)
        self._unused: dict[Pool, Offer] = {}
        self._offers: dict[PoolId, dict[Pool, tuple[Offer, int]]] = {}
        """Each with a number that equal offers share."""
        self._numbers: dict[Hashable, int] = {}
        self._outcomes: dict[tuple[int, ...], tuple[Verdict, int]] = {}
        self._replicas: dict[tuple[int, ...], int] = {}
        self._too_small = NodeNumbers(self.nodes, _UNKNOWN)
        self._refresh(self.nodes.names)

    def follow(self, node_names: list[str | None], used: list[PoolId]) -> None:
        remembered = max(len(self._numbers), len(self._unused), len(self._outcomes))
        if None in node_names or remembered > 4 * len(self._pools.nodes_by_pool) + len(self.nodes) + _SPARE_ENTRIES:
            self.rebuild()
            return
        changed = {name for name in node_names if name is not None}
        for name in changed:
            self._too_small.set(name, _UNKNOWN)
        for pool_id in set(used):
            # The use of a pool that has nothing for these claims makes no difference to them.
            if any(offer.devices for offer, _ in self._offers.get(pool_id, {}).values()):
                del self._offers[pool_id]
                changed.update(self._pools.nodes_by_pool.get(pool_id, ()))
        self._refresh(sorted(changed & self.nodes.rows.keys()))

    def search(self, node: str, steps: int = STEPS) -> Search:
        """A search that has not been run yet."""
        return Search(self.requests, self.offers(node), self._release, steps)

    def offers(self, node: str) -> list[Offer]:
        return [self._offer(pool)[0] for pool in self._pools.by_node[node]]

    def replicas(self) -> Ints:
        """For each row, how many pods with these claims the node can take if no other node takes any."""
        counts = []
        for name in self.nodes.names:
            key = self.likeness(name)
            if key not in self._replicas:
                count = self.search(name).replicas(_MOST_REPLICAS) if self._outcomes[key][0] is Verdict.FITS else 0
                self._replicas[key] = LARGEST if count == _MOST_REPLICAS else count
            counts.append(self._replicas[key])
        return np.array(counts, dtype=np.int64)

    def too_small(self) -> Mask:
        """The nodes on which the claims would not fit even if no device were allocated."""
        known: dict[tuple[int, ...], bool] = {}
        for row in (self._too_small.by_row() == _UNKNOWN).nonzero()[0].tolist():
            name = self.nodes.names[row]
            offers = [self._unused[pool] for pool in self._pools.by_node[name]]
            key = tuple(map(self._number_of, offers))
            if key not in known:
                verdict = Search(self.requests, offers, self._release, _SHORT_STEPS).run()
                known[key] = verdict in (Verdict.NO_FIT, Verdict.INVALID_POOLS)
            self._too_small.set(name, known[key])
        too_small: Mask = self._too_small.by_row() == 1
        return too_small

    def likeness(self, node: str) -> tuple[int, ...]:
        """Equal for nodes whose pools make equal offers."""
        return tuple([self._offer(pool)[1] for pool in self._pools.by_node[node]])

    def _offer(self, pool: Pool) -> tuple[Offer, int]:
        known = self._offers.setdefault(pool.id, {})
        if pool not in known:
            if pool not in self._unused:
                self._unused[pool] = unused_offer(self.requests, pool)
            offer = with_use(self._unused[pool], self._cluster.devices.holders.get(pool.id, {}))
            known[pool] = offer, self._number_of(offer)
        return known[pool]

    def _number_of(self, offer: Offer) -> int:
        likeness = offer.candidates, offer.counters, offer.pool.is_incomplete, bool(offer.pool.why_invalid)
        return self._numbers.setdefault(likeness, len(self._numbers))

    def _refresh(self, names: Iterable[str]) -> None:
        given_up = 0
        for name in names:
            key = self.likeness(name)
            if key not in self._outcomes:
                self._outcomes[key] = self._outcome(
                    self.search(name, STEPS if given_up < _LONG_SEARCHES else _SHORT_STEPS)
                )
                given_up += self._outcomes[key][0] is Verdict.OUT_OF_STEPS
            verdict, score = self._outcomes[key]
            self.verdicts.set(name, verdict)
            self.scores.set(name, score)

    def _outcome(self, search: Search) -> tuple[Verdict, int]:
        verdict = search.run()
        if verdict is not Verdict.FITS:
            return verdict, 0
        chosen = [self.requests.alternatives[number] for number in {pick.alternative for pick in search.picks}]
        return verdict, sum(preference_score(each.request, each.rank) for each in chosen)


def fits_of(cluster: Cluster, demand: Demand) -> NodeFits:
    return cluster.lasting(NodeFits, demand, cluster.release)
