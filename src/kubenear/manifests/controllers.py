"""The pods that each workload lacks, made as its controller would make them."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice

from msgspec.structs import replace

from kubenear.manifests.admission import NODE_LOST
from kubenear.manifests.readers.metadata import owner_of
from kubenear.manifests.readers.workloads import Workload
from kubenear.model.affinity import NodeTerm
from kubenear.model.inventory import SpreadSelector
from kubenear.model.labels import TEMPLATE_HASH, Labels, Operator, Requirement, Selector
from kubenear.model.node import Effect, Toleration
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.storage import Claim, Mount, Volumes

_Key = tuple[str, str, str]
_DAEMON_TAINTS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
_REVISION_HASH = "controller-revision-hash"


def key_of(workload: Workload) -> _Key:
    return workload.kind, workload.namespace, workload.name


def same_template(one: Workload, other: Workload) -> bool:
    def essence(workload: Workload) -> object:
        labels = {key: value for key, value in workload.template.labels.items() if not _is_generated(workload, key)}
        known = workload.fingerprint & one.fingerprint_mask & other.fingerprint_mask
        return known, replace(workload.template, labels=Labels(labels))

    return essence(one) == essence(other)


def _is_generated(workload: Workload, key: str) -> bool:
    return key == TEMPLATE_HASH or (workload.kind == "Job" and key.endswith(("controller-uid", "job-name")))


class Families:
    """Which pods and which other workloads belong to each workload."""

    def __init__(self, workloads: Iterable[Workload], pods: Iterable[Pod]) -> None:
        self._workloads = {key_of(each): each for each in workloads}
        self.children: defaultdict[_Key, list[Workload]] = defaultdict(list)
        self._members: defaultdict[_Key, list[Pod]] = defaultdict(list)
        self._orphans: defaultdict[tuple[str, Labels], list[Pod]] = defaultdict(list)
        for workload in self._workloads.values():
            if workload.owner:
                self.children[workload.owner.kind, workload.namespace, workload.owner.name].append(workload)
        for pod in pods:
            if pod.owner is None:
                self._orphans[pod.namespace, pod.labels].append(pod)
                continue
            key = pod.owner.kind, pod.namespace, pod.owner.name
            self._members[key].append(pod)
            parent = self._workloads[key].owner if key in self._workloads else None
            if parent:
                self._members[parent.kind, pod.namespace, parent.name].append(pod)
            elif key not in self._workloads and pod.owner.deployment:
                self._members["Deployment", pod.namespace, pod.owner.deployment].append(pod)
        # The orphans' label sets, under each of their labels and under None.
        self._label_sets: defaultdict[tuple[str, tuple[str, str] | None], list[Labels]] = defaultdict(list)
        for namespace, labels in self._orphans:
            for label in (None, *labels.items()):
                self._label_sets[namespace, label].append(labels)

    def is_managed(self, workload: Workload) -> bool:
        """Whether a Deployment of the input answers for this ReplicaSet's pods."""
        owner = workload.owner
        return (
            owner is not None
            and ("Deployment", workload.namespace, owner.name) in self._workloads
            and owner.kind == "Deployment"
        )

    def pods(self, workload: Workload) -> list[Pod]:
        """By owner, and then those without one by selector."""
        selector = workload.selector
        if selector is None and workload.kind == "Job":
            selector = Selector.of({"job-name": workload.name})
        found = self._members[key_of(workload)]
        if selector is None or not selector.requirements:
            return found
        exact = [(each.key, *each.values) for each in selector.requirements if each.operator is Operator.IN]
        choices = [None, *((label[0], label[1]) for label in exact if len(label) == 2)]
        likely = min((self._label_sets[workload.namespace, label] for label in choices), key=len)
        return found + [
            pod for labels in likely if selector.matches(labels) for pod in self._orphans[workload.namespace, labels]
        ]


