"""The pods that each workload lacks, made as its controller would make them."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Reconciliation, Workload
from kubenear.manifests.controllers.families import Families
from kubenear.manifests.controllers.naming import PodNames
from kubenear.manifests.controllers.pod_webhooks import after_webhooks
from kubenear.manifests.readers.marks import with_group
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.inventory import ClusterObject, SpreadSelector
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.storage import Claim


class Expansion:
    def __init__(self, families: Families, pods: Iterable[Pod], daemon_nodes: Callable[[PodSpec], list[str]]) -> None:
        self._families = families
        self._daemon_nodes = daemon_nodes
        self._names = PodNames({(pod.namespace, pod.name) for pod in pods})
        self.spread_selectors: list[SpreadSelector] = []
        """Those of the ReplicaSets that controllers would make."""
        self.claims: list[Claim] = []
        """The claims that controllers would make for the new pods, unless they exist."""
        self.objects: list[ClusterObject] = []
        """The workloads' sizes, and the PodGroups that controllers would make unless they exist."""
        self._last: Reconciliation | None = None

    @property
    def spec_path(self) -> FieldPath:
        """That of the template from which the last pod was made, or was to be."""
        assert self._last is not None
        return self._last.spec_path

    def reserve_names(self, workload: Workload) -> None:
        """Keep the names that this workload's pods must have from another workload of the same name."""
        self._names.reserved.update((workload.namespace, name) for name in workload.controller.stable_names(workload))

    def missing_pods(self, workload: Workload, admit: Callable[[Pod], Pod], template_changed: bool) -> Iterator[Pod]:
        """With `template_changed`, the pods that the workload has do not count, since they are to be replaced."""
        self.objects += [each for each in workload.objects if not isinstance(each, Claim)]
        if workload.suspended or workload.managed_by or self._families.is_managed(workload):
            return
        self.claims += [each for each in workload.objects if isinstance(each, Claim)]
        known = [] if template_changed else self._families.pods(workload)
        state = self._last = Reconciliation(
            living=[pod for pod in known if not (pod.finished or pod.terminating)],
            succeeded=[pod for pod in known if pod.succeeded],
            children=self._families.children[workload.identity],
            template_changed=template_changed,
            names=self._names,
            admit=admit,
            daemon_nodes=self._daemon_nodes,
            claims=self.claims,
            spread_selectors=self.spread_selectors,
            objects=self.objects,
            spec_path=workload.spec_path,
        )
        for pod in workload.controller.missing_pods(workload, state):
            self._names.taken.add((pod.namespace, pod.name))
            if pod.spec.volumes:
                self.claims.extend(ephemeral_claims(pod))
            yield with_group(after_webhooks(pod))


def ephemeral_claims(pod: Pod) -> list[Claim]:
    """The claims that the ephemeral volume controller would make for the pod."""
    if pod.spec.volumes is None:
        return []
    return [
        replace(mount.template, namespace=pod.namespace, name=name, owner_pod=pod.name)
        for mount, name in zip(pod.spec.volumes.mounts, pod.claims, strict=True)
        if mount.template
    ]
