"""Finds the placed pods that may be other revisions of a pod's Deployment, without a scan."""

from collections.abc import Hashable

from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.engine.state.pods import PlacedPods
from kubenear.model.labels import TEMPLATE_HASH
from kubenear.model.pod import Pod


def _deployment_of(pod: Pod) -> Hashable:
    """Equal for the pods of one Deployment, and None for a pod of none. Pods without owners are told by labels."""
    if pod.owner:
        return (pod.namespace, pod.owner.deployment) if pod.owner.deployment else None
    if TEMPLATE_HASH not in pod.labels:
        return None
    return pod.namespace, frozenset(item for item in pod.labels.items() if item[0] != TEMPLATE_HASH)


class PodsByDeployment(IncrementalState):
    """It holds no rows, so it outlasts an epoch."""

    def __init__(self, pods: PlacedPods) -> None:
        super().__init__(pods.journal)
        self._pods = pods

    def rebuild(self) -> None:
        self._by_deployment: dict[Hashable, dict[str, Pod]] = {}
        self.follow([(pod, None, 1) for pod in self._pods.by_key.values()])
        self.rebuild_after = len(self._pods.by_key)

    def follow(self, changes: list[PodChange]) -> None:
        for pod, _, sign in changes:
            deployment = _deployment_of(pod)
            if deployment is None:
                continue
            if sign > 0:
                self._by_deployment.setdefault(deployment, {})[pod.key] = pod
            else:
                self._by_deployment[deployment].pop(pod.key, None)

    def sharing_with(self, pod: Pod) -> list[Pod]:
        """The placed pods of this one's Deployment, of any revision and terminating or not, by node and then key."""
        deployment = _deployment_of(pod)
        if deployment is None:
            return []
        self.sync()
        return sorted(self._by_deployment.get(deployment, {}).values(), key=lambda each: (each.node, each.key))
