"""The domains that a group could use: what each can hold, how far apart they are, and which sets are enough.

The searches over domains ask two questions about a set. `domains_needed` is a cheap bound that can only rule it out.
`layout` packs the members into it, and may be left *undecided* when its steps run out. Every undecided answer raises
`undecided_count`, so a search has proven a "no" only if that count is the same afterwards as before.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Floats, Ints, Mask, Rows
from kubenear.engine.groups.solver.capacity_bounds import IMPOSSIBLE, CapacityBound, capacity_bounds
from kubenear.engine.groups.solver.domain_sets import DomainSet, positions_in, set_of
from kubenear.engine.groups.solver.known_packings import digest_of, pack_once
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck, pack
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment, Survey
from kubenear.engine.groups.solver.partitions import Split, nests
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.slice_bounds import slice_bounds
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network
from kubenear.topology.table import Table

_STEPS_FOR_ONE_SET = 150_000
_RETRY_STEP_FACTOR = 20
_STEPS_TO_BOUND_A_CLASS = 100
_STEPS_TO_FILL = 15
_STEPS_FOR_A_ROW_OF_DISTANCES = 30


class DistanceSpec(Struct, frozen=True):
    """At which level and by which metric a group's distances are measured, and the most that they may be."""

    network: Network
    level: str
    metric: str
    limit: float = UNKNOWN
    held: tuple[int, ...] = ()
    """The domains of the members that are on nodes already."""

    @property
    def of_node(self) -> Rows:
        """intp, (nodes,): each node's domain at the level, or NOWHERE."""
        return self.network.domains.level(self.level).of_node

    def table(self, domains: Rows) -> Table:
        return Table(self.network, self.level, self.metric, domains)

    def diameter(self, domains: Rows) -> float:
        """The largest distance between any two of them."""
        return float(self.reaches(domains).max(initial=0))

    def reaches(self, domains: Rows) -> Floats:
        """For each of these domains, which must all differ, its distance to the farthest of them."""
        if len(domains) == 1 and domains[0] != NOWHERE:
            return np.zeros(1)
        return self.table(domains).reaches(np.arange(len(domains)))


