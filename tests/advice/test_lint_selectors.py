"""Selectors that miss their pods, and those that only seem to because the input is not the whole cluster."""

import json

import pytest

from tests.support.objects import HOST, REQUIRED, ZONE, budget, make, node, pod, spread_over, workload

NAME = "app.kubernetes.io/name"
OPERATED = {"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"name": "pg"}}
DUMPED = pod("other", {"app": "other"}, on="n") | {"status": {"phase": "Running"}}
DUMPED["metadata"]["uid"] = "u"


def ledger(kind="Deployment", namespace=None, replicas=3, **spec):
    return workload(kind, "ledger", pod("x", namespace=namespace, **spec), replicas=replicas)


def term(labels, block="podAntiAffinity", **fields):
    return {block: {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": labels}, **fields}]}}


def covering(name, labels, namespace=None):
    return make("PodDisruptionBudget", name, namespace, spec={"maxUnavailable": 1, "selector": {"matchLabels": labels}})


@pytest.fixture
def fixes(kubenear):
    def run(objects):
        findings = json.loads(kubenear("lint", "-o", "json", objects=objects).stdout)["findings"]
        return [each["fix"] for each in findings if each["rule"] == "idle-selector"]

    return run


CACHE = workload("Deployment", "cache", pod("x", namespace="data"))
IDLE = {
    "spread of another workload": ([ledger(topologySpreadConstraints=spread_over(ZONE, "cache")), CACHE], "app=ledger"),
    "misspelt value": ([ledger(affinity=term({"app": "leger"}))], "app=ledger"),
    "value under another key": ([ledger(affinity=term({NAME: "ledger"}))], "app=ledger"),
    "only rule for replicas": ([node("n"), ledger(affinity=term({"app": "billing"}))], "app=ledger"),
    "misspelt neighbour": ([CACHE, ledger(affinity=term({"app": "cachee"}, "podAffinity"))], "select app=cache"),
    "other namespace": ([CACHE, ledger(namespace="shop", affinity=term({"app": "cache"}, "podAffinity"))], "data"),
    "nothing in a dump": ([DUMPED, ledger(affinity=term({"app": "db"}, "podAffinity"))], "remove the term"),
    "budget named after it": ([ledger(), budget("ledger-pdb", "billing", maxUnavailable=1)], "app=ledger"),
    "misspelt budget": ([ledger(), budget("b", "ledgr", maxUnavailable=1)], "app=ledger"),
    "budget elsewhere": ([CACHE, covering("b", {"app": "cache"}, "shop")], "namespace data"),
    "budget in a dump": ([DUMPED, budget("b", "gone", maxUnavailable=1)], "remove the budget"),
    "no selector": ([make("PodDisruptionBudget", "b", spec={"maxUnavailable": 1})], "add"),
}
SOUND = {
    "another chart's pods": [ledger(affinity=term({"app": "billing"}))],
    "one replica beside nodes": [node("n"), ledger(replicas=1, affinity=term({"app": "billing"}))],
    "another shard": [workload("Deployment", "shard-1", pod("x", affinity=term({"app": "shard-2"})))],
    "a controller's label": [
        DUMPED,
        ledger("StatefulSet", replicas=0),
        covering("ledger", {"statefulset.kubernetes.io/pod-name": "ledger-0"}),
    ],
    "a role set at run time": [ledger(), covering("ledger", {"app": "ledger", "role": "primary"})],
    "an operator's pods to come": [DUMPED, OPERATED, covering("pg", {"cnpg.io/cluster": "pg"})],
    "a namespace left to helm": [ledger(affinity=term({"app": "ledger"}, namespaces=["shop"]))],
    "a budget's namespace alone written": [ledger(), covering("b", {"app": "ledger"}, "shop")],
    "a listed namespace": [
        CACHE,
        ledger(namespace="shop", affinity=term({"app": "cache"}, "podAffinity", namespaces=["data"])),
    ],
    "a component that is switched off": [
        DUMPED,
        ledger(replicas=1, affinity=term({"app": "ledger", "component": "witness"})),
        budget("main", "ledger", maxUnavailable=1),
        covering("witness", {"app": "ledger", "component": "witness"}),
    ],
    "a namesake with its own budget": [
        ledger(),
        budget("a", "ledger", maxUnavailable=1),
        budget("ledger", "ledger-db", maxUnavailable=1),
    ],
}


@pytest.mark.parametrize(("objects", "in_fix"), IDLE.values(), ids=IDLE)
def test_a_selector_that_misses_is_reported_with_what_was_meant(fixes, objects, in_fix):
    (fix,) = fixes(objects)
    assert in_fix in fix


@pytest.mark.parametrize("objects", SOUND.values(), ids=SOUND)
def test_a_selector_that_may_well_match_is_not(fixes, objects):
    assert fixes(objects) == []
