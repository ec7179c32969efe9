"""The fewest moves that let some pending pods fit, in an order in which they can be made."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.rebalance.holds import ignores_holds
from kubenear.engine.groups.commit import place_group
from kubenear.engine.groups.membership import common_spec, groups_among, placed_members
from kubenear.engine.groups.shape import shape_of
from kubenear.engine.groups.solver.step_limit import WorkLimit
from kubenear.engine.queries.partial_layout import Layout
from kubenear.engine.queries.relocation import Relocator
from kubenear.engine.queries.room_search import RoomSearch
from kubenear.model.network import GroupSpec
from kubenear.model.pod import Pod
from kubenear.model.resources import demand_of

STEPS = 30_000

Moves = Sequence[tuple[Pod, str]]
"""Running pods, each with its new node."""


class Way(NamedTuple):
    moves: Moves
    """In order."""
    nodes: dict[str, str]
    """By its key, the node that each pending pod then gets."""

    def held_during(self, index: int) -> set[str]:
        """The nodes that a move's replacement is kept off: the room that is being freed, and that of later moves."""
        held = {*self.nodes.values(), *(pod.node for pod, _ in self.moves[index:])}
        return (held | {node for _, node in self.moves[index + 1 :]}) - {self.moves[index][1]}


class RoomMaker:
    """The cluster is left as it is, and holds none of the `pending` pods."""

    def __init__(
        self,
        context: AdviceContext,
        may_move: Callable[[Pod], bool],
        pending: Sequence[Pod],
        next_limit: Callable[[], WorkLimit | None] = lambda: None,
    ) -> None:
        """`next_limit` gives the limit for each placement of a group, which then may raise TooMuchWorkError."""
        self._engine, self._cluster = context.engine, context.cluster
        self._may_move, self._next_limit = may_move, next_limit
        self._pending = [replace(pod, node="", nominated_node="") for pod in pending]
        self._relocator = Relocator(self._engine)
        self.was_cut_short = False

    def fewest_moves(self, most_moves: int | None, steps: int = STEPS, has_rivals: bool = False) -> Way | None:
        """With `has_rivals`, other pods wait for room too, so no node of the freed room is ever opened to a move."""
        most = len(self._cluster.pods.by_key) if most_moves is None else most_moves
        search = RoomSearch(self._engine, self._runs(), self._may_move, most, steps)
        search.shares_nodes = not has_rivals
        found: list[Way] = []

        def accept(layout: Layout) -> bool:
            # A pod that was displaced last has to move first.
            if way := self.checked(layout.moves[::-1]):
                found.append(way)
            return way is not None

        search.best(accept)
        self.was_cut_short = search.was_cut_short
        return found[-1] if found else None

    def nodes_now(self) -> dict[str, str] | None:
        """The node that each pending pod gets in the cluster as it is, evicting nothing. None unless all get one."""
        groups, nodes = groups_among(self._cluster, self._pending), dict[str, str]()
        with self._cluster.trial():
            for pod in self._pending:
                if pod.key in nodes:
                    continue
                if group := groups.get(pod.key):
                    decisions = place_group(self._engine, group, False, self._next_limit(), diagnose=False).decisions
                else:
                    decisions = [(pod, self._engine.decide(pod, preempt=False))]
                    self._engine.simulate(*decisions[0])
                for member, decision in decisions:
                    if decision.node is None:
                        return None
                    nodes[member.key] = decision.node
        return nodes

    def _runs(self) -> list[list[Pod]]:
        """The pods that can swap places, the largest first. Members of different slices cannot."""
        slice_of: dict[str, int] = {}
        group = groups_among(self._cluster, self._pending).get(self._pending[0].key)
        if group and (slices := common_spec(group.members, self._cluster).shape.slices):
            ring = shape_of(self._cluster, group, GroupSpec(), placed_members(group, self._cluster)).ring
            slice_of = {pod.name: rank // slices[0].size for rank, pod in enumerate(ring)}
        runs: dict[Hashable, list[Pod]] = {}
        for pod in sorted(self._pending, key=_size, reverse=True):
            runs.setdefault((pod.signature_with_labels(()), slice_of.get(pod.name)), []).append(pod)
        return list(runs.values())

    def checked(self, moves: Moves) -> Way | None:
        """These moves as they would really go, in an order that keeps every hard rule. None unless they make room."""
        ordered, waiting = [], list(moves)
        with self._cluster.trial():
            while waiting:
                made = [move for move in waiting if self._relocator.move(*move)]
                if not made:
                    return None
                ordered += made
                waiting = [move for move in waiting if move not in made]
            nodes = self.nodes_now()
        return None if nodes is None else self._as_scheduled(Way(ordered, nodes))

    def _as_scheduled(self, way: Way) -> Way | None:
        """The way with the node that its scheduler would give each replacement, while the other nodes are held.

        None if a move breaks a rule, if the pods do not fit in the end, or if a pod that no taint holds back would
        take the room.
        """
        moves = []
        with self._cluster.trial():
            for index, (pod, _) in enumerate(way.moves):
                held = way.held_during(index)
                node = self._relocator.landing(pod, () if ignores_holds(pod) else held)
                if node is None or node in held or not self._relocator.move(pod, node):
                    return None
                moves.append((pod, node))
            nodes = self.nodes_now()
        return None if nodes is None else Way(moves, nodes)


def _size(pod: Pod) -> tuple[bool, list[tuple[bool, int]]]:
    """Members that keep together, and those that ask for extended resources such as GPUs, count as larger."""
    requests = demand_of(pod.spec.resources).requests
    return not pod.network.is_outside, sorted((("/" in name, amount) for name, amount in requests), reverse=True)
