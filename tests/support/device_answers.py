"""The part of the differential fuzzer that is about which devices a pod gets."""

from collections import Counter

from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import KINDS
from kubenear.model.identity import RESOURCE_CLAIM
from tests.support.control_plane import RefusedError, address, path_of
from tests.support.objects import make


def claims_of(plane, subject):
    """The subject's claims as kube-scheduler has left them, as a part of its answer."""
    namespace, claims = subject["metadata"].get("namespace"), []
    for entry in subject["spec"].get("resourceClaims", ()):
        served = plane.get(make("ResourceClaim", entry["resourceClaimName"], namespace))
        metadata = {key: served["metadata"][key] for key in ("name", "namespace")}
        claims.append({"metadata": metadata, "spec": served["spec"], "status": served["status"]})
    return {"claims": claims} if claims else {}


def delete_claims(plane):
    """No controller runs to take their finalizers off."""
    for claim in plane.call("GET", path_of("ResourceClaim"))["items"]:
        path = address(claim | {"kind": "ResourceClaim"})
        try:
            plane.call("PATCH", path, {"metadata": {"finalizers": None}})
            plane.call("DELETE", path)
        except RefusedError as error:
            if error.status != 404:
                raise


def adopt_allocations(cluster, claims):
    """Put kube-scheduler's allocations in place of the engine's. Returns the first difference, or None.

    1.34 takes the slices of a pool in no fixed order, so its choice counts only where no pool has several.
    """
    slices = Counter((each.pool, each.generation) for each in cluster.devices.slices.values())
    difference = None
    for item in claims:
        theirs = ServedReader().read(KINDS[RESOURCE_CLAIM], dict(item))[0].value
        ours = cluster.devices.claims[theirs.namespace, theirs.name]
        both = [(each.allocation.devices, each.allocation.nodes) for each in (theirs, ours)]
        if both[0] != both[1] and max(slices.values(), default=0) <= 1:
            difference = difference or f"claim {theirs.name}: kube-scheduler {both[0]}, kubenear {both[1]}"
        cluster.change(theirs)
    return difference
