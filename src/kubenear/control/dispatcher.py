"""What the live scheduler knows, and what it should write next.

One of our pods is queued when the watch shows it pending. Once a node is chosen it is *assumed*: it
counts on that node although the server may not know yet. The assumption ends when the watch shows the
pod bound or gone, or when the binding is known to have failed.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.control.queue import PodQueue
from kubenear.engine.cluster import Cluster
from kubenear.engine.engine import Decision, Engine
from kubenear.engine.failure import unavailable
from kubenear.manifests import matrix
from kubenear.manifests.kinds import Entry, Identity
from kubenear.manifests.workloads import Workload
from kubenear.model.diagnostic import some
from kubenear.model.inventory import Inventory, Setting
from kubenear.model.network import PLACED_DISTANCE, PLACED_MATRIX_VERSION, Matrix
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

UNSCHEDULABLE, SCHEDULER_ERROR = "Unschedulable", "SchedulerError"


class Bind(Struct, frozen=True):
    pod: Pod
    node: str
    annotations: dict[str, str]


class Reject(Struct, frozen=True):
    pod: Pod
    reason: str
    message: str
    news: bool
    """Whether the pod's condition says something else so far."""
    transition: bool
    """Whether it has no such condition at all."""


class Dispatcher:
    def __init__(
        self, name: str, profiles: Sequence[Profile], fixed_matrix: Matrix | None, levels: Sequence[str] | None
    ) -> None:
        self._name, self._fixed_matrix = name, fixed_matrix
        self.cluster = Cluster(Inventory(matrix=fixed_matrix), levels)
        self._engine = Engine(self.cluster, profiles)
        self.queue = PodQueue()
        self._known: dict[Identity, object] = {}
        self._assumed: dict[str, Bind] = {}
        self._told: dict[str, tuple[str, str]] = {}
        """The reason and the message in each waiting pod's condition."""
        self._freed = self._arrived = False

    def replace_kind(self, kind: str, entries: list[Entry]) -> None:
        """A fresh list: whatever it lacks has been deleted."""
        listed = {entry.identity for entry in entries}
        for identity in [each for each in self._known if each[0] == kind and each not in listed]:
            self.observe(identity, None)
        for entry in entries:
            self.observe(entry.identity, entry.value)

    def observe(self, identity: Identity, value: object) -> None:
        """The latest state of an object; None if it is gone."""
        if isinstance(value, Workload):
            value = value.pod_set
        old = self._known.pop(identity, None)
        if value is not None:
            self._known[identity] = value
        if isinstance(latest := value or old, Pod):
            self._observe_pod(latest.key, old if isinstance(old, Pod) else None, latest if value else None)
        elif isinstance(latest, Node):
            self._freed |= self.cluster.set_node(latest.name, latest if value else None)
        elif isinstance(latest, Matrix):
            self._choose_matrix()
        elif isinstance(latest, Setting):
            self._freed |= self.cluster.change(latest, present=value is not None)

    def next_action(self, now: float) -> Bind | Reject | None:
        """Try one pod. None if no pod is due."""
        if self._freed or self._arrived:
            self.queue.wake(only_sociable=not self._freed)
            self._freed = self._arrived = False
        if (pod := self.queue.pop(now)) is None:
            return None
        try:
            decision = self._decide(pod)
        except Exception as error:  # A fault that one pod brings out must not stop the others.
            self.queue.retry(pod.key, now)
            return self._reject(pod, SCHEDULER_ERROR, f"kubenear failed on this pod: {error!r}")
        if decision.node is None:
            self.queue.park(pod.key, now, self._is_sociable(pod))
            return self._reject(pod, UNSCHEDULABLE, decision.message or "")
        self._engine.carry_out(pod, decision)
        self._arrived = True
        binding = self._assumed[pod.key] = Bind(pod, decision.node, self._annotations(pod, decision))
        return binding

    def is_assumed(self, binding: Bind) -> bool:
        return self._assumed.get(binding.pod.key) is binding

    def is_waiting(self, pod: Pod) -> bool:
        """Whether the watch still shows this very pod without a node."""
        latest = self._known.get(("Pod", pod.namespace, pod.name))
        return isinstance(latest, Pod) and latest.uid == pod.uid and latest.pending

    def binding_failed(self, binding: Bind, cause: str, now: float) -> Reject | None:
        """Give the room back, and try the pod again later."""
        if not self.is_assumed(binding):
            return None
        pod = binding.pod
        del self._assumed[pod.key]
        self._freed |= self.cluster.set_pod(pod.key, None)
        self.queue.retry(pod.key, now)
        return self._reject(pod, SCHEDULER_ERROR, f"binding to {binding.node} failed: {cause}")

    def report_failed(self, rejection: Reject) -> None:
        """The condition was not written, so the next attempt has to write it."""
        if self._told.get(rejection.pod.key) == (rejection.reason, rejection.message):
            del self._told[rejection.pod.key]
            self._freed = True

    def _decide(self, pod: Pod) -> Decision:
        decision = self._engine.decide(pod, preempt=False)
        binder = self._engine.cycle(pod).binder if decision.node and pod.spec.volumes else None
        if binder and binder.waiting:
            why = f"kubenear run cannot bind WaitForFirstConsumer claims ({some(binder.waiting)})"
            return Decision(None, message=unavailable(len(self.cluster.nodes), why))
        return decision

    def _is_sociable(self, pod: Pod) -> bool:
        spread = pod.spec.spread or self._engine.profile(pod).default_spread or ()
        return any(each.hard for each in spread) or any(not (term.anti or term.weight) for term in pod.spec.pod_terms)

    def _reject(self, pod: Pod, reason: str, message: str) -> Reject:
        told, self._told[pod.key] = self._told.get(pod.key), (reason, message)
        return Reject(pod, reason, message, news=told != (reason, message), transition=told is None)

    def _annotations(self, pod: Pod, decision: Decision) -> dict[str, str]:
        annotations = {} if decision.distance is None else {PLACED_DISTANCE: str(decision.distance)}
        current = self.cluster.matrix
        if pod.network.measures and current and current.version is not None:
            annotations[PLACED_MATRIX_VERSION] = current.version
        return annotations

    def _observe_pod(self, key: str, old: Pod | None, pod: Pod | None) -> None:
        waits = pod is not None and pod.pending and pod.spec.scheduler_name == self._name and not pod.spec.gates
        if not waits or (old and pod and old.uid != pod.uid):
            self.queue.discard(key)
            self._assumed.pop(key, None)
            self._told.pop(key, None)
        if pod is not None and waits:
            self.queue.offer(replace(pod, unscheduled=None))
            if pod.unscheduled:
                self._told.setdefault(key, pod.unscheduled)
            if key in self._assumed:
                pod = replace(pod, node=self._assumed[key].node)
        counted = self.cluster.pods.by_key.get(key) or self.cluster.nominees.get(key)
        if self.cluster.set_pod(key, pod):
            self._arrived = True
            # A pod that merely starts running frees nothing.
            self._freed |= counted is not None and (pod is None or _essence(counted) != _essence(pod))

    def _choose_matrix(self) -> None:
        found = [self._fixed_matrix, self._known.get(matrix.RESOURCE), self._known.get(matrix.CONFIG_MAP)]
        chosen = next((each for each in found if isinstance(each, Matrix)), None)
        current = self.cluster.matrix
        # A broken matrix leaves the last good one in force.
        if not (chosen and chosen.fault and current and not current.fault):
            self._freed |= self.cluster.set_matrix(chosen)


def _essence(pod: Pod) -> Pod:
    return replace(pod, started=0.0, unscheduled=None, nominated_node="" if pod.node else pod.nominated_node)
