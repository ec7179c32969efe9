"""A lack of resources in words."""

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.inter_pod import rollout_facts
from kubenear.advice.words import amount, names, where
from kubenear.model.diagnostic import closest
from kubenear.model.quantity import CPU, PODS, scheduler_units
from kubenear.model.resources import demand_of


def resources(context: CauseContext) -> Clause:
    resource, cluster = context.failure.subject, context.advice.cluster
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
    users = [
        pod
        for pod in cluster.pods.by_node.get(best.name, {}).values()
        if resource in dict(demand_of(pod.spec.resources).requests)
    ]
    users.sort(key=lambda pod: (-dict(demand_of(pod.spec.resources).requests)[resource], pod.key))
    if users:
        facts.append(f"on {best.name} it is taken by {names(users)}")
    if "room is held" in context.detail(best) or len(users) == 0:
        facts.append(f"on {best.name} it is held for a nominated pod")
    return f"{needs}, more than is free on {context.any_of_these}", facts + rollout_facts(context, context.residents())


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
    running: list[tuple[str, int]] = []
    peak: list[tuple[str, int]] = []
    for container, name in zip(own.containers, labels, strict=True):
        if millis := dict(container.requests).get(resource, 0):
            role = "sidecar" if container.sidecar else "init container" if container.init else "container"
            now = [*running, (f"{role} {name}".strip(), millis)]
            peak = max(peak, now, key=lambda parts: sum(each for _, each in parts))
            running = now if container.sidecar or not container.init else running
    if overhead := dict(own.overhead).get(resource):
        peak = [*peak, ("RuntimeClass overhead", overhead)]
    if len(peak) < 2 and not any(role.startswith("init") for role, _ in peak):
        return []

    def told(millis: int) -> str:
        return f"{millis}m" if resource == CPU else amount(resource, scheduler_units(resource, millis))

    total = f" = {told(sum(each for _, each in peak))}" if len(peak) > 1 else ""
    return [f"its peak is {' + '.join(f'{role} {told(millis)}' for role, millis in peak)}{total}"]
