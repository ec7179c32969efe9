"""How long the members of groups have waited, also before this process began."""

from typing import NamedTuple

from kubenear.engine.state.peers import group_key_of
from kubenear.model.pod import Pod

_GATED = "SchedulingGated"


class _FirstSeen(NamedTuple):
    uid: str
    at: float
    was_tried: bool
    """Whether an earlier scheduler had rejected the pod by then."""


class WaitingTimes:
    """A pod waits from when this process first saw it pending and not gated, as the leader or on standby.

    One that a scheduler had already rejected by then has waited since its creation.
    """

    def __init__(self) -> None:
        self.epoch_offset = 0.0
        """What has to be added to the scheduler's clock to give seconds since 1970."""
        self._first_seen: dict[str, _FirstSeen] = {}

    def saw(self, pod: Pod, now: float) -> bool:
        """Take note of a pending pod. True if it is a member of a group, and has only now come."""
        known = self._first_seen.get(pod.key)
        if (known and known.uid == pod.uid) or group_key_of(pod) is None:
            return False
        was_tried = pod.unscheduled is not None and pod.unscheduled[0] != _GATED
        self._first_seen[pod.key] = _FirstSeen(pod.uid, now, was_tried)
        return True

    def forget(self, key: str) -> None:
        self._first_seen.pop(key, None)

    def since(self, pod: Pod, now: float) -> float:
        """On the scheduler's clock."""
        seen = self._first_seen.get(pod.key)
        if seen is None:
            return now
        return min(seen.at, pod.created - self.epoch_offset) if seen.was_tried else seen.at

    def complete_since(self, members: tuple[Pod, ...], size: int, now: float) -> float:
        """When the last of the first `size` members came. There have to be that many."""
        return sorted(self.since(pod, now) for pod in members)[size - 1]

    def lacking_since(self, members: tuple[Pod, ...], missing: int, now: float) -> float:
        """When the first replacement for `missing` lost members came. Older pending members were never placed."""
        return min(sorted(self.since(pod, now) for pod in members)[-missing:])
