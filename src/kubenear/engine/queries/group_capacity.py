"""How many pods like one would fit: in each domain, and as a group at each diameter."""

import sys
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.groups.attempt import domains_of
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec
from kubenear.engine.groups.solver.cliques import CliqueSearch, allowance
from kubenear.engine.groups.solver.min_diameter import STEPS
from kubenear.engine.groups.solver.packing import pack
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.groups import JointPlacement
from kubenear.model.diagnostic import InputError, did_you_mean, quoted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import RACK, Nearness, plain_number
from kubenear.model.pod import Pod
from kubenear.results.placement import DomainRoom, GroupRoom, Room
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network
from kubenear.topology.reach import level_of, metric_of

_COUNTLESS = 1_000_000
"""From here on, room counts as unlimited."""
_MOST_DIAMETERS = 200
_STEPS_FOR_ONE_DIAMETER = 30_000


def measure_room(engine: Engine, pod: Pod, level: str | None) -> Room:
    """The pods are copies with claims of their own, and obey the pod's rules about each other."""
    cluster, network = engine.cluster, engine.cluster.network
    if level is not None:
        _check_level(level, network.domains.keys)
    nearness = cluster.groups.spec_for(pod).nearness
    copy = replace(pod, node="", nominated_node="")
    if pod.node and not pod.spec.volumes:
        copy = replace(copy, name=f"{pod.name}-copy")
    with cluster.trial():
        if not pod.node:
            cluster.set_pod(pod.key, None)
        can_be_placed = len(cluster.nodes) > 0 and engine.cycle(copy).rejection is None
        level = level or _default_level(network, nearness if can_be_placed else Nearness())
        room = Room(
            pod=pod.key,
            level=level,
            max_distance=_limit_at(level, nearness),
            matrix_version=cluster.matrix.version if cluster.matrix else None,
            pods=0,
            message=None,
            domains=(),
            groups=(),
        )
        counter = _Counter(_problem_without_limit(engine, copy, nearness)) if can_be_placed else None
        total = counter.most(cluster.nodes.constant(True)) if counter else 0
        if counter is None or total == 0:
            return replace(room, message=engine.decide(copy, preempt=False).message)
        domains = tuple(_domain_rooms(counter, network, level))
        groups = tuple(_largest_groups(counter, DistanceSpec(network, level, metric_of(nearness, network))))
        return replace(room, pods=_shown(total), domains=domains, groups=groups)


def _check_level(level: str, levels: tuple[str, ...]) -> None:
    if level not in levels:
        fix = did_you_mean(level, levels) or f"; use one of {some(levels, 8)}"
        raise InputError(f"--level: {quoted(level)} is not a level{fix}")


def _limit_at(level: str, nearness: Nearness) -> float | None:
    term = nearness.to_peers
    if term is None or term.level != level or term.max_distance is None:
        return None
    return plain_number(term.max_distance)


def _default_level(network: Network, nearness: Nearness) -> str:
    """The one that the pod measures at; else racks; else the narrowest above nodes that any node has a label for."""
    if nearness.terms:
        return level_of(nearness.terms[0], network)
    carried = network.domains.carried
    if RACK in carried:
        return RACK
    above_nodes = [key for key in carried if key != HOSTNAME]
    return (above_nodes or carried or network.domains.keys)[-1]


def _problem_without_limit(engine: Engine, pod: Pod, nearness: Nearness) -> Problem:
    """Room is reported for every diameter, whatever the pod's own limit."""
    joint = JointPlacement(frozenset([pod.key]), nearness.without_peer_term())
    with engine.cluster.groups.placing_jointly(joint):
        return Problem(engine, [pod], pod)


def _domain_rooms(counter: "_Counter", network: Network, narrowest: str) -> Iterator[DomainRoom]:
    """From the widest level down, and at each the roomiest first."""
    for key in (*network.domains.wider(narrowest), narrowest):
        level = network.domains.level(key)
        counts = [counter.most(level.of_node == domain) for domain in range(len(level))]
        for domain in sorted(range(len(level)), key=lambda domain: -counts[domain]):
            yield DomainRoom(key, level.name(domain), _shown(counts[domain]))


