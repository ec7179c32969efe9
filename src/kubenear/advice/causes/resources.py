"""A lack of resources in words."""

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.inter_pod import rollout_facts
from kubenear.advice.words import amount, names, nominated, where
from kubenear.engine.plugins.resources import charge
from kubenear.model.diagnostic import closest
from kubenear.model.node import Node
from kubenear.model.quantity import CPU, PODS, scheduler_units
from kubenear.model.resources import peak_containers


def resources(context: CauseContext) -> Clause:
    resource = context.failure.subject
    if resource == PODS:
        return f"the limit on pods is reached on {context.these}", [f"{context.failed[0].name} {context.detail()}"]
    need = context.failures.needs[resource]
    needs, facts = f"it needs {amount(resource, need)} {resource}", _sum(context, resource)
    if context.failure.even_when_empty:
        return _too_small(context, needs), facts + _slip(context)
    best = max(context.failed, key=lambda node: context.failures.free(resource, node))
    free = context.failures.free(resource, best)
    if free:
        facts.append(
            f"{best.name} has the most free, {amount(resource, free)}, and is {amount(resource, need - free)} short"
        )
    facts += _who_has_it(context, best)
    return f"{needs}, more than is free on {context.any_of_these}", facts + rollout_facts(context, context.residents())


def _who_has_it(context: CauseContext, node: Node) -> list[str]:
    """The pods that use or hold the resource on a node, the largest first."""
    resource, facts = context.failure.subject, []
    occupants = [pod for pod in context.failures.occupants(node) if charge(pod, resource)]
    occupants.sort(key=lambda pod: (-charge(pod, resource), pod.key))
    if users := [pod for pod in occupants if pod.node]:
        facts.append(f"on {node.name} it is taken by {names(users)}")
    if nominees := [pod for pod in occupants if not pod.node]:
        held = amount(resource, sum(charge(pod, resource) for pod in nominees))
        facts.insert(0, f"on {node.name}, {held} {resource} is held for {nominated(nominees)}")
    return facts


def _too_small(context: CauseContext, needs: str) -> str:
    resource, cluster = context.failure.subject, context.advice.cluster
    if context.left:
        return f"{needs}, which only {where(cluster, context.left, context.failed)} can offer"
    need = context.failures.needs[resource]
    sizes = {
        node.name: need if node.allocatable is None else node.allocatable.get(resource, 0)
        for node in cluster.nodes.nodes
    }
    if large := [node for node in cluster.nodes.nodes if sizes[node.name] >= need]:
        place = where(cluster, large, context.failed)
        among = "" if place == names(large, 3) else f" ({names(large)})"
        return f"{needs}, which exists only in {place}{among}" if among else f"{needs}, which only {place} can offer"
    largest = max(sizes, key=sizes.__getitem__)
    if not sizes[largest]:
        return f"{needs}, which no node has"
    return f"{needs}, more than any node has: the largest, {largest}, has {amount(resource, sizes[largest])}"


def _slip(context: CauseContext) -> list[str]:
    known = {name for node in context.advice.cluster.nodes.nodes for name in node.allocatable or ()}
    meant = None if context.failure.subject in known else closest(context.failure.subject, sorted(known), 0.85)
    return [f"did you mean {meant}?"] if meant else []


def _sum(context: CauseContext, resource: str) -> list[str]:
    """How the total comes about, if it is not just what the app containers ask for."""
    own = context.pod.spec.resources
    if resource in dict(own.pod_requests):
        return ["that is the request of the pod as a whole (spec.resources)"]
    labels = context.advice.container_names(context.pod)
    peak: list[tuple[str, int]] = []
    has_init = False
    for index in peak_containers(own.containers, resource):
        container = own.containers[index]
        is_init = container.init and not container.sidecar
        role = "init container" if is_init else "sidecar" if container.sidecar else "container"
        peak.append((f"{role} {labels[index]}".strip(), dict(container.requests)[resource]))
        has_init |= is_init
    if overhead := dict(own.overhead).get(resource):
        peak = [*peak, ("RuntimeClass overhead", overhead)]
    if len(peak) < 2 and not has_init:
        return []

    def told(millis: int) -> str:
        return f"{millis}m" if resource == CPU else amount(resource, scheduler_units(resource, millis))

    total = f" = {told(sum(each for _, each in peak))}" if len(peak) > 1 else ""
    return [f"its peak is {' + '.join(f'{role} {told(millis)}' for role, millis in peak)}{total}"]
