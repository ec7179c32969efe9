"""Evicting one pod through the Eviction API, and finding the pod that its controller makes in its place."""

from typing import Any, NamedTuple
from urllib.parse import quote

from kubenear.kube.client import Client, StatusError, path_of
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.model.identity import POD, REPLICA_SET, STATEFUL_SET, Identity
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.labels import Operator, Selector
from kubenear.model.pod import Pod


class Sibling(NamedTuple):
    """A pod of the same controller, as the API server has it now."""

    name: str
    uid: str
    node: str
    is_ready: bool
    is_terminating: bool
    has_failed: bool
    has_succeeded: bool
    state: str
    """A few words on why it is not ready."""


async def request_eviction(client: Client, pod: Pod, dry_run: bool = False) -> None:
    """Raises StatusError: 429 for a budget, and 404 or 409 if the pod is gone or its name is another's."""
    options: dict[str, object] = {"preconditions": {"uid": pod.uid}}
    if dry_run:
        options["dryRun"] = ["All"]
    metadata = {"name": pod.name, "namespace": pod.namespace}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
    await client.send("POST", f"{path_of(Identity(POD, pod.namespace, pod.name))}/eviction", body)


async def siblings_of(client: Client, pod: Pod, selector: Selector | None) -> list[Sibling]:
    """The pods of its controller, itself included while it exists. The controller's `selector` shortens the list."""
    assert pod.owner is not None
    requirements = selector.requirements if selector else ()
    terms = [f"{each.key} in ({','.join(each.values)})" for each in requirements if each.operator is Operator.IN]
    path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods"
    items = (await client.call("GET", path, {"labelSelector": ",".join(terms)})).get("items") or ()
    return [_sibling(each) for each in items if _controller_of(each) == (pod.owner.kind, pod.owner.name)]


def _controller_of(item: dict[str, Any]) -> tuple[str, str] | None:
    owners = item["metadata"].get("ownerReferences") or ()
    return next(((each["kind"], each["name"]) for each in owners if each.get("controller")), None)


def _sibling(item: dict[str, Any]) -> Sibling:
    metadata, status = item["metadata"], item.get("status") or {}
    conditions = {each["type"]: each for each in status.get("conditions") or ()}
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    reasons = [each.get("state", {}).get("waiting", {}).get("reason") for each in containers]
    reasons += [conditions.get("PodScheduled", {}).get("message"), status.get("reason"), status.get("phase")]
    return Sibling(
        name=metadata["name"],
        uid=metadata["uid"],
        node=item["spec"].get("nodeName", ""),
        is_ready=conditions.get("Ready", {}).get("status") == "True",
        is_terminating="deletionTimestamp" in metadata,
        has_failed=status.get("phase") == "Failed",
        has_succeeded=status.get("phase") == "Succeeded",
        state=next(filter(None, reasons), "no status"),
    )


async def _named(client: Client, path: str, name: str) -> dict[str, Any]:
    """Empty if there is no such object. It needs only the right to list."""
    items = (await client.call("GET", path, {"fieldSelector": f"metadata.name={name}"})).get("items")
    return dict(items[0]) if items else {}


async def min_ready_seconds(client: Client, pod: Pod) -> int:
    """For how long its controller wants a new pod to be ready before it counts as available."""
    owner = owner_identity(pod.owner, pod.namespace) if pod.owner else None
    if owner is None or owner.kind not in (REPLICA_SET, STATEFUL_SET):
        return 0
    try:
        controller = await _named(client, path_of(owner).rpartition("/")[0], owner.name)
    except StatusError as error:
        if error.status != 403:
            raise
        return 0
    return int(controller.get("spec", {}).get("minReadySeconds") or 0)


async def allows_disruption(client: Client, budget: DisruptionBudget) -> bool:
    path = f"/apis/policy/v1/namespaces/{quote(budget.namespace, safe='')}/poddisruptionbudgets"
    served = await _named(client, path, budget.name)
    return not served or bool(served.get("status", {}).get("disruptionsAllowed"))
