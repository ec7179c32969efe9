"""What `rebalance` would do in one state of the cluster."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of
from kubenear.advice.context import AdviceContext
from kubenear.advice.rebalance.holds import ignores_holds, lift_holds
from kubenear.advice.rebalance.movable import Limits, Movability
from kubenear.advice.rebalance.nearer import NearerMoves, Outcome, Step
from kubenear.advice.rebalance.no_room import why_no_room
from kubenear.advice.rebalance.room import RoomMaker, Way
from kubenear.advice.words import agree
from kubenear.engine.queries.group_health import place_name
from kubenear.engine.queries.placement_cost import placement_cost, placement_cost_change
from kubenear.engine.queries.relocation import Relocator
from kubenear.model.diagnostic import Diagnostic, counted, level_noun, some
from kubenear.model.network import plain_number
from kubenear.model.pod import DEFAULT_SCHEDULER, Pod
from kubenear.results.placement import Progress
from kubenear.results.rebalance import PodMove, Rebalancing, Room

_MOST_NODES_TO_STEER_FROM = 100
_MOST_REPLAYED = 30


class Target(NamedTuple):
    """What `--for` names."""

    name: str
    pods: Sequence[Pod]
    """Its pending pods, with the other pending members of their groups."""


class Planner:
    """It changes the cluster: pending pods that fit are placed, since they will have been by the first eviction."""

    def __init__(self, context: AdviceContext, limits: Limits, target: Target | None = None) -> None:
        self._context, self._cluster, self._limits, self._target = context, context.cluster, limits, target
        self._movability = Movability(context, limits)
        self._rivals: list[Pod] = []
        """Other pods that stay Pending, and may take any room that they find."""
        self.held_nodes: list[str] = []
        self.way: Way | None = None
        """With a target, the last way that was found."""

    def place_pending_pods(self, holds_are_kept: bool, progress: Progress | None = None) -> None:
        """Call it once, first. Holds are lifted in the model, after the pods are placed if they `are_kept`."""
        own = {pod.key for pod in self._target.pods} if self._target else set()
        if not holds_are_kept:
            self.held_nodes = lift_holds(self._cluster)
        for key in own:
            self._cluster.set_pod(key, None)
        pending = [pod for pod in self._context.pods if pod.pending and pod.key not in own]
        decisions = self._context.settle(map(_never_preempting, pending), progress).decisions
        self._rivals = [pod for pod, decision in decisions if decision.node is None and not pod.spec.gates]
        if holds_are_kept:
            self.held_nodes = lift_holds(self._cluster)

    def plan(self, earlier: Sequence[PodMove] = (), progress: Progress | None = None) -> Rebalancing:
        """The `earlier` moves are kept, with no search, if the next of them still go as they were planned."""
        if self._target:
            return self._room(self._target, earlier)
        search = NearerMoves(self._context, self._movability, self._limits)
        steps = self._replayed(search, earlier[:_MOST_REPLAYED])
        later = tuple(earlier[_MOST_REPLAYED:]) if steps else ()
        outcome = Outcome(steps, []) if steps else search.best(progress)
        before = self.cost()
        with self._cluster.trial():
            for step in outcome.steps:
                search.take(step)
            moves = tuple(
                self._move(each.pod, each.to, _reason(each), each.gain, bool(each.mends)) for each in outcome.steps
            )
            return Rebalancing(
                moves=moves + later,
                cost_before=before,
                cost_after=self.cost(),
                staying=tuple(search.staying(outcome.steps)),
                warnings=tuple(_notes(outcome)),
            )

    def cost(self) -> float:
        return _rounded(placement_cost(self._cluster).known)

    def _movable(self, moves: Sequence[PodMove]) -> list[Pod]:
        """The pods of these moves, or none if any is no longer where it was or may no longer be moved."""
        pods = [self._cluster.pods.by_key.get(each.pod) for each in moves]
        kept = [pod for pod, move in zip(pods, moves, strict=True) if pod and pod.node == move.source]
        is_whole = len(kept) == len(moves) and all(each.to in self._cluster.nodes.rows for each in moves)
        return kept if is_whole and all(map(self._movability.allows, kept)) else []

    def _replayed(self, search: NearerMoves, earlier: Sequence[PodMove]) -> list[Step]:
        steps: list[Step] = []
        with self._cluster.trial():
            for pod, move in zip(self._movable(earlier), earlier, strict=False):
                step = search.step_for(pod)
                if step is None or step.to != move.to:
                    steps = []
                    break
                steps.append(step)
                search.take(step)
        search.forget()
        return steps

    def gain_of(self, pod: Pod, node: str) -> float:
        """By how much the cost falls if the pod is on that node instead. It is 0 for a node that is not known."""
        row = self._cluster.nodes.rows.get(node)
        return 0 if row is None else _rounded(-placement_cost_change(self._cluster, pod).known.item(row))

    def nodes_to_steer_from(self, pod: Pod) -> list[str]:
        """Where kube-scheduler, unless it calls the extender, might put the replacement to no purpose.

        It is empty for another scheduler's pod, and if there are too many such nodes to taint.
        """
        if pod.spec.scheduler_name != DEFAULT_SCHEDULER:
            return []
        nodes = Relocator(self._context.engine).farther_nodes(pod)
        return nodes if len(nodes) <= _MOST_NODES_TO_STEER_FROM else []

    def _move(self, pod: Pod, node: str, reason: str, gain: float, mends_rule: bool = False) -> PodMove:
        return PodMove(
            pod.key, pod.node, node, reason, _rounded(gain), mends_rule, self._movability.is_only_ready_pod(pod)
        )

    def _room(self, target: Target, earlier: Sequence[PodMove]) -> Rebalancing:
        cost = self.cost()
        maker = RoomMaker(self._context, self._movability.allows, target.pods)
        self.way = self._way(maker, earlier)
        if self.way is None:
            message, staying = why_no_room(self._context, self._movability, target.pods, self._limits, maker)
            room = Room(target.name, fits=False, message=f"{self._cause(target)}{message}")
            return Rebalancing(moves=(), cost_before=cost, cost_after=cost, room=room, staying=tuple(staying))
        nodes = tuple(sorted(set(self.way.nodes.values())))
        room = Room(target.name, True, nodes, place_name(self._cluster, target.pods, nodes))
        if self.way.moves and (rival := self._rival_that_takes_room(maker, self.way)):
            self.way, message = (
                None,
                f"{rival.key} is Pending too and tolerates every taint, so it would take the room.",
            )
            return Rebalancing(
                moves=(), cost_before=cost, cost_after=cost, room=Room(target.name, False, message=message)
            )
        moves, relocator = [], Relocator(self._context.engine)
        with self._cluster.trial():
            for index, (pod, node) in enumerate(self.way.moves):
                later = [other for other, to in self.way.moves[index + 1 :] if to == pod.node]
                whom = later[0].key if later and pod.node not in nodes else target.name
                moves.append(self._move(pod, node, f"makes room for {whom}", self.gain_of(pod, node)))
                relocator.move_unchecked(pod, node)
            return Rebalancing(moves=tuple(moves), cost_before=cost, cost_after=self.cost(), room=room)

    def _cause(self, target: Target) -> str:
        """Why the first of its pods that gets no node gets none now, as a sentence and a space."""
        with self._cluster.trial():
            for pod, decision in self._context.settle(map(_never_preempting, target.pods)).decisions:
                if decision.node is None:
                    return f"{pod.name} is Pending: {cause_of(self._context, pod, decision.failure).summary}. "
        return ""

    def _way(self, maker: RoomMaker, earlier: Sequence[PodMove]) -> Way | None:
        with self._cluster.trial():
            for pod in [each for each in self._cluster.pods.by_key.values() if each.terminating]:
                self._cluster.set_pod(pod.key, None)
            if (nodes := maker.nodes_now()) is not None:
                return Way((), nodes)
        pods = self._movable(earlier)
        way = maker.checked([(pod, move.to) for pod, move in zip(pods, earlier, strict=True)]) if pods else None
        return way or maker.fewest_moves(self._limits.max_moves, has_rivals=bool(self._rivals))

    def _rival_that_takes_room(self, maker: RoomMaker, way: Way) -> Pod | None:
        rivals = [pod for pod in self._rivals if ignores_holds(pod)]
        if not rivals:
            return None
        with self._cluster.trial():
            relocator = Relocator(self._context.engine)
            for pod, node in way.moves:
                relocator.move_unchecked(pod, node)
            placed = [pod for pod, decision in self._context.settle(rivals).decisions if decision.node]
            return placed[0] if placed and maker.nodes_now() is None else None


def _never_preempting(pod: Pod) -> Pod:
    return replace(pod, spec=replace(pod.spec, preemption_policy="Never"))


def _rounded(cost: float) -> float:
    return plain_number(round(cost, 9) + 0.0)


def _reason(step: Step) -> str:
    if step.mends:
        return f"mends a broken rule: {step.mends}"
    network = step.pod.network
    if network.near:
        names = [str(call.target) for call in sorted(network.near.calls, key=lambda call: -call.weight)]
        whom = some([*names, *(["its callers"] if network.near.follows_callers else [])], 2)
    elif anchors := network.nearness.to_anchors:
        whom = ", ".join(f"{level_noun(key)} {value}" for key, value in anchors.labels)
    else:
        whom = "its peers"
    return f"at a known distance from {whom}" if step.gain <= 0 else f"nearer to {whom}"


def _notes(outcome: Outcome) -> list[Diagnostic]:
    notes = []
    if count := sum(each.pod.spec.scheduler_name == DEFAULT_SCHEDULER for each in outcome.steps):
        message = (
            f"{counted(count, 'moved pod')} {agree(count, 'is', 'are')} served by {DEFAULT_SCHEDULER}, which heeds "
            "topology annotations only through the extender; without it, a replacement may land elsewhere"
        )
        notes.append(Diagnostic("note", message))
    if outcome.unsettled:
        message = f"no pod is moved twice in a run, so a later run may move {some(outcome.unsettled)} again"
        notes.append(Diagnostic("note", message))
    return notes
