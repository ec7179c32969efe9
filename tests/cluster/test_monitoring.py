"""A real Prometheus scrapes `run` and the extender, and evaluates the chart's alerts and the dashboard's queries."""

import json
import re
import threading
from contextlib import contextmanager

import pytest

from tests.conftest import ROOT
from tests.support.chart import alert_rules, container_of, dashboard_of, pod_template, render
from tests.support.control_plane import address, until
from tests.support.live import bound, event, ours, waiting
from tests.support.objects import config_map, make, matrix, node, pod
from tests.support.prometheus import Prometheus, require_prometheus

VALUES = {"monitoring": {"enabled": True}, "extender": {"enabled": True}}


@pytest.fixture
def objects(plane):
    require_prometheus()
    return render(plane, VALUES)


@contextmanager
def scraping(objects, directory, processes):
    """As the Prometheus Operator would configure it, but faster. `processes` are listed by their PodMonitor's name."""
    jobs = []
    for name, running in processes.items():
        monitor = objects["PodMonitor", name]
        (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
        assert (
            monitor["spec"]["selector"]["matchLabels"].items()
            <= pod_template(objects, name)["metadata"]["labels"].items()
        )
        assert endpoint["port"] in [port["name"] for port in container_of(objects, name)["ports"]]
        targets = [each.url.removeprefix("http://") for each in running]
        jobs.append(
            {
                "job_name": f"podMonitor/{name}",
                "metrics_path": endpoint["path"],
                "static_configs": [{"targets": targets, "labels": {"namespace": monitor["metadata"]["namespace"]}}],
                "relabel_configs": [
                    {"action": each["action"], "target_label": each["targetLabel"], "replacement": each["replacement"]}
                    for each in endpoint["relabelings"]
                ],
            }
        )
    rules = directory / "rules.yaml"
    rules.write_text(json.dumps(objects["PrometheusRule", "kubenear-alerts"]["spec"]))
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    with Prometheus(directory, {"global": pace, "rule_files": [str(rules)], "scrape_configs": jobs}) as prometheus:
        yield prometheus


def evaluated_rules(prometheus):
    return [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]


def active_alerts(prometheus):
    """Those whose condition holds. That they fire once it has held for long enough is for promtool to show."""
    return {rule["name"].removeprefix("Kubenear") for rule in evaluated_rules(prometheus) if rule["alerts"]}


def dashboard_queries(objects):
    targets = [target for panel in dashboard_of(objects)["panels"] for target in panel.get("targets", ())]
    return [target["expr"].replace("$__rate_interval", "5m") for target in targets]


def stranded_group():
    """One member has a node, and the other is too large for any."""
    rules = {"group": "g", "group-size": "2"}
    return ours("placed", near=rules, on="n"), ours("lost", cpu="64", near=rules)


def test_every_alert_and_every_panel_is_evaluated_on_real_series(plane, objects, proxy, start, tmp_path):
    plane.create(node("n"), config_map(matrix(("r1", "r2", 1))), subject := pod("subject"))
    leader, standby, extender = start(through=proxy), start(until="standing by"), start(container="extender")
    call = json.dumps({"Pod": plane.get(subject), "NodeNames": ["n"]}).encode()
    assert extender.ask("/filter", call)[0] == 200
    with scraping(objects, tmp_path, {"kubenear": [leader, standby], "kubenear-extender": [extender]}) as prometheus:
        until(lambda: len(prometheus.query("up == 1")) == 3 and not active_alerts(prometheus), "a quiet start")

        proxy.fault = lambda method, path: 403 if path.endswith("/refused/binding") else None
        plane.create(ours("fits"), ours("refused"), *stranded_group())
        bound(plane, pod("fits"))
        plane.call("PUT", address(config_map("")), config_map("{"))
        expected = {"WritesFailing", "SchedulingErrors", "PodsUnschedulable", "GroupStranded"}
        expected |= {"MatrixBroken", "ExtenderMatrixBroken", "ExtenderErrors"}
        until(lambda: extender.ask("/filter", b"{") and active_alerts(prometheus) == expected, "the alerts")

        rules = evaluated_rules(prometheus)
        assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(alert_rules(objects), "ok")
        for alert in (alert for rule in rules for alert in rule["alerts"]):
            assert not re.search("error expanding|no value|  ", alert["annotations"]["description"])
        queries = dashboard_queries(objects)
        assert [query for query in queries if not prometheus.query(query)] == []
        # A misspelt name or label is no error to Prometheus: the alert would just never fire.
        expressions = [*queries, *(rule["expr"] for rule in alert_rules(objects).values())]
        selectors = {selector for each in expressions for selector in re.findall(r"\w+\{[^}]*\}", each)}
        assert [selector for selector in selectors if not prometheus.query(selector)] == []


def test_a_leader_that_is_still_listing_counts_as_nobody_scheduling(objects, proxy, start, tmp_path):
    may_list = threading.Event()

    def hold_the_list_of_nodes(method, path):
        if path == "/api/v1/nodes":
            may_list.wait()

    proxy.fault = hold_the_list_of_nodes
    try:
        leader = start(through=proxy, until="listening on")
        with scraping(objects, tmp_path, {"kubenear": [leader]}) as prometheus:
            until(lambda: "CacheStale" in active_alerts(prometheus), "the leader to be seen listing")
            assert prometheus.query("leader_election_master_status == 1")
            assert prometheus.query(alert_rules(objects)["KubenearNotScheduling"]["expr"])
            may_list.set()
            until(lambda: "NotScheduling" not in active_alerts(prometheus), "the alert to end")
    finally:
        may_list.set()


def test_an_event_in_a_terminating_namespace_is_no_failed_write(plane, proxy, start):
    """With no namespace controller, the namespace stays terminating and keeps its pod."""
    doomed = ours("doomed", cpu="64")
    doomed["metadata"]["namespace"] = "terminating"
    plane.create(make("Namespace", "terminating"), node("n"), doomed)
    plane.call("DELETE", "/api/v1/namespaces/terminating")
    paths = []
    proxy.fault = lambda method, path: paths.append(path)
    scheduler = start(through=proxy)
    waiting(plane, doomed)
    until(lambda: "/apis/events.k8s.io/v1/namespaces/terminating/events" in paths, "the Event to be sent")
    plane.create(later := ours("later"))
    event(plane, later, "Scheduled")
    assert "kubenear_failed_writes_total{" not in scheduler.ask("/metrics")[1]
    assert "cannot write" not in scheduler.log


def test_the_manual_lists_every_alert_with_its_severity_and_time(plane):
    manual = (ROOT / "docs/monitoring.md").read_text()
    for name, rule in alert_rules(render(plane, VALUES)).items():
        assert f"| `{name}` | {rule['labels']['severity']} | {rule.get('for', 'At once')} |" in manual
