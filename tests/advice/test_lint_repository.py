"""`lint` of a repository: which files it takes, which it takes together, and what gates a check."""

import json

import pytest
import yaml

from tests.support.objects import budget, container, make, node, pod, workload

WEB = workload("Deployment", "web", replicas=1)
TINY = workload("Deployment", "tiny", pod("x", containers=[container(memory="64m")]))
CARELESS = pod("careless", tolerations=[{"operator": "Exists"}])
SCALE = make("Deployment", "web", spec={"replicas": 3})
STRICT = budget("web", "web", minAvailable=1)


@pytest.fixture
def write(kubenear, tmp_path, monkeypatch):
    """Writes files into the working directory. Each is text, one document or a tuple of them."""
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            documents = content if isinstance(content, tuple) else [content]
            (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump_all(documents))

    return run


@pytest.fixture
def lint(kubenear, write):
    """The file and the rule of each finding in the working directory, and the command's result."""

    def run(*flags, **options):
        result = kubenear("lint", "-R", "-f", ".", "-o", "json", *flags, **options)
        assert result.exit_code in (0, 1), result.stderr
        return [(each["file"], each["rule"]) for each in json.loads(result.stdout)["findings"]], result

    return run


NOT_MANIFESTS = {
    "3 chart sources": {
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "c"},
        "chart/values.yaml": {"kind": "Deployment"},
        "chart/templates/web.yaml": "apiVersion: v1\nkind: Pod\n{{- if .Values.x }}\n",
    },
    "1 Kustomize patch: prod/budget.yaml": {
        "prod/kustomization.yaml": {"patches": [{"path": "budget.yaml"}]},
        "prod/budget.yaml": make("PodDisruptionBudget", "web", spec={"minAvailable": 2}),
    },
    "1 Kustomize patch: prod/scale.yaml": {"prod/scale.yaml": SCALE},
    "1 Kustomize patch: patches/db.yaml": {"patches/db.yaml": make("StatefulSet", "db", spec={"replicas": 3})},
    "1 Kustomize patch: ops.yaml": {"ops.yaml": [{"op": "remove", "path": "/spec/replicas"}]},
    "1 template": {"ansible/web.yml": "apiVersion: v1\nkind: Pod\n{% if x %}\n"},
    "2 files": {"tsconfig.json": '{"a": /* b */ [}', "grafana.yaml": {"apiVersion": 1, "datasources": []}},
}


@pytest.mark.parametrize(("note", "files"), NOT_MANIFESTS.items(), ids=NOT_MANIFESTS)
def test_what_is_no_manifest_is_skipped_with_a_note_and_the_rest_is_linted(write, lint, note, files):
    write({"base/app.yaml": (WEB, TINY), **files})
    found, result = lint()
    assert found == [("base/app.yaml", "memory-in-millibytes")]
    assert f"note: skipped {note}" in result.stderr


def test_a_broken_manifest_is_not_taken_for_a_patch_or_another_file(write, lint, kubenear):
    write({"dispatch/web.yaml": SCALE, "Chart.yaml": "name: c", "deploy/tiny.yaml": TINY})
    assert {file for file, _ in lint()[0]} == {"dispatch/web.yaml", "deploy/tiny.yaml"}
    write({"broken.yaml": "apiVersion: v1\nsummary: '{{ $value }} failed'\nkind: [\n"})
    assert kubenear("lint", "-R", "-f", ".").exit_code == 2


def test_a_run_that_is_left_with_no_file_does_not_pass(write, kubenear):
    write(NOT_MANIFESTS["3 chart sources"])
    result = kubenear("lint", "-R", "-f", "chart")
    assert result.exit_code == 2
    assert "helm template" in result.stderr


def test_directories_with_the_same_objects_are_linted_apart_beside_what_they_share(write, lint):
    quota = make("ResourceQuota", "team", spec={"hard": {"pods": "4"}})
    larger = workload("Deployment", "web", replicas=5)
    write({"common/a.yaml": (quota, CARELESS), "dev/a.yaml": (WEB, STRICT), "prod/a.yaml": (larger, STRICT)})
    found, result = lint(objects=[node("n")])
    expected = [
        ("common/a.yaml", "tolerates-cordon"),
        ("dev/a.yaml", "budget-blocks-all"),
        ("prod/a.yaml", "not-created"),
    ]
    assert found == expected
    assert (json.loads(result.stdout)["objects"], json.loads(result.stdout)["skipped"]) == (5, [])


def test_an_object_that_one_directory_defines_twice_is_an_error(write, lint):
    write({"a.yaml": WEB, "b.yaml": WEB})
    assert lint()[0] == [("b.yaml", "invalid-field")]


