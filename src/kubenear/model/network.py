"""The network as users describe it: the distance matrix, and what a pod's annotations ask for."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from kubenear.model.calls import NearCalls
from kubenear.model.groups import GroupReference, Minimums, Refusal
from kubenear.model.identity import GroupKind
from kubenear.model.labels import HOSTNAME, NO_LABELS, REGION, ZONE, Labels

PREFIX = "scheduler.topology/"
PLACED_DISTANCE = f"{PREFIX}placed-distance"
PLACED_MATRIX_VERSION = f"{PREFIX}placed-matrix-version"
RACK = "node.topology/rack"
SWITCH = "node.topology/switch"
DEFAULT_LEVELS = (REGION, ZONE, RACK, SWITCH, HOSTNAME)
HOP_COUNT = "hop_count"


class Link(Struct, frozen=True, gc=False):
    source: str
    target: str
    distance: float
    metric: str = HOP_COUNT


class Matrix(Struct, frozen=True):
    version: str | None = None
    links: tuple[Link, ...] = ()
    """Empty when the document only sets levels, so that label distances apply."""
    levels: tuple[str, ...] | None = None
    paths: bool | None = None
    fault: str | None = None
    """Set when there is a matrix that cannot be read. No distance is then known."""


class NearAnchors(Struct, frozen=True, cache_hash=True):
    """Be near the nearest of the domains that these labels name. The narrowest of their keys is the level."""

    labels: tuple[tuple[str, str], ...]
    max_distance: float | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(key for key, _ in self.labels)


class NearPeers(Struct, frozen=True, cache_hash=True):
    """Be near every placed peer."""

    level: str
    max_distance: float | None = None
    level_is_default: bool = False
    """True if the pod gave only a max-distance."""
    any_label: bool = False
    """True if `level` may be a node label that is no level, as in other projects' preferred topology.

    Each of its values is then a domain.
    """

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.level,)


NearTerm = NearAnchors | NearPeers


class Nearness(Struct, frozen=True, cache_hash=True):
    """What to be near. Every term's limit has to hold. The first term ranks the nodes, and later ones break ties."""

    terms: tuple[NearTerm, ...] = ()
    metric: str | None = None

    @property
    def to_anchors(self) -> NearAnchors | None:
        return next((term for term in self.terms if isinstance(term, NearAnchors)), None)

    @property
    def to_peers(self) -> NearPeers | None:
        return next((term for term in self.terms if isinstance(term, NearPeers)), None)

    @property
    def max_distance(self) -> float | None:
        """That of the first term."""
        return self.terms[0].max_distance if self.terms else None

    def with_peer_limit(self, max_distance: float | None) -> "Nearness":
        """The same, but for the limit of every term about peers."""
        terms = [
            replace(each, max_distance=max_distance) if isinstance(each, NearPeers) else each for each in self.terms
        ]
        return Nearness(tuple(terms), self.metric)

    def without_peer_term(self) -> "Nearness":
        """The same without any term about peers."""
        return Nearness(tuple(term for term in self.terms if not isinstance(term, NearPeers)), self.metric)


class TopologyAntiAffinity(Struct, frozen=True, cache_hash=True):
    labels: tuple[tuple[str, str], ...] = ()
    """The pod keeps off nodes with any of these."""
    peer_keys: tuple[str, ...] = ()
    """For each of these, the pod keeps out of the domains that hold a peer."""


class Slice(Struct, frozen=True, cache_hash=True):
    """Ranks 0 to size - 1 share a domain of this node label, so do the next as many, and so on."""

    size: int
    key: str


class Shape(Struct, frozen=True, cache_hash=True):
    """The hard rules on where peers go that do not depend on distances, and the order of their ranks."""

    within: str | None = None
    """All peers are in one domain of this node label."""
    slices: tuple[Slice, ...] = ()
    """Narrowest first."""
    rank_by: tuple[str, ...] = ()
    """The pod labels that order the members. Without any, the known controllers' index labels do."""


class Lifetime(Struct, frozen=True, cache_hash=True):
    """What `run` does about a group over time."""

    patience_seconds: float | None = None
    disrupts_together: bool = False
    """True for `disruption: group`."""


class FaultCode(Enum):
    MALFORMED = auto()
    MISSPELT_LEVEL = auto()
    UNKNOWN_LEVEL = auto()
    NO_PEERS = auto()
    UNKNOWN_METRIC = auto()
    BROKEN_MATRIX = auto()
    """The annotations may be right, but the matrix that they need cannot be read."""
    FOREIGN_MARK = auto()
    """Another project's hard rule is malformed, or is one that kubenear does not implement."""
    MISSING_OBJECT = auto()
    """The PodGroup or the workload that says what the group is has not been seen."""


