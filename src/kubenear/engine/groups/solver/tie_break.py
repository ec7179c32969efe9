"""Choosing among the sets of domains that have the same diameter and the same number of domains.

The lowest *rank* wins. It has four parts, which are compared in this order:
1. the sum of the distances between the set's domains;
2. the sum of their label distances;
3. the sum of their prices: what using a domain takes from later groups, or the cost of evicting from it;
4. the sum of their scores, negated.

The search is branch and bound, in the passes of `_Pass`. It replaces the selection only by one that has a layout and
a lower rank, so it can stop at any point. It proves nothing, and leaves the selection's bounds as they are.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.cliques import CliqueSearch, allowance
from kubenear.engine.groups.solver.domain_sets import DomainSet, positions_in, set_of
from kubenear.engine.groups.solver.min_diameter import Selection
from kubenear.engine.groups.solver.step_limit import Branches, OutOfStepsError, Steps, explore_all
from kubenear.topology.graph import UNKNOWN, Floats

_STEPS = 60_000
"""For each pass, and once more for listing the cliques."""
_VERY_FAR = 1e200
"""Stands for an unknown distance. Unlike infinity, it can be multiplied by 0."""

# Where the parts are in a rank.
_DISTANCES = slice(0, 2)
_PRICE = 2
_RANK_PARTS = 4


class _Pass(Enum):
    """Each has its own steps, and starts from the best set so far. Given enough steps, the last alone would do.

    A *family* is a set of domains that are all at the same distances from the others, such as the racks of a spine.
    """

    GREEDY = auto()
    """Start from one domain of each family in turn, and keep adding the nearest, with no backtracking."""
    FAMILY_COUNTS = auto()
    """Search for how many domains to take from each family, always taking those with the most room."""
    WITHIN_FAMILIES = auto()
    """Keep the best set's number from each family, and search for which domains to take."""
    EXHAUSTIVE = auto()

    @property
    def prefers_room(self) -> bool:
        """Whether the pass aims only at short distances, for which a domain with more room is never worse."""
        return self in (_Pass.GREEDY, _Pass.FAMILY_COUNTS)


def refine(candidates: CandidateDomains, selection: Selection, prices: Ints, scores: Ints, by_room: bool) -> Selection:
    """The best selection found with this one's diameter and number of domains.

    `prices` and `scores` are by domain. `by_room` says that no price is below the domain's `capacity`.
    """
    if not candidates.added_count(selection.chosen):
        return selection
    ranking = _Ranking(candidates, selection.reach, prices, scores, by_room)
    best = _Best(selection, ranking.rank_of(selection.chosen))
    cliques = _CachedCliques(candidates, selection)
    # If the steps did not suffice to prove the diameter, they will not suffice to find its other cliques.
    passes = list(_Pass) if selection.reach == selection.least_reach else [_Pass.WITHIN_FAMILIES]
    for each in passes:
        with suppress(OutOfStepsError):
            _PassSearch(each, candidates, ranking, best).run(cliques)
    return best.selection


def _rounded(rank: Floats) -> tuple[float, ...]:
    """A rank in the form in which ranks are compared."""
    return tuple(round(part, 9) for part in rank.tolist())


class _Best:
    """The best selection so far, which all the passes share."""

    def __init__(self, selection: Selection, rank: Floats) -> None:
        self.selection = selection
        self.rank = _rounded(rank)


class _CachedCliques:
    """The cliques at a selection's diameter. They are listed once for all the passes, and only as far as needed."""

    def __init__(self, candidates: CandidateDomains, selection: Selection) -> None:
        max_added = candidates.added_count(selection.chosen)
        self._unlisted = iter(CliqueSearch(candidates, selection.reach, allowance(candidates, _STEPS), max_added))
        self._listed: list[DomainSet] = []

    def __iter__(self) -> Iterator[DomainSet]:
        yield from self._listed
        with suppress(OutOfStepsError):
            for clique in self._unlisted:
                self._listed.append(clique)
                yield clique


