"""Room that is held for groups which have no nodes yet.

A hold takes effect as stand-ins for the group's members among the cluster's nominees, so every filter counts them, for
pods of no higher priority. The stand-ins are there only while the scheduler decides for pods that have to keep off.
Nothing of a hold is written to the API server: a new leader works it out again.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.control.held_devices import HeldDevices
from kubenear.control.statuses import Remark
from kubenear.engine.groups.membership import Group
from kubenear.engine.queries.group_forecast import unlike_members
from kubenear.engine.queries.run_times import UNKNOWN_END, all_end_by, moment_text
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import PeerSetKey, group_key_of
from kubenear.model.diagnostic import counted
from kubenear.model.pod import Pod

_STAND_IN = " (held)"
"""Added to a member's name. No pod can have such a name."""


@dataclass(slots=True)
class Hold:
    group: Group
    nodes: Mapping[str, str]
    """The node of each member, by the member's key."""
    ready_at: float = UNKNOWN_END
    """Pods that are expected to end by then, in seconds since 1970, may use the room."""
    awaited_groups: frozenset[PeerSetKey] = frozenset()
    """Those that have to end first. Their lost members may use the room, or each would wait for the other."""
    stand_ins: list[Pod] = field(default_factory=list)
    """Those that are in the cluster at the moment."""
    devices: HeldDevices = field(default_factory=HeldDevices)

    @property
    def priority(self) -> int:
        return self.group.members[0].priority


class _AboveAll(NamedTuple):
    """A requester that yields to no nominee."""

    key: str = ""
    priority: int = 1 << 31


class RoomHolds:
    def __init__(self, engine: Engine, on_release: Callable[[Iterable[str]], None]) -> None:
        self._engine, self._cluster, self._on_release = engine, engine.cluster, on_release
        self.by_group: dict[PeerSetKey, Hold] = {}

    def put(self, hold: Hold) -> None:
        """Add a hold, in place of any that its group has."""
        old = self.by_group.get(hold.group.peer_set)
        if old:
            self._lift(old)
            admits_more = old.ready_at < hold.ready_at < UNKNOWN_END or hold.ready_at < old.ready_at == UNKNOWN_END
            if admits_more or not hold.awaited_groups <= old.awaited_groups:
                self._on_release(old.nodes.values())
            elif old.nodes != hold.nodes:
                self._on_release(Counter(old.nodes.values()) - Counter(hold.nodes.values()))
        self.by_group[hold.group.peer_set] = hold

    def release(self, peer_set: PeerSetKey) -> None:
        if hold := self.by_group.pop(peer_set, None):
            self._lift(hold)
            self._on_release(hold.nodes.values())

    def apply_for(self, pods: Sequence[Pod], epoch_seconds: float, ignoring: PeerSetKey | None = None) -> None:
        """Put those holds into the cluster that bind one pod, or the members of one group, and take the others out."""
        for peer_set, hold in self.by_group.items():
            if peer_set != ignoring and self._binds(hold, pods, epoch_seconds):
                self._apply(hold)
                if any(self._cluster.devices.cycle_key(pod) for pod in pods):
                    hold.devices.apply(self._cluster, hold.group.members, hold.nodes)
            else:
                self._lift(hold)

    def remark_for(self, pods: Sequence[Pod]) -> Remark | None:
        """For pods that got no node under the holds that now apply. Says so if one of them could use held room."""
        applied = [hold for hold in self.by_group.values() if hold.stand_ins]
        if not applied:
            return None
        for pod in unlike_members(pods):
            with self._cluster.trial():
                for claim in [each for hold in applied for each in hold.devices.claims]:
                    self._cluster.change(claim, present=False)
                feasible = self._engine.cycle(pod).feasible(_AboveAll())
            for hold in applied:
                if count := int((feasible & self._cluster.nodes.named(hold.nodes.values())).sum()):
                    return Remark(("kept off", hold.group.peer_set), _kept_off_text(hold, count))
        return None

    def _binds(self, hold: Hold, pods: Sequence[Pod], epoch_seconds: float) -> bool:
        peer_set = group_key_of(pods[0])
        if peer_set == hold.group.peer_set or peer_set in hold.awaited_groups:
            return False
        # A nominated pod has evicted others for its room, which the hold was planned around.
        if pods[0].priority > hold.priority or any(pod.nominated_node for pod in pods):
            return False
        return not all_end_by(self._cluster, pods, hold.ready_at, epoch_seconds)

    def _apply(self, hold: Hold) -> None:
        if hold.stand_ins:
            return
        for pod in hold.group.members:
            if pod.key in hold.nodes:
                spec = pod.spec if pod.priority == hold.priority else replace(pod.spec, priority=hold.priority)
                stand_in = replace(pod, name=pod.name + _STAND_IN, spec=spec, nominated_node=hold.nodes[pod.key])
                self._cluster.set_pod(stand_in.key, stand_in)
                hold.stand_ins.append(stand_in)

    def _lift(self, hold: Hold) -> None:
        hold.devices.lift(self._cluster)
        while hold.stand_ins:
            self._cluster.set_pod(hold.stand_ins.pop().key, None)


def _kept_off_text(hold: Hold, node_count: int) -> str:
    text = f"Free room on {counted(node_count, 'node')} is reserved for group {hold.group.name}"
    if hold.ready_at == UNKNOWN_END:
        return f"{text}."
    return f"{text}; only pods that are expected to end by {moment_text(hold.ready_at)} may use it."
