"""The API server, the scheduler and the kubelets, as a workload's controller sees them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from kubenear.advice.causes.pending import unserved
from kubenear.advice.context import AdviceContext
from kubenear.advice.new_nodes.awaited import awaited_nodes
from kubenear.advice.starting.checks import why_not_start
from kubenear.advice.starting.node_name import admit_in_turn
from kubenear.advice.starting.obstacle import Obstacle
from kubenear.advice.unknown import hidden_kind, why_unknown
from kubenear.engine.scheduling.failures import Failure
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.quotas import refused
from kubenear.manifests.sources import recreated
from kubenear.model.pod import Pod


class Stuck(NamedTuple):
    """A pod that is refused (see its `spec.refusal`), gets no node, or cannot start on the one that it has."""

    pod: Pod
    failure: Failure | None = None
    obstacle: Obstacle | None = None


class Assumed(NamedTuple):
    """A pod without a node that is taken to get one, so that its rollout goes on."""

    pod: Pod
    reason: str
    awaits_node: bool
    """An autoscaler would add a node for it. Otherwise the input cannot tell whether it gets one."""


class Preempted(NamedTuple):
    victim: Pod
    by: Pod


class Syncing(Protocol):
    def sync(self) -> bool:
        """Take a controller's next step. Return whether anything has changed."""


