"""What becomes of a whole workload after a change."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.model.pod import Pod


class Hazard(NamedTuple):
    """Why a pod should not be sent to the node that it would get."""

    summary: str
    is_certain: bool = True
    node: str = ""


class Forecast(Struct, frozen=True, kw_only=True):
    """The state in which a workload's controller and the scheduler come to rest."""

    replicas: int
    running: int
    """How many pods have a node, of whichever template."""
    waiting: int
    """How many pods that are wanted have none, or have not been made."""
    placed: Sequence[Pod] = ()
    """The pods that got a node on the way, in that order."""
    old_left: int = 0
    """How many running pods of an earlier template a stalled rollout leaves."""
    down: Sequence[Pod] = ()
    """As many of the pods that ran before as are missing at the worst moment."""
    evicted: Sequence[Pod] = ()
    """The pods of other workloads that are preempted."""
    deleted: Sequence[Pod] = ()
    """The pods that somebody has to delete, since their controller would not replace them."""
    hazard: Hazard | None = None
    """What keeps one of `placed` from starting, given the other pods at that time."""

    @property
    def updated(self) -> int:
        """How many of the running pods are not waiting to be replaced."""
        return self.running - self.old_left

    @property
    def is_complete(self) -> bool:
        return not (self.waiting or self.old_left or self.hazard)

    def harms(self, before: "Forecast") -> bool:
        """Whether fewer pods run than `before`, in the workload or in the whole cluster."""
        return self.running < before.running or self.running - len(self.evicted) < before.running - len(before.evicted)

    def helps(self, before: "Forecast") -> bool:
        """Whether more pods run than `before` or, failing that, none is left waiting."""
        return self.running > before.running or not (self.waiting or self.old_left)

    def node_for(self, pod: Pod, before: "Forecast", alone: str) -> str:
        """The node of the pod or of what takes its place. It is empty if the change does without the pod.

        `alone` is the node that it got when it was tried by itself, which stands if any replica gets that node.
        """
        if any(each.node == alone for each in self.placed):
            return alone
        if pod.belongs_to_node and (own := pinned_node(pod)):
            return own if any(each.node == own for each in self.placed) else ""
        if namesake := next((each for each in self.placed if each.key == pod.key), None):
            return namesake.node
        if not self.placed:
            return ""
        # Replicas are alike, so the first that would not have run stands for the pod.
        kept = self.running - len(self.placed)
        return self.placed[min(max(0, before.running - kept), len(self.placed) - 1)].node
