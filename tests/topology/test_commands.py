"""`kubenear topology check`, `distance` and `show`, and levels that need no set-up."""

import json
from itertools import combinations

import pytest

from kubenear.topology.derivation import derive
from tests.support.objects import HOST, RACK, SWITCH, ZONE, config_map, make, matrix, node, pod, taint, workload
from tests.support.offline import engine_for
from tests.support.random_network import random_labels, random_matrix
from tests.support.scenarios import Dice

NODES = [node(f"n{n}", zone="z", rack=f"r{n}") for n in range(1, 4)]
STAR = [(f"r{n}", "spine", 1) for n in range(1, 4)]


@pytest.fixture
def ask(kubenear):
    return lambda *arguments, objects: json.loads(kubenear(*arguments, "-o", "json", objects=objects).stdout)


def test_a_sound_topology_has_no_findings_but_notes(kubenear):
    peers = [pod(f"p{n}", on=f"n{n}", near={"group": "g", "anti-affinity": RACK, "max-distance": "2"}) for n in (1, 2)]
    result = kubenear("topology", "check", objects=[*NODES, *peers, config_map(matrix(*STAR))])
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "No problem in 3 nodes and matrix v1.")


@pytest.mark.parametrize(
    ("objects", "links", "rule", "subjects"),
    [
        ([node("bare", zone="z")], STAR, "unlabelled-node", ["bare"]),
        ([node("twin", zone="y", rack="r1")], [*STAR, ("y", "z", 5)], "ambiguous-name", ["r1"]),
        ([], [*STAR, ("r9", "spine", 1)], "unmatched-name", ["r9"]),
        (
            [node("n4", zone="z", rack="rack-four")],
            [*STAR, ("Rack-Four", "r1", 1), ("Rack-Four", "r2", 1)],
            "unmatched-name",
            ["Rack-Four"],
        ),
        ([], STAR[:2], "unknown-distance", ["r3 to r1", "r3 to r2"]),
        ([node(f"m{n}", {SWITCH: "s"}, zone="z", rack=f"r{n}") for n in (1, 2)], STAR, "switch-spans-racks", ["s"]),
        ([pod("p", on="n2", near={"affinity": f"{RACK}=r1", "max-distance": "1"})], STAR, "broken-rule", ["default/p"]),
        (
            [pod(name, on="n1", near={"group": "g", "anti-affinity": RACK}) for name in "pq"],
            STAR,
            "broken-rule",
            ["default/p", "default/q"],
        ),
        ([pod("p", on="n1", near={"affinity": f"{RACK}=r1", "metric": "gone"})], STAR, "broken-rule", ["default/p"]),
    ],
)
def test_check_finds(kubenear, objects, links, rule, subjects):
    result = kubenear("topology", "check", "-o", "json", objects=[*NODES, *objects, config_map(matrix(*links))])
    found = [
        each["subjects"]
        for each in json.loads(result.stdout)["findings"]
        if each["rule"] == rule and each["severity"] != "note"
    ]
    assert (result.exit_code, found) == (1, [subjects])


def test_against_lists_what_a_new_matrix_changes_for_running_pods(kubenear, ask, tmp_path):
    (old := tmp_path / "old.json").write_text(json.dumps(matrix(("r1", "r2", 1), ("r1", "r3", 4), version="v0")))
    pods = [pod(f"p{n}", on=f"n{n}", near={"affinity": f"{RACK}=r1", "max-distance": "2"}) for n in (1, 2, 3)]
    objects = [*NODES, *pods, config_map(matrix(("r1", "r2", 3), ("r1", "r3", 2)))]
    changes = ask("topology", "check", "--against", old, objects=objects)["changes"]
    assert [(each["pod"], each["old_distance"], each["new_distance"]) for each in changes] == [
        ("default/p2", 1, 3),
        ("default/p3", 4, 2),
    ]
    lines = kubenear("topology", "check", "--against", old, objects=objects).stdout.splitlines()
    assert lines[-2:] == ["default/p2  n2    1 -> 3    would break", "default/p3  n3    4 -> 2    hold again"]


def test_the_path_that_is_shown_adds_up_to_the_distance_under_every_rule():
    rules = set()
    for seed in range(150):
        dice = Dice(seed)
        nodes, document = [node(f"n{n}", each) for n, each in enumerate(random_labels(dice, 6))], random_matrix(dice)
        network = engine_for([*nodes, *[config_map(document)] * bool(document)])[0].cluster.network
        for key in network.domains.carried:
            level = network.domains.level(key)
            names = [level.full_name(number) for number in range(len(level))]
            for one, other in combinations([name for name in names if len(level.named(name)) == 1], 2):
                found = derive(network, f"{key}={one}", f"{key}={other}", None, None)
                rules.add(found.rule)
                if found.rule:
                    assert found.distance == (round(sum(hop.distance for hop in found.path), 9) if found.path else None)
    assert rules == {None, 2, 3, 4, 5, 6}


@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        (("r2", "r3"), 1, "Rule 6: the matrix has no entry for r3."),
        (("n2", "spine", "--level", RACK), 0, "r2 to spine: 1"),
        (("r1", "r2"), 2, f"write one of {RACK}=y/r1, {RACK}=z/r1"),
        (("r2", "z"), 2, f"add --level {ZONE}"),
        (("r2", "spin"), 2, "did you mean spine?"),
        (("r2", "r3", "--metric=ms"), 2, "choose one of hop_count"),
    ],
)
def test_distance_says_what_stands_in_its_way(kubenear, arguments, status, told):
    result = kubenear(
        "topology",
        "distance",
        *arguments,
        objects=[*NODES, node("m", zone="y", rack="r1"), config_map(matrix(STAR[1]))],
    )
    assert (result.exit_code, told in result.output) == (status, True)


