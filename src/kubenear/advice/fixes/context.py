"""The input and output of the functions that propose edits for one filter stage."""

from collections.abc import Iterator

from msgspec import Struct

from kubenear.advice.fixes.edits import Edit
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.engine.state.cluster import Cluster
from kubenear.model.node import Node

EditOptions = Iterator[list[Edit]]
"""Separate ways to clear one failure, each a list of edits to make together.

They are guesses. The search asks the engine about each, and discards those that are empty or do not work.
"""


class FixContext(Struct, frozen=True):
    """One failure of a pod on one node, and the object that may be edited to clear it."""

    target: PatchTarget
    failures: FilterFailures
    """All the failures of the pod, with the edits that the search has made so far."""
    failure: FilterFailure
    node: Node

    @property
    def cluster(self) -> Cluster:
        """The cluster that the pod is to run in."""
        return self.target.advice.cluster
