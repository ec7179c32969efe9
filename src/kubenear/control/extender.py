"""The extender's decisions: the topology rules alone, on the nodes that kube-scheduler has already let through.

kube-scheduler asks about the next pod before the last one's binding can be seen. So a pod that was given nodes is
*in flight* until the watch shows what became of it, and its peers have to wait for that.
"""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.control.cache import SchedulerCache
from kubenear.control.changes import Changes
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.distance_checks import NO_KNOWN_DISTANCE
from kubenear.engine.plugins.network import TOPOLOGY_ONLY, depends_on
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.calls import calls, is_drawn_by
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import peer_sets_of
from kubenear.model.identity import Identity
from kubenear.model.inventory import Inventory
from kubenear.model.network import NO_ANNOTATIONS, PREFIX
from kubenear.model.node import Node
from kubenear.model.pod import Pod, PodSpec

WAIT_SECONDS = 2.0
"""How long a pod's flight may hold up kube-scheduler. After that its peers are told to come back."""
_FLIGHT_SECONDS, _FLIGHT_WITH_VOLUMES_SECONDS = 30.0, 630.0
_GROUPS = f"the extender cannot place a group whole ({PREFIX}group-size); set schedulerName to that of `kubenear run`"
_FARTHER = "node(s) were not among the nearest"


class InFlightPod(Struct, frozen=True):
    pod: Pod
    since: float


