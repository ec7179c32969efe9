"""What `rebalance` returns."""

from msgspec import Struct, field

from kubenear.model.diagnostic import Diagnostic


class PodMove(Struct, frozen=True):
    """One eviction, and the node that the pod's replacement gets."""

    pod: str
    source: str = field(name="from")
    to: str
    reason: str
    gain: float = 0
    """By how much it lowers the cost. A move that mends a rule or makes room may raise it."""
    mends_rule: bool = False
    only_ready_pod: bool = False
    """Its workload has no other ready pod, and so is down until the replacement is ready."""
    replacement: str | None = None
    """With `--apply`, the pod that took its place."""


class Staying(Struct, frozen=True):
    """A pod that breaks a rule, could be nearer or is in the way, and is not moved."""

    pod: str
    node: str
    reason: str
    """A phrase that follows the pod's name."""


class Room(Struct, frozen=True):
    """What `--for` achieves."""

    workload: str
    fits: bool
    nodes: tuple[str, ...] = ()
    """Those that its pending pods get after the moves."""
    place: str = ""
    """Their domains, or the nodes themselves, in a few words."""
    message: str | None = None
    """Why it does not fit."""


class Rebalancing(Struct, frozen=True, kw_only=True):
    moves: tuple[PodMove, ...]
    """In order. With `--apply`, those that were made."""
    cost_before: float
    cost_after: float
    staying: tuple[Staying, ...] = ()
    room: Room | None = None
    applied: bool = False
    stopped: str | None = None
    """Why `--apply` stopped early."""
    kube_version: str = ""
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return self.stopped is None and (self.room is None or self.room.fits)
