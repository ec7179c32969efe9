"""The live scheduler's decisions: what the watches show goes in, and what to write comes out."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kubenear.control.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Action, Bind, Evict, Reject
from kubenear.control.cache import SchedulerCache
from kubenear.control.cluster_events import ClusterEvent
from kubenear.control.pending_groups import PendingGroups
from kubenear.control.queue import DECIDED, PodQueue
from kubenear.engine.groups.decision import decide_group
from kubenear.engine.groups.membership import Group, group_key_of, groups_of, has_started, is_replacing, placed_members
from kubenear.engine.scheduling.engine import Decision, Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import POD, POD_DISRUPTION_BUDGET, GroupKind, Identity
from kubenear.model.inventory import Inventory
from kubenear.model.network import NO_ANNOTATIONS, PLACED_DISTANCE, PLACED_MATRIX_VERSION
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_GATHERING_SECONDS = 1.0
"""While a group's members keep coming, none is told that it waits for the rest."""
_SWEEP_SECONDS = 300.0
_SLOW_SECONDS, _REST_FACTOR = 0.05, 4
_WOKEN_BY = {
    ClusterEvent.NODE: "NodeUpdate",
    ClusterEvent.MATRIX: "TopologyMatrixUpdate",
    ClusterEvent.STORAGE: "StorageUpdate",
    ClusterEvent.DEPARTURE: "AssignedPodDelete",
    ClusterEvent.ARRIVAL: "AssignedPodAdd",
    ClusterEvent.SELECTION: "SelectorUpdate",
}


