"""What the live scheduler has decided to write."""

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


Action = Bind | Reject | Evict
