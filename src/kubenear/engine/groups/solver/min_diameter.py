"""Choosing the domains for a group: the least diameter first, and then the fewest domains.

1. `select_one` looks for one domain that is enough alone. Nothing can be better, and it needs no distances.
2. `select` otherwise searches the distances that occur for the least at which some clique has a layout,
3. and then the cliques of that diameter for the smallest subset that has one.

A lower bound rises only when a search has ended with nothing undecided. When the steps run out, the best layout so
far stands, with the bounds that were proven by then.
"""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.cliques import CliqueSearch, allowance
from kubenear.engine.groups.solver.domain_sets import DomainSet, first_position, positions_in, set_of
from kubenear.engine.groups.solver.packing import Layout
from kubenear.engine.groups.solver.step_limit import Branches, OutOfStepsError, Steps, explore_all
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats

STEPS = 600_000
"""For finding layouts, in each question that the search asks: one for each diameter, and one for the number."""
_MAX_PACKING_STEP_FACTOR = 5
_PROBE_STEPS = 2_000
"""For listing cliques, at each diameter of the quick first pass."""
_PROOF_STEPS = 160_000
"""For listing cliques, where the search has to list them all to prove a bound."""


class Selection(Struct, frozen=True):
    chosen: DomainSet
    """The domains used, the occupied ones included."""
    layout: Layout
    reach: float
    """The diameter: no two of the domains are farther apart, unless both were occupied already."""
    least_reach: float
    """A proven lower bound on the diameter."""
    least_count: int
    """A proven lower bound on the number of domains, among the sets within `reach`."""


def within(candidates: CandidateDomains, reach: float, clique_steps: Steps | None = None) -> Layout | None:
    """Any layout whose domains are within that diameter. If None is not proven, `undecided_count` has risen."""
    packing_steps = Steps(STEPS * min(candidates.step_factor, _MAX_PACKING_STEP_FACTOR), candidates.budget)
    try:
        if reach == UNKNOWN:
            everything = candidates.occupied | candidates.available
            return candidates.layout(everything, packing_steps) if candidates.may_fit() else None
        clique_steps = clique_steps or allowance(candidates, _PROOF_STEPS * candidates.step_factor)
        for clique in CliqueSearch(candidates, reach, clique_steps):
            layout = candidates.layout(candidates.occupied | clique, packing_steps)
            if layout is not None:
                return layout
    except OutOfStepsError:
        candidates.undecided_count += 1
    return None


def select_one(candidates: CandidateDomains, ranking: Rows) -> Selection | None:
    """The first domain in `ranking` that is found to hold the whole group. None proves nothing.

    It leaves to `select` the groups that have members on nodes, or could use nodes that are in no domain.
    """
    if candidates.occupied or NOWHERE in candidates.domains:
        return None
    steps = Steps(STEPS, candidates.budget)
    with suppress(OutOfStepsError):
        for position in ranking.tolist():
            domain = 1 << position
            layout = candidates.layout(domain, steps) if candidates.meets_bounds(domain) else None
            if layout is not None:
                return Selection(domain, layout, reach=0, least_reach=0, least_count=1)
    return None


def select(candidates: CandidateDomains) -> Selection | None:
    """The best domains found within the group's limit. None is a proof only if `undecided_count` is then 0."""
    if not candidates.may_fit():
        return None
    by_diameter = _DiameterSearch(candidates)
    by_diameter.run()
    if by_diameter.layout is None:
        return None
    by_count = _CountSearch(candidates, by_diameter.layout, by_diameter.diameter)
    by_count.run()
    return Selection(
        chosen=candidates.used_by(by_count.layout),
        layout=by_count.layout,
        reach=by_diameter.diameter,
        least_reach=by_diameter.lower_bound,
        least_count=candidates.occupied.bit_count() + by_count.least_added,
    )


def _possible_diameters(candidates: CandidateDomains) -> Floats:
    """The distances that occur, in ascending order, from the diameter of the occupied domains up to the limit."""
    table, limit = candidates.table, candidates.distance_spec.limit
    # A node in no domain is at an unknown distance from every node, and so is a set that may use one.
    least = UNKNOWN if NOWHERE in candidates.domains else table.diameter(positions_in(candidates.occupied))
    least = min(least, limit)
    larger = table.distinct[(table.distinct > least) & (table.distinct <= limit)]
    return np.unique(np.append(larger, least))


