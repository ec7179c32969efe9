"""What each clause of a cause is made from."""

from collections.abc import Iterator

from msgspec import Struct

from kubenear.advice.context import AdviceContext
from kubenear.advice.words import names
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.model.node import Node
from kubenear.model.pod import Pod

Clause = tuple[str, list[str]]
"""A clause about the pod, and facts that go below it."""


class CauseContext(Struct, frozen=True):
    """One obstacle, among the nodes that the ones before it have left."""

    advice: AdviceContext
    failures: FilterFailures
    failure: FilterFailure
    failed: list[Node]
    left: list[Node]

    @property
    def pod(self) -> Pod:
        return self.failures.pod

    @property
    def is_first(self) -> bool:
        return len(self.failed) + len(self.left) == len(self.advice.cluster.nodes)

    @property
    def no_node(self) -> str:
        return "no node" if self.is_first else "no node that it may use"

    @property
    def these(self) -> str:
        """The failed nodes, as the subject of a sentence."""
        count = len(self.failed)
        if count == 1 or self.left:
            return names(self.failed)
        return f"{'both' if count == 2 else f'all {count:,}'} nodes{'' if self.is_first else ' that it may use'}"

    @property
    def any_of_these(self) -> str:
        if self.left or (self.is_first and len(self.failed) == 1):
            return self.these
        return f"any node{'' if self.is_first else ' that it may use'}"

    def detail(self, node: Node | None = None) -> str:
        return self.failures.detail(self.failure, node or self.failed[0])

    def residents(self) -> Iterator[Pod]:
        """The pods on the failed nodes."""
        by_node = self.advice.cluster.pods.by_node
        return (pod for node in self.failed for _, pod in sorted(by_node.get(node.name, {}).items()))
