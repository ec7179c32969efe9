"""What a pod's claims come to on every node. The filter, the score and the reservations all read it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from kubenear.engine.arrays import Ints, Mask
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.engine.plugins.dynamic_resources import extended
from kubenear.engine.plugins.dynamic_resources.claims import UsedClaim, claims_or_rejection, demand_or_rejection
from kubenear.engine.plugins.dynamic_resources.fits import fits_of, preference_score
from kubenear.engine.plugins.dynamic_resources.offers import Demand
from kubenear.engine.plugins.dynamic_resources.reservations import ClaimReservation
from kubenear.engine.plugins.dynamic_resources.search import Search, Verdict
from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import NodeTerm
from kubenear.model.devices import (
    IMPLICIT_RESOURCE_PREFIX,
    AllocatedDevice,
    Allocation,
    Device,
    NodeTerms,
    ResourceClaim,
)
from kubenear.model.labels import Operator, Requirement
from kubenear.model.pod import Pod
from kubenear.model.release import Release


class Variant(NamedTuple):
    """The claims to allocate on some nodes. Nodes differ only in the extended resources that they lack."""

    nodes: Mask
    claims: list[UsedClaim]
    demand: Demand


class Assessment:
    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self._cluster, self._pod, self._nodes = cluster, pod, cluster.nodes
        self.rejection: PreFilterRejection | None = None
        self.claims: list[UsedClaim] = []
        """All of the pod's, but for one for extended resources that is still to be made."""
        self.variants: list[Variant] = []
        """A node on which nothing has to be allocated is in none."""
        self.verdicts: Ints = np.full(len(self._nodes), Verdict.FITS, dtype=np.int64)
        self._backed = cluster.devices.backed_resources(pod)
        claims = _too_new(self._backed, cluster.release) or claims_or_rejection(pod, cluster.devices)
        if isinstance(claims, PreFilterRejection):
            self.rejection = claims
            return
        self.claims = claims
        unallocated = [each for each in claims if each.claim.allocation is None]
        if made := extended.allocated_claim(pod, cluster.devices):
            self.claims.append(UsedClaim(made, ()))
        lacking = [] if made else [(name, self._nodes.offered(name) == 0) for name in self._backed]
        for pattern in product(*([True, False] if mask.any() else [False] for _, mask in lacking)):
            nodes = self._nodes.constant(True)
            for (_, mask), lacks in zip(lacking, pattern, strict=True):
                nodes &= mask == lacks
            resources = [name for (name, _), lacks in zip(lacking, pattern, strict=True) if lacks]
            extra = [UsedClaim(extended.new_claim(pod, resources, cluster.devices), ())] if resources else []
            self._add_variant(nodes, unallocated + extra)

    def _add_variant(self, nodes: Mask, claims: list[UsedClaim]) -> None:
        if not claims or self.rejection:
            return
        demand = demand_or_rejection((each.claim for each in claims), self._cluster.devices)
        if isinstance(demand, PreFilterRejection):
            self.rejection = demand
        elif nodes.any():
            self.variants.append(Variant(nodes, claims, demand))
            np.copyto(self.verdicts, fits_of(self._cluster, demand).verdicts.by_row(), where=nodes)

    def variant_at(self, row: int) -> Variant | None:
        return next((each for each in self.variants if each.nodes[row]), None)

    def too_small(self) -> Mask:
        """The nodes that would fail even if no device were allocated."""
        mask = self._nodes.constant(False)
        for variant in self.variants:
            mask |= variant.nodes & fits_of(self._cluster, variant.demand).too_small()
        return mask

    def unreachable(self) -> list[tuple[ResourceClaim, Mask]]:
        """Each allocated claim whose devices are not everywhere, with the nodes that cannot use them."""
        claims = (each.claim for each in self.claims)
        return [
            (claim, ~self._nodes.matching(claim.allocation.nodes))
            for claim in claims
            if claim.allocation and claim.allocation.nodes is not None
        ]

    def raw_scores(self) -> Ints:
        """For each node, how early in their lists the chosen alternatives are."""
        scores = np.zeros(len(self._nodes), dtype=np.int64)
        for variant in self.variants:
            np.copyto(scores, fits_of(self._cluster, variant.demand).scores.by_row(), where=variant.nodes)
        for claim, _ in self.claims:
            chosen = {each.request for each in claim.allocation.devices} if claim.allocation else set()
            for alternatives in claim.spec.requests:
                scores += sum(
                    preference_score(each, rank) for rank, each in enumerate(alternatives) if each.name in chosen
                )
        return scores

    def error_at(self, row: int) -> str:
        """For a node whose verdict is ERROR."""
        variant = self.variant_at(row)
        assert variant is not None
        search = fits_of(self._cluster, variant.demand).search(self._nodes.names[row])
        search.run()
        error = search.error
        assert error is not None
        return error.text if error.claim is None else f"claim {variant.claims[error.claim].claim.key}{error.text}"

    def reservations(self, row: int) -> list[ClaimReservation]:
        """One for each of the pod's claims, for a node that passes."""
        node, claims = self._nodes.names[row], {each.claim.name: each for each in self.claims}
        allocations = {name: each.claim.allocation for name, each in claims.items()}
        if variant := self.variant_at(row):
            search = fits_of(self._cluster, variant.demand).search(node)
            if search.run() is not Verdict.FITS:
                raise AssertionError(f"the devices of {node} have changed since it was filtered")
            for number, used in enumerate(variant.claims):
                claims[used.claim.name] = used
                allocations[used.claim.name] = allocation_from(search, variant.demand, number, node)
        reservations = []
        for name, used in claims.items():
            allocation = allocations[name]
            assert allocation is not None
            mappings = () if used.names else extended.request_mappings(self._pod, used.claim, self._backed)
            reservations.append(ClaimReservation(used, allocation, self._pod, node, mappings))
        return reservations


