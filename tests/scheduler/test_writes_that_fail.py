"""The live loop against a stand-in for the API server that fails on cue."""

import asyncio

import pytest

from kubenear.control.dispatcher import Dispatcher
from kubenear.kube.client import StatusError
from kubenear.model.diagnostic import ClusterError
from kubenear.model.profile import Profile
from kubenear.scheduler import loop
from kubenear.scheduler.monitoring import Monitor
from tests.support.live import ours
from tests.support.objects import node

LOST = ClusterError("cannot reach the server")
ASSIGNED = StatusError(409, 'pod a is already assigned to node "n"')


class Server:
    """One node with room for one of two pods. Pod a's bindings fail as listed, and its watches stay silent."""

    def __init__(self, failures):
        self.failures, self.writes = list(failures), []

    async def call(self, method, path, params=None, body=None):
        if method == "GET":
            items = {"nodes": [node("n", cpu="1")], "pods": [ours("a", cpu="1"), ours("b", cpu="1")]}
            return {"items": items.get(path.rpartition("/")[2]), "metadata": {"resourceVersion": "1"}}
        name = path.split("/")[-2]
        self.writes.append((name, "bind" if method == "POST" else body["status"]["conditions"][0]["reason"]))
        if self.writes[-1] == ("a", "bind") and self.failures:
            raise self.failures.pop(0)
        return {}

    async def events(self, *_):
        yield await asyncio.Future()


def writes_of(server):
    async def run():
        dispatcher = Dispatcher("kubenear", [Profile()], None, None)
        running = asyncio.create_task(loop.Loop(server, dispatcher, Monitor("kubenear", dispatcher.queue)).run())
        for _ in range(500):
            await asyncio.sleep(0)
        assert not running.done()
        running.cancel()

    asyncio.run(run())
    return {name: [what for whose, what in server.writes if whose == name] for name in "ab"}


@pytest.mark.parametrize(
    ("failures", "to_a", "to_b"),
    [
        ([LOST, ASSIGNED], ["bind", "bind"], ["Unschedulable"]),
        ([StatusError(500, "oops"), StatusError(429, "later")], ["bind"] * 3, ["Unschedulable"]),
        ([StatusError(403, "a webhook says no")], ["bind", "SchedulerError"], ["Unschedulable", "bind"]),
        ([LOST] * 4, ["bind"] * 4 + ["SchedulerError"], ["Unschedulable", "bind"]),
    ],
    ids=["a lost reply keeps the room", "so does a passing fault", "a refusal frees it", "so does giving up"],
)
def test_a_binding_that_fails(monkeypatch, failures, to_a, to_b):
    monkeypatch.setattr(loop, "_BIND_PAUSES", (0, 0, 0))
    monkeypatch.setattr(loop, "_TURN_SECONDS", 60)
    monkeypatch.setattr("kubenear.control.queue._FIRST_BACKOFF_SECONDS", 10)
    assert writes_of(Server(failures)) == {"a": to_a, "b": to_b}
