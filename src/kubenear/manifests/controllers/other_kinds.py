"""Objects of kinds that kubenear does not know, which hold pod templates. They make no pods, but can be linted."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.composite import CompositeController
from kubenear.manifests.controllers.roles import RoleSpec
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.syntax.document import FieldPath, dig, field_name
from kubenear.model.identity import GroupKind

_MOST_DEPTH = 12
_PATTERNS = ("anyPattern", "patchStrategicMerge", "pattern")
"""Under these keys a policy describes other objects' templates, with wildcards."""


def holds_containers(value: Any, depth: int = 0) -> bool:
    """Whether a list of containers is somewhere in the value, in a pod template or not."""
    if isinstance(value, dict):
        if isinstance(value.get("containers"), list):
            return True
        value = list(value.values())
    return depth < _MOST_DEPTH and isinstance(value, list) and any(holds_containers(each, depth + 1) for each in value)


def _template_paths(value: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The paths of the mappings that are written as a pod template is: with only `metadata` and a `spec`."""
    if len(path) > _MOST_DEPTH or (path and path[-1] in (*_PATTERNS, "status")):
        return
    if isinstance(dig(value, ("spec", "containers")), list):
        if path and isinstance(path[-1], str) and value.keys() <= {"metadata", "spec"}:
            yield path
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _template_paths(each, (*path, key))
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _template_paths(each, (*path, index))


class OtherKindController(CompositeController):
    """Each template is a role of one pod. How many pods there really are, and with which labels, is not known."""

    def __init__(self, kind: GroupKind) -> None:
        self.kind = kind

    def read(self, header: Header) -> Workload:
        return replace(super().read(header), objects=())

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        return None

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        root, specs = header.root, []
        for path in _template_paths(root.value):
            holder = Field(dig(root.value, path[:-1]), root.document, root.reading, path[:-1])
            specs.append(RoleSpec(name=field_name(path) or "", holder=holder, key=str(path[-1]), count=1))
        return specs

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return ()

    def _is_suspended(self, header: Header) -> bool:
        return dig(header.root.value, ("spec", "suspend")) is True

    def _other_manager(self, header: Header) -> str:
        return ""
