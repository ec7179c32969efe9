"""Which pods and which other workloads belong to each workload."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import owner_identity, possible_parents
from kubenear.model.identity import Identity
from kubenear.model.labels import Labels, Operator, Selector
from kubenear.model.pod import Owner, Pod

_Label = tuple[str, str]


def lineage(workload: Workload, workloads: Mapping[Identity, Workload]) -> list[Workload]:
    """The workload, its owner, that one's owner and so on, as far as they are among `workloads`."""
    chain = {workload.identity: workload}
    while workload.owner:
        identity = owner_identity(workload.owner, workload.namespace)
        if identity in chain or identity not in workloads:
            break
        workload = chain[identity] = workloads[identity]
    return list(chain.values())


class MemberLabels:
    """Finds the workloads whose `member_labels` a pod has. It needs none of the objects between them and the pod."""

    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._by_first: defaultdict[tuple[str, str, str], list[tuple[dict[str, str], Workload]]] = defaultdict(list)
        for workload in workloads:
            for labels in workload.member_labels:
                key, value = next(iter(labels.items()))
                self._by_first[workload.namespace, key, value].append((labels, workload))
        self._keys = sorted({key for _, key, _ in self._by_first})

    def workloads_of(self, pod: Pod) -> list[Workload]:
        found = []
        for key in self._keys:
            for labels, workload in self._by_first.get((pod.namespace, key, pod.labels.get(key, "")), ()):
                if labels.items() <= pod.labels.items():
                    found.append(workload)
        return found


class Families:
    def __init__(self, workloads: Iterable[Workload], pods: Iterable[Pod]) -> None:
        self._workloads = {each.identity: each for each in workloads}
        self._labelled = MemberLabels(self._workloads.values())
        self._managed_by_labels: set[Identity] = set()
        """The workloads whose owner is missing, but whose pods are those of a workload above that owner."""
        self.children: defaultdict[Identity, list[Workload]] = defaultdict(list)
        for workload in self._workloads.values():
            if workload.owner:
                self.children[self._parent(workload, workload.owner)].append(workload)

        self._members: defaultdict[Identity, list[Pod]] = defaultdict(list)
        self._orphans: defaultdict[tuple[str, Labels], list[Pod]] = defaultdict(list)
        self._by_labels: defaultdict[Identity, list[Pod]] = defaultdict(list)
        ancestors: dict[tuple[Owner, str], list[Identity]] = {}
        for pod in pods:
            for workload in self._labelled.workloads_of(pod):
                self._by_labels[workload.identity].append(pod)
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

    def _parent(self, workload: Workload, owner: Owner) -> Identity:
        identity = owner_identity(owner, workload.namespace)
        if identity in self._workloads or workload.controller.has_roles:
            return identity
        for above in self._labelled.workloads_of(workload.template):
            if above.roles:
                self._managed_by_labels.add(workload.identity)
                return above.identity
        return identity

    def _ancestors(self, owner: Owner, namespace: str) -> list[Identity]:
        """A pod's owner, that owner's, and so on."""
        identity = owner_identity(owner, namespace)
        workload = self._workloads.get(identity)
        if workload is None:
            parents = possible_parents(owner, namespace)
            return [identity, *(parent for controller, parent in parents if controller.scales_children)]
        chain = [each.identity for each in lineage(workload, self._workloads)]
        top = self._workloads[chain[-1]]
        return list(dict.fromkeys([*chain, owner_identity(top.owner, namespace)])) if top.owner else chain

    def is_managed(self, workload: Workload) -> bool:
        """Whether another workload of the input sets this one's replicas, as a Deployment sets a ReplicaSet's."""
        if workload.owner is None:
            return False
        if workload.identity in self._managed_by_labels:
            return True
        parent = self._workloads.get(owner_identity(workload.owner, workload.namespace))
        return parent is not None and parent.controller.scales_children

    def has_parent(self, workload: Workload) -> bool:
        """Whether its owner is a workload of the input."""
        return len(lineage(workload, self._workloads)) > 1

    def is_below(self, workload: Workload, identities: Container[Identity]) -> bool:
        """Whether it belongs, directly or not, to one of these workloads that is of a kind with roles."""
        parents = lineage(workload, self._workloads)[1:]
        return any(each.controller.has_roles and each.identity in identities for each in parents)

    def pods(self, workload: Workload) -> list[Pod]:
        """The pods that it owns, itself or through a child, and then those without an owner that it would adopt."""
        owned = self._members[workload.identity]
        if workload.member_labels:
            return list({id(pod): pod for pod in (*owned, *self._by_labels[workload.identity])}.values())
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
