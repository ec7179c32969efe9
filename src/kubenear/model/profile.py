"""Which plugins run, and with which weights and arguments."""

from enum import StrEnum

from msgspec import Struct

from kubenear.model.affinity import NodeAffinity, Spread
from kubenear.model.network import NETWORK_TOPOLOGY
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.model.quantity import CPU, MEMORY, Amounts

PREFILTERS = ("NodeAffinity", "VolumeRestrictions", "VolumeBinding", "VolumeZone")
"""The plugins whose first phase decides something by itself."""

FILTERS = (
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    NETWORK_TOPOLOGY,
)
"""In kube-scheduler's order, which decides the reason that a node reports."""

WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodeResourcesFit": 1,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
}

SCORE_NAMES = {
    "TaintToleration": "PreferNoSchedule taints",
    "NodeAffinity": "preferred node affinity",
    "NodeResourcesFit": "free resources",
    "PodTopologySpread": "spread",
    "InterPodAffinity": "preferred pod affinity",
    "NodeResourcesBalancedAllocation": "balance",
    "ImageLocality": "images",
}
"""What each score is about, for people."""

CPU_AND_MEMORY: Amounts = ((CPU, 1), (MEMORY, 1))


class Strategy(StrEnum):
    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"
    RATIO = "RequestedToCapacityRatio"


class Profile(Struct, frozen=True, eq=False):
    """One profile of a KubeSchedulerConfiguration. Compared by identity, so that it is a cheap cache key."""

    scheduler_name: str = DEFAULT_SCHEDULER
    prefilters: tuple[str, ...] = PREFILTERS
    filters: tuple[str, ...] = FILTERS
    weights: tuple[tuple[str, int], ...] = tuple(WEIGHTS.items())
    honor_gates: bool = True
    preempts: bool = True
    strategy: Strategy = Strategy.LEAST_ALLOCATED
    scored_resources: Amounts = CPU_AND_MEMORY
    shape: tuple[tuple[int, int], ...] = ()
    """RequestedToCapacityRatio's points: utilisation from 0 to 100, score from 0 to 10."""
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()
    balanced_resources: tuple[str, ...] = (CPU, MEMORY)
    added_affinity: NodeAffinity = NodeAffinity()
    default_spread: tuple[Spread, ...] | None = None
    """None means the system defaults."""
    hard_pod_affinity_weight: int = 1
    ignore_existing_preferences: bool = False
