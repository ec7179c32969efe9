"""The entry point of this package: what would keep a pod from starting on the node that a scheduler gives it."""

from kubenear.advice.starting.disks import attached_elsewhere
from kubenear.advice.starting.obstacle import Obstacle
from kubenear.advice.starting.platform import on_platform
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod


def obstacles(cluster: Cluster, pod: Pod, node_name: str, as_written: Pod | None = None) -> list[Obstacle]:
    """All that would or might keep the pod from starting on that node, the certain ones first. Nothing is changed.

    The pod need not be placed yet. If it has been edited, `as_written` is the pod before that: a selector for an
    operating system or an architecture tells what its images are built for, even once it has been dropped.
    """
    node = cluster.nodes.get(node_name)
    if node is None:
        return []
    found = [*on_platform(cluster, pod, node, as_written or pod), *attached_elsewhere(cluster, pod, node_name)]
    return sorted(found, key=lambda each: (not each.certain, each.is_guess))


def why_not_start(cluster: Cluster, pod: Pod, node_name: str) -> Obstacle | None:
    """The first of `obstacles`, if it is certain."""
    return next((each for each in obstacles(cluster, pod, node_name) if each.certain), None)
