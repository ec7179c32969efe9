"""The live scheduler's decisions: what the watches show goes in, and what to write comes out."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from kubenear.control.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Action, Bind, Evict, EvictGroup, Reject
from kubenear.control.cache import SchedulerCache
from kubenear.control.group_life import GroupLife, GroupTiming
from kubenear.control.group_search import GroupSearch, GroupSearches, Refused
from kubenear.control.live_target import LiveTarget
from kubenear.control.pending_groups import PendingGroup, PendingGroups
from kubenear.control.queue import DECIDED, PodQueue
from kubenear.control.statuses import Remark, Status, Statuses
from kubenear.control.waking import Waker
from kubenear.engine.framework.checks import RejectionCode
from kubenear.engine.framework.reservation import PreBindStatus, never_ready
from kubenear.engine.groups.decision import GroupDecision
from kubenear.engine.groups.membership import Group, groups_of, has_started, is_replacing, placed_members
from kubenear.engine.scheduling.apply import apply_decision
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.failures import Failure, Rejected
from kubenear.engine.scheduling.requeue import RequeueHint, requeue_hint
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import group_key_of
from kubenear.model.devices import awaits_claims
from kubenear.model.identity import POD, GroupKind, Identity
from kubenear.model.inventory import Inventory
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_GATHERING_SECONDS = 1.0
"""While a group's members keep coming, none is told that it waits for the rest."""
_HELD_BACK_SECONDS = 0.2
_SWEEP_SECONDS = 300.0
_DEFAULT_TIMING = GroupTiming()
_SLOW_SECONDS, _REST_FACTOR = 0.05, 4


