"""Who calls whom: the pods that a `near` item names, and the placed pods that have such items."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Rows
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.indexes import CountIndex
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.lasting import LastingIndex
from kubenear.engine.state.peers import PeerSetKey
from kubenear.model.calls import NearCalls, ObjectName, Routing
from kubenear.model.identity import DEPLOYMENT, POD, REPLICA_SET, SERVICE, STATEFUL_SET
from kubenear.model.labels import ZONE, Selector
from kubenear.model.pod import Pod
from kubenear.topology.faults import fault_in
from kubenear.topology.routing import Sites, near_level, near_metric


class Target(NamedTuple):
    """A Service, Deployment or StatefulSet that is called."""

    name: ObjectName
    selector: Selector | None
    """None if the object is not known, or selects nothing. A workload's pods are known by their owner all the same."""
    routing: Routing

    @staticmethod
    def named(name: ObjectName, cluster: Cluster) -> "Target":
        found = cluster.spread_selectors.get(name)
        if found is None or not found.selector.requirements:
            return Target(name, None, Routing.ANYWHERE)
        return Target(name, found.selector, found.routing)

    def has(self, pod: Pod) -> bool:
        """Whether the pod is one of its own, with a node or without."""
        if pod.namespace != self.name.namespace or pod.terminating:
            return False
        if self.name.kind != SERVICE.kind and not _may_be_adopted(pod, self.name.kind):
            return _owning_workload(pod) == self.name
        return self.selector is not None and self.selector.matches(pod.labels)

    def placed_pods(self, cluster: Cluster) -> list[Pod]:
        """In the order of their names."""
        pods, (kind, namespace, name) = cluster.pods, self.name
        likely: dict[str, Pod] = {}
        if kind == STATEFUL_SET.kind:
            likely |= pods.peers.get(PeerSetKey(namespace, kind, name), {})
        elif kind == DEPLOYMENT.kind:
            for replica_set in pods.revisions.get((namespace, name), ()):
                likely |= pods.peers.get(PeerSetKey(namespace, REPLICA_SET.kind, replica_set), {})
        if self.selector:
            for (of_namespace, labels, _), nodes in pods.by_labels.selected(self.selector):
                if of_namespace == namespace:
                    for node in nodes:
                        likely |= {key: pod for key, pod in pods.by_node[node].items() if pod.labels == labels}
        return [pod for _, pod in sorted(likely.items()) if self.has(pod)]


def _may_be_adopted(pod: Pod, kind: str) -> bool:
    """Whether only a selector can tell if the pod belongs to a workload of this kind."""
    owner = pod.owner
    return owner is None or (kind == DEPLOYMENT.kind and owner.kind == REPLICA_SET.kind and not owner.deployment)


def _owning_workload(pod: Pod) -> ObjectName:
    if pod.owner is None:
        return ObjectName(POD.kind, pod.namespace, pod.name)
    if pod.owner.deployment:
        return ObjectName(DEPLOYMENT.kind, pod.namespace, pod.owner.deployment)
    return ObjectName(pod.owner.kind, pod.namespace, pod.owner.name)


def workload_of(pod: Pod, cluster: Cluster) -> ObjectName:
    """The workload of which the pod is a replica: by its owner, else by a selector, else the pod itself."""
    if _may_be_adopted(pod, DEPLOYMENT.kind):
        for target in cluster.lasting(PlacedCallers).workloads_in(pod.namespace):
            if target.has(pod):
                return target.name
    return _owning_workload(pod)


def names_of(pod: Pod, cluster: Cluster) -> list[ObjectName]:
    """Every name by which a `near` item can mean this pod."""
    names = [ObjectName(SERVICE.kind, pod.namespace, service.name) for service in cluster.services_of(pod)]
    workload = workload_of(pod, cluster)
    if workload.kind in (DEPLOYMENT.kind, STATEFUL_SET.kind):
        names.append(workload)
    return names


