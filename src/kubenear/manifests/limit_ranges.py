"""The LimitRanger admission plugin: a namespace's defaults for containers, and its bounds on pods and claims."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.model.quotas import Bounds, LimitRange, quantity_text
from kubenear.model.refusal import Refusal
from kubenear.model.resources import Container, Resources, container_totals, limit_totals
from kubenear.model.storage import Claim


class _Bounded(NamedTuple):
    """A container, a pod or a claim, with its amounts in thousandths."""

    noun: str
    requests: dict[str, int]
    limits: dict[str, int]
    field: tuple[str | int, ...]


class _Breach(NamedTuple):
    message: str
    problem: str
    """It reads on with the name of the LimitRange."""
    fix: str


def with_defaults(resources: Resources, limit_range: LimitRange) -> Resources:
    containers = []
    for each in resources.containers:
        requests, limits = limit_range.requests | dict(each.requests), limit_range.limits | dict(each.limits)
        containers.append(replace(each, requests=tuple(sorted(requests.items())), limits=tuple(sorted(limits.items()))))
    return replace(resources, containers=tuple(containers))


def refusal_of_pod(resources: Resources, ranges: Sequence[LimitRange]) -> Refusal | None:
    """The first reason to refuse a pod whose containers already have their defaults."""
    containers = _containers(resources.containers)
    for container in containers:
        if refusal := _request_above_default(container, ranges):
            return refusal
    requests = container_totals(resources.containers, {}) | dict(resources.pod_requests)
    limits = limit_totals(resources.containers) | dict(resources.pod_limits)
    return _first_refusal(ranges, {"Container": containers, "Pod": [_Bounded("the pod", requests, limits, ())]})


def refusal_of_claim(claim: Claim, ranges: Sequence[LimitRange]) -> Refusal | None:
    size = {"storage": 1000 * claim.size_bytes}
    return _first_refusal(ranges, {"PersistentVolumeClaim": [_Bounded("the claim", size, {}, ())]})


def _containers(containers: Sequence[Container]) -> list[_Bounded]:
    found, init_count = [], sum(each.init for each in containers)
    for index, each in enumerate(containers):
        field = ("initContainers", index) if each.init else ("containers", index - init_count)
        noun = f"{field[0]}[{field[1]}]" if len(containers) > 1 else "its container"
        found.append(_Bounded(noun, dict(each.requests), dict(each.limits), (*field, "resources")))
    return found


def _request_above_default(container: _Bounded, ranges: Sequence[LimitRange]) -> Refusal | None:
    """A default limit is set without a look at the request, and the pod then fails validation."""
    for name, millis in container.requests.items():
        source = next((each for each in ranges if name in each.limits), None)
        if source is None or millis <= container.limits[name]:
            continue
        request, limit = quantity_text(name, millis), quantity_text(name, container.limits[name])
        return Refusal(
            "limit-range",
            f'Invalid value: "{request}": must be less than or equal to {name} limit of {limit}',
            f"the {name} request of {container.noun}, {request}, exceeds the default limit of {limit} "
            f"in LimitRange {source.name}",
            f"set its own {name} limit, or request at most {limit}",
            container.field,
        )
    return None


def _first_refusal(ranges: Sequence[LimitRange], by_type: dict[str, list[_Bounded]]) -> Refusal | None:
    for limit_range in ranges:
        for bounds in limit_range.bounds:
            for bounded in by_type.get(bounds.type, ()):
                for breach in _breaches(bounds, bounded):
                    summary = f"{breach.problem} in LimitRange {limit_range.name}"
                    fix = f"{breach.fix}, or change the LimitRange"
                    return Refusal("limit-range", breach.message, summary, fix, bounded.field)
    return None


def _breaches(bounds: Bounds, bounded: _Bounded) -> Iterator[_Breach]:
    for name in bounds.least:
        yield from _below_min(bounds, bounded, name)
    for name in bounds.most:
        yield from _above_max(bounds, bounded, name)
    for name in bounds.ratio:
        yield from _above_ratio(bounds, bounded, name)


def _below_min(bounds: Bounds, bounded: _Bounded, name: str) -> Iterator[_Breach]:
    least = quantity_text(name, bounds.least[name])
    rule = f"minimum {name} usage per {bounds.type} is {least}"
    if name not in bounded.requests:
        problem = f"{bounded.noun} has no {name} request, and there is a min of {least}"
        yield _Breach(f"{rule}.  No request is specified", problem, f"request at least {least}")
    for word, amounts in (("request", bounded.requests), ("limit", bounded.limits)):
        if name in amounts and amounts[name] < bounds.least[name]:
            amount = quantity_text(name, amounts[name])
            problem = f"the {name} {word} of {bounded.noun}, {amount}, is below the min of {least}"
            yield _Breach(f"{rule}, but {word} is {amount}", problem, f"raise it to {least}")


def _above_max(bounds: Bounds, bounded: _Bounded, name: str) -> Iterator[_Breach]:
    most = quantity_text(name, bounds.most[name])
    rule = f"maximum {name} usage per {bounds.type} is {most}"
    if name not in bounded.limits and bounds.type != "PersistentVolumeClaim":
        problem = f"{bounded.noun} has no {name} limit, and there is a max of {most}"
        yield _Breach(f"{rule}.  No limit is specified", problem, f"set a limit of at most {most}")
    for word, amounts in (("limit", bounded.limits), ("request", bounded.requests)):
        if name in amounts and amounts[name] > bounds.most[name]:
            amount = quantity_text(name, amounts[name])
            problem = f"the {name} {word} of {bounded.noun}, {amount}, is above the max of {most}"
            yield _Breach(f"{rule}, but {word} is {amount}", problem, f"lower it to {most}")


def _above_ratio(bounds: Bounds, bounded: _Bounded, name: str) -> Iterator[_Breach]:
    if bounds.type == "PersistentVolumeClaim":
        return
    rule = f"{name} max limit to request ratio per {bounds.type} is {quantity_text('ratio', bounds.ratio[name])}"
    allowed = f"maxLimitRequestRatio of {bounds.ratio[name] / 1000:g}"
    for word, amounts in (("request", bounded.requests), ("limit", bounded.limits)):
        if not amounts.get(name):
            problem = f"{bounded.noun} has no {name} {word}, and there is a {allowed}"
            yield _Breach(f"{rule}, but no {word} is specified or {word} is 0", problem, f"set a {name} {word}")
            return
    ratio = bounded.limits[name] / bounded.requests[name]
    # The server works this out in floating point, so a ratio that is met exactly can still be refused.
    if ratio * 1000 > bounds.ratio[name]:
        problem = f"the {name} limit of {bounded.noun} is {ratio:g} times its request, above the {allowed}"
        yield _Breach(f"{rule}, but provided ratio is {ratio:f}", problem, "raise the request or lower the limit")
