"""The JSON of the parts of a ResourceClaim that the scheduler writes."""

from typing import Any
from uuid import NAMESPACE_OID, uuid5

import msgspec

from kubenear.model.affinity import NodeTerm
from kubenear.model.devices import (
    EXTENDED_CLAIM_ANNOTATION,
    AllocatedDevice,
    Allocation,
    DeviceRequest,
    DeviceToleration,
    ResourceClaim,
)
from kubenear.model.labels import Requirement
from kubenear.model.quantity import MEMORY, written

FINALIZER = "resource.kubernetes.io/delete-protection"
"""The resourceclaim controller frees the devices only of a claim that has it."""

Json = dict[str, Any]


def _without_empty(document: Json) -> Json:
    return {key: value for key, value in document.items() if value not in (None, "", [])}


def _requirement(requirement: Requirement) -> Json:
    return _without_empty(
        {"key": requirement.key, "operator": requirement.operator.value, "values": list(requirement.values)}
    )


def _term(term: NodeTerm) -> Json:
    expressions, fields = list(map(_requirement, term.labels)), list(map(_requirement, term.names))
    return _without_empty({"matchExpressions": expressions, "matchFields": fields})


def _toleration(toleration: DeviceToleration) -> Json:
    return _without_empty(
        {
            "key": toleration.key,
            "operator": "Exists" if toleration.value is None else "Equal",
            "value": toleration.value,
            "effect": toleration.effect,
            "tolerationSeconds": toleration.seconds,
        }
    )


def _quantity(millis: int) -> str:
    return f"{millis}m" if millis % 1000 else written(MEMORY, millis // 1000)


def _result(allocated: AllocatedDevice, request: DeviceRequest, share_seed: str) -> Json:
    result: Json = {
        "request": allocated.request,
        **allocated.device._asdict(),
        "adminAccess": allocated.admin_access or None,
        "tolerations": list(map(_toleration, request.tolerations)),
        "bindingConditions": list(allocated.binding_conditions),
        "bindingFailureConditions": list(allocated.binding_failure_conditions),
    }
    if allocated.consumed is not None:
        result["shareID"] = str(uuid5(NAMESPACE_OID, share_seed))
        result["consumedCapacity"] = {name: _quantity(millis) for name, millis in allocated.consumed} or None
    return _without_empty(result)


def _config(claim: ResourceClaim, allocation: Allocation, chosen: list[DeviceRequest]) -> list[Json]:
    """The entries of each class that is used, and then those of the claim that apply to a chosen request."""
    classes = {each.name: each for each in allocation.decided_with or ()}
    entries = []
    for name in dict.fromkeys(request.device_class for request in chosen):
        users = [request.name for request in chosen if request.device_class == name]
        entries += [("FromClass", users, each) for each in classes[name].config]
    for each in claim.spec.config:
        if not each.requests or any(request.is_among(each.requests) for request in chosen):
            entries.append(("FromClaim", list(each.requests), each))
    return [
        _without_empty({"source": source, "requests": requests, "opaque": msgspec.json.decode(config.opaque_json)})
        for source, requests, config in entries
    ]


def allocation_document(claim: ResourceClaim, version: str, now: str) -> Json:
    """The claim's `status.allocation`. `version` is its resourceVersion, which makes each share's ID a new one."""
    allocation = claim.allocation
    assert allocation is not None
    requests = {each.name: each for alternatives in claim.spec.requests for each in alternatives}
    chosen = [requests[name] for name in dict.fromkeys(each.request for each in allocation.devices)]
    results = [
        _result(each, requests[each.request], f"{claim.key}/{claim.uid}/{version}/{number}")
        for number, each in enumerate(allocation.devices)
    ]
    document: Json = {"devices": _without_empty({"results": results, "config": _config(claim, allocation, chosen)})}
    if allocation.nodes is not None:
        document["nodeSelector"] = {"nodeSelectorTerms": list(map(_term, allocation.nodes))}
    if any(each.binding_conditions for each in allocation.devices):
        document["allocationTimestamp"] = now
    return document


def extended_claim_document(claim: ResourceClaim) -> Json:
    """A whole new claim for a pod's extended resources. It is deleted with the pod."""
    assert claim.owner is not None
    owner = {"apiVersion": "v1", "kind": "Pod", "name": claim.owner.name, "uid": claim.owner.uid, "controller": True}
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": each.device_class, "count": each.count}}
        for (each,) in claim.spec.requests
    ]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {
            "name": claim.name,
            "annotations": {EXTENDED_CLAIM_ANNOTATION: "true"},
            "finalizers": [FINALIZER],
            "ownerReferences": [owner],
        },
        "spec": {"devices": {"requests": requests}},
    }
