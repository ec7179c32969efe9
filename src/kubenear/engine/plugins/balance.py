"""NodeResourcesBalancedAllocation: how evenly the node's resources would be used."""

import numpy as np

from kubenear.engine.arrays import Values
from kubenear.engine.framework.plugin import Key, NodeScorer
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.quantity import CPU, MEMORY, STORAGE, Amounts
from kubenear.model.resources import demand_of


class BalancedAllocationScore(NodeScorer):
    name = "NodeResourcesBalancedAllocation"

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        requests = dict(demand_of(pod.spec.resources).requests)
        if requests.keys().isdisjoint(profile.balanced_resources):
            return None
        counted = [name for name in profile.balanced_resources if name in requests or name in (CPU, MEMORY, STORAGE)]
        return (tuple([(name, requests.get(name, 0)) for name in counted]),)

    def __init__(self, cluster: Cluster, requests: Amounts) -> None:
        super().__init__(cluster)
        nodes = self.nodes
        self._parts = [(amount, nodes.divisor(name), cluster.pods.used(name)) for name, amount in requests]
        self._present = None
        """bool, (nodes,) for each resource; None if every node has them all."""
        if len(requests) != 2 or any(nodes.divisor(name) is not nodes.offered(name) for name, _ in requests):
            self._present = [nodes.offered(name) > 0 for name, _ in requests]

    def formula(self, view: View) -> Values:
        pick, fractions = view.pick, []
        for wanted, divisor, used in self._parts:
            fractions.append(view.smaller((pick(used) + wanted) / pick(divisor), 1.0))
        if len(fractions) == 2:
            deviation = abs(fractions[0] - fractions[1]) * 0.5
            if self._present:
                deviation *= pick(self._present[0]) & pick(self._present[1])
        else:
            present = np.array([pick(each) for each in self._present or ()])
            deviation = _deviation(np.array(fractions) * present, present)
        score = (1 - deviation) * 100
        return int(score) if isinstance(score, float) else score.astype(np.int64)


def _deviation(fractions: Values, present: Values) -> Values:
    """Over the resources (axis 0) that each node has. Two get a formula of their own, which rounds differently."""
    count = present.sum(axis=0)
    divisor = np.maximum(count, 1)
    squares = np.square(fractions - sum(fractions) / divisor) * present
    span = fractions.max(axis=0) - np.where(present, fractions, 1).min(axis=0)
    return np.where(count == 2, span / 2, np.sqrt(sum(squares) / divisor))
