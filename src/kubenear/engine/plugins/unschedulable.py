"""NodeUnschedulable: cordoned nodes."""

from kubenear.engine.arrays import Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.node import CORDON
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

CORDONS = Stage("cordons", "cordons", StageRole.EXCLUDES, rank=1)


class NodeUnschedulableFilter(Filter):
    static = by_node_rules = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        for toleration in pod.spec.tolerations:
            if toleration.tolerates(CORDON):
                return None
        return ()

    def tests(self, view: View) -> list[Values]:
        return [~view.pick(self.nodes.cordoned)]

    def checks(self) -> list[Check]:
        return [Check(CORDONS, "node(s) were unschedulable", lambda _: "the node is cordoned")]


PLUGIN = Plugin(name="NodeUnschedulable", filter=NodeUnschedulableFilter, stages=(CORDONS,))
