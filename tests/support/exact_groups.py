"""The rules of a group written out twice with no code of kubenear's: as a check of one placement, and for CP-SAT."""

import sys
from collections import Counter
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations

from ortools.sat.python import cp_model

from tests.support.offline import whole_plan
from tests.support.plain_topology import UNKNOWN
from tests.support.random_groups import instance, shaped_instance


def _divisions(one, other):
    """The keys on which two members may not share a value."""
    keys = {*one.apart, *other.apart} | ({"kubernetes.io/hostname"} if one.port and other.port else set())
    for own, theirs in ((one, other), (other, one)):
        keys |= {key for key, role in own.shuns if role in (None, theirs.role)}
    return keys


def _eligible(case, member):
    return [host for host in case.hosts if member.pool in (None, host.labels["pool"])]


def broken_rules(case, hosts):
    """What the pending members break, each with the others in place. `hosts` has every member's host, by name."""
    found = []
    for member in (each for each in case.members if not each.on):
        here, others = hosts[member.name], [each for each in case.members if each is not member]
        beside = [each for each in case.members if hosts[each.name] is here]
        checks = {"pool": here in _eligible(case, member)}
        for need, stock in (("cpu", "cpu"), ("gpu", "gpu"), ("disk", "disks")):
            checks[need] = sum(getattr(each, need) for each in beside) <= getattr(here, stock)
        for other in others:
            there = hosts[other.name]
            checks[f"apart from {other.name}"] = all(
                here.labels[k] != there.labels[k] for k in _divisions(member, other)
            )
            distance = case.distance(case.domain(here, case.level), case.domain(there, case.level))
            checks[f"near {other.name}"] = (
                case.limit is None or distance <= case.limit or member.outside or other.outside
            )
        for key, bound in case.bonds():
            if member in bound:
                checks[f"with {len(bound)} in one {key}"] = (
                    len({case.domain(hosts[each.name], key) for each in bound}) == 1
                )
        for key, role in member.seeks:
            checks["affinity"] = any(
                each.role == role and hosts[each.name].labels[key] == here.labels[key] for each in others
            )
        for key, skew, role in member.spreads:
            eligible = _eligible(case, member)
            counted = [each for each in others if role in (None, each.role) and hosts[each.name] in eligible]
            counts = Counter(hosts[each.name].labels[key] for each in counted)
            fewest = min(counts[host.labels[key]] for host in eligible)
            checks[f"spread over {key}"] = counts[here.labels[key]] + 1 - fewest <= skew
        found += [f"{member.name}: {name}" for name, holds in checks.items() if not holds]
    return found


def extent(case, hosts, level=None):
    """The diameter and the number of domains."""
    used = {case.domain(host, level or case.level) for host in hosts}
    return max((case.distance(*pair) for pair in combinations(used, 2)), default=0), len(used)


class _Placement:
    """A CP-SAT model of where each member goes, with every rule but those about distance."""

    def __init__(self, case):
        self.case, self.model = case, cp_model.CpModel()
        self.on = {(each.name, host.name): self.model.new_bool_var("") for each in case.members for host in case.hosts}
        self.pending = [member for member in case.members if not member.on]
        self._one_host_each()
        self._capacities()
        self._anti_affinities()
        self._affinities_and_spreads()
        self._bonds()

    def _count(self, members, hosts, weight=lambda member: 1):
        return sum(weight(member) * self.on[member.name, host.name] for member in members for host in hosts)

    def _one_host_each(self):
        case, model = self.case, self.model
        for member in case.members:
            allowed = [host for host in case.hosts if host.name == member.on] or _eligible(case, member)
            model.add(self._count([member], case.hosts) == 1)
            model.add(self._count([member], allowed) == 1)
        # Members that could trade places go to hosts in order.
        for pair in pairwise(self.pending):
            same_bonds = all((pair[0] in bound) == (pair[1] in bound) for _, bound in case.bonds())
            if same_bonds and (pair[0].role, pair[0].disk, pair[0].outside) == (
                pair[1].role,
                pair[1].disk,
                pair[1].outside,
            ):
                places = [sum(n * self.on[each.name, host.name] for n, host in enumerate(case.hosts)) for each in pair]
                model.add(places[0] <= places[1])

    def _bonds(self):
        for key, bound in self.case.bonds():
            if not all(member.on for member in bound):
                for domain in sorted({self.case.domain(host, key) for host in self.case.hosts}):
                    cell = [host for host in self.case.hosts if self.case.domain(host, key) == domain]
                    for one, other in pairwise(bound):
                        self.model.add(self._count([one], cell) == self._count([other], cell))

    def _capacities(self):
        for host in self.case.hosts:
            for need, stock in (("cpu", "cpu"), ("gpu", "gpu"), ("disk", "disks")):
                used = self._count(self.case.members, [host], lambda each, need=need: int(getattr(each, need)))
                self.model.add(used <= getattr(host, stock))

    def _anti_affinities(self):
        for one, other in combinations(self.case.members, 2):
            if not (one.on and other.on):
                for key in sorted(_divisions(one, other)):
                    for cell in _cells(key, self.case.hosts):
                        self.model.add(self._count([one, other], cell) <= 1)

    def _affinities_and_spreads(self):
        case, model, count = self.case, self.model, self._count
        for member in self.pending:
            for key, role in member.seeks:
                for cell in _cells(key, case.hosts):
                    model.add(
                        count([member], cell) <= count([each for each in case.members if each.role == role], cell)
                    )
            for key, skew, role in member.spreads:
                counted = [each for each in case.members if role in (None, each.role)]
                for cell, other in permutations(_cells(key, _eligible(case, member)), 2):
                    excess = count(counted, cell) - count(counted, other) - skew
                    model.add(excess <= len(case.members) * (1 - count([member], cell)))


