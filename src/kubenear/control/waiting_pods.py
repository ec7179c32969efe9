"""The pods that wait for the live scheduler, kept in step with the watches and with the outcome of its writes."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from kubenear.control.actions import SCHEDULER_ERROR, Bind, Evict, EvictGroup, Reject
from kubenear.control.cache import SchedulerCache
from kubenear.control.call_batches import CallBatches
from kubenear.control.changes import Changes
from kubenear.control.group_life import GroupLife, GroupTiming
from kubenear.control.group_search import GroupSearches
from kubenear.control.pending_groups import PendingGroup, PendingGroups
from kubenear.control.queue import DECIDED, PodQueue
from kubenear.control.statuses import Status, Statuses
from kubenear.control.waking import Waker
from kubenear.engine.framework.reservation import PreBindStatus, never_ready
from kubenear.engine.groups.membership import Group, groups_of, has_started, placed_members
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import group_key_of
from kubenear.model.devices import awaits_claims
from kubenear.model.identity import POD, GroupKind, Identity
from kubenear.model.inventory import Inventory
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_SWEEP_SECONDS = 300.0
_DEFAULT_TIMING = GroupTiming()


class WaitingPods:
    """All of the live scheduler's state, and every way in which it changes other than by a decision."""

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
        self._call_batches = CallBatches(self.cluster, self.queue)
        self._released: set[str] = set()
        self.life = GroupLife(
            name, self.engine, self.cache, self.queue, preempts, timing, self.waiting_groups, self._released.update
        )
        self.searches = GroupSearches(self.engine, self.cache, self.queue, preempts, self.life.prepare)
        self._sweep_at: float | None = None

    def observe(self, identity: Identity, value: object, now: float, version: str = "") -> None:
        """The latest state of an object; None if it is gone."""
        if identity.kind != POD:
            self.cache.observe(identity, value)
            return
        old = self.cache.served.get(identity)
        if old is None and isinstance(value, Pod) and self._runs_in_no_group(value):
            # Nearly all of a first list goes this way.
            self.cache.add_running(identity, value)
            return
        self.life.restarts.observe(old, value)
        self.cache.observe(identity, value)
        pod = value or old
        if not isinstance(pod, Pod):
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

    def _runs_in_no_group(self, pod: Pod) -> bool:
        runs = bool(pod.node) and not pod.finished
        return runs and pod.network is NO_ANNOTATIONS and not self._pending_groups.waiting_for(pod)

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
            self._call_batches.add(pod, now)
        self.cache.nominations.setdefault(pod.key, pod.nominated_node)
        if self.life.times.saw(pod, now):
            self.life.note_change()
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
        self._call_batches.forget(key)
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

    def _wake_for_released_room(self) -> None:
        """Wake the pods that could use nodes on which room is no longer held against them."""
        if self._released:
            changes = Changes(nodes=set(self._released))
            self._released.clear()
            self._waker.wake(changes)
            self.searches.note_changes(changes)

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

    def _failed(self, pod: Pod, message: str, now: float, error: Exception | None = None) -> Reject:
        if binding := self.cache.assumed.get(pod.key):
            self.cache.release(binding)
        self.queue.retry(pod.key, now)
        status = Status(SCHEDULER_ERROR, message, self.cache.nominations.get(pod.key, ""))
        return self._statuses.reject(pod, status, None, now, error)
