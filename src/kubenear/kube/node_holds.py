"""Putting one taint on nodes and taking it off, with every other taint left as it is."""

import asyncio
from collections.abc import Collection
from typing import Any

from kubenear.kube.client import Client, StatusError, path_of
from kubenear.kube.writes import served_pod
from kubenear.model.identity import NODE, POD, Identity
from kubenear.model.node import Taint
from kubenear.model.pod import Pod

_AT_ONCE, _MOST_CONFLICTS = 16, 20


async def nodes_with_taint(client: Client, key: str) -> dict[str, list[dict[str, str]]]:
    """By a node's name, its taints with this key."""
    found, paging = {}, {"limit": "500"}
    while True:
        page = await client.call("GET", "/api/v1/nodes", paging)
        for node in page.get("items") or ():
            if taints := [each for each in _taints(node) if each["key"] == key]:
                found[node["metadata"]["name"]] = taints
        if not page["metadata"].get("continue"):
            return found
        paging["continue"] = page["metadata"]["continue"]


def _taints(node: dict[str, Any]) -> list[dict[str, str]]:
    return node.get("spec", {}).get("taints") or []


def as_written(taint: Taint) -> dict[str, str]:
    return {"key": taint.key, "value": taint.value, "effect": taint.effect.value}


async def set_taint(client: Client, names: Collection[str], key: str, taint: Taint | None) -> None:
    """Make `taint` the only one with this key on each node. Every node is tried before any error is raised."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(name: str) -> None:
        async with turns:
            await _set_on(client, name, key, taint)

    for outcome in await asyncio.gather(*map(in_turn, sorted(names)), return_exceptions=True):
        if outcome is not None:
            raise outcome


async def _set_on(client: Client, name: str, key: str, taint: Taint | None) -> None:
    """A patch replaces the whole list, so it names the version that was read."""
    for conflicts in range(_MOST_CONFLICTS + 1):
        found = (await client.call("GET", "/api/v1/nodes", {"fieldSelector": f"metadata.name={name}"})).get("items")
        if not found:
            return
        taints = [each for each in _taints(found[0]) if each["key"] != key] + ([as_written(taint)] if taint else [])
        if taints == _taints(found[0]):
            return
        patch = {"metadata": {"resourceVersion": found[0]["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}
        try:
            await client.send("PATCH", path_of(Identity(NODE, "", name)), patch)
            return
        except StatusError as error:
            if error.status not in (404, 409) or conflicts == _MOST_CONFLICTS:
                raise


async def add_toleration(client: Client, pod: Pod, taint: Taint, dry_run: bool = False) -> None:
    """The API server lets a pod gain tolerations, but never lose one. A pod that is gone or bound is left alone."""
    toleration = {**as_written(taint), "operator": "Equal"}
    path = path_of(Identity(POD, pod.namespace, pod.name)) + ("?dryRun=All" if dry_run else "")
    for conflicts in range(_MOST_CONFLICTS + 1):
        served = await served_pod(client, pod)
        if served is None or served["spec"].get("nodeName") or toleration in served["spec"].get("tolerations", ()):
            return
        metadata = {"resourceVersion": served["metadata"]["resourceVersion"]}
        spec = {"tolerations": [*served["spec"].get("tolerations", ()), toleration]}
        try:
            await client.send("PATCH", path, {"metadata": metadata, "spec": spec})
            return
        except StatusError as error:
            if error.status not in (404, 409) or conflicts == _MOST_CONFLICTS:
                raise
