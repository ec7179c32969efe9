"""The cluster as the watches show it, with what the scheduler has decided laid over it until they catch up.

A pod is *assumed* on its node from the moment that one is chosen. That ends when the watch shows the pod bound or
gone, or when the binding is known to have failed. Reserved volumes, nominations and evictions count likewise.
"""

from msgspec.structs import replace

from kubenear.control.actions import Bind
from kubenear.control.cluster_events import ClusterEvent
from kubenear.engine.state.cluster import Cluster
from kubenear.manifests.controllers.base import Workload
from kubenear.model.identity import PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, POD, Identity
from kubenear.model.inventory import ClusterObject, DisruptionBudget, Namespace, SpreadSelector
from kubenear.model.network import Matrix
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim, Volume


def pod_identity(pod: Pod) -> Identity:
    return Identity(POD, pod.namespace, pod.name)


def _storage_identity(item: Claim | Volume) -> Identity:
    if isinstance(item, Claim):
        return Identity(PERSISTENT_VOLUME_CLAIM, item.namespace, item.name)
    return Identity(PERSISTENT_VOLUME, "", item.name)


def _is_bound_or_reserved(item: object) -> bool:
    return bool(item.volume or item.selected_node) if isinstance(item, Claim) else getattr(item, "claim", 1) is not None


class SchedulerCache:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.changes = ClusterEvent.NONE
        """What has happened since the reader last cleared this."""
        self.served: dict[Identity, object] = {}
        self.assumed: dict[str, Bind] = {}
        self.nominations: dict[str, str] = {}
        """For the pods that wait for this scheduler, whatever their status says."""
        self._evicted: set[str] = set()
        self._reserved: dict[Identity, set[str]] = {}
        """The keys of the pods for which each object is reserved, until the watch shows it spoken for."""

    def pod(self, like: Pod) -> Pod | None:
        """The latest state of this very pod."""
        found = self.served.get(pod_identity(like))
        return found if isinstance(found, Pod) and found.uid == like.uid else None

    def observe(self, identity: Identity, value: object) -> object:
        """The latest state of an object; None if it is gone. Returns the one before."""
        if isinstance(value, Workload):
            value = value.spread_selector
        old = self.served.pop(identity, None)
        if value is not None:
            self.served[identity] = value
        if isinstance(latest := value or old, Pod):
            key, pod = latest.key, latest if value else None
            replaced = pod is None or (isinstance(old, Pod) and old.uid != pod.uid)
            if replaced or not latest.pending:
                self._end_assumption(key)
                self.nominations.pop(key, None)
            if replaced or latest.terminating:
                self._evicted.discard(key)
            self.cluster.completions.note(key, pod)
            self._apply(key, pod)
        elif isinstance(latest, Node) and self.cluster.set_node(latest.name, latest if value else None):
            self.changes |= ClusterEvent.NODE
        elif isinstance(latest, ClusterObject) and (identity not in self._reserved or _is_bound_or_reserved(value)):
            self._reserved.pop(identity, None)
            if self.cluster.change(latest, present=value is not None) and not isinstance(latest, DisruptionBudget):
                self.changes |= (
                    ClusterEvent.SELECTION if isinstance(latest, Namespace | SpreadSelector) else ClusterEvent.STORAGE
                )
        return old

    def set_matrix(self, matrix: Matrix | None) -> None:
        if self.cluster.set_matrix(matrix):
            self.changes |= ClusterEvent.MATRIX

    def assume(self, binding: Bind) -> None:
        key = binding.pod.key
        self.assumed[key], self.nominations[key] = binding, ""
        for item in binding.reserved:
            if not _is_bound_or_reserved(self.served.get(identity := _storage_identity(item))):
                self._reserved.setdefault(identity, set()).add(key)
                self.cluster.change(item)
        self._apply(key, self.pod(binding.pod))

    def release(self, binding: Bind) -> None:
        self._end_assumption(binding.pod.key)
        self._apply(binding.pod.key, self.pod(binding.pod))

    def nominate(self, pod: Pod, node: str) -> None:
        if self.nominations.get(pod.key) != node:
            self.nominations[pod.key] = node
            self._apply(pod.key, self.pod(pod))

    def mark_evicted(self, victim: Pod, evicted: bool) -> None:
        """A victim counts as leaving at once, or its preemptor would look for others."""
        if latest := self.pod(victim):
            (self._evicted.add if evicted else self._evicted.discard)(victim.key)
            self._apply(victim.key, latest)

    def volumes_are_ready(self, binding: Bind) -> bool | str:
        """Whether the claims that waited for the pod are bound, or else why they never will be."""
        for item in binding.reserved:
            if (identity := _storage_identity(item)) in self._reserved:
                return False
            served, ref = self.served.get(identity), item.claim if isinstance(item, Volume) else item
            assert ref is not None
            claim = self.served.get(Identity(PERSISTENT_VOLUME_CLAIM, ref.namespace, ref.name))
            if not isinstance(claim, Claim) or claim.deleting:
                return f"claim {ref.name} was deleted"
            if claim.bound:
                if not isinstance(volume := self.served.get(Identity(PERSISTENT_VOLUME, "", claim.volume)), Volume):
                    return False
                nodes = self.cluster.nodes
                if volume.affinity is not None and nodes.rows.get(binding.node) not in nodes.rows_matching(
                    volume.affinity
                ):
                    return f"claim {ref.name} got volume {volume.name}, which the node cannot reach"
            elif isinstance(item, Claim) and claim.selected_node != binding.node:
                return f"no volume could be made there for claim {ref.name}"
            elif isinstance(item, Volume) and not (
                isinstance(served, Volume) and served.claim and served.claim.names(claim)
            ):
                return f"volume {item.name} is no longer reserved for claim {ref.name}"
            else:
                return False
        return True

    def _end_assumption(self, key: str) -> None:
        binding = self.assumed.pop(key, None)
        for identity in map(_storage_identity, binding.reserved if binding else ()):
            if holders := self._reserved.get(identity):
                holders.discard(key)
                if not holders:
                    del self._reserved[identity]
                    self.observe(identity, self.served.get(identity))

    def _apply(self, key: str, pod: Pod | None) -> None:
        if pod is not None and key in self.assumed:
            pod = replace(pod, node=self.assumed[key].node, nominated_node="", unscheduled=None)
        elif pod is not None and key in self.nominations:
            pod = replace(pod, nominated_node=self.nominations[key])
        if pod is not None and key in self._evicted:
            pod = replace(pod, terminating=True, preempted=True)
        cluster = self.cluster
        counted = cluster.pods.by_key.get(key) or cluster.nominees.get(key)
        # A pod that merely starts running neither frees nor brings anything.
        if cluster.set_pod(key, pod) and not (counted and pod and _essence(counted) == _essence(pod)):
            self.changes |= (ClusterEvent.DEPARTURE if counted else ClusterEvent.NONE) | (
                ClusterEvent.ARRIVAL if pod else ClusterEvent.NONE
            )


def _essence(pod: Pod) -> Pod:
    return replace(pod, started=0.0, unscheduled=None, nominated_node="" if pod.node else pod.nominated_node)
