"""ResourceQuotas and LimitRanges. All amounts are in thousandths, counts of objects included."""

from msgspec import Struct

from kubenear.model.identity import GroupKind
from kubenear.model.labels import Requirement
from kubenear.model.quantity import CPU, MEMORY, scheduler_units, written

RESOURCE_QUOTA = GroupKind("", "ResourceQuota")
ONE_OBJECT = 1000


class ResourceQuota(Struct, frozen=True):
    namespace: str
    name: str
    hard: dict[str, int]
    scopes: tuple[Requirement, ...]
    """An object counts only if it meets them all. Each has a scope's name as its key."""
    used: dict[str, int]
    """Its `status.used`. It is empty if no controller has written one."""


class Bounds(Struct, frozen=True):
    """One item of a LimitRange."""

    type: str
    """Container, Pod or PersistentVolumeClaim."""
    least: dict[str, int]
    most: dict[str, int]
    ratio: dict[str, int]


class LimitRange(Struct, frozen=True):
    namespace: str
    name: str
    requests: dict[str, int]
    limits: dict[str, int]
    """These two are the defaults for a container."""
    bounds: tuple[Bounds, ...]


def quantity_text(name: str, millis: int) -> str:
    """An amount of a resource, or of a quota's item such as `requests.cpu`, as a manifest would have it."""
    resource = name.rpartition("/")[2].removeprefix("requests.").removeprefix("limits.")
    if resource == "storage":
        resource = MEMORY
    if millis % 1000:
        resource = CPU
    return written(resource, scheduler_units(resource, millis))