class Expansion:
    def __init__(self, families: Families, pods: Iterable[Pod], daemon_nodes: Callable[[PodSpec], list[str]]) -> None:
        self._families, self._daemon_nodes = families, daemon_nodes
        self._taken = {(pod.namespace, pod.name) for pod in pods}
        self._reserved: set[tuple[str, str]] = set()
        self.spread_selectors: list[SpreadSelector] = []
        """The ReplicaSets that Deployments would make."""
        self.claims: list[Claim] = []
        """The claims that controllers would make for the new pods, unless they exist."""

    def lacking(self, workload: Workload, admit: Callable[[Pod], Pod], renewed: bool) -> Iterator[Pod]:
        """`renewed` says that the workload's pods have been removed, since its template has changed."""
        known = [] if renewed else self._families.pods(workload)
        living = [pod for pod in known if not (pod.finished or pod.terminating)]
        pods: Iterable[Pod] = ()
        if workload.kind == "DaemonSet":
            pods = self._daemons(workload, living, admit) if workload.replicas else ()
        elif workload.kind == "StatefulSet":
            pods = map(admit, self._ordinals(workload, living))
        elif workload.kind == "CronJob" and not renewed and self._families.children[key_of(workload)]:
            pass
        elif (missing := workload.replicas - len(living)) > 0 and not self._families.is_managed(workload):
            pods = self._replicas(workload, missing, admit(self._replica(workload, living)))
        for pod in pods:
            self._taken.add((pod.namespace, pod.name))
            if pod.spec.volumes:
                self.claims += ephemeral_claims(pod)
            yield pod

    def reserve_ordinals(self, workload: Workload) -> None:
        """Keep a StatefulSet's names from another workload that has the same name."""
        ordinals = range(workload.first_ordinal, workload.first_ordinal + workload.replicas)
        self._reserved.update((workload.namespace, f"{workload.name}-{ordinal}") for ordinal in ordinals)

    def _free_names(self, workload: Workload) -> Iterator[str]:
        keys = ((workload.namespace, f"{workload.name}-{number}") for number in count())
        return (key[1] for key in keys if key not in self._taken and key not in self._reserved)

    def _replicas(self, workload: Workload, missing: int, pod: Pod) -> Iterator[Pod]:
        for index, name in enumerate(islice(self._free_names(workload), missing)):
            extra = {"batch.kubernetes.io/job-completion-index": str(index)} if workload.indexed else None
            yield replace(pod, name=name, labels=Labels(pod.labels | extra) if extra else pod.labels)

    def _replica(self, workload: Workload, living: list[Pod]) -> Pod:
        template, name = workload.template, workload.name
        if workload.kind == "Deployment":
            return self._revision(workload, living)
        if workload.kind in ("Job", "CronJob"):
            values = {"job-name": name, "controller-uid": _digest(workload)}
            generated = {
                prefix + key: value for key, value in values.items() for prefix in ("", "batch.kubernetes.io/")
            }
            return replace(template, labels=Labels(generated | template.labels), owner=Owner("Job", name))
        return replace(template, owner=owner_of(workload.kind, name, template.labels))

    def _revision(self, deployment: Workload, living: list[Pod]) -> Pod:
        """A pod of the Deployment's current ReplicaSet: the one in the input, the one its pods name, or a new one."""
        template, replica_sets = deployment.template, self._families.children[key_of(deployment)]
        if current := next((each for each in replica_sets if same_template(each, deployment)), None):
            labels = current.template.labels
            return replace(template, labels=labels, owner=owner_of("ReplicaSet", current.name, labels))
        named = [pod.labels[TEMPLATE_HASH] for pod in living if pod.owner and pod.owner.deployment]
        digest = named[-1] if named and not replica_sets else _digest(deployment)
        labels, name = Labels({**template.labels, TEMPLATE_HASH: digest}), f"{deployment.name}-{digest}"
        selector = (deployment.selector or Selector()) & Selector.of({TEMPLATE_HASH: digest})
        self.spread_selectors.append(SpreadSelector("ReplicaSet", deployment.namespace, name, selector))
        return replace(template, labels=labels, owner=Owner("ReplicaSet", name, deployment.name))

    def _ordinals(self, workload: Workload, living: list[Pod]) -> Iterator[Pod]:
        template, owner = workload.template, Owner(workload.kind, workload.name)
        revision = _revision_label(living) or f"{workload.name}-{_digest(workload)}"
        for ordinal in range(workload.first_ordinal, workload.first_ordinal + workload.replicas):
            name, spec = f"{workload.name}-{ordinal}", template.spec
            if (workload.namespace, name) in self._taken:
                continue
            if claims := [
                replace(each, namespace=workload.namespace, name=f"{each.name}-{name}")
                for each in workload.claim_templates
            ]:
                self.claims += claims
                volumes = spec.volumes or Volumes()
                mounts = (*(Mount(claim.name) for claim in claims), *volumes.mounts)
                spec = replace(spec, volumes=replace(volumes, mounts=mounts))
            own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
            labels = Labels({**template.labels, **own, _REVISION_HASH: revision})
            yield replace(template, name=name, spec=spec, labels=labels, owner=owner)

    def _daemons(self, workload: Workload, living: list[Pod], admit: Callable[[Pod], Pod]) -> Iterator[Pod]:
        template, spec = workload.template, workload.template.spec
        conditions = (*_DAEMON_TAINTS, *(["network-unavailable"] * spec.host_network))
        added = [Toleration(f"node.kubernetes.io/{each}", None, Effect.NO_SCHEDULE) for each in conditions]
        spec = replace(spec, tolerations=(*spec.tolerations, *NODE_LOST, *added))
        served = {pod.node or pinned_node(pod) for pod in living}
        nodes = [node for node in self._daemon_nodes(spec) if node not in served and template.node in ("", node)]
        if not nodes:
            return
        labels = Labels({**template.labels, _REVISION_HASH: _revision_label(living) or _digest(workload)})
        pod = admit(replace(template, spec=spec, labels=labels, owner=Owner(workload.kind, workload.name)))
        for node, name in zip(nodes, self._free_names(workload), strict=False):
            yield pinned_to(node, replace(pod, name=name))


def ephemeral_claims(pod: Pod) -> list[Claim]:
    mounts = zip(pod.spec.volumes.mounts if pod.spec.volumes else (), pod.claims, strict=True)
    return [
        replace(mount.template, namespace=pod.namespace, name=name, owner_pod=pod.name)
        for mount, name in mounts
        if mount.template
    ]


def pinned_to(node: str, pod: Pod) -> Pod:
    """As a DaemonSet's controller ties a pod to its node."""
    term = NodeTerm(names=(Requirement("metadata.name", Operator.IN, (node,)),))
    return replace(pod, spec=replace(pod.spec, node_affinity=replace(pod.spec.node_affinity, required=(term,))))


def _revision_label(pods: list[Pod]) -> str | None:
    return pods[-1].labels.get(_REVISION_HASH) if pods else None


def pinned_node(pod: Pod) -> str | None:
    terms = pod.spec.node_affinity.required or ()
    return next((each.values[0] for term in terms for each in term.names if each.operator is Operator.IN), None)


def _digest(workload: Workload) -> str:
    """Stands in for a hash or uid that a controller would choose. It can equal no real one."""
    return f"new{zlib.crc32(f'{workload.kind}/{workload.name}'.encode()):08x}"
