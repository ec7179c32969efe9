"""A group's members as counts of a few classes, with what the filters say about them as arrays.

The domains of a constraint are called *cells* here, to tell them from the domains at the group's own level.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy
from math import gcd
from typing import Self

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.group_constraints import Affinity, AntiAffinity, Capacity, Shared, Skew
from kubenear.engine.framework.view import EVERY_NODE, View, WithNominees
from kubenear.engine.groups.solver.member_classes import MemberClass, Role, SortedMembers
from kubenear.engine.groups.solver.slices import Slicing
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import Requester, nominees_before
from kubenear.model.pod import Pod

PLENTY = 1 << 24
"""More members than a group can have."""


class Quota(Struct):
    """A capacity that the nodes of each cell share."""

    cells: Rows
    stock: Ints
    """int64, (cells + 1,)."""
    amounts: Ints
    """int64, (roles,)."""


class Problem:
    """It allows all that the filters do, and rarely more."""

    def __init__(
        self,
        engine: Engine,
        members: Sequence[Pod],
        requester: Requester,
        view: View = EVERY_NODE,
        slicing: Slicing | None = None,
        narrowed: Mapping[str, Mask] | None = None,
    ) -> None:
        """If only some members are placed, the earlier ones are. `narrowed` limits some, by key, to these nodes."""
        self.members, self.slicing = members, slicing
        self.whole: Problem | None = None
        """The problem of which this is the `inside`, if it is."""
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
        """For each capacity that is a node's own, what each node has and what each role takes."""
        nominees = nominees_before(engine.cluster, requester)
        views = [view, WithNominees(view, nominees, self.node_count)] if nominees else [view]
        sorted_members = SortedMembers(engine, members, views, narrowed or {})
        self.classes, roles = sorted_members.classes, sorted_members.roles
        self._add_capacities(roles)
        self._add_constraints(roles, sorted_members.shared)
        self.free = np.array([stock for stock, _ in self._by_node], dtype=np.int64).reshape(-1, self.node_count)
        """int64, (capacities, nodes): what each node has for itself."""
        self.amounts = np.array([each for _, each in self._by_node], dtype=np.int64).reshape(-1, len(roles)).T
        """int64, (roles, capacities)."""
        if len(self.classes) > 1:
            self.classes.sort(key=self._urgency)
        self.counts: Ints = np.array([len(member_class.members) for member_class in self.classes], dtype=np.int64)
        self.roles: Rows = np.array([member_class.role for member_class in self.classes], dtype=np.intp)
        self.allowed: Mask = np.array([member_class.allowed for member_class in self.classes])
        """bool, (classes, nodes)."""
        self.is_outside: Mask = np.array([each.members[0].network.is_outside for each in self.classes])
        """bool, (classes,): those with `affinity: none`."""

    @property
    def is_shaped(self) -> bool:
        """Whether room does not add up, so that only `pack` can say if some nodes hold the members."""
        return self.slicing is not None or self.whole is not None

    @property
    def leaves_out_only_the_last(self) -> bool:
        """Whether the search has to be told which members to place, and cannot pick some of them itself."""
        return self.slicing is not None or bool(self.is_outside.any())

    @property
    def wanted(self) -> int:
        return int(self.counts.sum()) - self.spare

    @property
    def usable(self) -> Mask:
        """The nodes that some member may go to."""
        return np.asarray(self.allowed.any(axis=0))

    def asking(self, count: int) -> Self:
        """The problem of placing any `count` of the members. If they are of one class, there can be more.

        With slices or outside members, it is that of placing the first so many.
        """
        if len(self.classes) == 1:
            return self.with_counts(np.array([count], dtype=np.int64))
        if self.leaves_out_only_the_last:
            return self.with_counts(np.bincount(self.class_of_members()[:count], minlength=len(self.classes)))
        other = copy(self)
        other.spare = int(self.counts.sum()) - count
        return other

    def with_counts(self, counts: Ints) -> Self:
        """The problem of placing the first so many members of each class."""
        other = copy(self)
        other.counts = counts
        return other

    def class_of_members(self) -> Rows:
        """intp, (members,)."""
        numbers = {pod.key: number for number, each in enumerate(self.classes) for pod in each.members}
        return np.array([numbers[pod.key] for pod in self.members], dtype=np.intp)

    def ranks_of(self, member_class: int) -> list[int]:
        """With slices, those of the class's members that are to be placed. More than exist take the free ranks."""
        assert self.slicing is not None
        count = self.counts.item(member_class)
        ranks = [self.slicing.ranks[pod.key] for pod in self.classes[member_class].members[:count]]
        if len(ranks) < count:
            first_free = max(*self.slicing.ranks.values(), *self.slicing.absent, 0) + 1
            ranks += [*self.slicing.absent, *range(first_free, first_free + count)][: count - len(ranks)]
        return ranks

    def reordered(self, order: Rows) -> Self:
        other = copy(self)
        other.classes = [self.classes[member_class] for member_class in order]
        other.counts, other.roles, other.allowed = self.counts[order], self.roles[order], self.allowed[order]
        other.is_outside = self.is_outside[order]
        return other

    def of_classes(self, classes: Sequence[int], counts: Sequence[int]) -> Self:
        """The problem of placing so many members of these classes, without slices. A class may be listed twice."""
        other = self.reordered(np.array(classes, dtype=np.intp))
        other.counts, other.slicing = np.array(counts, dtype=np.int64), None
        return other

    def without_rules_that_arrivals_help(self) -> Self:
        """What is left holds for any part of the members, wherever the others go."""
        other = copy(self)
        other.skews, other.affinities = [], []
        return other

    def within(self, nodes: Mask) -> Self:
        """The same with all but the outside members held to these nodes."""
        other = copy(self)
        other.allowed = self.allowed & (nodes | self.is_outside[:, None])
        return other

    def inside(self) -> Self:
        """The problem as the choice of domains sees it: without the outside members, for whom `pack` keeps room."""
        if not self.counts[self.is_outside].any():
            return self
        other = self.without_rules_that_arrivals_help()
        other.counts, other.allowed = self.counts * ~self.is_outside, self.allowed & ~self.is_outside[:, None]
        other.whole = self
        return other

    def with_outside(self, rows: Rows) -> tuple["Problem", Rows]:
        """The whole problem with the inside members held to these rows, and the rows for all its members."""
        assert self.whole is not None
        nodes = np.zeros(self.node_count, dtype=np.bool_)
        nodes[rows] = True
        whole = self.whole.within(nodes & self.usable)
        return whole, np.concatenate([(whole.usable & ~nodes).nonzero()[0], rows])

    def inside_rows(self, layout: Sequence[Rows]) -> Rows:
        """The rows that a layout gives to all but the outside members."""
        return np.concatenate(layout)[~self.is_outside.repeat([len(rows) for rows in layout])]

    def _add_capacities(self, roles: list[Role]) -> None:
        found: dict[Hashable, tuple[Capacity, Ints]] = {}
        for number, role in enumerate(roles):
            for capacity in role.capacities:
                _, amounts = found.setdefault(capacity.name, (capacity, np.zeros(len(roles), dtype=np.int64)))
                amounts[number] = capacity.amount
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

    def _add_constraints(self, roles: list[Role], shared: Shared) -> None:
        members = [role.member for role in roles]
        anti_affinities: defaultdict[Hashable, list[tuple[int, AntiAffinity]]] = defaultdict(list)
        skews: dict[Hashable, tuple[Skew, set[int]]] = {}
        affinities: dict[Hashable, tuple[Affinity, set[int]]] = {}
        for number, role in enumerate(roles):
            constraints = [found for each in role.filters for found in each.group_constraints(members, shared)]
            for constraint in constraints:
                match constraint:
                    case Skew():
                        skews.setdefault(constraint.name, (constraint, set()))[1].add(number)
                    case Affinity():
                        affinities.setdefault(constraint.name, (constraint, set()))[1].add(number)
                    case AntiAffinity():
                        anti_affinities[constraint.name].append((number, constraint))
        self.skews, self.affinities = list(skews.values()), list(affinities.values())
        for of_one_name in anti_affinities.values():
            self._add_anti_affinities(of_one_name, len(roles))

    def _add_anti_affinities(self, constraints: list[tuple[int, AntiAffinity]], role_count: int) -> None:
        """Those of one name, each with its role. They become quotas of one to a cell where they can, else clashes."""
        cells = constraints[0][1].domain_of_node
        conflicts: defaultdict[int, set[int]] = defaultdict(set)
        for role, constraint in constraints:
            conflicts[role] |= constraint.roles
            for other in constraint.roles:
                conflicts[other].add(role)
        if any(constraint.needs_domain for _, constraint in constraints):
            for member_class in self.classes:
                member_class.allowed &= cells >= 0
        cliques = list(_cliques(conflicts))
        for clique in cliques:
            amounts = np.array([role in clique for role in range(role_count)], dtype=np.int64)
            self._add_quota(cells, np.ones(cells.max(initial=0) + 2, dtype=np.int64), amounts)
        for role, others in sorted(conflicts.items()):
            left = others.difference(*(clique for clique in cliques if role in clique))
            self.clashes += [(cells, role, other) for other in sorted(left)]

    def _urgency(self, member_class: MemberClass) -> tuple[bool, float]:
        """A class with affinity to another comes after it. Otherwise the one with the least room to spare is first."""
        follows = any(member_class.role in bound and affinity.roles - bound for affinity, bound in self.affinities)
        amounts = self.amounts[member_class.role]
        slots = (self.free[amounts > 0] // amounts[amounts > 0, None]).min(axis=0, initial=PLENTY)
        return follows, float(slots[member_class.allowed].sum())


def _cliques(conflicts: dict[int, set[int]]) -> Iterator[set[int]]:
    """Sets of roles of which a cell holds one member at most. Each role that conflicts with itself is in one."""
    exclusive = sorted(role for role in conflicts if role in conflicts[role])
    covered: set[int] = set()
    for role in exclusive:
        if role not in covered:
            clique = {role}
            for other in exclusive:
                if clique <= conflicts[other]:
                    clique.add(other)
            covered |= clique
            yield clique
