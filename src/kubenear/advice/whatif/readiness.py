"""Which workloads are left with no ready pod while some of their pods are being replaced."""

from collections.abc import Collection

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budget_status import is_ready
from kubenear.manifests.controllers.registry import scaling_owner
from kubenear.model.pod import Owner, Pod


class Readiness:
    """Knows each workload's pods by their keys, which their replacements keep."""

    def __init__(self, context: AdviceContext) -> None:
        self._context = context
        self._names: dict[tuple[str, Owner], str] = {}
        self._members: dict[str, list[str]] = {}
        pods = {pod.key: pod for pod in context.pods if pod.pending} | context.cluster.pods.by_key
        for key, pod in pods.items():
            if name := self._workload_name(pod):
                self._members.setdefault(name, []).append(key)

    def down_without(self, pods: Collection[Pod]) -> set[str]:
        """Name the workloads that have a ready pod among these, and no other in the cluster."""
        placed, gone = self._context.cluster.pods.by_key, {pod.key for pod in pods}

        def serves(key: str) -> bool:
            return key in placed and key not in gone and is_ready(placed[key])

        hit = {self._workload_name(pod) for pod in pods if is_ready(pod)}
        return {name for name in hit if name and not any(map(serves, self._members.get(name, ())))}

    def _workload_name(self, pod: Pod) -> str | None:
        """None for a pod of no workload, and for one that belongs to its node."""
        if pod.belongs_to_node:
            return None
        if pod.owner is None:
            adopter = self._context.workload_of(pod)
            return str(adopter.identity) if adopter else None
        key = pod.namespace, pod.owner
        if key not in self._names:
            workload = self._context.workload_of(pod)
            self._names[key] = str(workload.identity if workload else scaling_owner(pod.owner, pod.namespace))
        return self._names[key]
