"""The cost of a batch's calls, for many layouts at once.

A *layout* gives each pod of a batch a *place*: intp, (layouts, pods). The first places are the candidate nodes. Then
come the other nodes that hold a pod at either end of a call, then any node that is not known, and last "no node".
These costs only guide the search. Its result is judged by `total_cost`, and placed through the filters.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Floats, Rows
from kubenear.engine.calls.costs import DeclaredCall
from kubenear.engine.state.calls import sites_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import NearCalls, Routing
from kubenear.model.pod import Pod
from kubenear.topology.routing import DISTANCE, LABEL_DISTANCE, UNKNOWN_SHARE, Sites

_UNKNOWN_COST, _BROKEN_LIMIT_COST, _LABEL_COST = 8.0, 1e5, 1e-6
"""Known distances are scaled to at most 1."""
_NARROWER_SCOPE = 1e15
"""A pod in a narrower scope weighs so much more in a call's mean that those beyond it do not count."""


class _Table(NamedTuple):
    """What makes two calls cost the same between the same places."""

    measure: NearCalls
    routing: Routing
    limit: float | None


class _Route(NamedTuple):
    """The calls to one target from a pod of the batch, or from the placed pods of one node."""

    table: _Table
    weight: float
    caller: int
    endpoints: Counter[int]
    """How many pods there are in each column. The columns are the batch's pods, and then the nodes of other pods."""


class LayoutCosts:
    def __init__(self, cluster: Cluster, pods: Sequence[Pod], calls: Sequence[DeclaredCall]) -> None:
        """`calls` are as they were declared while all of `pods` were placed. `prepare` has to be called next."""
        self._cluster, self._pod_count = cluster, len(pods)
        self._columns = {pod.key: column for column, pod in enumerate(pods)}
        self.other_nodes: dict[str, int] = {}
        """The column of each node that holds a pod from outside the batch."""
        self._routes = [route for call in calls for route in self._routes_of(call)]
        self.pair_count = sum(len(route.endpoints) for route in self._routes)
        """It is a measure of the work that one layout takes."""

    def _column(self, pod: Pod) -> int:
        if pod.key in self._columns:
            return self._columns[pod.key]
        return self.other_nodes.setdefault(pod.node, self._pod_count + len(self.other_nodes))

    def _routes_of(self, call: DeclaredCall) -> list[_Route]:
        reaches_batch = any(pod.key in self._columns for pod in call.endpoints)
        weights: defaultdict[tuple[int, float | None], float] = defaultdict(float)
        for pod, weight in call.callers:
            if pod.key in self._columns and pod.network.near:
                weights[self._column(pod), pod.network.near.max_distance] += weight
            elif reaches_batch:
                weights[self._column(pod), None] += weight
        if not (weights and call.endpoints):
            return []
        endpoints = Counter(map(self._column, call.endpoints))
        return [
            _Route(_Table(call.measure, call.target.routing, limit), weight, caller, endpoints)
            for (caller, limit), weight in weights.items()
        ]

    def prepare(self, candidates: Rows) -> None:
        """Work the tables out for these rows as the candidate nodes."""
        rows = self._cluster.nodes.rows
        others = sorted({rows[name] for name in self.other_nodes if name in rows} - set(candidates.tolist()))
        places = np.concatenate([candidates, np.array(others, dtype=np.intp)])
        tables = list(dict.fromkeys(route.table for route in self._routes))
        sites = {each.measure: sites_of(self._cluster, each.measure, places) for each in tables}
        first = next(iter(sites.values()))
        self.no_node = len(first)
        self._fixed = np.array([first.of_row(rows.get(name)) for name in self.other_nodes], dtype=np.intp)
        figures = {key: np.array([each.figures(site) for site in range(len(each))]) for key, each in sites.items()}
        longest = max(each[:, DISTANCE].max() for each in figures.values()) or 1.0
        made = [_arrays(each, sites[each.measure], figures[each.measure], longest) for each in tables]
        self._shares, self._costs = (np.array(arrays).ravel() for arrays in zip(*made, strict=True))
        scaled = [each[:, DISTANCE] / longest + each[:, UNKNOWN_SHARE] * _UNKNOWN_COST for each in figures.values()]
        distances = np.sum(scaled, axis=0)[: len(candidates)]
        self.distances: Floats = distances[:, : len(candidates)]
        """float64, (candidates, candidates), for telling which are near each other."""
        self._list_pairs({table: number * (self.no_node + 1) ** 2 for number, table in enumerate(tables)})
        self.remoteness: Floats = (distances.take(self._fixed, axis=1) * self._weights_of_others).sum(axis=1)
        """float64, (candidates,): how far each is from the pods outside the batch, by the weight of their calls."""

    def _list_pairs(self, offsets: dict[_Table, int]) -> None:
        pairs = [
            (offsets[route.table], route.caller, column, count)
            for route in self._routes
            for column, count in route.endpoints.items()
        ]
        self._offsets, self._callers, self._endpoints, self._counts = np.array(pairs, dtype=np.intp).T
        sizes = np.array([len(route.endpoints) for route in self._routes])
        self._starts = sizes.cumsum() - sizes
        weights = np.array([route.weight for route in self._routes])
        self._weights = weights / weights.sum()
        columns = self._pod_count + len(self.other_nodes)
        between = np.zeros((columns, columns))
        np.add.at(between, (self._callers, self._endpoints), (self._weights / sizes).repeat(sizes))
        self.traffic: Floats = (between + between.T)[: self._pod_count, : self._pod_count]
        """float64, (pods, pods): the weight between each two pods of the batch, if calls went anywhere."""
        self._weights_of_others = (between + between.T)[self._pod_count :].sum(axis=1)

    def of(self, layouts: Rows) -> Floats:
        """float64, (layouts,). A pod with no node makes and gets no calls."""
        if len(self._fixed):
            layouts = np.hstack([layouts, np.broadcast_to(self._fixed, (len(layouts), len(self._fixed)))])
        at = (layouts * (self.no_node + 1)).take(self._callers, axis=1)
        at += layouts.take(self._endpoints, axis=1)
        at += self._offsets
        shares = self._shares.take(at) * self._counts
        costs = np.add.reduceat(shares * self._costs.take(at), self._starts, axis=1)
        means = costs / np.maximum(np.add.reduceat(shares, self._starts, axis=1), 1)
        return np.asarray((means * self._weights).sum(axis=1))


def _arrays(table: _Table, sites: Sites, figures: Floats, longest: float) -> tuple[Floats, Floats]:
    """From each place to each: how much a pod there counts in the mean of a call, and what the call costs."""
    shares = np.ones((len(sites), len(sites)))
    unknown = figures[:, UNKNOWN_SHARE] > 0
    routed = np.zeros_like(unknown)
    for depth, scope in enumerate(reversed(table.routing.scopes), start=1):
        inside = np.array([sites.around(scope, site) for site in range(len(sites))])
        shares[inside] = _NARROWER_SCOPE**depth
        routed |= inside
    unknown |= ~routed
    costs = np.where(unknown, _UNKNOWN_COST, figures[:, DISTANCE] / longest) + figures[:, LABEL_DISTANCE] * _LABEL_COST
    if table.limit is not None:
        costs[unknown | (figures[:, DISTANCE] > round(table.limit, 9))] += _BROKEN_LIMIT_COST
    return np.pad(shares, (0, 1)), np.pad(costs, (0, 1))
