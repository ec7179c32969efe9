"""Where `run` applies decisions: to the scheduler cache at once, and to the API server by way of actions."""

from kubenear.control.actions import Bind, Evict
from kubenear.control.cache import SchedulerCache
from kubenear.control.queue import PodQueue
from kubenear.engine.framework.reservation import WAITING
from kubenear.engine.scheduling.decision import Decision, Eviction
from kubenear.engine.scheduling.running_groups import group_broken_by
from kubenear.model.network import PLACED_DISTANCE, PLACED_MATRIX_VERSION
from kubenear.model.pod import Pod


class LiveTarget:
    """The DecisionTarget for one scheduling attempt. Victims take time to leave, so a preemptor is only nominated."""

    def __init__(self, cache: SchedulerCache, queue: PodQueue) -> None:
        self._cache, self._queue, self.cluster = cache, queue, cache.cluster
        self.bindings: list[Bind] = []
        self.evictions: list[Evict] = []
        self.unbound_victims: list[Pod] = []
        """Those that have lost the node that they were only assumed on, and have to be queued again."""

    def assume(self, pod: Pod, node: str, decision: Decision) -> None:
        annotations, matrix = {}, self.cluster.matrix
        if decision.distance is not None:
            annotations[PLACED_DISTANCE] = str(decision.distance)
        if matrix and matrix.version is not None and (annotations or self.cluster.groups.spec_for(pod).nearness.terms):
            annotations[PLACED_MATRIX_VERSION] = matrix.version
        waiting = self._queue.waiting[pod.key]
        binding = Bind(pod, node, annotations, decision.reservations, waiting.attempts, waiting.since)
        self._cache.assume(binding)
        self.bindings.append(binding)

    def preempt(self, pod: Pod, eviction: Eviction, decision: Decision) -> None:
        self._cache.nominate(pod, eviction.node)
        for victim in eviction.victims:
            if binding := self._unsent_binding(victim):
                self._cache.release(binding)
                self.unbound_victims.append(binding.pod)
            elif not victim.terminating:
                self.evictions.append(Evict(victim, pod, group_broken_by(self.cluster, victim)))
                self._cache.mark_evicted(victim, True)

    def _unsent_binding(self, victim: Pod) -> Bind | None:
        """That of a victim which still waits for its reservations, in the releases that do not delete such a pod."""
        binding = self._cache.assumed.get(victim.key)
        if binding is None or not self.cluster.release.requeues_unbound_victims:
            return None
        return binding if self._cache.pre_bind_status(binding) == WAITING else None

    def clear_nomination(self, pod: Pod) -> None:
        """The nominations of another scheduler's pods are that scheduler's to change."""
        if pod.key in self._queue.waiting:
            self._cache.nominate(pod, "")
            self._queue.wake(pod.key, "NominationLost")
