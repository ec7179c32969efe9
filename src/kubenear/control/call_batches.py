"""Gathering the pods with `near` that arrive together, so that `run` places them as `plan` would."""

from collections.abc import Hashable

from kubenear.control.queue import ACTIVE, BACKOFF, PodQueue
from kubenear.engine.calls.order import in_call_order
from kubenear.engine.state.calls import PlacedCallers, Target, names_of, usable_near, workload_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod

_QUIET_SECONDS, _LONGEST_SECONDS = 1.0, 5.0
"""A pod waits until no other with `near` has arrived for the first of these, but no longer than the second."""


class CallBatches:
    """Only the first pods of a workload wait, and only while the other end of some call has no placed pod."""

    def __init__(self, cluster: Cluster, queue: PodQueue) -> None:
        self._cluster, self._queue = cluster, queue
        self._new: dict[Hashable, dict[str, None]] = {}
        """The keys of the pods that have not had their turn yet, in sets of replicas."""
        self._filed: dict[str, Hashable] = {}
        self._batches: dict[str, tuple[Pod, ...]] = {}
        self._last_arrival = 0.0

    def add(self, pod: Pod, now: float) -> None:
        """For a pod that is new to the queue."""
        if pod.network.near:
            alike = self._filed[pod.key] = pod.priority, pod.namespace, pod.owner or pod.name, pod.network
            self._new.setdefault(alike, {})[pod.key] = None
            self._last_arrival = now

    def forget(self, key: str) -> None:
        self._batches.pop(key, None)
        alike = self._filed.pop(key, None)
        if alike is not None:
            del self._new[alike][key]
            if not self._new[alike]:
                del self._new[alike]

    def waits_until(self, pod: Pod, now: float) -> float | None:
        """For a pod that has just been taken from the queue, the time for which to put it back, if any.

        Once one new pod has waited enough, all that have are put in the order of their calls. That time is then `now`.
        """
        if pod.key not in self._filed:
            return None
        until = self._gathers_until(pod.key)
        if now < until:
            return until
        due: dict[str, None] = {}
        workloads = 0
        for alike, keys in self._new.items():
            first = next(iter(keys))
            if self._queue.waiting[first].pod.priority != pod.priority:
                continue
            if alike == self._filed[pod.key] or self._gathers_until(first) <= now:
                due |= keys
                workloads += 1
        for key in due:
            self.forget(key)
        if workloads == 1:
            return None
        self._put_in_order(pod, list(due), now)
        return now

    def _put_in_order(self, taken: Pod, keys: list[str], now: float) -> None:
        waiting = sorted((self._queue.waiting[key] for key in keys), key=lambda each: each.arrival)
        order = in_call_order(self._cluster, [each.pod for each in waiting])
        self._batches |= order.batches
        for pod in order.pods:
            if pod.key == taken.key or self._is_untried(pod.key):
                self._queue.postpone(pod.key, now)

    def take_batch(self, pod: Pod) -> list[Pod]:
        """The pods to place together with this one, itself among them. Empty if it is placed alone.

        A pod is in a batch only once, so one that the batch does not place has the next attempt to itself.
        """
        keys = [each.key for each in self._batches.get(pod.key, ()) if self._batches.pop(each.key, None)]
        pods = [self._queue.waiting[key].pod for key in keys if key == pod.key or self._is_untried(key)]
        return pods if len(pods) > 1 else []

    def _is_untried(self, key: str) -> bool:
        waiting = self._queue.waiting[key]
        return waiting.state in (ACTIVE, BACKOFF) and not waiting.attempts and key not in self._cluster.nominees

    def _gathers_until(self, key: str) -> float:
        waiting = self._queue.waiting[key]
        if not self._lacks_other_end(waiting.pod):
            return waiting.since
        return min(self._last_arrival + _QUIET_SECONDS, waiting.since + _LONGEST_SECONDS)

    def _lacks_other_end(self, pod: Pod) -> bool:
        cluster, near = self._cluster, usable_near(pod, self._cluster)
        index = cluster.lasting(PlacedCallers)
        if near is None or index.replica_count(workload_of(pod, cluster)):
            return False
        if near.follows_callers and not any(map(index.is_called, names_of(pod, cluster))):
            return True
        targets = (Target.named(call.target, cluster) for call in near.made_from(pod.namespace))
        return not all(target.has(pod) or target.placed_pods(cluster) for target in targets)
