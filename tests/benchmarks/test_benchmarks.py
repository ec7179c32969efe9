from collections import Counter

import pytest

from benchmarks import gpu_trace, groups, rivals, workloads
from tests.support import fault_check
from tests.support.fault_check import Disk, Host, Wish
from tests.support.offline import plan

NODES = "sn,cpu_milli,memory_mib,gpu,model\nplain,8000,1024,0,\nbig,8000,1024,2,T4\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_spec\na,1000,1,2,T4|P100\nb,1000,1,1,\nc,1000,1,0,T4\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "pods.csv").write_text(PODS)
    return tmp_path / "nodes.csv", tmp_path / "pods.csv"


def test_a_trace_is_planned(files, capsys):
    assert gpu_trace.main(*files) == 0
    assert capsys.readouterr().out.startswith("2 of 3 pods placed on 2 nodes")


@pytest.mark.parametrize(
    ("placements", "fault"),
    [
        ({"a": "big", "b": "big", "c": "big"}, "big is overcommitted"),
        ({"a": "big", "b": None, "c": "plain"}, "c breaks its affinity on plain"),
        ({"a": "big", "b": None, "c": None}, "c is left out, but fits on big"),
        ({"a": "big"}, "the plan does not list exactly the trace's pods"),
    ],
)
def test_the_traces_check_finds_each_kind_of_fault(files, placements, fault):
    nodes, pods = gpu_trace.rows(files[0], "sn", ()), gpu_trace.rows(files[1], "name", ())
    assert list(gpu_trace.faults(nodes, pods, placements)) == [fault]


@pytest.mark.parametrize("name", workloads.RULES)
def test_every_workload_fits_but_one(name):
    placements = plan(workloads.cluster(name, 400, 120)).values()
    assert [each.node is None for each in placements] == [name == "nothing-fits"] * 120


@pytest.mark.parametrize(
    ("blocks", "size", "racks"), [([(19, 10, 10)], 20, [10, 10]), ([(2, 2, 2, 2), (5, 4)], 8, [4, 4])]
)
def test_the_model_of_best_fit_loses_where_kueue_is_known_to_and_kubenear_does_not(blocks, size, racks):
    places = [
        (f"b{b}", f"r{b}-{r}") for b, rooms in enumerate(blocks) for r, room in enumerate(rooms) for _ in range(room)
    ]
    fabric, taken = groups.Fabric({f"h{number}": place for number, place in enumerate(places)}), []
    for scheduler in (rivals.BestFitModel(fabric, confined=False), rivals.Kubenear(fabric, confined=False)):
        scheduler.arrive("g", size)
        taken.append(sorted(Counter(fabric.hosts[host] for host in scheduler.start()["g"]).values()))
    assert taken == [[1, 19] if size == 20 else [2, 2, 2, 2], racks]


def test_a_group_waits_in_the_stream_until_another_has_finished():
    fabric = groups.Fabric({f"h{number}": ("b", f"r{number // 2}") for number in range(4)})
    assert groups.replay(fabric, rivals.Kubenear(fabric, confined=False), [(0, 3, 10), (4, 2, 1)]) == [
        (1, 2, 0),
        (0, 1, 6),
    ]


def test_the_fault_suites_check_finds_each_kind_of_fault():
    hosts = {"a": Host("a", 0, cpu=2), "g": Host("g", 0, cpu=1, gpu=16)}
    wishes = {name: Wish(name, 2, "plain", name) for name in "pq"} | {name: Wish(name, 0, "gang", "g") for name in "xy"}
    assert fault_check.broken_at_binding([("p", 1, "a"), ("q", 2, "a")], wishes, hosts) == [
        "q was bound to a against cpu"
    ]
    assert fault_check.broken_at_binding([("p", 1, "a"), ("p", 1, None), ("q", 2, "a")], wishes, hosts) == []
    found = fault_check.wrong_at_the_end({"p": None, "x": "g", "y": None}, wishes, hosts)
    assert found == ["p is Pending, but fits", "group g is half bound"]


def test_the_fault_suites_check_follows_nodes_that_change():
    wishes, closed, opened = {"p": Wish("p", 1, "plain", "p")}, Host("a", 0, 1, cordoned=True), Host("a", 0, 1)
    early = fault_check.broken_at_binding([closed, ("p", 1, "a"), opened], wishes, {})
    assert early == ["p was bound to a against a cordon"]
    assert fault_check.broken_at_binding([closed, opened, ("p", 1, "a")], wishes, {}) == []


@pytest.mark.parametrize(
    ("node", "volumes", "found"),
    [
        ("a", {"p": "near"}, []),
        ("a", {"p": "far"}, ["p is on a against its volume"]),
        ("a", {}, ["p is on a against its volume"]),
        (None, {}, ["p is Pending, but fits"]),
        (None, {"other": "near"}, []),
    ],
)
def test_the_fault_suites_check_knows_where_volumes_are(node, volumes, found):
    disks = {"near": Disk("near", 0), "far": Disk("far", 1)}
    wishes = fault_check.with_zones({"p": Wish("p", 1, "any-volume", "p")}, disks, volumes, {"p": node})
    assert fault_check.wrong_at_the_end({"p": node}, wishes, {"a": Host("a", 0, 1)}) == found


@pytest.mark.parametrize(("first_ends", "expected"), [(3, (0, 1, 2)), (9, (1, 2, 5))])
def test_a_patient_group_waits_for_one_rack_until_its_patience_ends(first_ends, expected):
    fabric = groups.Fabric({f"h{number}": ("b", f"r{number // 3}") for number in range(6)})
    stream = [(0, 2, first_ends), (0, 2, 60), (1, 2, 1)]
    assert groups.replay(fabric, rivals.Kubenear(fabric, False, 5), stream, patience_minutes=5)[2] == expected
