"""What a filter says about pods that are placed together, in a form that the group solver can reason with.

A *role* is a set of members that the filters cannot tell apart, and is known by its number. `domain_of_node` divides
the nodes into domains: intp, (nodes,), with -1 for a node in none. Arrays over domains end in one extra slot for
those. Constraints with equal names are about the same thing.

A constraint may allow more than its filter does, but never less, since the solver's bounds rest on that.
"""

from collections.abc import Callable, Hashable

from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows
from kubenear.model.storage import VolumeHandle

Shared = frozenset[str | VolumeHandle]
"""The names of the claims, and the volumes, that more than one member uses."""


class Capacity(Struct, frozen=True):
    """The pod takes `amount` of something that each domain has only so much of."""

    name: Hashable
    amount: int
    stock: Callable[[], tuple[Rows | None, Ints]]
    """Gives each node's domain, or None if each node is its own, and how much each domain has."""


class AntiAffinity(Struct, frozen=True):
    """The pod shares no domain with a member of these roles."""

    name: Hashable
    domain_of_node: Rows
    roles: frozenset[int]
    needs_domain: bool = False
    """Whether those members must be in some domain, to show that they are apart."""


class Skew(Struct, frozen=True):
    """The pod's domain ends up with at most `most` more counted pods than the emptiest of the domains in `floors`."""

    name: Hashable
    domain_of_node: Rows
    counts: Ints
    floors: Rows
    """With none, the emptiest counts as 0."""
    most: int
    roles: frozenset[int]
    """Those that count."""


class Affinity(Struct, frozen=True):
    """In each of several divisions of the nodes, the pod's domain holds a pod that its terms match."""

    name: Hashable
    divisions: tuple[tuple[Rows, Mask], ...]
    """Each node's domain, and which domains hold a matching pod already."""
    roles: frozenset[int]
    """Those that match."""
    none_placed: bool
    """No matching pod is placed yet, so one that matches its own terms may be the first."""


GroupConstraint = AntiAffinity | Skew | Affinity
