"""The nodes that can allocate a pod's claims and reach the devices of those that are allocated, and their scores."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key, Scorer
from kubenear.engine.framework.group_constraints import Affinity, Capacity, Shared
from kubenear.engine.framework.view import View
from kubenear.engine.plugins.dynamic_resources.assessment import Assessment
from kubenear.engine.plugins.dynamic_resources.claims import UsedClaim, claims_or_rejection
from kubenear.engine.plugins.dynamic_resources.fits import fits_of
from kubenear.engine.plugins.dynamic_resources.offers import Demand
from kubenear.engine.plugins.dynamic_resources.reservations import ClaimReservation
from kubenear.engine.plugins.dynamic_resources.search import STEPS, Verdict
from kubenear.engine.plugins.dynamic_resources.shortage import Shortage, shortage_on
from kubenear.engine.plugins.dynamic_resources.stock import has_shared_devices, least_counts, stock_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import ResourceClaim
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.quantity import LARGEST

_FIELD = ("spec", "resourceClaims")
DEVICES = Stage("devices", "devices", StageRole.OCCUPIED, field=_FIELD)
ALLOCATED_CLAIMS = Stage("allocated-devices", "allocated devices", StageRole.PINS, field=_FIELD)

_MESSAGES = {
    Verdict.NO_FIT: "cannot allocate all claims",
    Verdict.INVALID_POOLS: "invalid resource pools were encountered",
    Verdict.OUT_OF_STEPS: "timed out trying to allocate devices",
    Verdict.ERROR: "the allocation of devices fails with an error",
}
_UNAVAILABLE = "resourceclaim not available on the node"


def _key(pod: Pod, cluster: Cluster) -> Key:
    """Claims are a pod's own, so no two pods share an extension. What replicas can share is in `NodeFits`."""
    if cluster.devices.cycle_key(pod) is None:
        return None
    plain = Pod(pod.namespace, pod.name, pod.spec, uid=pod.uid, claim_statuses=pod.claim_statuses)
    return plain, cluster.devices.version


def _shared_name(claim: ResourceClaim) -> str:
    return f"resourceclaim/{claim.name}"


