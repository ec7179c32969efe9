"""Moving a group that preempts to where it harms running groups the least, at the same diameter and domain count.

Members that each take their cheapest eviction can break one group each, where a single group's nodes would have held
them all. So the victims are planned here for the members together, and the group is then placed again without them.
That plan leaves out the rules between members. It counts only if the second placement succeeds and does less harm.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.groups.assignment import Assignment
from kubenear.engine.groups.attempt import Attempt, Solution, domains_of
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec, slots_by_node
from kubenear.engine.groups.solver.cliques import CliqueSearch
from kubenear.engine.groups.solver.least_harm import Options, Region, least_harm
from kubenear.engine.groups.solver.step_limit import Steps
from kubenear.engine.scheduling.group_victims import Choices, Harm, choices_of_victims, harm_of, with_room_for
from kubenear.engine.scheduling.reprieve import TOP_PRIORITY, VICTIMS, VIOLATIONS, by_importance
from kubenear.engine.scheduling.victims import VictimTable
from kubenear.model.pod import Pod
from kubenear.model.resources import demand_of
from kubenear.topology.domains import NOWHERE

_STEPS = 150_000
"""For the search at each top priority."""
_MOST_PRIORITIES = 8
_MOST_IMAGINED = 200_000
"""No plan is made for nodes on which more members than this would have to be imagined in all."""

# These weights make one number of a Harm, less its top priority.
_VIOLATION, _GROUP, _VICTIM = 1e5, 1e-3, 1e-6


class _Room(NamedTuple):
    """The victims that make room for some members on one node."""

    members: int
    victims: tuple[Pod, ...]


_Plan = dict[int, _Room]
"""By row."""


def with_least_harm(attempt: Attempt, solution: Solution, again: Callable[[], Attempt], budget: Steps) -> Solution:
    """This solution of an attempt that evicts, or one with the same members that does less harm.

    `again` makes a like attempt on the cluster as it is then.
    """
    table = attempt.engine.cluster.lasting(VictimTable)
    if not (_victims(solution.assignments) and table.groups.any_below(attempt.preferences.requester.priority)):
        return solution
    search = _Search(attempt, solution, again, budget)
    if not search.improve(in_any_domains=True) and attempt.distance_spec:
        search.improve(in_any_domains=False)
    return solution._replace(assignments=search.best)


def _victims(assignments: list[Assignment]) -> list[Pod]:
    return [victim for assignment in assignments for victim in assignment.victims]


class _Search:
    """It plans for the members that request as much as those of the largest class. The others have to fit in."""

    def __init__(self, attempt: Attempt, solution: Solution, again: Callable[[], Attempt], budget: Steps) -> None:
        self._attempt, self._again, self._budget = attempt, again, budget
        self._cluster, self._preferences = attempt.engine.cluster, attempt.preferences
        self._requests = demand_of(self._preferences.member.spec.resources).requests
        self.best = solution.assignments
        self._harm = self._harm_of(_victims(self.best))
        self._need = sum(self._is_planned(each.pod) for each in self.best)
        self._slots = np.minimum(slots_by_node(attempt.problem), self._need)

    def improve(self, in_any_domains: bool) -> bool:
        """Try to replace `best`. False if that was more work than it is allowed, or gave a plan that failed."""
        spec, usable = self._attempt.distance_spec, self._slots > 0
        if spec and in_any_domains:
            usable &= spec.of_node != NOWHERE
        elif spec:
            usable &= np.isin(spec.of_node, self._domains(spec, self.best))
        rows = usable.nonzero()[0]
        if (self._slots[rows] ** 2).sum() > 2 * _MOST_IMAGINED:
            return False
        if spec:
            rows = rows.take(spec.of_node.take(rows).argsort(kind="stable"))

        plan, harm, is_complete = None, self._harm, True
        priorities = [each for each in self._cluster.pods.priorities if each < self._preferences.requester.priority]
        # A budget counts for more than any priority, so it is worth evicting higher pods to keep one.
        top_priority = max(priorities) if harm.violations else int(harm.top_priority)
        for _ in range(_MOST_PRIORITIES):
            steps = Steps(_STEPS, self._budget)
            found = self._plan(rows, top_priority, harm, in_any_domains, steps)
            is_complete &= steps.left >= 0
            if found is not None:
                its_harm = self._harm_of([victim for room in found.values() for victim in room.victims])
                if its_harm < harm:
                    plan, harm = found, its_harm
            elif top_priority < harm.top_priority:
                break
            lower = [each for each in priorities if each < top_priority and each <= harm.top_priority]
            if not lower:
                break
            top_priority = max(lower)
        return (plan is None or self._adopt(plan)) and is_complete

    def _is_planned(self, pod: Pod) -> bool:
        return demand_of(pod.spec.resources).requests == self._requests and not pod.network.is_outside

    def _harm_of(self, victims: list[Pod]) -> Harm:
        return harm_of(self._cluster.lasting(VictimTable), victims)

    def _domains(self, spec: DistanceSpec, assignments: list[Assignment]) -> Rows:
        rows = [each.row for each in assignments if not each.pod.network.is_outside]
        return domains_of(spec, np.array(rows, dtype=np.intp))

    def _plan(self, rows: Rows, top_priority: int, to_beat: Harm, in_any_domains: bool, steps: Steps) -> _Plan | None:
        """The least harmful evictions on these nodes with no victim above a priority, if they may beat `to_beat`."""
        table, preferences = self._cluster.lasting(VictimTable), self._preferences
        order = by_importance(table, preferences.requester, rows)
        order, counts = with_room_for(order, preferences.member, self._slots.take(rows))
        self._budget.announce(len(order.slots))
        groups, sizes = table.groups.with_sizes(table.records["group"][order.slots])
        choices = choices_of_victims(table, preferences.filters(), order, groups, sizes, top_priority)
        sets = (choices.victims.fits & (choices.victims.costs[TOP_PRIORITY] <= top_priority)).nonzero()[0]
        origins = choices.origins.take(sets)
        options = self._options(choices, sets, order.rows.take(origins), counts.take(origins))

        below = _VIOLATION * to_beat.violations
        if top_priority == to_beat.top_priority:
            below += to_beat.pods + _GROUP * to_beat.groups + _VICTIM * to_beat.victims
        elif top_priority < to_beat.top_priority:
            below += _VIOLATION
        taken = least_harm(options, self._regions(options, in_any_domains, steps), self._need, below, steps)
        if taken is None:
            return None
        plan = {}
        for option in taken.tolist():
            slots = choices.victims.slots[choices.victims.positions == sets[option]]
            victims = tuple(table.pods[slot] for slot in slots.tolist())
            plan[options.rows.item(option)] = _Room(options.counts.item(option), victims)
        return plan

    def _options(self, choices: Choices, sets: Rows, rows: Rows, counts: Rows) -> Options:
        """One for each of these sets of victims, which make room on `rows` for `counts` members."""
        spec, criteria = self._attempt.distance_spec, choices.victims.costs
        costs = _VIOLATION * criteria[VIOLATIONS] + choices.without_group() + _VICTIM * criteria[VICTIMS]
        breaking, broken, sizes = choices.breaks()
        kept = np.isin(breaking, sets)
        _, first, broken = np.unique(broken[kept], return_index=True, return_inverse=True)
        return Options(
            rows=rows,
            domains=spec.of_node.take(rows) if spec else np.zeros_like(rows),
            counts=counts,
            costs=costs.take(sets),
            breaking=sets.searchsorted(breaking[kept]),
            broken=broken,
            group_costs=sizes[kept].take(first).astype(np.float64) + _GROUP,
        )

    def _regions(self, options: Options, in_any_domains: bool, steps: Steps) -> Iterator[Region]:
        """Between them they have every set of domains that is no wider and no larger than that of `best`."""
        spec, everything = self._attempt.distance_spec, np.ones(len(options.rows), dtype=np.bool_)
        if spec is None or not in_any_domains:
            yield Region(everything, 0, ~everything)
            return
        domains = self._domains(spec, self.best)
        added, is_counted = len(domains) - len(spec.held), ~np.isin(options.domains, spec.held)
        if len(domains) == 1 or not added:
            yield Region(everything, added, is_counted)
            return
        problem = self._attempt.problem.within(spec.of_node != NOWHERE).asking(len(self.best))
        candidates = CandidateDomains(problem, spec, self._preferences.order, self._budget)
        for clique in CliqueSearch(candidates, min(spec.diameter(domains), spec.limit), steps, added):
            yield Region(candidates.nodes(candidates.occupied | clique).take(options.rows), added, is_counted)

    def _adopt(self, plan: _Plan) -> bool:
        """Make the placement that follows from the plan the best, if there is one and it is better."""
        assignments = self._placed_after(plan)
        if assignments is None:
            return False
        members = Counter(each.row for each in assignments if self._is_planned(each.pod))
        evicting_more = {each.row for each in assignments if each.victims}
        for row, room in plan.items():
            if room.victims and (members[row] < room.members or row in evicting_more):
                return False  # Some of its victims may be needless.
        waiting = {row: room.victims for row, room in plan.items()}
        assignments = [replace(each, victims=each.victims + waiting.pop(each.row, ())) for each in assignments]
        harm = self._harm_of(_victims(assignments))
        if harm >= self._harm or not self._is_as_near(assignments):
            return False
        self.best, self._harm = assignments, harm
        return True

    def _placed_after(self, plan: _Plan) -> list[Assignment] | None:
        with self._cluster.trial():
            for room in plan.values():
                for victim in room.victims:
                    self._cluster.set_pod(victim.key, None, keeps_claims=True)
            attempt = self._again()
            choice = attempt.choose(attempt.problem.asking(len(self.best)).within(self._nodes_for(plan)))
            solution = attempt.assign(choice) if choice else None
        return solution.assignments if solution else None

    def _nodes_for(self, plan: _Plan) -> Mask:
        """The planned nodes and, if there are other members, the rest of their domains and those members' nodes."""
        spec, nodes = self._attempt.distance_spec, np.zeros(len(self._slots), dtype=np.bool_)
        nodes[list(plan)] = True
        if self._need == len(self.best):
            return nodes
        if spec is None:
            return np.ones_like(nodes)
        nodes = np.isin(spec.of_node, domains_of(spec, nodes.nonzero()[0]))
        nodes[[each.row for each in self.best if each.pod.network.is_outside]] = True
        return nodes

    def _is_as_near(self, assignments: list[Assignment]) -> bool:
        spec = self._attempt.distance_spec
        if spec is None:
            return True
        new, old = self._domains(spec, assignments), self._domains(spec, self.best)
        return (spec.diameter(new), len(new)) <= (spec.diameter(old), len(old))
