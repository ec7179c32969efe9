"""What `run` and `extender` serve and write, on a real API server."""

import json
from collections import defaultdict
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.support.control_plane import address, until
from tests.support.live import Running, bound, event, ours, waiting
from tests.support.objects import RACK, config_map, make, matrix, node, pod
from tests.support.proxy import Proxy

NEAR_R1 = {"affinity": f"{RACK}=r1", "max-distance": "1"}
PROBES = ("/healthz", "/readyz", "/metrics")


@contextmanager
def started(kubeconfig, tmp_path, *arguments):
    running = Running(kubeconfig, tmp_path / "log", *arguments, "--log-format=json")
    try:
        running.logs("ready: ")
        yield running
    finally:
        running.stop()


def metric_facts(running):
    """By the name that a query uses. Of labels' values, only those that do not depend on the input or on timing."""
    found = defaultdict(set)
    for family in text_string_to_metric_families(running.ask("/metrics")[1]):
        if family.name.startswith("process_") or family.name.endswith("_created"):
            continue
        for sample in family.samples:
            name = family.name if family.type == "histogram" else sample.name
            found[name].add(family.type)
            for label, value in sample.labels.items():
                fixed = label in ("result", "verb", "write") or name == "scheduler_pending_pods"
                found[name].add(f"label {label}={value}" if fixed else f"label {label}")
    return found


def probes_answered(running):
    return {f"GET {path}" for path in PROBES if running.ask(path)[0] == 200}


def log_facts(running):
    """The keys of the JSON log's lines, by their `event`."""
    found = defaultdict(set)
    for line in map(json.loads, running.log.splitlines()):
        if "event" in line:
            found[line["event"]] |= line.keys()
    return found


def test_run(plane, assert_released, tmp_path):
    near = ours("near", cpu="1", near=NEAR_R1 | {"group": "g"})
    large = ours("large", cpu="9")
    urgent = ours("urgent", cpu="4", priorityClassName="urgent")
    plane.create(node("n", rack="r2"), config_map(matrix(("r1", "r2", 1))), make("PriorityClass", "urgent", value=9))
    with Proxy(plane) as proxy:
        proxy.fault = lambda method, path: 403 if path.endswith("/binding") and not proxy.faults else None
        kubeconfig = plane.write_kubeconfig("interface", plane.token, proxy.url)
        with started(kubeconfig, tmp_path, "run", "--leader-elect-resource-name=interface") as running:
            plane.create(near, large)
            written = bound(plane, near)["metadata"]["annotations"].keys() - near["metadata"]["annotations"].keys()
            condition = waiting(plane, large)
            reasons = {event(plane, near, "Scheduled")["reason"], event(plane, large, "FailedScheduling")["reason"]}
            plane.create(urgent)
            reasons.add(event(plane, near, "Preempted")["reason"])
            running.logs("evicted ")
            running.logs("default/urgent waits")
            facts = {
                "routes": probes_answered(running),
                "annotations written": written,
                "reasons of Events": reasons,
                "reasons of PodScheduled": {condition["reason"]},
            }
            assert_released("run", facts)
            assert_released("metrics of run", metric_facts(running))
            assert_released("log of run", log_facts(running))


def test_extender(plane, assert_released, tmp_path):
    subject = pod("p", near=NEAR_R1)
    plane.create(node("n", rack="r2"), config_map(matrix(("r1", "r2", 5))), subject)
    requests = {"/filter": {"NodeNames": ["n"]}, "/preempt": {"NodeNameToMetaVictims": {"n": {"Pods": []}}}}
    with started(plane.kubeconfig, tmp_path, "extender") as running:
        facts = {"routes": probes_answered(running)}
        for path, request in requests.items():
            status, text = running.ask(path, json.dumps({"Pod": plane.get(subject), **request}).encode())
            assert status == 200, text
            facts["routes"].add(f"POST {path}")
            facts[f"reply to {path}"] = json.loads(text).keys()
        plane.call("PUT", address(config_map("")), config_map(matrix(("r1", "r2", 1))))
        given = subject["metadata"]["annotations"].keys()
        facts["annotations written"] = until(
            lambda: plane.get(subject)["metadata"]["annotations"].keys() - given, "the pod to be tried again"
        )
        assert_released("extender", facts)
        assert_released("metrics of extender", metric_facts(running))
        assert_released("log of extender", log_facts(running))
