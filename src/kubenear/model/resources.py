"""What a pod's containers ask for, and the totals that the scheduler works with."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from kubenear.model.quantity import CPU, LARGEST, MEMORY, PODS, Amounts, is_hugepages, scheduler_units
from kubenear.model.release import Release

SCORED = {CPU: "scored cpu", MEMORY: "scored memory"}
"""The names under which a node's totals for NodeResourcesFit's score are kept beside its true ones."""

_ASSUMED_MILLIS = {CPU: 100, MEMORY: 200 * 1024 * 1024 * 1000}


class Container(Struct, frozen=True, cache_hash=True, gc=False):
    """Amounts are in thousandths, and a missing request already copies its limit."""

    requests: Amounts = ()
    limits: Amounts = ()
    init: bool = False
    sidecar: bool = False


class Held(Struct, frozen=True, cache_hash=True):
    """What the status of a container, or of a whole pod, says that it has."""

    allocated: Amounts = ()
    actual: Amounts | None = None
    """Its `resources.requests`. None if the status has no `resources`."""

    def largest(self, asked: Amounts) -> dict[str, int]:
        """Of each resource, the most that is asked for, allocated or in force."""
        largest = dict(asked)
        for name, millis in (*self.allocated, *(self.actual or ())):
            largest[name] = max(millis, largest.get(name, 0))
        return largest


class Resize(Struct, frozen=True, cache_hash=True):
    """The status of a placed pod that does not have just what its spec asks for, and the rules by which it counts."""

    containers: tuple[Held, ...]
    """In the order of the spec's."""
    pod: Held
    is_infeasible: bool
    """The kubelet has refused the spec's amounts, so only the status counts."""
    is_served: bool
    """A server shows the pod's own status only if its scheduler counts it, whatever the release's default."""
    counts_pod_level: bool = False
    by_pod_totals: bool = False

    def largest(self, held: Held, asked: Amounts) -> dict[str, int]:
        return held.largest(() if self.is_infeasible else asked)

    def pod_requests(self, asked: Amounts) -> Amounts:
        """What pod-level requests count as, where the pod's own status does."""
        if not asked or self.pod.actual is None:
            return asked
        largest = self.largest(self.pod, asked)
        if self.by_pod_totals:
            return tuple((name, millis) for name, millis in largest.items() if is_pod_level(name))
        return tuple((name, largest.get(name, 0)) for name, _ in asked)


class Resources(Struct, frozen=True, cache_hash=True, gc=False):
    """Everything in a pod that bears on its size, in thousandths."""

    containers: tuple[Container, ...] = ()
    """Init containers come first, in their order."""
    pod_requests: Amounts = ()
    overhead: Amounts = ()
    defaulted_pod_requests: tuple[str, ...] = ()
    """The pod-level requests that were not written, but copy the pod's limit or the containers' total."""
    resize: Resize | None = None
    pod_limits: Amounts = ()

    def under(self, release: Release) -> "Resources":
        """The same, with a resize counted as that release counts it."""
        if self.resize is None:
            return self
        counts_pod_level = release.pod_level_resize or self.resize.is_served
        resize = replace(self.resize, counts_pod_level=counts_pod_level, by_pod_totals=release.resize_by_pod_totals)
        return replace(self, resize=resize)


class Demand(Struct, frozen=True, cache_hash=True, gc=False):
    """A pod's totals, in scheduler units."""

    requests: Amounts
    """What must fit. No amount is zero."""
    scored_incoming: Amounts
    """What NodeResourcesFit scores for the pod being placed: it overlooks pod-level requests."""
    charges: Amounts
    """What the pod adds to its node's totals: its requests, one pod, and the SCORED amounts."""


def container_totals(containers: Sequence[Container], assumed: Mapping[str, int]) -> dict[str, int]:
    """The peak of each resource over the pod's life; `assumed` stands in for a container's missing request."""
    if len(containers) == 1:
        return {**assumed, **dict(containers[0].requests)}
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in containers:
        for name, amount in {**assumed, **dict(container.requests)}.items():
            total = running.get(name, 0) + amount
            peak[name] = max(peak.get(name, 0), total)
            if container.sidecar or not container.init:
                running[name] = total
    return peak


