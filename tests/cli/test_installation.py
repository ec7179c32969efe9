"""The package as a user gets it: in a new environment, away from the sources."""

import os
import shutil
import subprocess
import sys

from tests.conftest import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_installs_both_commands(tmp_path, plane):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env/bin"
    run(programs / "pip", "install", "--no-compile", *(tmp_path / "dist").glob("*.whl"))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    arguments = "plan", "-f", "examples/cluster.yaml", "-f", "examples/node-selector.yaml"
    environment = os.environ | {"PATH": str(programs)}
    for command in ([programs / "kubenear"], [plane.programs / "kubectl", "near"]):
        assert "default/ledger  b1" in run(*command, *arguments, cwd=tmp_path, env=environment)
    assert list((tmp_path / "env").glob("lib/*/site-packages/kubenear/py.typed"))
