"""Where more nodes can come from."""

from msgspec import Struct

from kubenear.model.identity import GroupKind
from kubenear.model.labels import Labels, Requirement
from kubenear.model.node import Taint

NODE_POOL = GroupKind("karpenter.sh", "NodePool")
NODE_POOL_LABEL = "karpenter.sh/nodepool"


class NodePool(Struct, frozen=True):
    """A NodePool of Karpenter."""

    name: str
    labels: Labels
    """Those that each of its nodes has, Karpenter's own included."""
    requirements: tuple[Requirement, ...]
    taints: tuple[Taint, ...]
    startup_taints: tuple[Taint, ...]
    """A pod need not tolerate these to get a node."""
    limits: dict[str, int]
    """On the capacity of all its nodes, in scheduler units. The key `nodes` limits their number."""
    used: dict[str, int] | None
    """What counts against the limits. None if it has no status."""
    weight: int
    provider: str
    """The API group of its node class."""
    inactive: str
    """Why Karpenter adds no node to it for any pod, as a clause. Empty if it does."""


class NodesLike(Struct, frozen=True):
    """The user's word that copies of a node can be added, as the Cluster Autoscaler adds them to a node group."""

    node: str
    most: int | None = None


NodeSource = NodePool | NodesLike
