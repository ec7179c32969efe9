"""Giving members their nodes with the engine's own filters and scores. Call it all inside a trial."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.cycle import Cycle, passes
from kubenear.engine.engine import Decision, Engine
from kubenear.engine.preemption import Eviction
from kubenear.engine.rule import Filter
from kubenear.engine.view import Trial
from kubenear.model.pod import Pod


class Seat(Struct, gc=False):
    pod: Pod
    row: int
    victims: tuple[Pod, ...] = ()


class Usher:
    """`judge` has the priority at which the group meets nominees, and below which it evicts if it may."""

    def __init__(self, engine: Engine, judge: Pod, evicts: bool) -> None:
        self._engine, self._cluster, self._judge, self._evicts = engine, engine.cluster, judge, evicts

    def by_score(self, wishes: Iterable[tuple[Pod, Mask]]) -> list[Seat] | None:
        """Each pod in turn takes the best node of its mask. None if that leaves one out, or breaks a rule."""
        seats = []
        with self._cluster.trial():
            for pod, nodes in wishes:
                cycle = self._engine.cycle(pod)
                row = cycle.best(cycle.feasible(self._judge) & nodes)
                if (seat := self._evict(pod, cycle, nodes) if row is None else Seat(pod, row)) is None:
                    return None
                seats.append(self.take(seat))
            return self._checked(seats)

    def as_laid_out(self, places: Iterable[tuple[Pod, int]]) -> list[Seat] | None:
        """Each pod takes its row. None if that breaks a rule."""
        seats = []
        with self._cluster.trial():
            for pod, row in places:
                cycle, seat = self._engine.cycle(pod), Seat(pod, row)
                if not (cycle.static[row] and self._passes(cycle, row, [r for r in cycle.moving if not r.relenting])):
                    if (evicting := self._evict(pod, cycle, np.arange(len(cycle.static)) == row)) is None:
                        return None
                    seat = evicting
                seats.append(self.take(seat))
            return self._checked(seats)

    def take(self, seat: Seat) -> Seat:
        self._engine.carry_out(seat.pod, decision_of(seat, self._cluster.nodes.names, bool(seat.victims)))
        return seat

    def _evict(self, pod: Pod, cycle: Cycle, nodes: Mask) -> Seat | None:
        eviction = self._engine.preemptor(cycle).choose(self._judge, nodes) if self._evicts else None
        return Seat(pod, eviction.row, eviction.victims) if eviction else None

    def _passes(self, cycle: Cycle, row: int, rules: list[Filter]) -> bool:
        for rule in rules:
            rule.sync()
            if rule.passed is not None and not rule.passed[row]:
                return False
        nominees = cycle.nominees(self._judge, rows := np.array([row])) if self._cluster.nominees else ()
        return not nominees or bool(passes(rules, Trial(rows, nominees))[0])

    def _holds(self, seats: Iterable[Seat], everything: bool) -> bool:
        """Whether each passes with the others in place. Only some filters can fail a pod for one that came later."""
        tried = set()
        for seat in seats:
            cycle = self._engine.cycle(seat.pod)
            if not cycle.static[seat.row]:  # A claim that it shares has since been settled elsewhere.
                return False
            rules = [rule for rule in cycle.moving if rule.relenting or (everything and rule is not cycle.network)]
            if rules and (seat.row, *rules) not in tried:
                tried.add((seat.row, *rules))
                with self._cluster.trial():
                    self._cluster.set_pod(seat.pod.key, None)
                    if not self._passes(cycle, seat.row, rules):
                        return False
        return True

    def _checked(self, seats: list[Seat]) -> list[Seat] | None:
        if not self._holds(seats, everything=any(seat.victims for seat in seats)):
            return None
        by_row: dict[int, list[Seat]] = {}
        for seat in seats:
            by_row.setdefault(seat.row, []).append(seat)
        # An eviction for a later member can make one for an earlier member needless.
        evictions = [(victim, seat) for seat in seats if len(by_row[seat.row]) > 1 for victim in seat.victims]
        for victim, seat in sorted(evictions, key=lambda each: (-each[0].priority, each[0].started)):
            self._cluster.set_pod(victim.key, victim)
            if self._holds(by_row[seat.row], everything=True) and self._holds(seats, everything=True):
                seat.victims = tuple(each for each in seat.victims if each is not victim)
            else:
                self._cluster.set_pod(victim.key, None)
        return seats


def decision_of(seat: Seat, names: Sequence[str], evicting: bool) -> Decision:
    return Decision(None, eviction=Eviction(seat.row, seat.victims)) if evicting else Decision(names[seat.row])


def unmeasured(pod: Pod) -> Pod:
    """Within the domains chosen for a group, the distance to peers has had its say, and only scores decide."""
    rules = pod.network
    return replace(pod, network=replace(rules, peer_level=None, max_distance=None)) if rules.near_peers else pod
