"""Reading a served pod as a copy of a replica that has been read already."""

from typing import Any

import msgspec
from msgspec.structs import replace

from kubenear.manifests.entries import Entry
from kubenear.manifests.readers.field import Field, Reading, shared
from kubenear.manifests.readers.marks import PLACEMENT_PREFIXES
from kubenear.manifests.readers.pods import common_to_replicas
from kubenear.manifests.syntax.document import Document
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import NOT_STARTED, Pod

_encode = msgspec.msgpack.Encoder().encode


def replica_key(item: dict[str, Any]) -> bytes | None:
    """Equal for pods that are read alike, apart from their names, uids, nodes, and creation and start times.

    It holds all else that `read_pod` looks at. None if the pod is malformed.
    """
    try:
        metadata, spec, status = item["metadata"], item["spec"], item.get("status", {})
        written = metadata.get("annotations", {})
        annotations = [each for each in written.items() if each[0].startswith(PLACEMENT_PREFIXES)]
        parts = (
            metadata.get("namespace"),
            metadata.get("labels"),
            metadata.get("ownerReferences"),
            metadata.get("deletionTimestamp") is None,
            annotations,
            bool(spec.get("nodeName")),
            common_to_replicas(spec),
            status | {"startTime": None},
        )
        return _encode(parts)
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError):
        return None


def read_replica(item: dict[str, Any], sibling: Pod, reading: Reading) -> Entry | None:
    """The pod `item`, whose `replica_key` is that of `sibling`. None if it has to be read in full, being faulty."""
    metadata, document = item["metadata"], Document(None)
    name, uid, node = metadata.get("name"), metadata.get("uid", ""), item["spec"].get("nodeName", "")
    if not (name and type(name) is type(uid) is type(node) is str):
        return None
    started = Field(item.get("status", {}), document, reading).seconds("startTime", NOT_STARTED)
    created = NOT_STARTED if node else Field(metadata, document, reading).seconds("creationTimestamp", NOT_STARTED)
    if reading.findings:
        reading.findings.clear()
        return None
    pod = replace(sibling, name=name, uid=uid, node=shared(node), started=started, created=created)
    return Entry(Identity(POD, pod.namespace, name), pod, document, faulty=False)
