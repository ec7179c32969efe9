"""Fixes for a pod whose top owner is not the object that they were tried on: an operator's resource, or a Rollout."""

from collections.abc import Iterator
from typing import Any

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Edit, FieldChange, Patch, apply
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.manifests.controllers.argo_rollout import RolloutController
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.model.identity import Identity
from kubenear.model.pod import Pod


def overruling_owner(context: AdviceContext, pod: Pod) -> Identity | None:
    """The owner that would undo a patch to the pod or its workload, and whose templates kubenear cannot read."""
    if operator := context.sources.operator_of(pod):
        return operator
    if pod.owner and pod.owner.is_of_rollout:
        rollout = Identity(RolloutController.kind, pod.namespace, pod.owner.deployment)
        return None if rollout in context.sources.workloads else rollout
    return None


def patch_of_owner(context: AdviceContext, owner: Identity, target: PatchTarget, edits: list[Edit]) -> Patch | None:
    """The same edits as a patch to the owner. None unless the input has it, and it has each field in just one place.

    Operators copy such fields as `resources` and `tolerations` to their pods, so an equal value shows the source.
    """
    written = _written(context, owner)
    if written is None:
        return None
    changes: list[FieldChange] = []
    for edit in edits:
        for change in edit.changes:
            field = _copied_field(change.path)
            value = target.at_top(*field) if edit.at_top else target.at(*field)
            places = list(_places(written.get("spec"), ("spec",), field[-1], value))
            if value is None or len(places) != 1:
                return None
            changes.append(change.under(places[0], dropped=len(field)))
    patched = apply(written, [Edit("", "", 0, tuple(changes))])
    return patched.patch if patched else None


def _written(context: AdviceContext, owner: Identity) -> dict[str, Any] | None:
    for document in context.sources.other_objects:
        namespace = dig(document.value, ("metadata", "namespace")) or context.sources.namespace
        identity = dig(document.value, ("kind",)), namespace, dig(document.value, ("metadata", "name"))
        if identity == (owner.kind.kind, owner.namespace, owner.name):
            found: dict[str, Any] = document.value
            return found
    return None


def _copied_field(path: FieldPath) -> FieldPath:
    """The field of the pod's spec, or of a container, that the path is in."""
    return path[:4] if path[1:2] in (("containers",), ("initContainers",)) else path[:2]


def _places(value: Any, path: FieldPath, key: str | int, wanted: Any) -> Iterator[FieldPath]:
    """The paths below `value` at which a field named `key` has the wanted value."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name == key and inner == wanted:
                yield *path, name
            else:
                yield from _places(inner, (*path, name), key, wanted)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _places(inner, (*path, index), key, wanted)
