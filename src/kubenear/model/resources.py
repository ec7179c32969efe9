"""What a pod's containers ask for, and the totals that the scheduler works with."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from kubenear.model.quantity import CPU, LARGEST, MEMORY, PODS, Amounts, is_hugepages, scheduler_units

SCORED = {CPU: "scored cpu", MEMORY: "scored memory"}
"""The names under which a node's totals for NodeResourcesFit's score are kept beside its true ones."""

_ASSUMED_MILLIS = {CPU: 100, MEMORY: 200 * 1024 * 1024 * 1000}


class Container(Struct, frozen=True, cache_hash=True):
    """Amounts are in thousandths, and a missing request already copies its limit."""

    requests: Amounts = ()
    limits: Amounts = ()
    init: bool = False
    sidecar: bool = False


class Resources(Struct, frozen=True, cache_hash=True):
    """Everything in a pod's spec that bears on its size, in thousandths."""

    containers: tuple[Container, ...] = ()
    """Init containers come first, in their order."""
    pod_requests: Amounts = ()
    overhead: Amounts = ()


class Demand(Struct, frozen=True, cache_hash=True):
    """A pod's totals, in scheduler units."""

    requests: Amounts
    """What must fit. No amount is zero."""
    scored_incoming: Amounts
    """What NodeResourcesFit scores for the pod being placed: it overlooks pod-level requests."""
    charges: Amounts
    """What the pod adds to its node's totals: its requests, one pod, and the SCORED amounts."""


def container_totals(containers: Iterable[Container], assumed: Mapping[str, int]) -> dict[str, int]:
    """The peak of each resource over the pod's life; `assumed` stands in for a container's missing request."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in containers:
        for name, amount in {**assumed, **dict(container.requests)}.items():
            total = running.get(name, 0) + amount
            peak[name] = max(peak.get(name, 0), total)
            if container.sidecar or not container.init:
                running[name] = total
    return peak


def peak_containers(containers: Sequence[Container], resource: str) -> list[int]:
    """The indexes of the containers whose requests add up to the pod's peak of a resource, when it is first reached."""

    def total(some: Sequence[Container]) -> int:
        return container_totals(some, {}).get(resource, 0)

    peak = total(containers)
    end = next(end for end in range(len(containers) + 1) if total(containers[:end]) == peak)
    return [index for index in range(end) if total([*containers[:index], *containers[index + 1 : end]]) < peak]


def is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or is_hugepages(resource)


def _totals(resources: Resources, assumed: Mapping[str, int], pod_level: Amounts) -> dict[str, int]:
    totals = container_totals(resources.containers, assumed)
    totals.update(pod_level)
    for name, amount in resources.overhead:
        totals[name] = totals.get(name, 0) + amount
    return {name: min(scheduler_units(name, millis), LARGEST + 1) for name, millis in sorted(totals.items())}


def _lacks_a_request(containers: Iterable[Container]) -> bool:
    """Whether an amount has to be assumed for any of them."""
    return any(not dict(each.requests).keys() >= _ASSUMED_MILLIS.keys() for each in containers)


@lru_cache(maxsize=4096)
def demand_of(resources: Resources) -> Demand:
    requests = _totals(resources, {}, resources.pod_requests)
    placed = incoming = requests
    if resources.pod_requests or _lacks_a_request(resources.containers):
        placed = incoming = _totals(resources, _ASSUMED_MILLIS, ())
    if resources.pod_requests:
        unrequested = {name: millis for name, millis in _ASSUMED_MILLIS.items() if name not in requests}
        placed = _totals(resources, unrequested, resources.pod_requests)
    needed = tuple([item for item in requests.items() if item[1]])
    scored = (SCORED[CPU], placed.get(CPU, 0)), (SCORED[MEMORY], placed.get(MEMORY, 0))
    return Demand(needed, tuple(incoming.items()), (*needed, (PODS, 1), *scored))
