"""Measured distances, from a real Prometheus. Stand-ins give only the faults that it cannot be made to have."""

import json
import random
import re
import time
from datetime import UTC, datetime
from itertools import permutations

import pytest

from tests.conftest import ROOT
from tests.support.objects import HOST, RACK, ZONE, as_list, config_map, node, pod
from tests.support.prometheus import Prometheus
from tests.support.servers import serving

# Each node is named after its rack. Zone east has the racks a and b, and west has c and d. Nothing measures d.
NAMES = [f"{rack}{number}" for rack in "abc" for number in (1, 2, 3)]
NODES = [node(name, zone="east" if name < "c" else "west", rack=name[0]) for name in (*NAMES, "d1")]
MILLISECONDS = {"aa": 0.05, "bb": 0.05, "cc": 0.05, "ab": 0.245, "ac": 1.2, "bc": 1.8}
HOURS = 8
NOW = int(time.time())
SECRET_HASH = "$2b$04$3V6rSQtKwBOzFe8x5rNcPOeF2BOBr9PHB8sucWEtHAGusFrV5GHzW"  # Of hunter2.


def history():
    """Eight hours of a noisy mesh, with spikes, failed probes and one sick node. In the last, a to c has doubled."""
    dice = random.Random(1)
    minutes = range(-HOURS * 60, 1, 4)
    address = {name: f"10.0.0.{number}" for number, name in enumerate(NAMES)}

    def at(values):
        return [(NOW + 60 * minute, value) for minute, value in zip(minutes, values, strict=True)]

    series = []
    for source, target in permutations(NAMES, 2):
        racks = "".join(sorted(source[0] + target[0]))
        usual = MILLISECONDS[racks] / 1000
        samples = []
        for minute in minutes:
            hourly_drift = 1.03 if (minute - 1) // 60 % 2 else 0.96
            value = usual * hourly_drift * dice.uniform(0.98, 1.02)
            if racks == "ac" and minute > -60:
                value *= 2
            if "b3" in (source, target):
                value *= 50
            samples.append(dice.choice([value] * 17 + [value * 100, 0, "NaN"]))
        series.append(("ping_rtt_seconds", {"source": source, "target": target}, at(samples)))
        labels = {"call_type": "ping", "goldpinger_instance": source, "host_ip": address[target]}
        counts = range(0, 10 * len(minutes), 10)
        series.append(("goldpinger_peers_response_time_s_count", labels, at(counts)))
        series.append(("goldpinger_peers_response_time_s_sum", labels, at([usual * count for count in counts])))
    for name in NAMES:
        series.append(("kube_node_info", {"node": name, "internal_ip": address[name]}, at([1] * len(minutes))))
    for metric, source, target, value in (
        ("zone_ms", "East", "West", 7),
        ("zone_ms", "West", "East", 9),
        ("probe_ms", "a1.example.com:9115", "http://b1:8080/ping", 3),
        ("probe_ms", "a1.example.com:9115", "c1", 0),
        ("probe_ms", "a1.example.com:9115", "database", 4),
    ):
        series.append((metric, {"source": source, "target": target}, at([value] * len(minutes))))
    return series


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), history=history()) as server:
        yield server


@pytest.fixture
def nodes(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(as_list(NODES)))
    return f"--filename={tmp_path / 'nodes.json'}"


@pytest.fixture
def measured(kubenear, prometheus):
    """Imports the hour that ended so many hours ago."""

    def run(*arguments, query="ping_rtt_seconds * 1000", hours_ago=1, objects=None):
        end = datetime.fromtimestamp(NOW - 3600 * hours_ago, UTC).isoformat()
        command = "topology", "import", "prometheus", prometheus.url, "--query", query, "--end", end, *arguments
        result = kubenear(*command, **({"objects": objects} if objects else {}))
        assert result.exit_code == 0, result.stderr
        return result

    return run


def entries(text):
    return {f"{each['source']} {each['target']}": each["distance"] for each in json.loads(text)["distances"]}


def test_racks_get_the_usual_latency_despite_spikes_failed_probes_and_a_sick_node(measured, nodes):
    result = measured(nodes)
    assert entries(result.stdout) == pytest.approx({"a b": 0.245, "a c": 1.2, "b c": 1.8}, rel=0.07)
    assert "the distances are between racks" in result.stderr
    assert "no measurement for 3 of 6 pairs, which no max-distance will allow; none at all for d" in result.stderr


