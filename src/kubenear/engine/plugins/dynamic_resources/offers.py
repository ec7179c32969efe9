"""What a pool has for some claims: its devices, reduced to all that the search needs to know of them."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.plugins.dynamic_resources.pools import Pool
from kubenear.engine.plugins.dynamic_resources.selectors import SelectorError, compiled
from kubenear.engine.state.devices import Holders
from kubenear.model.devices import (
    Attribute,
    ClaimSpec,
    Counter,
    Device,
    DeviceCapacity,
    DeviceClass,
    DeviceConstraint,
    DeviceRequest,
)


class Demand(Struct, frozen=True, cache_hash=True):
    """Claims that are to be allocated together, without their names, so that replicas have equal ones."""

    specs: tuple[ClaimSpec, ...]
    classes: tuple[DeviceClass, ...]
    """All that the specs name."""


class Alternative(NamedTuple):
    claim: int
    rank: int
    """Its place in its request's `firstAvailable`."""
    request: DeviceRequest
    device_class: DeviceClass
    constraints: tuple[int, ...]
    """The numbers of those that apply to it."""


class Requests:
    """A demand, with its alternatives and its constraints numbered across its claims."""

    def __init__(self, demand: Demand) -> None:
        classes = {each.name: each for each in demand.classes}
        self.claim_count = len(demand.specs)
        self.alternatives: list[Alternative] = []
        self.choices: list[range] = []
        """For each request, the numbers of its alternatives."""
        self.constraints: list[DeviceConstraint] = []
        for claim, spec in enumerate(demand.specs):
            numbered = list(enumerate(spec.constraints, len(self.constraints)))
            self.constraints += spec.constraints
            for requests in spec.requests:
                self.choices.append(range(len(self.alternatives), len(self.alternatives) + len(requests)))
                for rank, request in enumerate(requests):
                    applying = tuple(number for number, each in numbered if request.is_among(each.requests))
                    self.alternatives.append(Alternative(claim, rank, request, classes[request.device_class], applying))


class Unanswered(NamedTuple):
    """It cannot be told whether a device suits an alternative."""

    error: SelectorError
    selector: int | None = None
    """The number of the selector that failed. None if the fault is the device's."""
    of_class: bool = False


class Candidate(Struct, frozen=True, cache_hash=True, gc=False):
    """A device without its name. Equal candidates of one pool can stand in for each other."""

    selected: tuple[bool | Unanswered, ...]
    """For each alternative, what the selectors say."""
    tolerated: tuple[bool, ...]
    amounts: tuple[tuple[int, ...] | None, ...]
    """For each alternative, what it would take of each capacity. None if the device cannot serve it."""
    room: tuple[int, ...]
    """What is left of each capacity."""
    values: tuple[Attribute | None, ...]
    """The attribute of each constraint."""
    consumes: tuple[tuple[Counter, int], ...]
    is_shareable: bool
    in_use: bool = False
    """Some claim holds the whole of it."""
    has_shares: bool = False

    def is_free_for(self, alternative: int, admin_access: bool) -> bool:
        """Whether it could be picked for the alternative, as far as the device alone decides."""
        amounts = self.amounts[alternative]
        if self.selected[alternative] is not True or not self.tolerated[alternative] or amounts is None:
            return False
        if self.in_use and not admin_access:
            return False
        return all(amount <= left for amount, left in zip(amounts, self.room, strict=True))


class Offer(NamedTuple):
    pool: Pool
    devices: tuple[Device, ...]
    """Those that some alternative selects, or gets no answer about."""
    candidates: tuple[Candidate, ...]
    counters: tuple[tuple[Counter, int], ...] = ()
    """What is left of each."""


def unused_offer(requests: Requests, pool: Pool) -> Offer:
    """The pool's offer if none of its devices were allocated."""
    devices, candidates = [], []
    for device in pool.devices:
        selected = tuple([_selects(each, pool.id.driver, device) for each in requests.alternatives])
        if any(selected):
            devices.append(device)
            candidates.append(_candidate(requests, device, selected))
    return Offer(pool, tuple(devices), tuple(candidates), tuple(pool.counters.items()) if devices else ())


