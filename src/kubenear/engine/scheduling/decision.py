"""What the engine decides for one pod."""

from enum import Enum

from msgspec import Struct

from kubenear.engine.framework.reservation import Reservation
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.pod import Pod


class Eviction(Struct, frozen=True):
    """The pod fits on this node once the victims are gone."""

    node: str
    victims: tuple[Pod, ...]


class NoPreemption(Enum):
    """Why a pod evicts nothing, though pods of lower priority run. The values go at the end of its message."""

    POLICY_NEVER = "not eligible due to preemptionPolicy=Never."
    AWAITS_VICTIMS = "not eligible due to a terminating pod on the nominated node."
    WOULD_NOT_HELP = "evicting pods of lower priority would not help."
    SEARCH_GAVE_UP = "the search gave up."


class Decision(Struct, frozen=True, gc=False):
    """A node, or a failure. With the failure there may be an eviction that would make room."""

    node: str | None
    distance: float | None = None
    reservations: tuple[Reservation, ...] = ()
    """What the pod takes on its node, or on that of its eviction."""
    failure: Failure | None = None
    message: str | None = None
    eviction: Eviction | None = None
    no_preemption: NoPreemption | None = None
    keeps_nomination: bool = False
    """For a pod with neither a node nor an eviction, whether it goes on holding room on its nominated node."""


def failed(
    failure: Failure, node_count: int, no_preemption: NoPreemption | None = None, keeps_nomination: bool = False
) -> Decision:
    message = failure.message(node_count)
    if no_preemption:
        message = f"{message} preemption: {no_preemption.value}"
    return Decision(
        None, failure=failure, message=message, no_preemption=no_preemption, keeps_nomination=keeps_nomination
    )
