"""The waiting pods that may have to be placed together."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubenear.engine.state.groups import Groups
from kubenear.engine.state.peers import PeerSetKey, group_key_of, is_in
from kubenear.model.network import TopologyAnnotations
from kubenear.model.pod import Pod


@dataclass(slots=True)
class PendingGroup:
    peer_set: PeerSetKey
    keys: dict[str, None] = field(default_factory=dict)
    """Those of its pods, in order of arrival."""
    may_have_size: Counter[TopologyAnnotations] = field(default_factory=Counter)
    """The annotations of those that state a size or refer to an object that can, each with its number of pods."""
    last_arrival: float = 0.0
    stale_answers: int = 0
    """How many of its searches in a row have found room that was taken before they ended."""


class PendingGroups:
    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._by_peer_set: dict[PeerSetKey, PendingGroup] = {}
        self._by_labels: set[PeerSetKey] = set()

    def __len__(self) -> int:
        return len(self._by_peer_set)

    def all(self) -> Iterable[PendingGroup]:
        return self._by_peer_set.values()

    def add(self, pod: Pod, now: float) -> None:
        peer_set = group_key_of(pod)
        if peer_set is None:
            return
        pending = self._by_peer_set.setdefault(peer_set, PendingGroup(peer_set))
        if peer_set.labels:
            self._by_labels.add(peer_set)
        if pod.key not in pending.keys:
            pending.keys[pod.key], pending.last_arrival = None, now
            if pod.network.may_have_size:
                pending.may_have_size[pod.network] += 1

    def remove(self, pod: Pod) -> None:
        pending = self._of(pod)
        if pending and pod.key in pending.keys:
            del pending.keys[pod.key]
            pending.may_have_size -= Counter([pod.network])
            if not pending.keys:
                del self._by_peer_set[pending.peer_set]
                self._by_labels.discard(pending.peer_set)

    def with_size(self, pod: Pod) -> PendingGroup | None:
        """The pod's, if it has a size: declared, or stated by any waiting pod."""
        pending = self._of(pod)
        if pending is None:
            return None
        declarations = self._groups.declarations
        sizes = (declarations.spec(pod.namespace, stated).size for stated in pending.may_have_size)
        return pending if any(sizes) else None

    def waiting_for(self, pod: Pod) -> list[PendingGroup]:
        """The groups that are defined by labels which this pod has, whatever its own annotations."""
        return [self._by_peer_set[each] for each in self._by_labels if is_in(pod, each)]

    def _of(self, pod: Pod) -> PendingGroup | None:
        peer_set = group_key_of(pod)
        return self._by_peer_set.get(peer_set) if peer_set else None
