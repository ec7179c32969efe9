"""Nodes, their taints, and the tolerations that answer them."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from kubenear.model.labels import Labels, as_int64
from kubenear.model.quantity import Amounts
from kubenear.model.release import Version


class Effect(StrEnum):
    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


class Taint(Struct, frozen=True, cache_hash=True):
    key: str
    value: str
    effect: Effect

    @property
    def condition(self) -> str | None:
        """For a taint that Kubernetes sets while something is wrong with the node, what that is."""
        return self.key.removeprefix("node.kubernetes.io/") if self.key.startswith("node.kubernetes.io/") else None

    @property
    def guards_control_plane(self) -> bool:
        roles = "control-plane", "controlplane", "master", "etcd"
        return self.key in [f"node-role.kubernetes.io/{role}" for role in roles]

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Struct, frozen=True, cache_hash=True):
    """An empty key, a value of None (operator Exists) and an effect of None each match any."""

    key: str
    value: str | None
    effect: Effect | None
    seconds: int | None = None
    """How long a NoExecute taint is borne. None is for ever."""
    comparison: Literal["Gt", "Lt"] | None = None
    """With one of these operators, the taint's value has to be greater, or less, than `value`."""

    def tolerates(self, taint: Taint) -> bool:
        return self.effect in (None, taint.effect) and self.key in ("", taint.key) and self.accepts_value(taint.value)

    def accepts_value(self, taint_value: str) -> bool:
        if self.comparison is None:
            return self.value in (None, taint_value)
        own, taints = plain_integer(self.value or ""), plain_integer(taint_value)
        if own is None or taints is None:
            return False
        return taints > own if self.comparison == "Gt" else taints < own


def plain_integer(text: str) -> int | None:
    """The value of a decimal int64 that has no plus sign and no leading zero. None for any other text."""
    number = as_int64(text)
    return number if str(number) == text else None


CORDON = Taint("node.kubernetes.io/unschedulable", "", Effect.NO_SCHEDULE)
UNREACHABLE = Taint("node.kubernetes.io/unreachable", "", Effect.NO_EXECUTE)


class Node(Struct, frozen=True):
    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: dict[str, int] | None
    """In scheduler units. None for a sketch, which has no limit on any resource."""
    image_bytes: dict[str, int]
    declared_features: frozenset[str] = frozenset()
    kubelet: Version | None = None
    unhealthy_devices: Amounts = ()
    """Of each extended resource, how far its capacity is above its allocatable amount."""
