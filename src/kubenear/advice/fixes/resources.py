"""Fixes for a resource request that a node has no room for. Amounts are in thousandths of the resource's unit."""

from msgspec.structs import replace

from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, FieldChange, moving
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.diagnostic import closest
from kubenear.model.quantity import CPU, MEMORY, PODS, STORAGE, scheduler_units, written
from kubenear.model.resources import Container, Resources, container_totals

_RISKS = {CPU: "it gets less cpu when the node is busy", MEMORY: "it is evicted sooner when memory runs short"}
OVERCOMMITTABLE = CPU, MEMORY, STORAGE
"""The request for any other resource must equal its limit."""
_STEPS = {CPU: 1, MEMORY: 1000 << 20, STORAGE: 1000 << 20}
"""A lowered request is a multiple of a millicore, of a mebibyte or, for any other resource, of one unit."""


def resources(context: FixContext) -> EditOptions:
    """Propose to respell the resource, to reorder init containers, or to lower requests to what the node has free."""
    resource, target = context.failure.subject, context.target
    if resource == PODS:
        return
    yield from _respelt(context)
    free = context.failures.free(resource, context.node) * (1 if resource == CPU else 1000)
    yield from _reordered(target, resource, _for_own_containers(target, resource, free))
    yield lowered_to(target, resource, free)


def lowered_to(target: PatchTarget, resource: str, total: int) -> list[Edit]:
    """The edits after which the whole pod needs at most `total`. There are none if that cannot be done."""
    own, most = target.before.spec.resources, _for_own_containers(target, resource, total)
    if most < 0:
        return []
    edits = []
    pod_request = dict(own.pod_requests).get(resource)
    if pod_request is not None:
        most = _rounded_down(resource, most)
        edits.append(_lowering(target, ("spec",), "the pod's", resource, pod_request, most))
    least = target.advice.sources.admission.least(target.pod.namespace, resource)
    amounts = _fitting_requests(list(own.containers), resource, most, least)
    return [] if amounts is None else [*edits, *_container_edits(target, resource, amounts)]


def _for_own_containers(target: PatchTarget, resource: str, total: int) -> int:
    """What is left of `total` after the overhead, and after the containers that the object does not list."""
    own = target.before.spec.resources
    injected = max(0, _running(target.pod.spec.resources, resource) - _running(own, resource))
    return total - dict(own.overhead).get(resource, 0) - injected


def _rounded_down(resource: str, millis: int) -> int:
    return millis - millis % _STEPS.get(resource, 1000)


def _request(container: Container, resource: str) -> int:
    return dict(container.requests).get(resource, 0)


def _running(resources: Resources, resource: str) -> int:
    """What its containers and sidecars request. A pod may have more of them than its template, as Ray's head has."""
    return sum(_request(each, resource) for each in resources.containers if each.sidecar or not each.init)


def _with_request(container: Container, resource: str, millis: int) -> Container:
    return replace(container, requests=tuple({**dict(container.requests), resource: millis}.items()))


def _fitting_requests(containers: list[Container], resource: str, most: int, least: int) -> list[int] | None:
    """Return a request for each container such that the pod needs at most `most`, or None if there is none.

    The largest requests are lowered first, by no more than it takes, and none is lowered below `least`.
    """
    asked = [_request(each, resource) for each in containers]

    def excess(amounts: list[int]) -> int:
        changed = [_with_request(each, resource, millis) for each, millis in zip(containers, amounts, strict=True)]
        return max(0, container_totals(changed, {}).get(resource, 0) - most)

    # From a start that fits, each container gets back all that it can, the smallest first.
    amounts = [min(each, least) for each in asked]
    if excess(amounts):
        return None
    for index in sorted(range(len(asked)), key=lambda each: asked[each]):
        floor = amounts[index]
        amounts[index] = asked[index]
        if over := excess(amounts):
            amounts[index] = max(floor, _rounded_down(resource, asked[index] - over))
    return amounts


