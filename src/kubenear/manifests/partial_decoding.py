"""Decoding only those fields of an API server's replies that a kind's reader looks at.

Most of a served object is managedFields, environment, probes and the like. msgspec skips a field that a TypedDict does
not name without building it, and still returns plain dictionaries, so the readers need not know the difference.
"""

from collections.abc import Callable
from typing import Any, TypedDict

import msgspec

from kubenear.manifests.kinds import Kind
from kubenear.manifests.snapshot_fields import EACH_AS_JSON, Fields, whole

_METADATA = whole(
    "name generateName namespace uid resourceVersion generation labels annotations ownerReferences creationTimestamp "
    "deletionTimestamp"
)
_STATUS = whole("code message")
"""The object of an ERROR event is a Status."""

Decode = Callable[[bytes], dict[str, Any]]

decode_whole: Decode = msgspec.json.Decoder(dict[str, Any]).decode


class PartialDecoder:
    """Decodes the pages of one kind's lists, and its watch events. Each object in them becomes an `item_type`."""

    def __init__(self, item_type: Any) -> None:
        types = {"metadata": Any, "type": Any, "items": list[item_type] | None, "object": item_type}
        self._decoder = msgspec.json.Decoder(TypedDict("Reply", types, total=False))  # type: ignore[operator]

    def decode(self, data: bytes) -> dict[str, Any]:
        """Raises msgspec.DecodeError unless `data` is a JSON object.

        If a field has an unexpected type, everything is decoded, so that the reader can report that one object.
        """
        try:
            reply: dict[str, Any] = self._decoder.decode(data)
        except msgspec.ValidationError:
            return decode_whole(data)
        return reply


def dictionary_type(kind: Kind, leaves_json: bool) -> Any:
    """The item type that has what is read of a kind. Only with `leaves_json` does EACH_AS_JSON take effect."""
    fields = kind.decoded_fields or dict.fromkeys(kind.snapshot_fields)
    return _typed_dict({**fields, **_STATUS, "metadata": _METADATA}, leaves_json)


def _typed_dict(fields: Fields, leaves_json: bool) -> Any:
    types: dict[str, Any] = {}
    for name, inner in fields.items():
        if inner is EACH_AS_JSON and leaves_json:
            types[name] = inner
        elif inner is None or callable(inner):
            types[name] = Any
        else:
            mapping = _typed_dict(inner, leaves_json)
            types[name] = mapping | list[mapping] | None  # type: ignore[valid-type]
    return TypedDict("Decoded", types, total=False)  # type: ignore[operator]
