import pytest

from benchmarks import gpu_trace, workloads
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
