"""The clause about a resource that nodes lack."""

from typing import NamedTuple

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.held_room import device_plugin_facts, passing_facts, unhealthy_device_facts
from kubenear.advice.causes.inter_pod import rollout_facts
from kubenear.advice.words import amount, distinguishing_domains, names, nominated, where
from kubenear.engine.plugins.resources import charge
from kubenear.model.diagnostic import closest
from kubenear.model.node import Node
from kubenear.model.quantity import CPU, PODS, scheduler_units
from kubenear.model.resources import peak_containers


def resources(context: CauseContext) -> Clause:
    """Say how much of the resource the pod needs, and whether the failed nodes are too small or only too full."""
    resource, failures = context.failure.subject, context.failures
    if resource == PODS:
        fact = f"{context.failed[0].name} {context.detail()}"
        return Clause(f"the limit on pods is reached on {context.these}", [fact])
    need = failures.needs[resource]
    needs = f"it needs {amount(resource, need)} {resource}"
    facts = _request_facts(context, resource)
    if context.failure.even_when_empty:
        if not context.left:
            facts += _misspelling_facts(context) or device_plugin_facts(context)
        return Clause(f"{needs}, {_who_is_large_enough(context)}", facts)
    facts += passing_facts(context)
    best = failures.with_most_free(resource, context.failed)
    if free := failures.free(resource, best):
        short = amount(resource, need - free)
        facts.append(f"{best.name} has the most free, {amount(resource, free)}, and is {short} short")
    facts += _usage_facts(context, best)
    facts += unhealthy_device_facts(context)
    facts += rollout_facts(context, context.same_deployment(context.failed))
    return Clause(f"{needs}, more than is free on {context.any_of_these}", facts)


def _usage_facts(context: CauseContext, node: Node) -> list[str]:
    """Name the nominated pods that the resource is held for on a node, and the pods that use it, the largest first."""
    resource = context.failure.subject
    occupants = [pod for pod in context.failures.occupants(node) if charge(pod, resource)]
    occupants.sort(key=lambda pod: (-charge(pod, resource), pod.key))
    nominees = [pod for pod in occupants if not pod.node]
    users = [pod for pod in occupants if pod.node]
    facts = []
    if nominees:
        held = amount(resource, sum(charge(pod, resource) for pod in nominees))
        facts.append(f"on {node.name}, {held} {resource} is held for {nominated(nominees)}")
    if users:
        facts.append(f"on {node.name} it is taken by {names(users)}")
    return facts


def _who_is_large_enough(context: CauseContext) -> str:
    """The end of the clause, for nodes that would lack the resource even if they were empty."""
    resource, cluster = context.failure.subject, context.advice.cluster
    if context.left:
        return f"which only {where(cluster, context.left, context.failed)} can offer"
    if large := context.failures.passing(context.failure):
        domains = distinguishing_domains(cluster, large, context.failed)
        place = where(cluster, large, context.failed)
        is_named_after_its_node = len(large) == 1 and domains == [large[0].name]
        if domains and not is_named_after_its_node:
            return f"which exists only in {place} ({names(large)})"
        return f"which only {place} can offer"
    size, largest = _largest_nodes(context).get(resource, (0, ""))
    if not size:
        return "which no node has"
    return f"more than any node has: the largest, {largest}, has {amount(resource, size)}"


def _largest_nodes(context: CauseContext) -> dict[str, tuple[int, str]]:
    """For each resource that any node lists, the most that one has, and the first node that has that much."""

    def find() -> dict[str, tuple[int, str]]:
        largest: dict[str, tuple[int, str]] = {}
        for node in context.every_node:
            for resource, size in (node.allocatable or {}).items():
                if resource not in largest or size > largest[resource][0]:
                    largest[resource] = size, node.name
        return largest

    return context.advice.remembered("largest nodes", find)


def _misspelling_facts(context: CauseContext) -> list[str]:
    """Suggest the resource that was probably meant, if no node lists the one that the pod asks for."""
    known = _largest_nodes(context)
    if context.failure.subject in known:
        return []
    meant = closest(context.failure.subject, sorted(known), 0.85)
    return [f"did you mean {meant}?"] if meant else []


class _Part(NamedTuple):
    """One of the amounts that add up to a pod's request."""

    title: str
    millis: int
    is_init_container: bool = False


def _request_facts(context: CauseContext, resource: str) -> list[str]:
    """Say how the pod's request comes about, unless it is simply that of one app container."""
    if resource in dict(context.pod.spec.resources.pod_requests):
        return ["that is the request of the pod as a whole (spec.resources)"]
    parts = _parts_of_peak(context, resource)
    if len(parts) < 2 and not any(each.is_init_container for each in parts):
        return []
    addition = " + ".join(f"{each.title} {_from_millis(resource, each.millis)}" for each in parts)
    if len(parts) > 1:
        addition += f" = {_from_millis(resource, sum(each.millis for each in parts))}"
    return [f"its peak is {addition}"]


def _parts_of_peak(context: CauseContext, resource: str) -> list[_Part]:
    """The containers that run together when the pod needs the most of the resource, and then its overhead."""
    own = context.pod.spec.resources
    container_names = context.advice.container_names(context.pod)
    parts = []
    for index in peak_containers(own.containers, resource):
        container = own.containers[index]
        if container.sidecar:
            role = "sidecar"
        elif container.init:
            role = "init container"
        else:
            role = "container"
        title = f"{role} {container_names[index]}".strip()
        parts.append(_Part(title, dict(container.requests)[resource], container.init and not container.sidecar))
    if overhead := dict(own.overhead).get(resource):
        parts.append(_Part("RuntimeClass overhead", overhead))
    return parts


def _from_millis(resource: str, millis: int) -> str:
    return f"{millis}m" if resource == CPU else amount(resource, scheduler_units(resource, millis))
