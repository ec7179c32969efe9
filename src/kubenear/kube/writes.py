"""Everything that kubenear writes to a cluster, but for the Lease."""

import socket
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

from kubenear.engine.framework.reservation import Reservation, ReservationConflictError
from kubenear.kube.client import Client, StatusError, path_of
from kubenear.manifests.kinds import KINDS
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod

FAILED_SCHEDULING = "FailedScheduling"
_MOST_NOTE_BYTES = 1024
_HOST = socket.gethostname()


def timestamp(precise: bool = False) -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds" if precise else "seconds").replace("+00:00", "Z")


def _pod_path(pod: Pod, subresource: str = "") -> str:
    return path_of(Identity(POD, pod.namespace, pod.name)) + subresource


def _fence(pod: Pod, version: str) -> dict[str, str]:
    """The uid keeps a write from a namesake. The version keeps it from a pod that someone else has since decided on."""
    return {"uid": pod.uid, "resourceVersion": version} if version else {"uid": pod.uid}


async def bind(client: Client, pod: Pod, version: str, node: str, annotations: Mapping[str, str]) -> None:
    """The server copies the annotations to the pod."""
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "annotations": annotations, **_fence(pod, version)},
        "target": {"apiVersion": "v1", "kind": "Node", "name": node},
    }
    await client.send("POST", _pod_path(pod, "/binding"), binding)


async def served_pod(client: Client, pod: Pod) -> dict[str, Any] | None:
    """The pod as the server has it now, or None if it is gone. Needs only the right to list."""
    found = await client.call("GET", _pod_path(pod).rpartition("/")[0], {"fieldSelector": f"metadata.name={pod.name}"})
    return next((each for each in found.get("items") or () if each["metadata"].get("uid", "") == pod.uid), None)


async def node_of(client: Client, pod: Pod) -> str | None:
    """What the server says now: empty if the pod has no node, and None if it is gone."""
    served = await served_pod(client, pod)
    return None if served is None else served["spec"].get("nodeName", "")


async def mark_unscheduled(
    client: Client, pod: Pod, version: str, condition: tuple[str, str], nomination: str, transition: bool
) -> None:
    """Set PodScheduled to False, with a reason and a message. `transition` says that it was not False already."""
    unscheduled = {"type": "PodScheduled", "status": "False", "reason": condition[0], "message": condition[1]}
    if transition:
        unscheduled["lastTransitionTime"] = timestamp()
    status = {"conditions": [unscheduled], "nominatedNodeName": nomination or None}
    await client.send("PATCH", _pod_path(pod, "/status"), {"metadata": _fence(pod, version), "status": status})


async def nudge(client: Client, pod: Pod) -> None:
    """Any change to a pod makes kube-scheduler try it again."""
    metadata = {"uid": pod.uid, "annotations": {"kubenear-retry": timestamp(precise=True)}}
    await client.send("PATCH", _pod_path(pod, "/status"), {"metadata": metadata})


async def evict(client: Client, victim: Pod, scheduler: str) -> None:
    """As kube-scheduler does it: the condition, and then a plain delete with the pod's own grace period."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{scheduler}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": timestamp(),
    }
    options = {"preconditions": {"uid": victim.uid}}
    # A Job takes the condition to mean that the pod is lost, so it must not be left on one that we may not delete.
    await client.send("DELETE", _pod_path(victim), options | {"dryRun": ["All"]})
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    await client.send("PATCH", _pod_path(victim, "/status"), patch)
    await client.send("DELETE", _pod_path(victim), options)


async def reserve(client: Client, reservation: Reservation) -> None:
    """Write a reservation, unless it is there already. One that conflicts with the object's state fails with 409."""
    path = path_of(reservation.identity)
    current = await client.call("GET", path)
    try:
        patch = reservation.patch(current)
    except ReservationConflictError as conflict:
        raise StatusError(409, str(conflict)) from None
    if patch is not None:
        patch.setdefault("metadata", {})["resourceVersion"] = current["metadata"]["resourceVersion"]
        await client.send("PATCH", path, patch)


async def set_matrix_status(client: Client, identity: Identity, status: Mapping[str, object]) -> None:
    await client.send("PATCH", f"{path_of(identity)}/status", {"status": status})


class Event(Struct, frozen=True, gc=False):
    regarding: tuple[Identity, str]
    """With its uid."""
    reason: str
    action: str
    note: str
    warning: bool = False
    related: tuple[Identity, str] | None = None
    nanoseconds: int = field(default_factory=time.time_ns)
    """Since 1970. It is part of the name, so an Event that is sent twice is made once."""
    repeats: bool = False
    """It differs from the last Event about its object only in the counts in its note."""

    @property
    def name(self) -> str:
        return f"{self.regarding[0].name[:230].rstrip('.-')}.{self.nanoseconds:x}"

    @property
    def moment(self) -> str:
        moment = datetime.fromtimestamp(self.nanoseconds / 1e9, UTC)
        return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _reference(identity: Identity, uid: str) -> dict[str, str]:
    kind = KINDS[identity.kind]
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "namespace": identity.namespace,
        "name": identity.name,
        "uid": uid,
    }


def _events_path(event: Event) -> str:
    return f"/apis/events.k8s.io/v1/namespaces/{quote(event.regarding[0].namespace or 'default', safe='')}/events"


async def record(client: Client, event: Event, scheduler: str) -> None:
    note = event.note.encode(errors="replace")
    if len(note) > _MOST_NOTE_BYTES:
        note = note[: _MOST_NOTE_BYTES - 4] + b" ..."
    body = {
        "metadata": {"name": event.name},
        "eventTime": event.moment,
        "reportingController": scheduler,
        "reportingInstance": f"{scheduler}-{_HOST}"[:128],
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "action": event.action,
        "note": note.decode(errors="ignore"),
        "regarding": _reference(*event.regarding),
        "related": event.related and _reference(*event.related),
    }
    await client.send("POST", _events_path(event), body)


async def record_repeat(client: Client, repeat: Event, name: str, count: int) -> None:
    """Count it in the series of the earlier Event of that name. The API server lets nothing else of an Event change."""
    series = {"count": count, "lastObservedTime": repeat.moment}
    await client.send("PATCH", f"{_events_path(repeat)}/{quote(name, safe='')}", {"series": series})
