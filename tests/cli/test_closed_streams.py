"""A command that is started with one of its standard streams closed."""

import json
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def run(arguments):
    command = ["sh", "-c", f'"$0" -m kubenear {arguments}', sys.executable]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_result_with_nowhere_to_go_is_an_error(output):
    done = run(f"plan -f examples/cluster.yaml -o {output} >&-")
    assert (done.returncode, done.stderr) == (2, "error: cannot write the result: standard output is closed\n")


def test_notes_with_nowhere_to_go_stay_out_of_the_result():
    done = run("plan -f examples/cluster.yaml --context unused -o json 2>&-")
    assert done.returncode == 0
    assert json.loads(done.stdout)