def with_use(unused: Offer, holders: dict[str, Holders]) -> Offer:
    """`holders` are the allocations of the pool's devices."""
    if not unused.devices:
        return unused
    candidates = list(unused.candidates)
    for position, device in enumerate(unused.devices):
        if device.name not in holders:
            continue
        room = room_left(device, holders[device.name])
        if room is None:
            candidates[position] = replace(candidates[position], in_use=True)
        else:
            candidates[position] = replace(candidates[position], room=room, has_shares=True)
    return Offer(unused.pool, unused.devices, tuple(candidates), tuple(counters_left(unused.pool, holders).items()))


def room_left(device: Device, holders: Holders) -> tuple[int, ...] | None:
    """What its allocations leave of each of a device's capacities. None if one of them takes the whole device."""
    left = {name: capacity.millis for name, capacity in device.capacity.items()}
    for _, allocated in holders:
        if allocated.consumed is None or not device.allows_multiple_allocations:
            return None
        for name, amount in allocated.consumed:
            if name in left:
                left[name] -= amount
    return tuple(left.values())


def counters_left(pool: Pool, holders: dict[str, Holders]) -> dict[Counter, int]:
    left = dict(pool.counters)
    for name in holders.keys() & pool.consumers.keys():
        for counter, amount in pool.consumers[name].consumes:
            left[counter] = left.get(counter, 0) - amount
    return left


def _selects(alternative: Alternative, driver: str, device: Device) -> bool | Unanswered:
    for of_class, expressions in ((True, alternative.device_class.selectors), (False, alternative.request.selectors)):
        for number, expression in enumerate(expressions):
            answer = compiled(expression).evaluate(driver, device)
            if isinstance(answer, SelectorError):
                return Unanswered(answer, number, of_class)
            if not answer:
                return False
    return Unanswered(SelectorError(device.fault)) if device.fault else True


def _candidate(requests: Requests, device: Device, selected: tuple[bool | Unanswered, ...]) -> Candidate:
    values = tuple([device.attributes.get(each.attribute) for each in requests.constraints])
    for constraint, value in zip(requests.constraints, values, strict=True):
        if value is not None and value.type == "list":
            unknown = Unanswered(SelectorError(f"kubenear cannot evaluate list attributes ({constraint.attribute})"))
            selected = tuple([unknown if each is True else each for each in selected])
    return Candidate(
        selected,
        tuple([_tolerates(each.request, device) for each in requests.alternatives]),
        tuple([_amounts(each.request, device) for each in requests.alternatives]),
        tuple([capacity.millis for capacity in device.capacity.values()] if device.allows_multiple_allocations else []),
        values,
        device.consumes,
        device.allows_multiple_allocations,
    )


def _tolerates(request: DeviceRequest, device: Device) -> bool:
    for taint in device.taints:
        if taint.blocks and not any(each.tolerates(taint) for each in request.tolerations):
            return False
    return True


def _amounts(request: DeviceRequest, device: Device) -> tuple[int, ...] | None:
    """On a device that is allocated whole, a request's capacity is only a minimum, and no amounts are counted."""
    for name, amount in request.capacity:
        if name not in device.capacity or amount > device.capacity[name].millis:
            return None
    if not device.allows_multiple_allocations:
        return ()
    asked, amounts = dict(request.capacity), []
    for name, capacity in device.capacity.items():
        consumed = _consumed(asked.get(name), capacity)
        if consumed is None:
            return None
        amounts.append(consumed)
    return tuple(amounts)


def _consumed(asked: int | None, capacity: DeviceCapacity) -> int | None:
    """The amount rounded up to one that the capacity's policy allows, or None if there is none."""
    policy = capacity.policy
    if asked is None:
        return policy.default if policy and policy.default is not None else capacity.millis
    if policy is None:
        return asked
    if policy.least is not None:
        amount = max(asked, policy.least)
        if policy.step:
            amount += -(amount - policy.least) % policy.step
        return amount if policy.most is None or amount <= policy.most else None
    if policy.valid_values:
        return next((each for each in policy.valid_values if each >= asked), None)
    return asked
