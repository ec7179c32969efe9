"""Finding a pod's claims, or the reason why it cannot be tried on any node."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.engine.plugins.dynamic_resources.offers import Demand
from kubenear.engine.plugins.dynamic_resources.selectors import INSTALL_ADVICE, can_evaluate
from kubenear.engine.state.devices import Devices, is_pod
from kubenear.model.devices import MOST_USERS_OF_A_CLAIM, ClaimSpec, ClaimUser, PodClaim, ResourceClaim
from kubenear.model.pod import Pod


class UsedClaim(NamedTuple):
    claim: ResourceClaim
    names: tuple[str, ...]
    """What the pod calls it. Empty for the claim that stands in for its extended resources."""


def user_of(pod: Pod) -> ClaimUser:
    return ClaimUser("pods", pod.name, pod.uid)


def claims_or_rejection(pod: Pod, devices: Devices) -> list[UsedClaim] | PreFilterRejection:
    """The pod's claims in its own order, each once."""
    found: dict[str, UsedClaim] = {}
    for entry in pod.spec.device_claims:
        claim = _from_template(pod, entry, devices) if entry.template else _named(pod, entry.claim, devices)
        if claim is None:
            continue
        if isinstance(claim, PreFilterRejection):
            return claim
        if why := _why_unusable(claim, pod):
            return PreFilterRejection(RejectionCode.DEVICE_CLAIM_UNUSABLE, why, subject=claim.name)
        names = found[claim.name].names if claim.name in found else ()
        found[claim.name] = UsedClaim(claim, (*names, entry.name))
    return list(found.values())


def _named(pod: Pod, name: str, devices: Devices) -> ResourceClaim | PreFilterRejection:
    if claim := devices.claims.get((pod.namespace, name)):
        return claim
    message = f'resourceclaim.resource.k8s.io "{name}" not found'
    return PreFilterRejection(RejectionCode.DEVICE_CLAIM_MISSING, message, subject=name)


def _from_template(pod: Pod, entry: PodClaim, devices: Devices) -> ResourceClaim | PreFilterRejection | None:
    """The claim that has been made for the pod, or else the one that would be. None if the pod needs none."""
    made = dict(pod.claim_statuses).get(entry.name)
    if made == "":
        return None
    if made is not None:
        claim = _named(pod, made, devices)
        if isinstance(claim, ResourceClaim) and not is_pod(claim.owner, pod):
            message = f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
            return PreFilterRejection(RejectionCode.DEVICE_CLAIM_UNUSABLE, message, subject=made)
        return claim
    # The controller ends the name in five random characters.
    name = f"{pod.name}-{entry.name}-xxxxx"
    planned = devices.claims.get((pod.namespace, name))
    if planned and planned.allocation and is_pod(planned.owner, pod):
        return planned
    if template := devices.templates.get((pod.namespace, entry.template)):
        return ResourceClaim(pod.namespace, name, template.spec, owner=user_of(pod))
    message = f'resourceclaimtemplate.resource.k8s.io "{entry.template}" not found'
    return PreFilterRejection(RejectionCode.DEVICE_CLAIM_MISSING, message, subject=entry.template)


def _why_unusable(claim: ResourceClaim, pod: Pod) -> str | None:
    if claim.deleting:
        return f'resourceclaim "{claim.name}" is being deleted'
    if len(claim.users) >= MOST_USERS_OF_A_CLAIM and not any(is_pod(user, pod) for user in claim.users):
        return (
            f'resourceclaim "{claim.name}" has {MOST_USERS_OF_A_CLAIM} users, which is the most that a claim can have'
        )
    return None


def demand_or_rejection(claims: Iterable[ResourceClaim], devices: Devices) -> Demand | PreFilterRejection:
    """For claims that have no allocation."""
    specs: list[ClaimSpec] = []
    classes = {}
    for claim in claims:
        if claim.spec.fault:
            return PreFilterRejection(RejectionCode.UNSUPPORTED, f"claim {claim.key}: {claim.spec.fault}")
        # Drivers' parameters make no difference to the search, and often differ from one workload to the next.
        specs.append(replace(claim.spec, config=()) if claim.spec.config else claim.spec)
        for request in (each for alternatives in claim.spec.requests for each in alternatives):
            device_class = devices.classes.get(request.device_class)
            if device_class is None:
                message = f"request {request.name}: device class {request.device_class} does not exist"
                return PreFilterRejection(RejectionCode.DEVICE_CLASS_MISSING, message, subject=request.device_class)
            if device_class.fault:
                return PreFilterRejection(RejectionCode.UNSUPPORTED, f"class {device_class.name}: {device_class.fault}")
            if (device_class.selectors or request.selectors) and not can_evaluate():
                return PreFilterRejection(RejectionCode.UNSUPPORTED, INSTALL_ADVICE)
            classes[device_class.name] = device_class
    return Demand(tuple(specs), tuple(classes.values()))
