"""Dynamic resource allocation: the devices that drivers publish, and the claims that pods make on them."""

from typing import Literal, NamedTuple

from msgspec import Struct

from kubenear.model.affinity import NodeTerm

MOST_DEVICES_IN_A_CLAIM = 32
MOST_USERS_OF_A_CLAIM = 256
EXTENDED_CLAIM_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
IMPLICIT_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"

NodeTerms = tuple[NodeTerm, ...] | None
"""The nodes that match any of the terms. None means all."""
Quantities = tuple[tuple[str, int], ...]
"""Names with amounts in thousandths, in name order."""


class PoolId(NamedTuple):
    driver: str
    pool: str


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str

    @property
    def pool_id(self) -> PoolId:
        return PoolId(self.driver, self.pool)

    def __str__(self) -> str:
        return "/".join(self)


class Attribute(NamedTuple):
    """Two attributes are equal only if their types are. A list is not evaluated, so its value is not kept."""

    type: Literal["int", "bool", "string", "version", "list"]
    value: int | bool | str


class RequestPolicy(Struct, frozen=True):
    """The amounts of a capacity, in thousandths, that one request may consume."""

    default: int | None = None
    valid_values: tuple[int, ...] = ()
    least: int | None = None
    most: int | None = None
    step: int | None = None


class DeviceCapacity(Struct, frozen=True, gc=False):
    millis: int
    policy: RequestPolicy | None = None


class DeviceTaint(Struct, frozen=True):
    key: str
    value: str
    effect: str

    @property
    def blocks(self) -> bool:
        """Any other effect, known or not, only informs."""
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class DeviceToleration(Struct, frozen=True):
    """An empty key, a value of None (operator Exists) and an empty effect each match any."""

    key: str
    value: str | None
    effect: str
    seconds: int | None = None

    def tolerates(self, taint: DeviceTaint) -> bool:
        return self.effect in ("", taint.effect) and self.key in ("", taint.key) and self.value in (None, taint.value)


class Reach(Struct, frozen=True, cache_hash=True):
    """The nodes from which a device can be used: one by its name, or else those of the terms."""

    node: str = ""
    terms: NodeTerms = None


class Counter(NamedTuple):
    counter_set: str
    name: str


class Device(Struct, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    """By `DOMAIN/NAME`."""
    capacity: dict[str, DeviceCapacity] = {}
    """By the names that the slice gives them, which may lack the driver's domain."""
    taints: tuple[DeviceTaint, ...] = ()
    consumes: tuple[tuple[Counter, int], ...] = ()
    """What it takes of its pool's counters while it is allocated, in thousandths."""
    allows_multiple_allocations: bool = False
    reach: Reach | None = None
    """Set only if its slice has `perDeviceNodeSelection`."""
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    fault: str = ""
    """Why kubenear cannot tell what allocating it involves. Empty if it can."""


class ResourceSlice(Struct, frozen=True):
    name: str
    pool: PoolId
    generation: int
    slice_count: int
    reach: Reach | None
    """None if each device has its own."""
    devices: tuple[Device, ...] = ()
    counters: tuple[tuple[Counter, int], ...] = ()
    """Those that it declares for its pool, in thousandths."""
    uid: str = ""

    @property
    def reaches(self) -> set[Reach]:
        if self.reach is not None:
            return {self.reach}
        return {device.reach for device in self.devices if device.reach is not None}


class DeviceTaintRule(Struct, frozen=True):
    name: str
    selector: DeviceId | None
    """An empty part matches any. With no selector the rule taints nothing."""
    taint: DeviceTaint
    uid: str = ""

    def selects(self, device: DeviceId) -> bool:
        if self.selector is None:
            return False
        return all(wanted in ("", part) for wanted, part in zip(self.selector, device, strict=True))


class DeviceConfig(Struct, frozen=True):
    """Parameters for a driver. They are copied into an allocation, and never interpreted."""

    opaque_json: bytes
    requests: tuple[str, ...] = ()


class DeviceClass(Struct, frozen=True, cache_hash=True):
    name: str
    selectors: tuple[str, ...] = ()
    """CEL expressions."""
    config: tuple[DeviceConfig, ...] = ()
    extended_resource: str = ""
    created: float = 0.0
    fault: str = ""
    uid: str = ""


class DeviceRequest(Struct, frozen=True, cache_hash=True):
    """A request's `exactly`, or one of its `firstAvailable`."""

    name: str
    """`REQUEST`, or `REQUEST/ALTERNATIVE`."""
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1
    """None asks for all."""
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: Quantities = ()

    @property
    def is_alternative(self) -> bool:
        return "/" in self.name

    def is_among(self, names: tuple[str, ...]) -> bool:
        """Whether a constraint or a configuration that lists these requests applies to it. None listed means all."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class DeviceConstraint(Struct, frozen=True):
    attribute: str
    distinct: bool
    """Whether the devices must all differ in the attribute. Otherwise they must all agree."""
    requests: tuple[str, ...] = ()


class ClaimSpec(Struct, frozen=True, cache_hash=True):
    requests: tuple[tuple[DeviceRequest, ...], ...] = ()
    """For each request, its alternatives in order of preference. An `exactly` has one."""
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    fault: str = ""
    """Why kubenear cannot allocate it. Empty if it can."""

    @property
    def has_alternatives(self) -> bool:
        return any(each.is_alternative for alternatives in self.requests for each in alternatives)

    @property
    def has_admin_access(self) -> bool:
        return any(each.admin_access for alternatives in self.requests for each in alternatives)


class AllocatedDevice(Struct, frozen=True, gc=False):
    request: str
    device: DeviceId
    admin_access: bool = False
    consumed: Quantities | None = None
    """What it takes of a device that allows multiple allocations. None if it takes the whole device."""
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class Allocation(Struct, frozen=True):
    devices: tuple[AllocatedDevice, ...]
    nodes: NodeTerms
    decided_with: tuple[DeviceClass, ...] | None = None
    """For one that kubenear has decided on and no API server has shown yet, the classes of the claim's requests."""


class ClaimUser(NamedTuple):
    """An item of a claim's `reservedFor`."""

    resource: str
    name: str
    uid: str


class ResourceClaim(Struct, frozen=True):
    namespace: str
    name: str
    spec: ClaimSpec
    allocation: Allocation | None = None
    users: tuple[ClaimUser, ...] = ()
    uid: str = ""
    owner: ClaimUser | None = None
    """The pod for which it was made, if any."""
    deleting: bool = False
    for_extended_resources: bool = False
    true_conditions: frozenset[tuple[DeviceId, str]] = frozenset()
    """The types of the conditions that its drivers report as true, each with its device."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class ResourceClaimTemplate(Struct, frozen=True):
    namespace: str
    name: str
    spec: ClaimSpec
    uid: str = ""


class PodClaim(Struct, frozen=True):
    """An item of a pod's `spec.resourceClaims`. It names a claim or a template."""

    name: str
    claim: str = ""
    template: str = ""


ClaimStatuses = tuple[tuple[str, str], ...]
"""A pod's `status.resourceClaimStatuses`: its own name for a claim, and the claim made, or "" if none is needed."""

DeviceObject = ResourceSlice | DeviceClass | DeviceTaintRule | ResourceClaim | ResourceClaimTemplate


def awaits_claims(claims: tuple[PodClaim, ...], statuses: ClaimStatuses) -> bool:
    """Whether the resourceclaim controller has yet to make a claim from one of a pod's templates."""
    made = dict(statuses)
    return any(each.template and each.name not in made for each in claims)
