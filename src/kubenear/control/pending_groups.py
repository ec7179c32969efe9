"""The waiting pods that may have to be placed together."""

from dataclasses import dataclass, field

from kubenear.engine.groups.membership import group_key_of
from kubenear.engine.state.pods import PeerSetKey
from kubenear.model.pod import Pod


@dataclass(slots=True)
class PendingGroup:
    keys: dict[str, bool] = field(default_factory=dict)
    """In order of arrival, each with whether it states a group size."""
    sized: int = 0
    last_arrival: float = 0.0


class PendingGroups(dict[PeerSetKey, PendingGroup]):
    def add(self, pod: Pod, now: float) -> None:
        if (peer_set := group_key_of(pod)) and pod.key not in (
            pending_group := self.setdefault(peer_set, PendingGroup())
        ).keys:
            pending_group.keys[pod.key] = sized = pod.network.group_size is not None
            pending_group.sized, pending_group.last_arrival = pending_group.sized + sized, now

    def remove(self, pod: Pod) -> None:
        if (peer_set := group_key_of(pod)) and (pending_group := self.get(peer_set)):
            pending_group.sized -= pending_group.keys.pop(pod.key, False)
            if not pending_group.keys:
                del self[peer_set]

    def around(self, pod: Pod) -> PendingGroup | None:
        """The pod's, if any pod in it states a group size."""
        pending_group = self.get(peer_set) if self and (peer_set := group_key_of(pod)) else None
        return pending_group if pending_group and pending_group.sized else None
