"""The CPU time to place one group of a stream on Lingjun, in this checkout and in another, side by side.

python -m benchmarks.group_cpu LINGJUN.csv OTHER_CHECKOUT
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import mean, median
from subprocess import PIPE

from benchmarks import measure

SEEDS, GROUPS_IN_A_TURN = 5, 10

# It runs in each checkout, on that checkout's own benchmark. Only the plans that place their group are timed.
_METER = """
import sys, time
from benchmarks import groups, rivals

lingjun, seed, groups_in_a_turn = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
make_plan, seconds = rivals.make_plan, []

def timed(*arguments):
    started = time.process_time()
    plan = make_plan(*arguments)
    if plan.ok:
        seconds.append(time.process_time() - started)
        if len(seconds) > groups.WARM_UP and len(seconds) % groups_in_a_turn == 0:
            print(1000 * sum(seconds[-groups_in_a_turn:]) / groups_in_a_turn, flush=True)
            input()
    return plan

rivals.make_plan = timed
fabric = groups.lingjun(lingjun)
input()
groups.replay(fabric, rivals.Kubenear(fabric, False), list(groups.stream(len(fabric.hosts), groups.GROUPS, seed)))
"""


def start_meter(checkout, lingjun, seed):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(checkout / "src"), str(checkout)])}
    command = [sys.executable, "-c", _METER, str(lingjun), str(seed), str(GROUPS_IN_A_TURN)]
    return subprocess.Popen(command, cwd=checkout, env=environment, stdin=PIPE, stdout=PIPE, text=True)


def milliseconds(checkouts, lingjun, seed):
    """The mean for a group in each checkout. They take short turns, so that other work on the machine slows both."""
    meters = [start_meter(checkout, lingjun, seed) for checkout in checkouts]
    turns = []
    while True:
        lines = []
        for meter in meters:
            print(file=meter.stdin, flush=True)
            lines.append(meter.stdout.readline())
        if not all(lines):
            break
        turns.append([float(line) for line in lines])
    for meter in meters:
        meter.communicate()
    if any(meter.returncode for meter in meters):
        sys.exit("a checkout could not replay the stream")
    return [mean(column) for column in zip(*turns, strict=True)]


def main(lingjun, other):
    measure.header("Seed", "This checkout", "The other", "Ratio")
    ratios = []
    for seed in range(1, SEEDS + 1):
        here, there = milliseconds([Path(__file__).parents[1], other], lingjun, seed)
        ratios.append(here / there)
        measure.row(str(seed), f"{here:.2f} ms", f"{there:.2f} ms", f"{here / there:.2f}")
    print(f"\nThe median ratio is {median(ratios):.2f}.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(each).resolve() for each in sys.argv[1:]))
