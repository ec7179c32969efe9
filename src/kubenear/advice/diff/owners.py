"""The object under which a pod is reported."""

from kubenear.advice.context import AdviceContext
from kubenear.manifests.controllers.registry import scaling_owner
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Owner, Pod


class TopOwners:
    def __init__(self, context: AdviceContext) -> None:
        self._context = context
        self._known: dict[tuple[str, Owner], str] = {}

    def of(self, pod: Pod) -> str:
        """The pod's workload, or the pod itself if it has none, as `Kind/namespace/name`."""
        if pod.owner is None:
            adopter = self._context.workload_of(pod)
            return str(adopter.identity if adopter else Identity(POD, pod.namespace, pod.name))
        key = pod.namespace, pod.owner
        if key not in self._known:
            workload = self._context.workload_of(pod)
            self._known[key] = str(workload.identity if workload else scaling_owner(pod.owner, pod.namespace))
        return self._known[key]
