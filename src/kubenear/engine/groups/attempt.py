"""One try at placing some members: on the nodes as they are, or as they would be after evictions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.view import EVERY_NODE
from kubenear.engine.groups.assignment import Assigner, Assignment
from kubenear.engine.groups.domain_search import Choice, DomainSearch, Proof, domains_of
from kubenear.engine.groups.full_nodes import one_to_a_node
from kubenear.engine.groups.levels import distance_spec_of, distance_specs_of
from kubenear.engine.groups.partial_groups import first_that_fit, most_that_fit
from kubenear.engine.groups.preferences import Preferences
from kubenear.engine.groups.rank_order import RankOrder
from kubenear.engine.groups.shape import GroupShape
from kubenear.engine.groups.solver.candidate_domains import DistanceSpec
from kubenear.engine.groups.solver.packing import Layout, LayoutCheck
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import Steps
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.groups import JointPlacement
from kubenear.model.network import Nearness
from kubenear.model.pod import Pod
from kubenear.topology.reach import widest_first

__all__ = ["Attempt", "Choice", "Solution", "distance_spec_of", "domains_of", "size_of"]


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
        shape: GroupShape,
        evicts: bool,
        budget: Steps,
    ) -> None:
        """`nearness` and `shape` are the group's, and bind every member that is not outside them.

        If only some members fit, the earlier ones are placed. Every search is charged to `budget`. Once that is spent,
        they all give up.
        """
        self._budget = budget
        self.engine, self.members, self.shape, self._evicts = engine, members, shape, evicts
        nearness = widest_first(nearness, engine.cluster.network)
        self._levels = distance_specs_of(engine.cluster, nearness, placed)
        self.distance_spec = self._levels[0] if self._levels else None
        self._joint = self._joint_in_domains = None
        if self.distance_spec or shape.is_hard or shape.sets_rules_aside:
            keys = frozenset(pod.key for pod in members if not pod.network.is_outside)
            self._joint = JointPlacement(keys, nearness)
            # Inside the chosen domains the distance between members is settled, and only scores decide.
            self._joint_in_domains = JointPlacement(keys, nearness.without_peer_term())
        # A group waits at its highest priority, and evicts below its lowest.
        lowest, highest = min(pod.priority for pod in (*members, *placed)), max(pod.priority for pod in members)
        priority = lowest if evicts else highest
        self._requester = _GroupRequester(members[0].key, priority)
        self._assigner = Assigner(engine, self._requester, evicts, budget)
        self._rank_order = RankOrder(engine.cluster, shape, nearness)
        self._filters_refused = False

    @property
    def gave_up(self) -> bool:
        """Whether any "no" so far was for lack of steps, or of a rule that the search does not know."""
        return self._filters_refused or self._search.undecided_count > 0

    @property
    def needs_search(self) -> bool:
        """False if the members may as well take their nodes `one_by_one`."""
        return self._joint is not None or self._follows_neighbours

    @property
    def _follows_neighbours(self) -> bool:
        """Members that ask for no nearness and no order keep to the scores, even as replacements."""
        cares = self._joint is not None or bool(self.shape.rules.rank_by)
        return cares and bool(self.shape.placed) and self.shape.ranks.are_numbered

    def as_group(self) -> AbstractContextManager[None]:
        """While it lasts, the engine holds each member to the group's nearness in place of its own."""
        return self.engine.cluster.groups.placing_jointly(self._joint)

    def _in_domains(self) -> AbstractContextManager[None]:
        return self.engine.cluster.groups.placing_jointly(self._joint_in_domains)

    @cached_property
    def problem(self) -> Problem:
        view = self.engine.without_lower_priority(self._requester.priority) if self._evicts else EVERY_NODE
        narrowed = self.shape.allowed_nodes(self.members)
        with self.as_group():
            return Problem(self.engine, self.members, self._requester, view, self.shape.slicing, narrowed)

    @cached_property
    def preferences(self) -> Preferences:
        inside = self.problem.inside()
        problem = inside if inside.wanted else self.problem
        return Preferences(self.engine, problem, self._requester, self._evicts, self._joint_in_domains)

    @cached_property
    def _search(self) -> DomainSearch:
        cluster, problem, only_one_of = self.engine.cluster, self.problem, None
        if key := self.shape.key_to_choose:
            only_one_of = DistanceSpec(cluster.network, key, cluster.network.default_metric, limit=0)
        has_anchors = any(each.members[0].network.nearness.to_anchors for each in problem.classes)
        return DomainSearch(self._levels, only_one_of, self.preferences, has_anchors, self._budget)

    def choose(self, problem: Problem, check: LayoutCheck | None = None) -> Choice | None:
        """The best domains for the problem, with a layout in them that passes `check`."""
        return self._search.choose(problem, check)

    def choose_most(self, problem: Problem, least: int) -> Choice | None:
        """For all the members, or else for the first that fit, if they are at least `least`."""
        choice = self._with_room_for_whole_slices(problem) or self.choose(problem)
        if choice or least >= len(self.members):
            return choice
        layout = first_that_fit(problem, least, self._search.any_layout)
        if layout is None:
            return None
        fewer = problem.with_counts(np.array([len(rows) for rows in layout], dtype=np.int64))
        # The steps may not suffice to find a layout a second time.
        its_nodes = np.isin(np.arange(problem.node_count), np.concatenate(layout))
        return self.choose(fewer) or Choice(fewer, layout, its_nodes)

    def _with_room_for_whole_slices(self, problem: Problem) -> Choice | None:
        """A choice in which the members that have yet to be made can follow into the slices that these begin."""
        absent = problem.slicing.absent if problem.slicing else ()
        if not absent or len(problem.classes) > 1 or self._evicts:
            return None
        roomy = self.choose(problem.asking(problem.wanted + len(absent)))
        return Choice(problem, [roomy.layout[0][: problem.wanted]], roomy.nodes) if roomy else None

    def most(self, problem: Problem, least: int) -> Layout | None:
        """A layout of as many members as fit, if that is at least `least`."""
        return most_that_fit(problem, least, self._search.any_layout)

    def for_other_nodes(self, proof: Proof | None) -> Proof | None:
        """What is left of a choice's proof if the members take other nodes. Its bounds are for the widest level."""
        return replace(proof, covers_narrower_levels=False) if proof and len(self._levels) > 1 else proof

    def fits(self, count: int) -> bool:
        """Whether so many members fit."""
        return self.most(self.problem, count) is not None

    def holds_together(self, pods: Sequence[Pod]) -> bool:
        """Whether the first member of each one's class fits, all at once and with no other."""
        classes = self.problem.class_of_members().take([self.members.index(pod) for pod in pods])
        counts = np.bincount(classes, minlength=len(self.problem.classes))
        return self._search.any_layout(self.problem.with_counts(counts)) is not None

    def one_by_one(self) -> Solution | None:
        """Each member in turn takes its best node in the whole cluster."""
        everywhere = self.engine.cluster.nodes.constant(True)
        assignments = self._assigner.by_score((pod, everywhere) for pod in self.members)
        return Solution(self._in_rank_order(assignments)) if assignments else None

    def as_nominated(self, least: int) -> Solution | None:
        """The members take their nominated nodes, if at least so many have one."""
        rows = self.engine.cluster.nodes.rows
        places = [(pod, rows[pod.nominated_node]) for pod in self.members if pod.nominated_node in rows]
        if len(places) < least:
            return None
        with self.as_group():
            assignments = self._in_shape(self._assigner.as_laid_out(places))
        return Solution(assignments) if assignments else None

    def as_found_before(self, nodes: Mapping[str, str]) -> Solution | None:
        """The members with these keys take these nodes. One that no longer can takes another in the same domains."""
        table, by_key = self.engine.cluster.nodes, {pod.key: pod for pod in self.members}
        if not by_key.keys() >= nodes.keys():
            return None
        rows = {key: table.rows[node] for key, node in nodes.items() if node in table.rows}
        same_domains = everywhere = table.constant(True)
        if spec := self.distance_spec:
            inside = [row for key, row in rows.items() if not by_key[key].network.is_outside]
            same_domains = np.isin(spec.of_node, domains_of(spec, np.array(inside, dtype=np.intp)))
        in_shape = self.shape.allowed_nodes(self.members, rows)

        def others(pod: Pod) -> Mask:
            return everywhere if pod.network.is_outside else same_domains & in_shape.get(pod.key, everywhere)

        with self.as_group():
            places = [(by_key[key], rows.get(key)) for key in nodes]
            assignments = self._in_shape(self._assigner.as_laid_out_or_by_score(places, others))
        if assignments and _rows_of(assignments) != rows:
            assignments = self._in_rank_order(assignments)
        return Solution(assignments) if assignments else None

    def assign(self, choice: Choice) -> Solution | None:
        """Nodes for the members in the chosen domains. If the filters refuse, a second search asks them."""
        assignments = self._assignments(choice)
        if assignments is None:
            # What the problem leaves out can fail a layout, so what such a search cannot find proves nothing.
            self._filters_refused = True
            checked = self.choose(choice.problem, lambda layout: self.as_laid_out(layout) is not None)
            assignments = self._assignments(checked) if checked else None
        return Solution(self._in_rank_order(assignments), choice.proof) if assignments else None

    def as_laid_out(self, layout: Layout) -> list[Assignment] | None:
        with self._in_domains():
            return self._in_shape(self._assigner.as_laid_out((pod, row) for pod, row, _ in self._places(layout)))

    def simulate(self, assignments: Sequence[Assignment]) -> None:
        """Put these members in place. Call it inside a trial."""
        for assignment in assignments:
            self._assigner.simulate(assignment)

    def _in_shape(self, assignments: list[Assignment] | None) -> list[Assignment] | None:
        """The filters leave the group's shape to the group, so every result passes through here."""
        return assignments if assignments and self.shape.holds(_rows_of(assignments)) else None

    def _places(self, layout: Layout) -> list[tuple[Pod, int, int]]:
        """Each member of the layout, with its row and its class."""
        return [
            (pod, row, number)
            for number, (member_class, rows) in enumerate(zip(self.problem.classes, layout, strict=True))
            for pod, row in zip(member_class.members, rows.tolist(), strict=False)
        ]

    def _assignments(self, choice: Choice) -> list[Assignment] | None:
        """By score if that works, and otherwise where the search had the members."""
        with self._in_domains():
            if self._follows_neighbours:
                by_score = self._assigner.by_score(self._near_neighbours(choice))
            else:
                choices = self._choices(choice)
                by_score = one_to_a_node(self.engine, self.problem, self._requester, choices)
                by_score = by_score or self._assigner.by_score(choices)
        return self._in_shape(by_score) or self.as_laid_out(choice.layout)

    def _choices(self, choice: Choice) -> list[tuple[Pod, Mask]]:
        """Each member with the nodes that it may pick from. The outside members, which can go anywhere, pick last."""
        keys = self.shape.keys
        if not (self._evicts or self._follows_neighbours):
            keys += [level.level for level in self._levels]  # The layout says how many members each domain takes.
        partitions = [self.engine.cluster.network.domains.level(key).of_node for key in keys]
        masks: dict[tuple[int, ...], Mask] = {}
        choices = []
        for pod, row, number in self._places(choice.layout):
            kind = number, *(each.item(row) for each in partitions)
            if kind not in masks:
                masks[kind] = self.problem.classes[number].allowed
                if not pod.network.is_outside:
                    same_domains = (each == each[row] for each in partitions)
                    masks[kind] = np.logical_and.reduce([masks[kind], choice.nodes, *same_domains])
            choices.append((pod, masks[kind]))
        return sorted(choices, key=lambda each: each[0].network.is_outside)

    def _near_neighbours(self, choice: Choice) -> Iterator[tuple[Pod, Mask]]:
        """`_choices`, narrowed for each member to the nodes nearest to its neighbours, when its turn comes."""
        for pod, nodes in self._choices(choice):
            cycle = self.engine.cycle(pod)
            feasible = cycle.feasible(self._requester) & nodes
            if not feasible.any():
                yield pod, nodes
                continue
            nearest = np.zeros_like(nodes)
            nearest[self._rank_order.nearest_to_neighbours(pod, cycle.ranking.contenders(feasible))] = True
            yield pod, nearest

    def _in_rank_order(self, assignments: list[Assignment]) -> list[Assignment]:
        """The same nodes, dealt anew among members that could swap places. The result is listed by rank."""
        classes = {pod.key: number for number, each in enumerate(self.problem.classes) for pod in each.members}
        before = _rows_of(assignments)
        rows = self._rank_order.arranged(before, classes)
        pods = sorted((each.pod for each in assignments), key=lambda pod: self.shape.position[pod.key])
        if any(each.reservations for each in assignments):
            # A reservation is for one member's own claim, and may rest on those made before it.
            with self._in_domains():
                again = self._assigner.as_laid_out((pod, rows[pod.key]) for pod in pods) if rows != before else None
            return again or assignments
        victims: dict[int, tuple[Pod, ...]] = {}
        for each in assignments:
            victims[each.row] = (*victims.get(each.row, ()), *each.victims)
        # The first member on each node evicts for all of them.
        return [Assignment(pod, rows[pod.key], (), victims.pop(rows[pod.key], ())) for pod in pods]


def size_of(layout: Layout) -> int:
    return sum(map(len, layout))


def _rows_of(assignments: Sequence[Assignment]) -> dict[str, int]:
    return {each.pod.key: each.row for each in assignments}
