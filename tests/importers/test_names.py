"""Matrices whose rows and columns differ, and names that the Nodes' labels spell in another way."""

import json

import pytest

from kubenear.importers.spelling import match_names
from kubenear.model.labels import REGION
from tests.support.objects import HOST, RACK, ZONE, as_list, config_map, node, pod

REGIONS = """Source,North Europe,UK South,West US 2,Jio India
North Europe,,12,140,170
Chile Central,200,190,160,300
UK South,11,,145,160
West US 2,141,146,,240
"""


def entries(found):
    return {(each["source"], each["target"]): each["distance"] for each in json.loads(found.text)["distances"]}


@pytest.fixture
def given(tmp_path):
    """The option for a file of these objects."""

    def write(*objects):
        (tmp_path / "nodes.json").write_text(json.dumps(as_list(list(objects))))
        return f"--filename={tmp_path / 'nodes.json'}"

    return write


@pytest.mark.parametrize("corner", ["Source", "", "Region", "From \\ To", "ms"])
def test_rows_and_columns_may_name_different_things(imported, corner):
    found = imported("csv", text=REGIONS.replace("Source", corner), labelled=False)
    assert len(entries(found)) == 10
    assert (entries(found)["North-Europe", "UK-South"], entries(found)["Chile-Central", "Jio-India"]) == (12, 300)
    assert 'a row but no column for "Chile Central"' in found.told and "add --live or -f" in found.told


@pytest.mark.parametrize("corner", ["", "Source", "From/To"])
def test_rows_and_columns_may_have_no_name_in_common(imported, corner):
    found = imported("csv", text=f"{corner},x,y\na,1,2\nb,3,4\n", labelled=False)
    assert entries(found) == {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 3, ("b", "y"): 4}
    assert found.distance("a", "b") is None


def test_totals_and_other_spellings_are_no_new_names(imported):
    found = imported("csv", text=",R-1,r 2,Average\nr1,0,4,2\nr2,4,0,2\nTotal,4,4,4\n", labelled=False)
    assert entries(found) == {("r1", "r2"): 4} and "warning" not in found.told


def test_the_diagonal_may_hold_the_latency_inside_each_zone_but_not_a_bandwidth(imported, refused):
    found = imported("csv", text="ms,z1,z2\nz1,0.1,1.4\nz2,1.5,0.09\n", labelled=False)
    assert entries(found) == {("z1", "z2"): 1.5} and "taken as 0 for z1, z2" in found.told
    assert "these are no distances" in refused("csv", text="Gbit,z1,z2\nz1,100,25\nz2,25,100\n")


def test_display_names_become_the_nodes_labels_and_pods_are_placed_by_them(imported, given, kubenear):
    nodes = [node(name, {REGION: name}) for name in ("northeurope", "uksouth", "westus2")]
    found = imported("csv", "--metric=ms", given(*nodes), text=REGIONS, labelled=False)
    assert entries(found)["chilecentral", "westus2"] == 160, "a region without nodes is spelt as the others are"
    near = {"affinity": f"{REGION}=uksouth", "anti-affinity": f"{REGION}=uksouth", "max-distance": "20"}
    result = kubenear("plan", "-o", "json", *found.given, objects=[*nodes, pod("p", near=near)])
    assert [(each["node"], each["distance"]) for each in json.loads(result.stdout)["pods"]] == [("northeurope", 12)]


@pytest.mark.parametrize(
    ("names", "known", "expected"),
    [
        (["S\u00e3o Paulo", "Rack 7"], ["sao-paulo", "rack-07"], ["sao-paulo", "rack-07"]),
        (["r1", "R1"], ["r1"], ["r1", None]),
        (["R 1", "R1"], ["r1"], [None, None]),
        (["R1"], ["r1", "r-1"], [None]),
        (["7", "Rack 07"], ["07", "7", "rack-7", "rack-07"], ["7", "rack-07"]),
        (["10.0.1.11", "r100"], ["10.0.11.1", "r10"], [None, None]),
    ],
)
def test_a_name_is_matched_only_where_there_is_no_doubt(names, known, expected):
    found = match_names([(each,) for each in names], [(each,) for each in known])
    assert [found.get((each,), [None])[0] for each in names] == expected


def test_paths_and_hosts_are_matched_too(imported, given):
    nodes = given(node("a", zone="east", rack="r1"), node("b", zone="west", rack="r1"))
    found = imported("csv", nodes, text="East/R1,West/R1,3\nA.example.com,B,5\n", labelled=False)
    assert entries(found) == {("east/r1", "west/r1"): 3, ("a", "b"): 5}


def test_names_are_matched_at_the_levels_in_force_which_the_matrix_keeps(imported, refused, given):
    levels, text = ["example.com/hall", HOST], "Hall A,Hall B,2\n"
    nodes = [node(name, {levels[0]: f"hall-{name}"}) for name in "ab"]
    assert "no name matches a label of the Nodes" in refused("csv", given(*nodes), text=text)
    by_option = imported("csv", given(*nodes), "--levels", ",".join(levels), text=text, labelled=False)
    assert (entries(by_option), json.loads(by_option.text)["levels"]) == ({("hall-a", "hall-b"): 2}, levels)
    by_cluster = imported("csv", given(*nodes, config_map({"levels": levels})), text=text, labelled=False)
    assert by_cluster.text == by_option.text


def test_a_table_of_hosts_does_not_respell_the_labels_that_nodes_have(imported, given):
    nodes = given(node("a", zone="eastus", rack="07"), node("b"), node("c", zone="eastus", rack="old"))
    found = imported("csv", nodes, text="host,zone,rack\na,East US,7\nb,East US,7\nc,East US,8\n")
    assert (found.labels.count(f'"{ZONE}": "eastus"'), found.labels.count(f'"{RACK}": "07"')) == (3, 2)
    assert found.told.count("the labels change") == 1 and "c from old to 8" in found.told
    assert found.distance("07", "8") == 2
