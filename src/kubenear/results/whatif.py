"""What the `whatif` commands return. Field names are the keys of the JSON output."""

from enum import StrEnum

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic
from kubenear.model.release import DEFAULT_RELEASE
from kubenear.results.placement import Cause


class PodOutcome(StrEnum):
    """From the worst to the best."""

    BLOCKED = "blocked"
    STRANDED = "stranded"
    PENDING = "pending"
    STUCK = "stuck"
    LOST = "lost"
    UNKNOWN = "unknown"
    RETURNS = "returns"
    MOVES = "moves"
    STAYS = "stays"

    @property
    def is_well(self) -> bool:
        return self in (PodOutcome.MOVES, PodOutcome.STAYS)


class Move(Struct, frozen=True, gc=False):
    pod: str
    node: str
    outcome: PodOutcome
    new_node: str | None = None
    detail: str | None = None
    victims: tuple[str, ...] = ()
    """The pods that its replacement preempts. Each has a move of its own."""


class GroupImpact(Struct, frozen=True, kw_only=True):
    """What becomes of a group with a size that loses members."""

    group: str
    size: int
    interrupted: tuple[str, ...]
    """The members that are evicted or cut off."""
    placed_before: int
    placed_after: int
    diameter_before: float | None
    diameter_after: float | None
    """These two are None if unknown, or if the members need not be near each other."""
    restart_in: str | None = None
    """If it is left short of members, the domains in which all of it would fit after a restart."""
    restarts_itself: bool = False
    """True for `disruption: group`."""

    @property
    def is_left_short(self) -> bool:
        return self.placed_after < min(self.size, self.placed_before)

    @property
    def is_well(self) -> bool:
        """Whether it gets its members back, no farther apart than they were."""
        if self.is_left_short:
            return False
        if self.diameter_before is None:
            return True
        return self.diameter_after is not None and self.diameter_after <= self.diameter_before


class Disruption(Struct, frozen=True):
    """One drain, one outage, or one step of an upgrade."""

    domain: str | None
    nodes: tuple[str, ...]
    pods: tuple[Move, ...]
    down: tuple[str, ...] = ()
    """The workloads that had a ready pod, and are left with none for a while or for good."""
    groups: tuple[GroupImpact, ...] = ()

    @property
    def pods_recover(self) -> bool:
        return all(each.outcome.is_well for each in self.pods)

    @property
    def ok(self) -> bool:
        return self.pods_recover and all(each.is_well for each in self.groups)


class Forecast(Struct, frozen=True, kw_only=True):
    event: str
    """`drain`, `outage` or `upgrade`."""
    scenarios: tuple[Disruption, ...]
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return all(each.ok for each in self.scenarios)


class Growth(Struct, frozen=True):
    """How many nodes like one it takes to reach a target."""

    like: str
    nodes: int | None
    """None if no number of them would do."""
    daemons: tuple[str, ...]
    """What each of them has to run as well."""
    cause: Cause | None


class CapacityForecast(Struct, frozen=True, kw_only=True):
    workload: str
    placed: int
    """How many replicas have a node now."""
    more: int
    exact: bool
    """False if the count was stopped, or nothing limits it."""
    runs_out: dict[str, int]
    """Each thing that ends it, with the number of nodes on which it does."""
    cause: Cause | None
    """Why one more does not fit."""
    target: int
    growth: Growth | None
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        if self.growth:
            return self.growth.nodes is not None
        return self.placed + self.more >= self.target