def _container_edits(target: PatchTarget, resource: str, amounts: list[int]) -> list[Edit]:
    """Return an edit for each container that asks for more than its entry in `amounts`."""
    containers, edits = target.before.spec.resources.containers, []
    for item, container, new in zip(target.containers(), containers, amounts, strict=True):
        old = _request(container, resource)
        if new >= old:
            continue
        if len(containers) == 1:
            whose = "its"
        elif container.init and not container.sidecar:
            whose = f"init container {item.raw.get('name')}'s"
        else:
            whose = f"{item.raw.get('name')}'s"
        edit = _lowering(target, item.path, whose, resource, old, new)
        edits.append(_within_ratio(target, item.path, edit, resource, new, dict(container.limits).get(resource, 0)))
    return edits


def _within_ratio(target: PatchTarget, path: FieldPath, edit: Edit, resource: str, request: int, limit: int) -> Edit:
    """The edit, with a lower limit too if a LimitRange's maxLimitRequestRatio calls for one."""
    ranges = target.advice.sources.admission.ranges.get(target.pod.namespace, ())
    ratios = [each.ratio[resource] for own in ranges for each in own.bounds if resource in each.ratio]
    most = _rounded_down(resource, request * min(ratios) // 1000) if ratios else limit
    if limit <= most or not request or resource not in OVERCOMMITTABLE:
        return edit
    text = written(resource, scheduler_units(resource, most))
    changes = *edit.changes, FieldChange("set", (*path, "resources", "limits", resource), text)
    return replace(edit, summary=f"{edit.summary} and its limit to {text}", changes=changes)


def _lowering(target: PatchTarget, path: FieldPath, whose: str, resource: str, old: int, new: int) -> Edit:
    """Lower the request of the container or pod spec at `path`. `whose` names it in the summary."""
    before, after = (written(resource, scheduler_units(resource, each)) for each in (old, new))
    if resource in OVERCOMMITTABLE:
        changes = [FieldChange("set", (*path, "resources", "requests", resource), after)]
    elif new:
        changes = [FieldChange("set", each, after) for each in _written_amounts(target, path, resource)]
    else:
        changes = [FieldChange("remove", each) for each in _written_amounts(target, path, resource)]
    if not new:
        summary = f"drop {whose} request for {before} {resource}"
        return Edit(summary, f"it then has no {resource} of its own", Cost.DROP, tuple(changes))
    summary = f"lower {whose} {resource} request from {before} to {after}"
    cost = Cost.CORRECT + 10 + 80 * (1 - new / old)
    return Edit(summary, _RISKS.get(resource, f"it has less {resource}"), cost, tuple(changes))


def _written_amounts(target: PatchTarget, path: FieldPath, resource: str) -> list[FieldPath]:
    """Return the paths of the request and the limit that the container or pod spec at `path` has for the resource."""
    paths = [(*path, "resources", field, resource) for field in ("requests", "limits")]
    return [each for each in paths if target.at(*each) is not None]


def _respelt(context: FixContext) -> EditOptions:
    """For a resource that no node offers, propose one of the node's that has nearly the same name."""
    resource, target = context.failure.subject, context.target
    if context.cluster.nodes.offered(resource).any():
        return
    meant = closest(resource, sorted(context.node.allocatable or ()), 0.85)
    if not meant:
        return
    moves = list[FieldChange]()
    for container in target.containers():
        for path in _written_amounts(target, container.path, resource):
            moves += moving(path, (*path[:-1], meant))
    yield [Edit(f"ask for {meant} instead of {resource}", "", Cost.CORRECT, tuple(moves))]


def _reordered(target: PatchTarget, resource: str, most: int) -> EditOptions:
    """Propose to run an init container before the first sidecar, so that their requests no longer add up."""
    containers, path = target.before.spec.resources.containers, ("spec", "initContainers")
    first = next((index for index, each in enumerate(containers) if each.sidecar), len(containers))
    for index, container in enumerate(containers[first:], start=first):
        if container.sidecar or not container.init:
            continue
        reordered = [*containers[:first], container, *containers[first:index], *containers[index + 1 :]]
        if container_totals(reordered, {}).get(resource, 0) <= most:
            name, sidecar = target.at(*path, index, "name"), target.at(*path, first, "name")
            summary = f"run init container {name} before the sidecar {sidecar}"
            changes = moving((*path, index), (*path, first))
            yield [Edit(summary, f"{name} then runs without {sidecar}", Cost.CORRECT + 7, changes)]