@pytest.mark.parametrize("metric", ["latency", "hop_count"])
def test_an_unmeasured_pair_stays_unknown_to_pods(measured, nodes, kubenear, tmp_path, metric):
    query = 'ping_rtt_seconds{source=~"b.*"} * 1000'
    measured(nodes, "--metric", metric, "--output-file", tmp_path / "matrix.json", query=query)
    subject = pod("p", near={"affinity": f"{RACK}=a", "max-distance": "1000"})
    result = kubenear("explain", "p", "--matrix", tmp_path / "matrix.json", "-o", "json", objects=[*NODES, subject])
    assert {each["name"][0] for each in json.loads(result.stdout)["nodes"] if each["feasible"]} == {"a", "b"}


@pytest.mark.parametrize(
    ("level", "pair", "count"), [("zone", "east west", 1), (ZONE, "east west", 1), (HOST, "a1 c2", 36)]
)
def test_any_level_can_be_chosen(measured, nodes, level, pair, count):
    found = entries(measured(nodes, "--level", level).stdout)
    assert pair in found and len(found) == count


def test_jitter_changes_no_byte_but_a_real_change_does(measured, nodes, tmp_path):
    assert len({measured(nodes, hours_ago=hours).stdout for hours in (1, 2)}) == 2, "rounding alone is not enough"
    file, texts = tmp_path / "matrix.json", set()
    for hours in range(HOURS - 1, 0, -1):
        measured(nodes, "--output-file", file, hours_ago=hours)
        texts.add(file.read_text())
    (steady,) = texts
    result = measured(nodes, "--previous", file, hours_ago=0)
    assert entries(result.stdout) == entries(steady) | {"a c": pytest.approx(2.4, rel=0.07)}
    assert json.loads(result.stdout)["version"] != json.loads(steady)["version"]
    assert "2 distances kept, 0 new, 1 changed: a to c from 1.2 to 2." in result.stderr
    assert measured(nodes, "--previous", file, "--tolerance=0", hours_ago=2).stdout != steady


def test_the_clusters_matrix_is_the_previous_one_and_what_it_would_lose_is_named(measured, plane):
    old = [("a", "b", 0.27, "latency"), ("c", "a", 5, "latency"), ("a", "d", 1, "latency"), ("a", "b", 2, "cost")]
    document = {
        "distances": [dict(zip(("source", "target", "distance", "metric_type"), row, strict=True)) for row in old]
    }
    plane.create(*NODES, config_map(document))
    live = f"--kubeconfig={plane.kubeconfig}"
    result = measured(live)
    assert entries(result.stdout) == {"a b": 0.27, "a c": 1.2, "b c": pytest.approx(1.8, rel=0.07)}
    assert "and so dropped: a to d" in result.stderr and "has distances in cost" in result.stderr
    first = measured(live, "-o", "configmap").stdout
    plane.kubectl("apply", "-f", "-", stdin=first)
    assert measured(live, "-o", "configmap", hours_ago=2).stdout == first


def test_racks_of_one_name_in_two_zones_are_told_apart(measured):
    twins = [node(name, zone=name[0], rack="r1") for name in NAMES]
    assert set(entries(measured(objects=twins).stdout)) == {"a/r1 b/r1", "a/r1 c/r1", "b/r1 c/r1"}


def test_series_may_name_domains_and_the_slower_direction_stands(measured, nodes):
    assert entries(measured(query="zone_ms").stdout) == {"East West": 9}
    assert entries(measured(nodes, query="zone_ms").stdout) == {"east west": 9}


def test_ports_and_urls_are_dropped_and_what_is_skipped_is_named(measured, nodes):
    result = measured(nodes, query="probe_ms")
    assert entries(result.stdout) == {"a b": 3}
    assert "for 1 name: database" in result.stderr and "no measurement, for a1.example.com:9115 to c1" in result.stderr
    assert entries(measured(nodes, "--keep-zeros", query="probe_ms").stdout) == {"a b": 3, "a c": 0}


def test_the_manuals_query_for_goldpinger_works(measured, nodes):
    (query,) = re.findall(r"--query '([^']*goldpinger[^']*)'", (ROOT / "docs/measuring.md").read_text())
    result = measured(nodes, "--source-label=goldpinger_instance", "--target-label=node", "--digits=3", query=query)
    assert entries(result.stdout) == {"a b": 0.245, "a c": 1.2, "b c": 1.8}


