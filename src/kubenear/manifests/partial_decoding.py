"""Decoding only those fields of an API server's replies that a kind's reader looks at.

Most of a served object is managedFields, environment, probes and the like. msgspec skips a field that a TypedDict does
not name without building it, and still returns plain dictionaries, so the readers need not know the difference.
"""

from collections.abc import Callable
from typing import Any, TypedDict

import msgspec

from kubenear.manifests.kinds import Kind
from kubenear.manifests.snapshot_fields import Fields, whole

_METADATA = whole(
    "name generateName namespace uid resourceVersion generation labels annotations ownerReferences creationTimestamp "
    "deletionTimestamp"
)
_STATUS = whole("code message")
"""The object of an ERROR event is a Status."""

Decode = Callable[[bytes], dict[str, Any]]

decode_whole: Decode = msgspec.json.Decoder(dict[str, Any]).decode


class PartialDecoder:
    """Decodes the pages of one kind's lists, and its watch events."""

    def __init__(self, kind: Kind) -> None:
        fields = kind.decoded_fields or dict.fromkeys(kind.snapshot_fields)
        item = {**fields, **_STATUS, "metadata": _METADATA}
        reply = whole("metadata type", items=item, object=item)
        self._decoder = msgspec.json.Decoder(_typed_dict(reply))

    def decode(self, data: bytes) -> dict[str, Any]:
        """Raises msgspec.DecodeError unless `data` is a JSON object.

        If a field has an unexpected type, everything is decoded, so that the reader can report that one object.
        """
        try:
            reply: dict[str, Any] = self._decoder.decode(data)
        except msgspec.ValidationError:
            return decode_whole(data)
        return reply


def _typed_dict(fields: Fields) -> Any:
    types: dict[str, Any] = {}
    for name, inner in fields.items():
        if inner is None or callable(inner):
            types[name] = Any
        else:
            mapping = _typed_dict(inner)
            types[name] = mapping | list[mapping] | None  # type: ignore[valid-type]
    return TypedDict("Decoded", types, total=False)  # type: ignore[operator]
