"""PodTopologySpread: hard constraints filter, soft and default ones score."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.group_constraints import Shared, Skew
from kubenear.engine.framework.plugin import Check, Filter, Key, Scorer, Stage
from kubenear.engine.framework.view import EVERY_NODE, View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.affinity import NodeTerm, Spread
from kubenear.model.labels import HOSTNAME, NO_LABELS, ZONE, Labels, Operator, Selector
from kubenear.model.node import Toleration
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, hard=False), Spread(ZONE, 5, hard=False))
_MISMATCH = "node(s) didn't match pod topology spread constraints"
_NO_DOMAIN = 1 << 31


class Scope(Struct, frozen=True):
    """What decides the pods and the nodes that count."""

    namespace: str
    node_selector: Labels
    node_terms: tuple[NodeTerm, ...] | None
    tolerations: tuple[Toleration, ...]


def _constraints(pod: Pod, cluster: Cluster, profile: Profile, hard: bool) -> tuple[Spread, ...]:
    if pod.spec.spread:
        own = [each for each in pod.spec.spread if each.hard == hard]
        return tuple([_narrowed(each, pod.labels) if each.match_label_keys else each for each in own])
    defaults = _SYSTEM_DEFAULTS if profile.default_spread is None else profile.default_spread
    wanted = [each for each in defaults if each.hard == hard]
    siblings = cluster.siblings(pod) if wanted else None
    return tuple([replace(each, selector=siblings) for each in wanted]) if siblings else ()


def _narrowed(constraint: Spread, labels: Labels) -> Spread:
    selector = constraint.selector and constraint.selector.narrowed(constraint.match_label_keys, labels, Operator.IN)
    return replace(constraint, selector=selector)


def _scope(pod: Pod, constraints: tuple[Spread, ...]) -> Scope:
    affinity = any(each.honor_node_affinity for each in constraints)
    return Scope(
        pod.namespace,
        pod.spec.node_selector if affinity else NO_LABELS,
        pod.spec.node_affinity.required if affinity else None,
        pod.spec.tolerations if any(each.honor_taints for each in constraints) else (),
    )


def _is_selected(pod: Pod, namespace: str, selector: Selector | None) -> bool:
    return pod.namespace == namespace and selector is not None and selector.matches(pod.labels)


class DomainCounts:
    """The matching pods in each domain of one constraint, counted on the nodes that are eligible."""

    def __init__(self, cluster: Cluster, scope: Scope, constraint: Spread, eligible: Mask) -> None:
        self._cluster, self._namespace, self.constraint = cluster, scope.namespace, constraint
        # An empty selector counts nothing here, though it matches everything elsewhere.
        self._selector = constraint.selector if constraint.selector and constraint.selector.requirements else None
        if constraint.honor_node_affinity and (scope.node_selector or scope.node_terms is not None):
            eligible = eligible & cluster.nodes.admitting(scope.node_selector, scope.node_terms)
        if constraint.honor_taints:
            eligible = eligible & (cluster.nodes.untolerated(scope.tolerations, hard=True) == 0)
        self.eligible = eligible
        self.column = cluster.nodes.label(constraint.topology_key)
        self.codes, self.size = self.column.codes, len(self.column.values)

    def rebuild(self) -> int:
        """Count from nothing. Returns the work that it took."""
        self.counts: Ints = np.zeros(self.size + 1, dtype=np.int64)
        """int64, (domains + 1,)."""
        rows, work = self._cluster.nodes.rows, 0
        label_sets = self._cluster.pods.label_sets.selected(self._selector) if self._selector else ()
        counts, codes, eligible = self.counts.data, self.codes.data, self.eligible.data
        for (namespace, _, terminating), by_node in label_sets:
            if namespace == self._namespace and not terminating:
                work += len(by_node)
                for name, count in by_node.items():
                    if name in rows and eligible[row := rows[name]]:
                        counts[codes[row]] += count
        return work

    def selects(self, pod: Pod) -> bool:
        return _is_selected(pod, self._namespace, self._selector)

    def follow(self, changes: list[PodChange]) -> bool:
        changed = False
        for pod, row, sign in changes:
            if row is None or pod.terminating or not self.eligible[row]:
                continue
            if _is_selected(pod, self._namespace, self._selector):
                self.counts[self.codes[row]] += sign
                changed = True
        return changed


def _having_all_keys(cluster: Cluster, constraints: tuple[Spread, ...]) -> Mask:
    mask = cluster.nodes.constant(True)
    for constraint in constraints:
        mask &= cluster.nodes.label(constraint.topology_key).codes != ABSENT
    return mask


class PodTopologySpreadFilter(Filter):
    name = "PodTopologySpread"
    helped_by_arrivals = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (constraints := _constraints(pod, cluster, profile, hard=True)):
            return None
        own = tuple([_is_selected(pod, pod.namespace, each.selector) for each in constraints])
        return _scope(pod, constraints), constraints, own

    def __init__(self, cluster: Cluster, scope: Scope, constraints: tuple[Spread, ...], own: tuple[bool, ...]) -> None:
        super().__init__(cluster)
        self._namespace, self._own = scope.namespace, own
        labelled = _having_all_keys(cluster, constraints)
        self._tallies = [DomainCounts(cluster, scope, each, labelled) for each in constraints]
        self._labelled = [tally.codes != ABSENT for tally in self._tallies]
        self._domains = [
            np.bincount(tally.codes[tally.eligible], minlength=tally.size).nonzero()[0] for tally in self._tallies
        ]

    def rebuild(self) -> None:
        self.rebuild_after = 32 + sum(tally.rebuild() for tally in self._tallies)
        self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        if sum([tally.follow(changes) for tally in self._tallies]):
            self.retest()

    def tests(self, view: View) -> list[Values]:
        tests = []
        for index, tally in enumerate(self._tallies):
            codes, fewest = view.pick(tally.codes), self._fewest(index)
            counts = tally.counts.take(codes)
            if view is not EVERY_NODE:
                selected = view.change(_is_selected, self._namespace, tally.constraint.selector)
                counts = counts + selected * view.pick(tally.eligible)
                fewest = self._fewest_after(index, codes, counts)
            tests.append(view.pick(self._labelled[index]))
            tests.append(counts <= fewest + tally.constraint.max_skew - self._own[index])
        return tests

    def monotone_tests(self, view: View) -> list[Values]:
        return [view.pick(labelled) for labelled in self._labelled]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[Skew]:
        for tally, domains in zip(self._tallies, self._domains, strict=True):
            constraint, cells = tally.constraint, np.where(tally.eligible, tally.codes, ABSENT)
            floors = domains if len(domains) >= constraint.min_domains else domains[:0]
            counted = frozenset(role for role, pod in enumerate(roles) if tally.selects(pod))
            yield Skew((constraint, cells.tobytes()), cells, tally.counts.copy(), floors, constraint.max_skew, counted)

    def _fewest(self, index: int) -> int:
        tally, domains = self._tallies[index], self._domains[index]
        return int(tally.counts.take(domains).min()) if len(domains) >= tally.constraint.min_domains else 0

    def _fewest_after(self, index: int, codes: Rows, counts: Ints) -> Values:
        """The smallest count of any domain, for each node whose own domain has come to hold `counts`."""
        tally, domains = self._tallies[index], self._domains[index]
        if len(domains) < tally.constraint.min_domains:
            return 0
        order = domains[tally.counts.take(domains).argsort()[:2]]
        second = tally.counts[order[1]] if len(order) > 1 else _NO_DOMAIN
        elsewhere = np.where(codes == order[0], second, tally.counts[order[0]])
        return np.where(np.isin(codes, domains), np.minimum(elsewhere, counts), elsewhere)

    def checks(self) -> list[Check]:
        checks = []
        for index, tally in enumerate(self._tallies):
            key, unlabelled = tally.constraint.topology_key, partial(self._unlabelled, index)
            checks.append(Check(Stage.SPREAD, f"{_MISMATCH} (missing required label)", unlabelled, False, key))
            checks.append(Check(Stage.SPREAD, _MISMATCH, partial(self._skewed, index, self._fewest(index)), True, key))
        return checks

    def census(self, key: str) -> tuple[Spread, dict[str, int]]:
        """The constraint on that key, and the matching pods in each domain that counts."""
        index = next(index for index, each in enumerate(self._tallies) if each.constraint.topology_key == key)
        tally = self._tallies[index]
        names, domains = list(tally.column.values), self._domains[index].tolist()
        return tally.constraint, dict(sorted((names[code], tally.counts.item(code)) for code in domains))

    def _unlabelled(self, index: int, row: int) -> str:
        return f"has no label {self._tallies[index].constraint.topology_key}"

    def _skewed(self, index: int, fewest: int, row: int) -> str:
        tally = self._tallies[index]
        constraint, count = tally.constraint, tally.counts[tally.codes[row]] + self._own[index]
        domain = self.nodes.nodes[row].labels.get(constraint.topology_key)
        floor = f"the emptiest domain holds {fewest}"
        if len(self._domains[index]) < constraint.min_domains:
            floor = f"with fewer than minDomains {constraint.min_domains} the least counts as 0"
        return f"{domain} would hold {count}, {floor}, maxSkew is {constraint.max_skew}"


class PodTopologySpreadScore(Scorer):
    name = "PodTopologySpread"

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (constraints := _constraints(pod, cluster, profile, hard=False)):
            return None
        return _scope(pod, constraints), constraints, not pod.spec.spread and profile.default_spread is None

    def __init__(self, cluster: Cluster, scope: Scope, constraints: tuple[Spread, ...], system: bool) -> None:
        super().__init__(cluster)
        labelled = _having_all_keys(cluster, constraints)
        self._complete = bool(labelled.all())
        self._ranked = None if system or self._complete else labelled
        """Nodes that lack a key score 0, except under the system defaults."""
        self._tallies = []
        for constraint in constraints:
            tally = DomainCounts(cluster, scope, constraint, self.nodes.constant(True) if system else labelled)
            if constraint.topology_key == HOSTNAME:
                # Each node is counted alone, whatever its label and the policies say.
                tally.codes, tally.size = np.arange(len(self.nodes)), len(self.nodes)
                tally.eligible = self.nodes.constant(True)
            elif not self._complete:
                # The nodes without the key form one domain with those where it is empty.
                tally.codes = np.where(tally.codes == ABSENT, tally.column.values.get("", tally.size), tally.codes)
            self._tallies.append(tally)

    def rebuild(self) -> None:
        self.rebuild_after = 32 + sum(tally.rebuild() for tally in self._tallies)

    def follow(self, changes: list[PodChange]) -> None:
        for tally in self._tallies:
            tally.follow(changes)

    def score(self, rows: Rows) -> Ints | int:
        if self._ranked is None:
            return self._normalised(rows)
        scores, ranked = np.zeros(len(rows), dtype=np.int64), self._ranked.take(rows)
        if ranked.any():
            scores[ranked] = self._normalised(rows[ranked])
        return scores

    def _normalised(self, rows: Rows) -> Ints | int:
        crowding: Values = None
        for tally in self._tallies:
            slack = tally.constraint.max_skew - 1
            if tally.constraint.topology_key == HOSTNAME:
                term = tally.counts.take(rows) * math.log(len(rows) + 2) + slack
            else:
                codes = tally.codes.take(rows)
                domains = np.count_nonzero(np.bincount(codes))
                term = (tally.counts * math.log(domains + 2) + slack).take(codes)
            if not self._complete:
                term *= tally.column.codes.take(rows) != ABSENT
            crowding = term if crowding is None else crowding + term
        raw: Ints = (crowding + 0.5).astype(np.int64)
        least, most = int(raw.min()), int(raw.max())
        return 100 * (most + least - raw) // most if most > least else 100
