"""Results as JSON."""

import msgspec

from kubenear.model.results import Explanation, Plan, Room


def to_json(result: Plan | Explanation | Room) -> bytes:
    """Warnings name files and lines. They go to standard error, so that equal inputs give equal bytes."""
    fields = msgspec.structs.asdict(result)
    del fields["warnings"]
    return msgspec.json.format(msgspec.json.encode(fields), indent=2) + b"\n"