@pytest.mark.parametrize(
    ("overlay", "undecided"),
    [
        ({"patches": [{"path": "scale.yaml"}]}, 1),
        ({"replicas": [{"name": "web", "count": 3}]}, 1),
        ({"images": [{"name": "app", "newTag": "2"}]}, 0),
    ],
)
def test_a_finding_that_an_overlay_may_put_right_is_undecided(write, lint, overlay, undecided):
    write({"base/kustomization.yaml": {"resources": ["a.yaml"]}, "base/a.yaml": (WEB, STRICT, TINY)})
    write({"prod/kustomization.yaml": {"resources": ["../base"], **overlay}, "prod/scale.yaml": SCALE})
    found, result = lint()
    assert [rule for _, rule in found] == ["budget-blocks-all", "memory-in-millibytes"][undecided:]
    assert json.loads(result.stdout)["undecided"] == result.stderr.count("Kustomize may change replicas") == undecided


def test_a_variable_is_no_mistake_until_the_file_is_named_as_final(write, lint, kubenear):
    write({"web.yaml": workload("Deployment", "web", replicas="${REPLICAS}")})
    assert lint()[0] == []
    assert kubenear("lint", "-f", "web.yaml").exit_code == 1


@pytest.mark.parametrize(
    "pattern", ["old", "old/", "apps/old", "./apps/old", "**/old/**", "*/old/*", "t*.yaml", "{}/apps/o*"]
)
@pytest.mark.parametrize("given", [".", "apps", "{}"])
def test_exclude_takes_a_name_a_path_or_a_glob(write, kubenear, tmp_path, pattern, given):
    write({"apps/old/tiny.yaml": TINY, "apps/gold/web.yaml": WEB})
    result = kubenear("lint", "-R", "-f", given.format(tmp_path), "--exclude", pattern.format(tmp_path))
    assert result.stdout.startswith("No findings in 1 object")


def test_a_pattern_that_matches_nothing_and_an_unknown_rule_are_told(write, lint, kubenear):
    write({"web.yaml": WEB})
    assert '"vendr" matches no file' in lint("--exclude", "vendr")[1].stderr
    result = kubenear("lint", "-f", ".", "--disable", "tolerates-cordn")
    assert result.exit_code == 2
    assert "did you mean tolerates-cordon?" in result.stderr


@pytest.mark.parametrize(
    ("flags", "count", "status"),
    [
        ("--fail-on error", 2, 1),
        ("--fail-on never", 2, 0),
        ("--disable memory-in-millibytes", 1, 1),
        ("--disable memory-in-millibytes --fail-on error", 1, 0),
        ("--disable memory-in-millibytes,tolerates-cordon", 0, 0),
    ],
)
def test_disable_hides_findings_and_fail_on_only_sets_the_status(write, lint, flags, count, status):
    write({"a.yaml": (TINY, CARELESS)})
    found, result = lint(*flags.split())
    assert (len(found), result.exit_code) == (count, status)


@pytest.mark.parametrize("form", ["own", "json", "sarif"])
def test_a_baseline_excuses_its_findings_wherever_they_move_and_no_others(write, lint, kubenear, form):
    write({"a.yaml": (TINY, CARELESS)})
    if form == "own":
        assert lint("--write-baseline", "known.json")[1].exit_code == 0
    else:
        write({"known.json": kubenear("lint", "-f", "a.yaml", "-o", form).stdout})
    found, result = lint("--baseline", "known.json")
    assert (found, result.exit_code, result.stderr, json.loads(result.stdout)["in_baseline"]) == ([], 0, "", 2)

    twice = [container("first"), container("second", memory="64m"), container("third", memory="1m")]
    write({"a.yaml": WEB, "b.yaml": workload("Deployment", "tiny", pod("x", containers=twice))})
    found, result = lint("--baseline", "known.json")
    assert (found, result.exit_code) == ([("b.yaml", "memory-in-millibytes")], 1)
    assert "did not find 1 of its 2 findings" in result.stderr
    (run,) = json.loads(kubenear("lint", "-f", ".", "--baseline", "known.json", "-o", "sarif").stdout)["runs"]
    assert len(run["results"]) == 1


@pytest.mark.parametrize("text", ["", "[]", "{", '{"findings": [{"object": "x"}]}', '{"runs": []}'])
def test_a_file_that_is_no_baseline_stops_the_command(write, kubenear, text):
    write({"web.yaml": WEB, "known.json": text})
    result = kubenear("lint", "-f", "web.yaml", "--baseline", "known.json")
    assert result.exit_code == 2
    assert result.stderr.startswith("error: known.json: ")
