"""How far calls travel, given where a target's pods are and how calls are routed to them.

*Figures* are float64, (4, sites): the distance, the share that is unknown, the label distance, and the share of that
which is unknown. What is unknown counts as 0 in the two distances, so figures can be weighted and added up.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kubenear.model.calls import NearCalls, Routing, Scope
from kubenear.model.labels import HOSTNAME
from kubenear.topology.arrays import read_only
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats
from kubenear.topology.network import Network, rounded

DISTANCE, UNKNOWN_SHARE, LABEL_DISTANCE, UNKNOWN_LABEL_SHARE = range(4)
NO_ZONE = -1
_UNROUTED = read_only(np.array([[0.0], [1.0], [0.0], [1.0]]))
"""The figures of a call that reaches no pod, as with internalTrafficPolicy: Local on a node that has none."""
_LONGEST = 1e200
"""Longer distances count as this, so that no weighted sum overflows."""
_CACHED_VALUES = 500_000

_Rows = NDArray[np.intp]


def near_level(near: NearCalls, network: Network) -> str:
    """The level at which calls are measured. If no node carries one but the hostname, it has no domains."""
    if near.level is not None:
        return near.level
    for keys in (network.domains.carried, network.domains.keys):
        wider = [key for key in keys if key != HOSTNAME]
        if wider:
            return wider[-1]
    return HOSTNAME


def near_metric(near: NearCalls, network: Network) -> str:
    return near.metric or network.default_metric


class Sites:
    """A *site* is a set of nodes that are alike to every call. The last site is that of nodes that are not known."""

    def __init__(self, network: Network, key: str, metric: str, zones: _Rows, rows: _Rows | None = None) -> None:
        """`zones` has a code for each node's zone label, or NO_ZONE.

        Each of `rows` is a site of its own, and no other node is known. Without `rows`, a site is the nodes of one
        domain and zone, which will not do for a routing that looks at the caller's node.
        """
        self._network, self.metric = network, metric
        self.level = network.domains.level(key)
        self.of_node: _Rows = np.full(len(zones), -1, dtype=np.intp)
        """intp, (nodes,)."""
        if rows is None:
            pairs = self.level.of_node * (zones.max(initial=0) + 2) + zones
            _, rows, self.of_node = np.unique(pairs, return_index=True, return_inverse=True)
        else:
            self.of_node[rows] = np.arange(len(rows))
        self.domains: _Rows = np.append(self.level.of_node[rows], NOWHERE)
        self.zones: _Rows = np.append(zones[rows], NO_ZONE)
        self.has_zone = self.zones != NO_ZONE
        """These three are (sites,)."""
        self._figures = lru_cache(max(16, _CACHED_VALUES // len(self)))(self._figures_from_domain)

    def __len__(self) -> int:
        return len(self.domains)

    def of_row(self, row: int | None) -> int:
        site = -1 if row is None else self.of_node.item(row)
        return site % len(self)

    def figures(self, site: int) -> Floats:
        """From one site to each."""
        return self._figures(self.domains.item(site))

    def _figures_from_domain(self, domain: int) -> Floats:
        key, figures = self.level.key, []
        distances = self._network.distances(key, (key, domain), self.metric)
        for row in (distances, self._network.label_distances(key, (key, domain))):
            picked = row.take(self.domains)
            unknown = picked == UNKNOWN
            figures += [np.where(unknown, 0.0, np.minimum(picked, _LONGEST)), unknown]
        return read_only(np.array(figures, dtype=np.float64))

    def figures_at_home(self) -> Floats:
        """From each site to itself."""
        figures: Floats = _UNROUTED * (self.domains == NOWHERE)
        return figures

    def around(self, scope: Scope, site: int) -> NDArray[np.bool_]:
        """The sites that lie in one scope with this one."""
        if scope is Scope.NODE:
            return np.asarray(np.arange(len(self)) == site)
        if scope is Scope.ZONE:
            return np.asarray(self.has_zone & (self.zones == self.zones[site]))
        return np.ones(len(self), dtype=np.bool_)


class Crossings(Sites):
    """Sites between which the distance is 1 if they are in different domains, whatever the matrix says."""

    def _figures_from_domain(self, domain: int) -> Floats:
        unknown = (self.domains == NOWHERE) | (domain == NOWHERE)
        crosses = (self.domains != domain) & ~unknown
        return read_only(np.array([crosses, unknown, crosses, unknown], dtype=np.float64))


def known_or_not(figures: Floats, which: int = DISTANCE) -> Floats:
    """One of the two distances, rounded, and UNKNOWN wherever any share of it is."""
    return np.where(figures[which + 1] > 0, UNKNOWN, rounded(figures[which]))


def scopes_in_use(routing: Routing, all_have_zones: bool) -> Iterator[Scope]:
    """Widest first, so that each one that has pods overrides those before it."""
    for scope in reversed(routing.scopes):
        if all_have_zones or scope is not Scope.ZONE:
            yield scope


class Endpoints:
    """The placed pods of one target, as a caller at each site sees them."""

    def __init__(self, sites: Sites, routing: Routing) -> None:
        self._sites, self._routing = sites, routing
        self.count = 0
        self._all_have_zones = True
        at_home = known_or_not(sites.figures_at_home())
        self._counts = {scope: np.zeros(len(sites)) for scope in routing.scopes}
        self._sums = {scope: np.zeros((4, len(sites))) for scope in routing.scopes}
        self._farthest = {scope: at_home.copy() for scope in routing.scopes}
        """These three are about the pods that lie in one scope with each site."""
        self._pod_sites: set[int] = set()

    def add(self, site: int, count: int = 1) -> None:
        sites, figures = self._sites, self._sites.figures(site)
        self.count += count
        self._all_have_zones &= bool(sites.has_zone[site])
        self._pod_sites.add(site)
        for scope in self._routing.scopes:
            inside = sites.around(scope, site)
            self._counts[scope] += inside * count
            self._sums[scope] += figures * (inside * count)
            np.maximum(self._farthest[scope], known_or_not(figures), out=self._farthest[scope], where=inside)

    def mean(self, caller_is_one: bool = False) -> Floats:
        """The figures of a call from each site. With `caller_is_one`, the caller counts as one more of the pods."""
        mean: Floats = np.broadcast_to(_UNROUTED, (4, len(self._sites)))
        for scope in scopes_in_use(self._routing, self._all_have_zones):
            counts, sums = self._counts[scope], self._sums[scope]
            if caller_is_one:
                counts, sums = counts + 1, sums + self._sites.figures_at_home()
            mean = np.where(self._applies(scope, counts > 0), sums / np.maximum(counts, 1), mean)
        return mean

    def farthest(self, at: _Rows | int, more: NDArray[np.int64] | int = 0) -> Floats:
        """From these sites to the farthest pod that a call can reach, with so many `more` pods on the caller's node.

        It is 0 if the target has no pod, and UNKNOWN if the call can reach none of those that it has.
        """
        farthest = np.where(np.zeros_like(at) + self.count + more > 0, UNKNOWN, 0.0)
        for scope in scopes_in_use(self._routing, self._all_have_zones):
            has_pods = self._applies(scope, self._counts[scope][at] + more > 0, at)
            farthest = np.where(has_pods, self._farthest[scope][at], farthest)
        return farthest

    def reached_from(self, site: int) -> list[int]:
        """The sites of the pods that a call from this one can reach."""
        reached: list[int] = []
        for scope in scopes_in_use(self._routing, self._all_have_zones):
            inside = self._sites.around(scope, site)
            reached = [each for each in sorted(self._pod_sites) if inside[each]] or reached
        return reached

    def _applies(
        self, scope: Scope, has_pods: NDArray[np.bool_], at: _Rows | int | slice = slice(None)
    ) -> NDArray[np.bool_]:
        return has_pods & self._sites.has_zone[at] if scope is Scope.ZONE else has_pods


class IncomingCalls:
    """The calls to one target from placed pods."""

    def __init__(self, sites: Sites, routing: Routing, weights: Mapping[int, float]) -> None:
        """`weights` has the sum of the weights of the calls from each site."""
        self._sites, self._routing = sites, routing
        self.weight = sum(weights.values())
        self._alike: dict[int, list[tuple[int, float]]] = {}
        """The callers' sites and weights, in sets that are routed to the same pods."""
        for site, weight in sorted(weights.items()):
            self._alike.setdefault(self._routed_like(site), []).append((site, weight))
        self._weighted_sum = lru_cache(max(16, _CACHED_VALUES // len(sites)))(self._sum_of_set)

    def _routed_like(self, site: int) -> int:
        narrowest = self._routing.scopes[0]
        if narrowest is Scope.NODE:
            return site
        return self._sites.zones.item(site) if narrowest is Scope.ZONE else 0

    def _sum_of_set(self, key: int) -> Floats:
        total = np.zeros((4, len(self._sites)))
        for site, weight in self._alike[key]:
            total += weight * self._sites.figures(site)
        return total

    def with_one_more_pod(self, counts: Floats) -> Floats:
        """The weighted sum of the calls' figures if the target got a pod at each site, besides `counts` by site."""
        sites, total = self._sites, np.zeros((4, len(self._sites)))
        all_have_zones = not self._routing.depends_on_caller or not counts[~sites.has_zone].any()
        for key, callers in self._alike.items():
            to_each = self._weighted_sum(key)
            cost = _UNROUTED * sum(weight for _, weight in callers)
            for scope in scopes_in_use(self._routing, all_have_zones):
                cost = self._within(scope, callers[0][0], to_each, counts, cost)
            total += cost
        return total

    def _within(self, scope: Scope, caller: int, to_each: Floats, counts: Floats, wider: Floats) -> Floats:
        """The cost of the calls that stay in the caller's scope where they can, and else cost `wider`."""
        if scope is Scope.CLUSTER:
            return np.asarray(((to_each @ counts)[:, None] + to_each) / (counts.sum() + 1))
        inside = self._sites.around(scope, caller)
        there = counts * inside
        count, to_others = there.sum(), (to_each @ there)[:, None]
        cost = np.where(inside, (to_others + to_each) / (count + 1), to_others / count if count else wider)
        # A pod on a node without a zone would end the routing by zone.
        return np.where(self._sites.has_zone, cost, wider) if scope is Scope.ZONE else cost
