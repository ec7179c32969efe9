"""Why a group as a whole got no nodes."""

from collections.abc import Hashable

from msgspec import Struct

from kubenear.engine.framework.checks import PreFilterRejection
from kubenear.engine.scheduling.failures import Failure, FitError
from kubenear.model.diagnostic import level_noun, quoted, some
from kubenear.model.network import PREFIX, Shape, plain_number
from kubenear.model.storage import Claim
from kubenear.topology.graph import UNKNOWN


class GroupFailure(Failure, frozen=True):
    group: str

    @property
    def reason(self) -> str:
        return f"group {self.group} {self.predicate()}"

    def predicate(self) -> str:
        """The rest of a sentence that starts with the group's name."""
        raise NotImplementedError


class MembersMissing(GroupFailure, frozen=True):
    existing: int
    size: int
    controller_hint: str
    """What its controller needs in order to make them all, if that is a likely cause."""

    def predicate(self) -> str:
        waits = f"waits for its members: {self.existing:,} of {self.size:,} exist"
        return f"{waits}; {self.controller_hint}" if self.controller_hint else waits


class MemberRejected(GroupFailure, frozen=True):
    """Enough members exist, but only by counting some that can have no node."""

    size: int
    member: str
    rejection: PreFilterRejection

    def predicate(self) -> str:
        return f"needs {self.size:,}, but {self.member} cannot be placed: {self.rejection.message}"


class Disagreement(GroupFailure, frozen=True):
    annotation: str
    """Without its prefix."""
    members_by_value: dict[str, list[str]]

    def predicate(self) -> str:
        sides = [
            f"{quoted(value) if value else 'none'} on {some(names, 1)}"
            for value, names in self.members_by_value.items()
        ]
        disagree = f"has members that disagree on {PREFIX}{self.annotation}"
        return f"{disagree} ({'; '.join(sides[:3])}); give them all one value"


class AwaitsOldRevision(GroupFailure, frozen=True):
    def predicate(self) -> str:
        return "waits for the pods that it replaces to leave, as all of it fits only there"


class BlockedMember(Struct, frozen=True):
    name: str
    fit_error: FitError | None
    """None if it would fit but for the other members."""
    provisioning: Claim | None = None
    """A claim of its own that is already being provisioned for some node."""

    def __str__(self) -> str:
        if self.fit_error is None:
            return "the members' rules about each other rule out every node"
        if claim := self.provisioning:
            return f"{self.fit_error.reason} (claim {claim.name} is being provisioned for {claim.selected_node})"
        return self.fit_error.reason


class NoRoom(GroupFailure, frozen=True):
    needed: int
    max_distance: float | None

    @property
    def gist(self) -> Hashable:
        return type(self), self.needed, self.max_distance

    def _needs(self) -> str:
        within = "" if self.max_distance is None else f" within distance {plain_number(self.max_distance)}"
        return f"needs {self.needed:,}{within}"


class Undiagnosed(NoRoom, frozen=True):
    """For a caller that has asked only whether the group fits."""

    def predicate(self) -> str:
        return f"{self._needs()}, and no room was found"


class SearchGaveUp(NoRoom, frozen=True):
    def predicate(self) -> str:
        return (
            f"{self._needs()}, and may fit, but the search gave up before it found a way or proved that there is none"
        )


class NotOneFits(NoRoom, frozen=True):
    blocked: BlockedMember

    def predicate(self) -> str:
        return f"{self._needs()}, and not one fits: {self.blocked}"


class Shortfall(NoRoom, frozen=True):
    """Some members fit, but too few."""

    holds: int
    may_hold_more: bool
    """True if a search for more gave up."""
    best_place: str = ""
    """With a max-distance, the domains that hold those."""
    distance_needed: float | None = None
    """The max-distance at which they would all fit, if there is one. UNKNOWN if the matrix does not say."""
    cluster_holds: int | None = None
    """With a max-distance, how many fit without it, if that is known to be too few as well."""
    next_member: BlockedMember | None = None
    """One that is left out when as many as fit in the whole cluster are in place."""

    @property
    def gist(self) -> Hashable:
        return type(self), self.needed, self.max_distance, self.holds, self.distance_needed

    def predicate(self) -> str:
        holds = f"at least {self.holds:,}" if self.may_hold_more else f"{self.holds:,}"
        if self.max_distance is None:
            clauses = [f"there is room for {holds}"]
        else:
            clauses = [f"the best place, {self.best_place}, holds {holds}"]
        if self.distance_needed == UNKNOWN:
            clauses.append("no known distance would do")
        elif self.distance_needed is not None:
            clauses.append(f"distance {plain_number(self.distance_needed)} would do")
        if self.cluster_holds is not None:
            clauses.append(f"no distance would do, as the whole cluster has room for {self.cluster_holds:,}")
        after = f", and then {self.next_member.name} finds: {self.next_member}" if self.next_member else ""
        return "; ".join((self._needs(), *clauses)) + after


class KeyMissing(NoRoom, frozen=True):
    key: str

    def predicate(self) -> str:
        return f"needs its members to share a domain of {self.key}, but no node has that label"


class MembersApart(NoRoom, frozen=True):
    """Some members fit only on nodes where the group's distance or shape does not let the others join them."""

    shape: Shape
    members: tuple[str, ...]
    """Their names."""
    missing_key: str | None
    """A label of the group's rules that all their nodes lack, if there is one."""
    would_fit: bool
    """Whether the group fits once they have `affinity: none`."""

    def predicate(self) -> str:
        fit, them = ("fits", "it") if len(self.members) == 1 else ("fit", "them")
        where = f"that are in no {level_noun(self.missing_key)}" if self.missing_key else "away from the others'"
        outcome = "the group would fit" if self.would_fit else "only the others would need more room"
        return (
            f"{self._needs()}{_shape_words(self.shape)}, but {some(self.members, 2)} {fit} only on nodes {where}; "
            f"with {PREFIX}affinity: none on {them}, {outcome}"
        )


class ShapeShortfall(Shortfall, frozen=True):
    """The members would fit but for `within` or their slices."""

    shape: Shape = Shape()
    without: str = ""
    """The rules that would have to go."""

    @property
    def gist(self) -> Hashable:
        return type(self), self.needed, self.max_distance, self.holds, self.shape

    def predicate(self) -> str:
        holds = f"at least {self.holds:,}" if self.may_hold_more else f"{self.holds:,}"
        room = f"the best, {self.best_place}, holds {holds}" if self.best_place else f"that leaves room for {holds}"
        return f"{self._needs()}{_shape_words(self.shape)}; {room}; all would fit without {self.without}"


def _shape_words(shape: Shape) -> str:
    words = f" in one {level_noun(shape.within)}" if shape.within else ""
    if shape.slices:
        words += ", with " + " and ".join(f"each {each.size:,} in one {level_noun(each.key)}" for each in shape.slices)
    return words
