"""The step from a parsed object to a model value."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.other_kinds import holds_containers
from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.manifests.controllers.runtime_overrides import overridden_jobs
from kubenear.manifests.controllers.train_job import RUNTIME_NAME
from kubenear.manifests.kinds import KINDS_BY_NAME, Kind, find_kind
from kubenear.manifests.readers import known_fields, matrix
from kubenear.manifests.readers.field import Field, Origin, Reading, described
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model import identity as ids
from kubenear.model.diagnostic import closest, quoted
from kubenear.model.identity import Identity, api_group, is_custom_group
from kubenear.model.labels import is_subdomain
from kubenear.model.pod import Pod

_CLASS_FIELDS = ("priorityClassName", "runtimeClassName")


class Entry(Struct, gc=False):
    """One object that has been read."""

    identity: Identity
    value: Any
    document: Document
    faulty: bool
    """It had an error, so `value` holds only what could be made of it."""
    version: str = ""
    uid: str = ""
    generation: int = 0
    """These three are for objects from a server. `version` is the resourceVersion."""
    was_served: bool = False
    """It is from a file, but has a uid, as an object in a dump has."""


def read_object(
    document: Document, reading: Reading, namespace: str = "default", kind: Kind | None = None
) -> Entry | None:
    """None for an object that does not bear on placement, or that cannot be told apart.

    Unless `kind` is given, the object's own `kind` and `apiVersion` decide how it is read.
    """
    if not isinstance(document.value, dict):
        message = f"expected a Kubernetes object, but found {described(document.value)}"
        reading.report(document.finding("error", message))
        return None
    errors, root = reading.errors, Field(document.value, document, reading)
    kind = kind or _kind(root)
    if kind is None:
        return None
    metadata = root.section("metadata")
    name = metadata.text("name") or _generated_name(metadata, kind)
    identity = Identity(kind.group_kind, metadata.text("namespace", namespace) if kind.namespaced else "", name)
    document.object = str(identity) if name else kind.name
    if kind.only and identity != kind.only:
        _warn_of_skipped_matrix(root, identity)
        return None
    if reading.origin is Origin.FILE:
        _check_envelope(root, metadata, kind, name)
    findings = len(reading.findings)
    value = kind.read(Header(root, metadata, identity.namespace, name))
    if len(reading.findings) > findings + 1:
        # A field that is read for two purposes has one mistake, and not two.
        reading.findings[findings:] = dict.fromkeys(reading.findings[findings:])
    was_served = metadata.has("uid")
    _release_unless_kept(document, reading, kind, value)
    return Entry(identity, value, document, reading.errors > errors, was_served=was_served) if name else None


def _release_unless_kept(document: Document, reading: Reading, kind: Kind, value: Any) -> None:
    """Free the object as it was written, unless advice needs it."""
    has_no_template = isinstance(value, Workload) and value.template_source is not None
    if has_no_template or not (reading.keep and reading.keep(kind.group_kind, value)):
        document.release(paths_for_admission(value))
    elif kind.group_kind == ids.NODE:
        # This is most of a Node, and no advice reads it.
        document.value = {key: each for key, each in document.value.items() if key != "status"}


def _check_envelope(root: Field, metadata: Field, kind: Kind, name: str) -> None:
    """Report mistakes in the top-level fields, the metadata's fields and the name."""
    metadata.expect(known_fields.METADATA)
    if kind.has_spec:
        root.expect(known_fields.OBJECT)
    if name and kind.has_subdomain_name and not is_subdomain(name):
        message = f"the API server would reject {quoted(name)}: use lower-case letters, digits, '-' and '.'"
        metadata.warn(message, "name", code="invalid-field")


def _kind(root: Field) -> Kind | None:
    name, version = root.text("kind"), root.text("apiVersion")
    if kind := find_kind(name, version):
        return kind
    _report_unknown_kind(root, name, version)
    return None


def _report_unknown_kind(root: Field, name: str, version: str) -> None:
    """Say nothing of a proper object of another kind, unless it looks as if it makes pods."""
    if not name and not root.has("kind"):
        if root.has("distances") or root.has("levels"):
            root.error("this is a bare distance matrix", code="no-object", fix="pass it with --matrix")
        else:
            code = None if root.has("apiVersion") else "no-object"
            root.error("is required", "kind", code=code, fix="this is not a Kubernetes object")
    elif name == "List" and root.value.keys() - {"apiVersion", "kind", "metadata"}:
        root.error("is required in a List", "items")
    elif meant := closest(_plain(name), _kinds_that_may_be_meant(api_group(version)), 0.87):
        root.error(f"there is no kind {quoted(name)}", "kind", fix=f"did you mean {meant}?")
    elif may_make_pods(root.value):
        named = root.section("metadata").value.get("name")
        root.document.object = f"{name}/{named}" if isinstance(named, str) else name
        root.warn("holds a pod template, but kubenear does not know how this kind makes pods; none is planned")


def _kinds_that_may_be_meant(group: str) -> Iterable[str]:
    if not is_custom_group(group):
        return KINDS_BY_NAME
    return [each.kind.kind for each in CONTROLLERS if each.kind.group == group]


def may_make_pods(value: Any) -> bool:
    """Whether an object is of a kind that kubenear does not read, and holds something like a pod template."""
    name, version = dig(value, ("kind",)), dig(value, ("apiVersion",)) or ""
    if not (isinstance(name, str) and isinstance(version, str)) or find_kind(name, version):
        return False
    return name not in ("CustomResourceDefinition", "ControllerRevision") and holds_containers(value)


def _plain(name: str) -> str:
    """Without what pasting from a document adds: wide letters, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name)))


def _generated_name(metadata: Field, kind: Kind) -> str:
    if prefix := metadata.text("generateName"):
        counts = metadata.reading.generated_names
        counts[kind.name, prefix] += 1
        return f"{prefix}{counts[kind.name, prefix] - 1}"
    if not metadata.value.get("name") and kind.group_kind != ids.CONFIG_MAP:
        metadata.document.object = kind.name
        metadata.error("is required", "name")
    return ""


def _warn_of_skipped_matrix(root: Field, identity: Identity) -> None:
    if identity.kind == ids.TOPOLOGY_MATRIX:
        root.warn("is skipped: only the TopologyMatrix named default is used")
    elif identity.name == matrix.CONFIG_MAP.name:
        root.warn("is skipped: the matrix's ConfigMap must be in namespace kube-system")


def paths_for_admission(value: Any) -> list[FieldPath]:
    """The fields whose lines are needed if admission rejects the object."""
    if isinstance(value, Workload):
        if value.template_holder:
            return [RUNTIME_NAME, *(("spec", *path) for path, _ in overridden_jobs(value.written["spec"]))]
        return [(*each.spec_path, name) for each in value.per_template() for name in _CLASS_FIELDS]
    if isinstance(value, Pod) and (value.spec.priority_class or value.spec.runtime_class):
        return [("spec", name) for name in _CLASS_FIELDS]
    return []
