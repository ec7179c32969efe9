"""Reading a served pod as a copy of a replica that has been read already.

A pod is first decoded only so far as to tell whose replica it is. The values of most of its fields stay JSON.
"""

from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct
from msgspec.structs import replace

from kubenear.manifests.entries import Entry
from kubenear.manifests.partial_decoding import decode_whole
from kubenear.manifests.readers.field import parse_time, shared
from kubenear.manifests.readers.marks import PLACEMENT_PREFIXES
from kubenear.manifests.snapshot_fields import SERVED_POD, Fields
from kubenear.manifests.syntax.document import Document
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import NOT_STARTED, Pod

_NULL = Raw(b"null")
_TEXT_FIELDS = ("nodeName", "nominatedNodeName", "startTime")
_SINGLE_MAPPINGS = ("spec", "status")


def _struct_type(fields: Fields) -> Any:
    """A Struct with these fields, under their names in JSON. One that the object lacks is UNSET."""
    types: dict[str, Any] = {}
    for name, inner in fields.items():
        if inner is None or callable(inner):
            types[name] = str if name in _TEXT_FIELDS else Raw
        else:
            mapping = _struct_type(inner)
            types[name] = mapping if name in _SINGLE_MAPPINGS else mapping | list[mapping]  # type: ignore[valid-type]
    return msgspec.defstruct("Decoded", [(name, each, UNSET) for name, each in types.items()], gc=False)


class _Metadata(Struct, gc=False, rename="camel", omit_defaults=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: Raw = _NULL
    annotations: dict[str, str] = {}
    owner_references: Raw = _NULL
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None


class ServedPod(_struct_type(SERVED_POD), kw_only=True, gc=False):  # type: ignore[call-arg,misc]
    """It has `spec` and `status` too, with the fields that `read_pod` looks at."""

    metadata: _Metadata

    def as_dictionary(self) -> dict[str, Any]:
        return decode_whole(_encode(self))


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(ServedPod).decode


def as_served_pod(item: dict[str, Any]) -> ServedPod | None:
    """None if the pod is malformed."""
    try:
        return _decode(_encode(item))
    except (msgspec.MsgspecError, OverflowError, RecursionError, TypeError, ValueError):
        return None


def replica_key(pod: ServedPod) -> bytes | None:
    """Equal for pods that are read alike, apart from their names, uids, nodes, nominations, and times.

    It holds all else that `read_pod` looks at. None if the pod has no spec, or its volumes are no list.
    """
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    if spec is UNSET or (spec.volumes and type(spec.volumes) is not list):
        return None
    # Each pod's token volume has a name of its own. That of an ephemeral volume is part of its claim's name.
    volumes = [replace(each, name=UNSET) if each.ephemeral is UNSET else each for each in spec.volumes or ()]
    annotations = metadata.annotations
    parts = (
        metadata.namespace,
        metadata.labels,
        metadata.owner_references,
        metadata.deletion_timestamp is None,
        [(key, annotations[key]) for key in annotations if key.startswith(PLACEMENT_PREFIXES)],
        replace(spec, nodeName=bool(spec.nodeName), volumes=volumes),
        replace(status, nominatedNodeName=UNSET, startTime=UNSET) if status else None,
    )
    return _encode(parts)


def read_replica(served: ServedPod, sibling: Pod) -> Entry | None:
    """The pod `served`, whose `replica_key` is that of `sibling`. None if it has to be read in full, being faulty."""
    metadata, status, node = served.metadata, served.status, served.spec.nodeName or ""
    name, uid = metadata.name, metadata.uid
    started = _seconds(status.startTime) if status else NOT_STARTED
    created = NOT_STARTED if node else _seconds(metadata.creation_timestamp)
    if not name or started is None or created is None:
        return None
    nominated = (status.nominatedNodeName or "") if status and not node else ""
    pod = replace(
        sibling, name=name, uid=uid, node=shared(node), nominated_node=nominated, started=started, created=created
    )
    identity = Identity(POD, pod.namespace, name)
    return Entry(identity, pod, Document(None), False, metadata.resource_version, uid, metadata.generation)


def _seconds(text: str) -> float | None:
    return parse_time(text) if text else NOT_STARTED
