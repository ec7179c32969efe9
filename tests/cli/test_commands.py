import json
import os
import pty
import subprocess
import sys

import pytest
import yaml

import kubenear as api
from tests.support.control_plane import free_port
from tests.support.objects import HOST, RACK, REQUIRED, as_list, config_map, container, matrix, node, pod, workload

NEAR = {"affinity": f"{RACK}=r1"}


def test_plan_prints_the_documented_json(kubenear):
    objects = [
        node("n", rack="r2", cpu="2"),
        config_map(matrix(("r1", "r2", 2.0), version="v7")),
        pod("old", cpu="1", on="n"),
    ]
    result = kubenear("plan", "-o", "json", objects=[*objects, pod("a", near=NEAR), pod("b", cpu="2", priority=1)])
    preempting = {
        "message": "0/1 nodes are available: 1 Insufficient cpu.",
        "preemption": {"node": "n", "victims": ["default/old"]},
    }
    assert (result.exit_code, result.stderr) == (1, "")
    assert json.loads(result.stdout) == {
        "matrix_version": "v7",
        "pods": [
            {"pod": "default/b", "node": None, "distance": None, **preempting, "devices": []},
            {"pod": "default/a", "node": "n", "distance": 2, "message": None, "preemption": None, "devices": []},
        ],
        **{key: [] for key in ("groups", "left_out", "not_created", "unknown", "will_not_start", "awaiting_nodes")},
        "node_count": 1,
        "kube_version": "1.34",
    }


