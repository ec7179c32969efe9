"""The network as users describe it: the distance matrix, and what a pod's annotations ask for."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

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
        """The same, but for the limit of `to_peers`."""
        changed = self.to_peers
        terms = (replace(term, max_distance=max_distance) if term is changed else term for term in self.terms)
        return Nearness(tuple(terms), self.metric)

    def without_peer_term(self) -> "Nearness":
        """The same without `to_peers`. Any later term about peers stays."""
        dropped = self.to_peers
        return Nearness(tuple(term for term in self.terms if term is not dropped), self.metric)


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


class TopologyFault(Struct, frozen=True, cache_hash=True):
    """Why a pod's topology annotations cannot be used."""

    code: FaultCode
    annotation: str
    """Without its prefix. Empty for a broken matrix."""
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

    @property
    def refers_to_peers(self) -> bool:
        return bool(self.nearness.to_peers or self.anti_affinity.peer_keys)

    @property
    def binds_peers(self) -> bool:
        """Whether these annotations, on a placed pod, restrict where its peers may go."""
        if self.fault:
            return False
        limits = (term.max_distance for term in self.nearness.terms if isinstance(term, NearPeers))
        return bool(self.anti_affinity.peer_keys) or any(limit is not None for limit in limits)


NO_ANNOTATIONS = TopologyAnnotations()


class GroupSpec(Struct, frozen=True, cache_hash=True):
    """What a group asks for as a whole."""

    size: int | None = None
    """So many members are placed together, or none is. With None they are placed one by one."""
    nearness: Nearness = Nearness()
    shape: Shape = Shape()
    lifetime: Lifetime = Lifetime()


class WorkloadSize(Struct, frozen=True):
    """What `group-size: auto` stands for in the pods of one workload."""

    kind: GroupKind
    namespace: str
    name: str
    size: int
    """How many pods its controller makes before any of them has to run."""


class DeclaredGroup(Struct, frozen=True):
    """A group's spec that comes from an object of its own, and so may arrive after the members or change."""

    namespace: str
    name: str
    spec: GroupSpec


def plain_number(distance: float) -> int | float:
    """2 rather than 2.0, for output."""
    return int(distance) if distance < 1e15 and distance == int(distance) else distance
