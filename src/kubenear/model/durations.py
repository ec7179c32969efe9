"""Durations as Kubernetes' own programs take them, such as 90s or 1h30m."""

import re

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?) *(ms|s|m|h|d) *"


def parse_duration(text: str) -> float | None:
    """The seconds that the text stands for, or None if it is no duration. Only "0" may lack a unit."""
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_PART})+", text):
        return None
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in re.findall(_PART, text))
