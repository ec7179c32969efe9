"""`diff` on snapshots. tests/cluster/test_diff.py holds it to the real controllers."""

import json

import pytest

from kubenear.results.diff import RegressionKind
from tests.support.objects import ZONE, apart, budget, container, make, mounting, node, pod, workload, zonal_volume
from tests.support.running import running, snapshot_of

NODES = [node(f"n{index}", zone=zone) for index, zone in enumerate("abc")]
ALL = "n0", "n1", "n2"
HIGH = make("PriorityClass", "high", value=100)
PLACEMENT_ONLY = "--ignore", "drain,outage"


def app(kind="Deployment", name="web", replicas=3, cpu="1", image="app:1", top=None, **spec):
    sized = {} if replicas is None or kind in ("DaemonSet", "Job", "CronJob") else {"replicas": replicas}
    spec.setdefault("containers", [container(image=image, cpu=cpu)])
    return workload(kind, name, pod(name, **spec), **sized, **(top or {}))


def rolling(key="strategy", **limits):
    return {key: {"rollingUpdate": limits}}


def quota(**hard):
    return make("ResourceQuota", "team", spec={"hard": hard})


@pytest.fixture
def ask(kubenear, tmp_path):
    def run(cluster, files, *flags, command="diff"):
        (tmp_path / "snapshot.json").write_text(snapshot_of([*NODES, *cluster]))
        return kubenear(command, "-f", tmp_path / "snapshot.json", *flags, objects=files)

    return run


@pytest.fixture
def review(ask):
    """Gives wanted, before and after by name; each regression's summary by name and kind; and the notes."""

    def run(cluster, files, *flags):
        result = ask(cluster, files, "-o", "json", *flags)
        found = json.loads(result.stdout)
        assert result.exit_code == bool(found["regressions"])
        counts = {it["object"].split("/")[2]: (it["wanted"], it["before"], it["after"]) for it in found["workloads"]}
        worse = {(it["object"].split("/")[2], it["kind"]): it["summary"] for it in found["regressions"]}
        return counts, worse, " ".join(each["summary"] for each in found["notes"])

    return run


PARALLEL = {"podManagementPolicy": "Parallel"}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
CHANGES = {
    "a new image rolls out": (app(), app(image="app:2"), (3, 3, 3), None),
    "a template that fits nowhere hangs, and the old pods stay": (app(), app(cpu="5"), (3, 3, 3), "rollout-hangs"),
    "maxUnavailable gives up old pods for nothing": (
        app(),
        app(cpu="5", top=rolling(maxUnavailable=2)),
        (3, 3, 1),
        "rollout-hangs",
    ),
    "Recreate gives up all": (app(), app(cpu="5", top={"strategy": {"type": "Recreate"}}), (3, 3, 0), "not-placed"),
    "the surge pod has no node": (
        app(affinity=apart("web")),
        app(affinity=apart("web"), image="app:2"),
        (3, 3, 3),
        "rollout-hangs",
    ),
    "more replicas are no rollout": (app(cpu="2"), app(cpu="2", replicas=7), (7, 3, 6), "not-placed"),
    "fewer replicas are no regression": (app(), app(replicas=2), (2, 3, 2), None),
    "replicas that are left out stay": (app(), app(replicas=None, image="app:2"), (3, 3, 3), None),
    "the old ReplicaSet is scaled up first": (app(), app(replicas=8, cpu="5"), (8, 3, 6), "rollout-hangs"),
    "a paused Deployment keeps its pods": (app(), app(cpu="5", top={"paused": True}), (3, 3, 3), None),
    "a ReplicaSet keeps its pods": (app("ReplicaSet"), app("ReplicaSet", cpu="5"), (3, 3, 3), None),
    "a StatefulSet loses one pod": (app("StatefulSet"), app("StatefulSet", cpu="5"), (3, 3, 2), "rollout-hangs"),
    "so does a parallel one": (
        app("StatefulSet", top=PARALLEL),
        app("StatefulSet", cpu="5", top=PARALLEL),
        (3, 3, 2),
        "rollout-hangs",
    ),
    "a StatefulSet needs no spare room": (
        app("StatefulSet", cpu="3"),
        app("StatefulSet", cpu="4"),
        (3, 3, 3),
        None,
    ),
    "a partition stops the update": (
        app("StatefulSet"),
        app("StatefulSet", cpu="5", top=rolling("updateStrategy", partition=2)),
        (3, 3, 2),
        "not-placed",
    ),
    "OnDelete replaces nothing": (app("StatefulSet"), app("StatefulSet", cpu="5", top=ON_DELETE), (3, 3, 3), None),
    "a DaemonSet loses one node": (app("DaemonSet"), app("DaemonSet", cpu="5"), (3, 3, 2), "rollout-hangs"),
    "its maxUnavailable rounds up": (
        app("DaemonSet"),
        app("DaemonSet", cpu="5", top=rolling("updateStrategy", maxUnavailable="50%")),
        (3, 3, 1),
        "rollout-hangs",
    ),
    "its surge pod must fit beside the old one": (
        app("DaemonSet", cpu="3"),
        app("DaemonSet", cpu="2", top=rolling("updateStrategy", maxSurge=1, maxUnavailable=0)),
        (3, 3, 3),
        "rollout-hangs",
    ),
    "it leaves the nodes that it no longer selects": (
        app("DaemonSet"),
        app("DaemonSet", nodeSelector={ZONE: "a"}),
        (1, 3, 1),
        None,
    ),
    "a misspelt scheduler places nothing": (app(), app(schedulerName="default-schedular"), (3, 3, 3), "rollout-hangs"),
    "a selector cannot change": (app(), app(labels={"app": "www"}), (3, 3, 3), "not-created"),
}


