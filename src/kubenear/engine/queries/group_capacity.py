"""How many pods like one would fit: in each domain, and as a group at each diameter."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Mask, Rows
from kubenear.engine.groups.assignment import unmeasured
from kubenear.engine.groups.attempt import domains_of
from kubenear.engine.groups.solver.candidate_domains import CandidateDomains, DistanceSpec
from kubenear.engine.groups.solver.cliques import allowance, cliques
from kubenear.engine.groups.solver.min_diameter import STEPS
from kubenear.engine.groups.solver.packing import pack
from kubenear.engine.groups.solver.partial_assignment import PartialAssignment
from kubenear.engine.groups.solver.problem import Problem
from kubenear.engine.groups.solver.step_limit import OutOfStepsError, Steps
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.diagnostic import InputError, did_you_mean, quoted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import RACK, plain_number
from kubenear.model.pod import Pod
from kubenear.results.placement import DomainRoom, GroupRoom, Room
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import level_of

_COUNTLESS = 1_000_000
"""From here on, room counts as unlimited."""
_MOST_DIAMETERS = 200
_STEPS_FOR_ONE_DIAMETER = 30_000


def measure_room(engine: Engine, pod: Pod, level: str | None) -> Room:
    """The pods are copies with claims of their own, and obey the pod's rules about each other."""
    cluster, network, rules = engine.cluster, engine.cluster.network, pod.network
    carried = network.domains.carried
    if level is not None and level not in network.domains.keys:
        fix = did_you_mean(level, network.domains.keys) or f"; use one of {some(network.domains.keys, 8)}"
        raise InputError(f"--level: {quoted(level)} is not a level{fix}")
    copy, version = replace(pod, node="", nominated_node=""), cluster.matrix.version if cluster.matrix else None
    with cluster.trial():
        if not pod.node:
            cluster.set_pod(pod.key, None)
        copy = replace(copy, name=f"{pod.name}-copy") if pod.node and not pod.spec.volumes else copy
        refused = engine.cycle(copy).rejection or not len(cluster.nodes)
        wide = [key for key in carried if key != HOSTNAME]
        level = level or (None if refused else level_of(rules, network))
        level = level or (RACK if RACK in carried else (wide or carried or network.domains.keys)[-1])
        limit = rules.max_distance if rules.near_peers == level else None
        counter = None if refused else _Counter(Problem(engine, [unmeasured(copy)], copy))
        total, domains, groups, message = 0, list[DomainRoom](), list[GroupRoom](), None
        if counter and (total := counter.most(cluster.nodes.constant(True))):
            for key in (*network.domains.wider(level), level):
                each = network.domains.level(key)
                counts = [counter.most(each.of_node == domain) for domain in range(len(each))]
                for domain in sorted(range(len(each)), key=lambda domain: -counts[domain]):
                    domains.append(DomainRoom(key, each.name(domain), _shown(counts[domain])))
            groups += _largest_groups(counter, DistanceSpec(network, level, rules.metric or network.default_metric))
        else:
            message = engine.decide(copy, preempt=False).message
    return Room(
        pod=pod.key,
        level=level,
        max_distance=None if limit is None else plain_number(limit),
        matrix_version=version,
        pods=_shown(total),
        message=message,
        domains=tuple(domains),
        groups=tuple(groups),
    )


def _shown(count: int) -> int | None:
    return None if count >= _COUNTLESS else count


class _Counter:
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
        return _highest(high, lambda count: self._fits(rows, count))

    def _fits(self, rows: Rows, count: int) -> bool:
        try:
            layout = pack(self.problem.asking(count), rows, Steps(STEPS // 10))
        except OutOfStepsError:
            self.undecided_count += 1
            return False
        self.used = self.used if layout is None else layout[0]
        return layout is not None


def _highest(high: int, fits: Callable[[int], bool]) -> int:
    low, count = 0, high
    while low < high:
        low, high = (count, high) if fits(count) else (low, count - 1)
        count = (low + high + 1) // 2
    return low


def _largest_groups(counter: _Counter, distance_spec: DistanceSpec) -> Iterator[GroupRoom]:
    """One for each diameter that holds more than the one before."""
    problem, order = counter.problem.within(distance_spec.of_node != NOWHERE), np.arange(len(distance_spec.of_node))
    level, best = distance_spec.network.domains.level(distance_spec.level), 0
    total = counter.most(distance_spec.of_node != NOWHERE)
    between = distance_spec.table(np.unique(distance_spec.of_node[problem.usable])).between if total else np.zeros(0)
    reaches = np.unique(np.append(between, 0))
    # Measured distances are all different. Beyond some hundreds, a sample of them says as much.
    if len(reaches) > _MOST_DIAMETERS:
        reaches = reaches[np.unique(np.linspace(0, len(reaches) - 1, _MOST_DIAMETERS).round().astype(np.intp))]
    for reach in reaches.tolist():
        undecided_count, before, used = counter.undecided_count, best, order[:0]
        try:
            steps = None
            while best < total:
                candidates = CandidateDomains(problem.asking(best + 1), distance_spec, order)
                steps = steps or allowance(candidates, _STEPS_FOR_ONE_DIAMETER)
                for clique in cliques(candidates, reach, steps, [len(level)]):
                    if (count := counter.most(candidates.nodes(clique))) > best:
                        best, used = count, domains_of(distance_spec, counter.used)
                        break
                    steps.spend(100)
                else:
                    break
        except OutOfStepsError:
            counter.undecided_count += 1
        if best > before:
            diameter = distance_spec.table(used).diameter(np.arange(len(used)))
            names = tuple(sorted(level.name(domain) for domain in used.tolist()))
            known = None if diameter == UNKNOWN else plain_number(diameter)
            yield GroupRoom(known, _shown(best), names, counter.undecided_count == undecided_count)
