"""The live scheduler's decisions: what the watches show goes in, and what to write comes out."""

from collections.abc import Hashable, Iterable, Sequence

from kubenear.control.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Action, Reject
from kubenear.control.group_search import GroupSearch, Refused
from kubenear.control.live_target import LiveTarget
from kubenear.control.statuses import Remark, Status
from kubenear.control.waiting_pods import WaitingPods
from kubenear.engine.calls.batch import place_batch
from kubenear.engine.framework.checks import RejectionCode
from kubenear.engine.groups.decision import GroupDecision
from kubenear.engine.groups.membership import Group, groups_of, has_started, is_replacing, placed_members
from kubenear.engine.scheduling.apply import apply_decision
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.failures import Failure, Rejected
from kubenear.engine.scheduling.requeue import RequeueHint, requeue_hint
from kubenear.model.pod import Pod

_GATHERING_SECONDS = 1.0
"""While a group's members keep coming, none is told that it waits for the rest."""
_HELD_BACK_SECONDS = 0.2
_SLOW_SECONDS, _REST_FACTOR = 0.05, 4


class SchedulerCore(WaitingPods):
    def next_due(self) -> float:
        """When `decide` next has something to do if nothing changes, apart from its sweep. It may be infinite."""
        backoff_ends = self.queue.next_due()
        return self.life.next_due() if backoff_ends is None else min(backoff_ends, self.life.next_due())

    def decide(self, now: float) -> list[Action] | None:
        """Try one pod, or one group. Its bindings are all assumed before any is returned. None if no pod is due."""
        self._wake(now)
        if evictions := self.life.advance(now):
            return list(evictions)
        self._wake_for_released_room()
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
            if until is None and pod.network.near:
                until = self._call_batches.waits_until(pod, now)
            if until is not None:
                self.queue.postpone(pod.key, until)
                return []
            if group := self._group_of(pod):
                if woken_for is not None and self.life.is_woken_in_vain(group, now):
                    self.queue.put_back(pod.key)
                    return []
                members = group.members
                return self._decide_group(group, target, now)
            if pod.network.near and (batch := self._call_batches.take_batch(pod)):
                members = batch
                return self._decide_batch(batch, target, now)
            self.queue.waiting[pod.key].attempts += 1
            self.life.prepare(members, now)
            decision = self.engine.decide(pod, self._preempts)
            remark = self.life.holds.remark_for(members) if decision.failure else None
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

    def _decide_batch(self, pods: Sequence[Pod], target: LiveTarget, now: float) -> list[Action]:
        """Pods that call each other are bound together. One that gets no node here is then tried alone."""
        self.life.prepare(pods, now)
        placed = place_batch(self.engine, pods)
        for pod in pods:
            self.queue.postpone(pod.key, now)
        for pod, _ in placed:
            self.queue.take(pod.key).attempts += 1
        self._apply(placed, target, now, None)
        return list(target.bindings)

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


def _reason_for(failure: Failure) -> str:
    """For the PodScheduled condition. As in kube-scheduler, a filter that could not be run is an error."""
    is_error = isinstance(failure, Rejected) and failure.rejection.code is RejectionCode.FILTER_ERROR
    return SCHEDULER_ERROR if is_error else UNSCHEDULABLE