class ExtenderCore:
    def __init__(self, levels: Sequence[str] | None) -> None:
        self.cluster = Cluster(Inventory(), levels)
        self.cache, self._engine = SchedulerCache(self.cluster), Engine(self.cluster, [TOPOLOGY_ONLY])
        self._pending: dict[str, Pod] = {}
        """The pods with topology rules that have no node."""
        self._refused: set[str] = set()
        self._due: set[str] = set()
        self._has_begun = False
        self._in_flight: dict[str, InFlightPod] = {}

    def observe(self, identity: Identity, value: object) -> None:
        if isinstance(value, Node):
            # Only labels matter here, and any other change would drop what has been worked out.
            value = _labels_only(value)
        elif isinstance(value, Pod):
            value = replace(
                value, network=value.network.own, spec=PodSpec(priority=value.spec.priority, gates=value.spec.gates)
            )
        old = self.cache.observe(identity, value)
        pod = value or old
        if not isinstance(pod, Pod):
            return
        self._track(pod, waits=value is not None and pod.pending)
        leaves = value is None or pod.terminating or pod.finished
        if leaves and isinstance(old, Pod) and old.node and not old.terminating:
            self._due |= {key for key in self._refused if _share_a_peer_set(old, self._pending[key])}

    def _track(self, pod: Pod, waits: bool) -> None:
        if waits and pod.network != NO_ANNOTATIONS and not (pod.spec.gates or pod.network.may_have_size):
            self._pending[pod.key] = pod
        elif self._pending.pop(pod.key, None):
            self._refused.discard(pod.key)
        in_flight = self._in_flight.get(pod.key)
        if not waits and in_flight and in_flight.pod.uid in ("", pod.uid):
            del self._in_flight[pod.key]

    def to_retry(self) -> list[Pod]:
        """The pods that kube-scheduler should try again. It knows of no matrix, and may have asked before we knew."""
        changes = self.cache.take_changes()
        events = changes.events if changes else ClusterEvent.NONE
        if events & ClusterEvent.MATRIX or not self._has_begun:
            self._due, self._has_begun = set(self._pending), True
        elif events & ClusterEvent.NODE:
            self._due |= self._refused
        elif changes:
            self._due |= {key for key in self._refused if self._may_change_calls(self._pending[key], changes)}
        due, self._due = self._due, set()
        return [self._pending[key] for key in sorted(due) if key in self._pending]

    def _may_change_calls(self, pod: Pod, changes: Changes) -> bool:
        """Whether a Service has changed, or a pod that this one calls has come or gone."""
        if pod.network.near is None:
            return False
        if changes.everything or changes.events & ClusterEvent.SELECTOR:
            return True
        return any(other and calls(pod, other, self.cluster) for change in changes.pods for other in change)

    def retry_later(self, pod: Pod) -> None:
        self._due.add(pod.key)

    def awaited(self, pod: Pod, now: float) -> InFlightPod | None:
        """A peer whose node has to be known before the pod's can be judged."""
        self._in_flight.pop(pod.key, None)
        for key, in_flight in list(self._in_flight.items()):
            other, age = in_flight.pod, now - in_flight.since
            longest = _FLIGHT_WITH_VOLUMES_SECONDS if other.spec.volumes else _FLIGHT_SECONDS
            if age > longest or (age >= WAIT_SECONDS and key not in self._pending):
                del self._in_flight[key]
            elif depends_on(pod, other) or is_drawn_by(pod, other, self.cluster):
                return in_flight
        return None

    def knows(self, names: Collection[str]) -> bool:
        return self.cluster.nodes.rows.keys() >= set(names)

    def filter(self, pod: Pod, names: Sequence[str], given: Sequence[Node], now: float) -> dict[str, str]:
        """The nodes that the pod may not have, each with the reason. `given` stand in for nodes not yet seen."""
        with self.cluster.trial():
            for node in given:
                if node.name not in self.cluster.nodes.rows:
                    self.cluster.set_node(node.name, _labels_only(node))
            failed = self._farther(pod, names, self._forbidden(pod, names))
        if len(failed) < len(set(names)):
            self._refused.discard(pod.key)
            latest = self.cache.pod(pod)
            if (peer_sets_of(pod) or pod.network.near) and (latest is None or latest.pending):
                self._in_flight[pod.key] = InFlightPod(pod, now)
        elif pod.key in self._pending:
            self._refused.add(pod.key)
        return failed

    def preempt(self, pod: Pod, victims: Mapping[str, Collection[str]]) -> list[str]:
        """Of nodes, each with the uids of its victims, the nearest that the rules allow once those are gone."""
        failed = self._forbidden(pod, list(victims))
        for name, uids in victims.items():
            leaving = [each for each in self.cluster.pods.by_node.get(name, {}).values() if each.uid in uids]
            # Losing a peer can only help. Losing a pod that it calls can send its calls farther.
            missed = [each for each in leaving if calls(pod, each, self.cluster)]
            if name in failed:
                missed += [each for each in leaving if _share_a_peer_set(pod, each)]
            if missed:
                with self.cluster.trial():
                    for victim in missed:
                        self.cluster.set_pod(victim.key, None)
                    failed.pop(name, None)
                    failed |= self._forbidden(pod, [name])
        failed = self._farther(pod, list(victims), failed)
        return [name for name in victims if name not in failed]

    def _cycle(self, pod: Pod) -> Cycle:
        return self._engine.cycle(replace(pod, spec=PodSpec()))

    def _forbidden(self, pod: Pod, names: Sequence[str]) -> dict[str, str]:
        cycle, rows = self._cycle(pod), self.cluster.nodes.rows
        if cycle.rejection or pod.network.may_have_size or pod.network.size_is_auto:
            return dict.fromkeys(names, cycle.rejection.message if cycle.rejection else _GROUPS)
        failed = {name: NO_KNOWN_DISTANCE for name in names if name not in rows}
        for result in cycle.check_results(pod):
            for row in (self.cluster.nodes.named(names) & ~result.passed).nonzero()[0].tolist():
                failed.setdefault(self.cluster.nodes.names[row], result.check.message_at(row))
        return failed

    def _farther(self, pod: Pod, names: Sequence[str], failed: dict[str, str]) -> dict[str, str]:
        nodes, cycle = self.cluster.nodes, self._cycle(pod)
        if left := [name for name in names if name not in failed]:
            cycle.sync()
            nearest = {nodes.names[row] for row in cycle.ranking.contenders(nodes.named(left)).tolist()}
            failed |= {name: _FARTHER for name in left if name not in nearest}
        return failed


def _share_a_peer_set(pod: Pod, other: Pod) -> bool:
    return not set(peer_sets_of(pod)).isdisjoint(peer_sets_of(other))


def _labels_only(node: Node) -> Node:
    return Node(node.name, node.labels, (), False, None, {})
