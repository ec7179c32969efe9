"""The DaemonSet controller. It takes the nodes in no fixed order, and this model takes them by name."""

from msgspec.structs import replace

from kubenear.advice.rollouts.base import Revisions, Rollout
from kubenear.advice.rollouts.simulation import Simulation
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.model.pod import Pod


def _node_of(pod: Pod) -> str:
    return pod.node or pinned_node(pod) or ""


class DaemonSetRollout(Rollout):
    def __init__(self, simulation: Simulation, workload: Workload, revisions: Revisions) -> None:
        super().__init__(simulation, workload, revisions)
        self._new = {_node_of(pod): self._models[pod.key] for pod in revisions.current}
        """By node, for each node that is to have a pod."""
        for pod in revisions.unmade:
            self._new[_node_of(pod)] = pod = replace(pod, name=self._free_name(pod.name))
            self._own(pod, is_old=False)
        ready_last = sorted(revisions.old, key=lambda pod: simulation.is_ready(pod.key))
        self._old = {_node_of(pod): pod.key for pod in ready_last if _node_of(pod) in self._new}
        self._unwanted = [pod.key for pod in revisions.old if self._old.get(_node_of(pod)) != pod.key]
        """Those on nodes that it no longer selects, and the surge pods of an update that it has given up."""
        self._untouched = dict.fromkeys(sorted(self._old, reverse=True))
        """The nodes whose old pod has not had its turn."""
        self._busy = {node: None for node in self._new if node not in self._old}
        """The nodes that have had their turn, and have no ready new pod yet."""
        self._preemptions_seen = -1
        self._surge = self._at_once = 0
        if rolling := workload.rolling:
            self._surge = rolling.surge.rounded_up(self.wanted)
            self._at_once = self._surge or max(1, rolling.unavailable.rounded_up(self.wanted))

    def sync(self) -> bool:
        simulation = self.simulation
        has_changed = self._delete(self._unwanted)
        if self._preemptions_seen != len(simulation.preempted):
            self._preemptions_seen = len(simulation.preempted)
            self._take_up_unavailable()
        for node in list(self._busy):
            has_changed |= self._update(node)
        while self._untouched and self._in_progress() < self._at_once:
            node, _ = self._untouched.popitem()
            self._busy[node] = None
            has_changed |= self._update(node)
        return has_changed

    def _means_to_replace(self, old: Pod) -> bool:
        return self.workload.rolling is not None

    def _take_up_unavailable(self) -> None:
        """A node without a ready pod does not wait for its turn. With OnDelete that holds only if it has no pod."""
        is_served = self.simulation.is_ready if self.workload.rolling else self.simulation.is_active
        for node, new in self._new.items():
            if not is_served(self._old[node] if node in self._untouched else new.key):
                self._untouched.pop(node, None)
                self._busy[node] = None

    def _in_progress(self) -> int:
        """With a surge, the nodes that have two pods. Without, those that have no ready one."""
        if not self._surge:
            return len(self._busy)
        return sum(1 for node in self._busy if self.simulation.is_active(self._old.get(node, "")))

    def _update(self, node: str) -> bool:
        """Take the node one step towards having only a ready new pod."""
        simulation, new, old = self.simulation, self._new[node], self._old.get(node, "")
        if simulation.is_ready(new.key):
            del self._busy[node]
            self._delete([old])
            return True
        if simulation.get(old) and not self._surge:
            return self._delete([old])
        return simulation.get(new.key) is None and self._create(new)
