"""Listing the largest sets of domains that lie within a given diameter, and might hold the group.

A *clique* is a set of available domains of which no two are farther apart than the diameter, and none is farther
from an occupied domain. Adding a domain never takes room away, so only the largest cliques need to be packed.

There are two methods:
1. Distances that come from a tree have at most one such clique for each domain, and one sweep lists them all.
2. Any others can have exponentially many. If the sweep meets distances that no tree has, branch and bound takes over.
"""

from collections.abc import Iterator

from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.capacity_bounds import IMPOSSIBLE
from kubenear.engine.groups.solver.domain_sets import DomainSet, first_position, positions_in, set_of
from kubenear.engine.groups.solver.step_limit import Steps
from kubenear.topology.table import Table


def allowance(candidates: CandidateDomains, steps: int) -> Steps:
    """A budget of `steps`, plus enough to list all the cliques of a tree twice."""
    return Steps(steps + len(candidates.domains) * 2 * candidates.cost, candidates.budget)


class CliqueSearch:
    """Iterating yields cliques, and raises OutOfStepsError if the steps run out.

    Every set within the diameter that holds the group with at most `max_added` available domains lies in one of the
    cliques. The caller may lower `max_added` while it iterates, which prunes the rest of the search.
    """

    def __init__(
        self, candidates: CandidateDomains, diameter: float, steps: Steps, max_added: int = IMPOSSIBLE - 1
    ) -> None:
        self.max_added = max_added
        self._candidates = candidates
        self._steps = steps
        self._too_far = _TooFar(candidates.table, diameter)

    def __iter__(self) -> Iterator[DomainSet]:
        candidates = self._candidates
        if not len(candidates.domains):
            return
        available = candidates.available
        for position in positions_in(candidates.occupied).tolist():
            available &= ~self._too_far[position]
        of_tree = _tree_cliques(self._too_far, available)
        found = self._branch_and_bound(available) if of_tree is None else of_tree
        for clique in found:
            self._steps.spend(candidates.cost)
            if candidates.domains_needed(candidates.occupied, clique) <= self.max_added:
                yield clique

    def _branch_and_bound(self, available: DomainSet) -> Iterator[DomainSet]:
        """Take the domain that is too far from the most others. List the cliques without it, then those with it."""
        candidates, too_far = self._candidates, self._too_far
        member_bound = candidates.covers[0]
        stack = [(0, available)]
        while stack:
            included, optional = stack.pop()
            self._steps.spend(candidates.cost + optional.bit_count() // 3)
            if candidates.domains_needed(candidates.occupied, included | optional) > self.max_added:
                continue
            best_case, pivot = _colour(too_far, optional)
            if pivot is None:
                yield included | optional
            elif member_bound.domains_needed(candidates.occupied, included | best_case) <= self.max_added:
                together = too_far.inseparable_from(pivot) & optional
                others = optional & ~together
                stack.append((included | together, others & ~too_far[pivot]))
                stack.append((included, others))


class _TooFar(dict[int, DomainSet]):
    """For each domain's position, the other domains that are farther from it than the diameter.

    Entries are computed on first use. It is a dict because the look-up is in the innermost loop.
    """

    def __init__(self, table: Table, diameter: float) -> None:
        self.table = table
        self._diameter = diameter
        self._too_far_from_family: dict[int, DomainSet] = {}
        self._domains_of_family: dict[int, DomainSet] = {}

    def __missing__(self, position: int) -> DomainSet:
        family = self.table.family.item(position)
        if family not in self._too_far_from_family:
            beyond = self.table.between[family] > self._diameter
            self._too_far_from_family[family] = set_of(beyond.take(self.table.family))
        self[position] = self._too_far_from_family[family] & ~(1 << position)
        return self[position]

    def inseparable_from(self, position: int) -> DomainSet:
        """The domain, and those of its family within the diameter. A largest clique has all of them or none."""
        family = self.table.family.item(position)
        if family not in self._domains_of_family:
            self._domains_of_family[family] = set_of(self.table.family == family)
        return self._domains_of_family[family] & ~self[position]

    def is_clique(self, domains: DomainSet, known_clique: DomainSet) -> bool:
        """The pairs within `known_clique` are not checked again."""
        unchecked = domains & ~known_clique
        while unchecked:
            position = first_position(unchecked)
            if domains & self[position]:
                return False
            unchecked &= ~self.inseparable_from(position)
        return True


def _tree_cliques(too_far: _TooFar, available: DomainSet) -> list[DomainSet] | None:
    """Cliques that between them contain every other, or None if the distances turn out not to be a tree's.

    In a tree, the domains within the diameter of the deepest one are within it of each other too, and so are the one
    largest clique that has it. Without the deepest domain the rest are still a tree, and the same goes for them.
    """
    table = too_far.table
    root = table.family.argmin()
    depths = table.between[0].take(table.family)
    depths[root] = 0
    found: list[DomainSet] = []
    latest_by_first: dict[int, DomainSet] = {}
    for position in (-depths).argsort(kind="stable").tolist():
        if not available >> position & 1:
            continue
        clique = available & ~too_far[position]
        # Cliques that have the same first domain have most of the others in common too.
        first = first_position(clique)
        if not too_far.is_clique(clique, latest_by_first.get(first, 0)):
            return None
        latest_by_first[first] = clique
        # One that lies within the clique before it adds nothing.
        if not found or clique & ~found[-1]:
            found.append(clique)
        available &= ~(1 << position)
    # With no domain available, the occupied ones alone may hold the group.
    return found or [0]


def _colour(too_far: _TooFar, domains: DomainSet) -> tuple[DomainSet, int | None]:
    """Divide the domains greedily into colours, within each of which every two domains are too far apart.

    A clique has at most one domain of each colour, so it has no more room than the first, and largest, domains of all
    the colours. Returns those, and the position that is too far from the most others, or None if no two are too far.
    """
    first_of_each = 0
    pivot = 0
    most_conflicts = 0
    uncoloured = domains
    while uncoloured:
        # `x & -x` is the set of only the first domain of `x`.
        first_of_each |= uncoloured & -uncoloured
        fitting = uncoloured
        while fitting:
            domain = fitting & -fitting
            position = domain.bit_length() - 1
            beyond = too_far[position]
            uncoloured ^= domain
            fitting &= beyond
            conflicts = (beyond & domains).bit_count()
            if conflicts >= most_conflicts:
                most_conflicts = conflicts
                pivot = position
    return first_of_each, pivot if most_conflicts else None
