"""Which pods and which other workloads belong to each workload."""

from collections import defaultdict
from collections.abc import Iterable

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import owner_identity, possible_parents
from kubenear.model.identity import Identity
from kubenear.model.labels import Labels, Operator, Selector
from kubenear.model.pod import Owner, Pod

_Label = tuple[str, str]


class Families:
    def __init__(self, workloads: Iterable[Workload], pods: Iterable[Pod]) -> None:
        self._workloads = {each.identity: each for each in workloads}
        self.children: defaultdict[Identity, list[Workload]] = defaultdict(list)
        for workload in self._workloads.values():
            if workload.owner:
                self.children[owner_identity(workload.owner, workload.namespace)].append(workload)

        self._members: defaultdict[Identity, list[Pod]] = defaultdict(list)
        self._orphans: defaultdict[tuple[str, Labels], list[Pod]] = defaultdict(list)
        ancestors: dict[tuple[Owner, str], list[Identity]] = {}
        for pod in pods:
            if pod.owner is None:
                self._orphans[pod.namespace, pod.labels].append(pod)
                continue
            key = pod.owner, pod.namespace
            if key not in ancestors:
                ancestors[key] = self._ancestors(*key)
            for identity in ancestors[key]:
                self._members[identity].append(pod)

        self._label_sets: defaultdict[tuple[str, _Label | None], list[Labels]] = defaultdict(list)
        """The orphans' label sets in each namespace: under each of their labels, and all of them under None."""
        for namespace, labels in self._orphans:
            for label in (None, *labels.items()):
                self._label_sets[namespace, label].append(labels)

    def _ancestors(self, owner: Owner, namespace: str) -> list[Identity]:
        """A pod's owner, and that owner's."""
        identity = owner_identity(owner, namespace)
        workload = self._workloads.get(identity)
        if workload is None:
            parents = possible_parents(owner, namespace)
            return [identity, *(parent for controller, parent in parents if controller.scales_children)]
        return [identity, owner_identity(workload.owner, namespace)] if workload.owner else [identity]

    def is_managed(self, workload: Workload) -> bool:
        """Whether another workload of the input sets this one's replicas, as a Deployment sets a ReplicaSet's."""
        if workload.owner is None:
            return False
        parent = self._workloads.get(owner_identity(workload.owner, workload.namespace))
        return parent is not None and parent.controller.scales_children

    def pods(self, workload: Workload) -> list[Pod]:
        """The pods that it owns, itself or through a child, and then those without an owner that it would adopt."""
        owned = self._members[workload.identity]
        selector = workload.controller.adoption_selector(workload)
        if selector is None or not selector.requirements:
            return owned
        return owned + self._orphans_matching(workload.namespace, selector)

    def _orphans_matching(self, namespace: str, selector: Selector) -> list[Pod]:
        required: list[_Label] = [
            (each.key, each.values[0])
            for each in selector.requirements
            if each.operator is Operator.IN and len(each.values) == 1
        ]
        candidates = min((self._label_sets[namespace, label] for label in (None, *required)), key=len)
        return [pod for labels in candidates if selector.matches(labels) for pod in self._orphans[namespace, labels]]
