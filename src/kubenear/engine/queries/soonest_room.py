"""The room for a waiting group that will be free soonest, which `run --reserve-after` holds for it."""

from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.groups.decision import confirm_group
from kubenear.engine.groups.membership import Group
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.departures import Departures
from kubenear.engine.queries.group_forecast import FORECAST_STEPS, Forecast, forecast, forecast_of, remove_pods
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod


class Room(Struct, frozen=True):
    nodes: dict[str, str]
    """The node of each member, by the member's key."""
    awaited: tuple[Pod, ...]
    """The pods on those nodes that have to end first, the last to end first."""
    ready_at: float
    """When they are all expected to have ended. It is UNKNOWN_END if one has no estimate."""
    staying: frozenset[str]
    """The keys of the other pods on those nodes."""
    inputs: Hashable
    """All that it depends on, apart from the other pods."""


class RoomSearch:
    """One search in the cluster as it is now, which it leaves so."""

    def __init__(self, engine: Engine, group: Group, needed: int, diameter: float | None, now: float) -> None:
        """The room has to hold `needed` of the members, within `diameter` if that is given."""
        self._engine, self._cluster, self._group = engine, engine.cluster, group
        self._needed, self._diameter = needed, diameter
        self._inputs = self._cluster.epoch, self._cluster.declared_groups_version, group.members, needed, diameter
        self.departures = Departures(engine, group, now)
        self._limit = WorkLimit(FORECAST_STEPS)
        self._forecasts: dict[int, Forecast | None] = {}

    def soonest(self, held: Room | None = None) -> Room | None:
        """None if no room is found even without all the pods that are expected to end.

        The room that is `held` already is kept unless another is better, so that what it has gathered is not lost.
        """
        kept_count = self._count_for(held) if held else None
        kept = None
        if held and kept_count:
            kept = self._room(held.nodes, kept_count, held.staying)
            if not self._fits(kept_count - 1):
                return kept
        count = self._least_count(kept_count - 1 if kept_count else len(self.departures))
        if count is None:
            return None
        found = self._room(self._sparing_idle_nodes(count), count)
        if kept and (kept.ready_at, len(kept.awaited)) <= (found.ready_at, len(found.awaited)):
            return kept
        return found

    def _count_for(self, room: Room) -> int | None:
        """After how many departures the room is free. None if it may no longer suit, or will never be free."""
        if room.inputs != self._inputs:
            return None
        last = 0
        for pod in self._pods_on(room.nodes):
            if pod.key not in room.staying:
                if pod.key not in self.departures.count_for:
                    return None
                last = max(last, self.departures.count_for[pod.key])
        return last

    def _pods_on(self, nodes: dict[str, str]) -> list[Pod]:
        by_node = self._cluster.pods.by_node
        return [pod for name in dict.fromkeys(nodes.values()) for pod in by_node.get(name, {}).values()]

    def _room(self, nodes: dict[str, str], count: int, staying: frozenset[str] = frozenset()) -> Room:
        count_for, there = self.departures.count_for, self._pods_on(nodes)
        awaited = [pod for pod in there if pod.key not in staying and count_for.get(pod.key, count + 1) <= count]
        awaited.sort(key=lambda pod: (-count_for[pod.key], pod.key))
        others = frozenset(pod.key for pod in there) - {pod.key for pod in awaited}
        return Room(nodes, tuple(awaited), self.departures.moment(count), others, self._inputs)

    def _fits(self, count: int) -> bool:
        """Whether room is found after so many departures. Once the steps are spent, none is."""
        if count not in self._forecasts:
            try:
                found = forecast(self._engine, self._group, self.departures.gone(count), self._limit)
            except TooMuchWorkError:
                found = None
            self._forecasts[count] = found if found and self._suits(found) else None
        return self._forecasts[count] is not None

    def _suits(self, found: Forecast) -> bool:
        if len(found.nodes) < self._needed:
            return False
        return self._diameter is None or found.diameter is None or found.diameter <= self._diameter

    def _least_count(self, most: int) -> int | None:
        """The fewest departures after which the group fits, by bisection. The likely answer is tried first."""
        likely = min(self.departures.likely_count(self._needed), most)
        if self._fits(likely):
            if likely == 0 or not self._fits(likely - 1):
                return likely
            too_few, enough = -1, likely - 1
        elif self._fits(most):
            too_few, enough = likely, most
        else:
            return None
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self._fits(middle):
                enough = middle
            else:
                too_few = middle
        return enough

    def _sparing_idle_nodes(self, count: int) -> dict[str, str]:
        """The members' nodes after so many departures, with as few as possible of those that have room already.

        The last departure often frees more than the group needs. Holding that leaves idle nodes to other pods.
        """
        found, gone = self._forecasts[count], self.departures.gone(count)
        assert found is not None
        vacated = {pod.node for pod in gone}
        taken = set(found.nodes.values())
        if vacated <= taken or taken <= vacated:
            return found.nodes
        with self._cluster.trial():
            remove_pods(self._cluster, gone)
            decided = confirm_group(self._engine, self._group, self._moved(found, vacated), None)
            moved = forecast_of(self._cluster, self._group, decided) if decided else None
        if moved is None or (moved.diameter or 0) > (found.diameter or 0):
            return found.nodes
        return moved.nodes

    def _moved(self, found: Forecast, vacated: set[str]) -> dict[str, str]:
        """Move each member that is on an idle node to a vacated one, where that does not add to the diameter."""
        cluster, nodes = self._cluster, dict(found.nodes)
        members = [pod for pod in self._group.members if pod.key in nodes]
        spare, without_room = cluster.nodes.named(vacated), set()
        with cluster.trial():
            for pod in members:
                cluster.set_pod(pod.key, replace(pod, node=nodes[pod.key]))
            for pod in reversed(members):
                if nodes[pod.key] in vacated or pod.signature_with_labels(()) in without_room:
                    continue
                cluster.set_pod(pod.key, None)
                cycle = self._engine.cycle(pod)
                row = cycle.ranking.best(cycle.feasible(pod) & spare)
                distance = cycle.near.distance(row) if row is not None and cycle.near else None
                if row is None or (found.diameter is not None and (distance or 0) > found.diameter):
                    without_room.add(pod.signature_with_labels(()))
                else:
                    nodes[pod.key] = cluster.nodes.names[row]
                cluster.set_pod(pod.key, replace(pod, node=nodes[pod.key]))
        return nodes
