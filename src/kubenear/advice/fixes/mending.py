"""What each mend is made from."""

from collections.abc import Iterator

from msgspec import Struct

from kubenear.advice.fixes.draft import Draft
from kubenear.advice.fixes.edits import Edit
from kubenear.engine.obstacles import Obstacle, Obstacles
from kubenear.model.node import Node

Options = Iterator[list[Edit]]
"""Ways to clear one obstacle on one node. They are guesses, and the search throws out those that fail."""


class Mending(Struct, frozen=True):
    draft: Draft
    obstacles: Obstacles
    """Of the pod with the edits so far."""
    obstacle: Obstacle
    node: Node
