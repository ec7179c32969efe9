"""Timing a whole `kubenear` process from outside."""

import json
import subprocess
import sys
from dataclasses import dataclass

from tests.support.objects import as_list

# A child's peak memory starts at its parent's size, so a small process in between does the measuring.
_METER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "wb")).pid, 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss)
"""


@dataclass
class Cost:
    seconds: float
    mebibytes: float


def save(objects, path):
    path.write_text(json.dumps(as_list(objects)))
    return path


def cost_of(command, output):
    report = subprocess.run(
        [sys.executable, "-c", _METER, output, *command], capture_output=True, text=True, check=True
    )
    status, seconds, peak = report.stdout.split()
    if int(status) not in (0, 1):
        sys.exit(f"{command} failed:\n{report.stderr}")
    return Cost(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10))


def plan(path, *flags):
    """The cost of `kubenear plan -o json`, and the placements that it printed."""
    output = path.with_suffix(".plan")
    cost = cost_of([sys.executable, "-m", "kubenear", "plan", "-f", path, "-o", "json", *flags], output)
    return cost, json.loads(output.read_text())["pods"]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
