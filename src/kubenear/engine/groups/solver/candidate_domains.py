"""The domains that a group could use: what each can hold, how far apart they are, and which sets are enough."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.engine.groups.solver.capacity_bounds import CapacityBound, covers_of, from_bits, to_bits
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck, pack
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment, Split
from kubenear.engine.groups.solver.partitions import nests
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network
from kubenear.topology.table import Table

_STEPS_FOR_ONE_SET = 150_000
PATIENCE = 20


class DistanceSpec(Struct, frozen=True):
    """Where and how a group's distances are measured."""

    network: Network
    level: str
    metric: str
    limit: float = UNKNOWN
    held: tuple[int, ...] = ()
    """The domains of the members that are placed."""

    @property
    def of_node(self) -> Rows:
        return self.network.domains.level(self.level).of_node

    def table(self, domains: Rows) -> Table:
        return Table(self.network, self.level, self.metric, domains)


class CandidateDomains:
    """Domains go by their positions in `domains`, the roomiest first. A set of them has a bit for each."""

    def __init__(
        self,
        problem: Problem,
        distance_spec: DistanceSpec,
        order: Rows,
        audit: LayoutCheck | None = None,
        uses_distances: bool = True,
    ) -> None:
        """`order` holds the rows of all the nodes, the best first. Distances are read only with `uses_distances`."""
        self.problem, self.distance_spec, self._audit = problem, distance_spec, audit
        self.rows = order[problem.usable.take(order)]
        self.partial = partial = PartialAssignment(problem, self.rows)
        homes = np.concatenate([distance_spec.of_node.take(self.rows), np.array(distance_spec.held, dtype=np.intp)])
        domains, parts = np.unique(homes, return_inverse=True)
        self.covers: list[CapacityBound] = [CapacityBound(np.zeros(len(domains), dtype=np.int64), 1)]
        survey = partial.survey(0)
        if survey and partial.is_hopeful(0, survey):
            room = partial.room(
                partial.class_sets(0)[0], *survey, Split("sorting", parts[: len(self.rows)], len(domains))
            )
            # Of equally roomy domains the central ones come first, which makes the bounds on regions much tighter.
            ranking = np.lexsort((*([distance_spec.table(domains).remoteness()] if uses_distances else []), -room))
            domains, parts = domains.take(ranking), ranking.argsort().take(parts)
        self.domains: Rows = domains
        self.split = Split("domains", parts[: len(self.rows)], len(domains))
        if survey and partial.is_hopeful(0, survey):
            self.covers = covers_of(partial, survey, self.split)
        self.held = sum(1 << position for position in set(parts[len(self.rows) :].tolist()))
        self.open = self.covers[0].support & ~self.held
        self.cost = 2 + sum(cover.cost for cover in self.covers) * (1 + len(domains) // 2000)
        self.undecided_count = 0
        """Counts the sets that were turned down only because the steps ran out."""
        self.patience = 1
        """How many times the usual steps each question gets."""
        self._layouts: dict[int, Layout | None] = {}
        self._undecided: set[int] = set()

    @cached_property
    def table(self) -> Table:
        return self.distance_spec.table(self.domains)

    @cached_property
    def shapes(self) -> Rows | None:
        """If only their room tells domains of one shape apart, each one's shape. That needs members all alike."""
        partial, parts = self.partial, self.split.parts
        if len(self.problem.classes) > 1 or self.problem.affinities or self._audit or len(partial.chains) > 1:
            return None
        traits = np.zeros((len(partial.divisions) + 1, len(self.domains)), dtype=np.intp)
        for number, cells in enumerate(partial.divisions):
            if number < len(self.problem.quotas) and nests(cells, parts):
                continue
            if not nests(parts, cells):
                return None
            traits[number, parts] = cells
        return np.unique(traits, axis=1, return_inverse=True)[1].reshape(-1)

    def capacity(self) -> Ints:
        """int64, (domains,): how many members like those of the commonest kind each could hold."""
        partial, member_class = self.partial, int(self.problem.counts.argmax())
        slots = np.zeros_like(partial.ceiling)
        slots[member_class] = np.minimum(partial.own_slots(member_class), partial.ceiling[member_class])
        return partial.room((member_class,), slots, None, self.split)

    def fewest(self, chosen: int, open_: int) -> int:
        """A lower bound on how many of the open domains have to join the chosen ones."""
        return max(cover.fewest(chosen, open_) for cover in self.covers)

    def helpers(self, chosen: int, open_: int) -> int:
        """Open domains, as few as can be named, one of which has to join chosen ones that are not enough."""
        unmet = [cover.helpers(chosen, open_) for cover in self.covers if cover.fewest(chosen, 0)]
        return min(unmet, key=int.bit_count, default=open_)

    def nodes(self, chosen: int) -> Mask:
        return np.isin(self.distance_spec.of_node, self.domains.take(from_bits(chosen)))

    def used(self, layout: Layout) -> int:
        return self.held | to_bits(np.isin(self.domains, self.distance_spec.of_node.take(np.concatenate(layout))))

    def layout(self, chosen: int, steps: Steps) -> Layout | None:
        """A way to put the members in these domains, if one is found."""
        if chosen not in self._layouts:
            inside = np.zeros(len(self.domains), dtype=np.bool_)
            inside[from_bits(chosen)] = True
            self._undecided.add(chosen)
            with suppress(OutOfStepsError):
                own = Steps(_STEPS_FOR_ONE_SET * self.patience, steps)
                self._layouts[chosen] = pack(self.problem, self.rows[inside.take(self.split.parts)], own, self._audit)
                self._undecided.remove(chosen)
            steps.spend(0)
        self.undecided_count += chosen in self._undecided
        return self._layouts.setdefault(chosen, None)

    @contextmanager
    def with_more_steps(self) -> Iterator[None]:
        """Ask again what was left open, with more steps. For when the answer would otherwise be a refusal."""
        for chosen in self._undecided:
            self._layouts.pop(chosen, None)
        self.patience, self.undecided_count, self._undecided = PATIENCE, 0, set()
        yield
        self.patience = 1
