"""Waking the unschedulable pods that a change can help, and no others."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from kubenear.control.changes import Changes
from kubenear.control.queue import PodQueue
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.requeue import NodeCheck, RequeueHint
from kubenear.model.pod import Pod

_NODE_UPDATE, _POD_DELETE, _POD_ADD = "NodeUpdate", "AssignedPodDelete", "AssignedPodAdd"
_EVENT_LABELS = {
    ClusterEvent.NODE: _NODE_UPDATE,
    ClusterEvent.MATRIX: "TopologyMatrixUpdate",
    ClusterEvent.STORAGE: "StorageUpdate",
    ClusterEvent.SELECTOR: "SelectorUpdate",
    ClusterEvent.GROUP: "GroupUpdate",
    ClusterEvent.DEVICES: "DeviceUpdate",
}
"""The events that help wherever they happen, with what the metrics call each."""


class _Watched(NamedTuple):
    pod: Pod
    hint: RequeueHint
    nomination: str
    rolls_out: bool
    """It is in a group that other revisions of its Deployment bear on."""


class _Wake(NamedTuple):
    key: str
    label: str
    node: str | None = None
    """The one node on which the change may help, if it can help nowhere else."""


class _Index(dict[Hashable, dict[str, _Watched]]):
    """Watched pods by their keys, under other keys. No inner dictionary is empty."""

    def file(self, under: Iterable[Hashable], watched: _Watched, present: bool) -> None:
        for key in under:
            if present:
                self.setdefault(key, {})[watched.pod.key] = watched
            else:
                del self[key][watched.pod.key]
                if not self[key]:
                    del self[key]


class _Moves:
    """Pods that have left, or pods that have arrived. Replicas share their filters, so each filter is asked once."""

    def __init__(self, pods: list[Pod]) -> None:
        self._pods = pods
        self._concern: dict[Filter, bool] = {}

    def bear_on(self, watched: _Watched, filters: tuple[Filter, ...]) -> bool:
        owner = watched.pod.owner
        if watched.rolls_out and owner and any(owner.is_other_revision(other.owner) for other in self._pods):
            return True
        for each in filters:
            if each not in self._concern:
                self._concern[each] = any(map(each.concerns, self._pods))
            if self._concern[each]:
                return True
        return False


class Waker:
    """A pod is watched from a failed attempt to its next attempt."""

    def __init__(self, engine: Engine, queue: PodQueue) -> None:
        self._queue, self._check = queue, NodeCheck(engine)
        self._watched: dict[str, _Watched] = {}
        self._by_event, self._by_static_filters, self._by_nomination = _Index(), _Index(), _Index()
        self._by_other_pods = _Index()
        """Under their hints, the pods that the pods of any node can bear on."""

    def watch(self, pod: Pod, hint: RequeueHint, nomination: str, in_group: bool) -> None:
        self.forget(pod.key)
        rolls_out = bool(in_group and pod.owner and pod.owner.deployment)
        self._watched[pod.key] = _Watched(pod, hint, nomination, rolls_out)
        self._file(self._watched[pod.key], present=True)

    def forget(self, key: str) -> None:
        if watched := self._watched.pop(key, None):
            self._file(watched, present=False)

    def wake_all(self, label: str) -> None:
        self._wake(_Wake(key, label) for key in self._watched)

    def wake(self, changes: Changes) -> None:
        if not self._watched:
            return
        if changes.everything:
            self.wake_all(_NODE_UPDATE)
            return
        # These are no longer watched afterwards, which matters: their static filters may be out of date.
        for event, label in _EVENT_LABELS.items():
            if event in changes.events:
                self._wake(_Wake(key, label) for key in self._by_event.get(event, ()))
        try:
            self._wake(
                [*self._by_nominated_nodes(changes), *self._by_changed_nodes(changes), *self._by_changed_pods(changes)]
            )
        except Exception:  # The pod that brings the fault out meets it again in its attempt, and fails alone.
            self.wake_all(_NODE_UPDATE)

    def is_still_helped(self, key: str, nodes: Iterable[str]) -> bool:
        """For a pod that was woken for these nodes. One that came before it in the queue may have taken the room."""
        watched = self._watched.get(key)
        return watched is None or any(self._check.has_room(watched.hint, name) for name in nodes)

    def _file(self, watched: _Watched, present: bool) -> None:
        hint = watched.hint
        self._by_event.file((event for event in _EVENT_LABELS if event in hint.events), watched, present)
        if hint.static is not None:
            self._by_static_filters.file([hint.static], watched, present)
        if watched.nomination:
            self._by_nomination.file([watched.nomination], watched, present)
        if hint.on_departure or hint.on_arrival or watched.rolls_out:
            self._by_other_pods.file([hint], watched, present)

    def _wake(self, wakes: Iterable[_Wake]) -> None:
        for key, label, node in sorted(wakes, key=lambda each: self._queue.waiting[each.key].arrival):
            self._queue.wake(key, label, node)
            if node is None:
                self.forget(key)

    def _by_nominated_nodes(self, changes: Changes) -> Iterator[_Wake]:
        """A nominee is woken whenever its node changes or a pod leaves it, so that it never holds room in vain."""
        left = {_node_of(old) for old, new in changes.pods if old and _node_of(old) != _node_of(new)}
        for name in (changes.nodes | left) & self._by_nomination.keys():
            yield from (_Wake(key, _POD_DELETE if name in left else _NODE_UPDATE) for key in self._by_nomination[name])

    def _by_changed_nodes(self, changes: Changes) -> Iterator[_Wake]:
        """For nodes that have changed, and nodes on which a pod may have freed something."""
        names = changes.nodes | {_node_of(old) for old, new in changes.pods if old and _may_free_room(old, new)}
        if not names:
            return
        for alike in self._by_static_filters.values():
            first = next(iter(alike.values()))
            # Only members of one group share a hint, and they are all tried as soon as one of them is.
            by_hint = {watched.hint: key for key, watched in reversed(alike.items())}
            for name in self._check.passing_static(first.pod, first.hint, names):
                label = _NODE_UPDATE if name in changes.nodes else _POD_DELETE
                for hint, key in by_hint.items():
                    if (hint.lacks_room or name in changes.nodes) and self._check.has_room(hint, name):
                        yield _Wake(key, label, name)

    def _by_changed_pods(self, changes: Changes) -> Iterator[_Wake]:
        if not changes.pods:
            return
        departures = _Moves([old for old, _ in changes.pods if old])
        arrivals = _Moves([new for _, new in changes.pods if new])
        for alike in self._by_other_pods.values():
            first = next(iter(alike.values()))
            if departures.bear_on(first, first.hint.on_departure):
                yield from (_Wake(key, _POD_DELETE) for key in alike)
            elif arrivals.bear_on(first, first.hint.on_arrival):
                yield from (_Wake(key, _POD_ADD) for key in alike)


def _node_of(pod: Pod | None) -> str:
    return (pod.node or pod.nominated_node) if pod else ""


def _may_free_room(old: Pod, new: Pod | None) -> bool:
    """A pod that only starts to terminate keeps all that it has."""
    return new is None or (_node_of(old), old.signature) != (_node_of(new), new.signature)
