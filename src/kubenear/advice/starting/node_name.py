"""Pods that set nodeName. No scheduler sees them, so the kubelet is the first to check that they fit."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from kubenear.advice.starting.obstacle import Obstacle
from kubenear.engine.plugins.node_affinity import NODE_AFFINITY, NODE_NAMES, NODE_SELECTOR
from kubenear.engine.plugins.ports import HOST_PORTS
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.volume_binding.filtering import VOLUMES
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.diagnostic import did_you_mean
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Effect, Node
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.quantity import is_extended
from kubenear.model.storage import Volumes

_CRITICAL = 2_000_000_000
"""From this priority on, the kubelet evicts other pods to make room."""
_ABOVE_EVERY_NOMINEE = 1 << 31
_REASONS = {
    NODE_SELECTOR: "NodeAffinity",
    NODE_AFFINITY: "NodeAffinity",
    NODE_NAMES: "NodeAffinity",
    HOST_PORTS: "NodePorts",
}


def admit_in_turn(engine: Engine, pods: Iterable[Pod]) -> dict[str, Obstacle]:
    """Give new pods that set nodeName to their kubelets, in order, and return by key those that would not start.

    The cluster keeps the others, and those that a kubelet admits but cannot start. The refused ones hold no room.
    """
    cluster, pods, found = engine.cluster, list(pods), {}
    for pod in pods:
        cluster.set_pod(pod.key, None)
    for pod in pods:
        refusal = _refusal(engine, pod)
        if obstacle := refusal or _unmountable(engine, pod):
            found[pod.key] = obstacle
        if refusal is None:
            cluster.set_pod(pod.key, pod)
    return found


def _obstacle(pod: Pod, problem: str, fix: str = "") -> Obstacle:
    fix = fix or f"replace nodeName with a nodeSelector such as {HOSTNAME}={pod.node}, or leave it out"
    return Obstacle("node-name", f"nodeName {pod.node} bypasses the scheduler, and {problem}", fix)


def _refusal(engine: Engine, pod: Pod) -> Obstacle | None:
    nodes = engine.cluster.nodes
    node = nodes.get(pod.node)
    if node is None:
        problem = f"there is no such node{did_you_mean(pod.node, nodes.names)}"
        return _obstacle(pod, problem, "name a node that exists, or leave nodeName out") if len(nodes) else None
    problem = next(_failed_checks(engine, pod, node), "")
    return _obstacle(pod, f"the kubelet refuses the pod {problem}") if problem else None


def _failed_checks(engine: Engine, pod: Pod, node: Node) -> Iterator[str]:
    """The kubelet checks resources, ports, node affinity and NoExecute taints. It ignores cordons and other taints."""
    spec = pod.spec
    checked = PodSpec(
        resources=spec.resources,
        host_ports=spec.host_ports,
        sidecar_ports=spec.sidecar_ports,
        node_selector=spec.node_selector,
        node_affinity=spec.node_affinity,
        tolerations=spec.tolerations,
        priority=_ABOVE_EVERY_NOMINEE,
    )
    failures = FilterFailures(engine, Pod(pod.namespace, pod.name, checked))
    for failure in failures.at(node):
        if failure.stage in _REASONS:
            yield f"({_REASONS[failure.stage]}): {failures.detail(failure, node)}"
        elif failure.stage is RESOURCES and _is_short(pod, node, failure):
            yield f"(OutOf{failure.subject}): it {failures.detail(failure, node)}"
    for taint in failures.taints(node):
        if taint.effect is Effect.NO_EXECUTE:
            yield f"(TaintToleration): it does not tolerate {taint}"


def _is_short(pod: Pod, node: Node, failure: FilterFailure) -> bool:
    if is_extended(failure.subject) and failure.subject not in (node.allocatable or {}):
        return False  # The kubelet takes it for a resource of the cluster, and does not count it.
    return failure.even_when_empty or pod.priority < _CRITICAL


def _unmountable(engine: Engine, pod: Pod) -> Obstacle | None:
    """A claim that only a scheduler could get bound, or a volume that the node cannot reach."""
    storage, node = engine.cluster.storage, engine.cluster.nodes.get(pod.node)
    if node is None or pod.spec.volumes is None:
        return None
    for mount, name in zip(pod.spec.volumes.mounts, pod.claims, strict=True):
        claim = storage.claims.get((pod.namespace, name))
        if claim is None:
            continue
        if storage.is_delayed(claim) and not claim.selected_node:
            return _obstacle(pod, f"claim {name} is WaitForFirstConsumer, so it waits for a scheduler for ever")
        if claim.bound and claim.volume in storage.volumes:
            only_this = replace(pod, node="", spec=PodSpec(volumes=Volumes((mount,))))
            if any(each.stage is VOLUMES for each in FilterFailures(engine, only_this).at(node)):
                return _obstacle(pod, f"volume {claim.volume} (claim {name}) cannot be reached from there")
    return None
