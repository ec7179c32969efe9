"""The network as users describe it: the distance matrix, and what a pod's annotations ask for."""

from msgspec import Struct

from kubenear.model.labels import HOSTNAME, REGION, ZONE

PREFIX = "scheduler.topology/"
PLACED_DISTANCE = f"{PREFIX}placed-distance"
PLACED_MATRIX_VERSION = f"{PREFIX}placed-matrix-version"
RACK = "node.topology/rack"
SWITCH = "node.topology/switch"
DEFAULT_LEVELS = (REGION, ZONE, RACK, SWITCH, HOSTNAME)
HOP_COUNT = "hop_count"
NETWORK_TOPOLOGY = "NetworkTopology"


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


class TopologyAnnotations(Struct, frozen=True, cache_hash=True):
    """A pod's topology annotations. Whether they suit the levels and the matrix is judged when it is placed."""

    anchors: tuple[tuple[str, str], ...] = ()
    """The KEY=VALUE items of `affinity`."""
    peer_level: str | None = None
    """The bare KEY of `affinity`."""
    max_distance: float | None = None
    avoid: tuple[tuple[str, str], ...] = ()
    """The KEY=VALUE items of `anti-affinity`."""
    apart: tuple[str, ...] = ()
    """The bare KEY items of `anti-affinity`."""
    metric: str | None = None
    group: str | None = None
    group_size: int | None = None
    fault: str | None = None
    """What is wrong with the annotations, and how to mend it."""

    @property
    def near_peers(self) -> str | None:
        """The level at which the distance to peers is measured, if it is."""
        if self.peer_level is None and self.max_distance is not None and not self.anchors:
            return RACK
        return self.peer_level

    @property
    def measures(self) -> bool:
        return bool(self.anchors or self.near_peers)

    @property
    def binds_peers(self) -> bool:
        """Whether these rules, on a placed pod, restrict where its peers may go."""
        return not self.fault and bool(self.apart or (self.near_peers and self.max_distance is not None))


NO_ANNOTATIONS = TopologyAnnotations()


def plain_number(distance: float) -> int | float:
    """2 rather than 2.0, for output."""
    return int(distance) if distance < 1e15 and distance == int(distance) else distance