class _Ranking:
    """Computes ranks, which are float64, (4,). What the occupied domains have among themselves is left out.

    *Increments* are float64, (4, domains): what each domain would add to the rank of some set.
    """

    def __init__(
        self, candidates: CandidateDomains, diameter: float, prices: Ints, scores: Ints, by_room: bool
    ) -> None:
        table = candidates.table
        self._occupied = candidates.occupied
        self.family = table.family
        self.family_count = len(table.between)
        self.prices = prices.astype(np.float64)
        self.price_is_room = by_room and len(candidates.problem.classes) == 1
        """Whether a domain's price is at least the number of the group's members that it can hold."""
        # Every set of unknown diameter has an unknown sum of distances, so there they all tie.
        distances = np.zeros_like(table.between) if diameter == UNKNOWN else table.between
        self._between: Floats = np.minimum(np.array([distances, table.labels]), _VERY_FAR)
        """float64, (2, families, families): distances and label distances."""
        self.first_increments: Floats = np.vstack([np.zeros((2, len(prices))), prices, -scores])
        """The increments for the set of only the occupied domains."""
        for position in positions_in(candidates.occupied).tolist():
            self.first_increments = self.after_adding(position, self.first_increments)

    def after_adding(self, position: int, increments: Floats) -> Floats:
        """The increments for a set, once it has this domain too."""
        increments = increments.copy()
        increments[_DISTANCES] += self._between[:, self.family[position]].take(self.family, axis=1)
        return increments

    def count_by_family(self, chosen: DomainSet) -> Ints:
        """int64, (families,): how many domains the set adds from each family."""
        return np.bincount(self.family.take(positions_in(chosen & ~self._occupied)), minlength=self.family_count)

    def rank_of(self, chosen: DomainSet) -> Floats:
        rank: Floats = self.first_increments.take(positions_in(chosen & ~self._occupied), axis=1).sum(axis=1)
        counts = self.count_by_family(chosen)
        pairs = (np.outer(counts, counts) - np.diag(counts)) / 2
        rank[_DISTANCES] += (self._between * pairs).sum(axis=(1, 2))
        return rank

    def least_distances(self, domains: DomainSet) -> Floats:
        """float64, (2,): the least distance, and the least label distance, between two of these domains."""
        if domains.bit_count() < 2:
            return np.zeros(2)
        families, sizes = np.unique(self.family.take(positions_in(domains)), return_counts=True)
        between = self._between[:, families][:, :, families]
        # A family with one domain here has no pair within it.
        between[:, sizes == 1, sizes == 1] = _VERY_FAR
        least: Floats = between.min(axis=(1, 2))
        return least

    def first_of_each_family(self, domains: DomainSet) -> list[int]:
        positions = positions_in(domains)
        _, first = np.unique(self.family.take(positions), return_index=True)
        return sorted(positions.take(first).tolist())


