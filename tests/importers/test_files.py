"""The sources that are files: CSV, Slurm and ibnetdiscover."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubenear.importers.fabric import Fabric, Hub, Name
from kubenear.importers.naming import Naming
from kubenear.importers.slurm import expand
from kubenear.model.labels import is_label_value
from kubenear.model.network import Link, Matrix
from kubenear.topology.network import Network
from tests.conftest import ROOT
from tests.support.objects import RACK, SWITCH, ZONE

SAMPLES = {name: (ROOT / f"examples/import/{name}.csv").read_text() for name in ("hosts", "pairs", "square")}
SAMPLES["not square"] = "From,a,b,c,Y\na,,1.5,2,9\nb,1.5,,3,8\nx,7,6,5.5,4\nc,2,3,,7\n"
SAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted decimal commas": lambda text: "\n".join(
        ",".join(f'"{c}"' for c in row.split(",")) for row in text.split()
    ).replace(".", ","),
    "a mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "a title": lambda text: f"Our network,,,\nExported, by hand\n\n{text}",
    "a title wider than the table": lambda text: f"Our network,,,,,,,Exported in May\n{text}",
    "a column of remarks": lambda text: "".join(
        f"{row},{'checked' if number else 'Remarks'}\n" for number, row in enumerate(text.split())
    ),
    "blank rows and columns": lambda text: "".join(f",{row},,\n,,,\n\n" for row in text.split()),
    "a fence from a chat": lambda text: f"```csv\n{text}```\n",
    "columns in another order": lambda text: "\n".join(",".join(row.split(",")[::-1]) for row in text.split()),
    "headings in capitals": lambda text: text.replace(text.split()[0], text.split()[0].upper()),
    "a declared delimiter": lambda text: "sep=|\n" + text.replace(",", "|"),
    "Markdown": lambda text: "".join(f"| **{row.replace(',', '** | **')}** |\n" for row in text.split()).replace(
        "\n", "\n| --- | :---: |\n", 1
    ),
    "spaces": lambda text: text.replace(",", " ,\u00a0"),
    "rows in another order": lambda text: "\n".join(text.split()[:1] + text.split()[:0:-1]),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("shape", SAMPLES)
def test_csv_as_spreadsheets_save_it_gives_the_same_bytes(imported, shape, saved):
    plain, other = (
        imported("csv", text=each, labelled=shape == "hosts") for each in (SAMPLES[shape], SAVED[saved](SAMPLES[shape]))
    )
    assert (other.text, other.labels) == (plain.text, plain.labels)


def test_a_table_of_hosts_is_a_tree_in_which_names_may_recur(imported):
    found = imported("csv", text="ip,Top,Mid,Low\n10.0.0.1,t,m1,s1\n10.0.0.2,t,m1,s2\n10.0.0.3,t,m2,s1\n")
    assert (found.distance("m1/s1", "s2"), found.distance("m1/s1", "m2/s1")) == (2, 4)
    assert "imported 3 hosts in 3 racks, 2 mids, 1 top" in found.told
    chosen = imported("csv", "--columns=Mid,ip", "--levels=example.com/block", text="ip,Owner,Mid\na,x,m1\nb,y,m2\n")
    assert json.loads(chosen.text)["levels"] == ["example.com/block", "kubernetes.io/hostname"]


def test_known_columns_take_their_levels_in_any_order_and_others_are_skipped(imported):
    found = imported("csv", text="Rack,Owner,Host name,Site\n1,ann,a,1\n2,bob,b,1\n1,cy,c,2\n")
    assert found.distance("a", "c", "--level", RACK) == 4
    assert found.distance("a", "c", "--level", ZONE) == 2
    assert "skipped Owner" in found.told


def test_a_switch_or_host_named_after_its_rack_keeps_its_name(imported):
    found = imported("csv", text="host,rack,switch\nr1,r1,r1\nb,r1,s2\nc,r2,r2\n")
    assert "as label values" not in found.told
    assert (found.distance("r1", "r2"), found.distance("r1/r1", "r2/r2"), found.distance("r1/r1", "s2")) == (2, 4, 2)


def test_names_that_differ_by_a_slip_stay_apart_with_a_warning(imported):
    found = imported("csv", text="host,zone\na,east\nb,East.\n")
    assert ':3: "East." is taken to be another place than "east" on line 2' in found.told
    assert found.distance("a", "b") == 2


def test_a_host_whose_name_is_no_node_name_is_named(imported, refused, tmp_path):
    found = imported("csv", text='host,rack\nWEB-1,r1\n"gpu1\nspare",r2\n')
    assert 'warning: as Node names, "gpu1\\nspare" is gpu1-spare\n' in found.told
    said = refused("csv", "--labels", tmp_path / "labels", text="host,rack\ngpu 1,r1\ngpu_1,r2\ngpu2,r2\n")
    assert 'no Node names of their own: "gpu 1", "gpu_1";' in said


def test_in_a_square_matrix_a_zero_is_a_gap_and_the_larger_direction_stands(imported):
    text = "0\t0\t2\t1\n0\t0\t0\t1\n3\t0.5\t0\t1\n1\t1\t1\t0\n"
    found = imported("csv", text=text, labelled=False)
    assert [found.distance(*pair) for pair in (("site-1", "site-2"), ("site-1", "site-3"), ("site-2", "site-3"))] == [
        None,
        3,
        0.5,
    ]
    assert "3 zeros off the diagonal taken as not measured" in found.told
    assert imported("csv", "--keep-zeros", text=text, labelled=False).distance("site-1", "site-2") == 0


def test_pairs_may_have_no_heading_or_a_metric(imported):
    assert imported("csv", text="a,b,1\nb,c,2\n", labelled=False).distance("a", "c") == 3
    found = imported("csv", "--metric=ms", text="To,From,Metric,RTT\na,b,,1\nb,c,,2\na,b,cost,7\n", labelled=False)
    assert (found.distance("a", "c", "--metric=ms"), found.distance("a", "b", "--metric=cost")) == (None, 7)


@pytest.mark.parametrize(
    ("source", "text", "told"),
    [
        ("csv", "", "is empty"),
        ("csv", b"PK\x03\x04\0\0", "save a spreadsheet as CSV"),
        ("csv", "host,rack\na,S\u00fcd\n".encode("cp1252"), ":2: this is not UTF-8"),
        ("csv", "just\nwords\n", "no table of two columns"),
        ("csv", "Hosts,,May\nhost,rack\na,\n", ":3: rack is blank"),
        ("csv", "host,rack\n", "no row under it"),
        ("csv", "host,zone,rack\na,z,r\nb,,r\n", ":3: zone is blank"),
        ("csv", "host,rack\na,r1\na,r2\n", ':3: "a" is in another place on line 2'),
        ("csv", "a1,east,r1\na2,east,r2\n", "no heading names the hosts' column"),
        ("csv", "source,target,distance\na,b,1,5\n", ":2: there are more cells than headings"),
        ("csv", 'source,target,distance\na,b,"1,500"\n', "may have decimals or thousands"),
        ("csv", "source,target,distance\na,b,5 ms\n", ':2: a to b: "5 ms" is not a plain number'),
        ("csv", "source,target,distance\na,b,-1\n", "not a plain number of 0 or more"),
        ("csv", "source,target,distance\na,b,1\na,b,2\n", ":3: a to b is 2 here, but 1 on line 2"),
        ("csv", "0,1,2,3,4\n1,0,3,4,5\n", "without names on both edges must be square"),
        ("csv", ",a,b\na,0,1\nb,1,0\na,0,2\n", ':4: "a" heads two rows'),
        ("csv", ",a,b,b\na,0,1,2\nb,1,0,0\n", '"b" heads two columns'),
        ("csv", "From,a,b\na,0,1,5\nb,1,0\n", ":2: a cell is in a column with no name"),
        ("csv", "box,p,q,r,s\nx,1,2,3,4\ny,1,2,3,5\n", "no name heads both a row and a column"),
        ("csv", "0,#DIV/0!,1,1\n1,0,1,1\n1,1,0,1\n1,1,1,0\n", ':1: site-1 to site-2: "#DIV/0!" is not a plain number'),
        ("csv", ",a,b\n,ms,ms\na,0,1\nb,1,0\n", ":2: this row has no name"),
        ("csv", ",a,b,c\na,0,1,2\nb,1,0,?\n", ':3: b to c: "?" is not a plain number'),
        ("csv", 'host,rack,note\na,r1,\nb,r1,"19 inch\nc,r2,\n', ":3: a quote opens in this row and is never closed"),
        ("slurm", "# nothing\n", "describes no host"),
        ("slurm", "SwitchName=s Nodes=n[1-\n", ':1: Nodes="n[1-": its brackets do not pair up'),
        ("slurm", "\nSwitchName=s Nodes=n[3-1]\n", ':2: Nodes="n[3-1]": "3-1" is not a number or a rising range'),
        ("slurm", "SwitchName=s Nodes=n[1-9999]x[1-9999]\n", "more than 1,000,000 hosts"),
        ("slurm", "SwitchName=s Node=n\n", "did you mean Nodes?"),
        ("slurm", "SwitchName=leaf1 Nodes=n\nSwitchName=top Switches=leaf[1-2]\n", ':2: there is no switch "leaf2"'),
        ("slurm", "SwitchName=s Nodes=a\nSwitchName=s Nodes=b\n", "defined twice"),
        ("slurm", "Include more.conf\n", "put the included file's lines here"),
        ("slurm", "SwitchName=s Nodes=a\nSwitchName=t Nodes=a Switches=s\n", ':2: "t" has both child switches and'),
        (
            "slurm",
            "SwitchName=s Nodes=a\nSwitchName=t Switches=s,u\nSwitchName=u Switches=t",
            ':2: "t" is below itself',
        ),
        ("slurm", "ringname=r Nodes=n[1-4]\n", ":1: this is a ring topology"),
        ("ibnetdiscover", "ibpanic: cannot open the port\n", ":1: "),
        (
            "ibnetdiscover",
            'Switch 8 "S-1" # "leaf"\n[1] "H-1"[1] # "a HCA-1"\n',
            ":2: the other end of this cable, H-1, is not described",
        ),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_an_error_with_its_place(refused, source, text, told):
    assert told in refused(source, text=text)


@pytest.mark.parametrize(
    ("hosts", "names"),
    [
        ("n[1-3,7]", "n1 n2 n3 n7"),
        ("r[1-2]n[09-10],x", "r1n09 r1n10 r2n09 r2n10 x"),
        ("n[9-10]-ib", "n9-ib n10-ib"),
        ("n[001-2]", "n001 n002"),
    ],
)
def test_host_lists(hosts, names):
    assert expand(hosts) == names.split()


def test_slurm_switches_in_any_case_under_several_spines_or_none(imported):
    text = "switchname=a NODES=n[1-2] # here\nSwitchName=b \\\n Nodes=n3 LinkSpeed=9\nSwitchName=alone Nodes=n4\n"
    found = imported(
        "slurm",
        "--metric=links",
        text=text + "SwitchName=x Switches=a,b\nSwitchName=y Switches=b,c\nSwitchName=c Nodes=n5",
    )
    assert [found.distance("n1", other, "--level", SWITCH) for other in ("n2", "n3", "n5", "n4")] == [0, 2, 4, None]
    assert "the network is in 2 parts" in found.told


def test_a_slurm_leaf_may_have_no_nodes_yet(imported):
    found = imported("slurm", text="SwitchName=a Nodes=n1\nSwitchName=later\nSwitchName=top Switches=a,later")
    assert found.distance("a", "later") == 2


def test_slurm_blocks_join_by_their_sizes(imported):
    found = imported("slurm", text="".join(f"BlockName=b{n} Nodes=n{n}[0-3]\n" for n in range(5)) + "BlockSizes=4,8")
    assert [found.distance("b0", other) for other in ("b1", "b2", "b4")] == [2, 4, 4]


def dump(cables, about):
    lines = ["#", "# Topology file"]
    for guid, text in about.items():
        lines += ["", "vendid=0x2c9", f'{"Switch" if guid[0] == "S" else "Ca"}\t8 "{guid}"\t\t# "{text}" lid 1']
        lines += [
            f'[1]({guid}) \t"{far}"[2]\t\t# "x" 4xNDR'
            for cable in cables
            for near, far in (cable, cable[::-1])
            if near == guid
        ]
    return "\n".join(lines)


def test_infiniband_hosts_on_several_leaves_stay_with_their_fellows_and_forward_nothing(imported):
    about = {f"S-{n}": f"MF0;leaf-{n}:MQM9700/U1" for n in range(5)} | {"S-top": "Quantum Mellanox Technologies"}
    cables = [(f"S-{n}", "S-top") for n in range(4)]
    hosts = {
        "a": "012",
        "b": "012",
        "limping": "12",
        "c": "3",
        "bridge": "34",
        "d": "4",
        "localhost": "0",
        "ufm-1": "0",
    }
    for host, leaf in ((host, leaf) for host, leaves in hosts.items() for leaf in leaves):
        about[f"H-{host}{leaf}"] = f"{host} mlx5_{leaf}"
        cables.append((f"H-{host}{leaf}", f"S-{leaf}"))
    found = imported("ibnetdiscover", text=dump(cables, about))
    assert [found.distance("a", other, "--level", SWITCH) for other in ("b", "limping", "c", "d")] == [0, 0, 2, None]
    assert "imported 6 hosts and 6 switches" in found.told and '"S-top"' in found.text


def test_names_from_a_node_name_map_are_taken_from_the_switches_port_lines(imported):
    adapters = {
        "H-1": ("MT4129 ConnectX7   Mellanox Technologies", "gpu1 HCA-1"),
        "H-2": ("old-name mlx5_0", "gpu2"),
        "H-3": ("gpu3 mlx5_0", "third from the top"),
    }
    text = 'Switch\t8 "S-1"\t\t# "leaf" base port 0 lid 1 lmc 0\n'
    for port, (guid, (_, mapped)) in enumerate(adapters.items()):
        text += f'[{port}]\t"{guid}"[1](a{port}) \t\t# "{mapped}" lid 2 4xNDR\n'
    for port, (guid, (own, _)) in enumerate(adapters.items()):
        text += f'Ca\t1 "{guid}"\t\t# "{own}"\n[1](a{port}) \t"S-1"[{port}]\t\t# lid 2 lmc 0 "leaf" lid 1 4xNDR\n'
    found = imported("ibnetdiscover", text=text)
    assert re.findall('name: "(.*)"', found.labels) == ["gpu1", "gpu2", "gpu3"] and "skipped" not in found.told


names = st.sampled_from(
    [
        "1",
        "2",
        "a",
        "A",
        "a b",
        "a-b",
        "a/b",
        "\u673a\u67dc",
        "\u673a\u623f",
        "-",
        "x" * 70,
        "x" * 71,
        "\u00e9",
        "e",
        "zone-1",
    ]
)


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=8), st.lists(names, max_size=3))
def test_any_names_become_legal_values_and_each_matrix_name_fits_its_own_domain_only(places, hubs):
    fabric = Fabric((ZONE, RACK, SWITCH), {str(n): tuple(map(Name, place)) for n, place in enumerate(places)})
    for hub in hubs:
        fabric.link(Hub(Name(hub)), fabric.hosts["0"])
    naming = Naming(fabric)
    labels = [
        dict(zip(fabric.levels, naming.of(place), strict=True)) | {"kubernetes.io/hostname": host}
        for host, place in fabric.hosts.items()
    ]
    assert all(value and is_label_value(value) for each in labels for value in each.values())
    network = Network(labels, Matrix(links=tuple(Link(name, name, 0) for name in naming.names.values())))
    assert len(set(naming.names.values())) == len(naming.names)
    assert {vertex: len(network.fits[name]) for vertex, name in naming.names.items()} == {
        vertex: not isinstance(vertex, Hub) for vertex in naming.names
    }
    assert len(network.domains.level(SWITCH)) == len(set(places))