def measured(distance_spec: DistanceSpec, domains: Rows, budget: Steps) -> Table:
    """The distances among these domains. The work is announced to `budget`."""
    families = distance_spec.network.families(distance_spec.level, distance_spec.metric)
    count = len(set(families.take(domains).tolist()))
    budget.announce(count * (_STEPS_FOR_A_ROW_OF_DISTANCES + count // 10))
    return distance_spec.table(domains)


def only_has_to_fit(problem: Problem) -> bool:
    """Whether the members are identical, and bear on each other only through what they use up on their own nodes."""
    has_rules = problem.quotas or problem.skews or problem.affinities or problem.clashes or problem.is_shaped
    return len(problem.classes) == 1 and not has_rules


def slots_by_node(problem: Problem) -> Ints:
    """For each of the cluster's nodes, how many members of the largest class it could hold."""
    largest = int(problem.counts.argmax())
    rows, slots = problem.allowed[largest].nonzero()[0], np.zeros(problem.node_count, dtype=np.int64)
    slots[rows] = PartialAssignment(problem, rows).own_slots(largest)
    return slots


def fill(rows: Rows, slots: Ints, count: int) -> Rows:
    """A row for each of `count` members, which fill these nodes in their order. It is shorter if they do not fit."""
    on_earlier_nodes = slots.cumsum() - slots
    return rows.repeat(np.minimum(np.maximum(count - on_earlier_nodes, 0), slots))


class CandidateDomains:
    """The domains that have a usable node or a member. Each is known by its position in `domains`."""

    def __init__(
        self,
        problem: Problem,
        distance_spec: DistanceSpec,
        order: Rows,
        budget: Steps,
        audit: LayoutCheck | None = None,
        uses_distances: bool = True,
    ) -> None:
        """`order` has the rows of all the nodes, the best first. Every layout must pass `audit`.

        Every search over these domains is charged to `budget`, as well as to its own steps.
        Without `uses_distances`, the domains are put in order without computing any distance.
        """
        self.problem = problem
        self.distance_spec = distance_spec
        self.budget = budget
        self._layout_check = audit
        self._digest = digest_of(problem) if budget.memo is not None and audit is None else None
        self._table: Table | None = None
        self.rows = order[problem.usable.take(order)]
        """The rows of the usable nodes, the best first."""
        self.partial = PartialAssignment(problem, self.rows)
        """The problem on all the usable nodes. No member is ever placed in it."""
        budget.announce(_STEPS_TO_BOUND_A_CLASS * len(problem.classes))
        survey = self.partial.survey(0)
        if survey and not self.partial.may_complete(0, survey):
            survey = None
        domains, node_positions, occupied_positions = self._ordered_domains(survey, uses_distances)
        self.domains = domains
        """intp, (domains,): their numbers at the level, which may include NOWHERE. The one with most room is first."""
        self.split = Split("domains", node_positions, len(domains))
        unmeetable = CapacityBound(np.zeros(len(domains), dtype=np.int64), need=1)
        self.covers = [unmeetable]
        """The bounds that a set of domains must meet. The first counts all the members together."""
        if survey:
            self.covers = capacity_bounds(self.partial, survey, self.split)
            self.covers += slice_bounds(self.partial, survey, self.split)
        self._slots = survey.slots[0] if survey and audit is None and only_has_to_fit(problem) else None
        """For members that need no search to be packed, how many of them each usable node holds."""
        self.occupied: DomainSet = sum(1 << position for position in set(occupied_positions.tolist()))
        """The domains that have members already. They are part of every set."""
        self.available: DomainSet = self.covers[0].contributors & ~self.occupied
        """The other domains that have room for a member."""
        self.cost = 2 + sum(bound.cost for bound in self.covers) * (1 + len(domains) // 2000)
        """The steps to charge for one call of `domains_needed`."""
        self.undecided_count = 0
        """How often the answer was "no" only because the steps ran out."""
        self.step_factor = 1
        """How many times the usual steps each question gets."""
        self._layouts: dict[DomainSet, Layout | None] = {}
        self._undecided: set[DomainSet] = set()

    def _ordered_domains(self, survey: Survey | None, uses_distances: bool) -> tuple[Rows, Rows, Rows]:
        """The domains in order, the position of each usable node's domain, and the positions of the occupied ones."""
        spec, node_count = self.distance_spec, len(self.rows)
        listed = np.concatenate([spec.of_node.take(self.rows), np.array(spec.held, dtype=np.intp)])
        domains, positions = np.unique(listed, return_inverse=True)
        if survey:
            all_classes = self.partial.class_sets(0)[0]
            split = Split("unordered domains", positions[:node_count], len(domains))
            room = self.partial.room(all_classes, survey.slots, survey.global_minimums, split)
            # Of domains with equal room the central ones come first, which makes the bounds on cliques much tighter.
            table = measured(spec, domains, self.budget) if uses_distances else None
            order = np.lexsort((table.remoteness() if table else np.zeros(len(domains)), -room))
            self._table = table.reordered(order) if table else None
            domains = domains.take(order)
            positions = order.argsort().take(positions)
        return domains, positions[:node_count], positions[node_count:]

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = measured(self.distance_spec, self.domains, self.budget)
        return self._table

    @cached_property
    def equivalence(self) -> Rows | None:
        """intp, (domains,): equal for domains that differ only in their room, as far as packing is concerned.

        Of two such domains, the one with more room can take the other's place in any layout. That is known only for
        members of one class under one chain of limits, with no affinity, slices or layout check. Otherwise it is None.
        """
        assignment, node_positions = self.partial, self.split.parts
        if len(self.problem.classes) > 1 or len(assignment.chains) > 1 or assignment.affinities or self._layout_check:
            return None
        if self.problem.is_shaped:
            return None
        if not assignment.partitions:
            return np.zeros(len(self.domains), dtype=np.intp)
        enclosing_cells = np.zeros((len(assignment.partitions) + 1, len(self.domains)), dtype=np.intp)
        for partition, cells in enumerate(assignment.partitions):
            if assignment.skew_of(partition) is None and nests(cells, node_positions):
                continue  # A quota whose cells lie within domains is part of their room.
            if not nests(node_positions, cells):
                return None
            enclosing_cells[partition, node_positions] = cells
        return np.unique(enclosing_cells, axis=1, return_inverse=True)[1].reshape(-1)

    def capacity(self) -> Ints:
        """int64, (domains,): how many members of the largest class each could hold, however many the group has."""
        assignment = self.partial
        largest = int(self.problem.counts.argmax())
        slots = np.zeros_like(assignment.ceiling)
        slots[largest] = np.minimum(assignment.own_slots(largest), assignment.ceiling[largest])
        return assignment.room((largest,), slots, None, self.split)

    def domains_needed(self, chosen: DomainSet, available: DomainSet) -> int:
        """A lower bound on how many of the available domains must be added to the chosen ones to hold the group."""
        return max(bound.domains_needed(chosen, available) for bound in self.covers)

    def meets_bounds(self, chosen: DomainSet) -> bool:
        return self.domains_needed(chosen, 0) == 0

    def may_fit(self) -> bool:
        """False if the bounds prove that all the domains together cannot hold the group."""
        return self.domains_needed(self.occupied, self.available) < IMPOSSIBLE

    def useful_domains(self, chosen: DomainSet, available: DomainSet) -> DomainSet:
        """A small set of available domains, of which one must be added if the chosen ones cannot hold the group."""
        by_unmet_bound = [
            bound.useful_domains(chosen, available) for bound in self.covers if bound.domains_needed(chosen, 0)
        ]
        return min(by_unmet_bound, key=int.bit_count, default=available)

    def added_count(self, chosen: DomainSet) -> int:
        """How many of these domains are not occupied already."""
        return (chosen & ~self.occupied).bit_count()

    def nodes(self, chosen: DomainSet) -> Mask:
        """All the cluster's nodes that are in these domains, usable or not."""
        return np.isin(self.distance_spec.of_node, self.domains.take(positions_in(chosen)))

    def used_by(self, layout: Layout) -> DomainSet:
        """The domains that have members with this layout, the occupied ones included."""
        spec = self.distance_spec
        is_used = np.zeros(len(spec.network.domains.level(spec.level)) + 1, dtype=np.bool_)
        is_used[spec.of_node.take(np.concatenate(layout))] = True
        return self.occupied | set_of(is_used.take(self.domains))

    def layout(self, chosen: DomainSet, steps: Steps) -> Layout | None:
        """A layout in these domains. None if there is none, or if the steps for one set ran out. Answers are cached.

        Raises OutOfStepsError if `steps` itself runs out, and the set may then be asked about again.
        """
        if chosen not in self._layouts:
            is_chosen = np.zeros(len(self.domains), dtype=np.bool_)
            is_chosen[positions_in(chosen)] = True
            nodes = is_chosen.take(self.split.parts)
            steps_for_set = Steps(_STEPS_FOR_ONE_SET * self.step_factor, steps)
            try:
                self._layouts[chosen] = self._pack(nodes, steps_for_set)
            except OutOfStepsError:
                steps.raise_if_overdrawn()
                self._layouts[chosen] = None
                self._undecided.add(chosen)
        if chosen in self._undecided:
            self.undecided_count += 1
        return self._layouts[chosen]

    def _pack(self, nodes: Mask, steps: Steps) -> Layout | None:
        """`nodes` is over the usable ones."""
        rows = self.rows[nodes]
        if self._slots is not None:
            steps.spend(_STEPS_TO_FILL * (1 + len(self.rows) // 500))
            filled = fill(rows, self._slots[nodes], self.problem.wanted)
            return [filled] if len(filled) == self.problem.wanted else None
        if self._digest is None:
            return pack(self.problem, rows, steps, self._layout_check)
        return pack_once(self.problem, self._digest, rows, steps)

    @contextmanager
    def with_more_steps(self) -> Iterator[None]:
        """Forget the undecided answers, and give the questions in the block many more steps."""
        for chosen in self._undecided:
            del self._layouts[chosen]
        self._undecided.clear()
        self.undecided_count = 0
        self.step_factor = _RETRY_STEP_FACTOR
        yield
        self.step_factor = 1
