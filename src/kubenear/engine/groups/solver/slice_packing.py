"""Finding a layout that keeps a group's slices, or proving that there is none. See `slices` for the words.

A *block* is the members that share a slice at every level, and so must share a region. The search is depth first, and
gives each block a region. Most blocks are in the *tail*: whole slices of the largest class, for which counting says
whether they fit and where. So only the others, such as a leader's or a replacement's, are usually searched for. The
nodes then come from a search without slices, in which each member is held to its region. If rules between members
defeat that, the tail's blocks are searched for too, which makes the search complete.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.solver.packing_search import Layout, LayoutCheck, search_layout
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment, Survey
from kubenear.engine.groups.solver.partitions import Split, nests
from kubenear.engine.groups.solver.problem import PLENTY, Problem, Quota
from kubenear.engine.groups.solver.slices import SliceTree, divided, run_among
from kubenear.engine.groups.solver.step_limit import Branches, Steps, explore

_STEPS_TO_START = 120
_STEPS_FOR_A_VISIT = 40

_Member = tuple[int, int]
"""Its class, and its position in the class."""


class _Block(NamedTuple):
    slices: tuple[int, ...]
    """Its slice's number at each level."""
    members: list[_Member]
    counts: Counter[int]
    """By class."""


def search_sliced_layout(problem: Problem, rows: Rows, steps: Steps, audit: LayoutCheck | None) -> Layout | None:
    """As `search_layout`, for a problem with slices. Each class's rows are in the order of its members."""
    steps.spend(_STEPS_TO_START)
    assignment = PartialAssignment(problem, rows)
    survey = assignment.survey(0)
    if survey is None or not assignment.may_complete(0, survey):
        return None
    if not problem.counts[~problem.is_outside].any():
        return search_layout(problem, rows, steps, audit)
    return _SliceSearch(assignment, survey, steps, audit).run()


