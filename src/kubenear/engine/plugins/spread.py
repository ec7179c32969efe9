"""PodTopologySpread: hard constraints filter, soft and default ones score."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows, Values, extremes
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key, Scorer
from kubenear.engine.framework.group_constraints import Shared, Skew
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.affinity import NodeTerm, Spread
from kubenear.model.identity import (
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    SERVICE,
    STATEFUL_SET,
    GroupKind,
)
from kubenear.model.labels import HOSTNAME, NO_LABELS, ZONE, Labels, Operator, Selector
from kubenear.model.node import Toleration
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile
from kubenear.topology.arrays import read_only

_MISMATCH = "node(s) didn't match pod topology spread constraints"
_NO_DOMAIN = 1 << 31
_FEW_DOMAINS = 8

SPREAD = Stage("spread", "spread", StageRole.OCCUPIED, rank=9, field=("spec", "topologySpreadConstraints"))


class SpreadArguments(Struct, frozen=True):
    """The constraints of a pod that has none of its own."""

    defaults: tuple[Spread, ...]
    are_system_defaults: bool


_SYSTEM_DEFAULTS = SpreadArguments((Spread(HOSTNAME, 3, hard=False), Spread(ZONE, 5, hard=False)), True)


def _read_arguments(args: ArgumentReader) -> SpreadArguments:
    constraints = args.spread_constraints("defaultConstraints")
    listed = args.choice("defaultingType", ("System", "List"), "System") == "List"
    if constraints and not listed:
        args.error("must be List when there are defaultConstraints", "defaultingType")
    if any(each.selector for each in constraints):
        args.error("must have no labelSelector; it comes from each pod's Services and controller", "defaultConstraints")
    return SpreadArguments(constraints, False) if listed else _SYSTEM_DEFAULTS


ARGUMENTS = Arguments("defaultConstraints defaultingType", _read_arguments, _SYSTEM_DEFAULTS)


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
    wanted = [each for each in profile.arguments(ARGUMENTS).defaults if each.hard == hard]
    selector = cluster.default_spread_selector(pod) if wanted else None
    return tuple([replace(each, selector=selector) for each in wanted]) if selector else ()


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
        self._masks: dict[bytes, Mask] = {}
        self._last_labels: Labels | None = None
        self._selects_last = False

    def rebuild(self) -> int:
        """Count from nothing. Returns the work that it took."""
        self.counts: Ints = np.zeros(self.size + 1, dtype=np.int64)
        """int64, (domains + 1,)."""
        rows, work = self._cluster.nodes.rows, 0
        label_sets = self._cluster.pods.by_labels.selected(self._selector) if self._selector else ()
        counts, codes, eligible = self.counts.data, self.codes.data, self.eligible.data
        for (namespace, _, terminating), by_node in label_sets:
            if namespace == self._namespace and not terminating:
                work += len(by_node)
                for name, count in by_node.items():
                    row = rows.get(name)
                    if row is not None and eligible[row]:
                        counts[codes[row]] += count
        return work

    def selects(self, pod: Pod) -> bool:
        return _is_selected(pod, self._namespace, self._selector)

    def holding_at_most(self, limit: int) -> Mask:
        """The nodes whose domain's count is within a limit. Among a few domains the same answers keep coming back."""
        within = self.counts <= limit
        if self.size > _FEW_DOMAINS:
            return within[self.codes]
        key = within.tobytes()
        if key not in self._masks:
            if len(self._masks) > 2 * _FEW_DOMAINS:
                self._masks.clear()
            self._masks[key] = read_only(within[self.codes])
        return self._masks[key]

    def follow(self, changes: list[PodChange]) -> bool:
        """True if any count has changed."""
        changed = False
        for pod, row, sign in changes:
            if row is None or pod.terminating or pod.namespace != self._namespace or not self.eligible.item(row):
                continue
            if pod.labels is not self._last_labels:  # Replicas arrive in runs, and share their labels.
                self._last_labels, self._selects_last = pod.labels, self.selects(pod)
            if self._selects_last:
                self.counts.data[self.codes.item(row)] += sign
                changed = True
        return changed


def _having_all_keys(cluster: Cluster, constraints: tuple[Spread, ...]) -> Mask:
    mask = cluster.nodes.constant(True)
    for constraint in constraints:
        mask &= cluster.nodes.label(constraint.topology_key).codes != ABSENT
    return mask


