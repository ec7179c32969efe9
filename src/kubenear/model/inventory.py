"""Everything that a decision can depend on, as plain values."""

from msgspec import Struct

from kubenear.model.calls import Routing
from kubenear.model.devices import DeviceObject
from kubenear.model.labels import Labels, Selector
from kubenear.model.network import DeclaredGroup, Matrix, WorkloadSize
from kubenear.model.node import Node
from kubenear.model.node_pools import NodeSource
from kubenear.model.pod import Pod
from kubenear.model.quantity import Share
from kubenear.model.release import DEFAULT_RELEASE, Release
from kubenear.model.storage import StorageObject


class Namespace(Struct, frozen=True):
    name: str
    labels: Labels


class SpreadSelector(Struct, frozen=True):
    """A Service or a controller. Its selector says which pods kube-scheduler spreads by default."""

    kind: str
    namespace: str
    name: str
    selector: Selector
    routing: Routing = Routing.ANYWHERE
    """How a Service routes calls to its pods."""


class BudgetStatus(Struct, frozen=True):
    """What the disruption controller has written on a budget. The eviction API goes by this alone."""

    spare_pods: int
    """How many more pods are healthy than must be. It is negative if too few are, and 0 after a failed sync."""
    expects_no_pods: bool
    desires_no_pods: bool
    sync_failure: str
    """Why the controller could not work the budget out. Empty if it could."""


class DisruptionBudget(Struct, frozen=True, cache_hash=True):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector | None
    allowed: int
    disrupted: frozenset[str]
    """Pods whose disruption is already counted."""
    status: BudgetStatus | None = None
    """None if no controller has written one."""
    min_available: Share | None = None
    max_unavailable: Share | None = None
    frees_unready: bool = False
    """Whether a pod that is not ready may always be evicted."""


ClusterObject = (
    Namespace | SpreadSelector | DisruptionBudget | DeclaredGroup | WorkloadSize | StorageObject | DeviceObject
)
"""The objects around nodes and pods that a decision can depend on."""


class Inventory(Struct):
    nodes: list[Node] = []
    pods: list[Pod] = []
    """In input order, placed or not."""
    objects: list[ClusterObject] = []
    matrix: Matrix | None = None
    release: Release = DEFAULT_RELEASE
    self_bound: tuple[Pod, ...] = ()
    """Those of `pods` that a workload has yet to make, from a template that sets nodeName."""
    node_sources: tuple[NodeSource, ...] = ()
