"""When pods are expected to end. Moments are in seconds since 1970."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime

from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod

UNKNOWN_END = math.inf
_KINDS_THAT_KEEP_RUNNING = ("ReplicaSet", "ReplicationController", "StatefulSet")
_YEAR_3000 = 32_503_680_000


def expected_runtime(cluster: Cluster, pod: Pod) -> float | None:
    """The pod's `expected-runtime` in seconds, or else the shorter of its own and its Job's activeDeadlineSeconds."""
    if pod.network.expected_runtime_seconds is not None:
        return pod.network.expected_runtime_seconds
    deadlines = (pod.spec.active_deadline_seconds, cluster.groups.deadline_for(pod))
    return min((each for each in deadlines if each is not None), default=None)


def expected_end(cluster: Cluster, pod: Pod, now: float) -> float:
    """UNKNOWN_END without an estimate. A pod that has yet to start is taken to start now.

    A pod that has overrun its estimate is expected to overrun it by as much again.
    """
    if pod.terminating:
        return now
    runtime = expected_runtime(cluster, pod)
    if runtime is None:
        return UNKNOWN_END
    end = min(pod.started, now) + runtime
    return end if end >= now else now + (now - end)


def all_end_by(cluster: Cluster, pods: Iterable[Pod], moment: float, now: float) -> bool:
    """Whether every pod is expected to end by then. None is expected to end before a moment that is unknown."""
    return moment != UNKNOWN_END and all(expected_end(cluster, pod, now) <= moment for pod in pods)


def keeps_running(cluster: Cluster, pod: Pod) -> bool:
    """Whether it is a service's pod, which nobody has said will end. Waiting for one could last for ever."""
    if pod.terminating or pod.owner is None or pod.owner.kind not in _KINDS_THAT_KEEP_RUNNING:
        return False
    return expected_runtime(cluster, pod) is None


def duration_text(seconds: float) -> str:
    """A duration as users write it, such as 90ms or 1h30m."""
    if 0 < seconds < 1:
        return f"{round(seconds * 1000)}ms"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{amount}{unit}" for amount, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if amount]
    return "".join(parts) or "0s"


def moment_text(moment: float) -> str:
    """A moment in UTC, rounded up to the minute."""
    minute = math.ceil(min(moment, _YEAR_3000) / 60) * 60
    return datetime.fromtimestamp(minute, UTC).strftime("%Y-%m-%d %H:%M UTC")
