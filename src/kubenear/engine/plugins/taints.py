"""TaintToleration."""

from kubenear.engine.arrays import Ints, Rows, Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key, Scorer
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import untolerated
from kubenear.model.diagnostic import some
from kubenear.model.node import Toleration
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

TAINTS = Stage("taints", "taints", StageRole.EXCLUDES, rank=2, field=("spec", "tolerations"))


class TaintTolerationFilter(Filter):
    static = by_node_rules = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        return (pod.spec.tolerations,)

    def __init__(self, cluster: Cluster, tolerations: tuple[Toleration, ...]) -> None:
        super().__init__(cluster)
        self._tolerations = tolerations
        self._clear = self.nodes.untolerated(tolerations, hard=True) == 0

    def tests(self, view: View) -> list[Values]:
        return [view.pick(self._clear)]

    def checks(self) -> list[Check]:
        node_message = self._naming_the_taint if self.cluster.release.names_untolerated_taint else None
        return [Check(TAINTS, "node(s) had untolerated taint(s)", self._detail, node_message=node_message)]

    def _naming_the_taint(self, row: int) -> str:
        taint = untolerated(self.nodes.nodes[row].taints, self._tolerations, hard=True)[0]
        return f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"

    def _detail(self, row: int) -> str:
        taints = untolerated(self.nodes.nodes[row].taints, self._tolerations, hard=True)
        return f"no toleration for {some(map(str, taints))}"


class TaintTolerationScore(Scorer):
    static = by_node_rules = True
    key = staticmethod(TaintTolerationFilter.key)

    def __init__(self, cluster: Cluster, tolerations: tuple[Toleration, ...]) -> None:
        super().__init__(cluster)
        counts = self.nodes.untolerated(tolerations, hard=False)
        self._counts = counts if counts.any() else None
        self.uniform = self._counts is None

    def score(self, rows: Rows) -> Ints | int:
        if self._counts is None:
            return 100
        counts = self._counts.take(rows)
        most = int(counts.max())
        return 100 - 100 * counts // most if most else 100


PLUGIN = Plugin(
    name="TaintToleration",
    filter=TaintTolerationFilter,
    scoring=Scoring(
        scorer=TaintTolerationScore,
        weight=3,
        title="PreferNoSchedule taints",
        heading="TAINTS",
        preference="PreferNoSchedule taints",
        needs_pre_score=True,
    ),
    stages=(TAINTS,),
)
