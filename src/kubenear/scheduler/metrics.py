"""The scheduler's metrics. They have kube-scheduler's names where it has them, so that its dashboards work."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from kubenear.control.actions import Bind, RestartCause
from kubenear.control.queue import ACTIVE, BACKOFF, UNSCHEDULABLE
from kubenear.control.scheduler import SchedulerCore
from kubenear.engine.groups.membership import has_started
from kubenear.engine.queries.group_health import half_placed_groups
from kubenear.scheduler.topology_metrics import TopologyMetrics


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**power for power in range(count)]


class Metrics(Collector):
    def __init__(self, scheduler_name: str) -> None:
        self.registry = registry = CollectorRegistry()
        self.core: SchedulerCore | None = None
        """That of the current term."""
        labels = "result", "profile"
        attempts = Counter("scheduler_schedule_attempts", "Attempts to schedule a pod", labels, registry=registry)
        seconds = self._histogram("scheduling_attempt_duration_seconds", "Time to decide and bind", 0.001, 15, *labels)
        self._attempts = {
            result: (attempts.labels(result, scheduler_name), seconds.labels(result, scheduler_name))
            for result in ("scheduled", "unschedulable", "error")
        }
        self.decision = self._histogram("scheduling_algorithm_duration_seconds", "Time to choose a node", 0.00005, 15)
        self._tries = self._histogram("pod_scheduling_attempts", "Attempts that a pod needed", 1, 5)
        waits = self._histogram("pod_scheduling_sli_duration_seconds", "Queue to binding", 0.01, 20, "attempts")
        self._waits = cache(waits.labels)
        self.victims = self._histogram("preemption_victims", "Victims of one preemption", 1, 7)
        self.preemptions = Counter("scheduler_preemption_attempts", "Preemptions that were begun", registry=registry)
        self.failed_writes = Counter("kubenear_failed_writes", "Writes that failed", ("write",), registry=registry)
        self.dropped_events = Counter("kubenear_dropped_events", "Events dropped from a full queue", registry=registry)
        about = "Allocations given up because another claim held the same device"
        self.device_conflicts = Counter("kubenear_device_conflicts", about, registry=registry)
        about = "Groups whose remaining members were evicted"
        self.group_restarts = Counter("kubenear_group_restarts", about, ("cause",), registry=registry)
        for cause in RestartCause:
            self.group_restarts.labels(cause)
        self._topology = TopologyMetrics(registry, lambda: self.core.cluster if self.core else None)
        registry.register(self)

    def _histogram(self, name: str, about: str, first: float, count: int, *labels: str) -> Histogram:
        return Histogram(f"scheduler_{name}", about, labels, buckets=_doubling(first, count), registry=self.registry)

    def gauge(self, name: str, about: str, read: Callable[[], float], /, **labels: str) -> None:
        gauge = Gauge(name, about, labels, registry=self.registry)
        (gauge.labels(**labels) if labels else gauge).set_function(read)

    def attempted(self, result: str, seconds: float) -> None:
        count, duration = self._attempts[result]
        count.inc()
        duration.observe(seconds)

    def bound(self, binding: Bind, decided_at: float, now: float) -> None:
        self.attempted("scheduled", now - decided_at)
        self._topology.bound(binding)
        self._tries.observe(binding.attempts)
        self._waits(str(binding.attempts) if binding.attempts < 15 else "15+").observe(now - binding.since)

    def collect(self) -> Iterator[Metric]:
        core = self.core
        states = Tally(each.state for each in core.queue.waiting.values()) if core else Tally()
        states["gated"] = len(core.gated) if core else 0
        pending = GaugeMetricFamily("scheduler_pending_pods", "Pods without a node", labels=("queue",))
        for state in (ACTIVE, BACKOFF, UNSCHEDULABLE, "gated"):
            pending.add_metric((state,), states[state])
        yield pending
        incoming = CounterMetricFamily("scheduler_queue_incoming_pods", "Pods added", labels=("queue", "event"))
        if core:
            for labels, count in core.queue.incoming.items():
                incoming.add_metric(labels, count)
        yield incoming
        groups = GaugeMetricFamily("kubenear_groups", "Groups that lack placed members", labels=("state",))
        group_states = _group_states(core) if core else Tally()
        for state in ("waiting", "half_placed", "stranded"):
            groups.add_metric((state,), group_states[state])
        yield groups
        holds = core.life.holds.by_group.values() if core else ()
        held = {node for hold in holds for node in hold.nodes.values()}
        yield GaugeMetricFamily("kubenear_reserved_nodes", "Nodes with room that is held for a group", len(held))


def _group_states(core: SchedulerCore) -> Tally[str]:
    """A half-placed group counts as stranded instead once a pending member has been tried and has no nomination."""
    groups = list(core.waiting_groups())
    states = Tally(waiting=sum(not has_started(group, core.cluster) for group in groups))
    for half in half_placed_groups(core.cluster, (pod for group in groups for pod in group.members)):
        if half.placed[0].spec.scheduler_name != core.name:
            continue
        rejected = (pod for pod in half.pending if core.queue.waiting[pod.key].failures)
        is_stranded = any(not pod.nominated_node for pod in rejected)
        states["stranded" if is_stranded else "half_placed"] += 1
    return states
