"""Claims that stand in for a waiting pod's own, to keep for it those of a node's devices that are free already."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.engine.plugins.dynamic_resources.assessment import Assessment, allocation_from
from kubenear.engine.plugins.dynamic_resources.fits import fits_of
from kubenear.engine.plugins.dynamic_resources.offers import Demand
from kubenear.engine.plugins.dynamic_resources.search import Verdict
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import (
    MOST_DEVICES_IN_A_CLAIM,
    AllocatedDevice,
    Allocation,
    ClaimSpec,
    DeviceRequest,
    ResourceClaim,
)
from kubenear.model.pod import Pod


def stand_in_claims(cluster: Cluster, pod: Pod, node: str) -> Iterator[ResourceClaim]:
    """For each of the pod's requests, a claim on as much of it as the node has free.

    The caller adds each to the cluster before it asks for the next. No claim of a cluster can have such a name, and
    the pods that share a claim share its stand-ins.
    """
    row = cluster.nodes.rows.get(node)
    variant = None if row is None else Assessment(cluster, pod).variant_at(row)
    if variant is None:
        return
    for claim, _ in variant.claims:
        for number, alternatives in enumerate(claim.spec.requests):
            name = f"{claim.name} (held {number})"
            if (claim.namespace, name) in cluster.devices.claims or alternatives[0].admin_access:
                continue
            allocations = (_as_much_as_is_free(cluster, each, variant.demand, node) for each in alternatives)
            if allocation := next(filter(None, allocations), None):
                yield ResourceClaim(claim.namespace, name, claim.spec, allocation)


def _as_much_as_is_free(cluster: Cluster, request: DeviceRequest, whole: Demand, node: str) -> Allocation | None:
    """The devices are picked one at a time, so that one search serves every count."""
    demand = replace(whole, specs=(ClaimSpec(((replace(request, count=1),),)),))
    search = fits_of(cluster, demand).search(node)
    devices: list[AllocatedDevice] = []
    while len(devices) < (request.count or MOST_DEVICES_IN_A_CLAIM) and search.run() is Verdict.FITS:
        devices += allocation_from(search, demand, 0, node).devices
        search.next_pod()
    return Allocation(tuple(devices), None) if devices else None
