"""Making the moves one at a time. The cluster is read again before each, and planned again if it has changed."""

import asyncio
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from kubenear.advice.rebalance.holds import STEERING, hold_for
from kubenear.advice.rebalance.landings import Landings
from kubenear.advice.rebalance.movable import Limits
from kubenear.advice.rebalance.planning import Planner
from kubenear.api.loading import Keywords
from kubenear.api.moving.freed_room import check_right_to_hand_over, hand_over, hold_for_first_move
from kubenear.api.moving.one_move import OneMove
from kubenear.api.moving.session import TAINT_SECONDS, Say, Session, StoppedError, open_session
from kubenear.api.rebalance import State, read_state, with_warnings
from kubenear.engine.queries.group_health import covers
from kubenear.kube.client import NotLeadingError, StatusError
from kubenear.kube.replacements import request_eviction
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError, InputError, counted, some
from kubenear.model.pod import Pod
from kubenear.results.rebalance import PodMove, Rebalancing, Room

_MOST_LOOKS_FOR_A_MOVE = 12
_SCHEDULER_LOOKS = 5
_NEEDED_API_GROUPS = ("", "apps", "batch", "policy", "resource.k8s.io", "scheduler.topology", "storage.k8s.io")


class _Planned(NamedTuple):
    state: State
    planner: Planner
    result: Rebalancing


def apply_moves(
    wanted: str | None, limits: Limits, timeout: float, say: Say, **keywords: Unpack[Keywords]
) -> Rebalancing:
    """Raises InputError or ClusterError if it could not start. Once a pod has been evicted, it says why it stopped."""
    kubeconfig = keywords.get("kubeconfig")
    access = ClusterAccess(
        None if kubeconfig is None else str(kubeconfig),
        keywords.get("context"),
        keywords.get("as_user"),
        tuple(keywords.get("as_groups", ())),
    )
    if "-" in (keywords.get("matrix"), keywords.get("config")):
        raise InputError("--apply reads --matrix and --config again before each move, so they have to be files")

    async def run() -> Rebalancing:
        async with open_session(access, say) as session:
            return await _Run(session, wanted, limits, timeout, keywords).to_the_end()

    return asyncio.run(run())


