"""NodeUnschedulable: cordoned nodes."""

from kubenear.engine.arrays import Values
from kubenear.engine.framework.plugin import Check, Filter, Key, Stage
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.node import CORDON
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


class NodeUnschedulableFilter(Filter):
    name = "NodeUnschedulable"
    static = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        for toleration in pod.spec.tolerations:
            if toleration.tolerates(CORDON):
                return None
        return ()

    def tests(self, view: View) -> list[Values]:
        return [~view.pick(self.nodes.cordoned)]

    def checks(self) -> list[Check]:
        return [Check(Stage.CORDONS, "node(s) were unschedulable", lambda _: "the node is cordoned")]
