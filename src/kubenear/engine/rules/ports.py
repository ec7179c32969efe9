"""NodePorts: host ports."""

from kubenear.engine.arrays import Values
from kubenear.engine.cluster import Cluster
from kubenear.engine.journal import Change
from kubenear.engine.rule import Check, Filter, Key
from kubenear.engine.view import View
from kubenear.model.diagnostic import some
from kubenear.model.pod import ANY_ADDRESS, HostPort, Pod
from kubenear.model.profile import Profile


def _overlap(address: str, other: str) -> bool:
    return address == other or ANY_ADDRESS in (address, other)


def _clashes(pod: Pod, wanted: tuple[HostPort, ...]) -> list[HostPort]:
    return [
        held
        for held in pod.spec.host_ports
        for port in wanted
        if (held.number, held.protocol) == (port.number, port.protocol) and _overlap(held.address, port.address)
    ]


def _clash_count(pod: Pod, wanted: tuple[HostPort, ...]) -> int:
    return len(_clashes(pod, wanted))


class FreePorts(Filter):
    name = "NodePorts"
    local = True
    patience = 256

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        return (pod.spec.host_ports,) if pod.spec.host_ports else None

    def __init__(self, cluster: Cluster, wanted: tuple[HostPort, ...]) -> None:
        super().__init__(cluster)
        self._wanted = wanted

    def rebuild(self) -> None:
        self._counts = self.nodes.counts(
            {node: count}
            for port in self._wanted
            for (node, address), count in self.cluster.pods.ports.get((port.protocol, port.number), {}).items()
            if _overlap(address, port.address)
        )
        self.retest()

    def follow(self, changes: list[Change]) -> None:
        for pod, row, sign in changes:
            if row is not None and pod.spec.host_ports:
                self._counts[row] += sign * _clash_count(pod, self._wanted)
        self.retest()

    def tests(self, view: View) -> list[Values]:
        return [view.pick(self._counts) <= -view.change(_clash_count, self._wanted)]

    def checks(self) -> list[Check]:
        message = "node(s) didn't have free ports for the requested pod ports"
        return [Check("host ports", message, self._detail, curable=True)]

    def _detail(self, row: int) -> str:
        pods = self.cluster.pods.by_node.get(self.nodes.names[row], {})
        return some(
            f"{port.number}/{port.protocol} is held by {key}"
            for key, pod in sorted(pods.items())
            for port in _clashes(pod, self._wanted)
        )
