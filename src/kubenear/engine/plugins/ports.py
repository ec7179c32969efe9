"""NodePorts: host ports."""

from collections.abc import Iterator, Sequence

import numpy as np

from kubenear.engine.arrays import Ints, Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import AntiAffinity, Shared
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.model.diagnostic import some
from kubenear.model.pod import ANY_ADDRESS, HostPort, Pod
from kubenear.model.profile import Profile

HOST_PORTS = Stage("host-ports", "host ports", StageRole.OCCUPIED, rank=5)


def _overlap(address: str, other: str) -> bool:
    return address == other or ANY_ADDRESS in (address, other)


def conflict(one: HostPort, other: HostPort) -> bool:
    """Whether two pods of one node cannot have these two."""
    return (one.number, one.protocol) == (other.number, other.protocol) and _overlap(one.address, other.address)


def _clashes(pod: Pod, wanted: tuple[HostPort, ...]) -> list[HostPort]:
    """The ports of this pod that conflict with a wanted one."""
    return [held for held in pod.spec.host_ports for port in wanted if conflict(held, port)]


def _holds(pod: Pod, port: HostPort) -> bool:
    return port in pod.spec.host_ports


class NodePortsFilter(Filter):
    local = True
    rebuild_after = 256

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        spec = pod.spec.under(cluster.release) if pod.spec.sidecar_ports else pod.spec
        return (spec.host_ports,) if spec.host_ports else None

    def __init__(self, cluster: Cluster, wanted: tuple[HostPort, ...]) -> None:
        super().__init__(cluster)
        self._wanted = wanted

    def rebuild(self) -> None:
        self._holders: dict[HostPort, Ints] = {}
        """For each port that clashes with a wanted one, how many pods hold it on each node."""
        for port in set(self._wanted):
            for (node, address), count in self.cluster.pods.ports.get((port.protocol, port.number), {}).items():
                if _overlap(address, port.address) and node in self.nodes.rows:
                    self._count_of(HostPort(port.number, port.protocol, address))[self.nodes.rows[node]] = count
        self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        for pod, row, sign in changes:
            if row is None:
                continue
            for port in set(_clashes(pod, self._wanted)):
                self._count_of(port)[row] += sign
        self.retest()

    def _count_of(self, port: HostPort) -> Ints:
        if port not in self._holders:
            self._holders[port] = np.zeros(len(self.nodes), dtype=np.int64)
        return self._holders[port]

    def tests(self, view: View) -> list[Values]:
        free = view.pick(self.nodes.constant(True))
        for port in {*self._holders, *(held for pod in view.added() for held in _clashes(pod, self._wanted))}:
            holders, movable = view.pick(self._count_of(port)), view.movable(_holds, port)
            # kube-scheduler keeps a node's ports as a set, so any one holder's eviction frees a port.
            holders = np.where(movable > 0, movable, holders) if view.moves_pods else holders
            free &= holders <= -view.change(_holds, port)
        return [free]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[AntiAffinity]:
        counted = [pod.under(self.cluster.release) for pod in roles]
        conflicting = frozenset(role for role, pod in enumerate(counted) if _clashes(pod, self._wanted))
        yield AntiAffinity("node", np.arange(len(self.nodes)), conflicting)

    def checks(self) -> list[Check]:
        message = "node(s) didn't have free ports for the requested pod ports"
        return [Check(HOST_PORTS, message, self._detail, resolvable=True)]

    def conflicts_with(self, pod: Pod) -> list[HostPort]:
        """The pod's ports that conflict with one of this other pod."""
        return [port for port in self._wanted if any(conflict(port, other) for other in pod.spec.host_ports)]

    def _detail(self, row: int) -> str:
        pods = self.cluster.pods.by_node.get(self.nodes.names[row], {})
        return some(
            f"{port.number}/{port.protocol} is held by {key}"
            for key, pod in sorted(pods.items())
            for port in _clashes(pod, self._wanted)
        )


PLUGIN = Plugin(
    name="NodePorts",
    filter=NodePortsFilter,
    stages=(HOST_PORTS,),
    requeue_on=ClusterEvent.POD_DEPARTURE,
    needs_pre_filter=True,
)
