"""Results as JSON."""

from typing import Any

import msgspec

_ONLY_FOR_PEOPLE = ("alike_failures", "heat_maps", "legend")
"""The fields of results that only the text and the HTML use."""


def to_json(result: Any) -> bytes:
    """The result's fields, without the warnings and without those that are only for people.

    Warnings name files and lines. They go to standard error, so that equal inputs give equal bytes.
    """
    fields = msgspec.structs.asdict(result)
    del fields["warnings"]
    for name in _ONLY_FOR_PEOPLE:
        fields.pop(name, None)
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"