class SpreadState(NamedTuple):
    constraint: Spread
    counts: dict[str, int]
    """The matching pods in each domain that the constraint counts, in the order of the domains' names."""


class PodTopologySpreadFilter(Filter):
    helped_by_arrivals = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (constraints := _constraints(pod, cluster, profile, hard=True)):
            return None
        own = tuple([_is_selected(pod, pod.namespace, each.selector) for each in constraints])
        return _scope(pod, constraints), constraints, own

    def __init__(self, cluster: Cluster, scope: Scope, constraints: tuple[Spread, ...], own: tuple[bool, ...]) -> None:
        super().__init__(cluster)
        self._namespace = scope.namespace
        self._own = own
        """For each constraint, whether it selects the pod itself."""
        labelled = _having_all_keys(cluster, constraints)
        self._counters = [DomainCounts(cluster, scope, each, labelled) for each in constraints]
        self._labelled = [counter.codes != ABSENT for counter in self._counters]
        self._domains = [
            np.bincount(counter.codes[counter.eligible], minlength=counter.size).nonzero()[0]
            for counter in self._counters
        ]

    def rebuild(self) -> None:
        self.rebuild_after = 32 + sum(counter.rebuild() for counter in self._counters)
        self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        changed = False
        for counter in self._counters:
            changed |= counter.follow(changes)
        if changed:
            self.retest()

    def tests(self, view: View) -> list[Values]:
        tests = []
        for index, counter in enumerate(self._counters):
            allowance = counter.constraint.max_skew - self._own[index]
            tests.append(view.pick(self._labelled[index]))
            if view.moves_pods:
                codes = view.pick(counter.codes)
                selected = view.change(_is_selected, self._namespace, counter.constraint.selector)
                counts = counter.counts.take(codes) + selected * view.pick(counter.eligible)
                tests.append(counts <= self._fewest_after(index, codes, counts) + allowance)
            else:
                tests.append(view.pick(counter.holding_at_most(self._fewest(index) + allowance)))
        return tests

    def monotone_tests(self, view: View) -> list[Values]:
        return [view.pick(labelled) for labelled in self._labelled]

    def concerns(self, pod: Pod) -> bool:
        return any(_is_selected(pod, self._namespace, each.constraint.selector) for each in self._counters)

    def selectors(self) -> list[Selector]:
        return [counter.constraint.selector for counter in self._counters if counter.constraint.selector]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[Skew]:
        for counter, domains in zip(self._counters, self._domains, strict=True):
            constraint, cells = counter.constraint, np.where(counter.eligible, counter.codes, ABSENT)
            floors = domains if len(domains) >= constraint.min_domains else domains[:0]
            counted = frozenset(role for role, pod in enumerate(roles) if counter.selects(pod))
            yield Skew(
                (constraint, cells.tobytes()), cells, counter.counts.copy(), floors, constraint.max_skew, counted
            )

    def _fewest(self, index: int) -> int:
        counter, domains = self._counters[index], self._domains[index]
        if len(domains) < counter.constraint.min_domains:
            return 0
        counts = counter.counts.take(domains)
        return counts.item(counts.argmin())

    def _fewest_after(self, index: int, codes: Rows, counts: Ints) -> Values:
        """The smallest count of any domain, for each node whose own domain has come to hold `counts`."""
        counter, domains = self._counters[index], self._domains[index]
        if len(domains) < counter.constraint.min_domains:
            return 0
        order = domains[counter.counts.take(domains).argsort()[:2]]
        second = counter.counts[order[1]] if len(order) > 1 else _NO_DOMAIN
        elsewhere = np.where(codes == order[0], second, counter.counts[order[0]])
        return np.where(np.isin(codes, domains), np.minimum(elsewhere, counts), elsewhere)

    def checks(self) -> list[Check]:
        checks = []
        for index, counter in enumerate(self._counters):
            key = counter.constraint.topology_key
            check = partial(Check, SPREAD, subject=key, own_title=f"spread over {key}")
            unlabelled = partial(self._unlabelled, index)
            checks.append(check(f"{_MISMATCH} (missing required label)", unlabelled, even_when_empty=True))
            checks.append(check(_MISMATCH, partial(self._skewed, index, self._fewest(index)), resolvable=True))
        return checks

    def state_of(self, key: str) -> SpreadState:
        """That of the constraint with this topology key."""
        index = self._index_of(key)
        counter = self._counters[index]
        domains, values = self._domains[index], list(counter.column.values)
        counts = zip(map(values.__getitem__, domains.tolist()), counter.counts[domains].tolist(), strict=True)
        return SpreadState(counter.constraint, dict(sorted(counts)))

    def skew_with_pod(self, key: str, row: int) -> int:
        """The least maxSkew with which a node passes the constraint with this topology key."""
        index = self._index_of(key)
        return self._count_with_pod(index, row) - self._fewest(index)

    def _index_of(self, key: str) -> int:
        return next(index for index, each in enumerate(self._counters) if each.constraint.topology_key == key)

    def _count_with_pod(self, index: int, row: int) -> int:
        counter = self._counters[index]
        return counter.counts.item(counter.codes[row]) + self._own[index]

    def _unlabelled(self, index: int, row: int) -> str:
        return f"has no label {self._counters[index].constraint.topology_key}"

    def _skewed(self, index: int, fewest: int, row: int) -> str:
        constraint, count = self._counters[index].constraint, self._count_with_pod(index, row)
        domain = self.nodes.nodes[row].labels.get(constraint.topology_key)
        floor = f"the emptiest domain holds {fewest}"
        if len(self._domains[index]) < constraint.min_domains:
            floor = f"with fewer than minDomains {constraint.min_domains} the least counts as 0"
        return f"{domain} would hold {count}, {floor}, maxSkew is {constraint.max_skew}"


