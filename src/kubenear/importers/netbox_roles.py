"""What a NetBox device is, as far as the name of its role says."""

import re
from enum import Enum, auto


class RoleKind(Enum):
    SWITCH = auto()
    HOST = auto()
    OTHER = auto()


_DECIDING_WORDS = (
    re.compile(r"\b(?P<switch>switch(es)?)\b"),
    re.compile(
        r"(?P<switch>switch|router|\b(leafs?|leaves|(super)?spines?|tors?)\b)|server|hypervisor|\b(host|worker)s?\b"
    ),
    re.compile(r"\b(?P<switch>core|access|aggregation|distribution)\b|compute|\b(nodes?|gpu|k8s|kubernetes)\b"),
)
"""From the surest to the vaguest. The group `switch` has the words for a switch, and the rest are for a host."""
_MANAGEMENT = re.compile(r"\b(mgmt|management|oob|out of band|console|ipmi)\b")


def _words(slug: str, name: str) -> str:
    return re.sub(r"[\W_]+", " ", f"{slug} {name}").lower()


def kind_of_role(slug: str, name: str) -> RoleKind:
    """The surest word decides, and of equally sure ones the last.

    So "Compute Leaf", "Leaf (GPU)" and "Server Leaf" are switches, and "Core Server" is a host.
    """
    words = _words(slug, name)
    for pattern in _DECIDING_WORDS:
        matches = list(pattern.finditer(words))
        if not matches:
            continue
        if matches[-1]["switch"]:
            return RoleKind.SWITCH
        return RoleKind.OTHER if "console" in words else RoleKind.HOST
    return RoleKind.OTHER


def is_management_role(slug: str, name: str) -> bool:
    return _MANAGEMENT.search(_words(slug, name)) is not None
