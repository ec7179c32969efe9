"""The state of a search for room: who has been displaced and placed so far, and how much work is left."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from kubenear.engine.queries.clearing import Clearing, Victims
from kubenear.engine.queries.relocation import place_on
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod

_FEWEST_NODES, _STEPS_FOR_A_NODE = 8, 100


class Layout(NamedTuple):
    moves: tuple[tuple[Pod, str], ...]
    """Each displaced pod with its new node, in the order in which they were displaced."""


Choices: TypeAlias = Generator["Choices | Layout", None, None]
"""While it is suspended, one choice is made in the cluster. It yields the choices that follow, or the whole layout."""


class Steps:
    """The work that is left in all, for one area, and for the pods that one layout of the pending ones displaces."""

    def __init__(self, in_all: int) -> None:
        self.in_all, self.for_area, self.for_displaced = in_all, 0, 0
        self.have_run_out = False
        """Whether any of the three has kept the search from a choice."""

    def spend(self, count: int = 1) -> None:
        self.in_all -= count
        self.for_area -= count
        self.for_displaced -= count

    def are_spent(self, for_displaced: bool = False) -> bool:
        are_spent = min(self.in_all, self.for_area) <= 0 or (for_displaced and self.for_displaced <= 0)
        self.have_run_out |= are_spent
        return are_spent


class PartialLayout:
    def __init__(self, engine: Engine, may_move: Callable[[Pod], bool], most_moves: int, steps: int) -> None:
        self.engine, self.cluster = engine, engine.cluster
        self.clearing, self.steps = Clearing(engine, may_move), Steps(steps)
        self.most_moves = most_moves
        self.most_nodes = max(_FEWEST_NODES, steps // _STEPS_FOR_A_NODE)
        """How many nodes are looked into for one pod, those that lack least first."""
        self.displaced: list[Pod] = []
        self.new_rows: dict[str, int] = {}
        """By key, the nodes of the pending and the displaced pods that have been placed."""

    @property
    def moves_left(self) -> int:
        return self.most_moves - len(self.displaced)

    def layout(self) -> Layout:
        names = self.cluster.nodes.names
        return Layout(tuple((pod, names[self.new_rows[pod.key]]) for pod in self.displaced))

    def victims_by_filters(self, pod: Pod, row: int) -> Victims:
        """As `Clearing.by_filters`, but empty if there are none or too many."""
        self.steps.spend(len(self.clearing.movable_on(row)))
        victims = self.clearing.by_filters(pod, row) or ()
        return victims if len(victims) <= self.moves_left else ()

    @contextmanager
    def placing(self, pod: Pod, row: int, victims: Victims) -> Iterator[bool]:
        """Whether the pod fits on the node without the victims. If so, it is there until the block ends."""
        self.steps.spend()
        with self.cluster.trial():
            for each in victims:
                self.cluster.set_pod(each.key, None)
            self.displaced += victims
            self.new_rows[pod.key] = row
            self.clearing.arrived.add(pod.key)
            try:
                yield place_on(self.engine, pod, row)
            finally:
                del self.displaced[len(self.displaced) - len(victims) :], self.new_rows[pod.key]
                self.clearing.arrived.remove(pod.key)