class _PassSearch:
    """One pass. It builds sets a domain at a time, and updates `best` with each better one that has a layout."""

    def __init__(self, kind: _Pass, candidates: CandidateDomains, ranking: _Ranking, best: _Best) -> None:
        self._pass = kind
        self._prefers_room = kind.prefers_room
        self._candidates = candidates
        self._ranking = ranking
        self._best = best
        self._member_bound = candidates.covers[0]
        self._set_size = candidates.added_count(best.selection.chosen)
        self._family_counts = ranking.count_by_family(best.selection.chosen)
        """The numbers that WITHIN_FAMILIES keeps."""
        self._cost = 3 * candidates.cost + 25 * (1 + len(candidates.domains) // 500)
        self._steps = Steps(_STEPS + 2 * self._set_size * self._cost, candidates.budget)
        self._least_distances: Floats = np.zeros(2)
        """Those of the domains that are being searched."""

    def run(self, cliques: _CachedCliques) -> None:
        if self._pass is _Pass.WITHIN_FAMILIES:
            # These need not be a clique, but a set with the same number from each family has the same diameter.
            in_used_family = self._family_counts.take(self._ranking.family) > 0
            self._search(set_of(in_used_family) & self._candidates.available)
        else:
            for clique in cliques:
                self._search(clique)

    def _search(self, domains: DomainSet) -> None:
        ranking, occupied = self._ranking, self._candidates.occupied
        self._least_distances = ranking.least_distances(domains)
        starts = ranking.first_of_each_family(domains) if self._pass is _Pass.GREEDY else [None]
        for start in starts:
            explore_all(self._visit(occupied, domains, np.zeros(_RANK_PARTS), ranking.first_increments, start))

    def _visit(
        self, chosen: DomainSet, available: DomainSet, rank: Floats, increments: Floats, start: int | None = None
    ) -> Branches:
        """Search the ways to complete `chosen`, whose rank and increments are given. With `start`, add that next."""
        candidates = self._candidates
        missing = self._set_size - candidates.added_count(chosen)
        if not missing:
            self._offer(chosen, rank)
            return
        while available.bit_count() >= missing:
            self._steps.spend(self._cost)
            if candidates.domains_needed(chosen, available) > missing:
                return
            if not self._may_beat_best(chosen, available, missing, rank, increments):
                return
            position = self._most_promising(chosen, available, missing, increments) if start is None else start
            extended = chosen | 1 << position
            rest = self._available_after(position, extended, available)
            if candidates.domains_needed(extended, rest) < missing:
                next_increments = self._ranking.after_adding(position, increments)
                yield self._visit(extended, rest, rank + increments[:, position], next_increments)
                if self._pass is _Pass.GREEDY:
                    return
            if start is not None:
                return
            available &= ~self._no_better_than(position)

    def _offer(self, chosen: DomainSet, rank: Floats) -> None:
        """Make a complete set the best, if its rank is lower and it has a layout."""
        rounded = _rounded(rank)
        if rounded < self._best.rank:
            layout = self._candidates.layout(chosen, self._steps)
            if layout is not None:
                self._best.selection = replace(self._best.selection, chosen=chosen, layout=layout)
                self._best.rank = rounded

    def _may_beat_best(
        self, chosen: DomainSet, available: DomainSet, missing: int, rank: Floats, increments: Floats
    ) -> bool:
        """False if no `missing` available domains give a lower rank than the best. Each part is bounded alone."""
        of_available = increments.take(positions_in(available), axis=1)
        least_added = np.partition(of_available, missing - 1, axis=1)[:, :missing].sum(axis=1)
        if self._ranking.price_is_room:
            members_without_room = self._member_bound.need - self._member_bound.total(chosen)
            least_added[_PRICE] = max(least_added[_PRICE], members_without_room)
        new_pairs = missing * (missing - 1) // 2
        least_added[_DISTANCES] += self._least_distances * new_pairs
        bound = _rounded(rank + least_added)
        if self._pass is _Pass.FAMILY_COUNTS:
            return bound[_DISTANCES] < self._best.rank[_DISTANCES]
        return bound < self._best.rank

    def _most_promising(self, chosen: DomainSet, available: DomainSet, missing: int, increments: Floats) -> int:
        """The nearest useful domain. Of equally near ones, that with the most room, or the cheapest to end a set."""
        positions = positions_in(self._candidates.useful_domains(chosen, available))
        distance, label_distance, price, negated_score = increments.take(positions, axis=1)
        by_price = missing == 1 and not self._prefers_room
        preference = price if by_price else -self._member_bound.amounts.take(positions)
        return int(positions[np.lexsort((negated_score, price, preference, label_distance, distance))[0]])

    def _available_after(self, position: int, extended: DomainSet, available: DomainSet) -> DomainSet:
        """What may still be added once this domain has been, which gave the set `extended`."""
        if self._pass is _Pass.WITHIN_FAMILIES:
            family = self._ranking.family[position]
            of_family = set_of(self._ranking.family == family) & ~self._candidates.occupied
            if (extended & of_family).bit_count() == self._family_counts[family]:
                return available & ~of_family
        return available & ~(1 << position)

    def _no_better_than(self, position: int) -> DomainSet:
        """The domain, and those that this pass need not try in its place."""
        equivalence = self._candidates.equivalence
        if equivalence is None and not self._prefers_room:
            return 1 << position
        family, prices, room = self._ranking.family, self._ranking.prices, self._member_bound.amounts
        alike: Mask = family == family[position]
        if equivalence is not None:
            alike &= equivalence == equivalence[position]
        if self._prefers_room:
            return set_of(alike & (room <= room[position]))
        return set_of(alike & (room == room[position]) & (prices >= prices[position]))