def _shown(count: int) -> int | None:
    return None if count >= _COUNTLESS else count


class _Counter:
    """Counts the pods that fit on a set of nodes."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._usable = problem, problem.usable
        self.undecided_count = 0
        """Counts the answers that may be too low."""
        self.used: Rows = np.zeros(0, dtype=np.intp)
        """The nodes that the last answer would fill."""

    def most(self, nodes: Mask) -> int:
        rows = (nodes & self._usable).nonzero()[0]
        partial = PartialAssignment(self.problem.asking(_COUNTLESS), rows)
        if not len(rows) or (survey := partial.survey(0)) is None:
            return 0
        high = min(_COUNTLESS, int(partial.room((0,), *survey)[0]))
        if len(partial.chains) <= 1 and not (self.problem.skews or self.problem.affinities):
            self.used = rows[survey.slots[0] > 0]
            return high
        if high == 0 or self._fits(rows, high):
            return high
        return bisect_left(range(1, high), True, key=lambda count: not self._fits(rows, count))

    def _fits(self, rows: Rows, count: int) -> bool:
        try:
            layout = pack(self.problem.asking(count), rows, Steps(STEPS // 10))
        except OutOfStepsError:
            self.undecided_count += 1
            return False
        if layout is not None:
            self.used = layout[0]
        return layout is not None


def _largest_groups(counter: _Counter, distance_spec: DistanceSpec) -> Iterator[GroupRoom]:
    """One for each diameter that holds more than the one before."""
    in_a_domain = distance_spec.of_node != NOWHERE
    problem, total, best = counter.problem.within(in_a_domain), counter.most(in_a_domain), 0
    if total == 0:
        return
    level = distance_spec.network.domains.level(distance_spec.level)
    for reach in _diameters(problem, distance_spec):
        undecided_before = counter.undecided_count
        count, used = _largest_within(counter, problem, distance_spec, reach, best, total)
        if count > best:
            best, diameter = count, distance_spec.diameter(used)
            names = tuple(sorted(level.name(domain) for domain in used.tolist()))
            known = None if diameter == UNKNOWN else plain_number(diameter)
            yield GroupRoom(known, _shown(best), names, proven=counter.undecided_count == undecided_before)


def _diameters(problem: Problem, distance_spec: DistanceSpec) -> list[float]:
    """Those that a group can have, ascending. Of more than some hundreds, an even sample."""
    between = distance_spec.table(np.unique(distance_spec.of_node[problem.usable])).between
    found = np.unique(np.append(between, 0))
    if len(found) > _MOST_DIAMETERS:
        found = found[np.unique(np.linspace(0, len(found) - 1, _MOST_DIAMETERS).round().astype(np.intp))]
    return list(found.tolist())


def _largest_within(
    counter: _Counter, problem: Problem, distance_spec: DistanceSpec, reach: float, known: int, total: int
) -> tuple[int, Rows]:
    """The most pods, from `known` up to `total`, that fit within `reach`. If that is more than known, their domains."""
    order, domain_count = np.arange(problem.node_count), len(distance_spec.network.domains.level(distance_spec.level))
    best, used, steps = known, order[:0], None
    unlimited = Steps(sys.maxsize)
    try:
        while best < total:
            candidates = CandidateDomains(problem.asking(best + 1), distance_spec, order, unlimited)
            steps = steps or allowance(candidates, _STEPS_FOR_ONE_DIAMETER)
            for clique in CliqueSearch(candidates, reach, steps, domain_count):
                count = counter.most(candidates.nodes(clique))
                if count > best:
                    best, used = count, domains_of(distance_spec, counter.used)
                    break
                steps.spend(100)
            else:
                break
    except OutOfStepsError:
        counter.undecided_count += 1
    return best, used
