"""Semantic versions, as the attributes of devices have them."""

import re
from functools import lru_cache
from typing import NamedTuple

_NUMBER = r"0|[1-9][0-9]{0,18}"
_IDENTIFIER = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SHAPE = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_IDENTIFIER}(?:\.{_IDENTIFIER})*))?"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


class Semver(NamedTuple):
    """Compares by the precedence of semver.org. Build metadata plays no part in that, and is not kept."""

    major: int
    minor: int
    patch: int
    is_release: bool
    pre_release: tuple[tuple[bool, int, str], ...]
    """For each identifier, whether it is text, and its number or its text."""


@lru_cache(maxsize=1024)
def parse_semver(text: str) -> Semver | None:
    shape = _SHAPE.fullmatch(text)
    if shape is None:
        return None
    identifiers = shape[4].split(".") if shape[4] else []
    pre_release = tuple((False, int(each), "") if each.isdecimal() else (True, 0, each) for each in identifiers)
    return Semver(int(shape[1]), int(shape[2]), int(shape[3]), not pre_release, pre_release)
