"""What a filter says about pods that are placed together, in a form that a search can reason with.

A *role* is a set of members that the rules cannot tell apart, and is known by its number. `cells` divides the
nodes: intp, (nodes,), with -1 for a node in no cell. Arrays over cells end in one extra slot for those.
Bonds with equal names are about the same thing. A bond may allow more than its filter does, but never less.
"""

from collections.abc import Callable, Hashable

from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.model.storage import VolumeHandle

Shared = frozenset[str | VolumeHandle]
"""The names of the claims, and the volumes, that more than one member uses."""


class Capacity(Struct, frozen=True):
    """The pod takes `amount` of something that each cell has only so much of."""

    name: Hashable
    amount: int
    stock: Callable[[], tuple[Rows | None, Ints]]
    """Gives the cells, or None for a cell per node, and how much each has."""


class AntiAffinity(Struct, frozen=True):
    """The pod shares no cell with a member of these roles."""

    name: Hashable
    cells: Rows
    roles: frozenset[int]
    labelled: bool = False
    """Whether those members must be in some cell, to show that they are apart."""


class Skew(Struct, frozen=True):
    """The pod's cell ends up with at most `most` more counted pods than the emptiest of `floors`."""

    name: Hashable
    cells: Rows
    counts: Ints
    floors: Rows
    """With none, the emptiest counts as 0."""
    most: int
    roles: frozenset[int]
    """Those that count."""


class Affinity(Struct, frozen=True):
    """In each of several divisions, the pod's cell holds a wanted pod."""

    name: Hashable
    divisions: tuple[tuple[Rows, Mask], ...]
    """The cells, and which of them hold a wanted pod already."""
    roles: frozenset[int]
    """Those that are wanted."""
    unfounded: bool
    """No wanted pod is placed yet, so one that wants its own kind may be the first."""


GroupConstraint = AntiAffinity | Skew | Affinity