class SchedulerCore:
    def __init__(
        self,
        name: str,
        profiles: Sequence[Profile],
        levels: Sequence[str] | None,
        preempts: bool,
        timing: GroupTiming = _DEFAULT_TIMING,
    ) -> None:
        self.name, self._preempts = name, preempts
        self.cluster = Cluster(Inventory(), levels)
        self.cache, self.queue = SchedulerCache(self.cluster), PodQueue()
        self.gated: set[str] = set()
        self.versions: dict[str, str] = {}
        """The resourceVersion of each pod in the queue."""
        self.engine, self._pending_groups = Engine(self.cluster, profiles), PendingGroups(self.cluster.groups)
        self._waker, self._statuses = Waker(self.engine, self.queue), Statuses()
        self.life = GroupLife(name, self.engine, self.cache, self.queue, preempts, timing, self.waiting_groups)
        self.searches = GroupSearches(self.engine, self.cache, self.queue, preempts, self.life.prepare)
        self._sweep_at: float | None = None

    def observe(self, identity: Identity, value: object, now: float, version: str = "") -> None:
        """The latest state of an object; None if it is gone."""
        if identity.kind == POD:
            self.life.restarts.observe(self.cache.served.get(identity), value)
        old = self.cache.observe(identity, value)
        pod = value or old
        if identity.kind != POD or not isinstance(pod, Pod):
            return
        is_ours = value is not None and pod.pending and pod.spec.scheduler_name == self.name
        is_gated = is_ours and (bool(pod.spec.gates) or awaits_claims(pod.spec.device_claims, pod.claim_statuses))
        if is_gated:
            self.gated.add(pod.key)
        else:
            self.gated.discard(pod.key)
        if is_ours and not is_gated:
            self._enqueue(pod, version, now)
        else:
            had_node = isinstance(old, Pod) and bool(old.node)
            self._dequeue(pod, may_change_group=value is not None and (pod.succeeded or not had_node))

    def _enqueue(self, pod: Pod, version: str, now: float) -> None:
        queued = self.queue.waiting.get(pod.key)
        if queued and (queued.pod.uid, queued.pod.network) != (pod.uid, pod.network):
            self._pending_groups.remove(queued.pod)
            self._wake_group(queued.pod)
        if queued and queued.pod.uid != pod.uid:
            self._forget(pod.key)
        self.versions[pod.key] = version
        if pod.key not in self.queue.waiting:
            self._statuses.found(pod)
        self.cache.nominations.setdefault(pod.key, pod.nominated_node)
        self.life.times.saw(pod, now)
        self.queue.offer(replace(pod, unscheduled=None, nominated_node=""), now)
        self._pending_groups.add(pod, now)

    def _dequeue(self, pod: Pod, may_change_group: bool) -> None:
        """For a pod that does not wait for this scheduler. The rest of its group is woken, unless we bound it."""
        if may_change_group and pod.node:
            for pending in self._pending_groups.waiting_for(pod):
                if pending.peer_set != group_key_of(pod):
                    self._wake_members(pending)
        if queued := self.queue.waiting.get(pod.key):
            bound_as_decided = queued.state == DECIDED and bool(pod.node)
            self._pending_groups.remove(queued.pod)
            self._forget(pod.key)
            self.life.times.forget(pod.key)
            if bound_as_decided:
                return
            self._wake_group(queued.pod)
        if may_change_group:
            self._wake_group(pod)

    def _forget(self, key: str) -> None:
        self.queue.discard(key)
        self._waker.forget(key)
        self._statuses.forget(key)
        del self.versions[key]

    def set_unreadable(self, kinds: frozenset[GroupKind]) -> None:
        """These are the watched kinds that kubenear may not list now. Only the pods that need one are rejected."""
        self.cache.set_unreadable(kinds)

    def reset(self, now: float) -> None:
        """Forget all that was decided, as if the objects had just been listed. It is called between two terms.

        Every waiting pod becomes active, with the nomination and the condition that its status now has.
        """
        self.life.reset()
        self.cache.drop_decisions()
        self.queue.incoming.clear()
        pods = [(self.cache.pod(each.pod), self.versions[key]) for key, each in self.queue.waiting.items()]
        for waiting in list(self.queue.waiting.values()):
            self._pending_groups.remove(waiting.pod)
            self._forget(waiting.pod.key)
        for pod, version in pods:
            if pod:
                self._enqueue(pod, version, now)

    def resume_groups(self) -> None:
        """Groups that an earlier scheduler left half bound go first, before their room is taken."""
        self.life.reset()
        for group in self.waiting_groups():
            size = self.cluster.groups.size_for(group.members[0]) or 0
            placed = len(placed_members(group, self.cluster))
            pending = self._pending_groups.with_size(group.members[0])
            if pending and 0 < placed < size <= placed + len(group.members):
                self.queue.promote(group.members[0].key)
                self.searches.protect(pending)

    def waiting_groups(self) -> Iterator[Group]:
        """The groups with a size, each with those of its members that have no node and are about to get none."""
        for pending in self._pending_groups.all():
            yield from groups_of(self.cluster, pending.peer_set, self._undecided(pending.keys))

    def next_due(self) -> float:
        """When `decide` next has something to do if nothing changes, apart from its sweep. It may be infinite."""
        backoff_ends = self.queue.next_due()
        return self.life.next_due() if backoff_ends is None else min(backoff_ends, self.life.next_due())

    def decide(self, now: float) -> list[Action] | None:
        """Try one pod, or one group. Its bindings are all assumed before any is returned. None if no pod is due."""
        self._wake(now)
        if evictions := self.life.advance(now):
            return list(evictions)
        if search := self.searches.take_finished():
            return self._conclude(search, now)
        due = self.queue.pop(now)
        if due is None:
            return None
        woken_for = self.queue.waiting[due.key].woken_for
        if woken_for is not None and not self._waker.is_still_helped(due.key, woken_for):
            self.queue.put_back(due.key)
            return []
        pod = self._with_nomination(due)
        members: Sequence[Pod] = [pod]
        target = LiveTarget(self.cache, self.queue)
        try:
            until = now + _HELD_BACK_SECONDS if self.searches.holds_back(pod) else self._gathers_until(pod, now)
            if until is not None:
                self.queue.postpone(pod.key, until)
                return []
            if group := self._group_of(pod):
                members = group.members
                return self._decide_group(group, target, now)
            self.queue.waiting[pod.key].attempts += 1
            self.life.prepare(members, now)
            decision = self.engine.decide(pod, self._preempts)
            remark = self.life.holds.note_rejected(members) if decision.failure else None
            rejections = self._apply([(pod, decision)], target, now, remark)
            return [*target.bindings, *rejections, *target.evictions]
        except Exception as error:  # A fault that one pod brings out must not stop the others.
            return self._abandon(members, target, error, now)

    def _abandon(self, pods: Sequence[Pod], target: LiveTarget, error: Exception, now: float) -> list[Action]:
        for eviction in target.evictions:
            self.eviction_failed(eviction)
        for victim in target.unbound_victims:
            self.queue.retry(victim.key, now)
        return [self._failed(each, f"kubenear failed on this pod: {error!r}", now, error) for each in pods]

    def _conclude(self, search: GroupSearch, now: float) -> list[Action]:
        """Act on the answer of a search that was made apart. A refusal knows nothing of the changes since it began."""
        target, members = LiveTarget(self.cache, self.queue), self.searches.remaining(search)
        try:
            self.life.prepare(search.group.members, now)
            decided = self.searches.confirmed(search)
            if decided is None:
                self.searches.requeue(search, now)
                return []
            actions = self._apply_to_group(search.group, decided, target, now)
        except Exception as error:
            return self._abandon(members, target, error, now)
        if isinstance(search.outcome, Refused):
            self.rest(actions, now - search.started, now)
            self._waker.wake(search.changes)
            if search.is_woken:
                self._wake_group(members[0])
        return actions

    def _decide_group(self, group: Group, target: LiveTarget, now: float) -> list[Action]:
        for member in group.members:
            self.queue.take(member.key).attempts += 1
        pending = self._pending_groups.with_size(group.members[0])
        assert pending is not None
        self.life.prepare(group.members, now)
        decided = self.searches.decide(group, pending)
        return self._apply_to_group(group, decided, target, now) if decided else []

    def _apply_to_group(self, group: Group, decided: GroupDecision, target: LiveTarget, now: float) -> list[Action]:
        decided, remark, restarts = self.life.review(group, decided, now)
        rejections = self._apply(decided.decisions, target, now, remark, in_group=True)
        for member in decided.rest:
            target.clear_nomination(member)
            self.queue.postpone(member.key, now + _GATHERING_SECONDS if rejections else now)
        return [*target.bindings, *rejections, *target.evictions, *restarts]

    def _apply(
        self,
        decisions: list[tuple[Pod, Decision]],
        target: LiveTarget,
        now: float,
        remark: Remark | None,
        in_group: bool = False,
    ) -> list[Reject]:
        """Pods that get no node wait for the events that could help them."""
        rejections = []
        hints: dict[Hashable, RequeueHint] = {}
        for pod, decision in decisions:
            apply_decision(target, pod, decision)
            if decision.failure is None:
                self._waker.forget(pod.key)
                continue
            # Members that differ only in labels that no filter reads, such as their index, share one hint.
            alike = (pod.signature_with_labels(()), *self.engine.filters(pod)) if in_group else pod.key
            if alike not in hints:
                hints[alike] = requeue_hint(self.engine, pod, decision, in_group)
            nomination = self.cache.nominations.get(pod.key, "")
            self.queue.mark_unschedulable(pod.key, now)
            self._waker.watch(pod, hints[alike], nomination, in_group)
            message = f"{decision.message} {remark.text}" if remark else decision.message or ""
            gist = decision.failure.gist, decision.no_preemption, remark and remark.gist
            status = Status(_reason_for(decision.failure), message, nomination)
            rejections.append(self._statuses.reject(pod, status, gist, now))
        for victim in target.unbound_victims:
            rejections.append(self._failed(victim, "it was preempted before it was bound", now))
        return rejections

    def rest(self, actions: Iterable[Action], took: float, now: float) -> None:
        """A long search that came to nothing is not made again at once, or it would starve all the others."""
        if took <= _SLOW_SECONDS:
            return
        for action in actions:
            if isinstance(action, Reject) and not action.nomination:
                self.queue.waiting[action.pod.key].resting_until = now + _REST_FACTOR * took

    def is_assumed(self, binding: Bind) -> bool:
        return self.cache.assumed.get(binding.pod.key) is binding

    def is_waiting(self, pod: Pod) -> bool:
        """Whether this very pod has no node, and is about to get none."""
        latest = self.cache.pod(pod)
        return latest is not None and latest.pending and pod.key not in self.cache.assumed

    def objection(self, binding: Bind) -> str | None:
        """What has happened since the decision that makes it void."""
        if binding.node not in self.cluster.nodes.rows:
            return "the node is gone"
        latest = self.cache.pod(binding.pod)
        return "the pod's annotations have changed" if latest and latest.network != binding.pod.network else None

    def pre_bind_status(self, binding: Bind) -> PreBindStatus:
        """For a binding whose reservations have been written."""
        if not self.is_assumed(binding):
            return never_ready("a member of its group was deleted or bound meanwhile")
        objection = self.objection(binding)
        return never_ready(objection) if objection else self.cache.pre_bind_status(binding)

    def binding_failed(self, binding: Bind, cause: str, now: float) -> Reject | None:
        """Try the pod again later. Its room is free at once, unless other members of its group are bound."""
        if not self.is_assumed(binding):
            return None
        pod, node = binding.pod, binding.node
        self.cache.release(binding)
        pending = self._pending_groups.with_size(pod)
        if pending and has_started(Group(pending.peer_set, (pod,)), self.cluster):
            self.cache.nominate(pod, node)
        elif pending:
            for member in self._undecided(pending.keys):
                self.cache.nominate(member, "")
        return self._failed(pod, f"binding to {node} failed: {cause}", now)

    def eviction_failed(self, eviction: Evict) -> None:
        self.cache.mark_evicted(eviction.victim, False)
        self.queue.wake(eviction.preemptor.key, "AssignedPodDelete")
        self.searches.note_wake(eviction.preemptor)

    def group_eviction_failed(self, eviction: EvictGroup, left: Sequence[Pod], why: str, now: float) -> None:
        """The members that are `left` go on running, and the pending ones say why."""
        self.life.eviction_failed(eviction, left, why, now)
        self._wake_group(eviction.lost)

    def stands(self, rejection: Reject) -> bool:
        """Whether it is still the last word on its pod."""
        return self.is_waiting(rejection.pod) and self._statuses.is_latest(rejection)

    def _wake(self, now: float) -> None:
        if changes := self.cache.take_changes():
            self._waker.wake(changes)
            self.searches.note_changes(changes)
            self.life.note_change()
        if self._sweep_at is None or now >= self._sweep_at:
            self._sweep_at = now + _SWEEP_SECONDS
            self._waker.wake_all("UnschedulableTimeout")

    def _wake_group(self, pod: Pod) -> None:
        """A member has gone, changed, or come from elsewhere."""
        self.searches.note_wake(pod)
        pending = self._pending_groups.with_size(pod)
        self.life.note_member_change(pod, has_pending_members=pending is not None)
        if pending:
            self._wake_members(pending)

    def _wake_members(self, pending: PendingGroup) -> None:
        for key in pending.keys:
            self.queue.wake(key, "GroupMemberUpdate")

    def _with_nomination(self, pod: Pod) -> Pod:
        node = self.cache.nominations.get(pod.key)
        return replace(pod, nominated_node=node) if node else pod

    def _undecided(self, keys: Iterable[str]) -> list[Pod]:
        return [self._with_nomination(self.queue.waiting[key].pod) for key in keys if key not in self.cache.assumed]

    def _gathers_until(self, pod: Pod, now: float) -> float | None:
        """If the pod's group is new and its members are still arriving, the time until which it is left alone."""
        pending = self._pending_groups.with_size(pod)
        if pending is None or len(pending.keys) >= (self.cluster.groups.size_for(pod) or 0):
            return None
        group, until = Group(pending.peer_set, (pod,)), pending.last_arrival + _GATHERING_SECONDS
        if is_replacing(group, self.cluster):
            # A rollout's first pods pause too, since its old ones may be about to make room.
            is_new = not placed_members(group, self.cluster)
        else:
            is_new = not has_started(group, self.cluster)
        return until if is_new and now < until else None

    def _group_of(self, pod: Pod) -> Group | None:
        pending = self._pending_groups.with_size(pod)
        if pending is None:
            return None
        groups = groups_of(self.cluster, pending.peer_set, self._undecided(pending.keys))
        return next((each for each in groups if any(member.key == pod.key for member in each.members)), None)

    def _failed(self, pod: Pod, message: str, now: float, error: Exception | None = None) -> Reject:
        if binding := self.cache.assumed.get(pod.key):
            self.cache.release(binding)
        self.queue.retry(pod.key, now)
        status = Status(SCHEDULER_ERROR, message, self.cache.nominations.get(pod.key, ""))
        return self._statuses.reject(pod, status, None, now, error)


def _reason_for(failure: Failure) -> str:
    """For the PodScheduled condition. As in kube-scheduler, a filter that could not be run is an error."""
    is_error = isinstance(failure, Rejected) and failure.rejection.code is RejectionCode.FILTER_ERROR
    return SCHEDULER_ERROR if is_error else UNSCHEDULABLE
