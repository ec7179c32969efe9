"""The score for `ScheduleAnyway` and default constraints."""

import math
from functools import lru_cache

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows, Values, extremes, total_type
from kubenear.engine.framework.extensions import Key, Scorer
from kubenear.engine.plugins.spread.constraints import (
    ARGUMENTS,
    DomainCounts,
    Scope,
    constraints_of,
    having_all_keys,
    scope_of,
)
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.affinity import Spread
from kubenear.model.labels import HOSTNAME
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


class PodTopologySpreadScore(Scorer):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (constraints := constraints_of(pod, cluster, profile, hard=False)):
            return None
        return (
            scope_of(pod, constraints),
            constraints,
            not pod.spec.spread and profile.arguments(ARGUMENTS).are_system_defaults,
        )

    def __init__(self, cluster: Cluster, scope: Scope, constraints: tuple[Spread, ...], system: bool) -> None:
        super().__init__(cluster)
        labelled = having_all_keys(cluster, constraints)
        self._complete = bool(labelled.all())
        self._ranked = None if system or self._complete else labelled
        """Nodes that lack a key score 0, except under the system defaults."""
        self._counters = []
        for constraint in constraints:
            counter = DomainCounts(cluster, scope, constraint, self.nodes.constant(True) if system else labelled)
            if constraint.topology_key == HOSTNAME:
                # Each node is counted alone, whatever its label and the policies say.
                counter.codes, counter.size = np.arange(len(self.nodes)), len(self.nodes)
                counter.eligible = self.nodes.constant(True)
            elif not self._complete:
                # The nodes without the key form one domain with those where it is empty.
                counter.codes = np.where(
                    counter.codes == ABSENT, counter.column.values.get("", counter.size), counter.codes
                )
            self._counters.append(counter)
        self._by_host_alone = self._complete and [each.topology_key for each in constraints] == [HOSTNAME]
        """If so, a node's score follows from its own count, and is 100 for a count of 0."""

    def rebuild(self) -> None:
        self.rebuild_after = 32 + sum(counter.rebuild() for counter in self._counters)
        if self._by_host_alone:
            self._occupied: Mask = self._counters[0].counts[:-1] > 0

    def follow(self, changes: list[PodChange]) -> None:
        for counter in self._counters:
            if counter.follow(changes) and self._by_host_alone:
                for _, row, _ in changes:
                    if row is not None:
                        self._occupied[row] = counter.counts.item(row) > 0

    def shortfalls(self, competing: Mask, weight: int) -> tuple[Rows, Values] | None:
        if not self._by_host_alone:
            return None
        counter, rows = self._counters[0], (self._occupied & competing).nonzero()[0]
        counts = counter.counts.take(rows)
        if not len(rows):
            return rows, counts
        node_count = int(np.count_nonzero(competing))
        fewest = 0 if len(rows) < node_count else counts.item(counts.argmin())
        most, max_skew = counts.item(counts.argmax()), counter.constraint.max_skew
        return rows, _shortfalls_by_count(fewest, most, node_count, max_skew, weight).take(counts)

    def score(self, rows: Rows) -> Ints | int:
        if self._ranked is None:
            return self._normalised(rows)
        scores, ranked = np.zeros(len(rows), dtype=np.int64), self._ranked.take(rows)
        if ranked.any():
            scores[ranked] = self._normalised(rows[ranked])
        return scores

    def _normalised(self, rows: Rows) -> Ints | int:
        crowding: Values = None
        for counter in self._counters:
            max_skew = counter.constraint.max_skew
            if counter.constraint.topology_key == HOSTNAME:
                term = _crowding(counter.counts.take(rows), len(rows), max_skew)
            else:
                codes = counter.codes.take(rows)
                term = _crowding(counter.counts, int(np.count_nonzero(np.bincount(codes))), max_skew).take(codes)
            if not self._complete:
                term *= counter.column.codes.take(rows) != ABSENT
            crowding = term if crowding is None else crowding + term
        return _least_crowded_first(crowding)


def _crowding(counts: Ints, domains: int, max_skew: int) -> Values:
    """What one constraint holds against each domain, as a float. `domains` is how many of them compete."""
    return counts * math.log(domains + 2) + (max_skew - 1)


def _least_crowded_first(crowding: Values) -> Ints | int:
    """The score of each item, from the sum of its constraints' crowding."""
    raw: Ints = (crowding + 0.5).astype(np.int64)
    least, most = extremes(raw)
    return 100 * (most + least - raw) // most if most > least else 100


@lru_cache(maxsize=256)
def _shortfalls_by_count(fewest: int, most: int, node_count: int, max_skew: int, weight: int) -> Values:
    """What each count lacks of the top weighted score, where hosts hold from `fewest` to `most` of the pods."""
    counts = np.arange(most + 1).clip(min=fewest)
    scores = _least_crowded_first(_crowding(counts, node_count, max_skew))
    return np.full(len(counts), (100 - scores) * weight, dtype=total_type(100 * weight))
