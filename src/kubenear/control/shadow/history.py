"""The changes that the watches have shown, and which of them another scheduler knew of when it chose a node.

A scheduler decides for one pod after another, but binds them side by side, so the watch shows its bindings out of
order. kube-scheduler takes new pods by priority and then in their order of arrival, which mostly tells the true order.
"""

from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from kubenear.model.inventory import ClusterObject, DisruptionBudget
from kubenear.model.node import Node
from kubenear.model.pod import Pod

Value = Pod | Node | ClusterObject

DELAY_SECONDS = 3.0
"""A change is held back so long, so that bindings which were decided before it have arrived too."""
_CACHE_LAG_SECONDS = 0.5
"""How far the other scheduler's cache is taken to be behind ours, or ahead of it."""
_KEPT_SECONDS = 30.0
_LONGEST_BINDING_SECONDS = 600.0
"""kube-scheduler holds a node so long for a pod whose volumes are being provisioned."""


class Queued(Struct, frozen=True):
    """When a pod joined the other scheduler's queue."""

    number: int
    """Its place among all the changes."""
    at: float
    priority: int
    in_order: bool
    """False if it was there before we listed, or has been tried in vain. It may then be taken at any time."""


class Change(Struct, frozen=True):
    number: int
    at: float
    before: Value | None
    after: Value | None
    queued: Queued | None = None
    """Set if `before` is a pod that waits for the other scheduler."""

    @property
    def is_binding(self) -> bool:
        return self.queued is not None and isinstance(self.after, Pod) and bool(self.after.node)


class Order(Enum):
    EARLIER = auto()
    LATER = auto()
    UNKNOWN = auto()


class Race(Struct):
    """How what the other scheduler knew may differ from the state just before one of its bindings."""

    known: list[tuple[Value | None, Value | None]] = []
    """Each object's value in that state, and the value that the scheduler had."""
    doubtful: list[tuple[Value | None, Value | None]] = []
    """Likewise, with a value that it may have had."""
    unplaced: str = ""
    """A pod that it may have been holding a node for, which no watch has shown."""


class History:
    def __init__(self, scheduler_name: str) -> None:
        self._name = scheduler_name
        self.has_listed = False
        self._count = 0
        self._latest: dict[object, Value] = {}
        self._queue: dict[str, Queued] = {}
        self._untried: dict[str, Queued] = {}
        """The pods in the queue that have no verdict of that scheduler yet."""
        self._held: deque[Change] = deque()
        self._past: deque[Change] = deque()

    def record(self, identity: object, value: Value | None, now: float) -> None:
        before = self._latest.pop(identity, None)
        if value is not None:
            self._latest[identity] = value
        if isinstance(before, Pod) and isinstance(value, Pod) and before.uid != value.uid:
            self._add(before, None, now)
            before = None
        if before != value and not isinstance(before or value, DisruptionBudget):
            self._add(before, value, now)

    def _add(self, before: Value | None, after: Value | None, now: float) -> None:
        self._count += 1
        pod, queued = after or before, None
        if isinstance(pod, Pod):
            queued = self._follow_queue(pod, after is not None, now)
        self._held.append(Change(self._count, now, before, after, queued))

    def _follow_queue(self, pod: Pod, present: bool, now: float) -> Queued | None:
        """Returns the pod's place in the queue before this change."""
        old = self._queue.pop(pod.key, None)
        self._untried.pop(pod.key, None)
        if present and pod.pending and pod.spec.scheduler_name == self._name:
            is_untried = pod.unscheduled is None and not pod.spec.gates
            queued = old or Queued(self._count, now, pod.priority, self.has_listed)
            self._queue[pod.key] = queued = queued if is_untried else replace(queued, in_order=False)
            if is_untried:
                self._untried[pod.key] = queued
        return old

    def take(self, now: float) -> Change | None:
        """The oldest change that has been held back for long enough. Give it to `applied` afterwards."""
        if self._held and self._held[0].at + DELAY_SECONDS <= now:
            return self._held.popleft()
        return None

    def applied(self, change: Change) -> None:
        if _bears_on_others(change):
            self._past.append(change)
        while self._past and self._past[0].at < change.at - _KEPT_SECONDS:
            self._past.popleft()

    def race_of(self, binding: Change) -> Race:
        """For the binding that has just been taken."""
        race = Race(unplaced=self._unplaced(binding))
        for change in self._just_before(binding):
            order = _order(change, binding) if change.is_binding else Order.UNKNOWN
            if order is not Order.EARLIER:
                (race.known if order is Order.LATER else race.doubtful).append((change.after, change.before))
        for change in takewhile(lambda each: each.at <= binding.at + DELAY_SECONDS, self._held):
            order = _order_of_later_change(change, binding)
            if order is not Order.LATER:
                (race.known if order is Order.EARLIER else race.doubtful).append((change.before, change.after))
        for change in (*self._just_before(binding), *self._held):
            if _has_vanished(change) and _order(change, binding) is not Order.LATER:
                assert isinstance(change.before, Pod)
                race.unplaced = change.before.key
        return race

    def _just_before(self, binding: Change) -> Iterator[Change]:
        """The changes since the pod joined the queue, the latest first."""
        assert binding.queued is not None
        since = binding.queued.at - _CACHE_LAG_SECONDS
        return takewhile(lambda each: each.at >= since, reversed(self._past))

    def _unplaced(self, binding: Change) -> str:
        for key, queued in self._untried.items():
            is_recent = queued.at > binding.at - _LONGEST_BINDING_SECONDS
            if is_recent and _order_in_queue(queued, binding) is not Order.LATER:
                return key
        return ""


def _order_in_queue(other: Queued, binding: Change) -> Order:
    own = binding.queued
    assert own is not None
    if other.number > binding.number:
        return Order.LATER
    if own.in_order and other.in_order:
        if other.number < own.number and other.priority >= own.priority:
            return Order.EARLIER
        if other.number > own.number and other.priority <= own.priority:
            return Order.LATER
    return Order.UNKNOWN


def _order(other: Change, binding: Change) -> Order:
    """Whether the scheduler had decided for the other change's pod when it decided for the binding's."""
    assert other.queued is not None and binding.queued is not None
    if other.number < binding.queued.number:
        return Order.EARLIER
    return _order_in_queue(other.queued, binding)


def _order_of_later_change(change: Change, binding: Change) -> Order:
    """Of what the pods' own watch shows later, only the scheduler's own decisions can have come first."""
    if change.is_binding:
        return _order(change, binding)
    if not isinstance(change.after or change.before, Pod):
        return Order.UNKNOWN if change.at <= binding.at + _CACHE_LAG_SECONDS else Order.LATER
    if change.queued and change.after and _bears_on_others(change) and change.queued.number < binding.number:
        return Order.UNKNOWN  # A nomination counts before it is written.
    return Order.LATER


def _has_vanished(change: Change) -> bool:
    """Whether a pod has been deleted that the scheduler may have chosen a node for."""
    before, after = change.before, change.after
    if change.queued is None or not isinstance(before, Pod) or before.unscheduled or before.spec.gates:
        return False
    return after is None or (isinstance(after, Pod) and after.terminating and not after.node)


def _bears_on_others(change: Change) -> bool:
    if not isinstance(change.after or change.before, Pod):
        return True
    return _has_vanished(change) or _footprint(change.before) != _footprint(change.after)


def _footprint(pod: Value | None) -> object:
    """All of a pod that decisions for other pods depend on."""
    if not isinstance(pod, Pod) or pod.finished or not (pod.node or pod.nominated_node):
        return None
    return pod.node, pod.nominated_node, pod.terminating, pod.labels, pod.spec, pod.network
