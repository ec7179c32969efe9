"""What each mend is made from."""

from collections.abc import Iterator

from msgspec import Struct

from kubenear.advice.fixes.edits import Edit
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.model.node import Node

EditOptions = Iterator[list[Edit]]
"""Ways to clear one obstacle on one node. They are guesses, and the search throws out those that fail."""


class FixContext(Struct, frozen=True):
    target: PatchTarget
    failures: FilterFailures
    """Of the pod with the edits so far."""
    failure: FilterFailure
    node: Node
