"""A puzzle on some of the nodes, with members put on them, and upper bounds on how many more can follow.

Kinds are placed in their order, so those still to be placed are always the ones from some number on.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.framework.group_constraints import Affinity
from kubenear.engine.groups.solver.partitions import PartitionCap, chains, sums
from kubenear.engine.groups.solver.problem import PLENTY, Problem

ClassSet = tuple[int, ...]
"""Kinds that are counted together, each member taking no more than the smallest of them."""

_MOST_KINDS_ALONE = 12
_MOST_SUMMED = 1 << 44


class Split(NamedTuple):
    """A division of the board's nodes, each part of which is to be considered alone."""

    name: Hashable
    parts: Rows
    size: int


class Survey(NamedTuple):
    slots: Ints
    """int64, (kinds, nodes): how many more of each kind a node could take if no other came."""
    floors: list[int]
    """For each skew, the most that its emptiest cell can come to hold."""


class PartialAssignment:
    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.problem, self.rows, self.spare = problem, rows, problem.spare
        self.left = problem.counts.copy()
        self.ceiling: Ints = problem.allowed[:, rows] * PLENTY
        self.placed = np.zeros_like(self.ceiling)
        """These two are int64, (kinds, nodes)."""
        self.free = problem.free[:, rows]
        self.amounts = problem.amounts[problem.roles]
        self._stocks = [quota.stock.copy() for quota in problem.quotas]
        self.counts = [skew.counts.copy() for skew, _ in problem.skews]
        self.divisions = [quota.cells.take(rows) for quota in problem.quotas]
        """Those of the quotas, and then those of the skews."""
        self.divisions += [skew.cells.take(rows) for skew, _ in problem.skews]
        self.chains = chains(self.divisions)
        self.bound = [self._among(roles) for _, roles in problem.skews]
        self.counted = [self._among(skew.roles) for skew, _ in problem.skews]
        self._clashes = [(cells.take(rows), one, self._among({other})) for cells, one, other in problem.clashes]
        self._caps: dict[Hashable, PartitionCap] = {}
        self._class_sets: dict[int, list[ClassSet]] = {}

    def _among(self, roles: set[int] | frozenset[int]) -> Mask:
        return np.array([role in roles for role in self.problem.roles.tolist()])

    def traits(self) -> Ints:
        """int64, (traits, nodes). Nodes that agree in all of them could trade places."""
        affinity = [cells.take(self.rows) for each, _ in self.problem.affinities for cells, _ in each.divisions]
        return np.vstack([self.ceiling, self.free, *self.divisions, *(each[0] for each in self._clashes), *affinity])

    @contextmanager
    def putting(self, member_class: int, nodes: Rows, counts: Ints) -> Iterator[None]:
        self._move(member_class, nodes, counts)
        closed = np.zeros(self.ceiling.shape, dtype=np.bool_) if self._clashes else None
        for cells, role, rivals in self._clashes:
            if closed is not None and role == self.problem.roles[member_class]:
                closed[rivals] |= np.isin(cells, cells.take(nodes[counts > 0])) & (cells >= 0)
        with self.capping(((), ()) if closed is None else closed.nonzero(), 0):
            yield
        self._move(member_class, nodes, -counts)

    @contextmanager
    def capping(self, where: tuple[object, ...], most: int) -> Iterator[None]:
        """`where` holds kinds and nodes."""
        index = tuple(np.asarray(each, dtype=np.intp) for each in where)
        before = self.ceiling[index]
        self.ceiling[index] = np.minimum(before, most)
        yield
        self.ceiling[index] = before

    def _move(self, member_class: int, nodes: Rows, counts: Ints) -> None:
        self.left[member_class] -= counts.sum()
        self.placed[member_class, nodes] += counts
        self.free[:, nodes] -= self.amounts[member_class][:, None] * counts
        for quota, stock, cells in zip(self.problem.quotas, self._stocks, self.divisions, strict=False):
            np.subtract.at(stock, cells.take(nodes), counts * quota.amounts[self.problem.roles[member_class]])
            stock[-1] = PLENTY
        for tally, counted, cells in zip(self.counts, self.counted, self.divisions[len(self._stocks) :], strict=True):
            np.add.at(tally, cells.take(nodes), counts * counted[member_class])
            tally[-1] = 0

    def survey(self, first: int) -> Survey | None:
        """None if what is placed already breaks a rule, whatever follows."""
        slots = np.zeros_like(self.ceiling)
        by_role: dict[int, Ints] = {}
        for member_class in range(first, len(self.left)):
            if (role := self.problem.roles.item(member_class)) not in by_role:
                by_role[role] = self.own_slots(member_class)
            slots[member_class] = np.minimum(
                np.minimum(by_role[role], self.ceiling[member_class]), self.left[member_class]
            )
        for affinity, roles in self.problem.affinities:
            if not self._keep_company(affinity, self._among(roles), first, slots):
                return None
        floors = []
        for number, (skew, _) in enumerate(self.problem.skews):
            cells, tally, bound = self.divisions[len(self._stocks) + number], self.counts[number], self.bound[number]
            floors.append(self._highest_floor(number, first, slots))
            leeway = floors[-1] + skew.most - tally.take(cells)
            if (self.placed[bound].any(axis=0) & (leeway < 0)).any():
                return None
            slots[bound] *= leeway >= 0
            both = bound & self.counted[number]
            slots[both] = np.minimum(slots[both], np.maximum(leeway, 0))
        return Survey(slots, floors)

    def own_slots(self, member_class: int) -> Ints:
        """How many of a kind each node's supplies would last for."""
        slots = self._node_slots(self.amounts[member_class])
        for number, stock in self.stocks((member_class,), None).items():
            slots = np.minimum(slots, stock.take(self.divisions[number]))
        return slots

    def _node_slots(self, amounts: Ints) -> Ints:
        taken = amounts > 0
        slots: Ints = (self.free[taken] // amounts[taken, None]).min(axis=0, initial=PLENTY)
        return slots

    def stocks(self, class_set: ClassSet, floors: list[int] | None) -> dict[int, Ints]:
        """By division, how many of the team each cell can still take. Without `floors`, skews are left out."""
        classes, found = list(class_set), {}
        for number, (quota, stock) in enumerate(zip(self.problem.quotas, self._stocks, strict=True)):
            if amount := quota.amounts.take(self.problem.roles[classes]).min():
                found[number] = stock // amount
        for number, floor in enumerate(floors or ()):
            if (self.bound[number] & self.counted[number])[classes].all():
                stock = np.maximum(floor + self.problem.skews[number][0].most - self.counts[number], 0)
                found[len(self._stocks) + number], stock[-1] = stock, PLENTY
        return found

    def cut(self, slots: Ints, stocks: dict[int, Ints], chain: list[int], split: Split | None = None) -> Ints:
        for number in chain:
            if number in stocks:
                if (key := (number, split and split.name)) not in self._caps:
                    self._caps[key] = PartitionCap(self.divisions[number], split.parts if split else None)
                slots = self._caps[key].cut(slots, stocks[number])
        return slots

    def room(self, class_set: ClassSet, slots: Ints, floors: list[int] | None, split: Split | None = None) -> Ints:
        """The most members of a team that each part can take: int64, (parts,), or (1,) for the whole board."""
        together = slots[class_set[0]]
        if len(class_set) > 1:
            classes = list(class_set)
            together = np.minimum(slots[classes].sum(axis=0), self._node_slots(self.amounts[classes].min(axis=0)))
        stocks = self.stocks(class_set, floors)
        cuts = [self.cut(together, stocks, chain, split) for chain in self.chains] or [together]
        totals = [sums(each, split.parts, split.size) if split else each.sum(keepdims=True) for each in cuts]
        most: Ints = np.minimum.reduce(totals)
        return most

    def class_sets(self, first: int) -> list[ClassSet]:
        """All the kinds left; each role, and each with the roles that take as much; and a few kinds alone."""
        if first not in self._class_sets:
            classes = np.arange(first, len(self.left))
            roles = self.problem.roles[first:]
            takes = np.column_stack([self.amounts[first:], *(each.amounts.take(roles) for each in self.problem.quotas)])
            found = [classes, *(classes[takes[:, capacity] > 0] for capacity in range(takes.shape[1]))]
            for index in np.unique(roles, return_index=True)[1][:_MOST_KINDS_ALONE]:
                found += [classes[roles == roles[index]], classes[(takes >= takes[index]).all(axis=1)]]
            found += [
                classes[bound[first:] & counted[first:]]
                for bound, counted in zip(self.bound, self.counted, strict=True)
            ]
            found += list(classes[:_MOST_KINDS_ALONE, None])
            self._class_sets[first] = list(dict.fromkeys(tuple(each.tolist()) for each in found if len(each)))
        return self._class_sets[first]

    def demands(self, first: int, slots: Ints) -> Iterator[tuple[Ints, int]]:
        """For each supply that several kinds draw on: how much they could use on each node, and how much they need."""
        for capacity, amounts in enumerate(self.amounts[first:].T):
            needs = [amount * left for amount, left in zip(amounts.tolist(), self.left[first:].tolist(), strict=True)]
            if amounts.max(initial=0) > 1 and len(amounts) > 1 and sum(needs) < _MOST_SUMMED:
                need = sum(needs) - self.spare * int(amounts.max())
                yield np.minimum(self.free[capacity], amounts @ slots[first:]), need

    def is_hopeful(self, first: int, survey: Survey) -> bool:
        slots, floors = survey
        if np.maximum(self.left - slots.sum(axis=1), 0)[first:].sum() > self.spare:
            return False
        for class_set in self.class_sets(first):
            need = self.left[list(class_set)].sum() - self.spare
            if need > 0 and (len(class_set) > 1 or self.chains) and self.room(class_set, slots, floors)[0] < need:
                return False
        return all(usable.sum() >= need for usable, need in self.demands(first, slots))

    def skew_split(self, number: int) -> Split:
        return Split(number, self.divisions[len(self._stocks) + number], len(self.counts[number]))

    def _highest_floor(self, number: int, first: int, slots: Ints) -> int:
        floors = self.problem.skews[number][0].floors
        if not len(floors):
            return 0
        tally = self.counts[number].take(floors)
        if not (
            class_set := tuple(
                member_class for member_class in range(first, len(self.left)) if self.counted[number][member_class]
            )
        ):
            return int(tally.min())
        reachable = tally + self.room(class_set, slots, None, self.skew_split(number)).take(floors)
        # The members still to come, poured into the emptiest cells.
        levels = (np.sort(tally).cumsum() + self.left[list(class_set)].sum()) // np.arange(1, len(tally) + 1)
        return int(min(reachable.min(), levels.min()))

    def _keep_company(self, affinity: Affinity, bound: Mask, first: int, slots: Ints) -> bool:
        """Members that want only each other may start one new place between them, as they would one by one."""
        wanted, coming = self._among(affinity.roles), (self.left > 0) & (np.arange(len(self.left)) >= first)
        hosts = (self.placed + slots)[wanted & ~bound].any(axis=0)
        settled, divisions = np.ones(len(self.rows), dtype=np.bool_), []
        for everywhere, held in affinity.divisions:
            divisions.append(cells := everywhere.take(self.rows))
            settled &= held.take(cells) | np.isin(cells, cells[hosts])
        strays = (self.placed[bound].any(axis=0) & ~settled).nonzero()[0]
        may_found = affinity.unfounded and (wanted & bound & coming).any()
        if not len(strays):
            slots[bound] *= settled | may_found
            return True
        home = np.logical_and.reduce([cells == cells[strays[0]] for cells in divisions])
        slots[bound] *= settled | home
        founders = self.placed[wanted & bound][:, home].sum()
        sound = may_found or founders > 1 or founders == 1 == self.placed[wanted].sum()
        return bool(affinity.unfounded and home.take(strays).all() and sound)
