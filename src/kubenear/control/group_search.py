"""The searches that are too long to make between two pods.

A group is first tried with a small limit on work. If that is not enough, its members stay decided in the queue, and its
search waits here. Whoever drives the scheduler runs one search at a time on a copy of the state, and hands its answer
back. Other pods are placed meanwhile, so the answer is checked against the present state before it counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from kubenear.control.cache import SchedulerCache
from kubenear.control.changes import Changes
from kubenear.control.pending_groups import PendingGroup
from kubenear.control.queue import DECIDED, PodQueue, Waiting
from kubenear.engine.groups.decision import GroupDecision, confirm_group, decide_group
from kubenear.engine.groups.membership import Group
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.group_forecast import chosen_nodes
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.failures import Failure
from kubenear.engine.state.peers import PeerSetKey, group_key_of
from kubenear.model.pod import Pod

_FIRST_TRY_STEPS = 25_000
_MOST_STALE_ANSWERS = 2
"""After so many in a row, pods of no higher priority wait during the group's next search, or they could starve it."""


class Placed(Struct, frozen=True):
    nodes: dict[str, str]
    """By key, the node of each member that gets one, in the order in which they took them."""
    failure: Failure | None
    """If they have to evict pods, why they did not fit otherwise."""


class Refused(Struct, frozen=True):
    decisions: list[Decision]
    """One for each member, in their order."""


Answer = Placed | Refused
"""It refers to nothing in the cluster, so it can be passed from one process to another."""


@dataclass(slots=True)
class GroupSearch:
    group: Group
    pending: PendingGroup
    entries: list[Waiting]
    """The members' entries in the queue, in their order."""
    started: float = 0.0
    changes: Changes = field(default_factory=Changes)
    """Those since it started."""
    is_woken: bool = False
    """Whether something has happened since it started that would have woken the whole group."""
    outcome: Answer | Exception | None = None


class GroupSearches:
    def __init__(
        self,
        engine: Engine,
        cache: SchedulerCache,
        queue: PodQueue,
        preempts: bool,
        prepare: Callable[[Sequence[Pod], float], None],
    ) -> None:
        """`prepare` makes the cluster ready for a decision on some members at some time."""
        self._prepare = prepare
        self._engine, self._cache, self._queue, self._preempts = engine, cache, queue, preempts
        self._is_open = False
        self._searches: dict[PeerSetKey, GroupSearch] = {}
        """In order of arrival. It includes the running one."""
        self._running: GroupSearch | None = None

    def open(self) -> None:
        """From now on, the caller runs the long searches. Until then, every group is decided at once."""
        self._is_open = True

    def close(self) -> None:
        """Drop all the searches. Their members stay decided, so the queue has to be reset before it is used again."""
        self._is_open, self._searches, self._running = False, {}, None

    def decide(self, group: Group, pending: PendingGroup) -> GroupDecision | None:
        """The decision for members that have been taken from the queue, or None if they now wait for a search."""
        limit = WorkLimit(_FIRST_TRY_STEPS) if self._is_open else None
        try:
            decided = decide_group(self._engine, group, self._preempts, limit)
        except TooMuchWorkError:
            entries = [self._queue.waiting[pod.key] for pod in group.members]
            self._searches[group.peer_set] = GroupSearch(group, pending, entries)
            return None
        pending.stale_answers = 0
        return decided

    def protect(self, pending: PendingGroup) -> None:
        """Pods of no higher priority wait during the group's next search, as if they had taken its room before."""
        pending.stale_answers = _MOST_STALE_ANSWERS

    def holds_back(self, pod: Pod) -> bool:
        """Whether the pod has to wait for a search: that of its peers, or one that must not lose its room again."""
        if not self._searches:
            return False
        if group_key_of(pod) in self._searches:
            return True
        running = self._running
        if running is None or running.pending.stale_answers < _MOST_STALE_ANSWERS:
            return False
        return pod.priority <= running.group.members[0].priority

    def start_next(self, now: float) -> Group | None:
        """Start the search of the highest priority, unless one is running.

        The caller has to copy the state before it changes, call `answer` on the copy, and pass the result to `finish`.
        """
        while self._searches and self._running is None:
            search = max(self._searches.values(), key=lambda each: each.group.members[0].priority)
            if self._has_same_members(search):
                self._running, search.started = search, now
                self._prepare(search.group.members, now)
                return search.group
            del self._searches[search.group.peer_set]
            self.requeue(search, now)
        return None

    def answer(self, group: Group) -> Answer:
        """Make the whole search, which may take many seconds."""
        decided = decide_group(self._engine, group, self._preempts)
        if nodes := chosen_nodes(decided):
            return Placed(nodes, decided.decisions[0][1].failure)
        return Refused([decision for _, decision in decided.decisions])

    def finish(self, outcome: Answer | Exception) -> None:
        """The running search has ended. The scheduler acts on that in its next decision."""
        assert self._running is not None
        self._running.outcome = outcome

    def note_changes(self, changes: Changes) -> None:
        if self._running:
            self._running.changes.extend(changes)

    def note_wake(self, pod: Pod) -> None:
        """The pod's group is to be tried again, if the running search is its own and refuses it."""
        if self._running and self._running.group.peer_set == group_key_of(pod):
            self._running.is_woken = True

    def take_finished(self) -> GroupSearch | None:
        search = self._running
        if search is None or search.outcome is None:
            return None
        self._running = None
        return self._searches.pop(search.group.peer_set)

    def confirmed(self, search: GroupSearch) -> GroupDecision | None:
        """What a finished search comes to in the present state, or None if it is void. Raises the search's error."""
        group, outcome = search.group, search.outcome
        if isinstance(outcome, Exception):
            raise outcome
        if not self._has_same_members(search):
            return None
        decided: GroupDecision | None
        if isinstance(outcome, Refused):
            decided = GroupDecision(list(zip(group.members, outcome.decisions, strict=True)))
        else:
            assert outcome is not None
            decided = confirm_group(self._engine, group, outcome.nodes, outcome.failure)
        search.pending.stale_answers = 0 if decided else search.pending.stale_answers + 1
        return decided

    def remaining(self, search: GroupSearch) -> list[Pod]:
        """The members that are still in the queue, and have not been replaced by a namesake."""
        waiting = self._queue.waiting
        return [each.pod for each in search.entries if waiting.get(each.pod.key) is each and each.state == DECIDED]

    def requeue(self, search: GroupSearch, now: float) -> None:
        """The members are due again at once, and this counts as no failure."""
        for pod in self.remaining(search):
            self._queue.postpone(pod.key, now)

    def _has_same_members(self, search: GroupSearch) -> bool:
        nominations = self._cache.nominations
        present = [replace(pod, nominated_node=nominations.get(pod.key, "")) for pod in self.remaining(search)]
        return tuple(present) == search.group.members
