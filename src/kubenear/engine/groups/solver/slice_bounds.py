"""Lower bounds on how many domains a group needs, from the whole slices that each can hold."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.groups.solver.capacity_bounds import IMPOSSIBLE, CapacityBound
from kubenear.engine.groups.solver.domain_sets import DomainSet
from kubenear.engine.groups.solver.partial_assignment import ClassSet, PartialAssignment, Survey
from kubenear.engine.groups.solver.partitions import Split, nests, sum_by_cell
from kubenear.engine.groups.solver.slices import SliceTree


class _WideSliceBound(CapacityBound):
    """For domains that lie inside the slices' cells, such as hosts for slices that each share a rack."""

    def __init__(self, amounts: Ints, cells: Rows, size: int, whole: int, short: int) -> None:
        """`amounts` and `cells` are by domain. There are so many `whole` slices, and one of `short` members."""
        super().__init__(amounts, whole * size + short)
        self._size, self._whole, self._short = size, whole, short
        by_cell: dict[int, list[tuple[DomainSet, int]]] = {}
        for position in np.argsort(-amounts, kind="stable").tolist():
            by_cell.setdefault(cells.item(position), []).append((1 << position, amounts.item(position)))
        self._by_cell = [(sum(domain for domain, _ in each), each) for each in by_cell.values()]
        """For each cell, the set of its domains, and each of them with its amount, the largest first."""
        self.cost = 1 + len(amounts) // 8 + 3 * (len(by_cell) + min(int(amounts.sum()) // size, whole * len(by_cell)))

    def domains_needed(self, chosen: DomainSet, available: DomainSet) -> int:
        """The best way to share the slices among the cells, each of which adds its largest domains first."""
        # fewest[s, n] is for n whole slices in the cells so far, with the short slice too if s is 1.
        fewest = np.full((2, self._whole + 1), IMPOSSIBLE, dtype=np.int64)
        fewest[0, 0] = 0
        for cell, domains in self._by_cell:
            if not cell & (chosen | available):
                continue
            held = sum(amount for domain, amount in domains if domain & chosen)
            totals = np.cumsum([held, *(amount for domain, amount in domains if domain & available)])
            before = fewest.copy()
            for count in range(min(self._whole, int(totals[-1]) // self._size) + 1):
                rest = before[:, : self._whole + 1 - count]
                added, added_with_short = totals.searchsorted([count * self._size, count * self._size + self._short])
                np.minimum(fewest[:, count:], rest + added, out=fewest[:, count:])
                if added_with_short < len(totals):
                    np.minimum(fewest[1, count:], rest[0] + added_with_short, out=fewest[1, count:])
        return int(fewest[1, -1])


def slice_bounds(assignment: PartialAssignment, survey: Survey, domains: Split) -> list[CapacityBound]:
    """The bounds for an assignment with nothing placed yet: for all the members, and for the largest class alone."""
    problem = assignment.problem
    if problem.slicing is None or not len(assignment.rows):
        return []
    tree = SliceTree(problem.slicing.nested_levels, assignment.rows)
    class_sets = dict.fromkeys([tuple(problem.counts.nonzero()[0].tolist()), (int(problem.counts.argmax()),)])
    return [bound for class_set in class_sets for bound in _bounds(assignment, survey, domains, tree, class_set)]


def _bounds(
    assignment: PartialAssignment, survey: Survey, domains: Split, tree: SliceTree, class_set: ClassSet
) -> Iterator[CapacityBound]:
    ranks = [rank for member_class in class_set for rank in assignment.problem.ranks_of(member_class)]
    room = assignment.room(class_set, survey.slots, survey.global_minimums, tree.regions)
    for size, cells, runs in zip(tree.sizes, tree.cells, tree.longest_runs(room), strict=False):
        whole, short = _whole_and_short(ranks, size)
        if nests(cells, domains.parts):
            domain_of_cell = np.zeros(len(runs), dtype=np.intp)
            domain_of_cell[cells] = domains.parts
            if whole:
                yield CapacityBound(sum_by_cell(runs // size, domain_of_cell, domains.size), whole)
            if short:
                places = runs // size + (runs % size >= short)
                yield CapacityBound(sum_by_cell(places, domain_of_cell, domains.size), whole + 1)
        elif nests(domains.parts, cells) and (whole or short):
            cell_of_domain = np.full(domains.size, -1)
            cell_of_domain[domains.parts] = cells
            amounts = assignment.room(class_set, survey.slots, survey.global_minimums, domains)
            yield _WideSliceBound(amounts, cell_of_domain, size, whole, short)


def _whole_and_short(ranks: list[int], size: int) -> tuple[int, int]:
    """How many slices these ranks fill, and the length of the longest start of another slice that they make."""
    present = set(ranks)
    whole, short = 0, 0
    for number, count in Counter(rank // size for rank in ranks).items():
        if count == size:
            whole += 1
        else:
            short = max(short, next(index for index in range(size) if number * size + index not in present))
    return whole, short