class SchedulerCore:
    def __init__(self, name: str, profiles: Sequence[Profile], levels: Sequence[str] | None, preempts: bool) -> None:
        self._name, self.preempts = name, preempts
        self._preemption_enabled = preempts
        self.cluster = Cluster(Inventory(), levels)
        self.cache, self.queue = SchedulerCache(self.cluster), PodQueue()
        self.gated: set[str] = set()
        self.versions: dict[str, str] = {}
        """The resourceVersion of each pod in the queue."""
        self._engine, self._pending_groups = Engine(self.cluster, profiles), PendingGroups()
        self._told: dict[str, tuple[str, str, str]] = {}
        """The reason, the message and the nomination in each waiting pod's status."""
        self._sweep_at: float | None = None

    def observe(self, identity: Identity, value: object, now: float, version: str = "") -> None:
        """The latest state of an object; None if it is gone."""
        old = self.cache.observe(identity, value)
        if identity.kind != POD or not isinstance(pod := value or old, Pod):
            return
        key, ours = pod.key, value is not None and pod.pending and pod.spec.scheduler_name == self._name
        waits, queued = ours and not pod.spec.gates, self.queue.waiting.get(key)
        (self.gated.add if ours and not waits else self.gated.discard)(key)
        confirmed = queued is not None and queued.state == DECIDED and bool(pod.node)
        if queued and (not waits or (queued.pod.uid, queued.pod.network) != (pod.uid, pod.network)):
            self._pending_groups.remove(queued.pod)
            if not confirmed:
                self._wake_group(queued.pod)
        if queued and not (waits and queued.pod.uid == pod.uid):
            self.queue.discard(key)
            self._told.pop(key, None)
            del self.versions[key]
        if waits:
            self.versions[key] = version
            if key not in self.queue.waiting and pod.unscheduled:
                self._told[key] = *pod.unscheduled, pod.nominated_node
            self.cache.nominations.setdefault(key, pod.nominated_node)
            self.queue.offer(replace(pod, unscheduled=None, nominated_node=""), now)
            self._pending_groups.add(pod, now)
        elif value is not None and not confirmed and (pod.succeeded or not (isinstance(old, Pod) and old.node)):
            self._wake_group(pod)

    def set_unreadable(self, kinds: frozenset[GroupKind]) -> None:
        """These are the watched kinds that kubenear may not list now. The cache has no objects of them."""
        self.preempts = self._preemption_enabled and POD_DISRUPTION_BUDGET not in kinds

    def resume_groups(self) -> None:
        """Groups that an earlier scheduler left half bound go first, before their room is taken."""
        for pending_group in self._pending_groups.values():
            pods = self._undecided(pending_group.keys)
            for group in groups_of(peer_set, pods) if pods and (peer_set := group_key_of(pods[0])) else ():
                size, placed = group.members[0].network.group_size or 0, len(placed_members(group, self.cluster))
                if 0 < placed < size <= placed + len(group.members):
                    self.queue.promote(group.members[0].key)

    def decide(self, now: float) -> list[Action] | None:
        """Try one pod, or one group. Its bindings are all assumed before any is returned. None if no pod is due."""
        self._wake(now)
        if (pod := self.queue.pop(now)) is None:
            return None
        members: Sequence[Pod] = [self._nominated(pod)]
        try:
            if (group := self._group_of(pod, now)) is False:
                return []
            members = group.members if isinstance(group, Group) else members
            for member in members:
                self.queue.take(member.key).attempts += 1
            if not isinstance(group, Group):
                return self._carry_out([(members[0], self._engine.decide(members[0], self.preempts))], now, None)
            decided = decide_group(self._engine, group, self.preempts)
            actions = self._carry_out(decided.decisions, now, group)
            for member in decided.rest:
                self.cache.nominate(member, "")
                self.queue.postpone(
                    member.key, now + _GATHERING_SECONDS * any(type(each) is Reject for each in actions)
                )
            return actions
        except Exception as error:  # A fault that one pod brings out must not stop the others.
            return [self._failed(each, f"kubenear failed on this pod: {error!r}", now) for each in members]

    def rest(self, actions: Iterable[Action], took: float, now: float) -> None:
        """A long search that came to nothing is not made again at once, or it would starve all the others."""
        for action in actions if took > _SLOW_SECONDS else ():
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

    def binding_failed(self, binding: Bind, cause: str, now: float) -> Reject | None:
        """Try the pod again later. Its room is free at once, unless other members of its group are bound."""
        if not self.is_assumed(binding):
            return None
        pod, node = binding.pod, binding.node
        self.cache.release(binding)
        if (pending_group := self._pending_groups.around(pod)) and group_key_of(pod) in self.cluster.pods.peers:
            self.cache.nominate(pod, node)
        else:
            for member in self._undecided(pending_group.keys) if pending_group else ():
                self.cache.nominate(member, "")
        return self._failed(pod, f"binding to {node} failed: {cause}", now)

    def eviction_failed(self, eviction: Evict) -> None:
        self.cache.mark_evicted(eviction.victim, False)
        self.cache.changes |= ClusterEvent.DEPARTURE

    def stands(self, rejection: Reject) -> bool:
        """Whether it is still the last word on its pod."""
        status = rejection.reason, rejection.message, rejection.nomination
        return self.is_waiting(rejection.pod) and self._told.get(rejection.pod.key) == status

    def _wake(self, now: float) -> None:
        changes, self.cache.changes = self.cache.changes, ClusterEvent.NONE
        for change, why in _WOKEN_BY.items() if changes else ():
            if changes & change:
                self.queue.wake(change, why)
        if self._sweep_at is None or now >= self._sweep_at:
            self._sweep_at = now + _SWEEP_SECONDS
            self.queue.wake(ClusterEvent.NODE, "UnschedulableTimeout")

    def _wake_group(self, pod: Pod) -> None:
        """A member has gone, changed, or come from elsewhere."""
        if pending_group := self._pending_groups.around(pod):
            for key in pending_group.keys:
                self.queue.wake_one(key, "GroupMemberUpdate")

    def _nominated(self, pod: Pod) -> Pod:
        node = self.cache.nominations.get(pod.key)
        return replace(pod, nominated_node=node) if node else pod

    def _undecided(self, keys: Iterable[str]) -> list[Pod]:
        return [self._nominated(self.queue.waiting[key].pod) for key in keys if key not in self.cache.assumed]

    def _group_of(self, pod: Pod, now: float) -> Group | bool:
        """True for a pod that goes alone, and False for one that has been put off until its group has gathered."""
        pending_group, peer_set = self._pending_groups.around(pod), group_key_of(pod)
        if pending_group is None or peer_set is None:
            return True
        short = len(pending_group.keys) < (pod.network.group_size or 0)
        until = pending_group.last_arrival + _GATHERING_SECONDS
        if short and now < until and self._is_new(Group(peer_set, (pod,))):
            self.queue.postpone(pod.key, until)
            return False
        groups = groups_of(peer_set, self._undecided(pending_group.keys))
        return next((each for each in groups if any(member.key == pod.key for member in each.members)), True)

    def _is_new(self, group: Group) -> bool:
        """A rollout's first pods pause too, since its old ones may be about to make room."""
        if is_replacing(group, self.cluster):
            return not placed_members(group, self.cluster)
        return not has_started(group, self.cluster)

    def _carry_out(self, decisions: list[tuple[Pod, Decision]], now: float, group: Group | None) -> list[Action]:
        actions: list[Action] = []
        evictions: list[Evict] = []
        interests: dict[object, ClusterEvent] = {}
        for pod, decision in decisions:
            if decision.node is not None:
                actions.append(self._assume(pod, decision.node, decision.distance))
                continue
            if eviction := decision.eviction:
                self._make_way(pod, node := self.cluster.nodes.names[eviction.row])
                self.cache.nominate(pod, node)
                evictions += [Evict(victim, pod) for victim in eviction.victims if not victim.terminating]
            elif not decision.keeps_room:
                self.cache.nominate(pod, "")
            if pod.spec not in interests:
                interests[pod.spec] = self._interests(pod, group is not None)
            self.queue.park(pod.key, now, interests[pod.spec])
            actions.append(self._reject(pod, UNSCHEDULABLE, decision.message or ""))
        for each in evictions:
            self.cache.mark_evicted(each.victim, True)
        return [*actions, *evictions]

    def _assume(self, pod: Pod, node: str, distance: float | None) -> Bind:
        annotations, matrix = {} if distance is None else {PLACED_DISTANCE: str(distance)}, self.cluster.matrix
        if (pod.network.measures or distance is not None) and matrix and matrix.version is not None:
            annotations[PLACED_MATRIX_VERSION] = matrix.version
        binder, waiting = self._engine.cycle(pod).binder if pod.spec.volumes else None, self.queue.waiting[pod.key]
        reserved = tuple(binder.reservations(self.cluster.nodes.rows[node])) if binder else ()
        binding = Bind(pod, node, annotations, reserved, waiting.attempts, waiting.since)
        self.cache.assume(binding)
        return binding

    def _make_way(self, pod: Pod, node: str) -> None:
        """Nominees of lower priority lose the node, and their groups lose theirs."""
        for other in list(self.cluster.nominees.values()):
            if other.nominated_node == node and other.priority < pod.priority and other.key in self.queue.waiting:
                pending_group = self._pending_groups.around(other)
                if pending_group is None or pod.key not in pending_group.keys:
                    for loser in self._undecided(pending_group.keys if pending_group else [other.key]):
                        self.cache.nominate(loser, "")
                        self.queue.wake_one(loser.key, "NominationLost")

    def _interests(self, pod: Pod, in_group: bool) -> ClusterEvent:
        cycle, spec = self._engine.cycle(pod), pod.spec
        hard_spread = any(each.hard for each in spec.spread or cycle.profile.default_spread or ())
        conditions = {
            ClusterEvent.NODE: True,
            ClusterEvent.MATRIX: pod.network != NO_ANNOTATIONS or pod.owner is not None,
            ClusterEvent.STORAGE: spec.volumes is not None,
            ClusterEvent.DEPARTURE: cycle.could_gain(),
            ClusterEvent.ARRIVAL: any(rule.helped_by_arrivals for rule in cycle.dynamic)
            or bool(in_group and pod.owner and pod.owner.deployment),
            ClusterEvent.SELECTION: hard_spread or bool(spec.pod_terms) or self.cluster.pods.had_terms,
        }
        return ClusterEvent(sum(change for change, holds in conditions.items() if holds))

    def _failed(self, pod: Pod, message: str, now: float) -> Reject:
        if binding := self.cache.assumed.get(pod.key):
            self.cache.release(binding)
        self.queue.retry(pod.key, now)
        return self._reject(pod, SCHEDULER_ERROR, message)

    def _reject(self, pod: Pod, reason: str, message: str) -> Reject:
        status = reason, message, self.cache.nominations.get(pod.key, "")
        told, self._told[pod.key] = self._told.get(pod.key), status
        return Reject(pod, *status, news=told != status)
