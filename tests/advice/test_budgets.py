"""Budgets that no controller has seen, or whose pods a forecast changes. Each case also runs on the real controller."""

import json

import pytest

from tests.support.budget_cases import CASES
from tests.support.objects import budget, node, owned, pod, workload

NODES = [node("a"), node("b")]


def blocked(kubenear, objects):
    (scenario,) = json.loads(kubenear("whatif", "drain", "a", "-o", "json", objects=objects).stdout)["scenarios"]
    return {each["pod"].partition("/")[2]: each["detail"] for each in scenario["pods"] if each["outcome"] == "blocked"}


def findings(kubenear, objects):
    found = json.loads(kubenear("lint", "-o", "json", objects=objects).stdout)["findings"]
    return [each["message"] for each in found if each["rule"] == "budget-blocks-all"]


@pytest.mark.parametrize("name", CASES)
def test_lint_and_drain_agree_on_whether_a_budget_blocks(kubenear, name):
    objects, blocks = CASES[name]
    assert bool(blocked(kubenear, [*NODES, *objects])) == blocks
    assert bool(findings(kubenear, objects)) == blocks


def web(replicas):
    return workload("Deployment", "web", replicas=replicas)


def running(name, on):
    return owned(pod(name, {"app": "web", "pod-template-hash": "x"}, on=on), "ReplicaSet", "web-x")


@pytest.mark.parametrize(("on", "blocks"), [("b", True), ("a", False)])
@pytest.mark.parametrize("is_seen", [True, False])
def test_a_finished_jobs_pod_fails_the_sync_until_the_drain_deletes_it(kubenear, on, blocks, is_seen):
    done = owned(pod("migrate-x", {"app": "web"}, on=on), "Job", "migrate") | {"status": {"phase": "Succeeded"}}
    failed = {"conditions": [{"type": "DisruptionAllowed", "reason": "SyncFailed", "message": "jobs.batch"}]}
    guard = budget("web", "web", maxUnavailable=1) | ({"status": failed} if is_seen else {})
    found = blocked(kubenear, [*NODES, web(2), running("w0", "a"), running("w1", "b"), done, guard])
    assert list(found) == ["w0"] * blocks


def written(allowed, healthy, desired, expected):
    keys = "disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"
    return {"status": dict(zip(keys, (allowed, healthy, desired, expected), strict=True))}


def test_a_written_status_follows_the_replicas_that_a_file_adds(kubenear):
    pods = [running("w0", "a"), running("w1", "b")]
    tight = budget("web", "web", minAvailable=2) | written(0, 2, 2, 2)
    assert list(blocked(kubenear, [*NODES, *pods, tight, web(2)])) == ["w0"]
    assert not blocked(kubenear, [*NODES, *pods, tight, web(3)])

    # The third replica fits nowhere, and uses up what the budget allowed.
    loose = budget("web", "web", maxUnavailable=1) | written(1, 2, 1, 2)
    full = [node("a", pods="1"), node("b", pods="1")]
    assert not blocked(kubenear, [*full, *pods, loose, web(2)])
    assert list(blocked(kubenear, [*full, *pods, loose, web(3)])) == ["w0"]


def test_a_status_still_counts_the_pods_that_the_input_lacks(kubenear):
    guard = budget("web", "web", minAvailable=9) | written(1, 10, 9, 10)
    assert not blocked(kubenear, [*NODES, running("w0", "a"), running("w1", "a"), guard])


@pytest.mark.parametrize(
    ("annotations", "count"),
    [
        ({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded"}, 0),
        ({"helm.sh/hook": "test"}, 0),
        ({"helm.sh/hook": "pre-upgrade"}, 1),
    ],
)
def test_lint_reports_a_helm_hook_only_if_its_pod_stays(kubenear, annotations, count):
    hook = workload("Job", "migrate", pod("x", {"app": "web"}))
    hook["metadata"]["annotations"] = annotations
    assert len(findings(kubenear, [web(2), hook, budget("web", "web", maxUnavailable=1)])) == count


@pytest.mark.parametrize("kind", ["CronJob", "Job", "DaemonSet"])
def test_lint_names_the_workload_that_fails_the_sync(kubenear, kind):
    other = workload(kind, "other", pod("x", {"app": "web", "part": "other"}))
    (message,) = findings(kubenear, [web(2), other, budget("web", "web", minAvailable="10%")])
    assert f"{kind} other" in message
