"""`run --reserve-after`: which waiting group reserves room, and when that room is looked for again."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from kubenear.control.queue import PodQueue
from kubenear.control.room_holds import Hold, RoomHolds
from kubenear.control.statuses import Remark
from kubenear.control.waiting_times import WaitingTimes
from kubenear.engine.groups.membership import Group, has_started
from kubenear.engine.queries.group_forecast import members_needed
from kubenear.engine.queries.group_health import half_placed
from kubenear.engine.queries.patience import Patience
from kubenear.engine.queries.run_times import UNKNOWN_END, moment_text
from kubenear.engine.queries.soonest_room import Room, RoomSearch
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import PeerSetKey, group_key_of
from kubenear.model.diagnostic import counted, some, some_of

_PAUSE_SECONDS, _PAUSE_SECONDS_PER_POD = 1.0, 0.001
"""The pause between two searches for room grows with the pods that they look at, which bounds their share of time."""
_NO_ROOM_SECONDS = 60.0
"""For so long, a group for which no room was found is passed over, unless it or the nodes change."""


class _Candidate(NamedTuple):
    group: Group
    needed: int
    """How many of its pending members have to get a node."""
    since: float


class _NoRoom(NamedTuple):
    inputs: Hashable
    until: float


class Starvation:
    """At most one group has a reservation at a time."""

    def __init__(
        self,
        after_seconds: float,
        engine: Engine,
        queue: PodQueue,
        holds: RoomHolds,
        times: WaitingTimes,
        patience: Patience,
        waiting_groups: Callable[[], Iterable[Group]],
    ) -> None:
        self._after_seconds, self._engine, self._cluster, self._queue = after_seconds, engine, engine.cluster, queue
        self._holds, self._times, self._patience, self._waiting_groups = holds, times, patience, waiting_groups
        self._holder: PeerSetKey | None = None
        self._room: Room | None = None
        self._no_room: dict[PeerSetKey, _NoRoom] = {}
        self._not_before = -math.inf
        self.due = -math.inf
        """When `update` has to be called next."""

    def note_change(self) -> None:
        """Pods, nodes or waiting groups have changed, so there may be a better room or another group to hold it for."""
        self.due = min(self.due, self._not_before)

    def note_group_change(self, peer_set: PeerSetKey | None) -> None:
        """The group has started, or its members have changed. The holder's old hold then binds nobody."""
        if peer_set is not None and peer_set == self._holder:
            self.due = -math.inf

    def reset(self) -> None:
        self._release()
        self._no_room.clear()
        self.due = self._not_before = -math.inf

    def update(self, now: float) -> None:
        """Give the reservation to the group whose turn it is, for the room that will be free soonest."""
        self.due, self._not_before = math.inf, now + _PAUSE_SECONDS
        groups = sorted(self._waiting_groups(), key=_turn)
        waiting = {group.peer_set for group in groups}
        self._no_room = {key: each for key, each in self._no_room.items() if key in waiting and now < each.until}
        for group in groups:
            self._not_before += _PAUSE_SECONDS_PER_POD * len(group.members)
            candidate = self._candidate(group, now)
            if candidate is None:
                continue
            if now < candidate.since + self._after_seconds:
                self.due = min(self.due, candidate.since + self._after_seconds)
            elif self._reserve(candidate, now):
                return
        self._release()

    def remark(self, group: Group) -> Remark | None:
        """What the group holds and what it waits for, if it has the reservation."""
        room = self._room
        if room is None or group.peer_set != self._holder:
            return None
        nodes = sorted(set(room.nodes.values()))
        text = f"It has reserved room on {counted(len(nodes), 'node')} ({some(nodes, 2)})"
        if room.awaited:
            pods = some_of([pod.key for pod in room.awaited[:2]], len(room.awaited))
            text += f", and waits for {pods} to end"
            if room.ready_at == UNKNOWN_END:
                text += f"; {room.awaited[0].key} has no expected-runtime, so no other pod may use the room meanwhile"
            else:
                text += f", which is expected by {moment_text(room.ready_at)}"
        return Remark(("reserved", room.ready_at == UNKNOWN_END), f"{text}.")

    def _candidate(self, group: Group, now: float) -> _Candidate | None:
        """None for a group that lacks members rather than room, has enough of them placed, or has its room already."""
        has_other_hold = group.peer_set in self._holds.by_group and group.peer_set != self._holder
        if has_other_hold or any(pod.nominated_node for pod in group.members):
            return None
        if has_started(group, self._cluster):
            half = half_placed(self._cluster, group.peer_set, group.members)
            if half is None or len(group.members) < half.missing:
                return None
            return _Candidate(group, half.missing, self._times.lacking_since(group.members, half.missing, now))
        size = members_needed(self._cluster, group)
        if len(group.members) < size:
            return None
        return _Candidate(group, size, self._times.complete_since(group.members, size, now))

    def _reserve(self, candidate: _Candidate, now: float) -> bool:
        """False if no room is found for the group."""
        group, inputs = candidate.group, (self._cluster.epoch, candidate.group.members)
        no_room = self._no_room.get(group.peer_set)
        if no_room is None or no_room.inputs != inputs:
            if room := self._search(candidate, now):
                self._hold(group, room, now)
                return True
            no_room = self._no_room[group.peer_set] = _NoRoom(inputs, now + _NO_ROOM_SECONDS)
        self.due = min(self.due, no_room.until)
        return False

    def _search(self, candidate: _Candidate, now: float) -> Room | None:
        group, epoch_seconds = candidate.group, now + self._times.epoch_offset
        self._holds.apply_for(group.members, epoch_seconds, ignoring=self._holder)
        diameter, patient_until = None, candidate.since + self._patience.seconds(group)
        if now < patient_until:
            diameter, self.due = self._patience.best_diameter(group), min(self.due, patient_until)
        search = RoomSearch(self._engine, group, candidate.needed, diameter, epoch_seconds)
        self._not_before += _PAUSE_SECONDS_PER_POD * len(search.departures.count_for)
        return search.soonest(self._room if group.peer_set == self._holder else None)

    def _hold(self, group: Group, room: Room, now: float) -> None:
        """The members are tried again when there is something new for their status to say."""
        old = self._room if group.peer_set == self._holder else None
        if old is None:
            self._release()
        if old is None or (old.ready_at == UNKNOWN_END) != (room.ready_at == UNKNOWN_END):
            self._queue.wake(group.members[0].key, "ReservationUpdate")
        self._holder, self._room = group.peer_set, room
        awaited_groups = {group_key_of(pod) for pod in room.awaited if self._cluster.groups.size_for(pod)}
        still_running = frozenset(key for key in awaited_groups if key and key in self._cluster.pods.peers)
        self._holds.put(Hold(group, room.nodes, room.ready_at, still_running))
        if room.ready_at > now + self._times.epoch_offset:
            # By then a pod may have overrun its estimate, which no watch shows.
            self.due = min(self.due, room.ready_at - self._times.epoch_offset + _NO_ROOM_SECONDS)

    def _release(self) -> None:
        if self._holder is not None:
            hold = self._holds.by_group.get(self._holder)
            if hold and self._room and hold.nodes is self._room.nodes:
                self._holds.release(self._holder)
                self._queue.wake(hold.group.members[0].key, "ReservationUpdate")
        self._holder = self._room = None


def _turn(group: Group) -> tuple[int, float]:
    """The highest priority, and then the oldest. Every leader sees the same creation times."""
    return -group.members[0].priority, min(pod.created for pod in group.members)
