"""How many pods like one would fit: in each domain, and as a group at each diameter."""

import sys
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.attempt import domains_of
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec
from kubenear.engine.groups.solver.cliques import CliqueSearch, allowance
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.engine.queries.room_counter import COUNTLESS, RoomCounter
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.groups import JointPlacement
from kubenear.model.diagnostic import InputError, did_you_mean, quoted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import RACK, GroupSpec, Nearness, plain_number
from kubenear.model.pod import Pod
from kubenear.results.placement import DomainRoom, GroupRoom, Room
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network
from kubenear.topology.reach import level_of, metric_of, widest_first

_MOST_DIAMETERS = 200
_STEPS_FOR_ONE_DIAMETER = 30_000


def measure_room(engine: Engine, pod: Pod, level: str | None) -> Room:
    """The pods are copies with claims of their own, and obey the pod's rules about each other, its shape included."""
    cluster, network = engine.cluster, engine.cluster.network
    if level is not None:
        _check_level(level, network.domains.keys)
    spec = GroupSpec() if pod.network.is_outside else cluster.groups.spec_for(pod)
    nearness = widest_first(spec.nearness, network)
    copy = replace(pod, node="", nominated_node="", claim_statuses=())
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
        counter = None
        if can_be_placed:
            counter = RoomCounter(_problem_without_limit(engine, copy, nearness), spec.shape, network)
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


def _domain_rooms(counter: RoomCounter, network: Network, narrowest: str) -> Iterator[DomainRoom]:
    """From the widest level down, and at each the roomiest first."""
    for key in (*network.domains.wider(narrowest), narrowest):
        level = network.domains.level(key)
        counts = [counter.most(level.of_node == domain) for domain in range(len(level))]
        for domain in sorted(range(len(level)), key=lambda domain: -counts[domain]):
            yield DomainRoom(key, level.name(domain), _shown(counts[domain]))


def _shown(count: int) -> int | None:
    return None if count >= COUNTLESS else count


def _largest_groups(counter: RoomCounter, distance_spec: DistanceSpec) -> Iterator[GroupRoom]:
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
    counter: RoomCounter, problem: Problem, distance_spec: DistanceSpec, reach: float, known: int, total: int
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
