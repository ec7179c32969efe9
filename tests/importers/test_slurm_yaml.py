"""Slurm's topology.yaml."""

import json

import pytest
import yaml

from tests.conftest import ROOT

EXAMPLE = (ROOT / "examples/import/slurm/topology.yaml").read_text()
TREE = "- topology: t\n  tree:\n    switches:\n    - switch: s\n      nodes: n1\n"
FLAT = "- topology: f\n  cluster_default: true\n  flat: true\n"
SAVED = {
    "a mark and CRLF": "\ufeff" + EXAMPLE.replace("\n", "\r\n"),
    "pasted from a page": "```yaml\n" + EXAMPLE.replace(": ", ":\u00a0") + "```\n",
    "UTF-16": EXAMPLE.encode("utf-16"),
    "JSON": json.dumps(yaml.safe_load(EXAMPLE)),
    "sorted keys": yaml.safe_dump(yaml.safe_load(EXAMPLE)[::-1]),
    "comments and documents": "# Managed=yes\n---\n" + EXAMPLE.replace("- topology: racks", "---\n- topology: racks"),
    "lists for host lists": EXAMPLE.replace("spine-east,spine-west", "[spine-east, spine-west]"),
    "as scontrol prints it": "%YAML 1.1\n---\n"
    + EXAMPLE.replace("  tree:", "  block: {}\n  flat: {}\n  ring: {}\n  tree:").replace(
        "children: leaf-[1-2]", "children: leaf-[1-2]\n        nodes:"
    )
    + "...\n",
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_tree_gives_the_same_bytes_as_in_topology_conf(imported, saved):
    from_conf, found = imported("slurm", "examples/import/topology.conf"), imported("slurm", text=SAVED[saved])
    assert (found.text, found.labels) == (from_conf.text, from_conf.labels)
    assert "read topology network (tree), not racks (block)" in found.told


def test_blocks_join_by_their_sizes(imported):
    found = imported("slurm", "--topology=racks", text=EXAMPLE)
    assert [found.distance("r1", other) for other in ("r2", "r3")] == [2, 4]
    found = imported("slurm", "--topology=racks", text=EXAMPLE.replace("[2, 4]", "[2]"))
    assert found.distance("r1", "r3") == 2


def test_names_that_look_like_numbers_or_booleans_stay_text(imported):
    found = imported("slurm", text="- topology: 1\n  block:\n    blocks: [{block: 010, nodes: n}]\n")
    assert '"010"' in found.labels and 'name: "n"' in found.labels


def test_a_flat_default_gives_way_to_the_only_tree(imported):
    assert "read topology t (tree), not f (flat)" in imported("slurm", text=FLAT + TREE).told


def test_topology_yaml_outranks_topology_conf(imported, tmp_path):
    (tmp_path / "topology.conf").write_text("SwitchName=old Nodes=n1")
    assert '"old"' in imported("slurm", tmp_path).labels
    (tmp_path / "topology.yaml").write_text(TREE)
    assert '"s"' in imported("slurm", tmp_path).labels
    assert "Slurm ignores" in imported("slurm", tmp_path / "topology.conf").told


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (FLAT, ':3: "f" is a flat topology, but only trees and blocks'),
        ("- topology: r\n  ring:\n    rings: [{ring: a, nodes: n1}]\n", '"r" is a ring topology'),
        (TREE + TREE.replace(": t", ": u"), "choose one of t (tree), u (tree) with --topology"),
        (TREE + TREE, 'topology "t" is defined twice'),
        (TREE + "  flat: true\n", "but has tree and flat"),
        (TREE + "      children: s\n", ':4: "s" has both child switches and nodes'),
        (TREE + "      nodes: n2\n", ":6: nodes is given twice"),
        (TREE + "  cluster_default: maybe\n", ":6: cluster_default must be true or false"),
        (TREE.replace("nodes", "node"), ':5: there is no key "node"; did you mean nodes?'),
        (TREE.replace("n1", "n[2-1]"), ':5: nodes "n[2-1]": "2-1" is not a number or a rising range'),
        (TREE.replace("switch: s", "switch:"), ":4: an item of switches needs a name"),
        (TREE.replace("      nodes", "\tnodes"), "; use spaces, not tabs"),
        ("topology: t\ntree: {}\n", ":1: the topologies must be a list"),
        ("- topology: b\n  block:\n    block_sizes: [4, 6]\n", ":3: block_sizes must be whole numbers"),
        ("[]", "it lists no topology"),
    ],
)
def test_what_cannot_be_imported_is_an_error_with_its_place(refused, text, told):
    assert told in refused("slurm", text=text)


def test_a_topology_that_is_not_there_is_an_error(refused):
    assert "only network (tree), racks (block)" in refused("slurm", "--topology=nvl", text=EXAMPLE)
    assert "this is a topology.conf" in refused("slurm", "--topology=nvl", text="SwitchName=s Nodes=n")
