"""What each clause of a cause is made from."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kubenear.advice.context import AdviceContext
from kubenear.advice.words import agree, names
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.engine.queries.node_list import NodeList
from kubenear.model.node import Node
from kubenear.model.pod import Pod


class Clause(NamedTuple):
    """What one failed check contributes to a cause."""

    text: str
    """A clause about the pod, with no capital and no full stop, so that it can be joined to others."""
    facts: Sequence[str] = ()
    """The lines that go below the summary."""


class CauseContext(Struct, frozen=True):
    """One failed check, among the nodes that the checks before it have left."""

    advice: AdviceContext
    failures: FilterFailures
    failure: FilterFailure
    failed: NodeList
    """The nodes that this check is the first to rule out. There is at least one."""
    left: NodeList
    """The nodes that remain after it. If there are none, its clause ends the cause."""

    @property
    def pod(self) -> Pod:
        """The pod that is being explained."""
        return self.failures.pod

    @property
    def is_first(self) -> bool:
        """Whether no earlier check has ruled out a node."""
        return len(self.failed) + len(self.left) == len(self.advice.cluster.nodes)

    @property
    def no_node(self) -> str:
        """The words for none of the nodes that the earlier checks have left."""
        return f"no node{self._qualifier}"

    @property
    def these(self) -> str:
        """The failed nodes, as the subject of a sentence."""
        count = len(self.failed)
        if count == 1 or self.left:
            return names(self.failed)
        if count == 2:
            return f"both nodes{self._qualifier}"
        return f"all {count:,} nodes{self._qualifier}"

    @property
    def any_of_these(self) -> str:
        """The failed nodes, as in "more than is free on any node"."""
        if self.left or (self.is_first and len(self.failed) == 1):
            return self.these
        return f"any node{self._qualifier}"

    @property
    def _qualifier(self) -> str:
        return "" if self.is_first else " that it may use"

    def these_with_verb(self, one: str, many: str) -> str:
        """The failed nodes, followed by the form of a verb that agrees with their number."""
        return f"{self.these} {agree(len(self.failed), one, many)}"

    def detail(self, node: Node | None = None) -> str:
        """The labels or numbers behind the failure of a node, by default of the first failed one."""
        return self.failures.detail(self.failure, node or self.failed[0])

    @property
    def every_node(self) -> NodeList:
        """All the nodes of the cluster."""
        return NodeList(self.advice.cluster.nodes)

    def same_deployment(self, nodes: NodeList) -> list[Pod]:
        """The pods of any revision of the pod's Deployment that are placed on these nodes, by node and then key."""
        return [each for each in self.advice.by_deployment.sharing_with(self.pod) if nodes.has(each.node)]