class TopologyFault(Struct, frozen=True, cache_hash=True):
    """Why a pod's topology annotations cannot be used."""

    code: FaultCode
    annotation: str
    """Without its prefix. Empty if no annotation of ours is at fault; `problem` is then the whole message."""
    problem: str
    fix: str
    continues_name: bool = False
    """True if `problem` goes on from the annotation's name as one sentence."""

    @property
    def message(self) -> str:
        if not self.annotation:
            return self.problem
        return f"{PREFIX}{self.annotation}{' ' if self.continues_name else ': '}{self.problem}; {self.fix}"


class TopologyAnnotations(Struct, frozen=True, cache_hash=True):
    """What a pod's own annotations say. Whether that suits the levels and the matrix is judged when it is placed.

    The engine asks `Cluster.groups` about a pod's group, since annotations are only one source of a group's spec.
    """

    nearness: Nearness = Nearness()
    anti_affinity: TopologyAntiAffinity = TopologyAntiAffinity()
    group: str | None = None
    group_size: int | None = None
    fault: TopologyFault | None = None
    group_by: tuple[str, ...] = ()
    size_is_auto: bool = False
    is_outside: bool = False
    """True for `affinity: none`: a member of the all-or-nothing, but outside the group's distances and shape."""
    shape: Shape = Shape()
    lifetime: Lifetime = Lifetime()
    expected_runtime_seconds: float | None = None
    marks: Labels = NO_LABELS
    """Other projects' annotations about groups and topology, as they were written."""
    is_late: bool = False
    """A planned pod that its controller makes only once others have a node, or run."""
    near: NearCalls | None = None
    """With it, `nearness` has no terms of the pod's own."""

    # The fields below are worked out from the marks and the pod's labels, by `manifests.readers.marks.with_group`.
    group_scope: str = ""
    group_labels: tuple[tuple[str, str], ...] = ()
    """As the `scope` and the `labels` of the group's PeerSetKey."""
    declared_by: GroupReference | None = None
    sized_by: GroupReference | None = None
    joins_other_role: bool = False
    """Whether the group holds the pods of one more template than the one that `sized_by` names."""
    role: str = ""
    """Its task or subgroup in its PodGroup."""
    without_marks: "TopologyAnnotations | None" = None
    """What our annotations alone say, if other projects' marks add to that."""

    @property
    def own(self) -> "TopologyAnnotations":
        """Without anything that other projects' marks say."""
        return self.without_marks or self

    @property
    def may_have_size(self) -> bool:
        """Whether it states a size, or refers to an object that can."""
        return bool(self.group_size or self.sized_by or self.declared_by)

    @property
    def has_hard_shape(self) -> bool:
        return not self.is_outside and bool(self.shape.within or self.shape.slices)

    @property
    def refers_to_peers(self) -> bool:
        return bool(self.nearness.to_peers or self.anti_affinity.peer_keys) or self.has_hard_shape

    @property
    def binds_peers(self) -> bool:
        """Whether these annotations, on a placed pod, restrict where its peers may go."""
        if self.fault:
            return False
        limits = (term.max_distance for term in self.nearness.terms if isinstance(term, NearPeers))
        return bool(self.anti_affinity.peer_keys) or self.has_hard_shape or any(limit is not None for limit in limits)


NO_ANNOTATIONS = TopologyAnnotations()


class GroupSpec(Struct, frozen=True, cache_hash=True):
    """What a group asks for as a whole."""

    size: int | None = None
    """So many members are placed together, or none is. With None they are placed one by one."""
    nearness: Nearness = Nearness()
    shape: Shape = Shape()
    lifetime: Lifetime = Lifetime()
    minimums: Minimums = Minimums()


class WorkloadSize(Struct, frozen=True):
    """What `group-size: auto` stands for in the pods of one workload."""

    kind: GroupKind
    namespace: str
    name: str
    size: int
    """How many pods its controller makes before any of them has to run. For a LeaderWorkerSet, in one replica."""
    parts: tuple[tuple[str, int], ...] = ()
    """How many pods each of its templates makes, by the value of the label that names the template on its pods."""
    active_deadline_seconds: int | None = None


class DeclaredGroup(Struct, frozen=True):
    """A group's spec that comes from an object of its own, and so may arrive after the members or change."""

    kind: GroupKind
    namespace: str
    name: str
    spec: GroupSpec
    parts: tuple[tuple[str, GroupSpec], ...] = ()
    """For an object that declares several groups, each one's name and spec."""
    refusals: tuple[Refusal, ...] = ()
    fault: str = ""
    """Why it cannot be read. Its members are then not placed."""


def plain_number(distance: float) -> int | float:
    """2 rather than 2.0, for output."""
    return int(distance) if distance < 1e15 and distance == int(distance) else distance
