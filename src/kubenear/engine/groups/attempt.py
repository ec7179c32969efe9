"""One try at placing some members: on the nodes as they are, or as they would be after evictions."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.framework.view import EVERY_NODE
from kubenear.engine.groups.assignment import Assigner, Assignment
from kubenear.engine.groups.preferences import Preferences
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec
from kubenear.engine.groups.solver.min_diameter import STEPS, Selection, select, select_one, within
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck, pack
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.engine.groups.solver.tie_break import refine
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.groups import JointPlacement
from kubenear.model.network import Nearness
from kubenear.model.pod import Pod
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import Limit, metric_of, widest_first


class Proof(Struct, frozen=True):
    """Lower bounds on the diameter, and on the number of domains within `reach`."""

    reach: float
    least_reach: float
    least_count: int


class Choice(Struct, frozen=True):
    """What the search found, before the engine has checked it."""

    problem: Problem
    layout: Layout
    nodes: Mask
    """All the nodes of the chosen domains."""
    proof: Proof | None = None


class Solution(NamedTuple):
    """What the engine's own filters have accepted."""

    assignments: list[Assignment]
    proof: Proof | None = None


class _GroupRequester(NamedTuple):
    key: str
    priority: int


class Attempt:
    def __init__(
        self,
        engine: Engine,
        members: Sequence[Pod],
        placed: Sequence[Pod],
        nearness: Nearness,
        evicts: bool,
        budget: Steps,
    ) -> None:
        """`nearness` is the group's, and binds every member. It has no terms if they need not be near each other.

        Every search is charged to `budget`. Once that is spent, they all give up.
        """
        self._budget = budget
        self.engine, self.members, self._evicts = engine, members, evicts
        self.distance_spec = distance_spec_of(engine.cluster, nearness, placed)
        self._joint = self._joint_in_domains = None
        if self.distance_spec:
            keys = frozenset(pod.key for pod in members)
            self._joint = JointPlacement(keys, nearness)
            # Inside the chosen domains the distance between members is settled, and only scores decide.
            self._joint_in_domains = JointPlacement(keys, nearness.without_peer_term())
        # A group waits at its highest priority, and evicts below its lowest.
        priority = min(pod.priority for pod in (*members, *placed)) if evicts else members[0].priority
        self._requester = _GroupRequester(members[0].key, priority)
        self._assigner = Assigner(engine, self._requester, evicts, budget)
        self.gave_up = False
        """Whether any "no" so far was for lack of steps."""

    def as_group(self) -> AbstractContextManager[None]:
        """While it lasts, the engine holds each member to the group's nearness in place of its own."""
        return self.engine.cluster.groups.placing_jointly(self._joint)

    def _in_domains(self) -> AbstractContextManager[None]:
        return self.engine.cluster.groups.placing_jointly(self._joint_in_domains)

    @cached_property
    def problem(self) -> Problem:
        view = self.engine.without_lower_priority(self._requester.priority) if self._evicts else EVERY_NODE
        with self.as_group():
            return Problem(self.engine, self.members, self._requester, view)

    @cached_property
    def _preferences(self) -> Preferences:
        return Preferences(self.engine, self.problem, self._requester, self._evicts, self._joint_in_domains)

    def choose_most(self, problem: Problem, least: int) -> Choice | None:
        """For all the members, or else for as many as fit, if that is at least `least`."""
        choice = self.choose(problem)
        if choice is None and least < len(self.members) and (layout := self.most(problem, least)):
            fewer = problem.asking(size_of(layout))
            # The steps may not suffice to find a layout a second time.
            its_nodes = np.isin(np.arange(problem.node_count), np.concatenate(layout))
            return self.choose(fewer) or Choice(fewer, layout, its_nodes)
        return choice

    def most(self, problem: Problem, least: int) -> Layout | None:
        """A layout of as many members as fit, if that is at least `least`."""
        best, low, high = None, least, len(self.members)
        count = high
        while low <= high:
            layout = self._any_layout(problem.asking(count))
            if layout is None:
                high = count - 1
            else:
                best, low = layout, size_of(layout) + 1
            count = (low + high) // 2 if best else low
        return best

    def choose(self, problem: Problem, check: LayoutCheck | None = None) -> Choice | None:
        """The best domains for the problem, with a layout in them that passes `check`."""
        distance_spec = self.distance_spec
        if distance_spec is None:
            layout = self._anywhere(problem, check, 5 * STEPS)
            return None if layout is None else Choice(problem, layout, problem.usable)
        # A node in no domain is farther than any other, so is used only if nothing else will do.
        in_a_domain = distance_spec.of_node != NOWHERE
        tries = [problem.within(in_a_domain), problem] if (problem.allowed & ~in_a_domain).any() else [problem]
        for each in tries:
            candidates, selection = self._select(each, distance_spec, check)
            if selection:
                proof = Proof(selection.reach, selection.least_reach, selection.least_count)
                return Choice(problem, selection.layout, candidates.nodes(selection.chosen), proof)
            self.gave_up |= candidates.undecided_count > 0
        return None

    def one_by_one(self) -> Solution | None:
        """Each member in turn takes its best node in the whole cluster."""
        everywhere = self.engine.cluster.nodes.constant(True)
        assignments = self._assigner.by_score((pod, everywhere) for pod in self.members)
        return Solution(assignments) if assignments else None

    def as_nominated(self, least: int) -> Solution | None:
        """The members take their nominated nodes, if at least so many have one."""
        rows = self.engine.cluster.nodes.rows
        places = [(pod, rows[pod.nominated_node]) for pod in self.members if pod.nominated_node in rows]
        if len(places) < least:
            return None
        with self.as_group():
            assignments = self._assigner.as_laid_out(places)
        return Solution(assignments) if assignments else None

    def as_found_before(self, nodes: Mapping[str, str]) -> Solution | None:
        """The members with these keys take these nodes. One that no longer can takes another in the same domains."""
        table, by_key = self.engine.cluster.nodes, {pod.key: pod for pod in self.members}
        places = [(by_key[key], table.rows.get(node)) for key, node in nodes.items()]
        others = table.constant(True)
        if spec := self.distance_spec:
            rows = np.array([row for _, row in places if row is not None], dtype=np.intp)
            others = np.isin(spec.of_node, domains_of(spec, rows))
        with self.as_group():
            assignments = self._assigner.as_laid_out_or_by_score(places, others)
        return Solution(assignments) if assignments else None

    def assign(self, choice: Choice) -> Solution | None:
        """Nodes for the members in the chosen domains. If the filters refuse, a second search asks them."""
        assignments = self._assignments(choice)
        if assignments is None:
            # What the problem leaves out can fail a layout, so what such a search cannot find proves nothing.
            self.gave_up = True
            checked = self.choose(choice.problem, lambda layout: self.as_laid_out(layout) is not None)
            assignments = self._assignments(checked) if checked else None
        return Solution(assignments, choice.proof) if assignments else None

    def as_laid_out(self, layout: Layout) -> list[Assignment] | None:
        places = [
            place
            for member_class, rows in zip(self.problem.classes, layout, strict=True)
            for place in zip(member_class.members, rows.tolist(), strict=False)
        ]
        with self._in_domains():
            return self._assigner.as_laid_out(places)

    def simulate(self, assignments: Sequence[Assignment]) -> None:
        """Put these members in place. Call it inside a trial."""
        for assignment in assignments:
            self._assigner.simulate(assignment)

    def _assignments(self, choice: Choice) -> list[Assignment] | None:
        """By score if that works, and otherwise where the search had the members."""
        choices = []
        for member_class, rows in zip(self.problem.classes, choice.layout, strict=True):
            nodes = member_class.allowed & choice.nodes
            choices += [(pod, nodes) for pod in member_class.members[: len(rows)]]
        with self._in_domains():
            by_score = self._assigner.by_score(choices)
        return by_score or self.as_laid_out(choice.layout)

    def _any_layout(self, problem: Problem) -> Layout | None:
        if self.distance_spec is None or self.distance_spec.limit == UNKNOWN:
            return self._anywhere(problem, None, STEPS // 4)
        candidates = CandidateDomains(problem, self.distance_spec, self._preferences.order, self._budget)
        layout = within(candidates, self.distance_spec.limit)
        self.gave_up |= layout is None and candidates.undecided_count > 0
        return layout

    def _anywhere(self, problem: Problem, check: LayoutCheck | None, steps: int) -> Layout | None:
        order = self._preferences.order
        rows = order[problem.usable.take(order)]
        try:
            return pack(problem, rows, Steps(steps, self._budget), check) if len(rows) else None
        except OutOfStepsError:
            self.gave_up = True
            return None

    def _select(
        self, problem: Problem, distance_spec: DistanceSpec, check: LayoutCheck | None
    ) -> tuple[CandidateDomains, Selection | None]:
        """One domain if any is enough, which takes no distances to find. Otherwise the best set of them."""
        preferences = self._preferences
        candidates = CandidateDomains(
            problem, distance_spec, preferences.order, self._budget, check, uses_distances=False
        )
        costs, scores = preferences.of_domains(candidates)
        if alone := select_one(candidates, np.lexsort((-scores, costs))):
            return candidates, alone
        candidates = CandidateDomains(problem, distance_spec, preferences.order, self._budget, check)
        selection = select(candidates)
        if selection:
            selection = refine(candidates, selection, *preferences.of_domains(candidates), not self._evicts)
        return candidates, selection


def size_of(layout: Layout) -> int:
    return sum(map(len, layout))


def distance_spec_of(cluster: Cluster, nearness: Nearness, placed: Sequence[Pod]) -> DistanceSpec | None:
    """None if the members need not be near each other."""
    network, rows = cluster.network, cluster.nodes.rows
    term = widest_first(nearness, network).to_peers
    if term is None:
        return None
    placed = [pod for pod in placed if not pod.network.is_outside]
    metric, of_node = metric_of(nearness, network), network.domains.level(term.level).of_node
    limit = Limit.of(term, metric, network)
    held = {of_node.item(rows[pod.node]) if pod.node in rows else NOWHERE for pod in placed}
    return DistanceSpec(network, term.level, metric, limit.most if limit else UNKNOWN, tuple(sorted(held)))


def domains_of(distance_spec: DistanceSpec, rows: Rows) -> Rows:
    """Those of the placed members and of these nodes."""
    return np.unique(np.concatenate([distance_spec.of_node.take(rows), np.array(distance_spec.held, dtype=np.intp)]))
