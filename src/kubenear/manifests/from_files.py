"""Objects as users write them. A Pod that differs from the one before only in its name is read as a copy of it."""

import msgspec
from msgspec.structs import replace

from kubenear.manifests.entries import Entry, paths_for_admission, read_object
from kubenear.manifests.readers.field import Reading
from kubenear.manifests.syntax.document import Document
from kubenear.model.identity import POD, Identity
from kubenear.model.labels import is_subdomain
from kubenear.model.pod import Pod

_encode = msgspec.msgpack.Encoder().encode


class FileReader:
    """`read` gives the entry and the findings that `read_object` would."""

    def __init__(self, reading: Reading, namespace: str) -> None:
        self._reading, self._namespace = reading, namespace
        self._last: tuple[bytes, Pod] | None = None
        """The last Pod that was read without a finding, after its fingerprint."""

    def read(self, document: Document) -> Entry | None:
        name, fingerprint = ("", b"") if self._reading.keep else _name_and_fingerprint(document.value)
        if self._last and self._last[0] == fingerprint and is_subdomain(name):
            pod = replace(self._last[1], name=name)
            identity = Identity(POD, pod.namespace, name)
            document.object = str(identity)
            document.release(paths_for_admission(pod))
            return Entry(identity, pod, document, False)
        findings = len(self._reading.findings)
        entry = read_object(document, self._reading, self._namespace)
        if fingerprint and entry and entry.identity.kind == POD and len(self._reading.findings) == findings:
            self._last = fingerprint, entry.value
        return entry


def _name_and_fingerprint(value: object) -> tuple[str, bytes]:
    """Both are empty unless it is a Pod with a name and no status. The fingerprint covers all but the name."""
    if isinstance(value, dict) and value.get("kind") == "Pod" and "status" not in value:
        metadata = value.get("metadata")
        if isinstance(metadata, dict) and isinstance(name := metadata.get("name"), str) and name:
            try:
                return name, _encode(value | {"metadata": metadata | {"name": None}})
            except (OverflowError, RecursionError):
                pass
    return "", b""
