"""Problems that people have reported, and what `explain` says of each."""

import pytest

from tests.support.fixing import REPORTS, advise, check_fixes

SAID = {
    "anti-affinity-node-lacks-rack-label": [
        "unlabelled-1 has no label node.topology/rack",
        "quorum-1 on unlabelled-1 is invisible",
        "Exists",
    ],
    "blanket-toleration-returns-to-cordoned": ["keyless Exists toleration also tolerates the cordon", "scores best"],
    "empty-node-selector-term": [
        "is empty",
        "no node in any cluster",
        "Will not help: more nodes",
        "remove the required block",
    ],
    "empty-selector-value-not-wildcard": [
        'control-plane=""',
        'control-1 has "true"',
        "worker-1, worker-2 lack the key",
        "operator Exists",
    ],
    "notin-terms-are-ored": [
        "edge-1 passes term 2 and spot-1 passes term 1",
        "0 of 3 nodes are excluded",
        "only general-1 then remains",
    ],
    "preemption-ignores-preferred-affinity": ["Preemption ignores scores", "-10 against -5", "Require the affinity"],
    "preferred-affinity-outweighed": [
        "gains 200 from preferred node affinity",
        "160 on spread and 75 on free resources",
        "1 and 100 are the same",
    ],
    "rack-group-stranded": [
        "ties it to rack-07",
        "hold 8 example.com/gpu for nothing",
        "restart the whole job in rack-12, which has room for 4",
    ],
    "rollout-anti-affinity-deadlock": [
        "old replicas hold all 3 nodes",
        "25% of 3 rounds down to 0",
        "maxUnavailable: 1",
        "add a node",
    ],
    "sidecar-adds-to-init-request": [
        "proxy 500m + init container warm-cache 1500m = 2000m",
        "is 300m short",
        "before the sidecar",
        "to 1200m",
    ],
    "spread-counts-dead-zone": [
        "zone-a 1, zone-b 1, zone-c 0",
        "Honor -> node-b (2 replicas then share zone-b)",
        "delete the dead Node",
        "more nodes in zone-a or zone-b; a higher priority",
    ],
    "toleration-does-not-attract": ["permits analytics-1", "no points", "nodeSelector example.com/pool=analytics"],
    "volume-zone-has-no-gpu": [
        "notebook-home-pv (claim notebook-home) pins it to zone-a",
        "only in zone-b",
        "gpu of gpu-b in zone-a",
        "copy volume",
    ],
}


@pytest.mark.parametrize("name", REPORTS)
def test_the_text_names_the_cause_on_one_screen(kubenear, name):
    text = kubenear("explain", "subject", objects=REPORTS[name]["objects"]).stdout
    assert [phrase for phrase in SAID[name] if phrase not in " ".join(text.split())] == []
    assert len(text.splitlines()) <= 23


@pytest.mark.parametrize("name", REPORTS)
def test_a_pod_has_fixes_exactly_if_it_has_no_node(name):
    explanation = advise("subject", objects := REPORTS[name]["objects"])
    assert bool(explanation.fixes) == bool(explanation.cause) == (explanation.node is None)
    check_fixes(explanation, objects)
