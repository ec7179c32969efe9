"""What the live scheduler has decided to write."""

from enum import StrEnum

from msgspec import Struct

from kubenear.engine.framework.reservation import Reservation
from kubenear.model.pod import Pod

UNSCHEDULABLE, SCHEDULER_ERROR = "Unschedulable", "SchedulerError"


class Bind(Struct, frozen=True, eq=False):
    pod: Pod
    node: str
    annotations: dict[str, str]
    reservations: tuple[Reservation, ...] = ()
    """They have to be written, and become ready, before the pod is bound."""
    attempts: int = 1
    since: float = 0.0
    """When the pod entered the queue."""


class Reject(Struct, frozen=True, eq=False):
    pod: Pod
    reason: str
    message: str
    nomination: str
    news: bool
    """Whether the pod's status says something else so far."""
    repeats: bool = False
    """Whether the last status that was written for the pod differs from this one only in its counts."""
    error: Exception | None = None
    """The fault in kubenear that ended the attempt, for the log."""


class Evict(Struct, frozen=True, eq=False):
    victim: Pod
    preemptor: Pod
    broken_group: str | None = None
    """The victim's group, as `NAMESPACE/NAME`, if it is a member of one with a size."""


class RestartCause(StrEnum):
    PREEMPTED = "preempted"
    STRANDED = "stranded"


class EvictGroup(Struct, frozen=True, eq=False):
    """The members of a group with `disruption: group` that still have a node are to be evicted, all or none."""

    group: str
    members: tuple[Pod, ...]
    cause: RestartCause
    lost: Pod
    """The member that was preempted, or one that finds no place."""

    @property
    def reason(self) -> str:
        if self.cause is RestartCause.PREEMPTED:
            return f"{self.lost.name} was preempted"
        return f"{self.lost.name} finds no place, and the whole group fits elsewhere"


Action = Bind | Reject | Evict | EvictGroup