@pytest.mark.parametrize(("old", "new", "counts", "kind"), CHANGES.values(), ids=CHANGES)
def test_a_change_to_a_running_workload(review, old, new, counts, kind):
    found, worse, _ = review(running(old, *ALL), [new], *PLACEMENT_ONLY)
    assert (found, list(worse)) == ({"web": counts}, [("web", kind)] if kind else [])


def test_what_is_wrong_already_is_no_regression(review):
    short, blocking = app(replicas=4, affinity=apart("web")), budget("web", "web", minAvailable=4)
    others = [*running(app(name="theirs", replicas=1, cpu="9"), None), pod("stray", cpu="9", namespace="other")]
    counts, worse, notes = review([*running(short, *ALL, None), blocking, *others], [short, blocking])
    assert (counts, worse) == ({"web": (4, 3, 3)}, {})
    assert "it lacks 1 pod, as it does without this change" in notes


def test_unchanged_jobs_and_pods_make_nothing(review):
    job, cron, bare = app("Job", "once", cpu="9"), app("CronJob", "nightly", cpu="9"), pod("bare", cpu="4")
    done = job | {"status": {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}}
    counts, worse, _ = review([done, cron, pod("bare", cpu="4", on="n0")], [job, cron, bare])
    assert (counts, worse) == ({"once": (0, 0, 0), "nightly": (0, 0, 0), "bare": (1, 1, 1)}, {})


def test_a_cron_job_s_next_run_is_compared_with_its_last(review):
    def worse(old_cpu, **new):
        return list(review([app("CronJob", cpu=old_cpu)], [app("CronJob", **new)], *PLACEMENT_ONLY)[1])

    assert worse("1", cpu="9") == [("web", "not-placed")]
    assert worse("9", cpu="9", image="app:2") == []


def test_a_rollout_that_hangs_now_ends_once_the_strategy_allows(review):
    stuck = app(affinity=apart("web"), image="app:2")
    cluster = [*running(app(affinity=apart("web")), *ALL)[1:], *running(stuck, None, revision="v2")]
    assert review(cluster, [stuck])[1] == {}
    assert "its rollout hangs, as it does without this change" in review(cluster, [stuck])[2]
    freed = app(affinity=apart("web"), image="app:2", top=rolling(maxUnavailable=1))
    assert review(cluster, [freed]) == review(cluster, [app(affinity=apart("web"))]) == ({"web": (3, 3, 3)}, {}, "")


def test_a_daemon_set_gives_up_the_surge_pod_of_an_update_that_is_superseded(review):
    daemon_set, *pods = running(app("DaemonSet"), *ALL, "n0")
    assert review([daemon_set, *pods], [app("DaemonSet", image="app:3")])[:2] == ({"web": (3, 4, 3)}, {})


def test_a_new_config_map_name_starts_a_rollout(review):
    def using(name):
        return app(affinity=apart("web"), containers=[container() | {"envFrom": [{"configMapRef": {"name": name}}]}])

    assert review(running(using("env-a1"), *ALL), [using("env-a1")])[1] == {}
    assert list(review(running(using("env-a1"), *ALL), [using("env-b2")])[1]) == [("web", "rollout-hangs")]


def test_a_quota_refuses_the_surge_pod_and_more_replicas(review):
    cluster = [*running(app(), *ALL), quota(**{"requests.cpu": "3"})]
    assert "ResourceQuota team" in review(cluster, [app(image="app:2")])[1]["web", "rollout-hangs"]
    assert review(cluster, [app(image="app:2", top=rolling(maxUnavailable=1))])[1] == {}
    assert review(cluster, [app(image="app:2"), quota(**{"requests.cpu": "4"})])[1] == {}
    assert review(cluster, [app(replicas=5)])[1]["web", "not-created"].startswith("2 of 5 pods would not be created")


