"""The devices that are kept for a group on the nodes whose room it holds."""

from collections.abc import Mapping, Sequence

from kubenear.engine.plugins.dynamic_resources.holding import stand_in_claims
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import ResourceClaim
from kubenear.model.pod import Pod


class HeldDevices:
    """Devices are taken by claims and not by nominees, so a hold needs stand-ins for its members' claims too."""

    def __init__(self) -> None:
        self.claims: list[ResourceClaim] = []
        self._version = -1

    def apply(self, cluster: Cluster, members: Sequence[Pod], nodes: Mapping[str, str]) -> None:
        """Take what is free now for each member on its node. `nodes` is by the members' keys."""
        if self._version == cluster.devices.version:
            return
        self.lift(cluster)
        for pod in members:
            if pod.key in nodes and cluster.devices.cycle_key(pod) is not None:
                for claim in stand_in_claims(cluster, pod, nodes[pod.key]):
                    cluster.change(claim)
                    self.claims.append(claim)
        self._version = cluster.devices.version

    def lift(self, cluster: Cluster) -> None:
        self._version = -1
        while self.claims:
            cluster.change(self.claims.pop(), present=False)
