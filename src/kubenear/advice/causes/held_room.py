"""Facts about room that is not in ordinary use: it is held in passing, or a node's devices are not on offer."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.advice.causes.context import CauseContext
from kubenear.advice.context import AdviceContext
from kubenear.advice.words import agree, amount, names
from kubenear.engine.plugins.resources import charge
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.quantity import is_extended

_MOST_FACTS = 2
_DEVICE_MAKERS = {"nvidia.com": "nvidia", "amd.com": "amd.com", "gpu.intel.com": "intel.com"}
"""By the domain of a resource, a part of the labels by which nodes show such hardware."""


def before_resize(pod: Pod) -> Pod:
    """The pod asking for just what its containers have now, as if its resize were undone."""
    resources = pod.spec.resources
    if resources.resize is None or resources.resize.is_infeasible:
        return pod
    containers = tuple(
        replace(container, requests=held.actual or held.allocated or container.requests)
        for container, held in zip(resources.containers, resources.resize.containers, strict=True)
    )
    pod_requests = resources.pod_requests and (resources.resize.pod.allocated or resources.pod_requests)
    resources = replace(resources, containers=containers, pod_requests=pod_requests, resize=None)
    return replace(pod, spec=replace(pod.spec, resources=resources))


def held_in_passing(context: AdviceContext) -> list[Pod]:
    """The placed pods that are terminating, or that have a resize under way."""

    def find() -> list[Pod]:
        return [pod for pod in context.cluster.pods.by_key.values() if pod.terminating or pod.spec.resources.resize]

    return context.remembered("held in passing", find)


def passing_facts(context: CauseContext) -> list[str]:
    """Name the pods that hold the failed resource only for now, on nodes where the pod would have enough without."""
    resource, by_node = context.failure.subject, dict[str, list[Pod]]()
    for pod in held_in_passing(context.advice):
        if pod.node in context.advice.cluster.nodes.rows and context.failed.has(pod.node) and _excess(pod, resource):
            by_node.setdefault(pod.node, []).append(pod)
    facts: list[str] = []
    for name, pods in sorted(by_node.items()):
        node = context.advice.cluster.nodes.get(name)
        assert node is not None
        freed = sum(_excess(pod, resource) for pod in pods)
        if context.failures.free(resource, node) + freed >= context.failures.needs[resource]:
            facts += _facts_of_node(resource, node, pods)
        if len(facts) >= _MOST_FACTS:
            break
    return facts


def _excess(pod: Pod, resource: str) -> int:
    """What the pod would give back by leaving, if it is terminating, and otherwise once its resize is settled."""
    kept = 0 if pod.terminating else min(_sizes(pod, resource))
    return max(0, charge(pod, resource) - kept)


def _sizes(pod: Pod, resource: str) -> tuple[int, int]:
    """How much of the resource the pod has, and how much its spec asks for."""
    asking = replace(pod, spec=replace(pod.spec, resources=replace(pod.spec.resources, resize=None)))
    return charge(before_resize(pod), resource), charge(asking, resource)


def _facts_of_node(resource: str, node: Node, pods: list[Pod]) -> Iterator[str]:
    if leaving := [pod for pod in pods if pod.terminating]:
        held = amount(resource, sum(charge(pod, resource) for pod in leaving))
        verb = agree(len(leaving), "is", "are")
        yield f"on {node.name}, {held} {resource} is held by {names(leaving)}, which {verb} terminating"
    for pod in [pod for pod in pods if not pod.terminating][:_MOST_FACTS]:
        has, wants = _sizes(pod, resource)
        resize = f"its pending resize to {amount(resource, wants)}"
        counted = f"but {resize} is counted" if wants > has else f"which is counted until {resize} is done"
        yield f"on {node.name}, {pod.name} runs with {amount(resource, has)} {resource}, {counted}"


def device_plugin_facts(context: CauseContext) -> list[str]:
    """For an extended resource, the signs that a node has such devices and does not offer them."""
    resource = context.failure.subject
    if not is_extended(resource):
        return []
    question = "device plugin", resource, context.failed.identity
    return unhealthy_device_facts(context) or context.advice.remembered(question, lambda: _signs(context, resource))


def unhealthy_device_facts(context: CauseContext) -> list[str]:
    """Name the failed nodes whose capacity of the resource is above what they offer."""
    resource, nodes = context.failure.subject, context.advice.cluster.nodes.nodes
    faulty = context.advice.remembered("unhealthy devices", lambda: [node for node in nodes if node.unhealthy_devices])
    unhealthy = [node for node in faulty if resource in dict(node.unhealthy_devices) and context.failed.has(node.name)]
    if not unhealthy:
        return []
    node = unhealthy[0]
    offered = (node.allocatable or {}).get(resource, 0)
    capacity = offered + dict(node.unhealthy_devices)[resource]
    others = f", and so for {names(unhealthy[1:])}" if unhealthy[1:] else ""
    return [
        f"{node.name} has a capacity of {capacity:,} {resource} but {offered or 'none'} allocatable{others}: "
        "its device plugin has stopped, or reports devices as unhealthy"
    ]


def _signs(context: CauseContext, resource: str) -> list[str]:
    without = [node for node in context.failed if not (node.allocatable or {}).get(resource)]
    if listing := [node for node in without if resource in (node.allocatable or ())]:
        return [f"{resource} is listed as 0 on {names(listing)}: a device plugin offered it there, and has stopped"]
    for node in without:
        if sign := _sign_of_hardware(node, resource):
            return [f"{node.name} {sign}, yet offers no {resource}: check that its device plugin runs there"]
    if context.advice.cluster.nodes.offered(resource).any():
        return []
    return [f"a node has {resource} only once a device plugin or a driver on it reports that"]


def _sign_of_hardware(node: Node, resource: str) -> str | None:
    domain = resource.partition("/")[0]
    if others := [name for name, size in (node.allocatable or {}).items() if size and name.startswith(f"{domain}/")]:
        return f"has {others[0]}"
    maker = _DEVICE_MAKERS.get(domain, domain)
    for key, value in sorted(node.labels.items()):
        if value != "false" and (maker in key or maker in value):
            return f"has the label {key}={value}"
    return next((f"is tainted {taint}" for taint in node.taints if taint.key == resource), None)