def test_a_single_node_disk_hangs_a_rolling_update_and_not_recreate(review):
    volume, claim = zonal_volume("data", "a")
    cluster = [node("n3", zone="a"), volume, claim, *running(app(replicas=1, volumes=mounting("data")), "n0")]
    new = {"replicas": 1, "volumes": mounting("data"), "image": "app:2"}
    counts, worse, _ = review(cluster, [app(**new)])
    assert counts == {"web": (1, 1, 2)}
    assert "use strategy Recreate" in worse["web", "rollout-hangs"]
    assert review(cluster, [app(**new, top={"strategy": {"type": "Recreate"}})])[1] == {}


def test_an_ordered_stateful_set_waits_for_its_pending_pod_even_once_the_template_is_mended(review):
    cluster = running(app("StatefulSet", cpu="5"), None)
    assert (
        "waits for web-0, which is Pending already" in review(cluster, [app("StatefulSet")])[1]["web", "rollout-hangs"]
    )


def test_an_eviction_names_both_sides(review):
    agent = app("DaemonSet", "agent", cpu="2", priorityClassName="high")
    counts, worse, _ = review([HIGH, *running(app(cpu="3"), *ALL)], [agent])
    assert counts == {"agent": (3, 0, 3), "web": (3, 3, 0)}
    assert set(worse) == {("agent", "eviction"), ("web", "not-placed")}
    assert "3 running pods of lower priority, of Deployment/default/web" in worse["agent", "eviction"]


def test_another_team_s_pending_pod_takes_the_room_that_an_old_pod_leaves(review):
    cluster = [*running(app(cpu="3"), *ALL), *running(app(name="theirs", replicas=1, cpu="3"), None)]
    new = app(cpu="3", image="app:2", top={"strategy": {"type": "Recreate"}})
    counts, worse, _ = review(cluster, [new], *PLACEMENT_ONLY)
    assert (counts, list(worse)) == ({"web": (3, 3, 2), "theirs": (1, 0, 1)}, [("web", "not-placed")])