def calls(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """Whether the first pod's `near` names a target that the other is a pod of."""
    near = pod.network.near
    if near is None:
        return False
    return any(Target.named(call.target, cluster).has(other) for call in near.made_from(pod.namespace))


def is_drawn_by(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """Whether, by way of `near`, the node of `other` can make a difference to where `pod` goes."""
    near = pod.network.near
    if near is None:
        return False
    if calls(pod, other, cluster):
        return True
    if not near.follows_callers:
        return False
    return calls(other, pod, cluster) or workload_of(pod, cluster) == workload_of(other, cluster)


def usable_near(pod: Pod, cluster: Cluster) -> NearCalls | None:
    """The pod's `near`, unless its annotations are at fault. Such a pod has no effect on any other."""
    near = pod.network.near
    if near is None or fault_in(pod.network, cluster.network, has_peers=True):
        return None
    return near


def sites_of(cluster: Cluster, near: NearCalls, rows: Rows | None) -> Sites:
    """At the level and in the metric of these annotations."""
    network = cluster.network
    return Sites(network, near_level(near, network), near_metric(near, network), cluster.nodes.label(ZONE).codes, rows)


class PlacedCall(NamedTuple):
    """One placed pod's call to one target."""

    caller: Pod
    workload: ObjectName
    near: NearCalls
    weight: float
    """As it is written, before it is shared among the workload's replicas."""


class PlacedCallers(LastingIndex):
    """The placed pods with `near` that are not terminating. Get it from `Cluster.lasting`."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.nodes, cluster.pods.journal)
        self._cluster = cluster
        self._pods: dict[str, Pod] = {}
        self._by_target: CountIndex[ObjectName, str] = CountIndex()
        """The keys of the pods that call each."""
        self._by_workload: CountIndex[ObjectName, str] = CountIndex()
        self._unowned: set[str] = set()
        """Those whose workload depends on selectors, and which are therefore not in `_by_workload`."""
        self._unowned_counts: tuple[int, Counter[ObjectName]] | None = None
        self._workloads: tuple[int, dict[str, list[Target]]] = -1, {}
        """These two are as of a version of the selectors."""
        self._sites: tuple[int, dict[Hashable, Sites]] = -1, {}

    def rebuild(self) -> None:
        for key, pod in list(self._pods.items()):
            self._count(key, pod, -1)
        for key, pod in self._cluster.pods.by_key.items():
            if pod.network.near and not pod.terminating:
                self._count(key, pod, 1)

    def follow(self, changes: list[PodChange]) -> None:
        for pod, _, sign in changes:
            if pod.network.near and not pod.terminating:
                self._count(pod.key, pod, sign)

    def _count(self, key: str, pod: Pod, sign: int) -> None:
        assert pod.network.near is not None
        if sign > 0:
            self._pods[key] = pod
        else:
            del self._pods[key]
        for call in pod.network.near.made_from(pod.namespace):
            self._by_target.add(call.target, key, sign)
        if not _may_be_adopted(pod, DEPLOYMENT.kind):
            self._by_workload.add(_owning_workload(pod), key, sign)
            return
        self._unowned_counts = None
        if sign > 0:
            self._unowned.add(key)
        else:
            self._unowned.remove(key)

    @property
    def targets(self) -> list[ObjectName]:
        """All that are called, in order."""
        return sorted(self._by_target)

    def is_called(self, target: ObjectName) -> bool:
        return target in self._by_target

    def replica_count(self, workload: ObjectName) -> int:
        """How many of the workload's placed pods have `near`. They share its calls."""
        cluster = self._cluster
        if workload.kind == POD.kind:
            return int(f"{workload.namespace}/{workload.name}" in self._unowned)
        if self._unowned_counts is None or self._unowned_counts[0] != cluster.spread_selectors_version:
            counts = Counter(workload_of(self._pods[key], cluster) for key in self._unowned)
            self._unowned_counts = cluster.spread_selectors_version, counts
        return len(self._by_workload.get(workload, ())) + self._unowned_counts[1][workload]

    def calls_to(self, target: ObjectName) -> Iterator[PlacedCall]:
        weights: dict[Hashable, float | None] = {}
        for key in sorted(self._by_target.get(target, ())):
            pod = self._pods[key]
            alike = pod.network, pod.namespace
            if alike not in weights:
                near = usable_near(pod, self._cluster)
                weights[alike] = dict(near.made_from(pod.namespace))[target] if near else None
            weight = weights[alike]
            if weight is not None and pod.network.near:
                yield PlacedCall(pod, workload_of(pod, self._cluster), pod.network.near, weight)

    def shared_calls_to(self, target: ObjectName, joined: ObjectName | None = None) -> list[PlacedCall]:
        """`calls_to`, each with its pod's share of the weight. The workload `joined` counts one replica more."""
        calls, replicas = list(self.calls_to(target)), {}
        for workload in {call.workload for call in calls}:
            replicas[workload] = self.replica_count(workload) + (workload == joined)
        return [call._replace(weight=call.weight / replicas[call.workload]) for call in calls]

    def workloads_in(self, namespace: str) -> list[Target]:
        """The Deployments and StatefulSets whose selectors are known."""
        cluster = self._cluster
        if self._workloads[0] != cluster.spread_selectors_version:
            self._workloads = cluster.spread_selectors_version, {}
            for key in sorted(cluster.spread_selectors):
                name = ObjectName(*key)
                if name.kind in (DEPLOYMENT.kind, STATEFUL_SET.kind):
                    self._workloads[1].setdefault(name.namespace, []).append(Target.named(name, cluster))
        return self._workloads[1].get(namespace, [])

    def all_sites(self, near: NearCalls, per_node: bool) -> Sites:
        """Sites that cover every node. They are shared until the epoch ends."""
        cluster = self._cluster
        if self._sites[0] != cluster.epoch:
            self._sites = cluster.epoch, {}
        known, key = self._sites[1], (near.level, near.metric, per_node)
        if key not in known:
            known[key] = sites_of(cluster, near, np.arange(len(cluster.nodes)) if per_node else None)
        return known[key]