class DynamicResourcesFilter(Filter):
    static = True
    """Devices are held by claims and not by pods, so evicting a pod frees none as far as preemption can tell."""

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        return _key(pod, cluster)

    def __init__(self, cluster: Cluster, pod: Pod, version: int) -> None:
        super().__init__(cluster)
        self._assessment = assessment = Assessment(cluster, pod)
        self.rejection = assessment.rejection
        self.unreachable = assessment.unreachable()
        """Each allocated claim that some node may be unable to use, with those nodes."""
        self.has_errors = bool((assessment.verdicts == Verdict.ERROR).any())

    def reserve(self, row: int) -> list[ClaimReservation]:
        return self._assessment.reservations(row)

    def error_among(self, reached: Mask) -> PreFilterRejection | None:
        rows = (reached & (self._assessment.verdicts == Verdict.ERROR)).nonzero()[0]
        if not len(rows):
            return None
        error = self._assessment.error_at(rows.item(0))
        message = f'running "{self.name}" filter plugin: {error}'
        detail = f"on {self.nodes.names[rows.item(0)]}; an error on one node fails the attempt on all"
        return PreFilterRejection(RejectionCode.FILTER_ERROR, message, detail, plugin=self.name)

    def tests(self, view: View) -> list[Values]:
        verdicts, available = view.pick(self._assessment.verdicts), self.nodes.constant(True)
        for _, elsewhere in self.unreachable:
            available &= ~elsewhere
        return [*(verdicts != int(each) for each in _MESSAGES), view.pick(available)]

    def checks(self) -> list[Check]:
        too_small = self._assessment.too_small()
        checks = [
            Check(DEVICES, message, self._detail, subject=verdict.name, even_when_empty=too_small)
            for verdict, message in _MESSAGES.items()
        ]
        return [*checks, Check(ALLOCATED_CLAIMS, _UNAVAILABLE, self._where_allocated)]

    def shortage(self, row: int) -> Shortage | None:
        """What a node lacks. None if it lacks nothing, or if its search came to no end."""
        variant = self._assessment.variant_at(row)
        if variant is None or self._assessment.verdicts[row] not in (Verdict.NO_FIT, Verdict.INVALID_POOLS):
            return None
        return shortage_on(fits_of(self.cluster, variant.demand), self.nodes.names[row])

    def closest_shortage(self, rows: Rows) -> tuple[int, Shortage] | None:
        """The first of these nodes that lacks the least, and what it lacks."""
        distinct: dict[Hashable, int] = {}
        for variant in self._assessment.variants:
            fits = fits_of(self.cluster, variant.demand)
            for row in rows[variant.nodes[rows]].tolist():
                distinct.setdefault((fits, fits.likeness(self.nodes.names[row])), row)
        shortages = [(row, self.shortage(row)) for row in sorted(distinct.values())]
        known = [(row, shortage) for row, shortage in shortages if shortage]
        return max(known, key=lambda each: (each[1].requests_met, each[1].free, each[1].suitable), default=None)

    def holders(self, row: int) -> list[str]:
        """The keys of the claims that hold devices of the node which the pod could otherwise use."""
        variant, keys = self._assessment.variant_at(row), set()
        for offer in fits_of(self.cluster, variant.demand).offers(self.nodes.names[row]) if variant else ():
            in_pool = self.cluster.devices.holders.get(offer.pool.id, {})
            for device in offer.devices:
                keys.update([key for key, _ in in_pool.get(device.name, ())])
        return sorted(keys)

    def _detail(self, row: int) -> str:
        verdict = self._assessment.verdicts[row]
        if verdict == Verdict.ERROR:
            return self._assessment.error_at(row)
        if verdict == Verdict.OUT_OF_STEPS:
            return f"the search gave up within {STEPS:,} steps, so the claims may or may not fit"
        return str(self.shortage(row) or "")

    def _where_allocated(self, row: int) -> str:
        details = []
        for claim, elsewhere in self.unreachable:
            if elsewhere[row] and claim.allocation:
                terms = [", ".join(map(str, (*term.names, *term.labels))) for term in claim.allocation.nodes or ()]
                details.append(f"the devices of claim {claim.name} need {' or '.join(terms)}")
        return "; ".join(details)

    def replica_limits(self) -> dict[str, Ints] | None:
        """Replicas can be counted node by node if each has claims of its own, on devices that no other node reaches."""
        limits = np.full(len(self.nodes), LARGEST, dtype=np.int64)
        if any(each.claim.allocation and each.claim.owner for each in self._assessment.claims):
            return None
        for nodes, claims, demand in self._assessment.variants:
            fits = fits_of(self.cluster, demand)
            if (
                any(each.claim.owner is None for each in claims)
                or _has_admin_access(demand)
                or has_shared_devices(fits)
            ):
                return None
            np.copyto(limits, fits.replicas(), where=nodes)
        return {"devices": limits} if self._assessment.variants else {}

    def capacities(self, shared: Shared, view: View) -> Iterator[Capacity]:
        """A member takes one of its node's sets of suitable devices, and competes with other roles for its classes."""
        own = [(nodes, self._own_demand(claims, demand, shared)) for nodes, claims, demand in self._assessment.variants]
        own = [(nodes, demand) for nodes, demand in own if demand.specs]
        if own and not any(_has_admin_access(demand) for _, demand in own):
            yield Capacity((self.name, *(demand for _, demand in own)), 1, partial(self._replicas, own))
        if len(own) == 1 and own[0][0].all():
            for request, count in least_counts(own[0][1].specs).items():
                yield Capacity((self.name, request), count, partial(stock_of, self.cluster, request))

    @staticmethod
    def _own_demand(claims: list[UsedClaim], demand: Demand, shared: Shared) -> Demand:
        pairs = zip(claims, demand.specs, strict=True)
        return replace(demand, specs=tuple(spec for used, spec in pairs if _shared_name(used.claim) not in shared))

    def _replicas(self, demands: list[tuple[Mask, Demand]]) -> tuple[None, Ints]:
        counts = np.full(len(self.nodes), LARGEST, dtype=np.int64)
        for nodes, demand in demands:
            np.copyto(counts, fits_of(self.cluster, demand).replicas(), where=nodes)
        return None, counts

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[Affinity]:
        """The members that share a claim that is still to be allocated must all reach the devices that it gets."""
        for claim, _ in self._assessment.claims:
            if claim.allocation or _shared_name(claim) not in shared:
                continue
            nowhere = np.zeros(len(self.nodes) + 1, dtype=np.bool_)
            divisions = tuple((stock_of(self.cluster, each)[0], nowhere) for each in least_counts([claim.spec]))
            users = [
                role for role, pod in enumerate(roles) if claim.name in [each.claim for each in pod.spec.device_claims]
            ]
            if divisions:
                yield Affinity((self.name, claim.name), divisions, frozenset(users), none_placed=True)


def _has_admin_access(demand: Demand) -> bool:
    return any(spec.has_admin_access for spec in demand.specs)


class DynamicResourcesScore(Scorer):
    static = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (pod.spec.device_claims and cluster.release.scores_prioritized_lists):
            return None
        claims = claims_or_rejection(pod, cluster.devices)
        if isinstance(claims, PreFilterRejection):
            return None
        return _key(pod, cluster) if any(each.claim.spec.has_alternatives for each in claims) else None

    def __init__(self, cluster: Cluster, pod: Pod, version: int) -> None:
        super().__init__(cluster)
        self._raw = Assessment(cluster, pod).raw_scores()

    def score(self, rows: Rows) -> Ints | int:
        raw = self._raw.take(rows)
        highest = raw.max(initial=0)
        scores: Ints = 100 * raw // max(highest, 1)
        return scores
