"""Taints that say that a node is still starting, or is being removed. They reserve it for nobody."""

import re
from functools import lru_cache
from typing import NamedTuple

from kubenear.model.node import Effect, Node, Taint


class Transition(NamedTuple):
    """What a taint says of its node."""

    is_leaving: bool
    """False if it is starting."""
    meaning: str
    """A clause that says who set the taint or will remove it, and what to check."""

    @property
    def state(self) -> str:
        return "being removed" if self.is_leaving else "still starting"


def _starting(who: str) -> Transition:
    return Transition(False, f"{who} removes that taint once it has set the node up; if it stays, check that it runs")


def _leaving(why: str) -> Transition:
    return Transition(True, f"{why}, so a pod that tolerated the taint would be lost with the node")


_KARPENTER_DISRUPTS = _leaving("Karpenter is deleting or replacing it")
_BY_KEY = {
    "node.cloudprovider.kubernetes.io/uninitialized": _starting("the cloud controller manager"),
    "node.cluster.x-k8s.io/uninitialized": _starting("Cluster API's controller"),
    "karpenter.sh/unregistered": _starting("Karpenter"),
    "node.cilium.io/agent-not-ready": _starting("Cilium's agent"),
    "cni.istio.io/not-ready": _starting("Istio's CNI agent"),
    "node.cloudprovider.kubernetes.io/shutdown": _leaving("its machine is shut down"),
    "ToBeDeletedByClusterAutoscaler": _leaving("the cluster autoscaler is deleting it"),
    "karpenter.sh/disrupted": _KARPENTER_DISRUPTS,
    "karpenter.sh/disruption": _KARPENTER_DISRUPTS,
    "cloud.google.com/impending-node-termination": _leaving("its machine is about to stop"),
}
_STARTING_KEY = re.compile(
    r"^(startup|ignore)-taint\.cluster-autoscaler\.|^readiness\.k8s\.io/"
    r"|(^|[-/.])(not-?ready|uninitiali[sz]ed|initiali[sz]ing|startup)($|[-/.])",
    re.IGNORECASE,
)
_LEAVING_KEY = re.compile(
    r"^aws-node-termination-handler/|(^|[-/.])(draining|terminating|deleting|decommission(ed|ing)?)$", re.IGNORECASE
)


@lru_cache(maxsize=1024)
def transition_of(taint: Taint) -> Transition | None:
    """None for any other taint, and for those of a node's conditions, which `Taint.condition` tells."""
    if taint.condition or taint.effect is Effect.PREFER_NO_SCHEDULE:
        return None
    if known := _BY_KEY.get(taint.key):
        return known
    if _STARTING_KEY.search(taint.key):
        owner, _, name = taint.key.partition("/")
        return _starting(f"the node plugin of {owner}" if name and ".csi." in owner else "an agent on the node")
    return _leaving("by the taint's name it is being taken out of service") if _LEAVING_KEY.search(taint.key) else None


def transition_of_node(node: Node) -> Transition | None:
    """That a node is leaving counts for more than that it is starting."""
    return max(filter(None, map(transition_of, node.taints)), key=lambda each: each.is_leaving, default=None)


def is_starting(node: Node) -> bool:
    transition = transition_of_node(node)
    return transition is not None and not transition.is_leaving


def reserves(taint: Taint) -> bool:
    """Whether the taint keeps its node for some pods, and does not only tell the node's state."""
    return not (taint.condition or transition_of(taint))