class _Run:
    def __init__(
        self, session: Session, wanted: str | None, limits: Limits, timeout: float, keywords: Keywords
    ) -> None:
        self._session, self._client, self._say = session, session.client, session.say
        self._wanted, self._limits, self._timeout, self._keywords = wanted, limits, timeout, keywords
        self._made: list[PodMove] = []
        self._landings = Landings()
        self._leaving: list[OneMove] = []
        """The moves whose old pods may still be terminating."""
        self._looks = 0
        """How often the cluster has been read for the next move."""
        self._first: _Planned | None = None
        self._last: _Planned | None = None

    async def to_the_end(self) -> Rebalancing:
        room, stopped = None, None
        try:
            await self._session.acquire()
            room = await self._make_moves()
        except StoppedError as error:
            stopped = str(error)
        except NotLeadingError:
            stopped = "it could not renew its Lease, so another run may have begun."
        except (ClusterError, InputError) as error:
            if not self._made:
                raise
            stopped = f"{error}."
        result = Rebalancing(moves=tuple(self._made), cost_before=0, cost_after=0, applied=True, stopped=stopped)
        if self._first is None or self._last is None:
            return result
        last = self._last.result
        result = replace(result, cost_before=self._first.result.cost_before, cost_after=last.cost_before, room=room)
        return with_warnings(replace(result, staying=last.staying), self._last.state)

    async def _make_moves(self) -> Room | None:
        planned = self._first = await self._plan((), await self._first_state())
        while True:
            moves = planned.result.moves
            if moves:
                needs_new_look = await self._prepare(planned)
                if not needs_new_look:
                    moves, self._looks = await self._move(planned), 0
            elif self._leaving and self._wanted is None:
                # The room of the pods that were moved may allow further moves.
                while self._leaving:
                    await self._leaving.pop().wait_until_gone()
            else:
                (_, context, target), room = planned.state, planned.result.room
                if target is None or room is None or not room.nodes:
                    return room
                return await hand_over(self._session, target, room, context.cluster, self._timeout)
            planned = await self._plan(moves, await self._read())

    async def _first_state(self) -> State:
        """Holds that were left for the same workload are kept, so that the room already freed stays its own."""
        if self._wanted is None:
            await self._session.lift_earlier_holds(but=None)
            return await self._read()
        try:
            state = await self._read()
        except InputError:
            await self._session.lift_earlier_holds(but=None)
            raise
        assert state.target is not None
        if await self._session.lift_earlier_holds(but=hold_for(state.target.name)):
            state = await self._read()
        for _ in range(_SCHEDULER_LOOKS):
            pods = state.target.pods if state.target else ()
            if not (unserved := {pod.spec.scheduler_name for pod in pods} - state.context.schedulers):
                return state
            await self._session.pause(1)
            state = await self._read()
        raise StoppedError(f"no scheduler named {some(sorted(unserved))} has tried any pod, so none may be running.")

    async def _read(self) -> State:
        state = await self._session.in_background(lambda: read_state(self._wanted, (), self._keywords))
        gaps = state.gathered.gaps
        if hidden := [each.kind for each in (*gaps.forbidden, *gaps.confined) if each.group in _NEEDED_API_GROUPS]:
            raise ClusterError(f"--apply has to see the whole cluster, but you may not list every {some(hidden)}")
        if state.target and (absent := [pod.key for pod in state.target.pods if not pod.uid]):
            raise InputError(f"no room can be held for {some(absent)}, which its controller has not made yet")
        return state

    async def _plan(self, earlier: tuple[PodMove, ...], state: State) -> _Planned:
        def plan() -> _Planned:
            most = self._limits.max_moves
            limits = replace(
                self._limits,
                max_moves=None if most is None else most - len(self._made),
                excluded=self._landings.excluded(state.context),
            )
            planner = Planner(state.context, limits, state.target)
            planner.place_pending_pods(holds_are_kept=True)
            return _Planned(state, planner, planner.plan(earlier))

        self._last = await self._session.in_background(plan)
        if lost := self._landings.no_longer_ready(state.context):
            raise StoppedError(f"the replacement {some(lost)} was ready, but no longer is.")
        moves = self._last.result.moves
        if moves and [each.pod for each in moves] != [each.pod for each in earlier]:
            again = "The cluster has changed; now " if self._first else ""
            self._say(f"{again}{counted(len(moves), 'move')} to make.")
        return self._last

    async def _prepare(self, planned: _Planned) -> bool:
        """Hold the room that the first move must not take. True if that changed a node, and so calls for a new look."""
        target, way = planned.state.target, planned.planner.way
        if target is None or way is None:
            return False
        self._looks += 1
        if self._looks > _MOST_LOOKS_FOR_A_MOVE:
            raise StoppedError("the cluster changes too quickly for any plan to hold.")
        if not self._made:
            # Nothing is evicted unless the API server would take every write that is still to come.
            await check_right_to_hand_over(self._session, target)
            for pod, _ in way.moves:
                if not await self._may_evict(pod):
                    return True
        return await hold_for_first_move(self._session, target, way)

    async def _may_evict(self, pod: Pod) -> bool:
        try:
            await request_eviction(self._client, pod, dry_run=True)
        except StatusError as error:
            self._note_refusal(pod, error)
            return False
        return True

    def _note_refusal(self, pod: Pod, error: StatusError) -> None:
        """Raises the error unless it is about this one pod."""
        if error.status not in (404, 409, 429):
            raise error
        self._say(f"{pod.key} stays: {error}")
        self._landings.exclude(pod, f"could not be evicted: {error}")

    async def _move(self, planned: _Planned) -> tuple[PodMove, ...]:
        """Make the first move, and return those that are left."""
        move, *rest = planned.result.moves
        cluster = planned.state.context.cluster
        pod = cluster.pods.by_key[move.pod]
        assert pod.owner is not None
        controller = cluster.spread_selectors.get((pod.owner.kind, pod.namespace, pod.owner.name))
        one = OneMove(self._session, pod, controller.selector if controller else None, self._timeout)
        if not await self._evict(one, planned):
            return ()
        self._made.append(replace(move, to=""))
        self._say(f"[{len(self._made)}/{len(self._made) + len(rest)}] Evicted {pod.key} from {pod.node}: {move.reason}")
        node = await one.wait_for_node()
        self._made[-1] = self._as_made(move, one, planned)
        if self._wanted is None:
            await self._session.hold((), None)
        await one.wait_until_ready()
        made = self._made[-1] = self._as_made(move, one, planned)
        self._landings.record(pod, made, move.to, is_for_room=self._wanted is not None)
        self._say(f"  {made.replacement} is ready on {made.to}" + ("" if node == move.to else f", not on {move.to}"))
        await one.wait_for_budgets([each for each in cluster.budgets.values() if covers(each, pod)])
        if self._wanted is None:
            self._leaving.append(one)
        elif not await one.wait_until_gone():
            raise StoppedError(f"{pod.key} is still terminating after {self._timeout:g} s.")
        return tuple(rest)

    async def _evict(self, one: OneMove, planned: _Planned) -> bool:
        pod = one.pod
        if self._wanted is None:
            if not await self._may_evict(pod):
                return False
            if await self._session.hold(farther := planned.planner.nodes_to_steer_from(pod), STEERING) and farther:
                self._say(f"Marking {counted(len(farther), 'farther node')} PreferNoSchedule for a moment.")
                await self._session.pause(TAINT_SECONDS)
        await self._session.pause(0)
        try:
            if await one.evict(may_be_last=not self._limits.keeps_only_ready_pods):
                return True
            self._landings.exclude(pod, "or the other pods of its controller were not ready when its turn came")
        except StatusError as error:
            self._note_refusal(pod, error)
        return False

    def _as_made(self, move: PodMove, one: OneMove, planned: _Planned) -> PodMove:
        assert one.replacement is not None
        node, key = one.replacement.node, f"{one.pod.namespace}/{one.replacement.name}"
        return replace(move, to=node, replacement=key, gain=planned.planner.gain_of(one.pod, node))