class PodTopologySpreadScore(Scorer):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (constraints := _constraints(pod, cluster, profile, hard=False)):
            return None
        return (
            _scope(pod, constraints),
            constraints,
            not pod.spec.spread and profile.arguments(ARGUMENTS).are_system_defaults,
        )

    def __init__(self, cluster: Cluster, scope: Scope, constraints: tuple[Spread, ...], system: bool) -> None:
        super().__init__(cluster)
        labelled = _having_all_keys(cluster, constraints)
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

    def shortfalls(self, competing: Mask) -> tuple[Rows, Ints] | None:
        if not self._by_host_alone:
            return None
        counter, rows = self._counters[0], (self._occupied & competing).nonzero()[0]
        counts = counter.counts.take(rows)
        if not len(rows):
            return rows, counts
        node_count = int(np.count_nonzero(competing))
        fewest = 0 if len(rows) < node_count else counts.item(counts.argmin())
        by_count = _shortfalls_by_count(fewest, counts.item(counts.argmax()), node_count, counter.constraint.max_skew)
        return rows, by_count.take(counts)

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
def _shortfalls_by_count(fewest: int, most: int, node_count: int, max_skew: int) -> Ints:
    """What each count's score lacks of 100 under a lone constraint over hosts, which hold from `fewest` to `most`."""
    counts = np.arange(most + 1).clip(min=fewest)
    return np.broadcast_to(100 - _least_crowded_first(_crowding(counts, node_count, max_skew)), len(counts))


def _kinds_read(pod: Pod, cluster: Cluster, profile: Profile) -> tuple[GroupKind, ...]:
    """A hard default constraint takes its selector from the pod's Services and its controller."""
    if pod.spec.spread or not any(each.hard for each in profile.arguments(ARGUMENTS).defaults):
        return ()
    controllers = REPLICATION_CONTROLLER, REPLICA_SET, STATEFUL_SET
    return SERVICE, *(kind for kind in controllers if pod.owner and pod.owner.kind == kind.kind)


PLUGIN = Plugin(
    name="PodTopologySpread",
    filter=PodTopologySpreadFilter,
    scoring=Scoring(
        scorer=PodTopologySpreadScore,
        weight=2,
        title="spread",
        heading="SPREAD",
        preference="soft spread",
        needs_pre_score=True,
    ),
    stages=(SPREAD,),
    requeue_on=ClusterEvent.POD_DEPARTURE | ClusterEvent.POD_ARRIVAL | ClusterEvent.SELECTOR,
    reads=_kinds_read,
    arguments=ARGUMENTS,
    needs_pre_filter=True,
)
