"""What the PodScheduled condition of each waiting pod says, and when it is worth writing again."""

from collections.abc import Hashable
from typing import NamedTuple

from kubenear.control.actions import Reject
from kubenear.model.pod import Pod

_RECOUNT_SECONDS = 120.0


class Status(NamedTuple):
    reason: str
    message: str
    nomination: str


class Remark(NamedTuple):
    """Sentences that follow the engine's message, on what a group holds or on room that is held against a pod."""

    gist: Hashable
    """Equal for remarks that differ only in their counts, names and times."""
    text: str


def joined(first: Remark | None, second: Remark | None) -> Remark | None:
    if first and second:
        return Remark((first.gist, second.gist), f"{first.text} {second.text}")
    return first or second


class _Written(NamedTuple):
    status: Status
    gist: Hashable = None
    """Equal for statuses that differ only in their counts of nodes. None if that is not known."""
    at: float = 0.0


class Statuses:
    def __init__(self) -> None:
        self._written: dict[str, _Written] = {}

    def found(self, pod: Pod) -> None:
        """Note the condition that a pod has when it enters the queue."""
        if pod.unscheduled:
            self._written[pod.key] = _Written(Status(*pod.unscheduled, pod.nominated_node))

    def forget(self, key: str) -> None:
        self._written.pop(key, None)

    def reject(self, pod: Pod, status: Status, gist: Hashable, now: float, error: Exception | None = None) -> Reject:
        """It is news, and counts as written, unless the pod says so already or only the counts have changed lately."""
        last = self._written.get(pod.key)
        gist = None if gist is None else (gist, status.nomination)
        repeats = last is not None and gist is not None and last.gist == gist
        if last and (last.status == status or (repeats and now - last.at < _RECOUNT_SECONDS)):
            self._written[pod.key] = last._replace(gist=gist)
            return Reject(pod, *status, news=False, error=error)
        self._written[pod.key] = _Written(status, gist, now)
        return Reject(pod, *status, news=True, repeats=repeats, error=error)

    def is_latest(self, rejection: Reject) -> bool:
        last = self._written.get(rejection.pod.key)
        return last is not None and last.status == (rejection.reason, rejection.message, rejection.nomination)