def _cells(key, hosts):
    values = sorted({host.labels[key] for host in hosts})
    return [[host for host in hosts if host.labels[key] == value] for value in values]


def optimum(case, level=None, among=None):
    """The least diameter and, with it, number of domains; None if the group does not fit.

    For a narrower level, `among` has the hosts of the domains that were chosen at the level before.
    """
    placement = _Placement(case)
    model, on, pending = placement.model, placement.on, placement.pending
    homes = {host.name: case.domain(host, level or case.level) for host in case.hosts}
    outside = {member.name for member in case.members if member.outside}
    used, joined = ({domain: model.new_bool_var("") for domain in sorted(set(homes.values()))} for _ in range(2))
    for (name, host), there in on.items():
        if name in outside:
            continue
        if among is not None and host not in among:
            model.add(there == 0)
        model.add_implication(there, used[homes[host]])
        if any(member.name == name for member in pending):
            model.add_implication(there, joined[homes[host]])
    pairs = {pair: case.distance(*pair) for pair in permutations(used, 2)}
    distances = sorted({0, *pairs.values()})
    rank = model.new_int_var(0, len(distances) - 1, "")
    for (one, other), distance in pairs.items():
        model.add(rank >= distances.index(distance)).only_enforce_if(used[one], used[other])
        if level is None and case.limit is not None and distance > case.limit:
            model.add_bool_or(~joined[one], ~used[other])
    model.minimize(rank * (len(used) + 1) + sum(used.values()))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.linearization_level = 1, 2
    status = solver.solve(model)
    assert status in (cp_model.OPTIMAL, cp_model.INFEASIBLE), solver.status_name(status)
    return (
        (distances[solver.value(rank)], sum(map(solver.value, used.values()))) if status == cp_model.OPTIMAL else None
    )


@dataclass
class Verdict:
    fits: bool
    best: bool
    """kubenear reached the optimum, or rightly refused."""
    proven: bool
    faults: list


def judge(family, seed):
    case = shaped_instance(seed) if family == "shaped" else instance(family, seed)
    best, plan = optimum(case), whole_plan(case.objects())
    (group,), hosts = plan.groups, {host.name: host for host in case.hosts}
    nodes = {each.pod.partition("/")[2]: each.node for each in plan.pods}
    if not all(nodes.values()):
        started = any(member.on for member in case.members)
        faults = ["refused, though it fits"] if best else []
        faults += ["placed in part"] if any(nodes.values()) and not started else []
        return Verdict(best is not None, best is None, "gave up" not in group.message, faults)
    places = {member.name: hosts[member.on or nodes[member.name]] for member in case.members}
    inside = [places[member.name] for member in case.members if not member.outside]
    diameter, count = found = extent(case, inside)
    is_best = found == best
    for wider, level in pairwise((case.level, *case.narrower)):
        chosen = {case.domain(host, wider) for host in inside}
        among = {host.name for host in case.hosts if case.domain(host, wider) in chosen}
        is_best = is_best and extent(case, inside, level) == optimum(case, level, among)
    checks = {
        "placed, though it cannot fit": best is not None,
        f"claims that {found} is optimal, not {best}": is_best or not group.optimal,
        "misreports": (group.diameter, len(group.domains)) == (None if diameter == UNKNOWN else diameter, count),
        "a lower bound is too high": best is None or (group.diameter_at_least or 0) <= best[0],
    }
    faults = [*broken_rules(case, places), *(name for name, holds in checks.items() if not holds)]
    return Verdict(True, is_best, group.optimal, faults)


if __name__ == "__main__":
    family, count, *first = sys.argv[1:]
    start = int(first[0]) if first else 0
    verdicts = {seed: judge(family, seed) for seed in range(start, start + int(count))}
    for seed, verdict in verdicts.items():
        if verdict.faults or not (verdict.best and verdict.proven):
            print(seed, verdict)
    print({field: sum(bool(getattr(each, field)) for each in verdicts.values()) for field in Verdict.__annotations__})
