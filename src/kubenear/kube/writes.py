"""The two things that the scheduler writes: a binding, and the reason why there is none."""

from collections.abc import Mapping
from datetime import UTC, datetime

from kubenear.kube.client import Client, pod_path
from kubenear.model.pod import Pod


async def bind(client: Client, pod: Pod, node: str, annotations: Mapping[str, str]) -> None:
    """The server copies the annotations to the pod. The uid keeps a namesake of the pod from being bound."""
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "annotations": annotations},
        "target": {"apiVersion": "v1", "kind": "Node", "name": node},
    }
    await client.call("POST", pod_path(pod.namespace, pod.name, "binding"), body=binding)


async def mark_unscheduled(client: Client, pod: Pod, reason: str, message: str, transition: bool) -> None:
    """Set PodScheduled to False. `transition` says that it was not False already."""
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    if transition:
        condition["lastTransitionTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
    await client.call("PATCH", pod_path(pod.namespace, pod.name, "status"), body=patch)
