"""One scheduling cycle: filter every node, keep the nearest, score those, and reserve on the best."""

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode
from kubenear.engine.framework.extensions import DistanceFilter, Filter
from kubenear.engine.framework.reservation import Reservation
from kubenear.engine.framework.view import EVERY_NODE
from kubenear.engine.scheduling.nominees import Requester, nodes_with_nominees, passes
from kubenear.engine.scheduling.registry import Registry
from kubenear.engine.scheduling.scoring import Ranking
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


class CheckResult(Struct):
    """One check, and the nodes that passed it."""

    filter: Filter
    check: Check
    passed: Mask


class Cycle:
    """The extensions for the pods of one signature. Each of them runs it again, on the cluster as it is then."""

    def __init__(self, cluster: Cluster, registry: Registry, pod: Pod, profile: Profile) -> None:
        self.cluster, self.profile, self._plugins = cluster, profile, registry.plugins
        self.filters, rejection = registry.filters(pod, profile)
        self.rejection = _pre_enqueue_rejection(pod, profile) or rejection or self._filter_error()
        self.dynamic: list[Filter] = []
        """The filters that placed pods bear on."""
        self.near: DistanceFilter | None = None
        """The filter that ranks nodes by distance, if the pod wants to be near anything."""
        self._reserving = []
        static = []
        for each in self.filters:
            if not each.static:
                self.dynamic.append(each)
            else:
                static.append(each)
            if isinstance(each, DistanceFilter) and each.measures:
                self.near = each
            if reserve := self._plugins[each.name].reserve:
                self._reserving.append((reserve, each))
        scorers = registry.scorers(pod, profile)
        static_scorers = tuple([each for each in scorers if each[0].static])
        shared = registry.static_part(self.rejection is None, tuple(static), static_scorers)
        self.static = shared.allowed
        """The nodes that pass the other filters."""
        self.ranking = Ranking(scorers, self.near, shared.last_contenders)
        self.scoring_fault = self.ranking.fault
        """kube-scheduler gives up on the pod as soon as it has to score."""
        if profile.pre_scores_alone and not self.scoring_fault:
            self.scoring_fault = registry.pre_score_fault(pod, profile)

    def _filter_error(self) -> PreFilterRejection | None:
        """An error that a filter meets on a node that has passed the filters before it. It fails the whole attempt."""
        for each in self.filters:
            if each.has_errors:
                break
        else:
            return None
        reached = self.cluster.nodes.constant(True)
        for each in self.filters:
            if error := each.error_among(reached):
                return error
            each.sync()
            if each.passed is not None:
                reached &= each.passed
        return None

    def sync(self) -> None:
        """Bring the filters up to date with the placed pods."""
        for each in self.dynamic:
            each.sync()

    def feasible(self, requester: Requester) -> Mask:
        """The nodes that pass every filter."""
        mask = self.static
        for each in self.dynamic:
            each.sync()
            if each.passed is not None:
                mask = mask & each.passed
        if self.cluster.nominees and (subset := nodes_with_nominees(self.cluster, requester, mask)):
            mask = mask.copy()
            mask[subset.rows] &= passes(self.dynamic, subset)
        return mask

    def check_results(self, requester: Requester) -> list[CheckResult]:
        """Every check, in the order in which kube-scheduler makes them."""
        self.sync()
        results = [
            CheckResult(each, check, passed)
            for each in self.filters
            for check, passed in zip(each.checks(), each.tests(EVERY_NODE), strict=True)
        ]
        if subset := nodes_with_nominees(self.cluster, requester):
            # A node is tried with its nominees first, and without them only if that succeeds.
            subset.with_nominees = True
            tests = [test for each in self.filters for test in each.tests(subset)]
            failed = ~np.logical_and.reduce(tests)
            for result, test in zip(results, tests, strict=True):
                result.passed = result.passed.copy()
                result.passed[subset.rows[failed]] = test[failed]
        return results

    def reservations(self, row: int) -> tuple[Reservation, ...]:
        """The objects that the pod takes if it goes to this node."""
        if not self._reserving:
            return ()
        return tuple(found for reserve, each in self._reserving for found in reserve(each, row))


def _pre_enqueue_rejection(pod: Pod, profile: Profile) -> PreFilterRejection | None:
    """Why the pod is not put to any plugin."""
    spec = pod.spec
    if spec.refusal:
        message = f"would not be created: {spec.refusal.message}"
        return PreFilterRejection(RejectionCode.NOT_CREATED, message, spec.refusal.summary, plugin="Admission")
    if spec.gates and profile.honor_gates:
        message = f"waiting for scheduling gates: [{' '.join(spec.gates)}]"
        return PreFilterRejection(RejectionCode.GATED, message, plugin="SchedulingGates")
    if spec.unsupported:
        return PreFilterRejection(RejectionCode.UNSUPPORTED, "; ".join(spec.unsupported), plugin="Unsupported")
    return None
