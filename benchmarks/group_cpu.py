"""The CPU time to place one group of a stream on Lingjun, in this checkout and in another, side by side.

python -m benchmarks.group_cpu LINGJUN.csv OTHER_CHECKOUT
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks import measure

ROUNDS = 5

# It runs in each checkout, on that checkout's own benchmark. Only the plans that place their group are timed.
_METER = """
import sys, time
from benchmarks import groups, rivals

make_plan, seconds = rivals.make_plan, []

def timed(*arguments):
    started = time.process_time()
    plan = make_plan(*arguments)
    if plan.ok:
        seconds.append(time.process_time() - started)
    return plan

rivals.make_plan = timed
fabric = groups.lingjun(sys.argv[1])
stream = list(groups.stream(len(fabric.hosts), groups.GROUPS, int(sys.argv[2])))
groups.replay(fabric, rivals.Kubenear(fabric, False), stream)
print(1000 * sum(seconds[groups.WARM_UP :]) / len(seconds[groups.WARM_UP :]))
"""


def milliseconds(checkout, lingjun, seed):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(checkout / "src"), str(checkout)])}
    command = [sys.executable, "-c", _METER, str(lingjun), str(seed)]
    return float(subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main(lingjun, other):
    measure.header("Seed", "This checkout", "The other", "Ratio")
    ratios = []
    for seed in range(1, ROUNDS + 1):
        here, there = (milliseconds(checkout, lingjun, seed) for checkout in (Path(__file__).parents[1], other))
        ratios.append(here / there)
        measure.row(str(seed), f"{here:.2f} ms", f"{there:.2f} ms", f"{here / there:.2f}")
    print(f"\nThe median ratio is {median(ratios):.2f}.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(each).resolve() for each in sys.argv[1:]))
