"""The cluster as the watches show it, with what the scheduler has decided laid over it until they catch up.

A pod is *assumed* on its node from the moment that one is chosen. That ends when the watch shows the pod bound or
gone, or when the binding is known to have failed. Reservations, nominations and evictions count likewise.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from kubenear.control.actions import Bind
from kubenear.control.changes import Changes
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.reservation import READY, WAITING, PreBindStatus, Reservation
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import DeviceObject
from kubenear.model.identity import POD, GroupKind, Identity
from kubenear.model.inventory import ClusterObject, DisruptionBudget, Namespace, SpreadSelector
from kubenear.model.network import DeclaredGroup, Matrix, WorkloadSize
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.release import Release


def pod_identity(pod: Pod) -> Identity:
    return Identity(POD, pod.namespace, pod.name)


@dataclass(slots=True)
class _Reserved:
    """An object for which a reservation stands in."""

    reservation: Reservation
    holders: set[str] = field(default_factory=set)
    """The keys of the assumed pods that need it."""


class SchedulerCache:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._changes = Changes()
        self.served: dict[Identity, object] = {}
        self.assumed: dict[str, Bind] = {}
        self.nominations: dict[str, str] = {}
        """For the pods that wait for this scheduler, whatever their status says."""
        self._evicted: set[str] = set()
        self._reserved: dict[Identity, _Reserved] = {}

    def take_changes(self) -> Changes | None:
        """Those since the last call, if there are any."""
        if not self._changes:
            return None
        changes, self._changes = self._changes, Changes()
        return changes

    def pod(self, like: Pod) -> Pod | None:
        """The latest state of this very pod."""
        found = self.served.get(pod_identity(like))
        return found if isinstance(found, Pod) and found.uid == like.uid else None

    def observe(self, identity: Identity, value: object) -> object:
        """The latest state of an object; None if it is gone. Returns the one before."""
        old = self.served.pop(identity, None)
        if value is not None:
            self.served[identity] = value
        latest, present = value or old, value is not None
        if isinstance(latest, Pod):
            is_namesake = isinstance(old, Pod) and old.uid != latest.uid
            self._observe_pod(latest, present, is_namesake)
        elif isinstance(latest, Node):
            epoch = self.cluster.epoch
            self.cluster.set_node(latest.name, latest if present else None)
            if self.cluster.epoch != epoch:
                self._changes.node_changed(latest.name)
        elif isinstance(latest, ClusterObject):
            self._observe_object(identity, latest, present)
        return old

    def add_running(self, identity: Identity, pod: Pod) -> None:
        """`observe`, for a pod with a node that has not been seen before. Nothing has been decided about it."""
        self.served[identity] = pod
        self.cluster.set_pod(pod.key, pod)
        self._changes.pod_changed(None, pod)

    def _observe_pod(self, pod: Pod, present: bool, is_namesake: bool) -> None:
        """A namesake is a new pod under the name of an old one, and nothing decided for that one applies to it."""
        key, old_one_is_gone = pod.key, is_namesake or not present
        if old_one_is_gone or not pod.pending:
            self._end_assumption(key)
            self.nominations.pop(key, None)
        if old_one_is_gone or pod.terminating:
            self._evicted.discard(key)
        self._apply(key, pod if present else None)

    def _observe_object(self, identity: Identity, item: ClusterObject, present: bool) -> None:
        if reserved := self._reserved.get(identity):
            if not reserved.reservation.is_superseded(item if present else None):
                return
            del self._reserved[identity]
        self.change(item, present)

    def change(self, item: ClusterObject, present: bool) -> None:
        """Add, replace or remove an object for which no reservation stands in."""
        may_help = not isinstance(item, DeviceObject) or self.cluster.devices.may_help(item, present)
        if self.cluster.change(item, present) and may_help:
            self._changes.events |= _event_for(item)

    def set_matrix(self, matrix: Matrix | None) -> None:
        if self.cluster.set_matrix(matrix):
            self._changes.events |= ClusterEvent.MATRIX

    def set_release(self, release: Release) -> None:
        if self.cluster.set_release(release):
            self._changes.everything = True

    def set_unreadable(self, kinds: frozenset[GroupKind]) -> None:
        if self.cluster.set_unreadable(kinds):
            self._changes.everything = True

    def assume(self, binding: Bind) -> None:
        key = binding.pod.key
        self.assumed[key], self.nominations[key] = binding, ""
        for reservation in binding.reservations:
            if not reservation.is_superseded(self.served.get(reservation.identity)):
                self._reserved.setdefault(reservation.identity, _Reserved(reservation)).holders.add(key)
                self.cluster.change(reservation.reserved)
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
        latest = self.pod(victim)
        if latest is None:
            return
        if evicted:
            self._evicted.add(victim.key)
        else:
            self._evicted.discard(victim.key)
        self._apply(victim.key, latest)

    def drop_decisions(self) -> None:
        """Leave only what the watches show: no assumed pod, reservation, nomination or eviction."""
        for binding in list(self.assumed.values()):
            self.release(binding)
        keys = sorted({*self.nominations, *self._evicted})
        self.nominations.clear()
        self._evicted.clear()
        for key in keys:
            namespace, _, name = key.partition("/")
            identity = Identity(POD, namespace, name)
            self.observe(identity, self.served.get(identity))

    def pre_bind_status(self, binding: Bind) -> PreBindStatus:
        """That of the first of its reservations that is not ready."""
        for reservation in binding.reservations:
            if reservation.identity in self._reserved:
                return WAITING
            status = reservation.status(self.served, self.cluster.nodes)
            if not status.ready:
                return status
        return READY

    def _end_assumption(self, key: str) -> None:
        """An object that no other pod has reserved goes back to what the watch shows."""
        binding = self.assumed.pop(key, None)
        if binding is None:
            return
        for reservation in binding.reservations:
            if reserved := self._reserved.get(reservation.identity):
                reserved.holders.discard(key)
                if not reserved.holders:
                    del self._reserved[reservation.identity]
                    self._restore(reservation)

    def _restore(self, reservation: Reservation) -> None:
        """The object may be one that was yet to be created."""
        if reservation.identity in self.served:
            self.observe(reservation.identity, self.served[reservation.identity])
        else:
            self.change(reservation.reserved, present=False)

    def _apply(self, key: str, served: Pod | None) -> None:
        """Give the cluster the pod as the watch shows it, with what has been decided laid over it."""
        pod = served and self._as_decided(key, served)
        counted = self.cluster.pods.by_key.get(key) or self.cluster.nominees.get(key)
        if not self.cluster.set_pod(key, pod):
            return
        now_counted = self.cluster.pods.by_key.get(key) or self.cluster.nominees.get(key)
        if not (counted and now_counted and _without_progress(counted) == _without_progress(now_counted)):
            self._changes.pod_changed(counted, now_counted)

    def _as_decided(self, key: str, pod: Pod) -> Pod:
        if key in self.assumed:
            pod = replace(pod, node=self.assumed[key].node, nominated_node="", unscheduled=None)
        elif key in self.nominations:
            pod = replace(pod, nominated_node=self.nominations[key])
        return replace(pod, terminating=True, preempted=True) if key in self._evicted else pod


def _without_progress(pod: Pod) -> Pod:
    """Without the fields that change as a pod starts to run, which neither frees nor takes anything."""
    return replace(pod, started=0.0, unscheduled=None, nominated_node="" if pod.node else pod.nominated_node)


def _event_for(item: ClusterObject) -> ClusterEvent:
    match item:
        case DisruptionBudget():
            # A budget changes which victims are chosen, but never whether there are any.
            return ClusterEvent.NONE
        case Namespace() | SpreadSelector():
            return ClusterEvent.SELECTOR
        case DeclaredGroup() | WorkloadSize():
            return ClusterEvent.GROUP
    return ClusterEvent.DEVICES if isinstance(item, DeviceObject) else ClusterEvent.STORAGE
