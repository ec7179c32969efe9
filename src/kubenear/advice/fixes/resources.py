"""Mends for what a pod takes of a node: resources, host ports and volumes."""

from itertools import count

from msgspec.structs import replace

from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, FieldChange, removing, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.engine.plugins.ports import NodePortsFilter
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.diagnostic import closest
from kubenear.model.quantity import CPU, MEMORY, PODS, STORAGE, scheduler_units, written
from kubenear.model.resources import Container, container_totals

_RISKS = {CPU: "it gets less cpu when the node is busy", MEMORY: "it is evicted sooner when memory runs short"}
_GRAINS = {CPU: 1, MEMORY: 1000 << 20, STORAGE: 1000 << 20}
"""In thousandths: a millicore, and a mebibyte."""


def _asking(container: Container, resource: str, millis: int) -> Container:
    return replace(container, requests=tuple({**dict(container.requests), resource: millis}.items()))


def _cut(containers: list[Container], resource: str, most: int, least: int) -> list[int] | None:
    """Each container's request, with no more taken off than it takes, and from the largest first."""
    asked = [dict(each.requests).get(resource, 0) for each in containers]
    grain = _GRAINS.get(resource, 1000)

    def excess(amounts: list[int]) -> int:
        changed = (_asking(each, resource, millis) for each, millis in zip(containers, amounts, strict=True))
        return max(0, container_totals(changed, {}).get(resource, 0) - most)

    def lowered(amounts: list[int], index: int, millis: int) -> list[int]:
        return [*amounts[:index], millis, *amounts[index + 1 :]]

    # From a start that fits, each container gets back all that it can, the smallest first.
    amounts = [min(each, least) for each in asked]
    if excess(amounts):
        return None
    for index in sorted(range(len(asked)), key=asked.__getitem__):
        over = excess(lowered(amounts, index, asked[index]))
        amounts[index] = max(amounts[index], (asked[index] - over) // grain * grain) if over else asked[index]
    return amounts


def _lowering(target: PatchTarget, path: FieldPath, whose: str, resource: str, old: int, new: int) -> Edit:
    before, after = (written(resource, scheduler_units(resource, each)) for each in (old, new))
    # Resources that cannot be overcommitted must have equal requests and limits.
    fields = (
        ["requests"]
        if resource in _GRAINS
        else [each for each in ("requests", "limits") if target.at(*path, "resources", each, resource) is not None]
    )
    paths = [(*path, "resources", each, resource) for each in fields]
    if new or resource in _GRAINS:
        changes = tuple(FieldChange("set", each, after) for each in paths)
    else:
        changes = tuple(FieldChange("remove", each) for each in paths)
    if not new:
        return Edit(
            f"drop {whose} request for {before} {resource}", f"it then has no {resource} of its own", Cost.DROP, changes
        )
    cost = Cost.SLIP + 10 + 80 * (1 - new / old)
    return Edit(
        f"lower {whose} {resource} request from {before} to {after}",
        _RISKS.get(resource, f"it has less {resource}"),
        cost,
        changes,
    )


def resources(context: FixContext) -> EditOptions:
    resource, target = context.failure.subject, context.target
    if resource == PODS:
        return
    own, places = target.before.spec.resources, target.containers()
    yield from _respelt(context, places)
    scale = 1 if resource == CPU else 1000
    most = context.failures.free(resource, context.node) * scale - dict(own.overhead).get(resource, 0)
    containers, edits = list(own.containers), []
    if (whole := dict(own.pod_requests).get(resource)) is not None and most >= 0:
        most -= most % _GRAINS.get(resource, 1000)
        edits.append(_lowering(target, ("spec",), "the pod's", resource, whole, most))
    yield from _reordered(target, containers, resource, most)
    least = target.advice.sources.admission.least(target.pod.namespace, resource)
    if most < 0 or (amounts := _cut(containers, resource, most, least)) is None:
        return
    for (path, raw), container, new in zip(places, containers, amounts, strict=True):
        if new < (old := dict(container.requests).get(resource, 0)):
            whose = (
                "its"
                if len(places) == 1
                else f"{'init container ' * (container.init and not container.sidecar)}{raw.get('name')}'s"
            )
            edits.append(_lowering(target, path, whose, resource, old, new))
    yield edits


def _respelt(context: FixContext, places: list[tuple[FieldPath, object]]) -> EditOptions:
    resource = context.failure.subject
    if context.target.advice.cluster.nodes.offered(resource).any() or not (
        meant := closest(resource, sorted(context.node.allocatable or ()), 0.85)
    ):
        return
    lists = [(*path, "resources", each) for path, _ in places for each in ("requests", "limits")]
    moves = tuple(
        FieldChange("move", (*each, resource), (*each, meant))
        for each in lists
        if context.target.at(*each, resource) is not None
    )
    yield [Edit(f"ask for {meant} instead of {resource}", "", Cost.SLIP, moves)]


def _reordered(target: PatchTarget, containers: list[Container], resource: str, most: int) -> EditOptions:
    """An init container that runs before the sidecars does not add to them."""
    first = next((index for index, each in enumerate(containers) if each.sidecar), len(containers))
    for index, container in list(enumerate(containers))[first:]:
        moved = [*containers[:first], container, *containers[first:index], *containers[index + 1 :]]
        if container.init and not container.sidecar and container_totals(moved, {}).get(resource, 0) <= most:
            path = "spec", "initContainers"
            name, sidecar = (target.at(*path, each, "name") for each in (index, first))
            summary = f"run init container {name} before the sidecar {sidecar}"
            yield [
                Edit(
                    summary,
                    f"{name} then runs without {sidecar}",
                    Cost.SLIP + 15,
                    (FieldChange("move", (*path, index), (*path, first)),),
                )
            ]


def ports(context: FixContext) -> EditOptions:
    target, occupants = context.target, context.failures.occupants(context.node)
    conflicts_with = context.failures.filter(NodePortsFilter).conflicts_with
    held = {(port.number, port.protocol) for pod in occupants for port in conflicts_with(pod)}
    taken = {port.number for pod in (*occupants, target.before) for port in pod.spec.host_ports}
    moved, dropped = [], []
    for path, port in (each for container, _ in target.containers() for each in target.items(*container, "ports")):
        if ((number := port.get("hostPort")), port.get("protocol") or "TCP") in held:
            taken.add(free := next(each for each in count(number + 1) if each not in taken))
            moved.append(
                Edit(
                    f"use host port {free} instead of {number}",
                    "its clients must follow",
                    Cost.ADJUST + 10,
                    setting((*path, "hostPort"), free),
                )
            )
            dropped.append(
                Edit(
                    f"drop host port {number}",
                    "it is then reached through a Service only",
                    Cost.DROP,
                    removing((*path, "hostPort")),
                )
            )
    if target.at("spec", "hostNetwork"):
        yield [
            Edit(
                "turn hostNetwork off",
                "it is then reached through a Service only",
                Cost.DROP,
                setting(("spec", "hostNetwork"), False),
            ),
            *dropped,
        ]
    else:
        yield from (moved, dropped)


def without_volumes(target: PatchTarget) -> list[Edit]:
    """One edit for each volume that can hold a pod back. The search keeps those that it needs."""
    sources = (
        "persistentVolumeClaim",
        "ephemeral",
        "awsElasticBlockStore",
        "gcePersistentDisk",
        "azureDisk",
        "cinder",
        "iscsi",
        "rbd",
    )
    return [
        Edit(
            f"replace volume {raw['name']} with an emptyDir",
            "it starts without its data, and keeps none",
            Cost.DROP + 50,
            setting(path, {"name": raw["name"], "emptyDir": {}}),
        )
        for path, raw in target.items("spec", "volumes")
        if "name" in raw and any(raw.get(each) is not None for each in sources)
    ]


def volumes(context: FixContext) -> EditOptions:
    yield without_volumes(context.target)
