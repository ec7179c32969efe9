"""What the `topology` commands return. Field names are the keys of the JSON output."""

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic, Severity


class Hop(Struct, frozen=True):
    source: str
    target: str
    distance: float


class Derivation(Struct, frozen=True, kw_only=True):
    """A distance, and where it comes from."""

    source: str
    target: str
    level: str | None
    metric: str | None
    """None for a label distance."""
    matrix_version: str | None
    distance: float | None
    rule: int | None
    """The number of the rule in the manual. None for a label distance."""
    reason: str
    path: tuple[Hop, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return self.distance is not None


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    message: str
    subjects: tuple[str, ...]
    """All the nodes, names or pods that it is about. The message names only the first few."""


class DistanceChange(Struct, frozen=True):
    """What a new matrix changes for a running pod."""

    pod: str
    node: str
    old_distance: float | None
    new_distance: float | None
    old_breach: str | None
    new_breach: str | None


class TopologyCheck(Struct, frozen=True, kw_only=True):
    matrix_version: str | None
    node_count: int
    findings: tuple[Finding, ...]
    old_version: str | None = None
    changes: tuple[DistanceChange, ...] | None = None
    """None unless there is an old matrix to compare with."""
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return all(each.severity == "note" for each in self.findings)


class Branch(Struct, frozen=True):
    """A domain, a node, or the whole cluster."""

    level: str | None
    """None for the cluster and for a node."""
    name: str | None
    """None for the nodes that are in no domain of the level."""
    nodes: int
    cordoned: int
    allocatable: dict[str, int | None]
    free: dict[str, int | None]
    """CPU is in thousandths, and None is no limit. Devices go by their driver."""
    groups: dict[str, int]
    """How many members each has here."""
    children: "tuple[Branch, ...]"
    unreachable: int = 0
    tainted: int = 0
    """A node counts as the first of cordoned, unreachable (or not ready) and tainted that it is."""
    set_apart: dict[str, int | None] = {}
    """The unused room of those nodes, which a pod without tolerations cannot get. It is not in `free`."""
    taints: dict[str, int] = {}
    """On how many of the tainted nodes each NoSchedule or NoExecute taint is."""

    @property
    def nodes_apart(self) -> int:
        return self.cordoned + self.unreachable + self.tainted


class PlacedGroup(Struct, frozen=True):
    """Where a group's placed members are."""

    group: str
    pods: int
    level: str
    domains: tuple[str, ...]
    diameter: float | None


class HeatMap(Struct, frozen=True):
    level: str
    metric: str | None
    domains: tuple[str, ...]
    families: tuple[int, ...]
    """Each domain's row and column of `distances`. That of two different domains of one family is on its diagonal."""
    distances: tuple[tuple[float | None, ...], ...]


class Overview(Struct, frozen=True, kw_only=True):
    matrix_version: str | None
    levels: tuple[str, ...]
    resources: tuple[str, ...]
    tree: Branch
    groups: tuple[PlacedGroup, ...]
    heat_maps: tuple[HeatMap, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return True
