"""Results as JSON."""

from typing import Any

import msgspec


def to_json(result: Any) -> bytes:
    """Warnings name files and lines. They go to standard error, so that equal inputs give equal bytes."""
    fields = msgspec.structs.asdict(result)
    del fields["warnings"]
    fields.pop("heat_maps", None)
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"
