"""The rule of the `patience` annotation: whether a group that fits should still wait for a smaller diameter."""

from collections.abc import Hashable

from kubenear.engine.groups.decision import GroupDecision
from kubenear.engine.groups.diameters import diameter_of
from kubenear.engine.groups.failures import GroupFailure
from kubenear.engine.groups.membership import Group, common_spec, has_started
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from kubenear.engine.queries.group_forecast import (
    FORECAST_STEPS,
    forecast,
    pods_in_the_way,
    suitable_nodes,
)
from kubenear.engine.queries.run_times import duration_text
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import PeerSetKey
from kubenear.model.network import plain_number
from kubenear.topology.graph import UNKNOWN

_MOST_REMEMBERED = 1024


class AwaitsDiameter(GroupFailure, frozen=True):
    wanted: float
    offered: float
    patience_seconds: float

    @property
    def gist(self) -> Hashable:
        return type(self), self.wanted

    def predicate(self) -> str:
        offered = "an unknown diameter" if self.offered == UNKNOWN else f"diameter {plain_number(self.offered)}"
        return (
            f"could start with {offered}, but waits for running pods to leave room at diameter "
            f"{plain_number(self.wanted)}, until its patience of {duration_text(self.patience_seconds)} ends"
        )


class Patience:
    """It remembers the diameter that each group waits for, until the nodes, the matrix or the members change."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._best: dict[PeerSetKey, tuple[Hashable, float | None]] = {}

    def seconds(self, group: Group) -> float:
        """How long the group may wait in all. One that has started, or has evicted pods for its room, waits no more."""
        if has_started(group, self._cluster) or any(pod.nominated_node for pod in group.members):
            return 0.0
        return common_spec(group.members, self._cluster).lifetime.patience_seconds or 0.0

    def objection(self, group: Group, decided: GroupDecision, waited_seconds: float) -> AwaitsDiameter | None:
        """Why a decision that gives the group nodes is not to be applied yet. None if it is, or if it gives none."""
        patience = self.seconds(group)
        if waited_seconds >= patience:
            return None
        offered = diameter_of(self._cluster, group, decided)
        if not offered:
            return None
        wanted = self.best_diameter(group)
        if wanted is None or offered <= wanted:
            return None
        return AwaitsDiameter(group.name, wanted, offered, patience)

    def best_diameter(self, group: Group) -> float | None:
        """The diameter that the group would get if the running pods had left. None if that cannot be told."""
        inputs = self._cluster.epoch, self._cluster.declared_groups_version, group.members
        known = self._best.get(group.peer_set)
        if known is None or known[0] != inputs:
            if len(self._best) >= _MOST_REMEMBERED:
                del self._best[next(iter(self._best))]
            known = self._best[group.peer_set] = inputs, self._search(group)
        return known[1]

    def _search(self, group: Group) -> float | None:
        running = pods_in_the_way(self._cluster, group, suitable_nodes(self._engine, group))
        leaving = [*running, *self._cluster.nominees.values()]
        try:
            found = forecast(self._engine, group, leaving, WorkLimit(FORECAST_STEPS))
        except TooMuchWorkError:
            return None
        return found.diameter if found else None
