"""Compressed replies, of which a real API server sends only sound ones."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from kubenear.kube.client import connect
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError

PACKED = gzip.compress(b'{"message": "no room"}\n', mtime=0)


async def get(client):
    return await client.call("GET", "/")


async def watch(client):
    return [event async for events in client.events("/", {}, 1) for event in events]


@pytest.fixture
def ask(tmp_path):
    async def exchange(request, status, body):
        async def reply(_):
            return web.Response(status=status, body=body, headers={"Content-Encoding": "gzip"})

        app = web.Application()
        app.router.add_get("/", reply)
        async with Server(app, host="127.0.0.1") as server:
            config = {
                "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
                "current-context": "c",
            }
            (tmp_path / "kubeconfig").write_text(json.dumps(config))
            async with connect(ClusterAccess(str(tmp_path / "kubeconfig"))) as client:
                return await request(client)

    return lambda *arguments: asyncio.run(exchange(*arguments))


def test_a_reply_and_a_watch_are_unpacked(ask):
    assert [ask(get, 200, PACKED)] == ask(watch, 200, PACKED) == [{"message": "no room"}]


@pytest.mark.parametrize("asking", [get, watch])
def test_a_refusal_is_unpacked(ask, asking):
    with pytest.raises(ClusterError, match="answered 403: no room"):
        ask(asking, 403, PACKED)


def test_a_refusal_without_a_body_keeps_its_status(ask):
    with pytest.raises(ClusterError, match="answered 403"):
        ask(get, 403, b"")


@pytest.mark.parametrize("body", [PACKED[:-3], b"{}"], ids=["cut short", "not compressed"])
def test_a_damaged_reply_is_an_error_that_is_worth_a_retry(ask, body):
    with pytest.raises(ClusterError, match="not valid gzip") as caught:
        ask(get, 200, body)
    assert caught.value.is_transient
