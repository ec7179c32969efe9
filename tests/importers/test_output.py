"""What every source has in common: the forms, the size, and the match with Nodes."""

import json

import yaml

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Name
from kubenear.importers.naming import Naming
from kubenear.importers.output import matrix_of, matrix_text
from kubenear.manifests.readers.matrix import read_matrix_file
from kubenear.topology.network import Network
from tests.support.objects import HOST, RACK, SWITCH, as_list, config_map, node

HOSTS = "host,rack\nWEB-1.corp.example,07\nweb-2,1e3\ndb.east,n\ndb.west,n\ngone,n\n10.0.0.1,n\nold,n\n"


def network_of(cabling):
    fabric = cabling.fabric()
    naming = Naming(fabric)
    text = matrix_text(matrix_of(fabric, naming, "test", "hop_count"), "configmap", fabric)
    labels = [dict(zip(fabric.levels, naming.of(place), strict=True)) for place in fabric.hosts.values()]
    network = Network(labels, read_matrix_file(text.encode(), "matrix.yaml")[0])
    assert not network.warnings()

    def distance(one, other):
        (source,), (target,) = map(network.domains.named, (one, other))
        return network.distances(source[0], source, "hop_count")[target[1]]

    return distance, text, [each.message for each in fabric.findings if each.severity == "warning"]


def racked(**racks):
    cabling = Cabling((RACK,))
    for rack, switches in racks.items():
        for switch in switches.split():
            cabling.places[f"{rack}-{switch}"] = (Name(rack),)
            cabling.plug(f"{rack}-{switch}", Name(switch))
    return cabling


def test_2000_racks_with_two_switches_under_eight_spines_fit_in_a_config_map():
    cabling = Cabling((RACK,))
    for rack, side in ((rack, side) for rack in range(2000) for side in "ab"):
        cabling.places[f"host-{rack}"] = (Name(f"rack-{rack:04}"),)
        cabling.plug(f"host-{rack}", Name(f"tor-{rack:04}{side}"))
        for spine in range(8):
            cabling.join(Name(f"tor-{rack:04}{side}"), Name(f"spine-{rack // 100}-{spine}"))
            cabling.join(Name(f"spine-{rack // 100}-{spine}"), Name("core"))
    distance, text, warnings = network_of(cabling)
    assert len(text) < 1 << 19
    assert (distance("rack-0000", "rack-0099"), distance("rack-0000", "rack-1999")) == (4, 6)
    assert not any("would not fit" in each for each in warnings)


def test_a_matrix_too_large_for_the_cluster_is_warned_of(imported):
    square = "\n".join(",".join(str(abs(a - b)) for b in range(220)) for a in range(220))
    assert "would not fit in a ConfigMap" in imported("csv", "--metric=ms", text=square, labelled=False).told


def test_a_switch_that_serves_two_racks_and_a_rack_that_touches_two_far_switches_shorten_nothing():
    cabling = racked(r1="s1", r2="s1 s5", r3="s5")
    for number in range(1, 5):
        cabling.join(Name(f"s{number}"), Name(f"s{number + 1}"))
    distance, _, (warning,) = network_of(cabling)
    assert (distance("r1", "r2"), distance("r1", "r3"), distance("r1/s1", "r2/s1"), distance("r1/s1", "r3/s5")) == (
        2,
        6,
        0,
        4,
    )
    assert warning.endswith("s5 from r2")


def test_the_three_forms_are_one_matrix(kubenear):
    forms = [
        kubenear("topology", "import", "csv", "-o", form, stdin=HOSTS).stdout
        for form in ("json", "configmap", "topologymatrix")
    ]
    first, *others = (read_matrix_file(text.encode(), "matrix") for text in forms)
    assert others == [first, first] and len(first[0].links) == 3
    changed = json.loads(kubenear("topology", "import", "csv", stdin=f"{HOSTS}new,r9").stdout)
    assert changed["version"] != first[0].version


def test_hosts_are_matched_despite_case_and_domain_and_the_rest_are_listed(imported, refused, tmp_path):
    nodes = [
        node("web-1"),
        node("web-2.cluster.local", rack="9"),
        node("db"),
        node("10.9.9.9"),
        node("i-42", {HOST: "old"}),
    ]
    (file := tmp_path / "nodes.json").write_text(json.dumps(as_list(nodes)))
    found = imported("csv", "-f", file, text=HOSTS)
    labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in yaml.safe_load_all(found.labels)}
    assert labels == {"web-1": {RACK: "07"}, "web-2.cluster.local": {RACK: "1e3"}, "i-42": {RACK: "n"}}
    assert "no one Node for 4 hosts: 10.0.0.1, db.east, db.west, gone" in found.told
    assert "no one host for 2 Nodes: 10.9.9.9, db" in found.told
    assert f"the labels change {RACK} on web-2.cluster.local from 9 to 1e3" in found.told
    assert "no host matches a Node" in refused("csv", "-f", file, text="host,rack\nx,r\n")


def test_neither_file_is_replaced_unless_both_can_be(refused, tmp_path):
    assert "cannot write the result" in refused("csv", "--labels", tmp_path / "missing/labels.yaml", text=HOSTS)
    assert [each.name for each in tmp_path.iterdir()] == ["old.json"]


def test_kubectl_applies_what_is_written_and_the_cluster_then_has_the_distances(plane, kubenear, tmp_path):
    plane.create(
        *(node(name, {"kept": "yes"}, taints=[{"key": "k", "effect": "NoSchedule"}]) for name in ("a1", "a3", "b1"))
    )
    plane.create(config_map("{}"))
    live, labels = f"--kubeconfig={plane.kubeconfig}", tmp_path / "labels.yaml"
    result = kubenear(
        "topology",
        "import",
        "slurm",
        "examples/import/topology.conf",
        "--live",
        live,
        "--labels",
        labels,
        "-o",
        "configmap",
    )
    assert SWITCH not in plane.get(node("a1"))["metadata"]["labels"]
    plane.kubectl("apply", "--server-side", "--field-manager=kubenear-import", "-f", labels)
    plane.kubectl("apply", "-f", "-", stdin=result.stdout)
    after = plane.get(node("a1"))
    assert (after["metadata"]["labels"], len(after["spec"]["taints"])) == (
        {HOST: "a1", "kept": "yes", SWITCH: "leaf-1"},
        1,
    )
    assert kubenear("topology", "distance", "a1", "b1", live).stdout.startswith("a1 to b1: 4 ")