def test_show_adds_up_what_is_free_and_seats_the_groups(ask):
    objects = [
        *NODES,
        node("cordoned", zone="z", rack="r1", unschedulable=True),
        node("bare"),
        pod("old", cpu="1500m", on="n1"),
    ]
    objects += [pod(f"p{n}", cpu="4", near={"group": "g", "group-size": "2", "affinity": RACK}) for n in range(2)]
    zone, nowhere = ask("topology", "show", objects=objects)["tree"]["children"]
    assert (zone["nodes"], zone["cordoned"], zone["free"]["cpu"], zone["allocatable"]["cpu"], nowhere["name"]) == (
        4,
        1,
        10_500,
        16_000,
        None,
    )
    (seat,) = ask("topology", "show", "--planned", objects=objects)["groups"]
    assert seat == {"group": "default/g", "pods": 2, "level": RACK, "domains": ["r2", "r3"], "diameter": 1}


@pytest.mark.parametrize("command", ["show", "check"])
def test_the_text_fits_a_screen_and_cannot_steer_it(kubenear, command):
    nodes = [node(f"n{n}", zone="z", rack=f"r{n // 5}") for n in range(500)]
    pods = [
        pod(f"p{n}", on=f"n{n}", near={"group": f"\x1b[2J{n}", "affinity": f"{RACK}=r0", "max-distance": "0"})
        for n in range(200)
    ]
    text = kubenear("topology", command, objects=[*nodes, *pods, config_map(matrix(("r0", "\x1b[31m", 1)))]).stdout
    assert 10 < len(text.splitlines()) <= 23 and "\x1b" not in text


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("aws", [f"topology.k8s.aws/network-node-layer-{n}" for n in (1, 2, 3)]),
        ("aws", [f"topology.k8s.aws/network-node-layer-{n}" for n in (2, 3, 4)]),
        (
            "topograph",
            [*(f"network.topology.nvidia.com/{p}" for p in ("leaf", "accelerator")), "nvidia.com/gpu.clique"],
        ),
        ("topograph", ["fabric.topograph.run/tier-0", *(f"accelerator.topograph.run/{p}domain" for p in ("", "sub-"))]),
        ("gce", [f"cloud.google.com/gce-topology-{part}" for part in ("block", "subblock", "host")]),
        ("topograph", [f"network.topology.nvidia.com/{part}" for part in ("core", "spine", "leaf")]),
        ("topograph", [f"fabric.topograph.run/tier-{n}" for n in (10, 2, 0)]),
        (None, ["example.com/a", "example.com/b", "example.com/c"]),
    ],
)
def test_levels_by_name_or_from_a_kueue_topology(ask, name, keys):
    objects = [
        node(path, dict(zip(keys, (path[:1], path[:2], path), strict=True))) for path in ("aaa", "aab", "abb", "bbb")
    ]
    objects += [pod("p", near={"affinity": f"{keys[2]}=aaa"}), topology(*keys[:: 1 if name is None else -1])]
    explanation = ask("explain", "p", *[f"--levels={name}"] * bool(name), objects=objects)
    assert [each["distance"] for each in explanation["nodes"]] == [0, 1, 2, 3]


def topology(*keys, name="default"):
    spec = {"levels": [{"nodeLabel": key} for key in keys]}
    return make("Namespace", name, spec=spec) | {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Topology"}


def test_kueues_levels_give_way_to_pods_that_use_the_default_ones_and_to_doubt(kubenear):
    for more in ([pod("p", near={"affinity": f"{RACK}=r1"})], [topology(HOST, name="other")]):
        result = kubenear("plan", objects=[*NODES, topology("example.com/a"), *more])
        assert (result.exit_code, "the default levels stay" in result.stderr) == (0, True)
    assert "Topology/default: spec.levels: must list" in kubenear("plan", objects=[*NODES, topology()]).stderr


def test_show_sets_apart_the_room_that_ordinary_pods_cannot_use(kubenear):
    objects = [
        node("open", zone="z", taints=[taint("soft", effect="PreferNoSchedule")]),
        node("reserved", zone="z", taints=[taint("team", "ml")]),
        node("dead", zone="z", taints=[taint("node.kubernetes.io/unreachable"), taint("team", "ml")]),
        node("cordoned", zone="z", unschedulable=True),
        pod("p", cpu="1", on="reserved"),
    ]
    tree = json.loads(kubenear("topology", "show", "-o", "json", objects=objects).stdout)["tree"]
    assert (tree["free"]["cpu"], tree["set_apart"]["cpu"], tree["allocatable"]["cpu"]) == (4000, 11000, 16000)
    assert [tree[key] for key in ("cordoned", "unreachable", "tainted", "taints")] == [
        1,
        1,
        1,
        {"team=ml:NoSchedule": 1},
    ]
    text = kubenear("topology", "show", objects=objects).stdout
    assert "4 (3 set apart)" in text and "4/16 (+11)" in text


@pytest.mark.parametrize("replicas", [0, 2])
@pytest.mark.parametrize(("kind", "name"), [("Deployment", "deploy/web"), ("StatefulSet", "default/sts/web")])
def test_room_takes_a_workload(kubenear, kind, name, replicas):
    objects = [node("n"), pod("other", cpu="4"), workload(kind, "web", pod("web", cpu="1"), replicas=replicas)]
    assert json.loads(kubenear("topology", "room", name, "-o", "json", objects=objects).stdout)["pods"] == 4
    assert "there are web" in kubenear("topology", "room", f"{name}site-two", objects=objects).stderr
