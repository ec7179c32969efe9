"""The project's GitHub workflow, and the one that the manual offers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT

RECIPES = re.findall(r"^```yaml\n(name: .*?)^```$", (ROOT / "docs/ci.md").read_text(), re.MULTILINE | re.DOTALL)
WORKFLOWS = [path.read_text() for path in sorted((ROOT / ".github/workflows").iterdir())]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint, which .ci/run gets with micromamba")
@pytest.mark.parametrize("workflow", [*WORKFLOWS, *RECIPES], ids=lambda text: yaml.safe_load(text)["name"])
def test_actionlint_finds_nothing(workflow):
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("manifest", "status"), [("examples/taints.yaml", 0), ("docs/mistakes.yaml", 1), (None, 2)])
def test_the_recipe_passes_the_status_on_and_leaves_sarif_unless_lint_could_not_run(tmp_path, manifest, status):
    (step,) = [each for each in yaml.safe_load(RECIPES[0])["jobs"]["lint"]["steps"] if each.get("id") == "lint"]
    if manifest:
        (tmp_path / "manifests").mkdir()
        shutil.copy(ROOT / manifest, tmp_path / "manifests/app.yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"GITHUB_OUTPUT": str(tmp_path / "output"), "PATH": path}
    done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, (tmp_path / "output").read_text()) == (status, f"status={status}\n")
    if manifest:
        results = json.loads((tmp_path / "kubenear.sarif").read_text())["runs"][0]["results"]
        paths = {each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in results}
        assert paths == ({"manifests/app.yaml"} if status else set())


@pytest.mark.parametrize(("manifest", "status"), [("docs/change.yaml", 1), ("docs/mistakes.yaml", 2)])
def test_the_review_recipe_passes_the_status_on_and_writes_the_summary(tmp_path, manifest, status):
    (step,) = [each for each in yaml.safe_load(RECIPES[1])["jobs"]["diff"]["steps"] if each.get("id") == "review"]
    (tmp_path / "manifests").mkdir()
    shutil.copy(ROOT / manifest, tmp_path / "manifests/app.yaml")
    if status == 1:
        shutil.copy(ROOT / "docs/snapshot.json", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    summary = tmp_path / "summary.md"
    environment = os.environ | {"GITHUB_STEP_SUMMARY": str(summary), "RUNNER_TEMP": str(tmp_path), "PATH": path}
    done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, "**rollout-hangs**" in summary.read_text()) == (status, status == 1)
