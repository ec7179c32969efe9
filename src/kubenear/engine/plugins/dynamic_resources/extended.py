"""The claim that the scheduler makes itself, for extended resources that a DeviceClass answers to."""

from collections.abc import Collection
from hashlib import sha256
from typing import NamedTuple

from kubenear.engine.plugins.dynamic_resources.claims import user_of
from kubenear.engine.state.devices import Devices
from kubenear.model.devices import ClaimSpec, DeviceRequest, ResourceClaim
from kubenear.model.pod import Pod
from kubenear.model.quantity import scheduler_units


class RequestMapping(NamedTuple):
    """A container gets the devices of a request for one of its resources."""

    container: int
    """Its number, with the init containers first."""
    resource: str
    request: str


class _Request(NamedTuple):
    container: int
    name: str
    devices: int


def _requests_for(pod: Pod, resource: str) -> tuple[list[_Request], list[RequestMapping]]:
    """Each container that keeps running has a request of its own.

    One that runs to completion first borrows the devices of those that start after it, and asks only for the rest.
    """
    requests: list[_Request] = []
    mappings: list[RequestMapping] = []
    passing = []
    for number, container in enumerate(pod.spec.resources.containers):
        amounts = dict(container.requests)
        if count := scheduler_units(resource, amounts.get(resource, 0)):
            request = _Request(number, f"container-{number}-request-{list(amounts).index(resource)}", count)
            if container.init and not container.sidecar:
                passing.append(request)
            else:
                requests.append(request)
                mappings.append(RequestMapping(number, resource, request.name))
    extra: list[_Request] = []
    for each in passing:
        later = [other for other in requests if other.container > each.container]
        lacking = each.devices
        for lender in (*later, *extra):
            if lacking > 0:
                mappings.append(RequestMapping(each.container, resource, lender.name))
                lacking -= lender.devices
        if lacking > 0:
            extra.append(each._replace(devices=lacking))
            mappings.append(RequestMapping(each.container, resource, each.name))
    return requests + extra, mappings


def request_mappings(pod: Pod, claim: ResourceClaim, resources: Collection[str]) -> tuple[RequestMapping, ...]:
    """For those of the pod's backed resources that its claim has requests for."""
    names = {alternatives[0].name for alternatives in claim.spec.requests}
    return tuple(sorted(each for name in resources for each in _requests_for(pod, name)[1] if each.request in names))


def allocated_claim(pod: Pod, devices: Devices) -> ResourceClaim | None:
    """The one that an earlier attempt has made and allocated for the pod, if there is one."""
    for claim in devices.claims_of(pod):
        if claim.for_extended_resources and claim.allocation and not claim.deleting:
            return claim
    return None


def new_claim(pod: Pod, resources: Collection[str], devices: Devices) -> ResourceClaim:
    """Its name follows from the pod and the requests, so that making it twice makes one."""
    requests = []
    for resource in resources:
        device_class = devices.class_for(resource)
        assert device_class is not None
        requests += [
            DeviceRequest(each.name, device_class.name, count=each.devices) for each in _requests_for(pod, resource)[0]
        ]
    requests.sort(key=lambda each: each.name)
    digest = sha256(repr((pod.name, pod.uid, [(each.name, each.device_class) for each in requests])).encode())
    name = f"{pod.name[:200].rstrip('.-')}-extended-resources-{digest.hexdigest()[:8]}"
    spec = ClaimSpec(tuple((each,) for each in requests))
    return ResourceClaim(pod.namespace, name, spec, owner=user_of(pod), for_extended_resources=True)
