"""A kind that may not be listed costs only the pods that need it, and is never taken to have no objects."""

import pytest

from kubenear.model import identity as ids
from tests.control.test_scheduler import Harness
from tests.support.live import ours
from tests.support.objects import HOST, REQUIRED, mounting, node, pod, zonal_volume

ACROSS_TEAMS = {
    "topologyKey": HOST,
    "labelSelector": {"matchLabels": {"app": "db"}},
    "namespaceSelector": {"matchLabels": {"team": "red"}},
}
SHUNNING = {"podAntiAffinity": {REQUIRED: [ACROSS_TEAMS]}}


@pytest.mark.parametrize(
    ("kind", "objects"),
    [
        (ids.PERSISTENT_VOLUME, [*zonal_volume("data", "a"), ours("p", volumes=mounting("data"))]),
        (ids.CSI_NODE, [*zonal_volume("data", "a"), ours("p", volumes=mounting("data"))]),
        (ids.NAMESPACE, [ours("p", affinity=SHUNNING)]),
        (ids.NAMESPACE, [pod("guard", on="n", affinity=SHUNNING), ours("p", {"app": "db"})]),
    ],
)
def test_a_pod_that_needs_the_kind_waits_until_it_may_be_listed_and_no_other_pod_does(kind, objects):
    live = Harness()
    live.core.set_unreadable(frozenset([kind]))
    live.see(node("n", zone="a"), *objects, ours("plain"))
    rejection, binding = live.actions()
    assert f"kubenear may not list {kind} objects" in rejection.message
    assert (binding.pod.name, binding.node) == ("plain", "n")
    live.core.set_unreadable(frozenset())
    assert live.outcomes() == [("p", "n")]


def test_nobody_is_evicted_while_the_budgets_are_unknown():
    live = Harness()
    live.core.set_unreadable(frozenset([ids.POD_DISRUPTION_BUDGET]))
    live.see(node("n", cpu="1"), pod("low", cpu="1", on="n"), ours("urgent", cpu="1", priority=9))
    assert [each.nomination for each in live.actions()] == [""]
    live.core.set_unreadable(frozenset())
    assert live.actions()[1].victim.name == "low"
