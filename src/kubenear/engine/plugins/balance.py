"""NodeResourcesBalancedAllocation: how evenly the node's resources would be used."""

import numpy as np

from kubenear.engine.arrays import Mask, Values
from kubenear.engine.framework.extensions import Key, NodeScorer
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile
from kubenear.model.quantity import CPU, MEMORY, STORAGE, Amounts
from kubenear.model.resources import demand_of


def _read_arguments(args: ArgumentReader) -> tuple[str, ...]:
    return tuple(resource for resource, _ in args.weighted_resources("resources")) or _DEFAULT_RESOURCES


_DEFAULT_RESOURCES: tuple[str, ...] = CPU, MEMORY
_ALWAYS_COUNTED = CPU, MEMORY, STORAGE
ARGUMENTS = Arguments("resources", _read_arguments, _DEFAULT_RESOURCES)


class BalancedAllocationScore(NodeScorer):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        requests, balanced = dict(demand_of(pod.spec.resources).requests), profile.arguments(ARGUMENTS)
        counted, is_requested = [], False
        for name in balanced:
            if name in requests or name in _ALWAYS_COUNTED:
                counted.append((name, requests.get(name, 0)))
                is_requested |= name in requests
        return (tuple(counted),) if is_requested else None

    def __init__(self, cluster: Cluster, requests: Amounts) -> None:
        super().__init__(cluster)
        self._scores_change = cluster.release.balance_scores_change
        self._parts = []
        on_every_node = True
        for name, amount in requests:
            allocatable = self.nodes.allocatable(name)
            self._parts.append((amount, allocatable.divisor, cluster.pods.used(name)))
            on_every_node &= allocatable.on_every_node
        self._present: list[Mask] = []
        """For each resource, the nodes that have it. Left empty for two resources that every node has."""
        if len(requests) != 2 or not on_every_node:
            self._present = [self.nodes.offered(name) > 0 for name, _ in requests]

    def formula(self, view: View) -> Values:
        after = self._balance(view, with_pod=True)
        if not self._scores_change:
            return after
        # From 50 to 100, with 75 for a pod that leaves the balance as it is.
        return 50 + (50 + after - self._balance(view, with_pod=False)) // 2

    def _balance(self, view: View, with_pod: bool) -> Values:
        pick = view.pick
        fractions = []
        for wanted, divisor, used in self._parts:
            taken = pick(used) + wanted if with_pod else pick(used)
            fractions.append(view.smaller(taken / view.pick_fixed(divisor), 1.0))
        if len(fractions) == 2:
            span = abs(fractions[0] - fractions[1])
            if self._present:
                span *= pick(self._present[0]) & pick(self._present[1])
            # The deviation is half the span. Halving is exact, so this rounds as the line below does.
            score = (2.0 - span) * 50.0
        else:
            present = np.array([pick(each) for each in self._present])
            score = (1 - _deviation(np.array(fractions) * present, present)) * 100
        return int(score) if isinstance(score, float) else score.astype(np.int64)


def _deviation(fractions: Values, present: Values) -> Values:
    """Over the resources (axis 0) that each node has. Two get a formula of their own, which rounds differently."""
    count = present.sum(axis=0)
    divisor = np.maximum(count, 1)
    squares = np.square(fractions - sum(fractions) / divisor) * present
    span = fractions.max(axis=0) - np.where(present, fractions, 1).min(axis=0)
    return np.where(count == 2, span / 2, np.sqrt(sum(squares) / divisor))


PLUGIN = Plugin(
    name="NodeResourcesBalancedAllocation",
    scoring=Scoring(scorer=BalancedAllocationScore, weight=1, title="balance", heading="BALANCE"),
    arguments=ARGUMENTS,
)
