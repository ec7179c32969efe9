"""FailedScheduling Events that repeat."""

import asyncio

import pytest

from kubenear.control.actions import Reject
from kubenear.kube.client import connect
from kubenear.model.access import ClusterAccess
from kubenear.scheduler import event_series
from kubenear.scheduler.executor import Executor
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.writer import ApiWriter
from tests.control.test_scheduler import Harness, entry
from tests.support.live import ours

EVENTS = "/apis/events.k8s.io/v1/namespaces/default/events"


@pytest.fixture
def written(plane, proxy, chart):
    """Carries out steps with the chart's rights, and gives the note and the count of each Event that is then there.

    A step is a pod's name, a message and whether it repeats; or a function to call.
    """
    kubeconfig = plane.write_kubeconfig("events", chart["scheduler"][0], proxy.url)

    async def carry_out(steps):
        async with connect(ClusterAccess(str(kubeconfig))) as client:
            metrics = Metrics("kubenear")
            writer = ApiWriter(client, "kubenear", metrics, lambda: None)
            executor = Executor(writer, Harness().core, "kubenear", metrics, lambda: True)
            for step in steps:
                if callable(step):
                    step()
                    continue
                name, message, repeats = step
                rejection = Reject(entry(ours(name)).value, "Unschedulable", message, "", news=True, repeats=repeats)
                executor.carry_out([rejection], 0)
                while not writer.is_idle:
                    await asyncio.sleep(0.01)
            await writer.close()

    def run(*steps):
        plane.call("DELETE", EVENTS)
        asyncio.run(carry_out(steps))
        return [(each["note"], each.get("series", {}).get("count", 1)) for each in plane.call("GET", EVENTS)["items"]]

    return run


def test_repeats_are_counted_on_the_last_event_and_another_cause_gets_its_own(written):
    steps = ("p", "0/1", False), ("p", "0/2", True), ("p", "0/3", True), ("p", "taint", False), ("p", "taints", True)
    assert written(*steps) == [("0/1", 3), ("taint", 2)]


def test_a_repeat_of_an_expired_event_starts_a_new_series(plane, written):
    steps = ("p", "0/1", False), lambda: plane.call("DELETE", EVENTS), ("p", "0/2", True), ("p", "0/3", True)
    assert written(*steps) == [("0/2", 2)]


def test_without_the_right_to_patch_each_repeat_is_created(proxy, written):
    proxy.fault = lambda method, _: 403 if method == "PATCH" else None
    assert written(("p", "0/1", False), ("p", "0/2", True), ("p", "0/3", True)) == [("0/1", 1), ("0/2", 1), ("0/3", 1)]
    assert proxy.faults == 1


def test_only_the_latest_series_are_remembered(written, monkeypatch):
    monkeypatch.setattr(event_series, "_MOST_SERIES", 1)
    steps = ("p", "p1", False), ("q", "q1", False), ("q", "q2", True), ("p", "p2", True)
    assert written(*steps) == [("p1", 1), ("p2", 1), ("q1", 2)]
