"""NodeUnschedulable: cordoned nodes."""

from kubenear.engine.arrays import Values
from kubenear.engine.cluster import Cluster
from kubenear.engine.rule import Check, Filter, Key, Stage
from kubenear.engine.view import View
from kubenear.model.node import CORDON
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


class Uncordoned(Filter):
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