def test_explain_prints_the_documented_json(kubenear):
    objects = [node("n1", rack="r1"), node("n2", rack="r2", cpu="0.5"), pod("p", cpu="2", near=NEAR)]
    result = kubenear("explain", "p", "-o", "json", objects=objects)
    scores = {"TaintToleration": 300, "NodeResourcesFit": 73, "NodeResourcesBalancedAllocation": 75}
    reason = {"plugin": "NodeResourcesFit", "message": "Insufficient cpu", "detail": "needs 2, 0.5 free of 0.5"}
    assert result.exit_code == 0
    assert json.loads(result.stdout) == {
        "pod": "default/p",
        "node": "n1",
        "best": ["n1"],
        "distance": 0,
        "message": None,
        "preemption": None,
        "matrix_version": None,
        "current_node": None,
        "group": None,
        "cause": None,
        "asked_node": None,
        "why": "n1 is the only node that passes every filter.",
        **{key: [] for key in ("closest", "other_pools", "fixes", "alternatives", "will_not_help", "not_offered")},
        "devices": [],
        "kube_version": "1.34",
        "funnel": [{"after": "resources", "nodes": 1}],
        "notes": [],
        "nodes": [
            {"name": "n1", "feasible": True, "distance": 0, "scores": scores, "reasons": []},
            {"name": "n2", "feasible": False, "distance": 1, "scores": {}, "reasons": [reason]},
        ],
    }


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """5,000 nodes that fail in many ways, and pods that do."""
    nodes = [
        node(
            f"ip-10-0-{number // 250}-{number % 250}.eu-central-1.compute.internal",
            {"disk": f"d{number % 13}"},
            rack=f"r{number % 100}",
            cpu=f"{500 + number}m",
            memory=f"{1 + number % 9}Gi",
            unschedulable=number % 17 == 0,
            taints=[{"key": f"t{number % 7}", "effect": "NoSchedule"}] * (number % 5 == 0),
        )
        for number in range(5000)
    ]
    apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {}}]}}
    wants = {"containers": [container(cpu="2", memory="3Gi")], "nodeSelector": {"disk": "d1"}, "affinity": apart}
    pods = [
        pod("fits", near=NEAR | {"max-distance": "1"}, **wants),
        pod("stuck", near={"affinity": f"{RACK}=r0", "max-distance": "0"}, **wants),
    ]
    pods += [pod(f"odd{number}", containers=[container(limits={f"a.io/r{number}": 1})]) for number in range(30)]
    pods += [workload("Deployment", f"app{number}", replicas=20) for number in range(40)]
    path = tmp_path_factory.mktemp("large") / "cluster.json"
    path.write_text(json.dumps(as_list(nodes + pods)))
    return path


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("plan", "801 of 832 pods placed"),
        ("explain fits", "default/fits goes to ip-"),
        ("explain stuck", "default/stuck fits on no node."),
    ],
)
def test_text_gives_the_verdict_first_and_fits_a_screen(kubenear, large, command, verdict):
    lines = kubenear(*command.split(), "-f", large).stdout.splitlines()
    assert lines[0].startswith(verdict)
    assert sum(max(1, -(-len(line) // 100)) for line in lines) <= 23
    assert len(kubenear(*command.split(), "-f", large, "--all").stdout.splitlines()) > 800


def test_a_progress_bar_shows_on_a_terminal_and_nowhere_else(large):
    script = "from kubenear.cli import console, main; console._BAR_DELAY_SECONDS = -1; main.main()"
    command = [sys.executable, "-c", script, "plan", "-f", large, "-o", "json"]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"Placing pods" not in shown:
            shown += os.read(ours, 4096) or pytest.fail(f"no bar in {shown}")
    os.close(ours)
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_text_from_the_input_cannot_steer_the_terminal(kubenear):
    objects = [node("n\x1b[2J"), pod("p\x1b]0;x\x07", near={"affinity": "\u202e\n[red]"}), pod("[bold]q\r")]
    for arguments in (["plan"], ["explain", "[bold]q\r"], ["explain", "p\x1b]0;x\x07", "--all"], ["explain", "\x1b"]):
        output = kubenear(*arguments, objects=objects).output
        assert "\\x1b" in output
        assert output.replace("\n", "").isprintable()


def test_a_directory_is_read_in_name_order_without_the_matrix_and_hidden_files(kubenear, tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "b.YML": pod("b"),
        "a.json": pod("a"),
        "nodes.yaml": node("n"),
        "m.json": matrix(("x", "y", 1)),
        "deep/c.yaml": pod("c"),
    }
    for name, content in (files | {"._a.json": "junk", "notes.txt": "junk"}).items():
        (tmp_path / name).write_text(json.dumps(content))

    def planned(*flags):
        result = kubenear("plan", "-f", tmp_path, "--matrix", tmp_path / "m.json", "-n", "shop", "-o", "json", *flags)
        return [each["pod"] for each in json.loads(result.stdout)["pods"]]

    assert planned() == ["shop/a", "shop/b"]
    assert planned("-R") == ["shop/a", "shop/b", "shop/c"]


def test_the_matrix_and_levels_options_outrank_the_input(kubenear, tmp_path):
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(matrix(("r1", "r2", 7), levels=["other"])))
    objects = [node("n", rack="r2"), config_map(matrix(("r1", "r2", 1))), pod("p", near=NEAR)]
    arguments = "explain", "p", "-o", "json", "--matrix", tmp_path / "m.yaml"
    assert "is not a level" in kubenear(*arguments, objects=objects).stdout
    assert json.loads(kubenear(*arguments, "--levels", f"zone, {RACK}", objects=objects).stdout)["distance"] == 7


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected"),
    [
        ("plan -f -", "", "error: <stdin>: is empty"),
        ("plan -f examples -f -", "\ufeff\n", "error: <stdin>: is empty"),
        ("plan -f -", "# nothing\n---\n", "error: <stdin>: there is no object in the input"),
        ("plan -f -", "kind: Secret\n", "error: <stdin>: there is no node, pod or workload in the input"),
        ("plan -f - -f -", "", "error: standard input (-) can be read only once"),
        ("plan -f nope.yaml", "", "error: nope.yaml: cannot be read: No such file or directory"),
        ("plan -f examples --matrix examples", "", "error: examples: cannot be read"),
        ("plan -f examples --matrix -", "[]", "holds no matrix"),
        ("plan -f examples --levels a,,b", "", 'error: --levels: "" is not a label key'),
        ("plan -f examples --matrix -", "kind: Configmap", 'there is no kind "Configmap"; did you mean ConfigMap?'),
        ("plan", "", "error: there is no kubeconfig at"),
        ("plan --kubeconfig examples/cluster.yaml", "", "no context is current"),
        ("plan --kubeconfig LICENSE", "", "error: LICENSE: cannot be used as a kubeconfig"),
        ("explain quotes -f examples", "", 'error: there is no pod "quotes"; did you mean default/quotes-'),
        ("explain shop/ledger -f examples", "", "did you mean default/ledger?"),
        ("run --leader-elect-renew-deadline=20s", "", "must be longer than the renew deadline"),
        ("extender --client-ca-file=ca.crt", "", "TLS needs both"),
        ("extender --tls-cert-file=README.md --tls-private-key-file=README.md", "", "not in PEM"),
        ("run --listen 80", "", "write HOST:PORT"),
    ],
)
def test_what_cannot_run_exits_2_and_prints_no_result(kubenear, arguments, stdin, expected):
    result = kubenear(*arguments.split(), stdin=stdin)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr


def test_input_past_the_size_limit_and_an_endless_stream_are_refused(kubenear, monkeypatch):
    assert "/dev/zero: this is not a text file" in kubenear("plan", "-f", "/dev/zero").stderr
    monkeypatch.setattr("kubenear.inputs.files.MOST_BYTES", 100)
    assert "examples/cluster.yaml: is larger than" in kubenear("plan", "-f", "examples/cluster.yaml").stderr
    assert "<stdin>: is larger than" in kubenear("plan", objects=[node("n")]).stderr


def test_a_server_that_is_down_is_named(kubenear, tmp_path):
    server = f"https://127.0.0.1:{free_port()}"
    named = {
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    }
    (tmp_path / "config").write_text(json.dumps(named | {"current-context": "c"}))
    assert (
        kubenear("plan", "--kubeconfig", tmp_path / "config").stderr
        == f"error: cannot reach {server}: connection refused\n"
    )


@pytest.mark.parametrize("name", ["p", "shop/p", "pod/p"])
def test_ways_to_name_a_pod(kubenear, name):
    assert kubenear("explain", name, objects=[node("n"), pod("p", namespace="shop")]).stdout.startswith(
        "shop/p goes to n."
    )


def loaded_by(*arguments):
    script = (
        "import sys\nfrom kubenear.cli.main import main\ntry: main()\nfinally: print(*sys.modules, file=sys.stderr)"
    )
    return set(
        subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True).stderr.split()
    )


def test_a_command_loads_only_what_it_needs(large):
    assert loaded_by("--help") & {"click", "numpy", "aiohttp", "msgspec"} == {"click"}
    assert loaded_by("explain", "fits", "-f", large) & {"numpy", "aiohttp", "rich", "asyncio", "yaml"} == {"numpy"}


def test_the_python_api(tmp_path):
    path = tmp_path / "in.yaml"
    path.write_text(yaml.safe_dump_all([node("a"), pod("p"), pod("q", cpu="9", odd=1)]))
    result = api.plan(path)
    assert (result.ok, result.pods[0], result.warnings[0].field) == (
        False,
        api.Placement("default/p", "a", None, None),
        "spec.odd",
    )
    assert api.explain("p", [path], levels=[RACK]).best == ("a",)
    with pytest.raises(api.InputError) as raised:
        api.plan(tmp_path / "missing.yaml")
    assert raised.value.diagnostics[0].file == str(tmp_path / "missing.yaml")
    with pytest.raises(TypeError, match="matrx"):
        api.plan(path, matrx="m.json")
    assert all(getattr(api, name).__name__ == name for name in api.__all__)
