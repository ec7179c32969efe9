"""A group's search in a process of its own, under `kubenear run` with a real API server."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.cluster.test_groups import member, racks, racks_of
from tests.support.control_plane import until
from tests.support.live import Running, bound, ours, waiting
from tests.support.objects import node, pod

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux searches in another process")

# Every group is searched for apart, and each search stops itself until the test lets it go on.
PAUSING = """
import os, runpy, signal
from kubenear.control import group_search

def answer(self, group, real=group_search.GroupSearches.answer):
    os.kill(os.getpid(), signal.SIGSTOP)
    return real(self, group)

group_search._FIRST_TRY_STEPS, group_search.GroupSearches.answer = 0, answer
runpy.run_module("kubenear", run_name="__main__")
"""


def paused_search(running, number):
    """The process id of the scheduler's search of that number, once it has stopped."""
    pid = until(lambda: re.findall(r"in process (\d+)", running.log)[number:], "a search")[0]
    until(lambda: "(stopped)" in Path(f"/proc/{pid}/status").read_text(), "the search to stop")
    return int(pid)


def test_pods_and_probes_go_on_during_a_search_whose_death_fails_only_its_group(plane, tmp_path):
    plane.create(*racks(a=2), node("small", cpu="100m"), member("g0", 2, "g"), member("g1", 2, "g"))
    running = Running(plane.kubeconfig, tmp_path / "log", "run", "--leader-elect=false", program=("-c", PAUSING))
    try:
        first = paused_search(running, 0)
        plane.create(ours("plain"))
        bound(plane, pod("plain"))
        assert running.ask("/healthz")[0] == 200

        os.kill(first, signal.SIGKILL)
        assert waiting(plane, pod("g0"), "ended with status -9 and no answer")["reason"] == "SchedulerError"

        os.kill(paused_search(running, 1), signal.SIGCONT)
        assert racks_of(bound(plane, pod(name)) for name in ("g0", "g1")) == {"a": 2}

        plane.create(*racks(b=2))
        plane.create(member("h0", 2, "h"), member("h1", 2, "h"))
        last = paused_search(running, 2)
    finally:
        status = running.stop()
    assert (status, Path(f"/proc/{last}").exists()) == (0, False)
