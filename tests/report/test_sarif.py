"""`lint -o sarif`, held to what GitHub's "SARIF support for code scanning" requires."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from kubenear.report import sarif
from kubenear.results.lint import LintFinding, LintReport
from tests.support.objects import make, pod

POD = """apiVersion: v1
kind: Pod
metadata:
  name: NAME
spec:
  containers:
  - name: c
    resources:
      requests:
        memory: 64m
"""
SNAPSHOT = {"apiVersion": "scheduler.topology/v1alpha1", "kind": "Snapshot", "formatVersion": 1}
CARELESS = pod("p", tolerations=[{"operator": "Exists"}])


def accepted(data):
    """The results, after checking each property that GitHub marks as required, and each of its limits."""
    log = json.loads(data)
    assert log["$schema"] and log["version"] == "2.1.0" and len(gzip.compress(data, 1)) < 10_000_000
    (run,) = log["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert run["tool"]["driver"]["name"] and len(run["results"]) <= 25_000
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024 and 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert f"lint.kubenear/ignore: {rule['id']}" in rule["help"]["text"] and len(rule["properties"]["tags"]) <= 10
    for result in run["results"]:
        assert result["message"]["text"] and rules[result["ruleIndex"]]["id"] == result["ruleId"]
        (location,) = result["locations"]
        region = location["physicalLocation"]["region"]
        assert min(region[key] for key in ("startLine", "startColumn", "endLine", "endColumn")) >= 1
    alerts = {(place(each)[0], fingerprint(each)) for each in run["results"]}
    assert len(alerts) == len(run["results"])
    return run["results"]


def place(result):
    physical = result["locations"][0]["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def fingerprint(result):
    return result["partialFingerprints"]["primaryLocationLineHash"]


@pytest.fixture
def results(kubenear, tmp_path, monkeypatch):
    """Lints in a checkout of its own."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: accepted(kubenear("lint", "-o", "sarif", *arguments, **options).stdout_bytes)


@pytest.mark.parametrize("given", ["ü #1.yaml", "../apps/./ü #1.yaml", "{root}/apps/ü #1.yaml", "../link.yaml"])
def test_a_file_is_named_from_the_root_of_the_checkout(results, tmp_path, monkeypatch, given):
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps/ü #1.yaml").write_text(POD.replace("NAME", "p"))
    (tmp_path / "link.yaml").symlink_to("apps/ü #1.yaml")
    monkeypatch.chdir(tmp_path / "apps")
    assert list(map(place, results("-f", given.format(root=tmp_path)))) == [("apps/%C3%BC%20%231.yaml", 10)]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_region_is_the_whole_line(results, tmp_path, encoding, newline):
    (tmp_path / "a.yaml").write_text(POD.replace("NAME", "p"), encoding, newline=newline)
    (result,) = results("-f", "a.yaml")
    region = {"startLine": 10, "startColumn": 1, "endLine": 10, "endColumn": len("        memory: 64m") + 1}
    assert result["locations"][0]["physicalLocation"]["region"] == region


def test_standard_input_gets_a_plain_path(results):
    assert list(map(place, results("-f", "-", stdin=POD.replace("NAME", "p")))) == [("stdin", 10)]


def test_a_pipe_is_treated_as_standard_input():
    reading, writing = os.pipe()
    os.write(writing, POD.replace("NAME", "p").encode())
    os.close(writing)
    command = [sys.executable, "-m", "kubenear", "lint", "-o", "sarif", "-f", f"/dev/fd/{reading}"]
    done = subprocess.run(command, pass_fds=[reading], capture_output=True)
    os.close(reading)
    assert list(map(place, accepted(done.stdout))) == [("stdin", 10)]


def test_an_object_of_a_snapshot_is_named_by_its_kind_and_name(results, tmp_path):
    (tmp_path / "snapshot.json").write_text(json.dumps(SNAPSHOT | {"objects": [CARELESS]}))
    assert list(map(place, results("-f", "snapshot.json"))) == [("cluster/Pod/default/p", 1)]


def test_so_is_an_object_of_a_cluster(plane, results):
    plane.create(CARELESS)
    assert ("cluster/Pod/default/p", 1) in map(place, results("--kubeconfig", plane.kubeconfig))


def test_findings_without_a_file_go_to_the_one_that_is_given_and_stay_distinct(results, tmp_path):
    (tmp_path / "Chart.yaml").write_text("name: app\n")
    (tmp_path / "own.yaml").write_text(POD.replace("NAME", "own"))
    piped = "---\n".join(POD.replace("NAME", name) for name in "ab")
    found = results("-f", "-", "-f", "own.yaml", "--sarif-location", "Chart.yaml", stdin=piped)
    assert sorted(map(place, found)) == [("Chart.yaml", 1), ("Chart.yaml", 1), ("own.yaml", 10)]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [(("-osarif", "--sarif-location=no"), "does not exist"), (("--sarif-location=LICENSE",), "-o")],
)
def test_a_location_that_cannot_be_used_is_refused(kubenear, arguments, error):
    result = kubenear("lint", *arguments, objects=[CARELESS])
    assert result.exit_code == 2 and error in result.stderr


def test_a_fingerprint_outlives_edits_around_it_and_of_the_value(results, tmp_path):
    file = tmp_path / "a.yaml"
    file.write_text(POD.replace("NAME", "p"))
    (before,) = results("-f", file)
    file.write_text(POD.replace("NAME", "new") + "---\n" + POD.replace("NAME", "p").replace("64m", "128m"))
    new, after = results("-f", file)
    assert fingerprint(new) != fingerprint(before) == fingerprint(after)


def test_no_findings_make_a_log_that_closes_the_old_alerts(results):
    assert results(objects=[pod("p"), make("Namespace", "n")]) == []


def test_more_findings_than_github_takes_keep_the_errors_and_say_so():
    def finding(rule, severity, number):
        return LintFinding(rule, severity, f"Pod/default/p{number // 2}", None, None, "it is wrong", "mend it", None)

    findings = [finding("tolerates-cordon", "warning", number) for number in range(25_000)]
    report = LintReport(findings=(*findings, finding("no-node-fits", "error", 0)), skipped=(), suppressed=0, objects=1)
    data = sarif.lint_sarif(report)
    assert [each["level"] for each in accepted(data)].count("error") == 1
    assert b"25,000 of the 25,001 findings" in data


def test_the_command_warns_of_findings_that_are_left_out(kubenear, monkeypatch):
    monkeypatch.setattr(sarif, "MOST_RESULTS", 1)
    result = kubenear("lint", "-o", "sarif", objects=[CARELESS, pod("q", tolerations=[{"operator": "Exists"}])])
    assert "warning: the SARIF has 1 of the 2 findings" in result.stderr
