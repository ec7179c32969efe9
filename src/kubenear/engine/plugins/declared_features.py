"""NodeDeclaredFeatures: nodes whose kubelet has the features that the pod needs."""

import numpy as np

from kubenear.engine.arrays import Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import some
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

DECLARED_FEATURES = Stage("declared-features", "declared features", StageRole.EXCLUDES, rank=3)


class NodeDeclaredFeaturesFilter(Filter):
    """It runs in every release. Where the server lacks a feature, admission has taken the need for it away."""

    static = by_node_rules = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        return (pod.spec.needed_features,) if pod.spec.needed_features else None

    def __init__(self, cluster: Cluster, needed: tuple[str, ...]) -> None:
        super().__init__(cluster)
        self._needed = frozenset(needed)
        self._declares = np.array([self._needed <= node.declared_features for node in self.nodes.nodes], dtype=np.bool_)

    def tests(self, view: View) -> list[Values]:
        return [view.pick(self._declares)]

    def checks(self) -> list[Check]:
        return [Check(DECLARED_FEATURES, "node(s) didn't match Pod's required features", self._detail)]

    def _detail(self, row: int) -> str:
        missing = self._needed - self.nodes.nodes[row].declared_features
        return f"status.declaredFeatures lacks {some(sorted(missing))}"


PLUGIN = Plugin(
    name="NodeDeclaredFeatures", filter=NodeDeclaredFeaturesFilter, stages=(DECLARED_FEATURES,), needs_pre_filter=True
)