def test_workloads_of_one_name_keep_their_pods_apart(ask):
    found = json.loads(ask([], [app(kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")], "-o", "json").stdout)
    assert [(each["wanted"], each["after"]) for each in found["workloads"]] == [(3, 3)] * 3


def test_a_node_or_a_volume_that_would_come_is_no_regression(review):
    counts, worse, notes = review(running(app(cpu="3"), *ALL), [app(cpu="3", replicas=4)], "--add-nodes-like=n0")
    assert (counts, worse) == ({"web": (4, 3, 3)}, {})
    assert "no node yet for 1 pod" in notes
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "now", "resources": {"requests": {"storage": "1Gi"}}}
    database = app("StatefulSet", top={"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": disk}]})
    assert review([make("StorageClass", "now", provisioner="a.io")], [database])[:2] == ({"web": (3, 0, 3)}, {})


def test_a_gated_pod_is_not_judged(review):
    _, worse, notes = review([], [app(schedulingGates=[{"name": "a.io/queue"}])])
    assert worse == {}
    assert "cannot tell whether there is a node for 3 pods" in notes


def test_a_drain_that_becomes_blocked(review):
    cluster = [*running(app(), *ALL), budget("web", "web", minAvailable=2)]
    assert "would block a drain of" in review(cluster, [app(replicas=2)])[1]["web", "drain"]
    assert list(review(cluster, [budget("web", "web", maxUnavailable=0)])[1]) == [("web", "drain")]
    assert review(cluster, [app(replicas=2)], "--ignore=drain")[1] == {}


def test_an_outage_that_is_no_longer_survived(review):
    cluster = [node("n3", zone="a"), *running(app(replicas=2), "n0", "n1")]
    _, worse, _ = review(cluster, [app(replicas=2, nodeSelector={ZONE: "a"})])
    assert list(worse) == [("web", "outage")]
    assert "zone a " in worse["web", "outage"]
    assert "go down with it" in review(cluster, [app(replicas=1)])[2]


def test_using_up_the_spare_room_is_a_regression_only_if_there_was_enough(review):
    assert ("web", "drain") in review(running(app(cpu="2"), *ALL), [app(cpu="2", replicas=6)])[1]
    assert review(running(app(cpu="3"), *ALL), [app(name="small", cpu="1")])[1] == {}


def test_a_new_workload_is_blamed_for_the_room_that_it_takes_and_not_for_its_own_rules(review):
    assert set(review([], [app(cpu="3")])[1]) == {("web", "drain"), ("web", "outage")}
    assert review([], [app(affinity=apart("web"))])[1] == {}
    assert review([], [app(replicas=1, nodeSelector={ZONE: "a"})])[1] == {}


def test_a_template_that_sets_node_name_is_left_to_the_kubelet(review):
    _, worse, _ = review([], [app(cpu="3", replicas=2, on="n0")], *PLACEMENT_ONLY)
    assert "1 of 2 pods would not start: nodeName n0" in worse["web", "not-started"]


def test_replicas_that_change_during_a_rollout_are_shared_out_among_its_replica_sets(review):
    cluster = [*running(app(), *ALL)[1:], *running(app(cpu="5"), None, revision="v2")]
    assert review(cluster, [app(cpu="5", replicas=6)], *PLACEMENT_ONLY)[0] == {"web": (6, 3, 5)}


def test_lowering_the_partition_goes_on_with_the_update(review):
    def at(partition):
        return app("StatefulSet", cpu="5", top=rolling("updateStrategy", partition=partition))

    cluster = [at(3), *running(app("StatefulSet"), *ALL)[1:]]
    assert review(cluster, [at(3)])[:2] == ({"web": (3, 3, 3)}, {})
    counts, worse, _ = review(cluster, [at(0)])
    assert (counts, list(worse)) == ({"web": (3, 3, 2)}, [("web", "rollout-hangs")])


def test_markdown_keeps_the_input_s_text_as_text(ask):
    text = ask([], [app(nodeSelector={"a.io/b_c": "d_e"}), app(name="ok")], "-o", "markdown").stdout
    assert "| `Deployment/default/ok` | new | 3 | 0 | 3 |" in text
    assert "`a.io/b_c" in text
    hostile = ask([], [app(schedulerName="@all|<b>`[x](y)")], "-o", "markdown").stdout
    assert '`` "@all|<b>`[x](y)" ``' in hostile


def test_it_needs_files_and_a_cluster(kubenear):
    assert kubenear("diff").exit_code == 2
    result = kubenear("diff", objects=[*NODES, app()])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "kubenear snapshot" in result.stderr


def test_every_kind_can_be_ignored_and_nothing_else(ask):
    assert ask([], [app(cpu="9")], "--ignore", ",".join(RegressionKind)).exit_code == 0
    assert ask([], [app()], "--ignore", "drains").exit_code == 2


LINTED = {
    "more replicas": (app(cpu="2"), app(cpu="2", replicas=7), "replicas-do-not-fit", "only 6 of 7 replicas fit"),
    "a StatefulSet": (app("StatefulSet"), app("StatefulSet", cpu="4"), "rollout-deadlock", "stops at web-2"),
    "a DaemonSet": (app("DaemonSet"), app("DaemonSet", cpu="4"), "rollout-deadlock", "even with the old one gone"),
}


@pytest.mark.parametrize(("old", "new", "rule", "words"), LINTED.values(), ids=LINTED)
def test_lint_follows_the_same_controllers(ask, old, new, rule, words):
    cluster = [*running(old, *ALL), *running(app("DaemonSet", "agent", cpu="0" if "fit" in rule else "1"), *ALL)]
    (finding,) = json.loads(ask(cluster, [new], "-o", "json", command="lint").stdout)["findings"]
    assert finding["rule"] == rule
    assert words in finding["message"]


def test_lint_counts_the_surge_pod_in_the_quota_and_follows_the_disk(kubenear):
    def fixes(*objects):
        found = json.loads(kubenear("lint", "-o", "json", objects=[*NODES, *objects]).stdout)["findings"]
        return [each["fix"] for each in found]

    assert ["maxUnavailable: 1, or leave room" in each for each in fixes(app(), quota(pods="3"))] == [True]
    assert fixes(app(), quota(pods="4")) == []
    wiki = app(replicas=1, volumes=mounting("data")), *zonal_volume("data", "a")
    assert fixes(*wiki) == []
    assert ["Recreate" in each for each in fixes(*wiki, node("n3", zone="a"))] == [True]


@pytest.mark.parametrize(
    ("top", "outcome"), [(ON_DELETE, "pending"), (rolling("updateStrategy", partition=3), "moves")]
)
def test_a_drained_pod_gets_the_template_that_its_stateful_set_has_for_its_ordinal(kubenear, top, outcome):
    cluster = [*NODES, app("StatefulSet", cpu="5", top=top), *running(app("StatefulSet"), *ALL)[1:]]
    result = kubenear("whatif", "drain", "n2", "-o", "json", "-f", "-", stdin=snapshot_of(cluster))
    assert [each["outcome"] for each in json.loads(result.stdout)["scenarios"][0]["pods"]] == [outcome]
