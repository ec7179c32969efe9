"""Objects from an API server. They are taken as admitted, and a bad one never stops the others."""

from typing import Any

from msgspec.structs import replace

from kubenear.manifests.entries import Entry, read_object
from kubenear.manifests.kinds import Kind, Watched
from kubenear.manifests.partial_decoding import Decode, PartialDecoder, decode_whole, dictionary_type
from kubenear.manifests.readers.field import Keep, Origin, Reading
from kubenear.manifests.readers.marks import may_be_in_group
from kubenear.manifests.replicas import ServedPod, as_served_pod, read_replica, replica_key
from kubenear.manifests.syntax.document import Document
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import POD, Identity
from kubenear.model.network import DeclaredGroup, Matrix
from kubenear.model.node import Node
from kubenear.model.pod import Pod

Item = dict[str, Any] | ServedPod
"""An object in a reply, as a ServedReader's decoder gives it."""


class ServedReader:
    def __init__(self, keep: Keep | None = None) -> None:
        self._reading = Reading(Origin.SERVER, keep=keep)
        self._decoders: dict[object, PartialDecoder] = {}

    def decoder(self, kind: Kind) -> Decode:
        """How to decode this kind's lists and watch events for `read`. Only advice needs the objects whole."""
        if self._reading.for_advice:
            return decode_whole
        if kind.read not in self._decoders:
            self._decoders[kind.read] = PartialDecoder(self._item_type(kind))
        return self._decoders[kind.read].decode

    def read(self, kind: Kind, item: Item) -> tuple[Entry | None, list[Diagnostic]]:
        """The object, and a warning for each thing wrong with it. No doubt about it becomes a permission.

        Of a workload's pods only the first is read in full, unless advice needs each as it was written.
        """
        reading, key = self._reading, None
        if kind.group_kind == POD and not reading.for_advice:
            served = as_served_pod(item) if isinstance(item, dict) else item
            key = served and replica_key(served)
            sibling = reading.remembered[read_replica].get(key)
            if served and sibling and (entry := read_replica(served, sibling)):
                return entry, []
        return self._read_in_full(kind, item if isinstance(item, dict) else item.as_dictionary(), key)

    def _item_type(self, kind: Kind) -> Any:
        return ServedPod if kind.group_kind == POD else dictionary_type(kind, leaves_json=True)

    def _read_in_full(
        self, kind: Kind, item: dict[str, Any], key: bytes | None
    ) -> tuple[Entry | None, list[Diagnostic]]:
        """A pod without a fault is remembered under `key`, if there is one."""
        if kind.group_kind == POD and _is_spent(item):
            metadata = item["metadata"]
            identity = Identity(POD, metadata.get("namespace", ""), metadata.get("name", ""))
            return Entry(identity, None, Document(None), faulty=False), []
        item["kind"] = kind.name
        item.setdefault("apiVersion", kind.api_version)
        reading = self._reading
        entry = read_object(Document(item), reading, kind=kind)
        if key and entry and not reading.findings:
            reading.remember(read_replica, key, entry.value)
        errors = [each for each in reading.findings if each.severity == "error"]
        reading.findings.clear()
        if entry:
            metadata = item["metadata"]
            entry.version, entry.uid = metadata.get("resourceVersion", ""), metadata.get("uid", "")
            entry.generation = metadata.get("generation", 0)
        if entry and errors:
            cause = ": ".join(filter(None, (errors[0].field, errors[0].message)))
            entry.value = _made_unusable(entry, cause)
        return entry, [replace(each, severity="warning") for each in errors]


def version_of(item: Item) -> str:
    """Its resourceVersion."""
    return item["metadata"]["resourceVersion"] if isinstance(item, dict) else item.metadata.resource_version


def stand_ins(forbidden: Kind) -> list[Entry]:
    """What takes the place of the objects of a forbidden kind: a faulty matrix if it may hold one, else nothing."""
    if forbidden.watched is not Watched.FOR_MATRIX or forbidden.only is None:
        return []
    fault = f"kubenear may not list {forbidden.only}, so it cannot tell whether there is a distance matrix"
    return [Entry(forbidden.only, Matrix(fault=fault), Document(None), faulty=True)]


def _is_spent(pod: dict[str, Any]) -> bool:
    """A pod that has succeeded is as good as gone, unless its group needs to know."""
    status = pod.get("status")
    return isinstance(status, dict) and status.get("phase") == "Succeeded" and not may_be_in_group(pod)


def _made_unusable(entry: Entry, cause: str) -> Any:
    value = entry.value
    if isinstance(value, Pod):
        # It still holds its room if it has a node, but is never given one.
        return replace(value, spec=replace(value.spec, unsupported=(f"kubenear cannot read {cause}",)))
    if isinstance(value, Node):
        return replace(value, cordoned=True, allocatable={})
    if isinstance(value, DeclaredGroup):
        return replace(value, fault=cause)
    if isinstance(value, Matrix):
        return Matrix(fault=f"the distance matrix in {entry.identity} is not valid: {cause}")
    return value