class _SliceSearch:
    def __init__(self, assignment: PartialAssignment, survey: Survey, steps: Steps, audit: LayoutCheck | None) -> None:
        problem, rows = assignment.problem, assignment.rows
        assert problem.slicing is not None
        self._problem, self._rows, self._steps, self._audit = problem, rows, steps, audit
        levels = problem.slicing.levels
        self._tree = SliceTree(problem.slicing.nested_levels, rows)
        self._is_nested = len(self._tree.sizes) == len(levels)

        regions = np.zeros(len(rows), dtype=np.intp)
        for level in levels:
            regions, first_nodes = divided(regions, level.cells.take(rows))
        self._cells: Rows = np.array([level.cells.take(rows.take(first_nodes)) for level in levels])
        """intp, (levels, regions)."""
        self._region_of = np.full(problem.node_count, -1)
        self._region_of[rows] = regions
        split = Split("blocks", regions, len(first_nodes))

        sliced = tuple((~problem.is_outside & (problem.counts > 0)).nonzero()[0].tolist())
        self._main = max(sliced, key=problem.counts.item)
        self._room = {each: assignment.room((each,), survey.slots, survey.global_minimums, split) for each in sliced}
        """For each class, the most members that each region could take."""
        self._members = {rank: (each, at) for each in sliced for at, rank in enumerate(problem.ranks_of(each))}
        pooled = assignment.room(sliced, survey.slots, survey.global_minimums, self._tree.regions)
        self._may_fit = self._tree.longest_run(pooled) >= len(run_among(list(self._members), self._tree.sizes[-1]))

        self._tail = run_among(problem.ranks_of(self._main), levels[-1].size) if self._is_nested else []
        others = self._members.keys() - set(self._tail)
        if self._tail and any(rank // levels[-1].size == self._tail[-1] // levels[-1].size for rank in others):
            del self._tail[-(self._tail[-1] % levels[-1].size + 1) :]
            others = self._members.keys() - set(self._tail)
        sizes = [level.size for level in levels]
        self._blocks = self._blocks_of(sorted(others), sizes)
        self._first_of_tail = len(self._blocks)
        self._blocks += self._blocks_of(self._tail, sizes)
        self._demands = np.array([block.counts[self._main] for block in self._blocks], dtype=np.int64)
        self._slice_numbers = np.array([block.slices for block in self._blocks]).T
        """int64, (levels, blocks)."""

        crosses = any(not nests(quota.cells, regions) for quota in assignment.quotas)
        has_outside = problem.counts[problem.is_outside].any()
        bear_on_each_other = problem.skews or problem.affinities or problem.clashes or crosses or has_outside
        self._regions_are_independent = not (bear_on_each_other or audit)

        self._chosen: list[int] = []
        """The regions of the first blocks."""
        self._left: Ints = self._room[self._main].copy()
        """For each region, the most members of the largest class that it could still take."""
        self._held: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self._known_room: dict[tuple[object, ...], int] = {}
        self._layout: Layout | None = None

    def _blocks_of(self, ranks: list[int], sizes: list[int]) -> list[_Block]:
        found: dict[tuple[int, ...], list[_Member]] = {}
        for rank in ranks:
            found.setdefault(tuple(rank // size for size in sizes), []).append(self._members[rank])
        return [_Block(slices, members, Counter(each for each, _ in members)) for slices, members in found.items()]

    def run(self) -> Layout | None:
        if self._may_fit:
            for _ in explore(self._visit(0)):
                if self._layout is not None:
                    break
        return self._layout

    def _visit(self, index: int) -> Branches:
        """Search the regions for the blocks from this one on."""
        self._steps.spend(_STEPS_FOR_A_VISIT)
        if not self._rest_may_fit(index):
            return
        if index in (self._first_of_tail, len(self._blocks)):
            self._finish(index)
            if self._layout is not None or index == len(self._blocks):
                return
        if not self._regions_are_independent and self._search_nodes(self._regions_so_far(), None) is None:
            return
        block = self._blocks[index]
        for region in self._options(index):
            before = self._left[region]
            self._held[region] += block.counts
            self._left[region] = self._room_beside(region) - self._held[region][self._main]
            if self._left[region] >= 0:
                self._chosen.append(region)
                yield self._visit(index + 1)
                self._chosen.pop()
            self._held[region] -= block.counts
            self._left[region] = before

    def _rest_may_fit(self, index: int) -> bool:
        """False if counting shows that the largest class's members in the blocks from this one on do not fit."""
        if self._tail and index <= self._first_of_tail and self._tree.longest_run(self._left) < len(self._tail):
            return False
        demands = self._demands[index:]
        if not len(demands):
            return True
        for level, cell in self._open_cells(index):
            in_slice = self._slice_numbers[level, index:] == self._slice_numbers[level, index]
            if not _may_hold(self._left[self._cells[level] == cell], demands[in_slice]):
                return False
        return _may_hold(self._left, demands)

    def _open_cells(self, index: int) -> list[tuple[int, int]]:
        """The level and the cell of each slice that this block shares with the one before it."""
        if not index:
            return []
        shared = (self._slice_numbers[:, index] == self._slice_numbers[:, index - 1]).nonzero()[0]
        return [(level, self._cells[level, self._chosen[-1]]) for level in shared.tolist()]

    def _options(self, index: int) -> list[int]:
        """The regions to try for a block, without those that could only repeat what an earlier one gave."""
        block = self._blocks[index]
        possible: Mask = self._left >= self._demands[index]
        for member_class, count in block.counts.items():
            possible &= self._room[member_class] >= count
        for level, cell in self._open_cells(index):
            possible &= self._cells[level] == cell
        if not self._is_nested:
            return list(possible.nonzero()[0].tolist())
        earlier = self._blocks[index - 1]
        if index and (earlier.counts, earlier.slices[1:]) == (block.counts, block.slices[1:]):
            possible[: self._chosen[-1]] = False  # The two blocks could trade places.
        regions = possible.nonzero()[0]
        only_main = all(len(each.members) == each.counts[self._main] for each in self._blocks[index:])
        if self._regions_are_independent and only_main:
            traits = np.vstack([self._left.take(regions), self._cells[1:, regions]])
            regions = regions.take(np.sort(np.unique(traits, axis=1, return_index=True)[1]))
        return list(regions.tolist())

    def _room_beside(self, region: int) -> int:
        """The most members of the largest class that a region holds beside its others. -1 if those do not fit."""
        most = self._room[self._main].item(region)
        others = sorted((each, count) for each, count in self._held[region].items() if each != self._main)
        if not others:
            return int(most)
        key = region, *others
        if key not in self._known_room:
            rows = self._rows[self._region_of.take(self._rows) == region]
            classes, counts = [*(each for each, _ in others), self._main], [count for _, count in others]

            def fails(count: int) -> bool:
                part = self._problem.of_classes(classes, [*counts, count]).without_rules_that_arrivals_help()
                return search_layout(part, rows, self._steps) is None

            self._known_room[key] = bisect_left(range(most), True, key=fails) - 1 if fails(most) else most
        return self._known_room[key]

    def _regions_so_far(self) -> dict[_Member, int]:
        pairs = zip(self._blocks, self._chosen, strict=False)
        return {member: region for block, region in pairs for member in block.members}

    def _finish(self, index: int) -> None:
        """Deal out the tail if it has no regions yet, and record a layout if the members then fit."""
        regions = self._regions_so_far()
        if index < len(self._blocks):
            dealt = self._tree.deal(self._left, len(self._tail))
            regions.update(zip(map(self._members.__getitem__, self._tail), dealt, strict=True))
        self._layout = self._search_nodes(regions, self._audit)

    def _search_nodes(self, regions: dict[_Member, int], audit: LayoutCheck | None) -> Layout | None:
        """A layout in which these members are in these regions, and any others anywhere."""
        problem = self._problem
        # A quota holds the largest class to its regions, since a class for each region would be slow.
        by_quota = len(regions) == len(self._members)
        parts: dict[tuple[int, int | None], list[int]] = {}
        for member_class, count in enumerate(problem.counts.tolist()):
            for at in range(count):
                region = None if by_quota and member_class == self._main else regions.get((member_class, at))
                parts.setdefault((member_class, region), []).append(at)
        keys = sorted(parts, key=lambda key: key[1] is None)
        held = problem.of_classes([each for each, _ in keys], [len(parts[key]) for key in keys])
        for number, (_, region) in enumerate(keys):
            if region is not None:
                held.allowed[number] &= self._region_of == region
        if by_quota:
            held.quotas = [*problem.quotas, self._quota(regions)]
            parts[self._main, None].sort(key=lambda at: regions[self._main, at])

        def by_member(found: Layout) -> Layout:
            layout = [np.zeros(count, dtype=np.intp) for count in problem.counts.tolist()]
            for key, rows in zip(keys, found, strict=True):
                layout[key[0]][parts[key]] = rows.take(self._region_of.take(rows).argsort(kind="stable"))
            return layout

        found = search_layout(held, self._rows, self._steps, (lambda each: audit(by_member(each))) if audit else None)
        return None if found is None else by_member(found)

    def _quota(self, regions: dict[_Member, int]) -> Quota:
        """It leaves each region room for just the members that it has been given, of the largest class's role."""
        roles = self._problem.roles
        given = [region for (member_class, _), region in regions.items() if roles[member_class] == roles[self._main]]
        stock = np.append(np.bincount(given, minlength=len(self._left)), PLENTY)
        amounts = np.arange(len(self._problem.amounts)) == roles[self._main]
        return Quota(self._region_of, stock, amounts.astype(np.int64))


def _may_hold(room: Ints, demands: Ints) -> bool:
    """False if regions with this room cannot hold blocks of these sizes, counted in units of any one of them."""
    units = {1, *demands.tolist()} - {0}
    return all((room // unit).sum() >= (demands // unit).sum() for unit in units)