def test_the_window_ends_now_and_the_address_may_come_from_the_environment(imported, prometheus, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_URL", f"{prometheus.url}/api/v1/")
    assert imported("prometheus", "--query=zone_ms", labelled=False).distance("East", "West") == 9


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--query=ping_rtt_seconds{"], "it answered 400"),
        (["--query=absent_metric"], "gives no series"),
        (["--query=sum(zone_ms)"], 'no series has the label "source"; their labels are none'),
        (["--query=zone_ms", "--target-label=traget"], "did you mean target?"),
        (["--query=zone_ms", "--target-label=source"], "must differ"),
        (['--query={__name__=~".*_ms"}'], "several metrics, probe_ms, zone_ms"),
        (["--query=zone_ms * 0"], "no series has a measurement"),
        (["--query=zone_ms", "--level=rack"], "skipped as in no one rack: East, West"),
        (["--query=zone_ms", "--level=hall"], 'no one level "hall"'),
        (['--query=ping_rtt_seconds{source="a1",target="a2"}'], "no measurement is between two different racks"),
        (["--query=zone_ms", "--previous=missing.json"], "cannot be read"),
        (["--query=zone_ms", "--window=0s"], "write a duration"),
        (["--query=zone_ms", "--tolerance=nan"], "write a percentage"),
        (["--query=zone_ms", "--end=yesterday"], "write a time"),
        (
            ["--query=goldpinger_peers_response_time_s_sum", "--source-label=host_ip", "--target-label=call_type"],
            "a counter",
        ),
        (
            ["--query=1 * goldpinger_peers_response_time_s_sum", "--source-label=host_ip", "--target-label=call_type"],
            "kube_node_info",
        ),
    ],
)
def test_what_gives_no_distances_is_an_error(refused, prometheus, nodes, arguments, told):
    assert told in refused("prometheus", prometheus.url, nodes, *arguments)


def test_a_level_needs_nodes(refused, prometheus):
    assert "add --live or -f" in refused("prometheus", prometheus.url, "--query=zone_ms", "--level=zone")


def test_a_password_is_accepted_by_prometheus(imported, refused, tmp_path, monkeypatch):
    query = '--query=label_replace(label_replace(vector(5), "source", "x", "", ""), "target", "y", "", "")'
    with Prometheus(tmp_path / "server", web={"basic_auth_users": {"reader": SECRET_HASH}}) as server:
        assert "it answered 401" in refused("prometheus", server.url, query)
        monkeypatch.setenv("PROMETHEUS_PASSWORD", "hunter2")
        assert imported("prometheus", server.url, query, "--username=reader", labelled=False).distance("x", "y") == 5


def reply(series=None, **more):
    series = series or {"metric": {"source": "x", "target": "y"}, "values": [[0, "1"]]}
    return {"status": "success", "data": {"resultType": "matrix", "result": [series]}, **more}


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((200, reply(warnings=["remote_read: connection refused"])), "not whole: remote_read: connection refused"),
        ((200, reply(isPartial=True)), "not whole"),
        ((200, reply({"metric": {}, "histograms": []})), "histogram_quantile"),
        ((200, reply({"metric": {"source": "x", "target": "y", "le": "1"}, "values": []})), "histogram_quantile"),
        ((200, b"<html>Log in</html>"), "not that of Prometheus"),
        ((200, b'{"status": "success"', {"Content-Length": 99}), "cannot be reached"),
        ((403, {"status": "error", "error": "hunter2 has expired"}), "it answered 403: [hidden] has expired"),
    ],
)
def test_less_than_the_whole_is_an_error(refused, monkeypatch, answer, told):
    monkeypatch.setenv("PROMETHEUS_TOKEN", "hunter2")
    with serving(lambda _: answer) as server:
        said = refused("prometheus", server.url, "--query=q")
    assert told in said and "hunter2" not in said


def test_the_token_and_the_tenant_go_only_to_the_given_address(imported, refused, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfhunter2\r\n")
    options = "--query=q", "--token-file", tmp_path / "token", "--tenant=lab"
    with serving(lambda _: (200, reply(warnings=["PromQL info: might not be a counter"]))) as other:
        with serving(lambda request: (307, b"", {"Location": other.url + request.path})) as server:
            assert f"it points to {other.url}" in refused("prometheus", server.url, *options)
        imported("prometheus", other.url, *options, labelled=False)
    (request,) = other.requests
    assert (request.headers["Authorization"], request.headers["X-Scope-OrgID"]) == ("Bearer hunter2", "lab")
