"""What the live scheduler does about groups over time: patience, reservation and restarts."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from kubenear.control.actions import EvictGroup
from kubenear.control.cache import SchedulerCache
from kubenear.control.group_restarts import GroupRestarts
from kubenear.control.queue import PodQueue
from kubenear.control.room_holds import Hold, RoomHolds
from kubenear.control.starvation import Starvation
from kubenear.control.statuses import Remark, joined
from kubenear.control.waiting_times import WaitingTimes
from kubenear.engine.groups.decision import GroupDecision
from kubenear.engine.groups.failures import NoRoom
from kubenear.engine.groups.membership import Group
from kubenear.engine.queries.group_forecast import chosen_nodes, lacks_resources, members_needed
from kubenear.engine.queries.group_health import half_placed
from kubenear.engine.queries.patience import Patience
from kubenear.engine.scheduling.decision import NoPreemption, failed
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import PeerSetKey, group_key_of
from kubenear.model.pod import Pod

_RESTART_HOLD_SECONDS = 720.0
"""How long a restarted group's room is held. The Job controller backs off for up to 10 minutes before it makes pods."""
_PAUSE_AFTER_A_FAULT_SECONDS = 60.0
_LARGE = 32
"""With so many members, an attempt that could only change the counts in their conditions is not worth its writes."""


class GroupTiming(Struct, frozen=True):
    reserve_after_seconds: float | None = None
    """None if no group ever reserves room."""
    restart_after_seconds: float = 300.0


class Review(NamedTuple):
    """A group's decision as it is to be applied."""

    decided: GroupDecision
    remark: Remark | None = None
    """For the members that get no node."""
    evictions: tuple[EvictGroup, ...] = ()