class Simulation:
    """Pods' lives from creation to deletion. The cluster and the quotas keep every change.

    Controllers and the scheduler are quick, and kubelets are slow: a deleted pod holds its room and its quota until
    nothing else can happen, and only after that do new pods become ready.
    """

    def __init__(self, context: AdviceContext) -> None:
        self.context, self._cluster, self._quotas = context, context.cluster, context.sources.quotas
        self.pending: dict[str, Pod] = {}
        self.stuck: dict[str, Stuck] = {}
        """What last held each pod back. It is up to date once `run` has returned."""
        self.assumed: dict[str, Assumed] = {}
        self.preempted: list[Preempted] = []
        self.controlled: dict[str, Syncing | None] = {}
        """By key, the controller that replaces a pod. Any other pod with an owner is replaced by a copy."""
        self.unmade: dict[str, tuple[Pod, Workload | None]] = {}
        """The pods outside those controllers that have yet to be created."""
        self._starting: dict[str, None] = {}
        self._terminating: dict[str, None] = {}
        self._must_schedule = False
        self._awake: set[Syncing | None] = set()
        """The controllers that may have something to do."""
        self._refused: set[Syncing | None] = set()
        """Those that ask again when a pod has gone."""

    def add(self, pod: Pod) -> None:
        """Take in a pod that exists, in any state but finished."""
        self._cluster.set_pod(pod.key, pod)
        self._quotas.add(pod)
        if pod.terminating:
            self._terminating[pod.key] = None
        elif not pod.node:
            self.pending[pod.key] = pod
            self._must_schedule = True
        elif pod.health == "starting":
            self._starting[pod.key] = None

    def get(self, key: str) -> Pod | None:
        """The pod as it is now, if it exists."""
        if key in self.assumed:
            return self.assumed[key].pod
        return self._cluster.pods.by_key.get(key) or self.pending.get(key)

    def is_active(self, key: str) -> bool:
        """Whether the pod exists and is not terminating."""
        return key not in self._terminating and self.get(key) is not None

    def is_ready(self, key: str) -> bool:
        pod = self._cluster.pods.by_key.get(key)
        if pod is None:
            return key in self.assumed
        return pod.health == "ready" and not pod.terminating and key not in self._starting

    def create(self, pod: Pod, workload: Workload | None) -> bool:
        """Ask the API server for the pod, and return whether it now exists."""
        creation, claims = self.context.sources.creation, self._cluster.storage.claims
        if workload and (refusal := creation.create_owners(workload, pod)):
            self.stuck[pod.key] = Stuck(refused(pod, refusal))
            return False
        mounted = [claims.get((pod.namespace, name)) for name in pod.claims]
        pod = creation.create(pod, [each for each in mounted if each and not (each.uid or each.owner_pod)])
        if pod.spec.refusal:
            self.stuck[pod.key] = Stuck(pod)
            self._refused.add(self.controlled.get(pod.key))
            return False
        self.stuck.pop(pod.key, None)
        for claim in ephemeral_claims(pod):
            key = claim.namespace, claim.name
            if key not in creation.refused_claims and (key not in claims or claims[key].uid):
                self._cluster.change(self.context.sources.admission.claim(claim))
        # Of two pods that want one disk, the one that is not starting has it.
        pod = replace(pod, health="starting") if pod.spec.volumes else pod
        if pod.node:
            self._give_to_kubelet(pod)
        else:
            self.add(pod)
        return True

    def delete(self, key: str) -> None:
        if pod := self._cluster.pods.by_key.get(key):
            self._cluster.set_pod(key, replace(pod, terminating=True))
            self._terminating[key] = None
            self._starting.pop(key, None)
            self.stuck.pop(key, None)
        elif pod := self.get(key):
            self._remove(pod)

    def run(self, controllers: Sequence[Syncing]) -> None:
        """Go on until nothing more happens."""
        self._awake.update(controllers)
        while True:
            steps = [self._create_unmade(), *map(self._sync, filter(self._awake.__contains__, controllers))]
            if not (self._schedule() or any(steps) or self._finish_terminating() or self._start() or self._assume()):
                return

    def _sync(self, controller: Syncing) -> bool:
        has_changed = controller.sync()
        if not has_changed:
            self._awake.discard(controller)
        return has_changed

    def _wake(self, key: str) -> None:
        self._awake.add(self.controlled.get(key))

    def _give_to_kubelet(self, pod: Pod) -> None:
        if obstacle := admit_in_turn(self.context.engine, [pod]).get(pod.key):
            self.stuck[pod.key] = Stuck(pod, obstacle=obstacle)
        if pod.key in self._cluster.pods.by_key:
            self._starting[pod.key] = None
        else:
            self.pending[pod.key] = pod

    def _remove(self, pod: Pod) -> None:
        self._cluster.set_pod(pod.key, None)
        self._quotas.delete(pod)
        for table in (self.pending, self.stuck, self.assumed, self._starting, self._terminating):
            table.pop(pod.key, None)
        self._wake(pod.key)
        self._awake |= self._refused
        self._refused.clear()
        self._must_schedule = True

    def _create_unmade(self) -> bool:
        made = [key for key, (pod, workload) in self.unmade.items() if self.create(pod, workload)]
        for key in made:
            del self.unmade[key]
        return bool(made)

    def _schedule(self) -> bool:
        """Try every pending pod, if anything has changed since the last time. Return whether one has got a node."""
        if not self._must_schedule:
            return False
        self._must_schedule, count = False, len(self.pending)
        served = []
        for pod in list(self.pending.values()):
            if pod.node:
                del self.pending[pod.key]
                self._give_to_kubelet(pod)
            elif unserved(self.context, pod):
                self.stuck[pod.key] = Stuck(pod)
            else:
                served.append(pod)
        for pod, decision in self.context.settle(served).decisions:
            if decision.node or decision.eviction:
                self.pending.pop(pod.key, None)
                self._starting[pod.key] = None
                self.stuck.pop(pod.key, None)
                self._must_schedule = True
                self._replace_victims(decision.eviction.victims if decision.eviction else (), pod)
            else:
                self.stuck[pod.key] = Stuck(pod, decision.failure)
        return self._must_schedule or len(self.pending) < count

    def _replace_victims(self, victims: Iterable[Pod], preemptor: Pod) -> None:
        for victim in victims:
            self._remove(victim)
            if victim.terminating:
                continue
            self.preempted.append(Preempted(victim, preemptor))
            if victim.owner and victim.key not in self.controlled:
                self.unmade[victim.key] = recreated(victim, victim.name), None

    def _finish_terminating(self) -> bool:
        keys, self._terminating = self._terminating, {}
        for key in keys:
            if pod := self.get(key):
                self._remove(pod)
        return bool(keys)

    def _start(self) -> bool:
        """Let each pod that has a node become ready, unless something is in its way. Return whether any has."""
        count = len(self._starting)
        for key in list(self._starting):
            pod = self._cluster.pods.by_key[key]
            earlier = self.stuck[key].obstacle if key in self.stuck else None
            if earlier and earlier.kind == "node-name":
                obstacle: Obstacle | None = earlier
            else:
                obstacle = why_not_start(self._cluster, pod, pod.node)
            self._cluster.set_pod(key, replace(pod, health="starting" if obstacle else "ready"))
            if obstacle:
                self.stuck[key] = Stuck(pod, obstacle=obstacle)
            else:
                del self._starting[key]
                self._wake(key)
                self.stuck.pop(key, None)
        return len(self._starting) < count

    def _assume(self) -> bool:
        """Stop waiting for the pods that an autoscaler adds a node for, and for those of which nothing can be said."""
        waiting = [pod for pod in self.pending.values() if not (pod.node or unserved(self.context, pod))]
        found = [Assumed(pod, reason, False) for pod in waiting if (reason := self._why_unknown(pod))]
        if not found and waiting:
            earlier = [each.pod for each in self.assumed.values() if each.awaits_node]
            awaited = awaited_nodes(self.context.engine, [*earlier, *waiting])
            found = [Assumed(pod, awaited[pod.key].summary, True) for pod in waiting if pod.key in awaited]
        for each in found:
            self.assumed[each.pod.key] = each
            self._wake(each.pod.key)
            del self.pending[each.pod.key], self.stuck[each.pod.key]
        return bool(found)

    def _why_unknown(self, pod: Pod) -> str | None:
        gaps = self.context.sources.gaps
        if pod.spec.gates:
            return f"it waits for scheduling gate {pod.spec.gates[0]} to be lifted"
        if kind := hidden_kind(gaps, self._cluster, pod):
            return why_unknown(gaps, kind)
        if pod.spec.unsupported:
            return f"kubenear cannot evaluate {pod.spec.unsupported[0]}"
        return None
