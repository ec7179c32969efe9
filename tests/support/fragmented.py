"""Shared 8-GPU hosts on which a group does not fit, and the fewest moves that CP-SAT finds to let it in.

python -m tests.support.fragmented SEED COUNT
"""

import random
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import count, islice

from ortools.sat.python import cp_model

from tests.support.objects import RACK, ZONE, node, pod
from tests.support.rebalancing import GPU, gpus, moves_for, replica

HOST_GPUS = 8


@dataclass
class State:
    hosts: dict
    """Each host's pods, as their GPUs and whether they may be moved. A host is named BLOCK-RACK-NUMBER."""
    members: int
    member_gpus: int
    within: str

    def domain(self, host):
        return "-".join(host.split("-")[: 2 if self.within == RACK else 1])

    def objects(self):
        found = []
        for host, pods in self.hosts.items():
            block, rack, _ = host.split("-")
            found.append(node(host, zone=block, rack=f"{block}-{rack}", extra={GPU: str(HOST_GPUS)}))
            for number, (size, is_movable) in enumerate(pods):
                name = f"{host}.{number}"
                made = replica(name, host, app=name, containers=gpus(size))
                found.append(made if is_movable else pod(name, on=host, containers=gpus(size)))
        rules = {"group": "train", "group-size": str(self.members), "within": self.within}
        return found + [pod(f"train-{n}", near=rules, containers=gpus(self.member_gpus)) for n in range(self.members)]


def random_state(seed):
    dice = random.Random(seed)
    per_rack, load = dice.choice((4, 4, 8)), dice.uniform(0.6, 0.92)
    sizes = dice.choice(((1, 1, 2, 2, 4), (1, 2, 4, 4, 8), (1, 2, 3, 4, 6), (2, 4, 4)))
    hosts = {f"{block}-{rack}-{n}": [] for block in "ab" for rack in range(3) for n in range(per_rack)}
    for _ in range(2000):
        used = {host: sum(size for size, _ in pods) for host, pods in hosts.items()}
        if sum(used.values()) >= load * HOST_GPUS * len(hosts):
            break
        host, size = dice.choice(list(hosts)), dice.choice(sizes)
        if used[host] + size <= HOST_GPUS:
            hosts[host].append((size, dice.random() > 0.08))
    within, member_gpus = dice.choice((RACK, RACK, ZONE)), dice.choice((8, 8, 8, 4))
    members = dice.randint(2, per_rack if within == RACK else per_rack + 2) * (HOST_GPUS // member_gpus)
    return State(hosts, members, member_gpus, within)


def fewest_moves(state):
    """None if there is no way. It may swap pods that could not move one at a time, so it is a lower bound."""
    model = cp_model.CpModel()
    sizes = sorted({size for pods in state.hosts.values() for size, _ in pods})
    chosen = {domain: model.new_bool_var(domain) for domain in map(state.domain, state.hosts)}
    model.add_exactly_one(chosen.values())
    leaving, arriving, members = {}, {}, []
    for host, pods in state.hosts.items():
        movable = Counter(size for size, is_movable in pods if is_movable)
        members.append(model.new_int_var(0, HOST_GPUS // state.member_gpus, ""))
        model.add(members[-1] <= HOST_GPUS // state.member_gpus * chosen[state.domain(host)])
        for size in sizes:
            leaving[host, size] = model.new_int_var(0, movable[size], "")
            arriving[host, size] = model.new_int_var(0, HOST_GPUS // size, "")
        change = sum(size * (arriving[host, size] - leaving[host, size]) for size in sizes)
        model.add(sum(size for size, _ in pods) + change + state.member_gpus * members[-1] <= HOST_GPUS)
    for size in sizes:
        model.add(sum(arriving[host, size] - leaving[host, size] for host in state.hosts) == 0)
    model.add(sum(members) == state.members)
    model.minimize(sum(leaving.values()))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_deterministic_time = 1, 60
    solver.parameters.linearization_level = 2
    status = solver.solve(model)
    assert status in (cp_model.OPTIMAL, cp_model.INFEASIBLE), "CP-SAT has proved nothing"
    return round(solver.objective_value) if status == cp_model.OPTIMAL else None


def check_moves(state, result):
    """By plain sums: each move fits at its step, and the group fits in one domain after the last."""
    pods = {f"default/{host}.{n}": (host, *each) for host, on in state.hosts.items() for n, each in enumerate(on)}
    free = {host: HOST_GPUS - sum(size for size, _ in on) for host, on in state.hosts.items()}
    for move in result.moves:
        host, size, is_movable = pods.pop(move.pod)
        assert is_movable and host == move.source != move.to and free[move.to] >= size, move
        free[host], free[move.to] = free[host] + size, free[move.to] - size
    assert len({state.domain(host) for host in result.room.nodes}) == 1
    assert sum(free[host] // state.member_gpus for host in result.room.nodes) >= state.members


def compare(first_seed):
    """For each state that needs moves and has a way: its seed, the fewest moves, ours or None, and our CPU seconds."""
    for seed in count(first_seed):
        state = random_state(seed)
        if fewest := fewest_moves(state):
            started = time.process_time()
            result = moves_for(state.objects(), "train")
            seconds = time.process_time() - started
            if result.room.fits:
                check_moves(state, result)
            yield seed, fewest, len(result.moves) if result.room.fits else None, seconds


if __name__ == "__main__":
    rows = []
    for row in islice(compare(int(sys.argv[1])), int(sys.argv[2])):
        rows.append(row)
        if row[1] != row[2]:
            print(f"seed {row[0]}: {row[2]} moves, against {row[1]}", flush=True)
    found = [row for row in rows if row[2] is not None]
    fewest, ours, seconds = sum(row[1] for row in found), sum(row[2] for row in found), [row[3] for row in rows]
    print(f"a way in {len(found)} of {len(rows)}; the fewest moves in {sum(row[1] == row[2] for row in rows)}")
    print(f"{ours} moves against {fewest}; CPU {sum(seconds) / len(rows):.2f} s a state, at most {max(seconds):.1f} s")
