"""A lack of resources in words."""

from kubenear.advice.causes.neighbours import rollout_facts
from kubenear.advice.causes.telling import Telling, Told
from kubenear.advice.words import amount, names, where
from kubenear.model.diagnostic import closest
from kubenear.model.quantity import CPU, PODS, scheduler_units
from kubenear.model.resources import demand_of


def resources(t: Telling) -> Told:
    resource, cluster = t.obstacle.subject, t.situation.cluster
    if resource == PODS:
        return f"the limit on pods is reached on {t.these}", [f"{t.failed[0].name} {t.detail()}"]
    need = t.obstacles.needs[resource]
    needs, facts = f"it needs {amount(resource, need)} {resource}", _sum(t, resource)
    if t.obstacle.for_good:
        return _too_small(t, needs), facts + _slip(t)
    best = max(t.failed, key=lambda node: t.obstacles.free(resource, node))
    free = t.obstacles.free(resource, best)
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
    if "room is held" in t.detail(best) or len(users) == 0:
        facts.append(f"on {best.name} it is held for a nominated pod")
    return f"{needs}, more than is free on {t.any_of_these}", facts + rollout_facts(t, t.residents())


def _too_small(t: Telling, needs: str) -> str:
    resource, cluster = t.obstacle.subject, t.situation.cluster
    if t.left:
        return f"{needs}, which only {where(cluster, t.left, t.failed)} can offer"
    need = t.obstacles.needs[resource]
    sizes = {
        node.name: need if node.allocatable is None else node.allocatable.get(resource, 0)
        for node in cluster.nodes.nodes
    }
    if large := [node for node in cluster.nodes.nodes if sizes[node.name] >= need]:
        place = where(cluster, large, t.failed)
        among = "" if place == names(large, 3) else f" ({names(large)})"
        return f"{needs}, which exists only in {place}{among}" if among else f"{needs}, which only {place} can offer"
    largest = max(sizes, key=sizes.__getitem__)
    if not sizes[largest]:
        return f"{needs}, which no node has"
    return f"{needs}, more than any node has: the largest, {largest}, has {amount(resource, sizes[largest])}"


def _slip(t: Telling) -> list[str]:
    known = {name for node in t.situation.cluster.nodes.nodes for name in node.allocatable or ()}
    meant = None if t.obstacle.subject in known else closest(t.obstacle.subject, sorted(known), 0.85)
    return [f"did you mean {meant}?"] if meant else []


def _sum(t: Telling, resource: str) -> list[str]:
    """How the total comes about, if it is not just what the app containers ask for."""
    own = t.pod.spec.resources
    if resource in dict(own.pod_requests):
        return ["that is the request of the pod as a whole (spec.resources)"]
    labels = t.situation.container_names(t.pod)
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
