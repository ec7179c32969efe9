"""The filter for `DoNotSchedule` constraints."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Rows, Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import Shared, Skew
from kubenear.engine.framework.view import View
from kubenear.engine.plugins.spread.constraints import (
    FEW_DOMAINS,
    DomainCounts,
    Scope,
    constraints_of,
    having_all_keys,
    is_selected,
    scope_of,
)
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.affinity import Spread
from kubenear.model.labels import Selector
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_MISMATCH = "node(s) didn't match pod topology spread constraints"
_NO_DOMAIN = 1 << 31
SPREAD = Stage("spread", "spread", StageRole.OCCUPIED, rank=9, field=("spec", "topologySpreadConstraints"))


class SpreadState(NamedTuple):
    constraint: Spread
    counts: dict[str, int]
    """The matching pods in each domain that the constraint counts, in the order of the domains' names."""


class PodTopologySpreadFilter(Filter):
    helped_by_arrivals = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (constraints := constraints_of(pod, cluster, profile, hard=True)):
            return None
        own = tuple([is_selected(pod, pod.namespace, each.selector) for each in constraints])
        return scope_of(pod, constraints), constraints, own

    def __init__(self, cluster: Cluster, scope: Scope, constraints: tuple[Spread, ...], own: tuple[bool, ...]) -> None:
        super().__init__(cluster)
        self._namespace = scope.namespace
        self._own = own
        """For each constraint, whether it selects the pod itself."""
        labelled = having_all_keys(cluster, constraints)
        self._counters = [DomainCounts(cluster, scope, each, labelled) for each in constraints]
        self._labelled = [counter.codes != ABSENT for counter in self._counters]
        self._is_one_constraint_over_all = len(constraints) == 1 and bool(labelled.all())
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

    def retest(self) -> None:
        if not self._is_one_constraint_over_all:
            super().retest()
            return
        counter = self._counters[0]
        self.passed = counter.holding_at_most(self._fewest(0) + counter.constraint.max_skew - self._own[0])

    def tests(self, view: View) -> list[Values]:
        tests = []
        for index, counter in enumerate(self._counters):
            allowance = counter.constraint.max_skew - self._own[index]
            tests.append(view.pick(self._labelled[index]))
            if view.moves_pods:
                codes = view.pick(counter.codes)
                selected = view.change(is_selected, self._namespace, counter.constraint.selector)
                counts = counter.counts.take(codes) + selected * view.pick(counter.eligible)
                tests.append(counts <= self._fewest_after(index, codes, counts) + allowance)
            else:
                tests.append(view.pick(counter.holding_at_most(self._fewest(index) + allowance)))
        return tests

    def monotone_tests(self, view: View) -> list[Values]:
        return [view.pick(labelled) for labelled in self._labelled]

    def concerns(self, pod: Pod) -> bool:
        return any(is_selected(pod, self._namespace, each.constraint.selector) for each in self._counters)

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
        if len(domains) <= FEW_DOMAINS:
            return min(map(counter.counts.item, domains.tolist()))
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
