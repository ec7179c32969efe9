"""What has changed in the scheduler cache since it was last asked."""

from dataclasses import dataclass, field

from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.model.pod import Pod

_MOST_KEPT = 4096


@dataclass(slots=True)
class Changes:
    events: ClusterEvent = ClusterEvent.NONE
    nodes: set[str] = field(default_factory=set)
    """Those that have come, gone, or changed in a way that a filter could notice."""
    pods: list[tuple[Pod | None, Pod | None]] = field(default_factory=list)
    """Each that has or had a node or a nomination, before and after."""
    everything: bool = False
    """Any pod may have been helped. `nodes` and `pods` are then incomplete."""

    def node_changed(self, name: str) -> None:
        self.events |= ClusterEvent.NODE
        self.everything |= len(self.nodes) >= _MOST_KEPT
        if not self.everything:
            self.nodes.add(name)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.everything |= len(self.pods) >= _MOST_KEPT
        if not self.everything:
            self.pods.append((old, new))

    def extend(self, later: "Changes") -> None:
        self.events |= later.events
        self.everything |= later.everything
        for name in later.nodes:
            self.node_changed(name)
        for old, new in later.pods:
            self.pod_changed(old, new)

    def __bool__(self) -> bool:
        return bool(self.pods or self.everything or self.events)
