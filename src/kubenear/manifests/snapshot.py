"""A cluster in one file. Its objects are read as if they came from the server."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.entries import Entry
from kubenear.manifests.from_server import Item, ServedReader, stand_ins
from kubenear.manifests.gaps import warnings_of_gaps
from kubenear.manifests.kinds import KINDS, Kind, find_kind
from kubenear.manifests.partial_decoding import dictionary_type
from kubenear.manifests.readers.field import Field, Reading
from kubenear.manifests.snapshot_fields import essentials
from kubenear.manifests.syntax.document import Document
from kubenear.model.diagnostic import Diagnostic, quoted
from kubenear.model.gaps import Gaps
from kubenear.model.identity import GroupKind, Identity
from kubenear.model.release import Version, parse_version

FORMAT_VERSION = 1
_HEADER = {"apiVersion": "scheduler.topology/v1alpha1", "kind": "Snapshot"}
_VERSION = "kubeVersion"
"""The API server's. It is optional, so it needs no new format."""
_CONFINED = "confined"
"""The kinds that could be listed only in some namespaces, and those. It is optional too."""
_CHECKSUM, _CHECKSUM_MASK = "templateChecksum", 0xFFFF
"""Enough to notice that a template's commands or environment have changed, and too little to recover them."""
_REFERENCES = "referencesChecksum"
"""The same for the names of its ConfigMaps and Secrets. It is optional."""


class Recorder(ServedReader):
    """Keeps what a snapshot needs of each object that it reads."""

    def __init__(self) -> None:
        super().__init__()
        self._objects: dict[Identity, bytes] = {}

    def _item_type(self, kind: Kind) -> Any:
        return dictionary_type(kind, leaves_json=False)

    def read(self, kind: Kind, item: Item) -> tuple[Entry | None, list[Diagnostic]]:
        assert isinstance(item, dict)
        entry, warnings = super().read(kind, item)
        if entry and entry.value is not None:
            # The items of a list do not say what they are.
            kept = essentials({"apiVersion": kind.api_version, **item, "kind": kind.name}, kind.snapshot_fields)
            if isinstance(entry.value, Workload):
                kept[_CHECKSUM] = entry.value.fingerprint & _CHECKSUM_MASK
                if entry.value.references is not None:
                    kept[_REFERENCES] = entry.value.references
            self._objects[entry.identity] = msgspec.json.encode(kept)
        return entry, warnings

    def snapshot(
        self,
        entries: list[Entry],
        forbidden: list[GroupKind],
        taken: str,
        version: Version | None = None,
        gaps: Gaps | None = None,
    ) -> bytes:
        """One object to a line, so that two snapshots can be compared with diff."""
        names = [_forbidden_name(kind) for kind in forbidden]
        header: dict[str, Any] = _HEADER | {"formatVersion": FORMAT_VERSION, "taken": taken, "forbidden": names}
        if version:
            header[_VERSION] = str(version)
        if gaps and gaps.confined:
            header[_CONFINED] = {"kinds": list(map(_forbidden_name, gaps.confined)), "namespaces": gaps.namespaces}
        lines = b",\n".join(self._objects[each.identity] for each in entries if each.identity in self._objects)
        return msgspec.json.encode(header)[:-1] + b',"objects":[\n' + lines + b"\n]}\n"


def _forbidden_name(kind: GroupKind) -> str:
    """The bare name, unless that means another kind."""
    return kind.kind if find_kind(kind.kind) is KINDS[kind] else f"{kind.kind}.{kind.group}"


def is_snapshot(document: Document) -> bool:
    value = document.value
    has_kind = isinstance(value, dict) and value.get("kind") == _HEADER["kind"]
    return has_kind and str(value.get("apiVersion")).startswith("scheduler.topology/")


def read_snapshot(document: Document, reading: Reading) -> Iterator[Entry]:
    """The objects, and the stand-ins for kinds that were forbidden. Nothing if the header has an error."""
    root = Field(document.value, document, reading)
    if not _has_valid_header(root):
        return
    reading.versions.snapshot = parse_version(root.text(_VERSION))
    gaps = read_gaps(root)
    for warning in warnings_of_gaps(gaps):
        reading.report(replace(warning, file=document.file))
    for group_kind in gaps.forbidden:
        yield from stand_ins(KINDS[group_kind])
    reader = ServedReader(reading.keep)
    for item in root.sections("objects"):
        entry = _read_item(item, reader)
        if entry and entry.value is not None:
            yield entry
    document.release()


def read_gaps(root: Field) -> Gaps:
    """What could not be listed when the snapshot was taken."""
    known, confined = {_forbidden_name(kind): kind for kind in KINDS}, root.section(_CONFINED)
    return Gaps(
        forbidden=tuple(known[name] for name in root.texts("forbidden") if name in known),
        confined=tuple(known[name] for name in confined.texts("kinds") if name in known),
        namespaces=confined.texts("namespaces"),
    )


def _has_valid_header(root: Field) -> bool:
    errors = root.reading.errors
    version = root.integer("formatVersion", None, low=1)
    for key in ("formatVersion", "objects"):
        if not root.has(key):
            root.error("is required in a snapshot", key)
    if version and version > FORMAT_VERSION:
        root.error(f"is {version}, and this kubenear reads only {FORMAT_VERSION}", "formatVersion", fix="upgrade it")
    if root.text(_VERSION) and not parse_version(root.text(_VERSION)):
        root.error('must be a version such as "1.34"', _VERSION)
    return root.reading.errors == errors


def _read_item(item: Field, reader: ServedReader) -> Entry | None:
    name, checksum = item.text("kind", required=True), item.integer(_CHECKSUM, None)
    kind = find_kind(name, str(item.value.get("apiVersion"))) or find_kind(name)
    if name and kind is None:
        item.error(f"a snapshot holds no {quoted(name)}", "kind", fix="give other objects in a file of their own")
    if kind is None or not item.section("metadata").text("name", required=True):
        return None
    entry, warnings = reader.read(kind, item.value)
    for warning in warnings:
        item.reading.report(replace(warning, file=item.document.file))
    if entry and isinstance(entry.value, Workload):
        entry.value = replace(entry.value, references=item.integer(_REFERENCES, None))
        if checksum is not None:
            entry.value = replace(entry.value, fingerprint=checksum, fingerprint_mask=_CHECKSUM_MASK)
    return entry
