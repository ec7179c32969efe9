"""Sending writes to a server that has trouble."""

import asyncio

import pytest

from kubenear.kube.client import StatusError
from kubenear.kube.writes import Event
from kubenear.model.diagnostic import ClusterError
from kubenear.model.identity import POD, Identity
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.writer import ApiWriter


class StalledClient:
    async def send(self, method, path, body):
        await asyncio.Future()


def test_events_that_overflow_the_queue_are_counted_over_all_terms():
    metrics = Metrics("kubenear")

    async def term(events):
        writer = ApiWriter(StalledClient(), "kubenear", metrics, lambda: None)
        for number in range(events):
            writer.record(Event((Identity(POD, "default", f"p{number}"), "uid"), "Scheduled", "Binding", ""))
        writer.release_events()
        await asyncio.sleep(0)
        await writer.close()
        return metrics.registry.get_sample_value("kubenear_dropped_events_total")

    assert [asyncio.run(term(events)) for events in (50_000, 50_003, 50_004)] == [0, 3, 7]


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 410, 422, 429, 500, 503])
def test_only_overload_server_faults_and_expired_credentials_are_worth_another_try(status):
    assert StatusError(status, "no").is_transient == (status in (401, 429, 500, 503))


def test_no_answer_is_worth_another_try():
    assert ClusterError("cannot reach the server").is_transient
