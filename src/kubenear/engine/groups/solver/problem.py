"""A group's members as counts of a few kinds, with what the filters say about them as arrays."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from math import gcd
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.group_constraints import Affinity, AntiAffinity, Capacity, Shared, Skew
from kubenear.engine.framework.plugin import Filter
from kubenear.engine.framework.view import EVERY_NODE, View, WithNominees
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod
from kubenear.model.storage import VolumeHandle

PLENTY = 1 << 24
"""More members than a group can have."""


class MemberClass(Struct):
    """Members that could trade places."""

    role: int
    allowed: Mask
    members: list[Pod]


class Quota(Struct):
    """A supply that several nodes share."""

    cells: Rows
    stock: Ints
    """int64, (cells + 1,)."""
    amounts: Ints
    """int64, (roles,)."""


class Problem:
    """It allows all that the filters do, and rarely more. `priority_pod` is the pod whose priority meets nominees'."""

    def __init__(self, engine: Engine, members: Sequence[Pod], priority_pod: Pod, view: View = EVERY_NODE) -> None:
        self.node_count = len(engine.cluster.nodes)
        self.spare = 0
        """How many members may be left out."""
        self.quotas: list[Quota] = []
        self.clashes: list[tuple[Rows, int, int]] = []
        """Cells, and two different roles that do not share one. Each pair is listed both ways."""
        self.skews: list[tuple[Skew, set[int]]] = []
        self.affinities: list[tuple[Affinity, set[int]]] = []
        """These two with the roles that they bind."""
        self._by_node: list[tuple[Ints, Ints]] = []
        nominees = engine.cycle(priority_pod).nominees(priority_pod)
        views = [view, WithNominees(view, nominees, self.node_count)] if nominees else [view]
        shared = _shared_by(members, engine)
        roles, capacities = self._sort(engine, members, shared, views)
        self._add_supplies(capacities)
        self._add_bonds(engine, roles, shared)
        self.free = np.array([stock for stock, _ in self._by_node], dtype=np.int64).reshape(-1, self.node_count)
        """int64, (supplies, nodes): what each node has for itself."""
        self.amounts = np.array([each for _, each in self._by_node], dtype=np.int64).reshape(-1, len(roles)).T
        """int64, (roles, supplies)."""
        self.classes.sort(key=self._urgency)
        self.counts: Ints = np.array([len(member_class.members) for member_class in self.classes], dtype=np.int64)
        self.roles: Rows = np.array([member_class.role for member_class in self.classes], dtype=np.intp)
        self.allowed: Mask = np.array([member_class.allowed for member_class in self.classes])
        """bool, (kinds, nodes)."""

    @property
    def wanted(self) -> int:
        return int(self.counts.sum()) - self.spare

    @property
    def usable(self) -> Mask:
        """The nodes that some member may go to."""
        return np.asarray(self.allowed.any(axis=0))

    def asking(self, count: int) -> Self:
        """The puzzle of placing any `count` of the members. If they are of one kind, there can be more."""
        other = copy(self)
        if len(self.classes) == 1:
            other.counts = np.array([count], dtype=np.int64)
        else:
            other.spare = int(self.counts.sum()) - count
        return other

    def reordered(self, order: Rows) -> Self:
        other = copy(self)
        other.classes = [self.classes[member_class] for member_class in order]
        other.counts, other.roles, other.allowed = self.counts[order], self.roles[order], self.allowed[order]
        return other

    def within(self, nodes: Mask) -> Self:
        other = copy(self)
        other.allowed = self.allowed & nodes
        return other

    def _sort(
        self, engine: Engine, members: Sequence[Pod], shared: Shared, views: list[View]
    ) -> tuple[list[Pod], list[list[Capacity]]]:
        """Make the kinds. Returns one member of each role, and what it takes."""
        read, roles, capacities = _label_keys_read(members, engine), list[Pod](), list[list[Capacity]]()
        numbers: dict[Hashable, int] = {}
        classes: dict[Hashable, MemberClass] = {}
        known: dict[Hashable, MemberClass] = {}
        for pod in members:
            siblings = engine.cluster.siblings(pod) if engine.profile(pod).default_spread else None
            looks = tuple(map(pod.labels.get, read)), pod.network, siblings
            quick = pod.spec, looks, tuple(pod.claims) if pod.spec.volumes else ()
            if quick not in known:
                rules = _current(engine, pod)
                allowed = engine.cycle(pod).static.copy()
                for test in (
                    test for rule in rules if not rule.static for each in views for test in rule.monotone_tests(each)
                ):
                    allowed &= test
                takes = [capacity for rule in rules for capacity in rule.capacities(shared, views[-1])]
                disks = pod.spec.volumes.disks if pod.spec.volumes else ()
                storage = disks, shared.intersection(pod.claims), frozenset((each.name, each.amount) for each in takes)
                role = numbers.setdefault((replace(pod.spec, volumes=None), looks, storage), len(numbers))
                if role == len(roles):
                    roles.append(pod)
                    capacities.append(takes)
                known[quick] = classes.setdefault((role, allowed.tobytes()), MemberClass(role, allowed, []))
            known[quick].members.append(pod)
        self.classes = list(classes.values())
        return roles, capacities

    def _add_supplies(self, by_role: list[list[Capacity]]) -> None:
        found: dict[Hashable, tuple[Capacity, Ints]] = {}
        for role, capacities in enumerate(by_role):
            for capacity in capacities:
                _, amounts = found.setdefault(capacity.name, (capacity, np.zeros(len(by_role), dtype=np.int64)))
                amounts[role] = capacity.amount
        for capacity, amounts in found.values():
            (cells, stock), unit = capacity.stock(), gcd(*amounts.tolist())
            self._add_quota(cells, np.maximum(stock, 0) // unit, amounts // unit)

    def _add_quota(self, cells: Rows | None, stock: Ints, amounts: Ints) -> None:
        if cells is None:
            self._by_node.append((stock, amounts))
            return
        stock[-1] = PLENTY
        if np.bincount(cells[cells >= 0]).max(initial=0) <= 1:
            self._by_node.append((stock.take(cells), amounts))
        else:
            self.quotas.append(Quota(cells, stock, amounts))

    def _add_bonds(self, engine: Engine, roles: list[Pod], shared: Shared) -> None:
        clashes: dict[Hashable, tuple[Rows, defaultdict[int, set[int]]]] = {}
        skews: dict[Hashable, tuple[Skew, set[int]]] = {}
        affinities: dict[Hashable, tuple[Affinity, set[int]]] = {}
        for role, pod in enumerate(roles):
            for constraint in (
                constraint for rule in _current(engine, pod) for constraint in rule.group_constraints(roles, shared)
            ):
                match constraint:
                    case Skew():
                        skews.setdefault(constraint.name, (constraint, set()))[1].add(role)
                    case Affinity():
                        affinities.setdefault(constraint.name, (constraint, set()))[1].add(role)
                    case AntiAffinity():
                        _, rivals = clashes.setdefault(constraint.name, (constraint.cells, defaultdict(set)))
                        rivals[role] |= constraint.roles
                        for other in constraint.roles:
                            rivals[other].add(role)
                        for member_class in self.classes if constraint.labelled else ():
                            member_class.allowed &= constraint.cells >= 0
        self.skews, self.affinities = list(skews.values()), list(affinities.values())
        for cells, rivals in clashes.values():
            cliques = list(_cliques(rivals))
            for clique in cliques:
                amounts = np.array([role in clique for role in range(len(roles))], dtype=np.int64)
                self._add_quota(cells, np.ones(cells.max(initial=0) + 2, dtype=np.int64), amounts)
            for role, others in sorted(rivals.items()):
                left = others.difference(*(clique for clique in cliques if role in clique))
                self.clashes += [(cells, role, other) for other in sorted(left)]

    def _urgency(self, member_class: MemberClass) -> tuple[bool, float]:
        """A kind that follows another comes after it. Otherwise the one with the least room to spare is first."""
        follows = any(member_class.role in bound and affinity.roles - bound for affinity, bound in self.affinities)
        amounts = self.amounts[member_class.role]
        slots = (self.free[amounts > 0] // amounts[amounts > 0, None]).min(axis=0, initial=PLENTY)
        return follows, float(slots[member_class.allowed].sum())


def _current(engine: Engine, pod: Pod) -> list[Filter]:
    cycle = engine.cycle(pod)
    for rule in cycle.dynamic:
        rule.sync()
    return list(dict.fromkeys(cycle.filters))


def _cliques(rivals: dict[int, set[int]]) -> Iterator[set[int]]:
    """Sets of roles of which a cell holds one member at most. Each role that clashes with itself is in one."""
    loners, covered = sorted(role for role in rivals if role in rivals[role]), set[int]()
    for role in loners:
        if role not in covered:
            clique = {role}
            for other in loners:
                if clique <= rivals[other]:
                    clique.add(other)
            covered |= clique
            yield clique


def _shared_by(members: Sequence[Pod], engine: Engine) -> Shared:
    uses: Counter[str | VolumeHandle] = Counter()
    for pod in members:
        if pod.spec.volumes:
            uses.update({*pod.claims, *engine.cluster.storage.handles(pod)})
    return frozenset(name for name, count in uses.items() if count > 1)


def _label_keys_read(members: Sequence[Pod], engine: Engine) -> list[str]:
    """Members that differ only in other labels, such as their index, are alike."""
    keys, specs = set(engine.cluster.pods.term_label_keys), {pod.spec for pod in members}
    selectors = [term.selector for spec in specs for term in spec.pod_terms if not term.weight]
    for constraint in (each for spec in specs for each in spec.spread if each.hard):
        selectors.append(constraint.selector)
        keys.update(constraint.match_label_keys)
    selectors += [engine.cluster.siblings(pod) for pod in members if engine.profile(pod).default_spread]
    keys.update(each.key for selector in selectors if selector for each in selector.requirements)
    return sorted(keys)
