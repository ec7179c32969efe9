"""`explain -A` shares causes between pods that are alike. It has to give each pod the cause that `explain` gives it."""

import json
from collections import Counter

from msgspec.structs import replace

from kubenear.advice.backlog import backlog_of
from kubenear.advice.explaining import advise
from kubenear.api.loading import load_context
from kubenear.model.labels import Labels
from tests.support.busy import busy_cluster
from tests.support.objects import REQUIRED, ZONE, as_list, node, owned, pod, zonal_volume


def causes(kubenear, objects):
    found = json.loads(kubenear("explain", "-A", "-o", "json", objects=objects).stdout)
    return {key.partition("/")[2]: each["cause"] for each in found["causes"] for key in each["pods"]}


def test_each_pod_has_the_cause_that_explain_gives_it_once_the_others_are_placed(tmp_path):
    kinds = Counter()
    for seed in range(120):
        objects, _ = busy_cluster(seed, with_group=False)
        (path := tmp_path / "in.json").write_text(json.dumps(as_list(objects)))
        _, context = load_context([path], {}, lambda *_: False)
        found, pods = backlog_of(context, None), {each.key: each for each in context.pods}
        for each in found.causes:
            # These pods are placed, so later ones may have taken what they need.
            if each.cause.kind in ("preemption", "multi-attach"):
                continue
            for key in each.pods:
                own = advise(context, replace(pods[key], nominated_node="")).cause
                expected = None if each.cause.kind == "queue-order" else (each.cause.kind, each.cause.summary)
                assert (own and (own.kind, own.summary)) == expected, (seed, key)
                kinds[each.cause.kind] += 1
    assert len(kinds) >= 12, kinds


def test_replicas_with_claims_of_their_own_each_get_their_own_cause(kubenear):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]
    objects = [node("n", zone="here")]
    for name, zone in (("web-a", "east"), ("web-b", "west")):
        volume, claim = zonal_volume(f"{name}-data", zone)
        objects += [volume, owned(claim, "Pod", name), owned(pod(name, volumes=volumes), "ReplicaSet", "web")]
    found = causes(kubenear, objects)
    assert "claim web-a-data" in found["web-a"]["summary"]
    assert "claim web-b-data" in found["web-b"]["summary"]


def test_replicas_of_one_controller_that_differ_in_a_label_that_matters_get_their_own_causes(kubenear):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"shard": "0"}}}
    guard = pod("guard", on="n", cpu="4", affinity={"podAntiAffinity": {REQUIRED: [term]}})
    replicas = [owned(pod(f"db-{n}", {"shard": str(n)}, cpu="1"), "StatefulSet", "db") for n in range(2)]
    found = causes(kubenear, [node("n", zone="a"), guard, *replicas])
    assert [found[name]["kind"] for name in ("db-0", "db-1")] == ["others-anti-affinity", "resources"]


def test_a_pod_that_needs_one_later_in_the_queue_is_told_so(kubenear):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}
    follower = pod("web", affinity={"podAffinity": {REQUIRED: [term]}})
    assert causes(kubenear, [node("n", zone="a"), follower, pod("db", {"app": "db"})])["web"]["kind"] == "queue-order"


def test_what_advice_remembers_is_found_again_once_a_pod_or_a_label_has_changed(tmp_path):
    (path := tmp_path / "in.json").write_text(json.dumps(as_list([node("n"), pod("placed", on="n")])))
    _, context = load_context([path], {}, lambda *_: False)
    cluster, answers = context.cluster, iter(range(3))

    def ask():
        return context.remembered("question", lambda: next(answers))

    assert [ask(), ask()] == [0, 0]
    cluster.set_pod("default/placed", None)
    assert [ask(), ask()] == [1, 1]
    old = cluster.nodes.get("n")
    cluster.set_node("n", replace(old, labels=Labels({**old.labels, "unread": "yes"})))
    assert [ask(), ask()] == [2, 2]