class _DiameterSearch:
    """Narrows down the least diameter at which the group has a layout, from both sides."""

    def __init__(self, candidates: CandidateDomains) -> None:
        self._candidates = candidates
        self._diameters = _possible_diameters(candidates)
        self.layout: Layout | None = None
        self._upper = len(self._diameters)
        """The index of the diameter of `layout`. It is past the end while there is none."""
        self._lower = 0
        """The diameters before this index are proven to have no layout."""

    @property
    def diameter(self) -> float:
        return float(self._diameters[self._upper])

    @property
    def lower_bound(self) -> float:
        return float(self._diameters[self._lower])

    def run(self) -> None:
        self._probe()
        if self.layout is None and self._lower < self._upper:
            # The group is about to be refused without proof, which is worth many more steps at the largest diameter.
            with self._candidates.with_more_steps():
                self._decide(self._upper - 1, clique_steps=None)
        if self.layout is not None:
            self._close_the_gap()

    def _probe(self) -> None:
        """Try diameters with few steps each, which is enough on a tree. An undecided one is passed over like a "no".

        Most groups fit in a small diameter, so it goes up in growing strides until it has a layout, and then bisects.
        """
        low = 0
        stride = 1
        while low < self._upper:
            if self.layout is None:
                if self._candidates.budget.left < 2 * STEPS:
                    # The last of the budget goes to the largest diameter, where a layout is the likeliest.
                    stride = self._upper
                index = min(low + stride, self._upper) - 1
                stride *= 4
            else:
                index = (low + self._upper) // 2
            self._decide(index, allowance(self._candidates, _PROBE_STEPS))
            if self._upper > index:
                low = index + 1

    def _close_the_gap(self) -> None:
        """Keep trying the diameter just below the best, since ruling that one out rules out all the smaller ones."""
        clique_steps = allowance(self._candidates, _PROOF_STEPS)
        while self._lower < self._upper:
            if not self._decide(self._upper - 1, clique_steps):
                break

    def _decide(self, index: int, clique_steps: Steps | None) -> bool:
        """Look for a layout within one diameter, and move the bound that the answer moves. False if undecided."""
        candidates = self._candidates
        undecided_before = candidates.undecided_count
        layout = within(candidates, self._diameters[index], clique_steps)
        if layout is not None:
            self.layout = layout
            diameter = candidates.table.diameter(positions_in(candidates.used_by(layout)))
            self._upper = min(index, int(np.searchsorted(self._diameters, diameter)))
            return True
        if candidates.undecided_count > undecided_before:
            return False
        self._lower = index + 1
        return True


class _CountSearch:
    """Branch and bound for a layout within one diameter that adds the fewest domains to the occupied ones."""

    def __init__(self, candidates: CandidateDomains, layout: Layout, diameter: float) -> None:
        self._candidates = candidates
        self._steps = allowance(candidates, STEPS)
        self._cliques = CliqueSearch(candidates, diameter, allowance(candidates, _PROOF_STEPS))
        self.least_added = candidates.domains_needed(candidates.occupied, candidates.available)
        """A proven lower bound."""
        self._set_best(layout)

    def _set_best(self, layout: Layout) -> None:
        """From now on, only sets with fewer domains than this layout uses are of interest."""
        self.layout = layout
        self._cliques.max_added = self._added_by(layout) - 1

    def _added_by(self, layout: Layout) -> int:
        return self._candidates.added_count(self._candidates.used_by(layout))

    def _best_meets_bound(self) -> bool:
        return self._cliques.max_added < self.least_added

    def run(self) -> None:
        undecided_before = self._candidates.undecided_count
        with suppress(OutOfStepsError):
            self._search_cliques()
            if self._candidates.undecided_count == undecided_before:
                self.least_added = self._cliques.max_added + 1

    def _search_cliques(self) -> None:
        if self._best_meets_bound():
            return
        candidates = self._candidates
        for clique in self._cliques:
            undecided_before = candidates.undecided_count
            layout = candidates.layout(candidates.occupied | clique, self._steps)
            if layout is None and candidates.undecided_count == undecided_before:
                continue
            # An undecided clique leaves no gap in the proof, because its subsets are searched next.
            candidates.undecided_count = undecided_before
            if layout is not None and self._added_by(layout) <= self._cliques.max_added:
                self._set_best(layout)
            explore_all(self._visit(candidates.occupied, clique))
            if self._best_meets_bound():
                return

    def _visit(self, chosen: DomainSet, available: DomainSet) -> Branches:
        """Search the sets that have the chosen domains and any of the available ones."""
        candidates = self._candidates
        added = candidates.added_count(chosen)
        self._steps.spend(candidates.cost)
        if added > self._cliques.max_added:
            return
        layout = candidates.layout(chosen, self._steps) if candidates.meets_bounds(chosen) else None
        if layout is not None:
            self._set_best(layout)
            return
        useful = candidates.useful_domains(chosen, available)
        while useful and added + max(1, candidates.domains_needed(chosen, available)) <= self._cliques.max_added:
            position = first_position(useful)
            yield self._visit(chosen | 1 << position, available & ~(1 << position))
            exhausted = self._no_better_than(position)
            useful &= ~exhausted
            available &= ~exhausted
            self._steps.spend(2 * candidates.cost)

    def _no_better_than(self, position: int) -> DomainSet:
        """The domain and its equivalents. Domains are tried in order of room, so those still to come have no more."""
        equivalence = self._candidates.equivalence
        if equivalence is None:
            return 1 << position
        return set_of(equivalence == equivalence[position])
