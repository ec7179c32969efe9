"""Which nodes and domains a group prefers among those that would do: by cost of eviction, anchors and score."""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains
from kubenear.engine.groups.solver.holes import Hosts
from kubenear.engine.groups.solver.problem import PLENTY, Problem
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import Requester
from kubenear.engine.state.groups import JointPlacement
from kubenear.model.quantity import PODS
from kubenear.model.resources import demand_of


class Preferences:
    """They are those of a member of the largest class, judged under `joint`."""

    def __init__(
        self, engine: Engine, problem: Problem, requester: Requester, evicts: bool, joint: JointPlacement | None
    ) -> None:
        self._engine, self.requester, self._joint = engine, requester, joint
        self.evicts = evicts
        self.member = problem.classes[problem.counts.argmax()].members[0]
        with engine.cluster.groups.placing_jointly(joint):
            cycle = engine.cycle(self.member)
        cycle.sync()
        self._cycle = cycle

        self._scores: Ints = np.zeros(problem.node_count, dtype=np.int64)
        if len(rows := problem.usable.nonzero()[0]):
            self._scores[rows] = sum(cycle.ranking.scores(rows).values())

        self._costs: Ints = np.zeros(problem.node_count, dtype=np.int64)
        """Of making room on each node for one more member than fits now."""
        if evicts:
            full = ~cycle.feasible(requester)
            rows, costs = engine.preemptor(cycle).additive_costs(requester, full)
            self._costs[full] = 1
            self._costs[rows] = costs

        distances = [cycle.near.distances()] if cycle.near else []
        self.order: Rows = np.lexsort((-self._scores, *distances, self._costs))
        """All the rows: the cheapest first, then the nearest to an anchor, and then the highest score."""

    @cached_property
    def hosts(self) -> Hosts:
        nodes = self._engine.cluster.nodes
        slots = np.minimum(nodes.offered(PODS), PLENTY)
        for resource, amount in demand_of(self.member.spec.resources).requests:
            slots = np.minimum(slots, nodes.offered(resource) // amount)
        return Hosts(self._scores, slots * self._cycle.static)

    def filters(self) -> list[Filter]:
        """Those of the member's that evictions can help, and that do not depend on where the other members go."""
        self._cycle.sync()
        return [each for each in self._cycle.dynamic if not each.helped_by_arrivals]

    def of_domains(self, candidates: CandidateDomains) -> tuple[Ints, Ints]:
        """For a group that evicts, each domain's cost of eviction and its best node's score."""
        scores = np.zeros(len(candidates.domains), dtype=np.int64)
        np.maximum.at(scores, candidates.split.parts, self._scores.take(candidates.rows))
        return self._eviction_costs(candidates), scores

    @cached_property
    def _without_evictions(self) -> Problem:
        with self._engine.cluster.groups.placing_jointly(self._joint):
            return Problem(self._engine, [self.member], self.requester)

    def _eviction_costs(self, candidates: CandidateDomains) -> Ints:
        """For each domain, about what it would cost to fill it, or to put the whole group there."""
        problem = self._without_evictions.asking(candidates.problem.wanted)
        distance_spec = replace(candidates.distance_spec, held=())
        free = CandidateDomains(problem, distance_spec, self.order, candidates.budget, uses_distances=False)
        free_slots = dict(zip(free.domains.tolist(), free.capacity().tolist(), strict=True))
        missing = candidates.covers[0].amounts - [free_slots.get(domain, 0) for domain in candidates.domains.tolist()]
        partial, largest_class = candidates.partial, int(candidates.problem.counts.argmax())
        slots = np.minimum(partial.own_slots(largest_class), partial.ceiling[largest_class])
        node_costs = self._costs.take(candidates.rows)
        costs = np.zeros(len(missing), dtype=np.int64)
        # The cheapest nodes are cleared first. Those that still have room come last, as their cost is not known.
        for node in np.lexsort((node_costs, node_costs == 0)).tolist():
            domain = candidates.split.parts[node]
            count = min(slots[node], missing[domain])
            if count > 0:
                costs[domain] += count * max(1, node_costs[node])
                missing[domain] -= count
        return costs
