"""`disruption: group`: when the members that still run are evicted, so that the group starts again whole.

That happens when a member is preempted, and when a lost member has long found no place although the whole group would
fit. Every member must have asked for it and be this scheduler's, and the disruption budgets must allow all of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubenear.control.actions import EvictGroup, RestartCause
from kubenear.control.cache import SchedulerCache
from kubenear.control.statuses import Remark
from kubenear.engine.groups.membership import Group, common_spec
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.group_forecast import FORECAST_STEPS, Forecast
from kubenear.engine.queries.group_health import (
    HalfPlaced,
    budget_in_the_way,
    half_placed,
    place_name,
    restart_forecast,
)
from kubenear.engine.queries.run_times import duration_text
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import PeerSetKey, is_peer, own_peer_set
from kubenear.model.identity import POD_DISRUPTION_BUDGET
from kubenear.model.pod import Pod

RETRY_SECONDS = 30.0
_MOST_DOUBLINGS = 4
_REMEMBERED_SECONDS = 6 * 3600.0


@dataclass(slots=True)
class _Preemption:
    """A member has been preempted, and the rest of its group has yet to be evicted."""

    victim: Pod
    rest: tuple[Pod, ...] | None
    """The other members as they were then. None if the victim was terminating already when it was first listed."""
    is_fresh: bool
    """False once time has passed. The rest is then evicted only if the group is still short of a member."""
    not_before: float = -math.inf


class _Recent(NamedTuple):
    """How many times something has happened to a group lately, and the last of them."""

    times: int
    at: float
    why: str = ""


class Verdict(NamedTuple):
    """What is done about a stranded group."""

    remark: Remark
    look_again_at: float = math.inf
    eviction: EvictGroup | None = None
    room: Forecast | None = None
    """With an eviction, where the group will go."""


class GroupRestarts:
    def __init__(self, name: str, engine: Engine, cache: SchedulerCache, evicts: bool, after_seconds: float) -> None:
        self._name, self._engine, self._cache, self._cluster = name, engine, cache, engine.cluster
        self._evicts, self._after_seconds = evicts, after_seconds
        self._preemptions: dict[PeerSetKey, _Preemption] = {}
        self._evicting: set[str] = set()
        """The keys of the members that were evicted here, and that the watch has yet to show leaving."""
        self._restarts: dict[PeerSetKey, _Recent] = {}
        self._refusals: dict[PeerSetKey, _Recent] = {}
        self.due = math.inf
        """When `take_due` has to be called next."""

    def observe(self, old: object, new: object) -> None:
        """Take note of a pod's change on the watch, with None for no pod. Call it before the cache learns of it."""
        if not isinstance(old, Pod):
            if isinstance(new, Pod) and new.preempted and self._have_opted_in([new]):
                self._note(_Preemption(new, None, is_fresh=False))
            return
        latest = new if isinstance(new, Pod) and new.uid == old.uid else None
        if old.terminating or (latest and not latest.terminating):
            return
        if old.key in self._evicting:
            self._evicting.remove(old.key)
            return
        # The cluster has a victim of this scheduler as preempted, even if it is gone before the watch shows that.
        counted = self._cluster.pods.by_key.get(old.key)
        if counted and (counted.preempted or (latest and latest.preempted)):
            self.note_preempted(counted)

    def note_preempted(self, victim: Pod) -> None:
        if self._have_opted_in([victim]):
            self._note(_Preemption(victim, self._rest_of(victim), is_fresh=True))

    def _note(self, preemption: _Preemption) -> None:
        peer_set = own_peer_set(preemption.victim)
        if peer_set and self._evicts and preemption.rest != ():
            # A standby takes none of its notes, so those of groups that have gone are dropped here.
            gone = [key for key, each in self._preemptions.items() if each.rest and key not in self._cluster.pods.peers]
            for key in gone:
                del self._preemptions[key]
            self._preemptions[peer_set], self.due = preemption, -math.inf

    def reset(self) -> None:
        """Between two terms. Another leader may have dealt with the preemptions that were seen meanwhile."""
        self._evicting.clear()
        for preemption in self._preemptions.values():
            preemption.is_fresh, self.due = False, -math.inf

    def take_due(self, now: float) -> list[EvictGroup]:
        """The evictions that follow from preemptions. Their pods count as leaving from now on."""
        evictions = []
        for peer_set, preemption in list(self._preemptions.items()):
            if now < preemption.not_before:
                continue
            del self._preemptions[peer_set]
            rest = self._still_to_evict(peer_set, preemption)
            if not rest or not self._have_opted_in([preemption.victim, *rest]):
                continue
            if self._obstacle(peer_set, rest, now):
                self._preemptions[peer_set] = _Preemption(preemption.victim, rest, False, now + RETRY_SECONDS)
            else:
                name = Group(peer_set, rest).name
                evictions.append(self._evict(EvictGroup(name, rest, RestartCause.PREEMPTED, preemption.victim)))
        self.due = min((each.not_before for each in self._preemptions.values()), default=math.inf)
        return evictions

    def judge(self, half: HalfPlaced, since: float, now: float) -> Verdict:
        """For a group whose pending members, which have waited since then, have just got no node."""
        holding = f"Group {half.name} has {half.holding}"
        if not self._have_opted_in([*half.placed, *half.pending]):
            return Verdict(Remark("half-placed", f"{holding}."))
        if obstacle := self._obstacle(half.peer_set, half.placed, now):
            text = f"{holding}. It cannot be restarted, since {obstacle}."
            return Verdict(Remark(obstacle, text), now + RETRY_SECONDS if self._evicts else math.inf)
        wait = self._after_seconds * _doubled(self._restarts.get(half.peer_set), now)
        if now < since + wait:
            text = f"{holding}. After {duration_text(wait)} like this it is restarted, if it would then fit whole."
            return Verdict(Remark("restart ahead", text), since + wait)
        try:
            room = restart_forecast(self._engine, half, WorkLimit(FORECAST_STEPS))
        except TooMuchWorkError:
            room = None
        if room is None:
            text = f"{holding}. It is not restarted, since no room was found for all of it."
            return Verdict(Remark("no room for a restart", text), now + 2 * RETRY_SECONDS)
        place = place_name(self._cluster, half.placed, room.nodes.values())
        eviction = self._evict(EvictGroup(half.name, half.placed, RestartCause.STRANDED, half.pending[0]))
        text = f"Group {half.name} is being restarted, since all of it fits in {place}."
        return Verdict(Remark("restarting", text), eviction=eviction, room=room)

    def succeeded(self, eviction: EvictGroup, now: float) -> None:
        """A group that is stranded again and again waits twice as long each time."""
        peer_set = own_peer_set(eviction.lost)
        if peer_set:
            self._refusals.pop(peer_set, None)
            if eviction.cause is RestartCause.STRANDED:
                self._restarts = _with_one_more(self._restarts, peer_set, now)

    def failed(self, eviction: EvictGroup, left: Sequence[Pod], why: str, now: float) -> None:
        """The API server has not evicted the members that are `left`. They count as running again."""
        for pod in left:
            self._evicting.discard(pod.key)
            self._cache.mark_evicted(pod, False)
        peer_set = own_peer_set(eviction.lost)
        if peer_set:
            self._refusals = _with_one_more(self._refusals, peer_set, now, why)
            if eviction.cause is RestartCause.PREEMPTED:
                self._note(_Preemption(eviction.lost, eviction.members, is_fresh=False))

    def _rest_of(self, victim: Pod) -> tuple[Pod, ...]:
        peer_set = own_peer_set(victim)
        placed = self._cluster.pods.peers.get(peer_set, {}).values() if peer_set else ()
        peers = (pod for pod in placed if is_peer(pod, peer_set, victim.owner) and own_peer_set(pod) == peer_set)
        return tuple(pod for pod in peers if pod.key != victim.key)

    def _still_to_evict(self, peer_set: PeerSetKey, preemption: _Preemption) -> tuple[Pod, ...]:
        """Members that were placed after the preemption belong to the group's next start, and are left alone."""
        placed = self._rest_of(preemption.victim)
        if preemption.rest is None:
            return placed if half_placed(self._cluster, peer_set, ()) else ()
        if not preemption.is_fresh and len(self._cluster.pods.peers.get(peer_set, ())) > len(preemption.rest):
            return ()
        earlier = {(pod.key, pod.uid) for pod in preemption.rest}
        return tuple(pod for pod in placed if (pod.key, pod.uid) in earlier)

    def _have_opted_in(self, members: Sequence[Pod]) -> bool:
        are_ours = all(pod.spec.scheduler_name == self._name for pod in members)
        return are_ours and common_spec(members, self._cluster).lifetime.disrupts_together

    def _obstacle(self, peer_set: PeerSetKey, members: Sequence[Pod], now: float) -> str | None:
        """Why these members cannot all be evicted now. Evicting only some would do harm and mend nothing."""
        if not self._evicts:
            return "the scheduler runs with --preemption=false"
        if POD_DISRUPTION_BUDGET in self._cluster.unreadable:
            return "the scheduler may not list PodDisruptionBudgets"
        if budget := budget_in_the_way(self._cluster, members):
            return f"budget {budget.name} does not allow all of its members to be evicted"
        refusal = self._refusals.get(peer_set)
        if refusal and now < refusal.at + RETRY_SECONDS * _doubled(refusal, now):
            return f"an eviction failed: {refusal.why}"
        return None

    def _evict(self, eviction: EvictGroup) -> EvictGroup:
        """All count as leaving at once, so that no replacement is placed beside a member that is about to go."""
        for pod in eviction.members:
            self._evicting.add(pod.key)
            self._cache.mark_evicted(pod, True)
        return eviction


def _doubled(recent: _Recent | None, now: float) -> int:
    """The factor by which a wait has grown."""
    if recent is None or now > recent.at + _REMEMBERED_SECONDS:
        return 1
    return 1 << min(recent.times, _MOST_DOUBLINGS)


def _with_one_more(
    records: dict[PeerSetKey, _Recent], peer_set: PeerSetKey, now: float, why: str = ""
) -> dict[PeerSetKey, _Recent]:
    kept = {key: each for key, each in records.items() if now <= each.at + _REMEMBERED_SECONDS}
    times = kept[peer_set].times if peer_set in kept else 0
    return kept | {peer_set: _Recent(times + 1, now, why)}