class GroupLife:
    def __init__(
        self,
        name: str,
        engine: Engine,
        cache: SchedulerCache,
        queue: PodQueue,
        evicts: bool,
        timing: GroupTiming,
        waiting_groups: Callable[[], Iterable[Group]],
        on_release: Callable[[Iterable[str]], None],
    ) -> None:
        """`on_release` is given the nodes on which held room may have become free for other pods."""
        self._engine, self._cluster, self._queue, self._evicts = engine, engine.cluster, queue, evicts
        self.times, self.holds, self._patience = WaitingTimes(), RoomHolds(engine, on_release), Patience(engine)
        self.restarts = GroupRestarts(name, engine, cache, evicts, timing.restart_after_seconds)
        self._starvation = None
        if timing.reserve_after_seconds is not None:
            parts = engine, queue, self.holds, self.times, self._patience, waiting_groups
            self._starvation = Starvation(timing.reserve_after_seconds, *parts)
        self._alarms: dict[PeerSetKey, tuple[float, Group]] = {}
        """The groups that are to be tried again at a certain time, even if nothing changes."""
        self._restart_holds: dict[PeerSetKey, float] = {}
        """When the hold of each restarted group ends."""
        self._timers_due = math.inf
        self._without_news: set[PeerSetKey] = set()
        """The groups that have found no room, and are large or have already said that room is held against them."""
        self.faults: list[Exception] = []
        """The faults in kubenear that `advance` has met, for the caller to take and log."""

    def next_due(self) -> float:
        """When `advance` next has something to do. It may be in the past, or infinite."""
        return min(self._timers_due, self.restarts.due, self._starvation.due if self._starvation else math.inf)

    def advance(self, now: float) -> list[EvictGroup]:
        """Do all that is due. Call it before each decision. A fault that a group brings out stops no other pod."""
        if now >= self._timers_due:
            self._ring_timers(now)
        try:
            if now >= self.restarts.due and (evictions := self.restarts.take_due(now)):
                return evictions
            if self._starvation and now >= self._starvation.due:
                self._starvation.update(now)
        except Exception as error:
            self.faults.append(error)
            if self._starvation:
                self._starvation.reset()
                self._starvation.due = now + _PAUSE_AFTER_A_FAULT_SECONDS
        return []

    def note_change(self) -> None:
        """Pods have arrived or left, or nodes have changed."""
        if self._starvation:
            self._starvation.note_change()

    def note_member_change(self, pod: Pod, has_pending_members: bool) -> None:
        """A member of the pod's group has gone, changed, or been placed by someone else."""
        peer_set = group_key_of(pod)
        if peer_set and self._starvation:
            self._starvation.note_change()
            self._starvation.note_group_change(peer_set)
        if peer_set and not has_pending_members:
            self._forget(peer_set)

    def prepare(self, pods: Sequence[Pod], now: float) -> None:
        """Make the cluster ready for a decision on one pod, or on the members of one group."""
        if self.holds.by_group:
            self.holds.apply_for(pods, now + self.times.epoch_offset)

    def is_woken_in_vain(self, group: Group, now: float) -> bool:
        """For a group that only more room on some nodes has woken, whether it is sure to find too little again."""
        if group.peer_set not in self._without_news:
            return False
        if len(group.members) < _LARGE and not self.holds.by_group:
            return False
        if self._evicts and self._cluster.pods.any_below(group.members[0].priority):
            return False
        self.prepare(group.members, now)
        return lacks_resources(self._engine, group)

    def review(self, group: Group, decided: GroupDecision, now: float) -> Review:
        """Call it before the decision is applied."""
        self._without_news.discard(group.peer_set)
        if not chosen_nodes(decided):
            return self._without_room(group, decided, now)
        if patience := self._patience.seconds(group):
            since = self.times.complete_since(group.members, members_needed(self._cluster, group), now)
            if now < since + patience and (objection := self._patience.objection(group, decided, now - since)):
                self._set_alarm(group, since + patience)
                decision = failed(objection, len(self._cluster.nodes))
                return Review(GroupDecision([(pod, decision) for pod in group.members]), self._remark(group))
        self._forget(group.peer_set)
        if self._starvation:
            self._starvation.note_group_change(group.peer_set)
        return Review(decided)

    def eviction_failed(self, eviction: EvictGroup, left: Sequence[Pod], why: str, now: float) -> None:
        self.restarts.failed(eviction, left, why, now)
        if peer_set := group_key_of(eviction.lost):
            self._forget(peer_set)

    def reset(self) -> None:
        """Between two terms. How long pods have waited is kept."""
        if self._starvation:
            self._starvation.reset()
        for peer_set in [*self._alarms, *self._restart_holds, *self._without_news]:
            self._forget(peer_set)
        self.restarts.reset()

    def _remark(self, group: Group) -> Remark | None:
        """What a waiting group holds, and what is held against it."""
        own = self._starvation.remark(group) if self._starvation else None
        return joined(own, self.holds.remark_for(group.members))

    def _without_room(self, group: Group, decided: GroupDecision, now: float) -> Review:
        remark = self._remark(group)
        half = half_placed(self._cluster, group.peer_set, group.members)
        lacks_room = isinstance(decided.decisions[0][1].failure, NoRoom)
        if half is None and lacks_room and (remark or len(group.members) >= _LARGE):
            self._without_news.add(group.peer_set)
        if half is None or any(each.no_preemption is NoPreemption.AWAITS_VICTIMS for _, each in decided.decisions):
            return Review(decided, remark)
        verdict = self.restarts.judge(half, self.times.lacking_since(group.members, half.missing, now), now)
        self._set_alarm(group, verdict.look_again_at)
        if verdict.eviction is None or verdict.room is None:
            return Review(decided, joined(verdict.remark, remark))
        self.holds.put(Hold(half.whole, verdict.room.nodes))
        self._restart_holds[group.peer_set] = now + _RESTART_HOLD_SECONDS
        self._timers_due = min(self._timers_due, now + _RESTART_HOLD_SECONDS)
        if self._starvation:
            self._starvation.note_group_change(group.peer_set)
        return Review(decided, verdict.remark, (verdict.eviction,))

    def _set_alarm(self, group: Group, at: float) -> None:
        self._alarms[group.peer_set] = at, group
        self._timers_due = min(self._timers_due, at)

    def _ring_timers(self, now: float) -> None:
        for peer_set, (at, group) in list(self._alarms.items()):
            if at <= now:
                del self._alarms[peer_set]
                for pod in group.members:
                    self._queue.wake(pod.key, "GroupTimeout")
        for peer_set, until in list(self._restart_holds.items()):
            if until <= now:
                self._end_restart_hold(peer_set)
        times = [*(at for at, _ in self._alarms.values()), *self._restart_holds.values()]
        self._timers_due = min(times, default=math.inf)

    def _forget(self, peer_set: PeerSetKey) -> None:
        self._alarms.pop(peer_set, None)
        self._without_news.discard(peer_set)
        self._end_restart_hold(peer_set)

    def _end_restart_hold(self, peer_set: PeerSetKey) -> None:
        if self._restart_holds.pop(peer_set, None) is not None:
            self.holds.release(peer_set)
            self.note_change()
