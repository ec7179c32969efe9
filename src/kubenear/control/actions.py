"""What the live scheduler has decided to write."""

from msgspec import Struct

from kubenear.model.pod import Pod
from kubenear.model.storage import Claim, Volume

UNSCHEDULABLE, SCHEDULER_ERROR = "Unschedulable", "SchedulerError"


class Bind(Struct, frozen=True, eq=False):
    pod: Pod
    node: str
    annotations: dict[str, str]
    reserved: tuple[Claim | Volume, ...] = ()
    """The claims and volumes as they must be written before the pod is bound."""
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


class Evict(Struct, frozen=True, eq=False):
    victim: Pod
    preemptor: Pod


Action = Bind | Reject | Evict
