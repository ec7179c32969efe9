"""Changes to an object, and the RFC 6902 patch that makes them."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, Literal

import jsonpatch
from msgspec import Struct

from kubenear.manifests.syntax.document import FieldPath, dig

Patch = list[dict[str, Any]]


class Cost(IntEnum):
    """How much of its author's intent an edit gives up. Fixes are offered in the order of their sums."""

    SLIP = 10
    ADJUST = 30
    NODE = 50
    SOFTEN = 70
    DROP = 1000
    """The last resort."""
    CONTROL_PLANE = 100_000


class FieldChange(Struct, frozen=True):
    """Its path is in the object as it was written, whatever other changes go with it."""

    action: Literal["set", "append", "move", "remove"]
    path: FieldPath
    value: Any = None
    """For a move, the path that it goes to."""


class Edit(Struct, frozen=True):
    """A step that makes sense only whole."""

    summary: str
    gives_up: str | Callable[[str], str]
    """It may depend on the name of the node that the pod gets in the end."""
    cost: float
    changes: tuple[FieldChange, ...]


def setting(path: FieldPath, value: Any) -> tuple[FieldChange]:
    return (FieldChange("set", path, value),)


def removing(path: FieldPath) -> tuple[FieldChange]:
    return (FieldChange("remove", path),)


def _pointer(path: FieldPath) -> str:
    return str(jsonpatch.JsonPointer.from_parts(path).path)


def _operation(document: Any, change: FieldChange, root: FieldPath) -> dict[str, Any]:
    path, value = (*root, *change.path), change.value
    if change.action == "remove":
        return {"op": "remove", "path": _pointer(path)}
    if change.action == "move":
        return {"op": "move", "from": _pointer(path), "path": _pointer((*root, *value))}
    if change.action == "append":
        if dig(document, path) is not None:
            return {"op": "add", "path": _pointer((*path, "-")), "value": value}
        value = [value]
    while dig(document, path[:-1]) is None:
        path, value = path[:-1], {path[-1]: value}
    return {"op": "add" if dig(document, path) is None else "replace", "path": _pointer(path), "value": value}


def apply(document: dict[str, Any], edits: Iterable[Edit], root: FieldPath = ()) -> tuple[dict[str, Any], Patch] | None:
    """A changed copy, and the patch. None if the edits get in each other's way."""
    changes = [change for edit in edits for change in edit.changes]
    # What shifts the items of a list comes last, and from its end.
    shifting = [each for each in changes if each.action in ("move", "remove")]
    shifting.sort(key=lambda each: [f"{part:>9}" for part in each.path], reverse=True)
    patch: Patch = []
    for change in [each for each in changes if each not in shifting] + shifting:
        patch.append(_operation(document, change, root))
        try:
            document = jsonpatch.apply_patch(document, jsonpatch.JsonPatch(patch[-1:]))
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            return None
    return document, patch
