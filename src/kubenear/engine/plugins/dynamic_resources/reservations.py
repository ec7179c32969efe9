"""A pod's use of one claim: the allocation if the claim has none, and the pod among its users."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from kubenear.engine.framework.reservation import (
    READY,
    WAITING,
    PreBindStatus,
    Reservation,
    ReservationConflictError,
    never_ready,
)
from kubenear.engine.plugins.dynamic_resources.claims import UsedClaim, user_of
from kubenear.engine.plugins.dynamic_resources.documents import FINALIZER, Json, allocation_document
from kubenear.engine.plugins.dynamic_resources.extended import RequestMapping
from kubenear.engine.state.devices import is_pod
from kubenear.engine.state.nodes import NodeTable
from kubenear.model.devices import Allocation, ResourceClaim
from kubenear.model.identity import RESOURCE_CLAIM, Identity
from kubenear.model.pod import Pod
from kubenear.results.placement import DeviceUse


class ClaimReservation(Reservation):
    """`run` writes `patch`, which is the finalizer, and then `status_patch`. Both are JSON merge patches."""

    noun = "device claim"

    def __init__(
        self, used: UsedClaim, allocation: Allocation, pod: Pod, node: str, mappings: tuple[RequestMapping, ...] = ()
    ) -> None:
        claim = used.claim
        users = claim.users if any(is_pod(each, pod) for each in claim.users) else (*claim.users, user_of(pod))
        self.claim = replace(claim, allocation=allocation, users=users)
        super().__init__(Identity(RESOURCE_CLAIM, claim.namespace, claim.name), self.claim, node)
        self.pod, self.allocation, self.mappings, self._names = pod, allocation, mappings, used.names

    @property
    def makes_claim(self) -> bool:
        """Whether the claim is one for extended resources that the API server has not shown yet."""
        return self.claim.for_extended_resources and not self.claim.uid

    def uses(self) -> list[DeviceUse]:
        if self.claim.for_extended_resources:
            resources = {each.request: each.resource for each in self.mappings}
            return [
                DeviceUse(resources.get(each.request, ""), each.request, *each.device)
                for each in self.allocation.devices
            ]
        return [DeviceUse(name, each.request, *each.device) for name in self._names for each in self.allocation.devices]

    def is_superseded(self, served: object) -> bool:
        if not isinstance(served, ResourceClaim):
            return not self.makes_claim
        return served.allocation is not None or not self._is_this_claim(served.uid)

    def _is_this_claim(self, uid: str) -> bool:
        return self.claim.uid in ("", uid)

    def patch(self, current: dict[str, Any]) -> dict[str, Any] | None:
        metadata, allocation = current["metadata"], (current.get("status") or {}).get("allocation")
        if metadata.get("deletionTimestamp") or not self._is_this_claim(metadata["uid"]):
            raise ReservationConflictError(f"claim {self.claim.name} was deleted")
        if allocation is None:
            if self.allocation.decided_with is None:
                raise ReservationConflictError(f"claim {self.claim.name} has lost its allocation")
            finalizers = metadata.get("finalizers", [])
            return None if FINALIZER in finalizers else {"metadata": {"finalizers": [*finalizers, FINALIZER]}}
        results = allocation.get("devices", {}).get("results", ())
        written = [(each["driver"], each["pool"], each["device"]) for each in results]
        if written != [each.device for each in self.allocation.devices]:
            raise ReservationConflictError(f"claim {self.claim.name} has been given other devices")
        return None

    def status_patch(self, current: Json, pods: Iterable[Pod], now: str) -> Json | None:
        """For a claim that needs no `patch`. None if it is allocated, and reserved for these pods, already."""
        status = current.get("status") or {}
        users = status.get("reservedFor", [])
        known = {each["uid"] for each in users}
        added = [user_of(pod)._asdict() for pod in pods if pod.uid not in known]
        if not added:
            return None
        patch: Json = {"reservedFor": users + added}
        if "allocation" not in status:
            patch["allocation"] = allocation_document(self.claim, current["metadata"]["resourceVersion"], now)
        return {"status": patch}

    def status(self, served: Mapping[Identity, object], nodes: NodeTable) -> PreBindStatus:
        claim, name = served.get(self.identity), self.claim.name
        if not isinstance(claim, ResourceClaim) or claim.deleting or not self._is_this_claim(claim.uid):
            return never_ready(f"claim {name} was deleted")
        if claim.allocation is None:
            return never_ready(f"claim {name} has lost its allocation")
        if not any(is_pod(user, self.pod) for user in claim.users):
            return WAITING
        if nodes.rows.get(self.node) not in nodes.rows_matching(claim.allocation.nodes):
            return never_ready(f"claim {name} has devices that the node cannot reach")
        ready = True
        for each in claim.allocation.devices:
            for condition in each.binding_failure_conditions:
                if (each.device, condition) in claim.true_conditions:
                    return never_ready(f"device {each.device} of claim {name} reports {condition}")
            ready &= all((each.device, condition) in claim.true_conditions for condition in each.binding_conditions)
        return READY if ready else WAITING


def release_patch(current: Json, uids: Iterable[str]) -> Json | None:
    """The patch of a claim's status that takes these pods off it, and frees its devices if that leaves no user.

    None if there is nothing to do.
    """
    status, leaving = current.get("status") or {}, set(uids)
    users = {each["uid"] for each in status.get("reservedFor", ())}
    if "allocation" in status and users <= leaving:
        return {"status": {"allocation": None, "reservedFor": None, "devices": None}}
    if users & leaving:
        return {"status": {"reservedFor": [each for each in status["reservedFor"] if each["uid"] not in leaving]}}
    return None


def device_uses(reservations: Iterable[Reservation]) -> tuple[DeviceUse, ...]:
    """The devices that a pod with these reservations gets."""
    return tuple([use for each in reservations if isinstance(each, ClaimReservation) for use in each.uses()])
