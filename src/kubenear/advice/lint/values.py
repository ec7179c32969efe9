"""Rules about single values. They read the object as it is written, so they also run where it has other errors."""

import re
from typing import Any

from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.readers.field import described
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model.network import PREFIX
from kubenear.model.quantity import MEMORY, STORAGE, is_hugepages, parse_millis

_LEAST_PLAUSIBLE_MILLIBYTES = 10**9
"""The API server itself writes 0.1Gi as 107374182400m, which is no mistake."""


def millibytes(document: Document, resources: FieldPath) -> Remarks:
    """Report each size under a `resources` field that is written with the suffix m, where Mi was surely meant."""
    for path in ((*resources, "requests"), (*resources, "limits")):
        for name, value in _map_at(document, path).items():
            is_size = name in (MEMORY, STORAGE, "storage") or is_hugepages(name)
            if is_size and isinstance(value, str):
                yield from _size_in_millibytes((*path, name), value)


def _size_in_millibytes(path: FieldPath, value: str) -> Remarks:
    found = re.fullmatch(r"([0-9.]+)m", value.strip())
    if found is None:
        return
    try:
        millis = parse_millis(value)
    except ValueError:
        return  # It is no quantity at all, which is not this rule's matter.
    if 0 < millis < _LEAST_PLAUSIBLE_MILLIBYTES:
        message = f"{value} is {millis / 1000:g} bytes: m means a thousandth"
        yield Remark("memory-in-millibytes", path, message, f"write {found[1]}Mi")


def sizes(subject: Subject) -> Remarks:
    """Report sizes in millibytes in the resources of the containers, the pod and the claim templates."""
    claims = [(*path, "spec") for path, _ in subject.items("spec", "volumeClaimTemplates")]
    for path in (*subject.containers(), subject.spec, *claims):
        yield from millibytes(subject.document, (*path, "resources"))


def unquoted(subject: Subject) -> Remarks:
    """Report numbers and booleans in the labels and annotations that placement does not read, and so never checks."""
    maps: list[FieldPath] = [("metadata", "annotations")]
    if subject.workload:
        maps += [("metadata", "labels"), subject.annotations]
    for path in maps:
        for key, value in _map_at(subject.document, path).items():
            if not isinstance(value, bool | int | float):
                continue
            is_topology_annotation = path == subject.annotations and key.startswith(PREFIX)
            if not is_topology_annotation:
                message = f"must be a string, not {described(value)}"
                yield Remark("unquoted-value", (*path, key), message, "put it in quotes")


def _map_at(document: Document, path: FieldPath) -> dict[str, Any]:
    """The map that is written at a path, or an empty one if anything else is there."""
    value = dig(document.value, path)
    return value if isinstance(value, dict) else {}
