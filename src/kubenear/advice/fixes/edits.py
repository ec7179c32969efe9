"""Changes to an object, and the RFC 6902 patch that makes them."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import jsonpatch
from msgspec import Struct

from kubenear.manifests.syntax.document import FieldPath, dig

Patch = list[dict[str, Any]]


class Cost(IntEnum):
    """How late an operator would turn to a remedy. They are offered in the order of their sums."""

    WAIT = 5
    """Nothing has to be done."""
    CORRECT = 10
    """It corrects what looks like a mistake, such as a misspelt label."""
    ADD_ROOM = 19
    """It adds the nodes, or the quota, that the workload is short of."""
    ADJUST = 30
    """It changes a value, and the constraint stays."""
    NODE = 50
    """It labels a node."""
    ADD_NODE = 60
    """It adds a node for the sake of a rule, where room is not what is lacking."""
    SOFTEN = 70
    """It weakens a constraint, as from required to preferred."""
    DISRUPT = 110
    """It restarts, moves or evicts pods that run."""
    SCALE_DOWN = 190
    """It gives up the replicas that do not fit."""
    DROP = 1000
    """It removes a constraint, which is the last resort."""
    CONTROL_PLANE = 100_000
    """It lets the pod onto the control plane."""
    PARTIAL = 61
    """This is added, up to twice, if some replicas stay Pending."""
    BREAKS_BUDGET = 40
    """This is added if a disruption budget is broken."""
    OTHERS_POOL = 200
    """This is added if the pod has nodes of its own, and goes to some that a taint reserves for others."""


class FieldChange(Struct, frozen=True):
    """A change to one field. Its path is in the object as written, whatever other changes go with it."""

    action: Literal["set", "append", "move", "remove"]
    path: FieldPath
    value: Any = None
    """For a move, the path that it goes to."""

    def under(self, root: FieldPath, dropped: int = 0) -> "FieldChange":
        """The same change, with `root` in place of the first `dropped` parts of its paths."""
        value = (*root, *self.value[dropped:]) if self.action == "move" else self.value
        return FieldChange(self.action, (*root, *self.path[dropped:]), value)


class Edit(Struct, frozen=True):
    """Changes that are made together or not at all, and the words that describe them to the user."""

    summary: str
    gives_up: str | Callable[[str], str]
    """What the user loses, if anything. A function is given the name of the node that the pod gets in the end."""
    cost: float
    changes: tuple[FieldChange, ...]
    at_top: bool = False
    """Its paths start at the workload, and not at its pod template."""
    further: "Callable[[int], Edit] | None" = None
    """Gives the edit with its value so many steps further, for when it does not suffice for every replica."""


class Patched(NamedTuple):
    """A changed copy of an object, and the patch that turns the original into it."""

    document: dict[str, Any]
    patch: Patch


def setting(path: FieldPath, value: Any) -> tuple[FieldChange]:
    """Return the changes of an edit that sets a field, and creates the mappings above it if they are missing."""
    return (FieldChange("set", path, value),)


def removing(path: FieldPath) -> tuple[FieldChange]:
    """Return the changes of an edit that removes a field or a list item."""
    return (FieldChange("remove", path),)


def appending(path: FieldPath, value: Any) -> tuple[FieldChange]:
    """Return the changes of an edit that appends to a list, and creates the list if it is missing."""
    return (FieldChange("append", path, value),)


def moving(path: FieldPath, destination: FieldPath) -> tuple[FieldChange]:
    """Return the changes of an edit that renames a field or moves a list item."""
    return (FieldChange("move", path, destination),)


def _pointer(path: FieldPath) -> str:
    return str(jsonpatch.JsonPointer.from_parts(path).path)


def _operation(document: Any, change: FieldChange) -> dict[str, Any]:
    path, value = change.path, change.value
    if change.action == "remove":
        return {"op": "remove", "path": _pointer(path)}
    if change.action == "move":
        return {"op": "move", "from": _pointer(path), "path": _pointer(value)}
    if change.action == "append":
        if dig(document, path) is not None:
            return {"op": "add", "path": _pointer((*path, "-")), "value": value}
        value = [value]
    while dig(document, path[:-1]) is None:
        path, value = path[:-1], {path[-1]: value}
    return {"op": "add" if dig(document, path) is None else "replace", "path": _pointer(path), "value": value}


def apply(document: dict[str, Any], edits: Iterable[Edit], root: FieldPath = ()) -> Patched | None:
    """Make the edits, whose paths start at `root`, on a copy of the document. Return None if they conflict."""
    changes = [change.under(root) for edit in edits for change in edit.changes]
    in_place = [each for each in changes if each.action in ("set", "append")]
    # Changes that shift the items of a list come last, and from its end. The padding sorts indexes by number.
    shifting = [each for each in changes if each.action in ("move", "remove")]
    shifting.sort(key=lambda each: [f"{part:>9}" for part in each.path], reverse=True)
    patch: Patch = []
    for change in in_place + shifting:
        patch.append(_operation(document, change))
        try:
            document = jsonpatch.apply_patch(document, jsonpatch.JsonPatch(patch[-1:]))
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            return None
    return Patched(document, patch)
