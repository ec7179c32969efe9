"""The reserve and pre-bind phases: objects other than the pod that have to change before it is bound."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import Struct

from kubenear.engine.state.nodes import NodeTable
from kubenear.model.identity import Identity
from kubenear.model.inventory import ClusterObject


class PreBindStatus(Struct, frozen=True):
    ready: bool
    failure: str = ""
    """Why it will never be ready. Empty while it still may."""


READY = PreBindStatus(ready=True)
WAITING = PreBindStatus(ready=False)


def never_ready(why: str) -> PreBindStatus:
    return PreBindStatus(ready=False, failure=why)


class ReservationConflictError(Exception):
    """The object has been given to something else since the decision."""


class Reservation(ABC):
    """One object that a pod takes when it goes to a node.

    `reserved` stands in for the object from the decision on, so that no later pod takes it too. A plan ends there.
    `run` then writes `patch`, and binds the pod once `status` is ready. If that fails, the stand-in is dropped.
    """

    noun: ClassVar[str]
    """What messages call it, as in "cannot reserve a volume"."""

    def __init__(self, identity: Identity, reserved: ClusterObject, node: str) -> None:
        self.identity = identity
        self.reserved = reserved
        self.node = node

    @abstractmethod
    def is_superseded(self, served: object) -> bool:
        """Whether the watch shows the object taken, for this pod or another, or gone (None). The stand-in ends then."""

    @abstractmethod
    def patch(self, current: dict[str, Any]) -> dict[str, Any] | None:
        """The patch for the object as the API server now has it, or None if it is reserved already.

        Raises ReservationConflictError.
        """

    @abstractmethod
    def status(self, served: Mapping[Identity, object], nodes: NodeTable) -> PreBindStatus:
        """Whether the pod may be bound, given what the watches show. It is asked only once `is_superseded` holds."""
