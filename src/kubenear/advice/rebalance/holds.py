"""The taint that keeps other pods out of freed room. Every scheduler heeds it."""

import re
from zlib import crc32

from msgspec.structs import replace

from kubenear.engine.state.cluster import Cluster
from kubenear.model.node import Effect, Taint
from kubenear.model.pod import Pod

HOLD_KEY = "rebalance.kubenear/held-for"
STEERING = Taint(HOLD_KEY, "other-pods", Effect.PREFER_NO_SCHEDULE)
"""For the nodes that a scheduler which ignores the annotations should not give a replacement."""


def hold_for(workload: str) -> Taint:
    """Its value names the workload, so that a toleration left on one workload's pods is of no use against another's."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", workload.rpartition("/")[2])[:50].strip("-")
    return Taint(HOLD_KEY, f"{name}-{crc32(workload.encode()):08x}".lstrip("-"), Effect.NO_SCHEDULE)


def ignores_holds(pod: Pod) -> bool:
    """Whether the pod tolerates the taint, whatever its value."""
    return any(each.tolerates(Taint(HOLD_KEY, "any", Effect.NO_SCHEDULE)) for each in pod.spec.tolerations)


def lift_holds(cluster: Cluster) -> list[str]:
    """Take the taint off the model's nodes, and return their names."""
    held = [node for node in cluster.nodes.nodes if any(each.key == HOLD_KEY for each in node.taints)]
    for node in held:
        cluster.set_node(node.name, replace(node, taints=tuple(each for each in node.taints if each.key != HOLD_KEY)))
    return [node.name for node in held]