def limit_totals(containers: Iterable[Container]) -> dict[str, int]:
    """As `container_totals`, for the limits that are stated."""
    return container_totals([replace(each, requests=each.limits) for each in containers], {})


def peak_containers(containers: Sequence[Container], resource: str) -> list[int]:
    """The indexes of the containers whose requests add up to the pod's peak of a resource, when it is first reached."""

    def total(some: Sequence[Container]) -> int:
        return container_totals(some, {}).get(resource, 0)

    peak = total(containers)
    end = next(end for end in range(len(containers) + 1) if total(containers[:end]) == peak)
    return [index for index in range(end) if total([*containers[:index], *containers[index + 1 : end]]) < peak]


def is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or is_hugepages(resource)


def _totals_by_container(containers: Sequence[Container], resize: Resize, assumed: Mapping[str, int]) -> dict[str, int]:
    """Each container that runs counts as the largest of its three amounts."""
    counted = []
    for container, held in zip(containers, resize.containers, strict=True):
        if held.actual is not None and (container.sidecar or not container.init):
            container = replace(container, requests=tuple(resize.largest(held, container.requests).items()))
        counted.append(container)
    return container_totals(counted, assumed)


def _largest_of_totals(containers: Sequence[Container], resize: Resize, assumed: Mapping[str, int]) -> dict[str, int]:
    """The pod counts as the largest of what it asks for, what is allocated to it and what is in force, each in all."""
    asked = tuple(container_totals(containers, assumed).items())
    if resize.pod.allocated and resize.pod.actual:
        return resize.largest(resize.pod, asked)
    allocated, actual = [], []
    for container, held in zip(containers, resize.containers, strict=True):
        given = held.allocated or (() if resize.is_infeasible else container.requests)
        allocated.append(replace(container, requests=given))
        actual.append(replace(container, requests=held.actual or given))
    totals = [tuple(container_totals(each, assumed).items()) for each in (allocated, actual)]
    return resize.largest(Held(*totals), asked)


def _totals(resources: Resources, assumed: Mapping[str, int], pod_level: Amounts) -> dict[str, int]:
    resize = resources.resize
    if resize is None:
        totals = container_totals(resources.containers, assumed)
    else:
        add_up = _largest_of_totals if resize.by_pod_totals else _totals_by_container
        totals = add_up(resources.containers, resize, assumed)
        if resize.counts_pod_level:
            pod_level = resize.pod_requests(pod_level)
    totals.update(pod_level)
    for name, amount in resources.overhead:
        totals[name] = totals.get(name, 0) + amount
    in_units = {}
    for name in sorted(totals):
        amount = scheduler_units(name, totals[name])
        in_units[name] = amount if amount <= LARGEST else LARGEST + 1
    return in_units


def _lacks_a_request(containers: Iterable[Container]) -> bool:
    """Whether an amount has to be assumed for any of them."""
    for each in containers:
        requests = dict(each.requests)
        if CPU not in requests or MEMORY not in requests:
            return True
    return False


@lru_cache(maxsize=4096)
def demand_of(resources: Resources) -> Demand:
    requests = _totals(resources, {}, resources.pod_requests)
    placed = incoming = requests
    if resources.pod_requests or resources.resize or _lacks_a_request(resources.containers):
        placed = incoming = _totals(resources, _ASSUMED_MILLIS, ())
    if resources.pod_requests:
        unrequested = {name: millis for name, millis in _ASSUMED_MILLIS.items() if name not in requests}
        placed = _totals(resources, unrequested, resources.pod_requests)
    needed = tuple([item for item in requests.items() if item[1]])
    scored = (SCORED[CPU], placed.get(CPU, 0)), (SCORED[MEMORY], placed.get(MEMORY, 0))
    return Demand(needed, tuple(incoming.items()), (*needed, (PODS, 1), *scored))