def _too_new(resources: tuple[str, ...], release: Release) -> PreFilterRejection | None:
    """Every class has a resource name made from its own, which only a release with that feature knows."""
    for name in resources:
        if name.startswith(IMPLICIT_RESOURCE_PREFIX) and not release.device_extended_resources:
            message = f"Kubernetes {release.name} allocates no devices for the resource {name}; use a ResourceClaim"
            return PreFilterRejection(RejectionCode.UNSUPPORTED, message)
    return None


def allocation_from(search: Search, demand: Demand, claim: int, node: str) -> Allocation:
    """What a search that has succeeded gives one of the demand's claims."""
    results, devices = [], []
    for number, position in search.picks:
        alternative, device = search.requests.alternatives[number], search.devices[position]
        if alternative.claim != claim:
            continue
        consumed = None
        if device.allows_multiple_allocations:
            amounts = search.candidates[position].amounts[number] or ()
            consumed = tuple(sorted(zip(device.capacity, amounts, strict=True)))
        request = alternative.request
        conditions = device.binding_conditions, device.binding_failure_conditions
        results.append(
            AllocatedDevice(request.name, search.device_id(position), request.admin_access, consumed, *conditions)
        )
        devices.append(device)
    return Allocation(tuple(results), _nodes_reaching(devices, node), decided_with=demand.classes)


def _nodes_reaching(devices: list[Device], node: str) -> NodeTerms:
    """The node alone if any device is tied to it, and otherwise the nodes that reach them all."""
    labels: dict[Requirement, None] = {}
    names: dict[Requirement, None] = {}
    for device in devices:
        assert device.reach is not None
        if device.reach.node or device.binds_to_node:
            return (NodeTerm((), (Requirement("metadata.name", Operator.IN, (node,)),)),)
        for term in device.reach.terms or ():
            labels |= dict.fromkeys(term.labels)
            names |= dict.fromkeys(term.names)
    return (NodeTerm(tuple(labels), tuple(names)),) if labels or names else None
