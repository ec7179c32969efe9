"""The writes that give a ResourceClaim its devices and its users, and those that take them back.

Each reads the claim first and is fenced by the version that it has read, so any of them can be repeated.
"""

from collections.abc import Sequence
from typing import Any

from kubenear.engine.framework.reservation import ReservationConflictError
from kubenear.engine.plugins.dynamic_resources.documents import FINALIZER, extended_claim_document
from kubenear.engine.plugins.dynamic_resources.reservations import ClaimReservation, release_patch
from kubenear.kube.client import Client, StatusError, path_of
from kubenear.kube.writes import node_of, served_pod, timestamp
from kubenear.model.devices import ResourceClaim
from kubenear.model.identity import POD, RESOURCE_CLAIM, Identity
from kubenear.model.pod import Pod


async def _patch(client: Client, path: str, current: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    patch.setdefault("metadata", {})["resourceVersion"] = current["metadata"]["resourceVersion"]
    return await client.call("PATCH", path, body=patch)


async def _claim_at(client: Client, path: str) -> dict[str, Any] | None:
    try:
        return await client.call("GET", path)
    except StatusError as error:
        if error.status != 404:
            raise
        return None


async def reserve_claim(client: Client, reservations: Sequence[ClaimReservation]) -> None:
    """Write the reservations of some pods on one claim: the finalizer, and then the allocation with all of the users.

    Raises ReservationConflictError if the claim has gone another way, and fails with 409 if it changes meanwhile.
    """
    first = reservations[0]
    path = path_of(first.identity)
    current = await _claim_at(client, path)
    if current is None:
        if not first.makes_claim:
            raise ReservationConflictError(f"claim {first.claim.name} was deleted")
        current = await client.call("POST", path.rpartition("/")[0], body=extended_claim_document(first.claim))
    if patch := first.patch(current):
        current = await _patch(client, path, current, patch)
    if patch := first.status_patch(current, [each.pod for each in reservations], timestamp()):
        await _patch(client, f"{path}/status", current, patch)
    if first.claim.for_extended_resources:
        await _record_in_pod(client, first)


async def _record_in_pod(client: Client, reservation: ClaimReservation) -> None:
    """The kubelet learns from the pod's status which container gets which of the claim's requests."""
    pod = reservation.pod
    served = await served_pod(client, pod)
    if served is None:
        raise ReservationConflictError("the pod was deleted")
    names = [each["name"] for key in ("initContainers", "containers") for each in served["spec"].get(key, ())]
    mappings = [
        {"containerName": names[each.container], "resourceName": each.resource, "requestName": each.request}
        for each in reservation.mappings
    ]
    status = {"extendedResourceClaimStatus": {"resourceClaimName": reservation.claim.name, "requestMappings": mappings}}
    path = f"{path_of(Identity(POD, pod.namespace, pod.name))}/status"
    await client.send("PATCH", path, {"metadata": {"uid": pod.uid}, "status": status})


async def release_claim(client: Client, claim: ResourceClaim, pods: Sequence[Pod]) -> None:
    """Take those of the pods that are unbound off the claim, and free its devices if that leaves it no user.

    A claim that was made for extended resources is then deleted. Fails with 409 if the claim changes meanwhile.
    """
    path = path_of(Identity(RESOURCE_CLAIM, claim.namespace, claim.name))
    current = await _claim_at(client, path)
    if current is None or claim.uid not in ("", current["metadata"]["uid"]):
        return
    users = {each["uid"] for each in (current.get("status") or {}).get("reservedFor", ())}
    # The watch may not show yet that an earlier leader has bound a pod, and a bound pod must keep its devices.
    unbound = [pod.uid for pod in pods if pod.uid in users and not await node_of(client, pod)]
    if patch := release_patch(current, unbound):
        current = await _patch(client, f"{path}/status", current, patch)
    if "allocation" in (current.get("status") or {}):
        return
    # This write also fences off one of our own that is still on its way, since that rests on the finalizer's version.
    finalizers = current["metadata"].get("finalizers", ())
    if FINALIZER in finalizers:
        await _patch(
            client, path, current, {"metadata": {"finalizers": [each for each in finalizers if each != FINALIZER]}}
        )
    if claim.for_extended_resources:
        await client.send("DELETE", path, {"preconditions": {"uid": current["metadata"]["uid"]}})
